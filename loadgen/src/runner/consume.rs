//! The consumers' tasks, which time and audit each record, and the wait for the last of them.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ringwake::client::{self, Client, ConsumedRecord, Consumer, Position};
use tokio::sync::watch;

use super::state::RunState;
use super::topic::Topic;
use crate::audit::ReceivedLedger;
use crate::error::Error;
use crate::units;
use crate::workload::{Acks, Workload};

/// Records taken at a time. They share one reading of the clock.
const RECORDS_AT_ONCE: usize = 1024;
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// With `acks=0`, what has not arrived after this much quiet is not coming.
const UNACKNOWLEDGED_QUIET: Duration = Duration::from_secs(2);

/// The `id`th consumer, at the start of its share of the partitions.
pub async fn connect(
    client: &Client,
    workload: &Workload,
    topic: &str,
    id: u32,
) -> client::Result<Consumer> {
    if let Some(group) = &workload.group {
        let builder = client.consumer().group(&group.name);
        let mut consumer = group.protocol.choose(builder).build()?;
        consumer.subscribe([topic])?;
        return Ok(consumer);
    }
    let partitions = (id as i32..workload.partitions as i32).step_by(workload.consumers as usize);
    let mut consumer = client.consumer().build()?;
    (consumer.assign(topic, partitions, Position::Earliest)).await?;
    Ok(consumer)
}

/// Waits until each member of a group has its share, so that forming it does not show as latency.
pub async fn settle(
    consumers: &mut [Consumer],
    workload: &Workload,
    timeout: Duration,
) -> Result<(), Error> {
    let began = Instant::now();
    while workload.group.is_some() {
        let shares = || consumers.iter().map(|it| it.assignment().len() as u32);
        let least = workload.partitions / workload.consumers;
        if shares().all(|share| share >= least) && shares().sum::<u32>() == workload.partitions {
            break;
        }
        if began.elapsed() >= timeout {
            return Err(Error::io("form the group")(
                std::io::ErrorKind::TimedOut.into(),
            ));
        }
        // Nothing has been produced yet, so all that can come is the group's refusal.
        for consumer in &mut *consumers {
            if let Ok(Err(error)) = tokio::time::timeout(Duration::ZERO, consumer.recv()).await {
                return Err(Error::client("join the group")(error));
            }
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

/// Reads until `finish` changes.
pub async fn consume(
    state: Arc<RunState>,
    mut consumer: Consumer,
    id: u32,
    ledger: Arc<Mutex<ReceivedLedger>>,
    mut finish: watch::Receiver<()>,
) -> Result<(), Error> {
    let mut records = Vec::with_capacity(RECORDS_AT_ONCE);
    let mut finished = pin!(finish.changed());
    loop {
        tokio::select! {
            biased;
            _ = &mut finished => break,
            result = consumer.recv_many(&mut records, RECORDS_AT_ONCE) => match result {
                Ok(_) => audit(&state, id, &records, &ledger),
                Err(error) if error.is_retriable() => tokio::time::sleep(POLL_INTERVAL).await,
                Err(error) => return Err(Error::consuming(error)),
            },
        }
        records.clear();
        // Prefetched records are always ready, and a paced producer may share this thread.
        tokio::task::yield_now().await;
    }
    consumer.mark_done();
    consumer
        .close()
        .await
        .map_err(Error::client("leave the group"))
}

fn audit(state: &RunState, id: u32, records: &[ConsumedRecord], ledger: &Mutex<ReceivedLedger>) {
    let now = state.clock.now();
    let measured = state.clock.measured();
    let mut stamps = Vec::with_capacity(records.len());
    for run in records.chunk_by(|one, next| one.partition() == next.partition()) {
        let partition = run[0].partition() as u32;
        // Checking every byte is the slow part, and a group's members do it side by side.
        let read = |it: &ConsumedRecord| state.payloads.read(partition, it.key(), it.value());
        stamps.extend(run.iter().map(read));
        let mut ledger = ledger.lock().expect("a panic ends the run");
        let mut meter = state.consumed.meter(id);
        for stamp in stamps.drain(..) {
            match stamp {
                Some(stamp) if ledger.handle_record(stamp) => {
                    meter.handle_completion(&measured, stamp.due_nanos, now);
                }
                Some(_) => {}
                None => ledger.handle_damaged(),
            }
        }
        let last_offset = run[run.len() - 1].offset();
        (state.consumed).advance(partition, last_offset.saturating_add(1));
    }
    state.consumed.add_records(records.len() as u64);
}

/// After the producers are done, waits until the consumers have read all there is to read.
///
/// That is up to the topic's end, so that a duplicate at the very end is seen. Acknowledged
/// records can lie beyond it while replicas catch up, so they are given `timeout` to appear.
pub async fn drain(state: &RunState, topic: &Topic, timeout: Duration) -> Result<(), Error> {
    let unread_below = |ends: &[i64]| -> u64 {
        let gaps = ends.iter().zip(state.consumed.offsets());
        gaps.map(|(end, read)| end.saturating_sub(read).max(0) as u64)
            .sum()
    };
    let acknowledged_ends: Vec<i64> = state.produced.offsets().collect();
    let mut read = state.consumed.records();
    let mut quiet_since = Instant::now();
    loop {
        let unread = unread_below(&topic.end_offsets().await?);
        if state.consumed.records() > read {
            read = state.consumed.records();
            quiet_since = Instant::now();
        }
        let (complete, patience) = match state.workload.acks {
            Acks::None => (read >= state.produced.records(), UNACKNOWLEDGED_QUIET),
            _ => (unread_below(&acknowledged_ends) == 0, timeout),
        };
        if unread == 0 && (complete || quiet_since.elapsed() >= patience) {
            return Ok(());
        }
        if unread > 0 && quiet_since.elapsed() >= timeout {
            return Err(Error::ReadingStalled {
                unread: units::count(unread),
                waited: units::span(timeout.as_secs_f64()),
            });
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
