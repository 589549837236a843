//! What can be asked of the controller. Plain data, so that any node can pass it to the leader.

use rkyv::{Archive, Deserialize, Serialize};

use crate::protocol::{NodeId, TopicId};

/// Each change gets a verdict of its own, and those accepted take effect together.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Request {
    pub changes: Vec<Change>,
    /// Give the verdicts but change nothing.
    pub validate_only: bool,
}

impl Request {
    /// Whether it may use the disk space held in reserve: without it, a node with a full disk
    /// could not start, serve producers, or be relieved of a topic.
    pub fn is_essential(&self) -> bool {
        self.changes.iter().all(|change| {
            matches!(
                change,
                Change::RegisterNode { .. } | Change::AllocateProducerIds | Change::DeleteTopic(_)
            )
        })
    }
}

impl From<Change> for Request {
    fn from(change: Change) -> Self {
        Self {
            changes: vec![change],
            validate_only: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Change {
    /// A node has started. The first to do so founds the cluster.
    RegisterNode {
        registration: Registration,
        directory_id: u64,
        /// The cluster that its data directory belongs to, unless that is new.
        cluster_id: Option<String>,
    },
    AllocateProducerIds,
    CreateTopic(NewTopic),
    GrowTopic {
        name: String,
        /// How many partitions it is to have in all.
        partitions: i32,
        /// The nodes of each new partition, unless the controller is to choose.
        assignments: Option<Vec<Vec<NodeId>>>,
    },
    DeleteTopic(TopicSelector),
    Configure {
        target: Target,
        edits: Vec<Edit>,
        /// Drop every value that the edits do not give.
        replace: bool,
    },
}

/// What a node says of itself when it starts.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Registration {
    pub node: NodeId,
    pub host: String,
    pub port: u16,
    pub peer_address: Option<String>,
    pub rack: Option<String>,
    pub shards: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct NewTopic {
    pub name: String,
    pub layout: Layout,
    pub settings: Vec<Edit>,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Layout {
    /// The controller chooses the nodes.
    Even { partitions: i32, replicas: i16 },
    /// Each partition's index and nodes, the preferred leader first.
    Assigned(Vec<(i32, Vec<NodeId>)>),
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum TopicSelector {
    Name(String),
    Id(TopicId),
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Target {
    Cluster,
    Topic(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Edit {
    pub name: String,
    pub operation: Operation,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Operation {
    Set(String),
    Delete,
    /// Adds items to a list.
    Append(String),
    /// Takes items out of a list.
    Subtract(String),
}
