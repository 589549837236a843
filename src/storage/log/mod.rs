//! One partition's log as the shard knows it. Nothing here touches the disk: the store does that.
//!
//! A batch gets its place in a segment when it is appended, and stays in the tail at least until
//! it has been written there. Each batch starts where the last one ends, even in a compacted log:
//! the cleaner leaves a batch without records, a *gap*, in the place of those it removes.

mod cleaned;
mod damage;
mod durability;
mod index;
mod patch;
mod retention;
mod segment;
mod snapshot;
mod tail;

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::path::PathBuf;

use async_lock::{Mutex, RwLock};

pub use cleaned::Cleaned;
pub use damage::Damage;
pub use durability::Durability;
pub use index::{INTERVAL_BYTES, Index};
pub use patch::{Patch, Provenance};
pub use retention::RetentionPolicy;
pub use segment::{Cursor, Extent, RollPolicy, Segment};
pub use snapshot::{Cut, Snapshot, Swap};
use tail::Tail;
pub use tail::{Lease, ReadLimit};

use crate::partition::{History, LogView, Progress};
use crate::protocol::batch::{Batch, HEADER_BYTES, Marker};
use crate::protocol::{Offset, PartitionId};
use crate::storage::layout::SegmentName;

/// Until a growing segment's index file lacks this many entries, reading past them is cheap enough.
const MAX_UNSAVED_ENTRIES: usize = 32;

pub struct Log {
    id: PartitionId,
    drive: usize,
    is_offline: Cell<bool>,
    pub(super) directory: PathBuf,
    state: RefCell<State>,
    /// Shared by whatever has the log's files open, and exclusive to cutting or removing them.
    pub(super) files: RwLock<()>,
    /// Writes overlap in their last block, so they take turns.
    pub(super) writer: Mutex<()>,
    /// Cleaning and mending both write a segment's next revision, so they do too.
    pub(super) rewriter: Mutex<()>,
    /// And so do readers that have met damage, so that it is measured once.
    pub(super) assessor: Mutex<()>,
    pub(super) listed: Listed,
}

/// Which of the store's lists hold this log, so that none holds it twice.
#[derive(Default)]
pub(super) struct Listed {
    pub for_round: Cell<bool>,
    pub for_flush: Cell<bool>,
    pub for_sync: Cell<bool>,
    pub stalled: Cell<bool>,
    pub cached: Cell<bool>,
    pub progressed: Cell<bool>,
}

pub(super) struct State {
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
    forgettings: u32,
    /// How many segments have been swapped in by passes that remove tombstones and markers.
    purges: u32,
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
pub(super) enum DirectoryState {
    Missing,
    Created,
    Synced,
}

pub(super) enum Condition {
    Sound,
    /// Its topic is deleted, and IO on it is to stop.
    Forgotten,
    /// Its last segment was missing or short at the start, so it may have held more than the
    /// checkpoint says. It is only read, in case the file is restored.
    EndLost(Box<Snapshot>),
}

impl Log {
    pub(super) fn new(drive: usize, directory: PathBuf, snapshot: &Snapshot) -> Self {
        let state = State {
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
        };
        Self {
            id: snapshot.id,
            drive,
            is_offline: Cell::new(false),
            directory,
            state: RefCell::new(state),
            files: RwLock::new(()),
            writer: Mutex::new(()),
            rewriter: Mutex::new(()),
            assessor: Mutex::new(()),
            listed: Listed::default(),
        }
    }

    pub fn id(&self) -> PartitionId {
        self.id
    }

    /// Which of the shard's stores holds it.
    pub fn drive(&self) -> usize {
        self.drive
    }

    /// Whether its drive has failed. If so it must be neither read nor written, and its offsets
    /// mean nothing.
    pub fn is_offline(&self) -> bool {
        self.is_offline.get()
    }

    pub(super) fn take_offline(&self) {
        self.is_offline.set(true);
        self.state_mut().condition = Condition::Forgotten;
    }

    /// The size of its segments, with the batches that have yet to reach them.
    pub fn size_bytes(&self) -> u64 {
        let segments = &self.state().segments;
        segments.iter().map(|segment| segment.end().position).sum()
    }

    pub fn start(&self) -> Offset {
        self.state().start
    }

    /// The offset that the next batch will get.
    pub fn end(&self) -> Offset {
        self.state().end
    }

    pub fn progress(&self) -> Progress {
        self.state().durability.reached()
    }

    pub fn history(&self) -> Ref<'_, History> {
        Ref::map(self.state(), |state| &state.history)
    }

    pub fn view<T>(&self, look: impl FnOnce(LogView<'_>) -> T) -> T {
        let state = self.state();
        look(LogView {
            start: state.start,
            end: state.end,
            progress: state.durability.reached(),
            history: &state.history,
        })
    }

    /// The batches from the one that holds `offset`, or `None` if they must be read from disk.
    pub fn read_tail(&self, offset: Offset, limit: ReadLimit) -> Option<Vec<Batch>> {
        let state = self.state();
        if offset >= limit.end.min(state.end)
            || (limit.max_bytes < HEADER_BYTES && !limit.at_least_one)
        {
            return Some(Vec::new());
        }
        state.tail.start().filter(|&start| start <= offset)?;
        let mut admits = limit.admitting();
        let admitted = state
            .tail
            .from(offset)
            .take_while(|batch| admits(&batch.header));
        let mut batches: Vec<_> = admitted.cloned().collect();
        if let Some(first) = batches.first_mut() {
            first.start_gap_at(offset);
        }
        Some(batches)
    }

    /// The later start that retention asks for, if any.
    pub fn retained_start(&self, policy: RetentionPolicy, now_ms: i64) -> Option<Offset> {
        let state = self.state();
        let extents = state.live_segments().iter().map(|segment| segment.extent);
        policy.expired_end(extents, state.history.high_watermark, now_ms)
    }

    /// Names the batches that a follower is about to need, to be kept while the cache has room.
    pub fn keep_in_tail_from(&self, offset: Option<Offset>) {
        self.state_mut().wanted_from = offset;
    }

    pub fn high_watermark(&self) -> Offset {
        self.history().high_watermark
    }

    pub fn raise_high_watermark(&self, offset: Offset) {
        let state = &mut *self.state_mut();
        state.history.raise_high_watermark(offset.min(state.end));
    }

    /// Readers of committed records stop here.
    pub fn last_stable_offset(&self) -> Offset {
        let state = self.state();
        state.history.last_stable_offset(state.start)
    }

    /// If this changes during a read, the aborted transactions may no longer cover its batches.
    pub fn aborted_revision(&self) -> u32 {
        let state = self.state();
        state.cuts.wrapping_add(state.forgettings)
    }

    /// If this changes between two reads, the tombstone or the marker of a record that the first
    /// gave may be gone. `purged_below` cannot tell: it rises before a pass, or not at all.
    pub fn purges(&self) -> u32 {
        self.state().purges
    }

    pub fn expire_producers(&self, silent_since_ms: i64) {
        self.state_mut().history.expire(silent_since_ms);
    }

    /// Such a log must not be written: the offsets past its end may have been given out.
    pub fn has_lost_its_end(&self) -> bool {
        matches!(self.state().condition, Condition::EndLost(_))
    }

    pub(super) fn is_forgotten(&self) -> bool {
        matches!(self.state().condition, Condition::Forgotten)
    }

    /// The size of the batches between two offsets, if the tail still holds them.
    pub fn bytes_between(&self, from: Offset, to: Offset) -> Option<usize> {
        let tail = &self.state().tail;
        let between = tail
            .from(from)
            .take_while(|batch| batch.header.base_offset() < to);
        (tail.start()? <= from).then(|| between.map(Batch::size).sum())
    }

    /// No less than what a read of up to `max_bytes` at `offset` can return. Later segments count,
    /// since a read that finds only gaps goes on into them.
    pub fn bytes_after(&self, offset: Offset, max_bytes: usize) -> usize {
        let state = self.state();
        let place = state.place_of(offset).unwrap_or(state.segments.len());
        let mut bytes = 0;
        for segment in &state.segments[place..] {
            bytes += (segment.end().position - segment.seek_offset(offset).position) as usize;
            if bytes >= max_bytes {
                return max_bytes;
            }
        }
        bytes
    }

    pub(super) fn state(&self) -> Ref<'_, State> {
        self.state.borrow()
    }

    pub(super) fn state_mut(&self) -> RefMut<'_, State> {
        self.state.borrow_mut()
    }

    /// What a checkpoint should record, once all that is appended has been synced.
    pub(super) fn snapshot(&self) -> Option<Snapshot> {
        let state = self.state();
        match &state.condition {
            Condition::EndLost(snapshot) => Some(Snapshot::clone(snapshot)),
            Condition::Sound if state.end > Offset::ZERO => {
                let mut snapshot = Snapshot::empty(self.id, state.start);
                snapshot.end = state.end;
                snapshot.segments = state
                    .segments
                    .iter()
                    .map(|segment| segment.extent)
                    .collect();
                snapshot.cleaned = state.cleaned.clone();
                snapshot.set_history(&state.history);
                Some(snapshot)
            }
            Condition::Sound | Condition::Forgotten => None,
        }
    }
}

impl State {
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

    fn place_of(&self, offset: Offset) -> Option<usize> {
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
