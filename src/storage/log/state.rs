//! What a log holds, and how appends, trims, swaps and cuts change it.
//!
//! A batch gets its place in a segment when it is appended, and stays in the tail at least until
//! it has been written there. Each batch starts where the last one ends, even in a compacted log:
//! the cleaner leaves a batch without records, a *gap*, in the place of those it removes.

use super::tail::Tail;
use super::{Cleaned, Cut, Damage, Durability, Index, Lease, RollPolicy, Segment, Snapshot, Swap};
use crate::partition::{History, Progress};
use crate::protocol::batch::{Batch, Marker};
use crate::protocol::{Offset, PartitionId};
use crate::storage::layout::SegmentName;

/// Until a growing segment's index file lacks this many entries, reading past them is cheap enough.
const MAX_UNSAVED_ENTRIES: usize = 32;

pub(in crate::storage) struct State {
    pub start: Offset,
    pub end: Offset,
    pub segments: Vec<Segment>,
    pub tail: Tail,
    pub history: History,
    pub durability: Durability,
    /// The end that the latest checkpoint vouches for.
    pub checkpointed: Offset,
    pub cleaned: Cleaned,
    /// How often the log has been cut, after which the same offsets may hold other batches.
    pub cuts: u32,
    /// How often aborted transactions have been forgotten.
    pub(super) forgettings: u32,
    /// How many segments have been swapped in by passes that remove tombstones and markers.
    pub(super) purges: u32,
    pub unrouted_bytes: usize,
    pub unflushed_bytes: usize,
    pub directory: DirectoryState,
    /// The store's tick at the latest read.
    pub read_at: Option<u64>,
    pub wanted_from: Option<Offset>,
    pub condition: Condition,
    /// In order, and not overlapping.
    pub damage: Vec<Damage>,
    /// Where an offline repair began to put gaps in the place of records.
    pub dropped_from: Option<Offset>,
    pub was_broken_off: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::storage) enum DirectoryState {
    Missing,
    Created,
    Synced,
}

pub(in crate::storage) enum Condition {
    Sound,
    /// Its topic is deleted, and IO on it is to stop.
    Forgotten,
    /// Its last segment was missing or short at the start, so it may have held more than the
    /// checkpoint says. It is only read, in case the file is restored.
    EndLost(Box<Snapshot>),
}

impl State {
    pub(super) fn new(snapshot: &Snapshot) -> Self {
        Self {
            start: snapshot.start,
            end: snapshot.end,
            segments: snapshot
                .segments
                .iter()
                .copied()
                .map(Segment::on_disk)
                .collect(),
            tail: Tail::default(),
            history: snapshot.history(),
            durability: Durability::new(Progress::at(snapshot.end)),
            checkpointed: snapshot.end,
            cleaned: snapshot.cleaned.clone(),
            cuts: 0,
            forgettings: 0,
            purges: 0,
            unrouted_bytes: 0,
            unflushed_bytes: 0,
            directory: match snapshot.segments.is_empty() {
                true => DirectoryState::Missing,
                false => DirectoryState::Synced,
            },
            read_at: None,
            wanted_from: None,
            condition: Condition::Sound,
            damage: Vec::new(),
            dropped_from: None,
            was_broken_off: false,
        }
    }

    pub(super) fn snapshot(&self, id: PartitionId) -> Option<Snapshot> {
        match &self.condition {
            Condition::EndLost(snapshot) => Some(Snapshot::clone(snapshot)),
            Condition::Sound if self.end > Offset::ZERO => {
                let mut snapshot = Snapshot::empty(id, self.start);
                snapshot.end = self.end;
                snapshot.segments = self.segments.iter().map(|segment| segment.extent).collect();
                snapshot.cleaned = self.cleaned.clone();
                snapshot.set_history(&self.history);
                Some(snapshot)
            }
            Condition::Sound | Condition::Forgotten => None,
        }
    }

    pub fn is_sound(&self) -> bool {
        matches!(self.condition, Condition::Sound)
    }

    pub fn append(&mut self, batch: Batch, lease: Lease, roll: RollPolicy, now_ms: i64) {
        assert!(self.is_sound());
        assert_eq!(batch.header.base_offset(), self.end);
        if self
            .segments
            .last()
            .is_none_or(|last| roll.is_due(last, batch.size(), now_ms))
        {
            self.segments.reserve_exact(1);
            self.segments.push(Segment::empty(self.end, now_ms));
        }
        self.extend(&batch, now_ms);
        self.unrouted_bytes += batch.size();
        self.unflushed_bytes += batch.size();
        self.tail.push(batch, lease);
    }

    /// Takes in a batch that recovery has found in the last segment's file.
    pub fn adopt(&mut self, batch: &Batch, now_ms: i64) {
        let segment = self.extend(batch, now_ms);
        segment.flushed_bytes = segment.end().position;
        segment.allocated_bytes = segment.end().position;
    }

    fn extend(&mut self, batch: &Batch, now_ms: i64) -> &mut Segment {
        let header = &batch.header;
        self.history.observe(header, Marker::parse(batch), now_ms);
        self.end = header.end_offset();
        let segment = self
            .segments
            .last_mut()
            .expect("a segment has been started");
        segment.extend(header);
        segment.extent.appended_at_ms = now_ms;
        segment
    }

    pub fn route_direct(&mut self) {
        self.unrouted_bytes = 0;
        self.durability.route_direct(self.end);
    }

    /// Drops from the tail what the disk no longer needs, if it was leased before `age_mark`.
    pub fn evict(&mut self, age_mark: u64) {
        self.tail.evict(self.stored(), age_mark);
    }

    /// Drops from the tail what neither the disk nor a follower needs.
    pub fn evict_unwanted(&mut self) {
        self.tail.evict(
            self.wanted_from
                .map_or(self.stored(), |offset| offset.min(self.stored())),
            u64::MAX,
        );
    }

    pub fn stored(&self) -> Offset {
        self.durability
            .segments()
            .written
            .min(self.durability.routed())
    }

    /// The segment that holds `offset`.
    pub fn segment(&self, offset: Offset) -> Option<&Segment> {
        Some(&self.segments[self.place_of(offset)?])
    }

    pub fn segment_mut(&mut self, offset: Offset) -> Option<&mut Segment> {
        let place = self.place_of(offset)?;
        Some(&mut self.segments[place])
    }

    /// The name of the segment that starts at `base`, which may have no batch yet.
    pub fn segment_name(&self, base: Offset) -> SegmentName {
        let segment = self.segment(base).filter(|segment| segment.base() == base);
        segment.map_or(SegmentName::appended(base), |segment| segment.extent.name())
    }

    /// The segments that reach past the start.
    pub fn live_segments(&self) -> &[Segment] {
        let is_dead = |segment: &Segment| segment.end().offset <= self.start;
        &self.segments[self.segments.partition_point(is_dead)..]
    }

    /// Puts a rewritten segment in its place, and returns those that it replaces.
    pub fn swap(&mut self, swap: Swap, index: Index) -> Vec<Segment> {
        if swap.purged_below > swap.extent.base {
            self.purges = self.purges.wrapping_add(1);
        }
        self.tail.evict(swap.extent.end.offset, u64::MAX);
        self.forget_damage(swap.extent.base..swap.extent.end.offset);
        let segment = Segment {
            index,
            ..Segment::on_disk(swap.extent)
        };
        let replaced = swap.replaces(&self.segments, Segment::base);
        self.segments.splice(replaced, [segment]).collect()
    }

    pub(super) fn place_of(&self, offset: Offset) -> Option<usize> {
        let place = self
            .segments
            .partition_point(|segment| segment.end().offset <= offset);
        (self.segments.get(place)?.base() <= offset).then_some(place)
    }

    pub fn trim(&mut self, start: Offset) {
        self.start = self.start.max(start);
        self.forget_aborted_below(self.start);
        self.history.trim(self.start);
        self.cleaned.forget_tombstones_below(self.start);
    }

    pub fn forget_aborted_below(&mut self, offset: Offset) {
        let aborted = &mut self.history.transactions.aborted;
        let before = aborted.count();
        aborted.forget_below(offset);
        if aborted.count() < before {
            self.forgettings = self.forgettings.wrapping_add(1);
        }
    }

    /// How many segments may be removed. Recovery derives producer state from the batches past
    /// the checkpoint, so those stay even when they are below the start.
    pub fn dead_segments(&self) -> usize {
        if !self.is_sound() {
            return 0;
        }
        let dead_below = self.start.min(self.checkpointed);
        self.segments
            .partition_point(|segment| segment.end().offset <= dead_below)
    }

    /// The checkpointed segments whose index files are worth writing.
    pub fn indexes_to_save(&self) -> impl Iterator<Item = Offset> {
        let is_due = |segment: &&Segment| {
            let is_growing = segment.end().offset == self.end;
            segment.index.unsaved() >= if is_growing { MAX_UNSAVED_ENTRIES } else { 1 }
        };
        let checkpointed = self
            .segments
            .iter()
            .take_while(|segment| segment.base() < self.checkpointed);
        checkpointed.filter(is_due).map(Segment::base)
    }

    /// Applies a cut to a log that is wholly synced, and returns the segments it drops.
    pub fn cut(&mut self, cut: Cut) -> Vec<Segment> {
        self.end = cut.end();
        self.cuts = self.cuts.wrapping_add(1);
        self.checkpointed = self.checkpointed.min(self.end);
        self.durability = Durability::new(Progress::at(self.end));
        self.tail = Tail::default();
        (self.unrouted_bytes, self.unflushed_bytes) = (0, 0);
        match cut {
            Cut::At(cursor) => {
                self.damage.retain(|it| it.from.offset < cursor.offset);
                self.history.truncate(self.end);
                self.cleaned.truncate(self.end);
                let kept = self
                    .segments
                    .partition_point(|segment| segment.base() < self.end);
                let last = &mut self.segments[kept - 1];
                last.extent.end = cursor;
                last.flushed_bytes = cursor.position;
                last.allocated_bytes = cursor.position;
                last.index.truncate(cursor);
                self.segments.split_off(kept)
            }
            Cut::Restart(offset) => {
                self.damage.clear();
                self.start = offset;
                self.checkpointed = offset;
                self.cleaned = Cleaned::default();
                self.history = History {
                    high_watermark: offset,
                    ..History::default()
                };
                std::mem::take(&mut self.segments)
            }
        }
    }
}
