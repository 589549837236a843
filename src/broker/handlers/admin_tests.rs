//! The admin and discovery handlers, over a real controller on a simulated disk.

mod elections;

use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use super::*;
use crate::broker::cluster::Cluster;
use crate::broker::quorum::{Quorum, QuorumOptions, Recovered};
use crate::broker::session::{ANONYMOUS, Session};
use crate::controller::Registration;
use crate::metadata::NodeSettings;
use crate::protocol::messages::create_topics::*;
use crate::protocol::messages::delete_topics::*;
use crate::protocol::messages::describe_configs::*;
use crate::protocol::messages::describe_quorum::{
    DescribeQuorumRequest, RequestedPartition, RequestedTopic,
};
use crate::protocol::messages::describe_topic_partitions::*;
use crate::protocol::messages::incremental_alter_configs::*;
use crate::protocol::messages::metadata::*;
use crate::protocol::{ErrorCode, NodeId, Str, TopicId};
use crate::runtime;
use crate::storage::DataDirectory;
use crate::storage::disk::{Disk, SimulatedDisk};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;

fn anyone() -> Session {
    let host = std::net::Ipv4Addr::LOCALHOST.into();
    Session::new(
        crate::metadata::DEFAULT_LISTENER.into(),
        host,
        ANONYMOUS.into(),
    )
}

fn with_node(settings: &[(&str, &str)], test: impl AsyncFnOnce(&Cluster, &SimulatedDisk)) {
    // Beside the test binary, since the system's temporary directory may lack direct IO.
    let parent = std::env::current_exe().unwrap().with_file_name("");
    let temporary = tempfile::tempdir_in(parent).unwrap();
    let directory = DataDirectory::open(temporary.path(), NodeId(1)).unwrap();
    let settings = Arc::new(NodeSettings::parse(settings.iter().copied()).unwrap());
    runtime::block_on(async {
        let disk = SimulatedDisk::new(1);
        let ancestors: Vec<&Path> = directory.root().ancestors().collect();
        for path in ancestors.into_iter().rev().skip(1) {
            disk.create_directory(path).await.unwrap();
        }
        let registration = Registration {
            endpoints: Vec::new(),
            node: NodeId(1),
            host: "localhost".into(),
            port: 9092,
            peer_address: None,
            rack: None,
            shards: 2,
            shared_settings: settings.shared(),
        };
        let options = QuorumOptions {
            registration,
            settings: settings.clone(),
            may_have_lost_writes: false,
            peers: None,
        };
        let quorum = Quorum::join(disk.clone(), &directory, options)
            .await
            .unwrap();
        let cluster = Cluster::new(
            NodeId(1),
            settings,
            Default::default(),
            quorum.handle(),
            quorum.first_image(),
        );
        let cluster = Rc::new(cluster);
        assert_eq!(
            directory.cluster_id().unwrap(),
            cluster.image().cluster_id()
        );
        let (shard, serving) = (cluster.clone(), quorum.clone());
        runtime::spawn(async move {
            let error = serving.serve(async |image| shard.set_image(image)).await;
            panic!("{error}");
        });
        quorum.activate(Recovered::default()).await;
        test(&cluster, &disk).await;
    });
}

async fn create(cluster: &Cluster, topics: &[(&str, i32)]) -> Vec<CreatableTopicResult> {
    let topics = topics.iter().map(|&(name, num_partitions)| CreatableTopic {
        name: Str::copy_from(name),
        num_partitions,
        replication_factor: -1,
        ..Default::default()
    });
    let request = CreateTopicsRequest {
        topics: topics.collect(),
        ..Default::default()
    };
    create_topics(cluster, &anyone(), 7, request).await.topics
}

async fn look_up(cluster: &Cluster, names: &[&str], may_create: bool) -> Vec<(ErrorCode, usize)> {
    let topics = names.iter().map(|name| MetadataRequestTopic {
        name: Some(Str::copy_from(name)),
        ..Default::default()
    });
    let request = MetadataRequest {
        topics: Some(topics.collect()),
        allow_auto_topic_creation: may_create,
        ..Default::default()
    };
    let found = metadata(cluster, &anyone(), 12, request)
        .await
        .topics
        .into_iter();
    found
        .map(|it| (it.error_code, it.partitions.len()))
        .collect()
}

async fn set(cluster: &Cluster, resource: (i8, &str), name: &str, value: &str) -> ErrorCode {
    let request = IncrementalAlterConfigsRequest {
        resources: vec![AlterConfigsResource {
            resource_type: resource.0,
            resource_name: Str::copy_from(resource.1),
            configs: vec![AlterableConfig {
                name: Str::copy_from(name),
                config_operation: 0,
                value: Some(Str::copy_from(value)),
            }],
        }],
        validate_only: false,
    };
    incremental_alter_configs(cluster, &anyone(), request)
        .await
        .responses[0]
        .error_code
}

async fn describe(cluster: &Cluster, resource: (i8, &str), key: &str) -> DescribeConfigsResult {
    let resource = DescribeConfigsResource {
        resource_type: resource.0,
        resource_name: Str::copy_from(resource.1),
        configuration_keys: Some(vec![Str::copy_from(key)]),
    };
    let request = DescribeConfigsRequest {
        resources: vec![resource; 3],
        include_synonyms: true,
        include_documentation: true,
    };
    let mut results = describe_configs(cluster, &anyone(), request).await.results;
    assert_eq!(results.len(), 1, "a repeated resource is described once");
    results.remove(0)
}

#[test]
fn each_topic_gets_one_verdict_and_is_served_before_the_reply() {
    with_node(&[("num.partitions", "4")], async |cluster, _| {
        let asked = [
            ("twice", 1),
            ("a", -1),
            ("twice", 2),
            ("b", 0),
            ("c", 50_000),
        ];
        let results = create(cluster, &asked).await;
        let verdicts = results.iter().map(|it| (it.error_code, it.num_partitions));
        assert!(verdicts.eq([
            (ErrorCode::INVALID_REQUEST, -1),
            (ErrorCode::NONE, 4),
            (ErrorCode::INVALID_PARTITIONS, -1),
            (ErrorCode::NONE, 50_000),
        ]));
        assert_eq!(cluster.image().topic("a").unwrap().id, results[1].topic_id);
        assert_eq!(cluster.image().topic_count(), 2);
    });
}

#[test]
fn metadata_creates_a_topic_only_when_both_sides_allow_it() {
    with_node(&[], async |cluster, _| {
        let unknown = (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, 0);
        assert_eq!(look_up(cluster, &["a"], false).await, [unknown]);
        let found = look_up(cluster, &["a", "a", "b/", "__consumer_offsets"], true).await;
        let invalid = (ErrorCode::INVALID_TOPIC_EXCEPTION, 0);
        assert_eq!(found, [(ErrorCode::NONE, 1), invalid, unknown]);

        let code = set(cluster, (BROKER, ""), "auto.create.topics.enable", "false").await;
        assert_eq!(code, ErrorCode::NONE);
        assert_eq!(look_up(cluster, &["c"], true).await, [unknown]);

        for (version, listed) in [(0, 1), (1, 0)] {
            let response = metadata(cluster, &anyone(), version, MetadataRequest::default()).await;
            assert_eq!(response.topics.len(), listed);
        }
    });
}

#[test]
fn a_topic_is_deleted_by_its_id() {
    with_node(&[], async |cluster, _| {
        let id = create(cluster, &[("a", 1)]).await[0].topic_id;
        let topics = [id, TopicId([9; 16]), TopicId::NONE].map(|topic_id| DeleteTopicState {
            name: None,
            topic_id,
        });
        let request = DeleteTopicsRequest {
            topics: topics.into(),
            ..Default::default()
        };
        let responses = delete_topics(cluster, &anyone(), request).await.responses;
        assert!(responses.iter().map(|it| it.error_code).eq([
            ErrorCode::NONE,
            ErrorCode::UNKNOWN_TOPIC_ID,
            ErrorCode::INVALID_REQUEST
        ]));
        assert_eq!(responses[0].name.as_deref(), Some("a"));
        assert_eq!(cluster.image().topic_count(), 0);
    });
}

#[test]
fn a_described_setting_shows_every_level_that_gives_it_a_value() {
    with_node(&[("log.retention.hours", "2")], async |cluster, _| {
        create(cluster, &[("a", 1)]).await;
        let inherited = &describe(cluster, (TOPIC, "a"), "retention.ms")
            .await
            .configs[0];
        assert_eq!(inherited.value.as_deref(), Some("7200000"));
        assert_eq!((inherited.config_source, inherited.config_type), (4, 5));
        assert!(
            inherited
                .documentation
                .as_ref()
                .unwrap()
                .contains("The age past which")
        );

        set(cluster, (BROKER, ""), "log.retention.ms", "20").await;
        set(cluster, (TOPIC, "a"), "retention.ms", "10").await;
        let own = &describe(cluster, (TOPIC, "a"), "retention.ms")
            .await
            .configs[0];
        let levels = own.synonyms.iter();
        let levels = levels.map(|it| (&*it.name, it.value.as_deref().unwrap(), it.source));
        assert!(levels.eq([
            ("retention.ms", "10", 1),
            ("log.retention.ms", "20", 3),
            ("log.retention.hours", "2", 4),
            ("log.retention.ms", "604800000", 5),
        ]));
        for broker in ["", "1"] {
            let found = describe(cluster, (BROKER, broker), "log.retention.ms").await;
            assert_eq!(found.configs[0].value.as_deref(), Some("20"));
        }
    });
}

#[test]
fn a_node_setting_is_read_only() {
    with_node(&[], async |cluster, _| {
        let name = "log.journal.bytes";
        assert!(describe(cluster, (BROKER, "1"), name).await.configs[0].read_only);
        let elsewhere = describe(cluster, (BROKER, "2"), name).await;
        assert_eq!(elsewhere.error_code, ErrorCode::INVALID_REQUEST);
        let code = set(cluster, (BROKER, ""), name, "8388608").await;
        assert_eq!(code, ErrorCode::INVALID_CONFIG);
        let code = set(cluster, (BROKER, "1"), name, "8388608").await;
        assert_eq!(code, ErrorCode::INVALID_REQUEST);
    });
}

#[test]
fn pages_of_any_size_list_each_partition_once() {
    with_node(&[], async |cluster, _| {
        create(cluster, &[("b", 3), ("a", 2), ("c", 1)]).await;
        for limit in 0..8 {
            let (mut listed, mut cursor) = (String::new(), None);
            loop {
                let request = DescribeTopicPartitionsRequest {
                    topics: Vec::new(),
                    response_partition_limit: limit,
                    cursor,
                };
                let page = describe_topic_partitions(cluster, &anyone(), request).await;
                for topic in &page.topics {
                    let name = topic.name.as_ref().unwrap();
                    let indexes = topic.partitions.iter().map(|it| it.partition_index);
                    listed.extend(indexes.map(|index| format!("{name}{index} ")));
                }
                cursor = page.next_cursor;
                if cursor.is_none() {
                    break;
                }
            }
            assert_eq!(listed, "a0 a1 b0 b1 b2 c0 ");
        }
    });
}

#[test]
fn producer_ids_never_repeat() {
    with_node(&[], async |cluster, _| {
        let mut ids = BTreeSet::new();
        for _ in 0..2500 {
            let id = cluster.new_producer_id().await.unwrap();
            assert!(id.0 >= 0 && ids.insert(id));
        }
    });
}

#[test]
fn a_full_disk_refuses_a_topic_and_the_node_carries_on() {
    with_node(&[], async |cluster, disk| {
        disk.set_capacity(disk.used_bytes());
        let refused = &create(cluster, &[("a", 1)]).await[0];
        assert_eq!(refused.error_code, ErrorCode::KAFKA_STORAGE_ERROR);
        assert!(cluster.new_producer_id().await.is_ok());
        disk.set_capacity(1 << 30);
        assert_eq!(
            create(cluster, &[("a", 1)]).await[0].error_code,
            ErrorCode::NONE
        );
    });
}

#[test]
fn the_quorum_of_a_single_node_is_that_node() {
    with_node(&[], async |cluster, _| {
        let describe = async |name: &'static str| {
            let topics = vec![RequestedTopic {
                topic_name: name.into(),
                partitions: vec![RequestedPartition::default()],
            }];
            let mut reply =
                describe_quorum(cluster, &anyone(), DescribeQuorumRequest { topics }).await;
            reply.topics.remove(0).partitions.remove(0)
        };
        let log = describe("__cluster_metadata").await;
        assert_eq!(
            (log.error_code, log.leader_id),
            (ErrorCode::NONE, NodeId(1))
        );
        assert_eq!(log.high_watermark.0, cluster.image().version() as i64);
        assert_eq!(log.current_voters.len(), 1);
        assert_eq!(log.current_voters[0].log_end_offset, log.high_watermark);
        let other = describe("orders").await;
        assert_eq!(other.error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    });
}

#[test]
fn a_node_without_the_clients_listener_is_not_named_to_it() {
    with_node(&[], async |cluster, _| {
        create(cluster, &[("a", 1)]).await;
        let mut session = anyone();
        session.listener = "outside".into();
        for (version, code) in [
            (5, ErrorCode::LEADER_NOT_AVAILABLE),
            (6, ErrorCode::LISTENER_NOT_FOUND),
        ] {
            let all = MetadataRequest {
                topics: None,
                ..Default::default()
            };
            let response = metadata(cluster, &session, version, all).await;
            assert_eq!(response.brokers, []);
            let partition = &response.topics[0].partitions[0];
            assert_eq!(
                (partition.error_code, partition.leader_id),
                (code, NodeId::NONE)
            );
        }
        let found = find_coordinator(cluster, &session, 3, Default::default()).await;
        assert_eq!(found.error_code, ErrorCode::COORDINATOR_NOT_AVAILABLE);
    });
}
