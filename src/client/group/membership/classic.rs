//! The classic protocol: join, have the leader assign, sync, and send heartbeats until the next.
//!
//! An eager member gives up everything before it joins. A cooperative one (KIP-429) keeps its
//! partitions, gives up those that the new assignment lacks, and joins again to pass them on.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use bytes::Bytes;

use super::{Held, Member, Reply, Request, Rules};
use crate::client::group::assignor::Candidate;
use crate::client::group::{Assignor, Partitions, TopicPartition, by_topic};
use crate::client::limits::wire_millis;
use crate::client::{Error, Result};
use crate::protocol::consumer_protocol::{
    Assignment, PROTOCOL_TYPE, Subscription, TopicPartitions, decode, encode,
};
use crate::protocol::messages::heartbeat::HeartbeatRequest;
use crate::protocol::messages::join_group::{
    JoinGroupRequest, JoinGroupRequestProtocol, JoinGroupResponse,
};
use crate::protocol::messages::leave_group::{LeaveGroupRequest, MemberIdentity};
use crate::protocol::messages::sync_group::{SyncGroupRequest, SyncGroupRequestAssignment};
use crate::protocol::{ErrorCode, Str};

#[derive(Default)]
pub struct Classic {
    phase: Phase,
    must_join: bool,
    joined_with: BTreeSet<Str>,
    /// For the leader: the partition counts that the assignment was made from.
    assigned_from: Option<BTreeMap<Str, i32>>,
}

#[derive(Default)]
enum Phase {
    #[default]
    Outside,
    Joining,
    /// It has a generation, and the sync is next.
    Joined(JoinGroupResponse),
    Syncing,
    Stable,
}

impl Rules for Classic {
    fn poll_request(&mut self, member: &mut Member, held: Held, now: Instant) -> Option<Request> {
        if let Phase::Joined(joined) = &mut self.phase {
            let joined = std::mem::take(joined);
            self.phase = Phase::Syncing;
            return Some(Request::Sync(self.sync(member, joined)));
        }
        if self.must_join {
            let assignors = member.settings.assignors();
            let is_cooperative = assignors.iter().all(|it| it.is_cooperative());
            let is_kept = |it: &TopicPartition| member.subscribed.contains(it.topic());
            member.target.retain(|it| is_cooperative && is_kept(it));
            if !held.is_changing && *held.partitions == member.target {
                (self.phase, self.must_join) = (Phase::Joining, false);
                self.joined_with = member.subscribed.clone();
                return Some(Request::Join(join(member)));
            }
        }
        if member.generation < 0 || now < member.heartbeat_at {
            return None;
        }
        member.heartbeat_at = now + member.settings.heartbeat_interval();
        Some(Request::Heartbeat(HeartbeatRequest {
            group_id: member.group_id.clone(),
            generation_id: member.generation,
            member_id: member.id.clone(),
            group_instance_id: member.instance_id(),
        }))
    }

    fn handle_reply(&mut self, member: &mut Member, reply: Reply, now: Instant) -> Result<()> {
        match reply {
            Reply::Joined(joined) => {
                member.id = Str::copy_from(&joined.member_id);
                if joined.error_code == ErrorCode::MEMBER_ID_REQUIRED {
                    self.must_join = true;
                    return Ok(());
                }
                member.generation = joined.generation_id;
                let candidates = candidates(&joined).into_iter();
                member.watched = candidates.flat_map(|it| it.topics).collect();
                member.needs_topics = joined.leader == member.id;
                (self.phase, self.assigned_from) = (Phase::Joined(joined), None);
            }
            Reply::Synced(bytes) => {
                let assignment: Assignment = decode(&bytes).map_err(|error| {
                    Error::protocol(format!("cannot read the leader's assignment: {error}"))
                })?;
                let mut assigned = partitions_in(&assignment.assigned_partitions);
                // A static member that returns with other topics is given its old assignment.
                let count = assigned.len();
                assigned.retain(|it| member.subscribed.contains(it.topic()));
                self.must_join |= assigned.len() < count || !member.target.is_subset(&assigned);
                (self.phase, member.target) = (Phase::Stable, assigned);
                member.heartbeat_at = now + member.settings.heartbeat_interval();
            }
            _ => {}
        }
        Ok(())
    }

    fn handle_error(&mut self, member: &mut Member, error: &Error, now: Instant) -> bool {
        let was_syncing = matches!(self.phase, Phase::Syncing);
        if was_syncing || matches!(self.phase, Phase::Joining) {
            (self.phase, self.must_join) = (Phase::Outside, true);
        }
        match error.code() {
            Some(ErrorCode::REBALANCE_IN_PROGRESS) => self.must_join = true,
            Some(code @ (ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::ILLEGAL_GENERATION)) => {
                if code == ErrorCode::UNKNOWN_MEMBER_ID {
                    member.id = Str::default();
                }
                member.lose(error);
                self.restart(member);
            }
            _ => {
                member.heartbeat_at = now;
                return false;
            }
        }
        true
    }

    fn handle_topics(&mut self, member: &mut Member, _: Instant) {
        let is_outdated = |counts: &BTreeMap<_, _>| *counts != partition_counts(member);
        self.must_join |= member.subscribed != self.joined_with
            || self.assigned_from.as_ref().is_some_and(is_outdated);
    }

    fn restart(&mut self, member: &mut Member) {
        (self.phase, self.must_join, member.generation) = (Phase::Outside, true, -1);
    }

    /// A static member says nothing, so that its partitions wait for it to return.
    fn farewell(&self, member: &Member) -> Option<Request> {
        let is_due = !member.id.is_empty() && member.settings.instance_id.is_none();
        is_due.then(|| {
            Request::Leave(LeaveGroupRequest {
                group_id: member.group_id.clone(),
                member_id: member.id.clone(),
                members: vec![MemberIdentity {
                    member_id: member.id.clone(),
                    ..Default::default()
                }],
            })
        })
    }
}

impl Classic {
    fn sync(&mut self, member: &Member, joined: JoinGroupResponse) -> SyncGroupRequest {
        let mut assignments = Vec::new();
        if joined.leader == member.id {
            let counts = self.assigned_from.insert(partition_counts(member));
            let mut offered = member.settings.assignors().iter();
            let chosen = offered.find(|it| Some(it.name()) == joined.protocol_name.as_deref());
            if let Some(assignor) = chosen.filter(|_| !joined.skip_assignment) {
                let candidates = candidates(&joined);
                let shares = assignor.assign(&candidates, counts);
                let shares = candidates.into_iter().zip(shares);
                assignments.extend(shares.map(|(candidate, share)| SyncGroupRequestAssignment {
                    member_id: candidate.id,
                    assignment: encode(&Assignment {
                        assigned_partitions: listed(&share),
                        user_data: Some(Bytes::new()),
                    }),
                }));
            }
        }
        SyncGroupRequest {
            group_id: member.group_id.clone(),
            generation_id: member.generation,
            member_id: member.id.clone(),
            group_instance_id: member.instance_id(),
            protocol_type: Some(PROTOCOL_TYPE.into()),
            protocol_name: joined.protocol_name,
            assignments,
        }
    }
}

fn join(member: &Member) -> JoinGroupRequest {
    let settings = &member.settings;
    let protocol = |assignor: &Assignor| JoinGroupRequestProtocol {
        name: assignor.name().into(),
        metadata: encode(&Subscription {
            topics: member.subscribed.iter().cloned().collect(),
            // Where Java leaders before 3.4 look for the generation.
            user_data: Some(match assignor.is_cooperative() {
                true => Bytes::copy_from_slice(&member.generation.to_be_bytes()),
                false => Bytes::new(),
            }),
            owned_partitions: listed(&member.target),
            generation_id: member.generation,
            rack_id: None,
        }),
    };
    JoinGroupRequest {
        group_id: member.group_id.clone(),
        session_timeout_ms: wire_millis(settings.session_timeout),
        rebalance_timeout_ms: wire_millis(settings.rebalance_timeout),
        member_id: member.id.clone(),
        group_instance_id: member.instance_id(),
        protocol_type: PROTOCOL_TYPE.into(),
        protocols: settings.assignors().iter().map(protocol).collect(),
        reason: None,
    }
}

/// Static members first and by name, so that their shares outlast their member ids. One whose
/// subscription cannot be read gets nothing, and does not stop the others.
fn candidates(joined: &JoinGroupResponse) -> Vec<Candidate> {
    let mut members: Vec<_> = joined.members.iter().collect();
    members.sort_by_key(|it| {
        (
            it.group_instance_id.is_none(),
            &it.group_instance_id,
            &it.member_id,
        )
    });
    let candidates = members.into_iter().map(|member| {
        let subscription: Subscription = decode(&member.metadata).unwrap_or_default();
        Candidate {
            id: member.member_id.clone(),
            owned: partitions_in(&subscription.owned_partitions),
            topics: subscription.topics.into_iter().collect(),
            generation: Some(subscription.generation_id).filter(|it| *it >= 0),
        }
    });
    candidates.collect()
}

fn partition_counts(member: &Member) -> BTreeMap<Str, i32> {
    let count = |name: &Str| Some((name.clone(), member.topics.get(name)?.partitions));
    member.watched.iter().filter_map(count).collect()
}

fn listed(partitions: &Partitions) -> Vec<TopicPartitions> {
    let topics = by_topic(partitions).into_iter();
    let topics = topics.map(|(topic, partitions)| TopicPartitions {
        topic: Str::copy_from(topic),
        partitions,
    });
    topics.collect()
}

fn partitions_in(topics: &[TopicPartitions]) -> Partitions {
    let each = |it: &TopicPartitions| TopicPartition::each(&it.topic, it.partitions.clone());
    topics.iter().flat_map(each).collect()
}
