//! One producer's records that await their outcome.
//!
//! Only a producer at its limit of records in flight waits on a delivery. Each knows when its reply
//! was read, so collecting them now and then measures the same as a wake-up for every one would.

use std::collections::VecDeque;

use ringwake::client::Delivery;

use super::state::RunState;
use crate::audit::SentLedger;
use crate::error::Error;

/// One stream's records in the order sent, which is also the order of their outcomes.
#[derive(Default)]
struct Lane {
    front_sequence: u64,
    /// With the time each was due.
    waiting: VecDeque<(Delivery, u64)>,
}

pub struct Deliveries {
    producer: u32,
    /// By partition.
    lanes: Vec<Lane>,
    /// The partitions whose lanes are not empty.
    busy: Vec<u32>,
    waiting_records: u64,
    pub ledger: SentLedger,
    pub first_failure: Option<String>,
}

impl Deliveries {
    pub fn new(state: &RunState, producer: u32) -> Self {
        let partitions = 0..state.workload.partitions;
        Self {
            producer,
            lanes: partitions.map(|_| Lane::default()).collect(),
            busy: Vec::new(),
            waiting_records: 0,
            ledger: SentLedger::new(&state.workload, producer),
            first_failure: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.busy.is_empty()
    }

    pub fn waiting_records(&self) -> u64 {
        self.waiting_records
    }

    /// Waits until the partition that has been busy longest has an outcome to collect.
    pub async fn wait_for_one(&mut self) {
        let lane = (self.busy.first()).map(|&partition| &mut self.lanes[partition as usize]);
        if let Some((delivery, _)) = lane.and_then(|lane| lane.waiting.front_mut()) {
            // The outcome stays in the delivery, for `collect`.
            let _ = delivery.await;
        }
    }

    pub fn next_sequence(&self, partition: u32) -> u64 {
        let lane = &self.lanes[partition as usize];
        lane.front_sequence + lane.waiting.len() as u64
    }

    pub fn push(&mut self, partition: u32, delivery: Delivery, due_nanos: u64) {
        let lane = &mut self.lanes[partition as usize];
        if lane.waiting.is_empty() {
            self.busy.push(partition);
        }
        lane.waiting.push_back((delivery, due_nanos));
        self.waiting_records += 1;
    }

    /// Accounts for every outcome that is known. An outage is counted; a refusal, which would
    /// only repeat, ends the run.
    pub fn collect(&mut self, state: &RunState) -> Result<(), Error> {
        let measured = state.clock.measured();
        let mut meter = state.produced.meter(self.producer);
        let mut delivered = 0;
        for &partition in &self.busy {
            let lane = &mut self.lanes[partition as usize];
            let mut last_offset = None;
            while let Some((delivery, due_nanos)) = lane.waiting.front() {
                match delivery.try_result() {
                    None => break,
                    Some(Ok(acknowledgement)) => {
                        let done_nanos = state.clock.at(acknowledgement.received_at);
                        meter.handle_completion(&measured, *due_nanos, done_nanos);
                        self.ledger.handle_delivered(partition, lane.front_sequence);
                        last_offset = last_offset.max(acknowledgement.offset);
                        delivered += 1;
                    }
                    Some(Err(error)) if error.is_retriable() => {
                        self.ledger.handle_failed();
                        self.first_failure.get_or_insert_with(|| error.to_string());
                    }
                    Some(Err(error)) => return Err(Error::client("produce")(error)),
                }
                lane.waiting.pop_front();
                lane.front_sequence += 1;
                self.waiting_records -= 1;
            }
            if let Some(offset) = last_offset {
                state.produced.advance(partition, offset.saturating_add(1));
            }
        }
        state.produced.add_records(delivered);
        (self.busy).retain(|&partition| !self.lanes[partition as usize].waiting.is_empty());
        Ok(())
    }
}
