//! Which CPUs share a physical core or a NUMA node, and so which of them shards should take.

use super::{CpuList, Root};

/// From this many physical cores on, their second threads are left to the kernel's network and
/// disk work. A smaller host needs every thread for shards.
const MANY_CORES: usize = 8;

/// Of some of a machine's CPUs, in the order in which shards should take them: one of each core
/// before a second of any, and within that one NUMA node after another.
pub struct Topology(Vec<Cpu>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Cpu {
    /// How many of the CPUs are on its core and have a lower id.
    thread: usize,
    node: usize,
    id: usize,
}

impl Topology {
    /// Where /sys says nothing, each CPU counts as a core of node 0.
    pub fn read(root: &Root, cpus: &CpuList) -> Self {
        let list = |path: String| root.read(path)?.parse::<CpuList>().ok();
        let names = root.list("/sys/devices/system/node");
        let nodes = names.iter().filter_map(|name| {
            let node: usize = name.strip_prefix("node")?.parse().ok()?;
            Some((
                node,
                list(format!("/sys/devices/system/node/{name}/cpulist"))?,
            ))
        });
        let nodes: Vec<_> = nodes.collect();
        let describe = |&id: &usize| {
            let path = format!("/sys/devices/system/cpu/cpu{id}/topology/thread_siblings_list");
            let siblings = list(path).unwrap_or_default();
            let is_earlier = |&&other: &&usize| other < id && cpus.contains(other);
            let node = nodes.iter().find(|(_, members)| members.contains(id));
            Cpu {
                thread: siblings.ids().iter().filter(is_earlier).count(),
                node: node.map_or(0, |(node, _)| *node),
                id,
            }
        };
        let mut ranked: Vec<_> = cpus.ids().iter().map(describe).collect();
        ranked.sort();
        Self(ranked)
    }

    pub fn ranked(&self) -> Vec<usize> {
        self.0.iter().map(|cpu| cpu.id).collect()
    }

    pub fn node_of(&self, id: usize) -> usize {
        let cpu = self.0.iter().find(|cpu| cpu.id == id);
        cpu.map_or(0, |cpu| cpu.node)
    }

    pub fn cores(&self) -> usize {
        self.0.iter().filter(|cpu| cpu.thread == 0).count()
    }

    pub fn nodes(&self) -> usize {
        let first_threads = &self.0[..self.cores()];
        first_threads.chunk_by(|a, b| a.node == b.node).count()
    }

    pub fn default_shards(&self) -> usize {
        match self.cores() {
            cores if cores >= MANY_CORES => cores,
            _ => self.0.len().max(1),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Neighbouring CPUs are the two threads of a core, and cores alternate between two nodes.
    fn topology(allowed: &str) -> Topology {
        let directory = tempfile::tempdir().unwrap();
        let write = |path: String, cpus: CpuList| {
            let path = directory.path().join("sys/devices/system").join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, cpus.to_string()).unwrap();
        };
        for cpu in 0..16 {
            let path = format!("cpu/cpu{cpu}/topology/thread_siblings_list");
            write(path, [cpu & !1, cpu | 1].into_iter().collect());
        }
        for node in 0..2 {
            let members = (0..16).filter(|cpu| cpu / 2 % 2 == node);
            write(format!("node/node{node}/cpulist"), members.collect());
        }
        fs::create_dir(directory.path().join("proc")).unwrap();
        let root = Root::at(directory.path()).unwrap();
        Topology::read(&root, &allowed.parse().unwrap())
    }

    #[test]
    fn many_cores_get_a_shard_each_node_by_node() {
        let topology = topology("0-15");
        assert_eq!((topology.default_shards(), topology.nodes()), (8, 2));
        assert_eq!(topology.ranked()[..9], [0, 4, 8, 12, 2, 6, 10, 14, 1]);
        assert_eq!([1, 2, 4].map(|cpu| topology.node_of(cpu)), [0, 1, 0]);
    }

    #[test]
    fn few_cores_get_a_shard_on_every_thread() {
        let topology = topology("0-3");
        assert_eq!(topology.default_shards(), 4);
        assert_eq!(topology.ranked(), [0, 2, 1, 3]);
    }

    #[test]
    fn a_thread_whose_sibling_is_not_allowed_counts_as_a_core() {
        assert_eq!(topology("1,4,5").ranked(), [1, 4, 5]);
        assert_eq!(topology("1,4,5").cores(), 2);
    }

    #[test]
    fn cpus_that_sys_does_not_describe_count_as_cores() {
        assert_eq!(topology("100-109").default_shards(), 10);
    }
}
