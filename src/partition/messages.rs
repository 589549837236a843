//! What replicas tell each other and the controller. Their layouts belong to the peer protocol.

use rkyv::{Archive, Deserialize, Serialize};

use super::{EpochEnd, Progress};
use crate::protocol::{LeaderEpoch, NodeId, Offset};

/// Names one stream of batches. Whatever belongs to another is dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Subscription {
    pub epoch: LeaderEpoch,
    /// Counts the follower's attempts in this epoch.
    pub serial: u32,
}

/// A follower asks for what comes after its log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Subscribe {
    pub end: Offset,
    /// The epoch of its last batch.
    pub last_epoch: LeaderEpoch,
    pub report: Report,
}

/// How far a follower's disk has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Report {
    pub subscription: Subscription,
    pub start: Offset,
    pub progress: Progress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum ToLeader {
    Subscribe(Subscribe),
    Report(Report),
}

/// Why a subscription was not taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Rejection {
    /// Not in that epoch, or not yet.
    NotLeader,
    /// The leader's latest epoch that is not above the follower's, and where it ends.
    Diverged(EpochEnd),
}

/// What a leader sends ahead of some batches, or of none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Feed {
    pub subscription: Subscription,
    /// The end of the log that the batches continue.
    pub follows: Offset,
    pub log_start: Offset,
    pub high_watermark: Offset,
    /// The follower is to sync whatever it has below this.
    pub sync_to: Offset,
    /// Every replica, in sync or not, has synced what lies below this.
    pub everywhere: Offset,
}

/// A change that a leader asks of the controller, by compare-and-set on the partition's revision.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Proposal {
    /// The new in-sync replicas. One that is being added comes with the incarnation that caught
    /// up (KIP-903).
    Isr(Vec<(NodeId, u64)>),
    /// Appends have paused, and the successor may take over.
    HandOver { is_caught_up: bool },
}
