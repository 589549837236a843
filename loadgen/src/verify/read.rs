//! The two readers: the live consumer at the end of the topic, and the read-back behind it.
//!
//! Only what has been read back is trimmed, so every record is read twice however long the run.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ringwake::client::{
    self, ConsumedRecord, Consumer, ErrorKind, OffsetQuery, OffsetReset, Position,
};
use tokio::time::{sleep, timeout};

use super::bank::auditor;
use super::state::{State, TOPIC};
use crate::error::Error;
use crate::payload::Stamp;
use crate::units;

const RECORDS_AT_ONCE: usize = 1024;
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Reads records as they appear, until it is dropped or fails.
pub async fn follow(state: &State) -> Result<(), Error> {
    let handle = |records: &[ConsumedRecord]| {
        let stamps = stamps(state, records);
        let mut history = state.history();
        for (record, stamp) in records.iter().zip(stamps) {
            history.handle_seen(record.partition() as u32, record.offset(), stamp);
        }
        Ok(())
    };
    follow_topic(state, TOPIC, state.plan.workload.partitions, handle).await
}

pub async fn follow_topic(
    state: &State,
    topic: &str,
    partitions: u32,
    handle: impl Fn(&[ConsumedRecord]) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut consumer = consumer(state)?;
    for partition in 0..partitions {
        start_at(&mut consumer, topic, partition as usize, 0).await?;
    }
    let mut records = Vec::new();
    loop {
        receive(&mut consumer, &mut records).await?;
        handle(&records)?;
    }
}

/// Whenever the backlog is half full, reads back its older half and deletes that.
pub async fn keep_trimming(state: &State) -> Result<(), Error> {
    while !state.enough.is_requested() {
        sleep(POLL_INTERVAL).await;
        if state.backlog_records() * 2 < state.plan.backlog_records {
            continue;
        }
        let mut cuts: Vec<i64> = {
            let history = state.history();
            let spans = history
                .read_back_ends()
                .into_iter()
                .zip(history.seen_ends());
            spans.map(|(start, end)| start.midpoint(end + 1)).collect()
        };
        if state.bank.is_some() {
            // An order has to stay until it is booked.
            let committed = auditor::committed_offsets(state).await?;
            (cuts.iter_mut().zip(committed)).for_each(|(cut, offset)| *cut = offset.min(*cut));
        }
        read_back(state, &cuts).await?;
        trim(state, TOPIC, &cuts).await?;
        (state.trimmed).fetch_max(cuts.iter().sum::<i64>() as u64, Relaxed);
    }
    Ok(())
}

/// Deletes the records below `cuts`, which is by partition.
pub async fn trim(state: &State, topic: &str, cuts: &[i64]) -> Result<(), Error> {
    while let Err(error) = (state.client.admin())
        .delete_records(topic, (0..).zip(cuts.iter().copied()))
        .await
    {
        if !error.is_retriable() {
            return Err(Error::client("trim records that were read back")(error));
        }
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

/// The high watermarks, by partition.
pub async fn end_offsets(state: &State) -> Result<Vec<i64>, Error> {
    let partitions = 0..state.plan.workload.partitions as i32;
    let listed = (state.client.admin())
        .list_offsets(TOPIC, partitions, OffsetQuery::Latest)
        .await
        .map_err(Error::client("find the end of the topic"))?;
    Ok(listed.iter().map(|end| end.offset.unwrap_or(0)).collect())
}

/// Takes the read-back up to `ends`. Each call fetches afresh, from whichever nodes lead by then.
pub async fn read_back(state: &State, ends: &[i64]) -> Result<(), Error> {
    let starts = state.history().read_back_ends();
    let handle = |records: &[ConsumedRecord]| {
        if let Some(bank) = &state.bank {
            let mut books = bank.books();
            (records.iter()).for_each(|it| books.handle_order(it.value().unwrap_or_default()));
        }
        let stamps = stamps(state, records);
        let mut history = state.history();
        for (record, stamp) in records.iter().zip(stamps) {
            history.handle_read_back(record.partition() as u32, record.offset(), stamp);
        }
        Ok(())
    };
    read_between(state, TOPIC, starts, ends, handle).await
}

/// Hands over the records from `positions` up to `ends`, which are by partition.
pub async fn read_between(
    state: &State,
    topic: &str,
    mut positions: Vec<i64>,
    ends: &[i64],
    handle: impl Fn(&[ConsumedRecord]) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut consumer = consumer(state)?;
    for (partition, (&position, &end)) in positions.iter().zip(ends).enumerate() {
        if position < end {
            start_at(&mut consumer, topic, partition, position).await?;
        }
    }
    let mut records = Vec::new();
    // An outage can come on top of the time allowed for recovery.
    let patience = 2 * state.plan.timeout;
    while let unread @ 1.. = count_between(&positions, ends) {
        let received = timeout(patience, receive(&mut consumer, &mut records)).await;
        received.map_err(|_| Error::ReadingStalled {
            unread: units::count(unread),
            waited: units::span(patience.as_secs_f64()),
        })??;
        for record in &records {
            let partition = record.partition() as usize;
            positions[partition] = record.offset() + 1;
            if positions[partition] >= ends[partition] {
                consumer.unassign(topic, record.partition());
            }
        }
        records.retain(|record| record.offset() < ends[record.partition() as usize]);
        handle(&records)?;
    }
    Ok(())
}

/// How many offsets lie from `positions` up to `ends`, over all partitions.
pub fn count_between(positions: &[i64], ends: &[i64]) -> u64 {
    let spans = positions.iter().zip(ends);
    spans
        .map(|(position, end)| (end - position).max(0) as u64)
        .sum()
}

fn consumer(state: &State) -> Result<Consumer, Error> {
    let builder = state.client.consumer().offset_reset(OffsetReset::Fail);
    let builder = builder.read_committed(state.bank.is_some());
    builder.build().map_err(Error::client("start a consumer"))
}

async fn start_at(
    consumer: &mut Consumer,
    topic: &str,
    partition: usize,
    offset: i64,
) -> Result<(), Error> {
    let (partitions, position) = ([partition as i32], Position::Offset(offset));
    while let Err(error) = consumer.assign(topic, partitions, position).await {
        pause_after(error, "start a consumer").await?;
    }
    Ok(())
}

/// Replaces the contents of `records`.
async fn receive(consumer: &mut Consumer, records: &mut Vec<ConsumedRecord>) -> Result<(), Error> {
    records.clear();
    while let Err(error) = consumer.recv_many(records, RECORDS_AT_ONCE).await {
        pause_after(error, "consume").await?;
    }
    Ok(())
}

/// Waits if the call is worth repeating. Whoever causes the faults notices an outage that lasts.
async fn pause_after(error: client::Error, action: &'static str) -> Result<(), Error> {
    match error.kind() {
        ErrorKind::CorruptRecord | ErrorKind::LogTruncated | ErrorKind::OffsetOutOfRange => {
            return Err(Error::LogDamaged(error));
        }
        _ if error.is_retriable() => sleep(POLL_INTERVAL).await,
        _ => return Err(Error::client(action)(error)),
    }
    Ok(())
}

fn stamps(state: &State, records: &[ConsumedRecord]) -> Vec<Option<Stamp>> {
    let read = |record: &ConsumedRecord| {
        (state.payloads).read(record.partition() as u32, record.key(), record.value())
    };
    records.iter().map(read).collect()
}
