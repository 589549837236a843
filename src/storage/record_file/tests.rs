use futures_lite::future::block_on;

use super::*;
use crate::storage::disk::tests::directory_on_disk;
use crate::storage::disk::{DirectDisk, SimulatedDisk};
use crate::storage::golden::golden;

const PATH: &str = "/log";
const BLOCK: u64 = BLOCK_BYTES as u64;

fn open(disk: &SimulatedDisk) -> Result<(RecordFile<SimulatedDisk>, Vec<Bytes>), StorageError> {
    block_on(RecordFile::open(disk, PATH.as_ref()))
}

/// A file with an append of one block for each record, after the empty first one.
fn file_with(disk: &SimulatedDisk, records: &[&str]) -> RecordFile<SimulatedDisk> {
    let (mut file, _) = open(disk).unwrap();
    for record in records {
        block_on(file.append(&[record])).unwrap();
    }
    file
}

/// Appends and replaces until the power fails. Returns what was promised, and what was attempted.
fn work(disk: &SimulatedDisk) -> [Vec<Bytes>; 2] {
    let Ok((mut file, mut promised)) = open(disk) else {
        return Default::default();
    };
    for round in 1..=6u8 {
        let records = [
            Bytes::from(vec![round; 1500 * usize::from(round)]),
            Bytes::new(),
        ];
        let (attempted, result) = match round {
            4 => (records.to_vec(), block_on(file.replace(&records))),
            _ => (
                [&promised[..], &records].concat(),
                block_on(file.append(&records)),
            ),
        };
        if result.is_err() {
            return [promised, attempted];
        }
        promised = attempted;
    }
    [promised.clone(), promised]
}

fn keeps_its_promises(ignored_sync: &'static str) -> bool {
    let uncut = SimulatedDisk::new(0);
    work(&uncut);
    (0..=uncut.steps()).all(|step| {
        (0..20).all(|seed| {
            let disk = SimulatedDisk::new(seed);
            disk.ignore_syncs(move |path| path == Path::new(ignored_sync));
            disk.cut_power_at(step);
            let allowed = work(&disk);
            let disk = if seed % 2 == 0 {
                disk.reboot()
            } else {
                disk.restart()
            };
            let Ok((mut file, mut found)) = open(&disk) else {
                return false;
            };
            let holds =
                |records: &Vec<Bytes>| open(&disk.reboot()).is_ok_and(|(_, now)| now == *records);
            if !allowed.contains(&found) || !holds(&found) {
                return false;
            }
            block_on(file.append(&["more"])).unwrap();
            found.push("more".into());
            holds(&found)
        })
    })
}

#[test]
fn a_power_cut_or_a_kill_at_any_step_loses_nothing_that_was_promised() {
    assert!(keeps_its_promises("none"));
}

#[test]
fn the_first_formats_of_the_file_and_its_floor_stay_readable() {
    let disk = SimulatedDisk::new(1);
    let file = file_with(&disk, &["first", "second"]);
    for (name, path) in [("record-file-v1", PATH), ("floor-v1", "/log.floor")] {
        disk.overwrite(path, 0, &golden(name, &disk.contents(path)));
    }
    assert_eq!(open(&disk).unwrap().1, ["first", "second"]);
    block_on(disk.truncate(&file.file, BLOCK)).unwrap();
    let error = open(&disk).err().unwrap().to_string();
    assert!(error.contains("though 8192 bytes"), "{error}");
}

#[test]
fn no_sync_can_be_left_out() {
    for path in ["/", "/log", "/log.tmp"] {
        assert!(!keeps_its_promises(path), "{path}");
    }
}

#[test]
fn damage_before_an_intact_append_is_corruption_and_is_not_cut() {
    for position in [0, 30, BLOCK, BLOCK + 12, BLOCK + 44] {
        let disk = SimulatedDisk::new(1);
        file_with(&disk, &["first", "second"]);
        disk.overwrite(PATH, position, &[!disk.contents(PATH)[position as usize]]);
        assert!(
            matches!(open(&disk), Err(StorageError::Corrupt { .. })),
            "{position}"
        );
        assert_eq!(disk.contents(PATH).len(), 3 * BLOCK_BYTES);
    }
}

#[test]
fn a_file_that_has_lost_more_than_its_last_append_is_corrupt() {
    let disk = SimulatedDisk::new(1);
    let file = file_with(&disk, &["first", "second", "third"]);
    block_on(disk.truncate(&file.file, 3 * BLOCK)).unwrap();
    assert_eq!(open(&disk).unwrap().1, ["first", "second"]);

    block_on(disk.truncate(&file.file, 2 * BLOCK)).unwrap();
    let error = open(&disk).err().unwrap().to_string();
    assert!(error.contains("ends at byte 8192, though 12288"), "{error}");
    block_on(RecordFile::read(&disk, PATH.as_ref())).unwrap_err();

    disk.overwrite("/log.floor", 30, b"torn");
    assert_eq!(open(&disk).unwrap().1, ["first"]);
}

#[test]
fn damage_to_replaced_contents_is_never_taken_for_a_torn_tail() {
    let disk = SimulatedDisk::new(1);
    block_on(file_with(&disk, &[]).replace(&["snapshot"])).unwrap();
    disk.overwrite(PATH, 44, b"X");
    assert!(matches!(open(&disk), Err(StorageError::Corrupt { .. })));
}

#[test]
fn a_block_of_another_file_or_position_is_not_taken_for_an_append() {
    let (disk, other) = (SimulatedDisk::new(1), SimulatedDisk::new(2));
    file_with(&disk, &["ours"]);
    file_with(&other, &["one", "two"]);
    disk.overwrite(PATH, 2 * BLOCK, &other.contents(PATH)[2 * BLOCK_BYTES..]);
    disk.overwrite(
        PATH,
        3 * BLOCK,
        &disk.contents(PATH)[BLOCK_BYTES..2 * BLOCK_BYTES],
    );
    let (file, records) = open(&disk).unwrap();
    assert_eq!(
        (records, file.size_bytes()),
        (vec!["ours".into()], 2 * BLOCK)
    );
}

#[test]
fn a_failed_sync_is_never_retried_into_success() {
    let disk = SimulatedDisk::new(1);
    let mut file = file_with(&disk, &["kept"]);
    disk.fail_sync_at(disk.flush_count());
    assert!(block_on(file.append(&["lost"])).is_err());
    assert!(block_on(file.append(&["later"])).is_err());
    assert!(block_on(file.replace(&["later"])).is_err());
    assert_eq!(open(&disk).unwrap().1, ["kept"]);
}

#[test]
fn appends_resume_once_a_full_disk_has_room() {
    let disk = SimulatedDisk::new(1);
    let mut file = file_with(&disk, &["before"]);
    disk.set_capacity(disk.used_bytes());
    assert!(
        block_on(file.append(&["refused"]))
            .unwrap_err()
            .is_disk_full()
    );
    assert!(
        block_on(file.replace(&["refused"]))
            .unwrap_err()
            .is_disk_full()
    );
    disk.set_capacity(u64::MAX);
    block_on(file.append(&["after"])).unwrap();
    assert_eq!(open(&disk.reboot()).unwrap().1, ["before", "after"]);
}

#[test]
fn records_come_back_from_a_real_drive() {
    let root = directory_on_disk();
    let path = root.path().join("log");
    crate::runtime::block_on(async {
        let (mut file, _) = RecordFile::open(&DirectDisk::default(), &path)
            .await
            .unwrap();
        file.append(&["dropped"]).await.unwrap();
        file.replace(&["a", "b"]).await.unwrap();
        file.append(&["c"]).await.unwrap();
        let (_, records) = RecordFile::open(&DirectDisk::default(), &path)
            .await
            .unwrap();
        assert_eq!(records, ["a", "b", "c"]);
    });
}
