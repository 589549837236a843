//! Damage on a simulated disk: what a check finds, and what a node has after a repair.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use futures_lite::future::block_on;

use super::{Findings, Inventory, check, repair};
use crate::protocol::batch::sample::Sample;
use crate::protocol::batch::{Batch, Marker};
use crate::protocol::{Offset, PartitionId};
use crate::storage::StorageError;
use crate::storage::disk::{Disk, OpenMode, SimulatedDisk};
use crate::storage::tests::node::{LARGE, Node, SMALL, Setup, layout};

fn setup() -> Setup {
    Setup {
        partitions: 2,
        segment_bytes: 1600,
        ..Setup::default()
    }
}

/// Partition 0 has twelve checkpointed batches in three segments and two epochs, and then three
/// that only the journal holds. Partition 1 has one that only the journal holds.
fn crashed() -> (SimulatedDisk, [Vec<Batch>; 2]) {
    let mut node = Node::fresh(0, setup());
    for offset in 0..15 {
        node.epoch.0 += i32::from(offset == 6);
        node.append_synced(0, SMALL);
        if offset == 11 {
            node.checkpoint().unwrap();
        }
    }
    node.append_synced(1, SMALL);
    let written = [0, 1].map(|partition| node.expected[partition].batches.clone());
    (node.disk.reboot(), written)
}

fn files(disk: &SimulatedDisk, extension: &str) -> Vec<PathBuf> {
    let mut files = disk.files();
    files.retain(|path| path.extension() == Some(extension.as_ref()));
    files.retain(|path| !path.starts_with("/repair-originals"));
    files.sort();
    files
}

fn flip(disk: &SimulatedDisk, path: &PathBuf, position: usize) {
    disk.overwrite(path, position as u64, &[!disk.contents(path)[position]]);
}

fn shorten(disk: &SimulatedDisk, path: &Path, size: usize) {
    let file = block_on(disk.open(path, OpenMode::Existing)).unwrap();
    block_on(disk.truncate(&file, size as u64)).unwrap();
    block_on(disk.sync(&file)).unwrap();
}

fn survey(disk: &SimulatedDisk) -> (Inventory, BTreeMap<PartitionId, Findings>) {
    let inventory = block_on(Inventory::take(disk, &layout(), |_| Some("topic".into()))).unwrap();
    let checked = |log| block_on(check(disk, log, |_| ())).unwrap();
    let findings = inventory.logs.iter().map(|log| (log.id, checked(log)));
    let findings = findings.collect();
    (inventory, findings)
}

fn is_sound(disk: &SimulatedDisk) -> bool {
    let (inventory, findings) = survey(disk);
    inventory.faults.is_empty() && findings.values().all(Findings::is_sound)
}

fn run_repair(disk: &SimulatedDisk) -> Result<PathBuf, StorageError> {
    let (inventory, findings) = survey(disk);
    block_on(repair(disk, inventory, &findings, 0))
}

fn start(disk: &SimulatedDisk) -> Node {
    Node::start(disk.reboot(), setup(), false).unwrap()
}

/// The offsets of partition 0 that a node lacks. All else must be as it was written.
fn lacking(disk: &SimulatedDisk, written: &[Vec<Batch>; 2]) -> Vec<i64> {
    let mut node = start(disk);
    assert_eq!(node.read_all(1).unwrap(), written[1]);
    let mut found = node.read_all(0).unwrap();
    found.retain(|batch| !batch.header.is_gap());
    assert!(found.iter().all(|batch| written[0].contains(batch)));
    node.append_synced(0, SMALL);
    let lost = written[0].iter().filter(|batch| !found.contains(batch));
    lost.map(|batch| batch.header.base_offset().0).collect()
}

/// Repairs, and returns the offsets that are gone, which must be those that a check announced.
fn repair_and_compare(disk: &SimulatedDisk, written: &[Vec<Batch>; 2]) -> Vec<i64> {
    assert!(!is_sound(disk));
    let findings = survey(disk).1.into_values();
    let damage = findings.flat_map(|found| found.damage);
    let announced: Vec<_> = damage
        .flat_map(|it| it.lost.start.0..it.lost.end.0)
        .collect();
    run_repair(disk).unwrap();
    assert!(is_sound(disk));
    assert_eq!(lacking(disk, written), announced);
    let dropped_from = start(disk).log(0).dropped_from();
    assert_eq!(dropped_from, announced.first().copied().map(Offset));
    announced
}

#[test]
fn an_unclean_stop_is_no_damage_and_its_journaled_batches_count() {
    let (disk, _) = crashed();
    let last = files(&disk, "log").pop().unwrap();
    let torn = Sample::at(Offset(12)).value(vec![1; 99]).batch().to_bytes();
    let end = 4 * survey(&disk).1.values().next().unwrap().bytes / 15;
    disk.overwrite(last, end, &torn[..80]);

    assert!(is_sound(&disk));
    let findings = survey(&disk).1.into_values();
    let summary = |it: Findings| (it.offsets.end.0, it.journaled, it.leftovers.len());
    assert_eq!(
        findings.map(summary).collect::<Vec<_>>(),
        [(15, 3, 1), (1, 1, 0)]
    );
}

#[test]
fn a_flipped_byte_costs_at_most_its_batch_and_nothing_if_it_is_in_an_offset_or_epoch() {
    let (sound, written) = crashed();
    let size = written[0][0].size();
    for batch in [0, 6, 11] {
        for byte in [0, 7, 9, 11, 12, 15, 16, 18, 26, 60, size - 1] {
            let disk = sound.reboot();
            flip(
                &disk,
                &files(&disk, "log")[batch / 4],
                batch % 4 * size + byte,
            );
            let lost = match byte {
                0..8 | 12..16 => vec![],
                _ => vec![batch as i64],
            };
            assert_eq!(repair_and_compare(&disk, &written), lost, "byte {byte}");
        }
    }
}

#[test]
fn a_zeroed_shortened_or_deleted_segment_costs_only_the_batches_that_are_gone() {
    let (sound, written) = crashed();
    let size = written[0][0].size();
    for (segment, path) in (0..).zip(files(&sound, "log")) {
        let offsets = |batches: std::ops::Range<i64>| batches.map(|it| 4 * segment + it).collect();
        let damaged = |damage: &dyn Fn(&SimulatedDisk)| {
            let disk = sound.reboot();
            damage(&disk);
            repair_and_compare(&disk, &written)
        };
        let expected: [Vec<i64>; 3] = [offsets(0..2), offsets(2..4), offsets(0..4)];
        let found = [
            damaged(&|disk| disk.overwrite(&path, 5, &vec![0; size + 30])),
            damaged(&|disk| shorten(disk, &path, 2 * size + 70)),
            damaged(&|disk| disk.delete(&path)),
        ];
        assert_eq!(found, expected);
    }
}

#[test]
fn a_batch_inside_a_record_is_not_taken_for_the_next() {
    let mut node = Node::fresh(0, setup());
    let inner = Sample::at(Offset(1)).epoch(node.epoch).batch().to_bytes();
    node.append_sample(0, Sample::at(Offset(0)).value(inner.to_vec()));
    (0..2).for_each(|_| node.append_synced(0, SMALL));
    node.checkpoint().unwrap();
    let (disk, written) = (
        node.disk.reboot(),
        [node.expected[0].batches.clone(), vec![]],
    );
    flip(&disk, &files(&disk, "log")[0], 16);
    assert_eq!(repair_and_compare(&disk, &written), [0]);
}

#[test]
fn a_lost_manifest_or_checkpoint_costs_no_record() {
    let (sound, written) = crashed();
    for (path, may_lack_ends) in [
        (layout().manifest(), false),
        (files(&sound, "checkpoint").remove(0), true),
    ] {
        let disk = sound.reboot();
        flip(&disk, &path, 30);
        assert_eq!(repair_and_compare(&disk, &written), [0; 0]);
        assert_eq!(survey(&disk).0.is_torn, may_lack_ends);
        assert!(files(&start(&disk).disk, "lossy").is_empty());

        let history = start(&disk).log(0).history().clone();
        assert_eq!(history.epochs, start(&sound).log(0).history().epochs);
        assert!(history.remembers(&written[0][14].header));
    }
}

#[test]
fn a_damaged_round_costs_only_its_own_batches() {
    let (disk, written) = crashed();
    let journal = disk.contents(layout().journal(0));
    let body = &written[0][13].body[..];
    let position = journal.windows(body.len()).position(|it| it == body);
    flip(&disk, &layout().journal(0), position.unwrap());
    assert_eq!(repair_and_compare(&disk, &written), [13]);
}

#[test]
fn a_power_cut_at_any_step_leaves_the_damage_or_the_repair_and_never_loses_the_original() {
    let (damaged, written) = crashed();
    let path = files(&damaged, "log").pop().unwrap();
    flip(&damaged, &path, 500);
    let original = damaged.contents(&path);
    for step in 0.. {
        let disk = damaged.reboot();
        let (inventory, findings) = survey(&disk);
        disk.cut_power_at(disk.steps() + step);
        let is_done = block_on(repair(&disk, inventory, &findings, 0)).is_ok();
        let disk = disk.reboot();
        if !is_sound(&disk) {
            assert!(!is_done && disk.contents(&path) == original);
            run_repair(&disk).unwrap();
        }
        assert_eq!(lacking(&disk, &written), [9], "step {step}");
        let is_copy = |it: &PathBuf| {
            it.starts_with("/repair-originals") && it.ends_with(path.file_name().unwrap())
        };
        let mut copies = disk.files().into_iter().filter(is_copy);
        assert!(copies.any(|copy| disk.contents(copy) == original));
        assert_eq!(start(&disk).log(0).dropped_from(), Some(Offset(9)));
        if is_done {
            break;
        }
    }
}

#[test]
fn a_truncation_that_a_crash_interrupted_stays_done() {
    for step in 0.. {
        let (disk, _) = crashed();
        let mut node = start(&disk);
        node.checkpoint().unwrap();
        node.disk.cut_power_at(node.disk.steps() + step);
        let is_done = node.truncate(0, Offset(6)).is_ok();
        let disk = node.disk.reboot();
        assert!(is_sound(&disk), "step {step}");
        let expected = start(&disk).read_all(0).unwrap();
        flip(&disk, &layout().manifest(), 30);
        run_repair(&disk).unwrap();
        assert!(start(&disk).read_all(0).unwrap() == expected, "step {step}");
        if is_done {
            break;
        }
    }
}

#[test]
fn lost_markers_are_written_again_with_the_outcomes_that_they_had() {
    let mut node = Node::fresh(0, setup());
    let of = |producer, offset| Sample::at(Offset(offset)).producer(producer, 0, 0);
    for producer in 0..3 {
        node.append_sample(0, of(producer, producer).transactional());
    }
    let epoch = node.epoch;
    node.append_batch(0, of(0, 3).epoch(epoch).marker(true));
    node.append_batch(0, of(1, 4).epoch(epoch).marker(false));
    node.append_synced(0, SMALL);
    node.checkpoint().unwrap();
    let disk = node.disk.reboot();
    let sizes: Vec<_> = node.expected[0].batches.iter().map(Batch::size).collect();
    let (start_byte, bytes) = (sizes[..3].iter().sum::<usize>(), sizes[3] + sizes[4]);
    disk.overwrite(&files(&disk, "log")[0], start_byte as u64, &vec![0; bytes]);

    run_repair(&disk).unwrap();
    let batches = start(&disk).read_all(0).unwrap();
    let outcome = |batch| Marker::parse(batch).map(|it| (it.producer.0, it.is_commit));
    let outcomes: Vec<_> = batches[3..].iter().map(outcome).collect();
    assert_eq!(outcomes, [Some((0, true)), Some((1, false)), None]);
}

#[test]
fn a_damaged_index_is_found_and_removed() {
    let mut node = Node::fresh(0, Setup::default());
    (0..2).for_each(|_| node.append_synced(0, LARGE));
    node.checkpoint().unwrap();
    let disk = node.disk.restart();
    assert!(is_sound(&disk));
    let index = files(&disk, "index").remove(0);
    flip(&disk, &index, 25);
    let findings = survey(&disk).1.into_values().next().unwrap();
    assert_eq!(findings.bad_indexes, std::slice::from_ref(&index));
    run_repair(&disk).unwrap();
    assert!(is_sound(&disk) && !disk.exists(index));
}
