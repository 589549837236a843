//! The figures that take a shard the same few microseconds to copy, however much it holds.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::{Span, Traffic};
use crate::broker::shard::Shard;
use crate::protocol::{ApiKey, NodeId};
use crate::runtime::memory::Budget;
use crate::runtime::{self, Histogram};
use crate::storage::DiskActivity;

/// Those of one shard, or of several together. Totals are since the node's start.
#[derive(Debug, Default)]
pub struct Counts {
    pub node: NodeId,
    pub started_ms: i64,
    pub shards: Vec<ShardLoad>,
    /// None is empty.
    pub times: BTreeMap<(ApiKey, Span), Histogram>,
    pub errors: BTreeMap<(ApiKey, &'static str), u64>,
    pub traffic: Traffic,
    pub replicated_bytes: u64,
    pub throttled_requests: u64,
    pub refused_logins: u64,
    pub memory_limit_bytes: usize,
    pub pools: BTreeMap<&'static str, Pool>,
    /// By data directory.
    pub disks: BTreeMap<PathBuf, DiskActivity>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ShardLoad {
    pub busy: Duration,
    pub requests: u64,
    pub connections: usize,
    pub replicas: usize,
}

/// The memory that is set aside for one purpose.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pool {
    pub used_bytes: usize,
    pub limit_bytes: usize,
}

impl From<&Budget> for Pool {
    fn from(budget: &Budget) -> Self {
        Self {
            used_bytes: budget.used(),
            limit_bytes: budget.limit(),
        }
    }
}

impl Counts {
    pub(super) fn of(shard: &Shard) -> Self {
        let (recorder, memory) = (&shard.metrics, &shard.memory);
        let mut times = BTreeMap::new();
        recorder.add_times_to(&mut times);
        let answered = times.iter().filter(|((_, span), _)| *span == Span::Whole);
        let load = ShardLoad {
            busy: runtime::busy_time(),
            requests: answered.map(|(_, times)| times.count()).sum(),
            connections: recorder.connections.get(),
            replicas: shard.replicas.count(),
        };
        let coordinators = Pool {
            used_bytes: shard.coordinators.memory_bytes(),
            limit_bytes: memory.max_coordinator_bytes,
        };
        let disks = shard.stores.iter();
        Self {
            node: shard.cluster.node_id(),
            started_ms: recorder.started_ms,
            shards: vec![load],
            times,
            errors: recorder.errors.borrow().clone(),
            traffic: *recorder.traffic.borrow(),
            replicated_bytes: recorder.replicated_bytes.get(),
            throttled_requests: recorder.throttled_requests.get(),
            refused_logins: recorder.refused_logins.get(),
            memory_limit_bytes: memory.limit_bytes,
            pools: BTreeMap::from([
                ("cache", shard.stores.cache_budget().into()),
                ("coordinators", coordinators),
                ("replies", Pool::from(&*memory.replies)),
                ("requests", Pool::from(&*memory.requests)),
                ("sessions", Pool::from(&*memory.sessions)),
            ]),
            disks: (disks.map(|it| (it.layout().root().to_owned(), it.activity()))).collect(),
        }
    }

    /// Takes in those of the next shard.
    pub(super) fn and(mut self, other: Self) -> Self {
        self.shards.extend(other.shards);
        for (key, times) in &other.times {
            *self.times.entry(*key).or_default() += times;
        }
        for (key, count) in other.errors {
            *self.errors.entry(key).or_default() += count;
        }
        self.traffic += other.traffic;
        self.replicated_bytes += other.replicated_bytes;
        self.throttled_requests += other.throttled_requests;
        self.refused_logins += other.refused_logins;
        self.memory_limit_bytes += other.memory_limit_bytes;
        for (purpose, more) in other.pools {
            let pool = self.pools.entry(purpose).or_default();
            pool.used_bytes += more.used_bytes;
            pool.limit_bytes += more.limit_bytes;
        }
        for (root, activity) in other.disks {
            *self.disks.entry(root).or_default() += &activity;
        }
        self
    }
}
