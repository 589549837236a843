//! Nodes with two drives, which fail, go missing, are damaged and fill up.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::trio::{IDS, Trio};
use super::*;
use crate::harness::{Broker, eventually};

const PARTITIONS: Range<i32> = 0..6;

fn add_drive(node: &mut Broker) -> PathBuf {
    let drive = node.data_directory().with_file_name("second");
    node.flags.push(format!("--data-dir={}", drive.display()));
    drive
}

/// Leaves a file in its place, as nothing can be made where a dead drive was. Returns its new path.
fn pull(drive: &Path) -> PathBuf {
    let shelf = drive.with_extension("pulled");
    fs::rename(drive, &shelf).unwrap();
    fs::write(drive, "").unwrap();
    shelf
}

fn put_back(shelf: &Path, drive: &Path) {
    fs::remove_file(drive).unwrap();
    fs::rename(shelf, drive).unwrap();
}

fn entries(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn directories_on(drive: &Path) -> Vec<PathBuf> {
    let topics = entries(&drive.join("topics"));
    topics.iter().flat_map(|topic| entries(topic)).collect()
}

fn flip(path: &Path, position: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[position] ^= 0xff;
    fs::write(path, bytes).unwrap();
}

/// The partitions that a node has on each of its drives that are in use.
async fn partitions_by_drive(node: &Broker, id: i32) -> Vec<BTreeSet<i32>> {
    let drives = node.client().await.admin().describe_log_dirs().await;
    let drives = drives.unwrap().into_iter();
    let in_use = drives.filter(|drive| drive.node == id && !drive.is_offline);
    in_use
        .map(|drive| drive.replicas.iter().map(|it| it.partition).collect())
        .collect()
}

fn await_leaderless(node: &Broker, expected: &BTreeSet<i32>) {
    eventually("the right partitions to have leaders", || {
        let partitions = wire::metadata(node).topics.pop()?.partitions.into_iter();
        let leaderless = partitions.filter(|it| it.leader_id.0 < 0);
        let leaderless: BTreeSet<_> = leaderless.map(|it| it.partition_index).collect();
        (leaderless == *expected).then_some(())
    });
}

async fn write_everywhere(bootstrap: &str, numbers: Range<i64>) {
    for partition in PARTITIONS {
        write_numbers(bootstrap, partition, numbers.clone()).await;
    }
}

/// The remedy that the log gave last.
fn lost_drive_flag(node: &Broker) -> String {
    let log = node.log();
    let (_, rest) = log.rsplit_once("--lost-drive ").expect("a remedy");
    format!("--lost-drive={}", &rest[..16])
}

#[track_caller]
fn expect_refusal(node: &mut Broker, words: &str) {
    let earlier_runs = node.log().len();
    node.spawn();
    assert!(!node.wait().success());
    assert!(node.log()[earlier_runs..].contains(words));
}

#[tokio::test]
async fn a_lone_nodes_lost_drive_takes_only_its_own_partitions_and_never_passes_for_empty() {
    let mut node = Broker::start_with(&["--set=log.journal.bytes=4194304"]);
    let address = node.address();
    create_topic(&address, NewTopic::new(TOPIC).partitions(2)).await;
    for partition in 0..2 {
        write_numbers(&address, partition, 0..10).await;
    }
    let drive = add_drive(&mut node);
    node.restart();
    let admin = node.client().await.admin();
    admin.grow_topic(TOPIC, PARTITIONS.end).await.unwrap();
    for partition in 2..PARTITIONS.end {
        write_numbers(&address, partition, 0..10).await;
    }
    let [stay, go] = partitions_by_drive(&node, 1).await.try_into().unwrap();
    assert_eq!((stay.len(), go.len()), (3, 3));

    let shelf = pull(&drive);
    await_leaderless(&node, &go);
    for &partition in &stay {
        write_numbers(&address, partition, 10..20).await;
    }
    // As a mount point is when its drive is not there.
    node.kill();
    fs::remove_file(&drive).unwrap();
    node.restart();
    await_leaderless(&node, &go);
    let give_up = lost_drive_flag(&node);

    node.kill();
    fs::remove_dir_all(&drive).unwrap();
    fs::rename(shelf, &drive).unwrap();
    node.shards = 1;
    node.restart();
    for &partition in &go {
        write_numbers(&address, partition, 10..20).await;
    }
    for partition in PARTITIONS {
        expect_numbers(&address, partition, 0..20).await;
    }

    assert!(node.stop().success());
    let shelf = pull(&drive);
    node.flags.push(give_up);
    node.restart();
    for &partition in &go {
        write_numbers(&address, partition, 0..1).await;
    }
    // What it had is no longer the partitions' history, and is nowhere else either.
    node.kill();
    put_back(&shelf, &drive);
    node.flags.pop();
    node.restart();
    assert_eq!(entries(&drive.join("outdated")).len(), go.len());
    for &partition in &go {
        write_numbers(&address, partition, 1..2).await;
    }

    pull(&node.data_directory());
    assert!(!node.wait().success());
    assert!(node.log().contains("has the controller's log"));
}

/// Each partition's bytes on a node that has stopped.
fn stored(drives: &[PathBuf]) -> Vec<(PathBuf, Vec<u8>)> {
    let read = |directory: PathBuf| {
        let segment = directory.join("00000000000000000000.log");
        let mut bytes = fs::read(segment).unwrap();
        bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).unwrap());
        (directory.file_name().unwrap().into(), bytes)
    };
    let directories = drives.iter().flat_map(|drive| directories_on(drive));
    let mut partitions: Vec<_> = directories.map(read).collect();
    partitions.sort();
    partitions
}

/// Waits until node 1 has every replica in sync on drives like these.
async fn await_refill(trio: &mut Trio, counts: &[usize]) {
    trio.heal();
    soon(async {
        let by_drive = async || partitions_by_drive(&trio[1], 1).await;
        while !(by_drive().await.iter().map(BTreeSet::len)).eq(counts.iter().copied()) {
            tokio::task::yield_now().await;
        }
    })
    .await;
    trio.heal();
}

#[tokio::test]
async fn a_failed_or_damaged_drive_is_filled_again_from_other_nodes() {
    let mut trio = Trio::stopped();
    let (home, drive) = (trio[1].data_directory(), add_drive(&mut trio[1]));
    trio.heal();
    let bootstrap = trio.bootstrap();
    create_topic(&bootstrap, NewTopic::new(TOPIC).partitions(PARTITIONS.end)).await;
    await_refill(&mut trio, &[3, 3]).await;
    // Enough to make segments at once.
    write_everywhere(&bootstrap, 0..500).await;

    let shelf = pull(&drive);
    write_everywhere(&bootstrap, 500..510).await;
    await_refill(&mut trio, &[6]).await;

    trio[1].kill();
    put_back(&shelf, &drive);
    assert_eq!(directories_on(&drive).len(), 3);
    await_refill(&mut trio, &[6, 0]).await;
    assert_eq!(directories_on(&drive), [] as [PathBuf; 0]);

    trio[1].kill();
    flip(&home.join("journals/manifest"), 12);
    expect_refusal(&mut trio[1], "manifest is corrupt");
    let give_up = lost_drive_flag(&trio[1]);
    fs::remove_dir_all(&home).unwrap();
    expect_refusal(&mut trio[1], "has the controller's log");
    trio[1].flags.push(give_up);
    await_refill(&mut trio, &[3, 3]).await;
    write_everywhere(&bootstrap, 510..520).await;

    trio[1].kill();
    let is_checkpoint = |path: &&PathBuf| path.extension() == Some("checkpoint".as_ref());
    let files = entries(&drive.join("journals"));
    flip(files.iter().find(is_checkpoint).unwrap(), 30);
    await_refill(&mut trio, &[6]).await;

    for partition in PARTITIONS {
        expect_numbers(&bootstrap, partition, 0..520).await;
    }
    for id in IDS {
        assert!(trio[id].stop().success());
    }
    let refilled = stored(&[home]);
    assert_eq!(refilled.len(), PARTITIONS.len());
    assert!(refilled == stored(&[trio[2].data_directory()]));
}

#[tokio::test]
async fn neither_a_damaged_last_round_nor_a_full_drive_gets_to_lead() {
    let mut trio = Trio::stopped();
    IDS.into_iter().for_each(|id| trio[id].shards = 1);
    trio.heal();
    let bootstrap = trio.bootstrap();
    create_topic(&bootstrap, NewTopic::new(TOPIC)).await;
    trio.heal();
    write_numbers(&bootstrap, 0, 0..1).await;
    let [leader, full, healthy] = trio.replicas().try_into().unwrap();

    IDS.into_iter().for_each(|id| trio[id].freeze());
    IDS.into_iter().for_each(|id| trio[id].kill());
    let journal = trio[leader].data_directory().join("journals/0.journal");
    flip(&journal, 500);
    trio.heal();
    expect_numbers(&bootstrap, 0, 0..1).await;
    assert_ne!(trio.replicas()[0], leader);

    let reserve = format!("--set=log.disk.reserve.bytes={}", 1u64 << 50);
    for id in [leader, full] {
        trio[id].flags.push(reserve.clone());
        trio[id].kill();
        trio.heal();
    }
    // It hands over to one that is full, and gets the lead back with no balancing of leaders.
    assert!(trio[healthy].stop().success());
    trio.heal();
    eventually("the node with room to lead", || {
        (trio.replicas()[0] == healthy).then_some(())
    });
}
