//! Requests with ordinary contents, and short ways to send them.

use bytes::Bytes;

use super::{GROUP, Host, OK, REBALANCE, SESSION, TOPIC, Ticket, unpack};
use crate::coordination::versioned;
use crate::group::embedded::{self, NamedPartitions, Subscription};
use crate::group::{Request, Response};
use crate::protocol::messages::consumer_group_heartbeat::*;
use crate::protocol::messages::heartbeat::HeartbeatRequest;
use crate::protocol::messages::join_group::*;
use crate::protocol::messages::leave_group::*;
use crate::protocol::messages::offset_commit::*;
use crate::protocol::messages::offset_fetch::*;
use crate::protocol::messages::sync_group::*;
use crate::protocol::messages::{consumer_group_describe, describe_groups};
use crate::protocol::{ErrorCode, Offset, Str};

pub fn of_topic(partitions: &[i32]) -> Vec<NamedPartitions> {
    vec![NamedPartitions {
        topic: TOPIC.into(),
        partitions: partitions.to_vec(),
    }]
}

/// A classic consumer's metadata. `owned` are partitions of `TOPIC`.
pub fn subscription(topics: &[&'static str], owned: &[i32]) -> Bytes {
    let subscription = Subscription {
        topics: topics.iter().map(|&topic| topic.into()).collect(),
        owned_partitions: of_topic(owned),
        ..Default::default()
    };
    versioned(&subscription, 3, false)
}

pub fn assignment(partitions: &[i32]) -> Bytes {
    embedded::encode_assignment(of_topic(partitions))
}

pub fn protocol(name: &'static str, metadata: Bytes) -> JoinGroupRequestProtocol {
    let name = name.into();
    JoinGroupRequestProtocol { name, metadata }
}

pub fn join(member_id: &str) -> JoinGroupRequest {
    JoinGroupRequest {
        group_id: GROUP.into(),
        session_timeout_ms: SESSION.as_millis() as i32,
        rebalance_timeout_ms: REBALANCE.as_millis() as i32,
        member_id: Str::copy_from(member_id),
        protocol_type: "consumer".into(),
        protocols: vec![protocol("range", subscription(&[TOPIC], &[]))],
        ..Default::default()
    }
}

pub fn static_join(instance_id: &'static str, member_id: &str) -> JoinGroupRequest {
    JoinGroupRequest {
        group_instance_id: Some(instance_id.into()),
        ..join(member_id)
    }
}

pub fn sync(id: &Str, generation_id: i32, shares: &[(&Str, Bytes)]) -> SyncGroupRequest {
    let assignments = shares.iter().map(|(id, share)| SyncGroupRequestAssignment {
        member_id: (*id).clone(),
        assignment: share.clone(),
    });
    SyncGroupRequest {
        group_id: GROUP.into(),
        generation_id,
        member_id: id.clone(),
        assignments: assignments.collect(),
        ..Default::default()
    }
}

/// A KIP-848 heartbeat that says nothing new.
pub fn beat(id: &str, member_epoch: i32) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest {
        group_id: GROUP.into(),
        member_id: Str::copy_from(id),
        member_epoch,
        ..Default::default()
    }
}

pub fn first_beat(id: &str) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest {
        rebalance_timeout_ms: REBALANCE.as_millis() as i32,
        subscribed_topic_names: Some(vec![TOPIC.into()]),
        topic_partitions: Some(Vec::new()),
        ..beat(id, 0)
    }
}

/// The indexes that a reply assigns, over all topics.
#[track_caller]
pub fn told(reply: &ConsumerGroupHeartbeatResponse) -> Vec<i32> {
    let topics = &reply.assignment.as_ref().unwrap().topic_partitions;
    topics.iter().flat_map(|it| it.partitions.clone()).collect()
}

/// From outside the group.
pub fn commit(topic: &str, partition_index: i32, offset: i64) -> OffsetCommitRequest {
    OffsetCommitRequest {
        group_id: GROUP.into(),
        topics: vec![OffsetCommitRequestTopic {
            name: Str::copy_from(topic),
            partitions: vec![OffsetCommitRequestPartition {
                partition_index,
                committed_offset: Offset(offset),
                ..Default::default()
            }],
        }],
        ..Default::default()
    }
}

pub fn member_commit(id: &str, epoch: i32, topic: &str) -> OffsetCommitRequest {
    OffsetCommitRequest {
        member_id: Str::copy_from(id),
        generation_id_or_member_epoch: epoch,
        ..commit(topic, 0, 1)
    }
}

pub fn fetch_all() -> OffsetFetchRequestGroup {
    OffsetFetchRequestGroup {
        group_id: GROUP.into(),
        ..Default::default()
    }
}

impl Host {
    /// In a version that lets a new member in at once.
    pub fn join(&mut self, request: JoinGroupRequest) -> Ticket {
        let is_static = request.group_instance_id.is_some();
        self.send(Request::Join(request), if is_static { 9 } else { 3 })
    }

    #[track_caller]
    pub fn joined(&mut self, ticket: Ticket) -> JoinGroupResponse {
        unpack!(Join, self.reply(ticket))
    }

    #[track_caller]
    pub fn join_now(&mut self, request: JoinGroupRequest) -> JoinGroupResponse {
        let ticket = self.join(request);
        self.joined(ticket)
    }

    #[track_caller]
    pub fn sync(&mut self, request: SyncGroupRequest) -> SyncGroupResponse {
        unpack!(Sync, self.ask(Request::Sync(request), 5))
    }

    /// A stable group in generation 2. The first leads and has partition 0, and the second has 1.
    pub fn pair(&mut self, [first, second]: [JoinGroupRequest; 2]) -> [Str; 2] {
        let member_id = self.join_now(first.clone()).member_id;
        let waiting = self.join(second);
        let a = self.join_now(JoinGroupRequest { member_id, ..first });
        let [a, b] = [a.member_id, self.joined(waiting).member_id];
        let shares = [(&a, assignment(&[0])), (&b, assignment(&[1]))];
        assert_eq!(self.sync(sync(&a, 2, &shares)).error_code, OK);
        assert_eq!(self.sync(sync(&b, 2, &[])).assignment, assignment(&[1]));
        [a, b]
    }

    pub fn heartbeat(&mut self, id: &Str, generation_id: i32) -> ErrorCode {
        let request = HeartbeatRequest {
            group_id: GROUP.into(),
            generation_id,
            member_id: id.clone(),
            group_instance_id: None,
        };
        unpack!(Heartbeat, self.ask(Request::Heartbeat(request), 4)).error_code
    }

    /// Each is a member id and an instance id.
    pub fn leave(&mut self, members: &[(&str, Option<&'static str>)]) -> Vec<ErrorCode> {
        let members = members.iter().map(|(id, instance_id)| MemberIdentity {
            member_id: Str::copy_from(id),
            group_instance_id: instance_id.map(Str::from),
            reason: None,
        });
        let request = LeaveGroupRequest {
            group_id: GROUP.into(),
            members: members.collect(),
            ..Default::default()
        };
        let reply = unpack!(Leave, self.ask(Request::Leave(request), 5));
        reply.members.iter().map(|it| it.error_code).collect()
    }

    pub fn beat(
        &mut self,
        request: ConsumerGroupHeartbeatRequest,
    ) -> ConsumerGroupHeartbeatResponse {
        unpack!(
            ConsumerHeartbeat,
            self.ask(Request::ConsumerHeartbeat(request), 1)
        )
    }

    /// Says which partitions of `TOPIC` the member reads.
    pub fn report(
        &mut self,
        id: &str,
        epoch: i32,
        owned: &[i32],
    ) -> ConsumerGroupHeartbeatResponse {
        let owned = TopicPartitions {
            topic_id: self.topic_id(TOPIC),
            partitions: owned.to_vec(),
        };
        self.beat(ConsumerGroupHeartbeatRequest {
            topic_partitions: Some(vec![owned]),
            ..beat(id, epoch)
        })
    }

    /// The outcome for the first partition.
    pub fn commit(&mut self, request: OffsetCommitRequest) -> ErrorCode {
        unpack!(Commit, self.ask(Request::Commit(request), 9)).topics[0].partitions[0].error_code
    }

    pub fn fetch(&mut self, request: OffsetFetchRequestGroup) -> OffsetFetchResponseGroup {
        unpack!(
            FetchOffsets,
            self.ask(Request::FetchOffsets(request, true), 9)
        )
    }

    /// Each as `topic/partition=offset`.
    pub fn offsets(&mut self) -> Vec<String> {
        let mut offsets = Vec::new();
        for OffsetFetchResponseTopic { name, partitions } in self.fetch(fetch_all()).topics {
            let shown = |it: OffsetFetchResponsePartition| {
                format!("{name}/{}={}", it.partition_index, it.committed_offset)
            };
            offsets.extend(partitions.into_iter().map(shown));
        }
        offsets
    }

    pub fn describe(&mut self) -> describe_groups::DescribedGroup {
        unpack!(Describe, self.ask(Request::Describe(GROUP.into()), 5))
    }

    pub fn describe_consumers(&mut self) -> consumer_group_describe::DescribedGroup {
        let request = Request::ConsumerDescribe(GROUP.into());
        unpack!(ConsumerDescribe, self.ask(request, 1))
    }

    pub fn delete_group(&mut self) -> ErrorCode {
        unpack!(Delete, self.ask(Request::Delete(GROUP.into()), 2)).error_code
    }

    /// The group's type and state, such as `classic Stable`.
    pub fn state(&mut self) -> String {
        let listed: Response = self.ask(Request::List(Default::default()), 5);
        let groups = unpack!(List, listed).groups;
        let group = groups.iter().find(|group| group.group_id == GROUP);
        group.map_or("none".into(), |it| {
            format!("{} {}", it.group_type, it.group_state)
        })
    }
}
