//! `verify --grow`: the steps that take a cluster from one node to four and back to three, and the
//! shape that it must settle into after each. Pure.

use ringwake::client::{ClusterStatus, Duty, Liveness};
use serde::Serialize;

use super::health::expected_voters;

/// At the most, at any time.
pub const NODES: u16 = 4;
pub const REPLICAS: u16 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    Join,
    /// The run's topics go to [`REPLICAS`].
    Replicate,
    /// A node is killed for good, another joins, and the dead one is decommissioned.
    Replace,
    Decommission,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub change: Change,
    /// The node that joins, dies or leaves. Ids count from 1, in order of joining.
    pub node: Option<i32>,
}

pub fn steps(seed: u64) -> [Step; 6] {
    let mut random = fastrand::Rng::with_seed(seed);
    let dead = random.i32(1..=4);
    // Any of the four that are left, the replacement among them.
    let leaving = (dead + random.i32(..).rem_euclid(4)) % 5 + 1;
    [
        (Change::Join, Some(2)),
        (Change::Join, Some(3)),
        (Change::Replicate, None),
        (Change::Join, Some(4)),
        (Change::Replace, Some(dead)),
        (Change::Decommission, Some(leaving)),
    ]
    .map(|(change, node)| Step { change, node })
}

/// What one node holds, over all topics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Share {
    pub node: i32,
    pub replicas: usize,
    pub leaders: usize,
}

/// The nodes' shares if the cluster is at rest with these members, or else what is amiss.
pub fn settled(status: &ClusterStatus, members: &[i32]) -> Result<Vec<Share>, String> {
    let ids: Vec<i32> = status.nodes.iter().map(|node| node.id).collect();
    if ids != members {
        return Err(format!("the nodes are {ids:?}, and should be {members:?}"));
    }
    let is_absent = |liveness, duty| liveness != Liveness::Up || duty != Duty::Regular;
    if let Some(node) = (status.nodes.iter()).find(|it| is_absent(it.liveness, it.duty)) {
        return Err(format!("node {} is not in service", node.id));
    }
    let voters = status.nodes.iter().filter(|node| node.is_voter).count();
    if status.controller.is_none() || voters != expected_voters(members.len()) {
        return Err(format!("{voters} of {} nodes may vote", members.len()));
    }
    for (count, state) in [
        (status.offline_partitions, "without a leader"),
        (status.moving_partitions, "moving"),
        (status.under_replicated_partitions, "under-replicated"),
        (status.ailing_replicas.len(), "ailing"),
    ] {
        if count > 0 {
            return Err(format!("{count} partitions are {state}"));
        }
    }
    let shares = status.nodes.iter().map(|node| Share {
        node: node.id,
        replicas: node.replicas,
        leaders: node.leaders,
    });
    let shares: Vec<Share> = shares.collect();
    unevenness(&shares).map_or(Ok(shares), Err)
}

fn unevenness(shares: &[Share]) -> Option<String> {
    let uneven = |what: &str, count: fn(&Share) -> usize| {
        let counts: Vec<usize> = shares.iter().map(count).collect();
        let spread = counts.iter().max()? - counts.iter().min()?;
        (spread > 1).then(|| format!("the nodes have {counts:?} {what}, which is not even"))
    };
    uneven("replicas", |it| it.replicas).or_else(|| uneven("leaders", |it| it.leaders))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn any_node_may_die_and_any_other_may_leave() {
        let victims = |seed| steps(seed).map(|step| step.node.unwrap_or(0));
        let pairs: BTreeSet<_> = (0..200).map(victims).map(|it| (it[4], it[5])).collect();
        let all = (1..=4).flat_map(|dead| (1..=5).map(move |leaving| (dead, leaving)));
        assert_eq!(
            pairs,
            all.filter(|(dead, leaving)| dead != leaving).collect()
        );
    }

    #[test]
    fn shares_are_even_if_no_two_nodes_differ_by_more_than_one() {
        let verdict = |counts: [(usize, usize); 3]| {
            let share = |(replicas, leaders)| Share {
                node: 0,
                replicas,
                leaders,
            };
            unevenness(&counts.map(share))
        };
        assert_eq!(verdict([(4, 1), (5, 2), (5, 2)]), None);
        assert!(
            verdict([(4, 2), (5, 2), (6, 2)])
                .unwrap()
                .contains("replicas")
        );
        assert!(
            verdict([(5, 1), (5, 2), (5, 3)])
                .unwrap()
                .contains("leaders")
        );
    }
}
