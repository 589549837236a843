//! Metadata, with auto-creation, and DescribeCluster.
//!
//! Every node takes admin requests, so each names itself as the controller while it is active.
//! A client is told of the nodes that have the listener it came by, at their addresses on that one.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::admin::{distinct, submit};
use crate::broker::access::pace_checks;
use crate::broker::cluster::Cluster;
use crate::broker::session::Session;
use crate::controller::{
    Change, Layout, MAX_CHANGES_PER_REQUEST, NewTopic, Reason, check_topic_name,
};
use crate::metadata::{Ailment, Image, Node, NodeStatus, PartitionState, Topic, is_internal_topic};
use crate::protocol::AclOperation::{Create, Describe};
use crate::protocol::messages::describe_cluster::{
    DescribeClusterBroker, DescribeClusterRequest, DescribeClusterResponse,
};
use crate::protocol::messages::metadata::{
    MetadataRequest, MetadataRequestTopic, MetadataResponse, MetadataResponseBroker,
    MetadataResponsePartition, MetadataResponseTopic,
};
use crate::protocol::{ErrorCode, NodeId, Str, TopicId};
use crate::runtime;
use crate::security::acl::Resource;

/// Past this, a topic that is still being created is reported as having no leader yet.
const AUTO_CREATE_TIMEOUT: Duration = Duration::from_secs(2);

const FIRST_VERSION_WITH_LISTENER_NOT_FOUND: i16 = 6;
const FIRST_VERSION_WITH_NULL_NAMES: i16 = 12;
/// In a field of authorised operations.
const NOT_ASKED_FOR: i32 = i32::MIN;
const BROKER_ENDPOINT: i8 = 1;
const CONTROLLER_ENDPOINT: i8 = 2;

pub async fn metadata(
    cluster: &Cluster,
    session: &Session,
    version: i16,
    request: MetadataRequest,
) -> MetadataResponse {
    let asked = request.topics.filter(|it| version > 0 || !it.is_empty());
    let mut failed_creations = HashMap::new();
    if let Some(asked) = &asked
        && request.allow_auto_topic_creation
        && cluster.settings().auto_create_topics
    {
        failed_creations = create_missing(cluster, session, asked).await;
    }

    let image = cluster.image();
    let describe = |topic: &Topic| describe_topic(&image, &session.listener, version, topic);
    let mut topics = Vec::new();
    match asked {
        None => {
            for topic in image.topics() {
                if session.may(cluster, Describe, Resource::Topic(&topic.name)) {
                    topics.push(describe(topic));
                }
                runtime::yield_if_needed().await;
            }
        }
        Some(asked) => {
            // A topic asked for by name and by id is still described once, unless that would tell
            // a client which id a hidden name has.
            let is_visible =
                |it: &&Topic| session.may(cluster, Describe, Resource::Topic(&it.name));
            let mut seen = HashSet::new();
            for (done, asked) in asked.into_iter().enumerate() {
                pace_checks(done).await;
                let found = find(&image, &asked);
                let key = match found.filter(is_visible) {
                    Some(topic) => (topic.id, None),
                    None => (asked.topic_id, asked.name.clone()),
                };
                if !seen.insert(key) {
                    continue;
                }
                let name = (found.map(|it| &*it.name)).or(asked_name(&asked).map(Str::as_str));
                let check = |name| session.check(cluster, Describe, Resource::Topic(name));
                topics.push(match (name.map_or(Ok(()), check), found) {
                    (Ok(()), Some(topic)) => describe(topic),
                    (Ok(()), None) => {
                        refused(&asked, version, why_missing(&asked, &failed_creations))
                    }
                    (Err(code), _) => refused(&asked, version, code),
                });
                runtime::yield_if_needed().await;
            }
        }
    }
    if request.include_topic_authorized_operations {
        for topic in &mut topics {
            if let Some(name) = &topic.name
                && topic.error_code != ErrorCode::TOPIC_AUTHORIZATION_FAILED
            {
                topic.topic_authorized_operations =
                    session.authorized_operations(cluster, Resource::Topic(name));
            }
            runtime::yield_if_needed().await;
        }
    }

    let brokers = listening(&image, &session.listener).filter(|(node, _)| !is_fenced(node));
    let brokers = brokers.map(|(node, (host, port))| MetadataResponseBroker {
        node_id: node.id,
        host: Str::copy_from(host),
        port: port.into(),
        rack: node.rack.as_deref().map(Str::copy_from),
    });
    MetadataResponse {
        brokers: brokers.collect(),
        cluster_id: Some(Str::copy_from(image.cluster_id())),
        controller_id: controller_id(cluster, session, &image),
        topics,
        cluster_authorized_operations: cluster_operations(
            cluster,
            session,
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
async fn create_missing(
    cluster: &Cluster,
    session: &Session,
    asked: &[MetadataRequestTopic],
) -> HashMap<Str, Reason> {
    let image = cluster.image();
    let is_creatable = |name: &&Str| {
        image.topic(name).is_none() && !is_internal_topic(name) && check_topic_name(name).is_ok()
    };
    let missing = asked.iter().filter_map(asked_name).filter(is_creatable);
    let missing: Vec<Str> = missing.cloned().collect();
    let visible = session.keep_visible(cluster, missing, |name| Resource::Topic(name));
    let missing = visible.await;
    let may_create_any = session.may(cluster, Create, Resource::Cluster);
    // Those past the limit are reported as unknown, and created when the client asks again.
    let names = distinct(missing, Str::clone).into_iter();
    let names = names.map(|(name, _)| name).take(MAX_CHANGES_PER_REQUEST);

    let defaults = cluster.settings();
    let creation = |name: &Str| {
        if !may_create_any {
            session.check_admin(cluster, Create, Resource::Topic(name))?;
        }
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

fn why_missing(asked: &MetadataRequestTopic, failed_creations: &HashMap<Str, Reason>) -> ErrorCode {
    match asked_name(asked) {
        None => ErrorCode::UNKNOWN_TOPIC_ID,
        Some(name) if check_topic_name(name).is_err() => ErrorCode::INVALID_TOPIC_EXCEPTION,
        Some(name) => match failed_creations.get(name) {
            None => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            Some(Reason::Undecided | Reason::NotLeader | Reason::TopicExists) => {
                ErrorCode::LEADER_NOT_AVAILABLE
            }
            Some(reason) => reason.code(),
        },
    }
}

/// Says nothing of the topic that the request did not.
fn refused(
    asked: &MetadataRequestTopic,
    version: i16,
    error_code: ErrorCode,
) -> MetadataResponseTopic {
    let nameless = || (version < FIRST_VERSION_WITH_NULL_NAMES).then(Str::default);
    MetadataResponseTopic {
        error_code,
        name: asked_name(asked).cloned().or_else(nameless),
        topic_id: asked.topic_id,
        ..Default::default()
    }
}

fn describe_topic(
    image: &Image,
    listener: &str,
    version: i16,
    topic: &Topic,
) -> MetadataResponseTopic {
    let partitions = topic.partitions.iter().zip(0..);
    let partitions = partitions.map(|(state, index)| {
        let mut partition = describe_partition(image, listener, index, state);
        if partition.error_code.is_error() && version < FIRST_VERSION_WITH_LISTENER_NOT_FOUND {
            partition.error_code = ErrorCode::LEADER_NOT_AVAILABLE;
        }
        partition
    });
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
    listener: &str,
    partition_index: i32,
    state: &PartitionState,
) -> MetadataResponsePartition {
    let replicas = state.nodes();
    let is_unlisted = |node: &Node| image.address(node, listener).is_none();
    let is_offline = |id: &NodeId| {
        state.ailment(*id) == Some(Ailment::Offline)
            || (image.node(*id)).is_none_or(|it| is_fenced(it) || is_unlisted(it))
    };
    let (error_code, leader_id) = match state.leader {
        None => (ErrorCode::LEADER_NOT_AVAILABLE, NodeId::NONE),
        Some(id) if image.node(id).is_some_and(is_unlisted) => {
            (ErrorCode::LISTENER_NOT_FOUND, NodeId::NONE)
        }
        Some(id) => (ErrorCode::NONE, id),
    };
    MetadataResponsePartition {
        error_code,
        partition_index,
        leader_id,
        leader_epoch: state.leader_epoch,
        replica_nodes: replicas.clone().collect(),
        isr_nodes: state.isr.clone(),
        offline_replicas: replicas.filter(is_offline).collect(),
    }
}

pub async fn describe_cluster(
    cluster: &Cluster,
    session: &Session,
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
    let brokers = listening(&image, &session.listener)
        .filter(|(node, _)| request.include_fenced_brokers || !is_fenced(node));
    let brokers = brokers.map(|(node, (host, port))| DescribeClusterBroker {
        broker_id: node.id,
        host: Str::copy_from(host),
        port: port.into(),
        rack: node.rack.as_deref().map(Str::copy_from),
        is_fenced: is_fenced(node),
    });
    DescribeClusterResponse {
        cluster_id: Str::copy_from(image.cluster_id()),
        controller_id: controller_id(cluster, session, &image),
        brokers: brokers.collect(),
        cluster_authorized_operations: cluster_operations(
            cluster,
            session,
            request.include_cluster_authorized_operations,
        ),
        ..Default::default()
    }
}

/// Clients wait for a controller that is among the brokers, and should not pick one that is leaving.
fn controller_id(cluster: &Cluster, session: &Session, image: &Image) -> NodeId {
    let own = cluster.node_id();
    let others = listening(image, &session.listener).map(|(node, _)| node.id);
    let mut candidates = [own].into_iter().chain(others);
    candidates.find(|&id| image.is_active(id)).unwrap_or(own)
}

fn is_fenced(node: &Node) -> bool {
    node.status == NodeStatus::Fenced
}

/// The nodes that have the listener, each with its host and port.
fn listening<'a>(
    image: &'a Image,
    listener: &str,
) -> impl Iterator<Item = (&'a Node, (&'a str, u16))> {
    (image.nodes()).filter_map(move |node| Some((node, image.address(node, listener)?)))
}

fn cluster_operations(cluster: &Cluster, session: &Session, is_asked_for: bool) -> i32 {
    if !is_asked_for {
        NOT_ASKED_FOR
    } else if session.may(cluster, Describe, Resource::Cluster) {
        session.authorized_operations(cluster, Resource::Cluster)
    } else {
        0
    }
}
