//! Whether every acknowledged record came back once, intact and in order. Pure.
//!
//! Each producer notes what was acknowledged and each consumer what arrived, sharing nothing;
//! [`Audit::reconcile`] compares them at the end. Both remember only the holes in each stream's
//! sequence numbers, and at most [`MAX_HOLES`] of those, so memory does not grow with the run.

pub mod sequences;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use crate::payload::Stamp;
use crate::workload::{Acks, Workload};
use sequences::{Arrival, HoleBudget, Sequences};

/// Divided among the producers, and again among the consumers. A hole takes about 40 bytes.
pub const MAX_HOLES: usize = 1 << 20;

/// What one producer knows.
pub struct SentLedger {
    producer: u32,
    /// By partition.
    delivered: Vec<Sequences>,
    budget: HoleBudget,
    delivered_count: u64,
    failed_count: u64,
}

impl SentLedger {
    pub fn new(workload: &Workload, producer: u32) -> Self {
        Self {
            producer,
            delivered: vec![Sequences::default(); workload.partitions as usize],
            budget: HoleBudget::new(MAX_HOLES / workload.producers as usize),
            delivered_count: 0,
            failed_count: 0,
        }
    }

    /// The record was acknowledged or, with `acks=0`, written to the socket.
    pub fn handle_delivered(&mut self, partition: u32, sequence: u64) {
        self.delivered[partition as usize].insert(sequence, &mut self.budget);
        self.delivered_count += 1;
    }

    /// The producer gave up on a record, which may or may not have been stored.
    pub fn handle_failed(&mut self) {
        self.failed_count += 1;
    }
}

/// What one consumer knows, or all the members of a group. No two ledgers have the same partition.
pub struct ReceivedLedger {
    producers: usize,
    /// By partition, then producer; empty for a partition of which nothing has arrived.
    arrived: Vec<Vec<Sequences>>,
    budget: HoleBudget,
    distinct: u64,
    duplicated: u64,
    reordered: u64,
    damaged: u64,
}

impl ReceivedLedger {
    pub fn new(workload: &Workload) -> Self {
        Self {
            producers: workload.producers as usize,
            arrived: vec![Vec::new(); workload.partitions as usize],
            budget: HoleBudget::new(MAX_HOLES / Self::count(workload)),
            distinct: 0,
            duplicated: 0,
            reordered: 0,
            damaged: 0,
        }
    }

    /// How many a run has. A group shares one, since its partitions move between the members.
    pub fn count(workload: &Workload) -> usize {
        match workload.group {
            Some(_) => 1,
            None => workload.consumers as usize,
        }
    }

    /// Notes an intact record, and says whether this is its first arrival.
    pub fn handle_record(&mut self, stamp: Stamp) -> bool {
        let streams = &mut self.arrived[stamp.partition as usize];
        if streams.is_empty() {
            streams.resize(self.producers, Sequences::default());
        }
        let arrival = streams[stamp.producer as usize].insert(stamp.sequence, &mut self.budget);
        let first = arrival != Arrival::Repeated;
        self.distinct += u64::from(first);
        self.duplicated += u64::from(!first);
        self.reordered += u64::from(arrival == Arrival::Late);
        first
    }

    pub fn handle_damaged(&mut self) {
        self.damaged += 1;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    Failed,
    /// There were more holes than the audit remembers, so its counts are not exact.
    Inconclusive,
    /// There were no consumers.
    Unchecked,
}

/// Counts of records over the whole run, warm-up included.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Audit {
    pub verdict: Verdict,
    pub sent: u64,
    /// Always 0 with `acks=0`.
    pub acknowledged: u64,
    /// The producer gave up on these.
    pub failed: u64,
    /// Distinct intact records, acknowledged or not.
    pub received: u64,
    /// Acknowledged, but no intact copy came back.
    pub lost: u64,
    pub duplicated: u64,
    /// Came after a later record of the same producer and partition.
    pub reordered: u64,
    pub damaged: u64,
}

impl Audit {
    pub fn reconcile(acks: Acks, sent: &[SentLedger], received: &[ReceivedLedger]) -> Self {
        let total = |field: fn(&ReceivedLedger) -> u64| received.iter().map(field).sum();
        let delivered: u64 = sent.iter().map(|ledger| ledger.delivered_count).sum();
        let failed = sent.iter().map(|ledger| ledger.failed_count).sum();
        let mut audit = Self {
            verdict: Verdict::Unchecked,
            sent: delivered + failed,
            acknowledged: if acks == Acks::None { 0 } else { delivered },
            failed,
            received: total(|ledger| ledger.distinct),
            lost: 0,
            duplicated: total(|ledger| ledger.duplicated),
            reordered: total(|ledger| ledger.reordered),
            damaged: total(|ledger| ledger.damaged),
        };
        if received.is_empty() {
            return audit;
        }

        let faulty = if acks == Acks::None {
            // Nothing was promised, but a broker that keeps nothing at all is not working.
            delivered > 0 && audit.received == 0
        } else {
            audit.lost = count_lost(sent, received);
            audit.lost + audit.duplicated + audit.reordered > 0
        };
        let overdrawn = sent.iter().any(|ledger| ledger.budget.overdrawn)
            || received.iter().any(|ledger| ledger.budget.overdrawn);
        audit.verdict = if audit.damaged > 0 {
            Verdict::Failed
        } else if overdrawn && acks != Acks::None {
            Verdict::Inconclusive
        } else if faulty {
            Verdict::Failed
        } else {
            Verdict::Passed
        };
        audit
    }
}

fn count_lost(sent: &[SentLedger], received: &[ReceivedLedger]) -> u64 {
    let nothing = Sequences::default();
    let mut lost = 0;
    for partition in 0..received[0].arrived.len() {
        let mut readers = received.iter().map(|ledger| &ledger.arrived[partition]);
        let streams = readers.find(|streams| !streams.is_empty());
        for ledger in sent {
            let arrived = streams.map_or(&nothing, |streams| &streams[ledger.producer as usize]);
            lost += ledger.delivered[partition].count_missing_from(arrived);
        }
    }
    lost
}
