//! How a store shows that its drive is full, stuck, damaged or dead.

use futures_lite::future::block_on;

use super::node::{LARGE, Node, SMALL, Setup, layout};
use crate::protocol::Offset;
use crate::storage::disk::SimulatedDisk;
use crate::storage::{Manifest, Replay};

fn ends_torn(disk: &SimulatedDisk) -> bool {
    block_on(async {
        let last_run = Manifest::open(disk, &layout(), false).await.unwrap();
        let read = Replay::read_to_end(disk, &layout(), last_run, 0).await;
        read.unwrap().1
    })
}

/// Lets a second pass, and the measurement that it starts end.
fn pass_a_second(node: &mut Node) {
    node.tick();
    (0..100).for_each(|_| node.step());
}

#[test]
fn any_changed_byte_of_the_last_round_is_noticed_and_whole_rounds_of_other_laps_and_runs_are_not() {
    let mut node = Node::fresh(0, Setup::default());
    assert!(!ends_torn(&node.disk.reboot()));
    (0..520).for_each(|_| node.append_synced(0, SMALL));
    assert!(!ends_torn(&node.disk.reboot()));
    node = node.reboot();
    (0..2).for_each(|_| node.append_synced(0, SMALL));
    assert!(!ends_torn(&node.disk.reboot()));

    let journal = layout().journal(0);
    let contents = node.disk.contents(&journal);
    for position in (4096..4096 + 48).chain([4096 + SMALL]) {
        let disk = node.disk.reboot();
        disk.overwrite(&journal, position as u64, &[!contents[position]]);
        assert!(ends_torn(&disk), "byte {position}");
    }
    node.disk.overwrite(&journal, 0, &[0x55; 8192]);
    assert!(ends_torn(&node.disk.reboot()));
}

#[test]
fn a_drive_that_was_full_needs_relief_until_it_has_much_room_or_has_had_some_for_long() {
    let setup = Setup {
        reserve_bytes: 8 << 20,
        ..Setup::default()
    };
    for (freed_bytes, seconds) in [(1 << 30, 2), (4 << 20, 31)] {
        let mut node = Node::fresh(0, setup.clone());
        let (store, used_bytes) = (node.store(0), node.disk.used_bytes());
        node.disk.set_capacity(used_bytes + setup.reserve_bytes);
        node.append_synced(0, LARGE);
        (0..2).for_each(|_| pass_a_second(&mut node));
        assert!(store.is_full() && store.needs_relief());

        (node.disk).set_capacity(used_bytes + setup.reserve_bytes + freed_bytes);
        for _ in 1..seconds {
            pass_a_second(&mut node);
            assert!(!store.is_full() && store.needs_relief());
        }
        pass_a_second(&mut node);
        assert!(!store.needs_relief());
    }
}

#[test]
fn an_idle_store_notices_that_something_else_has_filled_its_drive() {
    let mut node = Node::fresh(0, Setup::default());
    node.disk.set_capacity(node.disk.used_bytes());
    (0..6).for_each(|_| pass_a_second(&mut node));
    assert!(node.store(0).is_full() && node.store(0).needs_relief());
}

#[test]
fn a_drive_needs_relief_while_a_write_is_stuck_and_for_a_while_after() {
    let mut node = Node::fresh(0, Setup::default());
    let store = node.store(0);
    // Some writes finish within the step that begins them.
    while store.stuck_ticks() == 0 {
        node.append(0, SMALL);
        node.step();
        store.tick();
    }
    (1..9).for_each(|_| store.tick());
    assert!(!store.needs_relief());
    store.tick();
    assert!(store.needs_relief());

    node.sync(0);
    (0..29).for_each(|_| store.tick());
    assert!(store.needs_relief());
    store.tick();
    assert!(!store.needs_relief());
}

#[test]
fn a_failed_store_answers_at_once_frees_its_memory_and_never_gives_an_empty_log() {
    let mut node = Node::fresh(0, Setup::default());
    node.append_synced(0, SMALL);
    node.disk.fail_write_at(node.disk.write_count());
    node.append(0, SMALL);
    while node.failure.is_none() {
        node.step();
    }
    let (store, log) = (node.store(0), node.log(0).clone());
    store.take_offline();
    block_on(store.release());
    assert!(log.is_offline() && store.open("topic", log.id()).is_offline());
    assert_eq!(store.cached_bytes(), 0);
    block_on(store.checkpoint()).unwrap_err();
    block_on(store.truncate(&log, Offset::ZERO)).unwrap_err();
}
