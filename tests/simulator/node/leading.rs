//! Drives the real [`Leader`]s, and their links to their followers.

use std::collections::BTreeSet;
use std::time::Duration;

use ringwake::internals::controller::Change;
use ringwake::internals::metadata::PartitionState;
use ringwake::internals::partition::{
    Acks, Append, Feed, Leader, LeaderAction, Policy, Proposal, Rejection, Subscribe, ToLeader,
    Urgency,
};
use ringwake::internals::protocol::batch::Marker;
use ringwake::internals::protocol::{ErrorCode, NodeId};

use super::log::Entry;
use super::shard::{Replica, Role, Shard};
use crate::clients::{Origin, Produce};
use crate::event::{Frame, MILLISECOND, Micros, ShardInput};
use crate::network::ConnectionId;
use crate::surroundings::Surroundings;

const PRODUCE_TIMEOUT: Duration = Duration::from_millis(800);
const RETRY_AFTER_ERROR: Micros = 500 * MILLISECOND;
const WATERMARK_DELAY: Micros = 20 * MILLISECOND;

/// A request, and the batch in the log that it waits for. A stale marker may have none.
type Waiter = (Produce, Option<Entry>);

pub struct Leading {
    pub rules: Leader<Waiter>,
    /// The link that each follower's stream runs on.
    links: Vec<(NodeId, ConnectionId)>,
}

pub struct FollowerLink {
    node: NodeId,
    incarnation: u64,
    subscribed: BTreeSet<usize>,
    due_now: Vec<usize>,
    due_soon: Vec<usize>,
    due_paced: Vec<usize>,
}

impl Replica {
    pub fn leader(&self) -> Option<&Leader<Waiter>> {
        match &self.role {
            Role::Leading(leading) => Some(&leading.rules),
            _ => None,
        }
    }
}

impl Shard {
    pub(super) fn start_leading(
        &mut self,
        partition: usize,
        state: &PartitionState,
        policy: Policy,
        around: &mut Surroundings,
    ) {
        let replica = &mut self.replicas[partition];
        let (node, epoch, end) = (self.node, state.leader_epoch, replica.log.end);
        around.note(format_args!(
            "node {node} leads t{partition} in epoch {epoch} from {end}"
        ));
        around.audit.elect(partition, state, &replica.log);
        replica.role = Role::Leading(Box::new(Leading {
            rules: Leader::new(state, policy, replica.log.view(), around.now),
            links: Vec::new(),
        }));
        self.lead(partition, around, |_| {});
        around.tempt_fate(node, partition);
    }

    /// Gives the leader an event, if this replica leads, and does what it then asks for.
    pub(super) fn lead<T>(
        &mut self,
        partition: usize,
        around: &mut Surroundings,
        event: impl FnOnce(&mut Leader<Waiter>) -> T,
    ) -> Option<T> {
        let replica = &mut self.replicas[partition];
        let (Role::Leading(leading), log) = (&mut replica.role, &mut replica.log) else {
            return None;
        };
        let (node, outcome) = (self.node, event(&mut leading.rules));
        while let Some(action) = leading.rules.poll_action() {
            match action {
                LeaderAction::Sync => log.sync_wanted = log.end,
                LeaderAction::RaiseHighWatermark(offset) => {
                    around.note(format_args!("node {node} commits t{partition} to {offset}"));
                    let passed = log.raise_high_watermark(offset);
                    around.audit.commit(partition, passed);
                }
                LeaderAction::Answer((request, entry), code) => {
                    if let Some(entry) = entry.filter(|_| !code.is_error()) {
                        around.audit.acknowledge(partition, &entry, request.acks);
                    }
                    request.answer(code, leading.rules.epoch(), around);
                }
                LeaderAction::Feed(follower, urgency) => {
                    let link = leading.links.iter().find(|link| link.0 == follower);
                    let connection = link.expect("a stream has a link").1;
                    if let Some(link) = self.followers.get_mut(&connection) {
                        link.queue(node, connection, partition, urgency, around);
                    }
                }
                LeaderAction::Propose(revision, proposal) => {
                    around.note(format_args!(
                        "node {node} proposes for t{partition} {proposal:?}"
                    ));
                    let (id, state, _) = replica.assignment.as_ref().expect("it leads");
                    if proposal == (Proposal::HandOver { is_caught_up: true }) {
                        around.audit.offer_hand_over(partition, revision, state);
                    }
                    let change = Change::AlterPartition {
                        id: *id,
                        leader: node,
                        leader_epoch: leading.rules.epoch(),
                        revision,
                        proposal,
                    };
                    self.proposals.insert(partition, change);
                    around.tempt_fate(node, partition);
                }
                LeaderAction::LowWatermarkRose => {}
            }
        }
        self.attend(partition, around);
        Some(outcome)
    }

    pub fn produce(&mut self, request: Produce, around: &mut Surroundings) {
        let (partition, acks, now) = (request.partition, request.acks, around.now);
        let is_producers = matches!(request.origin, Origin::Idempotent { .. } | Origin::Heedless);
        let has_room = !is_producers || self.has_room(partition, around);
        let Replica { role, log, .. } = &mut self.replicas[partition];
        let Role::Leading(leading) = role else {
            return request.turn_away(around);
        };
        let (leader, mut batch) = (&leading.rules, request.batch.clone());
        let (epoch, marker) = (leader.epoch(), Marker::parse(&batch));
        let original = match (&request.origin, &marker) {
            (Origin::Coordinator, _) => leader.check_append(acks).map(|()| None),
            (_, Some(marker)) => leader.admit_marker(marker, &log.history),
            (_, None) => (leader.admit(&batch.header, acks, request.clearance, &log.history))
                .map(|original| original.map(|it| it.base_offset..it.end_offset)),
        };
        let (offsets, entry) = match original {
            Err(code) => return request.answer(code, epoch, around),
            Ok(Some(offsets)) if marker.is_some() => {
                around.audit.count("repeated markers");
                let entry = log.between(offsets.start, offsets.end).first().copied();
                (offsets, entry)
            }
            Ok(Some(offsets)) => {
                around.audit.count("recognised retries");
                let entry = log.from(offsets.start).first().copied();
                assert!(
                    entry.is_some_and(|it| it.content == request.content),
                    "t{partition}: batch {} is taken for a retry of {offsets:?}, where the log has {entry:?}",
                    request.content
                );
                (offsets, entry)
            }
            Ok(None) if !has_room => {
                return request.answer(ErrorCode::KAFKA_STORAGE_ERROR, epoch, around);
            }
            Ok(None) => {
                batch.stamp(log.end, epoch);
                let is_caching = around.scenario.topics[partition].write_caching;
                let asks_for_sync = marker.is_some() || (acks == Acks::All && !is_caching);
                let entry =
                    (around.audit).append(partition, request.content, &batch, asks_for_sync);
                around.note(format_args!(
                    "node {} appends to t{partition} {entry:?}",
                    self.node
                ));
                log.append(entry);
                (entry.base..entry.end, Some(entry))
            }
        };
        let append = Append {
            offsets,
            acks,
            deadline: now + PRODUCE_TIMEOUT,
            waiter: (request, entry),
        };
        self.lead(partition, around, |leader| match marker {
            Some(_) => leader.handle_marker(append, now),
            None => leader.handle_append(append, now),
        });
    }

    pub(super) fn accept(&mut self, connection: ConnectionId, node: NodeId, incarnation: u64) {
        let link = FollowerLink {
            node,
            incarnation,
            subscribed: BTreeSet::new(),
            due_now: Vec::new(),
            due_soon: Vec::new(),
            due_paced: Vec::new(),
        };
        self.followers.insert(connection, link);
    }

    pub(super) fn hear_follower(
        &mut self,
        connection: ConnectionId,
        messages: Vec<(usize, ToLeader)>,
        around: &mut Surroundings,
    ) {
        if !self.followers.contains_key(&connection) {
            return;
        }
        let (now, mut rejections) = (around.now, Vec::new());
        for (partition, message) in messages {
            match message {
                ToLeader::Report(report) => {
                    self.lead_on(partition, connection, around, |leader, follower| {
                        leader.handle_report(follower, &report, now)
                    });
                }
                ToLeader::Subscribe(subscribe) => {
                    if let Err(why) = self.subscribe(partition, connection, &subscribe, around) {
                        rejections.push((partition, subscribe.report.subscription, why));
                    }
                }
            }
        }
        if !rejections.is_empty() {
            around.send_frame(connection, self.node, Frame::Rejections(rejections));
        }
    }

    pub(super) fn lose_follower(&mut self, connection: ConnectionId, around: &mut Surroundings) {
        let now = around.now;
        let link = self.followers.remove(&connection);
        for partition in link.into_iter().flat_map(|link| link.subscribed) {
            self.lead_on(partition, connection, around, |leader, follower| {
                leader.handle_lost_link(follower, now)
            });
        }
    }

    pub(super) fn promote_due_soon(&mut self, connection: ConnectionId, around: &mut Surroundings) {
        if let Some(link) = self.followers.get_mut(&connection) {
            link.due_now.append(&mut link.due_soon);
            self.feed(connection, around);
        }
    }

    pub(super) fn feed(&mut self, connection: ConnectionId, around: &mut Surroundings) {
        let Some(link) = self.followers.get_mut(&connection) else {
            return;
        };
        let mut feeds = Vec::new();
        for partition in std::mem::take(&mut link.due_now) {
            let Some(Some(feed)) = self.lead_on(partition, connection, around, Leader::poll_feed)
            else {
                continue;
            };
            if feed.follows < self.replicas[partition].log.end && around.one_in(10) {
                let delay = around.disk_delay(self.node);
                let read = ShardInput::ColdRead(connection, partition, feed);
                around.tell_shard(self.node, delay, read);
            } else {
                feeds.extend(self.fill(connection, partition, feed, around));
            }
        }
        if !feeds.is_empty() {
            around.send_frame(connection, self.node, Frame::Feeds(feeds));
        }
    }

    pub(super) fn feed_paced(&mut self, connection: ConnectionId, around: &mut Surroundings) {
        let Some(link) = self.followers.get_mut(&connection) else {
            return;
        };
        for partition in std::mem::take(&mut link.due_paced) {
            let feed = self.lead_on(partition, connection, around, Leader::poll_paced_feed);
            if let Some(feed) = feed.flatten() {
                around.audit.count("paced feeds");
                let delay = around.disk_delay(self.node);
                let read = ShardInput::ColdRead(connection, partition, feed);
                around.tell_shard(self.node, delay, read);
            }
        }
    }

    pub(super) fn finish_cold_read(
        &mut self,
        connection: ConnectionId,
        partition: usize,
        feed: Feed,
        around: &mut Surroundings,
    ) {
        let filled = self.fill(connection, partition, feed, around);
        if let Some(filled) = filled.filter(|(.., entries)| !entries.is_empty()) {
            around.send_frame(connection, self.node, Frame::Feeds(vec![filled]));
        }
    }

    /// Reads the batches that go with `feed`, and tells the leader that they are on their way.
    fn fill(
        &mut self,
        connection: ConnectionId,
        partition: usize,
        feed: Feed,
        around: &mut Surroundings,
    ) -> Option<(usize, Feed, Vec<Entry>)> {
        let log = &self.replicas[partition].log;
        let limit = match feed.follows < log.start {
            true => 0,
            false => around.random.usize(1..12),
        };
        let entries = log.from(feed.follows);
        let wanted = &entries[..limit.min(entries.len())];
        let entries = log.read(wanted).to_vec();
        if entries.is_empty() && !wanted.is_empty() {
            around.audit.count("feeds held up by damage");
            let again = ShardInput::ColdRead(connection, partition, feed);
            around.tell_shard(self.node, RETRY_AFTER_ERROR, again);
            return None;
        }
        let follows = entries.first().map_or(feed.follows, |first| first.base);
        let end = entries.last().map_or(feed.follows, |last| last.end);
        let is_current = self.lead_on(partition, connection, around, |leader, follower| {
            leader.handle_fed(follower, feed.subscription, end)
        })?;
        is_current.then_some((partition, Feed { follows, ..feed }, entries))
    }

    fn subscribe(
        &mut self,
        partition: usize,
        connection: ConnectionId,
        subscribe: &Subscribe,
        around: &mut Surroundings,
    ) -> Result<(), Rejection> {
        let Replica { role, log, .. } = &mut self.replicas[partition];
        let Role::Leading(leading) = role else {
            return Err(Rejection::NotLeader);
        };
        let link = self.followers.get_mut(&connection).expect("it was heard");
        let follower = (link.node, link.incarnation);
        let registered = self
            .image
            .as_ref()
            .and_then(|image| Some(image.node(link.node)?.incarnation));
        let verdict = (leading.rules).handle_subscribe(
            follower,
            registered,
            subscribe,
            &log.history,
            around.now,
        );
        if verdict.is_ok() {
            leading.links.retain(|other| other.0 != link.node);
            leading.links.push((link.node, connection));
            link.subscribed.insert(partition);
        }
        self.lead(partition, around, |_| {});
        verdict
    }

    /// Gives the leader an event that came over a link, unless the follower has moved to another.
    fn lead_on<T>(
        &mut self,
        partition: usize,
        connection: ConnectionId,
        around: &mut Surroundings,
        event: impl FnOnce(&mut Leader<Waiter>, NodeId) -> T,
    ) -> Option<T> {
        let Role::Leading(leading) = &self.replicas[partition].role else {
            return None;
        };
        let &(follower, _) = leading.links.iter().find(|link| link.1 == connection)?;
        self.lead(partition, around, |leader| event(leader, follower))
    }
}

impl FollowerLink {
    fn queue(
        &mut self,
        node: NodeId,
        connection: ConnectionId,
        partition: usize,
        urgency: Urgency,
        around: &mut Surroundings,
    ) {
        let (due, delay, input) = match urgency {
            Urgency::Paced => {
                let changes = around.scenario.changes.expect("a replica is being added");
                let pause = match around.is_stormy() {
                    true => around.random.u64(..changes.move_pause),
                    false => around.task_delay(),
                };
                (
                    &mut self.due_paced,
                    pause,
                    ShardInput::FeedPaced(connection),
                )
            }
            Urgency::Now => (
                &mut self.due_now,
                around.task_delay(),
                ShardInput::Feed(connection),
            ),
            Urgency::Soon => (
                &mut self.due_soon,
                WATERMARK_DELAY,
                ShardInput::PromoteDueSoon(connection),
            ),
        };
        due.push(partition);
        if due.len() == 1 {
            around.tell_shard(node, delay, input);
        }
    }
}
