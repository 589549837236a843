//! One core's part of the node, and how shards hand each other work.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::ailments::Ailments;
use super::calls::Calls;
use super::cleaning::{self, Cleaning};
use super::cluster::Cluster;
use super::coordinator::Coordinators;
use super::departures::Departures;
use super::drives::{self, Drives};
use super::listener::Connections;
use super::memory::Memory;
use super::metrics::Recorder;
use super::now_ms;
use super::read_pace::ReadPace;
use super::repair::Repairs;
use super::replicas::Replicas;
use super::replication::Replication;
use super::scrub;
use crate::peer::Credentials;
use crate::runtime::{self, LogLimit, Priority, Receiver, ReplyReceiver, Sender, ShardId, Signal};
use crate::security::quota::Buckets;
use crate::storage::Stores;
use crate::storage::disk::DirectDisk;

pub type Store = crate::storage::Store<DirectDisk>;

/// Something for a shard to do. It must not take long.
pub type Task = Box<dyn FnOnce(&Rc<Shard>) + Send>;

const TICK: Duration = Duration::from_secs(1);
const MAX_TICKS_BETWEEN_EXPIRIES: i64 = 60;
/// When producers outgrow their memory they expire this soon, which is still well after a client
/// has given up retrying.
const SHORT_EXPIRATION_MS: i64 = 10 * 60 * 1000;
const TICKS_BETWEEN_SWEEPS: i64 = 10;
const COMPLAINTS_PER_SECOND: u32 = 10;

pub struct Shard {
    pub id: ShardId,
    pub cluster: Cluster,
    pub drives: Arc<Drives>,
    /// One for each drive. See [`store_of`](Self::store_of).
    pub stores: Stores<DirectDisk>,
    pub replicas: Replicas,
    pub departures: Departures,
    pub replication: Replication,
    pub ailments: Ailments,
    pub repairs: Repairs,
    pub coordinators: Coordinators,
    pub calls: Calls,
    pub peers: Option<Arc<Credentials>>,
    pub memory: Memory,
    pub buckets: Arc<Buckets>,
    pub cleaning: Cleaning,
    pub read_pace: RefCell<ReadPace>,
    pub connections: Connections,
    pub mailboxes: Mailboxes,
    pub metrics: Rc<Recorder>,
    pub lifecycle: Lifecycle,
}

pub struct Lifecycle {
    complaints: LogLimit,
    has_exited: Cell<bool>,
    exit: Signal,
}

impl Default for Lifecycle {
    fn default() -> Self {
        Self {
            complaints: LogLimit::per_second(COMPLAINTS_PER_SECOND),
            has_exited: Cell::default(),
            exit: Signal::default(),
        }
    }
}

impl Shard {
    /// Serves until [`exit`](Self::exit).
    pub async fn run(self: Rc<Self>, tasks: Receiver<Task>) {
        self.spawn(async move |shard| {
            while let Some(task) = tasks.recv().await {
                task(&shard);
            }
        });
        drives::start(&self);
        self.spawn(async |shard| shard.replicas.ring_alarms(&shard).await);
        self.spawn(async |shard| shard.replication.proposals.run(&shard.cluster).await);
        self.spawn(async |shard| shard.ailments.run(&shard).await);
        self.spawn(async |shard| shard.tick().await);
        cleaning::start(&self);
        super::balancer::start(&self);
        scrub::start(&self);
        let shard = self.clone();
        runtime::spawn_in(Priority::Background, async move {
            shard.repairs.run(&shard).await
        });
        self.lifecycle
            .exit
            .wait_until(|| self.lifecycle.has_exited.get())
            .await;
    }

    fn spawn(self: &Rc<Self>, task: impl AsyncFnOnce(Rc<Self>) + 'static) {
        let shard = self.clone();
        runtime::spawn(async move { task(shard).await });
    }

    pub fn exit(&self) {
        self.lifecycle.has_exited.set(true);
        self.lifecycle.exit.notify();
    }

    /// Has a shard run `task`: at once if it is this one. Tasks for one shard keep their order.
    pub fn on(self: &Rc<Self>, shard: ShardId, task: impl FnOnce(&Rc<Self>) + Send + 'static) {
        if shard == self.id {
            task(self);
        } else {
            self.mailboxes.send(shard, task);
        }
    }

    /// Logs what a client can cause at will, a few times a second at most.
    pub fn complain(&self, message: std::fmt::Arguments<'_>) {
        self.lifecycle.complaints.warn(message);
    }

    async fn tick(&self) {
        for tick in 1.. {
            runtime::sleep(TICK).await;
            drives::tick(self);
            self.memory.pool.decay();
            let settings = self.cluster.settings();
            (self.read_pace.borrow_mut()).handle_second(settings.cold_read_bytes_per_second);
            if tick % TICKS_BETWEEN_SWEEPS == 0 {
                self.metrics.forget_deleted_topics(&self.cluster.image());
                if self.id.0 == 0 {
                    self.buckets.sweep(Instant::now());
                }
            }
            let expiration_ms = settings.producer_id_expiration_ms;
            let expiration_ticks = expiration_ms / TICK.as_millis() as i64;
            if tick % (expiration_ticks / 2).clamp(1, MAX_TICKS_BETWEEN_EXPIRIES) == 0 {
                self.expire_producers(expiration_ms);
            }
        }
    }

    fn expire_producers(&self, mut expiration_ms: i64) {
        if self.replicas.producer_count() > self.memory.max_producers {
            expiration_ms = expiration_ms.min(SHORT_EXPIRATION_MS);
        }
        let silent_since_ms = now_ms().saturating_sub(expiration_ms);
        self.replicas.expire_producers(silent_since_ms);
    }
}

/// Reaches every shard, from any thread.
#[derive(Clone)]
pub struct Mailboxes(Arc<[Sender<Task>]>);

impl Mailboxes {
    pub fn new(shards: usize) -> (Self, Vec<Receiver<Task>>) {
        let (senders, receivers): (Vec<_>, _) = (0..shards).map(|_| runtime::mailbox()).unzip();
        (Self(senders.into()), receivers)
    }

    pub fn shards(&self) -> impl ExactSizeIterator<Item = ShardId> + Clone + use<> {
        (0..self.0.len() as u16).map(ShardId)
    }

    pub fn send(&self, shard: ShardId, task: impl FnOnce(&Rc<Shard>) + Send + 'static) {
        self.0[usize::from(shard.0)].send(Box::new(task));
    }

    /// Runs `work` to its end as a task of its own on a shard, even if the answer is dropped.
    pub fn ask<T, F>(
        &self,
        shard: ShardId,
        work: impl FnOnce(Rc<Shard>) -> F + Send + 'static,
    ) -> ReplyReceiver<T>
    where
        T: Send + 'static,
        F: Future<Output = T> + 'static,
    {
        let (reply, answer) = runtime::reply();
        self.send(shard, |shard| {
            let work = work(shard.clone());
            runtime::spawn(async move { reply.send(work.await) });
        });
        answer
    }

    /// Runs `work` on every shard at once. A shard that has exited answers `None`.
    pub async fn ask_all<T, F>(
        &self,
        work: impl FnOnce(Rc<Shard>) -> F + Clone + Send + 'static,
    ) -> Vec<Option<T>>
    where
        T: Send + 'static,
        F: Future<Output = T> + 'static,
    {
        futures_util::future::join_all(self.shards().map(|shard| self.ask(shard, work.clone())))
            .await
    }
}

/// Ends the process: after a failed write, only recovery can tell what the disk holds.
pub fn fail(error: impl std::fmt::Display) -> ! {
    tracing::error!("stopping: {error}");
    std::process::exit(1)
}
