//! A cluster's status in the words that the command line and the console share.

use serde_json::{Value, json};

use super::{Ailment, ClusterStatus, Duty, Liveness, NodeStatus};

impl ClusterStatus {
    pub(crate) fn to_json(&self) -> Value {
        let ailing = self.ailing_replicas.iter().map(|replica| {
            json!({
                "topic": replica.topic,
                "partition": replica.partition,
                "node": replica.node,
                "ailment": replica.ailment.name(),
            })
        });
        json!({
            "cluster_id": self.id,
            "healthy": self.is_healthy(),
            "controller": self.controller,
            "partitions": self.partitions,
            "offline_partitions": self.offline_partitions,
            "under_replicated_partitions": self.under_replicated_partitions,
            "moving_partitions": self.moving_partitions,
            "ailing_replicas": Value::from_iter(ailing),
            "nodes": Value::from_iter(self.nodes.iter().map(node_to_json)),
        })
    }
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
        "state": node.liveness.name(),
        "duty": node.duty.name(),
        "voter": node.is_voter,
        "rack": node.rack,
        "address": node.address,
        "peer_address": node.peer_address,
        "replicas": node.replicas,
        "leaders": node.leaders,
        "preferred_leaders": node.preferred_leaders,
        "sole_leaders": node.sole_leaders,
        "lagging_replicas": node.lagging_replicas,
        "ailing_replicas": node.ailing_replicas,
        "drives": Value::from_iter(drives),
    })
}

impl Liveness {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Up => "up",
            Self::Silent => "silent",
            Self::Stopping => "stopping",
            Self::Down => "down",
            Self::Unknown => "unknown",
        }
    }
}

impl Duty {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Regular => "regular",
            Self::Maintenance => "maintenance",
            Self::Leaving => "leaving",
            Self::Unknown => "unknown",
        }
    }
}

impl Ailment {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::Damaged => "damaged",
            Self::Offline => "offline",
            Self::Unknown => "unknown",
        }
    }
}
