//! A replica that moves away leaves nothing behind, and nothing of it spoils one that comes back.

use std::slice;

use super::node::{LARGE, Node, SMALL, Setup};
use crate::protocol::batch::sample::Sample;
use crate::protocol::{Batch, Offset};
use crate::storage::{RollPolicy, StorageError};

fn two_shards() -> Setup {
    Setup {
        shards: 2,
        ..Setup::default()
    }
}

/// Partition 0 has batches in segments, in the journal and only in memory.
fn loaded(seed: u64) -> Node {
    let mut node = Node::fresh(seed, two_shards());
    node.append_synced(0, LARGE);
    node.checkpoint().unwrap();
    for (partition, bytes) in [(0, LARGE), (2, SMALL), (0, SMALL)] {
        node.append_synced(partition, bytes);
    }
    node.append(0, SMALL);
    node
}

/// Discards partition 0 while a checkpoint has had `head_start` steps.
fn discard(node: &mut Node, head_start: u64) -> Result<(), StorageError> {
    let (store, log) = (node.store(0), node.log(0).clone());
    (0..6).for_each(|_| node.tick());
    (0..head_start).for_each(|_| node.step());
    node.finish(async {
        store.forget(&log).await;
        store.discard(slice::from_ref(&log)).await
    })
}

/// Gives partition 0 to a shard, with `batch` as all that it holds.
fn bring_back(node: &mut Node, shard: usize, batch: &Batch) -> bool {
    let store = node.store(shard);
    let log = store.open("topic", node.log(0).id());
    let roll = RollPolicy {
        segment_bytes: 1 << 20,
        segment_ms: i64::MAX,
    };
    store.append(&log, batch.clone(), &store.lease(batch.size()), roll, 0);
    store.request_sync(&log);
    node.run_until(|| log.progress().synced == log.end());
    node.failure.is_none()
}

#[test]
fn power_may_fail_at_any_step_of_leaving_and_coming_back_on_any_shard() {
    let new = [Sample::at(Offset::ZERO).value(vec![7; 100]).batch()];
    for seed in 0..4 {
        for step in 0.. {
            let mut node = loaded(seed);
            let (old, neighbour) = (node.expected[0].clone(), node.expected[2].clone());
            node.disk.cut_power_at(node.disk.steps() + step);
            let is_gone = discard(&mut node, seed).is_ok();
            let is_back = is_gone && bring_back(&mut node, seed as usize % 2, &new[0]);

            let mut node = Node::start(node.disk.reboot(), two_shards(), false).unwrap();
            let story = format!("seed {seed}, step {step}");
            assert!(!node.log(0).is_damaged(), "{story}");
            assert!(node.read_all(2).unwrap() == neighbour.batches, "{story}");
            let found = node.read_all(0).unwrap();
            let given = if is_gone { &new[..] } else { &old.batches };
            assert!(given.starts_with(&found), "{story}");
            if is_back {
                assert!(found == new && step > 10, "{story}");
                break;
            }
        }
    }
}

#[test]
fn a_disk_too_full_for_a_checkpoint_still_gives_up_the_files() {
    let mut node = loaded(0);
    node.disk.set_capacity(node.disk.used_bytes());
    discard(&mut node, 0).unwrap_err();
    let directory = &node.log(0).directory;
    assert!(node.failure.is_none() && !node.disk.exists(directory));
}

#[test]
fn a_start_removes_what_moved_away_and_nothing_else() {
    let mut node = loaded(0);
    node.checkpoint().unwrap();
    let store = node.store(0);
    node.finish(store.discard_strays(|id| id.index == 0))
        .unwrap();
    let exists = |partition| node.disk.exists(&node.log(partition).directory);
    assert_eq!([0, 2].map(exists), [false, true]);
}
