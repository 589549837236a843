//! A compacted log beside a record of all that it was given, and what must hold between the two.

use std::collections::BTreeMap;
use std::hash::{BuildHasherDefault, Hasher};

use bytes::Bytes;
use fastrand::Rng;

use crate::partition::History;
use crate::protocol::batch::sample::Sample;
use crate::protocol::batch::{BatchBuilder, Marker, Record};
use crate::protocol::{Batch, Compression, LeaderEpoch, Offset, ProducerId};
use crate::storage::tests::node::{Node, Setup};
use crate::storage::tests::transactions::{check_stable, outcome, read_committed};
use crate::storage::{CompactionPolicy, Pacer, Purpose, Reach, RollPolicy, StorageError};

const SEGMENT_BYTES: u64 = 700;
pub const DELETE_RETENTION_MS: i64 = 10;
/// Room for six keys, so that passes end in the middle of batches.
const MAP_BYTES: usize = 200;

pub const POLICY: CompactionPolicy = CompactionPolicy {
    roll: RollPolicy {
        segment_bytes: 3 * SEGMENT_BYTES,
        segment_ms: 0,
    },
    min_dirty_ratio: 0.0,
    min_lag_ms: 0,
    max_lag_ms: i64::MAX,
    delete_retention_ms: DELETE_RETENTION_MS,
    merge_span_ms: i64::MAX,
};

/// Gives half of all keys the same hash.
#[derive(Default)]
pub struct Parity(u64);

impl Hasher for Parity {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.last().map_or(0, |byte| u64::from(byte % 2));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

pub struct Clock(pub i64);

impl Pacer for Clock {
    async fn rest(&mut self) -> bool {
        futures_lite::future::yield_now().await;
        true
    }

    fn now_ms(&self) -> i64 {
        self.0
    }
}

pub fn setup() -> Setup {
    Setup {
        partitions: 1,
        segment_bytes: SEGMENT_BYTES,
        ..Setup::default()
    }
}

pub struct Model {
    pub node: Node,
    pub now_ms: i64,
    /// What the other replicas are said to have.
    pub everywhere: Offset,
    pub purpose: Purpose,
    epoch: LeaderEpoch,
}

impl Model {
    /// This producer and the next write only in transactions.
    pub const FIRST_TRANSACTIONAL: i64 = 100;

    pub fn new(seed: u64) -> Self {
        Self {
            node: Node::fresh(seed, setup()),
            now_ms: 1,
            everywhere: Offset::ZERO,
            purpose: Purpose::Compact,
            epoch: LeaderEpoch(0),
        }
    }

    /// Appends a batch in which a `None` is a tombstone. Producer 0 is nobody.
    pub fn append(&mut self, records: &[(u8, Option<&[u8]>)], codec: Compression, producer: i64) {
        let (mut builder, end) = (BatchBuilder::new(), self.node.log(0).end());
        for (&(key, value), offset) in records.iter().zip(end.0..) {
            builder.append(offset * 7 % 50, Some(&[key]), value, [("header", value)]);
        }
        let mut batch = builder.finish(codec);
        if producer > 0 {
            batch.set_producer(ProducerId(producer), 0, end.0 as i32);
        }
        if producer >= Self::FIRST_TRANSACTIONAL {
            batch.set_transactional();
        }
        batch.stamp(end, self.epoch);
        self.node.append_batch(0, batch);
    }

    pub fn decide(&mut self, producer: i64, is_commit: bool) {
        let sample = Sample::at(self.node.log(0).end()).epoch(self.epoch);
        (self.node).append_batch(0, sample.producer(producer, 0, 0).marker(is_commit));
    }

    pub fn append_any(&mut self, random: &mut Rng) {
        let value = random.u64(..).to_le_bytes();
        let count = random.usize(1..6);
        let record = |_| {
            (
                random.u8(..14),
                Some(&value[..]).filter(|_| random.u8(..4) > 0),
            )
        };
        let records: Vec<_> = (0..count).map(record).collect();
        self.epoch.0 += i32::from(random.u8(..10) == 0);
        let codec = random.choice(Compression::ALL).unwrap();
        let writer = Self::FIRST_TRANSACTIONAL + random.i64(0..2);
        match random.u8(..5) {
            0..3 => self.append(&records, codec, random.i64(-1..3)),
            _ => self.append(&records, codec, writer),
        }
        if random.bool() {
            self.decide(Self::FIRST_TRANSACTIONAL + random.i64(0..2), random.bool());
        }
    }

    /// Cuts the log as after an unclean election.
    pub fn truncate(&mut self, end: Offset) -> Result<(), StorageError> {
        self.epoch.0 += 1;
        self.node.truncate(0, end)
    }

    /// A pass, if one is due.
    pub fn begin_pass(
        &self,
    ) -> Option<impl Future<Output = Result<Option<Offset>, StorageError>> + use<>> {
        let (store, log) = (self.node.store(0), self.node.log(0).clone());
        let reach = Reach {
            end: log.high_watermark(),
            everywhere: self.everywhere,
        };
        let pass = store.plan_cleaning(&log, (self.purpose, &POLICY), reach, self.now_ms)?;
        let (map, mut clock) = (
            (MAP_BYTES, BuildHasherDefault::<Parity>::new()),
            Clock(self.now_ms),
        );
        Some(async move { store.clean(&log, &pass, map, &mut clock).await })
    }

    /// Makes passes until none is due, and returns their number.
    pub fn clean(&mut self) -> Result<usize, StorageError> {
        self.node.sync(0);
        self.node.checkpoint()?;
        let mut passes = 0;
        while let Some(pass) = self.begin_pass() {
            self.node.finish(pass)?;
            passes += 1;
            assert!(passes < 200, "the cleaner gets nowhere");
        }
        Ok(passes)
    }

    /// Loses power, or only the process, and goes on with whatever is left.
    pub fn recover(&mut self, loses_power: bool) {
        let (old, mut expected) = (&self.node.disk, self.node.expected[0].clone());
        let disk = if loses_power {
            old.reboot()
        } else {
            old.restart()
        };
        self.node = Node::start(disk, setup(), false).unwrap();
        let log = self.node.log(0);
        assert!(!log.is_damaged() && log.end() >= expected.promised.synced);
        assert!((expected.start.0..=expected.start.1).contains(&log.start()));
        expected
            .batches
            .retain(|batch| batch.header.end_offset() <= log.end());
        expected.start = (log.start(), log.start());
        self.node.expected[0] = expected;
        self.epoch.0 += 1;
    }

    /// The records from the log's start on, aborted ones too.
    pub fn stored(&mut self) -> Vec<Record> {
        let mut batches = self.node.read_all(0).unwrap();
        batches.retain(|batch| !batch.header.is_control());
        self.visible(&batches)
    }

    /// The committed records that it was given.
    fn committed(&self) -> Vec<Record> {
        let given = &self.node.expected[0].batches;
        let is_committed = |&place: &usize| {
            !given[place].header.is_control() && outcome(given, place) == Some(true)
        };
        let committed = (0..given.len()).filter(is_committed);
        self.visible(
            &committed
                .map(|place| given[place].clone())
                .collect::<Vec<_>>(),
        )
    }

    /// The last committed record of each key, in order.
    pub fn latest(&self) -> Vec<Record> {
        let given = self.committed();
        let by_key: BTreeMap<Option<Bytes>, _> =
            given.into_iter().map(|it| (it.key.clone(), it)).collect();
        let mut latest: Vec<_> = by_key.into_values().collect();
        latest.sort_by_key(|record| record.offset);
        latest
    }

    /// What holds at any moment, however far the cleaner has got.
    pub fn check(&mut self) {
        self.node.sync(0);
        self.node.step();
        let (batches, log) = (self.node.read_all(0).unwrap(), self.node.log(0).clone());
        let given = &self.node.expected[0].batches;
        let mut rebuilt = History::default();
        for batch in &batches {
            let header = batch.header;
            rebuilt.observe(&header, Marker::parse(batch), 0);
            let holds = |it: &&Batch| it.header.end_offset() >= header.end_offset();
            let original = given.iter().find(holds).unwrap().header;
            assert_eq!(original.end_offset(), header.end_offset());
            assert!(header.record_count() == 0 || header.compression() == original.compression());
        }

        // A follower that is built from these batches learns the same epochs and producers.
        let mut later_batches = BTreeMap::new();
        for original in given
            .iter()
            .rev()
            .map(|batch| batch.header)
            .filter(|it| !it.is_control())
        {
            let (last, producer) = (original.end_offset() + -1, original.producer_id());
            let later = later_batches.entry(producer).or_insert(0);
            if last >= log.start() {
                assert_eq!(rebuilt.epochs.at(last), original.leader_epoch());
                // A crash may have taken some of the five that the cleaner went by.
                let is_needed = producer != ProducerId::NONE && *later < 2;
                assert!(!is_needed || rebuilt.producers.remembers(&original));
            }
            *later += 1;
        }

        // It also hides the same records from consumers, and holds back no more of them.
        rebuilt.raise_high_watermark(log.end());
        rebuilt.trim(log.start());
        check_stable(&rebuilt, given, log.start());
        check_stable(&log.history(), given, log.start());
        let mut decided = batches.clone();
        decided.retain(|batch| {
            let open = rebuilt.transactions.open().get(&batch.header.producer_id());
            open.is_none_or(|open| batch.header.base_offset() < open.first_offset)
        });
        let read = |history| self.visible(&read_committed(history, &decided, log.end()));
        let (stored, given) = (read(&rebuilt), self.committed());
        assert_eq!(
            stored,
            self.visible(&read_committed(&log.history(), &decided, log.end()))
        );
        let mut unmatched = given.iter();
        assert!(stored.iter().all(|record| unmatched.any(|it| it == record)));
        for latest in self.latest() {
            let found = stored.iter().rfind(|record| record.key == latest.key);
            let may_be_gone = latest.value.is_none() && latest.offset < self.everywhere;
            assert!(
                found.map_or(may_be_gone, |found| *found == latest),
                "{found:?} is not {latest:?}"
            );
        }
    }

    fn visible(&self, batches: &[Batch]) -> Vec<Record> {
        let records = batches
            .iter()
            .flat_map(|batch| batch.records().unwrap().map(Result::unwrap));
        let start = self.node.log(0).start();
        records.filter(|record| record.offset >= start).collect()
    }
}
