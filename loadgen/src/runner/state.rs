//! What the tasks of one run share. Nothing here is locked or contended once per record.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use super::backlog::Backlog;
use super::clock::Clock;
use super::meter::Meter;
use crate::payload::Payloads;
use crate::workload::Workload;

/// A meter's histograms grow to hundreds of kilobytes, and are merged at every sample.
const MAX_METERS: u32 = 32;

pub struct RunState {
    pub workload: Workload,
    pub topic: String,
    pub payloads: Payloads,
    pub backlog: Backlog,
    pub produced: Side,
    /// Its offsets are those below which every record has been through the audit.
    pub consumed: Side,
    pub trimmed_records: AtomicU64,
    pub clock: Clock,
}

impl RunState {
    /// Starts the clock, once the rest is ready.
    pub fn start(workload: &Workload, topic: &str) -> Self {
        let capacity_records =
            (workload.max_backlog_bytes).map_or(u64::MAX, |bytes| bytes / workload.record_bytes());
        Self {
            workload: workload.clone(),
            topic: topic.to_owned(),
            payloads: Payloads::new(workload, fastrand::u64(..)),
            backlog: Backlog::new(capacity_records),
            produced: Side::new(workload.producers, workload.partitions),
            consumed: Side::new(workload.consumers, workload.partitions),
            trimmed_records: AtomicU64::new(0),
            clock: Clock::start(workload.warm_up, workload.duration),
        }
    }
}

/// How far the producers, or the consumers, have got.
pub struct Side {
    /// One for each client, until there are so many that they share.
    meters: Vec<Mutex<Meter>>,
    /// By partition, one past the highest seen.
    offsets: Vec<AtomicI64>,
    records: AtomicU64,
}

impl Side {
    fn new(clients: u32, partitions: u32) -> Self {
        Self {
            meters: (0..clients.min(MAX_METERS))
                .map(|_| Mutex::new(Meter::new()))
                .collect(),
            offsets: (0..partitions).map(|_| AtomicI64::new(0)).collect(),
            records: AtomicU64::new(0),
        }
    }

    pub fn meter(&self, client: u32) -> MutexGuard<'_, Meter> {
        let meter = self.meters[(client % MAX_METERS) as usize].lock();
        meter.expect("a panic ends the run")
    }

    pub fn meters(&self) -> impl Iterator<Item = MutexGuard<'_, Meter>> {
        (0..self.meters.len() as u32).map(|client| self.meter(client))
    }

    pub fn advance(&self, partition: u32, end_offset: i64) {
        self.offsets[partition as usize].fetch_max(end_offset, Relaxed);
    }

    pub fn offsets(&self) -> impl Iterator<Item = i64> {
        self.offsets.iter().map(|offset| offset.load(Relaxed))
    }

    pub fn add_records(&self, records: u64) {
        self.records.fetch_add(records, Relaxed);
    }

    pub fn records(&self) -> u64 {
        self.records.load(Relaxed)
    }
}
