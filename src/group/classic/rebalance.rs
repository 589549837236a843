//! How a classic group gets from one generation to the next.

use std::time::Duration;

use super::{ClassicGroup, Phase};
use crate::group::Response;
use crate::group::context::{Context, millis};
use crate::group::timers::Alarm;
use crate::protocol::messages::join_group::{JoinGroupResponse, JoinGroupResponseMember};
use crate::protocol::{ErrorCode, Str};

/// The least that a group waits anew when none of its members has joined.
const MIN_EXTENSION: Duration = Duration::from_secs(1);

impl<T> ClassicGroup<T> {
    /// Does nothing if the members are already joining.
    pub(super) fn begin_joining(&mut self, cx: &mut Context<T>) {
        if self.is_joining() {
            return;
        }
        self.phase = Phase::Joining;
        self.unsynced.clear();
        for (id, ticket) in std::mem::take(&mut self.syncs) {
            let code = ErrorCode::REBALANCE_IN_PROGRESS;
            cx.reply(ticket, Response::sync_error(code));
            self.restart_session(&id, cx);
        }
        cx.set_alarm(Alarm::Phase, millis(self.roster.rebalance_timeout_ms()));
    }

    pub fn end_joining_if_complete(&mut self, cx: &mut Context<T>) {
        let have_all_joined = self.phase == Phase::Joining
            && self.joins.len() == self.roster.len()
            && self.reserved.is_empty();
        if have_all_joined || (self.is_joining() && self.roster.is_empty()) {
            self.next_generation(cx);
        }
    }

    pub(super) fn handle_phase_timeout(&mut self, cx: &mut Context<T>) {
        if !self.is_joining() {
            for id in std::mem::take(&mut self.unsynced) {
                self.evict(&id, cx);
            }
            return;
        }
        // A static member keeps its place, and gets a share, until its session ends.
        let late: Vec<_> = (self.roster.iter())
            .filter(|member| member.instance_id.is_none() && !self.joins.contains_key(&member.id))
            .map(|member| member.id.clone())
            .collect();
        for id in late {
            self.evict(&id, cx);
        }
        if self.joins.is_empty() && !self.roster.is_empty() {
            let timeout = millis(self.roster.rebalance_timeout_ms());
            cx.set_alarm(Alarm::Phase, timeout.max(MIN_EXTENSION));
        } else {
            self.next_generation(cx);
        }
    }

    fn next_generation(&mut self, cx: &mut Context<T>) {
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.protocol = self.roster.elect_protocol();
        let present = self.leader.take().filter(|id| self.joins.contains_key(id));
        self.leader = present.or_else(|| self.joins.keys().next().cloned());
        if self.roster.is_empty() {
            self.phase = Phase::Empty;
            cx.cancel_alarm(Alarm::Phase);
        } else {
            self.phase = Phase::Assigning;
            self.unsynced = self.roster.iter().map(|it| it.id.clone()).collect();
            cx.set_alarm(Alarm::Phase, millis(self.roster.rebalance_timeout_ms()));
        }
        self.store(cx);
        for (id, ticket) in std::mem::take(&mut self.joins) {
            cx.reply(ticket, Response::Join(self.join_reply(&id)));
            self.restart_session(&id, cx);
        }
    }

    /// Only the leader is told of the others.
    pub(super) fn join_reply(&self, id: &Str) -> JoinGroupResponse {
        let shown = self.is_leader(id).then(|| self.roster.iter());
        let members = (shown.into_iter().flatten()).map(|member| JoinGroupResponseMember {
            member_id: member.id.clone(),
            group_instance_id: member.instance_id.clone(),
            metadata: self.metadata_of(member).clone(),
        });
        JoinGroupResponse {
            generation_id: self.generation,
            protocol_type: Some(self.protocol_type.clone()),
            protocol_name: self.protocol.clone(),
            leader: self.leader.clone().unwrap_or_default(),
            member_id: id.clone(),
            members: members.collect(),
            ..Default::default()
        }
    }
}
