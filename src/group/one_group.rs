//! One group: its offsets, and its members under either protocol.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;

use super::classic::{self, ClassicGroup};
use super::consumer::{self, ConsumerGroup};
use super::context::{Context, NO_ROOM};
use super::embedded::CONSUMER;
use super::offsets::{self, Offsets};
use super::request::Refusal;
use super::stored::{Key, Value};
use super::timers::Alarm;
use super::{Caller, Request, Response};
use crate::metadata::Image;
use crate::protocol::messages::consumer_group_heartbeat::ConsumerGroupHeartbeatRequest;
use crate::protocol::messages::delete_groups::DeletableGroupResult;
use crate::protocol::messages::describe_groups::DescribedGroup;
use crate::protocol::messages::join_group::JoinGroupRequest;
use crate::protocol::messages::leave_group::{
    LeaveGroupRequest, LeaveGroupResponse, MemberIdentity, MemberResponse,
};
use crate::protocol::messages::list_groups::ListedGroup;
use crate::protocol::messages::offset_commit::OffsetCommitRequest;
use crate::protocol::messages::txn_offset_commit::TxnOffsetCommitRequest;
use crate::protocol::{ErrorCode, Str, TopicId};

pub struct Group<T> {
    pub id: Str,
    pub offsets: Offsets,
    pub members: Members<T>,
}

pub enum Members<T> {
    /// Also a group that only keeps offsets.
    Classic(Box<ClassicGroup<T>>),
    Consumer(Box<ConsumerGroup>),
}

impl<T> Members<T> {
    fn classic_after(generation: i32) -> Self {
        Self::Classic(Box::new(ClassicGroup::new(generation)))
    }
}

impl<T> Group<T> {
    pub fn new(id: &str) -> Self {
        Self {
            id: Str::copy_from(id),
            offsets: Offsets::default(),
            members: Members::classic_after(0),
        }
    }

    /// Whether it is no different from a group that has never been heard of.
    pub fn is_vacant(&self) -> bool {
        self.offsets.is_empty() && matches!(&self.members, Members::Classic(it) if it.is_vacant())
    }

    pub fn memory_bytes(&self) -> usize {
        let members = match &self.members {
            Members::Classic(group) => group.memory_bytes(),
            Members::Consumer(group) => group.memory_bytes(),
        };
        2 * size_of::<(Str, Self)>() + self.id.len() + self.offsets.memory_bytes() + members
    }

    pub fn restore(&mut self, mut records: BTreeMap<Key, Value>, cx: &mut Context<T>) {
        self.members = match records.remove(&Key::Classic) {
            // An upgrade erases this record last. If others are here too, it was cut short.
            Some(Value::Classic(value)) => {
                records.into_keys().for_each(|key| cx.erase(key));
                Members::Classic(Box::new(ClassicGroup::restore(&value, cx)))
            }
            _ => Members::Consumer(Box::new(ConsumerGroup::restore(records, cx))),
        };
    }

    /// Whether a change to this topic can matter here.
    pub fn uses(&self, topic: &str) -> bool {
        self.offsets.has_topic(topic)
            || matches!(&self.members, Members::Consumer(group) if group.wants(topic))
    }

    pub fn depends_on_acls(&self) -> bool {
        matches!(&self.members, Members::Consumer(group) if group.depends_on_acls())
    }

    /// The topics of these names have come, gone, grown or got other ACLs since `old`.
    pub fn handle_topics(&mut self, names: &[Arc<str>], old: &Image, cx: &mut Context<T>) {
        self.offsets.erase_orphans(cx);
        if let Members::Consumer(group) = &mut self.members {
            group.handle_topics(names, old, cx);
        }
    }

    pub fn handle_alarm(&mut self, alarm: Alarm, cx: &mut Context<T>) {
        match (&mut self.members, alarm) {
            (_, Alarm::Retention) => self.expire(cx),
            (Members::Classic(group), alarm) => group.handle_alarm(alarm, cx),
            (Members::Consumer(group), alarm) => group.handle_alarm(alarm, cx),
        }
    }

    pub fn handle_request(
        &mut self,
        request: &Request,
        caller: &Caller,
        ticket: T,
        cx: &mut Context<T>,
    ) {
        let mut ticket = Some(ticket);
        let response = (self.answer(request, caller, &mut ticket, cx))
            .unwrap_or_else(|code| Some(request.refusal(code, caller.version)));
        if let Some(response) = response {
            cx.reply(ticket.expect("only an unanswered request waits"), response);
        }
    }

    /// `None` if a classic group has taken the ticket, to answer when its rebalance allows.
    fn answer(
        &mut self,
        request: &Request,
        caller: &Caller,
        ticket: &mut Option<T>,
        cx: &mut Context<T>,
    ) -> Result<Option<Response>, ErrorCode> {
        use Members::{Classic, Consumer};
        use Request as R;

        // Old clients commit offsets for the group "", so it can be read, described and deleted.
        let allows_empty_id = matches!(
            request,
            R::Commit(_) | R::TxnCommit(..) | R::FetchOffsets(..) | R::Describe(_) | R::Delete(_)
        );
        let is_vacant = self.is_vacant();
        let response = match (request, &mut self.members) {
            (R::ConsumerHeartbeat(request), _) => {
                (self.consumer_heartbeat(request, caller, cx)).unwrap_or_else(Response::from)
            }
            _ if self.id.is_empty() && !allows_empty_id => return Err(ErrorCode::INVALID_GROUP_ID),
            (R::Join(request), _) => return self.join(request, caller, ticket, cx),
            (R::Sync(request), Classic(group)) => return group.sync(request, ticket, cx),
            (R::Sync(request), Consumer(group)) => group.classic_sync(request, cx)?,
            (R::Heartbeat(request), Classic(group)) => group.heartbeat(request, cx)?,
            (R::Heartbeat(request), Consumer(group)) => group.classic_heartbeat(request, cx)?,
            (R::Leave(request), _) => self.leave(request, caller.version, cx),
            (R::Commit(request), _) => self.commit(request, caller.version, cx)?,
            (R::TxnCommit(request, _), _) => self.txn_commit(request, cx)?,
            (R::FetchOffsets(request, require_stable), members) => {
                if let Consumer(group) = members {
                    group.check_fetch(request)?;
                }
                if *require_stable {
                    offsets::confirm_leadership(cx);
                }
                Response::FetchOffsets(self.offsets.fetch(request, *require_stable))
            }
            (R::DeleteOffsets(_) | R::Delete(_), _) if is_vacant => {
                return Err(ErrorCode::GROUP_ID_NOT_FOUND);
            }
            (R::DeleteOffsets(request), _) => {
                let subscribed = self.subscribed(cx).ok_or(ErrorCode::NON_EMPTY_GROUP)?;
                Response::DeleteOffsets(self.offsets.delete(request, &subscribed, cx))
            }
            (R::Delete(_), _) => self.delete(cx)?,
            (R::Describe(_), Classic(group)) if !is_vacant => group.describe(cx),
            (R::Describe(_), _) => Response::Describe(DescribedGroup {
                error_code: match caller.version {
                    6.. => ErrorCode::GROUP_ID_NOT_FOUND,
                    _ => ErrorCode::NONE,
                },
                error_message: Some(match is_vacant {
                    true => "there is no such group".into(),
                    false => "it is not a classic group".into(),
                }),
                group_id: self.id.clone(),
                group_state: "Dead".into(),
                ..Default::default()
            }),
            (R::ConsumerDescribe(_), Consumer(group)) => group.describe(cx),
            // Admin clients then ask for a classic group.
            (R::ConsumerDescribe(_), _) => return Err(ErrorCode::GROUP_ID_NOT_FOUND),
            (R::List(_) | R::Mark(_), _) => unreachable!("it names no group"),
        };
        Ok(Some(response))
    }

    fn join(
        &mut self,
        request: &JoinGroupRequest,
        caller: &Caller,
        ticket: &mut Option<T>,
        cx: &mut Context<T>,
    ) -> Result<Option<Response>, ErrorCode> {
        classic::check_join(request, cx.settings)?;
        if let Members::Consumer(group) = &mut self.members
            && group.is_empty()
        {
            if !request.member_id.is_empty() {
                return Err(ErrorCode::UNKNOWN_MEMBER_ID);
            }
            group.dissolve(cx);
            self.members = Members::classic_after(group.epoch());
        }
        match &mut self.members {
            Members::Classic(group) => group.join(request, caller, ticket, cx),
            Members::Consumer(group) => group.classic_join(request, caller, cx).map(Some),
        }
    }

    fn consumer_heartbeat(
        &mut self,
        request: &ConsumerGroupHeartbeatRequest,
        caller: &Caller,
        cx: &mut Context<T>,
    ) -> Result<Response, Refusal> {
        let known = match &self.members {
            Members::Consumer(group) => Some(&**group),
            Members::Classic(_) => None,
        };
        let beat = consumer::Beat::check(request, caller, known)?;
        if let Members::Classic(classic) = &mut self.members {
            // Kafka says GROUP_ID_NOT_FOUND, which is fatal. On this, a member whose group was
            // removed while it was cut off joins again.
            if request.member_epoch != 0 {
                return Err(ErrorCode::UNKNOWN_MEMBER_ID.into());
            }
            if cx.is_crowded {
                return Err(NO_ROOM.into());
            }
            let group = ConsumerGroup::succeed(classic, cx)?;
            classic.dissolve(cx);
            group.start_alarms(cx);
            self.members = Members::Consumer(Box::new(group));
        }
        let Members::Consumer(group) = &mut self.members else {
            unreachable!("it has just been converted");
        };
        group.heartbeat(&beat, cx).map(Response::ConsumerHeartbeat)
    }

    fn leave(
        &mut self,
        request: &LeaveGroupRequest,
        version: i16,
        cx: &mut Context<T>,
    ) -> Response {
        let only = [MemberIdentity {
            member_id: request.member_id.clone(),
            ..Default::default()
        }];
        let leaving = if version < 3 {
            &only[..]
        } else {
            &request.members
        };
        let mut reply = LeaveGroupResponse::default();
        for identity in leaving {
            let (id, instance) = (&identity.member_id, identity.group_instance_id.as_deref());
            let outcome = match &mut self.members {
                Members::Classic(group) => group.leave(id, instance, cx),
                Members::Consumer(group) => group.classic_leave(id, instance, cx),
            };
            let error_code = outcome.err().unwrap_or_default();
            if version < 3 {
                reply.error_code = error_code;
            }
            reply.members.push(MemberResponse {
                member_id: id.clone(),
                group_instance_id: identity.group_instance_id.clone(),
                error_code,
            });
        }
        if let Members::Classic(group) = &mut self.members {
            group.end_joining_if_complete(cx);
        }
        Response::Leave(reply)
    }

    fn commit(
        &mut self,
        request: &OffsetCommitRequest,
        version: i16,
        cx: &mut Context<T>,
    ) -> Result<Response, ErrorCode> {
        let is_from_member = request.generation_id_or_member_epoch >= 0;
        if is_from_member && self.is_vacant() {
            return Err(match version {
                9.. => ErrorCode::GROUP_ID_NOT_FOUND,
                _ => ErrorCode::ILLEGAL_GENERATION,
            });
        }
        if is_from_member || !self.is_empty() {
            match &self.members {
                Members::Classic(group) => group.check_commit(request, cx)?,
                Members::Consumer(group) => group.check_commit(request, version)?,
            }
        }
        self.offsets.commit(request, cx).map(Response::Commit)
    }

    fn txn_commit(
        &mut self,
        request: &TxnOffsetCommitRequest,
        cx: &mut Context<T>,
    ) -> Result<Response, ErrorCode> {
        let commit = offsets::as_commit(request);
        // Before version 3 a producer cannot say which member it works for (KIP-447).
        let names_member = !request.member_id.is_empty() || request.group_instance_id.is_some();
        if request.generation_id >= 0 && self.is_vacant() {
            return Err(ErrorCode::ILLEGAL_GENERATION);
        }
        if request.generation_id >= 0 || (names_member && !self.is_empty()) {
            match &self.members {
                Members::Classic(group) => group.check_committer(&commit)?,
                Members::Consumer(group) => group.check_committer(&commit)?,
            }
        }
        let (producer, epoch) = (request.producer_id, request.producer_epoch);
        (self.offsets.stage(&commit, producer, epoch, cx)).map(Response::txn_commit)
    }

    fn delete(&mut self, cx: &mut Context<T>) -> Result<Response, ErrorCode> {
        if !self.is_empty() {
            return Err(ErrorCode::NON_EMPTY_GROUP);
        }
        self.offsets.erase_where(cx, |_, _| true);
        self.dissolve(cx);
        Ok(Response::Delete(DeletableGroupResult {
            group_id: self.id.clone(),
            error_code: ErrorCode::NONE,
        }))
    }

    fn dissolve(&mut self, cx: &mut Context<T>) {
        match &mut self.members {
            Members::Classic(group) => group.dissolve(cx),
            Members::Consumer(group) => group.dissolve(cx),
        }
        self.members = Members::classic_after(0);
    }

    /// Offsets of topics that a member reads never expire. The others age from their commit or, in
    /// an empty classic group, from when its last member left (KIP-211).
    fn expire(&mut self, cx: &mut Context<T>) {
        let (now_ms, retention_ms) = (cx.now.unix_ms, cx.settings.offsets_retention_ms);
        let (is_settled, emptied_ms, is_awaited) = match &self.members {
            Members::Classic(it) => (it.is_settled(), it.emptied_ms(), it.has_reservations()),
            Members::Consumer(_) => (true, None, false),
        };
        if is_settled && let Some(subscribed) = self.subscribed(cx) {
            let image = cx.image;
            self.offsets.expire_where(cx, |name, committed| {
                let since_ms = emptied_ms.unwrap_or(i64::MIN).max(committed.committed_ms);
                let by_default = since_ms.saturating_add(retention_ms);
                committed.expires_ms.unwrap_or(by_default) <= now_ms
                    && (image.topic(name)).is_none_or(|topic| !subscribed.contains(&topic.id))
            });
        }
        if self.is_empty() && self.offsets.is_empty() && !is_awaited {
            self.dissolve(cx);
        }
        let interval = cx.settings.offsets_retention_check_interval;
        cx.set_alarm(Alarm::Retention, interval);
    }

    fn is_empty(&self) -> bool {
        match &self.members {
            Members::Classic(group) => group.roster().is_empty(),
            Members::Consumer(group) => group.is_empty(),
        }
    }

    /// The topics that the members read. `None` if they do not say.
    fn subscribed(&self, cx: &Context<T>) -> Option<HashSet<TopicId>> {
        match &self.members {
            Members::Classic(group) => group.subscribed(cx.image),
            Members::Consumer(group) => Some(group.subscribed()),
        }
    }

    pub fn listing(&self) -> ListedGroup {
        let (protocol_type, state, kind) = match &self.members {
            Members::Classic(it) => (it.protocol_type().clone(), it.state_name(), "classic"),
            Members::Consumer(it) => (CONSUMER.into(), it.state_name(), "consumer"),
        };
        ListedGroup {
            group_id: self.id.clone(),
            protocol_type,
            group_state: state.into(),
            group_type: kind.into(),
        }
    }
}
