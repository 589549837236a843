//! JoinGroup: who is let in, and whether that takes a rebalance.

use std::time::Duration;

use bytes::Bytes;

use super::{ClassicGroup, Member, Phase};
use crate::group::context::{Context, NO_ROOM, detach, millis};
use crate::group::limits::{
    MAX_CLASSIC_METADATA_BYTES, MAX_ID_BYTES, MAX_PROTOCOLS, MAX_RESERVED_IDS, SMALL_MEMBER_BYTES,
};
use crate::group::stored::Protocol;
use crate::group::timers::Alarm;
use crate::group::{Caller, Response};
use crate::metadata::GroupSettings;
use crate::protocol::messages::join_group::JoinGroupRequest;
use crate::protocol::{ErrorCode, Str};

/// A client that gives up on its first join may not know its id, and comes back as another member.
/// So a new member waits no longer than this, however long the rebalance.
const NEWCOMER_TIMEOUT: Duration = Duration::from_secs(300);

/// What can be said against a join without looking at the group.
pub fn check_join(request: &JoinGroupRequest, settings: &GroupSettings) -> Result<(), ErrorCode> {
    let allowed = settings.min_session_timeout..=settings.max_session_timeout;
    if request.session_timeout_ms < 0 || !allowed.contains(&millis(request.session_timeout_ms)) {
        return Err(ErrorCode::INVALID_SESSION_TIMEOUT);
    }
    if request.protocol_type.is_empty() || request.protocols.is_empty() {
        return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    }
    let mut names = (request.protocols.iter().map(|protocol| &protocol.name))
        .chain([&request.protocol_type, &request.member_id])
        .chain(&request.group_instance_id);
    if request.protocols.len() > MAX_PROTOCOLS || names.any(|name| name.len() > MAX_ID_BYTES) {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    Ok(())
}

/// Version 0 has one timeout for both.
pub fn rebalance_timeout_ms(given_ms: i32, session_timeout_ms: i32) -> i32 {
    if given_ms < 0 {
        session_timeout_ms
    } else {
        given_ms
    }
}

impl<T> ClassicGroup<T> {
    /// `None` if the group has taken the ticket.
    pub fn join(
        &mut self,
        request: &JoinGroupRequest,
        caller: &Caller,
        ticket: &mut Option<T>,
        cx: &mut Context<T>,
    ) -> Result<Option<Response>, ErrorCode> {
        let earlier = self.find_joiner(request)?.cloned();
        let is_compatible = request.protocol_type == self.protocol_type
            && (request.protocols.iter()).any(|it| self.roster.all_support(&it.name));
        if !self.roster.is_empty() && !is_compatible {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        let member = self.admit(request, caller, earlier.as_ref(), cx)?;
        let id = member.id.clone();
        let answer = match &earlier {
            // So that a client which retries its first join leaves no member behind (KIP-394).
            None if request.member_id.is_empty()
                && member.instance_id.is_none()
                && caller.version >= 4 =>
            {
                Some(self.reserve(&member, cx)?)
            }
            None => {
                self.add(member, &request.protocol_type, cx);
                None
            }
            Some(earlier) if earlier.id != id => self.replace(earlier, member, caller.version, cx),
            Some(earlier) => self.rejoin(earlier, member),
        };
        if answer.is_some() {
            self.restart_session(&id, cx);
            return Ok(answer);
        }

        self.begin_joining(cx);
        match earlier {
            Some(_) => cx.cancel_alarm(Alarm::Session(id.clone())),
            None => cx.set_alarm(Alarm::Session(id.clone()), NEWCOMER_TIMEOUT),
        }
        let ticket = ticket.take().expect("a request comes with one");
        if let Some(abandoned) = self.joins.insert(id.clone(), ticket) {
            let code = ErrorCode::REBALANCE_IN_PROGRESS;
            cx.reply(abandoned, Response::join_error(code, id));
        }
        self.end_joining_if_complete(cx);
        Ok(None)
    }

    /// The member that joins again, or whose place a restarted instance takes.
    fn find_joiner(&self, request: &JoinGroupRequest) -> Result<Option<&Member>, ErrorCode> {
        let instance_id = request.group_instance_id.as_deref();
        if request.member_id.is_empty() {
            Ok(instance_id.and_then(|it| self.roster.by_instance(it)))
        } else if instance_id.is_none() && self.reserved.contains(&request.member_id) {
            Ok(None)
        } else {
            (self.roster.identify(&request.member_id, instance_id)).map(Some)
        }
    }

    /// The member as the request describes it, if there is room for that.
    fn admit(
        &self,
        request: &JoinGroupRequest,
        caller: &Caller,
        earlier: Option<&Member>,
        cx: &mut Context<T>,
    ) -> Result<Member, ErrorCode> {
        let mut protocols = Vec::<Protocol>::new();
        let mut room = MAX_CLASSIC_METADATA_BYTES;
        for offered in &request.protocols {
            let left = room.checked_sub(offered.metadata.len());
            room = left.ok_or(ErrorCode::GROUP_MAX_SIZE_REACHED)?;
            if protocols.iter().all(|known| known.name != offered.name) {
                protocols.push(Protocol::copy_from(&offered.name, &offered.metadata));
            }
        }
        let instance_id = &request.group_instance_id;
        let member = Member {
            id: match &*request.member_id {
                "" => cx.new_member_id(instance_id.as_ref().unwrap_or(&caller.client_id)),
                given => Str::copy_from(given),
            },
            instance_id: earlier.map_or_else(|| detach(instance_id), |it| it.instance_id.clone()),
            client_id: caller.kept_client_id(),
            client_host: caller.kept_host(),
            session_timeout_ms: request.session_timeout_ms,
            rebalance_timeout_ms: rebalance_timeout_ms(
                request.rebalance_timeout_ms,
                request.session_timeout_ms,
            ),
            protocols,
            assignment: earlier.map_or_else(Bytes::new, |it| it.assignment.clone()),
        };

        let (before, after) = (earlier.map(Member::metadata_bytes), member.metadata_bytes());
        let total = self.roster.metadata_bytes() - before.unwrap_or(0) + after;
        let is_full = earlier.is_none() && self.roster.len() >= cx.settings.max_classic_members;
        if is_full || total > MAX_CLASSIC_METADATA_BYTES {
            return Err(ErrorCode::GROUP_MAX_SIZE_REACHED);
        }
        if cx.is_crowded && before.is_none_or(|before| after > before.max(SMALL_MEMBER_BYTES)) {
            return Err(NO_ROOM);
        }
        Ok(member)
    }

    fn reserve(&mut self, member: &Member, cx: &mut Context<T>) -> Result<Response, ErrorCode> {
        if self.reserved.len() >= MAX_RESERVED_IDS {
            return Err(NO_ROOM);
        }
        let id = member.id.clone();
        self.reserved.insert(id.clone());
        let timeout = millis(member.session_timeout_ms);
        cx.set_alarm(Alarm::Reservation(id.clone()), timeout);
        Ok(Response::join_error(ErrorCode::MEMBER_ID_REQUIRED, id))
    }

    fn add(&mut self, member: Member, protocol_type: &str, cx: &mut Context<T>) {
        self.release_reservation(&member.id, cx);
        let (delay, now) = (cx.settings.initial_rebalance_delay, cx.now.instant);
        if self.phase == Phase::Empty {
            self.protocol_type = Str::copy_from(protocol_type);
            if !delay.is_zero() {
                let until = now + millis(member.rebalance_timeout_ms);
                self.phase = Phase::Gathering { until };
            }
        }
        if let Phase::Gathering { until } = self.phase {
            let left = until.saturating_duration_since(now);
            cx.set_alarm(Alarm::Phase, delay.min(left));
        }
        self.leader.get_or_insert_with(|| member.id.clone());
        self.roster.insert(member);
    }

    /// A member that has nothing new to say has only missed its reply, and gets it again. The
    /// leader of a stable group is different: it has seen a change, such as a topic growing.
    fn rejoin(&mut self, earlier: &Member, member: Member) -> Option<Response> {
        let is_repeat = match self.phase {
            Phase::Assigning => true,
            Phase::Stable => !self.is_leader(&member.id),
            _ => false,
        };
        if is_repeat && earlier.protocols == member.protocols {
            return Some(Response::Join(self.join_reply(&member.id)));
        }
        self.roster.insert(member);
        None
    }

    /// A static member has restarted (KIP-345). Its old id is fenced, and in a stable group it
    /// simply carries on with its assignment.
    fn replace(
        &mut self,
        earlier: &Member,
        member: Member,
        version: i16,
        cx: &mut Context<T>,
    ) -> Option<Response> {
        let id = member.id.clone();
        let reads_the_same = self.topics_of(earlier) == self.topics_of(&member);
        let was_leader = self.is_leader(&earlier.id);
        if self.unsynced.contains(&earlier.id) {
            self.unsynced.insert(id.clone());
        }
        self.remove(&earlier.id, ErrorCode::FENCED_INSTANCE_ID, cx);
        self.roster.insert(member);
        if was_leader {
            self.leader = Some(id.clone());
        }
        let is_undisturbed = self.phase == Phase::Stable
            && reads_the_same
            && self.roster.elect_protocol() == self.protocol;
        if !is_undisturbed {
            return None;
        }

        self.store(cx);
        let mut reply = self.join_reply(&id);
        // A stable group would ignore a new assignment. Before KIP-814 the only way to keep the
        // leader from making one is to say that another leads.
        if was_leader && version < 9 {
            reply.leader = earlier.id.clone();
            reply.members.clear();
        }
        reply.skip_assignment = reply.leader == id;
        Some(Response::Join(reply))
    }
}
