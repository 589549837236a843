//! The backlog scenario: fill a topic, drain it alone, then run live traffic without and with
//! readers that drain it again.

use std::time::{Duration, Instant};

use ringwake::client::Record;

use super::drain::{Drain, Passes};
use super::topic::Topic;
use super::{Event, Runner, produce, random_topic_name};
use crate::error::Error;
use crate::payload::{Payloads, Stamp};
use crate::results::{BacklogRates, Run, Throughput};
use crate::units::{self, KIB, MIB};
use crate::workload::{Acks, ColdBacklog, Workload};

impl Runner {
    /// Returns the run without the readers and, unless that was interrupted, the one with them.
    /// The topics' names start with `topic`, if it is given.
    pub async fn run_with_backlog(
        &self,
        live: &Workload,
        backlog: ColdBacklog,
        topic: Option<String>,
        observe: &impl Fn(Event<'_>),
    ) -> Result<(BacklogRates, Vec<Run>), Error> {
        let name = topic.unwrap_or_else(random_topic_name);
        let filling = filling_workload(live);
        let records = backlog.bytes.div_ceil(filling.record_bytes());
        let rate_since = |start: Instant| {
            let seconds = start.elapsed().as_secs_f64();
            Throughput::new(records, filling.record_bytes(), seconds)
        };
        let steps = async |topic: &Topic| {
            let size = units::size(backlog.bytes);
            observe(Event::Step(&format!("Filling a backlog of {size}")));
            let start = Instant::now();
            let filled = self.fill(&filling, topic, records);
            let ends = self.stop.unless_requested(filled).await?;
            let fill = rate_since(start);

            observe(Event::Step("Draining it alone"));
            let drain = |passes| Drain::start(self, topic.name(), &ends, backlog.readers, passes);
            let start = Instant::now();
            (self.stop.unless_requested(drain(Passes::One).finish())).await?;
            let rates = BacklogRates {
                backlog,
                fill,
                drain_alone: rate_since(start),
            };

            observe(Event::Step("Live traffic alone"));
            let alone = self.run(live, Some(format!("{name}-alone")), observe);
            let mut runs = vec![alone.await?];
            if !self.stop.is_requested() {
                observe(Event::Step("Live traffic while the backlog is drained"));
                let drain = drain(Passes::UntilStopped);
                let beside =
                    async |topic: &Topic| (self.drive(live, topic, Some(&drain), observe)).await;
                let name = format!("{name}-beside");
                runs.push(self.with_topic(live, name, observe, beside).await?);
                drain.stop().await?;
            }
            Ok((rates, runs))
        };
        (self.with_topic(&filling, format!("{name}-backlog"), observe, steps)).await
    }

    /// Writes `records` records, and returns the partitions' ends.
    async fn fill(
        &self,
        workload: &Workload,
        topic: &Topic,
        records: u64,
    ) -> Result<Vec<i64>, Error> {
        let payloads = Payloads::new(workload, fastrand::u64(..));
        let write = async {
            let name = topic.name();
            let producer = produce::connect(&self.client, workload, name, self.timeout).await?;
            let mut value = Vec::new();
            for index in 0..records {
                let (partition, key) = payloads.route(0, index);
                let stamp = Stamp {
                    producer: 0,
                    partition,
                    sequence: index / u64::from(workload.partitions),
                    due_nanos: 0,
                };
                payloads.write(stamp, key, &mut value);
                let mut record = Record::new(name).partition(partition as i32).value(&value);
                if let Some(key) = &key {
                    record = record.key(key);
                }
                let delivery = producer.send(record).await?;
                // A refusal would only repeat. Later failures show in the count below.
                if index == 0 {
                    delivery.await?;
                }
            }
            producer.close().await
        };
        write.await.map_err(Error::client("fill the backlog"))?;
        let ends = topic.end_offsets().await?;
        match ends.iter().sum::<i64>() as u64 {
            stored if stored == records => Ok(ends),
            stored => Err(Error::Backlog(format!(
                "holds {} of the {} records sent",
                units::count(stored),
                units::count(records)
            ))),
        }
    }
}

/// The live traffic's records and topic, written in large batches and never trimmed.
fn filling_workload(live: &Workload) -> Workload {
    Workload {
        acks: Acks::All,
        batch_bytes: live.batch_bytes.max(256 * KIB),
        linger: Duration::from_millis(20),
        buffer_bytes: live.buffer_bytes.max(64 * MIB),
        max_backlog_bytes: None,
        ..live.clone()
    }
}
