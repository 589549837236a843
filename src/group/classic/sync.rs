//! SyncGroup: the leader brings the assignments, and each member collects its own.

use foldhash::HashMap;

use super::{ClassicGroup, Phase};
use crate::group::Response;
use crate::group::context::{Context, NO_ROOM};
use crate::group::limits::{MAX_CLASSIC_ASSIGNMENT_BYTES, SMALL_MEMBER_BYTES};
use crate::group::timers::Alarm;
use crate::protocol::ErrorCode;
use crate::protocol::messages::sync_group::{SyncGroupRequest, SyncGroupResponse};

/// From version 5 a request repeats what its member was told when it joined (KIP-559).
pub fn check_protocol(request: &SyncGroupRequest, kind: &str, name: &str) -> Result<(), ErrorCode> {
    let claims = [
        (&request.protocol_type, kind),
        (&request.protocol_name, name),
    ];
    if (claims.iter()).any(|(claim, truth)| claim.as_ref().is_some_and(|claim| claim != truth)) {
        return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    }
    Ok(())
}

impl<T> ClassicGroup<T> {
    /// `None` if the group has taken the ticket.
    pub fn sync(
        &mut self,
        request: &SyncGroupRequest,
        ticket: &mut Option<T>,
        cx: &mut Context<T>,
    ) -> Result<Option<Response>, ErrorCode> {
        let (id, instance_id) = (&request.member_id, &request.group_instance_id);
        let member = self.current_member(id, instance_id, request.generation_id)?;
        let id = member.id.clone();
        let protocol = self.protocol.as_deref().unwrap_or_default();
        check_protocol(request, &self.protocol_type, protocol)?;
        if self.is_joining() {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        if self.phase == Phase::Assigning && self.is_leader(&id) {
            (self.assign(request, cx)).inspect_err(|_| self.begin_joining(cx))?;
        }
        if self.unsynced.remove(&id) && self.unsynced.is_empty() {
            cx.cancel_alarm(Alarm::Phase);
        }
        if self.phase == Phase::Stable {
            self.restart_session(&id, cx);
            return Ok(Some(self.sync_reply(&id)));
        }
        cx.cancel_alarm(Alarm::Session(id.clone()));
        let ticket = ticket.take().expect("a request comes with one");
        if let Some(abandoned) = self.syncs.insert(id, ticket) {
            let code = ErrorCode::REBALANCE_IN_PROGRESS;
            cx.reply(abandoned, Response::sync_error(code));
        }
        Ok(None)
    }

    fn assign(&mut self, request: &SyncGroupRequest, cx: &mut Context<T>) -> Result<(), ErrorCode> {
        let assignments: HashMap<&str, &[u8]> = (request.assignments.iter())
            .filter(|given| self.roster.get(&given.member_id).is_some())
            .map(|given| (&*given.member_id, &*given.assignment))
            .collect();
        let bytes: usize = assignments.values().map(|it| it.len()).sum();
        // Kafka's code for a group that is too large for its record.
        if bytes > MAX_CLASSIC_ASSIGNMENT_BYTES {
            return Err(ErrorCode::UNKNOWN_SERVER_ERROR);
        }
        let small = self.roster.len() * SMALL_MEMBER_BYTES;
        if cx.is_crowded && bytes > self.roster.assignment_bytes().max(small) {
            return Err(NO_ROOM);
        }
        self.roster.assign(&assignments);
        self.phase = Phase::Stable;
        self.store(cx);
        for (id, ticket) in std::mem::take(&mut self.syncs) {
            cx.reply(ticket, self.sync_reply(&id));
            self.restart_session(&id, cx);
        }
        Ok(())
    }

    fn sync_reply(&self, id: &str) -> Response {
        let member = self.roster.get(id).expect("only members sync");
        Response::Sync(SyncGroupResponse {
            protocol_type: Some(self.protocol_type.clone()),
            protocol_name: self.protocol.clone(),
            assignment: member.assignment.clone(),
            ..Default::default()
        })
    }
}
