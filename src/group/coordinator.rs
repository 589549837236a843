//! Holds the groups of one partition, and hands each event to the group it concerns.

use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;
use foldhash::HashMap;
use imbl::ordset::DiffItem;

use super::context::Context;
use super::limits::{MAX_GROUPS, MAX_ID_BYTES};
use super::offsets::Offsets;
use super::one_group::Group;
use super::output::Output;
use super::producers::Producers;
use super::replay::Replayed;
use super::stored::{AnyKey, OffsetValue};
use super::timers::{Alarm, Timers};
use super::{BadEntry, Caller, Request, Response};
use crate::coordination::{Action, Now, for_each_entry};
use crate::metadata::{Delta, GroupSettings, Image, Topic};
use crate::protocol::batch::Marker;
use crate::protocol::messages::list_groups::{ListGroupsRequest, ListGroupsResponse};
use crate::protocol::{Batch, ErrorCode, ProducerId, ResourceType, Str};
use crate::security::acl::Resource;

/// `T` is the host's ticket for a reply. Each request's ticket comes back exactly once.
pub struct Coordinator<T> {
    /// None is vacant. The order is the hasher's, so whatever visits several sorts them first.
    pub(super) groups: HashMap<Str, Group<T>>,
    group_bytes: usize,
    producers: Producers,
    /// `None` once replay is over.
    replayed: Option<Replayed>,
    image: Arc<Image>,
    settings: GroupSettings,
    is_crowded: bool,
    timers: Timers,
    output: Output<T>,
    rng: Rng,
}

impl<T> Coordinator<T> {
    /// Member ids are drawn from `seed`, so no two coordinators may share one.
    pub fn new(settings: GroupSettings, seed: u64) -> Self {
        Self {
            groups: HashMap::default(),
            group_bytes: 0,
            producers: Producers::default(),
            replayed: Some(Replayed::default()),
            image: Arc::default(),
            settings,
            is_crowded: false,
            timers: Timers::default(),
            output: Output::new(),
            rng: Rng::with_seed(seed),
        }
    }

    pub(super) fn replay_batch(&mut self, batch: &Batch) -> Result<(), String> {
        let header = &batch.header;
        if header.is_control() {
            if let Some(marker) = Marker::parse(batch) {
                for id in self.producers.handle_marker(&marker, marker.decided_ms) {
                    self.replay_offsets(&id, |it| it.settle(marker.producer, marker.is_commit));
                }
            }
            return Ok(());
        }
        let writer =
            (header.is_transactional()).then(|| (header.producer_id(), header.producer_epoch()));
        for_each_entry(batch, |key, value| self.replay(key, value, writer))
    }

    /// Takes the log's next record, with the producer and epoch of its transaction if it has one.
    /// One whose key is of an unknown type is skipped.
    pub(super) fn replay(
        &mut self,
        key: &[u8],
        value: Option<&[u8]>,
        writer: Option<(ProducerId, i16)>,
    ) -> Result<(), BadEntry> {
        let replayed = self.replayed.as_mut().expect("replay precedes activation");
        match AnyKey::decode(key)? {
            AnyKey::Offset(key) => {
                let value = value.map(OffsetValue::decode).transpose()?;
                self.replay_offsets(key.group, |offsets| match value {
                    Some(value) => offsets.put(key, value, writer.map(|(id, _)| id)),
                    None => _ = offsets.remove(key.topic, key.partition),
                });
                if let Some((producer, epoch)) = writer {
                    self.producers.handle_write(producer, epoch, key.group);
                }
            }
            AnyKey::Members(group, key) => replayed.put(group, key, value)?,
            AnyKey::Unknown => {}
        }
        Ok(())
    }

    fn replay_offsets(&mut self, id: &str, change: impl FnOnce(&mut Offsets)) {
        let group = match self.groups.get_mut(id) {
            Some(group) => group,
            None => {
                let group = Group::new(id);
                self.group_bytes += group.memory_bytes();
                self.groups.entry(group.id.clone()).or_insert(group)
            }
        };
        self.group_bytes -= group.memory_bytes();
        change(&mut group.offsets);
        if group.offsets.is_empty() {
            self.groups.remove(id);
        } else {
            self.group_bytes += group.memory_bytes();
        }
    }

    /// Ends replay: starts every session afresh, and catches up with the topics in `image`.
    pub fn activate(&mut self, image: Arc<Image>, now: Now) {
        self.image = image;
        let replayed = self.replayed.take().expect("activation happens once");
        for (id, records) in replayed.into_groups() {
            self.visit(&id, now, |group, cx| group.restore(records, cx));
        }
        for id in self.ids_where(|_| true) {
            self.visit(&id, now, |group, cx| group.offsets.erase_orphans(cx));
        }
        self.spread_retention_checks(now);
        self.producers.expire(now);
    }

    /// So that the groups are never all scanned in one step.
    fn spread_retention_checks(&mut self, now: Now) {
        let interval = self.settings.offsets_retention_check_interval;
        for id in self.ids_where(|_| true) {
            let deadline = now.instant + interval.mul_f64(0.5 + self.rng.f64() / 2.0);
            self.timers.set((id, Alarm::Retention), deadline);
        }
    }

    pub fn handle_image(&mut self, image: Arc<Image>, settings: GroupSettings, now: Now) {
        let old_settings = std::mem::replace(&mut self.settings, settings);
        let old = std::mem::replace(&mut self.image, image);
        if self.replayed.is_some() || self.groups.is_empty() {
            return;
        }
        if settings.offsets_retention_check_interval
            != old_settings.offsets_retention_check_interval
        {
            self.spread_retention_checks(now);
        }
        let names = reshaped_topics(&old, &self.image);
        self.handle_topics(&names, &old, |_| true, now);
        if !Arc::ptr_eq(old.access(), self.image.access())
            && self.groups.values().any(Group::depends_on_acls)
        {
            let names = topics_with_other_acls(&old, &self.image);
            self.handle_topics(&names, &old, Group::depends_on_acls, now);
        }
    }

    fn handle_topics(
        &mut self,
        names: &[Arc<str>],
        old: &Image,
        may_care: fn(&Group<T>) -> bool,
        now: Now,
    ) {
        if names.is_empty() {
            return;
        }
        for id in
            self.ids_where(|group| may_care(group) && names.iter().any(|name| group.uses(name)))
        {
            self.visit(&id, now, |group, cx| group.handle_topics(names, old, cx));
        }
    }

    pub fn handle_request(&mut self, request: Request, caller: &Caller, ticket: T, now: Now) {
        let refusal = |code| request.refusal(code, caller.version);
        let response = match (&request, request.group_id()) {
            _ if self.replayed.is_some() => refusal(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
            (Request::List(filters), _) => Response::List(self.list(filters)),
            (Request::Mark(marker), _) => self.mark(marker, now),
            (Request::TxnCommit(commit, clearance), Some(id)) if id.len() <= MAX_ID_BYTES => {
                let (producer, epoch) = (commit.producer_id, commit.producer_epoch);
                match self.producers.check(producer, epoch, *clearance) {
                    Err(code) => refusal(code),
                    Ok(()) => {
                        self.visit(id, now, |group, cx| {
                            group.handle_request(&request, caller, ticket, cx);
                        });
                        if (self.groups.get(id)).is_some_and(|it| it.offsets.has_pending(producer))
                        {
                            self.producers.handle_write(producer, epoch, id);
                        }
                        return;
                    }
                }
            }
            (_, Some(id)) if id.len() <= MAX_ID_BYTES => {
                return self.visit(id, now, |group, cx| {
                    group.handle_request(&request, caller, ticket, cx);
                });
            }
            _ => refusal(ErrorCode::INVALID_GROUP_ID),
        };
        self.output.reply(ticket, response);
        self.output.end_step();
    }

    /// The reply to a repeat waits like any other, so it too means that the marker is committed.
    fn mark(&mut self, marker: &Marker, now: Now) -> Response {
        if !self.producers.is_repeat(marker) {
            self.output.append(marker.to_batch());
            for id in self.producers.handle_marker(marker, now.unix_ms) {
                self.visit(&id, now, |group, _| {
                    group.offsets.settle(marker.producer, marker.is_commit);
                });
            }
            self.producers.expire(now);
        }
        Response::Mark(ErrorCode::NONE)
    }

    pub fn handle_timeout(&mut self, now: Now) {
        self.producers.expire(now);
        while let Some((id, alarm)) = self.timers.pop_due(now.instant) {
            self.visit(&id, now, |group, cx| group.handle_alarm(alarm, cx));
        }
    }

    /// When to call `handle_timeout`. `None` if there is nothing to wait for.
    pub fn poll_timeout(&self) -> Option<Instant> {
        let deadlines = [self.timers.next_deadline(), self.producers.next_expiry()];
        deadlines.into_iter().flatten().min()
    }

    /// A reply must not leave before every earlier write is committed.
    pub fn poll_action(&mut self) -> Option<Action<T, Response>> {
        self.output.poll()
    }

    /// An estimate, which costs nothing to read.
    pub fn memory_bytes(&self) -> usize {
        let replayed = self.replayed.as_ref().map_or(0, Replayed::memory_bytes);
        self.group_bytes + self.producers.memory_bytes() + self.timers.memory_bytes() + replayed
    }

    /// While crowded, new groups, members and offsets are refused with a code that clients retry.
    pub fn set_crowded(&mut self, is_crowded: bool) {
        self.is_crowded = is_crowded;
    }

    /// Runs one step of a group. An unknown group is a vacant one, and stays only if that changes.
    fn visit(&mut self, id: &str, now: Now, step: impl FnOnce(&mut Group<T>, &mut Context<T>)) {
        let is_full = self.groups.len() >= MAX_GROUPS;
        let mut fresh = None;
        let (group, is_known) = match self.groups.get_mut(id) {
            Some(group) => {
                self.group_bytes -= group.memory_bytes();
                (group, true)
            }
            None => (fresh.insert(Group::new(id)), false),
        };
        let mut cx = Context {
            group_id: group.id.clone(),
            now,
            image: &self.image,
            settings: &self.settings,
            is_crowded: self.is_crowded || (is_full && !is_known),
            timers: &mut self.timers,
            output: &mut self.output,
            rng: &mut self.rng,
        };
        step(group, &mut cx);
        if group.is_vacant() {
            cx.cancel_alarm(Alarm::Retention);
            self.groups.remove(id);
        } else {
            self.group_bytes += group.memory_bytes();
            if let Some(group) = fresh {
                let interval = cx.settings.offsets_retention_check_interval;
                cx.set_alarm(Alarm::Retention, interval);
                self.groups.insert(group.id.clone(), group);
            }
        }
        self.output.end_step();
    }

    fn ids_where(&self, is_wanted: impl Fn(&Group<T>) -> bool) -> Vec<Str> {
        let wanted = self.groups.values().filter(|group| is_wanted(group));
        let mut ids: Vec<_> = wanted.map(|group| group.id.clone()).collect();
        ids.sort_unstable();
        ids
    }

    fn list(&self, request: &ListGroupsRequest) -> ListGroupsResponse {
        // A filter can be long, and there are few states and types to hold against it.
        let [mut states, mut types] =
            [&request.states_filter, &request.types_filter].map(|filter| {
                let mut verdicts = HashMap::default();
                move |name: &Str| {
                    *verdicts.entry(name.clone()).or_insert_with(|| {
                        let is_named = |wanted: &Str| wanted.trim().eq_ignore_ascii_case(name);
                        filter.is_empty() || filter.iter().any(is_named)
                    })
                }
            });
        let mut groups: Vec<_> = (self.groups.values().map(Group::listing))
            .filter(|group| states(&group.group_state) && types(&group.group_type))
            .collect();
        groups.sort_unstable_by(|a, b| a.group_id.cmp(&b.group_id));
        ListGroupsResponse {
            groups,
            ..Default::default()
        }
    }
}

/// The names of the topics that came, went or grew. Most images only move leaders.
fn reshaped_topics(old: &Image, new: &Image) -> Vec<Arc<str>> {
    let delta = Delta::between(old, new);
    let count = |topic: &Arc<Topic>| topic.partition_count();
    let changed = (delta.changed_topics.iter())
        .filter_map(|&id| new.topic_by_id(id))
        .filter(|topic| old.topic_by_id(topic.id).map(count) != Some(count(topic)));
    let topics = changed.chain(&delta.removed_topics);
    topics.map(|topic| topic.name.clone()).collect()
}

/// After many changes that is every topic, which is quicker than telling which.
fn topics_with_other_acls(old: &Image, new: &Image) -> Vec<Arc<str>> {
    const MANY: usize = 64;
    let changes = old.access().acls.diff(&new.access().acls);
    let changed = changes.map(|(DiffItem::Add(acl) | DiffItem::Remove(acl))| acl);
    let changed = changed.filter(|acl| acl.resource_type == ResourceType::Topic);
    let changed: Vec<_> = changed.take(MANY).collect();
    let is_touched = |name: &&Arc<str>| {
        changed.len() == MANY
            || changed
                .iter()
                .any(|acl| Resource::Topic(name).is_under(acl))
    };
    let names = new.topics().map(|topic| &topic.name);
    names.filter(is_touched).cloned().collect()
}
