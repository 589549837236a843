//! The protocol of KIP-848: a heartbeat says what the member has, and its reply what it should.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use super::{Held, LONG_PAUSE, Member, Reply, Request, Rules, Subscription};
use crate::client::group::{TopicPartition, by_topic};
use crate::client::limits::wire_millis;
use crate::client::{Error, ErrorKind, Result};
use crate::protocol::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, TopicPartitions,
};
use crate::protocol::{ErrorCode, Str, TopicId};

const JOINING: i32 = 0;
const LEAVING: i32 = -1;
/// A static member's partitions wait for it to return.
const PAUSING: i32 = -2;
const MIN_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct ServerAssigned {
    assignment: Vec<TopicPartitions>,
    /// Kept for as long as a topic is assigned or held, even if it has been deleted.
    ids: BTreeMap<Str, TopicId>,
    /// What the coordinator has been told in full, so that it need not be repeated.
    told: Option<ConsumerGroupHeartbeatRequest>,
    /// The member restarted after the heartbeat that is out was sent.
    is_reply_stale: bool,
}

impl Rules for ServerAssigned {
    fn poll_request(&mut self, member: &mut Member, held: Held, now: Instant) -> Option<Request> {
        let (in_hand, wanted) = (by_topic(held.partitions), by_topic(&member.target));
        (self.ids).retain(|name, _| in_hand.contains_key(&**name) || wanted.contains_key(&**name));
        // Version 0 refuses a newcomer with no topics.
        let is_ready = in_hand.is_empty() && !member.subscribed.is_empty();
        if member.generation == JOINING && !is_ready {
            return None;
        }
        let owned = in_hand.into_iter().filter_map(|(name, partitions)| {
            let topic_id = *self.ids.get(name)?;
            Some(TopicPartitions {
                topic_id,
                partitions,
            })
        });
        let full = ConsumerGroupHeartbeatRequest {
            rebalance_timeout_ms: wire_millis(member.settings.rebalance_timeout),
            subscribed_topic_names: Some(member.subscribed.iter().cloned().collect()),
            subscribed_topic_regex: Some(match &member.subscription {
                Subscription::Names(_) => Str::default(),
                Subscription::Pattern(pattern, _) => pattern.clone(),
            }),
            server_assignor: (member.settings.server_assignor.as_deref()).map(Str::copy_from),
            topic_partitions: Some(owned.collect()),
            ..heartbeat(member, member.generation)
        };
        let request = if self.told.as_ref() != Some(&full) {
            self.told.insert(full).clone()
        } else if now >= member.heartbeat_at {
            heartbeat(member, member.generation)
        } else {
            return None;
        };
        self.is_reply_stale = false;
        Some(Request::ConsumerHeartbeat(request))
    }

    fn handle_reply(&mut self, member: &mut Member, reply: Reply, now: Instant) -> Result<()> {
        let Reply::Instructed(reply) = reply else {
            return Ok(());
        };
        if self.is_reply_stale {
            return Ok(());
        }
        if let Some(id) = reply.member_id.filter(|id| !id.is_empty()) {
            member.id = id;
        }
        member.generation = reply.member_epoch;
        let interval = Duration::from_millis(reply.heartbeat_interval_ms.max(0) as u64);
        let longest = member.settings.session_timeout / 3;
        member.heartbeat_at = now + interval.min(longest).max(MIN_INTERVAL);
        if let Some(assignment) = reply
            .assignment
            .filter(|it| it.topic_partitions != self.assignment)
        {
            self.assignment = assignment.topic_partitions;
            self.aim(member, now);
        }
        Ok(())
    }

    fn handle_error(&mut self, member: &mut Member, error: &Error, _: Instant) -> bool {
        // A full heartbeat also has the assignment sent again, in case a reply was lost.
        self.told = None;
        if error.kind() == ErrorKind::Unsupported {
            let advice = "the broker lacks KIP-848 groups, so use GroupProtocol::Classic";
            member.news.failure = Some(error.clone().with_kind(ErrorKind::Unsupported, advice));
            return true;
        }
        let is_out = match error.code() {
            Some(ErrorCode::FENCED_MEMBER_EPOCH | ErrorCode::UNKNOWN_MEMBER_ID) => true,
            // On joining, this means a classic group that cannot be converted.
            Some(ErrorCode::GROUP_ID_NOT_FOUND) => member.generation != JOINING,
            _ => false,
        };
        if is_out {
            member.lose(error);
            self.restart(member);
        }
        is_out
    }

    fn handle_topics(&mut self, member: &mut Member, now: Instant) {
        self.aim(member, now + LONG_PAUSE);
    }

    fn restart(&mut self, member: &mut Member) {
        *self = Self {
            is_reply_stale: true,
            ..Self::default()
        };
        member.generation = JOINING;
        if member.id.is_empty() {
            let random = || RandomState::new().hash_one(());
            member.id = format!("{:016x}{:016x}", random(), random()).into();
        }
    }

    fn farewell(&self, member: &Member) -> Option<Request> {
        let epoch = match member.settings.instance_id {
            Some(_) => PAUSING,
            None => LEAVING,
        };
        (member.generation != JOINING).then(|| Request::ConsumerHeartbeat(heartbeat(member, epoch)))
    }
}

impl ServerAssigned {
    /// Aims at the assigned partitions whose topics are known. The rest are looked up by `retry_at`.
    fn aim(&mut self, member: &mut Member, retry_at: Instant) {
        let known = self.ids.iter().map(|(name, id)| (*id, name.clone()));
        let fresh = member.topics.iter().map(|(name, it)| (it.id, name.clone()));
        let names: BTreeMap<_, _> = known.chain(fresh).collect();
        member.target.clear();
        for topic in &self.assignment {
            let Some(name) = names.get(&topic.topic_id) else {
                member.look_up_at = member.look_up_at.min(retry_at);
                continue;
            };
            self.ids.insert(name.clone(), topic.topic_id);
            (member.target).extend(TopicPartition::each(name, topic.partitions.clone()));
        }
    }
}

fn heartbeat(member: &Member, member_epoch: i32) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest {
        group_id: member.group_id.clone(),
        member_id: member.id.clone(),
        member_epoch,
        instance_id: member.instance_id(),
        ..Default::default()
    }
}
