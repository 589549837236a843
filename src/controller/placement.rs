//! Chooses the nodes and shard slots of new partitions.
//!
//! A replica goes first to a rack that its partition has least of, then to the node with the
//! fewest of the topic's replicas of that kind, then to the one with the fewest overall. Leaders
//! and followers are counted apart. The choice depends on the image alone.

use std::collections::BTreeMap;

use crate::metadata::{
    Image, Load, NodeStatus, PartitionState, Record, Replica, SlotCounters, Topic,
};
use crate::protocol::{LeaderEpoch, NodeId};

struct Candidate<'a> {
    id: NodeId,
    rack: Option<&'a str>,
    in_topic: Load,
    elsewhere: Load,
}

/// The nodes of `count` more partitions of `topic`, each with its preferred leader first.
/// There is no placement with fewer nodes than `replicas`, or with none that is active.
pub fn spread(
    image: &Image,
    topic: Option<&Topic>,
    count: usize,
    replicas: usize,
) -> Option<Vec<Vec<NodeId>>> {
    let mut candidates = candidates(image, topic, replicas);
    if candidates.len() < replicas || !candidates.iter().any(|it| image.is_active(it.id)) {
        return None;
    }
    let placed = (0..count).map(|_| place(&mut candidates, replicas));
    Some(placed.collect())
}

/// The active nodes, and as many others as it takes to make `replicas`. If any others are needed,
/// every partition is on every candidate, so each has an active replica.
fn candidates<'a>(image: &'a Image, topic: Option<&Topic>, replicas: usize) -> Vec<Candidate<'a>> {
    let mut loads = BTreeMap::<NodeId, Load>::new();
    for partition in topic.into_iter().flat_map(|topic| &topic.partitions) {
        for (position, replica) in partition.replicas.iter().enumerate() {
            let load = loads.entry(replica.node).or_default();
            match position {
                0 => load.leaders += 1,
                _ => load.followers += 1,
            }
        }
    }
    let (mut nodes, mut away): (Vec<_>, Vec<_>) = image
        .nodes()
        .partition(|it| it.status == NodeStatus::Active);
    away.sort_by_key(|node| {
        let load = image.load(node.id);
        load.leaders + load.followers
    });
    away.truncate(replicas.saturating_sub(nodes.len()));
    nodes.extend(away);
    nodes
        .into_iter()
        .map(|node| {
            let in_topic = loads.get(&node.id).copied().unwrap_or_default();
            let overall = image.load(node.id);
            Candidate {
                id: node.id,
                rack: node.rack.as_deref(),
                in_topic,
                elsewhere: Load {
                    leaders: overall.leaders - in_topic.leaders,
                    followers: overall.followers - in_topic.followers,
                },
            }
        })
        .collect()
}

fn place(nodes: &mut [Candidate<'_>], replicas: usize) -> Vec<NodeId> {
    let count = nodes.len();
    let leader = (0..count)
        .min_by_key(|&at| (nodes[at].in_topic.leaders, nodes[at].elsewhere.leaders))
        .expect("there is a candidate");
    // Followers are tried and listed from one node further on with each partition that the
    // leader gets. So when it fails, its partitions do not all fall to one successor.
    let turn = (nodes[leader].in_topic.leaders + nodes[leader].elsewhere.leaders) as usize;
    let others = (0..count - 1).map(|step| (leader + 1 + (turn + step) % (count - 1)) % count);
    nodes[leader].in_topic.leaders += 1;

    let mut chosen = vec![leader];
    while chosen.len() < replicas {
        let in_rack = |rack| chosen.iter().filter(|&&at| nodes[at].rack == rack).count();
        let follower = others
            .clone()
            .filter(|at| !chosen.contains(at))
            .min_by_key(|&at| {
                let node = &nodes[at];
                let rack_mates = node.rack.map_or(0, |rack| in_rack(Some(rack)));
                let (here, elsewhere) = (node.in_topic.followers, node.elsewhere.followers);
                (rack_mates, here, elsewhere)
            })
            .expect("there are as many candidates as replicas");
        nodes[follower].in_topic.followers += 1;
        chosen.push(follower);
    }
    let followers = others.filter(|at| chosen.contains(at));
    let in_order = [leader].into_iter().chain(followers);
    in_order.map(|at| nodes[at].id).collect()
}

/// The first state of partitions on these nodes, and the records of the slots that they took.
pub fn seat(image: &Image, assignments: &[Vec<NodeId>]) -> (Vec<PartitionState>, Vec<Record>) {
    let mut counters = BTreeMap::<NodeId, SlotCounters>::new();
    let mut take_slot = |(position, &node): (usize, &NodeId)| {
        let counters = counters.entry(node).or_insert_with(|| image.slots(node));
        let next = match position {
            0 => &mut counters.leaders,
            _ => &mut counters.followers,
        };
        let slot = std::mem::replace(next, next.wrapping_add(1));
        Replica { node, slot }
    };
    let partitions = assignments.iter().map(|nodes| {
        let isr: Vec<_> = (nodes.iter().copied())
            .filter(|&node| image.is_active(node))
            .collect();
        PartitionState {
            replicas: nodes.iter().enumerate().map(&mut take_slot).collect(),
            leader: isr.first().copied(),
            leader_epoch: LeaderEpoch(0),
            isr,
            ..PartitionState::default()
        }
    });
    let partitions = partitions.collect();
    let records = counters.into_iter().map(Record::Slots).collect();
    (partitions, records)
}
