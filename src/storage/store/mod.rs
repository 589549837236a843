//! The logs that one shard has on one drive, and all IO on them.
//!
//! Appending only changes memory. [`Store::run`] takes it to the disk: in journal rounds where a
//! log has little pending, and straight to the segment where it has much. Callers learn of that
//! through [`Store::progressed`].

mod activity;
mod assess;
mod cache;
mod clean;
mod commit;
mod discard;
mod dropped;
mod edit;
mod failure;
mod files;
mod flush;
mod indexes;
mod inspection;
mod lookup;
mod maintenance;
mod mend;
mod read;
mod read_ahead;
mod recover;
mod scrub;
mod set;
mod space;
mod staged;
mod trickle;
mod watchdog;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;
use std::rc::Rc;

use async_lock::Semaphore;
use futures_lite::FutureExt as _;
use futures_util::StreamExt as _;
use futures_util::stream::FuturesUnordered;

pub use activity::DiskActivity;
pub use clean::Pacer;
pub use mend::{Donors, Unmended};
pub use read::MAX_WINDOW_BYTES;
pub use recover::{Resident, remove_deleted_topics};
pub use set::Stores;

use super::disk::Disk;
use super::log::{Condition, Cut, Lease, Log, RollPolicy, Snapshot};
use super::{Layout, StorageError, Trash};
use crate::protocol::batch::Batch;
use crate::protocol::{Offset, PartitionId};
use crate::runtime::Signal;

/// With this much pending, a write and a sync of its own cost a log less than being written twice.
const DIRECT_BYTES: usize = 128 << 10;
/// The same for batches that wait for no sync.
const UNSYNCED_DIRECT_BYTES: usize = 32 << 10;
const MAX_CONCURRENT_SYNCS: usize = 32;

/// Journaled batches move to their segment ahead of a checkpoint once they make a write this large.
/// It differs between logs, so that those which grow alike do not all write at once.
fn flush_bytes(log: &Log) -> usize {
    (384 << 10) + (log.id().index as usize * 37 % 64) * (4 << 10)
}

#[derive(Clone, Debug)]
pub struct StoreOptions {
    pub layout: Layout,
    pub trash: Trash,
    pub shard: u16,
    /// How many shards share the disk.
    pub shards: u16,
    /// Its place among the shard's [`Stores`], and how many there are.
    pub drive: usize,
    pub drives: usize,
    /// New at each start, and unpredictable.
    pub generation: u64,
    /// At least 2 MiB.
    pub journal_bytes: u64,
    /// For all of the shard's stores together, like the next.
    pub memory_bytes: usize,
    pub open_files: usize,
    /// Free space that producers may not use.
    pub reserve_bytes: u64,
}

pub struct Store<D: Disk> {
    disk: D,
    options: StoreOptions,
    logs: RefCell<BTreeMap<PartitionId, Rc<Log>>>,
    journal: commit::Journal<D>,
    maintenance: maintenance::Maintenance,
    cache: Rc<cache::Cache>,
    read_ahead: read_ahead::ReadAhead,
    files: files::Files<D>,
    indexes: indexes::LoadedIndexes,
    scrubbing: scrub::Scrubbing,
    space: space::Space,
    trickle: trickle::Trickle,
    watchdog: watchdog::Watchdog,
    /// These bound the buffers and file handles that IO in flight holds.
    write_slots: Semaphore,
    sync_slots: Semaphore,
    read_slots: Semaphore,
    jobs: RefCell<VecDeque<Job>>,
    /// Wakes `run`, whose loops all share one task.
    work: Signal,
    progressed: RefCell<Vec<Rc<Log>>>,
    progress: Signal,
    ticks: Cell<u64>,
    failure: RefCell<Option<StorageError>>,
}

enum Job {
    Flush(Rc<Log>),
    Sync(Rc<Log>),
    ReadAhead(Rc<Log>, read::Window),
    MeasureSpace,
    Trickle,
}

impl<D: Disk> Store<D> {
    fn new(disk: D, options: StoreOptions, journal: commit::Journal<D>) -> Self {
        let eighth = options.memory_bytes / 8;
        let slots = (eighth / options.drives / (4 * flush::MAX_WRITE_BYTES)).clamp(1, 16);
        Self {
            logs: RefCell::default(),
            journal,
            maintenance: maintenance::Maintenance::default(),
            cache: Rc::new(cache::Cache::new(5 * eighth)),
            read_ahead: read_ahead::ReadAhead::new(eighth / options.drives),
            files: files::Files::new(options.open_files / options.drives),
            indexes: indexes::LoadedIndexes::default(),
            scrubbing: scrub::Scrubbing::default(),
            space: space::Space::default(),
            trickle: trickle::Trickle::default(),
            watchdog: watchdog::Watchdog::default(),
            write_slots: Semaphore::new(2 * slots),
            sync_slots: Semaphore::new(MAX_CONCURRENT_SYNCS),
            read_slots: Semaphore::new(2 * slots),
            jobs: RefCell::default(),
            work: Signal::default(),
            progressed: RefCell::default(),
            progress: Signal::default(),
            ticks: Cell::new(0),
            failure: RefCell::default(),
            disk,
            options,
        }
    }

    /// Does the store's IO, until a write or a sync fails. Nothing makes progress after that:
    /// what the disk then holds is unknown, and only recovery can find out.
    pub async fn run(&self) -> StorageError {
        let failed = self.work.wait_for(|| self.failure.borrow().clone());
        failed
            .or(self.commit_rounds())
            .or(self.run_jobs())
            .or(self.maintain())
            .await
    }

    pub fn layout(&self) -> &Layout {
        &self.options.layout
    }

    pub fn disk(&self) -> &D {
        &self.disk
    }

    pub fn trash(&self) -> &Trash {
        &self.options.trash
    }

    /// The partition's log, which is empty and has no files if it is new. A store that has failed
    /// gives one that is offline.
    pub fn open(&self, topic_name: &str, id: PartitionId) -> Rc<Log> {
        let empty = || {
            let directory = self.options.layout.partition(topic_name, id);
            let snapshot = Snapshot::empty(id, Offset::ZERO);
            Rc::new(Log::new(self.options.drive, directory, &snapshot))
        };
        if self.has_failed() {
            let log = empty();
            log.take_offline();
            return log;
        }
        let mut logs = self.logs.borrow_mut();
        logs.entry(id).or_insert_with(empty).clone()
    }

    pub fn logs(&self) -> Vec<Rc<Log>> {
        self.logs.borrow().values().cloned().collect()
    }

    /// Up to `count` logs in the order of their ids, for going through many without a long pause.
    pub fn logs_after(&self, last: Option<PartitionId>, count: usize) -> Vec<Rc<Log>> {
        let from = last.map_or(Bound::Unbounded, Bound::Excluded);
        let logs = self.logs.borrow();
        let later = logs.range((from, Bound::Unbounded)).take(count);
        later.map(|(_, log)| log.clone()).collect()
    }

    /// Lets go of a log. Once this returns, a deleted topic's files may be removed. Those of a
    /// replica that has moved are for [`discard`](Self::discard).
    pub async fn forget(&self, log: &Log) {
        self.logs.borrow_mut().remove(&log.id());
        log.state_mut().condition = Condition::Forgotten;
        let _files = log.files.write().await;
        self.read_ahead.discard(log.id());
        for segment in log.state_mut().cut(Cut::Restart(Offset::ZERO)) {
            self.files.close(log.id(), segment.base());
        }
    }

    /// Adds a batch whose base offset is the log's end. `lease` pays for its memory.
    pub fn append(
        &self,
        log: &Rc<Log>,
        batch: Batch,
        lease: &Lease,
        roll: RollPolicy,
        now_ms: i64,
    ) {
        let bytes = batch.size();
        let mut state = log.state_mut();
        state.append(batch, lease.clone(), roll, now_ms);
        let direct = state.unrouted_bytes >= DIRECT_BYTES;
        if direct {
            state.route_direct();
        }
        let flush = direct || state.unflushed_bytes >= flush_bytes(log);
        drop(state);

        if !direct {
            self.join_next_round(log);
        }
        if flush {
            self.start_flush(log);
        }
        self.cache.list(log);
        self.count_against_checkpoint(bytes);
        self.count_against_space(bytes);
    }

    /// Asks for all that has been appended to be synced.
    pub fn request_sync(&self, log: &Rc<Log>) {
        let end = log.end();
        log.state_mut().durability.want_sync(end);
        self.advance(log);
        if log
            .state()
            .durability
            .needs_journal_sync(self.journal.progress())
        {
            self.join_next_round(log);
        }
    }

    /// Waits for logs whose [`Log::progress`] has moved, or in which damage has been found.
    pub async fn progressed(&self) -> Vec<Rc<Log>> {
        self.progress
            .wait_until(|| !self.progressed.borrow().is_empty())
            .await;
        let logs = self.progressed.take();
        logs.iter().for_each(|log| log.listed.progressed.set(false));
        logs
    }

    /// What [`Stores::tick`] does, for a store by itself.
    #[cfg(test)]
    pub fn tick(&self) {
        self.cache.age();
        self.tick_without_cache();
    }

    fn tick_without_cache(&self) {
        self.ticks.set(self.ticks.get() + 1);
        self.read_ahead.age(self.ticks.get());
        self.consider_checkpoint();
        self.retry_stalled();
        self.review_fullness();
        self.review_progress();
    }

    /// Acts on a completed write or sync, or on a new wish for one.
    fn advance(&self, log: &Rc<Log>) {
        if self.failure.borrow().is_some() {
            return;
        }
        let durability = &mut log.state_mut().durability;
        if durability.advance(self.journal.progress()) {
            self.report_progress(log);
        }
        if durability.needs_segment_sync() && !log.listed.for_sync.replace(true) {
            self.start(Job::Sync(log.clone()));
        }
    }

    fn report_progress(&self, log: &Rc<Log>) {
        if !log.listed.progressed.replace(true) {
            self.progressed.borrow_mut().push(log.clone());
            self.progress.notify();
        }
    }

    fn start(&self, job: Job) {
        self.jobs.borrow_mut().push_back(job);
        self.work.notify();
    }

    async fn run_jobs(&self) -> StorageError {
        let mut running = FuturesUnordered::new();
        loop {
            let queued = self.work.wait_for(|| self.jobs.borrow_mut().pop_front());
            let all_done = async {
                while running.next().await.is_some() {}
                std::future::pending().await
            };
            let job = queued.or(all_done).await;
            running.push(self.perform(job));
        }
    }

    async fn perform(&self, job: Job) {
        match job {
            Job::Flush(log) => self.flush_job(&log).await,
            Job::Sync(log) => self.sync_job(&log).await,
            Job::ReadAhead(log, window) => self.read_ahead_job(&log, window).await,
            Job::MeasureSpace => self.measure_space().await,
            Job::Trickle => self.trickle_job().await,
        }
    }
}
