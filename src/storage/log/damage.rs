//! The stretches of a log that are known to be unreadable. Reads go round them.

use std::ops::Range;

use super::{Cursor, Log, Segment, State};
use crate::protocol::batch::BatchHeader;
use crate::protocol::{LeaderEpoch, Offset};
use crate::storage::StorageError;

/// Past this, a new stretch takes in the rest of its segment.
const MAX_STRETCHES_PER_SEGMENT: usize = 64;

/// Whole batches of one segment.
#[derive(Clone, Debug)]
pub struct Damage {
    pub from: Cursor,
    /// Its largest timestamp is only an upper bound.
    pub to: Cursor,
    pub cause: StorageError,
    /// A truncation needs a boundary inside it.
    pub blocks_cut: bool,
}

impl Damage {
    pub fn offsets(&self) -> Range<Offset> {
        self.from.offset..self.to.offset
    }

    pub fn bytes(&self) -> u64 {
        self.to.position.saturating_sub(self.from.position)
    }
}

impl Log {
    /// Whether it is known to lack records that it should have.
    pub fn is_damaged(&self) -> bool {
        let state = self.state();
        let last = state.damage.last();
        last.is_some_and(|damage| damage.to.offset > state.start) || self.has_lost_its_end()
    }

    /// Whether recovery cut off something past the checkpoint that no killed process would have left.
    /// Unless the power has failed, the log may then lack batches that it had synced.
    pub fn was_broken_off(&self) -> bool {
        self.state().was_broken_off
    }

    /// How many offsets lie in stretches that are known to be damaged.
    pub fn damaged_offsets(&self) -> i64 {
        let state = self.state();
        (state.damage.iter().map(|it| it.to.offset - it.from.offset)).sum()
    }

    /// Whether a segment is to be written anew, if only to be rid of damage to deleted records.
    pub fn needs_mending(&self) -> bool {
        self.state().damaged_segments().next().is_some()
    }
}

impl State {
    pub fn damage_at(&self, offset: Offset) -> Option<&Damage> {
        self.damage_in(offset..offset + 1).first()
    }

    pub fn damage_in(&self, offsets: Range<Offset>) -> &[Damage] {
        &self.damage[self.overlapping(offsets)]
    }

    pub fn damage_of(&self, segment: &Segment) -> &[Damage] {
        self.damage_in(segment.base()..segment.end().offset)
    }

    /// Those that reach past the start, once for each stretch.
    pub fn damaged_segments(&self) -> impl Iterator<Item = &Segment> {
        let segments = (self.damage.iter()).filter_map(|it| self.segment(it.from.offset));
        segments.filter(|segment| segment.end().offset > self.start)
    }

    /// Joins it with the stretches that it overlaps, and closes its segment.
    pub fn note_damage(&mut self, mut damage: Damage) {
        let Some(segment) = self.segment(damage.from.offset) else {
            return;
        };
        if self.damage_of(segment).len() >= MAX_STRETCHES_PER_SEGMENT {
            damage.to = self.stored_end(segment);
        }
        let joined = self.overlapping(damage.offsets());
        for known in &self.damage[joined.clone()] {
            damage.from = std::cmp::min_by_key(damage.from, known.from, |it| it.offset);
            damage.to = std::cmp::max_by_key(damage.to, known.to, |it| it.offset);
        }
        let segment = self.segment_mut(damage.from.offset).expect("just seen");
        segment.is_closed = true;
        self.damage.splice(joined, [damage]);
    }

    pub fn forget_damage(&mut self, offsets: Range<Offset>) {
        self.damage.drain(self.overlapping(offsets));
    }

    /// Where to start reading to find `offset`: past any damage before it.
    pub fn seek(&self, offset: Offset) -> Option<Cursor> {
        let segment = self.segment(offset)?;
        let indexed = segment.seek_offset(offset);
        let ends = self.damage_of(segment).iter().map(|damage| damage.to);
        let mut passed = ends.filter(|end| (indexed.offset + 1..=offset).contains(&end.offset));
        Some(passed.next_back().unwrap_or(indexed))
    }

    /// The boundary before `offset`, if a damaged stretch begins there. Inside one it is unknown.
    pub fn boundary_in_damage(&mut self, offset: Offset) -> Option<Cursor> {
        let place = self.overlapping(offset..offset + 1);
        let damage = self.damage[place].first_mut()?;
        damage.blocks_cut |= damage.from.offset < offset;
        (damage.from.offset == offset).then_some(damage.from)
    }

    /// The boundary after the last of a segment's batches that has reached its file.
    pub fn stored_end(&self, segment: &Segment) -> Cursor {
        let written = self.durability.segments().written;
        Cursor {
            offset: written.clamp(segment.base(), segment.end().offset),
            position: segment.flushed_bytes,
            ..segment.end()
        }
    }

    /// Checks a stored batch's leader epoch, which its CRC does not cover. The error is the right one.
    pub fn check_epoch(&self, header: &BatchHeader) -> Result<(), LeaderEpoch> {
        let epoch = self.history.epochs.at(header.end_offset() + -1);
        let is_right = header.end_offset() <= self.start || header.leader_epoch() == epoch;
        is_right.then_some(()).ok_or(epoch)
    }

    /// Has the index take note of a batch that has been read, unless damage makes `after` inexact.
    pub fn observe_read(&mut self, before: Cursor, after: Cursor) {
        let place = self.place_of(before.offset).expect("files are shared");
        if self.damage_of(&self.segments[place]).is_empty() {
            self.segments[place].index.observe(before, after);
        }
    }

    fn overlapping(&self, offsets: Range<Offset>) -> Range<usize> {
        let damage = &self.damage;
        let first = damage.partition_point(|it| it.to.offset <= offsets.start);
        first..first.max(damage.partition_point(|it| it.from.offset < offsets.end))
    }
}
