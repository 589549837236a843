//! The rules of one partition: what its leader acknowledges and shows, how followers keep up with
//! it, and what every replica derives from the batches. Pure: events and `now` go in, and actions
//! come out.
//!
//! A [`Leader`] or a [`Follower`] lives for one leader epoch. docs/replication.md explains the rules.

mod aborted;
mod admission;
mod epochs;
mod follower;
mod history;
mod isolation;
mod leader;
mod messages;
mod nearby;
mod producers;
#[cfg(test)]
mod tests;
mod transactions;
mod watermark;

pub use aborted::{Abort, Aborted};
pub use epochs::{EpochEnd, EpochStart, Epochs};
pub use follower::{Follower, FollowerAction};
pub use history::History;
pub use isolation::Isolation;
pub use leader::{Acks, Append, Leader, LeaderAction, Policy, Urgency};
pub use messages::{Feed, Proposal, Rejection, Report, Subscribe, Subscription, ToLeader};
pub use nearby::Whereabouts;
pub use producers::{ProducerBatch, Producers};
pub use transactions::{LastMarker, OpenTransaction, SavedTransactions, Transactions};

use crate::protocol::Offset;

/// How far a replica's log has reached the disk. Each mark covers every offset below it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize,
)]
pub struct Progress {
    /// Survives a crash of the process.
    pub written: Offset,
    /// Survives a loss of power. Never above `written`.
    pub synced: Offset,
}

impl Progress {
    pub fn at(offset: Offset) -> Self {
        Self {
            written: offset,
            synced: offset,
        }
    }

    /// What both have reached.
    pub fn min(self, other: Self) -> Self {
        Self {
            written: self.written.min(other.written),
            synced: self.synced.min(other.synced),
        }
    }

    pub fn covers(self, goal: Self) -> bool {
        self.min(goal) == goal
    }
}

/// A replica's log at one moment.
#[derive(Clone, Copy, Debug)]
pub struct LogView<'a> {
    pub start: Offset,
    pub end: Offset,
    pub progress: Progress,
    pub history: &'a History,
}
