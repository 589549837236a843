//! What a store costs, and what it does when disk or memory run short.

use std::path::PathBuf;

use super::node::{LARGE, Node, PARTITIONS, SMALL, Setup, layout};
use crate::protocol::Offset;
use crate::storage::disk::SimulatedDisk;

/// Appends until the store turns producers away.
fn fill(node: &mut Node) {
    while !node.store(0).is_full() {
        node.append_synced(0, LARGE);
    }
}

fn tick_until_there_is_room(node: &mut Node) {
    node.tick();
    let store = node.store(0);
    node.run_until(|| !store.is_full());
}

#[test]
fn one_write_and_one_flush_commit_any_number_of_partitions() {
    let mut node = Node::fresh(
        0,
        Setup {
            partitions: 200,
            ..Setup::default()
        },
    );
    let before = (node.disk.write_count(), node.disk.flush_count());
    for partition in 0..200 {
        node.append(partition, SMALL);
        node.request_sync(partition);
    }
    (0..200).for_each(|partition| node.sync(partition));
    assert_eq!(
        (node.disk.write_count(), node.disk.flush_count()),
        (before.0 + 1, before.1 + 1)
    );
}

#[test]
fn bulk_data_is_written_once_and_an_empty_partition_has_no_files() {
    let mut node = Node::fresh(0, Setup::default());
    let files = node.disk.files().len();
    node.append_synced(0, LARGE);
    node.checkpoint().unwrap();
    assert!(
        node.disk
            .contents(layout().journal(0))
            .iter()
            .all(|&byte| byte == 0)
    );
    assert_eq!(node.disk.files().len(), files + 1);
}

#[test]
fn batches_that_wait_for_no_sync_skip_the_journal_sooner() {
    for is_synced in [false, true] {
        let mut node = Node::fresh(0, Setup::default());
        node.append(0, 40 << 10);
        if is_synced {
            node.request_sync(0);
        }
        let log = node.log(0).clone();
        node.run_until(|| log.progress().written == log.end());
        assert_eq!(node.disk.contents(layout().journal(0))[0] != 0, is_synced);
        node.sync(0);
        assert_eq!(node.reboot().log(0).end(), Offset(1));
    }
}

#[test]
fn the_drive_is_flushed_now_and_then_though_nobody_asks() {
    let mut node = Node::fresh(
        0,
        Setup {
            segment_bytes: 1 << 30,
            ..Setup::default()
        },
    );
    let (log, before) = (node.log(0).clone(), node.disk.flush_count());
    for _ in 0..20 {
        node.append(0, 1 << 20);
        node.run_until(|| log.progress().written == log.end());
    }
    assert_eq!(node.disk.flush_count(), before + 1);
}

#[test]
fn journals_fit_a_small_disk_and_keep_their_size_as_it_fills() {
    let setup = Setup {
        journal_bytes: 256 << 20,
        memory_bytes: 64 << 20,
        ..Setup::default()
    };
    let disk = SimulatedDisk::new(0);
    disk.set_capacity(64 << 20);
    let mut node = Node::start(disk, setup, true).unwrap();
    let size = node.disk.contents(layout().journal(0)).len();
    assert!((7 << 20..=8 << 20).contains(&size));
    node.append_synced(0, SMALL);
    node.disk.set_capacity(16 << 20);
    assert_eq!(node.reboot().disk.contents(layout().journal(0)).len(), size);
}

#[test]
fn a_journal_is_no_larger_than_the_memory_that_recovery_may_use() {
    let node = Node::fresh(
        0,
        Setup {
            journal_bytes: 256 << 20,
            memory_bytes: 6 << 20,
            ..Setup::default()
        },
    );
    assert_eq!(node.disk.contents(layout().journal(0)).len(), 6 << 20);
}

#[test]
fn a_large_deleted_segment_goes_to_the_trash_and_stays_deleted() {
    let mut node = Node::fresh(
        0,
        Setup {
            segment_bytes: 4 << 20,
            ..Setup::default()
        },
    );
    (0..5).for_each(|_| node.append_synced(0, 1 << 20));
    node.trim(0, Offset(4)).unwrap();
    node.checkpoint().unwrap();
    let files = node.disk.files();
    let is_trash = |path: &&PathBuf| path.starts_with(layout().trash());
    assert_eq!(files.iter().filter(is_trash).count(), 1);
    assert_eq!(node.reboot().read_all(0).unwrap().len(), 1);
}

#[test]
fn producers_are_refused_short_of_the_reserve_and_deleting_records_lets_them_back() {
    let mut node = Node::fresh(
        0,
        Setup {
            reserve_bytes: 1 << 20,
            ..Setup::default()
        },
    );
    let capacity = node.disk.used_bytes() + (3 << 20);
    node.disk.set_capacity(capacity);
    node = node.reboot();
    fill(&mut node);
    assert!(capacity - node.disk.used_bytes() > 512 << 10);
    assert!(node.read_all(0).unwrap().len() > 10);

    node.trim(0, node.log(0).end()).unwrap();
    tick_until_there_is_room(&mut node);
    node.append_synced(0, LARGE);
    node.reboot();
}

#[test]
fn a_disk_that_fills_without_warning_holds_writes_back_until_there_is_room() {
    let mut node = Node::fresh(0, Setup::default());
    node.append_synced(1, LARGE);
    node.checkpoint().unwrap();
    node.disk.set_capacity(node.disk.used_bytes());
    node.append(0, LARGE);
    node.request_sync(0);
    let store = node.store(0);
    node.run_until(|| store.is_full());
    assert!(node.checkpoint().unwrap_err().is_disk_full());
    assert_eq!(node.log(0).progress().written, Offset::ZERO);
    assert_eq!(node.read_all(1).unwrap().len(), 1);

    node.disk.set_capacity(node.disk.used_bytes() + (64 << 10));
    node.trim(1, Offset(1)).unwrap();
    node.tick();
    node.sync(0);
    assert!(node.failure.is_none());
    node.disk.set_capacity(1 << 30);
    assert_eq!(node.reboot().log(0).end(), Offset(1));
}

#[test]
fn the_cache_stays_within_its_share_whether_or_not_anybody_reads() {
    let memory_bytes = 400 << 10;
    for is_read in [false, true] {
        let mut node = Node::fresh(
            0,
            Setup {
                memory_bytes,
                ..Setup::default()
            },
        );
        for turn in 0..300 {
            node.append_synced(turn % PARTITIONS, 10_000);
            if is_read {
                node.read(turn % PARTITIONS, Offset((turn / PARTITIONS) as i64), 1)
                    .unwrap();
            }
            assert!(node.store(0).cached_bytes() <= memory_bytes);
        }
        for _ in 0..40 {
            node.tick();
            (0..50).for_each(|_| node.step());
        }
        assert_eq!(node.store(0).cached_bytes(), 0);
    }
}
