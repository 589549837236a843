//! What the group keeps on disk. These layouts are fixed.
//!
//! Every variant is stored boxed, so all have one size, and a new one at the end leaves older
//! files readable.

use protobuf::ProtobufEnum;
use raft::eraftpb::{Entry, EntryType};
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
    /// The Raft id of the member whose log this is.
    pub owner: u64,
    /// The first voters, which tell this group from any other.
    pub founders: Vec<u64>,
    /// How often the controller has been rebuilt after a disaster.
    pub recoveries: u32,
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
    /// Raft's entry type: 1 for a change of membership, and otherwise 0.
    pub kind: i32,
    /// A [`Payload`], or nothing in the entry with which a leader opens its term.
    pub payload: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct StoredHardState {
    pub term: u64,
    pub vote: u64,
    pub commit: u64,
}

/// What Raft carries without looking inside.
#[derive(Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Payload {
    V1(#[rkyv(with = AsBox)] Vec<Record>),
    WithReceiptV1(#[rkyv(with = AsBox)] (Vec<Record>, Receipt)),
    MembershipV1(#[rkyv(with = AsBox)] (MembershipChange, u64)),
}

/// Tells the node that asked for an entry what came of it, even if the leader does not live to.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Receipt {
    pub start_id: u64,
    pub sequence: u64,
    /// Read only by the process that asked, so their layout is not a stored one.
    pub verdicts: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum MembershipChange {
    AddLearner,
    Promote,
    Remove,
    Demote,
}

impl LogRecord {
    /// The Raft id of the member whose log starts with this record.
    pub fn owner(&self) -> Option<u64> {
        match self {
            Self::SnapshotV1(snapshot) => Some(snapshot.owner),
            Self::EntryV1(_) | Self::HardStateV1(_) => None,
        }
    }

    /// How often the group whose log starts with this record has been rebuilt.
    pub fn recoveries(&self) -> Option<u32> {
        match self {
            Self::SnapshotV1(snapshot) => Some(snapshot.recoveries),
            Self::EntryV1(_) | Self::HardStateV1(_) => None,
        }
    }
}

impl Payload {
    pub fn decode(index: u64, bytes: &[u8]) -> Result<Self, GroupError> {
        if bytes.is_empty() {
            return Ok(Self::V1(Vec::new()));
        }
        archive::decode(bytes).map_err(|_| GroupError::Unreadable(index))
    }
}

pub fn encode_payload(records: Vec<Record>) -> Vec<u8> {
    archive::encode(&Payload::V1(records))
}

pub fn decode_payload(index: u64, bytes: &[u8]) -> Result<Vec<Record>, GroupError> {
    match Payload::decode(index, bytes)? {
        Payload::V1(records) => Ok(records),
        _ => Err(GroupError::Unreadable(index)),
    }
}

impl From<&Entry> for StoredEntry {
    fn from(entry: &Entry) -> Self {
        Self {
            index: entry.index,
            term: entry.term,
            kind: entry.entry_type.value(),
            payload: payload_of(entry).to_vec(),
        }
    }
}

impl TryFrom<StoredEntry> for Entry {
    type Error = GroupError;

    fn try_from(stored: StoredEntry) -> Result<Self, GroupError> {
        let mut entry = Self {
            index: stored.index,
            term: stored.term,
            ..Self::default()
        };
        match EntryType::from_i32(stored.kind) {
            Some(EntryType::EntryNormal) => entry.data = stored.payload.into(),
            Some(kind @ EntryType::EntryConfChange) => {
                entry.entry_type = kind;
                entry.context = stored.payload.into();
            }
            _ => return Err(GroupError::Unreadable(stored.index)),
        }
        Ok(entry)
    }
}

/// The crate parses the data of a change of membership as protobuf, so ours goes beside it.
pub fn payload_of(entry: &Entry) -> &[u8] {
    match entry.entry_type {
        EntryType::EntryNormal => &entry.data,
        _ => &entry.context,
    }
}
