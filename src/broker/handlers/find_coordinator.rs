//! FindCoordinator, which creates a coordinator's topic when it is first needed.

use std::time::Duration;

use super::admin::{distinct, submit_one};
use crate::broker::access::pace_checks;
use crate::broker::cluster::Cluster;
use crate::broker::coordinator::{Groups, Transactions, locate};
use crate::broker::session::Session;
use crate::controller::{Change, Edit, Layout, NewTopic, Operation, Reason};
use crate::coordination::Machine;
use crate::metadata::Image;
use crate::protocol::AclOperation::Describe;
use crate::protocol::messages::find_coordinator::{
    Coordinator, FindCoordinatorRequest, FindCoordinatorResponse,
};
use crate::protocol::{ErrorCode, NodeId, PartitionId, Str};
use crate::security::acl::Resource;

const CREATION_TIMEOUT: Duration = Duration::from_secs(2);
const FIRST_VERSION_WITH_KEYS: i16 = 4;
/// For an internal topic whose replication factor is not set.
const MAX_DEFAULT_REPLICAS: usize = 3;
const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

type Refusal = (ErrorCode, Str);
/// [`locate`], for one kind of coordinator.
type Locator = fn(&Image, &str) -> Option<(PartitionId, Option<NodeId>)>;

pub async fn find_coordinator(
    cluster: &Cluster,
    session: &Session,
    version: i16,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let keys = match version >= FIRST_VERSION_WITH_KEYS {
        true => request.coordinator_keys,
        false => vec![request.key],
    };
    let check = |key: &str| {
        let resource = match request.key_type {
            GROUP => Resource::Group(key),
            TRANSACTION => Resource::TransactionalId(key),
            _ => {
                return Err((
                    ErrorCode::INVALID_REQUEST,
                    "unknown type of coordinator".into(),
                ));
            }
        };
        let checked = session.check(cluster, Describe, resource);
        checked.map_err(|code| (code, "the ACLs do not allow Describe on it".into()))
    };
    let (asked, mut keys) = (distinct(keys, Str::clone), Vec::new());
    for (key, _) in asked {
        pace_checks(keys.len()).await;
        keys.push((check(&key), key));
    }
    let locator = match request.key_type {
        // A request that is refused creates nothing.
        _ if keys.iter().all(|(checked, _)| checked.is_err()) => Err(unavailable("")),
        GROUP => locator::<Groups>(cluster).await,
        _ => locator::<Transactions>(cluster).await,
    };
    let image = cluster.image();
    let mut coordinators = keys.into_iter().map(|(checked, key)| {
        let found = checked.and(locator.clone()).and_then(|locate| {
            let leader = locate(&image, &key).and_then(|(_, leader)| leader);
            address_of(&image, &session.listener, leader)
        });
        describe(key, found)
    });
    if version >= FIRST_VERSION_WITH_KEYS {
        return FindCoordinatorResponse {
            coordinators: coordinators.collect(),
            ..Default::default()
        };
    }
    let found = coordinators.next().expect("there is one key");
    FindCoordinatorResponse {
        error_code: found.error_code,
        error_message: found.error_message,
        node_id: found.node_id,
        host: found.host,
        port: found.port,
        ..Default::default()
    }
}

fn describe(key: Str, found: Result<(NodeId, &str, u16), Refusal>) -> Coordinator {
    match found {
        Ok((node_id, host, port)) => Coordinator {
            key,
            node_id,
            host: Str::copy_from(host),
            port: port.into(),
            ..Default::default()
        },
        Err((error_code, message)) => Coordinator {
            key,
            node_id: NodeId::NONE,
            host: Str::default(),
            port: -1,
            error_code,
            error_message: Some(message),
        },
    }
}

/// The coordinator's node, and its address on the listener.
fn address_of<'a>(
    image: &'a Image,
    listener: &str,
    leader: Option<NodeId>,
) -> Result<(NodeId, &'a str, u16), Refusal> {
    let node = leader.and_then(|leader| image.node(leader));
    let node = node.ok_or_else(|| unavailable("the coordinator's partition has no leader"))?;
    let unreachable = || unavailable(format!("node {} has no listener {listener}", node.id));
    let (host, port) = image.address(node, listener).ok_or_else(unreachable)?;
    Ok((node.id, host, port))
}

async fn locator<M: Machine>(cluster: &Cluster) -> Result<Locator, Refusal> {
    ensure_topic::<M>(cluster).await?;
    Ok(locate::<M>)
}

pub(super) async fn ensure_topic<M: Machine>(cluster: &Cluster) -> Result<(), Refusal> {
    if cluster.image().topic(M::TOPIC).is_some() {
        return Ok(());
    }
    // In a new cluster some nodes may not have registered yet, and the topic must wait for them.
    let voters = cluster.controller().status().await.voters.len();
    let settings = M::topic_settings(&cluster.settings());
    let nodes = voters.max(cluster.image().nodes().len());
    let creation = Change::CreateInternalTopic(NewTopic {
        name: M::TOPIC.into(),
        layout: Layout::Even {
            partitions: settings.partitions,
            replicas: (settings.replication_factor)
                .unwrap_or(nodes.min(MAX_DEFAULT_REPLICAS) as i16),
        },
        settings: vec![Edit {
            name: "segment.bytes".into(),
            operation: Operation::Set(settings.segment_bytes.to_string()),
        }],
    });
    let (topic, partitions) = (M::TOPIC, settings.partitions);
    match submit_one(cluster, Ok(creation), CREATION_TIMEOUT).await {
        Ok(_) => tracing::info!(partitions, "created topic {topic}"),
        Err(refusal) if refusal.reason == Reason::TopicExists => {}
        Err(refusal) => {
            let cause = refusal.message;
            return Err(unavailable(format!("cannot create {topic}: {cause}")));
        }
    }
    Ok(())
}

fn unavailable(message: impl Into<Str>) -> Refusal {
    (ErrorCode::COORDINATOR_NOT_AVAILABLE, message.into())
}
