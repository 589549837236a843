//! Rolling upgrades. The first KIP-848 member to join a group of classic consumers converts it, and
//! from then on the coordinator assigns for all. A classic member is never the leader: a join is its
//! turn to reconcile, and its generation is its member epoch.

use std::sync::Arc;

use super::subscriptions::Subscription;
use super::{
    ConsumerGroup, Holding, Member, Partitions, Profile, Progress, expect_progress, restart_session,
};
use crate::group::classic::{self, ClassicGroup, check_protocol, rebalance_timeout_ms};
use crate::group::context::{Context, detach};
use crate::group::embedded::{self, CONSUMER};
use crate::group::limits::{MAX_ID_BYTES, MAX_SUBSCRIPTION_BYTES};
use crate::group::request::Refusal;
use crate::group::stored::{ClassicProfile, Protocol};
use crate::group::timers::Alarm;
use crate::group::{Caller, Response};
use crate::metadata::Image;
use crate::protocol::messages::heartbeat::HeartbeatRequest;
use crate::protocol::messages::join_group::{JoinGroupRequest, JoinGroupResponse};
use crate::protocol::messages::sync_group::{SyncGroupRequest, SyncGroupResponse};
use crate::protocol::{ErrorCode, Str};

impl ConsumerGroup {
    /// Builds and stores the group that takes over from `classic`, which may be empty or vacant.
    pub fn succeed<T>(classic: &ClassicGroup<T>, cx: &mut Context<T>) -> Result<Self, Refusal> {
        let roster = classic.roster();
        // Here too, so that a member which is refused does not convert the group.
        if roster.len() >= cx.settings.max_consumer_members {
            return Err(ErrorCode::GROUP_MAX_SIZE_REACHED.into());
        }
        let is_readable = roster.is_empty() || *classic.protocol_type() == CONSUMER;
        let converted = roster.iter().map(|member| convert(member, cx.image));
        let Some(converted) = converted
            .collect::<Option<Vec<_>>>()
            .filter(|_| is_readable)
        else {
            let reason = "this classic group has members other than plain consumers";
            return Err(Refusal::new(ErrorCode::GROUP_ID_NOT_FOUND, reason));
        };
        let mut group = Self {
            epoch: classic.generation(),
            target_epoch: classic.generation(),
            ..Self::default()
        };
        // A cooperative member may still be giving up partitions that nobody is assigned yet.
        let all_assigned: Partitions = (converted.iter())
            .flat_map(|(member, _)| member.target.iter())
            .collect();
        for (mut member, owned) in converted {
            let lingering = owned.iter().filter(|&id| !all_assigned.contains(id));
            let claimed = member.target.iter().chain(lingering);
            member.holding = Holding {
                epoch: group.epoch,
                assigned: claimed.filter(|id| !group.held.contains(id)).collect(),
                ..Holding::default()
            };
            group.save(member, cx);
        }
        group.store_target_epoch(cx);
        group.advance_epoch(cx);
        Ok(group)
    }

    pub fn classic_join<T>(
        &mut self,
        request: &JoinGroupRequest,
        caller: &Caller,
        cx: &mut Context<T>,
    ) -> Result<Response, ErrorCode> {
        let (instance_id, offered) = (&request.group_instance_id, &request.protocols[0]);
        let protocol = Protocol::copy_from(&offered.name, &offered.metadata);
        let (described, owned) = read_metadata(protocol, request.session_timeout_ms, cx.image)
            .filter(|_| request.protocol_type == CONSUMER)
            .ok_or(ErrorCode::INCONSISTENT_GROUP_PROTOCOL)?;
        let (id, earlier) = if request.member_id.is_empty() {
            let id = cx.new_member_id(instance_id.as_ref().unwrap_or(&caller.client_id));
            if instance_id.is_none() && caller.version >= 4 {
                return Ok(Response::join_error(ErrorCode::MEMBER_ID_REQUIRED, id));
            }
            (
                id,
                (instance_id.as_deref()).and_then(|it| self.by_instance(it)),
            )
        } else if instance_id.is_some() || self.members.contains_key(&request.member_id) {
            let member = self.identify(&request.member_id, instance_id, true)?;
            (member.id.clone(), Some(member))
        } else {
            (Str::copy_from(&request.member_id), None)
        };
        let profile = Profile {
            instance_id: detach(instance_id),
            client_id: caller.kept_client_id(),
            client_host: caller.kept_host(),
            rebalance_timeout_ms: rebalance_timeout_ms(
                request.rebalance_timeout_ms,
                request.session_timeout_ms,
            ),
            ..described
        };
        let earlier = earlier.map(|member| member.id.clone());
        (self.enrol(&id, earlier.as_ref(), profile, cx)).map_err(|refusal| refusal.code)?;
        self.refresh_target(cx);
        self.reconcile(&id, Some(&owned), cx);

        let member = &self.members[&id];
        restart_session(member, cx);
        // It had this long to join, and has as long again to sync.
        cx.cancel_alarm(Alarm::Rebalance(id.clone()));
        expect_progress(member, cx);
        Ok(Response::Join(JoinGroupResponse {
            generation_id: member.holding.epoch,
            protocol_type: Some(CONSUMER.into()),
            protocol_name: Some(Str::copy_from(&offered.name)),
            member_id: id,
            ..Default::default()
        }))
    }

    pub fn classic_sync<T>(
        &self,
        request: &SyncGroupRequest,
        cx: &mut Context<T>,
    ) -> Result<Response, ErrorCode> {
        let (id, instance_id) = (&request.member_id, &request.group_instance_id);
        let member = self.current_classic(id, instance_id, request.generation_id)?;
        let protocol = member.profile.protocols().next().map(|it| it.name.clone());
        check_protocol(request, CONSUMER, protocol.as_deref().unwrap_or_default())?;
        let holding = &member.holding;
        if holding.epoch != self.target_epoch && holding.progress != Progress::Revoking {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        restart_session(member, cx);
        if holding.progress != Progress::Revoking {
            cx.cancel_alarm(Alarm::Rebalance(member.id.clone()));
        }
        Ok(Response::Sync(SyncGroupResponse {
            protocol_type: Some(CONSUMER.into()),
            protocol_name: protocol,
            assignment: embedded::encode_assignment(holding.assigned.to_named(cx.image)),
            ..Default::default()
        }))
    }

    /// Asks the member to join again when that would change something.
    pub fn classic_heartbeat<T>(
        &self,
        request: &HeartbeatRequest,
        cx: &mut Context<T>,
    ) -> Result<Response, ErrorCode> {
        let (id, instance_id) = (&request.member_id, &request.group_instance_id);
        let member = self.current_classic(id, instance_id, request.generation_id)?;
        restart_session(member, cx);
        let can_advance = match member.holding.progress {
            Progress::Stable => false,
            Progress::Revoking => true,
            Progress::Awaiting => (member.target.iter()).all(|it| self.is_free_for(member, it)),
        };
        if can_advance || member.holding.epoch != self.epoch {
            expect_progress(member, cx);
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        Ok(Response::heartbeat(ErrorCode::NONE))
    }

    /// Operators remove members of either kind this way, a static one by its instance alone.
    pub fn classic_leave<T>(
        &mut self,
        id: &str,
        instance_id: Option<&str>,
        cx: &mut Context<T>,
    ) -> Result<(), ErrorCode> {
        let member = instance_id.map_or_else(|| self.members.get(id), |it| self.by_instance(it));
        let found = member.ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?.id.clone();
        if !id.is_empty() && found != id {
            return Err(ErrorCode::FENCED_INSTANCE_ID);
        }
        self.evict(&found, cx);
        Ok(())
    }

    pub(super) fn current_classic(
        &self,
        id: &str,
        instance_id: &Option<Str>,
        generation: i32,
    ) -> Result<&Member, ErrorCode> {
        let member = self.identify(id, instance_id, true)?;
        let is_current = member.holding.epoch == generation;
        (is_current.then_some(member)).ok_or(ErrorCode::ILLEGAL_GENERATION)
    }
}

/// The member, with its assignment as its target, and what it said it owned when it joined.
fn convert(member: &classic::Member, image: &Image) -> Option<(Member, Partitions)> {
    let assignment = match member.assignment.is_empty() {
        true => embedded::Assignment::default(),
        false => embedded::decode(&member.assignment)?,
    };
    // It comes from an assignor such as that of Kafka Streams, which ours cannot stand in for.
    if assignment.user_data.is_some_and(|data| !data.is_empty()) {
        return None;
    }
    let protocol = member.protocols[0].clone();
    let (described, owned) = read_metadata(protocol, member.session_timeout_ms, image)?;
    let converted = Member {
        id: member.id.clone(),
        profile: Profile {
            instance_id: member.instance_id.clone(),
            client_id: member.client_id.clone(),
            client_host: member.client_host.clone(),
            rebalance_timeout_ms: member.rebalance_timeout_ms,
            ..described
        },
        target: Partitions::from_named(&assignment.assigned_partitions, image),
        holding: Holding::default(),
    };
    Some((converted, owned))
}

/// As much of a profile as a classic consumer's metadata gives, and the partitions that it owns.
fn read_metadata(
    protocol: Protocol,
    session_timeout_ms: i32,
    image: &Image,
) -> Option<(Profile, Partitions)> {
    if protocol.metadata.len() > MAX_SUBSCRIPTION_BYTES {
        return None;
    }
    let said: embedded::Subscription = embedded::decode(&protocol.metadata)?;
    if !Subscription::are_within_limits(&said.topics) {
        return None;
    }
    let profile = Profile {
        rack_id: detach(&said.rack_id).filter(|rack| (1..=MAX_ID_BYTES).contains(&rack.len())),
        subscription: Arc::new(Subscription::new(&said.topics, None, None)),
        classic: Some(ClassicProfile {
            session_timeout_ms,
            protocols: vec![protocol],
        }),
        ..Profile::default()
    };
    Some((
        profile,
        Partitions::from_named(&said.owned_partitions, image),
    ))
}
