//! A replica that leads.

use std::rc::Rc;
use std::time::Instant;

use super::receipt::Waiter;
use super::{Replica, Role, commit};
use crate::broker::replication::FollowerLink;
use crate::broker::shard::Shard;
use crate::controller::Change;
use crate::metadata::PartitionState;
use crate::partition::{Feed, Leader, LeaderAction, Policy, Rejection, Subscribe};
use crate::protocol::{Batch, ErrorCode, LeaderEpoch};

pub(super) struct Leading {
    pub rules: Leader<Waiter>,
    /// The link that each follower's stream runs on.
    links: Vec<Rc<FollowerLink>>,
}

impl Replica {
    pub(super) fn start_leading(
        &mut self,
        shard: &Rc<Shard>,
        state: &PartitionState,
        policy: Policy,
        now: Instant,
    ) {
        let rules = self.log.view(|log| Leader::new(state, policy, log, now));
        self.role = Role::Leading(Box::new(Leading {
            rules,
            links: Vec::new(),
        }));
        self.lead(shard, |_| {});
    }

    /// The leader's rules, for a client that believes `epoch` to be current.
    pub fn leader(&self, epoch: LeaderEpoch) -> Result<&Leader<Waiter>, ErrorCode> {
        match &self.role {
            Role::Leading(leading) => leading.rules.check_epoch(epoch).map(|()| &leading.rules),
            Role::Following(following)
                if (LeaderEpoch(0)..following.rules.epoch()).contains(&epoch) =>
            {
                Err(ErrorCode::FENCED_LEADER_EPOCH)
            }
            Role::Following(following) if epoch > following.rules.epoch() => {
                Err(ErrorCode::UNKNOWN_LEADER_EPOCH)
            }
            _ if self.log.is_offline() => Err(ErrorCode::KAFKA_STORAGE_ERROR),
            _ => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
        }
    }

    pub fn subscribe(
        &mut self,
        shard: &Rc<Shard>,
        link: &Rc<FollowerLink>,
        subscribe: &Subscribe,
        now: Instant,
    ) -> Result<(), Rejection> {
        let Role::Leading(leading) = &mut self.role else {
            return Err(Rejection::NotLeader);
        };
        let follower = (link.node, link.incarnation);
        let registered = shard
            .cluster
            .image()
            .node(link.node)
            .map(|node| node.incarnation);
        let verdict = leading.rules.handle_subscribe(
            follower,
            registered,
            subscribe,
            &self.log.history(),
            now,
        );
        if verdict.is_ok() {
            leading.links.retain(|other| other.node != link.node);
            leading.links.push(link.clone());
        }
        self.lead(shard, |_| {});
        verdict
    }

    /// Gives the leader an event that came over `link`, unless the follower has moved to another.
    pub fn lead_on<T>(
        &mut self,
        shard: &Rc<Shard>,
        link: &Rc<FollowerLink>,
        event: impl FnOnce(&mut Leader<Waiter>) -> T,
    ) -> Option<T> {
        let Role::Leading(leading) = &self.role else {
            return None;
        };
        leading
            .links
            .iter()
            .find(|current| Rc::ptr_eq(current, link))?;
        self.lead(shard, event)
    }

    /// Tells the leader that `feed` and `batches` are on their way. Returns the feed to send.
    pub fn fed(
        &mut self,
        shard: &Rc<Shard>,
        link: &Rc<FollowerLink>,
        feed: Feed,
        batches: &[Batch],
    ) -> Option<Feed> {
        let follows = batches
            .first()
            .map_or(feed.follows, |first| first.header.base_offset());
        let end = batches
            .last()
            .map_or(feed.follows, |last| last.header.end_offset());
        let is_current = self.lead_on(shard, link, |leader| {
            leader.handle_fed(link.node, feed.subscription, end)
        })?;
        is_current.then(|| {
            shard.metrics.count_replicated(batches);
            Feed { follows, ..feed }
        })
    }

    /// Gives the leader an event, if this replica leads, and does what it then asks for.
    pub(super) fn lead<T>(
        &mut self,
        shard: &Rc<Shard>,
        event: impl FnOnce(&mut Leader<Waiter>) -> T,
    ) -> Option<T> {
        let Role::Leading(leading) = &mut self.role else {
            return None;
        };
        let (log, outcome) = (&self.log, event(&mut leading.rules));
        while let Some(action) = leading.rules.poll_action() {
            match action {
                LeaderAction::Sync => shard.store_of(log).request_sync(log),
                LeaderAction::RaiseHighWatermark(offset) => commit(log, &mut self.watchers, offset),
                LeaderAction::Answer(waiter, code) => waiter.answer(code),
                LeaderAction::Feed(node, urgency) => {
                    let link = leading.links.iter().find(|link| link.node == node);
                    link.expect("a stream has a link").queue(log.id(), urgency);
                }
                LeaderAction::Propose(revision, proposal) => {
                    let change = Change::AlterPartition {
                        id: log.id(),
                        leader: shard.cluster.node_id(),
                        leader_epoch: leading.rules.epoch(),
                        revision,
                        proposal,
                    };
                    shard.replication.proposals.push(log.id(), change);
                }
                LeaderAction::LowWatermarkRose => self.watchers.wake_all(),
            }
        }
        if !leading.links.is_empty() {
            log.keep_in_tail_from(leading.rules.unsent_from());
        }
        Some(outcome)
    }
}
