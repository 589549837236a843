//! A record as a consumer hands it out.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use crate::protocol::batch::Record;

/// Whose clock a record's timestamp is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimestampType {
    /// The producer's.
    CreateTime,
    /// The broker's, when it wrote the record.
    LogAppendTime,
}

/// One of a record's headers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header<'a> {
    /// Its name. Bytes that are not UTF-8 become U+FFFD.
    pub name: &'a str,
    /// Its value, if it has one.
    pub value: Option<&'a [u8]>,
}

/// What the records of one batch have in common.
pub(super) struct Origin {
    pub topic: Arc<str>,
    pub partition: i32,
    pub leader_epoch: Option<i32>,
    pub timestamp_type: TimestampType,
}

/// A record read from a partition. It is owned and `Send`, and cloning it copies no payload.
///
/// Its key, value and headers are slices of the buffer that they were fetched or decompressed
/// into, and keep all of that buffer alive. Copy out what is to be kept for long.
#[derive(Clone)]
pub struct ConsumedRecord {
    pub(super) origin: Arc<Origin>,
    pub(super) record: Record,
}

impl ConsumedRecord {
    /// Its topic.
    #[inline]
    pub fn topic(&self) -> &str {
        &self.origin.topic
    }

    /// Its partition.
    #[inline]
    pub fn partition(&self) -> i32 {
        self.origin.partition
    }

    /// Its place in the partition. Offsets rise, but not always by one.
    #[inline]
    pub fn offset(&self) -> i64 {
        self.record.offset.0
    }

    /// In milliseconds since the Unix epoch; -1 if the producer gave none.
    #[inline]
    pub fn timestamp(&self) -> i64 {
        self.record.timestamp
    }

    /// Whose clock the timestamp is from.
    pub fn timestamp_type(&self) -> TimestampType {
        self.origin.timestamp_type
    }

    /// The epoch of the leader that wrote it.
    pub fn leader_epoch(&self) -> Option<i32> {
        self.origin.leader_epoch
    }

    /// Its key, if it has one.
    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        self.record.key.as_deref()
    }

    /// Its value; `None` for a tombstone.
    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        self.record.value.as_deref()
    }

    /// The key as an owned slice of the same buffer.
    pub fn key_bytes(&self) -> Option<Bytes> {
        self.record.key.clone()
    }

    /// The value as an owned slice of the same buffer.
    pub fn value_bytes(&self) -> Option<Bytes> {
        self.record.value.clone()
    }

    /// Its headers, in the order they were given.
    pub fn headers(&self) -> impl Iterator<Item = Header<'_>> {
        self.record.headers.iter().map(|header| Header {
            name: &header.key,
            value: header.value.as_deref(),
        })
    }
}

impl fmt::Debug for ConsumedRecord {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("ConsumedRecord")
            .field("topic", &self.topic())
            .field("partition", &self.partition())
            .field("offset", &self.offset())
            .field("timestamp", &self.timestamp())
            .field("key", &self.record.key)
            .field("value", &self.record.value)
            .field("headers", &self.record.headers)
            .finish()
    }
}
