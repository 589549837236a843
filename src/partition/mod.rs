//! The rules of one partition: what its leader acknowledges and shows, and what every replica
//! derives from the batches. Pure: events and `now` go in, actions come out.

mod epochs;
mod history;
mod leader;
mod messages;
mod producers;
mod watermark;

pub use epochs::{EpochEnd, EpochStart, Epochs};
pub use history::History;
pub use leader::{Acks, Action, Append, Leader, Policy};
pub use messages::Proposal;
pub use producers::{ProducerBatch, Producers};

use crate::protocol::Offset;

/// How far a replica's log has reached the disk. Each mark covers every offset below it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
}
