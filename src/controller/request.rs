//! What can be asked of the controller. Plain data, so that any node can pass it to the leader.

use rkyv::{Archive, Deserialize, Serialize};

use crate::metadata::{Ailment, Duty, Endpoint, Mover, ScramCredential};
use crate::partition::Proposal;
use crate::protocol::{
    Acl, AclFilter, LeaderEpoch, NodeId, Offset, PartitionId, QuotaEntity, QuotaKind,
    ScramMechanism, TopicId,
};

/// Each change gets a verdict of its own, and those accepted take effect together.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Request {
    pub changes: Vec<Change>,
    /// Give the verdicts but change nothing.
    pub validate_only: bool,
}

impl Request {
    /// Whether it may use the disk space held in reserve: without it, a node with a full disk
    /// could not start, fail over, serve clients, revoke access, or be relieved of its data.
    pub fn is_essential(&self) -> bool {
        self.changes.iter().all(|change| {
            matches!(
                change,
                Change::RegisterNode { .. }
                    | Change::ActivateNode { .. }
                    | Change::FenceNode { .. }
                    | Change::StopNode { .. }
                    | Change::AlterPartition { .. }
                    | Change::AllocateProducerIds
                    | Change::CreateInternalTopic(_)
                    | Change::DeleteTopic(_)
                    | Change::CreateFirstUser { .. }
                    | Change::DeleteAcls(_)
                    | Change::SetDuty { .. }
                    | Change::RemoveNode { .. }
                    | Change::Reassign { .. }
                    | Change::ReportAilments { .. }
                    | Change::ResumeHandOvers
            ) || matches!(change, Change::AlterUser { set, .. } if set.is_empty())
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
    /// A node has started, and is fenced until it is activated. The first founds the cluster.
    RegisterNode {
        registration: Registration,
        directory_id: u64,
        /// The cluster that its data directory belongs to, unless that is new.
        cluster_id: Option<String>,
        /// Random for each start. A repeat is answered, not redone.
        start_id: u64,
        /// It stopped uncleanly, and its host has booted since.
        may_have_lost_writes: bool,
        /// The lowest and highest that its release works with.
        cluster_versions: (u16, u16),
    },
    /// A fenced node has recovered its logs, or is back in touch.
    ActivateNode {
        node: NodeId,
        incarnation: u64,
        /// The last epoch and the end of each log. Needed only where the node is an uncertain
        /// replica; there, a log that is not listed counts as empty.
        log_ends: Vec<(PartitionId, LeaderEpoch, Offset)>,
        /// The logs that are damaged now.
        damaged: Vec<PartitionId>,
    },
    /// A node is out of touch.
    FenceNode {
        node: NodeId,
        incarnation: u64,
    },
    /// A node is about to stop, and wants successors for the partitions it leads.
    StopNode {
        node: NodeId,
        incarnation: u64,
    },
    /// If it names the partition's leader, epoch and revision, the revision rises even when the
    /// proposal is refused. So no delayed copy of it can take effect later.
    AlterPartition {
        id: PartitionId,
        leader: NodeId,
        leader_epoch: LeaderEpoch,
        revision: u32,
        proposal: Proposal,
    },
    /// Starts a hand-over to the preferred leader; or, if `unclean`, gives a leaderless partition
    /// the best replica there is, though it may lack acknowledged records.
    ElectLeader {
        id: PartitionId,
        unclean: bool,
    },
    /// Starts a hand-over to every preferred leader that is in sync.
    BalanceLeaders,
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
    /// A coordinator's topic, whose name no client may use.
    CreateInternalTopic(NewTopic),
    /// A user exists for as long as it has a credential.
    AlterUser {
        name: String,
        set: Vec<ScramCredential>,
        removed: Vec<ScramMechanism>,
    },
    /// Leaves a user that exists as it is, so a restart does not undo a change of password.
    CreateFirstUser {
        name: String,
        credentials: Vec<ScramCredential>,
    },
    CreateAcl(Acl),
    DeleteAcls(AclFilter),
    AlterQuotas {
        entity: QuotaEntity,
        /// `None` removes the quota.
        limits: Vec<(QuotaKind, Option<Limit>)>,
    },
    /// `Leaving` is refused if too few nodes would remain for a topic, or if the node is down and
    /// has the only copy of a partition. Internal topics shrink to the nodes that remain.
    SetDuty {
        node: NodeId,
        duty: Duty,
        /// With `Leaving`, give up the records that only a leaving node which is down has. With
        /// another duty, call off a decommission.
        force: bool,
    },
    /// The node must be leaving, and hold no replicas.
    RemoveNode {
        node: NodeId,
    },
    /// Starts a move, or gives one that is under way a new target. An operator's pins the partition.
    ///
    /// The balancer's is refused for a pinned partition or an operator's move, unless it would end
    /// up on a leaving node; and it may change the number of replicas only of an internal topic.
    Reassign {
        id: PartitionId,
        /// The preferred leader first. `None` cancels the move.
        target: Option<Vec<NodeId>>,
        mover: Mover,
        /// Whether the target may have another number of replicas than the partition is to have.
        may_resize: bool,
    },
    /// Starts a move, as an operator's that does not pin, for each partition that has another count.
    SetReplicationFactor {
        topic: String,
        replicas: i16,
    },
    /// Leaves the topic's partitions to the balancer again.
    Unpin {
        topic: String,
    },
    /// `None` clears an ailment. Replicas that the node does not have (any more) are passed over.
    ReportAilments {
        node: NodeId,
        incarnation: u64,
        replicas: Vec<(PartitionId, Option<Ailment>)>,
    },
    /// Tries again the hand-overs that a duty, an ailment or a move calls for, and that failed.
    ResumeHandOvers,
}

/// A quota's value as it was asked for. Two are equal if their bits are, so even NaN equals itself.
#[derive(Clone, Copy, Debug, Archive, Serialize, Deserialize)]
pub struct Limit(pub f64);

impl PartialEq for Limit {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Limit {}

/// What a node says of itself when it starts.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Registration {
    pub node: NodeId,
    pub host: String,
    pub port: u16,
    /// Its further listeners.
    pub endpoints: Vec<Endpoint>,
    pub peer_address: Option<String>,
    pub rack: Option<String>,
    pub shards: u16,
    /// From [`NodeSettings::shared`](crate::metadata::NodeSettings::shared).
    pub shared_settings: Vec<(String, String)>,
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
