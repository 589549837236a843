//! What a consumer promises while nothing goes wrong.

use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use ringwake::client::{ErrorKind, OffsetReset};

use super::*;

#[tokio::test]
async fn seeking_by_offset_and_by_time_drops_what_was_prefetched() {
    let (_broker, client) = broker_with_topic(1).await;
    let producer = client.producer().batch_bytes(500).build().unwrap();
    for number in 0..100 {
        let value = number.to_string();
        let record = Record::new(TOPIC)
            .value(&value)
            .timestamp(1000 + 10 * number);
        producer.send(record).await.unwrap();
    }
    producer.close().await.unwrap();

    let mut consumer = consumer_from(&client, Position::Offset(7)).await;
    expect_numbers(&mut consumer, 7..9).await;
    assert_eq!(consumer.position(TOPIC, 0), Some(9));
    assert_eq!(consumer.high_watermark(TOPIC, 0), Some(100));
    for (to, offset) in [
        (Position::Offset(53), 53),
        (Position::Timestamp(1205), 21),
        (Position::Earliest, 0),
    ] {
        assert_eq!(consumer.seek(TOPIC, 0, to).await.unwrap(), offset);
        expect_numbers(&mut consumer, offset..offset + 3).await;
    }
    for to in [Position::Timestamp(9999), Position::Latest] {
        assert_eq!(consumer.seek(TOPIC, 0, to).await.unwrap(), 100);
    }
    write_numbers(&client, 100..101).await;
    expect_numbers(&mut consumer, 100..101).await;
    soon(consumer.close()).await.unwrap();
}

#[tokio::test]
async fn a_seek_does_not_wait_for_the_long_poll_to_end() {
    let (_broker, client) = broker_with_topic(1).await;
    write_numbers(&client, 0..2).await;
    let mut consumer = client.consumer().max_wait(PATIENCE * 2).build().unwrap();
    consumer
        .assign(TOPIC, [0], Position::Earliest)
        .await
        .unwrap();
    expect_numbers(&mut consumer, 0..2).await;
    consumer.seek(TOPIC, 0, Position::Offset(0)).await.unwrap();
    expect_numbers(&mut consumer, 0..2).await;
}

#[tokio::test]
async fn each_reset_policy_deals_with_an_offset_that_was_deleted() {
    let (_broker, client) = broker_with_topic(1).await;
    write_numbers(&client, 0..10).await;
    client
        .admin()
        .delete_records(TOPIC, [(0, 4)])
        .await
        .unwrap();
    let start = async |policy| {
        let mut consumer = client.consumer().offset_reset(policy).build().unwrap();
        consumer
            .assign(TOPIC, [0], Position::Offset(1))
            .await
            .unwrap();
        consumer
    };

    expect_numbers(&mut start(OffsetReset::Earliest).await, 4..10).await;

    let mut strict = start(OffsetReset::Fail).await;
    let error = soon(strict.recv()).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.partition()),
        (ErrorKind::OffsetOutOfRange, Some(0))
    );
    strict.seek(TOPIC, 0, Position::Offset(8)).await.unwrap();
    expect_numbers(&mut strict, 8..10).await;

    let mut latest = start(OffsetReset::Latest).await;
    soon(async {
        while latest.position(TOPIC, 0) != Some(10) {
            let waited = tokio::time::timeout(Duration::from_millis(5), latest.recv()).await;
            assert!(waited.is_err(), "{waited:?}");
        }
    })
    .await;
    write_numbers(&client, 10..11).await;
    expect_numbers(&mut latest, 10..11).await;
}

#[tokio::test]
async fn cancelling_a_receive_loses_nothing() {
    let (_broker, client) = broker_with_topic(1).await;
    let mut consumer = consumer_from(&client, Position::Earliest).await;
    let (mut records, mut cancelled) = (Vec::new(), 0);
    for round in 1..=20 {
        let writer = client.clone();
        tokio::spawn(async move { write_numbers(&writer, (round - 1) * 50..round * 50).await });
        while records.len() < round as usize * 50 {
            records.extend(consumer.recv().now_or_never().map(Result::unwrap));
            records.extend(consumer.next().now_or_never().flatten().map(Result::unwrap));
            if consumer.recv_many(&mut records, 3).now_or_never().is_none() {
                cancelled += 1;
                assert!(cancelled < 60_000, "records were lost");
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
    }
    assert!(cancelled > 0);
    assert!(records.iter().map(number_in).eq(0..1000));
}

#[tokio::test]
async fn tight_fetch_limits_starve_no_partition_and_stop_no_large_batch() {
    let (_broker, client) = broker_with_topic(3).await;
    let producer = client.producer().batch_bytes(0).build().unwrap();
    for index in 0..30 {
        let record = Record::new(TOPIC).partition(index % 3).value(&[0; 5000]);
        producer.send(record).await.unwrap();
    }
    producer.close().await.unwrap();

    let mut consumer = client.consumer().prefetch_bytes(1000).build().unwrap();
    consumer
        .assign_topic(TOPIC, Position::Earliest)
        .await
        .unwrap();
    let records = receive(&mut consumer, 6).await;
    for partition in 0..3 {
        assert!(records.iter().any(|record| record.partition() == partition));
    }
    consumer.unassign(TOPIC, 0);
    consumer.unassign(TOPIC, 1);
    let left = 10 - consumer.position(TOPIC, 2).unwrap();
    let rest = receive(&mut consumer, left as usize).await;
    assert!(rest.iter().all(|record| record.partition() == 2));
}

#[tokio::test]
async fn a_consumer_and_its_records_move_between_tasks() {
    let (_broker, client) = broker_with_topic(1).await;
    write_numbers(&client, 0..1).await;
    let reading = tokio::spawn(async move {
        let mut consumer = consumer_from(&client, Position::Timestamp(0)).await;
        consumer.seek(TOPIC, 0, Position::Offset(0)).await.unwrap();
        consumer.next().await.unwrap().unwrap()
    });
    let record = soon(reading).await.unwrap();
    assert_eq!(
        record.value_bytes().unwrap().as_ptr(),
        record.value().unwrap().as_ptr()
    );
}

#[tokio::test]
async fn what_does_not_exist_cannot_be_assigned() {
    let (_broker, client) = broker_with_topic(1).await;
    let mut consumer = client.consumer().build().unwrap();
    for (topic, partition, from, kind) in [
        ("absent", 0, Position::Earliest, ErrorKind::UnknownTopic),
        (TOPIC, 1, Position::Latest, ErrorKind::UnknownPartition),
        (TOPIC, 1, Position::Offset(0), ErrorKind::UnknownPartition),
        (TOPIC, 0, Position::Offset(-1), ErrorKind::InvalidArgument),
        (
            TOPIC,
            0,
            Position::Timestamp(-1),
            ErrorKind::InvalidArgument,
        ),
    ] {
        assert_eq!(
            consumer
                .assign(topic, [partition], from)
                .await
                .unwrap_err()
                .kind(),
            kind
        );
    }
    let error = consumer
        .seek(TOPIC, 0, Position::Earliest)
        .await
        .unwrap_err();
    assert!(error.to_string().contains("not assigned"));
}
