//! A node's stores on a simulated disk, with a record of what they were given and have promised.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use futures_lite::future::block_on;

use crate::partition::{History, Progress};
use crate::protocol::batch::sample::Sample;
use crate::protocol::{Batch, LeaderEpoch, Offset, PartitionId, TopicId};
use crate::storage::disk::SimulatedDisk;
use crate::storage::{
    Layout, Lease, Log, Manifest, ReadLimit, Replay, Resident, RollPolicy, StorageError, Store,
    StoreOptions, Trash,
};

pub const PARTITIONS: usize = 4;
pub const SMALL: usize = 300;
/// Enough to go straight to a segment.
pub const LARGE: usize = 130 << 10;
/// No test gets this far.
const LATEST_EPOCH: LeaderEpoch = LeaderEpoch(1 << 20);

#[derive(Clone)]
pub struct Setup {
    pub shards: u16,
    pub partitions: usize,
    pub topic: TopicId,
    pub segment_bytes: u64,
    pub journal_bytes: u64,
    pub memory_bytes: usize,
    pub reserve_bytes: u64,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            shards: 1,
            partitions: PARTITIONS,
            topic: TopicId([1; 16]),
            segment_bytes: 200 << 10,
            journal_bytes: 2 << 20,
            memory_bytes: 8 << 20,
            reserve_bytes: 0,
        }
    }
}

/// What a partition was given, and what may not be lost of that.
#[derive(Clone, Default)]
pub struct Expected {
    pub batches: Vec<Batch>,
    pub promised: Progress,
    /// The start is at least the first, and at most the second.
    pub start: (Offset, Offset),
}

type Running = Pin<Box<dyn Future<Output = StorageError>>>;

pub struct Node {
    pub disk: SimulatedDisk,
    pub setup: Setup,
    pub expected: Vec<Expected>,
    pub failure: Option<StorageError>,
    /// What the other replicas are said to have.
    pub max_high_watermark: Offset,
    running: Vec<Running>,
    stores: Vec<Rc<Store<SimulatedDisk>>>,
    logs: Vec<Rc<Log>>,
    pub epoch: LeaderEpoch,
}

pub fn layout() -> Layout {
    Layout::new("/")
}

impl Node {
    pub fn fresh(seed: u64, setup: Setup) -> Self {
        Self::start(SimulatedDisk::new(seed), setup, true).unwrap()
    }

    /// Recovers as the broker does, and expects whatever it finds.
    pub fn start(disk: SimulatedDisk, setup: Setup, is_new: bool) -> Result<Self, StorageError> {
        let stores = block_on(recover(&disk, &setup, is_new))?;
        let run = |store: &Rc<Store<_>>| {
            let store = store.clone();
            Box::pin(async move { store.run().await }) as Running
        };
        let open = |index: usize| stores[index % stores.len()].open("topic", id(&setup, index));
        let logs: Vec<_> = (0..setup.partitions).map(open).collect();
        Ok(Self {
            expected: vec![Expected::default(); setup.partitions],
            failure: None,
            max_high_watermark: Offset(i64::MAX),
            running: stores.iter().map(run).collect(),
            epoch: LeaderEpoch(
                logs.iter()
                    .map(|log| log.history().epochs.latest().0)
                    .max()
                    .unwrap()
                    + 1,
            ),
            disk,
            setup,
            stores,
            logs,
        })
    }

    /// Loses power, recovers, and asserts that every promise has held.
    pub fn reboot(self) -> Self {
        let mut node = Self::start(self.disk.reboot(), self.setup.clone(), false).unwrap();
        node.verify(&self.expected, |promised| promised.synced)
            .unwrap();
        node
    }

    /// The segment files of all partitions.
    pub fn segment_files(&self) -> Vec<PathBuf> {
        let mut files = self.disk.files();
        files
            .retain(|path| path.starts_with("/topics") && path.extension() == Some("log".as_ref()));
        files.sort();
        files
    }

    pub fn log(&self, partition: usize) -> &Rc<Log> {
        &self.logs[partition]
    }

    pub fn store(&self, partition: usize) -> Rc<Store<SimulatedDisk>> {
        self.stores[partition % self.stores.len()].clone()
    }

    /// Appends one record whose bytes no other has.
    pub fn append(&mut self, partition: usize, bytes: usize) {
        let end = self.log(partition).end();
        let value = fastrand::u64(..).to_le_bytes().repeat(bytes / 8);
        self.append_sample(
            partition,
            Sample::at(end).producer(7, 0, end.0 as i32).value(value),
        );
    }

    pub fn append_sample(&mut self, partition: usize, sample: Sample) {
        self.append_batch(partition, sample.epoch(self.epoch).batch());
    }

    pub fn append_batch(&mut self, partition: usize, batch: Batch) {
        let store = self.store(partition);
        let lease = store.lease(batch.size() + Lease::BYTES_PER_BATCH);
        self.expected[partition].batches.push(batch.clone());
        store.append(self.log(partition), batch, &lease, roll(&self.setup), 0);
    }

    pub fn request_sync(&self, partition: usize) {
        self.store(partition).request_sync(self.log(partition));
    }

    pub fn append_synced(&mut self, partition: usize, bytes: usize) {
        self.append(partition, bytes);
        self.sync(partition);
    }

    pub fn sync(&mut self, partition: usize) {
        self.request_sync(partition);
        let log = self.log(partition).clone();
        self.run_until(|| log.progress().synced == log.end());
    }

    /// Gives every store one turn, and takes note of what it then promises.
    pub fn step(&mut self) {
        for running in &mut self.running {
            if self.failure.is_none()
                && let Poll::Ready(error) = running
                    .as_mut()
                    .poll(&mut Context::from_waker(Waker::noop()))
            {
                self.failure = Some(error);
            }
        }
        for (log, expected) in self.logs.iter().zip(&mut self.expected) {
            let end = expected
                .batches
                .last()
                .map_or(expected.start.0, |last| last.header.end_offset());
            expected.promised = log.progress();
            assert!(expected.promised.written <= end.max(log.end()));
            let Progress { written, synced } = expected.promised;
            let unsynced = expected.batches.iter().rev().map(|batch| &batch.header);
            let markers = unsynced
                .take_while(|it| it.end_offset() > synced)
                .filter(|it| it.is_control());
            let committed = markers
                .map(|it| it.base_offset())
                .fold(written, Offset::min);
            log.raise_high_watermark(committed.min(self.max_high_watermark));
        }
    }

    pub fn run_until(&mut self, mut is_done: impl FnMut() -> bool) {
        for _ in 0..1_000_000 {
            if is_done() || self.failure.is_some() {
                return;
            }
            self.step();
        }
        panic!("the store is stuck");
    }

    pub fn finish<T>(
        &mut self,
        work: impl Future<Output = Result<T, StorageError>>,
    ) -> Result<T, StorageError> {
        let (mut work, mut outcome) = (pin!(work), None);
        self.run_until(|| {
            if let Poll::Ready(result) = work.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            {
                outcome = Some(result);
            }
            outcome.is_some()
        });
        outcome.unwrap_or_else(|| Err(self.failure.clone().unwrap()))
    }

    pub fn tick(&mut self) {
        self.stores.iter().for_each(|store| store.tick());
    }

    pub fn checkpoint(&mut self) -> Result<(), StorageError> {
        self.stores
            .clone()
            .iter()
            .try_for_each(|store| self.finish(store.checkpoint()))
    }

    pub fn trim(&mut self, partition: usize, start: Offset) -> Result<(), StorageError> {
        let (store, log) = (self.store(partition), self.log(partition).clone());
        self.expected[partition].start.1 = start.max(log.start());
        self.finish(store.trim(&log, start))?;
        self.expected[partition].start.0 = start.max(log.start());
        Ok(())
    }

    pub fn truncate(&mut self, partition: usize, end: Offset) -> Result<(), StorageError> {
        let (store, log) = (self.store(partition), self.log(partition).clone());
        let result = self.finish(store.truncate(&log, end));
        let expected = &mut self.expected[partition];
        expected.promised.synced = expected.promised.synced.min(end);
        expected.promised.written = expected.promised.written.min(end);
        result?;
        expected
            .batches
            .retain(|batch| batch.header.end_offset() <= end);
        self.epoch.0 += 1;
        Ok(())
    }

    pub fn read(
        &mut self,
        partition: usize,
        offset: Offset,
        max_bytes: usize,
    ) -> Result<Vec<Batch>, StorageError> {
        let (store, log) = (self.store(partition), self.log(partition).clone());
        let limit = ReadLimit {
            end: log.end(),
            max_bytes,
            at_least_one: true,
        };
        self.finish(store.read(&log, offset, limit))
    }

    pub fn read_all(&mut self, partition: usize) -> Result<Vec<Batch>, StorageError> {
        let (mut offset, mut batches) = (self.log(partition).start(), Vec::new());
        while offset < self.log(partition).end() {
            batches.extend(self.read(partition, offset, 150 << 10)?);
            let next = batches
                .last()
                .map_or(offset, |last: &Batch| last.header.end_offset());
            assert!(
                std::mem::replace(&mut offset, next) < next,
                "a read found nothing"
            );
        }
        Ok(batches)
    }

    /// Checks that each log is a prefix of what it was given, and reaches the mark that `kept`
    /// picks. From then on, expects what it has found.
    pub fn verify(
        &mut self,
        before: &[Expected],
        kept: fn(Progress) -> Offset,
    ) -> Result<(), String> {
        for (partition, before) in before.iter().enumerate() {
            let log = self.log(partition).clone();
            let (start, end) = (log.start(), log.end());
            let complaint =
                |what: &str| Err(format!("partition {partition}, now {start}..{end}: {what}"));
            if log.is_damaged() || end < kept(before.promised) {
                return complaint(&format!("lost some of {:?}", before.promised));
            }
            if !(before.start.0..=before.start.1).contains(&start) {
                return complaint("has the wrong start");
            }
            let found = self
                .read_all(partition)
                .map_err(|error| error.to_string())?;
            let given = before
                .batches
                .iter()
                .filter(|batch| batch.header.end_offset() > start);
            if !found.iter().eq(given.take(found.len())) {
                return complaint("holds batches that it should not");
            }
            if !remembers(&log.history(), &found) {
                return complaint("has the wrong producer state or epochs");
            }
            self.expected[partition] = Expected {
                batches: found,
                promised: log.progress(),
                start: (start, start),
            };
        }
        Ok(())
    }
}

/// Whether the latest batch is known as such, and no later one.
fn remembers(history: &History, batches: &[Batch]) -> bool {
    let Some(Batch { header, .. }) = batches.last() else {
        return true;
    };
    let latest = history.producers.batches().last();
    history.epochs.latest() == header.leader_epoch()
        && latest.is_none_or(|latest| latest.end_offset == header.end_offset())
}

fn id(setup: &Setup, index: usize) -> PartitionId {
    PartitionId {
        topic: setup.topic,
        index: index as i32,
    }
}

fn roll(setup: &Setup) -> RollPolicy {
    RollPolicy {
        segment_bytes: setup.segment_bytes,
        segment_ms: i64::MAX,
    }
}

async fn recover(
    disk: &SimulatedDisk,
    setup: &Setup,
    is_new: bool,
) -> Result<Vec<Rc<Store<SimulatedDisk>>>, StorageError> {
    let last_run = Manifest::open(disk, &layout(), is_new).await?;
    let mut replays = BTreeMap::new();
    for shard in 0..last_run.shards {
        replays.extend(
            Replay::read_to_end(disk, &layout(), last_run, shard)
                .await?
                .0,
        );
    }
    let manifest = Manifest {
        generation: last_run.generation + 1,
        shards: setup.shards,
    };
    let mut stores = Vec::new();
    for shard in 0..setup.shards {
        let owned = (usize::from(shard)..setup.partitions).step_by(setup.shards.into());
        let residents = owned.map(|index| Resident {
            id: id(setup, index),
            topic_name: "topic".into(),
            roll: roll(setup),
            leader_epoch: LATEST_EPOCH,
            replay: replays.remove(&id(setup, index)),
        });
        let options = StoreOptions {
            drive: 0,
            drives: 1,
            layout: layout(),
            trash: Trash::new(&layout(), 0).0,
            shard,
            shards: setup.shards,
            generation: manifest.generation,
            journal_bytes: setup.journal_bytes,
            memory_bytes: setup.memory_bytes,
            open_files: 3,
            reserve_bytes: setup.reserve_bytes,
        };
        stores.push(Rc::new(
            Store::recover(disk.clone(), options, residents.collect(), 0).await?,
        ));
    }
    manifest.commit(disk, &layout()).await?;
    Ok(stores)
}
