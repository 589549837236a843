//! The classic protocol: all members join, one of them assigns, and all sync to learn their share.
//!
//! A generation is stored before anyone hears of it, and again with its assignments. So no
//! coordinator ever hands out a generation that an earlier one has used.

mod join;
mod rebalance;
mod roster;
mod sync;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use bytes::Bytes;

pub use join::{check_join, rebalance_timeout_ms};
pub use roster::Member;
use roster::Roster;
pub use sync::check_protocol;

use super::Response;
use super::context::{Context, detach, millis};
use super::stored::{ClassicMemberValue, ClassicValue, Key, Protocol, Value};
use super::timers::Alarm;
use crate::protocol::messages::heartbeat::HeartbeatRequest;
use crate::protocol::messages::offset_commit::OffsetCommitRequest;
use crate::protocol::{ErrorCode, Str};

/// Stands for the timestamp in the record of a generation that has no assignments yet.
const UNASSIGNED: i64 = -1;
/// What a member or a reserved id takes in memory beyond its text.
const MEMBER_BYTES: usize = 2 * size_of::<Member>() + 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Empty,
    /// A group that was empty waits for more members, but not beyond this.
    Gathering {
        until: Instant,
    },
    Joining,
    Assigning,
    Stable,
}

pub struct ClassicGroup<T> {
    phase: Phase,
    generation: i32,
    /// Empty if no member has ever joined.
    protocol_type: Str,
    protocol: Option<Str>,
    leader: Option<Str>,
    roster: Roster,
    /// Ids handed out with MEMBER_ID_REQUIRED.
    reserved: BTreeSet<Str>,
    /// Requests that wait for the phase to end. Their members' sessions stand still meanwhile.
    joins: BTreeMap<Str, T>,
    syncs: BTreeMap<Str, T>,
    /// Members that have yet to ask for their assignment in this generation.
    unsynced: BTreeSet<Str>,
    /// The timestamp in the group's record, if it has one.
    stored_ms: Option<i64>,
}

impl<T> ClassicGroup<T> {
    pub fn new(generation: i32) -> Self {
        Self {
            phase: Phase::Empty,
            generation,
            protocol_type: Str::default(),
            protocol: None,
            leader: None,
            roster: Roster::default(),
            reserved: BTreeSet::new(),
            joins: BTreeMap::new(),
            syncs: BTreeMap::new(),
            unsynced: BTreeSet::new(),
            stored_ms: None,
        }
    }

    pub fn restore(value: &ClassicValue, cx: &mut Context<T>) -> Self {
        let mut group = Self {
            protocol_type: Str::copy_from(&value.protocol_type),
            protocol: detach(&value.protocol),
            leader: detach(&value.leader),
            stored_ms: Some(value.state_timestamp_ms),
            ..Self::new(value.generation)
        };
        let protocol = value.protocol.as_deref().unwrap_or_default();
        for member in &value.members {
            group.roster.insert(Member {
                id: Str::copy_from(&member.member_id),
                instance_id: detach(&member.instance_id),
                client_id: Str::copy_from(&member.client_id),
                client_host: Str::copy_from(&member.client_host),
                session_timeout_ms: member.session_timeout_ms,
                rebalance_timeout_ms: rebalance_timeout_ms(
                    member.rebalance_timeout_ms,
                    member.session_timeout_ms,
                ),
                protocols: vec![Protocol::copy_from(protocol, &member.subscription)],
                assignment: Bytes::copy_from_slice(&member.assignment),
            });
            group.restart_session(&member.member_id, cx);
        }
        if !group.roster.is_empty() {
            group.phase = Phase::Stable;
            if value.state_timestamp_ms == UNASSIGNED {
                group.begin_joining(cx);
            }
        }
        group
    }

    fn store(&mut self, cx: &mut Context<T>) {
        let state_timestamp_ms = match self.phase {
            Phase::Assigning => UNASSIGNED,
            _ => cx.now.unix_ms,
        };
        self.stored_ms = Some(state_timestamp_ms);
        let members = self.roster.iter().map(|member| ClassicMemberValue {
            member_id: member.id.clone(),
            instance_id: member.instance_id.clone(),
            client_id: member.client_id.clone(),
            client_host: member.client_host.clone(),
            rebalance_timeout_ms: member.rebalance_timeout_ms,
            session_timeout_ms: member.session_timeout_ms,
            subscription: self.metadata_of(member).clone(),
            assignment: member.assignment.clone(),
        });
        let value = ClassicValue {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            state_timestamp_ms,
            members: members.collect(),
        };
        cx.store(Key::Classic, Value::Classic(value));
    }

    /// Undoes all that the group has outside itself, so that it can be dropped.
    pub fn dissolve(&mut self, cx: &mut Context<T>) {
        let ids: Vec<_> = self.roster.iter().map(|it| it.id.clone()).collect();
        for id in ids {
            self.remove(&id, ErrorCode::REBALANCE_IN_PROGRESS, cx);
        }
        for id in std::mem::take(&mut self.reserved) {
            cx.cancel_alarm(Alarm::Reservation(id));
        }
        cx.cancel_alarm(Alarm::Phase);
        if self.stored_ms.take().is_some() {
            cx.erase(Key::Classic);
        }
    }

    pub fn memory_bytes(&self) -> usize {
        let text = self.roster.metadata_bytes() + self.roster.assignment_bytes();
        size_of::<Self>() + text + (self.roster.len() + self.reserved.len()) * MEMBER_BYTES
    }

    pub fn heartbeat(
        &self,
        request: &HeartbeatRequest,
        cx: &mut Context<T>,
    ) -> Result<Response, ErrorCode> {
        let (id, instance_id) = (&request.member_id, &request.group_instance_id);
        self.current_member(id, instance_id, request.generation_id)?;
        self.restart_session(id, cx);
        if self.is_joining() {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        Ok(Response::heartbeat(ErrorCode::NONE))
    }

    /// Members commit what they have done before they join again, so that is allowed.
    pub fn check_commit(
        &self,
        request: &OffsetCommitRequest,
        cx: &mut Context<T>,
    ) -> Result<(), ErrorCode> {
        self.check_committer(request)?;
        if self.phase == Phase::Assigning {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        self.restart_session(&request.member_id, cx);
        Ok(())
    }

    /// All that a transaction's commit must pass: it comes from a producer, so it is no sign of life.
    pub fn check_committer(&self, request: &OffsetCommitRequest) -> Result<(), ErrorCode> {
        let (id, instance_id) = (&request.member_id, &request.group_instance_id);
        self.current_member(id, instance_id, request.generation_id_or_member_epoch)?;
        Ok(())
    }

    /// An operator names a static member by its instance alone. After the last of a request's
    /// members, call `end_joining_if_complete`.
    pub fn leave(
        &mut self,
        id: &str,
        instance_id: Option<&str>,
        cx: &mut Context<T>,
    ) -> Result<(), ErrorCode> {
        if self.release_reservation(id, cx) {
            return Ok(());
        }
        let member = match instance_id.and_then(|it| self.roster.by_instance(it)) {
            Some(member) if id.is_empty() => member,
            _ => self.roster.identify(id, instance_id)?,
        };
        self.evict(&member.id.clone(), cx);
        Ok(())
    }

    pub fn handle_alarm(&mut self, alarm: Alarm, cx: &mut Context<T>) {
        match alarm {
            Alarm::Session(id) => self.evict(&id, cx),
            Alarm::Reservation(id) => _ = self.reserved.remove(&id),
            Alarm::Phase => self.handle_phase_timeout(cx),
            Alarm::Rebalance(_) | Alarm::Retention => unreachable!("a classic group sets neither"),
        }
        self.end_joining_if_complete(cx);
    }

    fn current_member(
        &self,
        id: &str,
        instance_id: &Option<Str>,
        generation: i32,
    ) -> Result<&Member, ErrorCode> {
        let member = self.roster.identify(id, instance_id.as_deref())?;
        if generation != self.generation {
            return Err(ErrorCode::ILLEGAL_GENERATION);
        }
        Ok(member)
    }

    fn restart_session(&self, id: &str, cx: &mut Context<T>) {
        let is_waiting = self.joins.contains_key(id) || self.syncs.contains_key(id);
        if !is_waiting && let Some(member) = self.roster.get(id) {
            let timeout = millis(member.session_timeout_ms);
            cx.set_alarm(Alarm::Session(member.id.clone()), timeout);
        }
    }

    /// Whether the id was reserved.
    fn release_reservation(&mut self, id: &str, cx: &mut Context<T>) -> bool {
        let Some(id) = self.reserved.take(id) else {
            return false;
        };
        cx.cancel_alarm(Alarm::Reservation(id));
        true
    }

    /// Removes a member and has the others share out its work.
    fn evict(&mut self, id: &Str, cx: &mut Context<T>) {
        self.remove(id, ErrorCode::UNKNOWN_MEMBER_ID, cx);
        self.begin_joining(cx);
    }

    /// Any request of the member that waits is answered with `code`.
    fn remove(&mut self, id: &Str, code: ErrorCode, cx: &mut Context<T>) {
        if let Some(ticket) = self.joins.remove(id) {
            cx.reply(ticket, Response::join_error(code, id.clone()));
        }
        if let Some(ticket) = self.syncs.remove(id) {
            cx.reply(ticket, Response::sync_error(code));
        }
        self.unsynced.remove(id);
        self.leader.take_if(|leader| leader == id);
        self.roster.remove(id);
        cx.cancel_alarm(Alarm::Session(id.clone()));
    }
}
