//! `ringwake log` on the directory that a real broker has left.

use std::fs;
use std::path::{Path, PathBuf};

use ringwake::client::{NewTopic, Position, Record};
use serde_json::Value;

use crate::harness::{Broker, ringwake};

const FLAGS: [&str; 1] = ["--set=log.journal.bytes=4194304"];

struct Outcome {
    code: i32,
    stdout: String,
    stderr: String,
}

fn log(command: &str, path: &Path) -> Outcome {
    let mut process = ringwake();
    process.arg("log").args(command.split(' ')).arg(path);
    let output = process.output().unwrap();
    Outcome {
        code: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

#[track_caller]
fn expect(command: &str, path: &Path, code: i32, phrases: &[&str]) -> String {
    let outcome = log(command, path);
    let all = format!("{}{}", outcome.stdout, outcome.stderr);
    assert_eq!(outcome.code, code, "{all}");
    assert!(phrases.iter().all(|phrase| all.contains(phrase)), "{all}");
    outcome.stdout
}

fn value(offset: i64) -> String {
    format!("record {offset}\u{1b}[2J")
}

/// One batch each.
async fn produce(broker: &Broker, offsets: std::ops::Range<i64>) {
    let producer = broker.client().await.producer().build().unwrap();
    for offset in offsets {
        let value = value(offset);
        let sent = producer.send(Record::new("orders").value(&value)).await;
        assert_eq!(sent.unwrap().await.unwrap().offset, Some(offset));
    }
}

/// The offsets of the records up to `last`, as this broker serves them.
async fn consume(broker: &Broker, last: i64) -> Vec<i64> {
    let mut consumer = broker.client().await.consumer().build().unwrap();
    let assigned = consumer.assign("orders", [0], Position::Offset(0)).await;
    assigned.unwrap();
    let mut offsets = Vec::new();
    while offsets.last() != Some(&last) {
        let record = consumer.recv().await.unwrap();
        assert_eq!(record.value(), Some(value(record.offset()).as_bytes()));
        offsets.push(record.offset());
    }
    offsets
}

/// Changes the record at `offset`, and returns its file.
fn damage(directory: &Path, offset: i64) -> PathBuf {
    let topics = fs::read_dir(directory.join("topics")).unwrap();
    let topic = topics.map(|it| it.unwrap().path()).next().unwrap();
    let segment = topic.join("0/00000000000000000000.log");
    let (mut bytes, wanted) = (fs::read(&segment).unwrap(), value(offset));
    let mut windows = bytes.windows(wanted.len());
    let position = windows.position(|it| it == wanted.as_bytes()).unwrap();
    bytes[position] ^= 1;
    fs::write(&segment, bytes).unwrap();
    segment
}

#[tokio::test]
async fn a_lone_nodes_damage_is_found_shown_and_dropped_and_the_rest_is_served() {
    let mut broker = Broker::start_with(&FLAGS);
    let data = broker.data_directory();
    let topic = NewTopic::new("orders").partitions(1);
    let admin = broker.client().await.admin();
    admin.create_topic(topic).await.unwrap();
    produce(&broker, 0..3).await;
    for command in ["verify", "repair --yes"] {
        expect(command, &data, 1, &[&format!("process {}", broker.pid())]);
    }
    broker.kill();
    expect(
        "verify --all",
        &data,
        0,
        &["orders/0: sound; offsets 0 to 2"],
    );

    broker.restart();
    produce(&broker, 3..5).await;
    broker.kill();
    let dumped = expect("dump --records --from 2 --to 3 -t orders", &data, 0, &[]);
    let records = dumped.lines().filter_map(|line| line.split_once("value="));
    let values: Vec<_> = records.map(|(_, value)| value).collect();
    assert_eq!(values, [r#""record 2\u{1b}[2J""#, r#""record 3\u{1b}[2J""#]);
    expect("dump --topic other", &data, 2, &["no log of \"other\""]);
    expect(
        "verify",
        &data.join("identity"),
        2,
        &["is not a data directory"],
    );

    let segment = damage(&data, 1);
    let original = fs::read(&segment).unwrap();
    let finding = [segment.to_str().unwrap(), "offset 1 is lost"];
    for path in [&data, segment.parent().unwrap(), &segment] {
        expect("verify", path, 1, &finding);
    }
    let lines = expect("dump --json", &data, 1, &[]);
    let objects = lines
        .lines()
        .map(|it| serde_json::from_str::<Value>(it).unwrap());
    let kinds: Vec<_> = objects.map(|object| object["type"].clone()).collect();
    assert_eq!(kinds, ["batch", "damage", "batch", "batch", "batch"]);

    let plan = expect(
        "repair",
        &data,
        1,
        &["(1 replica)", "would drop 1 offset", "--yes"],
    );
    assert!(!plan.contains("warning"), "{plan}");
    assert_eq!(fs::read(&segment).unwrap(), original);
    expect("repair --yes", &data, 0, &finding);
    let kept = data.join("repair-originals/1");
    let kept = kept.join(segment.strip_prefix(&data).unwrap());
    assert_eq!(fs::read(&kept).unwrap(), original);
    expect("dump --records", &kept, 1, &["record 0", "record 2"]);
    expect("verify --json", &data, 0, &[r#""sound":true"#]);

    broker.restart();
    produce(&broker, 5..6).await;
    assert_eq!(consume(&broker, 5).await, [0, 2, 3, 4, 5]);
}

async fn stopped_with_orders() -> Broker {
    let mut broker = Broker::start_with(&FLAGS);
    let admin = broker.client().await.admin();
    let topic = NewTopic::new("orders").partitions(1);
    admin.create_topic(topic).await.unwrap();
    produce(&broker, 0..3).await;
    assert!(broker.stop().success());
    broker
}

#[tokio::test]
async fn a_repair_says_when_it_cannot_count_the_loss_or_cannot_name_the_topic() {
    let mut broker = stopped_with_orders().await;
    let data = broker.data_directory();
    let journal = data.join("journals/0.journal");
    fs::remove_file(&journal).unwrap();
    broker.spawn();
    assert_eq!(broker.wait().code(), Some(1));
    assert!(broker.log().contains("see `ringwake log repair`"));
    let uncounted = "drop 0 offsets, and perhaps later ones";
    expect("repair", &data, 1, &[journal.to_str().unwrap(), uncounted]);
    expect("repair --yes", &data, 0, &[]);
    broker.restart();
    assert_eq!(consume(&broker, 2).await, [0, 1, 2]);
    assert!(broker.stop().success());

    // Like a drive that is named without the home.
    fs::remove_dir_all(damage(&data, 0).ancestors().nth(2).unwrap()).unwrap();
    fs::remove_dir_all(data.join("controller")).unwrap();
    expect("verify", &data, 1, &["offsets 0 to 2 are lost"]);
    expect(
        "repair --yes",
        &data,
        1,
        &["nothing gives its topic's name"],
    );
}

#[tokio::test]
async fn a_controller_log_that_is_cut_short_is_refused_before_it_costs_a_topic() {
    let mut broker = stopped_with_orders().await;
    let (data, block) = (broker.data_directory(), 4096);
    let path = data.join("controller/log");
    let whole = fs::read(&path).unwrap();
    let creation = whole.windows(6).position(|it| it == b"orders").unwrap();
    fs::write(&path, &whole[..creation - creation % block]).unwrap();
    expect("verify", &data, 1, &["bytes had been synced"]);
    broker.spawn();
    assert_eq!(broker.wait().code(), Some(1));
    assert!(broker.log().contains("bytes had been synced"));

    fs::write(&path, whole).unwrap();
    broker.restart();
    assert_eq!(consume(&broker, 2).await, [0, 1, 2]);
}
