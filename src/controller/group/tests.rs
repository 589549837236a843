use super::stored::{StoredEntry, StoredHardState, StoredSnapshot, decode_payload, encode_payload};
use super::*;
use crate::controller::decide::tests::{activate, create, register};
use crate::controller::{Change, Reason};
use crate::metadata::{
    AclChanges, Ailment, ClusterIdentity, Duty, Endpoint, Move, Mover, Node, NodeStatus,
    PartitionState, Quota, Record, RemovedNode, Replica, ScramCredential, SlotCounters,
    UncertainReplica,
};
use crate::protocol::{
    Acl, AclOperation, LeaderEpoch, NodeId, Offset, PartitionId, PatternType, Permission,
    ProducerId, QuotaEntity, QuotaKind, QuotaName, ResourceType, ScramMechanism, TopicId,
};
use crate::storage::archive;
use crate::storage::golden::golden;

/// A lone voter, and all that it has stored.
struct Alone {
    group: Group,
    stored: Vec<LogRecord>,
}

impl Alone {
    fn with_an_active_node() -> Self {
        let group = Group::found(1, vec![1], 7).unwrap();
        let stored = Vec::new();
        let mut alone = Self { group, stored };
        alone.settle();
        for change in [register(1, None), activate(1, 1)] {
            alone.submit(change);
            assert_eq!(alone.settle(), [None]);
        }
        alone
    }

    fn submit(&mut self, change: Change) {
        let asker = Asker {
            node: NodeId(1),
            start_id: 1,
            sequence: 1,
        };
        self.group
            .handle_request(Some(asker), &change.into(), u64::MAX);
    }

    /// Why each request was refused, if it was.
    fn settle(&mut self) -> Vec<Option<Reason>> {
        while let Some(write) = self.group.poll_write().unwrap() {
            match write {
                Write::Append(records) => self.stored.extend(records),
                Write::Replace(records) => self.stored = records,
            }
            self.group.handle_written().unwrap();
        }
        let events = std::iter::from_fn(|| self.group.poll_event());
        let refusals = events.filter_map(|event| match event {
            GroupEvent::Decided(_, answer) => Some(answer.verdicts[0].clone().err()),
            _ => None,
        });
        refusals.map(|refusal| Some(refusal?.reason)).collect()
    }
}

#[test]
fn a_verdict_waits_until_the_commit_it_rests_on_is_stored() {
    let mut alone = Alone::with_an_active_node();
    alone.submit(create("t", 1, 1));
    alone.submit(create("t", 1, 1));
    let group = &mut alone.group;
    for _entry_then_commit in 0..2 {
        assert!(group.poll_write().unwrap().is_some());
        assert!(group.poll_event().is_none() && group.image().topic("t").is_none());
        group.handle_written().unwrap();
    }
    assert_eq!(alone.settle(), [None, Some(Reason::TopicExists)]);
}

#[test]
fn a_log_that_does_not_add_up_is_an_error() {
    let stored = Alone::with_an_active_node().stored;
    assert!(Group::resume(1, stored.clone(), 0).is_ok());
    assert!(Group::resume(2, stored.clone(), 0).is_err());
    for (position, record) in stored.iter().enumerate() {
        let mut gapped = stored.clone();
        gapped.remove(position);
        let is_needed = !matches!(record, LogRecord::HardStateV1(_));
        assert!(!is_needed || Group::resume(1, gapped, 0).is_err());
    }
}

#[test]
fn a_proposal_or_a_malformed_append_from_the_network_is_dropped() {
    let message = |msg_type, entry_index| {
        let entry = Entry {
            index: entry_index,
            term: 2,
            ..Entry::default()
        };
        RaftMessage::from(Message {
            msg_type,
            term: 2,
            index: 4,
            entries: vec![entry].into(),
            ..Message::default()
        })
    };
    assert!(message(MessageType::MsgAppend, 5).validated().is_some());
    assert!(message(MessageType::MsgAppend, 6).validated().is_none());
    assert!(message(MessageType::MsgPropose, 5).validated().is_none());
    assert!(message(MessageType::MsgSnapshot, 5).validated().is_none());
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
        moving: Some(Box::new(Move {
            origin: vec![NodeId(22)],
            target: vec![NodeId(23)],
            mover: Mover::Balancer,
            abandoned: vec![NodeId(24)],
            was_pinned: true,
        })),
        is_pinned: true,
        ailing: vec![(NodeId(25), Ailment::Offline)],
        departed: vec![NodeId(26)],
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
        Record::Duty((node, Duty::Leaving)),
        Record::NodeRemoved(RemovedNode {
            id: node,
            directory_id: 27,
            incarnation: 28,
        }),
        Record::PartitionsReplaced(vec![(PartitionId { topic, index: 29 }, partition)]),
    ]
}

#[test]
fn every_stored_type_still_reads_its_golden_file() {
    let payload = golden(
        "controller-payload-v1",
        &encode_payload(one_of_each_record()),
    );
    assert_eq!(decode_payload(1, &payload), Ok(one_of_each_record()));

    let receipt = Receipt {
        start_id: 1,
        sequence: 2,
        verdicts: b"verdicts".to_vec(),
    };
    let records = vec![Record::NextProducerId(ProducerId(3))];
    for (name, payload) in [
        (
            "controller-receipt-v1",
            Payload::WithReceiptV1((records, receipt)),
        ),
        (
            "controller-membership-v1",
            Payload::MembershipV1((MembershipChange::Promote, 4)),
        ),
    ] {
        let bytes = golden(name, &archive::encode(&payload));
        assert_eq!(Payload::decode(1, &bytes), Ok(payload));
    }

    let snapshot = LogRecord::SnapshotV1(StoredSnapshot {
        owner: 3,
        founders: vec![3, 6],
        recoveries: 7,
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
fn the_records_of_listeners_users_acls_and_quotas_still_read_their_golden_file() {
    let endpoint = Endpoint {
        listener: "outside".into(),
        host: "example.com".into(),
        port: 1,
    };
    let credential = |&mechanism| ScramCredential {
        mechanism,
        iterations: 2,
        salt: vec![3],
        stored_key: vec![4],
        server_key: vec![5],
    };
    // The first values of each term, so that later ones can be added.
    let acl = |turn: usize| Acl {
        resource_type: ResourceType::VALUES[turn % 6],
        pattern_type: PatternType::VALUES[turn % 2],
        name: "name".into(),
        principal: "User:alice".into(),
        host: "*".into(),
        operation: AclOperation::VALUES[turn],
        permission: Permission::VALUES[turn % 2],
    };
    let entity = QuotaEntity {
        user: Some(QuotaName::Named("alice".into())),
        client_id: Some(QuotaName::Default),
    };
    let quotas = QuotaKind::VALUES[..3]
        .iter()
        .map(|&kind| Quota { kind, limit: 6.5 });
    let credentials = ScramMechanism::VALUES[..2].iter().map(credential);
    let records = vec![
        Record::Endpoints((NodeId(7), vec![endpoint])),
        Record::User(("alice".into(), credentials.collect())),
        Record::Acls(AclChanges {
            added: (1..14).map(acl).collect(),
            removed: vec![acl(0)],
        }),
        Record::Quotas((entity, quotas.collect())),
    ];
    let payload = golden("controller-access-v1", &encode_payload(records.clone()));
    assert_eq!(decode_payload(1, &payload), Ok(records));
}

#[test]
fn stored_enums_are_a_tag_and_a_pointer_so_that_variants_can_be_added() {
    assert_eq!(size_of::<rkyv::Archived<Record>>(), 8);
    assert_eq!(size_of::<rkyv::Archived<LogRecord>>(), 8);
}
