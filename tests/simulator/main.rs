//! One thread and one seed drive the real controller, partition and coordinator rules of a whole cluster
//! through faults. docs/simulator.md says what is real, what is checked, and how to replay a seed.

#![cfg(feature = "broker")]

mod audit;
mod clients;
mod event;
mod faults;
mod groups;
mod harm;
mod network;
mod node;
mod operator;
mod scenario;
mod surroundings;
mod transactions;
mod world;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use scenario::Kind;
use world::World;

const STEADY_SEEDS: u64 = 500;
const CHANGING_SEEDS: u64 = 100;
/// A run of the default length that lacks one of these has stopped testing it.
const MUST_HAPPEN: [&str; 21] = [
    "KIP-848 assignments",
    "aborted batches skipped",
    "acknowledged commits",
    "acknowledgements",
    "caught-up hand-overs",
    "classic assignments",
    "commits with EndTxn 5",
    "commits with older EndTxn",
    "committed batches read",
    "consumed batches",
    "coordinator loads",
    "emptied disks",
    "excused losses",
    "fenced producers",
    "log restarts",
    "offset fetches",
    "recognised retries",
    "repeated markers",
    "trims",
    "truncations",
    "unstable offsets",
];
const MUST_HAPPEN_IN_CHANGE: [&str; 29] = [
    "acknowledgements",
    "cancellations by the balancer",
    "cancelled moves",
    "damaged replicas healed",
    "dead nodes removed",
    "emptied disks",
    "feeds held up by damage",
    "full replicas relieved",
    "hand-overs for maintenance",
    "joins",
    "leaders lost during a move",
    "live nodes removed",
    "lone nodes joined",
    "lost voters replaced",
    "lowered replication factors",
    "mended batches",
    "moves by the balancer",
    "moves by the operator",
    "offline replicas refilled",
    "paced feeds",
    "raised replication factors",
    "recommissions",
    "refetched logs",
    "refused copies",
    "regained log ends",
    "retargeted moves",
    "two damaged replicas at once",
    "voters demoted",
    "voters promoted",
];

fn number(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok()?;
    let number = text.parse();
    Some(number.unwrap_or_else(|_| panic!("{variable} must be a number, not {text:?}")))
}

#[test]
fn a_steady_cluster_keeps_its_promises_through_faults() {
    simulate(Kind::Steady, STEADY_SEEDS, &MUST_HAPPEN);
}

#[test]
fn a_changing_cluster_keeps_its_promises_through_faults() {
    simulate(Kind::Changing, CHANGING_SEEDS, &MUST_HAPPEN_IN_CHANGE);
}

fn simulate(kind: Kind, default_seeds: u64, must_happen: &[&str]) {
    let filter = format!("{kind:?}").to_lowercase();
    let first = number("RINGWAKE_FIRST_SEED").unwrap_or(0);
    let seeds = number("RINGWAKE_SEEDS").unwrap_or(default_seeds);
    let is_traced = number("RINGWAKE_TRACE").is_some_and(|level| level > 0);
    let mut totals = BTreeMap::<&str, u64>::new();
    for seed in first..first.saturating_add(seeds) {
        let mut world = World::new(kind, seed, is_traced);
        let outcome = catch_unwind(AssertUnwindSafe(|| world.run()));
        print!("{}", world.trace());
        assert!(
            outcome.is_ok(),
            "seed {seed} failed. Replay it with:\n  RINGWAKE_FIRST_SEED={seed} RINGWAKE_SEEDS=1 \
             RINGWAKE_TRACE=1 cargo test --test simulator {filter} -- --nocapture"
        );
        for (what, count) in world.counts() {
            *totals.entry(what).or_default() += count;
        }
    }
    println!("{seeds} {filter} seeds from {first}: {totals:#?}");
    if seeds >= default_seeds {
        for what in must_happen {
            assert!(totals.contains_key(what), "there were no {what}");
        }
    }
}

#[test]
fn a_seed_replays_identically() {
    let trace = |seed| {
        let kind = [Kind::Steady, Kind::Changing][seed as usize % 2];
        let mut world = World::new(kind, seed, true);
        world.run();
        world.trace().to_owned()
    };
    let mut previous = String::new();
    for seed in 0..10 {
        let (first, second) = (trace(seed), trace(seed));
        for (first, second) in first.lines().zip(second.lines()) {
            assert_eq!(first, second, "seed {seed}");
        }
        assert_eq!(first.len(), second.len(), "seed {seed}");
        assert!(first != previous, "seed {seed} repeats the one before it");
        previous = first;
    }
}
