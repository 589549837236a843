//! The batches that have not been sent yet, and the count of bytes that await an outcome. Pure but
//! for reading the clock when a batch opens.
//!
//! This is all that `send` touches, under one lock. The sender hears of a batch twice, when it
//! opens and when it fills, and takes it at the last moment, so batches grow while a broker is busy.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;

use super::builder::Settings;
use super::delivery::{Delivery, Promise};
use super::partitioner::partition_for_key;
use super::{Partitioner, Record};
use crate::protocol::BatchBuilder;

/// What a batch costs besides its records: its header and its bookkeeping.
pub const BATCH_OVERHEAD_BYTES: usize = 256;
/// How many partitions the sticky partitioner considers before it settles for a busy one.
const STICKY_CANDIDATES: usize = 16;

/// Numbers the partitions of all of a producer's topics together.
pub type Slot = usize;

pub struct OpenBatch {
    pub builder: BatchBuilder,
    pub ledger: Ledger,
    /// Takes no more records.
    full: bool,
    /// Goes as soon as it can, and grows until then.
    hurried: bool,
}

impl OpenBatch {
    pub fn lingers(&self) -> bool {
        !self.full && !self.hurried
    }
}

/// What follows a batch to its outcome.
pub struct Ledger {
    pub promise: Promise,
    pub record_count: u32,
    pub charged_bytes: usize,
    pub opened_at: Instant,
}

pub struct Partition {
    pub topic: Arc<str>,
    pub index: i32,
    pub batches: VecDeque<OpenBatch>,
    pub has_leader: bool,
    /// Of the newest batch. Outcomes come in order, so a flush waits for this one.
    newest: Option<Delivery>,
    /// The next batch is likely to be as large as the last.
    last_batch_bytes: usize,
}

struct Topic {
    name: Arc<str>,
    slots: Vec<Slot>,
    /// How many of the slots are partitions now. A re-created topic may have fewer than before.
    partition_count: usize,
    /// Where the sticky and round-robin partitioners are.
    cursor: usize,
}

/// Why a record cannot be added just now.
#[derive(Debug, PartialEq, Eq)]
pub enum Obstacle {
    NoRoom,
    /// The topic is new, or is not known to have this partition.
    NoRoute {
        partition: i32,
    },
}

pub struct Accumulator {
    pub partitions: Vec<Partition>,
    topics: Vec<Topic>,
    topic_by_name: HashMap<Arc<str>, usize>,
    /// Most records go where the one before went.
    last_topic: usize,
    partitioner: Partitioner,
    batch_bytes: usize,
    buffer_bytes: usize,
    pub buffered_bytes: usize,
    some_may_linger: bool,
    /// The slots in which a batch has opened or filled since the sender last looked.
    pub changed: Vec<Slot>,
}

impl Accumulator {
    pub fn new(settings: &Settings) -> Self {
        Self {
            partitions: Vec::new(),
            topics: Vec::new(),
            topic_by_name: HashMap::default(),
            last_topic: 0,
            partitioner: settings.partitioner.clone(),
            batch_bytes: settings.batch_bytes.min(settings.max_request_bytes),
            buffer_bytes: settings.buffer_bytes,
            buffered_bytes: 0,
            some_may_linger: false,
            changed: Vec::new(),
        }
    }

    pub fn topic_names(&self) -> Vec<Arc<str>> {
        self.topics.iter().map(|topic| topic.name.clone()).collect()
    }

    pub fn set_partition_count(&mut self, name: &str, partition_count: usize) {
        let index = self.find_topic(name).unwrap_or_else(|| {
            let name: Arc<str> = name.into();
            self.topic_by_name.insert(name.clone(), self.topics.len());
            self.topics.push(Topic {
                name,
                slots: Vec::new(),
                partition_count,
                // Or short-lived producers would all write to partition 0.
                cursor: fastrand::usize(..partition_count),
            });
            self.topics.len() - 1
        });
        let topic = &mut self.topics[index];
        for index in topic.slots.len()..partition_count {
            topic.slots.push(self.partitions.len());
            self.partitions.push(Partition {
                topic: topic.name.clone(),
                index: index as i32,
                batches: VecDeque::new(),
                has_leader: true,
                newest: None,
                last_batch_bytes: 0,
            });
        }
        topic.partition_count = partition_count;
        topic.cursor %= partition_count;
    }

    /// `max_bytes` is the record's [`max_bytes`](Record::max_bytes).
    pub fn append(
        &mut self,
        record: &Record<'_>,
        max_bytes: usize,
        timestamp: i64,
    ) -> Result<Delivery, Obstacle> {
        if self.buffered_bytes + max_bytes + BATCH_OVERHEAD_BYTES > self.buffer_bytes {
            return Err(Obstacle::NoRoom);
        }
        let slot = self.choose_slot(record, max_bytes)?;
        if !self.fits_or_closes(slot, max_bytes) {
            self.open_batch(slot, max_bytes);
        }
        let batch = self.partitions[slot]
            .batches
            .back_mut()
            .expect("one is open");
        let before = batch.builder.size();
        batch.builder.append(
            timestamp,
            record.key,
            record.value,
            record.headers.iter().copied(),
        );
        let added = batch.builder.size() - before;
        self.buffered_bytes += added;
        batch.ledger.charged_bytes += added;
        let delivery = batch.ledger.promise.delivery(batch.ledger.record_count);
        batch.ledger.record_count += 1;
        // Another record like this one would not fit, so there is nothing to linger for.
        if batch.builder.size() + max_bytes > self.batch_bytes {
            batch.full = true;
            self.changed.push(slot);
        }
        Ok(delivery)
    }

    pub fn take(&mut self, slot: Slot) -> Option<OpenBatch> {
        let partition = &mut self.partitions[slot];
        let batch = partition.batches.pop_front()?;
        partition.last_batch_bytes = batch.builder.size();
        Some(batch)
    }

    pub fn end_linger(&mut self) {
        if !std::mem::take(&mut self.some_may_linger) {
            return;
        }
        for (slot, partition) in self.partitions.iter_mut().enumerate() {
            if let Some(batch) = partition.batches.back_mut().filter(|batch| batch.lingers()) {
                batch.hurried = true;
                self.changed.push(slot);
            }
        }
    }

    /// Deliveries that complete only once everything appended so far has an outcome.
    pub fn unfinished(&self) -> Vec<Delivery> {
        let newest = self
            .partitions
            .iter()
            .filter_map(|partition| partition.newest.as_ref());
        let unfinished = newest.filter(|delivery| delivery.try_result().is_none());
        unfinished.map(Delivery::duplicate).collect()
    }

    fn find_topic(&mut self, name: &str) -> Option<usize> {
        if self
            .topics
            .get(self.last_topic)
            .is_none_or(|topic| *topic.name != *name)
        {
            self.last_topic = *self.topic_by_name.get(name)?;
        }
        Some(self.last_topic)
    }

    fn choose_slot(&mut self, record: &Record<'_>, max_bytes: usize) -> Result<Slot, Obstacle> {
        let partition = record.partition.unwrap_or(0);
        let index = self
            .find_topic(record.topic)
            .ok_or(Obstacle::NoRoute { partition })?;
        let topic = &mut self.topics[index];
        let count = topic.partition_count;
        let partition = match (record.partition, &self.partitioner, record.key) {
            (Some(partition), ..) => partition,
            (_, Partitioner::Custom(custom), _) => (custom.0)(record, count as i32),
            (_, Partitioner::ByKey, Some(key)) => partition_for_key(key, count) as i32,
            (_, Partitioner::RoundRobin, _) => {
                topic.cursor = (topic.cursor + 1) % count;
                topic.cursor as i32
            }
            (_, Partitioner::ByKey | Partitioner::Sticky, _) => {
                return Ok(self.sticky_slot(index, max_bytes));
            }
        };
        let slot = topic.slots[..count].get(partition as usize);
        slot.copied().ok_or(Obstacle::NoRoute { partition })
    }

    fn sticky_slot(&mut self, topic: usize, max_bytes: usize) -> Slot {
        let current = self.topics[topic].slots[self.topics[topic].cursor];
        if self.fits_or_closes(current, max_bytes) {
            return current;
        }
        let topic = &mut self.topics[topic];
        let count = topic.partition_count;
        let following =
            (1..=count.min(STICKY_CANDIDATES)).map(|step| (topic.cursor + step) % count);
        let best = following.min_by_key(|index| {
            let partition = &self.partitions[topic.slots[*index]];
            (!partition.has_leader, partition.batches.len())
        });
        topic.cursor = best.expect("a topic has a partition");
        topic.slots[topic.cursor]
    }

    /// Whether the slot's newest batch can take the record. If it is too full for that, it closes.
    fn fits_or_closes(&mut self, slot: Slot, max_bytes: usize) -> bool {
        let Some(batch) = self.partitions[slot].batches.back_mut() else {
            return false;
        };
        if !batch.full && batch.builder.size() + max_bytes > self.batch_bytes {
            batch.full = true;
            self.changed.push(slot);
        }
        !batch.full
    }

    fn open_batch(&mut self, slot: Slot, max_bytes: usize) {
        let partition = &mut self.partitions[slot];
        let before = partition.batches.back();
        let likely_bytes = before.map_or(partition.last_batch_bytes, |batch| batch.builder.size());
        let capacity = (likely_bytes + likely_bytes / 8).min(self.batch_bytes);
        let promise = Promise::new(partition.index);
        partition.newest = Some(promise.delivery(0));
        partition.batches.push_back(OpenBatch {
            builder: BatchBuilder::with_capacity(capacity.max(max_bytes)),
            ledger: Ledger {
                promise,
                record_count: 0,
                charged_bytes: BATCH_OVERHEAD_BYTES,
                opened_at: Instant::now(),
            },
            full: false,
            hurried: false,
        });
        self.some_may_linger = true;
        self.buffered_bytes += BATCH_OVERHEAD_BYTES;
        self.changed.push(slot);
    }
}
