//! Nothing that was promised is lost, and nothing that was removed comes back.

use std::path::Path;

use fastrand::Rng;

use super::node::{LARGE, Node, PARTITIONS, SMALL, Setup};
use crate::partition::Progress;
use crate::protocol::{Offset, TopicId};
use crate::storage::StorageError;
use crate::storage::disk::SimulatedDisk;

/// A seeded mix of everything that a store does. It ends early if the store fails.
fn work(node: &mut Node, seed: u64, actions: usize) -> Result<(), StorageError> {
    let mut random = Rng::with_seed(seed);
    for _ in 0..actions {
        let partition = random.usize(..PARTITIONS);
        let log = node.log(partition).clone();
        let mut up_to = |end: Offset| Offset(random.i64(log.start().0..=end.0));
        let (trim_to, cut_to) = (up_to(log.high_watermark()), up_to(log.end()));
        match random.u8(..20) {
            0..8 => node.append(partition, random.usize(..10 * SMALL)),
            8..11 => node.append(partition, LARGE),
            11..16 => (0..PARTITIONS).for_each(|partition| node.request_sync(partition)),
            16 => (0..6).for_each(|_| node.tick()),
            17 => node.trim(partition, trim_to)?,
            18 => node.truncate(partition, cut_to)?,
            _ => node.append_synced(partition, SMALL),
        }
        (0..random.usize(..8)).for_each(|_| node.step());
        node.failure.clone().map_or(Ok(()), Err)?;
    }
    Ok(())
}

fn synced(promised: Progress) -> Offset {
    promised.synced
}

/// Cuts the power at each step of a workload in turn, and returns the first broken promise.
fn cut_power_at_every_step(seed: u64, prepare: impl Fn(&SimulatedDisk)) -> Result<(), String> {
    for step in 0.. {
        let mut node = Node::fresh(seed, Setup::default());
        prepare(&node.disk);
        node.disk.cut_power_at(node.disk.steps() + step);
        let finished = work(&mut node, seed, 50).is_ok();
        let recovered = Node::start(node.disk.reboot(), Setup::default(), false);
        let verdict = recovered
            .map_err(|error| error.to_string())
            .and_then(|mut it| it.verify(&node.expected, synced));
        verdict.map_err(|complaint| format!("seed {seed}, step {step}: {complaint}"))?;
        if finished {
            assert!(step > 50, "the workload does too little");
            break;
        }
    }
    Ok(())
}

#[test]
fn power_may_fail_at_any_step() {
    for seed in 0..4 {
        cut_power_at_every_step(seed, |_| {}).unwrap();
    }
}

#[test]
fn taking_out_any_kind_of_sync_loses_something() {
    type Matches = fn(&Path) -> bool;
    let kinds: [(&str, Matches); 5] = [
        ("journals", |path| {
            path.extension() == Some("journal".as_ref())
        }),
        ("segments", |path| path.extension() == Some("log".as_ref())),
        ("checkpoints", |path| {
            path.to_string_lossy().contains(".checkpoint")
        }),
        ("partition directories", |path| {
            path.starts_with("/topics") && path.iter().count() == 4
        }),
        ("the topics directory", |path| path == Path::new("/topics")),
    ];
    for (kind, matches) in kinds {
        let is_caught = (0..4)
            .any(|seed| cut_power_at_every_step(seed, |disk| disk.ignore_syncs(matches)).is_err());
        assert!(is_caught, "nothing noticed that {kind} were not synced");
    }
}

#[test]
fn power_may_fail_at_any_step_of_recovery_too() {
    for seed in 0..3 {
        let mut node = Node::fresh(seed, Setup::default());
        node.disk.cut_power_at(node.disk.steps() + 90);
        work(&mut node, seed, 200).unwrap_err();
        let resharded = Setup {
            shards: 2,
            ..Setup::default()
        };
        for step in 0.. {
            let disk = node.disk.reboot();
            disk.cut_power_at(step);
            let finished = Node::start(disk.clone(), resharded.clone(), false).is_ok();
            let mut again = Node::start(disk.reboot(), Setup::default(), false).unwrap();
            again
                .verify(&node.expected, synced)
                .unwrap_or_else(|complaint| panic!("seed {seed}, step {step}: {complaint}"));
            if finished {
                break;
            }
        }
    }
}

#[test]
fn kills_and_power_cuts_may_follow_each_other_while_the_shard_count_changes() {
    let seeds = std::env::var("RINGWAKE_SEEDS").map_or(60, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let mut random = Rng::with_seed(seed);
        let mut node = Node::fresh(seed, Setup::default());
        for life in 0..6 {
            node.disk
                .cut_power_at(node.disk.steps() + random.u64(..300));
            work(&mut node, random.u64(..), 150).ok();
            let (disk, kept): (_, fn(Progress) -> Offset) = match random.bool() {
                true => (node.disk.reboot(), synced),
                false => (node.disk.restart(), |promised| promised.written),
            };
            let setup = Setup {
                shards: random.u16(1..4),
                ..Setup::default()
            };
            let mut next = Node::start(disk, setup, false)
                .unwrap_or_else(|error| panic!("seed {seed}, life {life}: {error}"));
            next.verify(&node.expected, kept)
                .unwrap_or_else(|complaint| panic!("seed {seed}, life {life}: {complaint}"));
            node = next;
        }
    }
}

#[test]
fn a_failed_sync_or_write_stops_the_store_and_promises_nothing_that_it_lost() {
    type Fault = fn(&SimulatedDisk, u64);
    let faults: [Fault; 2] = [
        |disk, nth| disk.fail_sync_at(disk.flush_count() + nth),
        |disk, nth| disk.fail_write_at(disk.write_count() + nth),
    ];
    for (fault, nth) in faults
        .into_iter()
        .flat_map(|fault| (1..40).map(move |nth| (fault, nth)))
    {
        let mut node = Node::fresh(nth, Setup::default());
        fault(&node.disk, nth);
        let error = work(&mut node, nth, 1000).unwrap_err();
        assert!(matches!(error, StorageError::Io { .. }), "{error}");
        node.reboot();
    }
}

#[test]
fn the_journal_is_reused_lap_after_lap() {
    for rounds in [500, 530, 1100] {
        let mut node = Node::fresh(rounds, Setup::default());
        for round in 0..rounds as usize {
            node.append_synced(round % PARTITIONS, SMALL * (round % 30));
        }
        let node = node.reboot();
        assert_eq!(
            (0..PARTITIONS)
                .map(|partition| node.log(partition).end().0)
                .sum::<i64>(),
            rounds as i64
        );
    }
}

#[test]
fn a_checkpoint_of_many_logs_syncs_them_all_at_once() {
    let mut node = Node::fresh(
        0,
        Setup {
            partitions: 100,
            ..Setup::default()
        },
    );
    (0..100).for_each(|partition| node.append(partition, SMALL));
    let flushes = node.disk.flush_count();
    node.checkpoint().unwrap();
    assert!(node.disk.flush_count() - flushes < 10);
    let node = node.reboot();
    assert!((0..100).all(|partition| node.log(partition).end() == Offset(1)));
}

#[test]
fn a_log_restarted_ahead_of_its_end_is_either_old_or_new_whenever_power_fails() {
    for step in 0.. {
        let mut node = Node::fresh(step, Setup::default());
        node.append_synced(0, LARGE);
        node.checkpoint().unwrap();
        node.append_synced(0, SMALL);
        node.disk.cut_power_at(node.disk.steps() + step);
        let (store, log) = (node.store(0), node.log(0).clone());
        let restarted = node.finish(store.restart(&log, Offset(50))).is_ok();
        if restarted {
            node.append_synced(0, LARGE);
        }
        let mut recovered = Node::start(node.disk.reboot(), Setup::default(), false).unwrap();
        let offsets: Vec<_> = recovered
            .read_all(0)
            .unwrap()
            .iter()
            .map(|batch| batch.header.base_offset().0)
            .collect();
        match (recovered.log(0).start().0, &offsets[..]) {
            (0, [0, 1]) => assert!(!restarted),
            (50, []) => assert!(node.failure.is_some()),
            (50, [50]) if node.failure.is_none() => break,
            (50, [50]) => {}
            other => panic!("step {step}: {other:?}"),
        }
    }
}

#[test]
fn a_topic_made_again_under_its_old_name_gets_nothing_from_the_journal() {
    let mut node = Node::fresh(0, Setup::default());
    node.append_synced(0, SMALL);
    node.append_synced(0, LARGE);
    let recreated = Setup {
        topic: TopicId([2; 16]),
        ..Setup::default()
    };
    let node = Node::start(node.disk.reboot(), recreated, false).unwrap();
    assert_eq!(node.log(0).end(), Offset::ZERO);
}

#[test]
fn a_start_beyond_what_survived_leaves_an_empty_log_that_takes_writes() {
    let mut lost_its_tail = false;
    for seed in 0..4 {
        let mut node = Node::fresh(
            seed,
            Setup {
                segment_bytes: 10 << 20,
                ..Setup::default()
            },
        );
        node.append_synced(0, LARGE);
        node.checkpoint().unwrap();
        (0..9).for_each(|_| node.append_synced(0, 118_000));
        node.append(0, LARGE);
        let log = node.log(0).clone();
        node.run_until(|| log.high_watermark() == Offset(11));
        lost_its_tail |= log.progress().synced < Offset(11);
        node.trim(0, Offset(11)).unwrap();
        let mut node = node.reboot();
        assert_eq!(
            (node.log(0).start(), node.log(0).end()),
            (Offset(11), Offset(11))
        );
        node.append_synced(0, SMALL);
    }
    assert!(lost_its_tail);
}
