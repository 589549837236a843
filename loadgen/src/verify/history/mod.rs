//! What became of every record, from three witnesses. Pure.
//!
//! Producers say what was acknowledged and where. A live consumer says what it saw at once. The
//! read-back comes later, after faults, and is taken as what the log holds: the other two must
//! agree with it. It must not overtake the live consumer.

mod claims;
#[cfg(test)]
mod tests;

use serde::Serialize;

use crate::audit::{Audit, ReceivedLedger, SentLedger};
use crate::payload::Stamp;
use crate::workload::{Acks, Workload};
use claims::{Claims, RecordId};

pub struct History {
    /// By producer.
    sent: Vec<SentLedger>,
    read_back: ReceivedLedger,
    partitions: Vec<Partition>,
    seen: u64,
    jumps: u64,
}

#[derive(Clone)]
struct Partition {
    /// By producer.
    acknowledged: Vec<Claims>,
    seen: Claims,
    seen_end: i64,
    read_back_end: i64,
}

/// Counts of records, but for `consumer_jumps`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Findings {
    pub acknowledged: u64,
    /// The producer gave up on these.
    pub failed: u64,
    pub seen: u64,
    /// Distinct and intact.
    pub read_back: u64,
    #[serde(flatten)]
    pub wrong: Wrong,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Wrong {
    pub lost: u64,
    pub duplicated: u64,
    pub reordered: u64,
    pub damaged: u64,
    /// Not at the offset that its acknowledgement gave.
    pub misplaced: u64,
    /// The live consumer saw it, and another record was at its offset later.
    pub changed: u64,
    /// The live consumer saw it, and nothing was at its offset later.
    pub vanished: u64,
    /// Times that the live consumer got another offset than the next.
    pub consumer_jumps: u64,
}

impl Wrong {
    /// Each count with its name in the summary.
    pub fn counts(&self) -> [(&'static str, u64); 8] {
        [
            ("lost", self.lost),
            ("duplicated", self.duplicated),
            ("reordered", self.reordered),
            ("damaged", self.damaged),
            ("misplaced", self.misplaced),
            ("changed", self.changed),
            ("vanished", self.vanished),
            ("consumer jumps", self.consumer_jumps),
        ]
    }
}

impl History {
    pub fn new(workload: &Workload) -> Self {
        let partition = Partition {
            acknowledged: vec![Claims::default(); workload.producers as usize],
            seen: Claims::default(),
            seen_end: 0,
            read_back_end: 0,
        };
        Self {
            sent: (0..workload.producers)
                .map(|producer| SentLedger::new(workload, producer))
                .collect(),
            read_back: ReceivedLedger::new(workload),
            partitions: vec![partition; workload.partitions as usize],
            seen: 0,
            jumps: 0,
        }
    }

    pub fn handle_acknowledged(&mut self, stamp: Stamp, offset: Option<i64>) {
        let producer = stamp.producer as usize;
        self.sent[producer].handle_delivered(stamp.partition, stamp.sequence);
        let partition = &mut self.partitions[stamp.partition as usize];
        // The answer to a retry can come after the read-back has passed.
        if let Some(offset) = offset.filter(|offset| *offset >= partition.read_back_end) {
            partition.acknowledged[producer].push(offset, Some(stamp.into()));
        }
    }

    pub fn handle_failed(&mut self, producer: u32) {
        self.sent[producer as usize].handle_failed();
    }

    /// The live consumer got a record. `stamp` is `None` if it is damaged.
    pub fn handle_seen(&mut self, partition: u32, offset: i64, stamp: Option<Stamp>) {
        let partition = &mut self.partitions[partition as usize];
        self.seen += 1;
        self.jumps += u64::from(offset != partition.seen_end);
        if offset >= partition.seen_end {
            partition.seen.push(offset, stamp.map(RecordId::from));
            partition.seen_end = offset + 1;
        }
    }

    /// The read-back got a record. `stamp` is `None` if it is damaged.
    pub fn handle_read_back(&mut self, partition: u32, offset: i64, stamp: Option<Stamp>) {
        match stamp {
            Some(stamp) => _ = self.read_back.handle_record(stamp),
            None => self.read_back.handle_damaged(),
        }
        let partition = &mut self.partitions[partition as usize];
        partition.read_back_end = offset + 1;
        for claims in (partition.acknowledged.iter_mut()).chain([&mut partition.seen]) {
            claims.settle(offset, stamp.map(RecordId::from));
        }
    }

    /// How far the live consumer has got, by partition.
    pub fn seen_ends(&self) -> Vec<i64> {
        self.partitions.iter().map(|it| it.seen_end).collect()
    }

    /// How far the read-back has got, by partition.
    pub fn read_back_ends(&self) -> Vec<i64> {
        self.partitions.iter().map(|it| it.read_back_end).collect()
    }

    /// Only once the read-back has reached the end of every partition.
    pub fn conclude(&mut self) -> Findings {
        let read_back = std::slice::from_ref(&self.read_back);
        let audit = Audit::reconcile(Acks::All, &self.sent, read_back);
        let mut wrong = Wrong {
            lost: audit.lost,
            duplicated: audit.duplicated,
            reordered: audit.reordered,
            damaged: audit.damaged,
            consumer_jumps: self.jumps,
            ..Wrong::default()
        };
        for partition in &mut self.partitions {
            partition.seen.settle_rest();
            wrong.changed += partition.seen.changed;
            wrong.vanished += partition.seen.vanished;
            for claims in &mut partition.acknowledged {
                claims.settle_rest();
                wrong.misplaced += claims.changed + claims.vanished;
            }
        }
        Findings {
            acknowledged: audit.acknowledged,
            failed: audit.failed,
            seen: self.seen,
            read_back: audit.received,
            wrong,
        }
    }
}
