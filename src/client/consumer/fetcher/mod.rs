//! The consumer's task: it keeps one request going to each leader, as the cursors call for.
//!
//! A partition is in at most one request. When its leader changes it leaves that request at once,
//! without waiting for a broker that may be frozen, and the answer is ignored if it comes.
//!
//! A partition that is being fetched sits in its leader's [`session`], and costs nothing until a
//! reply mentions it.

mod delays;
mod fetch;
mod nearby;
mod probe;
mod session;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{mpsc, watch};

use self::nearby::Nearby;
use self::probe::Finding;
use self::session::{Key, Session};
use super::aborted::Aborted;
use super::builder::Settings;
use super::cursor::{Cursor, Notice, Step};
use super::prefetch::{Charge, Prefetch};
use crate::client::cluster::{Cluster, Link, Refresher, STALL, View};
use crate::client::connection::Connection;
use crate::client::delay::{Delay, Watcher};
use crate::client::group::{Claim, Mark};
use crate::client::{Error, ErrorKind, Result};
use crate::protocol::messages::fetch::FetchResponse;
use crate::protocol::{NodeId, Offset};

/// How old a fetch must be for a newly arrived partition to cut it short. A younger one may be
/// about to return anyway.
const INTERRUPT_AFTER: Duration = Duration::from_millis(25);

/// Names one partition from one assignment or seek to the next.
pub type Token = u64;
type RequestId = u64;

pub enum Command {
    Start {
        token: Token,
        topic: Arc<str>,
        partition: i32,
        from: Mark,
    },
    /// For a partition that is read as a stream of its own.
    Stream {
        token: Token,
        claim: Arc<Claim>,
        from: Mark,
        news: NewsSender,
    },
    Stop(Token),
}

type NewsSender = mpsc::UnboundedSender<(Token, News)>;

pub enum News {
    Fetched {
        batches: Bytes,
        aborted: Aborted,
        high_watermark: Offset,
        charge: Charge,
    },
    Notice(Notice),
}

pub struct Fetcher {
    cluster: Arc<Cluster>,
    settings: Settings,
    nearby: Nearby,
    partitions: BTreeMap<Token, Partition>,
    /// The partitions that are in no session, which are all that a pass looks at.
    unsettled: BTreeSet<Token>,
    brokers: BTreeMap<NodeId, Broker>,
    events: FuturesUnordered<BoxFuture<'static, Event>>,
    view: watch::Receiver<View>,
    refresher: Refresher,
    prefetch: Arc<Prefetch>,
    news: NewsSender,
    last_request: RequestId,
    /// The earliest time that the latest pass asked to be woken.
    wake_at: Option<Instant>,
}

struct Partition {
    topic: Arc<str>,
    index: i32,
    cursor: Cursor,
    /// Why the metadata shows no place for it.
    unroutable: Option<Error>,
    /// The broker whose session it is in.
    fetched_from: Option<NodeId>,
    in_probe: Option<RequestId>,
    /// It is new to its leader, and should not wait behind the other partitions' long poll.
    newly_arrived: bool,
    high_watermark: Offset,
    news: NewsSender,
    /// A stream's own limit, so that a slow one takes no room from the others.
    own_prefetch: Option<Arc<Prefetch>>,
}

#[derive(Default)]
struct Broker {
    link: Link,
    session: Session,
    /// A newly arrived partition has joined since the last fetch.
    has_newcomer: bool,
    fetching_since: Option<Instant>,
    probing_since: Option<Instant>,
    /// Since its last reply that gave what there was to give.
    delay: Delay,
    /// What its latest reply left out.
    withheld: Option<Error>,
}

/// What one broker's partitions need.
#[derive(Default)]
struct Work {
    fetches: Vec<Token>,
    probes: Vec<Token>,
    /// One of them cannot be fetched yet, but soon will be.
    more_to_come: bool,
}

enum Event {
    Dialled(NodeId, Result<Connection>),
    Fetched(NodeId, Result<FetchResponse>),
    Probed {
        node: NodeId,
        request: RequestId,
        tokens: Vec<Token>,
        reply: Result<BTreeMap<i32, Result<Finding>>>,
    },
    Refreshed,
}

impl Fetcher {
    pub fn new(cluster: Arc<Cluster>, settings: Settings, news: NewsSender) -> Self {
        Self {
            nearby: Nearby::new(settings.rack.as_deref()),
            partitions: BTreeMap::new(),
            unsettled: BTreeSet::new(),
            brokers: BTreeMap::new(),
            events: FuturesUnordered::new(),
            view: cluster.watch(),
            refresher: Refresher::new(cluster.clone()),
            prefetch: Arc::new(Prefetch::new(settings.prefetch_bytes)),
            last_request: 0,
            wake_at: None,
            cluster,
            settings,
            news,
        }
    }

    pub async fn run(mut self, mut commands: mpsc::UnboundedReceiver<Command>) {
        let prefetch = self.prefetch.clone();
        let mut taken = Vec::new();
        loop {
            self.pass(Instant::now());
            let wake_at = self.wake_at.unwrap_or_else(Instant::now);
            tokio::select! {
                biased;
                count = commands.recv_many(&mut taken, usize::MAX) => {
                    if count == 0 {
                        return;
                    }
                    taken.drain(..).for_each(|command| self.obey(command));
                }
                Some(event) = self.events.next() => self.handle(event),
                Ok(()) = self.view.changed() => self.view.mark_changed(),
                () = prefetch.room_freed.notified() => {}
                () = tokio::time::sleep_until(wake_at.into()), if self.wake_at.is_some() => {}
            }
        }
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Start {
                token,
                topic,
                partition,
                from,
            } => self.start(token, (topic, partition), from, None),
            Command::Stream {
                token,
                claim,
                from,
                news,
            } => {
                // If it has been revoked, a later stream may be reading the partition by now.
                if !claim.is_revoked() {
                    let key = (claim.partition.topic.clone(), claim.partition.index);
                    self.start(token, key, from, Some(news));
                }
            }
            Command::Stop(token) => {
                self.leave_session(token);
                self.partitions.remove(&token);
                self.unsettled.remove(&token);
            }
        }
    }

    fn start(&mut self, token: Token, (topic, index): Key, from: Mark, stream: Option<NewsSender>) {
        // Room for a second reply while the first is being read.
        let own_bytes = 2 * self.settings.partition_fetch_bytes;
        let own_prefetch = || Arc::new(self.prefetch.sibling(own_bytes));
        let partition = Partition {
            topic,
            index,
            cursor: Cursor::new(from.offset, self.settings.offset_reset).after_epoch(from.epoch),
            unroutable: None,
            fetched_from: None,
            in_probe: None,
            newly_arrived: true,
            high_watermark: Offset::NONE,
            own_prefetch: stream.is_some().then(own_prefetch),
            news: stream.unwrap_or_else(|| self.news.clone()),
        };
        self.partitions.insert(token, partition);
        self.unsettled.insert(token);
        self.view.mark_changed();
    }

    /// Starts whatever can be started.
    fn pass(&mut self, now: Instant) {
        self.wake_at = None;
        if self.view.has_changed().unwrap_or(false) {
            self.reroute();
        }
        self.reconsider_followers(now);
        for (node, work) in self.gather_work(now) {
            self.watch_for_silence(node, now);
            if !work.probes.is_empty() {
                self.probe(node, work.probes, now);
            }
            for token in work.fetches {
                self.join_session(node, token);
            }
            if !self.brokers[&node].session.is_empty()
                && self.prefetch.has_room()
                && self.is_free(node, now)
            {
                self.fetch(node, work.more_to_come, now);
                self.watch_for_silence(node, now);
            }
        }
        let topics = || {
            let mut topics: Vec<_> = self
                .partitions
                .values()
                .map(|known| known.topic.clone())
                .collect();
            topics.sort_unstable();
            topics.dedup();
            topics
        };
        if let Some(refresh) = self.refresher.poll(now, topics) {
            self.events.push(refresh.map(|()| Event::Refreshed).boxed());
        }
        self.wake_by(self.refresher.due_at());
        self.tell_of_delays(now);
    }

    fn wake_by(&mut self, time: Option<Instant>) {
        self.wake_at = self.wake_at.into_iter().chain(time).min();
    }

    fn reroute(&mut self) {
        let view = self.view.borrow_and_update();
        let mut displaced = Vec::new();
        for (token, partition) in &mut self.partitions {
            let Partition {
                topic,
                index,
                cursor,
                ..
            } = partition;
            let target = view.route(topic).and_then(|route| {
                let missing = || Error::unknown_partition(topic, *index, route.leaders.len());
                Ok((route.id, route.leader(*index).ok_or_else(missing)?))
            });
            partition.unroutable = target.as_ref().err().cloned();
            let is_gone = |node: &mut NodeId| !view.brokers.contains_key(node);
            if cursor.follower.take_if(is_gone).is_some() || target.is_err() {
                displaced.push(*token);
            }
            if let Some((id, leader)) = target
                .ok()
                .filter(|to| *to != (cursor.topic_id, cursor.leader))
            {
                displaced.push(*token);
                (partition.in_probe, partition.newly_arrived) = (None, true);
                let notice = cursor.handle_route(id, leader);
                partition.tell(*token, notice);
            }
        }
        drop(view);
        for token in displaced {
            self.leave_session(token);
        }
    }

    fn gather_work(&mut self, now: Instant) -> BTreeMap<NodeId, Work> {
        let in_use = self.brokers.iter().filter(|(_, it)| !it.session.is_empty());
        let mut by_node: BTreeMap<_, _> =
            in_use.map(|(node, _)| (*node, Work::default())).collect();
        for token in &self.unsettled {
            let partition = self
                .partitions
                .get_mut(token)
                .expect("it has not been stopped");
            let is_due = partition.cursor.retry_at.is_none_or(|at| at <= now);
            if partition.cursor.step == Step::Stopped {
                continue;
            }
            let node = partition
                .cursor
                .source()
                .filter(|_| partition.unroutable.is_none());
            if node.is_none() && is_due {
                self.refresher.want();
                let error = partition
                    .unroutable
                    .clone()
                    .unwrap_or_else(Error::no_leader);
                let notice = partition.handle_error(error, self.cluster.settings.watcher, now);
                partition.tell(*token, notice);
            }
            let retry_at = partition.cursor.retry_at.filter(|at| *at > now);
            self.wake_at = self.wake_at.into_iter().chain(retry_at).min();
            let Some(node) = node else { continue };
            let work = by_node.entry(node).or_default();
            let step = partition.cursor.step;
            let is_due = is_due && partition.has_room();
            work.more_to_come |= !is_due || step != Step::Fetch;
            if is_due && partition.in_probe.is_none() {
                let tokens = if step == Step::Fetch {
                    &mut work.fetches
                } else {
                    &mut work.probes
                };
                tokens.push(*token);
            }
        }
        by_node
    }

    /// Asks the other brokers about one that is overdue, for as long as it is.
    fn watch_for_silence(&mut self, node: NodeId, now: Instant) {
        let broker = self.brokers.entry(node).or_default();
        let answer_due = broker
            .fetching_since
            .map(|since| since + self.settings.max_wait);
        let due = [
            answer_due,
            broker.probing_since,
            broker.link.dialling_since(),
        ];
        let Some(overdue_at) = due.into_iter().flatten().min().map(|due| due + STALL) else {
            return;
        };
        if now >= overdue_at {
            self.refresher.want();
        } else {
            self.wake_by(Some(overdue_at));
        }
    }

    /// Whether a fetch can go to the broker now. If not, this works towards it.
    fn is_free(&mut self, node: NodeId, now: Instant) -> bool {
        let broker = self.brokers.entry(node).or_default();
        if let Some(since) = broker.fetching_since {
            if broker.has_newcomer {
                if now < since + INTERRUPT_AFTER {
                    self.wake_by(Some(since + INTERRUPT_AFTER));
                } else {
                    // Replies come in order, so only a new connection gets past a long poll.
                    broker
                        .link
                        .hang_up(Error::new(ErrorKind::Connection, "the fetch was cut short"));
                }
            }
            return false;
        }
        if let Some(dial) = broker.link.dial(&self.cluster, node, now) {
            self.events.push(
                dial.map(move |outcome| Event::Dialled(node, outcome))
                    .boxed(),
            );
            self.wake_by(Some(now + STALL));
            return false;
        }
        let (is_ready, resting_until) = (broker.link.is_ready(now), broker.link.resting_until(now));
        self.wake_by(resting_until);
        is_ready
    }

    fn handle(&mut self, event: Event) {
        let now = Instant::now();
        match event {
            Event::Dialled(node, outcome) => {
                if outcome.is_err() {
                    self.refresher.want();
                    self.handle_unreachable(node, now);
                }
                let link = &mut self.brokers.entry(node).or_default().link;
                if let Some(refusal) = link.dialled(outcome, now) {
                    self.fail_session(node, &refusal, now);
                }
            }
            Event::Fetched(node, reply) => self.handle_fetched(node, reply, now),
            Event::Probed {
                node,
                request,
                tokens,
                reply,
            } => {
                self.brokers.entry(node).or_default().probing_since = None;
                self.handle_probed(request, &tokens, reply, now);
            }
            Event::Refreshed => self.refresher.finish(now),
        }
    }

    fn begin_probe(&mut self, tokens: &[Token]) -> RequestId {
        self.last_request += 1;
        for token in tokens {
            let partition = self
                .partitions
                .get_mut(token)
                .expect("it was just gathered");
            partition.in_probe = Some(self.last_request);
        }
        self.last_request
    }
}

impl Partition {
    fn key(&self) -> Key {
        (self.topic.clone(), self.index)
    }

    fn has_room(&self) -> bool {
        self.own_prefetch.as_ref().is_none_or(|own| own.has_room())
    }

    /// Whether the probe's answer still counts. If so, the partition is free again.
    fn leave(&mut self, request: RequestId) -> bool {
        self.in_probe
            .take_if(|current| *current == request)
            .is_some()
    }

    fn handle_error(&mut self, error: Error, watcher: Watcher, now: Instant) -> Option<Notice> {
        if now >= self.cursor.delay.long_at(now) {
            watcher.tell(|| {
                let what = format!("cannot read offset {}", self.cursor.offset);
                (error.clone().within(what)).in_partition(&self.topic, self.index)
            });
        }
        self.cursor.handle_error(error, now)
    }

    fn tell(&self, token: Token, notice: Option<Notice>) {
        let Some(notice) = notice else { return };
        if let Notice::Moved(offset) = notice {
            let (topic, partition) = (&*self.topic, self.index);
            tracing::warn!(topic, partition, %offset, "the position was not in the log, and has moved");
        }
        let _ = self.news.send((token, News::Notice(notice)));
    }
}
