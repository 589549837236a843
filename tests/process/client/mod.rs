//! The client against a real broker, and against a scripted cluster for what one node cannot show.

mod access;
mod admin;
mod consuming;
mod failover;
mod faults;
mod groups;
mod logins;
mod mock;
mod producing;
mod relay;
mod scene;
mod streams;
mod transactions;
mod transforming;

use std::ops::Range;

use ringwake::client::{
    Client, ConsumedRecord, Consumer, Delivery, NewTopic, OffsetQuery, Position, Producer, Record,
};

use crate::harness::{Broker, PATIENCE, soon, until};

const TOPIC: &str = "orders";

/// A broker that has [`TOPIC`], and a client of it.
async fn broker_with_topic(partitions: i32) -> (Broker, Client) {
    let broker = Broker::start();
    let client = broker.client().await;
    let topic = NewTopic::new(TOPIC).partitions(partitions);
    client.admin().create_topic(topic).await.unwrap();
    (broker, client)
}

/// Sends each number as a value, to partition 0.
async fn send_numbers(producer: &Producer, numbers: Range<i64>) -> Vec<Delivery> {
    let mut deliveries = Vec::new();
    for number in numbers {
        let value = number.to_string();
        let record = Record::new(TOPIC).partition(0).value(&value);
        deliveries.push(producer.send(record).await.unwrap());
    }
    deliveries
}

async fn offsets_of(deliveries: Vec<Delivery>) -> Vec<i64> {
    let mut offsets = Vec::new();
    for delivery in deliveries {
        offsets.push(soon(delivery).await.unwrap().offset.unwrap());
    }
    offsets
}

async fn write_numbers(client: &Client, numbers: Range<i64>) {
    let producer = client.producer().build().unwrap();
    offsets_of(send_numbers(&producer, numbers).await).await;
}

async fn consumer_from(client: &Client, position: Position) -> Consumer {
    let mut consumer = client.consumer().build().unwrap();
    consumer.assign_topic(TOPIC, position).await.unwrap();
    consumer
}

async fn receive(consumer: &mut Consumer, count: usize) -> Vec<ConsumedRecord> {
    let mut records = Vec::new();
    while records.len() < count {
        let missing = count - records.len();
        soon(consumer.recv_many(&mut records, missing))
            .await
            .unwrap();
    }
    records
}

fn number_in(record: &ConsumedRecord) -> i64 {
    let text = str::from_utf8(record.value().unwrap()).unwrap();
    text.trim().parse().unwrap()
}

async fn expect_numbers(consumer: &mut Consumer, numbers: Range<i64>) {
    let expected: Vec<_> = numbers.collect();
    let records = receive(consumer, expected.len()).await;
    assert_eq!(records.iter().map(number_in).collect::<Vec<_>>(), expected);
}

async fn end_offset(client: &Client, partition: i32) -> i64 {
    let listed = client
        .admin()
        .list_offsets(TOPIC, [partition], OffsetQuery::Latest)
        .await;
    listed.unwrap()[0].offset.unwrap()
}
