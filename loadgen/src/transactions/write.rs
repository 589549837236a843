//! A producer's task: one transaction after another, each timed. Any failure ends the run.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use ringwake::client::{self, Record, TransactionProtocol, TransactionalProducer};

use super::options::{Plan, Protocol};
use crate::audit::SentLedger;
use crate::error::Error;
use crate::payload::{Payloads, Stamp};
use crate::runner::Runner;
use crate::runner::clock::nanos;
use crate::runner::meter::Meter;
use crate::runner::produce;
use crate::stop::Stop;

/// In place of a due time, it marks the records of a transaction that is to be aborted.
pub const DOOMED: u64 = 1;

/// What the tasks of one run share.
pub struct Course {
    pub plan: Plan,
    pub topic: String,
    pub payloads: Payloads,
    pub stop: Stop,
    started: Instant,
    /// Since the start. It moves forward if the run ends early.
    end_nanos: AtomicU64,
    written_bytes: AtomicU64,
}

impl Course {
    pub fn start(plan: &Plan, topic: &str, stop: Stop) -> Self {
        Self {
            plan: plan.clone(),
            topic: topic.to_owned(),
            payloads: Payloads::new(&plan.workload, fastrand::u64(..)),
            stop,
            started: Instant::now(),
            end_nanos: nanos(plan.workload.warm_up + plan.workload.duration).into(),
            written_bytes: AtomicU64::new(0),
        }
    }

    pub fn measured(&self) -> Range<u64> {
        nanos(self.plan.workload.warm_up)..self.end_nanos.load(Relaxed)
    }

    pub fn is_topic_full(&self) -> bool {
        let limit = self.plan.workload.max_backlog_bytes;
        limit.is_some_and(|limit| self.written_bytes.load(Relaxed) >= limit)
    }

    fn now(&self) -> u64 {
        nanos(self.started.elapsed())
    }

    /// Whether another transaction may begin. If so, it is counted against the topic's limit.
    fn admit(&self) -> bool {
        let now = self.now();
        if self.stop.is_requested() || self.is_topic_full() {
            self.end_nanos.fetch_min(now, Relaxed);
        }
        if now >= self.measured().end {
            return false;
        }
        let records = u64::from(self.plan.records_per_transaction);
        (self.written_bytes).fetch_add(records * self.plan.workload.record_bytes(), Relaxed);
        true
    }
}

/// What one producer did.
pub struct Written {
    /// The records of committed transactions.
    pub ledger: SentLedger,
    pub committed: u64,
    pub aborted: u64,
    /// From the call to commit, with every record acknowledged before it.
    pub commit: Meter,
    /// From the beginning until the commit is acknowledged.
    pub whole: Meter,
}

pub struct Writer {
    producer: TransactionalProducer,
    id: u32,
    /// By partition.
    next_sequences: Vec<u64>,
    /// The first of the next transaction's.
    next_partition: u32,
    written: Written,
}

impl Writer {
    pub fn start(
        runner: &Runner,
        topic: &str,
        plan: &Plan,
        id: u32,
    ) -> impl Future<Output = Result<Self, Error>> + use<> {
        let builder = produce::builder(runner.client(), &plan.workload, runner.timeout())
            .transactional(format!("{topic}-{id}"))
            .protocol(match plan.protocol {
                Protocol::Newest => TransactionProtocol::Newest,
                Protocol::Classic => TransactionProtocol::Classic,
            });
        let workload = plan.workload.clone();
        async move {
            Ok(Self {
                producer: (builder.start().await).map_err(Error::client("start a producer"))?,
                id,
                next_sequences: vec![0; workload.partitions as usize],
                next_partition: id % workload.partitions,
                written: Written {
                    ledger: SentLedger::new(&workload, id),
                    committed: 0,
                    aborted: 0,
                    commit: Meter::new(),
                    whole: Meter::new(),
                },
            })
        }
    }

    pub async fn run(mut self, course: Arc<Course>) -> Result<Written, Error> {
        while course.admit() {
            let done = self.transact(&course).await;
            done.map_err(Error::client("finish a transaction"))?;
        }
        let closed = self.producer.close().await;
        closed.map_err(Error::client("close a producer"))?;
        Ok(self.written)
    }

    async fn transact(&mut self, course: &Course) -> client::Result<()> {
        let (plan, written) = (&course.plan, &mut self.written);
        let (spread, partitions) = (plan.partitions_per_transaction, plan.workload.partitions);
        let number = (written.committed + written.aborted + 1) as f64;
        let is_doomed = (written.aborted + 1) as f64 <= number * plan.abort_share;
        let mut value = Vec::new();

        let began = course.now();
        let transaction = self.producer.begin().await?;
        for index in 0..plan.records_per_transaction {
            let partition = (self.next_partition + index % spread) % partitions;
            let sequence = &mut self.next_sequences[partition as usize];
            let stamp = Stamp {
                producer: self.id,
                partition,
                sequence: *sequence,
                due_nanos: if is_doomed { DOOMED } else { 0 },
            };
            if !is_doomed {
                // Ahead of the commit, since a commit that fails leaves no audit.
                written.ledger.handle_delivered(partition, *sequence);
                *sequence += 1;
            }
            course.payloads.write(stamp, None, &mut value);
            let record = Record::new(&course.topic).partition(partition as i32);
            transaction.send(record.value(&value)).await?;
        }
        self.next_partition = (self.next_partition + spread) % partitions;
        transaction.flush().await?;
        if is_doomed {
            written.aborted += 1;
            return transaction.abort().await;
        }
        let flushed = course.now();
        transaction.commit().await?;
        let (done, measured) = (course.now(), course.measured());
        written.committed += 1;
        written.commit.handle_completion(&measured, flushed, done);
        written.whole.handle_completion(&measured, began, done);
        Ok(())
    }
}
