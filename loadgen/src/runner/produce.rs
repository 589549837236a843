//! One producer's task: it sends each record when it is due, or as fast as it can.
//!
//! A record's latency counts from its due time, whatever kept it from being sent then: a full
//! buffer, a full backlog or a late timer. Flat out, a record is due once the last was taken.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hdrhistogram::Histogram;
use ringwake::client::{self, Client, Producer, Record};

use super::alarm::Alarm;
use super::clock::nanos;
use super::deliveries::Deliveries;
use super::meter;
use super::schedule::Schedule;
use super::state::RunState;
use crate::audit::SentLedger;
use crate::error::Error;
use crate::payload::Stamp;
use crate::units::{KIB, MIB};
use crate::workload::{Acks, Compression, Workload};

const COLLECT_INTERVAL: Duration = Duration::from_millis(10);
/// Records due closer together than this go in bursts, or waking up would take a whole core.
const SHORTEST_SLEEP: Duration = Duration::from_micros(50);
const BACKLOG_RETRY: Duration = Duration::from_millis(1);
/// How long after the end a producer that is behind its schedule goes on sending.
const CATCH_UP: Duration = Duration::from_secs(5);
/// Drawn from the backlog's allowance at a time.
const DRAW_BYTES: u64 = 64 * KIB;

pub struct Produced {
    pub ledger: SentLedger,
    pub send_lag: Histogram<u64>,
    pub first_failure: Option<String>,
    pub unsent_records: u64,
    pub held_back_nanos: u64,
}

/// A producer that already knows the topic, so that the first record does not wait for that.
pub async fn connect(
    client: &Client,
    workload: &Workload,
    topic: &str,
    timeout: Duration,
) -> client::Result<Producer> {
    let producer = builder(client, workload, timeout).build()?;
    producer.partition_count(topic).await?;
    Ok(producer)
}

pub fn builder(client: &Client, workload: &Workload, timeout: Duration) -> client::ProducerBuilder {
    (client.producer())
        .acks(match workload.acks {
            Acks::None => client::Acks::None,
            Acks::Leader => client::Acks::Leader,
            Acks::All => client::Acks::All,
        })
        .compression(match workload.compression {
            Compression::None => client::Compression::None,
            Compression::Gzip => client::Compression::Gzip,
            Compression::Snappy => client::Compression::Snappy,
            Compression::Lz4 => client::Compression::Lz4,
            Compression::Zstd => client::Compression::Zstd,
        })
        .batch_bytes(workload.batch_bytes as usize)
        .linger(workload.linger)
        .buffer_bytes(workload.buffer_bytes as usize)
        .max_request_bytes(workload.largest_batch_bytes().max(8 * MIB) as usize)
        .delivery_timeout(timeout + workload.linger)
        .auto_create_topics(false)
}

/// Returns once the run has ended and every record sent has its outcome.
pub async fn produce(state: Arc<RunState>, producer: Producer, id: u32) -> Result<Produced, Error> {
    let workload = &state.workload;
    let mut sender = Sender {
        state: &state,
        producer: &producer,
        id,
        schedule: (workload.records_per_second)
            .map(|rate| Schedule::new(rate, workload.producers, id)),
        alarm: Alarm::new().map_err(Error::io("create a timer"))?,
        deliveries: Deliveries::new(&state, id),
        value: Vec::new(),
        sent: 0,
        send_lag: meter::histogram(),
        held_back_nanos: 0,
    };
    sender.send_until_end().await?;
    while !sender.deliveries.is_empty() {
        tokio::time::sleep(COLLECT_INTERVAL).await;
        sender.deliveries.collect(&state)?;
    }
    let end = state.clock.measured().end;
    let due = (sender.schedule).map_or(0, |schedule| schedule.count_before(end));
    Ok(Produced {
        ledger: sender.deliveries.ledger,
        send_lag: sender.send_lag,
        first_failure: sender.deliveries.first_failure,
        unsent_records: due.saturating_sub(sender.sent),
        held_back_nanos: sender.held_back_nanos,
    })
}

struct Sender<'a> {
    state: &'a RunState,
    producer: &'a Producer,
    id: u32,
    schedule: Option<Schedule>,
    alarm: Alarm,
    deliveries: Deliveries,
    value: Vec<u8>,
    sent: u64,
    send_lag: Histogram<u64>,
    held_back_nanos: u64,
}

impl Sender<'_> {
    async fn send_until_end(&mut self) -> Result<(), Error> {
        let clock = &self.state.clock;
        let draw_records = DRAW_BYTES.div_ceil(self.state.workload.record_bytes());
        let most_in_flight = (self.state.workload.in_flight_records).map_or(u64::MAX, u64::from);
        let mut allowance = 0;
        let mut collect_at = 0;
        let mut now = clock.now();
        loop {
            if now >= collect_at {
                self.deliveries.collect(self.state)?;
                collect_at = now + nanos(COLLECT_INTERVAL);
                now = clock.now();
            }
            let measured = clock.measured();
            let due = (self.schedule).map_or(now, |schedule| schedule.due_nanos(self.sent));
            if due >= measured.end || now >= measured.end + nanos(CATCH_UP) {
                return Ok(());
            }
            if self.deliveries.waiting_records() >= most_in_flight {
                self.deliveries.wait_for_one().await;
                now = clock.now();
                collect_at = now;
                continue;
            }
            if due > now {
                let wait = Duration::from_nanos(due - now).clamp(SHORTEST_SLEEP, COLLECT_INTERVAL);
                let slept = self.alarm.sleep(wait).await;
                slept.map_err(Error::io("wait for a timer"))?;
                now = clock.now();
                continue;
            }
            if allowance == 0 {
                allowance = self.state.backlog.draw(draw_records);
            }
            if allowance == 0 {
                tokio::time::sleep(BACKLOG_RETRY).await;
                let woken = clock.now();
                self.held_back_nanos += woken - now;
                now = woken;
                continue;
            }
            if !self.send(due).await? {
                return Ok(());
            }
            allowance -= 1;
            now = clock.now();
            if self.schedule.is_some() && measured.contains(&due) {
                meter::record(&mut self.send_lag, due, now);
            }
        }
    }

    /// Hands over the next record. `false` if the run ended while the buffer was full.
    async fn send(&mut self, due_nanos: u64) -> Result<bool, Error> {
        let state = self.state;
        let (partition, key) = state.payloads.route(self.id, self.sent);
        let stamp = Stamp {
            producer: self.id,
            partition,
            sequence: self.deliveries.next_sequence(partition),
            due_nanos,
        };
        state.payloads.write(stamp, key, &mut self.value);
        let mut record = Record::new(&state.topic)
            .partition(partition as i32)
            .timestamp(state.clock.unix_ms(due_nanos) as i64)
            .value(&self.value);
        if let Some(key) = &key {
            record = record.key(key);
        }

        let mut sending = pin!(self.producer.send(record));
        let delivery = loop {
            tokio::select! {
                biased;
                delivery = &mut sending => break delivery.map_err(Error::client("produce"))?,
                // In a block, so that no timer is made unless the send has to wait.
                () = async { tokio::time::sleep(COLLECT_INTERVAL).await } => {
                    self.deliveries.collect(state)?;
                    if state.clock.now() >= state.clock.measured().end + nanos(CATCH_UP) {
                        return Ok(false);
                    }
                }
            }
        };
        self.deliveries.push(partition, delivery, due_nanos);
        self.sent += 1;
        Ok(true)
    }
}
