//! A node's replicas: which role each has, and how its log and its alarm reach that role.

use std::collections::BTreeMap;
use std::sync::Arc;

use ringwake::internals::controller::Change;
use ringwake::internals::metadata::{BrokerSettings, Image, PartitionState, TopicSettings};
use ringwake::internals::partition::{Follower, Policy, Progress};
use ringwake::internals::protocol::{LeaderEpoch, NodeId, Offset, PartitionId};

use super::following::LeaderLink;
use super::leading::{FollowerLink, Leading};
use super::log::{Edit, Log};
use super::seat::Seat;
use crate::event::{Frame, Micros, ShardInput, Tenancy};
use crate::groups::Groups;
use crate::network::ConnectionId;
use crate::surroundings::Surroundings;
use crate::transactions::{Errands, Transactions};

pub struct Shard {
    pub node: NodeId,
    /// `None` until the logs are recovered.
    pub image: Option<Arc<Image>>,
    /// One for each partition. Those that are placed elsewhere stay idle and empty.
    pub replicas: Vec<Replica>,
    pub groups: Option<Seat<Groups>>,
    pub transactions: Option<Seat<Transactions>>,
    pub errands: Errands,
    pub(super) leaders: BTreeMap<NodeId, LeaderLink>,
    pub(super) followers: BTreeMap<ConnectionId, FollowerLink>,
    /// Only the latest of each partition.
    pub(super) proposals: BTreeMap<usize, Change>,
}

#[derive(Default)]
pub struct Replica {
    pub log: Log,
    pub(super) role: Role,
    /// The controller's latest word. While the log is being cut, a new role waits here.
    pub(super) assignment: Option<(PartitionId, PartitionState, Policy)>,
    pub(super) is_cutting: bool,
    pub tenancy: Tenancy,
    alarm: Option<Micros>,
}

#[derive(Default)]
pub(super) enum Role {
    #[default]
    Idle,
    Leading(Box<Leading>),
    Following(NodeId, Follower),
}

impl Shard {
    pub fn new(node: NodeId, partitions: usize) -> Self {
        Self {
            node,
            image: None,
            replicas: (0..partitions).map(|_| Replica::default()).collect(),
            groups: None,
            transactions: None,
            errands: Errands::new(),
            leaders: BTreeMap::new(),
            followers: BTreeMap::new(),
            proposals: BTreeMap::new(),
        }
    }

    /// Drops all that a process holds in memory, and gives up the logs.
    pub(super) fn close(&mut self) -> Vec<Log> {
        (self.groups, self.transactions) = (None, None);
        self.errands.clear();
        self.leaders.clear();
        self.followers.clear();
        self.proposals.clear();
        let replicas = self.replicas.iter_mut().map(std::mem::take);
        replicas.map(|replica| replica.log).collect()
    }

    /// Returns each log's last epoch and end, and the logs that cannot tell.
    pub(super) fn recover(
        &mut self,
        image: Arc<Image>,
        around: &mut Surroundings,
    ) -> (Vec<(PartitionId, LeaderEpoch, Offset)>, Vec<PartitionId>) {
        self.replicas.iter_mut().for_each(|it| it.log.recover());
        self.adopt(image, around);
        let (mut log_ends, mut damaged) = (Vec::new(), Vec::new());
        for replica in &self.replicas {
            let (Some((id, ..)), log) = (&replica.assignment, &replica.log) else {
                continue;
            };
            match log.has_lost_its_end || log.is_offline {
                true => damaged.push(*id),
                false => log_ends.push((*id, log.history.epochs.latest(), log.end)),
            }
        }
        (log_ends, damaged)
    }

    pub(super) fn adopt(&mut self, image: Arc<Image>, around: &mut Surroundings) {
        let settings = around.scenario.settings.clone();
        for partition in 0..self.replicas.len() {
            let sought = &around.scenario.topics[partition];
            let Some((id, state)) = sought.find(&image) else {
                continue;
            };
            let replica = &mut self.replicas[partition];
            if state.replica_on(self.node).is_none() {
                if replica.assignment.is_some() || self.image.is_none() {
                    self.discard(partition, around);
                }
                continue;
            }
            let topic = image.topic(&sought.name).expect("just seen");
            let before = self.image.as_ref().and_then(|it| it.topic(&sought.name));
            let is_configured_alike = before.is_some_and(|it| it.overrides == topic.overrides);
            let policy = match &replica.assignment {
                Some((_, known, _)) if is_configured_alike && known == state => continue,
                Some((.., policy)) if is_configured_alike => *policy,
                _ => Policy::new(
                    &BrokerSettings::resolve(&settings, &image),
                    &TopicSettings::resolve(&settings, &image, topic),
                ),
            };
            replica.assignment = Some((id, state.clone(), policy));
            self.assume(partition, around);
        }
        self.image = Some(image);
    }

    /// Ends a replica and drops its log. Returns what it was.
    pub(super) fn discard(&mut self, partition: usize, around: &mut Surroundings) -> Replica {
        self.lead(partition, around, |leader| leader.resign());
        let replica = &mut self.replicas[partition];
        let vacancy = Replica {
            tenancy: replica.tenancy + 1,
            ..Replica::default()
        };
        std::mem::replace(replica, vacancy)
    }

    pub(super) fn handle(&mut self, input: ShardInput, around: &mut Surroundings) {
        match input {
            ShardInput::Produce(request) => self.produce(request, around),
            ShardInput::Group(call) => call.arrive(self, around),
            ShardInput::Transaction(message) => message.arrive(self, around),
            ShardInput::SeatAlarm => {}
            ShardInput::Alarm(partition, at) => self.ring(partition, at, around),
            ShardInput::Stored(partition, tenancy, ..)
            | ShardInput::Edited(partition, tenancy)
            | ShardInput::Mended(partition, tenancy, _)
                if tenancy != self.replicas[partition].tenancy => {}
            ShardInput::Stored(partition, _, cuts, reached) => {
                self.finish_storing(partition, cuts, reached, around)
            }
            ShardInput::Edited(partition, _) => self.finish_edit(partition, around),
            ShardInput::Mended(partition, _, copy) => {
                if self.replicas[partition].log.mend(copy) {
                    around.audit.count("mended batches");
                }
            }
            ShardInput::Dial(leader) => self.dial(leader, around),
            ShardInput::Report(leader) => self.report(leader, around),
            ShardInput::Feed(link) => self.feed(link, around),
            ShardInput::FeedPaced(link) => self.feed_paced(link, around),
            ShardInput::PromoteDueSoon(link) => self.promote_due_soon(link, around),
            ShardInput::ColdRead(link, partition, feed) => {
                self.finish_cold_read(link, partition, feed, around)
            }
            ShardInput::Frame(link, frame) => match frame {
                Frame::Hello {
                    follower,
                    incarnation,
                } => self.accept(link, follower, incarnation),
                Frame::FromFollower(messages) => self.hear_follower(link, messages, around),
                Frame::Rejections(rejections) => self.hear_rejections(link, rejections, around),
                Frame::Feeds(feeds) => self.replicate(link, feeds, around),
            },
            ShardInput::Closed(link) => {
                self.lose_follower(link, around);
                self.lose_leader(link, around);
            }
        }
    }

    pub(super) fn attend_seats(&mut self, around: &mut Surroundings) {
        self.attend_seat::<Groups>(around);
        self.attend_seat::<Transactions>(around);
    }

    /// Queues a trim or a cut. They complete in order.
    pub fn edit(&mut self, partition: usize, edit: Edit, around: &mut Surroundings) {
        around.note(format_args!("node {} t{partition} {edit:?}", self.node));
        let replica = &mut self.replicas[partition];
        replica.is_cutting |= !matches!(edit, Edit::Trim(_));
        replica.log.edits.push_back(edit);
        let delay = around.disk_delay(self.node);
        let edited = ShardInput::Edited(partition, replica.tenancy);
        around.tell_shard(self.node, delay, edited);
    }

    /// Starts whatever disk work and alarm the replica now needs.
    pub(super) fn attend(&mut self, partition: usize, around: &mut Surroundings) {
        let replica = &mut self.replicas[partition];
        let due = replica.poll_timeout();
        if let Some(at) = around.advance_alarm(&mut replica.alarm, due) {
            let alarm = ShardInput::Alarm(partition, at);
            around.tell_shard(self.node, at - around.time, alarm);
        }

        let log = &mut replica.log;
        let is_unwritten = log.progress.written < log.end;
        let awaits_sync = log.progress.synced < log.sync_wanted;
        if !log.is_storing && (is_unwritten || awaits_sync) {
            log.is_storing = true;
            let mut goal = Progress::at(log.end);
            if !awaits_sync || (is_unwritten && around.random.bool()) {
                goal.synced = log.progress.synced;
            }
            let delay = around.disk_delay(self.node);
            let stored = ShardInput::Stored(partition, replica.tenancy, log.cuts, goal);
            around.tell_shard(self.node, delay, stored);
        }
    }

    fn assume(&mut self, partition: usize, around: &mut Surroundings) {
        let replica = &mut self.replicas[partition];
        let (_, state, policy) = replica.assignment.clone().expect("it has been given one");
        let epoch = match &replica.role {
            Role::Idle => None,
            Role::Leading(leading) => Some(leading.rules.epoch()),
            Role::Following(_, follower) => Some(follower.epoch()),
        };
        let (now, log) = (around.now, &replica.log);
        let is_able = |&it: &NodeId| !log.is_offline && (!log.has_lost_its_end || it == self.node);
        let leader = state.leader.filter(is_able);
        if leader.is_some() && epoch == Some(state.leader_epoch) {
            self.lead(partition, around, |it| it.handle_state(&state, policy, now));
            return;
        }
        self.lead(partition, around, |leader| leader.resign());
        let replica = &mut self.replicas[partition];
        replica.role = Role::Idle;
        match leader.filter(|_| !replica.is_cutting) {
            Some(node) if node == self.node => {
                self.start_leading(partition, &state, policy, around)
            }
            Some(node) => self.start_following(partition, node, state.leader_epoch, around),
            None => self.regain_end(partition, &state, around),
        }
    }

    fn ring(&mut self, partition: usize, at: Micros, around: &mut Surroundings) {
        let alarm = &mut self.replicas[partition].alarm;
        if alarm.take_if(|alarm| *alarm == at).is_none() {
            return;
        }
        let now = around.now;
        self.lead(partition, around, |leader| leader.handle_timeout(now));
        self.follow(partition, around, |it, _| it.handle_timeout(now));
        assert!(
            (self.replicas[partition].poll_timeout()).is_none_or(|due| due > now),
            "t{partition} on node {} asks for a busy loop",
            self.node
        );
    }

    fn finish_storing(
        &mut self,
        partition: usize,
        cuts: u32,
        reached: Progress,
        around: &mut Surroundings,
    ) {
        let log = &mut self.replicas[partition].log;
        log.is_storing = false;
        if log.cuts == cuts {
            log.progress = reached;
            if reached.synced == log.end && around.one_in(4) {
                log.checkpoint();
            }
        }
        self.announce_progress(partition, around);
    }

    fn finish_edit(&mut self, partition: usize, around: &mut Surroundings) {
        let replica = &mut self.replicas[partition];
        let log = &mut replica.log;
        match log.edits.pop_front().expect("one was queued") {
            Edit::Trim(start) => {
                around.audit.count("trims");
                log.trim(start);
                return self.announce_progress(partition, around);
            }
            Edit::Truncate(end) => {
                around.audit.count("truncations");
                log.truncate(end);
            }
            Edit::Restart(start) => {
                around.audit.count("log restarts");
                log.restart(start);
            }
            Edit::Reopen => {
                around.audit.count("regained log ends");
                log.has_lost_its_end = false;
            }
        }
        around.audit.note_cut(partition, log);
        replica.is_cutting = false;
        match replica.role {
            Role::Idle => self.assume(partition, around),
            _ => drop(self.follow(partition, around, |it, _| it.handle_cut())),
        }
        around.tempt_fate(self.node, partition);
    }

    fn announce_progress(&mut self, partition: usize, around: &mut Surroundings) {
        let log = &self.replicas[partition].log;
        let (start, progress, now) = (log.start, log.progress, around.now);
        let led = self.lead(partition, around, |it| {
            it.handle_progress(start, progress, now)
        });
        let followed = self.follow(partition, around, |it, _| it.handle_progress());
        if led.or(followed).is_none() {
            self.attend(partition, around);
        }
    }
}

impl Replica {
    fn poll_timeout(&self) -> Option<std::time::Instant> {
        match &self.role {
            Role::Idle => None,
            Role::Leading(leading) => leading.rules.poll_timeout(),
            Role::Following(_, follower) => follower.poll_timeout(),
        }
    }
}
