//! The protocol of KIP-848: the coordinator assigns, and each member moves to its target at its own
//! pace, through its heartbeats.
//!
//! The group's epoch rises with each change of members, subscriptions or topics. The next heartbeat
//! computes the target for that epoch. A member enters the epoch once it has given up what is not in
//! its target, and gets a partition only when nobody holds it.

pub(super) mod assignor;
mod heartbeat;
mod member;
mod migration;
pub(super) mod partitions;
mod reconcile;
mod subscriptions;
mod view;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

pub use heartbeat::Beat;
use member::{Holding, Member, Profile, Progress};
use partitions::Partitions;
use subscriptions::Subscriptions;

use super::context::{Context, NO_ROOM, millis};
use super::limits::SMALL_MEMBER_BYTES;
use super::request::Refusal;
use super::stored::{EpochValue, Key, TargetValue, Value};
use super::timers::Alarm;
use crate::coordination::Pattern;
use crate::metadata::Image;
use crate::protocol::{ErrorCode, PartitionId, Str};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct ConsumerGroup {
    epoch: i32,
    /// The epoch that the members' targets were computed for.
    target_epoch: i32,
    members: BTreeMap<Str, Member>,

    // Derived from the members.
    instances: HashMap<Str, Str>,
    held: HashSet<PartitionId>,
    subscriptions: Subscriptions,
    member_bytes: usize,
}

impl ConsumerGroup {
    pub fn restore<T>(mut records: BTreeMap<Key, Value>, cx: &mut Context<T>) -> Self {
        let mut group = Self::default();
        let mut topics_hash = None;
        // Keys sort so that a member's other records are still there when its profile comes up.
        while let Some(record) = records.pop_first() {
            match record {
                (_, Value::Epoch(value)) => {
                    group.epoch = value.epoch;
                    topics_hash = Some(value.topics_hash);
                }
                (_, Value::TargetEpoch(value)) => group.target_epoch = value.epoch,
                (Key::Profile(id), Value::Profile(value)) => {
                    let text = value.topic_regex.as_deref();
                    let pattern = text.and_then(|text| compile(Some(&group), text).ok());
                    let mut member = Member {
                        id: id.clone(),
                        profile: Profile::from_value(&value, pattern),
                        ..Member::default()
                    };
                    if let Some(Value::Target(value)) = records.remove(&Key::Target(id.clone())) {
                        member.target = Partitions::from_topics(&value.partitions);
                    }
                    if let Some(Value::Holding(value)) = records.remove(&Key::Holding(id)) {
                        member.holding = Holding::from_value(&value);
                    }
                    group.index(member, cx.image);
                }
                (orphan, _) => cx.erase(orphan),
            }
        }
        if topics_hash != Some(group.subscriptions.hash()) {
            group.advance_epoch(cx);
        }
        group.start_alarms(cx);
        group
    }

    pub fn start_alarms<T>(&self, cx: &mut Context<T>) {
        for member in self.members.values() {
            restart_session(member, cx);
            if member.holding.progress == Progress::Revoking {
                expect_progress(member, cx);
            }
        }
    }

    /// Erases the records of an empty group, so that it can be dropped.
    pub fn dissolve<T>(&self, cx: &mut Context<T>) {
        assert!(self.is_empty());
        cx.erase(Key::TargetEpoch);
        cx.erase(Key::Epoch);
    }

    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>() + self.member_bytes + self.subscriptions.memory_bytes()
    }

    pub fn handle_topics<T>(&mut self, names: &[Arc<str>], old: &Image, cx: &mut Context<T>) {
        if self.subscriptions.update(names, old, cx.image) {
            self.advance_epoch(cx);
        }
    }

    pub fn handle_alarm<T>(&mut self, alarm: Alarm, cx: &mut Context<T>) {
        match alarm {
            Alarm::Session(id) | Alarm::Rebalance(id) => self.evict(&id, cx),
            _ => unreachable!("a KIP-848 group sets no other"),
        }
    }

    /// Adds a member, or updates the one called `earlier`, which may be changing its id.
    fn enrol<T>(
        &mut self,
        id: &Str,
        earlier: Option<&Str>,
        profile: Profile,
        cx: &mut Context<T>,
    ) -> Result<(), Refusal> {
        let earlier = earlier.map(|id| self.members[id].clone());
        self.check_room(earlier.as_ref().map(|it| &it.profile), &profile, cx)?;
        let keeps_targets = earlier.as_ref().is_some_and(|Member { profile: old, .. }| {
            old.subscription == profile.subscription && old.assignor == profile.assignor
        });
        let mut member = earlier.unwrap_or_default();
        if member.id != *id {
            self.remove(&member.id, cx);
            member.id = id.clone();
            member.holding.epoch = 0;
        }
        self.save(Member { profile, ..member }, cx);
        if !keeps_targets {
            self.advance_epoch(cx);
        }
        Ok(())
    }

    fn check_room<T>(
        &self,
        earlier: Option<&Profile>,
        profile: &Profile,
        cx: &Context<T>,
    ) -> Result<(), Refusal> {
        let (limit, code) = (
            cx.settings.max_consumer_members,
            ErrorCode::GROUP_MAX_SIZE_REACHED,
        );
        if earlier.is_none() && self.members.len() >= limit {
            let reason = format!("the group has its most members, {limit}");
            return Err(Refusal::new(code, reason));
        }
        if !self.subscriptions.has_room_for(&profile.subscription) {
            let reason = "the group has too many different subscriptions";
            return Err(Refusal::new(code, reason));
        }
        let size = |it: &Profile| it.text_bytes() + it.subscription.memory_bytes();
        let grows = |earlier| size(profile) > size(earlier).max(SMALL_MEMBER_BYTES);
        if cx.is_crowded && earlier.is_none_or(grows) {
            return Err(NO_ROOM.into());
        }
        Ok(())
    }

    fn advance_epoch<T>(&mut self, cx: &mut Context<T>) {
        self.epoch = self.epoch.checked_add(1).unwrap_or(1);
        let value = EpochValue {
            epoch: self.epoch,
            topics_hash: self.subscriptions.hash(),
        };
        cx.store(Key::Epoch, Value::Epoch(value));
    }

    /// Takes `member` as it now is, and stores the parts that have changed.
    fn save<T>(&mut self, member: Member, cx: &mut Context<T>) {
        let (id, blank) = (&member.id, Member::default());
        let earlier = self.members.get(id);
        if earlier.is_none_or(|earlier| earlier.profile != member.profile) {
            let value = member.profile.to_value();
            cx.store(Key::Profile(id.clone()), Value::Profile(value));
        }
        let earlier = earlier.unwrap_or(&blank);
        if earlier.target != member.target {
            let partitions = member.target.to_topics();
            let value = TargetValue { partitions };
            cx.store(Key::Target(id.clone()), Value::Target(value));
        }
        if earlier.holding != member.holding {
            let value = member.holding.to_value();
            cx.store(Key::Holding(id.clone()), Value::Holding(value));
        }
        self.index(member, cx.image);
    }

    /// Removes a member and has the others share out its partitions.
    fn evict<T>(&mut self, id: &Str, cx: &mut Context<T>) {
        self.remove(id, cx);
        self.advance_epoch(cx);
    }

    fn remove<T>(&mut self, id: &Str, cx: &mut Context<T>) {
        if self.unindex(id) {
            for key in [Key::Holding, Key::Target, Key::Profile] {
                cx.erase(key(id.clone()));
            }
            cx.cancel_alarm(Alarm::Session(id.clone()));
            cx.cancel_alarm(Alarm::Rebalance(id.clone()));
        }
    }

    fn index(&mut self, mut member: Member, image: &Image) {
        // Before the old one is released, so that a lone member's topics are not looked up anew.
        let profile = &mut member.profile;
        profile.subscription = (self.subscriptions).retain(profile.subscription.clone(), image);
        self.unindex(&member.id);
        if let Some(instance_id) = &member.profile.instance_id {
            (self.instances).insert(instance_id.clone(), member.id.clone());
        }
        self.held.extend(member.holding.iter());
        self.member_bytes += member.memory_bytes();
        self.members.insert(member.id.clone(), member);
    }

    /// Whether there was such a member.
    fn unindex(&mut self, id: &str) -> bool {
        let Some(member) = self.members.remove(id) else {
            return false;
        };
        self.subscriptions.release(&member.profile.subscription);
        if let Some(instance_id) = &member.profile.instance_id {
            self.instances.remove(instance_id);
        }
        for partition in member.holding.iter() {
            self.held.remove(&partition);
        }
        self.member_bytes -= member.memory_bytes();
        true
    }
}

fn compile(group: Option<&ConsumerGroup>, text: &str) -> Result<Pattern, String> {
    let known = group.and_then(|group| group.subscriptions.pattern(text));
    known.map_or_else(|| Pattern::compile(text), |known| Ok(known.clone()))
}

fn restart_session<T>(member: &Member, cx: &mut Context<T>) {
    let timeout = match &member.profile.classic {
        Some(classic) => millis(classic.session_timeout_ms),
        None => cx.settings.consumer_session_timeout,
    };
    cx.set_alarm(Alarm::Session(member.id.clone()), timeout);
}

/// Starts the member's rebalance timeout, unless it is running.
fn expect_progress<T>(member: &Member, cx: &mut Context<T>) {
    let timeout = millis(member.profile.rebalance_timeout_ms);
    cx.ensure_alarm(Alarm::Rebalance(member.id.clone()), timeout);
}
