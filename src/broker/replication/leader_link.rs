//! A follower's end of a link: dials the leader's shard for as long as some partition follows it,
//! appends what arrives, and reports for all of them at once.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::HashSet;
use futures_lite::FutureExt as _;

use super::{Broken, keep_alive};
use crate::broker::drives::is_any_on_a_full_drive;
use crate::broker::now_ms;
use crate::broker::shard::Shard;
use crate::partition::Follower;
use crate::peer::replication::{Feeds, FromFollower, FromLeader, Lane};
use crate::peer::{self, InFrame, Link, OutFrame, Purpose};
use crate::protocol::{NodeId, PartitionId};
use crate::runtime::memory::BufferPool;
use crate::runtime::{self, Signal};
use crate::storage::Lease;

const FIRST_REDIAL: Duration = Duration::from_millis(10);
const LONGEST_REDIAL: Duration = Duration::from_millis(250);
const FULL_DISK_PAUSE: Duration = Duration::from_secs(1);
/// Keeps a frame of reports, and the time spent on it, short.
const MAX_MESSAGES_PER_FRAME: usize = 2048;

pub struct LeaderLink {
    leader: (NodeId, u16),
    members: RefCell<HashSet<PartitionId>>,
    /// The partitions that have something to say.
    due: RefCell<Vec<PartitionId>>,
    is_ping_due: Cell<bool>,
    changed: Rc<Signal>,
}

/// The credit that one connection has yet to give the leader, by lane.
struct Account {
    owed: [Cell<u32>; 2],
    changed: Rc<Signal>,
}

/// The credit that one frame used. It goes back to the leader when this is dropped.
pub struct Credit {
    account: Rc<Account>,
    lane: Lane,
    bytes: u32,
}

impl Drop for Credit {
    fn drop(&mut self) {
        self.account.owed[self.lane as usize].update(|owed| owed.saturating_add(self.bytes));
        self.account.changed.notify();
    }
}

/// What the batches of one frame have in common.
pub struct Arrival {
    pub link: Rc<LeaderLink>,
    pub lease: Lease,
    pub credit: Rc<Credit>,
    pub now: Instant,
    pub now_ms: i64,
}

impl LeaderLink {
    /// The link to a leader's shard, which is dialled if it is new.
    pub fn join(shard: &Rc<Shard>, leader: (NodeId, u16), id: PartitionId) -> Rc<Self> {
        let mut links = shard.replication.leaders.borrow_mut();
        let link = links.entry(leader).or_insert_with(|| {
            let link = Rc::new(Self {
                leader,
                members: RefCell::default(),
                due: RefCell::default(),
                is_ping_due: Cell::new(false),
                changed: Rc::default(),
            });
            runtime::spawn(link.clone().maintain(shard.clone()));
            link
        });
        link.members.borrow_mut().insert(id);
        link.clone()
    }

    pub fn leave(&self, id: PartitionId) {
        self.members.borrow_mut().remove(&id);
    }

    pub fn queue(&self, id: PartitionId) {
        let mut due = self.due.borrow_mut();
        due.push(id);
        if due.len() == 1 {
            self.changed.notify();
        }
    }

    async fn maintain(self: Rc<Self>, shard: Rc<Shard>) {
        let mut pause = FIRST_REDIAL;
        while !self.members.borrow().is_empty() {
            let began = Instant::now();
            match self.connect(&shard).await {
                Ok(()) => continue,
                Err(Broken::Peer(error)) => {
                    tracing::debug!("no link to node {}: {error}", self.leader.0)
                }
                Err(cause) => shard.complain(format_args!(
                    "closed a link to node {}: {cause}",
                    self.leader.0
                )),
            }
            pause = if began.elapsed() > LONGEST_REDIAL {
                FIRST_REDIAL
            } else {
                (2 * pause).min(LONGEST_REDIAL)
            };
            runtime::sleep(pause).await;
        }
        shard.replication.leaders.borrow_mut().remove(&self.leader);
    }

    /// Runs one connection until it breaks or no partition needs it.
    async fn connect(self: &Rc<Self>, shard: &Rc<Shard>) -> Result<(), Broken> {
        let image = shard.cluster.image();
        let address = image
            .node(self.leader.0)
            .and_then(|node| node.peer_address.clone());
        let ourselves = image.node(shard.cluster.node_id());
        let (Some(address), Some(ourselves), Some(credentials)) =
            (address, ourselves, &shard.peers)
        else {
            // The image that names this leader is served a moment after replicas hear of it.
            runtime::sleep(FIRST_REDIAL).await;
            return Ok(());
        };
        let purpose = Purpose::Replication {
            from_shard: shard.id.0,
            to_shard: self.leader.1,
            incarnation: ourselves.incarnation,
        };
        drop(image);
        let wire = peer::dial(credentials, &address, self.leader.0, purpose).await?;

        self.due.take();
        self.tell_members(shard, Follower::handle_new_link);
        let account = Rc::new(Account {
            owed: shard.memory.replication_credit.map(Cell::new),
            changed: self.changed.clone(),
        });
        let talking = self
            .read(shard, &wire, &account)
            .or(self.write(shard, &wire, &account));
        let outcome = talking
            .or(keep_alive(&wire, &self.is_ping_due, &self.changed))
            .await;
        self.tell_members(shard, Follower::handle_lost_link);
        outcome
    }

    fn tell_members(self: &Rc<Self>, shard: &Rc<Shard>, event: fn(&mut Follower)) {
        let members: Vec<_> = self.members.borrow().iter().copied().collect();
        for id in members {
            shard.replicas.tell(id, |replica| {
                replica.follow_on(shard, self, |follower, _| event(follower));
            });
        }
    }

    async fn read(
        self: &Rc<Self>,
        shard: &Rc<Shard>,
        wire: &Link,
        account: &Rc<Account>,
    ) -> Result<(), Broken> {
        loop {
            match wire.receive(&shard.memory.pool).await? {
                InFrame::Ping => {}
                InFrame::Batches(payload) => self.append(shard, payload, account)?,
                InFrame::Control(payload) => {
                    let now = Instant::now();
                    for (id, subscription, rejection) in FromLeader::decode(&payload)?.rejections {
                        shard.replicas.tell(id, |replica| {
                            replica.follow_on(shard, self, |follower, log| {
                                follower.handle_rejection(subscription, rejection, log, now)
                            });
                        });
                    }
                }
            }
            runtime::yield_if_needed().await;
        }
    }

    fn append(
        self: &Rc<Self>,
        shard: &Rc<Shard>,
        payload: Bytes,
        account: &Rc<Account>,
    ) -> Result<(), Broken> {
        let bytes = payload.len();
        let Feeds {
            lane,
            feeds,
            batches,
        } = Feeds::decode(payload)?;
        if !batches.is_empty() {
            shard.read_pace.borrow_mut().handle_write(bytes);
        }
        let arrival = Arrival {
            link: self.clone(),
            lease: shard
                .stores
                .lease(BufferPool::footprint(bytes) + batches.len() * Lease::BYTES_PER_BATCH),
            credit: Rc::new(Credit {
                account: account.clone(),
                lane,
                bytes: bytes as u32,
            }),
            now: Instant::now(),
            now_ms: now_ms(),
        };
        if !batches.is_empty() && is_any_on_a_full_drive(shard, feeds.iter().map(|feed| feed.0)) {
            // They will be dropped, and sent again as fast as credit allows.
            let credit = arrival.credit.clone();
            runtime::spawn(async move {
                runtime::sleep(FULL_DISK_PAUSE).await;
                drop(credit);
            });
        }
        let mut batches = batches.into_iter();
        for (id, feed, count) in feeds {
            let mut own = batches.by_ref().take(count);
            shard.replicas.tell(id, |replica| {
                replica.replicate(shard, &feed, &mut own, &arrival)
            });
            own.for_each(drop);
        }
        Ok(())
    }

    async fn write(
        self: &Rc<Self>,
        shard: &Rc<Shard>,
        wire: &Link,
        account: &Account,
    ) -> Result<(), Broken> {
        // Smaller amounts wait to travel with a report.
        let owes_much = || {
            account
                .owed
                .iter()
                .zip(shard.memory.replication_credit)
                .any(|(owed, all)| owed.get() >= all / 4)
        };
        loop {
            self.changed
                .wait_until(|| {
                    !self.due.borrow().is_empty() || owes_much() || self.is_ping_due.get()
                })
                .await;
            if self.members.borrow().is_empty() {
                return Ok(());
            }
            let due = self.due.take();
            let (now, later) = due.split_at(due.len().min(MAX_MESSAGES_PER_FRAME));
            self.due.borrow_mut().extend(later);
            let mut messages = Vec::with_capacity(now.len());
            for &id in now {
                shard.replicas.tell(id, |replica| {
                    let message =
                        replica.follow_on(shard, self, |follower, log| follower.poll_message(log));
                    messages.extend(message.flatten().map(|message| (id, message)));
                });
            }
            let credit = account.owed.each_ref().map(Cell::take);
            self.is_ping_due.set(false);
            let frame = match messages.is_empty() && credit == [0, 0] {
                true => OutFrame::ping(),
                false => FromFollower { messages, credit }.encode(),
            };
            wire.send(vec![frame]).await?;
        }
    }
}
