//! A pass of the cleaner: maps the keys of a log's dirty part, and then rewrites its segments up to
//! there, oldest first.
//!
//! It reads as any reader does and holds no lock for long. Whatever happens to the log meanwhile,
//! each swap stands or falls by itself, and the log is right after any number of them.

use std::hash::BuildHasher;
use std::ops::Range;
use std::rc::Rc;

use super::Store;
use super::staged::Staged;
use crate::protocol::Offset;
use crate::protocol::batch::{Batch, BatchError, Key, RecordHead, Sieve};
use crate::runtime;
use crate::storage::cleaner::{
    BatchFate, CompactionPolicy, KeyMap, Pass, Purpose, Reach, Remains, Rule,
};
use crate::storage::disk::Disk;
use crate::storage::log::{Extent, Log, ReadLimit, Swap};
use crate::storage::{StorageError, layout};

const READ_BYTES: usize = 256 << 10;
/// How many records, or bytes of them, are worked through between looks at the shard's clock.
const RECORDS_PER_TURN: u32 = 64;
const BYTES_PER_TURN: usize = 64 << 10;

/// The cleaner's sense of time, of which the store has none.
#[allow(async_fn_in_trait, reason = "these futures never leave their shard")]
pub trait Pacer {
    /// Comes before each read. Returns false to give the pass up.
    async fn rest(&mut self) -> bool;
    fn now_ms(&self) -> i64;
}

enum Stop {
    /// The log has been cut, deleted or found damaged, or the pacer has said so.
    Abandoned,
    Failed(StorageError),
}

impl From<StorageError> for Stop {
    fn from(error: StorageError) -> Self {
        Self::Failed(error)
    }
}

impl<D: Disk> Store<D> {
    /// The pass that a log is due for. One that waits only for a checkpoint has that taken.
    pub fn plan_cleaning(
        &self,
        log: &Log,
        (purpose, policy): (Purpose, &CompactionPolicy),
        reach: Reach,
        now_ms: i64,
    ) -> Option<Pass> {
        let state = &mut *log.state_mut();
        let last = state.segments.last_mut()?;
        last.is_closed |= purpose == Purpose::DropAborted || policy.closes(&last.extent, now_ms);
        let plan = |end: Offset| {
            let (segments, aborted) = (state.live_segments(), &state.history.transactions.aborted);
            let reach = Reach { end, ..reach };
            match purpose {
                Purpose::Compact => {
                    policy.plan((state.start, segments), &state.cleaned, reach, now_ms)
                }
                Purpose::DropAborted => policy.plan_dropping(segments, aborted, end),
            }
        };
        let stable = reach.end.min(state.history.last_stable_offset(state.start));
        plan(stable).filter(|_| state.is_sound() && state.damaged_segments().next().is_none())?;
        let pass = plan(stable.min(state.checkpointed).min(state.stored()));
        if pass.is_none() {
            self.want_checkpoint();
        }
        pass
    }

    /// The store's share of memory for a key map. One log is cleaned at a time.
    pub fn key_map_bytes(&self) -> usize {
        self.options.memory_bytes / 8
    }

    /// Makes a pass that has just been planned. Returns how far the log is then clean, or `None` if
    /// the pass was given up. An error leaves the log as good as it was. This may not be cancelled.
    pub async fn clean(
        &self,
        log: &Rc<Log>,
        pass: &Pass,
        (map_bytes, hasher): (usize, impl BuildHasher),
        pacer: &mut impl Pacer,
    ) -> Result<Option<Offset>, StorageError> {
        let cuts = log.state().cuts;
        let _rewriter = log.rewriter.lock().await;
        let most_keys = (pass.dirty.end - pass.dirty.start) as usize;
        let map_bytes = if pass.purpose == Purpose::Compact {
            map_bytes
        } else {
            0
        };
        let mut cleaning = Cleaning {
            store: self,
            log,
            cuts,
            pacer,
            rule: Rule {
                purpose: pass.purpose,
                remains: Remains::default(),
                latest: KeyMap::new(map_bytes, most_keys, hasher),
                mapped_end: pass.dirty.end,
                purge_below: pass.purge_below,
            },
            turn: Turn::default(),
        };
        let outcome = match pass.purpose {
            Purpose::Compact => cleaning.compact(pass).await,
            Purpose::DropAborted => cleaning.drop_aborted(pass.dirty.start).await,
        };
        match outcome {
            Ok(()) => Ok(Some(cleaning.rule.mapped_end)),
            Err(Stop::Abandoned) => Ok(None),
            Err(Stop::Failed(error)) => Err(error),
        }
    }
}

struct Cleaning<'a, D: Disk, H, P> {
    store: &'a Store<D>,
    log: &'a Rc<Log>,
    cuts: u32,
    pacer: &'a mut P,
    rule: Rule<H>,
    turn: Turn,
}

impl<D: Disk, H: BuildHasher, P: Pacer> Cleaning<'_, D, H, P> {
    async fn compact(&mut self, pass: &Pass) -> Result<(), Stop> {
        {
            let history = &mut self.log.state_mut().history;
            history.purged_below = history.purged_below.max(pass.purge_below);
        }
        let has_tombstones = self.map_keys(pass.dirty.clone()).await?;
        let extents = self.extents_from(Offset::ZERO);
        let mut left = &extents[..];
        while let Some(group) = left.split_off(..pass.policy.merges(left)) {
            if group.len() > 1 || self.would_change(group[0]).await? {
                self.replace(group).await?;
            }
        }

        self.finish()?;
        let cleaned = &mut self.log.state_mut().cleaned;
        cleaned.end = cleaned.end.max(self.rule.mapped_end);
        if cleaned.goal <= pass.dirty.start {
            cleaned.goal = pass.dirty.end;
        }
        cleaned.forget_tombstones_below(pass.purge_below);
        let spent_marker = self.rule.remains.last_spent_marker;
        if has_tombstones || spent_marker.is_some_and(|offset| !cleaned.is_marked(offset)) {
            cleaned.mark_tombstones(self.pacer.now_ms());
        }
        Ok(())
    }

    async fn drop_aborted(&mut self, from: Offset) -> Result<(), Stop> {
        for extent in self.extents_from(from) {
            if self.would_change(extent).await? {
                self.replace(&[extent]).await?;
            }
        }
        self.finish()
    }

    /// The segments from the one that holds `offset` to the end of the pass.
    fn extents_from(&self, offset: Offset) -> Vec<Extent> {
        (self.log.state().live_segments().iter())
            .map(|segment| segment.extent)
            .filter(|extent| extent.end.offset > offset && extent.base < self.rule.mapped_end)
            .collect()
    }

    fn finish(&self) -> Result<(), Stop> {
        self.check_log()?;
        self.log
            .state_mut()
            .forget_aborted_below(self.rule.mapped_end);
        // So that even an idle shard takes a checkpoint, which saves this.
        self.store.count_against_checkpoint(1);
        Ok(())
    }

    /// Fills the map until it has no more room. Returns whether it took in a tombstone.
    async fn map_keys(&mut self, mut unread: Range<Offset>) -> Result<bool, Stop> {
        let (from, mut has_tombstones) = (unread.start, false);
        while let Some(batches) = self.read(&mut unread).await? {
            let log = self.log;
            for batch in batches
                .iter()
                .filter(|it| Rule::<H>::maps(&it.header, &log.history()))
            {
                let latest = &mut self.rule.latest;
                let is_full = |record: RecordHead<'_>| match record.key {
                    Key::Bytes(key) if record.offset >= from => {
                        let is_taken = latest.insert(key, record.offset);
                        has_tombstones |= is_taken && record.is_tombstone;
                        !is_taken
                    }
                    _ => false,
                };
                let found = self.turn.find(batch, is_full).await;
                if let Some(offset) = found.map_err(damage(log, batch))? {
                    self.rule.mapped_end = offset;
                    return Ok(has_tombstones);
                }
            }
        }
        Ok(has_tombstones)
    }

    /// Reading a segment costs less than writing it again as it was.
    async fn would_change(&mut self, extent: Extent) -> Result<bool, Stop> {
        let mut unread = extent.base..extent.end.offset;
        let remains = self.rule.remains.clone();
        while let Some(batches) = self.read(&mut unread).await? {
            for batch in batches.iter().filter(|batch| !batch.header.is_gap()) {
                if self.fate(batch).await? != BatchFate::Keep {
                    self.rule.remains = remains;
                    return Ok(true);
                }
                self.rule.observe(&batch.header, true, &self.log.history());
            }
        }
        Ok(false)
    }

    /// The rule's verdict, but a batch that would lose nothing is kept as it is.
    async fn fate(&mut self, batch: &Batch) -> Result<BatchFate, Stop> {
        let fate = (self.rule).fate(&batch.header, &self.log.history());
        if fate != BatchFate::Sift {
            return Ok(fate);
        }
        let dropped = self.turn.find(batch, |it| !self.rule.keeps(it)).await;
        let dropped = dropped.map_err(damage(self.log, batch))?;
        Ok(dropped.map_or(BatchFate::Keep, |_| BatchFate::Sift))
    }

    async fn replace(&mut self, old: &[Extent]) -> Result<(), Stop> {
        let (store, log) = (self.store, self.log);
        let files = log.files.read().await;
        self.check_log()?;
        let mut staged = Staged::create(store, log, old).await?;
        drop(files);
        let offsets = old[0].base..old[old.len() - 1].end.offset;
        let written = self.rewrite(offsets, &mut staged).await;
        let segment = staged.segment;
        let swap = Swap {
            extent: segment.extent,
            purged_below: self.rule.purge_below,
            is_committed: true,
        };
        let stop = match written {
            // If this fails the store has stopped, and only recovery knows which file counts.
            Ok(()) => match store.swap(log, swap, self.cuts, segment.index).await? {
                true => return Ok(()),
                false => Stop::Abandoned,
            },
            Err(stop) => stop,
        };
        store.discard_staged(log, swap.extent).await?;
        Err(stop)
    }

    async fn rewrite(
        &mut self,
        mut unread: Range<Offset>,
        staged: &mut Staged<'_, D>,
    ) -> Result<(), Stop> {
        while let Some(batches) = self.read(&mut unread).await? {
            for mut batch in batches {
                let (header, mut fate) = (batch.header, self.fate(&batch).await?);
                if fate == BatchFate::Sift {
                    let sifted = self.turn.sift(&batch, |it| self.rule.keeps(it)).await;
                    batch = sifted.map_err(damage(self.log, &batch))?;
                } else if fate == BatchFate::Empty {
                    batch = Batch::emptied(header);
                }
                let has_records = batch.header.record_count() > 0;
                if !has_records {
                    fate = self.rule.fate(&batch.header, &self.log.history());
                }
                let is_kept = fate != BatchFate::Drop;
                (self.rule).observe(&header, is_kept && has_records, &self.log.history());
                match is_kept {
                    true => staged.keep(&batch).await?,
                    false => staged.leave_out(&header).await?,
                }
            }
        }
        staged.finish().await?;
        let _files = self.log.files.read().await;
        self.check_log()?;
        Ok(self.store.sync_directory(&self.log.directory).await?)
    }

    /// The next batches of `unread`, which ends where a segment does.
    async fn read(&mut self, unread: &mut Range<Offset>) -> Result<Option<Vec<Batch>>, Stop> {
        if unread.is_empty() {
            return Ok(None);
        }
        if !self.pacer.rest().await || self.log.needs_mending() {
            return Err(Stop::Abandoned);
        }
        let limit = ReadLimit {
            end: unread.end,
            max_bytes: READ_BYTES,
            at_least_one: true,
        };
        let batches = self.store.read(self.log, unread.start, limit).await;
        self.check_log()?;
        let batches = batches?;
        unread.start = batches.last().ok_or(Stop::Abandoned)?.header.end_offset();
        Ok(Some(batches))
    }

    fn check_log(&self) -> Result<(), Stop> {
        let state = self.log.state();
        match state.is_sound() && state.cuts == self.cuts {
            true => Ok(()),
            false => Err(Stop::Abandoned),
        }
    }
}

fn damage(log: &Log, batch: &Batch) -> impl FnOnce(BatchError) -> StorageError {
    move |error| {
        let offset = batch.header.base_offset();
        let name = log.state().segment(offset).map(|it| it.extent.name());
        let path = name.map(|name| layout::segment(&log.directory, name));
        StorageError::corrupt(
            path.as_ref().unwrap_or(&log.directory),
            format!("the batch for offset {offset} is bad: {error}"),
        )
    }
}

/// Goes through records, and yields in time however large or small they and their batches are.
#[derive(Default)]
struct Turn {
    records: u32,
    bytes: usize,
}

impl Turn {
    /// The offset of the first record that `is_wanted`.
    async fn find(
        &mut self,
        batch: &Batch,
        mut is_wanted: impl FnMut(RecordHead<'_>) -> bool,
    ) -> Result<Option<Offset>, BatchError> {
        let (mut sieve, mut position) = (Sieve::new(batch)?, 0);
        while let Some(record) = sieve.advance()? {
            if is_wanted(record) {
                return Ok(Some(record.offset));
            }
            if self.is_spent(&sieve, &mut position) {
                runtime::yield_if_needed().await;
            }
        }
        Ok(None)
    }

    async fn sift(
        &mut self,
        batch: &Batch,
        keeps: impl Fn(RecordHead<'_>) -> bool,
    ) -> Result<Batch, BatchError> {
        let (mut sieve, mut position) = (Sieve::new(batch)?, 0);
        while let Some(record) = sieve.advance()? {
            if keeps(record) {
                sieve.keep()?;
            }
            if self.is_spent(&sieve, &mut position) {
                runtime::yield_if_needed().await;
            }
        }
        sieve.finish()
    }

    #[inline]
    fn is_spent(&mut self, sieve: &Sieve<'_>, position: &mut usize) -> bool {
        self.records += 1;
        self.bytes += sieve.position() - std::mem::replace(position, sieve.position());
        let is_spent = self.records >= RECORDS_PER_TURN || self.bytes >= BYTES_PER_TURN;
        if is_spent {
            *self = Self::default();
        }
        is_spent
    }
}
