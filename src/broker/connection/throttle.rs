//! Holds a connection to its quotas: times its requests, and does the waiting that its
//! [`Account`] asks for. One that has no quota reads no clock and touches nothing shared.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::time::{Duration, Instant};

use super::reader::Admission;
use crate::broker::session::Session;
use crate::broker::shard::Shard;
use crate::protocol::{QuotaKind, RequestHeader};
use crate::runtime;
use crate::security::quota::{Account, Client, MAX_HOLD, Overloaded, Traffic};

/// A waiting connection sees a changed quota this soon.
const RECHECK_INTERVAL: Duration = Duration::from_millis(250);
/// A muted connection is read again after this long, if only to find that its client has left.
const MAX_MUTE: Duration = Duration::from_secs(60);
/// Keeps a client that is turned away from coming straight back.
const REFUSAL_DELAY: Duration = Duration::from_secs(1);

/// It goes with its connection from shard to shard.
#[derive(Default)]
pub struct Throttle {
    /// `None` while the cluster has no quotas.
    subject: RefCell<Option<Box<Subject>>>,
    /// How long the open request has kept this shard busy, if a quota counts that.
    busy: Cell<Option<Duration>>,
    /// That of the last request, until the connection has sat it out.
    delay: Cell<Option<Delay>>,
}

#[derive(Default)]
struct Subject {
    user: String,
    client_id: String,
    /// Of the quotas that `account` follows.
    access_version: Option<u64>,
    account: Account,
}

impl Subject {
    fn refresh(&mut self, shard: &Shard) {
        let version = shard.cluster.access_version();
        if self.access_version.replace(version) != Some(version) {
            let client = Client {
                user: &self.user,
                id: &self.client_id,
            };
            let access = shard.cluster.access();
            (self.account).follow(&access, &shard.buckets, client, Instant::now());
        }
    }
}

impl Throttle {
    /// Whether this request has to be [`admit`](Self::admit)ted.
    pub(super) fn applies(&self, shard: &Shard, session: &Session, header: &RequestHeader) -> bool {
        let mut subject = self.subject.borrow_mut();
        if shard.cluster.access().quotas.is_empty() {
            *subject = None;
            return false;
        }
        let subject = subject.get_or_insert_default();
        let client_id = header.client_id.as_deref().unwrap_or_default();
        if subject.access_version.is_none() || subject.client_id != client_id {
            session.user().clone_into(&mut subject.user);
            client_id.clone_into(&mut subject.client_id);
            subject.access_version = None;
        }
        subject.refresh(shard);
        subject.account.is_limited()
    }

    /// Returns once it is the request's turn.
    pub(super) async fn admit(
        &self,
        shard: &Shard,
        traffic: Traffic,
        admission: &Admission,
    ) -> Result<(), Overloaded> {
        // Throttled clients must not take the memory that the others' requests need.
        let can_wait = !admission.is_overdrawn() && shard.memory.throttled.available() > 0;
        let _held = shard.memory.throttled.charge(admission.bytes());
        let admitted = self.account(|it| Some(it.admit(traffic, can_wait, Instant::now())));
        if let Some(Err(overloaded)) = admitted {
            if can_wait {
                runtime::sleep(REFUSAL_DELAY).await;
            }
            return Err(overloaded);
        }
        self.pause(shard, Account::turn).await;
        let time_limit = self.account(|it| it.limit(QuotaKind::RequestPercentage));
        self.busy.set(time_limit.map(|_| Duration::ZERO));
        Ok(())
    }

    pub(super) fn max_fetch_bytes(&self) -> i32 {
        self.account(|it| it.max_fetch_bytes()).unwrap_or(i32::MAX)
    }

    /// Counts the time that `work` takes against the open request.
    pub(super) fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = self.busy.get().map(|busy| (busy, Instant::now()));
        let output = work();
        self.busy
            .set(before.map(|(busy, start)| busy + start.elapsed()));
        output
    }

    /// Likewise the time that `work` runs, but not the time that it waits.
    pub(super) fn meter<F: Future>(
        &self,
        mut work: Pin<&mut F>,
    ) -> impl Future<Output = F::Output> {
        std::future::poll_fn(move |context| self.time(|| work.as_mut().poll(context)))
    }

    /// Closes the open request, and mutes the connection if it is over a quota.
    pub(super) fn settle(&self, reply_bytes: usize) -> Option<Delay> {
        let busy = self.busy.take().unwrap_or_default();
        self.account(|account| {
            let now = account.is_limited().then(Instant::now)?;
            account.settle(reply_bytes, busy, now);
            let length = account.due().filter(|&due| due > now)? - now;
            self.delay.set(Some(Delay { start: now, length }));
            self.delay()
        })
    }

    pub(super) fn delay(&self) -> Option<Delay> {
        self.delay.get()
    }

    /// Returns once the connection may be read again.
    pub async fn wait(&self, shard: &Shard) {
        if let Some(delay) = self.delay.take() {
            Box::pin(self.sit_out(shard, delay, MAX_MUTE)).await;
        }
    }

    /// Keeps a reply back for the first part of its delay, if there is memory for that.
    pub(super) async fn hold_reply(&self, shard: &Shard, delay: Delay, reply_bytes: usize) {
        let memory = &shard.memory;
        if memory.throttled.available() > 0 {
            let _held = [&memory.throttled, &memory.replies].map(|it| it.charge(reply_bytes));
            self.sit_out(shard, delay, MAX_HOLD).await;
        }
    }

    async fn sit_out(&self, shard: &Shard, delay: Delay, at_most: Duration) {
        let limit = delay.start + delay.length.min(at_most);
        self.pause(shard, |it| Some(it.due()?.min(limit))).await;
    }

    async fn pause(&self, shard: &Shard, end: impl Fn(&Account) -> Option<Instant>) {
        while let Some(end) = self.account(|account| end(account)) {
            let now = Instant::now();
            if end <= now {
                return;
            }
            runtime::sleep_until(end.min(now + RECHECK_INTERVAL)).await;
            if let Some(subject) = &mut *self.subject.borrow_mut() {
                subject.refresh(shard);
            }
        }
    }

    fn account<T>(&self, with: impl FnOnce(&mut Account) -> Option<T>) -> Option<T> {
        with(&mut self.subject.borrow_mut().as_mut()?.account)
    }
}

/// How long a client is to be silent after a request.
#[derive(Clone, Copy)]
pub(super) struct Delay {
    start: Instant,
    length: Duration,
}

impl Delay {
    /// Rounded up, so that it is never zero.
    pub fn millis(self) -> i32 {
        let millis = self.length.as_nanos().div_ceil(1_000_000);
        millis.try_into().unwrap_or(i32::MAX)
    }
}
