//! One partition's log as the shard knows it. Nothing here touches the disk: the store does that.
//!
//! A [`Log`] is the handle that the broker reads, with the locks that order the store's IO on it.
//! Its batches and segments are in its [`State`], which only storage sees.

mod cleaned;
mod damage;
mod durability;
mod index;
mod patch;
mod retention;
mod segment;
mod snapshot;
mod state;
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
pub(super) use state::{Condition, DirectoryState, State};
pub use tail::{Lease, ReadLimit};

use crate::partition::{History, LogView, Progress};
use crate::protocol::batch::{Batch, HEADER_BYTES};
use crate::protocol::{Offset, PartitionId};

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

impl Log {
    pub(super) fn new(drive: usize, directory: PathBuf, snapshot: &Snapshot) -> Self {
        Self {
            id: snapshot.id,
            drive,
            is_offline: Cell::new(false),
            directory,
            state: RefCell::new(State::new(snapshot)),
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
        self.state().snapshot(self.id)
    }
}
