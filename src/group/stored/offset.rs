//! The record of one committed offset: Kafka's OffsetCommitKey and OffsetCommitValue.

use bytes::{BufMut, Bytes};

use super::{BadEntry, Cursor, OFFSET, put_string};
use crate::coordination::Entry;
use crate::protocol::{LeaderEpoch, Offset, TopicId};

const VERSION: i16 = 4;
const TOPIC_ID_TAG: u8 = 0;
/// Our own. Kafka stores an expiry only in version 1, which has no room for the topic's id.
const EXPIRY_TAG: u8 = 100;

#[derive(Clone, Copy, Debug)]
pub struct OffsetKey<'a> {
    pub group: &'a str,
    pub topic: &'a str,
    pub partition: i32,
}

impl OffsetKey<'_> {
    /// With no value, a tombstone.
    pub fn entry(self, value: Option<OffsetValue<&str>>) -> Entry {
        let mut key = Vec::with_capacity(10 + self.group.len() + self.topic.len());
        key.put_i16(OFFSET);
        put_string(&mut key, self.group);
        put_string(&mut key, self.topic);
        key.put_i32(self.partition);
        Entry {
            key: key.into(),
            value: value.map(OffsetValue::encode),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OffsetValue<Text> {
    pub offset: Offset,
    pub leader_epoch: LeaderEpoch,
    pub metadata: Text,
    pub committed_ms: i64,
    /// Set by a commit that brought its own retention time.
    pub expires_ms: Option<i64>,
    /// `NONE` in a record older than version 4.
    pub topic: TopicId,
}

impl<Text> OffsetValue<Text> {
    pub fn with_metadata<Other>(&self, metadata: Other) -> OffsetValue<Other> {
        OffsetValue {
            offset: self.offset,
            leader_epoch: self.leader_epoch,
            metadata,
            committed_ms: self.committed_ms,
            expires_ms: self.expires_ms,
            topic: self.topic,
        }
    }
}

impl<'a> OffsetValue<&'a str> {
    pub fn decode(bytes: &'a [u8]) -> Result<Self, BadEntry> {
        let mut cursor = Cursor::new(bytes);
        let version = cursor.i16()?;
        if !(0..=VERSION).contains(&version) {
            return Err(BadEntry::UnknownVersion(version));
        }
        let mut value = Self {
            offset: Offset(cursor.i64()?),
            leader_epoch: LeaderEpoch(if version >= 3 { cursor.i32()? } else { -1 }),
            metadata: match version {
                4.. => cursor.compact_string()?,
                _ => cursor.string()?,
            },
            committed_ms: cursor.i64()?,
            expires_ms: None,
            topic: TopicId::NONE,
        };
        if version == 1 {
            value.expires_ms = Some(cursor.i64()?).filter(|&time| time != -1);
        }
        let tags = if version >= 4 { cursor.varint()? } else { 0 };
        for _ in 0..tags {
            let (tag, length) = (cursor.varint()?, cursor.varint()?);
            let mut field = Cursor::new(cursor.bytes(length)?);
            match u8::try_from(tag) {
                Ok(TOPIC_ID_TAG) => value.topic = TopicId(field.array()?),
                Ok(EXPIRY_TAG) => value.expires_ms = Some(field.i64()?),
                _ => {}
            }
        }
        Ok(value)
    }

    fn encode(self) -> Bytes {
        let mut bytes = Vec::with_capacity(56 + self.metadata.len());
        bytes.put_i16(VERSION);
        bytes.put_i64(self.offset.0);
        bytes.put_i32(self.leader_epoch.0);
        let mut length = self.metadata.len() + 1;
        while length > 0x7f {
            bytes.put_u8(0x80 | length as u8);
            length >>= 7;
        }
        bytes.put_u8(length as u8);
        bytes.put_slice(self.metadata.as_bytes());
        bytes.put_i64(self.committed_ms);
        bytes.put_u8(1 + u8::from(self.expires_ms.is_some()));
        bytes.put_slice(&[TOPIC_ID_TAG, 16]);
        bytes.put_slice(&self.topic.0);
        if let Some(expires_ms) = self.expires_ms {
            bytes.put_slice(&[EXPIRY_TAG, 8]);
            bytes.put_i64(expires_ms);
        }
        bytes.into()
    }
}
