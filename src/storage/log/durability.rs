//! Works out how much of a log is written and synced when its batches go two ways, through the
//! journal or straight to a segment. An offset counts only when every earlier one does.

use std::collections::VecDeque;

use crate::partition::Progress;
use crate::protocol::Offset;
use crate::storage::journal::RoundProgress;

#[derive(Debug)]
pub struct Durability {
    reached: Progress,
    /// Of the segment files alone, which are always written in order.
    segments: Progress,
    /// Every batch below this has been sent one way or the other.
    routed: Offset,
    /// The end of the latest batch that the journal will never hold.
    direct_end: Offset,
    sync_wanted: Offset,
    unwritten: Stretches,
    unsynced: Stretches,
}

impl Durability {
    pub fn new(segments: Progress) -> Self {
        Self {
            reached: segments,
            segments,
            routed: segments.written,
            direct_end: segments.written,
            sync_wanted: segments.synced,
            unwritten: Stretches::default(),
            unsynced: Stretches::default(),
        }
    }

    pub fn reached(&self) -> Progress {
        self.reached
    }

    pub fn segments(&self) -> Progress {
        self.segments
    }

    pub fn routed(&self) -> Offset {
        self.routed
    }

    pub fn route_direct(&mut self, end: Offset) {
        self.routed = end;
        self.direct_end = end;
    }

    pub fn route_to_journal(&mut self, end: Offset, round: u64) {
        let start = std::mem::replace(&mut self.routed, end);
        self.unwritten.push(start, end, round);
        self.unsynced.push(start, end, round);
    }

    pub fn want_sync(&mut self, end: Offset) {
        self.sync_wanted = end;
    }

    pub fn segments_written(&mut self, end: Offset) {
        self.segments.written = end;
    }

    pub fn segments_synced(&mut self, end: Offset) {
        self.segments.synced = self.segments.synced.max(end);
    }

    pub fn awaits_sync(&self) -> bool {
        self.sync_wanted > self.reached.synced
    }

    pub fn needs_segment_write(&self) -> bool {
        self.segments.written < self.direct_end
    }

    pub fn needs_segment_sync(&self) -> bool {
        self.awaits_sync() && self.segments.synced < self.direct_end.min(self.segments.written)
    }

    pub fn needs_journal_sync(&self, journal: RoundProgress) -> bool {
        let awaited =
            |stretch: &Stretch| stretch.round > journal.synced && stretch.start < self.sync_wanted;
        self.awaits_sync() && self.unsynced.0.iter().any(awaited)
    }

    /// Brings `reached` up to date, and returns whether it moved.
    pub fn advance(&mut self, journal: RoundProgress) -> bool {
        let before = self.reached;
        self.reached = Progress {
            written: self
                .unwritten
                .extend(before.written.max(self.segments.written), journal.written),
            synced: self
                .unsynced
                .extend(before.synced.max(self.segments.synced), journal.synced),
        };
        self.reached != before
    }
}

/// Offsets that the journal holds once `round` has completed.
#[derive(Debug)]
struct Stretch {
    start: Offset,
    end: Offset,
    round: u64,
}

#[derive(Debug, Default)]
struct Stretches(VecDeque<Stretch>);

impl Stretches {
    fn push(&mut self, start: Offset, end: Offset, round: u64) {
        match self.0.back_mut() {
            Some(last) if last.end == start => (last.end, last.round) = (end, round),
            _ => self.0.push_back(Stretch { start, end, round }),
        }
    }

    /// Carries `mark` over the completed stretches that continue it, and forgets them.
    fn extend(&mut self, mut mark: Offset, completed_round: u64) -> Offset {
        while let Some(stretch) = self.0.pop_front_if(|next| {
            next.end <= mark || (next.start <= mark && next.round <= completed_round)
        }) {
            mark = mark.max(stretch.end);
        }
        mark
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(durability: &mut Durability, written: u64, synced: u64) -> (i64, i64) {
        durability.advance(RoundProgress { written, synced });
        (
            durability.reached().written.0,
            durability.reached().synced.0,
        )
    }

    #[test]
    fn a_journaled_batch_waits_for_the_direct_one_before_it() {
        let mut durability = Durability::new(Progress::default());
        durability.route_to_journal(Offset(2), 1);
        durability.route_direct(Offset(10));
        durability.route_to_journal(Offset(11), 2);
        durability.want_sync(Offset(11));
        assert_eq!(after(&mut durability, 2, 2), (2, 2));

        durability.segments_written(Offset(10));
        assert_eq!(after(&mut durability, 2, 2), (11, 2));
        assert!(durability.needs_segment_sync());

        durability.segments_synced(Offset(10));
        assert_eq!(after(&mut durability, 2, 2), (11, 11));
        assert!(!durability.awaits_sync());
    }

    #[test]
    fn a_late_wish_for_a_sync_is_met_by_the_journal_alone() {
        let mut durability = Durability::new(Progress::default());
        let journal = RoundProgress {
            written: 1,
            synced: 0,
        };
        durability.route_to_journal(Offset(5), 1);
        durability.segments_written(Offset(5));
        assert_eq!(after(&mut durability, 1, 0), (5, 0));
        assert!(!durability.needs_journal_sync(journal));

        durability.want_sync(Offset(5));
        assert!(durability.needs_journal_sync(journal));
        assert!(!durability.needs_segment_sync());
        assert_eq!(after(&mut durability, 1, 1), (5, 5));
    }
}
