//! The cluster as its metadata shows it: whether it is whole, and what has moved.

use std::time::{Duration, Instant};

use ringwake::client::PartitionDescription;
use tokio::time::{sleep, timeout};

use super::state::{State, TOPIC};
use crate::error::Error;
use crate::units;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Partition {
    name: String,
    leader: Option<i32>,
    leader_epoch: Option<i32>,
    /// Replicas that are not in sync.
    behind: Vec<i32>,
}

impl Partition {
    fn new(topic: &str, index: usize, partition: &PartitionDescription) -> Self {
        let is_behind = |node: &i32| !partition.in_sync_replicas.contains(node);
        Self {
            name: match topic {
                TOPIC => format!("partition {index}"),
                _ => format!("partition {index} of {topic}"),
            },
            leader: partition.leader,
            leader_epoch: partition.leader_epoch,
            behind: partition
                .replicas
                .iter()
                .copied()
                .filter(is_behind)
                .collect(),
        }
    }
}

/// What one node believes. Nodes are asked in turn.
#[derive(Clone)]
pub struct Snapshot {
    pub controller: i32,
    controller_epoch: i32,
    voters: usize,
    live_nodes: usize,
    partitions: Vec<Partition>,
}

impl Snapshot {
    pub async fn take(state: &State) -> Result<Self, Error> {
        let admin = state.client.admin();
        let asking = async {
            let quorum = admin.describe_quorum().await?;
            let live_nodes = admin.describe_cluster().await?.brokers.len();
            let mut topics = Vec::new();
            for (name, _) in state.topics() {
                topics.push(admin.describe_topic(name).await?);
            }
            // The coordinators' topics appear later, so they go last and shift no other.
            if state.bank.is_some() {
                let all = admin.list_topics().await?;
                topics.extend(all.into_iter().filter(|topic| topic.is_internal));
            }
            let partitions = topics.iter().flat_map(|topic| {
                let partitions = topic.partitions.iter().enumerate();
                partitions.map(|(index, partition)| Partition::new(&topic.name, index, partition))
            });
            Ok(Self {
                controller: quorum.leader,
                controller_epoch: quorum.epoch,
                voters: quorum.voters.len(),
                live_nodes,
                partitions: partitions.collect(),
            })
        };
        asking.await.map_err(Error::client("describe the cluster"))
    }

    /// The first thing that keeps the cluster from being whole.
    fn shortfall(&self, nodes: usize) -> Option<String> {
        if self.voters < expected_voters(nodes) {
            return Some(format!("{} of {nodes} nodes may vote", self.voters));
        }
        if self.live_nodes < nodes {
            return Some(format!("{} of {nodes} nodes are live", self.live_nodes));
        }
        self.partitions.iter().find_map(|partition| {
            let name = &partition.name;
            match (partition.leader, partition.behind.first()) {
                (None, _) => Some(format!("{name} has no leader")),
                (_, Some(node)) => Some(format!("node {node} is out of sync in {name}")),
                _ => None,
            }
        })
    }

    /// Takes in a later snapshot, and lists the failovers between the two. A node that is behind
    /// the others shows none.
    pub fn advance(&mut self, later: Self) -> Vec<String> {
        let name = |node: Option<i32>| node.map_or("nobody".into(), |node| format!("node {node}"));
        let mut failovers = Vec::new();
        if later.controller_epoch > self.controller_epoch {
            let (from, to) = (self.controller, later.controller);
            failovers.push(format!("the controller went from node {from} to node {to}"));
            (self.controller, self.controller_epoch) = (later.controller, later.controller_epoch);
        }
        for (known, now) in self.partitions.iter_mut().zip(later.partitions) {
            if now.leader_epoch < known.leader_epoch {
                continue;
            }
            if now.leader_epoch > known.leader_epoch {
                let (from, to) = (name(known.leader), name(now.leader));
                failovers.push(format!("{} went from {from} to {to}", now.name));
            }
            for node in now
                .behind
                .iter()
                .filter(|node| !known.behind.contains(node))
            {
                failovers.push(format!("node {node} fell out of sync in {}", now.name));
            }
            *known = now;
        }
        failovers
    }
}

/// The controller keeps an odd number. Five are asked for by founding a cluster with that many.
pub fn expected_voters(nodes: usize) -> usize {
    match nodes {
        ..3 => 1,
        3 | 4 => 3,
        _ => 5,
    }
}

/// Waits until every node is live, the controller has its voters, and every replica is in sync.
pub async fn await_whole(state: &State) -> Result<Snapshot, Error> {
    let nodes = usize::from(state.plan.nodes);
    // One node's word is not enough: it may not have heard of the fault yet.
    let mut confirmations = 0;
    await_that(state, async || {
        let snapshot = Snapshot::take(state)
            .await
            .map_err(|error| error.to_string());
        let whole = snapshot.and_then(|it| it.shortfall(nodes).map_or(Ok(it), Err));
        confirmations = if whole.is_ok() { confirmations + 1 } else { 0 };
        match whole {
            Ok(_) if confirmations <= nodes => Err("not all nodes agree".into()),
            whole => whole,
        }
    })
    .await
}

/// Asks until there is an answer instead of an obstacle.
pub async fn await_that<T>(
    state: &State,
    mut ask: impl AsyncFnMut() -> Result<T, String>,
) -> Result<T, Error> {
    let mut obstacle = "no node answers".to_owned();
    let waiting = async {
        loop {
            match ask().await {
                Ok(answer) => return answer,
                Err(latest) => obstacle = latest,
            }
            sleep(POLL_INTERVAL).await;
        }
    };
    let waited = timeout(state.plan.timeout, waiting).await;
    waited.map_err(|_| not_recovered(state, obstacle))
}

/// Waits until every record sent so far has its outcome.
pub async fn await_deliveries(state: &State) -> Result<(), Error> {
    let now = Instant::now();
    while !state.is_settled_until(now) && !state.trouble.is_requested() {
        if now.elapsed() > state.plan.timeout {
            return Err(not_recovered(state, "records are not acknowledged"));
        }
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

pub fn not_recovered(state: &State, obstacle: impl Into<String>) -> Error {
    Error::NotRecovered {
        waited: units::span(state.plan.timeout.as_secs_f64()),
        obstacle: obstacle.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn snapshot(leader: i32, leader_epoch: i32, behind: &[i32]) -> Snapshot {
        Snapshot {
            controller: 1,
            voters: 3,
            controller_epoch: 1,
            live_nodes: 3,
            partitions: vec![Partition {
                name: "partition 0".into(),
                leader: Some(leader),
                leader_epoch: Some(leader_epoch),
                behind: behind.to_vec(),
            }],
        }
    }

    #[test]
    fn a_cluster_is_whole_only_with_every_node_live_and_in_sync() {
        assert_eq!(snapshot(1, 0, &[]).shortfall(3), None);
        assert!(snapshot(1, 0, &[]).shortfall(4).is_some());
        assert!(snapshot(1, 0, &[2]).shortfall(3).is_some());
    }

    #[test]
    fn a_new_leader_is_one_failover_though_a_node_is_slow_to_hear_of_it() {
        let mut known = snapshot(1, 0, &[]);
        let failovers = known.advance(snapshot(2, 1, &[]));
        assert_eq!(failovers, ["partition 0 went from node 1 to node 2"]);
        assert!(known.advance(snapshot(1, 0, &[])).is_empty());
        assert!(known.advance(snapshot(2, 1, &[])).is_empty());
    }

    #[test]
    fn a_leader_that_left_and_returned_between_two_looks_is_noticed() {
        assert_eq!(snapshot(1, 0, &[]).advance(snapshot(1, 2, &[])).len(), 1);
    }

    #[test]
    fn falling_out_of_sync_is_a_failover_and_catching_up_is_not() {
        let mut known = snapshot(1, 0, &[]);
        let failovers = known.advance(snapshot(1, 0, &[3]));
        assert_eq!(failovers, ["node 3 fell out of sync in partition 0"]);
        assert!(known.advance(snapshot(1, 0, &[3])).is_empty());
        assert!(known.advance(snapshot(1, 0, &[])).is_empty());
    }

    #[test]
    fn an_election_of_the_controller_is_a_failover() {
        let mut later = snapshot(1, 0, &[]);
        (later.controller, later.controller_epoch) = (3, 2);
        let failovers = snapshot(1, 0, &[]).advance(later);
        assert_eq!(failovers, ["the controller went from node 1 to node 3"]);
    }
}
