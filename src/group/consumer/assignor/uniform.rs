//! Evens out the numbers of partitions while moving as few as it can.
//!
//! Topics with the same subscribers form a pool, inside which any partition is as good as another.
//! Members keep what they had, free partitions go to the lightest subscriber, and then partitions
//! move from the heaviest holder for as long as some subscriber has two fewer. With one pool that
//! is an even split in the fewest moves.

use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use foldhash::HashMap;

use super::{Candidate, Topics, audiences};
use crate::protocol::PartitionId;

/// Levelling one pool can tilt another. Each pass improves on the last, and a few are nearly always
/// enough.
const MAX_PASSES: usize = 32;

#[derive(Default)]
struct Pool {
    cohorts: Vec<usize>,
    free: Vec<PartitionId>,
    /// By member. Each gives up its last first.
    held: BTreeMap<usize, Vec<PartitionId>>,
}

/// A member's number of partitions, and the member.
type Rank = (usize, usize);

struct Loads<'a> {
    members: &'a [Candidate<'a>],
    counts: Vec<usize>,
    by_cohort: Vec<BTreeSet<Rank>>,
    /// The lightest member of each cohort of the pool being levelled.
    fronts: BTreeSet<Rank>,
}

pub fn assign(cohorts: &[&Topics], members: &[Candidate]) -> Vec<Vec<PartitionId>> {
    let mut pools = keep_previous(cohorts, members);
    // What few can take is placed first, and the rest fills in around it.
    pools.sort_by_key(|pool| pool.cohorts.len());
    let mut loads = Loads::new(&pools, cohorts.len(), members);
    for pool in &mut pools {
        loads.deal(pool);
    }
    for _ in 0..MAX_PASSES {
        let moves: usize = pools.iter_mut().map(|pool| loads.level(pool)).sum();
        if moves == 0 {
            break;
        }
    }
    let mut shares = vec![Vec::new(); members.len()];
    for (member, partitions) in pools.into_iter().flat_map(|pool| pool.held) {
        shares[member].extend(partitions);
    }
    shares
}

fn keep_previous(cohorts: &[&Topics], members: &[Candidate]) -> Vec<Pool> {
    let mut pools = Vec::new();
    let mut pool_of = HashMap::default();
    let mut topics = BTreeMap::new();
    for (topic, (count, audience)) in audiences(cohorts) {
        let pool = *pool_of.entry(audience).or_insert_with_key(|audience| {
            pools.push(Pool {
                cohorts: audience.clone(),
                ..Pool::default()
            });
            pools.len() - 1
        });
        topics.insert(topic, (pool, vec![true; count as usize]));
    }
    for (position, member) in members.iter().enumerate() {
        let previous = member.previous.iter();
        for id in previous.filter(|id| cohorts[member.cohort].contains_key(&id.topic)) {
            if let Some((pool, are_free)) = topics.get_mut(&id.topic)
                && (are_free.get_mut(id.index as usize)).is_some_and(std::mem::take)
            {
                pools[*pool].held.entry(position).or_default().push(id);
            }
        }
    }
    for (topic, (pool, are_free)) in topics {
        let free = (0..).zip(are_free).filter(|(_, is_free)| *is_free);
        (pools[pool].free).extend(free.map(|(index, _)| PartitionId { topic, index }));
    }
    // So that a member gives up a little of each topic, not the whole of one.
    for held in pools.iter_mut().flat_map(|pool| pool.held.values_mut()) {
        held.sort_unstable_by_key(|id| (id.index, id.topic));
    }
    pools
}

impl<'a> Loads<'a> {
    fn new(pools: &[Pool], cohorts: usize, members: &'a [Candidate<'a>]) -> Self {
        let mut counts = vec![0; members.len()];
        for (&member, held) in pools.iter().flat_map(|pool| &pool.held) {
            counts[member] += held.len();
        }
        let mut by_cohort = vec![BTreeSet::new(); cohorts];
        for (position, member) in members.iter().enumerate() {
            by_cohort[member.cohort].insert((counts[position], position));
        }
        Self {
            members,
            counts,
            by_cohort,
            fronts: BTreeSet::new(),
        }
    }

    fn deal(&mut self, pool: &mut Pool) {
        self.turn_to(pool);
        for partition in std::mem::take(&mut pool.free) {
            self.give_to_lightest(partition, pool);
        }
    }

    /// Returns how many partitions moved.
    fn level(&mut self, pool: &mut Pool) -> usize {
        self.turn_to(pool);
        let holders = pool.held.iter().filter(|(_, held)| !held.is_empty());
        // A receiver's entry goes stale, but it ends too light to be asked to give.
        let mut givers: BinaryHeap<Rank> = holders.map(|(&it, _)| (self.counts[it], it)).collect();
        let mut moves = 0;
        while let Some((count, giver)) = givers.pop()
            && count >= self.lightest().0 + 2
        {
            let Some(partition) = pool.held.get_mut(&giver).and_then(Vec::pop) else {
                continue;
            };
            self.give_to_lightest(partition, pool);
            self.set_count(giver, self.counts[giver] - 1);
            givers.push((self.counts[giver], giver));
            moves += 1;
        }
        moves
    }

    fn turn_to(&mut self, pool: &Pool) {
        let cohorts = pool.cohorts.iter().map(|&cohort| &self.by_cohort[cohort]);
        self.fronts = cohorts.filter_map(BTreeSet::first).copied().collect();
    }

    fn lightest(&self) -> Rank {
        *self.fronts.first().expect("every cohort has a member")
    }

    fn give_to_lightest(&mut self, partition: PartitionId, pool: &mut Pool) {
        let (count, member) = self.lightest();
        pool.held.entry(member).or_default().push(partition);
        self.set_count(member, count + 1);
    }

    fn set_count(&mut self, member: usize, count: usize) {
        let cohort = &mut self.by_cohort[self.members[member].cohort];
        self.fronts.remove(cohort.first().expect("it has `member`"));
        cohort.remove(&(self.counts[member], member));
        cohort.insert((count, member));
        self.fronts.extend(cohort.first());
        self.counts[member] = count;
    }
}
