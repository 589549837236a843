//! Evens out preferred leaders where no reordering can, as when some partitions have one replica.
//!
//! A leader's replica moves to a host with at least two fewer leaders. A follower's comes back in
//! exchange, unless the replica counts are as even without.

use std::cmp::Reverse;

use super::layout::Layout;
use super::{OnSwap, Why};

/// The smallest of this many is the one to move.
const SAMPLE: usize = 32;

/// Returns whether it swapped any. If so, a second call may find more.
pub fn even_out(layout: &mut Layout<'_>, on_swap: &mut OnSwap<'_>) -> bool {
    let mut open: Vec<_> = layout.open_racks.iter().flatten().copied().collect();
    let [mut leaders, mut followers] = [true, false].map(|are_leaders| Offers {
        are_leaders,
        destinations: vec![None; layout.hosts.len()],
    });
    let mut has_swapped = false;
    loop {
        open.sort_by_key(|&host| layout.hosts[host].holding.leaders);
        let Some((&from, others)) = open.split_last() else {
            return has_swapped;
        };
        let found = others.iter().find_map(|&to| {
            let [giver, receiver] = [from, to].map(|host| layout.hosts[host].holding);
            if giver.leaders < receiver.leaders + 2 {
                return None;
            }
            let back = match giver.replicas > receiver.replicas {
                true => None,
                false => Some(followers.choose(layout, to, from)?),
            };
            Some((to, leaders.choose(layout, from, to)?, back))
        });
        let Some((to, forth, back)) = found else {
            open.pop();
            continue;
        };
        has_swapped = true;
        layout.relocate(forth, from, to, Why::Leaders);
        if let Some(back) = back {
            layout.relocate(back, to, from, Why::Leaders);
        }
        let swapped: Vec<_> = [forth].into_iter().chain(back).collect();
        if !on_swap(layout, &swapped) {
            return true;
        }
    }
}

/// The hosts' leader replicas, or their follower replicas.
struct Offers {
    are_leaders: bool,
    /// By host, where any of them can go. Known once a search has failed.
    destinations: Vec<Option<Vec<bool>>>,
}

impl Offers {
    fn choose(&mut self, layout: &mut Layout<'_>, from: usize, to: usize) -> Option<usize> {
        if self.destinations[from].as_ref().is_some_and(|it| !it[to]) {
            return None;
        }
        let mut pool = std::mem::take(&mut layout.hosts[from].movable);
        let is_offered = |it| layout.holds(from, it) && layout.leads(from, it) == self.are_leaders;
        let best = pool.best(layout, from, SAMPLE, |partition| {
            let can_go = is_offered(partition) && layout.can_move(partition, from, to);
            can_go.then_some(Reverse(layout.partitions[partition].bytes))
        });
        if best.is_none() {
            let offered = pool.partitions.iter().copied().filter(|&it| is_offered(it));
            self.destinations[from] = Some(layout.destinations(from, offered));
        }
        layout.hosts[from].movable = pool;
        best
    }
}
