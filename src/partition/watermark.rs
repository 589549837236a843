//! The high watermark: a batch is committed once the replicas have reached the level it asked for,
//! and so has every batch before it.

use std::collections::VecDeque;
use std::ops::Range;

use super::Progress;
use crate::protocol::Offset;

#[derive(Debug)]
pub struct Watermark {
    offset: Offset,
    /// The uncommitted stretches that asked for a sync, in order.
    owed_syncs: VecDeque<Range<Offset>>,
}

impl Watermark {
    /// What the inherited tail asked for is not stored, so all of it counts as asking for a sync.
    pub fn inherit(offset: Offset, log_end: Offset) -> Self {
        let mut watermark = Self {
            offset,
            owed_syncs: VecDeque::new(),
        };
        if offset < log_end {
            watermark.require_sync(offset..log_end);
        }
        watermark
    }

    pub fn offset(&self) -> Offset {
        self.offset
    }

    pub fn require_sync(&mut self, stretch: Range<Offset>) {
        match self.owed_syncs.back_mut() {
            Some(last) if last.end == stretch.start => last.end = stretch.end,
            _ => self.owed_syncs.push_back(stretch),
        }
    }

    /// Moves up to what `slowest` allows, and returns whether it moved.
    pub fn advance(&mut self, slowest: Progress) -> bool {
        while self
            .owed_syncs
            .pop_front_if(|owed| owed.end <= slowest.synced)
            .is_some()
        {}
        let allowed = match self.owed_syncs.front() {
            Some(owed) => slowest.written.min(owed.start.max(slowest.synced)),
            None => slowest.written,
        };
        let moved = allowed > self.offset;
        self.offset = self.offset.max(allowed);
        moved
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reach(watermark: &mut Watermark, written: i64, synced: i64) -> i64 {
        watermark.advance(Progress {
            written: Offset(written),
            synced: Offset(synced),
        });
        watermark.offset().0
    }

    #[test]
    fn a_batch_that_waits_for_its_sync_hides_the_written_ones_behind_it() {
        let mut watermark = Watermark::inherit(Offset(0), Offset(0));
        watermark.require_sync(Offset(2)..Offset(3));
        watermark.require_sync(Offset(3)..Offset(4));
        assert_eq!(reach(&mut watermark, 6, 0), 2);
        assert_eq!(reach(&mut watermark, 6, 3), 3);
        assert_eq!(reach(&mut watermark, 6, 4), 6);
    }

    #[test]
    fn an_inherited_tail_is_committed_only_once_synced() {
        let mut watermark = Watermark::inherit(Offset(3), Offset(8));
        assert_eq!(reach(&mut watermark, 8, 2), 3);
        assert_eq!(reach(&mut watermark, 8, 8), 8);
    }
}
