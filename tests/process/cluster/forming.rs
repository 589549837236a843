//! Nodes find each other, agree on what the cluster is, and tell clients.

use ringwake::internals::protocol::ErrorCode;
use ringwake::internals::protocol::messages::fetch::{FetchPartition, FetchRequest, FetchTopic};

use super::trio::{IDS, Trio};
use super::*;
use crate::harness::eventually;

#[tokio::test]
async fn a_cluster_forms_once_all_its_nodes_run_and_any_of_them_takes_admin_requests() {
    let mut trio = Trio::stopped();
    for id in IDS {
        trio[id].flags.push(format!("--rack=zone-{id}"));
    }
    trio[1].spawn();
    trio[2].spawn();
    trio[1].wait_until_logged("waiting to join 2@");
    assert_eq!(trio[1].stdout() + &trio[2].stdout(), "");
    assert!(trio[1].stop().success());
    trio.heal();

    for id in IDS {
        create_topic(&trio[id].address(), NewTopic::new(format!("via-{id}"))).await;
    }
    trio.heal();
    let cluster_id = wire::metadata(&trio[1]).cluster_id;
    for id in IDS {
        let view = eventually("every topic to be known", || {
            Some(wire::metadata(&trio[id])).filter(|view| view.topics.len() == 3)
        });
        assert_eq!(view.cluster_id, cluster_id);
        for broker in view.brokers {
            assert_eq!(
                broker.rack.as_deref(),
                Some(&*format!("zone-{}", broker.node_id))
            );
        }
        for topic in view.topics {
            assert_eq!(topic.partitions[0].replica_nodes.len(), 3);
        }
    }
}

#[tokio::test]
async fn nodes_with_different_shard_counts_replicate_and_the_counts_may_change() {
    const PARTITIONS: i32 = 12;
    let mut trio = Trio::stopped();
    for id in IDS {
        trio[id].shards = id as usize;
    }
    trio.heal();
    let bootstrap = trio.bootstrap();
    create_topic(&bootstrap, NewTopic::new(TOPIC).partitions(PARTITIONS)).await;

    let mut written = 0;
    for (id, shards) in [(1, 3), (2, 1), (3, 2)] {
        for partition in 0..PARTITIONS {
            write_numbers(&bootstrap, partition, written..written + 20).await;
        }
        written += 20;
        trio[id].kill();
        for partition in 0..PARTITIONS {
            expect_numbers(&bootstrap, partition, 0..written).await;
        }
        trio[id].shards = shards;
        trio.heal();
    }
}

#[tokio::test]
async fn a_node_that_cannot_serve_a_client_tells_it_where_the_leader_is() {
    let mut trio = Trio::start();
    create_topic(
        &trio.bootstrap(),
        NewTopic::new(TOPIC).replication_factor(2),
    )
    .await;
    trio.heal();
    let [leader, follower] = trio.replicas().try_into().unwrap();
    // A follower serves consumers itself (KIP-392).
    let bystander = IDS.into_iter().find(|&id| id != leader && id != follower);
    let bystander = bystander.unwrap();
    let epoch = trio.partition(follower).leader_epoch;

    let produced = wire::produce(&trio[follower].address(), 0).unwrap();
    let fetch = FetchRequest {
        topics: vec![FetchTopic {
            topic_id: wire::metadata(&trio[follower]).topics[0].topic_id,
            partitions: vec![FetchPartition::default()],
            ..Default::default()
        }],
        ..Default::default()
    };
    let fetched = wire::ask(&trio[bystander].address(), 16, &fetch).unwrap();
    let write = &produced.responses[0].partition_responses[0];
    let read = &fetched.responses[0].partitions[0];
    for (error, hint, endpoints) in [
        (
            write.error_code,
            &write.current_leader,
            &produced.node_endpoints,
        ),
        (
            read.error_code,
            &read.current_leader,
            &fetched.node_endpoints,
        ),
    ] {
        assert_eq!(error, ErrorCode::NOT_LEADER_OR_FOLLOWER);
        assert_eq!((hint.leader_id.0, hint.leader_epoch), (leader, epoch));
        let endpoints: Vec<_> = (endpoints.iter())
            .map(|node| (node.node_id.0, format!("{}:{}", node.host, node.port)))
            .collect();
        assert_eq!(endpoints, [(leader, trio[leader].address())]);
    }
}
