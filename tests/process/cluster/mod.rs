//! Clusters of real processes on loopback.

mod admin_calls;
mod balancing;
mod cleaning;
mod commands;
mod coordinators;
mod dev_cluster;
mod drives;
mod flags;
mod forming;
mod joining;
mod moves;
mod nearby;
mod peer_port;
mod quorum;
mod recovering;
mod repairing;
mod replacing;
pub mod trio;
mod wire;

use std::ops::Range;

use ringwake::client::{Client, NewTopic, Position, Record};

use crate::harness::soon;

const TOPIC: &str = "orders";

/// Long enough for a few thousand to fill several segments and frames.
fn value_of(number: i64) -> String {
    format!("{number:1000}")
}

async fn create_topic(bootstrap: &str, topic: NewTopic) {
    let client = Client::connect(bootstrap).await.unwrap();
    client.admin().create_topic(topic).await.unwrap();
}

/// Writes each number at that offset of the partition, with acks=all.
async fn write_numbers(bootstrap: &str, partition: i32, numbers: Range<i64>) {
    let client = Client::connect(bootstrap).await.unwrap();
    let producer = client.producer().build().unwrap();
    let mut deliveries = Vec::new();
    for number in numbers {
        let value = value_of(number);
        let record = Record::new(TOPIC).partition(partition).value(&value);
        deliveries.push((number, producer.send(record).await.unwrap()));
    }
    for (number, delivery) in deliveries {
        assert_eq!(soon(delivery).await.unwrap().offset, Some(number));
    }
}

/// Checks that the partition begins with exactly these numbers, each at that offset.
async fn expect_numbers(bootstrap: &str, partition: i32, numbers: Range<i64>) {
    let client = Client::connect(bootstrap).await.unwrap();
    let mut consumer = client.consumer().build().unwrap();
    (consumer
        .assign(TOPIC, [partition], Position::Earliest)
        .await)
        .unwrap();
    for number in numbers {
        let record = soon(consumer.recv()).await.unwrap();
        assert_eq!(record.offset(), number);
        assert_eq!(record.value(), Some(value_of(number).as_bytes()));
    }
}
