//! Drives the real [`Follower`]s, and their links to their leaders.

use ringwake::internals::partition::{
    Feed, Follower, FollowerAction, LogView, Rejection, Subscription,
};
use ringwake::internals::protocol::{LeaderEpoch, NodeId};

use super::log::{Edit, Entry};
use super::shard::{Role, Shard};
use crate::event::{Frame, MILLISECOND, Micros, ShardInput};
use crate::network::ConnectionId;
use crate::surroundings::Surroundings;

const FIRST_REDIAL: Micros = 10 * MILLISECOND;
const LONGEST_REDIAL: Micros = 250 * MILLISECOND;

#[derive(Default)]
pub struct LeaderLink {
    connection: Option<ConnectionId>,
    pause: Micros,
    /// The partitions that have something to say.
    due: Vec<usize>,
}

impl Shard {
    pub(super) fn start_following(
        &mut self,
        partition: usize,
        leader: NodeId,
        epoch: LeaderEpoch,
        around: &mut Surroundings,
    ) {
        self.leaders.entry(leader).or_insert_with(|| {
            let delay = around.delay(around.scenario.network_delay);
            around.tell_shard(self.node, delay, ShardInput::Dial(leader));
            LeaderLink::default()
        });
        self.replicas[partition].role = Role::Following(leader, Follower::new(epoch));
        self.follow(partition, around, |_, _| {});
    }

    /// Gives the follower an event, if this replica follows, and does what it then asks for.
    pub(super) fn follow<T>(
        &mut self,
        partition: usize,
        around: &mut Surroundings,
        event: impl FnOnce(&mut Follower, LogView<'_>) -> T,
    ) -> Option<T> {
        let replica = &mut self.replicas[partition];
        let (Role::Following(leader, follower), log) = (&mut replica.role, &mut replica.log) else {
            return None;
        };
        let outcome = event(follower, log.view());
        let mut edits = Vec::new();
        while let Some(action) = follower.poll_action() {
            match action {
                FollowerAction::Send => {
                    let link = self.leaders.get_mut(leader).expect("a follower has a link");
                    link.due.push(partition);
                    if link.due.len() == 1 {
                        let delay = around.task_delay();
                        around.tell_shard(self.node, delay, ShardInput::Report(*leader));
                    }
                }
                FollowerAction::Sync => log.sync_wanted = log.end,
                FollowerAction::RaiseHighWatermark(offset) => {
                    let passed = log.raise_high_watermark(offset);
                    around.audit.check_agreement(partition, self.node, passed);
                }
                FollowerAction::Trim(start) => edits.push(Edit::Trim(start)),
                FollowerAction::Truncate(end) => edits.push(Edit::Truncate(end)),
                FollowerAction::Restart(start) => edits.push(Edit::Restart(start)),
            }
        }
        for edit in edits {
            self.edit(partition, edit, around);
        }
        self.attend(partition, around);
        Some(outcome)
    }

    pub(super) fn dial(&mut self, leader: NodeId, around: &mut Surroundings) {
        let members: Vec<_> = (0..self.replicas.len())
            .filter(|&partition| self.follows(partition, leader))
            .collect();
        if members.is_empty() {
            self.leaders.remove(&leader);
            return;
        }
        let link = self.leaders.get_mut(&leader).expect("it has members");
        link.connection = around.dial(self.node, leader);
        let Some(connection) = link.connection else {
            link.pause = (2 * link.pause).clamp(FIRST_REDIAL, LONGEST_REDIAL);
            return around.tell_shard(self.node, link.pause, ShardInput::Dial(leader));
        };
        link.due.clear();
        let ourselves = self.image.as_ref().and_then(|image| image.node(self.node));
        let hello = Frame::Hello {
            follower: self.node,
            incarnation: ourselves.expect("it has registered").incarnation,
        };
        around.send_frame(connection, self.node, hello);
        for partition in members {
            self.follow(partition, around, |follower, _| follower.handle_new_link());
        }
    }

    pub(super) fn lose_leader(&mut self, connection: ConnectionId, around: &mut Surroundings) {
        if let Some(leader) = self.leader_on(connection) {
            self.leaders.insert(leader, LeaderLink::default());
            around.tell_shard(self.node, FIRST_REDIAL, ShardInput::Dial(leader));
        }
    }

    pub(super) fn report(&mut self, leader: NodeId, around: &mut Surroundings) {
        let Some(LeaderLink {
            connection: Some(connection),
            due,
            ..
        }) = self.leaders.get_mut(&leader)
        else {
            return;
        };
        let (connection, mut messages) = (*connection, Vec::new());
        for partition in std::mem::take(due) {
            if self.follows(partition, leader) {
                let message = self.follow(partition, around, |it, log| it.poll_message(log));
                messages.extend(message.flatten().map(|message| (partition, message)));
            }
        }
        if !messages.is_empty() {
            around.send_frame(connection, self.node, Frame::FromFollower(messages));
        }
    }

    pub(super) fn hear_rejections(
        &mut self,
        connection: ConnectionId,
        rejections: Vec<(usize, Subscription, Rejection)>,
        around: &mut Surroundings,
    ) {
        let now = around.now;
        for (partition, subscription, rejection) in rejections {
            if self.follows_on(partition, connection) {
                self.follow(partition, around, |follower, log| {
                    follower.handle_rejection(subscription, rejection, log, now)
                });
            }
        }
    }

    pub(super) fn replicate(
        &mut self,
        connection: ConnectionId,
        feeds: Vec<(usize, Feed, Vec<Entry>)>,
        around: &mut Surroundings,
    ) {
        let now = around.now;
        for (partition, feed, entries) in feeds {
            let has_room = entries.is_empty()
                || (self.has_room(partition, around)
                    && !(around.is_stormy() && around.one_in(100)));
            let admit = |follower: &mut Follower, log: LogView<'_>| {
                let is_admitted = follower.admit(&feed, log, now);
                if is_admitted && !has_room {
                    follower.handle_appended(&feed, log);
                    follower.rest(now);
                }
                is_admitted && has_room
            };
            if self.follows_on(partition, connection)
                && self.follow(partition, around, admit) == Some(true)
            {
                let log = &mut self.replicas[partition].log;
                entries.into_iter().for_each(|entry| log.append(entry));
                self.follow(partition, around, |it, log| it.handle_appended(&feed, log));
            }
        }
    }

    fn follows(&self, partition: usize, leader: NodeId) -> bool {
        matches!(self.replicas[partition].role, Role::Following(node, _) if node == leader)
    }

    fn follows_on(&self, partition: usize, connection: ConnectionId) -> bool {
        (self.leader_on(connection)).is_some_and(|leader| self.follows(partition, leader))
    }

    fn leader_on(&self, connection: ConnectionId) -> Option<NodeId> {
        let mut links = self.leaders.iter();
        Some(*links.find(|(_, it)| it.connection == Some(connection))?.0)
    }
}
