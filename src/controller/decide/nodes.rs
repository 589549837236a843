//! A node's life: it registers fenced, is activated, and is fenced again or stops.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::Draft;
use super::election::Loss;
use crate::controller::{Outcome, Reason, Refusal, Registration, Verdict};
use crate::metadata::settings::Level;
use crate::metadata::{ClusterIdentity, Endpoint, Node, NodeStatus, Record, quoted};
use crate::protocol::{LeaderEpoch, NodeId, Offset, PartitionId};

/// The lowest and highest cluster version that this release works with.
pub const CLUSTER_VERSIONS: (u16, u16) = (1, 1);

/// A node as it is at its first start.
pub(super) fn starting(
    registration: &Registration,
    directory_id: u64,
    start_id: u64,
    cluster_versions: (u16, u16),
) -> Node {
    Node {
        id: registration.node,
        directory_id,
        incarnation: 1,
        start_id,
        host: registration.host.clone(),
        port: registration.port,
        peer_address: registration.peer_address.clone(),
        rack: registration.rack.clone(),
        shards: registration.shards,
        status: NodeStatus::Fenced,
        cluster_versions,
        shared_settings: registration.shared_settings.clone(),
    }
}

impl Draft<'_> {
    pub(super) fn register_node(
        &mut self,
        mut node: Node,
        endpoints: &[Endpoint],
        cluster_id: Option<&str>,
        may_have_lost_writes: bool,
    ) -> Verdict {
        self.check_newcomer(&node, cluster_id)?;
        let id = node.id;
        let mut loss = match may_have_lost_writes {
            true => Loss::UnsyncedWrites,
            false => Loss::Nothing,
        };
        if let Some(earlier) = self.image.node(id) {
            let incarnation = earlier.incarnation;
            if earlier.directory_id != node.directory_id {
                // An emptied node gets in once its old self has missed a session. A second
                // process that was given a running node's id never does.
                if earlier.status != NodeStatus::Fenced {
                    return Err(Reason::NodeIdTaken
                        .because(format!("node {id} is running with another data directory")));
                }
                loss = Loss::Everything;
            } else if earlier.start_id == node.start_id {
                return Ok(Outcome::Registered { incarnation });
            }
            node.incarnation = incarnation + 1;
        } else if let Some(earlier) = self.image.removed_nodes().iter().rfind(|it| it.id == id) {
            // So that nothing said by or of the node that left counts for this one.
            node.incarnation = earlier.incarnation + 1;
        }

        let (before, incarnation) = (self.image.clone(), node.incarnation);
        self.write(Record::Node(node));
        if self.image.endpoints(id) != endpoints {
            self.write(Record::Endpoints((id, endpoints.to_vec())));
        }
        self.update_identity();
        // Others may have seen batches that the node lost when it stopped, so it must not write
        // different ones at the same offsets in the same epoch.
        self.revise_replicas_on(id, |election| {
            election.withdraw(id, loss);
            election.dismiss_the_unreadable();
            election.set_ailment(id, None);
        });
        self.follow_settings(&before);
        Ok(Outcome::Registered { incarnation })
    }

    pub(super) fn activate_node(
        &mut self,
        id: NodeId,
        incarnation: u64,
        log_ends: &[(PartitionId, LeaderEpoch, Offset)],
        damaged: &[PartitionId],
    ) -> Verdict {
        if self.status(id, incarnation)? != NodeStatus::Fenced {
            return Ok(Outcome::Done);
        }
        self.set_status(id, NodeStatus::Active);
        let log_ends = log_ends.iter().map(|&(id, epoch, end)| (id, (epoch, end)));
        let log_ends: BTreeMap<_, _> = log_ends.collect();
        let damaged: BTreeSet<_> = damaged.iter().collect();
        self.revise_replicas_on(id, |election| {
            if damaged.contains(&election.id) {
                election.dismiss_damaged(id);
            }
            let log_end = log_ends.get(&election.id).copied();
            election.note_log_end(id, log_end.unwrap_or((LeaderEpoch::NONE, Offset::ZERO)));
        });
        Ok(Outcome::Done)
    }

    pub(super) fn fence_node(&mut self, id: NodeId, incarnation: u64) -> Verdict {
        if self.status(id, incarnation)? != NodeStatus::Fenced {
            self.set_status(id, NodeStatus::Fenced);
            self.revise_replicas_on(id, |election| election.withdraw(id, Loss::Nothing));
        }
        Ok(Outcome::Done)
    }

    pub(super) fn stop_node(&mut self, id: NodeId, incarnation: u64) -> Verdict {
        if self.status(id, incarnation)? == NodeStatus::Active {
            self.set_status(id, NodeStatus::Stopping);
            self.revise_replicas_on(id, |election| {
                if election.state.leader != Some(id) {
                    election.withdraw(id, Loss::Nothing);
                }
            });
        }
        Ok(Outcome::Done)
    }

    fn check_newcomer(&self, node: &Node, cluster_id: Option<&str>) -> Result<(), Refusal> {
        let (id, (lowest, highest)) = (node.id, node.cluster_versions);
        if id.0 < 0 || node.shards == 0 || lowest > highest {
            let message = "a node needs an id of 0 or more, a shard, and a cluster version";
            return Err(Reason::InvalidRequest.because(message));
        }
        for (name, value) in &node.shared_settings {
            Level::Node.check(name, value)?;
        }
        if let Some(claimed) = cluster_id.filter(|&claimed| claimed != self.image.cluster_id()) {
            return Err(Reason::WrongCluster.because(format!(
                "node {id}'s data directory belongs to cluster {}, but the controller's is {}",
                quoted(claimed),
                quoted(self.image.cluster_id())
            )));
        }
        if self.image.was_removed(id, node.directory_id) {
            return Err(Reason::NodeRemoved.because(format!(
                "node {id} has been removed from the cluster; to add this host again, start it \
                 with an empty data directory"
            )));
        }
        let version = self.image.format_version();
        if !self.image.cluster_id().is_empty() && !(lowest..=highest).contains(&version) {
            return Err(Reason::UnsupportedVersion.because(format!(
                "the cluster is at version {version}, and node {id}'s release works with \
                 versions {lowest} to {highest}"
            )));
        }
        Ok(())
    }

    /// Founds the cluster, or raises its version to the highest that every node works with.
    pub(super) fn update_identity(&mut self) {
        let highest = self.image.nodes().map(|node| node.cluster_versions.1);
        let format_version = highest.min().expect("a cluster has a node");
        let id = match self.image.cluster_id() {
            "" => new_cluster_id(self.random),
            id if format_version > self.image.format_version() => id.to_owned(),
            _ => return,
        };
        self.write(Record::Cluster(ClusterIdentity { id, format_version }));
    }

    pub(super) fn status(&self, id: NodeId, incarnation: u64) -> Result<NodeStatus, Refusal> {
        match self.image.node(id) {
            Some(node) if node.incarnation == incarnation => Ok(node.status),
            _ => Err(Reason::StaleIncarnation.because(format!(
                "start {incarnation} of node {id} is not the one that is registered"
            ))),
        }
    }

    fn set_status(&mut self, id: NodeId, status: NodeStatus) {
        let node = self.image.node(id).expect("its status was read").clone();
        self.write(Record::Node(Node { status, ..node }));
    }
}

/// Reads as 16 bytes in URL-safe base64, as Kafka's do. The last character holds only two bits.
fn new_cluster_id(random: &mut Rng) -> String {
    let mut id: String = (0..21).map(|_| random.alphanumeric()).collect();
    id.push(['A', 'Q', 'g', 'w'][random.usize(..4)]);
    id
}
