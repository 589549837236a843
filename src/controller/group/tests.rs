use std::collections::BTreeMap;

use super::stored::{StoredEntry, StoredHardState, StoredSnapshot};
use super::*;
use crate::controller::Change;
use crate::controller::decide::tests::{activate, create, register};
use crate::metadata::{
    ClusterIdentity, Node, NodeStatus, PartitionState, Record, Replica, SlotCounters,
    UncertainReplica,
};
use crate::protocol::{LeaderEpoch, NodeId, Offset, PartitionId, ProducerId, TopicId};
use crate::storage::archive;
use crate::storage::golden::golden;

struct Member {
    group: Group,
    stored: Vec<LogRecord>,
    is_cut_off: bool,
}

/// Members with ids from 1, joined by a network that delivers at once or not at all.
struct Voters {
    members: Vec<Member>,
    answers: BTreeMap<Ticket, Vec<Verdict>>,
    last_ticket: Ticket,
}

impl Voters {
    fn new(count: u64) -> Self {
        let stored = Group::founding_records((1..=count).collect());
        let members = (1..=count).map(|id| Member {
            group: Group::new(id, stored.clone(), id).unwrap(),
            stored: stored.clone(),
            is_cut_off: false,
        });
        Self {
            members: members.collect(),
            answers: BTreeMap::new(),
            last_ticket: Ticket(0),
        }
    }

    fn settle(&mut self) {
        loop {
            let mut messages = Vec::new();
            for member in &mut self.members {
                while let Some(write) = member.group.poll_write().unwrap() {
                    match write {
                        Write::Append(records) => member.stored.extend(records),
                        Write::Replace(records) => member.stored = records,
                    }
                    member.group.handle_written().unwrap();
                }
                while let Some(event) = member.group.poll_event() {
                    match event {
                        Event::Send(message) if !member.is_cut_off => messages.push(*message),
                        Event::Answer(ticket, verdicts) => {
                            assert!(self.answers.insert(ticket, verdicts).is_none());
                        }
                        Event::Send(_) | Event::Applied(_) => {}
                    }
                }
            }
            if messages.is_empty() {
                return;
            }
            for message in messages {
                let (from, to) = (message.from, message.to);
                let is_lost = self.members[to as usize - 1].is_cut_off;
                if message.msg_type == MessageType::MsgSnapshot {
                    let status = match is_lost {
                        true => SnapshotStatus::Failure,
                        false => SnapshotStatus::Finish,
                    };
                    let sender = &mut self.members[from as usize - 1].group;
                    sender.handle_snapshot_sent(to, status);
                }
                if !is_lost {
                    self.members[to as usize - 1].group.handle_message(message);
                }
            }
        }
    }

    /// Lets enough time pass for an election, and returns the leader's position.
    fn elect(&mut self) -> usize {
        for _ in 0..10 * ELECTION_TICKS {
            self.members.iter_mut().for_each(|it| it.group.tick());
            self.settle();
        }
        let leader = self.members.iter().position(|it| it.group.is_in_office());
        leader.expect("a majority elects a leader")
    }

    fn submit(&mut self, member: usize, change: Change) -> Ticket {
        self.last_ticket.0 += 1;
        let group = &mut self.members[member].group;
        group.handle_request(self.last_ticket, &change.into(), u64::MAX);
        self.last_ticket
    }

    fn ask(&mut self, member: usize, change: Change) -> Option<Reason> {
        let ticket = self.submit(member, change);
        self.settle();
        self.refusal(ticket)
    }

    fn refusal(&self, ticket: Ticket) -> Option<Reason> {
        Some(self.answers[&ticket][0].as_ref().err()?.reason)
    }

    fn agreed_topics(&self) -> Vec<&str> {
        let image = self.members[0].group.image();
        assert!(self.members.iter().all(|it| it.group.image() == image));
        image.topics().map(|topic| &*topic.name).collect()
    }
}

#[test]
fn a_lone_voter_serves_without_a_tick() {
    let mut voters = Voters::new(1);
    voters.settle();
    assert_eq!(voters.ask(0, register(1, None)), None);
    assert!(voters.members[0].group.poll_write().unwrap().is_none());
}

#[test]
fn a_verdict_waits_until_the_commit_it_rests_on_is_stored() {
    let mut voters = Voters::new(1);
    voters.settle();
    voters.ask(0, register(1, None));
    voters.ask(0, activate(1, 1));
    let first = voters.submit(0, create("t", 1, 1));
    let second = voters.submit(0, create("t", 1, 1));
    let group = &mut voters.members[0].group;
    for _entry_then_commit in 0..2 {
        assert!(group.poll_write().unwrap().is_some());
        assert!(group.poll_event().is_none() && group.image().topic("t").is_none());
        group.handle_written().unwrap();
    }
    voters.settle();
    assert_eq!(voters.refusal(first), None);
    assert_eq!(voters.refusal(second), Some(Reason::TopicExists));
}

#[test]
fn a_leader_that_is_cut_off_promises_nothing_and_its_entry_is_replaced() {
    let mut voters = Voters::new(3);
    let old = voters.elect();
    assert_eq!(voters.ask(old, register(1, None)), None);
    voters.ask(old, activate(1, 1));
    let refusal = voters.ask((old + 1) % 3, create("misdirected", 1, 1));
    assert_eq!(refusal, Some(Reason::NotLeader));

    voters.members[old].is_cut_off = true;
    let stranded = voters.submit(old, create("lost", 1, 1));
    let new = voters.elect();
    assert_eq!(voters.refusal(stranded), Some(Reason::Undecided));
    assert_eq!(voters.ask(new, create("kept", 1, 1)), None);

    voters.members[old].is_cut_off = false;
    voters.elect();
    assert_eq!(voters.agreed_topics(), ["kept"]);
    let member = &mut voters.members[old];
    member.group = Group::new(old as u64 + 1, member.stored.clone(), 9).unwrap();
    voters.elect();
    assert_eq!(voters.agreed_topics(), ["kept"]);
}

#[test]
fn a_follower_behind_the_compacted_log_catches_up_from_a_snapshot() {
    let mut voters = Voters::new(3);
    let leader = voters.elect();
    let follower = (leader + 1) % 3;
    voters.members[follower].is_cut_off = true;
    voters.ask(leader, register(1, None));
    voters.ask(leader, activate(1, 1));
    voters.ask(leader, create("a", 2, 1));
    voters.members[leader].stored = voters.members[leader].group.compact();
    voters.ask(leader, create("b", 2, 1));

    voters.members[follower].is_cut_off = false;
    voters.elect();
    assert_eq!(voters.agreed_topics(), ["a", "b"]);
    let stored = voters.members[follower].stored.clone();
    let restarted = Group::new(follower as u64 + 1, stored, 9).unwrap();
    assert!(restarted.image().topic("a").is_some());
}

#[test]
fn a_log_that_does_not_add_up_is_an_error() {
    let mut voters = Voters::new(1);
    voters.settle();
    voters.ask(0, register(1, None));
    let stored = &voters.members[0].stored;
    assert!(Group::new(2, stored.clone(), 0).is_err());
    for (position, record) in stored.iter().enumerate() {
        let mut gapped = stored.clone();
        gapped.remove(position);
        let is_needed = !matches!(record, LogRecord::HardStateV1(_));
        assert!(!is_needed || Group::new(1, gapped, 0).is_err());
    }
}

fn one_of_each_record() -> Vec<Record> {
    let (node, topic) = (NodeId(1), TopicId([2; 16]));
    let settings = vec![("flush.ms".to_owned(), "3".to_owned())];
    let partition = PartitionState {
        replicas: vec![Replica { node, slot: 4 }],
        leader: Some(node),
        leader_epoch: LeaderEpoch(5),
        isr: vec![node],
        eligible: vec![NodeId(6)],
        uncertain: vec![UncertainReplica {
            node: NodeId(14),
            log_end: Some((LeaderEpoch(15), Offset(16))),
        }],
        incomplete: vec![NodeId(17)],
        successor: Some(NodeId(18)),
        revision: 7,
    };
    let slots = SlotCounters {
        leaders: 8,
        followers: 9,
    };
    vec![
        Record::Cluster(ClusterIdentity {
            id: "a-cluster-identifier".into(),
            format_version: 1,
        }),
        Record::ClusterSettings(settings.clone()),
        Record::Node(Node {
            id: node,
            directory_id: 10,
            incarnation: 11,
            start_id: 19,
            host: "localhost".into(),
            port: 9092,
            peer_address: Some("localhost:9093".into()),
            rack: Some("east".into()),
            shards: 12,
            status: NodeStatus::Stopping,
            cluster_versions: (20, 21),
            shared_settings: settings.clone(),
        }),
        Record::Slots((node, slots)),
        Record::TopicCreated((topic, "orders".into())),
        Record::TopicSettings((topic, settings)),
        Record::PartitionsAdded((topic, vec![partition.clone()])),
        Record::RolesChanged(
            [(PartitionId { topic, index: 0 }, partition.roles())]
                .into_iter()
                .collect(),
        ),
        Record::TopicRemoved(topic),
        Record::NextProducerId(ProducerId(13)),
    ]
}

#[test]
fn every_stored_type_still_reads_its_golden_file() {
    let payload = golden(
        "controller-payload-v1",
        &encode_payload(one_of_each_record()),
    );
    assert_eq!(decode_payload(1, &payload), Ok(one_of_each_record()));

    let snapshot = LogRecord::SnapshotV1(StoredSnapshot {
        index: 1,
        term: 2,
        voters: vec![3, 4],
        learners: vec![5],
        payload: b"image".to_vec(),
    });
    let entry = LogRecord::EntryV1(StoredEntry {
        index: 1,
        term: 2,
        kind: 0,
        payload: b"records".to_vec(),
    });
    let hard_state = LogRecord::HardStateV1(StoredHardState {
        term: 1,
        vote: 2,
        commit: 3,
    });
    for (name, record) in [
        ("controller-snapshot-v1", snapshot),
        ("controller-entry-v1", entry),
        ("controller-hard-state-v1", hard_state),
    ] {
        let bytes = golden(name, &archive::encode(&record));
        assert_eq!(archive::decode::<LogRecord>(&bytes).unwrap(), record);
    }
}

#[test]
fn stored_enums_are_a_tag_and_a_pointer_so_that_variants_can_be_added() {
    assert_eq!(size_of::<rkyv::Archived<Record>>(), 8);
    assert_eq!(size_of::<rkyv::Archived<LogRecord>>(), 8);
}
