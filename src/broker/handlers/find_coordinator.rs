//! FindCoordinator, which creates a coordinator's topic when it is first needed.

use std::time::Duration;

use super::admin::distinct;
use crate::broker::cluster::Cluster;
use crate::broker::coordinator::{Groups, Transactions};
use crate::controller::{Change, Edit, Layout, NewTopic, Operation, Reason};
use crate::coordination::{Machine, partition_for};
use crate::metadata::{Image, Node};
use crate::protocol::messages::find_coordinator::{
    Coordinator, FindCoordinatorRequest, FindCoordinatorResponse,
};
use crate::protocol::{ErrorCode, NodeId, Str};

const CREATION_TIMEOUT: Duration = Duration::from_secs(2);
const FIRST_VERSION_WITH_KEYS: i16 = 4;
const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

type Refusal = (ErrorCode, Str);

pub async fn find_coordinator(
    cluster: &Cluster,
    version: i16,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let topic = match request.key_type {
        GROUP => ensure_topic::<Groups>(cluster).await,
        TRANSACTION => ensure_topic::<Transactions>(cluster).await,
        _ => Err((
            ErrorCode::INVALID_REQUEST,
            "unknown type of coordinator".into(),
        )),
    };
    let image = cluster.image();
    let find = |key: Str| match topic.clone().and_then(|topic| leader(&image, topic, &key)) {
        Ok(node) => Coordinator {
            key,
            node_id: node.id,
            host: Str::copy_from(&node.host),
            port: node.port.into(),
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
    };
    if version >= FIRST_VERSION_WITH_KEYS {
        let keys = distinct(request.coordinator_keys, Str::clone).into_iter();
        return FindCoordinatorResponse {
            coordinators: keys.map(|(key, _)| find(key)).collect(),
            ..Default::default()
        };
    }
    let found = find(request.key);
    FindCoordinatorResponse {
        error_code: found.error_code,
        error_message: found.error_message,
        node_id: found.node_id,
        host: found.host,
        port: found.port,
        ..Default::default()
    }
}

fn leader<'a>(image: &'a Image, topic: &str, key: &str) -> Result<&'a Node, Refusal> {
    let node = image.topic(topic).and_then(|topic| {
        let partition = topic.partition(partition_for(key, topic.partition_count()))?;
        image.node(partition.leader?)
    });
    node.ok_or_else(|| unavailable("the coordinator's partition has no leader"))
}

/// Gives the name of the coordinator's topic.
pub(super) async fn ensure_topic<M: Machine>(cluster: &Cluster) -> Result<&'static str, Refusal> {
    if cluster.image().topic(M::TOPIC).is_some() {
        return Ok(M::TOPIC);
    }
    // In a new cluster some nodes may not have registered yet, and the topic must wait for them.
    let voters = cluster.controller().status().await.voters.len();
    let settings = M::topic_settings(&cluster.settings());
    let nodes = voters.max(cluster.image().nodes().len());
    let creation = Change::CreateInternalTopic(NewTopic {
        name: M::TOPIC.into(),
        layout: Layout::Even {
            partitions: settings.partitions,
            replicas: (settings.replication_factor).unwrap_or(nodes.min(3) as i16),
        },
        settings: vec![Edit {
            name: "segment.bytes".into(),
            operation: Operation::Set(settings.segment_bytes.to_string()),
        }],
    });
    for verdict in cluster
        .controller()
        .ask(creation.into(), CREATION_TIMEOUT)
        .await
    {
        match verdict {
            Ok(_) => tracing::info!(
                partitions = settings.partitions,
                "created topic {}",
                M::TOPIC
            ),
            Err(refusal) if refusal.reason == Reason::TopicExists => {}
            Err(refusal) => {
                let message = format!("cannot create {}: {}", M::TOPIC, refusal.message);
                return Err(unavailable(message));
            }
        }
    }
    Ok(M::TOPIC)
}

fn unavailable(message: impl Into<Str>) -> Refusal {
    (ErrorCode::COORDINATOR_NOT_AVAILABLE, message.into())
}
