//! One coordinator, from the replay of its partition until this shard stops leading it.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::future::or;

use super::Hosted;
use super::log::{Deposed, LedLog};
use crate::broker::now_ms;
use crate::broker::shard::Shard;
use crate::coordination::{Active, Machine, Now, Release};
use crate::metadata::Image;
use crate::protocol::ErrorCode;
use crate::runtime::{self, ReplySender, Signal};

/// While the log is stalled, clients give up and ask again. Their old replies must not pile up.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

pub struct Seat<M: Machine> {
    log: LedLog,
    state: RefCell<State<M>>,
    /// What it has added to the shard's count.
    memory_bytes: Cell<usize>,
    changed: Signal,
}

enum State<M: Machine> {
    Loading,
    Active(Box<Active<M>>),
    /// Its log cannot be read. To serve part of it would be to forget commits.
    Broken,
    Deposed,
}

enum Stop {
    Deposed,
    Unreadable(String),
}

impl From<Deposed> for Stop {
    fn from(_: Deposed) -> Self {
        Self::Deposed
    }
}

impl<M: Hosted> Seat<M> {
    pub fn start(shard: &Rc<Shard>, log: LedLog) -> Rc<Self> {
        let seat = Rc::new(Self {
            log,
            state: RefCell::new(State::Loading),
            memory_bytes: Cell::new(0),
            changed: Signal::default(),
        });
        let (running, shard) = (seat.clone(), shard.clone());
        runtime::spawn(async move { running.run(&shard).await });
        seat
    }

    /// False if the seat is no longer this shard's.
    pub fn handle_image(self: &Rc<Self>, shard: &Rc<Shard>, image: &Arc<Image>) -> bool {
        if self.log.check_led(shard).is_err() {
            self.end(shard, State::Deposed);
            return false;
        }
        self.tell(shard, |machine, now| {
            machine.handle_image(image.clone(), &shard.cluster.settings(), now);
        });
        true
    }

    pub fn handle_request(
        self: &Rc<Self>,
        shard: &Rc<Shard>,
        request: M::Request,
        ticket: M::Ticket,
    ) {
        match self.admit(shard, &request) {
            Err(code) => ticket.send(Err(code)),
            Ok(()) => self.tell(shard, |machine, now| {
                let used = shard.coordinators.memory_bytes.get();
                machine.set_crowded(used > shard.memory.max_coordinator_bytes);
                machine.handle_request(request, ticket, now);
            }),
        }
    }

    /// Looks at the coordinator, if it is active. It may show writes that are not yet committed.
    pub fn inspect<T>(&self, look: impl FnOnce(&M) -> T) -> Option<T> {
        match &*self.state.borrow() {
            State::Active(active) => Some(look(active.machine())),
            _ => None,
        }
    }

    fn admit(&self, shard: &Shard, request: &M::Request) -> Result<(), ErrorCode> {
        let is_led = self.log.check_led(shard).is_ok();
        match &*self.state.borrow() {
            _ if !is_led => Err(ErrorCode::NOT_COORDINATOR),
            State::Deposed => Err(ErrorCode::NOT_COORDINATOR),
            State::Loading => Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
            State::Broken => Err(ErrorCode::COORDINATOR_NOT_AVAILABLE),
            State::Active(active) => {
                let is_stalled = M::needs_log(request) && !self.log.takes_writes(shard);
                match is_stalled || active.is_full() {
                    true => Err(ErrorCode::COORDINATOR_NOT_AVAILABLE),
                    false => Ok(()),
                }
            }
        }
    }

    async fn run(self: &Rc<Self>, shard: &Rc<Shard>) {
        let machine = match self.load(shard).await {
            Ok(machine) => machine,
            Err(Stop::Deposed) => return,
            Err(Stop::Unreadable(cause)) => {
                let (topic, index) = (M::TOPIC, self.log.index());
                tracing::error!("cannot coordinate partition {index} of {topic}: {cause}");
                return self.end(shard, State::Broken);
            }
        };
        let (image, settings) = (shard.cluster.image(), shard.cluster.settings());
        let active = Active::new(machine, image, &settings, now());
        self.state.replace(State::Active(Box::new(active)));
        self.drive(shard, |_| {});
        let Err(Deposed) = or(self.commit_rounds(shard), self.ring_alarms(shard)).await;
        self.end(shard, State::Deposed);
    }

    async fn load(&self, shard: &Shard) -> Result<M, Stop> {
        // The last leader may have acknowledged any of the log, and none of it may be shown before
        // it is sure to stay.
        self.log.settle(shard).await?;
        loop {
            // A tombstone or a marker that goes meanwhile may be that of a record already read.
            let purges = self.log.purges();
            let machine = self.replay(shard).await?;
            if self.log.purges() == purges {
                return Ok(machine);
            }
        }
    }

    async fn replay(&self, shard: &Shard) -> Result<M, Stop> {
        let mut machine = M::new(
            &shard.cluster.settings(),
            self.log.epoch(),
            fastrand::u64(..),
        );
        let mut offset = self.log.start();
        while offset < self.log.end() {
            let unreadable = |cause| Stop::Unreadable(format!("from offset {offset}, {cause}"));
            let read = self.log.read(shard, offset).await;
            self.log.check_led(shard)?;
            let batches = read.map_err(|error| unreadable(error.to_string()))?;
            for batch in &batches {
                machine.replay(batch).map_err(unreadable)?;
                runtime::yield_if_needed().await;
            }
            let last = batches
                .last()
                .ok_or_else(|| unreadable("its records are gone".into()))?;
            offset = last.header.end_offset();
        }
        self.log.check_led(shard)?;
        Ok(machine)
    }

    async fn commit_rounds(self: &Rc<Self>, shard: &Rc<Shard>) -> Result<Infallible, Deposed> {
        loop {
            let round = self.wait_for(Active::poll_round).await?;
            let commit = async {
                self.log.append(shard, round).await?;
                self.log.settle(shard).await
            };
            let mut commit = pin!(commit);
            while runtime::timeout_at(Instant::now() + SWEEP_INTERVAL, &mut commit)
                .await
                .transpose()?
                .is_none()
            {
                self.drive(shard, |active| {
                    active.forget_abandoned(ReplySender::is_closed)
                });
            }
            self.drive(shard, Active::handle_committed);
        }
    }

    async fn ring_alarms(self: &Rc<Self>, shard: &Rc<Shard>) -> Result<Infallible, Deposed> {
        loop {
            let due = self.wait_for(|it| it.machine().poll_timeout()).await?;
            let overtaken =
                self.wait_for(|it| it.machine().poll_timeout().filter(|&next| next < due));
            if runtime::timeout_at(due, overtaken).await.is_none() {
                self.tell(shard, M::handle_timeout);
                runtime::yield_if_needed().await;
            }
        }
    }

    async fn wait_for<T>(
        &self,
        mut look: impl FnMut(&mut Active<M>) -> Option<T>,
    ) -> Result<T, Deposed> {
        let found = || match &mut *self.state.borrow_mut() {
            State::Active(active) => look(active).map(Ok),
            _ => Some(Err(Deposed)),
        };
        self.changed.wait_for(found).await
    }

    fn tell(self: &Rc<Self>, shard: &Rc<Shard>, event: impl FnOnce(&mut M, Now)) {
        let now = now();
        self.drive(shard, |active| {
            active.tell(now, |machine| event(machine, now))
        });
    }

    /// Gives an active coordinator an event, and lets out what may then leave.
    fn drive(self: &Rc<Self>, shard: &Rc<Shard>, event: impl FnOnce(&mut Active<M>)) {
        let State::Active(active) = &mut *self.state.borrow_mut() else {
            return;
        };
        event(active);
        while let Some(release) = active.poll_release() {
            match release {
                Release::Reply(ticket, response) => ticket.send(Ok(response)),
                Release::Errand(errand) => {
                    runtime::spawn(self.clone().run_errand(shard.clone(), errand))
                }
            }
        }
        self.count_memory(shard, active.machine().memory_bytes());
        self.changed.notify();
    }

    async fn run_errand(self: Rc<Self>, shard: Rc<Shard>, errand: M::Errand) {
        let rest = M::run_errand(&shard, errand).await;
        self.tell(&shard, |machine, now| machine.handle_errand(rest, now));
    }

    fn end(&self, shard: &Shard, state: State<M>) {
        self.state.replace(state);
        self.count_memory(shard, 0);
        self.changed.notify();
    }

    fn count_memory(&self, shard: &Shard, bytes: usize) {
        let total = &shard.coordinators.memory_bytes;
        total.set(total.get() - self.memory_bytes.replace(bytes) + bytes);
    }
}

fn now() -> Now {
    Now {
        instant: Instant::now(),
        unix_ms: now_ms(),
    }
}
