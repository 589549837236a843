//! The nodes and their health.

use serde_json::{Value, json};

use super::gaps::Gaps;
use super::reply::{Outcome, answer, refusal};
use crate::client::{Ailment, ClusterStatus, Duty, Liveness, NodeStatus};
use crate::http::caller::Caller;

/// Anyone may know the live brokers. The rest takes Describe on the cluster.
pub async fn describe(caller: Caller) -> Outcome {
    let (admin, gaps) = (caller.client().admin(), Gaps::new());
    let work = async {
        let cluster = admin.describe_cluster().await.map_err(refusal)?;
        let status = gaps
            .allow("the cluster's health", admin.cluster_status())
            .await;
        let brokers = cluster.brokers.iter().map(|broker| {
            let address = match broker.host.contains(':') {
                true => format!("[{}]:{}", broker.host, broker.port),
                false => format!("{}:{}", broker.host, broker.port),
            };
            json!({ "id": broker.id, "address": address, "rack": broker.rack })
        });
        Ok(json!({
            "id": cluster.id,
            "brokers": Value::from_iter(brokers),
            "status": status.as_ref().map(status_to_json),
        }))
    };
    answer(&gaps, work).await
}

fn status_to_json(status: &ClusterStatus) -> Value {
    let ailing = status.ailing_replicas.iter().map(|replica| {
        json!({
            "topic": replica.topic,
            "partition": replica.partition,
            "node": replica.node,
            "ailment": match replica.ailment {
                Ailment::Full => "full",
                Ailment::Damaged => "damaged",
                Ailment::Offline => "offline",
                Ailment::Unknown => "unknown",
            },
        })
    });
    json!({
        "healthy": status.is_healthy() && !status.nodes.iter().any(is_silent),
        "controller": status.controller,
        "partitions": status.partitions,
        "offline_partitions": status.offline_partitions,
        "under_replicated_partitions": status.under_replicated_partitions,
        "moving_partitions": status.moving_partitions,
        "ailing_replicas": Value::from_iter(ailing),
        "nodes": Value::from_iter(status.nodes.iter().map(node_to_json)),
    })
}

fn node_to_json(node: &NodeStatus) -> Value {
    let drives = node.drives.iter().map(|drive| {
        json!({
            "path": drive.path,
            "total_bytes": drive.total_bytes,
            "usable_bytes": drive.usable_bytes,
            "replicas": drive.replicas,
            "replica_bytes": drive.replica_bytes,
            "failure": drive.failure,
        })
    });
    json!({
        "id": node.id,
        "state": match node.liveness {
            _ if is_silent(node) => "silent",
            Liveness::Up => "up",
            Liveness::Stopping => "stopping",
            Liveness::Down => "down",
            Liveness::Unknown => "unknown",
        },
        "duty": match node.duty {
            Duty::Regular => "regular",
            Duty::Maintenance => "maintenance",
            Duty::Leaving => "leaving",
            Duty::Unknown => "unknown",
        },
        "voter": node.is_voter,
        "rack": node.rack,
        "address": node.address,
        "replicas": node.replicas,
        "leaders": node.leaders,
        "lagging_replicas": node.lagging_replicas,
        "ailing_replicas": node.ailing_replicas,
        "drives": Value::from_iter(drives),
    })
}

/// Only a controller marks a node as down, so without one this is all that shows of its death.
fn is_silent(node: &NodeStatus) -> bool {
    node.liveness == Liveness::Up && node.drives.is_empty()
}
