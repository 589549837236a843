use futures_lite::future::block_on;

use super::*;
use crate::protocol::crc32c;
use crate::storage::disk::SimulatedDisk;

const KIND: [u8; 8] = *b"RWSAMPLE";
const PATH: &str = "/sample";

fn put(disk: &SimulatedDisk, payload: &[u8]) -> Result<(), StorageError> {
    block_on(save(disk, PATH.as_ref(), KIND, payload))
}

fn get(disk: &SimulatedDisk) -> Result<Option<Bytes>, StorageError> {
    block_on(load(disk, PATH.as_ref(), KIND))
}

/// Whether every power cut during or after a save leaves what `save` promised.
fn survives_power_cuts(ignored_sync: &'static str) -> bool {
    let (old, new) = ([1; 9000], [2; 5000]);
    (0..50).all(|seed| {
        (0..6).all(|step| {
            let disk = SimulatedDisk::new(seed);
            put(&disk, &old).unwrap();
            disk.ignore_syncs(move |path| path == Path::new(ignored_sync));
            disk.cut_power_at(disk.steps() + step);
            let saved = put(&disk, &new).is_ok();
            let disk = disk.reboot();
            let Ok(Some(found)) = get(&disk) else {
                return false;
            };
            // Whatever the crash left behind does not get in the way of the next save.
            put(&disk, b"next").unwrap();
            assert_eq!(get(&disk).unwrap().unwrap(), "next");
            found == new[..] || (found == old[..] && !saved)
        })
    })
}

#[test]
fn a_power_cut_at_any_step_leaves_the_old_document_or_the_new() {
    assert!(survives_power_cuts("none"));
}

#[test]
fn neither_sync_can_be_left_out() {
    assert!(!survives_power_cuts("/sample.tmp"));
    assert!(!survives_power_cuts("/"));
}

#[test]
fn what_was_loaded_after_a_kill_survives_a_power_cut() {
    for (seed, step) in (0..20).flat_map(|seed| (0..5).map(move |step| (seed, step))) {
        let disk = SimulatedDisk::new(seed);
        disk.cut_power_at(step);
        put(&disk, b"payload").ok();
        let disk = disk.restart();
        let loaded = get(&disk).unwrap();
        assert_eq!(get(&disk.reboot()).unwrap(), loaded);
    }
}

#[test]
fn damage_to_any_byte_is_corruption() {
    let disk = SimulatedDisk::new(1);
    put(&disk, b"payload").unwrap();
    for (position, byte) in (0..).zip(&disk.contents(PATH)[..24 + 7]) {
        let damaged = disk.reboot();
        damaged.overwrite(PATH, position, &[byte ^ 0x80]);
        assert!(
            matches!(get(&damaged), Err(StorageError::Corrupt { .. })),
            "{position}"
        );
    }
}

fn laid_out(version: u8) -> Vec<u8> {
    let fields = [&KIND[..], &[version, 0, 0, 0], &2u64.to_le_bytes()].concat();
    let crc = crc32c(&[&fields[..], b"hi"].concat());
    [
        &fields[..],
        &crc.to_le_bytes(),
        b"hi",
        &[0; BLOCK_BYTES - 26],
    ]
    .concat()
}

#[test]
fn the_layout_is_fixed_and_a_newer_version_is_not_mistaken_for_damage() {
    let disk = SimulatedDisk::new(1);
    put(&disk, b"hi").unwrap();
    assert_eq!(disk.contents(PATH), laid_out(1));
    disk.overwrite(PATH, 0, &laid_out(2));
    assert!(matches!(
        get(&disk),
        Err(StorageError::NewerFormat {
            found: 2,
            known: 1,
            ..
        })
    ));
}

#[test]
fn a_full_disk_is_reported_as_such_and_keeps_the_old_document() {
    let disk = SimulatedDisk::new(1);
    put(&disk, b"old").unwrap();
    disk.set_capacity(disk.used_bytes());
    assert!(put(&disk, b"new").unwrap_err().is_disk_full());
    assert_eq!(get(&disk).unwrap().unwrap(), "old");
}
