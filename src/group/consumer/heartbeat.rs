//! ConsumerGroupHeartbeat, with which a member joins, learns its partitions, reports and leaves.

use std::sync::Arc;
use std::time::Duration;

use super::assignor::Assignor;
use super::member::PAUSED;
use super::subscriptions::Subscription;
use super::{
    ConsumerGroup, Holding, Partitions, Pattern, Profile, Progress, compile, expect_progress,
    restart_session,
};
use crate::group::Caller;
use crate::group::context::{Context, detach};
use crate::group::limits::MAX_ID_BYTES;
use crate::group::request::Refusal;
use crate::group::timers::Alarm;
use crate::protocol::messages::consumer_group_heartbeat::{
    Assignment, ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
};
use crate::protocol::{ErrorCode, Str};

const JOINING: i32 = 0;
const LEAVING: i32 = -1;
/// A member that is not settled is asked back after a tenth of the interval, but no sooner than this.
const MIN_HURRIED_INTERVAL: Duration = Duration::from_millis(50);

/// A heartbeat that is sound in itself. A field that it leaves out has not changed.
pub struct Beat<'a> {
    request: &'a ConsumerGroupHeartbeatRequest,
    caller: &'a Caller,
    assignor: Option<Assignor>,
    /// `Some(None)` ends a subscription by expression.
    pattern: Option<Option<Pattern>>,
}

impl<'a> Beat<'a> {
    pub fn check(
        request: &'a ConsumerGroupHeartbeatRequest,
        caller: &'a Caller,
        group: Option<&ConsumerGroup>,
    ) -> Result<Self, Refusal> {
        if let Some(reason) = flaw(request, caller.version) {
            return Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason));
        }
        let assignor = request.server_assignor.as_deref().map(|name| {
            let reason = "the assignors are uniform and range";
            Assignor::named(name).ok_or(Refusal::new(ErrorCode::UNSUPPORTED_ASSIGNOR, reason))
        });
        let pattern = match request.subscribed_topic_regex.as_deref() {
            None => None,
            Some("") => Some(None),
            Some(text) => Some(Some(compile(group, text).map_err(|reason| {
                let reason = format!("the regular expression cannot be used: {reason}");
                Refusal::new(ErrorCode::INVALID_REGULAR_EXPRESSION, reason)
            })?)),
        };
        Ok(Self {
            request,
            caller,
            assignor: assignor.transpose()?,
            pattern,
        })
    }

    fn has_subscription(&self) -> bool {
        self.request.subscribed_topic_names.is_some() || self.pattern.is_some()
    }

    fn describes_member(&self) -> bool {
        self.has_subscription()
            || self.request.rebalance_timeout_ms >= 0
            || self.request.rack_id.is_some()
            || self.assignor.is_some()
    }

    /// A client says everything again after an error or a lost reply, and expects the same.
    fn is_full(&self) -> bool {
        self.has_subscription()
            && self.request.rebalance_timeout_ms >= 0
            && self.request.topic_partitions.is_some()
    }

    fn applied_to(&self, earlier: &Profile) -> Profile {
        let (request, known) = (self.request, &earlier.subscription);
        let names = request.subscribed_topic_names.as_deref();
        let pattern = self.pattern.as_ref().unwrap_or(&known.pattern);
        let subscription = Subscription::new(
            names.unwrap_or(known.names()),
            pattern.clone(),
            self.caller.subject.clone(),
        );
        Profile {
            instance_id: detach(&request.instance_id).or_else(|| earlier.instance_id.clone()),
            rack_id: detach(&request.rack_id).or_else(|| earlier.rack_id.clone()),
            client_id: self.caller.kept_client_id(),
            client_host: self.caller.kept_host(),
            subscription: Arc::new(subscription),
            rebalance_timeout_ms: match request.rebalance_timeout_ms {
                -1 => earlier.rebalance_timeout_ms,
                given => given,
            },
            assignor: self.assignor.or(earlier.assignor),
            classic: None,
        }
    }
}

fn flaw(request: &ConsumerGroupHeartbeatRequest, version: i16) -> Option<&'static str> {
    let is_joining = request.member_epoch == JOINING;
    let is_unusable = |id: &Str| id.is_empty() || id.len() > MAX_ID_BYTES;
    // In version 0 the coordinator names a new member. From 1 the client does (KIP-1082).
    let is_to_be_named = version == 0 && is_joining && request.member_id.is_empty();
    let (names, owned) = (&request.subscribed_topic_names, &request.topic_partitions);
    Some(if request.group_id.is_empty() {
        "the group id is empty"
    } else if is_unusable(&request.member_id) && !is_to_be_named {
        "the member id is empty or too long"
    } else if (request.instance_id.iter().chain(&request.rack_id)).any(is_unusable) {
        "the instance id or the rack is empty or too long"
    } else if request.member_epoch < PAUSED {
        "the member epoch is below -2"
    } else if request.member_epoch == PAUSED && request.instance_id.is_none() {
        "only a member with an instance id can leave with epoch -2"
    } else if request.rebalance_timeout_ms < if is_joining { 0 } else { -1 } {
        "the rebalance timeout is missing or negative"
    } else if is_joining && owned.as_ref().is_none_or(|owned| !owned.is_empty()) {
        "a joining member must send an empty list of partitions"
    } else if is_joining && names.is_none() && request.subscribed_topic_regex.is_none() {
        "a joining member must name topics or a regular expression"
    } else if !Subscription::are_within_limits(names.as_deref().unwrap_or_default()) {
        "the subscription names too many topics, or names that are too long"
    } else {
        return None;
    })
}

impl ConsumerGroup {
    pub fn heartbeat<T>(
        &mut self,
        beat: &Beat,
        cx: &mut Context<T>,
    ) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
        let request = beat.request;
        let owned = (request.topic_partitions.as_deref()).map(Partitions::from_topics);
        let id = if request.member_epoch == JOINING {
            self.join(beat, cx)?
        } else {
            let member = self.identify(&request.member_id, &request.instance_id, false)?;
            let id = member.id.clone();
            if request.member_epoch < JOINING {
                return Ok(self.leave(id, request.member_epoch, cx));
            }
            check_epoch(&member.holding, request.member_epoch, owned.as_ref())?;
            if beat.describes_member()
                || !(member.profile.subscription).is_for(beat.caller.subject.as_ref())
            {
                self.enrol(&id, Some(&id), beat.applied_to(&member.profile), cx)?;
            }
            id
        };
        self.refresh_target(cx);

        // A request from the previous epoch may be an old one that was delayed, so its word on what
        // the member reads frees nothing. The member is only told again what it missed.
        let before = self.members[&id].holding.clone();
        let is_current = [JOINING, before.epoch].contains(&request.member_epoch);
        if is_current {
            self.reconcile(&id, owned.as_ref(), cx);
        }
        let member = &self.members[&id];
        restart_session(member, cx);
        if member.holding.revoking != before.revoking || request.member_epoch == JOINING {
            cx.cancel_alarm(Alarm::Rebalance(id.clone()));
        }
        if member.holding.progress == Progress::Revoking {
            expect_progress(member, cx);
        }

        let mut interval = cx.settings.consumer_heartbeat_interval;
        if !self.is_settled(member) {
            interval = interval.min(MIN_HURRIED_INTERVAL.max(interval / 10));
        }
        let assigned = &member.holding.assigned;
        let is_news = !is_current || beat.is_full() || *assigned != before.assigned;
        Ok(ConsumerGroupHeartbeatResponse {
            member_id: Some(id),
            member_epoch: member.holding.epoch,
            heartbeat_interval_ms: interval.as_millis().try_into().unwrap_or(i32::MAX),
            assignment: is_news.then(|| Assignment {
                topic_partitions: assigned.to_topics(),
            }),
            ..Default::default()
        })
    }

    /// Returns the member's id.
    fn join<T>(&mut self, beat: &Beat, cx: &mut Context<T>) -> Result<Str, Refusal> {
        let request = beat.request;
        let id = match &*request.member_id {
            "" => cx.new_member_id(&beat.caller.client_id),
            given => Str::copy_from(given),
        };
        let namesake = self.members.get(&id);
        let instance = (request.instance_id.as_deref()).and_then(|it| self.by_instance(it));
        if let Some(instance) = instance.filter(|instance| instance.id != id) {
            // A classic member does not say when it stops, so its successor cannot wait for that.
            let is_released = instance.holding.epoch == PAUSED || instance.is_classic();
            if !is_released || namesake.is_some() {
                let reason = "another member has this instance id, and has not left";
                return Err(Refusal::new(ErrorCode::UNRELEASED_INSTANCE_ID, reason));
            }
        }
        let earlier = instance.or(namesake).map(|member| member.id.clone());
        let profile = beat.applied_to(&Profile::default());
        self.enrol(&id, earlier.as_ref(), profile, cx)?;
        Ok(id)
    }

    fn leave<T>(
        &mut self,
        id: Str,
        epoch: i32,
        cx: &mut Context<T>,
    ) -> ConsumerGroupHeartbeatResponse {
        if epoch == LEAVING {
            self.evict(&id, cx);
        } else {
            // Its partitions wait for it until its session ends.
            let mut member = self.members[&id].clone();
            member.holding = Holding {
                epoch: PAUSED,
                assigned: member.holding.assigned,
                ..Holding::default()
            };
            cx.cancel_alarm(Alarm::Rebalance(id.clone()));
            restart_session(&member, cx);
            self.save(member, cx);
        }
        ConsumerGroupHeartbeatResponse {
            member_id: Some(id),
            member_epoch: epoch,
            ..Default::default()
        }
    }
}

/// A member that missed a reply is one epoch behind, and reads only what it still holds.
fn check_epoch(holding: &Holding, epoch: i32, owned: Option<&Partitions>) -> Result<(), Refusal> {
    let is_harmless = |owned: &Partitions| owned.iter().all(|id| holding.contains(id));
    if epoch == holding.epoch || (epoch == holding.previous_epoch && owned.is_some_and(is_harmless))
    {
        return Ok(());
    }
    let reason = format!(
        "the member's epoch is {}, not {epoch}: give up all partitions and join again",
        holding.epoch
    );
    Err(Refusal::new(ErrorCode::FENCED_MEMBER_EPOCH, reason))
}
