//! What a client's handles share: the view of the cluster, and connections for occasional requests.
//!
//! A pooled connection serves one request at a time, so a slow one delays no other. No question
//! that any broker can answer waits on one broker, so a frozen broker is found out from the rest.

mod attempts;
mod coordinator;
mod leaders;
mod link;
mod refresher;
mod view;

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::runtime::Handle;
use tokio::sync::watch;

pub(super) use self::attempts::{Attempts, UNKNOWN_TOPIC_GRACE};
pub(super) use self::coordinator::{Coordinator, KeyType};
pub(super) use self::leaders::IfOffline;
pub(super) use self::link::Link;
pub(super) use self::refresher::Refresher;
pub(super) use self::view::{Leader, Route, View};
use super::backoff::Backoff;
use super::builder::Settings;
use super::connection::{Address, Connection};
use super::limits::check_topic_name;
use super::{Error, ErrorKind, Result, lock};
use crate::protocol::messages::metadata::{
    MetadataRequest, MetadataRequestTopic, MetadataResponse,
};
use crate::protocol::{Request, Str};

/// How long a broker may be silent before the others are asked whether it still leads.
pub(super) const STALL: Duration = Duration::from_millis(300);
/// How long one broker has to answer before the next is asked as well.
const HEDGE: Duration = Duration::from_millis(150);
/// How long a broker that failed or was slow stays the last to be asked.
const SUSPICION: Duration = Duration::from_secs(5);
/// Kafka answers "unknown" for a topic that it is creating on demand.
const AUTO_CREATE_GRACE: Duration = Duration::from_secs(5);
/// How long a broker must refuse the client to be believed: brokers hear of a new user in turn.
/// It is also a link's pause between attempts from then on.
const REFUSAL_GRACE: Duration = Duration::from_secs(1);
const MAX_IDLE_PER_BROKER: usize = 2;
/// Well within the ten minutes after which Kafka closes an idle connection.
const MAX_IDLE_TIME: Duration = Duration::from_secs(240);

pub(super) struct Cluster {
    pub settings: Arc<Settings>,
    pub runtime: Handle,
    bootstrap: Vec<Address>,
    view: watch::Sender<View>,
    peers: Mutex<HashMap<Address, Peer>>,
    /// Brokers are asked in turn, so that one that is cut off cannot keep the client misinformed.
    turn: AtomicUsize,
    /// Lets a thousand tasks that need the same topic make one request.
    lookup: tokio::sync::Mutex<()>,
    doubts_refusals: AtomicBool,
}

#[derive(Default)]
struct Peer {
    idle: Vec<(Connection, Instant)>,
    suspected_at: Option<Instant>,
}

impl Cluster {
    pub fn new(bootstrap: Vec<Address>, settings: Settings) -> Self {
        Self {
            settings: Arc::new(settings),
            runtime: Handle::current(),
            bootstrap,
            view: watch::Sender::default(),
            peers: Mutex::default(),
            turn: AtomicUsize::new(0),
            lookup: tokio::sync::Mutex::new(()),
            doubts_refusals: AtomicBool::new(false),
        }
    }

    /// From now on a refusal must last to be believed. Before, it is most likely a wrong password,
    /// and to repeat that can lock an account.
    pub fn doubt_refusals(&self) {
        self.doubts_refusals.store(true, Ordering::Relaxed);
    }

    pub fn view(&self) -> watch::Ref<'_, View> {
        self.view.borrow()
    }

    pub fn watch(&self) -> watch::Receiver<View> {
        self.view.subscribe()
    }

    /// `change` says whether it changed anything.
    pub fn learn(&self, change: impl FnOnce(&mut View) -> bool) {
        self.view.send_if_modified(change);
    }

    pub fn attempts(&self) -> Attempts {
        Attempts::new(self.settings.operation_timeout, self.settings.watcher)
    }

    /// Asks for these topics, or for all of them. The view is left alone.
    pub async fn metadata(
        &self,
        topics: Option<&[&str]>,
        auto_create: bool,
    ) -> Result<MetadataResponse> {
        let named = |name: &&str| MetadataRequestTopic {
            name: Some(Str::copy_from(name)),
            ..Default::default()
        };
        let request = MetadataRequest {
            topics: topics.map(|topics| topics.iter().map(named).collect()),
            allow_auto_topic_creation: auto_create,
            ..Default::default()
        };
        let response = self.ask_any(&request).await?;
        Error::check(response.error_code, None)?;
        Ok(response)
    }

    /// Brings the view of these topics up to date, in one attempt.
    pub async fn refresh(&self, topics: &[&str], auto_create: bool) -> Result<()> {
        let response = self.metadata(Some(topics), auto_create).await?;
        self.view.send_modify(|view| view.merge(&response));
        Ok(())
    }

    /// Brings the view up to date if the topic has gone, grown or been made again. Otherwise
    /// nobody who watches the view is woken.
    pub async fn confirm_topic(&self, topic: &str, auto_create: bool) -> Result<()> {
        check_topic_name(topic)?;
        let attempt = || async { self.metadata(Some(&[topic]), auto_create).await };
        let response = self.attempts().repeat(attempt).await?;
        let known = self.view().route(topic).ok();
        let is_as_known = known
            .zip(response.topics.first())
            .is_some_and(|(known, now)| {
                (known.id, known.leaders.len()) == (now.topic_id, now.partitions.len())
            });
        if !is_as_known {
            self.view.send_modify(|view| view.merge(&response));
        }
        Ok(())
    }

    /// The topic's route as a broker gives it now, in one attempt.
    pub async fn fresh_route(&self, topic: &str) -> Result<Arc<Route>> {
        self.refresh(&[topic], false).await?;
        self.view().route(topic)
    }

    /// The topic's route, from the view if that shows `partition`, and with retries if not.
    pub async fn route_to(
        &self,
        topic: &str,
        partition: i32,
        auto_create: bool,
    ) -> Result<Arc<Route>> {
        check_topic_name(topic)?;
        let known = || {
            let route = self.view().route(topic)?;
            match route.leader(partition) {
                Some(_) => Ok(route),
                None => Err(Error::unknown_partition(
                    topic,
                    partition,
                    route.leaders.len(),
                )),
            }
        };
        let grace = if auto_create {
            AUTO_CREATE_GRACE
        } else {
            UNKNOWN_TOPIC_GRACE
        };
        let attempt = || async {
            let _turn = self.lookup.lock().await;
            if known().is_err() {
                self.refresh(&[topic], auto_create).await?;
            }
            known()
        };
        self.attempts().with_grace(grace).repeat(attempt).await
    }

    /// The first reply from any broker. Several may get the request, so it must be harmless.
    pub async fn ask_any<R: Request + Sync>(&self, request: &R) -> Result<R::Response> {
        let mut candidates = self.candidates().into_iter().peekable();
        let mut asking = FuturesUnordered::new();
        let (mut newest, mut refusal) = (None, None);
        loop {
            if let Some(address) = candidates.next() {
                newest = Some(address.clone());
                asking.push(async move { self.ask(&address, request).await });
            }
            tokio::select! {
                Some(outcome) = asking.next() => {
                    let Err(error) = outcome else { return outcome };
                    if asking.is_empty() && candidates.peek().is_none() {
                        // A wrong password or a missing API must not hide behind a broker that is down.
                        return Err(refusal.unwrap_or(error));
                    }
                    let is_refusal = error.is_shut_out() || error.kind() == ErrorKind::Unsupported;
                    refusal = refusal.or(is_refusal.then_some(error));
                }
                () = tokio::time::sleep(HEDGE), if candidates.peek().is_some() => {
                    newest.iter().for_each(|slow| self.suspect(slow));
                }
            }
        }
    }

    pub async fn ask<R: Request>(&self, address: &Address, request: &R) -> Result<R::Response> {
        let mut connection = self.borrow_connection(address).await?;
        let outcome = connection.ask(request).await;
        self.return_connection(address, connection);
        outcome
    }

    pub async fn borrow_connection(&self, address: &Address) -> Result<Connection> {
        let idle = lock(&self.peers).get_mut(address).and_then(|peer| {
            let usable = |(connection, since): &(Connection, Instant)| {
                connection.is_open() && since.elapsed() < MAX_IDLE_TIME
            };
            peer.idle.retain(usable);
            peer.idle.pop()
        });
        if let Some((connection, _)) = idle {
            return Ok(connection);
        }
        self.open_connection(address).await
    }

    async fn open_connection(&self, address: &Address) -> Result<Connection> {
        let (mut backoff, mut refused_since) = (Backoff::default(), None);
        loop {
            let error = match Connection::open(address.clone(), self.settings.clone()).await {
                Ok(connection) => return Ok(connection),
                Err(error) => error,
            };
            self.suspect(address);
            let may_pass = error.is_shut_out() && self.doubts_refusals.load(Ordering::Relaxed);
            let refused_for = refused_since.get_or_insert_with(Instant::now).elapsed();
            if !may_pass || refused_for >= REFUSAL_GRACE {
                return Err(error);
            }
            tokio::time::sleep(backoff.next_with_jitter()).await;
        }
    }

    pub fn return_connection(&self, address: &Address, connection: Connection) {
        let mut peers = lock(&self.peers);
        let peer = peers.entry(address.clone()).or_default();
        if !connection.is_open() {
            peer.suspected_at = Some(Instant::now());
        } else if peer.idle.len() < MAX_IDLE_PER_BROKER {
            peer.idle.push((connection, Instant::now()));
        }
    }

    fn suspect(&self, address: &Address) {
        let mut peers = lock(&self.peers);
        peers.entry(address.clone()).or_default().suspected_at = Some(Instant::now());
    }

    /// Every address, best first. The bootstrap ones stay, in case all brokers have moved.
    fn candidates(&self) -> Vec<Address> {
        let mut addresses: Vec<_> = self.view().brokers.values().cloned().collect();
        let turn = self.turn.fetch_add(1, Ordering::Relaxed);
        let first = turn.checked_rem(addresses.len()).unwrap_or(0);
        addresses.rotate_left(first);
        for address in &self.bootstrap {
            if !addresses.contains(address) {
                addresses.push(address.clone());
            }
        }
        let mut peers = lock(&self.peers);
        peers.retain(|address, _| addresses.contains(address));
        let now = Instant::now();
        addresses.sort_by_key(|address| {
            let suspected_at = peers.get(address).and_then(|peer| peer.suspected_at);
            suspected_at.filter(|at| now < *at + SUSPICION)
        });
        addresses
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Client")
            .field("bootstrap", &self.bootstrap)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
