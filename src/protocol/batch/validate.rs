//! The broker's check of what a producer sent to one partition. Whatever passes can be read by
//! every client, and has a header that tells the truth about its records.

use std::ops::RangeInclusive;

use bytes::{Buf, Bytes};

use super::BatchError::{self, InvalidHeader, InvalidRecords};
use super::layout::{Plain, Source, Streamed};
use super::{Batch, BatchHeader, HEADER_BYTES, NO_TIMESTAMP, TimestampType};
use crate::protocol::compression::Decompressor;
use crate::protocol::{Compression, MAX_FRAME_BYTES, Offset, ProducerId};

/// What the topic and the request's version allow. The default allows everything.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BatchRules {
    /// Of the whole batch as it was sent.
    pub max_bytes: usize,
    pub require_keys: bool,
    pub allow_zstd: bool,
    /// A record with no timestamp is exempt.
    pub timestamps: RangeInclusive<i64>,
}

impl Default for BatchRules {
    fn default() -> Self {
        Self {
            max_bytes: MAX_FRAME_BYTES,
            require_keys: false,
            allow_zstd: true,
            timestamps: i64::MIN..=i64::MAX,
        }
    }
}

/// Checks that `records` is exactly one sound batch, and corrects its maximum timestamp.
pub fn validate(mut records: Bytes, rules: &BatchRules) -> Result<Batch, BatchError> {
    let mut header = BatchHeader::parse_framing(&records)?;
    let size = header.size();
    if size > records.len() {
        return Err(BatchError::Truncated);
    }
    if size < records.len() {
        return Err(BatchError::NotOneBatch);
    }
    if size > rules.max_bytes {
        return Err(BatchError::TooLarge {
            size,
            limit: rules.max_bytes,
        });
    }
    records.advance(HEADER_BYTES);
    let body = records;

    // The CRC comes first, so that damage on the way is retried instead of blamed on the producer.
    header.verify_crc(&body)?;
    header.check_fields()?;
    check_producer_header(&header, rules)?;
    let max_timestamp = match Decompressor::new(header.compression(), &body)? {
        None => check_records(Plain::new(&body), &header, rules)?,
        Some(decompressor) => check_records(Streamed::new(decompressor), &header, rules)?,
    };

    // Sarama before 1.45.1 leaves it unset, and time lookups and retention depend on it.
    if header.max_timestamp() != max_timestamp {
        header.set_max_timestamp(TimestampType::CreateTime, max_timestamp);
        header.seal(&body);
    }
    Ok(Batch { header, body })
}

/// Refuses headers that a log may hold but that only a broker may write.
fn check_producer_header(header: &BatchHeader, rules: &BatchRules) -> Result<(), BatchError> {
    if header.compression() == Compression::Zstd && !rules.allow_zstd {
        return Err(BatchError::ZstdNotAllowed);
    }
    if header.base_offset() != Offset::ZERO {
        return Err(InvalidHeader("a produced batch must start at offset 0"));
    }
    if i64::from(header.record_count()) != header.offset_span() {
        return Err(InvalidHeader("it must have one record for each offset"));
    }
    if header.is_control() {
        return Err(InvalidHeader("a producer may not write a control batch"));
    }
    if header.producer_id() == ProducerId::NONE {
        if header.is_transactional() {
            return Err(InvalidHeader("a transactional batch needs a producer id"));
        }
    } else if header.producer_id().0 < 0
        || header.producer_epoch() < 0
        || header.base_sequence() < 0
    {
        return Err(InvalidHeader(
            "its producer id, epoch or sequence is negative",
        ));
    }
    if header.timestamp_type() == TimestampType::LogAppendTime {
        return Err(BatchError::ProducerSetLogAppendTime);
    }
    Ok(())
}

/// Gives the largest timestamp.
fn check_records(
    mut source: impl Source,
    header: &BatchHeader,
    rules: &BatchRules,
) -> Result<i64, BatchError> {
    let base_timestamp = header.base_timestamp();
    let mut max_timestamp = NO_TIMESTAMP;
    for index in 0..header.record_count() {
        let record = source.record(|_, _| ())?;
        if record.offset_delta != index {
            return Err(InvalidRecords("their offsets are not consecutive"));
        }
        if rules.require_keys && record.key.is_none() {
            return Err(BatchError::MissingKey { index });
        }
        let timestamp = base_timestamp.wrapping_add(record.timestamp_delta);
        if !rules.timestamps.contains(&timestamp) && timestamp != NO_TIMESTAMP {
            return Err(BatchError::TimestampOutOfRange { index, timestamp });
        }
        max_timestamp = max_timestamp.max(timestamp);
    }
    source.finish()?;
    Ok(max_timestamp)
}
