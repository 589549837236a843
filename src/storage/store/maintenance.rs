//! Takes checkpoints and applies edits, one after another, so that a checkpoint never sees a log
//! halfway through a cut.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use futures_channel::oneshot;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::Store;
use super::edit::Edit;
use crate::storage::StorageError;
use crate::storage::checkpoint::Checkpoint;
use crate::storage::disk::Disk;
use crate::storage::log::Log;

/// Bounds what recovery reads from segments.
const MAX_BYTES_BETWEEN_CHECKPOINTS: u64 = 256 << 20;
/// A shard with something to checkpoint does so after a lull, and in any case once a minute.
const LULL_TICKS: u64 = 5;
const MAX_TICKS_BETWEEN_CHECKPOINTS: u64 = 60;
/// Enough to keep a disk busy with small writes.
const CONCURRENT_LOGS: usize = 16;
/// For more logs than this, one sync of the file system is cheaper than one for each.
const MAX_SEPARATE_SYNCS: usize = 64;
const SNAPSHOTS_PER_TURN: usize = 256;

pub(super) type Done = oneshot::Sender<Result<(), StorageError>>;

#[derive(Default)]
pub(super) struct Maintenance {
    pub edits: RefCell<VecDeque<Edit>>,
    is_wanted: Cell<bool>,
    /// The last attempt lacked space or handles, and the next waits for a tick.
    is_stalled: Cell<bool>,
    attempts: Cell<u64>,
    awaiting: RefCell<Vec<Done>>,
    appended_bytes: Cell<u64>,
    first_append_tick: Cell<u64>,
    last_append_tick: Cell<u64>,
}

impl Maintenance {
    /// Tells those who wait for an edit or a checkpoint that there will be none.
    pub fn abandon(&self) {
        self.edits.take();
        self.awaiting.take();
    }

    /// How many checkpoints have ended, well or not.
    pub fn attempts(&self) -> u64 {
        self.attempts.get()
    }
}

impl<D: Disk> Store<D> {
    /// Syncs all that has been appended, and leaves nothing of it for recovery to replay.
    pub async fn checkpoint(&self) -> Result<(), StorageError> {
        let (done, outcome) = oneshot::channel();
        self.maintenance.awaiting.borrow_mut().push(done);
        self.maintenance.is_stalled.set(false);
        self.want_checkpoint();
        self.outcome(outcome).await
    }

    /// A store that has failed gives no more answers.
    pub(super) async fn outcome(
        &self,
        outcome: oneshot::Receiver<Result<(), StorageError>>,
    ) -> Result<(), StorageError> {
        if !self.has_failed()
            && let Ok(result) = outcome.await
        {
            return result;
        }
        Err(self.work.wait_for(|| self.failure()).await)
    }

    pub(super) fn want_checkpoint(&self) {
        if !self.maintenance.is_wanted.replace(true) {
            self.work.notify();
        }
    }

    pub(super) fn count_against_checkpoint(&self, bytes: usize) {
        let maintenance = &self.maintenance;
        let before = maintenance
            .appended_bytes
            .replace(maintenance.appended_bytes.get() + bytes as u64);
        if before == 0 {
            maintenance.first_append_tick.set(self.ticks.get());
        }
        maintenance.last_append_tick.set(self.ticks.get());
        if before >= MAX_BYTES_BETWEEN_CHECKPOINTS {
            self.want_checkpoint();
        }
    }

    pub(super) fn consider_checkpoint(&self) {
        let maintenance = &self.maintenance;
        let since = |tick: &Cell<u64>| self.ticks.get() - tick.get();
        let is_due = since(&maintenance.last_append_tick) >= LULL_TICKS
            || since(&maintenance.first_append_tick) >= MAX_TICKS_BETWEEN_CHECKPOINTS;
        if maintenance.is_stalled.replace(false) || (maintenance.appended_bytes.get() > 0 && is_due)
        {
            self.want_checkpoint();
        }
    }

    pub(super) async fn maintain(&self) -> StorageError {
        let maintenance = &self.maintenance;
        let checkpoint_is_due = || {
            let is_wanted =
                maintenance.is_wanted.get() || self.journal.ring.borrow().needs_checkpoint();
            is_wanted && !maintenance.is_stalled.get()
        };
        let edits_are_due = || {
            !maintenance.edits.borrow().is_empty()
                && self.journal.ring.borrow().has_room_for_notes()
        };
        // Recovery leaves this undone: until the manifest is committed, the old files count.
        if let Err(error) = self.tidy().await {
            self.may_pass(error);
        }
        loop {
            self.work
                .wait_until(|| checkpoint_is_due() || edits_are_due())
                .await;
            if checkpoint_is_due() {
                let awaiting = maintenance.awaiting.take();
                let result = match self.take_checkpoint(!awaiting.is_empty()).await {
                    Ok(()) => self.tidy().await,
                    failed => failed,
                };
                if let Err(error) = &result {
                    maintenance.is_stalled.set(self.may_pass(error.clone()));
                }
                maintenance.attempts.set(maintenance.attempts() + 1);
                self.work.notify();
                awaiting
                    .into_iter()
                    .for_each(|done| drop(done.send(result.clone())));
            }
            if edits_are_due() {
                self.apply_edits().await;
            }
            if let Err(error) = self.check_not_failed() {
                return error;
            }
        }
    }

    pub(super) async fn take_checkpoint(&self, is_awaited: bool) -> Result<(), StorageError> {
        self.maintenance.is_wanted.set(false);
        self.maintenance.appended_bytes.set(0);
        // The mark comes first: every batch in a round before it is then in a snapshot.
        let mut checkpoint = Checkpoint {
            journal_bytes: self.journal.ring.borrow().capacity(),
            mark: self.journal.ring.borrow().head(),
            logs: Vec::new(),
        };
        let mark = checkpoint.mark;
        let mut changed = Vec::new();
        let logs = self.logs();
        for some in logs.chunks(SNAPSHOTS_PER_TURN) {
            for (log, snapshot) in some.iter().filter_map(|log| Some((log, log.snapshot()?))) {
                if log.state().checkpointed < snapshot.end {
                    changed.push((log, snapshot.end));
                }
                checkpoint.logs.push(snapshot);
            }
            futures_lite::future::yield_now().await;
        }

        let changed_logs = || changed.iter().map(|&(log, _)| log);
        // One log at a time hardly delays the rounds, and is enough until somebody has to wait.
        let at_a_time = || match is_awaited || self.checkpoint_holds_others_up() {
            true => CONCURRENT_LOGS,
            false => 1,
        };
        for_each_limited(changed_logs(), at_a_time, |log| self.flush(log)).await?;
        self.sync_all(changed_logs().collect()).await?;
        self.check_not_failed()?;
        // A log that was forgotten meanwhile may not have been flushed.
        for log in changed_logs().filter(|log| log.is_forgotten()) {
            checkpoint.logs.retain(|snapshot| snapshot.id != log.id());
        }
        let path = self
            .options
            .layout
            .checkpoint(self.options.shard, self.options.generation);
        checkpoint.save(&self.disk, &path).await?;

        self.journal.ring.borrow_mut().retire(mark);
        self.work.notify();
        for &(log, end) in &changed {
            log.state_mut().checkpointed = end;
        }
        Ok(())
    }

    fn checkpoint_holds_others_up(&self) -> bool {
        let maintenance = &self.maintenance;
        self.journal.ring.borrow().is_filling_up()
            || self.cache.is_filling_up()
            || maintenance.is_wanted.get()
            || !maintenance.edits.borrow().is_empty()
    }

    /// Does what the latest checkpoint has made safe.
    async fn tidy(&self) -> Result<(), StorageError> {
        let is_untidy = |log: &&Rc<Log>| {
            log.state().dead_segments() > 0 || log.state().indexes_to_save().next().is_some()
        };
        let logs: Vec<_> = self
            .logs
            .borrow()
            .values()
            .filter(is_untidy)
            .cloned()
            .collect();
        for_each(&logs, |log| self.remove_dead_segments(log)).await?;
        for_each(&logs, |log| self.save_indexes(log)).await
    }

    async fn sync_all(&self, logs: Vec<&Rc<Log>>) -> Result<(), StorageError> {
        let progress = logs
            .into_iter()
            .map(|log| (log, log.state().durability.segments()));
        let unsynced: Vec<_> = progress
            .filter(|(_, segments)| segments.synced < segments.written)
            .collect();
        if unsynced.len() <= MAX_SEPARATE_SYNCS {
            return for_each(unsynced, |(log, _)| self.sync_segments(log)).await;
        }
        let root = self.options.layout.root();
        let synced = self
            .disk
            .sync_everything(root)
            .await
            .map_err(StorageError::io("sync", root));
        synced.map_err(|error| {
            if error.is_out_of_files() {
                error
            } else {
                self.fail(error)
            }
        })?;
        // That need not flush the drive's cache, but syncing a file does.
        self.sync_journal().await?;
        for (log, segments) in unsynced {
            self.record_synced(log, segments.written);
        }
        Ok(())
    }
}

/// Runs `action` on several items at a time.
pub(super) async fn for_each<T, F>(
    items: impl IntoIterator<Item = T>,
    action: impl FnMut(T) -> F,
) -> Result<(), StorageError>
where
    F: Future<Output = Result<(), StorageError>>,
{
    for_each_limited(items, || CONCURRENT_LOGS, action).await
}

/// It finishes all the items before it reports an error, since IO may not be cancelled.
async fn for_each_limited<T, F>(
    items: impl IntoIterator<Item = T>,
    at_a_time: impl Fn() -> usize,
    action: impl FnMut(T) -> F,
) -> Result<(), StorageError>
where
    F: Future<Output = Result<(), StorageError>>,
{
    let mut waiting = items.into_iter().map(action);
    let mut running = FuturesUnordered::new();
    let mut outcome = Ok(());
    loop {
        let room = at_a_time().saturating_sub(running.len());
        running.extend(waiting.by_ref().take(room));
        match running.next().await {
            Some(result) => outcome = outcome.and(result),
            None => return outcome,
        }
    }
}
