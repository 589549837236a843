//! The records of `__consumer_offsets`, in Kafka's formats, which lag monitors read.
//!
//! A key starts with its type and the group's id, and a value with its version.

mod cursor;
mod offset;
mod values;

use bytes::{BufMut, Bytes};

use cursor::Cursor;
pub use offset::{OffsetKey, OffsetValue};
pub use values::*;

use crate::coordination::versioned;
use crate::protocol::{DecodeError, Reader, Str};

/// Kafka once used type 0 for the same key.
const OFFSET: i16 = 1;
const CLASSIC: i16 = 2;
const EPOCH: i16 = 3;
const PROFILE: i16 = 5;
const TARGET_EPOCH: i16 = 6;
const TARGET: i16 = 7;
const HOLDING: i16 = 8;

/// The last that is not flexible. It has every field, and more tools read it than the next.
const CLASSIC_VERSION: i16 = 3;

/// A record that cannot be replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadEntry {
    #[error("a group's record cannot be read: {0}")]
    Malformed(#[from] DecodeError),
    #[error("a group's record has version {0}, which this release does not know")]
    UnknownVersion(i16),
}

pub enum AnyKey<'a> {
    Offset(OffsetKey<'a>),
    /// With the group's id.
    Members(&'a str, Key),
    /// Of a later release, or of a feature that Kafka has and we lack.
    Unknown,
}

impl<'a> AnyKey<'a> {
    pub fn decode(bytes: &'a [u8]) -> Result<Self, BadEntry> {
        let mut cursor = Cursor::new(bytes);
        let kind = cursor.i16()?;
        if !matches!(kind, 0..=EPOCH | PROFILE..=HOLDING) {
            return Ok(Self::Unknown);
        }
        let group = cursor.string()?;
        let key = match kind {
            CLASSIC => Key::Classic,
            EPOCH => Key::Epoch,
            TARGET_EPOCH => Key::TargetEpoch,
            PROFILE => Key::Profile(Str::copy_from(cursor.string()?)),
            TARGET => Key::Target(Str::copy_from(cursor.string()?)),
            HOLDING => Key::Holding(Str::copy_from(cursor.string()?)),
            _ => {
                return Ok(Self::Offset(OffsetKey {
                    group,
                    topic: cursor.string()?,
                    partition: cursor.i32()?,
                }));
            }
        };
        Ok(Self::Members(group, key))
    }
}

/// One of a group's records other than its offsets. All but the first belong to KIP-848 groups, and
/// the last three hold a member's id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Classic,
    Epoch,
    TargetEpoch,
    Profile(Str),
    Target(Str),
    Holding(Str),
}

impl Key {
    pub fn encode(&self, group: &str) -> Bytes {
        let (kind, member) = match self {
            Self::Classic => (CLASSIC, None),
            Self::Epoch => (EPOCH, None),
            Self::TargetEpoch => (TARGET_EPOCH, None),
            Self::Profile(member) => (PROFILE, Some(member)),
            Self::Target(member) => (TARGET, Some(member)),
            Self::Holding(member) => (HOLDING, Some(member)),
        };
        let mut bytes = Vec::new();
        bytes.put_i16(kind);
        put_string(&mut bytes, group);
        if let Some(member) = member {
            put_string(&mut bytes, member);
        }
        bytes.into()
    }
}

#[derive(Debug)]
pub enum Value {
    Classic(ClassicValue),
    Epoch(EpochValue),
    TargetEpoch(TargetEpochValue),
    Profile(ProfileValue),
    Target(TargetValue),
    Holding(HoldingValue),
}

impl Value {
    pub fn decode(key: &Key, bytes: &[u8]) -> Result<Self, BadEntry> {
        let version = Cursor::new(bytes).i16()?;
        let (newest, first_flexible) = match key {
            Key::Classic => (4, 4),
            _ => (0, 0),
        };
        if !(0..=newest).contains(&version) {
            return Err(BadEntry::UnknownVersion(version));
        }
        let body = Bytes::copy_from_slice(&bytes[size_of::<i16>()..]);
        let mut reader = Reader::new(&body, version, version >= first_flexible, body.len());
        Ok(match key {
            Key::Classic => Self::Classic(reader.read()?),
            Key::Epoch => Self::Epoch(reader.read()?),
            Key::TargetEpoch => Self::TargetEpoch(reader.read()?),
            Key::Profile(_) => Self::Profile(reader.read()?),
            Key::Target(_) => Self::Target(reader.read()?),
            Key::Holding(_) => Self::Holding(reader.read()?),
        })
    }

    pub fn encode(&self) -> Bytes {
        match self {
            Self::Classic(value) => versioned(value, CLASSIC_VERSION, false),
            Self::Epoch(value) => versioned(value, 0, true),
            Self::TargetEpoch(value) => versioned(value, 0, true),
            Self::Profile(value) => versioned(value, 0, true),
            Self::Target(value) => versioned(value, 0, true),
            Self::Holding(value) => versioned(value, 0, true),
        }
    }
}

fn put_string(bytes: &mut Vec<u8>, text: &str) {
    bytes.put_i16(i16::try_from(text.len()).expect("the codec reads no longer string"));
    bytes.put_slice(text.as_bytes());
}
