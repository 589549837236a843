//! `ringwake consume --json | ringwake produce --json` copies records exactly.

use std::process::Stdio;

use ringwake::client::{Client, NewTopic, Position, Record};

use super::{Cli, expect_output};
use crate::harness::Broker;

const RECORDS: usize = 2000;
const PARTITIONS: i32 = 3;

type Data = Option<Vec<u8>>;

#[derive(Debug, PartialEq)]
struct Sample {
    partition: i32,
    timestamp: i64,
    key: Data,
    value: Data,
    headers: Vec<(String, Data)>,
}

fn data(random: &mut fastrand::Rng) -> Data {
    const AWKWARD: [&str; 6] = [
        "",
        "null",
        r#"{"base64":"/w=="}"#,
        "\u{feff}a\r\n",
        "\0\x1b[2J\x7f\u{9b}\u{202e}\u{2028}",
        "\"é\\😀",
    ];
    match random.u8(..4) {
        0 => None,
        1 => random.choice(AWKWARD).map(Into::into),
        _ => Some((0..random.usize(..200)).map(|_| random.u8(..)).collect()),
    }
}

fn sample(random: &mut fastrand::Rng) -> Sample {
    let header = |random: &mut fastrand::Rng| {
        let name = random.choice(["", "a", "é\n"]).unwrap();
        (name.to_owned(), data(random))
    };
    Sample {
        partition: random.i32(0..PARTITIONS),
        timestamp: random.i64(0..1_700_000_000_000),
        key: data(random),
        value: data(random),
        headers: (0..random.usize(..4)).map(|_| header(random)).collect(),
    }
}

async fn write(client: &Client, samples: &[Sample]) {
    let producer = client.producer().build().unwrap();
    for sample in samples {
        let mut record = Record::new("things").partition(sample.partition);
        if let Some(key) = &sample.key {
            record = record.key(key);
        }
        if let Some(value) = &sample.value {
            record = record.value(value);
        }
        for (name, value) in &sample.headers {
            record = match value {
                Some(value) => record.header(name, value),
                None => record.null_header(name),
            };
        }
        producer
            .send(record.timestamp(sample.timestamp))
            .await
            .unwrap();
    }
    producer.close().await.unwrap();
}

async fn read(client: &Client) -> Vec<Sample> {
    let (mut consumer, mut records) = (client.consumer().build().unwrap(), Vec::new());
    consumer
        .assign_topic("things", Position::Earliest)
        .await
        .unwrap();
    consumer
        .catch_up(|record| records.push(record))
        .await
        .unwrap();
    let samples = records.iter().map(|record| Sample {
        partition: record.partition(),
        timestamp: record.timestamp(),
        key: record.key().map(Into::into),
        value: record.value().map(Into::into),
        headers: (record.headers())
            .map(|it| (it.name.into(), it.value.map(Into::into)))
            .collect(),
    });
    samples.collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pipe_copies_every_byte_to_another_cluster() {
    let (from, to) = (Broker::start(), Broker::start());
    for broker in [&from, &to] {
        let topic = NewTopic::new("things").partitions(PARTITIONS);
        let topic = topic.config("retention.ms", "-1");
        broker
            .client()
            .await
            .admin()
            .create_topic(topic)
            .await
            .unwrap();
    }
    let mut random = fastrand::Rng::with_seed(9);
    let mut samples: Vec<_> = (0..RECORDS).map(|_| sample(&mut random)).collect();
    write(&from.client().await, &samples).await;

    let mut consume = Cli::of(&from).command("consume things -e --json");
    let mut consume = consume.stdout(Stdio::piped()).spawn().unwrap();
    let mut produce = Cli::of(&to).command("produce --json --keep-partitions");
    let output = produce.stdin(consume.stdout.take().unwrap()).output();
    expect_output(output.unwrap(), 0, &format!("wrote {RECORDS} records"));
    assert!(consume.wait().unwrap().success());

    let mut copies = read(&to.client().await).await;
    copies.sort_by_key(|it| it.partition);
    samples.sort_by_key(|it| it.partition);
    assert_eq!(copies.len(), samples.len());
    for (copy, sample) in copies.iter().zip(&samples) {
        assert_eq!(copy, sample);
    }
}
