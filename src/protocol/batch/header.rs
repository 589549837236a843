//! The 61 bytes that start a batch. A header from [`BatchHeader::parse`] has a possible length, a
//! known codec, and offsets that do not overflow.

use std::mem::offset_of;

use zerocopy::big_endian::{I16, I32, I64, U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::BatchError;
use crate::protocol::{
    Compression, LeaderEpoch, MAX_FRAME_BYTES, Offset, ProducerId, crc32c, crc32c_append,
};

pub const HEADER_BYTES: usize = size_of::<BatchHeader>();

const MAGIC: i8 = 2;
/// The length field counts from here.
const LENGTH_START: usize = offset_of!(BatchHeader, leader_epoch);
/// The CRC covers everything from here to the end of the batch.
const CRC_START: usize = offset_of!(BatchHeader, attributes);

// The attributes.
const COMPRESSION: u16 = 0b111;
const LOG_APPEND_TIME: u16 = 1 << 3;
const TRANSACTIONAL: u16 = 1 << 4;
const CONTROL: u16 = 1 << 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum TimestampType {
    /// Each record has the time that its producer gave it.
    #[default]
    CreateTime,
    /// Every record has the time when the leader appended the batch.
    LogAppendTime,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned,
)]
#[repr(C)]
pub struct BatchHeader {
    base_offset: I64,
    length: I32,
    leader_epoch: I32,
    magic: i8,
    crc: U32,
    attributes: U16,
    last_offset_delta: I32,
    base_timestamp: I64,
    max_timestamp: I64,
    producer_id: I64,
    producer_epoch: I16,
    base_sequence: I32,
    record_count: I32,
}

const _: () = assert!(HEADER_BYTES == 61);

impl BatchHeader {
    pub const BYTES: usize = HEADER_BYTES;

    /// Reads the header at the start of `bytes`. The rest of the batch need not follow.
    #[inline]
    pub fn parse(bytes: &[u8]) -> Result<Self, BatchError> {
        let header = Self::parse_framing(bytes)?;
        header.check_fields()?;
        Ok(header)
    }

    /// Checks only what it takes to find the batch's end and its CRC.
    #[inline]
    pub(super) fn parse_framing(bytes: &[u8]) -> Result<Self, BatchError> {
        // Older formats have their magic in the same place, and may be shorter than our header.
        let magic = *bytes
            .get(offset_of!(Self, magic))
            .ok_or(BatchError::Truncated)? as i8;
        if magic != MAGIC {
            return Err(BatchError::UnsupportedMagic(magic));
        }
        let (header, _) = Self::read_from_prefix(bytes).map_err(|_| BatchError::Truncated)?;
        let length = header.length.get();
        let possible = (HEADER_BYTES - LENGTH_START) as i32..=MAX_FRAME_BYTES as i32;
        if !possible.contains(&length) {
            return Err(BatchError::ImpossibleLength(length));
        }
        Ok(header)
    }

    #[inline]
    pub(super) fn check_fields(&self) -> Result<(), BatchError> {
        let (base, span) = (self.base_offset.get(), self.offset_span());
        if base < 0 || span < 1 || base.checked_add(span).is_none() {
            return Err(BatchError::InvalidHeader(
                "its range of offsets is empty or impossible",
            ));
        }
        // Compaction may leave fewer records than offsets, or none.
        if !(0..=span).contains(&self.record_count().into()) {
            return Err(BatchError::InvalidHeader(
                "its record count does not fit its offsets",
            ));
        }
        if self.known_compression().is_none() {
            return Err(BatchError::InvalidHeader(
                "its compression codec is unknown",
            ));
        }
        Ok(())
    }

    /// The header of a new batch at offset 0 that names no producer. It is not sealed yet.
    pub(super) fn new(
        compression: Compression,
        record_count: i32,
        base_timestamp: i64,
        max_timestamp: i64,
        body: &[u8],
    ) -> Self {
        let length = i32::try_from(HEADER_BYTES - LENGTH_START + body.len());
        Self {
            base_offset: I64::ZERO,
            length: length.expect("callers keep a batch under 2 GiB").into(),
            leader_epoch: LeaderEpoch::NONE.0.into(),
            magic: MAGIC,
            crc: U32::ZERO,
            attributes: (compression as u16).into(),
            last_offset_delta: (record_count - 1).into(),
            base_timestamp: base_timestamp.into(),
            max_timestamp: max_timestamp.into(),
            producer_id: ProducerId::NONE.0.into(),
            producer_epoch: I16::new(-1),
            base_sequence: I32::new(-1),
            record_count: record_count.into(),
        }
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        IntoBytes::as_bytes(self)
    }

    /// Of the whole batch, in bytes.
    #[inline]
    pub fn size(&self) -> usize {
        LENGTH_START + self.length.get() as usize
    }

    #[inline]
    pub fn base_offset(&self) -> Offset {
        Offset(self.base_offset.get())
    }

    /// One past the last offset.
    #[inline]
    pub fn end_offset(&self) -> Offset {
        self.base_offset() + self.offset_span()
    }

    /// How many offsets the batch takes up.
    #[inline]
    pub fn offset_span(&self) -> i64 {
        i64::from(self.last_offset_delta.get()) + 1
    }

    #[inline]
    pub fn record_count(&self) -> i32 {
        self.record_count.get()
    }

    #[inline]
    pub fn leader_epoch(&self) -> LeaderEpoch {
        LeaderEpoch(self.leader_epoch.get())
    }

    #[inline]
    pub fn crc(&self) -> u32 {
        self.crc.get()
    }

    /// [`ProducerId::NONE`] unless the producer is idempotent.
    #[inline]
    pub fn producer_id(&self) -> ProducerId {
        ProducerId(self.producer_id.get())
    }

    #[inline]
    pub fn producer_epoch(&self) -> i16 {
        self.producer_epoch.get()
    }

    #[inline]
    pub fn base_sequence(&self) -> i32 {
        self.base_sequence.get()
    }

    /// Sequences wrap from `i32::MAX` to 0. A batch that has none gives -1.
    #[inline]
    pub fn last_sequence(&self) -> i32 {
        match self.base_sequence() {
            ..0 => -1,
            base => base.wrapping_add(self.last_offset_delta.get()) & i32::MAX,
        }
    }

    /// What the records' timestamps are relative to.
    #[inline]
    pub fn base_timestamp(&self) -> i64 {
        self.base_timestamp.get()
    }

    #[inline]
    pub fn max_timestamp(&self) -> i64 {
        self.max_timestamp.get()
    }

    #[inline]
    pub fn timestamp_type(&self) -> TimestampType {
        if self.has(LOG_APPEND_TIME) {
            TimestampType::LogAppendTime
        } else {
            TimestampType::CreateTime
        }
    }

    #[inline]
    pub fn compression(&self) -> Compression {
        self.known_compression()
            .expect("parsing refuses an unknown codec")
    }

    #[inline]
    pub fn is_transactional(&self) -> bool {
        self.has(TRANSACTIONAL)
    }

    /// Whether the batch is a broker's marker and holds no user's records.
    #[inline]
    pub fn is_control(&self) -> bool {
        self.has(CONTROL)
    }

    /// Whether the batch only stands for offsets whose batches compaction has removed.
    #[inline]
    pub fn is_gap(&self) -> bool {
        self.record_count() == 0 && self.producer_id() == ProducerId::NONE
    }

    /// The header of a batch with the same offsets and producer, and fewer records.
    pub(super) fn thinned(mut self, record_count: i32, max_timestamp: i64, body: &[u8]) -> Self {
        self.length
            .set((HEADER_BYTES - LENGTH_START + body.len()) as i32);
        self.record_count.set(record_count);
        match record_count {
            0 => self.attributes &= !COMPRESSION,
            _ => self.max_timestamp.set(max_timestamp),
        }
        self.seal(body);
        self
    }

    #[inline]
    pub(super) fn stamp(&mut self, base_offset: Offset, leader_epoch: LeaderEpoch) {
        self.base_offset.set(base_offset.0);
        self.leader_epoch.set(leader_epoch.0);
    }

    /// Needs a [`seal`](Self::seal) afterwards.
    pub(super) fn set_max_timestamp(&mut self, kind: TimestampType, millis: i64) {
        match kind {
            TimestampType::CreateTime => self.attributes &= !LOG_APPEND_TIME,
            TimestampType::LogAppendTime => self.attributes |= LOG_APPEND_TIME,
        }
        self.max_timestamp.set(millis);
    }

    /// Needs a [`seal`](Self::seal) afterwards.
    pub(super) fn set_producer(&mut self, id: ProducerId, epoch: i16, base_sequence: i32) {
        self.producer_id.set(id.0);
        self.producer_epoch.set(epoch);
        self.base_sequence.set(base_sequence);
    }

    /// Needs a [`seal`](Self::seal) afterwards.
    pub(super) fn set_transactional(&mut self) {
        self.attributes |= TRANSACTIONAL;
    }

    /// Needs a [`seal`](Self::seal) afterwards.
    pub(super) fn set_control(&mut self) {
        self.attributes |= CONTROL;
    }

    /// Describes a new body. Needs a [`seal`](Self::seal) afterwards.
    pub(super) fn set_encoding(&mut self, compression: Compression, body_bytes: usize) {
        let length = i32::try_from(HEADER_BYTES - LENGTH_START + body_bytes);
        self.length
            .set(length.expect("callers keep a batch under 2 GiB"));
        self.attributes
            .set(self.attributes.get() & !COMPRESSION | compression as u16);
    }

    /// Brings the CRC up to date.
    pub(super) fn seal(&mut self, body: &[u8]) {
        self.crc.set(self.compute_crc(body));
    }

    /// Checks the CRC against this header and the `body` that follows it.
    #[inline]
    pub fn verify_crc(&self, body: &[u8]) -> Result<(), BatchError> {
        let (stored, computed) = (self.crc(), self.compute_crc(body));
        if stored == computed {
            Ok(())
        } else {
            Err(BatchError::WrongCrc { stored, computed })
        }
    }

    #[inline]
    fn compute_crc(&self, body: &[u8]) -> u32 {
        crc32c_append(crc32c(&self.as_bytes()[CRC_START..]), body)
    }

    #[inline]
    fn known_compression(&self) -> Option<Compression> {
        Compression::ALL
            .get(usize::from(self.attributes.get() & COMPRESSION))
            .copied()
    }

    #[inline]
    fn has(&self, attribute: u16) -> bool {
        self.attributes.get() & attribute != 0
    }
}
