//! Evens out how many replicas, or preferred leaders, the hosts have.
//!
//! The host with most passes one to a host with at least two fewer. Where racks or pins bar the
//! direct way, it goes along the shortest chain of hosts that each pass one on. When no such chain
//! is left the counts are as even as they can be.

use std::cmp::Reverse;

use super::layout::{Layout, Pool};
use super::{Holding, Why};

/// About how many partitions a call compares in all. A small job is choosier than a large one.
const COMPARISONS: u32 = 400_000;
const SAMPLE_RANGE: (u32, u32) = (4, 256);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// Passed by moving a replica.
    Replicas,
    /// Passed by reordering a partition's replicas.
    Leaders,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Only by amending steps, so that there are no more of them and no more is copied.
    Planned,
    All,
}

impl Measure {
    fn of(self, holding: Holding) -> u32 {
        match self {
            Self::Replicas => holding.replicas,
            Self::Leaders => holding.leaders,
        }
    }
}

/// Returns whether it gained anything. If so, a second call may gain more.
pub fn even_out(layout: &mut Layout<'_>, measure: Measure, scope: Scope) -> bool {
    let mean = |measure: Measure| {
        let givers = layout.hosts.iter().filter(|host| host.may_give());
        let total: u32 = givers.clone().map(|host| measure.of(host.holding)).sum();
        f64::from(total) / givers.count().max(1) as f64
    };
    let share = mean(measure) as u32;
    let counts = layout.hosts.iter().map(|host| measure.of(host.holding));
    let surplus: u32 = counts.map(|count| count.saturating_sub(share)).sum();
    let mut levelling = Levelling {
        measure,
        scope,
        sample: (COMPARISONS / surplus.max(1)).clamp(SAMPLE_RANGE.0, SAMPLE_RANGE.1) as usize,
        mean_leaders: mean(Measure::Leaders),
        is_settled: layout.hosts.iter().map(|host| !host.may_give()).collect(),
        receivers: vec![layout.hosts.iter().map(|it| it.is_open()).collect(); layout.hosts.len()],
        layout,
    };
    let mut has_gained = false;
    while let Some(giver) = levelling.fullest() {
        if let Some(chain) = levelling.chain_from(giver) {
            has_gained |= levelling.pass_along(&chain);
        }
    }
    has_gained
}

/// A partition, its giver and its receiver.
type Pass = (usize, usize, usize);

struct Levelling<'l, 'a> {
    layout: &'l mut Layout<'a>,
    measure: Measure,
    scope: Scope,
    /// How many partitions are looked at before the best of them is taken.
    sample: usize,
    mean_leaders: f64,
    /// By host: no chain through it can gain anything.
    is_settled: Vec<bool>,
    /// By giver and receiver: there may be something to pass. Hopeful until a search has failed.
    receivers: Vec<Vec<bool>>,
}

impl Levelling<'_, '_> {
    fn count(&self, host: usize) -> u32 {
        self.measure.of(self.layout.hosts[host].holding)
    }

    fn fullest(&self) -> Option<usize> {
        let unsettled = (0..self.is_settled.len()).filter(|&host| !self.is_settled[host]);
        unsettled.max_by_key(|&host| self.count(host))
    }

    /// The hops to the nearest host that has at least two fewer, the last hop first. If there is
    /// none, every host within reach is settled, since none has more than `giver`.
    fn chain_from(&mut self, giver: usize) -> Option<Vec<(usize, usize)>> {
        let hosts = 0..self.is_settled.len();
        let mut reached_from = vec![None; hosts.len()];
        reached_from[giver] = Some(giver);
        let mut frontier = vec![giver];
        while !frontier.is_empty() {
            let mut next = Vec::with_capacity(hosts.len());
            for from in frontier {
                for (to, &may_receive) in self.receivers[from].iter().enumerate() {
                    if may_receive && !self.is_settled[to] && reached_from[to].is_none() {
                        reached_from[to] = Some(from);
                        next.push(to);
                    }
                }
            }
            let emptiest = next.iter().copied().min_by_key(|&host| self.count(host));
            if let Some(end) = emptiest.filter(|&it| self.count(it) + 2 <= self.count(giver)) {
                let hop_to = |to: usize| Some((reached_from[to].filter(|_| to != giver)?, to));
                return Some(std::iter::successors(hop_to(end), |hop| hop_to(hop.0)).collect());
            }
            frontier = next;
        }
        for host in hosts {
            self.is_settled[host] |= reached_from[host].is_some();
        }
        None
    }

    /// Passes one over every hop, or else changes nothing and learns which hop is barred.
    fn pass_along(&mut self, chain: &[(usize, usize)]) -> bool {
        let mut chosen = Vec::with_capacity(chain.len());
        for &(from, to) in chain {
            let Some(partition) = self.choose(from, to, &chosen) else {
                let found = self.find_receivers(from);
                for (host, may_receive) in self.receivers[from].iter_mut().enumerate() {
                    *may_receive &= found[host] && host != to;
                }
                return false;
            };
            chosen.push((partition, from, to));
        }
        for (partition, from, to) in chosen {
            match self.measure {
                Measure::Replicas => self.layout.relocate(partition, from, to, Why::Replicas),
                Measure::Leaders => self.layout.edit(partition, Why::Leaders, |hosts| {
                    hosts.retain(|host| *host != to);
                    hosts.insert(0, to);
                }),
            }
        }
        true
    }

    fn pool(&mut self, host: usize) -> &mut Pool {
        let host = &mut self.layout.hosts[host];
        match self.scope {
            Scope::Planned => &mut host.planned,
            Scope::All => &mut host.movable,
        }
    }

    /// The best of a sample of what `from` can pass to `to`. It looks on until it finds one.
    fn choose(&mut self, from: usize, to: usize, chosen: &[Pass]) -> Option<usize> {
        let mut pool = std::mem::take(self.pool(from));
        // Two moves of one partition that each suit its racks may not do so together.
        let rack = |host: usize| self.layout.hosts[host].rack;
        let clashes = |partition| {
            let mut own = chosen.iter().filter(|pass| pass.0 == partition);
            own.any(|pass| rack(pass.1) == rack(from) || rack(pass.2) == rack(to))
        };
        let best = pool.best(self.layout, from, self.sample, |partition| {
            let can_pass = self.can_give(from, partition)
                && !clashes(partition)
                && match self.measure {
                    Measure::Replicas => self.layout.can_move(partition, from, to),
                    Measure::Leaders => self.layout.holds(to, partition),
                };
            can_pass.then(|| self.merit(partition, from, to))
        });
        *self.pool(from) = pool;
        best
    }

    /// For a partition in the host's pool.
    fn can_give(&self, host: usize, partition: usize) -> bool {
        let layout = &*self.layout;
        match (self.measure, self.scope) {
            (Measure::Replicas, Scope::All) => layout.holds(host, partition),
            (Measure::Replicas, Scope::Planned) => {
                layout.holds(host, partition) && !layout.has_copy(host, partition)
            }
            (Measure::Leaders, _) => {
                layout.leads(host, partition) && layout.partitions[partition].is_movable
            }
        }
    }

    fn find_receivers(&mut self, from: usize) -> Vec<bool> {
        let pool = std::mem::take(self.pool(from));
        let offered = (pool.partitions.iter().copied()).filter(|&it| self.can_give(from, it));
        let layout = &*self.layout;
        let receivers = match self.measure {
            Measure::Replicas => layout.destinations(from, offered),
            Measure::Leaders => {
                let mut receivers = vec![false; layout.hosts.len()];
                for &host in offered.flat_map(|it| &layout.partitions[it].hosts[1..]) {
                    receivers[host] = layout.hosts[host].is_open();
                }
                receivers
            }
        };
        *self.pool(from) = pool;
        receivers
    }

    /// The higher, the better a partition is to pass.
    fn merit(&self, partition: usize, from: usize, to: usize) -> impl Ord + use<> {
        let layout = &*self.layout;
        let placed = &layout.partitions[partition];
        let is_free = placed.why.is_some()
            && (self.measure == Measure::Leaders || !layout.has_copy(from, partition));

        // In proportion to its size, so that a large topic does not use up a small one's turns.
        let in_topic = |host| i64::from(self.measure.of(layout.of_topic(partition, host)));
        let topic_size = layout.topics[placed.topic].partitions.len() * placed.hosts.len();
        let topic_gain = ((in_topic(from) - in_topic(to) - 1) << 32) / topic_size as i64;

        // A replica that takes its lead along where one is wanted saves a step, and so does one
        // of the size that closes the gap in bytes along with the gap in replicas.
        let [giver, receiver] = [from, to].map(|host| layout.hosts[host].holding);
        let wants_leader = f64::from(giver.leaders) > self.mean_leaders
            && f64::from(receiver.leaders) < self.mean_leaders;
        let suits_leaders = layout.leads(from, partition) == wants_leader;
        let gap = giver.replicas.saturating_sub(receiver.replicas).max(1);
        let ideal_bytes = giver.bytes.saturating_sub(receiver.bytes) / u64::from(gap);
        let misfit = Reverse(placed.bytes.abs_diff(ideal_bytes));
        (is_free, topic_gain >= 0, suits_leaders, topic_gain, misfit)
    }
}
