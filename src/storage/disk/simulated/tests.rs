//! A simulated disk that is too kind proves nothing, so these show each way it can do harm.

use std::collections::BTreeSet;

use futures_lite::future::{block_on, poll_once, zip};
use futures_util::future::join_all;

use super::*;
use crate::storage::disk::tests::filled;
use crate::storage::disk::{BLOCK_BYTES, Disk, OpenMode};

const BLOCK: u64 = BLOCK_BYTES as u64;
const FILE: &str = "/file";

/// A disk with one durable file, which holds a block of ones.
fn disk_with_file(seed: u64, mode: OpenMode) -> (SimulatedDisk, SimulatedFile) {
    let disk = SimulatedDisk::new(seed);
    let file = block_on(disk.open(FILE.as_ref(), mode)).unwrap();
    write(&disk, &file, 0, 1).unwrap();
    block_on(disk.sync_everything("/".as_ref())).unwrap();
    (disk, file)
}

fn write(disk: &SimulatedDisk, file: &SimulatedFile, block: u64, byte: u8) -> std::io::Result<()> {
    block_on(disk.write(file, block * BLOCK, filled(disk, 1, byte)))
}

fn outcomes<T: Ord>(disk: &SimulatedDisk, look: impl Fn(SimulatedDisk) -> T) -> BTreeSet<T> {
    (0..200).map(|_| look(disk.reboot())).collect()
}

/// For each outcome, the distinct bytes in the file.
fn surviving_bytes(disk: &SimulatedDisk) -> Vec<Vec<u8>> {
    let distinct = |disk: SimulatedDisk| {
        let sectors = disk.contents(FILE).into_iter().step_by(512);
        Vec::from_iter(sectors.collect::<BTreeSet<_>>())
    };
    Vec::from_iter(outcomes(disk, distinct))
}

#[test]
fn an_unsynced_write_is_lost_kept_or_torn_and_a_synced_one_is_kept() {
    let (disk, file) = disk_with_file(1, OpenMode::Create);
    write(&disk, &file, 0, 2).unwrap();
    assert_eq!(surviving_bytes(&disk), [&[1][..], &[1, 2], &[2]]);
    block_on(disk.sync(&file)).unwrap();
    assert_eq!(surviving_bytes(&disk), [[2]]);
}

#[test]
fn a_new_size_can_survive_without_its_data() {
    let (disk, file) = disk_with_file(2, OpenMode::Create);
    write(&disk, &file, 1, 2).unwrap();
    assert_eq!(
        surviving_bytes(&disk),
        [&[0, 1][..], &[0, 1, 2], &[1], &[1, 2]]
    );
}

#[test]
fn a_write_through_write_is_durable_and_syncs_no_other() {
    let (disk, through) = disk_with_file(3, OpenMode::WriteThrough);
    let plain = block_on(disk.open(FILE.as_ref(), OpenMode::Existing)).unwrap();
    write(&disk, &plain, 0, 2).unwrap();
    write(&disk, &through, 1, 3).unwrap();
    assert_eq!(surviving_bytes(&disk), [&[1, 2, 3][..], &[1, 3], &[2, 3]]);
}

#[test]
fn a_sync_does_not_cover_a_write_that_completes_after_it_began() {
    let (disk, file) = disk_with_file(4, OpenMode::Create);
    let (synced, written) = block_on(zip(
        disk.sync(&file),
        disk.write(&file, 0, filled(&disk, 1, 2)),
    ));
    synced.and(written).unwrap();
    assert!(surviving_bytes(&disk).contains(&vec![1]));
}

#[test]
fn names_need_their_directory_synced_and_a_rename_is_atomic() {
    let (disk, _) = disk_with_file(5, OpenMode::Create);
    block_on(disk.rename(FILE.as_ref(), "/moved".as_ref())).unwrap();
    let new = block_on(disk.open("/new".as_ref(), OpenMode::Create)).unwrap();
    block_on(disk.sync(&new)).unwrap();
    let names = || {
        outcomes(&disk, |disk| {
            block_on(disk.list("/".as_ref())).unwrap().join(" ")
        })
    };
    assert_eq!(
        Vec::from_iter(names()),
        ["file", "file new", "moved", "moved new"]
    );
    block_on(disk.sync_directory("/".as_ref())).unwrap();
    assert_eq!(Vec::from_iter(names()), ["moved new"]);
}

#[test]
fn a_killed_process_leaves_its_writes_readable_but_still_unsynced() {
    let (disk, file) = disk_with_file(6, OpenMode::Create);
    write(&disk, &file, 0, 2).unwrap();
    let restarted = disk.restart();
    assert_eq!(restarted.contents(FILE), [2; BLOCK_BYTES]);
    assert!(surviving_bytes(&restarted).contains(&vec![1]));
}

#[test]
fn a_power_cut_tears_the_write_in_flight_and_fails_everything_after() {
    let (disk, file) = disk_with_file(7, OpenMode::Create);
    disk.cut_power_at(disk.steps());
    assert!(!disk.power_is_cut());
    assert!(write(&disk, &file, 0, 2).is_err() && disk.power_is_cut());
    assert!(block_on(disk.size(&file)).is_err());
    assert_eq!(surviving_bytes(&disk), [&[1][..], &[1, 2], &[2]]);
}

#[test]
fn data_under_a_failed_sync_is_gone_though_the_next_sync_succeeds() {
    let (disk, file) = disk_with_file(8, OpenMode::Create);
    write(&disk, &file, 0, 2).unwrap();
    disk.fail_sync_at(disk.flush_count());
    assert_eq!(
        block_on(disk.sync(&file)).unwrap_err().raw_os_error(),
        Some(libc::EIO)
    );
    block_on(disk.sync(&file)).unwrap();
    assert_eq!(surviving_bytes(&disk), [[1]]);
}

#[test]
fn only_the_planned_write_fails() {
    let (disk, file) = disk_with_file(9, OpenMode::Create);
    disk.fail_write_at(disk.write_count() + 1);
    let results = [2, 3, 4].map(|byte| write(&disk, &file, 0, byte).is_ok());
    assert_eq!(results, [true, false, true]);
}

#[test]
fn a_full_disk_refuses_new_blocks_but_not_reserved_ones() {
    let (disk, file) = disk_with_file(10, OpenMode::Create);
    block_on(disk.allocate(&file, BLOCK, BLOCK)).unwrap();
    disk.set_capacity(2 * BLOCK);
    write(&disk, &file, 1, 2).unwrap();
    assert_eq!(
        write(&disk, &file, 2, 2).unwrap_err().raw_os_error(),
        Some(libc::ENOSPC)
    );
    block_on(disk.truncate(&file, 0)).unwrap();
    write(&disk, &file, 2, 2).unwrap();
}

#[test]
fn concurrent_operations_complete_in_an_order_that_the_seed_replays() {
    let order = |seed| {
        let (disk, file) = disk_with_file(seed, OpenMode::Create);
        let completed = RefCell::new(Vec::new());
        let write = async |block| {
            disk.write(&file, block * BLOCK, filled(&disk, 1, 2))
                .await
                .unwrap();
            completed.borrow_mut().push(block);
        };
        block_on(join_all((0..3).map(write)));
        completed.take()
    };
    assert_eq!((0..200).map(order).collect::<BTreeSet<_>>().len(), 6);
    assert!((0..20).all(|seed| order(seed) == order(seed)));
}

#[test]
#[should_panic(expected = "in flight together")]
fn overlapping_writes_are_caught() {
    for seed in 0..20 {
        let (disk, file) = disk_with_file(seed, OpenMode::Create);
        block_on(poll_once(disk.write(&file, 0, filled(&disk, 2, 2))));
        write(&disk, &file, 1, 3).unwrap();
    }
}

#[test]
#[should_panic(expected = "not aligned")]
fn unaligned_io_is_caught() {
    let (disk, file) = disk_with_file(11, OpenMode::Create);
    block_on(disk.read(&file, 512, BLOCK_BYTES)).ok();
}
