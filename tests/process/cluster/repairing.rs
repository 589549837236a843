//! Replicas whose files are damaged while they run, or while they are stopped.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use ringwake::client::{ConfigChange, ConfigResource};
use ringwake::internals::protocol::messages::fetch::{FetchPartition, FetchRequest, FetchTopic};
use ringwake::internals::protocol::{Batch, ErrorCode, Offset};

use super::trio::{IDS, Trio};
use super::*;
use crate::commands::Cli;
use crate::commands::records::Follower;
use crate::harness::{Broker, eventually};

/// Enough for three segments.
const RECORDS: i64 = 2500;

async fn fill(bootstrap: &str, replicas: i16) {
    let topic = NewTopic::new(TOPIC).replication_factor(replicas);
    create_topic(bootstrap, topic.config("segment.bytes", "1048576")).await;
    for first in (0..RECORDS).step_by(100) {
        write_numbers(bootstrap, 0, first..first + 100).await;
    }
}

pub fn files(node: &Broker, extension: &str) -> Vec<PathBuf> {
    let list = |path: PathBuf| fs::read_dir(path).unwrap().map(|it| it.unwrap().path());
    let topic = list(node.data_directory().join("topics")).next().unwrap();
    let mut files: Vec<_> = list(topic.join("0")).collect();
    files.retain(|path| path.extension() == Some(extension.as_ref()));
    files.sort();
    files
}

fn open(path: &Path) -> File {
    File::options().read(true).write(true).open(path).unwrap()
}

fn flip(path: &Path, position: u64) {
    let (file, mut byte) = (open(path), [0]);
    file.read_exact_at(&mut byte, position).unwrap();
    file.write_all_at(&[!byte[0]], position).unwrap();
}

/// The batches in a node's segments, or `None` if those change meanwhile.
fn stored(node: &Broker) -> Option<Vec<Batch>> {
    let mut batches = Vec::new();
    for path in files(node, "log") {
        let mut bytes = Bytes::from(fs::read(path).ok()?);
        batches.extend(std::iter::from_fn(|| Batch::split_from(&mut bytes).ok()?));
    }
    Some(batches)
}

fn await_whole(trio: &mut Trio, expected: &[Batch]) {
    trio.heal();
    for id in IDS {
        let is_whole = || (stored(&trio[id])?.starts_with(expected)).then_some(());
        eventually(&format!("node {id} to be repaired"), is_whole);
    }
    trio.heal();
}

fn stop(trio: &mut Trio, id: i32) {
    assert!(trio[id].stop().success());
}

/// A clean stop leaves everything in the segments, and nothing in memory.
async fn filled_trio() -> (Trio, Vec<Batch>) {
    let mut trio = Trio::stopped();
    (IDS.into_iter()).for_each(|id| {
        trio[id]
            .flags
            .push("--set=log.scrub.bytes.per.second=0".into())
    });
    trio.heal();
    fill(&trio.bootstrap(), 3).await;
    let mut batches = Vec::new();
    for id in IDS {
        stop(&mut trio, id);
        batches = stored(&trio[id]).unwrap();
        trio.heal();
    }
    (trio, batches)
}

#[tokio::test]
async fn damage_heals_however_it_is_found_and_no_consumer_sees_it() {
    let (mut trio, batches) = filled_trio().await;
    let (bootstrap, leader) = (trio.bootstrap(), trio.replicas()[0]);
    let segments = files(&trio[leader], "log");
    flip(&segments[0], 70);
    open(&segments[1]).set_len(300_000).unwrap();
    flip(&segments[2], 15);
    let (code, count) = fetch(&trio[leader], 0);
    assert!([ErrorCode::NONE, ErrorCode::NOT_LEADER_OR_FOLLOWER].contains(&code) && count == 0);
    expect_numbers(&bootstrap, 0, 0..RECORDS).await;
    let named = format!("{} is corrupt", segments[0].display());
    assert!(trio[leader].log().contains(&named));

    // Found at the start: the end of one log, and the beginning of another.
    let follower = trio
        .replicas()
        .into_iter()
        .find(|&id| id != leader)
        .unwrap();
    stop(&mut trio, leader);
    (files(&trio[leader], "log").iter()).for_each(|path| fs::remove_file(path).unwrap());
    await_whole(&mut trio, &batches);
    stop(&mut trio, follower);
    let segments = files(&trio[follower], "log");
    fs::remove_file(&segments[0]).unwrap();
    open(&segments[2]).set_len(1000).unwrap();
    write_numbers(&bootstrap, 0, RECORDS..RECORDS + 10).await;
    await_whole(&mut trio, &batches);

    // Found by the scrubber, on all replicas at once.
    let admin = trio[1].client().await.admin();
    let eager = [("bytes.per.second", "100000000"), ("interval.ms", "200")];
    let eager = eager.map(|(name, value)| ConfigChange::set(format!("log.scrub.{name}"), value));
    let index = files(&trio[1], "index").remove(1);
    let entries = fs::read(&index).unwrap();
    flip(&index, 30);
    for (id, position) in IDS.into_iter().zip([10, 400_000, 800_000]) {
        flip(&files(&trio[id], "log")[0], position);
    }
    (admin.alter_configs(ConfigResource::Cluster, eager).await).unwrap();
    await_whole(&mut trio, &batches);
    eventually("the index to be rebuilt", || {
        (fs::read(&index).ok()? == entries).then_some(())
    });

    // And in the segment that the leader is writing.
    for path in &files(&trio[trio.replicas()[0]], "log")[2..] {
        fs::remove_file(path).unwrap();
    }
    write_numbers(&bootstrap, 0, RECORDS + 10..RECORDS + 20).await;
    await_whole(&mut trio, &batches);
    expect_numbers(&bootstrap, 0, 0..RECORDS + 20).await;
}

#[tokio::test]
async fn a_replica_that_was_repaired_offline_fetches_what_that_dropped() {
    let (mut trio, batches) = filled_trio().await;
    let leader = trio.replicas()[0];
    stop(&mut trio, leader);
    flip(&files(&trio[leader], "log")[1], 70);
    let mut repair = crate::harness::ringwake();
    repair.args(["log", "repair", "--yes"]);
    let output = repair.arg(trio[leader].data_directory()).output().unwrap();
    let said = String::from_utf8(output.stdout).unwrap();
    assert!(
        output.status.success() && said.contains("warning: if another node"),
        "{said}"
    );
    let [marker] = &files(&trio[leader], "dropped")[..] else {
        panic!("there is not one marker");
    };

    // A first attempt that fails is not the last.
    fs::remove_file(marker).unwrap();
    fs::create_dir(marker).unwrap();
    trio[leader].restart();
    trio[leader].wait_until_logged("cannot refill");
    fs::remove_dir(marker).unwrap();
    await_whole(&mut trio, &batches);
    assert!(files(&trio[leader], "dropped").is_empty());
}

#[tokio::test]
async fn a_replica_that_is_damaged_past_its_checkpoint_does_not_lead_after_all_were_killed() {
    let mut trio = Trio::start();
    let topic = NewTopic::new(TOPIC).replication_factor(3);
    create_topic(&trio.bootstrap(), topic).await;
    // Batches this large go round the journal.
    write_numbers(&trio.bootstrap(), 0, 0..RECORDS).await;
    let leader = trio.replicas()[0];
    IDS.into_iter().for_each(|id| trio[id].kill());
    flip(&files(&trio[leader], "log")[0], 70);
    trio.heal();
    expect_numbers(&trio.bootstrap(), 0, 0..RECORDS).await;
}

#[tokio::test]
async fn consume_says_so_when_a_repair_waits_for_a_replica_that_is_down() {
    let mut trio = Trio::start();
    fill(&trio.bootstrap(), 2).await;
    let [damaged, other] = trio.replicas()[..] else {
        panic!("there are not two replicas");
    };
    stop(&mut trio, other);
    let cli = Cli::of(&trio[damaged]);
    cli.expect_soon("cluster status", 0, "0 offline, 1 under-replicated");
    stop(&mut trio, damaged);
    flip(&files(&trio[damaged], "log")[0], 70);
    trio[damaged].restart();
    Follower::start(&cli, &format!("consume {TOPIC}"))
        .await_remark(&format!("broker {damaged} holds back offset 0"));
}

/// The error and the number of batches of a Fetch that does not wait.
fn fetch(node: &Broker, offset: i64) -> (ErrorCode, usize) {
    let partition = FetchPartition {
        fetch_offset: Offset(offset),
        partition_max_bytes: 1,
        ..Default::default()
    };
    let request = FetchRequest {
        topics: vec![FetchTopic {
            topic: TOPIC.into(),
            partitions: vec![partition],
            ..Default::default()
        }],
        ..Default::default()
    };
    let mut reply = wire::ask(&node.address(), 12, &request).unwrap();
    let data = reply.responses.remove(0).partitions.remove(0);
    let mut bytes = data.records.into_bytes();
    let batches = std::iter::from_fn(|| Batch::split_from(&mut bytes).unwrap());
    (data.error_code, batches.count())
}

#[tokio::test]
async fn with_no_other_replica_only_the_damaged_range_answers_with_an_error() {
    let mut broker = Broker::start();
    fill(&broker.address(), 1).await;
    assert!(broker.stop().success());
    let (batches, segments) = (stored(&broker).unwrap(), files(&broker, "log"));
    flip(&segments[0], batches[0].size() as u64 + 10);
    broker.restart();
    let (first, end) = (
        batches[1].header.base_offset().0,
        batches[1].header.end_offset().0,
    );
    let (served, refused) = ((ErrorCode::NONE, 1), (ErrorCode::KAFKA_STORAGE_ERROR, 0));
    let answers = [first - 1, first, end - 1, end].map(|offset| fetch(&broker, offset));
    assert_eq!(answers, [served, refused, refused, served]);
    let log = broker.log();
    let names_both = |line: &str| {
        line.contains(segments[0].to_str().unwrap())
            && line.contains(&format!("offsets {first} to {}", end - 1))
    };
    assert!(log.lines().any(names_both));
    let consume = format!("consume {TOPIC} -o {first}");
    Follower::start(&Cli::of(&broker), &consume).await_remark(&format!(
        "cannot read offset {first}: the broker's disk is full or has failed, or its files are damaged"
    ));
    write_numbers(&broker.address(), 0, RECORDS..RECORDS + 1).await;

    // Without its last segment it cannot know which offsets it has given out.
    assert!(broker.stop().success());
    let last = files(&broker, "log").pop().unwrap();
    let contents = fs::read(&last).unwrap();
    fs::remove_file(&last).unwrap();
    broker.restart();
    assert_eq!(
        [end, RECORDS].map(|it| fetch(&broker, it)),
        [served, refused]
    );
    let reply = wire::produce(&broker.address(), 0).unwrap();
    let code = reply.responses[0].partition_responses[0].error_code;
    assert_eq!(code, ErrorCode::KAFKA_STORAGE_ERROR);

    fs::write(&last, contents).unwrap();
    broker.restart();
    assert_eq!(fetch(&broker, RECORDS), served);
    write_numbers(&broker.address(), 0, RECORDS + 1..RECORDS + 2).await;
}
