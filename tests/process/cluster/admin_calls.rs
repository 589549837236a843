//! The admin client's calls about nodes and moves, and what the handlers make of odd requests.

use ringwake::client::{Duty, ErrorKind, Liveness, NewTopic, ReassignmentChange};
use ringwake::internals::protocol::messages::alter_node_duty::AlterNodeDutyRequest;
use ringwake::internals::protocol::messages::alter_partition_reassignments::{
    AlterPartitionReassignmentsRequest, ReassignablePartition, ReassignableTopic,
};
use ringwake::internals::protocol::messages::describe_log_dirs::{
    DescribableLogDirTopic, DescribeLogDirsRequest,
};
use ringwake::internals::protocol::{ErrorCode, NodeId};

use super::{TOPIC, create_topic, wire, write_numbers};
use crate::harness::Broker;

async fn lone_node() -> Broker {
    let node = Broker::start_with(&["--rack=east"]);
    create_topic(&node.address(), NewTopic::new(TOPIC).partitions(3)).await;
    node
}

#[tokio::test]
async fn a_lone_node_describes_itself_and_its_replicas() {
    let node = lone_node().await;
    write_numbers(&node.address(), 1, 0..100).await;
    let admin = node.client().await.admin();

    let status = admin.cluster_status().await.unwrap();
    assert!(status.is_healthy(), "{status:?}");
    assert_eq!((status.controller, status.partitions), (Some(1), 3));
    let only = &status.nodes[0];
    assert_eq!((only.duty, only.liveness), (Duty::Regular, Liveness::Up));
    assert_eq!(only.address, Some(node.address()));
    assert_eq!((only.rack.as_deref(), only.is_voter), (Some("east"), true));
    assert_eq!((only.replicas, only.leaders, only.sole_leaders), (3, 3, 3));
    assert_eq!(only.drives[0].replicas, 3);

    let directory = &admin.describe_log_dirs().await.unwrap()[0];
    assert_eq!(directory.path, node.data_directory().to_str().unwrap());
    assert!(directory.usable_bytes.unwrap() <= directory.total_bytes.unwrap());
    let sizes: Vec<_> = directory.replicas.iter().map(|it| it.bytes).collect();
    assert!(matches!(sizes[..], [0, 100_000..120_000, 0]), "{sizes:?}");
    assert_eq!(only.drives[0].replica_bytes, sizes[1]);

    let asked = |topic: &'static str| DescribableLogDirTopic {
        topic: topic.into(),
        partitions: vec![2, 2, 7, -1],
    };
    let topics = Some(vec![asked(TOPIC), asked("unknown")]);
    let reply = wire::ask(&node.address(), 1, &DescribeLogDirsRequest { topics }).unwrap();
    let listed = reply.results[0].topics.iter().flat_map(|it| &it.partitions);
    assert_eq!(Vec::from_iter(listed.map(|it| it.partition_index)), [2]);

    let plan = admin.balance_plan().await.unwrap();
    assert!(plan.is_enabled && plan.steps.is_empty());
    assert_eq!(plan.nodes[0].after.replicas, 3);
}

#[tokio::test]
async fn what_cannot_be_done_is_refused_with_kafkas_codes() {
    let node = lone_node().await;
    let admin = node.client().await.admin();

    let changes = [
        ReassignmentChange::start(TOPIC, 2, &[1]),
        ReassignmentChange::start("unknown", 0, &[1]),
        ReassignmentChange::start(TOPIC, 3, &[1]),
        ReassignmentChange::start(TOPIC, 1, &[9]),
        ReassignmentChange::cancel(TOPIC, 0),
    ];
    let results = admin.alter_reassignments(&changes).await.unwrap();
    let codes = results.iter().map(|it| it.as_ref().err()?.broker_code());
    let expected = [None, Some(3), Some(3), Some(39), Some(85)];
    assert_eq!(Vec::from_iter(codes), expected);
    assert_eq!(admin.list_reassignments().await.unwrap(), []);

    for (refused, kind) in [
        (
            admin.reassign(TOPIC, 0, &[]).await,
            ErrorKind::InvalidArgument,
        ),
        (
            admin.reassign(TOPIC, 0, &[1, 1]).await,
            ErrorKind::InvalidArgument,
        ),
        (
            admin.cancel_reassignment(TOPIC, 0).await,
            ErrorKind::NotMoving,
        ),
        (
            admin.set_replication_factor(TOPIC, 2).await,
            ErrorKind::InvalidArgument,
        ),
        (
            admin.set_replication_factor("unknown", 1).await,
            ErrorKind::UnknownTopic,
        ),
        (admin.unpin("unknown").await, ErrorKind::UnknownTopic),
        (admin.decommission(1).await, ErrorKind::InvalidArgument),
        (admin.decommission(9).await, ErrorKind::UnknownNode),
        (admin.set_maintenance(9, true).await, ErrorKind::UnknownNode),
    ] {
        let error = refused.unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
    }

    let to = |partition_index, nodes: &[i32]| ReassignablePartition {
        partition_index,
        replicas: Some(nodes.iter().copied().map(NodeId).collect()),
    };
    let request = AlterPartitionReassignmentsRequest {
        allow_replication_factor_change: false,
        topics: vec![ReassignableTopic {
            name: TOPIC.into(),
            partitions: vec![to(0, &[1, 2]), to(1, &[1]), to(2, &[1]), to(2, &[1])],
        }],
        ..Default::default()
    };
    let reply = wire::ask(&node.address(), 1, &request).unwrap();
    let codes = reply.responses[0].partitions.iter().map(|it| it.error_code);
    let expected = [
        ErrorCode::INVALID_REPLICATION_FACTOR,
        ErrorCode::NONE,
        ErrorCode::INVALID_REQUEST,
    ];
    assert_eq!(Vec::from_iter(codes), expected);
    assert!(!reply.allow_replication_factor_change);

    let request = AlterNodeDutyRequest {
        node_id: NodeId(1),
        duty: 7,
        ..Default::default()
    };
    let reply = wire::ask(&node.address(), 0, &request).unwrap();
    assert_eq!(reply.error_code, ErrorCode::INVALID_REQUEST);
}
