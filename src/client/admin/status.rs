//! The state of every node, and the health of the partitions. Kafka has no such call.

use super::{Admin, count, size};
use crate::client::{Error, Result};
use crate::protocol::messages::alter_node_duty::{LEAVING, MAINTENANCE, REGULAR};
use crate::protocol::messages::describe_cluster_status::{
    self as wire, DescribeClusterStatusRequest, DescribeClusterStatusResponse, StatusAilingReplica,
    StatusDrive, StatusNode,
};

/// A cluster's nodes and the health of its partitions.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClusterStatus {
    /// The id that the cluster was given when it formed.
    pub id: String,
    /// The active controller. Without one, the rest is what the answering node last knew.
    pub controller: Option<i32>,
    /// Live or not, in order of id.
    pub nodes: Vec<NodeStatus>,
    /// Over all topics, internal ones too.
    pub partitions: usize,
    /// Those without a leader.
    pub offline_partitions: usize,
    /// Those with a leader, and a replica out of sync that is not new in a move.
    pub under_replicated_partitions: usize,
    /// Those that are being reassigned.
    pub moving_partitions: usize,
    /// Up to 1,000 of them. [`NodeStatus::ailing_replicas`] counts them all.
    pub ailing_replicas: Vec<AilingReplica>,
}

impl ClusterStatus {
    /// The node with this id, unless it never joined or has been removed.
    pub fn node(&self, id: i32) -> Option<&NodeStatus> {
        self.nodes.iter().find(|node| node.id == id)
    }

    /// Whether there is a controller, every node is up, no drive has failed, and no replica ails
    /// or has fallen behind. Moves and maintenance do not count against it.
    pub fn is_healthy(&self) -> bool {
        let is_sound = |node: &NodeStatus| {
            node.liveness == Liveness::Up
                && node.ailing_replicas == 0
                && node.drives.iter().all(|drive| drive.failure.is_none())
        };
        self.controller.is_some()
            && self.offline_partitions + self.under_replicated_partitions == 0
            && self.nodes.iter().all(is_sound)
    }
}

/// One node of a [`ClusterStatus`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeStatus {
    /// Its node id.
    pub id: i32,
    /// What an operator has asked of it.
    pub duty: Duty,
    /// Whether it serves.
    pub liveness: Liveness,
    /// Whether it may elect the controller.
    pub is_voter: bool,
    /// Its rack, if it has one.
    pub rack: Option<String>,
    /// The `host:port` of its listener with the name of this client's, if it has one.
    pub address: Option<String>,
    /// The `host:port` at which other nodes reach it, and which `--join` takes.
    pub peer_address: Option<String>,
    /// How many replicas it holds, counting those that moves are adding or removing.
    pub replicas: usize,
    /// How many partitions it leads.
    pub leaders: usize,
    /// How many have it as their first replica.
    pub preferred_leaders: usize,
    /// How many of those that it leads have no other replica that is fit to take over.
    pub sole_leaders: usize,
    /// How many of its replicas are out of sync with a leader, counting those that moves are adding.
    pub lagging_replicas: usize,
    /// How many of its replicas have an [`Ailment`].
    pub ailing_replicas: usize,
    /// Empty if it did not answer.
    pub drives: Vec<DriveStatus>,
}

/// What an operator has asked of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Duty {
    /// It takes its share of replicas and leaders.
    Regular,
    /// It keeps its replicas, and leads only what no other node can.
    Maintenance,
    /// It is being decommissioned.
    Leaving,
    /// One that is newer than this client.
    Unknown,
}

/// Whether a node serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Liveness {
    /// It does.
    Up,
    /// It counts as up, but did not answer when it was asked for its drives. Only a controller
    /// marks a node as down, so without one this is all that shows of a node's death.
    Silent,
    /// It is handing over its partitions, and will then stop.
    Stopping,
    /// It is out of touch, or still starting.
    Down,
    /// A state that is newer than this client.
    Unknown,
}

/// One of a node's data directories.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DriveStatus {
    /// Where it is on its node.
    pub path: String,
    /// The size of its file system.
    pub total_bytes: u64,
    /// What is free there.
    pub usable_bytes: u64,
    /// How many replicas are on it.
    pub replicas: usize,
    /// Their size.
    pub replica_bytes: u64,
    /// Why it is out of use, if it is.
    pub failure: Option<String>,
}

/// A replica that its node has reported as unwell.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AilingReplica {
    /// Its topic.
    pub topic: String,
    /// Its partition's number.
    pub partition: i32,
    /// The node that holds it.
    pub node: i32,
    /// What is wrong.
    pub ailment: Ailment,
}

/// What is wrong with a replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ailment {
    /// Its drive has no room.
    Full,
    /// Some of its stored batches are unreadable.
    Damaged,
    /// Its drive has failed.
    Offline,
    /// One that is newer than this client.
    Unknown,
}

impl Admin {
    /// Every node with its drives, and the health of the partitions. Any node answers, also while
    /// there is no controller, so a change may take a moment to show.
    pub async fn cluster_status(&self) -> Result<ClusterStatus> {
        self.status(true).await
    }

    /// [`cluster_status`](Self::cluster_status) with no drives listed. It costs the other nodes
    /// nothing and waits for none of them, so it suits polling.
    pub async fn cluster_status_without_drives(&self) -> Result<ClusterStatus> {
        self.status(false).await
    }

    async fn status(&self, include_drives: bool) -> Result<ClusterStatus> {
        let request = DescribeClusterStatusRequest { include_drives };
        let attempt = || async {
            let response = self.cluster.ask_any(&request).await?;
            Error::check(response.error_code, response.error_message.as_deref())?;
            Ok(read_status(response, include_drives))
        };
        self.cluster.attempts().repeat(attempt).await
    }
}

fn read_status(response: DescribeClusterStatusResponse, include_drives: bool) -> ClusterStatus {
    let nodes = response
        .nodes
        .iter()
        .map(|node| read_node(node, include_drives));
    ClusterStatus {
        id: response.cluster_id.to_string(),
        controller: Some(response.controller_id.0).filter(|id| *id >= 0),
        nodes: nodes.collect(),
        partitions: count(response.partitions),
        offline_partitions: count(response.offline_partitions),
        under_replicated_partitions: count(response.under_replicated_partitions),
        moving_partitions: count(response.moving_partitions),
        ailing_replicas: response.ailing_replicas.iter().map(read_ailing).collect(),
    }
}

fn read_node(node: &StatusNode, include_drives: bool) -> NodeStatus {
    NodeStatus {
        id: node.node_id.0,
        duty: match node.duty {
            REGULAR => Duty::Regular,
            MAINTENANCE => Duty::Maintenance,
            LEAVING => Duty::Leaving,
            _ => Duty::Unknown,
        },
        liveness: match node.liveness {
            wire::UP if include_drives && node.drives.is_empty() => Liveness::Silent,
            wire::UP => Liveness::Up,
            wire::STOPPING => Liveness::Stopping,
            wire::DOWN => Liveness::Down,
            _ => Liveness::Unknown,
        },
        is_voter: node.is_voter,
        rack: node.rack.as_deref().map(String::from),
        address: node.address.as_deref().map(String::from),
        peer_address: node.peer_address.as_deref().map(String::from),
        replicas: count(node.replicas),
        leaders: count(node.leaders),
        preferred_leaders: count(node.preferred_leaders),
        sole_leaders: count(node.sole_leaders),
        lagging_replicas: count(node.lagging_replicas),
        ailing_replicas: count(node.ailing_replicas),
        drives: node.drives.iter().map(read_drive).collect(),
    }
}

fn read_drive(drive: &StatusDrive) -> DriveStatus {
    DriveStatus {
        path: drive.path.to_string(),
        total_bytes: size(drive.total_bytes),
        usable_bytes: size(drive.usable_bytes),
        replicas: count(drive.replicas),
        replica_bytes: size(drive.replica_bytes),
        failure: drive.failure.as_deref().map(String::from),
    }
}

fn read_ailing(replica: &StatusAilingReplica) -> AilingReplica {
    AilingReplica {
        topic: replica.topic.to_string(),
        partition: replica.partition_index,
        node: replica.node_id.0,
        ailment: match replica.ailment {
            wire::FULL => Ailment::Full,
            wire::DAMAGED => Ailment::Damaged,
            wire::OFFLINE => Ailment::Offline,
            _ => Ailment::Unknown,
        },
    }
}
