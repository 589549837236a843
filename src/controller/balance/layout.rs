//! The planner's working copy of where every replica is, and the rules that any move must keep.
//!
//! Nodes, racks, topics and partitions go by their positions in the lists here.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use smallvec::SmallVec;

use super::{Holding, NodeOutlook, Step, Usage, Why};
use crate::metadata::{Ailment, Duty, Image, NodeStatus, PartitionState, Topic};
use crate::protocol::{NodeId, PartitionId};

/// No move fills a node's drives beyond this.
const MAX_FILL_PERCENT: u64 = 90;
/// A topic with fewer partitions is counted when asked, which is cheaper than a row for each node.
const MIN_TALLIED_PARTITIONS: usize = 8;

pub struct Layout<'a> {
    pub hosts: Vec<Host>,
    pub topics: Vec<TopicSpan<'a>>,
    pub partitions: Vec<Partition<'a>>,
    /// The open hosts of each rack that has any.
    pub open_racks: Vec<Vec<usize>>,
    /// No partition is moving or waiting for a node to return.
    pub is_calm: bool,
    /// The partitions that have a step, in the order that they got it.
    planned: Vec<usize>,
}

pub struct Host {
    pub id: NodeId,
    /// A node that names no rack has one to itself.
    pub rack: usize,
    pub standing: Standing,
    pub capacity_bytes: Option<u64>,
    pub holding: Holding,
    before: Holding,
    /// Its movable partitions.
    pub movable: Pool,
    /// Its partitions that have a step.
    pub planned: Pool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Gives and takes.
    Open,
    /// Only gives.
    Full,
    /// Keeps what it has, as one that is away does.
    InMaintenance,
    Away,
    Leaving,
}

/// Partitions to choose from, in turn. It may repeat some, and list some that have moved on.
#[derive(Default)]
pub struct Pool {
    pub partitions: VecDeque<usize>,
}

impl Pool {
    /// The one with most `merit` among the next `sample`, or failing that the next with any.
    pub fn best<M: Ord>(
        &mut self,
        layout: &Layout<'_>,
        host: usize,
        sample: usize,
        merit: impl Fn(usize) -> Option<M>,
    ) -> Option<usize> {
        let mut best = None;
        for looked_at in 0..self.partitions.len() {
            if looked_at >= sample && best.is_some() {
                break;
            }
            let Some(partition) = self.partitions.pop_front() else {
                break;
            };
            if layout.holds(host, partition) {
                self.partitions.push_back(partition);
                best = best.max(merit(partition).map(|merit| (merit, partition)));
            }
        }
        best.map(|(_, partition)| partition)
    }
}

pub struct TopicSpan<'a> {
    pub topic: &'a Topic,
    pub partitions: Range<usize>,
    /// By host. Empty for a small topic.
    tallies: Vec<Holding>,
}

pub struct Partition<'a> {
    pub state: &'a PartitionState,
    pub topic: usize,
    /// The preferred leader first.
    pub hosts: SmallVec<[usize; 3]>,
    pub bytes: u64,
    /// Whether it may be touched for the sake of balance alone.
    pub is_movable: bool,
    pub why: Option<Why>,
}

impl Host {
    pub fn is_open(&self) -> bool {
        self.standing == Standing::Open
    }

    pub fn may_give(&self) -> bool {
        matches!(self.standing, Standing::Open | Standing::Full)
    }

    pub fn has_room_for(&self, bytes: u64) -> bool {
        let filled = self.holding.bytes.saturating_add(bytes);
        let fits = |capacity| filled < capacity / 100 * MAX_FILL_PERCENT;
        self.is_open() && self.capacity_bytes.is_none_or(fits)
    }
}

impl Holding {
    fn count(&mut self, position: usize, bytes: u64, sign: i32) {
        self.replicas = self.replicas.strict_add_signed(sign);
        self.leaders = (self.leaders).strict_add_signed(sign * i32::from(position == 0));
        self.bytes = match sign {
            1 => self.bytes.wrapping_add(bytes),
            _ => self.bytes.wrapping_sub(bytes),
        };
    }
}

impl<'a> Layout<'a> {
    pub fn new(image: &'a Image, usage: &Usage) -> Self {
        let mut layout = Self {
            hosts: hosts(image, usage),
            topics: Vec::with_capacity(image.topic_count()),
            partitions: Vec::with_capacity(image.partition_count()),
            open_racks: Vec::new(),
            is_calm: true,
            planned: Vec::new(),
        };
        let ids: Vec<_> = layout.hosts.iter().map(|host| host.id).collect();
        for topic in image.topics() {
            layout.add_topic(topic, &ids, usage);
        }
        let mut racks = BTreeMap::<usize, Vec<usize>>::new();
        // Any few partitions of a pool are then a fair sample of the topics and sizes in it.
        let mut order = fastrand::Rng::with_seed(0);
        for (index, host) in layout.hosts.iter_mut().enumerate() {
            host.before = host.holding;
            order.shuffle(host.movable.partitions.make_contiguous());
            if host.is_open() {
                racks.entry(host.rack).or_default().push(index);
            }
        }
        layout.open_racks = racks.into_values().collect();
        layout
    }

    fn add_topic(&mut self, topic: &'a Topic, ids: &[NodeId], usage: &Usage) {
        let (start, count) = (self.partitions.len(), topic.partitions.len());
        let is_tallied = count >= MIN_TALLIED_PARTITIONS;
        self.topics.push(TopicSpan {
            topic,
            partitions: start..start + count,
            tallies: vec![Holding::default(); if is_tallied { ids.len() } else { 0 }],
        });
        for (id, state) in topic.numbered() {
            let bytes = usage.partition_bytes.get(&id).copied().unwrap_or(0);
            self.add_partition(state, bytes, ids);
        }
    }

    fn add_partition(&mut self, state: &'a PartitionState, bytes: u64, ids: &[NodeId]) {
        let host_of = |node| ids.binary_search(&node).ok();
        let hosts: SmallVec<_> = state.destination().filter_map(host_of).collect();
        let is_away = |&host: &usize| self.hosts[host].standing == Standing::Away;
        let is_in_flux = state.moving.is_some() || hosts.iter().any(is_away);
        let mut is_sound = state.leader.is_some();
        for &(node, ailment) in &state.ailing {
            let Some(host) = host_of(node).map(|host| &mut self.hosts[host]) else {
                continue;
            };
            match ailment {
                Ailment::Full if host.is_open() => host.standing = Standing::Full,
                Ailment::Full => {}
                _ => is_sound &= host.standing == Standing::Leaving,
            }
        }
        let is_movable = is_sound && !is_in_flux && !state.is_pinned;
        let partition = self.partitions.len();
        for &host in hosts.iter().filter(|_| is_movable) {
            self.hosts[host].movable.partitions.push_back(partition);
        }
        self.is_calm &= !is_in_flux;
        self.partitions.push(Partition {
            state,
            topic: self.topics.len() - 1,
            hosts,
            bytes,
            is_movable,
            why: None,
        });
        self.count(partition, 1);
    }

    /// Adds a partition to the totals, or with a `sign` of -1 takes it out.
    fn count(&mut self, partition: usize, sign: i32) {
        let partition = &self.partitions[partition];
        let tallies = &mut self.topics[partition.topic].tallies;
        for (position, &host) in partition.hosts.iter().enumerate() {
            (self.hosts[host].holding).count(position, partition.bytes, sign);
            if let Some(tally) = tallies.get_mut(host) {
                tally.count(position, partition.bytes, sign);
            }
        }
    }

    /// What `host` has of the topic that `partition` is in.
    pub fn of_topic(&self, partition: usize, host: usize) -> Holding {
        let span = &self.topics[self.partitions[partition].topic];
        span.tallies.get(host).copied().unwrap_or_else(|| {
            let mut holding = Holding::default();
            for sibling in &self.partitions[span.partitions.clone()] {
                if let Some(position) = sibling.hosts.iter().position(|&it| it == host) {
                    holding.count(position, sibling.bytes, 1);
                }
            }
            holding
        })
    }

    pub fn holds(&self, host: usize, partition: usize) -> bool {
        self.partitions[partition].hosts.contains(&host)
    }

    pub fn leads(&self, host: usize, partition: usize) -> bool {
        self.partitions[partition].hosts.first() == Some(&host)
    }

    /// Whether the node has a replica in the image, so that nothing need be copied to it.
    pub fn has_copy(&self, host: usize, partition: usize) -> bool {
        let state = self.partitions[partition].state;
        state.replica_on(self.hosts[host].id).is_some()
    }

    /// How many of the partition's replicas are in the rack of `host`, leaving out one `without`.
    pub fn rack_mates(&self, partition: usize, without: Option<usize>, host: usize) -> usize {
        let rack = self.hosts[host].rack;
        let is_mate = |&&it: &&usize| Some(it) != without && self.hosts[it].rack == rack;
        let hosts = self.partitions[partition].hosts.iter();
        hosts.filter(is_mate).count()
    }

    /// Whether the move would leave the partition spread over racks at least as well.
    pub fn suits_racks(&self, partition: usize, from: usize, to: usize) -> bool {
        let mates = |host| self.rack_mates(partition, Some(from), host);
        mates(to) <= mates(from)
    }

    pub fn can_take(&self, host: usize, partition: usize) -> bool {
        !self.holds(host, partition)
            && self.hosts[host].has_room_for(self.partitions[partition].bytes)
    }

    pub fn can_move(&self, partition: usize, from: usize, to: usize) -> bool {
        self.can_take(to, partition) && self.suits_racks(partition, from, to)
    }

    /// For each host, whether any of these partitions can move to it. One pass finds them all.
    pub fn destinations(&self, from: usize, partitions: impl Iterator<Item = usize>) -> Vec<bool> {
        let mut is_reached = vec![false; self.hosts.len()];
        let mut unreached = self.open_racks.clone();
        unreached.retain_mut(|rack| {
            rack.retain(|&to| to != from && self.hosts[to].has_room_for(0));
            !rack.is_empty()
        });
        for partition in partitions {
            unreached.retain_mut(|rack| {
                if self.suits_racks(partition, from, rack[0]) {
                    rack.retain(|&to| {
                        is_reached[to] = self.can_take(to, partition);
                        !is_reached[to]
                    });
                }
                !rack.is_empty()
            });
            if unreached.is_empty() {
                break;
            }
        }
        is_reached
    }

    /// The new replica takes the old one's place in the order, and so its lead.
    pub fn relocate(&mut self, partition: usize, from: usize, to: usize, why: Why) {
        self.edit(partition, why, |hosts| {
            for host in hosts.iter_mut().filter(|host| **host == from) {
                *host = to;
            }
        });
    }

    pub fn edit(
        &mut self,
        partition: usize,
        why: Why,
        change: impl FnOnce(&mut SmallVec<[usize; 3]>),
    ) {
        self.count(partition, -1);
        let edited = &mut self.partitions[partition];
        let (before, is_first) = (edited.hosts.clone(), edited.why.is_none());
        change(&mut edited.hosts);
        edited.why.get_or_insert(why);
        if is_first {
            self.planned.push(partition);
        }
        for host in &edited.hosts {
            let (is_new, host) = (!before.contains(host), &mut self.hosts[*host]);
            if is_new || is_first {
                host.planned.partitions.push_back(partition);
            }
            if is_new && edited.is_movable {
                host.movable.partitions.push_back(partition);
            }
        }
        self.count(partition, 1);
    }

    pub fn id_of(&self, partition: usize) -> PartitionId {
        let span = &self.topics[self.partitions[partition].topic];
        PartitionId {
            topic: span.topic.id,
            index: (partition - span.partitions.start) as i32,
        }
    }

    /// `None` if the partition is where it was.
    pub fn step(&self, partition: usize) -> Option<Step> {
        let planned = &self.partitions[partition];
        let from: Vec<_> = planned.state.destination().collect();
        let to: Vec<_> = planned.hosts.iter().map(|&it| self.hosts[it].id).collect();
        let copies = (planned.hosts.iter()).filter(|&&host| !self.has_copy(host, partition));
        (from != to).then_some(Step {
            id: self.id_of(partition),
            from,
            to,
            bytes: planned.bytes.saturating_mul(copies.count() as u64),
            why: planned.why?,
        })
    }

    pub fn steps(&self) -> Vec<Step> {
        let steps = self.planned.iter().filter_map(|&it| self.step(it));
        let mut steps: Vec<_> = steps.collect();
        steps.sort_by_key(|step| step.why);
        steps
    }

    pub fn outlooks(&self) -> Vec<NodeOutlook> {
        let outlook = |host: &Host| NodeOutlook {
            node: host.id,
            before: host.before,
            after: host.holding,
        };
        self.hosts.iter().map(outlook).collect()
    }
}

fn hosts(image: &Image, usage: &Usage) -> Vec<Host> {
    let mut racks = BTreeMap::new();
    let hosts = image.nodes().enumerate().map(|(index, node)| Host {
        id: node.id,
        rack: (node.rack.as_deref()).map_or(index, |rack| *racks.entry(rack).or_insert(index)),
        standing: match (image.duty(node.id), node.status) {
            (Duty::Leaving, _) => Standing::Leaving,
            (Duty::Regular, NodeStatus::Active) => Standing::Open,
            (Duty::Maintenance, NodeStatus::Active) => Standing::InMaintenance,
            _ => Standing::Away,
        },
        capacity_bytes: usage.capacity_bytes.get(&node.id).copied(),
        holding: Holding::default(),
        before: Holding::default(),
        movable: Pool::default(),
        planned: Pool::default(),
    });
    hosts.collect()
}
