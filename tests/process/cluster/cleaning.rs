//! Retention and compaction on every replica.

use std::fs;
use std::time::Duration;

use bytes::Bytes;
use ringwake::client::{ConfigChange, ConfigResource};
use ringwake::internals::protocol::Batch;

use super::repairing::files;
use super::trio::{IDS, Trio, all_but};
use super::*;
use crate::harness::{Broker, eventually};

async fn eager_trio(settings: &[(&str, &str)]) -> Trio {
    let mut trio = Trio::stopped();
    for id in IDS {
        let intervals = ["log.cleaner.backoff.ms", "log.retention.check.interval.ms"];
        (trio[id].flags).extend(intervals.map(|name| format!("--set={name}=50")));
    }
    trio.heal();
    let topic = NewTopic::new(TOPIC).replication_factor(3);
    let topic = (settings.iter()).fold(topic, |topic, &(name, value)| topic.config(name, value));
    create_topic(&trio.bootstrap(), topic).await;
    trio.heal();
    trio
}

/// Writes each in a batch of its own. A key without a value is a tombstone.
async fn write(bootstrap: &str, records: &[(&str, Option<&str>)]) {
    let client = Client::connect(bootstrap).await.unwrap();
    let producer = client.producer().build().unwrap();
    for &(key, value) in records {
        let record = Record::new(TOPIC).partition(0).key(key);
        let record = value.into_iter().fold(record, Record::value);
        soon(producer.send(record).await.unwrap()).await.unwrap();
    }
}

/// The offsets of the records in a node's segments, or `None` if those change meanwhile.
fn stored_offsets(node: &Broker) -> Option<Vec<i64>> {
    let topic = fs::read_dir(node.data_directory().join("topics"))
        .ok()?
        .next()?;
    let mut offsets = Vec::new();
    for entry in fs::read_dir(topic.ok()?.path().join("0")).ok()? {
        let path = entry.ok()?.path();
        if path.extension() == Some("log".as_ref()) {
            let mut bytes = Bytes::from(fs::read(path).ok()?);
            while let Ok(Some(batch)) = Batch::split_from(&mut bytes) {
                offsets.extend(batch.records().ok()?.flatten().map(|it| it.offset.0));
            }
        }
    }
    offsets.sort_unstable();
    Some(offsets)
}

fn await_stored(trio: &Trio, nodes: &[i32], offsets: &[i64]) {
    eventually(
        &format!("nodes {nodes:?} to hold offsets {offsets:?}"),
        || {
            let holds = |&id| stored_offsets(&trio[id]).is_some_and(|stored| stored == offsets);
            nodes.iter().all(holds).then_some(())
        },
    );
}

#[tokio::test]
async fn a_follower_that_was_away_catches_up_across_gaps_and_brings_no_deleted_key_back() {
    let mut trio = eager_trio(&[
        ("cleanup.policy", "compact"),
        ("segment.ms", "100"),
        ("min.cleanable.dirty.ratio", "0"),
        ("delete.retention.ms", "0"),
    ])
    .await;
    let (bootstrap, replicas) = (trio.bootstrap(), trio.replicas());
    let away = replicas[2];
    write(
        &bootstrap,
        &[("deleted", Some("old")), ("changed", Some("old"))],
    )
    .await;
    assert!(trio[away].stop().success());

    let mut records = vec![("changed", Some("new")); 9];
    records[1] = ("deleted", None);
    write(&bootstrap, &records).await;
    // Its end now lies in the middle of a gap, and the tombstone waits for it.
    await_stored(&trio, &all_but(away), &[3, 10]);
    tokio::time::sleep(Duration::from_millis(500)).await;
    await_stored(&trio, &all_but(away), &[3, 10]);
    trio.heal();
    await_stored(&trio, &IDS, &[10]);

    trio[away].kill();
    fs::remove_dir_all(trio[away].data_directory()).unwrap();
    trio.heal();
    write(&bootstrap, &[("last", Some("new"))]).await;
    await_stored(&trio, &[away], &[10, 11]);

    let client = Client::connect(&bootstrap).await.unwrap();
    let mut consumer = client.consumer().build().unwrap();
    consumer
        .assign(TOPIC, [0], Position::Earliest)
        .await
        .unwrap();
    for offset in [10, 11] {
        assert_eq!(soon(consumer.recv()).await.unwrap().offset(), offset);
    }
}

#[tokio::test]
async fn a_replica_that_loses_a_tombstone_which_the_others_have_removed_is_filled_anew() {
    let mut trio = eager_trio(&[
        ("segment.ms", "1"),
        ("min.cleanable.dirty.ratio", "0"),
        ("delete.retention.ms", "0"),
    ])
    .await;
    let (bootstrap, replicas) = (trio.bootstrap(), trio.replicas());
    let away = replicas[2];
    for record in [
        ("deleted", Some("old")),
        ("deleted", None),
        ("kept", Some("new")),
    ] {
        write(&bootstrap, &[record]).await;
    }
    assert!(trio[away].stop().success());
    let admin = trio[replicas[0]].client().await.admin();
    let compact = [ConfigChange::set("cleanup.policy", "compact")];
    (admin
        .alter_configs(ConfigResource::Topic(TOPIC), compact)
        .await)
        .unwrap();
    await_stored(&trio, &all_but(away), &[2]);

    fs::remove_file(&files(&trio[away], "log")[1]).unwrap();
    trio.heal();
    await_stored(&trio, &IDS, &[2]);
    trio.heal();
    assert!(trio[away].log().contains("fetched anew from offset 0"));
}

#[tokio::test]
async fn an_idle_topic_expires_on_every_replica_and_its_next_leader_carries_on() {
    let mut trio = eager_trio(&[("retention.ms", "200")]).await;
    let bootstrap = trio.bootstrap();
    write_numbers(&bootstrap, 0, 0..500).await;
    await_stored(&trio, &IDS, &[]);
    let leader = trio.replicas()[0];
    assert!(trio[leader].stop().success());
    write_numbers(&bootstrap, 0, 500..501).await;
}
