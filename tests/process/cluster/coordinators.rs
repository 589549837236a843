//! A group's coordinator when its log takes no writes, and the guards on its topic.

use ringwake::client::{Client, NewTopic};
use ringwake::internals::protocol::messages::create_partitions::{
    CreatePartitionsRequest, CreatePartitionsTopic,
};
use ringwake::internals::protocol::messages::delete_topics::DeleteTopicsRequest;
use ringwake::internals::protocol::messages::find_coordinator::FindCoordinatorRequest;
use ringwake::internals::protocol::messages::incremental_alter_configs::{
    AlterConfigsResource, AlterableConfig, IncrementalAlterConfigsRequest,
};
use ringwake::internals::protocol::messages::offset_commit::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use ringwake::internals::protocol::messages::offset_fetch::OffsetFetchRequest;
use ringwake::internals::protocol::{ErrorCode, Offset};

use super::trio::{IDS, Trio, all_but};
use super::{TOPIC, wire};
use crate::harness::{Broker, eventually};

const OFFSETS: &str = "__consumer_offsets";

/// Creates the topic, and gives the id of the group's coordinator.
async fn prepare(node: &Broker) -> i32 {
    let client = Client::connect(&node.address()).await.unwrap();
    client
        .admin()
        .create_topic(NewTopic::new(TOPIC))
        .await
        .unwrap();
    eventually("a coordinator", || {
        let found = wire::ask(&node.address(), 3, &FindCoordinatorRequest::default())?;
        (!found.error_code.is_error()).then_some(found.node_id.0)
    })
}

fn commit(node: &Broker, offset: i64) -> ErrorCode {
    let request = OffsetCommitRequest {
        topics: vec![OffsetCommitRequestTopic {
            name: TOPIC.into(),
            partitions: vec![OffsetCommitRequestPartition {
                committed_offset: Offset(offset),
                ..Default::default()
            }],
        }],
        ..Default::default()
    };
    wire::ask(&node.address(), 8, &request).unwrap().topics[0].partitions[0].error_code
}

fn commit_eventually(node: &Broker, offset: i64) {
    eventually("a commit", || {
        (!commit(node, offset).is_error()).then_some(())
    });
}

fn committed(node: &Broker) -> i64 {
    let every_topic = OffsetFetchRequest {
        topics: None,
        ..Default::default()
    };
    eventually("the coordinator to load", || {
        let response = wire::ask(&node.address(), 7, &every_topic)?;
        let found = || response.topics[0].partitions[0].committed_offset.0;
        (!response.error_code.is_error()).then(found)
    })
}

fn configure(node: &Broker, name: &'static str, value: &'static str) -> ErrorCode {
    let request = IncrementalAlterConfigsRequest {
        resources: vec![AlterConfigsResource {
            resource_type: 2,
            resource_name: OFFSETS.into(),
            configs: vec![AlterableConfig {
                name: name.into(),
                config_operation: 0,
                value: Some(value.into()),
            }],
        }],
        validate_only: false,
    };
    wire::ask(&node.address(), 1, &request).unwrap().responses[0].error_code
}

#[tokio::test]
async fn with_too_few_replicas_commits_are_refused_and_offsets_are_still_served() {
    let mut trio = Trio::stopped();
    for id in IDS {
        trio[id]
            .flags
            .push("--set=offsets.topic.num.partitions=1".into());
    }
    trio.heal();
    let id = prepare(&trio[1]).await;
    commit_eventually(&trio[id], 1);
    let other = all_but(id)[0];
    assert_eq!(commit(&trio[other], 2), ErrorCode::NOT_COORDINATOR);

    assert_eq!(
        configure(&trio[id], "min.insync.replicas", "3"),
        ErrorCode::NONE
    );
    trio[other].stop();
    eventually("the replica to leave the ISR", || {
        let topics = wire::metadata(&trio[id]).topics;
        let offsets = topics.into_iter().find(|topic| topic.is_internal)?;
        (offsets.partitions[0].isr_nodes.len() == 2).then_some(())
    });
    assert_eq!(commit(&trio[id], 3), ErrorCode::COORDINATOR_NOT_AVAILABLE);
    assert_eq!(committed(&trio[id]), 1);

    trio.heal();
    commit_eventually(&trio[id], 4);
    assert_eq!(committed(&trio[id]), 4);
}

#[tokio::test]
async fn commits_go_on_when_the_disk_is_full_for_producers() {
    let mut node = Broker::start();
    prepare(&node).await;
    node.stop();
    let space = rustix::fs::statvfs(node.data_directory()).unwrap();
    let reserve = space.f_bavail * space.f_frsize / 5 * 7;
    node.flags
        .push(format!("--set=log.disk.reserve.bytes={reserve}"));
    node.restart();
    commit_eventually(&node, 7);
    let produced = wire::produce(&node.address(), 0).unwrap();
    let code = produced.responses[0].partition_responses[0].error_code;
    assert_eq!(code, ErrorCode::KAFKA_STORAGE_ERROR);
}

#[tokio::test]
async fn no_client_can_write_to_reshape_or_weaken_the_offsets_topic() {
    let node = Broker::start();
    prepare(&node).await;
    let produced = wire::produce_to(&node.address(), OFFSETS, 0).unwrap();
    let code = produced.responses[0].partition_responses[0].error_code;
    assert_eq!(code, ErrorCode::INVALID_TOPIC_EXCEPTION);

    let delete = DeleteTopicsRequest {
        topic_names: vec![OFFSETS.into()],
        ..Default::default()
    };
    let deleted = wire::ask(&node.address(), 5, &delete).unwrap();
    assert_eq!(deleted.responses[0].error_code, ErrorCode::INVALID_REQUEST);
    let grow = CreatePartitionsRequest {
        topics: vec![CreatePartitionsTopic {
            name: OFFSETS.into(),
            count: 51,
            assignments: None,
        }],
        ..Default::default()
    };
    let grown = wire::ask(&node.address(), 3, &grow).unwrap();
    assert_eq!(grown.results[0].error_code, ErrorCode::INVALID_REQUEST);

    for (name, value) in [("cleanup.policy", "delete"), ("write.caching", "true")] {
        assert_eq!(configure(&node, name, value), ErrorCode::INVALID_CONFIG);
    }
}
