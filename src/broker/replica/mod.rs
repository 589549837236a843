//! One partition on the shard that owns it: joins the rules of its role to the log, to the links,
//! and to the clients that wait on it.

mod appending;
mod dropped;
mod following;
mod health;
mod leading;
mod receipt;
mod serving;
mod standing;

use std::rc::Rc;
use std::time::Instant;

use self::following::Following;
use self::leading::Leading;
pub use self::receipt::{Appended, Delivery, Receipt};
pub use self::standing::{is_whole, may_be_refilled};
use super::shard::Shard;
use super::watch::Watchers;
use crate::metadata::{Ailment, PartitionState, TopicSettings};
use crate::partition::Policy;
use crate::protocol::Offset;
use crate::storage::{Log, RollPolicy};

/// What the controller says of a partition, as one image has it.
pub struct Assignment<'a> {
    pub state: &'a PartitionState,
    /// The shard that owns it on its leader.
    pub leader_shard: Option<u16>,
    pub settings: &'a Rc<TopicSettings>,
    pub policy: Policy,
}

enum Role {
    /// It has no leader, or it is to follow and has lost its log's end.
    Idle,
    Leading(Box<Leading>),
    Following(Box<Following>),
}

pub struct Replica {
    pub log: Rc<Log>,
    pub watchers: Watchers,
    settings: Rc<TopicSettings>,
    role: Role,
    /// While the log is being cut, or is [held](Self::hold), a new role waits here.
    cutting: Option<Box<Cutting>>,
    /// The log that it had when it was held. It gets another if its drive fails.
    held_with: Option<Rc<Log>>,
    /// What the latest image says ails it.
    reported_ailment: Option<Ailment>,
    has_leader: bool,
    /// The earliest time for which the shard's alarm heap has this replica.
    pub alarm: Option<Instant>,
}

#[derive(Default)]
struct Cutting {
    next: Option<(PartitionState, Option<u16>, Policy)>,
}

impl Replica {
    pub fn new(log: Rc<Log>, settings: Rc<TopicSettings>) -> Self {
        Self {
            log,
            watchers: Watchers::default(),
            settings,
            role: Role::Idle,
            cutting: None,
            held_with: None,
            reported_ailment: None,
            has_leader: false,
            alarm: None,
        }
    }

    pub fn settings(&self) -> &TopicSettings {
        &self.settings
    }

    /// The coordinators may use half of the disk's reserve, so that consumers go on when it is full.
    pub fn has_room(&self, shard: &Shard) -> bool {
        let store = shard.store_of(&self.log);
        let has_space =
            !store.is_full() || (self.settings.is_internal && store.has_half_its_reserve());
        has_space && !self.log.has_lost_its_end()
    }

    /// So may markers, so that transactions still end.
    fn has_room_for_markers(&self, shard: &Shard) -> bool {
        let store = shard.store_of(&self.log);
        (!store.is_full() || store.has_half_its_reserve()) && !self.log.has_lost_its_end()
    }

    /// Every replica of the partition has synced what lies below this.
    pub fn synced_everywhere(&self) -> Offset {
        match &self.role {
            Role::Idle => Offset::ZERO,
            Role::Leading(leading) => leading.rules.synced_everywhere(),
            Role::Following(following) => following.rules.synced_everywhere(),
        }
    }

    /// Takes the role that the controller has given this node.
    pub fn assume(&mut self, shard: &Rc<Shard>, assignment: &Assignment<'_>, now: Instant) {
        let &Assignment {
            state,
            leader_shard,
            settings,
            policy,
        } = assignment;
        if self.settings != *settings {
            shard.cleaning.handle_new_settings();
        }
        self.settings = settings.clone();
        self.reported_ailment = state.ailment(shard.cluster.node_id());
        self.has_leader = state.leader.is_some();
        shard.repairs.hasten(self.log.id());
        self.review(shard);
        let has_lost_its_end = self.log.has_lost_its_end();
        let may_follow = !has_lost_its_end && self.log.dropped_from().is_none();
        let leader = state
            .leader
            .zip(leader_shard)
            .filter(|_| !self.log.is_offline())
            .filter(|&(node, _)| may_follow || node == shard.cluster.node_id())
            .filter(|_| !shard.replicas.is_retired());
        let epoch = match &self.role {
            Role::Idle => None,
            Role::Leading(leading) => Some(leading.rules.epoch()),
            Role::Following(following) => Some(following.rules.epoch()),
        };
        if epoch == leader.map(|_| state.leader_epoch) && epoch.is_some() {
            self.lead(shard, |leader| leader.handle_state(state, policy, now));
            self.follow_membership(shard, state);
            return;
        }
        self.resign(shard);
        match (&mut self.cutting, leader) {
            (Some(cutting), _) => cutting.next = Some((state.clone(), leader_shard, policy)),
            (None, Some((node, _))) if node == shard.cluster.node_id() => {
                self.accept_dropped(shard);
                self.start_leading(shard, state, policy, now)
            }
            (None, Some(leader)) => self.start_following(shard, leader, state),
            (None, None) if has_lost_its_end => self.regain_end(shard, assignment),
            (None, None) if !may_follow => self.cut_dropped(shard, assignment),
            (None, None) => {}
        }
    }

    /// Keeps a new replica from taking any role until it is released.
    pub fn hold(&mut self) {
        self.cutting = Some(Box::default());
        self.held_with = Some(self.log.clone());
    }

    /// Ends the hold that began when its log was `log`, and none of a later replica's.
    pub fn release(&mut self, shard: &Rc<Shard>, log: &Rc<Log>) {
        if (self.held_with.take_if(|held| Rc::ptr_eq(held, log))).is_some() {
            self.finish_cut(shard, true);
        }
    }

    /// Gives up its role, failing every request that waits on it first.
    pub fn resign(&mut self, shard: &Rc<Shard>) {
        self.lead(shard, |leader| leader.resign());
        if let Role::Following(following) = std::mem::replace(&mut self.role, Role::Idle) {
            following.link.leave(self.log.id());
        }
        self.log.keep_in_tail_from(None);
        self.watchers.wake_all();
    }

    /// More of the log has been written or synced, its start has moved, or it is found damaged.
    pub fn handle_progress(&mut self, shard: &Rc<Shard>, now: Instant) {
        if self.log.needs_mending() || self.reported_ailment == Some(Ailment::Damaged) {
            self.review(shard);
        }
        let (start, progress) = (self.log.start(), self.log.progress());
        match &mut self.role {
            Role::Idle => {}
            Role::Leading(leading) => {
                (leading.rules.stored_by(progress)).for_each(|waiter| waiter.handle_stored(now));
                self.lead(shard, |leader| leader.handle_progress(start, progress, now));
            }
            Role::Following(following) => {
                following.release_credit(progress.written);
                self.follow(shard, |follower, _| follower.handle_progress());
            }
        }
    }

    pub fn handle_timeout(&mut self, shard: &Rc<Shard>, now: Instant) {
        self.lead(shard, |leader| leader.handle_timeout(now));
        self.follow(shard, |follower, _| follower.handle_timeout(now));
    }

    pub fn poll_timeout(&self) -> Option<Instant> {
        match &self.role {
            Role::Idle => None,
            Role::Leading(leading) => leading.rules.poll_timeout(),
            Role::Following(following) => following.rules.poll_timeout(),
        }
    }
}

/// Raises the high watermark, and tells the fetches that wait for it.
fn commit(log: &Log, watchers: &mut Watchers, offset: Offset) {
    let (committed, stable) = (log.high_watermark(), log.last_stable_offset());
    log.raise_high_watermark(offset);
    watchers.notify(|| {
        // A marker also releases all that its transaction held back.
        let is_released = log.last_stable_offset() > stable;
        log.bytes_between(if is_released { stable } else { committed }, offset)
    });
}

pub fn roll_policy(settings: &TopicSettings) -> RollPolicy {
    RollPolicy {
        segment_bytes: settings.segment_bytes,
        segment_ms: settings.segment_ms,
    }
}
