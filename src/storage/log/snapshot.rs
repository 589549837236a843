//! A log as a checkpoint records it, and the cuts and swaps that change one.

use std::collections::BTreeSet;
use std::ops::Range;

use super::{Cleaned, Cursor, Extent};
use crate::partition::{
    EpochStart, Epochs, History, ProducerBatch, Producers, SavedTransactions, Transactions,
};
use crate::protocol::{Offset, PartitionId};
use crate::storage::layout::SegmentName;

/// Everything in it is synced in the segments. Part of the checkpoint format.
#[derive(Clone, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct Snapshot {
    pub id: PartitionId,
    pub start: Offset,
    pub end: Offset,
    pub high_watermark: Offset,
    pub segments: Vec<Extent>,
    pub epochs: Vec<EpochStart>,
    pub producers: Vec<ProducerBatch>,
    pub transactions: SavedTransactions,
    pub purged_below: Offset,
    pub cleaned: Cleaned,
    /// Journaled batches, as on the wire, that wait for a damaged segment to be restored.
    pub stranded: Vec<u8>,
}

/// A log's new end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// Keeps what lies before a boundary in the segment that holds the last batch kept.
    At(Cursor),
    /// Keeps nothing. The log starts afresh at this offset, which may lie beyond its end.
    Restart(Offset),
}

/// A cleaned or mended segment takes the place of those that hold the same offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Swap {
    pub extent: Extent,
    pub purged_below: Offset,
    /// Whether all of it lies below the high watermark, as a cleaned one does.
    pub is_committed: bool,
}

impl Swap {
    pub fn replaces<T>(&self, segments: &[T], base: impl Fn(&T) -> Offset) -> Range<usize> {
        let place = |offset| segments.partition_point(|segment| base(segment) < offset);
        place(self.extent.base)..place(self.extent.end.offset)
    }
}

impl Cut {
    pub fn end(self) -> Offset {
        match self {
            Self::At(cursor) => cursor.offset,
            Self::Restart(offset) => offset,
        }
    }
}

impl Snapshot {
    pub fn empty(id: PartitionId, at: Offset) -> Self {
        Self {
            id,
            start: at,
            end: at,
            high_watermark: at,
            segments: Vec::new(),
            epochs: Vec::new(),
            producers: Vec::new(),
            transactions: SavedTransactions::default(),
            purged_below: Offset::ZERO,
            cleaned: Cleaned::default(),
            stranded: Vec::new(),
        }
    }

    pub fn history(&self) -> History {
        History {
            epochs: Epochs::from_starts(self.epochs.clone()),
            producers: Producers::from_batches(self.producers.clone()),
            transactions: Transactions::restore(&self.transactions),
            high_watermark: self.high_watermark,
            purged_below: self.purged_below,
        }
    }

    pub fn set_history(&mut self, history: &History) {
        self.epochs = history.epochs.starts().to_vec();
        self.producers = history.producers.batches().copied().collect();
        self.transactions = history.transactions.save();
        self.high_watermark = history.high_watermark;
        self.purged_below = history.purged_below;
    }

    /// How many of its first segments have been removed since, going by the `files` that there are.
    /// A crash can undo the removal of any of them.
    pub fn removed_segments(&self, files: &BTreeSet<SegmentName>) -> usize {
        let is_removed = |it: &Extent| it.end.offset <= self.start && !files.contains(&it.name());
        (self.segments.iter().rposition(is_removed)).map_or(0, |last| last + 1)
    }

    /// Applies a swap made after the snapshot, of segments that are in it.
    pub fn swap(&mut self, swap: Swap) {
        let replaced = swap.replaces(&self.segments, |extent| extent.base);
        self.segments.splice(replaced, [swap.extent]);
        if swap.is_committed {
            self.high_watermark = self.high_watermark.max(swap.extent.end.offset);
        }
        self.purged_below = self.purged_below.max(swap.purged_below);
    }

    /// Applies a cut made after the snapshot, which may lie beyond it.
    pub fn cut(&mut self, cut: Cut) {
        match cut {
            Cut::Restart(offset) => *self = Self::empty(self.id, offset),
            Cut::At(cursor) if cursor.offset < self.end => {
                self.end = cursor.offset;
                self.segments.retain(|segment| segment.base < cursor.offset);
                if let Some(last) = self.segments.last_mut() {
                    last.end = cursor;
                }
                self.cleaned.truncate(cursor.offset);
                let mut history = self.history();
                history.truncate(cursor.offset);
                self.set_history(&history);
            }
            Cut::At(_) => {}
        }
    }
}
