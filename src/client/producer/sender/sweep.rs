//! The periodic look for what will not end by itself: silent brokers and batches out of time.

use std::time::{Duration, Instant};

use super::Sender;
use crate::client::cluster::STALL;
use crate::client::delay::LONG_DELAY;
use crate::client::producer::accumulator::Slot;
use crate::client::{Error, ErrorKind, lock};

pub const INTERVAL: Duration = Duration::from_millis(100);

impl Sender {
    pub(super) fn sweep(&mut self, now: Instant) {
        let is_silent = |since: Instant| now >= since + STALL;
        let waits = self
            .brokers
            .values()
            .filter(|broker| broker.link.throttled_until(now).is_none())
            .flat_map(|broker| [broker.silent_since, broker.link.dialling_since()]);
        if waits.flatten().any(is_silent) {
            self.refresher.want();
        }
        let timeout = self.shared.settings.delivery_timeout;
        let opened_at: Vec<_> = (lock(&self.shared.state).accumulator.partitions.iter())
            .map(|partition| Some(partition.batches.front()?.ledger.opened_at))
            .collect();
        for (slot, opened_at) in opened_at.into_iter().enumerate().take(self.lanes.len()) {
            let lane = &self.lanes[slot];
            let Some(deadline) = lane
                .queue
                .oldest_deadline()
                .or(opened_at.map(|at| at + timeout))
            else {
                continue;
            };
            if now + timeout >= deadline + LONG_DELAY {
                self.tell_of_delay(slot, now);
            }
            if lane.leader.node.is_none() {
                self.seek_leader(slot);
            }
            let lane = &self.lanes[slot];
            if let Some(channel) = lane.queue.in_flight_on() {
                // Waiting out the request timeout would hold up a partition that has moved on.
                let moved = lane
                    .leader
                    .node
                    .is_some_and(|leader| leader != channel.node);
                let broker = self.brokers.entry(channel.node).or_default();
                if (moved || deadline <= now) && broker.silent_since.is_some_and(is_silent) {
                    let message = format!("broker {} has stopped answering", channel.node);
                    broker
                        .link
                        .hang_up(Error::new(ErrorKind::Connection, message));
                }
            } else if deadline <= now {
                let obstacle = self.obstacle(slot, now);
                self.give_up(slot, Some(now), |last| {
                    let what = format!("not delivered within {timeout:?}");
                    Error::timed_out(what, obstacle.as_ref().or(last))
                });
                self.schedule(slot, now);
            }
        }
        let is_busy = lock(&self.shared.state).accumulator.buffered_bytes > 0;
        self.sweep_at = is_busy.then(|| now + INTERVAL);
        // The producer may have finished just now.
        self.shared.wake_sender.notify_one();
    }

    /// Fails the partition's batches that are due by `due_by`, or all of them.
    pub(super) fn give_up(
        &mut self,
        slot: Slot,
        due_by: Option<Instant>,
        error: impl Fn(Option<&Error>) -> Error,
    ) {
        let is_due = |deadline| due_by.is_none_or(|due_by| deadline <= due_by);
        self.lanes[slot].queue.expire(is_due, &error);
        self.report_outcomes(slot);
        while self.lanes[slot].queue.is_empty() {
            let timeout = self.shared.settings.delivery_timeout;
            let unsent = lock(&self.shared.state).accumulator.partitions[slot]
                .batches
                .pop_front_if(|batch| is_due(batch.ledger.opened_at + timeout));
            let Some(unsent) = unsent else { break };
            self.finish(slot, &unsent.ledger, Err(error(None)));
        }
    }

    /// A batch that only stands in a line that moves has nothing to tell.
    fn tell_of_delay(&self, slot: Slot, now: Instant) {
        let Some(hear) = self.shared.cluster.settings.watcher.0 else {
            return;
        };
        let lane = &self.lanes[slot];
        let silence = || {
            let node = lane.leader.node?;
            let since = self.brokers.get(&node)?.silent_since?;
            let what = format!("broker {node} has not acknowledged the records");
            (now >= since + LONG_DELAY).then(|| Error::timed_out(what, None))
        };
        let refusal = || lane.queue.oldest_error().cloned();
        if let Some(cause) = self.obstacle(slot, now).or_else(refusal).or_else(silence) {
            hear(&cause.in_partition(&lane.topic, lane.partition));
        }
    }

    /// What keeps the partition's batches from being sent at all.
    fn obstacle(&self, slot: Slot, now: Instant) -> Option<Error> {
        let lane = &self.lanes[slot];
        let Some(node) = lane.leader.node else {
            return Some(match self.shared.cluster.view().route(&lane.topic) {
                Ok(route) if route.leader(lane.partition).is_some() => Error::no_leader(),
                Ok(route) => {
                    Error::unknown_partition(&lane.topic, lane.partition, route.leaders.len())
                }
                Err(error) => error,
            });
        };
        let link = self.brokers.get(&node).map(|broker| &broker.link);
        if link.is_some_and(|link| link.throttled_until(now).is_some()) {
            return Some(Error::throttled(node));
        }
        let unreachable = link.and_then(|link| link.last_error());
        unreachable.cloned().or_else(|| self.enrolment.obstacle())
    }
}
