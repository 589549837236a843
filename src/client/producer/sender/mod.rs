//! The producer's task: it moves batches from the accumulator to their leaders, and outcomes back.
//!
//! Whatever happens to a partition ends in [`Sender::schedule`], which puts it in its broker's
//! line, sets a timer or leaves it for the next event. So the work done is in proportion to the
//! batches, not the partitions, but for a sweep ten times a second while anything is buffered.

mod dispatch;
mod enrolment;
mod linger;
mod refusals;
mod sweep;
mod transacting;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::watch;

use self::enrolment::Enrolment;
use self::linger::Linger;
use super::accumulator::{Ledger, Slot};
use super::delivery::Receipt;
use super::queue::{Channel, Identity, Next, Queue};
use super::request::Passenger;
use super::transaction::Coordinators;
use super::{BatchReport, Shared};
use crate::client::cluster::{Leader, Link, Refresher, View};
use crate::client::connection::Connection;
use crate::client::{Error, ErrorKind, Result, lock};
use crate::protocol::batch::OutgoingBatch;
use crate::protocol::messages::produce::ProduceResponse;
use crate::protocol::{NodeId, TopicId};

pub struct Sender {
    shared: Arc<Shared>,
    /// By slot.
    lanes: Vec<Lane>,
    brokers: BTreeMap<NodeId, Broker>,
    timers: BinaryHeap<Reverse<(Instant, Slot)>>,
    linger: Linger,
    events: FuturesUnordered<BoxFuture<'static, Event>>,
    view: watch::Receiver<View>,
    refresher: Refresher,
    enrolment: Enrolment,
    /// Only with transactions.
    coordinators: Option<Arc<Coordinators>>,
    /// Set while anything is buffered.
    sweep_at: Option<Instant>,
    _alive: watch::Sender<()>,
}

/// The sender's side of a partition.
struct Lane {
    topic: Arc<str>,
    partition: i32,
    topic_id: TopicId,
    leader: Leader,
    queue: Queue<Sealed>,
    /// The broker in whose line it stands.
    in_line_at: Option<NodeId>,
    timer: Option<Instant>,
}

struct Sealed {
    batch: OutgoingBatch,
    ledger: Ledger,
}

#[derive(Default)]
struct Broker {
    link: Link,
    /// Partitions with a batch to send.
    line: VecDeque<Slot>,
    in_flight: usize,
    /// When it last answered, or was last given work while it had none.
    silent_since: Option<Instant>,
}

enum Event {
    Dialled(NodeId, Result<Connection>),
    Answered {
        node: NodeId,
        version: i16,
        passengers: Vec<Passenger>,
        /// No response with `Acks::None`.
        reply: Result<(Option<ProduceResponse>, Instant)>,
    },
    Identified(Result<Identity>),
    Coordinated(Result<Option<Identity>>),
    Refreshed,
}

impl Sender {
    pub fn new(
        shared: Arc<Shared>,
        coordinators: Option<Arc<Coordinators>>,
        alive: watch::Sender<()>,
    ) -> Self {
        let cluster = &shared.cluster;
        Self {
            lanes: Vec::new(),
            brokers: BTreeMap::new(),
            timers: BinaryHeap::new(),
            linger: Linger::new(shared.settings.linger),
            events: FuturesUnordered::new(),
            view: cluster.watch(),
            refresher: Refresher::new(cluster.clone()),
            enrolment: Enrolment::default(),
            coordinators,
            sweep_at: None,
            _alive: alive,
            shared,
        }
    }

    pub async fn run(mut self) {
        let shared = self.shared.clone();
        let mut alarm = std::pin::pin!(tokio::time::sleep_until(Instant::now().into()));
        loop {
            let now = Instant::now();
            if self.take_in_changes(now).is_break() {
                return;
            }
            self.fire_timers(now);
            self.steer_transaction(now);
            let topics = || lock(&shared.state).accumulator.topic_names();
            if let Some(refresh) = self.refresher.poll(now, topics) {
                self.events.push(refresh.map(|()| Event::Refreshed).boxed());
            }
            if self.dispatch(now) {
                // Lets the connections write before more is compressed.
                tokio::task::yield_now().await;
            } else {
                let wake_at = self.wake_at(now);
                if let Some(wake_at) = wake_at.filter(|at| *at != alarm.deadline().into_std()) {
                    alarm.as_mut().reset(wake_at.into());
                }
                tokio::select! {
                    biased;
                    Ok(()) = self.view.changed() => self.view.mark_changed(),
                    Some(event) = self.events.next() => self.handle(event),
                    () = shared.wake_sender.notified() => {}
                    () = &mut alarm, if wake_at.is_some() => {}
                }
            }
            while let Some(Some(event)) = self.events.next().now_or_never() {
                self.handle(event);
            }
        }
    }

    /// Looks at what `send` and the metadata have done. Breaks when the producer is finished.
    fn take_in_changes(&mut self, now: Instant) -> ControlFlow<()> {
        let settings = &self.shared.settings;
        let mut state = lock(&self.shared.state);
        if state.closed
            && state.accumulator.buffered_bytes == 0
            && (state.transaction.as_ref()).is_none_or(|it| it.is_finished())
        {
            return ControlFlow::Break(());
        }
        let added = &state.accumulator.partitions[self.lanes.len()..];
        let reroute = !added.is_empty() || self.view.has_changed().unwrap_or(false);
        self.lanes.extend(added.iter().map(|partition| {
            Lane {
                topic: partition.topic.clone(),
                partition: partition.index,
                topic_id: TopicId::NONE,
                leader: Leader::UNKNOWN,
                queue: Queue::new(settings.max_in_flight, settings.is_idempotent())
                    .in_transactions(self.coordinators.is_some()),
                in_line_at: None,
                timer: None,
            }
        }));
        let changed = std::mem::take(&mut state.accumulator.changed);
        drop(state);
        if reroute {
            self.reroute(now);
        }
        if !changed.is_empty() {
            self.sweep_at.get_or_insert(now + sweep::INTERVAL);
        }
        for slot in changed {
            self.schedule(slot, now);
        }
        ControlFlow::Continue(())
    }

    fn reroute(&mut self, now: Instant) {
        let mut moved = Vec::new();
        let view = self.view.borrow_and_update();
        let mut state = lock(&self.shared.state);
        for (slot, lane) in self.lanes.iter_mut().enumerate() {
            let route = view.route(&lane.topic).ok();
            if let Some(route) = route.as_ref().filter(|_| lane.partition == 0) {
                (state.accumulator).set_partition_count(&lane.topic, route.leaders.len());
            }
            let target = route.and_then(|route| Some((route.id, route.leader(lane.partition)?)));
            let target = target.unwrap_or((lane.topic_id, Leader::UNKNOWN));
            state.accumulator.partitions[slot].has_leader = target.1.node.is_some();
            if target != (lane.topic_id, lane.leader) {
                (lane.topic_id, lane.leader) = target;
                lane.queue.leader_changed();
                moved.push(slot);
            }
        }
        drop((state, view));
        for slot in moved {
            self.schedule(slot, now);
        }
    }

    fn schedule(&mut self, slot: Slot, now: Instant) {
        let Some((node, _)) = self.readiness(slot, now) else {
            return;
        };
        if self.lanes[slot].in_line_at.replace(node) != Some(node) {
            self.brokers.entry(node).or_default().line.push_back(slot);
        }
    }

    /// The leader and the size of the partition's next batch, if that can go now. If only time
    /// stands in the way, this sets a timer.
    fn readiness(&mut self, slot: Slot, now: Instant) -> Option<(NodeId, usize)> {
        let lane = &self.lanes[slot];
        let waiting = {
            let state = lock(&self.shared.state);
            let oldest = state.accumulator.partitions[slot].batches.front();
            oldest.map(|batch| {
                (
                    batch.builder.size(),
                    batch.lingers(),
                    batch.ledger.opened_at,
                )
            })
        };
        if waiting.is_none() && lane.queue.held().is_none() {
            return None;
        }
        let Some(node) = lane.leader.node else {
            self.seek_leader(slot);
            return None;
        };
        if self.with_machine(|machine| machine.admit(slot)) == Some(false) {
            return None;
        }
        let lane = &mut self.lanes[slot];
        if !lane.queue.adopt(self.enrolment.identity) {
            self.ask_for_identity();
            return None;
        }
        let serial = self
            .brokers
            .get(&node)
            .map_or(0, |broker| broker.link.serial());
        let ready_at = match lane.queue.next(Channel { node, serial }, now) {
            Next::Nothing => return None,
            Next::Held => return Some((node, lane.queue.held()?.batch.size())),
            Next::NothingUntil(retry_at) => retry_at,
            Next::New => {
                let (size, lingers, opened_at) = waiting?;
                let wait = lingers.then(|| self.linger.wait(slot, opened_at, now));
                match wait.flatten() {
                    Some(ready_at) => ready_at,
                    None => return Some((node, size)),
                }
            }
        };
        if lane.timer.is_none_or(|timer| ready_at < timer) {
            lane.timer = Some(ready_at);
            self.timers.push(Reverse((ready_at, slot)));
        }
        None
    }

    fn seek_leader(&mut self, slot: Slot) {
        if self.shared.settings.auto_create_topics {
            self.refresher.want_created(&self.lanes[slot].topic);
        } else {
            self.refresher.want();
        }
    }

    fn fire_timers(&mut self, now: Instant) {
        while let Some(&Reverse((at, slot))) = self.timers.peek().filter(|timer| timer.0.0 <= now) {
            self.timers.pop();
            if self.lanes[slot]
                .timer
                .take_if(|timer| *timer == at)
                .is_some()
            {
                self.schedule(slot, now);
            }
        }
        for slot in self.linger.release(now) {
            self.schedule(slot, now);
        }
        if self.sweep_at.is_some_and(|at| at <= now) {
            self.sweep(now);
        }
    }

    fn wake_at(&self, now: Instant) -> Option<Instant> {
        let waiting = self
            .brokers
            .values()
            .filter(|broker| !broker.line.is_empty());
        let redials = waiting.filter_map(|broker| broker.link.resting_until(now));
        let timer = self.timers.peek().map(|timer| timer.0.0);
        let question = self.with_machine(|machine| machine.retry_at()).flatten();
        let others = [timer, question, self.sweep_at, self.refresher.due_at()];
        redials
            .filter(|at| *at > now)
            .chain(others.into_iter().flatten())
            .min()
    }

    fn handle(&mut self, event: Event) {
        let now = Instant::now();
        match event {
            Event::Dialled(node, outcome) => {
                if outcome.is_err() {
                    self.refresher.want();
                }
                let link = &mut self.brokers.entry(node).or_default().link;
                if let Some(refusal) = link.dialled(outcome, now) {
                    self.give_up_on_broker(node, &refusal, now);
                }
            }
            Event::Answered {
                node,
                version,
                passengers,
                reply,
            } => {
                self.handle_reply(node, version, passengers, reply, now);
            }
            Event::Identified(outcome) => self.handle_identity(outcome, now),
            Event::Coordinated(answer) => self.handle_coordinated(answer, now),
            Event::Refreshed => {
                self.refresher.finish(now);
                self.give_up_on_forbidden_topics(now);
            }
        }
    }

    fn report_outcomes(&mut self, slot: Slot) {
        while let Some((sealed, outcome)) = self.lanes[slot].queue.poll_outcome() {
            drop(sealed.batch);
            self.finish(slot, &sealed.ledger, outcome);
        }
    }

    fn finish(&self, slot: Slot, ledger: &Ledger, outcome: Result<Receipt>) {
        let Lane {
            topic, partition, ..
        } = &self.lanes[slot];
        let outcome = outcome.map_err(|error| error.in_partition(topic, *partition));
        let mut state = lock(&self.shared.state);
        state.accumulator.buffered_bytes -= ledger.charged_bytes;
        if let (Err(error), true) = (&outcome, state.closed) {
            state
                .failure_since_closed
                .get_or_insert_with(|| error.clone());
        }
        if let (Err(error), Some(machine)) = (&outcome, &mut state.transaction) {
            machine.fail(error.clone());
        }
        let someone_waits = state.in_line > 0;
        drop(state);
        if someone_waits {
            self.shared.room_freed.notify_one();
        }
        if let Some(observer) = &self.shared.settings.on_batch {
            (observer.0)(&BatchReport {
                topic,
                partition: *partition,
                record_count: ledger.record_count as usize,
                result: outcome.as_ref().map(|receipt| receipt.base_offset),
            });
        }
        ledger.promise.keep(outcome);
    }
}

/// Also when the runtime shuts down or a callback panics, nobody is left waiting.
impl Drop for Sender {
    fn drop(&mut self) {
        self.shared.close();
        let mut state = lock(&self.shared.state);
        let error = Error::new(ErrorKind::Closed, "the producer's task has stopped");
        if let Some(machine) = &mut state.transaction {
            machine.die(error.clone());
        }
        if std::mem::take(&mut state.accumulator.buffered_bytes) > 0 {
            state
                .failure_since_closed
                .get_or_insert(error.written_perhaps(true));
        }
        let partitions = state.accumulator.partitions.iter_mut();
        let unsent: Vec<_> = partitions
            .flat_map(|partition| partition.batches.drain(..))
            .collect();
        drop(state);
        drop(unsent);
        self.shared.transaction_moved.notify_waiters();
    }
}
