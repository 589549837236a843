//! The bookkeeping of one segment file.

use super::Index;
use crate::protocol::Offset;
use crate::protocol::batch::BatchHeader;
use crate::storage::layout::SegmentName;

/// A boundary between two batches of a segment. Part of the checkpoint format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct Cursor {
    /// The offset of the batch that starts here.
    pub offset: Offset,
    pub position: u64,
    /// The largest timestamp in the segment before this point.
    pub max_timestamp: i64,
}

impl Cursor {
    pub fn first(base: Offset) -> Self {
        Self {
            offset: base,
            position: 0,
            max_timestamp: i64::MIN,
        }
    }

    /// The boundary after the batch that starts here.
    pub fn after(self, header: &BatchHeader) -> Self {
        Self {
            offset: header.end_offset(),
            position: self.position + header.size() as u64,
            max_timestamp: match header.record_count() {
                0 => self.max_timestamp,
                _ => self.max_timestamp.max(header.max_timestamp()),
            },
        }
    }
}

/// What a checkpoint records of a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct Extent {
    pub base: Offset,
    pub revision: u32,
    pub end: Cursor,
    /// When its first and its last batch were appended, by this node's clock.
    pub created_at_ms: i64,
    pub appended_at_ms: i64,
}

impl Extent {
    pub fn name(&self) -> SegmentName {
        SegmentName {
            base: self.base,
            revision: self.revision,
        }
    }

    /// What its age counts from: its largest timestamp, or its last append if no record has one.
    pub fn latest_ms(&self) -> i64 {
        match self.end.max_timestamp {
            ..0 => self.appended_at_ms,
            timestamp => timestamp,
        }
    }
}

#[derive(Debug)]
pub struct Segment {
    /// Includes batches that have yet to reach the file.
    pub extent: Extent,
    pub flushed_bytes: u64,
    /// The file's size, which runs ahead of the data while the segment grows.
    pub allocated_bytes: u64,
    pub index: Index,
    /// The next batch starts a new segment, even if this one is the last.
    pub is_closed: bool,
}

impl Segment {
    pub fn empty(base: Offset, now_ms: i64) -> Self {
        Self {
            extent: Extent {
                base,
                revision: 0,
                end: Cursor::first(base),
                created_at_ms: now_ms,
                appended_at_ms: now_ms,
            },
            flushed_bytes: 0,
            allocated_bytes: 0,
            index: Index::empty(),
            is_closed: false,
        }
    }

    pub fn on_disk(extent: Extent) -> Self {
        Self {
            extent,
            flushed_bytes: extent.end.position,
            allocated_bytes: extent.end.position,
            index: Index::unloaded(),
            is_closed: extent.revision > 0,
        }
    }

    pub fn base(&self) -> Offset {
        self.extent.base
    }

    pub fn end(&self) -> Cursor {
        self.extent.end
    }

    pub fn extend(&mut self, header: &BatchHeader) {
        let before = self.extent.end;
        assert_eq!(header.base_offset(), before.offset);
        self.extent.end = before.after(header);
        self.index.observe(before, self.extent.end);
    }

    /// Where to start reading to find `offset`.
    pub fn seek_offset(&self, offset: Offset) -> Cursor {
        let found = self.index.last_where(|cursor| cursor.offset <= offset);
        found.unwrap_or(Cursor::first(self.base()))
    }

    /// Where to start reading to find the first record at or after `timestamp`.
    pub fn seek_timestamp(&self, timestamp: i64) -> Cursor {
        let found = self
            .index
            .last_where(|cursor| cursor.max_timestamp < timestamp);
        found.unwrap_or(Cursor::first(self.base()))
    }
}

/// When a log starts a new segment.
#[derive(Clone, Copy, Debug)]
pub struct RollPolicy {
    pub segment_bytes: u64,
    pub segment_ms: i64,
}

impl RollPolicy {
    pub fn is_due(&self, segment: &Segment, next_batch_bytes: usize, now_ms: i64) -> bool {
        segment.is_closed
            || segment.end().position + next_batch_bytes as u64 > self.segment_bytes
            || now_ms.saturating_sub(segment.extent.created_at_ms) > self.segment_ms
    }
}
