//! Damage to what was durable is never served, cut off or taken for an empty log.

use std::path::PathBuf;

use super::node::{LARGE, Node, SMALL, Setup, layout};
use crate::protocol::batch::sample::Sample;
use crate::protocol::{LeaderEpoch, Offset};
use crate::storage::StorageError;
use crate::storage::disk::SimulatedDisk;

fn files(disk: &SimulatedDisk, extension: &str) -> Vec<PathBuf> {
    let mut files = disk.files();
    files.retain(|path| path.extension() == Some(extension.as_ref()));
    files.sort();
    files
}

/// Partition 0 has three checkpointed segments of one batch each.
fn three_segments() -> Node {
    let mut node = Node::fresh(0, Setup::default());
    (0..3).for_each(|_| node.append_synced(0, LARGE));
    node.checkpoint().unwrap();
    node
}

fn restart(disk: &SimulatedDisk) -> Result<Node, StorageError> {
    Node::start(disk.reboot(), Setup::default(), false)
}

#[test]
fn a_changed_offset_length_epoch_or_record_fails_the_reads_of_that_batch_alone() {
    for (position, segment) in [7, 10, 15, 5000].into_iter().zip([1, 2, 1, 2]) {
        let node = three_segments();
        let path = &files(&node.disk, "log")[segment];
        node.disk.overwrite(
            path,
            position,
            &[!node.disk.contents(path)[position as usize]],
        );
        let mut node = restart(&node.disk).unwrap();
        assert_eq!(node.log(0).end(), Offset(3));
        let error = node
            .read(0, Offset(segment as i64), 1)
            .unwrap_err()
            .to_string();
        assert!(
            error.contains(path.to_str().unwrap()) && error.contains("corrupt"),
            "{error}"
        );
        assert_eq!(node.read(0, Offset(0), 1).unwrap().len(), 1);
    }
}

#[test]
fn an_epoch_that_has_not_begun_is_not_taken_from_a_batch_past_the_checkpoint() {
    let mut node = Node::fresh(0, Setup::default());
    node.append_synced(0, LARGE);
    (node.disk).overwrite(&files(&node.disk, "log")[0], 12, &[1]);
    let mut node = restart(&node.disk).unwrap();
    assert_eq!(node.log(0).end(), Offset(0));

    // It would have had every later batch count as damaged.
    node.append_batch(0, Sample::at(Offset(0)).epoch(LeaderEpoch(1)).batch());
    node.sync(0);
    node.reboot();
}

#[test]
fn a_missing_old_segment_fails_its_own_reads() {
    let node = three_segments();
    node.disk.delete(&files(&node.disk, "log")[0]);
    let mut node = restart(&node.disk).unwrap();
    assert_eq!(node.log(0).start(), Offset(0));
    node.read(0, Offset(0), 1).unwrap_err();
    assert_eq!(node.read(0, Offset(1), 1).unwrap().len(), 1);
}

#[test]
fn a_missing_last_segment_takes_its_log_offline_until_it_is_restored_and_nothing_is_lost() {
    let mut node = three_segments();
    node.append_synced(0, SMALL);
    node.append_synced(1, SMALL);
    let path = files(&node.disk, "log").remove(2);
    let contents = node.disk.contents(&path);
    node.disk.delete(&path);

    let mut without = restart(&node.disk).unwrap();
    without.checkpoint().unwrap();
    let without = restart(&without.disk).unwrap();
    assert!(without.log(0).has_lost_its_end());
    assert_eq!(without.log(1).end(), Offset(1));

    futures_lite::future::block_on(async {
        use crate::storage::disk::{Disk, OpenMode};
        without.disk.open(&path, OpenMode::Create).await.unwrap();
        without
            .disk
            .sync_directory(path.parent().unwrap())
            .await
            .unwrap();
    });
    without.disk.overwrite(&path, 0, &contents);
    let mut restored = restart(&without.disk).unwrap();
    restored
        .verify(&node.expected, |promised| promised.synced)
        .unwrap();
    assert_eq!(restored.log(0).end(), Offset(4));
}

#[test]
fn a_damaged_round_before_a_later_one_stops_recovery() {
    let mut node = Node::fresh(0, Setup::default());
    (0..3).for_each(|_| node.append_synced(0, SMALL));
    node.disk.overwrite(layout().journal(0), 4096 + 100, b"rot");
    let error = restart(&node.disk).err().unwrap().to_string();
    assert!(
        error.contains("round 2") && error.contains("0.journal"),
        "{error}"
    );
}

#[test]
fn a_long_stretch_of_damaged_rounds_stops_recovery() {
    let setup = Setup {
        journal_bytes: 64 << 20,
        memory_bytes: 64 << 20,
        ..Setup::default()
    };
    let mut node = Node::fresh(0, setup.clone());
    (0..200).for_each(|_| node.append_synced(0, 100 << 10));
    node.disk
        .overwrite(layout().journal(0), 0, &vec![0; 18 << 20]);
    let error = Node::start(node.disk.reboot(), setup, false).err().unwrap();
    assert!(error.to_string().contains("round 1,"), "{error}");
}

#[test]
fn a_missing_manifest_checkpoint_or_journal_stops_recovery() {
    let disk = three_segments().disk;
    for path in [
        layout().manifest(),
        layout().journal(0),
        files(&disk, "checkpoint").remove(0),
    ] {
        let disk = disk.reboot();
        disk.delete(&path);
        let error = restart(&disk).err().unwrap().to_string();
        assert!(error.contains(path.to_str().unwrap()), "{error}");
    }
}

#[test]
fn a_lost_or_damaged_index_is_rebuilt_by_reading() {
    let mut node = three_segments();
    let indexes = files(&node.disk, "index");
    node.disk.delete(&indexes[0]);
    node.disk.overwrite(&indexes[1], 25, b"rot");
    node = node.reboot();
    node.checkpoint().unwrap();
    assert_eq!(files(&node.disk, "index"), indexes);
}
