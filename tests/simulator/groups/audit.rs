//! A group's promises, checked as each reply leaves a coordinator.

use std::collections::BTreeMap;

use ringwake::internals::group::Response;
use ringwake::internals::protocol::{LeaderEpoch, Offset, Str};

use super::Ticket;
use crate::event::Micros;

/// Orders commits: the epoch of the coordinator that took one, and how many any had taken before.
type Turn = (LeaderEpoch, usize);

/// What the audit must know of a request.
#[derive(Debug)]
pub enum Purpose {
    Other,
    /// `owner` is the instance id of a static member, and else the member id.
    Sync {
        owner: Str,
        generation: i32,
    },
    Heartbeat {
        owner: Str,
        claimed: Vec<i32>,
    },
    /// No two commits have the same offset.
    Commit(i32, Offset),
    /// What it must not fall behind, by partition.
    Fetch(BTreeMap<i32, Turn>),
}

#[derive(Default)]
pub struct GroupAudit {
    /// By generation or member epoch, and partition.
    owners: BTreeMap<(i32, i32), Str>,
    /// Who was last given each partition, by which coordinator, and when.
    grants: BTreeMap<i32, (Str, (LeaderEpoch, Micros))>,
    turns: BTreeMap<Offset, Turn>,
    /// The latest commit that a client has heard of, by partition.
    shown: BTreeMap<i32, Turn>,
    offsets: i64,
}

impl GroupAudit {
    pub fn new_offset(&mut self) -> Offset {
        self.offsets += 1;
        Offset(self.offsets)
    }

    /// The coordinator of `epoch` takes a request.
    pub fn handle(&mut self, purpose: &mut Purpose, epoch: LeaderEpoch) {
        match purpose {
            Purpose::Commit(_, offset) => {
                self.turns.insert(*offset, (epoch, self.turns.len()));
            }
            Purpose::Fetch(floors) => {
                floors.clone_from(&self.shown);
                // One that has been deposed without knowing it cannot have the later commits.
                floors.retain(|_, turn| turn.0 <= epoch);
            }
            _ => {}
        }
    }

    /// Returns what has been achieved, for the counts.
    pub fn check(
        &mut self,
        ticket: &Ticket,
        response: &Response,
        moment: (LeaderEpoch, Micros),
    ) -> Option<&'static str> {
        match (&ticket.purpose, response) {
            (Purpose::Sync { owner, generation }, Response::Sync(reply))
                if !reply.error_code.is_error() =>
            {
                let partitions = reply.assignment.iter().map(|&byte| byte.into());
                partitions.for_each(|partition| self.grant(partition, *generation, owner, moment));
                Some("classic assignments")
            }
            (Purpose::Heartbeat { owner, claimed }, Response::ConsumerHeartbeat(reply))
                if !reply.error_code.is_error() =>
            {
                for (holder, (epoch, time)) in claimed.iter().filter_map(|it| self.grants.get(it)) {
                    assert!(
                        holder == owner || *epoch > moment.0 || *time >= ticket.sent_at,
                        "{holder} was given one of {claimed:?}, which {owner} has not given up"
                    );
                }
                let topics = &reply.assignment.as_ref()?.topic_partitions;
                for &partition in topics.iter().flat_map(|topic| &topic.partitions) {
                    self.grant(partition, reply.member_epoch, owner, moment);
                }
                Some("KIP-848 assignments")
            }
            (Purpose::Commit(partition, offset), Response::Commit(reply))
                if !reply.topics[0].partitions[0].error_code.is_error() =>
            {
                self.show(*partition, self.turns[offset]);
                Some("acknowledged commits")
            }
            (Purpose::Fetch(floors), Response::FetchOffsets(reply))
                if !reply.error_code.is_error() =>
            {
                for found in &reply.topics[0].partitions {
                    let (partition, offset) = (found.partition_index, found.committed_offset);
                    let turn = (offset != Offset::NONE).then(|| self.turns[&offset]);
                    assert!(
                        turn >= floors.get(&partition).copied(),
                        "partition {partition} is back at offset {offset}: a commit is lost"
                    );
                    turn.into_iter().for_each(|turn| self.show(partition, turn));
                }
                Some("offset fetches")
            }
            _ => None,
        }
    }

    fn show(&mut self, partition: i32, turn: Turn) {
        let shown = self.shown.entry(partition).or_insert(turn);
        *shown = turn.max(*shown);
    }

    fn grant(&mut self, partition: i32, generation: i32, owner: &Str, at: (LeaderEpoch, Micros)) {
        let first = self.owners.entry((generation, partition));
        let first = first.or_insert_with(|| owner.clone());
        assert!(
            first == owner,
            "partition {partition} has two owners in generation {generation}: {first} and {owner}"
        );
        if self.grants.get(&partition).is_none_or(|last| last.1 <= at) {
            self.grants.insert(partition, (owner.clone(), at));
        }
    }
}
