//! A leader's end of a link: takes subscriptions and reports, and streams batches from the tails as
//! far as the follower's credit goes.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use futures_lite::FutureExt as _;

use super::catch_up::{self, ColdFeed};
use super::{Broken, keep_alive};
use crate::broker::shard::Shard;
use crate::partition::{Rejection, ToLeader, Urgency};
use crate::peer::replication::{FeedWriter, FromFollower, FromLeader, Lane, MalformedFrame};
use crate::peer::{InFrame, Link, OutFrame};
use crate::protocol::{NodeId, PartitionId};
use crate::runtime::{self, Priority, Signal};
use crate::storage::ReadLimit;

/// A frame is closed at this size, so that the follower can start on it.
const FRAME_BYTES: usize = 1 << 20;
/// How long a new high watermark waits for batches to travel with.
const WATERMARK_DELAY: Duration = Duration::from_millis(20);

pub struct FollowerLink {
    pub node: NodeId,
    pub incarnation: u64,
    subscribed: RefCell<HashSet<PartitionId>>,
    due_now: RefCell<VecDeque<PartitionId>>,
    due_soon: RefCell<Vec<PartitionId>>,
    pub(super) due_paced: RefCell<VecDeque<PartitionId>>,
    pub(super) cold: RefCell<VecDeque<ColdFeed>>,
    /// Bytes that may be sent in each lane. The last frame may overdraw it.
    credit: [Cell<i64>; 2],
    /// In the order in which their streams were advanced.
    outbox: RefCell<Vec<OutFrame>>,
    is_ping_due: Cell<bool>,
    pub(super) is_closed: Cell<bool>,
    changed: Signal,
    cold_changed: Signal,
}

impl FollowerLink {
    pub(super) async fn serve(shard: Rc<Shard>, wire: Link, incarnation: u64) {
        let link = Rc::new(Self {
            node: wire.peer(),
            incarnation,
            subscribed: RefCell::default(),
            due_now: RefCell::default(),
            due_soon: RefCell::default(),
            due_paced: RefCell::default(),
            cold: RefCell::default(),
            credit: Default::default(),
            outbox: RefCell::default(),
            is_ping_due: Cell::new(false),
            is_closed: Cell::new(false),
            changed: Signal::default(),
            cold_changed: Signal::default(),
        });
        runtime::spawn_in(
            Priority::Background,
            catch_up::run(shard.clone(), link.clone()),
        );
        runtime::spawn_in(
            Priority::Background,
            catch_up::run_paced(shard.clone(), link.clone()),
        );
        let watching =
            keep_alive(&wire, &link.is_ping_due, &link.changed).or(link.promote_due_soon());
        match link
            .read(&shard, &wire)
            .or(link.write(&shard, &wire))
            .or(watching)
            .await
        {
            Err(Broken::Peer(error)) => {
                tracing::debug!("lost the link from node {}: {error}", link.node)
            }
            Err(cause) => shard.complain(format_args!(
                "closed a link from node {}: {cause}",
                link.node
            )),
            Ok(()) => {}
        }

        link.is_closed.set(true);
        link.cold_changed.notify();
        link.outbox.take();
        for id in link.subscribed.take() {
            shard.replicas.tell(id, |replica| {
                replica.lead_on(&shard, &link, |leader| {
                    leader.handle_lost_link(link.node, Instant::now())
                });
            });
            runtime::yield_if_needed().await;
        }
    }

    pub fn queue(&self, id: PartitionId, urgency: Urgency) {
        let was_empty = match urgency {
            Urgency::Now => {
                let mut due = self.due_now.borrow_mut();
                due.push_back(id);
                due.len() == 1
            }
            Urgency::Paced => {
                self.due_paced.borrow_mut().push_back(id);
                return self.cold_changed.notify();
            }
            Urgency::Soon => {
                let mut due = self.due_soon.borrow_mut();
                due.push(id);
                due.len() == 1
            }
        };
        if was_empty {
            self.changed.notify();
        }
    }

    fn has_credit(&self, lane: Lane) -> bool {
        self.credit[lane as usize].get() > 0
    }

    /// The next of `queue`, once there is credit to catch up with. `None` when the link has closed.
    pub(super) async fn next_to_catch_up<T>(&self, queue: &RefCell<VecDeque<T>>) -> Option<T> {
        let next = || match self.is_closed.get() {
            true => Some(None),
            false if self.has_credit(Lane::CatchUp) => queue.borrow_mut().pop_front().map(Some),
            false => None,
        };
        self.cold_changed.wait_for(next).await
    }

    pub(super) fn send(&self, feeds: FeedWriter) {
        if !feeds.is_empty() {
            self.credit[feeds.lane() as usize].update(|credit| credit - feeds.size() as i64);
            self.outbox.borrow_mut().push(feeds.finish());
            self.changed.notify();
        }
    }

    async fn read(self: &Rc<Self>, shard: &Rc<Shard>, wire: &Link) -> Result<(), Broken> {
        loop {
            let message = match wire.receive(&shard.memory.pool).await? {
                InFrame::Ping => continue,
                InFrame::Control(payload) => FromFollower::decode(&payload)?,
                InFrame::Batches(_) => return Err(MalformedFrame("a follower sent batches").into()),
            };
            let now = Instant::now();
            let mut rejections = Vec::new();
            for (id, message) in message.messages {
                match message {
                    ToLeader::Report(report) => shard.replicas.tell(id, |replica| {
                        replica.lead_on(shard, self, |leader| {
                            leader.handle_report(self.node, &report, now)
                        });
                    }),
                    ToLeader::Subscribe(subscribe) => {
                        let mut verdict = Err(Rejection::NotLeader);
                        shard.replicas.tell(id, |replica| {
                            verdict = replica.subscribe(shard, self, &subscribe, now)
                        });
                        match verdict {
                            Ok(()) => drop(self.subscribed.borrow_mut().insert(id)),
                            Err(why) => rejections.push((id, subscribe.report.subscription, why)),
                        }
                    }
                }
            }
            if !rejections.is_empty() {
                self.outbox
                    .borrow_mut()
                    .push(FromLeader { rejections }.encode());
                self.changed.notify();
            }
            if message.credit != [0, 0] {
                for (credit, more) in self.credit.iter().zip(message.credit) {
                    credit.update(|credit| credit.saturating_add(more.into()));
                }
                self.changed.notify();
                self.cold_changed.notify();
            }
        }
    }

    async fn write(self: &Rc<Self>, shard: &Rc<Shard>, wire: &Link) -> Result<(), Broken> {
        let can_feed = || self.has_credit(Lane::Live) && !self.due_now.borrow().is_empty();
        loop {
            self.changed
                .wait_until(|| {
                    can_feed() || self.is_ping_due.get() || !self.outbox.borrow().is_empty()
                })
                .await;
            if can_feed() {
                self.send(self.feed_from_tails(shard));
            }
            let mut frames = self.outbox.take();
            frames.extend(self.is_ping_due.take().then(OutFrame::ping));
            if !frames.is_empty() {
                wire.send(frames).await?;
            }
            runtime::yield_if_needed().await;
        }
    }

    fn feed_from_tails(self: &Rc<Self>, shard: &Rc<Shard>) -> FeedWriter {
        let mut feeds = FeedWriter::new(Lane::Live);
        let next = || self.due_now.borrow_mut().pop_front();
        while feeds.size() < FRAME_BYTES
            && let Some(id) = next()
        {
            shard.replicas.tell(id, |replica| {
                let Some(feed) = replica
                    .lead_on(shard, self, |leader| leader.poll_feed(self.node))
                    .flatten()
                else {
                    return;
                };
                let limit = ReadLimit {
                    end: replica.log.end(),
                    max_bytes: FRAME_BYTES - feeds.size(),
                    at_least_one: true,
                };
                let Some(batches) = replica.log.read_tail(feed.follows, limit) else {
                    self.cold
                        .borrow_mut()
                        .push_back((replica.log.clone(), feed));
                    return self.cold_changed.notify();
                };
                if let Some(feed) = replica.fed(shard, self, feed, &batches) {
                    feeds.push(id, &feed, batches);
                }
            });
        }
        feeds
    }

    async fn promote_due_soon(&self) -> Result<(), Broken> {
        loop {
            self.changed
                .wait_until(|| !self.due_soon.borrow().is_empty())
                .await;
            runtime::sleep(WATERMARK_DELAY).await;
            self.due_now.borrow_mut().extend(self.due_soon.take());
            self.changed.notify();
        }
    }
}
