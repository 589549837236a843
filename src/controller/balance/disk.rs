//! Evens out how full the hosts are, by swapping a large replica for a small one.
//!
//! Leaders are swapped for leaders and followers for followers, so no count changes. A swap needs
//! a gap past the threshold, and leaves the receiver emptier than the giver was by half of that
//! threshold. Sizes must change by that margin before any swap can undo it.

use std::collections::BTreeSet;

use super::layout::Layout;
use super::{OnSwap, Why};
use crate::metadata::BalancerSettings;

/// Only this many of a host's largest and smallest replicas of each kind are tried.
const CANDIDATES: usize = 64;

/// A replica's bytes and its partition.
type Entry = (u64, usize);

/// Returns whether it swapped any. If so, a second call may find more.
pub fn even_out(
    layout: &mut Layout<'_>,
    settings: &BalancerSettings,
    on_swap: &mut OnSwap<'_>,
) -> bool {
    let count = layout.hosts.len();
    let is_measured = |&host: &usize| layout.hosts[host].capacity_bytes.is_some_and(|it| it > 0);
    let open = layout.open_racks.iter().flatten().copied();
    let mut hosts: Vec<_> = open.filter(is_measured).collect();
    let mut shelves = Shelves(vec![None; count]);
    let mut is_barren = vec![vec![false; count]; count];
    let mut has_swapped = false;
    loop {
        hosts.sort_by(|&a, &b| fill(layout, a).total_cmp(&fill(layout, b)));
        let Some((&from, others)) = hosts.split_last() else {
            return has_swapped;
        };
        let found = others.iter().find_map(|&to| {
            if is_barren[from][to] {
                return None;
            }
            let shift = Shift::between(layout, settings, from, to)?;
            let pair = shelves.choose(layout, &shift, from, to);
            is_barren[from][to] = pair.is_none();
            Some((to, pair?))
        });
        let Some((to, [large, small])) = found else {
            hosts.pop();
            continue;
        };
        has_swapped = true;
        shelves.relocate(layout, large, from, to);
        shelves.relocate(layout, small, to, from);
        if !on_swap(layout, &[large, small]) {
            return true;
        }
    }
}

fn capacity(layout: &Layout<'_>, host: usize) -> f64 {
    layout.hosts[host].capacity_bytes.unwrap_or(u64::MAX) as f64
}

fn fill(layout: &Layout<'_>, host: usize) -> f64 {
    layout.hosts[host].holding.bytes as f64 / capacity(layout, host)
}

/// How many bytes a swap may take from one host to another.
struct Shift {
    least: u64,
    /// What makes the two equally full.
    ideal: u64,
    most: u64,
}

impl Shift {
    /// `None` if the two are even enough.
    fn between(
        layout: &Layout<'_>,
        settings: &BalancerSettings,
        from: usize,
        to: usize,
    ) -> Option<Self> {
        let threshold = fill(layout, from) * f64::from(settings.disk_threshold_percent) / 100.0;
        let gap = fill(layout, from) - fill(layout, to);
        let (giver, receiver) = (capacity(layout, from), capacity(layout, to));
        let smaller = giver.min(receiver);
        if gap <= threshold || gap * smaller <= settings.disk_threshold_bytes as f64 {
            return None;
        }
        let held = layout.hosts[from].holding;
        Some(Self {
            // Shuffling crumbs does not help a host that one huge partition fills.
            least: (held.bytes / u64::from(held.replicas.max(1)) / 10).max(1),
            ideal: (gap / (1.0 / giver + 1.0 / receiver)) as u64,
            most: ((gap - threshold / 2.0) * smaller) as u64,
        })
    }

    /// Both are copied, so they must differ by enough to be worth it.
    fn allows(&self, large: u64, small: u64) -> bool {
        (self.least.max(large / 4)..=self.most).contains(&large.saturating_sub(small))
    }
}

/// Each host's movable followers and leaders by size, sorted when first needed.
struct Shelves(Vec<Option<[BTreeSet<Entry>; 2]>>);

impl Shelves {
    fn of(&mut self, layout: &Layout<'_>, host: usize) -> &mut [BTreeSet<Entry>; 2] {
        self.0[host].get_or_insert_with(|| {
            let mut kinds = [Vec::new(), Vec::new()];
            for &partition in &layout.hosts[host].movable.partitions {
                if layout.holds(host, partition) {
                    let kind = usize::from(layout.leads(host, partition));
                    kinds[kind].push((layout.partitions[partition].bytes, partition));
                }
            }
            kinds.map(BTreeSet::from_iter)
        })
    }

    /// The partition to go and the one to come back.
    fn choose(
        &mut self,
        layout: &Layout<'_>,
        shift: &Shift,
        from: usize,
        to: usize,
    ) -> Option<[usize; 2]> {
        self.of(layout, from);
        self.of(layout, to);
        let giver = &layout.hosts[from];
        // The giver gains room in the end, so it may go past the usual limit meanwhile.
        let free_bytes = giver.capacity_bytes?.saturating_sub(giver.holding.bytes);
        let can_come = |&&(bytes, partition): &&Entry| {
            bytes < free_bytes
                && !layout.holds(from, partition)
                && layout.suits_racks(partition, to, from)
        };
        let mut best: Option<(u64, [usize; 2])> = None;
        for (ours, theirs) in self.0[from].as_ref()?.iter().zip(self.0[to].as_ref()?) {
            let mut smallest = theirs.iter().take(CANDIDATES).filter(can_come).peekable();
            let Some(&&(least_bytes, _)) = smallest.peek() else {
                continue;
            };
            let largest = ours.iter().rev().take(CANDIDATES);
            for &(large_bytes, large) in largest.take_while(|it| it.0 > least_bytes) {
                let bound = shift.ideal.saturating_sub(large_bytes - least_bytes);
                // From here on they only fall further short.
                if best.is_some_and(|(miss, _)| miss <= bound) {
                    break;
                }
                if !layout.can_move(large, from, to) {
                    continue;
                }
                for &(small_bytes, small) in smallest.clone() {
                    let shifted = large_bytes.saturating_sub(small_bytes);
                    let found = (shifted.abs_diff(shift.ideal), [large, small]);
                    if shift.allows(large_bytes, small_bytes) {
                        best = Some(best.map_or(found, |best| best.min(found)));
                    }
                    if shifted <= shift.ideal.min(shift.most) {
                        break;
                    }
                }
            }
        }
        best.map(|(_, pair)| pair)
    }

    fn relocate(&mut self, layout: &mut Layout<'_>, partition: usize, from: usize, to: usize) {
        let kind = usize::from(layout.leads(from, partition));
        let sized = (layout.partitions[partition].bytes, partition);
        self.of(layout, from)[kind].remove(&sized);
        self.of(layout, to)[kind].insert(sized);
        layout.relocate(partition, from, to, Why::Disk);
    }
}
