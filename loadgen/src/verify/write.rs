//! A producer's task: it writes to every partition in turn, and notes outcomes and pauses.
//!
//! A *pause* is a time in which a producer had a record waiting for a partition and got no
//! acknowledgement from it. So one stuck partition shows, and having nothing to send does not.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ringwake::client::{Delivery, Producer, Record};

use super::state::{State, TOPIC};
use crate::error::Error;
use crate::payload::Stamp;
use crate::runner::produce;

const TICK: Duration = Duration::from_millis(2);
const RECORDS_AT_ONCE: u64 = 256;
/// On top of the time allowed for recovery, so that no delivery times out in an outage.
const DELIVERY_MARGIN: Duration = Duration::from_secs(120);

struct Waiting {
    stamp: Stamp,
    sent_at: Instant,
    delivery: Delivery,
}

/// One partition's records in the order sent, which is also the order of their outcomes.
#[derive(Default)]
struct Lane {
    waiting: VecDeque<Waiting>,
    next_sequence: u64,
    acknowledged_at: Option<Instant>,
}

impl Lane {
    /// Notes an acknowledgement, and gives the pause that it ends.
    fn end_pause(&mut self, sent_at: Instant, received_at: Instant) -> Duration {
        let previous = self.acknowledged_at.replace(received_at);
        received_at.saturating_duration_since(previous.map_or(sent_at, |at| at.max(sent_at)))
    }
}

struct Writer<'a> {
    state: &'a State,
    producer: Producer,
    id: u32,
    lanes: Vec<Lane>,
    sent: u64,
    value: Vec<u8>,
    has_failed: bool,
}

/// Returns once there has been enough, and every record sent has its outcome.
pub async fn write(state: &State, id: u32) -> Result<(), Error> {
    let workload = &state.plan.workload;
    let timeout = state.plan.timeout + DELIVERY_MARGIN;
    let producer = produce::builder(&state.client, workload, timeout).build();
    let mut writer = Writer {
        state,
        producer: producer.map_err(Error::client("start a producer"))?,
        id,
        lanes: (0..workload.partitions).map(|_| Lane::default()).collect(),
        sent: 0,
        value: Vec::new(),
        has_failed: false,
    };
    while !state.enough.is_requested() {
        let due = writer.records_due();
        for _ in 0..due {
            writer.send().await?;
        }
        writer.collect();
        match due {
            RECORDS_AT_ONCE => tokio::task::yield_now().await,
            _ => tokio::time::sleep(TICK).await,
        }
    }
    writer.producer.flush().await;
    writer.collect();
    Ok(())
}

impl Writer<'_> {
    fn records_due(&self) -> u64 {
        let (state, workload) = (self.state, &self.state.plan.workload);
        let scheduled = workload.records_per_second.map_or(u64::MAX, |rate| {
            let own_rate = rate / f64::from(workload.producers);
            (state.started.elapsed().as_secs_f64() * own_rate).ceil() as u64
        });
        let room = (state.plan.backlog_records).saturating_sub(state.backlog_records());
        (scheduled.saturating_sub(self.sent))
            .min(room)
            .min(RECORDS_AT_ONCE)
    }

    async fn send(&mut self) -> Result<(), Error> {
        let (partition, key) = self.state.payloads.route(self.id, self.sent);
        let lane = &mut self.lanes[partition as usize];
        let stamp = Stamp {
            producer: self.id,
            partition,
            sequence: lane.next_sequence,
            due_nanos: 0,
        };
        self.state.payloads.write(stamp, key, &mut self.value);
        let record = Record::new(TOPIC).partition(partition as i32);
        let sending = self.producer.send(record.value(&self.value));
        lane.waiting.push_back(Waiting {
            stamp,
            delivery: sending.await.map_err(Error::client("produce"))?,
            sent_at: Instant::now(),
        });
        lane.next_sequence += 1;
        self.sent += 1;
        self.state.sent.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Accounts for every outcome that is known.
    fn collect(&mut self) {
        let mut settled_until = Instant::now();
        let mut pause = Duration::ZERO;
        let mut history = self.state.history();
        for lane in &mut self.lanes {
            while let Some(oldest) = lane.waiting.front() {
                match oldest.delivery.try_result() {
                    None => {
                        settled_until = settled_until.min(oldest.sent_at);
                        break;
                    }
                    Some(Ok(acknowledgement)) => {
                        history.handle_acknowledged(oldest.stamp, acknowledgement.offset);
                        pause =
                            pause.max(lane.end_pause(oldest.sent_at, acknowledgement.received_at));
                    }
                    Some(Err(error)) => {
                        history.handle_failed(self.id);
                        if !std::mem::replace(&mut self.has_failed, true) {
                            self.state.fail(Error::client("deliver a record")(error));
                        }
                    }
                }
                lane.waiting.pop_front();
            }
        }
        self.state.note_progress(self.id, settled_until, pause);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_time_spent_waiting_with_no_acknowledgement() {
        let start = Instant::now();
        let mut lane = Lane::default();
        let mut pause = |sent, received| {
            let at = |seconds| start + Duration::from_secs(seconds);
            lane.end_pause(at(sent), at(received)).as_secs()
        };
        assert_eq!(pause(0, 5), 5);
        assert_eq!(pause(1, 7), 2, "it queued behind the first");
        assert_eq!(pause(60, 61), 1, "nothing was waiting before it");
    }
}
