//! Registering nodes, and founding the cluster with the first.

use fastrand::Rng;

use super::Draft;
use crate::controller::{Outcome, Reason, Registration, Verdict};
use crate::metadata::{ClusterIdentity, Node, NodeStatus, Record, quoted};

/// The format version of a cluster that this release founds.
const FORMAT_VERSION: u16 = 1;

impl Draft<'_> {
    pub(super) fn register_node(
        &mut self,
        registration: &Registration,
        directory_id: u64,
        cluster_id: Option<&str>,
    ) -> Verdict {
        let id = registration.node;
        if id.0 < 0 || registration.shards == 0 {
            let message = "a node needs an id of 0 or more, and at least one shard";
            return Err(Reason::InvalidRequest.because(message));
        }
        if let Some(claimed) = cluster_id.filter(|&claimed| claimed != self.image.cluster_id()) {
            return Err(Reason::WrongCluster.because(format!(
                "node {id}'s data directory belongs to cluster {}, but the controller's is {}",
                quoted(claimed),
                quoted(self.image.cluster_id())
            )));
        }
        let earlier = self.image.node(id);
        if earlier.is_some_and(|earlier| earlier.directory_id != directory_id) {
            let message = format!("node {id} is registered with another data directory");
            return Err(Reason::NodeIdTaken.because(message));
        }
        let incarnation = earlier.map_or(1, |earlier| earlier.incarnation + 1);

        if self.image.cluster_id().is_empty() {
            let id = new_cluster_id(self.random);
            let format_version = FORMAT_VERSION;
            self.write(Record::Cluster(ClusterIdentity { id, format_version }));
        }
        self.write(Record::Node(Node {
            id,
            directory_id,
            incarnation,
            host: registration.host.clone(),
            port: registration.port,
            peer_address: registration.peer_address.clone(),
            rack: registration.rack.clone(),
            shards: registration.shards,
            status: NodeStatus::Active,
        }));
        // Others may have seen batches that the node lost when it stopped, so it must not write
        // different ones at the same offsets in the same epoch.
        if incarnation > 1 {
            self.write(Record::LeadershipRenewed(id));
        }
        Ok(Outcome::Registered { incarnation })
    }
}

/// Reads as 16 bytes in URL-safe base64, as Kafka's do. The last character holds only two bits.
fn new_cluster_id(random: &mut Rng) -> String {
    let mut id: String = (0..21).map(|_| random.alphanumeric()).collect();
    id.push(['A', 'Q', 'g', 'w'][random.usize(..4)]);
    id
}
