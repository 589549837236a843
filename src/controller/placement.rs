//! Chooses the nodes and shard slots of new partitions and replicas.
//!
//! A replica goes first to a rack that its partition has least of, then to the node with the
//! fewest of the topic's replicas of that kind, then to the one with the fewest overall. Leaders
//! and followers are counted apart. The choice depends on the image alone.

use std::collections::BTreeMap;

use crate::metadata::{Duty, Image, Load, PartitionState, Record, Replica, SlotCounters, Topic};
use crate::protocol::{LeaderEpoch, NodeId};

struct Candidate<'a> {
    id: NodeId,
    rack: Option<&'a str>,
    in_topic: Load,
    elsewhere: Load,
}

/// The nodes of `count` more partitions of `topic`, each with its preferred leader first.
/// There is no placement with fewer staying nodes than `replicas`, or with none that is active.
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

/// The active nodes on regular duty, and as many others as it takes to make `replicas`. If any
/// others are needed, every partition is on every candidate, so each has an active replica.
/// A leaving node is never one: that replica would have nowhere to go.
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
        .staying_nodes()
        .partition(|it| image.is_active(it.id) && image.duty(it.id) == Duty::Regular);
    away.sort_by_key(|node| {
        let load = image.load(node.id);
        (reluctance(image, node.id), load.leaders + load.followers)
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

/// Orders nodes by how unfit they are for a new replica.
fn reluctance(image: &Image, node: NodeId) -> impl Ord + use<> {
    (
        !image.is_active(node),
        image.duty(node) == Duty::Maintenance,
    )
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

/// The first state of partitions on these nodes.
pub fn seat(
    image: &Image,
    assignments: &[Vec<NodeId>],
    is_pinned: bool,
    slots: &mut Slots,
) -> Vec<PartitionState> {
    let partitions = assignments.iter().map(|nodes| {
        let isr: Vec<_> = (nodes.iter().copied())
            .filter(|&node| image.is_active(node))
            .collect();
        let take_slot = |(position, &node)| slots.take(image, node, position);
        PartitionState {
            replicas: nodes.iter().enumerate().map(take_slot).collect(),
            leader: (isr.iter().copied()).min_by_key(|&node| image.duty(node) != Duty::Regular),
            leader_epoch: LeaderEpoch(0),
            isr,
            is_pinned,
            ..PartitionState::default()
        }
    });
    partitions.collect()
}

/// The counters of the nodes whose slots have been taken, until they are written.
#[derive(Default)]
pub struct Slots(BTreeMap<NodeId, SlotCounters>);

impl Slots {
    /// A new replica, which is to be at `position` among its partition's.
    pub fn take(&mut self, image: &Image, node: NodeId, position: usize) -> Replica {
        let counters = self.0.entry(node).or_insert_with(|| image.slots(node));
        let next = match position {
            0 => &mut counters.leaders,
            _ => &mut counters.followers,
        };
        let slot = std::mem::replace(next, next.wrapping_add(1));
        Replica { node, slot }
    }

    pub fn into_records(self) -> impl Iterator<Item = Record> {
        self.0.into_iter().map(Record::Slots)
    }
}

/// Adds replicas to partitions that exist, or takes some away, and counts what it has chosen.
pub struct Resizer<'a> {
    image: &'a Image,
    /// The nodes that are not leaving.
    nodes: BTreeMap<NodeId, Holder<'a>>,
}

struct Holder<'a> {
    rack: Option<&'a str>,
    /// Replicas of the topic, and replicas in all.
    held: (i64, i64),
}

impl<'a> Resizer<'a> {
    pub fn new(image: &'a Image, topic: Option<&Topic>) -> Self {
        let holders = image.staying_nodes().map(|node| {
            let (rack, load) = (node.rack.as_deref(), image.load(node.id));
            let held = (0, i64::from(load.leaders + load.followers));
            (node.id, Holder { rack, held })
        });
        let mut nodes: BTreeMap<_, _> = holders.collect();
        let partitions = topic.into_iter().flat_map(|topic| &topic.partitions);
        for node in partitions.flat_map(PartitionState::destination) {
            nodes.entry(node).and_modify(|it| it.held.0 += 1);
        }
        Self { image, nodes }
    }

    /// The partition's nodes when it has `count` replicas, none of them on a node that is leaving.
    /// There must be that many others.
    pub fn resize(&mut self, state: &PartitionState, count: usize) -> Vec<NodeId> {
        let staying = state.destination().filter(|it| self.nodes.contains_key(it));
        let mut chosen: Vec<_> = staying.collect();
        while chosen.len() > count {
            let is_behind = |node| !state.isr.contains(node) && !state.eligible.contains(node);
            let spare = (0..chosen.len()).max_by_key(|&at| {
                let (node, holder) = (&chosen[at], &self.nodes[&chosen[at]]);
                (
                    is_behind(node),
                    at > 0,
                    self.in_rack(holder, &chosen),
                    holder.held,
                )
            });
            let spare = spare.expect("there is a replica");
            self.count(chosen.remove(spare), -1);
        }
        while chosen.len() < count {
            chosen.push(self.add_to(&chosen));
        }
        chosen
    }

    /// The node for one more replica of a partition that is on `chosen`.
    pub fn add_to(&mut self, chosen: &[NodeId]) -> NodeId {
        let free = self.nodes.iter().filter(|(node, _)| !chosen.contains(node));
        let best = free.min_by_key(|&(&node, holder)| {
            (
                reluctance(self.image, node),
                self.in_rack(holder, chosen),
                holder.held,
            )
        });
        let node = *best.expect("there are enough nodes").0;
        self.count(node, 1);
        node
    }

    fn in_rack(&self, holder: &Holder<'_>, chosen: &[NodeId]) -> usize {
        let is_mate =
            |node: &&NodeId| holder.rack.is_some() && self.nodes[*node].rack == holder.rack;
        chosen.iter().filter(is_mate).count()
    }

    fn count(&mut self, node: NodeId, change: i64) {
        let held = &mut self.nodes.get_mut(&node).expect("it was chosen").held;
        *held = (held.0 + change, held.1 + change);
    }
}
