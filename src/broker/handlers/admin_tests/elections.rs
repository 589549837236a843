//! ElectLeaders and discovery, with a second node that exists only in the controller.

use std::time::Duration;

use futures_util::future::join;

use super::*;
use crate::controller::{CLUSTER_VERSIONS, Change, Registration};
use crate::partition::Proposal;
use crate::protocol::PartitionId;
use crate::protocol::messages::elect_leaders::*;

async fn accept(cluster: &Cluster, change: Change) {
    let timeout = Duration::from_secs(10);
    let verdicts = cluster.controller().ask(change.into(), timeout).await;
    verdicts[0].as_ref().unwrap();
}

async fn activate_node_2(cluster: &Cluster) {
    let activation = Change::ActivateNode {
        node: NodeId(2),
        incarnation: 1,
        log_ends: Vec::new(),
        damaged: Vec::new(),
    };
    accept(cluster, activation).await;
}

async fn register_node_2(cluster: &Cluster) {
    let registration = Change::RegisterNode {
        registration: Registration {
            endpoints: Vec::new(),
            node: NodeId(2),
            host: "localhost".into(),
            port: 9093,
            peer_address: None,
            rack: None,
            shards: 1,
            shared_settings: Vec::new(),
        },
        directory_id: 2,
        cluster_id: None,
        start_id: 1,
        may_have_lost_writes: false,
        cluster_versions: CLUSTER_VERSIONS,
    };
    accept(cluster, registration).await;
}

/// Of partition 1 of `t`, whose preferred leader is node 2.
async fn propose(cluster: &Cluster, proposal: Proposal) {
    let image = cluster.image();
    let topic = image.topic("t").unwrap();
    let state = topic.partition(1).unwrap();
    let change = Change::AlterPartition {
        id: PartitionId {
            topic: topic.id,
            index: 1,
        },
        leader: state.leader.unwrap(),
        leader_epoch: state.leader_epoch,
        revision: state.revision,
        proposal,
    };
    accept(cluster, change).await;
}

async fn hand_over_when_asked(cluster: &Cluster, is_caught_up: bool) {
    while !cluster.image().awaits_hand_over(NodeId(1)) {
        runtime::sleep(Duration::from_millis(1)).await;
    }
    propose(cluster, Proposal::HandOver { is_caught_up }).await;
}

async fn elect(
    cluster: &Cluster,
    partitions: Option<&[i32]>,
    timeout_ms: i32,
) -> Vec<(i32, ErrorCode)> {
    let topic = |partitions: &[i32]| TopicPartitions {
        topic: "t".into(),
        partitions: partitions.to_vec(),
    };
    let request = ElectLeadersRequest {
        election_type: 0,
        topic_partitions: partitions.map(|it| vec![topic(it), topic(it)]),
        timeout_ms,
    };
    let topics = elect_leaders(cluster, &anyone(), request)
        .await
        .replica_election_results;
    let results = topics.into_iter().flat_map(|topic| topic.partition_result);
    results.map(|it| (it.partition_id, it.error_code)).collect()
}

#[test]
fn a_preferred_election_is_answered_by_how_its_hand_over_ends() {
    with_node(
        &[("auto.leader.rebalance.enable", "false")],
        async |cluster, _| {
            register_node_2(cluster).await;
            create(cluster, &[("t", 2)]).await;
            let unavailable = (1, ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE);
            let expected = [
                (0, ErrorCode::ELECTION_NOT_NEEDED),
                unavailable,
                (2, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
            ];
            assert_eq!(elect(cluster, Some(&[0, 1, 2]), 10_000).await, expected);

            activate_node_2(cluster).await;
            propose(cluster, Proposal::Isr(vec![(NodeId(1), 1), (NodeId(2), 1)])).await;
            let dropped = join(
                elect(cluster, None, 10_000),
                hand_over_when_asked(cluster, false),
            );
            assert_eq!(dropped.await.0, [unavailable]);
            assert_eq!(
                elect(cluster, None, 50).await,
                [(1, ErrorCode::REQUEST_TIMED_OUT)]
            );
            propose(
                cluster,
                Proposal::HandOver {
                    is_caught_up: false,
                },
            )
            .await;
            let finished = join(
                elect(cluster, None, 10_000),
                hand_over_when_asked(cluster, true),
            );
            assert_eq!(finished.await.0, [(1, ErrorCode::NONE)]);
            assert_eq!(elect(cluster, None, 10_000).await, []);
        },
    );
}

#[test]
fn a_fenced_node_is_hidden_and_its_replicas_are_offline() {
    with_node(
        &[("default.replication.factor", "1")],
        async |cluster, _| {
            register_node_2(cluster).await;
            activate_node_2(cluster).await;
            create(cluster, &[("t", 2)]).await;
            let (node, incarnation) = (NodeId(2), 1);
            accept(cluster, Change::FenceNode { node, incarnation }).await;

            let response = metadata(cluster, &anyone(), 0, MetadataRequest::default()).await;
            assert!(response.brokers.iter().map(|it| it.node_id).eq([NodeId(1)]));
            let partition = &response.topics[0].partitions[1];
            assert_eq!(partition.error_code, ErrorCode::LEADER_NOT_AVAILABLE);
            assert_eq!(partition.leader_id, NodeId::NONE);
            assert_eq!(partition.offline_replicas, [node]);

            let response = describe_topic_partitions(cluster, &anyone(), Default::default()).await;
            let partition = &response.topics[0].partitions[1];
            assert_eq!(partition.eligible_leader_replicas, Some(vec![node]));
        },
    );
}
