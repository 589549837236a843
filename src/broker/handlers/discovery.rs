//! Metadata, with auto-creation, and DescribeCluster.
//!
//! Every node takes admin requests, so each names itself as the controller while it is active.

use std::collections::HashMap;
use std::time::Duration;

use super::admin::{distinct, submit};
use crate::broker::cluster::Cluster;
use crate::controller::{
    Change, Layout, MAX_CHANGES_PER_REQUEST, NewTopic, Reason, check_topic_name,
};
use crate::metadata::{Image, Node, NodeStatus, PartitionState, Topic, is_internal_topic};
use crate::protocol::messages::describe_cluster::{
    DescribeClusterBroker, DescribeClusterRequest, DescribeClusterResponse,
};
use crate::protocol::messages::metadata::{
    MetadataRequest, MetadataRequestTopic, MetadataResponse, MetadataResponseBroker,
    MetadataResponsePartition, MetadataResponseTopic,
};
use crate::protocol::{ErrorCode, NodeId, Str, TopicId};
use crate::runtime;

/// Past this, a topic that is still being created is reported as having no leader yet.
const AUTO_CREATE_TIMEOUT: Duration = Duration::from_secs(2);

// Bit sets of Kafka's `AclOperation` codes. With no ACLs, all that applies is allowed.
/// Read, write, create, delete, alter, describe, and describe and alter configs.
pub const TOPIC_OPERATIONS: i32 = 0b1101_1111_1000;
/// Create, alter, describe, cluster action, describe and alter configs, and idempotent write.
const CLUSTER_OPERATIONS: i32 = 0b1_1111_1010_0000;

const BROKER_ENDPOINT: i8 = 1;
const CONTROLLER_ENDPOINT: i8 = 2;

pub async fn metadata(
    cluster: &Cluster,
    version: i16,
    request: MetadataRequest,
) -> MetadataResponse {
    let asked = request.topics.filter(|it| version > 0 || !it.is_empty());
    let mut failed_creations = HashMap::new();
    if let Some(asked) = &asked
        && request.allow_auto_topic_creation
        && cluster.settings().auto_create_topics
    {
        failed_creations = create_missing(cluster, asked).await;
    }

    let image = cluster.image();
    let mut topics = Vec::new();
    match asked {
        None => {
            for topic in image.topics() {
                topics.push(describe_topic(&image, topic));
                runtime::yield_if_needed().await;
            }
        }
        Some(asked) => {
            // A topic asked for by name and by id is still described once.
            let key = |asked: &MetadataRequestTopic| match find(&image, asked) {
                Some(topic) => (topic.id, None),
                None => (asked.topic_id, asked.name.clone()),
            };
            for (asked, _) in distinct(asked, key) {
                topics.push(match find(&image, &asked) {
                    Some(topic) => describe_topic(&image, topic),
                    None => describe_missing(asked, version, &failed_creations),
                });
                runtime::yield_if_needed().await;
            }
        }
    }
    if request.include_topic_authorized_operations {
        for topic in &mut topics {
            topic.topic_authorized_operations = TOPIC_OPERATIONS;
        }
    }

    let brokers = image.nodes().filter(|node| !is_fenced(node));
    let brokers = brokers.map(|node| MetadataResponseBroker {
        node_id: node.id,
        host: Str::copy_from(&node.host),
        port: node.port.into(),
        rack: node.rack.as_deref().map(Str::copy_from),
    });
    MetadataResponse {
        brokers: brokers.collect(),
        cluster_id: Some(Str::copy_from(image.cluster_id())),
        controller_id: controller_id(cluster, &image),
        topics,
        cluster_authorized_operations: cluster_operations(
            request.include_cluster_authorized_operations,
        ),
        ..Default::default()
    }
}

/// The name that a topic is asked for by. An id takes precedence.
fn asked_name(asked: &MetadataRequestTopic) -> Option<&Str> {
    let is_by_name = asked.topic_id == TopicId::NONE;
    asked.name.as_ref().filter(|_| is_by_name)
}

fn find<'a>(image: &'a Image, asked: &MetadataRequestTopic) -> Option<&'a Topic> {
    Some(match asked_name(asked) {
        Some(name) => image.topic(name)?,
        None => image.topic_by_id(asked.topic_id)?,
    })
}

/// Creates the topics that do not exist, and says what stopped any of them.
async fn create_missing(cluster: &Cluster, asked: &[MetadataRequestTopic]) -> HashMap<Str, Reason> {
    let image = cluster.image();
    let is_creatable = |name: &&Str| {
        image.topic(name).is_none() && !is_internal_topic(name) && check_topic_name(name).is_ok()
    };
    let missing = asked.iter().filter_map(asked_name).filter(is_creatable);
    // Those past the limit are reported as unknown, and created when the client asks again.
    let names = distinct(missing.cloned().collect(), Str::clone).into_iter();
    let names = names.map(|(name, _)| name).take(MAX_CHANGES_PER_REQUEST);

    let defaults = cluster.settings();
    let creation = |name: &Str| {
        Ok(Change::CreateTopic(NewTopic {
            name: name.to_string(),
            layout: Layout::Even {
                partitions: defaults.num_partitions,
                replicas: defaults.default_replication_factor,
            },
            settings: Vec::new(),
        }))
    };
    let timeout = AUTO_CREATE_TIMEOUT;
    let verdicts = submit(
        cluster,
        names.collect(),
        Str::clone,
        creation,
        false,
        timeout,
    )
    .await;
    let failed = verdicts.into_iter();
    failed
        .filter_map(|(name, verdict)| Some((name, verdict.err()?.reason)))
        .collect()
}

fn describe_missing(
    asked: MetadataRequestTopic,
    version: i16,
    failed_creations: &HashMap<Str, Reason>,
) -> MetadataResponseTopic {
    let error_code = match asked_name(&asked) {
        None => ErrorCode::UNKNOWN_TOPIC_ID,
        Some(name) if check_topic_name(name).is_err() => ErrorCode::INVALID_TOPIC_EXCEPTION,
        Some(name) => match failed_creations.get(name) {
            None => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            Some(Reason::Undecided | Reason::NotLeader | Reason::TopicExists) => {
                ErrorCode::LEADER_NOT_AVAILABLE
            }
            Some(reason) => reason.code(),
        },
    };
    let nameless = || (version < 12).then(Str::default);
    MetadataResponseTopic {
        error_code,
        name: asked_name(&asked).cloned().or_else(nameless),
        topic_id: asked.topic_id,
        ..Default::default()
    }
}

fn describe_topic(image: &Image, topic: &Topic) -> MetadataResponseTopic {
    let partitions = topic.partitions.iter().zip(0..);
    let partitions = partitions.map(|(state, index)| describe_partition(image, index, state));
    MetadataResponseTopic {
        name: Some(Str::copy_from(&topic.name)),
        topic_id: topic.id,
        is_internal: is_internal_topic(&topic.name),
        partitions: partitions.collect(),
        ..Default::default()
    }
}

pub fn describe_partition(
    image: &Image,
    partition_index: i32,
    state: &PartitionState,
) -> MetadataResponsePartition {
    let replicas = state.replicas.iter().map(|replica| replica.node);
    let is_offline = |node: &NodeId| image.node(*node).is_none_or(is_fenced);
    MetadataResponsePartition {
        error_code: match state.leader {
            Some(_) => ErrorCode::NONE,
            None => ErrorCode::LEADER_NOT_AVAILABLE,
        },
        partition_index,
        leader_id: state.leader.unwrap_or(NodeId::NONE),
        leader_epoch: state.leader_epoch,
        replica_nodes: replicas.clone().collect(),
        isr_nodes: state.isr.clone(),
        offline_replicas: replicas.filter(is_offline).collect(),
    }
}

pub async fn describe_cluster(
    cluster: &Cluster,
    _version: i16,
    request: DescribeClusterRequest,
) -> DescribeClusterResponse {
    if request.endpoint_type != BROKER_ENDPOINT {
        return DescribeClusterResponse {
            error_code: match request.endpoint_type {
                CONTROLLER_ENDPOINT => ErrorCode::MISMATCHED_ENDPOINT_TYPE,
                _ => ErrorCode::UNSUPPORTED_ENDPOINT_TYPE,
            },
            error_message: Some("there are only broker endpoints".into()),
            ..Default::default()
        };
    }
    let image = cluster.image();
    let is_listed = |node: &&Node| request.include_fenced_brokers || !is_fenced(node);
    let brokers = (image.nodes().filter(is_listed)).map(|node| DescribeClusterBroker {
        broker_id: node.id,
        host: Str::copy_from(&node.host),
        port: node.port.into(),
        rack: node.rack.as_deref().map(Str::copy_from),
        is_fenced: is_fenced(node),
    });
    DescribeClusterResponse {
        cluster_id: Str::copy_from(image.cluster_id()),
        controller_id: controller_id(cluster, &image),
        brokers: brokers.collect(),
        cluster_authorized_operations: cluster_operations(
            request.include_cluster_authorized_operations,
        ),
        ..Default::default()
    }
}

/// Clients wait for a controller that is among the brokers, and should not pick one that is leaving.
fn controller_id(cluster: &Cluster, image: &Image) -> NodeId {
    let own = cluster.node_id();
    let mut candidates = [own].into_iter().chain(image.nodes().map(|node| node.id));
    candidates.find(|&id| image.is_active(id)).unwrap_or(own)
}

fn is_fenced(node: &Node) -> bool {
    node.status == NodeStatus::Fenced
}

fn cluster_operations(is_asked_for: bool) -> i32 {
    match is_asked_for {
        true => CLUSTER_OPERATIONS,
        false => i32::MIN,
    }
}
