//! Writes a damaged segment anew, from its own intact batches and other replicas' copies of the
//! rest, and swaps it in as the cleaner does. A crash leaves the old segment or the new.

use std::ops::Range;
use std::rc::Rc;

use super::Store;
use super::staged::Staged;
use crate::protocol::Offset;
use crate::protocol::batch::Batch;
use crate::runtime;
use crate::storage::StorageError;
use crate::storage::disk::Disk;
use crate::storage::log::{Damage, Extent, Log, Patch, Provenance, ReadLimit, Swap};

const READ_BYTES: usize = 1 << 20;

/// The other replicas of a partition, best first.
#[allow(async_fn_in_trait, reason = "these futures never leave their shard")]
pub trait Donors {
    fn count(&self) -> usize;
    /// What [`Store::donate`] gives on one of them.
    async fn ask(&mut self, donor: usize, offsets: Range<Offset>) -> Option<Patch>;
}

/// Why some damage is left.
#[derive(Clone, Debug)]
pub enum Unmended {
    /// No donor has given these offsets.
    Unavailable(Range<Offset>),
    /// No copy can be made to fit. The log has to be cut here, and filled by following.
    Misfit(Offset),
    /// The log has been cut or deleted meanwhile.
    Overtaken,
    Failed(StorageError),
}

impl From<StorageError> for Unmended {
    fn from(error: StorageError) -> Self {
        Self::Failed(error)
    }
}

impl<D: Disk> Store<D> {
    /// The first of these offsets, for a replica that has lost them. This may not be cancelled.
    pub async fn donate(&self, log: &Rc<Log>, offsets: Range<Offset>) -> Option<Patch> {
        if !(log.start()..log.end()).contains(&offsets.start) {
            return None;
        }
        let read = self.read(log, offsets.start, limit(log.end())).await;
        let mut batches = read.ok()?;
        batches.retain(|batch| batch.header.base_offset() < offsets.end);
        if let Some(dropped_from) = log.dropped_from() {
            // An offline repair may have made these up.
            let is_own = |it: &Batch| it.header.is_gap() || it.header.is_control();
            let first =
                (batches.iter()).position(|it| it.header.end_offset() > dropped_from && is_own(it));
            batches.truncate(first.unwrap_or(batches.len()));
        }
        let purged_below = log.history().purged_below;
        Some(Patch {
            batches,
            purged_below,
        })
    }

    /// Mends every damaged segment that it can. The error is that of the first which it cannot.
    /// This may not be cancelled.
    pub async fn mend(&self, log: &Rc<Log>, donors: &mut impl Donors) -> Result<(), Unmended> {
        let _rewriter = log.rewriter.lock().await;
        self.reassess(log).await;
        let mut bases: Vec<_> = log.state().damaged_segments().map(|it| it.base()).collect();
        bases.dedup();
        let cuts = log.state().cuts;
        let mut mending = Mending {
            store: self,
            log,
            cuts,
            donors,
            needs_cleaning_from: None,
        };
        let mut outcome = Ok(());
        for base in bases {
            outcome = outcome.and(mending.replace(base).await);
        }
        let blocked = log.state().damage.iter().find(|it| it.blocks_cut).cloned();
        blocked.map_or(outcome, |it| Err(Unmended::Misfit(it.from.offset)))
    }
}

struct Mending<'a, D: Disk, S> {
    store: &'a Store<D>,
    log: &'a Rc<Log>,
    cuts: u32,
    donors: &'a mut S,
    /// A donor has brought back records that compaction may have removed here.
    needs_cleaning_from: Option<Offset>,
}

impl<D: Disk, S: Donors> Mending<'_, D, S> {
    async fn replace(&mut self, base: Offset) -> Result<(), Unmended> {
        let (store, log) = (self.store, self.log);
        self.check_log()?;
        let old = log.state().segment(base).ok_or(Unmended::Overtaken)?.extent;
        self.probe(old).await?;
        // The segment is closed, so one checkpoint takes in all of it, as a swap requires.
        if log.state().checkpointed < old.end.offset {
            store.checkpoint().await?;
        }

        let files = log.files.read().await;
        self.check_log()?;
        store.restore_directory(log).await?;
        let mut staged = Staged::create(store, log, &[old]).await?;
        drop(files);
        let written = self.rewrite(old, &mut staged).await;
        let segment = staged.segment;
        let swap = Swap {
            extent: segment.extent,
            purged_below: Offset::ZERO,
            is_committed: old.end.offset <= log.high_watermark(),
        };
        if written.is_ok() && store.swap(log, swap, self.cuts, segment.index).await? {
            return Ok(());
        }
        store.discard_staged(log, swap.extent).await?;
        written.and(Err(Unmended::Overtaken))
    }

    /// Asking costs less than copying a segment up to a stretch that nobody has.
    async fn probe(&mut self, old: Extent) -> Result<(), Unmended> {
        let stretches = (self.log.state().damage_in(old.base..old.end.offset)).to_vec();
        for Range { start, end } in stretches.iter().map(Damage::offsets) {
            if end > self.log.start() && self.log.read_tail(start, limit(end)).is_none() {
                self.fetch(start..end).await?;
            }
        }
        Ok(())
    }

    async fn rewrite(&mut self, old: Extent, staged: &mut Staged<'_, D>) -> Result<(), Unmended> {
        let (store, log) = (self.store, self.log);
        while staged.end() < old.end.offset {
            let read = store.read(log, staged.end(), limit(old.end.offset)).await;
            self.check_log()?;
            match read {
                Ok(batches) if batches.is_empty() => return Err(Unmended::Overtaken),
                Ok(batches) => staged.keep_all(&batches).await?,
                Err(error) => {
                    let damage = log.state().damage_at(staged.end()).cloned();
                    self.fill(old, &damage.ok_or(error)?, staged).await?;
                }
            }
            runtime::yield_if_needed().await;
        }
        staged.finish().await?;
        if let Some(offset) = self.needs_cleaning_from.take() {
            log.state_mut().cleaned.truncate(offset);
            store.checkpoint().await?;
        }
        let _files = log.files.read().await;
        self.check_log()?;
        Ok(store.sync_directory(&log.directory).await?)
    }

    /// Puts other replicas' batches in the place of a stretch, and gaps for deleted records.
    async fn fill(
        &mut self,
        old: Extent,
        damage: &Damage,
        staged: &mut Staged<'_, D>,
    ) -> Result<(), Unmended> {
        let (log, end) = (self.log, damage.to.offset);
        let first = staged.end().max(log.start());
        let mut provenance = Provenance::default();
        while staged.end().max(log.start()) < end {
            let patch = self.fetch(staged.end()..end).await?;
            provenance.observe(&patch);
            self.skip_to(patch.batches[0].header.base_offset(), staged)
                .await?;
            staged.keep_all(&patch.batches).await?;
        }
        self.skip_to(end, staged).await?;

        let purged_below = log.history().purged_below;
        let was_rewritten = old.revision > 0;
        if first >= end || provenance.is_as_before(damage, was_rewritten || purged_below > first) {
            return Ok(());
        }
        if !provenance.may_be_mixed(first, purged_below) {
            return Err(Unmended::Misfit(Offset::ZERO));
        }
        self.needs_cleaning_from.get_or_insert(first);
        Ok(())
    }

    async fn skip_to(&self, end: Offset, staged: &mut Staged<'_, D>) -> Result<(), StorageError> {
        while staged.end() < end {
            let offsets = staged.end()..end.min(staged.end() + i32::MAX.into());
            let epoch = self.log.history().epochs.at(offsets.start);
            staged.keep(&Batch::gap(offsets, epoch)).await?;
        }
        Ok(())
    }

    /// At least one batch, from the first of `offsets` that has not been deleted.
    async fn fetch(&mut self, offsets: Range<Offset>) -> Result<Patch, Unmended> {
        let wanted = offsets.start.max(self.log.start())..offsets.end;
        for donor in 0..self.donors.count() {
            let patch = self.donors.ask(donor, wanted.clone()).await;
            self.check_log()?;
            let vet = |it: Patch| it.vetted(offsets.start, &wanted, &self.log.history().epochs);
            if let Some(patch) = patch.and_then(vet) {
                return Ok(patch);
            }
        }
        Err(Unmended::Unavailable(wanted))
    }

    fn check_log(&self) -> Result<(), Unmended> {
        let state = self.log.state();
        let is_unchanged = state.is_sound() && state.cuts == self.cuts;
        is_unchanged.then_some(()).ok_or(Unmended::Overtaken)
    }
}

fn limit(end: Offset) -> ReadLimit {
    ReadLimit {
        end,
        max_bytes: READ_BYTES,
        at_least_one: true,
    }
}
