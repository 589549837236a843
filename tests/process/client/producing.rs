//! What a producer promises while nothing goes wrong.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use ringwake::client::{Acks, Compression, ErrorKind, Partitioner, TimestampType};

use super::*;

/// Long enough that only a flush or a full batch sends anything.
const FOR_EVER: Duration = Duration::from_secs(100);

#[tokio::test]
async fn every_part_of_a_record_comes_back_under_every_codec() {
    use Compression::{Gzip, Lz4, Snappy, Zstd};
    let (_broker, client) = broker_with_topic(1).await;
    let mut consumer = consumer_from(&client, Position::Earliest).await;
    let large = "large ".repeat(100_000);
    for codec in [Compression::None, Gzip, Snappy, Lz4, Zstd] {
        let producer = client.producer().compression(codec).build().unwrap();
        let full = Record::new(TOPIC).key("key").value("value").timestamp(1234);
        for record in [
            full.header("a", "1").null_header("b").header("a", ""),
            Record::new(TOPIC).key("tombstone"),
            Record::new(TOPIC).value(""),
            Record::new(TOPIC).value(&large),
        ] {
            producer.send(record).await.unwrap();
        }
        producer.close().await.unwrap();

        let records = receive(&mut consumer, 4).await;
        let parts: Vec<_> = records
            .iter()
            .map(|record| (record.key(), record.value()))
            .collect();
        let text = |text: &'static str| Some(text.as_bytes());
        assert_eq!(
            parts[..3],
            [
                (text("key"), text("value")),
                (text("tombstone"), None),
                (None, text(""))
            ]
        );
        assert!(parts[3] == (None, Some(large.as_bytes())), "{codec:?}");
        let headers: Vec<_> = records[0]
            .headers()
            .map(|header| (header.name, header.value))
            .collect();
        assert_eq!(headers, [("a", text("1")), ("b", None), ("a", text(""))]);
        assert_eq!((records[0].topic(), records[0].timestamp()), (TOPIC, 1234));
        assert!(records[1].timestamp() > 1_700_000_000_000);
    }
}

#[tokio::test]
async fn each_level_of_acks_delivers_in_order() {
    let (_broker, client) = broker_with_topic(1).await;
    let mut consumer = consumer_from(&client, Position::Earliest).await;
    for (acks, start) in [(Acks::None, 0), (Acks::Leader, 2000), (Acks::All, 4000)] {
        let producer = client
            .producer()
            .acks(acks)
            .batch_bytes(1000)
            .build()
            .unwrap();
        let deliveries = send_numbers(&producer, start..start + 2000).await;
        producer.close().await.unwrap();
        for (delivery, offset) in deliveries.iter().zip(start..) {
            let acknowledged = delivery.try_result().unwrap().unwrap().offset;
            assert_eq!(acknowledged, (acks != Acks::None).then_some(offset));
        }
        expect_numbers(&mut consumer, start..start + 2000).await;
    }
}

#[tokio::test]
async fn a_topic_may_stamp_records_with_the_brokers_clock() {
    let broker = Broker::start();
    let client = broker.client().await;
    let topic = NewTopic::new(TOPIC).config("message.timestamp.type", "LogAppendTime");
    client.admin().create_topic(topic).await.unwrap();
    let producer = client.producer().build().unwrap();
    let delivery = producer
        .send(Record::new(TOPIC).timestamp(1))
        .await
        .unwrap();
    let stamped = delivery.await.unwrap().log_append_time;

    let record = consumer_from(&client, Position::Earliest)
        .await
        .recv()
        .await
        .unwrap();
    assert_eq!(Some(record.timestamp()), stamped);
    assert_eq!(record.timestamp_type(), TimestampType::LogAppendTime);
}

#[tokio::test]
async fn each_partitioner_spreads_records_as_it_says() {
    let (_broker, client) = broker_with_topic(7).await;
    let partitions = async |partitioner, keys: &[&str]| {
        let builder = client.producer().partitioner(partitioner).linger(FOR_EVER);
        let producer = builder.build().unwrap();
        let mut deliveries = Vec::new();
        for key in keys {
            deliveries.push(producer.send(Record::new(TOPIC).key(key)).await.unwrap());
        }
        producer.close().await.unwrap();
        let acknowledged = deliveries
            .iter()
            .map(|delivery| delivery.try_result().unwrap());
        acknowledged
            .map(|result| result.unwrap().partition)
            .collect::<Vec<_>>()
    };
    let keys = ["21", "foobar", "a-little-bit-long-string", "abc"];

    let java_hashes = [-973932308, -790332482, -985981536, 479470107];
    let expected = java_hashes.map(|hash| (hash & i32::MAX) % 7);
    assert_eq!(partitions(Partitioner::ByKey, &keys).await, expected);

    let turns = partitions(Partitioner::RoundRobin, &keys).await;
    assert_eq!(turns, [0, 1, 2, 3].map(|step| (turns[0] + step) % 7));

    let stuck = partitions(Partitioner::Sticky, &keys).await;
    assert_eq!(stuck, [stuck[0]; 4]);

    let by_length =
        Partitioner::custom(|record, count| record.get_key().unwrap().len() as i32 % count);
    assert_eq!(partitions(by_length, &keys).await, [2, 6, 3, 3]);
}

#[tokio::test]
async fn records_without_keys_reach_every_partition_and_each_batch_is_reported_in_order() {
    let (_broker, client) = broker_with_topic(4).await;
    let ends = Arc::new(Mutex::new([0; 4]));
    let seen = ends.clone();
    let builder = client.producer().batch_bytes(500).on_batch(move |report| {
        let end = &mut seen.lock().unwrap()[report.partition as usize];
        assert_eq!(report.result.unwrap(), Some(*end));
        *end += report.record_count as i64;
    });
    let producer = builder.build().unwrap();
    for _ in 0..1000 {
        producer
            .send(Record::new(TOPIC).value("value"))
            .await
            .unwrap();
    }
    producer.flush().await;
    let ends = *ends.lock().unwrap();
    assert_eq!(ends.iter().sum::<i64>(), 1000);
    assert!(ends.iter().all(|end| *end > 100), "{ends:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn tasks_that_share_a_small_buffer_each_keep_their_order() {
    let (_broker, client) = broker_with_topic(1).await;
    let producer = client
        .producer()
        .buffer_bytes(8192)
        .linger(FOR_EVER)
        .build()
        .unwrap();
    let tasks = [0, 1, 2, 3].map(|task| {
        let producer = producer.clone();
        tokio::spawn(async move { send_numbers(&producer, task * 2000..(task + 1) * 2000).await })
    });
    let mut sent = Vec::new();
    for task in tasks {
        sent.push(soon(task).await.unwrap());
    }
    producer.close().await.unwrap();
    for deliveries in sent {
        assert!(offsets_of(deliveries).await.is_sorted());
    }
    assert_eq!(end_offset(&client, 0).await, 8000);
}

#[tokio::test]
async fn a_full_buffer_makes_send_wait_and_a_cancelled_send_sends_nothing() {
    let (broker, client) = broker_with_topic(1).await;
    let producer = client.producer().buffer_bytes(100_000).build().unwrap();
    producer.partition_count(TOPIC).await.unwrap();
    broker.freeze();
    let mut accepted = 0;
    while producer
        .send(Record::new(TOPIC).value(&[0; 1000]))
        .now_or_never()
        .is_some()
    {
        accepted += 1;
    }
    assert!((90..100).contains(&accepted), "{accepted}");
    assert!(producer.buffered_bytes() <= 100_000);

    broker.thaw();
    let last = soon(producer.send(Record::new(TOPIC).value(&[0; 1000])))
        .await
        .unwrap();
    assert_eq!(soon(last).await.unwrap().offset, Some(accepted));
    assert_eq!(producer.buffered_bytes(), 0);
}

#[tokio::test]
async fn close_sends_what_lingers_and_ends_every_clone() {
    let (_broker, client) = broker_with_topic(1).await;
    let producer = client.producer().linger(FOR_EVER).build().unwrap();
    let clone = producer.clone();
    send_numbers(&producer, 0..3).await;
    soon(producer.close()).await.unwrap();
    assert_eq!(end_offset(&client, 0).await, 3);
    let error = clone.send(Record::new(TOPIC)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Closed);
}

#[tokio::test]
async fn dropping_a_producer_neither_blocks_nor_loses_its_records() {
    let (broker, client) = broker_with_topic(1).await;
    let producer = client.producer().linger(FOR_EVER).build().unwrap();
    let deliveries = send_numbers(&producer, 0..3).await;
    broker.freeze();
    drop((producer, client));
    broker.thaw();
    assert_eq!(offsets_of(deliveries).await, [0, 1, 2]);
}

#[test]
fn deliveries_fail_when_their_runtime_shuts_down() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (_producer, deliveries) = runtime.block_on(async {
        let (_broker, client) = broker_with_topic(1).await;
        let producer = client.producer().linger(FOR_EVER).build().unwrap();
        let deliveries = send_numbers(&producer, 0..1).await;
        (producer, deliveries)
    });
    drop(runtime);
    let error = deliveries[0].try_result().unwrap().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Closed);
}

#[tokio::test]
async fn a_batch_that_the_broker_refuses_fails_alone() {
    let (_broker, client) = broker_with_topic(1).await;
    let producer = client.producer().build().unwrap();
    offsets_of(send_numbers(&producer, 0..1).await).await;
    let oversized = vec![0; 2 << 20];
    let refused = producer
        .send(Record::new(TOPIC).value(&oversized))
        .await
        .unwrap();
    let behind = send_numbers(&producer, 1..4).await;

    let error = refused.await.unwrap_err();
    assert_eq!(
        (error.kind(), error.partition()),
        (ErrorKind::RecordTooLarge, Some(0))
    );
    assert!(!error.is_retriable() && !error.may_have_been_written());
    assert_eq!(offsets_of(behind).await, [1, 2, 3]);
}

#[tokio::test]
async fn topics_are_created_on_demand_and_new_partitions_are_found() {
    let broker = Broker::start_with(&["--set", "num.partitions=2"]);
    let producer = broker.client().await.producer().build().unwrap();
    assert_eq!(producer.partition_count(TOPIC).await.unwrap(), 2);
    broker
        .client()
        .await
        .admin()
        .grow_topic(TOPIC, 3)
        .await
        .unwrap();
    let delivery = producer
        .send(Record::new(TOPIC).partition(2))
        .await
        .unwrap();
    assert_eq!(delivery.await.unwrap().partition, 2);
}

#[tokio::test]
async fn bad_records_and_settings_are_refused_by_name() {
    let (_broker, client) = broker_with_topic(1).await;
    let builder = client
        .producer()
        .auto_create_topics(false)
        .max_request_bytes(4096);
    let producer = builder.build().unwrap();
    for (record, kind) in [
        (Record::new("absent"), ErrorKind::UnknownTopic),
        (Record::new("no spaces"), ErrorKind::InvalidArgument),
        (Record::new(TOPIC).partition(1), ErrorKind::UnknownPartition),
        (
            Record::new(TOPIC).partition(-1),
            ErrorKind::UnknownPartition,
        ),
        (Record::new(TOPIC).timestamp(-5), ErrorKind::InvalidArgument),
        (
            Record::new(TOPIC).value(&[0; 4096]),
            ErrorKind::RecordTooLarge,
        ),
    ] {
        assert_eq!(producer.send(record).await.unwrap_err().kind(), kind);
    }
    for (builder, name) in [
        (
            client.producer().acks(Acks::Leader).idempotence(true),
            "idempotence",
        ),
        (client.producer().max_in_flight(6), "max_in_flight"),
        (client.producer().linger(Duration::MAX), "linger"),
    ] {
        assert!(builder.build().unwrap_err().to_string().contains(name));
    }
}
