//! Which faults happen, to which node and for how long. Pure: it follows from the seed alone.
//!
//! Kinds are dealt like cards, so even a short run meets every one.

use std::ops::Range;
use std::time::Duration;

use serde::Serialize;

/// The healthy time before a fault.
const CALM_MILLIS: Range<u64> = 300..2_000;
/// Over before the other nodes are sure of it, or while they act on it.
const SHORT_OUTAGE_MILLIS: Range<u64> = 0..1_500;
/// Long enough that writes have to resume without the node.
const LONG_OUTAGE_MILLIS: Range<u64> = 3_000..5_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Kill,
    Freeze,
    Stop,
    /// One node is killed, and then the next while the first is still down.
    Cascade,
    KillAll,
    Wipe,
}

impl Kind {
    pub const ALL: [Self; 6] = [
        Self::Kill,
        Self::Freeze,
        Self::Stop,
        Self::Cascade,
        Self::KillAll,
        Self::Wipe,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Kill => "kill",
            Self::Freeze => "freeze",
            Self::Stop => "stop",
            Self::Cascade => "cascade",
            Self::KillAll => "kill-all",
            Self::Wipe => "wipe",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// Whichever node that is at the time.
    Controller,
    /// By its place among the nodes.
    Node(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub calm_before: Duration,
    pub kind: Kind,
    pub target: Target,
    /// How long the target stays down or frozen.
    pub outage: Duration,
}

/// Endless, unless it has no kinds.
pub struct Schedule {
    random: fastrand::Rng,
    kinds: Vec<Kind>,
    undealt: Vec<Kind>,
    nodes: usize,
}

impl Schedule {
    pub fn new(seed: u64, kinds: &[Kind], nodes: usize) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            kinds: kinds.to_vec(),
            undealt: Vec::new(),
            nodes,
        }
    }
}

impl Iterator for Schedule {
    type Item = Fault;

    fn next(&mut self) -> Option<Fault> {
        let random = &mut self.random;
        if self.undealt.is_empty() {
            self.undealt.clone_from(&self.kinds);
            random.shuffle(&mut self.undealt);
        }
        let outages = if random.bool() {
            SHORT_OUTAGE_MILLIS
        } else {
            LONG_OUTAGE_MILLIS
        };
        Some(Fault {
            calm_before: Duration::from_millis(random.u64(CALM_MILLIS)),
            kind: self.undealt.pop()?,
            target: match random.u8(..3) {
                0 => Target::Controller,
                _ => Target::Node(random.usize(..self.nodes)),
            },
            outage: Duration::from_millis(random.u64(outages)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn faults(seed: u64) -> Vec<Fault> {
        Schedule::new(seed, &Kind::ALL, 3).take(60).collect()
    }

    #[test]
    fn a_seed_gives_the_same_faults_every_time() {
        assert_eq!(faults(1), faults(1));
        assert_ne!(faults(1), faults(2));
    }

    #[test]
    fn every_kind_comes_once_before_any_comes_again() {
        for round in faults(1).chunks(Kind::ALL.len()) {
            let mut kinds: Vec<Kind> = round.iter().map(|fault| fault.kind).collect();
            kinds.sort();
            assert_eq!(kinds, Kind::ALL);
        }
    }

    #[test]
    fn every_node_and_the_controller_get_their_turn() {
        for target in (0..3).map(Target::Node).chain([Target::Controller]) {
            assert!(faults(1).iter().any(|fault| fault.target == target));
        }
    }

    #[test]
    fn without_kinds_there_are_no_faults() {
        assert_eq!(Schedule::new(1, &[], 3).next(), None);
    }
}
