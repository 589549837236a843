//! What travels on a link for calls: what one node asks of another besides replication. Each call
//! goes with a serial number, which its answer repeats.

use rkyv::{Archive, Deserialize, Serialize};

use crate::protocol::batch::{Clearance, Marker};
use crate::protocol::{Offset, PartitionId, ProducerId};

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Call {
    /// To the leader of these partitions.
    Mark(Marker, Vec<PartitionId>),
    /// To a coordinator: may this producer begin to write to these partitions?
    Clear {
        transactional_id: String,
        producer: ProducerId,
        producer_epoch: i16,
        partitions: Vec<PartitionId>,
        may_add: bool,
    },
    /// To any node: what is on your drives?
    Survey,
    /// To any replica: its batches from the first offset, up to the second at most.
    Donate(PartitionId, Offset, Offset),
    /// To the leader of these partitions.
    HighWatermarks(Vec<PartitionId>),
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Answer {
    /// The partitions in which the marker is not known to be committed.
    Unmarked(Vec<PartitionId>),
    /// For each partition, its clearance or one of Kafka's error codes.
    Cleared(Vec<Result<Clearance, i16>>),
    Surveyed(Vec<DriveReport>),
    /// `None` if it does not have the first of them intact.
    Donated(Option<Donation>),
    /// For each partition, `None` unless it leads it and is sure.
    HighWatermarks(Vec<Option<Offset>>),
}

/// One of a node's data directories.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct DriveReport {
    pub path: String,
    /// The size of its file system. Zero if it has failed, like the next.
    pub total_bytes: u64,
    /// The free space, of which producers may not use `log.disk.reserve.bytes`.
    pub usable_bytes: u64,
    /// Why it is out of use. Such a drive lists no replicas.
    pub failure: Option<String>,
    /// Each with its size in bytes, and how many offsets its end is behind the high watermark.
    pub replicas: Vec<(PartitionId, u64, i64)>,
}

/// About a mebibyte of a log, for a replica that is damaged there.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Donation {
    /// End to end, as on the wire.
    pub batches: Vec<u8>,
    /// The donor may have removed tombstones and markers below this.
    pub purged_below: Offset,
}
