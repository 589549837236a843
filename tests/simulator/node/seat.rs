//! Drives a real coordinator on the replica that leads its partition.

use std::collections::VecDeque;

use ringwake::internals::coordination::{Active, Machine, Now, Release};
use ringwake::internals::metadata::BrokerSettings;
use ringwake::internals::partition::Acks;
use ringwake::internals::protocol::{Batch, ErrorCode, LeaderEpoch};

use super::shard::Shard;
use crate::clients::Produce;
use crate::event::{Micros, ShardInput};
use crate::surroundings::Surroundings;

/// A coordinator as the simulator runs it.
pub trait Simulated: Machine {
    fn seat(shard: &mut Shard) -> &mut Option<Seat<Self>>;

    /// A reply leaves the leader of `epoch`.
    fn deliver(
        ticket: Self::Ticket,
        response: Self::Response,
        epoch: LeaderEpoch,
        around: &mut Surroundings,
    );

    /// The host of the coordinator of `epoch` sets out on an errand.
    fn start(
        errand: Self::Errand,
        epoch: LeaderEpoch,
        shard: &mut Shard,
        around: &mut Surroundings,
    );
}

pub struct Seat<M: Machine> {
    partition: usize,
    pub epoch: LeaderEpoch,
    /// `None` until all of the log is committed and replayed.
    active: Option<Active<M>>,
    /// What is left to append of the round that is being committed, if there is one.
    round: Option<VecDeque<Batch>>,
    image_version: u64,
    alarm: Option<Micros>,
}

impl Shard {
    /// The epoch of the coordinator that will take this request, or why none will.
    pub fn admit<M: Simulated>(&mut self, request: &M::Request) -> Result<LeaderEpoch, ErrorCode> {
        let seat = M::seat(self).as_ref().ok_or(ErrorCode::NOT_COORDINATOR)?;
        let (partition, epoch) = (seat.partition, seat.epoch);
        if seat.active.is_none() {
            Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)
        } else if M::needs_log(request) && !self.takes_writes(partition) {
            Err(ErrorCode::COORDINATOR_NOT_AVAILABLE)
        } else {
            Ok(epoch)
        }
    }

    /// The request must have been admitted.
    pub fn coordinate<M: Simulated>(
        &mut self,
        request: M::Request,
        ticket: M::Ticket,
        around: &mut Surroundings,
    ) {
        let epoch = M::seat(self).as_ref().expect("it was admitted").epoch;
        self.tell_seat::<M>(epoch, around, |it, now| {
            it.handle_request(request, ticket, now)
        });
    }

    /// Gives an event to the coordinator of `epoch`, if that is still here.
    pub fn tell_seat<M: Simulated>(
        &mut self,
        epoch: LeaderEpoch,
        around: &mut Surroundings,
        event: impl FnOnce(&mut M, Now),
    ) {
        let (node, now) = (self.node, around.clock(self.node));
        let Some(seat) = M::seat(self).as_mut().filter(|it| it.epoch == epoch) else {
            return;
        };
        let active = seat.active.as_mut().expect("it is loaded");
        active.tell(now, |machine| event(machine, now));
        if around.one_in(around.scenario.spike_odds / 2) {
            around.tempt_fate(node, seat.partition);
        }
    }

    /// Brings the coordinator up to date with its replica, after any event.
    pub(super) fn attend_seat<M: Simulated>(&mut self, around: &mut Surroundings) {
        let Some(partition) = around.scenario.place_of(M::TOPIC) else {
            return;
        };
        let held = M::seat(self).take();
        let Some(epoch) = self.replicas[partition].leader().map(|it| it.epoch()) else {
            return;
        };
        let mut seat = held.filter(|it| it.epoch == epoch).unwrap_or(Seat {
            partition,
            epoch,
            active: None,
            round: None,
            image_version: 0,
            alarm: None,
        });
        let log = &self.replicas[partition].log;
        let is_readable = || log.read(&log.entries).len() == log.entries.len();
        if seat.active.is_none() && self.is_settled(partition) && is_readable() {
            seat.active = Some(self.load(partition, epoch, around));
        }
        self.run_seat(&mut seat, around);
        *M::seat(self) = Some(seat);
    }

    fn load<M: Machine>(
        &self,
        partition: usize,
        epoch: LeaderEpoch,
        around: &mut Surroundings,
    ) -> Active<M> {
        around.audit.count("coordinator loads");
        let image = self.image.clone().expect("it leads");
        let settings = BrokerSettings::resolve(&around.scenario.settings, &image);
        let mut machine = M::new(&settings, epoch, around.random.u64(..));
        for entry in &self.replicas[partition].log.entries {
            entry.check_intact("replayed");
            let batch = Batch {
                header: entry.header,
                body: around.bodies[entry.content as usize].clone(),
            };
            machine.replay(&batch).expect("a coordinator wrote it");
        }
        Active::new(machine, image, &settings, around.clock(self.node))
    }

    fn run_seat<M: Simulated>(&mut self, seat: &mut Seat<M>, around: &mut Surroundings) {
        let (Some(active), now) = (&mut seat.active, around.clock(self.node)) else {
            return;
        };
        let image = self.image.clone().expect("it leads");
        if std::mem::replace(&mut seat.image_version, image.version()) != image.version() {
            let settings = BrokerSettings::resolve(&around.scenario.settings, &image);
            active.tell(now, |machine| machine.handle_image(image, &settings, now));
        }
        if seat.alarm.take_if(|at| *at <= around.time).is_some() {
            active.tell(now, |machine| machine.handle_timeout(now));
            let due = active.machine().poll_timeout();
            assert!(due.is_none_or(|due| due > now.instant), "a busy loop");
        }
        let is_committed = |round: &mut VecDeque<_>| round.is_empty();
        if self.is_settled(seat.partition) && seat.round.take_if(is_committed).is_some() {
            active.handle_committed();
        }
        if let Some(round) = active.poll_round() {
            seat.round = Some(round.into());
        }
        while self.takes_writes(seat.partition)
            && let Some(batch) = seat.round.as_mut().and_then(VecDeque::pop_front)
        {
            let request = Produce::from_broker(seat.partition, batch, around);
            self.produce(request, around);
        }
        while let Some(release) = active.poll_release() {
            match release {
                Release::Reply(ticket, response) => {
                    M::deliver(ticket, response, seat.epoch, around)
                }
                Release::Errand(errand) => M::start(errand, seat.epoch, self, around),
            }
        }
        if let Some(at) = around.advance_alarm(&mut seat.alarm, active.machine().poll_timeout()) {
            around.tell_shard(self.node, at - around.time, ShardInput::SeatAlarm);
        }
    }

    fn is_settled(&self, partition: usize) -> bool {
        let log = &self.replicas[partition].log;
        log.history.high_watermark >= log.end
    }

    fn takes_writes(&self, partition: usize) -> bool {
        let leader = self.replicas[partition].leader();
        leader.is_some_and(|leader| leader.check_append(Acks::All).is_ok())
    }
}
