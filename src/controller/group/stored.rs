//! What the group keeps on disk. These layouts are fixed.
//!
//! Every variant is stored boxed, so all have one size, and a new one at the end leaves older
//! files readable.

use rkyv::with::AsBox;
use rkyv::{Archive, Deserialize, Serialize};

use super::GroupError;
use crate::metadata::Record;
use crate::storage::archive;

/// One record of the log file. A file is a snapshot, then entries and hard states as they came.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum LogRecord {
    SnapshotV1(#[rkyv(with = AsBox)] StoredSnapshot),
    /// Voids any earlier entry at its index or beyond.
    EntryV1(#[rkyv(with = AsBox)] StoredEntry),
    HardStateV1(#[rkyv(with = AsBox)] StoredHardState),
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct StoredSnapshot {
    pub index: u64,
    pub term: u64,
    pub voters: Vec<u64>,
    pub learners: Vec<u64>,
    /// A [`Payload`] that builds the image from nothing.
    pub payload: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct StoredEntry {
    pub index: u64,
    pub term: u64,
    /// Raft's entry type: 0 for a [`Payload`], and others for changes of membership.
    pub kind: i32,
    /// Empty in the entry with which a leader opens its term.
    pub payload: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct StoredHardState {
    pub term: u64,
    pub vote: u64,
    pub commit: u64,
}

/// What Raft carries without looking inside.
#[derive(Archive, Serialize, Deserialize)]
enum Payload {
    V1(#[rkyv(with = AsBox)] Vec<Record>),
}

pub fn encode_payload(records: Vec<Record>) -> Vec<u8> {
    archive::encode(&Payload::V1(records))
}

pub fn decode_payload(index: u64, bytes: &[u8]) -> Result<Vec<Record>, GroupError> {
    if bytes.is_empty() {
        return Ok(Vec::new());
    }
    let Payload::V1(records) = archive::decode(bytes).map_err(|_| GroupError::Unreadable(index))?;
    Ok(records)
}
