//! The ledger's two readers, which see only what is committed, and the waits for the workers.
//!
//! The second reading stays behind the live one, and only what it has passed is trimmed.

use std::time::{Duration, Instant};

use ringwake::client::ConsumedRecord;
use tokio::time::sleep;

use super::books::Reading;
use super::{Bank, GROUP, LEDGER};
use crate::closing;
use crate::error::Error;
use crate::units;
use crate::verify::health::not_recovered;
use crate::verify::read;
use crate::verify::state::{State, lock};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The second reading is one to two stretches behind.
const MAX_STRETCH_RECORDS: u64 = 100_000;

/// Reads entries as they are committed, until it is dropped or fails.
pub async fn follow(state: &State, bank: &Bank) -> Result<(), Error> {
    let handle = |records: &[ConsumedRecord]| take_in(&mut bank.books().live, records);
    read::follow_topic(state, LEDGER, bank.plan.ledger_partitions, handle).await
}

/// Whenever the live reading has done another stretch, reads the one before again and deletes it.
pub async fn keep_trimming(state: &State, bank: &Bank) -> Result<(), Error> {
    let stretch = MAX_STRETCH_RECORDS.min(state.plan.backlog_records);
    let mark = || {
        let live = &bank.books().live;
        (live.records, live.ends.clone())
    };
    let mut earlier = mark();
    while !state.enough.is_requested() {
        sleep(POLL_INTERVAL).await;
        if bank.books().live.records >= earlier.0 + stretch {
            let (_, cuts) = std::mem::replace(&mut earlier, mark());
            reread(state, bank, &cuts).await?;
            read::trim(state, LEDGER, &cuts).await?;
        }
    }
    Ok(())
}

/// How far the workers' group has committed, by the orders' partition.
pub async fn committed_offsets(state: &State) -> Result<Vec<i64>, Error> {
    let mut offsets = vec![0; state.plan.workload.partitions as usize];
    match state.client.admin().list_group_offsets(GROUP).await {
        Ok(listed) => {
            for commit in listed {
                if let Some(offset) = offsets.get_mut(commit.partition.partition() as usize) {
                    *offset = commit.offset;
                }
            }
        }
        // Every caller asks again, and until then takes it that nothing is committed.
        Err(error) if error.is_retriable() => {}
        Err(error) => return Err(Error::client("read the workers' offsets")(error)),
    }
    Ok(offsets)
}

/// Waits until every order that has been seen so far is in the ledger.
pub async fn await_bookings(state: &State, bank: &Bank) {
    let ends = state.history().seen_ends();
    let mut wait = Countdown::new(state, "order", "still to be booked");
    while !state.trouble.is_requested() {
        let unbooked = bank.books().live.count_unbooked(&ends);
        if wait.is_over(unbooked).await {
            break;
        }
    }
}

/// Waits until the workers have committed every order.
pub async fn await_offsets(state: &State, order_ends: &[i64]) -> Result<(), Error> {
    let mut wait = Countdown::new(state, "order", "beyond the workers' offsets");
    loop {
        let left = read::count_between(&committed_offsets(state).await?, order_ends);
        if wait.is_over(left).await {
            return Ok(());
        }
    }
}

/// With the workers gone, waits until the live reading is past everything that they wrote.
pub async fn close_ledger(state: &State, bank: &Bank) -> Result<(), Error> {
    closing::write(&state.client, LEDGER, bank.plan.ledger_partitions).await?;
    let mut wait = Countdown::new(
        state,
        "partition",
        "of the ledger behind an open transaction",
    );
    loop {
        let unclosed = bank.books().live.count_unclosed();
        if wait.is_over(unclosed).await {
            return Ok(());
        }
    }
}

/// Only once the live reading has stopped, and every order has been read back.
pub async fn conclude(state: &State, bank: &Bank, order_ends: &[i64]) -> Result<(), Error> {
    let ends = bank.books().live.ends.clone();
    reread(state, bank, &ends).await?;
    *lock(&bank.findings) = Some(bank.books().conclude(order_ends));
    Ok(())
}

async fn reread(state: &State, bank: &Bank, ends: &[i64]) -> Result<(), Error> {
    let starts = bank.books().reread.ends.clone();
    let handle = |records: &[ConsumedRecord]| take_in(&mut bank.books().reread, records);
    read::read_between(state, LEDGER, starts, ends, handle).await
}

fn take_in(reading: &mut Reading, records: &[ConsumedRecord]) -> Result<(), Error> {
    for record in records {
        if reading.is_full() {
            return Err(Error::BooksFull);
        }
        let value = record.value().unwrap_or_default();
        reading.handle_record(record.partition() as usize, record.offset(), value);
    }
    Ok(())
}

/// A wait for a count to reach 0. If it stops falling, the run fails but goes on to the audit.
struct Countdown<'a> {
    state: &'a State,
    noun: &'static str,
    plight: &'static str,
    least: u64,
    fell_at: Instant,
}

impl<'a> Countdown<'a> {
    fn new(state: &'a State, noun: &'static str, plight: &'static str) -> Self {
        Self {
            state,
            noun,
            plight,
            least: u64::MAX,
            fell_at: Instant::now(),
        }
    }

    /// Pauses before it says no.
    async fn is_over(&mut self, left: u64) -> bool {
        if left == 0 {
            return true;
        }
        if left < self.least {
            (self.least, self.fell_at) = (left, Instant::now());
        } else if self.fell_at.elapsed() > self.state.plan.timeout {
            let obstacle = format!("{} {}", units::counted(left, self.noun), self.plight);
            self.state.fail(not_recovered(self.state, obstacle));
            return true;
        }
        sleep(POLL_INTERVAL).await;
        false
    }
}
