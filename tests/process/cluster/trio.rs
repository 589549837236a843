//! Three brokers that know each other, and waits for the states that tests begin from.

use std::fs;
use std::ops::{Index, IndexMut};
use std::path::PathBuf;

use ringwake::internals::protocol::messages::metadata::MetadataResponsePartition;
use tempfile::TempDir;

use super::wire;
use crate::harness::{Broker, Port, eventually, scratch_directory};

pub const IDS: [i32; 3] = [1, 2, 3];

/// Indexed by node id.
pub struct Trio {
    nodes: [Broker; 3],
    peer_ports: [Port; 3],
    directory: TempDir,
}

impl Trio {
    pub fn start() -> Self {
        let mut trio = Self::stopped();
        trio.heal();
        trio
    }

    pub fn stopped() -> Self {
        let mut trio = Self {
            nodes: IDS.map(|_| Broker::stopped(&[])),
            peer_ports: IDS.map(|_| Port::claim()),
            directory: scratch_directory(),
        };
        fs::write(trio.secret_file(), "correct horse battery\n").unwrap();
        for id in IDS {
            trio[id].flags = trio.flags_of(id);
        }
        trio
    }

    pub fn flags_of(&self, id: i32) -> Vec<String> {
        let voters = IDS.map(|id| format!("{id}@{}", self.peer_address(id)));
        vec![
            format!("--node-id={id}"),
            format!("--peer-listen={}", self.peer_address(id)),
            format!("--voters={}", voters.join(",")),
            format!("--cluster-secret-file={}", self.secret_file().display()),
            "--set=log.journal.bytes=4194304".to_owned(),
            // Tests run side by side, and a node that is starved of CPU must not look dead.
            "--set=broker.session.timeout.ms=10000".to_owned(),
            // Leaders move only when a test moves them.
            "--set=auto.leader.rebalance.enable=false".to_owned(),
            "--set=balancer.enable=false".to_owned(),
        ]
    }

    pub fn secret_file(&self) -> PathBuf {
        self.directory.path().join("cluster.secret")
    }

    pub fn peer_address(&self, id: i32) -> String {
        self.peer_ports[id as usize - 1].address()
    }

    pub fn bootstrap(&self) -> String {
        IDS.map(|id| self[id].address()).join(",")
    }

    /// Starts the nodes that are down, and waits until each sees all of them up and in sync.
    pub fn heal(&mut self) {
        for node in &mut self.nodes {
            if !node.is_running() {
                node.spawn();
            }
        }
        self.nodes.iter_mut().for_each(Broker::wait_until_serving);
        let is_whole = |node| {
            let view = wire::metadata(node);
            let mut partitions = view.topics.iter().flat_map(|topic| &topic.partitions);
            view.brokers.len() == IDS.len()
                && partitions.all(|partition| {
                    partition.leader_id.0 > 0
                        && partition.isr_nodes.len() == partition.replica_nodes.len()
                })
        };
        eventually("every replica to be in sync", || {
            self.nodes.iter().all(is_whole).then_some(())
        });
    }

    /// Partition 0 of the only topic, as node `viewer` sees it.
    pub fn partition(&self, viewer: i32) -> MetadataResponsePartition {
        eventually("the topic to be known", || {
            let topic = wire::metadata(&self[viewer]).topics.pop()?;
            topic.partitions.into_iter().next()
        })
    }

    /// The partition's leader, then its followers.
    pub fn replicas(&self) -> Vec<i32> {
        let partition = self.partition(1);
        let mut replicas: Vec<_> = partition.replica_nodes.iter().map(|node| node.0).collect();
        replicas.sort_by_key(|id| *id != partition.leader_id.0);
        replicas
    }
}

pub fn all_but(id: i32) -> Vec<i32> {
    IDS.into_iter().filter(|other| *other != id).collect()
}

impl Index<i32> for Trio {
    type Output = Broker;

    fn index(&self, id: i32) -> &Broker {
        &self.nodes[id as usize - 1]
    }
}

impl IndexMut<i32> for Trio {
    fn index_mut(&mut self, id: i32) -> &mut Broker {
        &mut self.nodes[id as usize - 1]
    }
}
