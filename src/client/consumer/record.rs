//! A record as a consumer hands it out.

use std::fmt;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use crate::protocol::batch::RecordPlace;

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
    /// The records, uncompressed.
    pub buffer: Bytes,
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
    origin: Arc<Origin>,
    record: RecordPlace,
    /// Every header's name, made only if one of them is not UTF-8.
    mended_names: OnceLock<Box<[String]>>,
}

impl ConsumedRecord {
    #[inline]
    pub(super) fn new(origin: Arc<Origin>, record: RecordPlace) -> Self {
        Self {
            origin,
            record,
            mended_names: OnceLock::new(),
        }
    }

    /// How much memory its batch takes, uncompressed.
    #[cfg(feature = "broker")]
    pub(crate) fn batch_bytes(&self) -> usize {
        self.origin.buffer.len()
    }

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
        self.record.key().map(|span| &self.origin.buffer[span])
    }

    /// Its value; `None` for a tombstone.
    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        self.record.value().map(|span| &self.origin.buffer[span])
    }

    /// The key as an owned slice of the same buffer.
    pub fn key_bytes(&self) -> Option<Bytes> {
        self.record.key().map(|span| self.origin.buffer.slice(span))
    }

    /// The value as an owned slice of the same buffer.
    pub fn value_bytes(&self) -> Option<Bytes> {
        self.record
            .value()
            .map(|span| self.origin.buffer.slice(span))
    }

    /// Its headers, in the order they were given.
    pub fn headers(&self) -> impl Iterator<Item = Header<'_>> {
        let buffer = &self.origin.buffer;
        let headers = self.record.headers(buffer).into_iter().enumerate();
        headers.map(|(index, (name, value))| Header {
            name: str::from_utf8(&buffer[name]).unwrap_or_else(|_| &self.mended_names()[index]),
            value: value.map(|span| &buffer[span]),
        })
    }

    #[cold]
    fn mended_names(&self) -> &[String] {
        self.mended_names.get_or_init(|| {
            let buffer = &self.origin.buffer;
            let headers = self.record.headers(buffer).into_iter();
            headers
                .map(|(name, _)| String::from_utf8_lossy(&buffer[name]).into_owned())
                .collect()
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
            .field("key", &self.key_bytes())
            .field("value", &self.value_bytes())
            .field("headers", &self.headers().collect::<Vec<_>>())
            .finish()
    }
}
