//! The sender's part in transactions: it carries the machine's questions, and holds batches back.

use std::time::Instant;

use super::{Event, Sender};
use crate::client::producer::accumulator::Slot;
use crate::client::producer::queue::Identity;
use crate::client::producer::transaction::{Machine, Question};
use crate::client::{Result, TopicPartition, lock};

impl Sender {
    /// `None` for a producer without transactions, which takes no lock for it.
    pub(super) fn with_machine<T>(&self, act: impl FnOnce(&mut Machine) -> T) -> Option<T> {
        self.coordinators.as_ref()?;
        lock(&self.shared.state).transaction.as_deref_mut().map(act)
    }

    pub(super) fn steer_transaction(&mut self, now: Instant) {
        let Some(coordinators) = self.coordinators.clone() else {
            return;
        };
        if let Some(error) = self.with_machine(|machine| machine.doom()).flatten() {
            for slot in 0..self.lanes.len() {
                self.give_up(slot, None, |_| error.clone());
            }
        }
        let mut state = lock(&self.shared.state);
        let is_drained = state.accumulator.buffered_bytes == 0;
        let machine = state.transaction.as_mut();
        let question = machine.and_then(|machine| machine.poll_question(is_drained, now));
        drop(state);
        self.shared.transaction_moved.notify_waiters();
        let Some(question) = question else {
            // A transaction that never reached the coordinator may have ended just now.
            if self.with_machine(|machine| machine.is_finished()) == Some(true) && is_drained {
                self.shared.wake_sender.notify_one();
            }
            return;
        };
        let lanes = match &question {
            Question::AddPartitions(slots) => &slots[..],
            _ => &[],
        };
        let lanes = lanes.iter().map(|slot| &self.lanes[*slot]);
        let partitions = lanes.map(|lane| TopicPartition::new(lane.topic.clone(), lane.partition));
        let (partitions, identity) = (partitions.collect(), self.enrolment.identity);
        self.events.push(Box::pin(async move {
            Event::Coordinated(coordinators.ask(question, identity, partitions).await)
        }));
    }

    pub(super) fn handle_coordinated(&mut self, answer: Result<Option<Identity>>, now: Instant) {
        if let Err(error) = &answer {
            tracing::debug!(%error, "a coordinator did not do a step of a transaction");
        }
        // It comes only between transactions, when the queues are empty.
        if let Ok(Some(_)) = answer {
            (self.lanes.iter_mut()).for_each(|lane| lane.queue.start_again());
        }
        let handled = self.with_machine(|it| (it.handle_answer(answer, now), it.identity()));
        let (added, identity): (Vec<Slot>, _) = handled.unwrap_or_default();
        self.enrolment.identity = identity;
        for slot in added {
            self.schedule(slot, now);
        }
    }
}
