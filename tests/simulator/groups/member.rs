//! A group's member. It has one request out at a time, and gives up on one that takes too long.

use std::net::Ipv4Addr;

use ringwake::internals::group::{Caller, Request, Response};
use ringwake::internals::protocol::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, TopicPartitions,
};
use ringwake::internals::protocol::messages::heartbeat::HeartbeatRequest;
use ringwake::internals::protocol::messages::join_group::{
    JoinGroupRequest, JoinGroupRequestProtocol, JoinGroupResponse,
};
use ringwake::internals::protocol::messages::offset_commit::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use ringwake::internals::protocol::messages::offset_fetch::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic,
};
use ringwake::internals::protocol::messages::sync_group::{
    SyncGroupRequest, SyncGroupRequestAssignment,
};
use ringwake::internals::protocol::{ErrorCode, Str};

use super::{Call, GroupEvent, PARTITIONS, Purpose, TOPIC, Ticket};
use crate::clients::{ClientEvent, find_leader};
use crate::event::{Event, MILLISECOND, Micros, SECOND, ShardInput};
use crate::node::Node;
use crate::scenario::OFFSETS_TOPIC;
use crate::surroundings::Surroundings;

const GROUP: &str = "group";
const SESSION_TIMEOUT_MS: i32 = 2500;
const REBALANCE_TIMEOUT_MS: i32 = 1500;

enum Step {
    Join,
    Sync(Vec<SyncGroupRequestAssignment>),
    Heartbeat,
    Commit,
    Fetch,
}

pub struct Member {
    place: usize,
    is_classic: bool,
    instance: Option<Str>,
    id: Str,
    generation: i32,
    owned: Vec<i32>,
    step: Step,
    call: u32,
    /// Since the storm it has committed, if it owns anything, and then fetched.
    is_served: bool,
}

impl Member {
    pub fn new(place: usize, is_classic: bool, around: &mut Surroundings) -> Self {
        let mut member = Self {
            place,
            is_classic,
            instance: (is_classic && around.one_in(3)).then(|| format!("static{place}").into()),
            id: Str::default(),
            generation: 0,
            owned: Vec::new(),
            step: Step::Join,
            call: 0,
            is_served: false,
        };
        member.start_afresh(around);
        member.rest(SECOND, around);
        member
    }

    pub fn owned(&self) -> impl Iterator<Item = i32> {
        self.owned.iter().copied()
    }

    pub fn is_served(&self) -> bool {
        self.is_served
    }

    pub fn wake(&mut self, call: u32, nodes: &[Node], around: &mut Surroundings) {
        if call != self.call {
            return;
        }
        if around.is_stormy() && around.one_in(40) {
            self.start_afresh(around);
            return self.rest(2 * SECOND, around);
        }
        let (request, version, purpose) = self.request(around);
        let patience = match request {
            Request::Join(_) | Request::Sync(_) => 2 * SECOND,
            _ => 500 * MILLISECOND,
        };
        let Some(coordinator) = find_leader(OFFSETS_TOPIC, nodes, around) else {
            return self.rest(200 * MILLISECOND, around);
        };
        self.wake_after(patience, around);
        let call = Call {
            request,
            caller: Caller {
                version,
                client_id: "member".into(),
                host: Ipv4Addr::LOCALHOST.into(),
                subject: None,
            },
            ticket: Ticket {
                member: self.place,
                call: self.call,
                sent_at: around.time,
                purpose,
            },
        };
        let delay = around.delay(around.scenario.network_delay);
        around.tell_shard(coordinator.1, delay, ShardInput::Group(Box::new(call)));
    }

    pub fn handle_reply(&mut self, call: u32, response: Response, around: &mut Surroundings) {
        if call != self.call {
            return;
        }
        let code = self.take_in(response, around);
        match code {
            ErrorCode::NONE | ErrorCode::MEMBER_ID_REQUIRED => {}
            ErrorCode::STALE_MEMBER_EPOCH => self.step = Step::Heartbeat,
            ErrorCode::REBALANCE_IN_PROGRESS
            | ErrorCode::ILLEGAL_GENERATION
            | ErrorCode::FENCED_MEMBER_EPOCH => self.rejoin(),
            ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::FENCED_INSTANCE_ID => {
                self.start_afresh(around)
            }
            _ if code.is_retriable() && matches!(self.step, Step::Sync(_)) => self.rejoin(),
            _ => assert!(code.is_retriable(), "a member is told {code}"),
        }
        // Commits stop once it is served, so that the replicas can be compared.
        if self.is_served && matches!(self.step, Step::Commit) {
            self.step = Step::Heartbeat;
        }
        let is_joining = matches!(self.step, Step::Join | Step::Sync(_)) && !code.is_retriable();
        self.rest(if is_joining { 10 } else { 300 } * MILLISECOND, around);
    }

    fn take_in(&mut self, response: Response, around: &mut Surroundings) -> ErrorCode {
        match response {
            Response::Join(reply) => {
                if matches!(
                    reply.error_code,
                    ErrorCode::NONE | ErrorCode::MEMBER_ID_REQUIRED
                ) {
                    self.id = reply.member_id.clone();
                }
                if !reply.error_code.is_error() {
                    self.generation = reply.generation_id;
                    self.step = Step::Sync(assign(&reply, around));
                }
                reply.error_code
            }
            Response::Sync(reply) if !reply.error_code.is_error() => {
                self.owned = reply.assignment.iter().map(|&byte| byte.into()).collect();
                self.step = Step::Heartbeat;
                ErrorCode::NONE
            }
            Response::Sync(reply) => reply.error_code,
            Response::Heartbeat(reply) => self.after_heartbeat(reply.error_code),
            Response::ConsumerHeartbeat(reply) => {
                if !reply.error_code.is_error() {
                    self.generation = reply.member_epoch;
                }
                if let Some(assignment) = reply.assignment {
                    let topics = assignment.topic_partitions.into_iter();
                    self.owned = topics.flat_map(|topic| topic.partitions).collect();
                }
                self.after_heartbeat(reply.error_code)
            }
            Response::Commit(reply) => {
                let code = reply.topics[0].partitions[0].error_code;
                self.step = if code.is_error() {
                    Step::Heartbeat
                } else {
                    Step::Fetch
                };
                code
            }
            Response::FetchOffsets(reply) => {
                self.is_served |= !reply.error_code.is_error() && !around.is_stormy();
                self.step = Step::Heartbeat;
                reply.error_code
            }
            other => panic!("no member asked for {other:?}"),
        }
    }

    fn after_heartbeat(&mut self, code: ErrorCode) -> ErrorCode {
        if !code.is_error() {
            self.step = if self.owned.is_empty() {
                Step::Fetch
            } else {
                Step::Commit
            };
        }
        code
    }

    fn request(&self, around: &mut Surroundings) -> (Request, i16, Purpose) {
        let (group_id, member_id) = (Str::from(GROUP), self.id.clone());
        let group_instance_id = self.instance.clone();
        let owner = self.instance.clone().unwrap_or(self.id.clone());
        match &self.step {
            Step::Join | Step::Heartbeat if !self.is_classic => {
                let topic = around.audit.image.topic(TOPIC).expect("it was made");
                let owned = TopicPartitions {
                    topic_id: topic.id,
                    partitions: self.owned.clone(),
                };
                let request = ConsumerGroupHeartbeatRequest {
                    group_id,
                    member_id,
                    member_epoch: self.generation,
                    rebalance_timeout_ms: REBALANCE_TIMEOUT_MS,
                    subscribed_topic_names: Some(vec![TOPIC.into()]),
                    topic_partitions: Some(Vec::from_iter(
                        (!self.owned.is_empty()).then_some(owned),
                    )),
                    ..Default::default()
                };
                let claimed = self.owned.clone();
                (
                    Request::ConsumerHeartbeat(request),
                    1,
                    Purpose::Heartbeat { owner, claimed },
                )
            }
            Step::Join => {
                let request = JoinGroupRequest {
                    group_id,
                    session_timeout_ms: SESSION_TIMEOUT_MS,
                    rebalance_timeout_ms: REBALANCE_TIMEOUT_MS,
                    member_id,
                    group_instance_id,
                    protocol_type: "simulated".into(),
                    protocols: vec![JoinGroupRequestProtocol {
                        name: "random".into(),
                        ..Default::default()
                    }],
                    reason: None,
                };
                (Request::Join(request), 9, Purpose::Other)
            }
            Step::Sync(assignments) => {
                let request = SyncGroupRequest {
                    group_id,
                    generation_id: self.generation,
                    member_id,
                    group_instance_id,
                    assignments: assignments.clone(),
                    ..Default::default()
                };
                let generation = self.generation;
                (
                    Request::Sync(request),
                    4,
                    Purpose::Sync { owner, generation },
                )
            }
            Step::Heartbeat => {
                let request = HeartbeatRequest {
                    group_id,
                    generation_id: self.generation,
                    member_id,
                    group_instance_id,
                };
                (Request::Heartbeat(request), 4, Purpose::Other)
            }
            Step::Commit => self.commit(around),
            Step::Fetch => {
                let topic = OffsetFetchRequestTopic {
                    name: TOPIC.into(),
                    partition_indexes: (0..PARTITIONS).collect(),
                };
                let request = OffsetFetchRequestGroup {
                    group_id,
                    topics: Some(vec![topic]),
                    ..Default::default()
                };
                (
                    Request::FetchOffsets(request, false),
                    8,
                    Purpose::Fetch(Default::default()),
                )
            }
        }
    }

    fn commit(&self, around: &mut Surroundings) -> (Request, i16, Purpose) {
        let partition_index = self.owned[around.random.usize(..self.owned.len())];
        let committed_offset = around.audit.group.new_offset();
        let request = OffsetCommitRequest {
            group_id: GROUP.into(),
            generation_id_or_member_epoch: self.generation,
            member_id: self.id.clone(),
            group_instance_id: self.instance.clone(),
            topics: vec![OffsetCommitRequestTopic {
                name: TOPIC.into(),
                partitions: vec![OffsetCommitRequestPartition {
                    partition_index,
                    committed_offset,
                    ..Default::default()
                }],
            }],
            ..Default::default()
        };
        (
            Request::Commit(request),
            9,
            Purpose::Commit(partition_index, committed_offset),
        )
    }

    fn rejoin(&mut self) {
        self.owned.clear();
        (self.generation, self.step) = (0, Step::Join);
    }

    /// As a new process would.
    fn start_afresh(&mut self, around: &mut Surroundings) {
        self.rejoin();
        self.id = match self.is_classic {
            true => Str::default(),
            false => format!("member{}", around.random.u32(..)).into(),
        };
    }

    fn rest(&mut self, longest: Micros, around: &mut Surroundings) {
        let pause = around.random.u64(..longest);
        self.wake_after(pause, around);
    }

    fn wake_after(&mut self, pause: Micros, around: &mut Surroundings) {
        self.call += 1;
        let wake = GroupEvent::Wake(self.place, self.call);
        around.schedule(pause, Event::Client(ClientEvent::Group(wake)));
    }
}

/// The leader deals at random, so that a generation that is used twice shows.
fn assign(reply: &JoinGroupResponse, around: &mut Surroundings) -> Vec<SyncGroupRequestAssignment> {
    let mut shares = vec![Vec::new(); reply.members.len()];
    for partition in (0..PARTITIONS as u8).filter(|_| !reply.members.is_empty()) {
        shares[around.random.usize(..reply.members.len())].push(partition);
    }
    let assignment = |(member, share): (&_, Vec<u8>)| SyncGroupRequestAssignment {
        member_id: Str::clone(member),
        assignment: share.into(),
    };
    let members = reply.members.iter().map(|member| &member.member_id);
    members.zip(shares).map(assignment).collect()
}
