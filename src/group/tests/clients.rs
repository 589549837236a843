//! Consumers that follow either protocol, one request at a time.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::requests::*;
use super::*;
use crate::group::consumer::partitions::Partitions;
use crate::group::embedded::{self, Assignment, Subscription};
use crate::protocol::messages::consumer_group_heartbeat::ConsumerGroupHeartbeatRequest as Beat;
use crate::protocol::messages::join_group::{JoinGroupRequest, JoinGroupResponse};
use crate::protocol::{ErrorCode as Code, PartitionId, Str};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An eager one, which gives up everything before it joins.
    Classic,
    Modern,
}

#[derive(Debug)]
enum Next {
    Join,
    /// With the assignments, if it leads.
    Sync(Vec<(Str, Bytes)>),
    Await(Ticket),
    Heartbeat,
}

#[derive(Debug)]
pub struct Client {
    pub kind: Kind,
    pub instance: Option<&'static str>,
    pub topics: Vec<&'static str>,
    pub id: Str,
    /// Or generation.
    pub epoch: i32,
    /// What it is reading.
    pub owned: BTreeSet<PartitionId>,
    pub interval: Duration,
    /// What a modern one was last told to read.
    assigned: Partitions,
    reported: Option<BTreeSet<PartitionId>>,
    next: Next,
}

impl Client {
    pub fn new(
        kind: Kind,
        instance: Option<&'static str>,
        topics: &[&'static str],
        host: &mut Host,
    ) -> Self {
        Self {
            kind,
            instance,
            topics: topics.to_vec(),
            id: match kind {
                Kind::Classic => Str::default(),
                Kind::Modern => format!("member-{}", host.next()).into(),
            },
            epoch: 0,
            owned: BTreeSet::new(),
            interval: Duration::ZERO,
            assigned: Partitions::default(),
            reported: None,
            next: Next::Join,
        }
    }

    pub fn step(&mut self, host: &mut Host, loses_reply: bool) {
        match self.kind {
            Kind::Classic => self.classic_step(host, loses_reply),
            Kind::Modern => self.modern_step(host, loses_reply),
        }
    }

    /// Stops reading what it was told to give up. Returns whether there was any.
    pub fn catch_up(&mut self) -> bool {
        let before = self.owned.len();
        if self.kind == Kind::Modern {
            self.owned = self.assigned.iter().collect();
        }
        self.owned.len() < before
    }

    /// Its connection has broken.
    pub fn disconnect(&mut self) {
        self.reported = None;
        if matches!(self.next, Next::Await(_)) {
            self.rejoin();
        }
    }

    pub fn rejoin(&mut self) {
        if self.kind == Kind::Classic {
            self.owned.clear();
            self.next = Next::Join;
        }
    }

    pub fn stop(&mut self, host: &mut Host) {
        match (self.kind, self.instance) {
            (Kind::Classic, Some(_)) => {}
            (Kind::Classic, None) => _ = host.leave(&[(&self.id, None)]),
            (Kind::Modern, instance) => {
                host.beat(Beat {
                    instance_id: instance.map(Str::from),
                    ..beat(&self.id, if instance.is_some() { -2 } else { -1 })
                });
            }
        }
    }

    fn modern_step(&mut self, host: &mut Host, loses_reply: bool) {
        let mut request = beat(&self.id, self.epoch);
        let last = self.reported.replace(self.owned.clone());
        if last.is_none() {
            request.rebalance_timeout_ms = REBALANCE.as_millis() as i32;
            request.instance_id = self.instance.map(Str::from);
            request.subscribed_topic_regex = Some(self.topics[0].into());
            let names = self.topics[1..].iter().map(|&name| name.into());
            request.subscribed_topic_names = Some(names.collect());
        }
        if last != self.reported {
            let owned = Partitions::from_iter(self.owned.iter().copied());
            request.topic_partitions = Some(owned.to_topics());
        }
        let reply = host.beat(request);
        match reply.error_code {
            _ if loses_reply => self.disconnect(),
            Code::NONE => {
                self.epoch = reply.member_epoch;
                self.interval = Duration::from_millis(reply.heartbeat_interval_ms as u64);
                if let Some(assignment) = reply.assignment {
                    self.assigned = Partitions::from_topics(&assignment.topic_partitions);
                    self.owned.extend(self.assigned.iter());
                }
            }
            Code::UNKNOWN_MEMBER_ID | Code::UNRELEASED_INSTANCE_ID | Code::FENCED_INSTANCE_ID => {
                *self = Self::new(self.kind, self.instance, &self.topics, host);
            }
            _ => panic!("{self:?} got {reply:?}"),
        }
    }

    fn classic_step(&mut self, host: &mut Host, loses_reply: bool) {
        let ticket = match &self.next {
            Next::Join => {
                let request = JoinGroupRequest {
                    group_instance_id: self.instance.map(Str::from),
                    protocols: vec![protocol("range", subscription(&self.topics, &[]))],
                    ..join(&self.id)
                };
                host.send(Request::Join(request), 9)
            }
            Next::Sync(shares) => {
                let shares = Vec::from_iter(shares.iter().map(|(id, it)| (id, it.clone())));
                host.send(Request::Sync(sync(&self.id, self.epoch, &shares)), 5)
            }
            Next::Await(ticket) => *ticket,
            Next::Heartbeat => {
                let code = host.heartbeat(&self.id, self.epoch);
                return self.handle_code(if loses_reply { OK } else { code });
            }
        };
        self.next = Next::Await(ticket);
        match host.replies.remove(&ticket) {
            _ if loses_reply => self.disconnect(),
            None => {}
            Some(Response::Join(reply)) => {
                self.id = reply.member_id.clone();
                self.epoch = reply.generation_id;
                self.next = Next::Sync(deal(&reply, &host.image));
                self.handle_code(reply.error_code);
            }
            Some(reply) => {
                let reply = unpack!(Sync, reply);
                let share: Assignment = embedded::decode(&reply.assignment).unwrap_or_default();
                let share = Partitions::from_named(&share.assigned_partitions, &host.image);
                self.owned = share.iter().collect();
                self.next = Next::Heartbeat;
                self.handle_code(reply.error_code);
            }
        }
    }

    fn handle_code(&mut self, code: Code) {
        match code {
            Code::NONE => return,
            Code::UNKNOWN_MEMBER_ID => self.id = Str::default(),
            Code::REBALANCE_IN_PROGRESS | Code::ILLEGAL_GENERATION | Code::MEMBER_ID_REQUIRED => {}
            _ => panic!("{self:?} got {code}"),
        }
        self.rejoin();
    }
}

/// A leader's assignment: each topic's partitions go round its subscribers.
fn deal(reply: &JoinGroupResponse, image: &Image) -> Vec<(Str, Bytes)> {
    let mut shares = BTreeMap::<Str, Vec<PartitionId>>::new();
    for topic in image.topics() {
        let subscribers = reply.members.iter().filter(|member| {
            let subscription: Subscription = embedded::decode(&member.metadata).unwrap();
            subscription.topics.iter().any(|name| *name == *topic.name)
        });
        for (index, member) in (0..topic.partition_count()).zip(subscribers.cycle()) {
            let share = shares.entry(member.member_id.clone()).or_default();
            let topic = topic.id;
            share.push(PartitionId { topic, index });
        }
    }
    let encode = |share| embedded::encode_assignment(Partitions::from_iter(share).to_named(image));
    shares
        .into_iter()
        .map(|(id, it)| (id, encode(it)))
        .collect()
}
