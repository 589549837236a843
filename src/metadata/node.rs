//! A broker as the cluster knows it. These types are stored, so their layouts are fixed.

use rkyv::{Archive, Deserialize, Serialize};

use crate::protocol::NodeId;

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Node {
    pub id: NodeId,
    /// Tells this node's data directory from another that takes the same node id.
    pub directory_id: u64,
    /// Counts the node's starts, from 1.
    pub incarnation: u64,
    /// Random for each start, so that a repeated registration is recognised.
    pub start_id: u64,
    /// Where clients reach it.
    pub host: String,
    pub port: u16,
    /// Where other nodes reach it.
    pub peer_address: Option<String>,
    pub rack: Option<String>,
    /// Never zero.
    pub shards: u16,
    pub status: NodeStatus,
    /// The lowest and highest cluster version that its release works with.
    pub cluster_versions: (u16, u16),
    /// Its `--set` values of the settings that all nodes must agree on.
    pub shared_settings: Vec<(String, String)>,
}

/// The name of the listener whose address is the node's own.
pub const DEFAULT_LISTENER: &str = "default";

/// Where clients reach one of a node's further listeners.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Endpoint {
    pub listener: String,
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum NodeStatus {
    Active,
    /// Still serving while it hands its partitions over. It follows in no ISR.
    Stopping,
    /// Out of touch or still starting: leads nothing, is in no ISR, and is hidden from clients.
    Fenced,
}

/// What an operator wants of a node. Unlike its status, this outlasts the node's restarts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Duty {
    #[default]
    Regular,
    /// It keeps its replicas, but leads and gets new ones only where no other node can.
    Maintenance,
    /// As in maintenance, and its replicas are moved away so that it can be removed.
    Leaving,
}

/// What is remembered of a node that has left the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct RemovedNode {
    pub id: NodeId,
    pub directory_id: u64,
    /// Its last. A node that takes the id counts on from here.
    pub incarnation: u64,
}

/// The next slots that a node's replicas get.
///
/// Preferred leaders and the other replicas count apart, so that each kind goes round the shards
/// whatever their number. One counter could put every leader on the same shard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct SlotCounters {
    pub leaders: u32,
    pub followers: u32,
}
