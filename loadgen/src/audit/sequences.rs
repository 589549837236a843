//! A set of sequence numbers that is nearly always `0..end`, and then takes no heap.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// Above everything before it.
    InOrder,
    /// New, but below one that came earlier.
    Late,
    Repeated,
}

/// How many more holes a group of sets may remember.
#[derive(Clone, Debug)]
pub struct HoleBudget {
    left: usize,
    /// A hole was forgotten, so the sets hold numbers that were never inserted.
    pub overdrawn: bool,
}

impl HoleBudget {
    pub fn new(holes: usize) -> Self {
        Self {
            left: holes,
            overdrawn: false,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Sequences {
    end: u64,
    /// Start to end of each run missing below `end`. They neither touch nor overlap.
    holes: BTreeMap<u64, u64>,
}

impl Sequences {
    pub fn insert(&mut self, sequence: u64, budget: &mut HoleBudget) -> Arrival {
        if sequence >= self.end {
            self.add_hole(self.end..sequence, budget);
            self.end = sequence.saturating_add(1);
            return Arrival::InOrder;
        }
        match self.holes.range(..=sequence).next_back() {
            Some((&start, &end)) if sequence < end => {
                self.holes.remove(&start);
                budget.left += 1;
                self.add_hole(start..sequence, budget);
                self.add_hole(sequence + 1..end, budget);
                Arrival::Late
            }
            _ => Arrival::Repeated,
        }
    }

    fn add_hole(&mut self, hole: Range<u64>, budget: &mut HoleBudget) {
        if hole.is_empty() {
            return;
        }
        if budget.left == 0 {
            budget.overdrawn = true;
            return;
        }
        budget.left -= 1;
        self.holes.insert(hole.start, hole.end);
    }

    /// How many members `other` lacks.
    pub fn count_missing_from(&self, other: &Self) -> u64 {
        let other_holes = other.holes.iter().map(|(&start, &end)| start..end);
        other_holes
            .chain(std::iter::once(other.end..u64::MAX))
            .map(|hole| self.count_within(hole))
            .sum()
    }

    pub fn count_within(&self, range: Range<u64>) -> u64 {
        let end = range.end.min(self.end);
        if range.start >= end {
            return 0;
        }
        let absent: u64 = (self.holes.range(..end).rev())
            .take_while(|&(_, &hole_end)| hole_end > range.start)
            .map(|(&hole_start, &hole_end)| hole_end.min(end) - hole_start.max(range.start))
            .sum();
        end - range.start - absent
    }
}
