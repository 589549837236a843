//! The client against a real broker that is killed, frozen, absent or out of earshot.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ringwake::client::{ErrorKind, OffsetReset};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::block_in_place;

use super::relay::Relay;
use super::*;
use crate::harness::Port;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn killing_the_broker_under_load_loses_and_repeats_nothing() {
    const PARTITIONS: i64 = 4;
    let (mut broker, client) = broker_with_topic(PARTITIONS as i32).await;
    let builder = client.producer().batch_bytes(2000).buffer_bytes(200_000);
    let producer = builder.linger(Duration::ZERO).build().unwrap();
    let enough = Arc::new(AtomicBool::new(false));
    let stop = enough.clone();
    let writer = tokio::spawn(async move {
        let mut deliveries = Vec::new();
        while !stop.load(Ordering::Relaxed) {
            let number = deliveries.len() as i64;
            let value = format!("{number:100}");
            let record = Record::new(TOPIC)
                .partition((number % PARTITIONS) as i32)
                .value(&value);
            deliveries.push(producer.send(record).await.unwrap());
        }
        offsets_of(deliveries).await
    });
    let mut consumer = client
        .consumer()
        .offset_reset(OffsetReset::Fail)
        .prefetch_bytes(100_000)
        .build()
        .unwrap();
    consumer
        .assign_topic(TOPIC, Position::Earliest)
        .await
        .unwrap();

    let mut records = Vec::new();
    for _ in 0..4 {
        // Past what was there at the restart, so that each kill lands on a flowing producer.
        let end = end_offset(&client, 0).await;
        while consumer.position(TOPIC, 0).unwrap() < end + 500 {
            records.extend(receive(&mut consumer, 100).await);
        }
        block_in_place(|| broker.restart());
    }
    enough.store(true, Ordering::Relaxed);
    let offsets = soon(writer).await.unwrap();
    assert!(
        offsets
            .iter()
            .zip(0..)
            .all(|(offset, number)| *offset == number / PARTITIONS)
    );

    let missing = offsets.len() - records.len();
    records.extend(receive(&mut consumer, missing).await);
    let mut ends = [0; PARTITIONS as usize];
    for record in &records {
        let end = &mut ends[record.partition() as usize];
        assert_eq!(
            (record.offset(), number_in(record)),
            (*end, *end * PARTITIONS + i64::from(record.partition()))
        );
        *end += 1;
    }
    for (partition, end) in (0..).zip(ends) {
        assert_eq!(end_offset(&client, partition).await, end);
    }
}

#[tokio::test]
async fn batches_whose_acknowledgements_are_lost_are_written_once() {
    let port = Port::claim();
    let broker = Broker::start_with(&["--advertise", &port.address()]);
    let relay = Relay::start(&port, broker.address()).await;
    let client = Client::connect(&port.address()).await.unwrap();
    let producer = client.producer().batch_bytes(0).build().unwrap();
    offsets_of(send_numbers(&producer, 0..1).await).await;

    relay.lose_replies();
    let deliveries = send_numbers(&producer, 1..20).await;
    let onlooker = Client::connect(&port.address()).await.unwrap();
    soon(async { while end_offset(&onlooker, 0).await < 2 {} }).await;
    assert!(deliveries[0].try_result().is_none());
    relay.cut();

    assert!(offsets_of(deliveries).await.into_iter().eq(1..20));
    assert_eq!(end_offset(&client, 0).await, 20);
}

/// Runs `call` with the answer to its first change lost.
async fn with_first_answer_lost(
    relay: &Relay,
    call: impl Future<Output = ringwake::client::Result<()>>,
) -> Result<(), ErrorKind> {
    relay.lose_answer_to_next_change();
    let outcome = soon(call).await;
    assert!(relay.has_lost_answer());
    outcome.map_err(|error| error.kind())
}

#[tokio::test]
async fn a_change_whose_answer_is_lost_ends_as_if_it_had_been_answered() {
    let port = Port::claim();
    let broker = Broker::start_with(&["--advertise", &port.address()]);
    let relay = Relay::start(&port, broker.address()).await;
    let admin = Client::connect(&port.address()).await.unwrap().admin();

    for expected in [Ok(()), Err(ErrorKind::TopicExists)] {
        let creating = admin.create_topic(NewTopic::new(TOPIC).partitions(2));
        assert_eq!(with_first_answer_lost(&relay, creating).await, expected);
    }
    for expected in [Ok(()), Err(ErrorKind::InvalidArgument)] {
        let growing = admin.grow_topic(TOPIC, 3);
        assert_eq!(with_first_answer_lost(&relay, growing).await, expected);
    }
    for expected in [Ok(()), Err(ErrorKind::UnknownTopic)] {
        let deleting = admin.delete_topic(TOPIC);
        assert_eq!(with_first_answer_lost(&relay, deleting).await, expected);
    }
}

#[tokio::test]
async fn connecting_to_a_frozen_broker_times_out_with_its_address() {
    let broker = Broker::start();
    broker.freeze();
    let builder = Client::builder(broker.address()).operation_timeout(Duration::from_millis(200));
    let error = builder.connect().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert!(error.to_string().contains(&broker.address()), "{error}");
}

#[tokio::test]
async fn a_frozen_broker_times_deliveries_out_and_the_producer_goes_on_afterwards() {
    let (broker, client) = broker_with_topic(1).await;
    let producer = client
        .producer()
        .delivery_timeout(Duration::from_secs(3))
        .build()
        .unwrap();
    offsets_of(send_numbers(&producer, 0..1).await).await;
    broker.freeze();
    let error = soon(send_numbers(&producer, 1..2).await.remove(0))
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert!(
        error.is_retriable() && error.may_have_been_written(),
        "{error}"
    );

    broker.thaw();
    let offset = offsets_of(send_numbers(&producer, 2..3).await).await[0];
    expect_numbers(
        &mut consumer_from(&client, Position::Offset(offset)).await,
        2..3,
    )
    .await;
}

#[tokio::test]
async fn close_says_why_records_could_not_be_delivered() {
    let (mut broker, client) = broker_with_topic(1).await;
    let producer = client
        .producer()
        .delivery_timeout(Duration::from_secs(1))
        .build()
        .unwrap();
    producer.partition_count(TOPIC).await.unwrap();
    assert!(broker.stop().success());
    send_numbers(&producer, 0..1).await;
    let error = soon(producer.close()).await.unwrap_err();
    assert!(error.kind() == ErrorKind::TimedOut && !error.may_have_been_written());
    assert!(error.to_string().contains(&broker.address()), "{error}");
}

#[tokio::test]
async fn producers_and_consumers_follow_a_topic_that_is_created_again() {
    let (broker, client) = broker_with_topic(1).await;
    let producer = client.producer().build().unwrap();
    offsets_of(send_numbers(&producer, 0..5).await).await;
    let mut lenient = consumer_from(&client, Position::Earliest).await;
    let mut strict = client
        .consumer()
        .offset_reset(OffsetReset::Fail)
        .build()
        .unwrap();
    strict.assign_topic(TOPIC, Position::Latest).await.unwrap();
    expect_numbers(&mut lenient, 0..5).await;

    let admin = broker.client().await.admin();
    admin.delete_topic(TOPIC).await.unwrap();
    for consumer in [&mut lenient, &mut strict] {
        assert_eq!(
            soon(consumer.recv()).await.unwrap_err().kind(),
            ErrorKind::UnknownTopic
        );
    }
    admin.create_topic(NewTopic::new(TOPIC)).await.unwrap();

    assert!(
        offsets_of(send_numbers(&producer, 100..110).await)
            .await
            .into_iter()
            .eq(0..10)
    );
    expect_numbers(&mut lenient, 100..110).await;
    assert_eq!(
        soon(strict.recv()).await.unwrap_err().kind(),
        ErrorKind::LogTruncated
    );
}

#[tokio::test]
async fn a_deleted_topic_is_created_again_by_a_record_but_not_by_an_idle_producer() {
    let broker = Broker::start();
    let restless = Client::builder(broker.address()).metadata_max_age(Duration::from_millis(10));
    let client = restless.connect().await.unwrap();
    let producer = client.producer().build().unwrap();
    offsets_of(send_numbers(&producer, 0..5).await).await;
    client.admin().delete_topic(TOPIC).await.unwrap();
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert_eq!(client.admin().list_topics().await.unwrap(), []);
    assert_eq!(offsets_of(send_numbers(&producer, 5..6).await).await, [0]);
}

#[tokio::test]
async fn connecting_fails_at_once_or_waits_as_asked_and_passes_over_a_dead_address() {
    let (mut broker, dead) = (Broker::stopped(&[]), Port::claim());
    let error = Client::connect(&dead.address()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Connection);
    assert!(error.to_string().contains(&dead.address()), "{error}");

    let both = format!("{}, {}", dead.address(), broker.address());
    let waiting = tokio::spawn(Client::builder(both).wait_for_brokers(true).connect());
    let _broker = tokio::task::spawn_blocking(|| {
        broker.restart();
        broker
    })
    .await;
    soon(waiting).await.unwrap().unwrap();
}

#[tokio::test]
async fn a_server_that_is_no_broker_is_named_as_such() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let serving = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        stream.read_u32().await.unwrap();
        stream
            .write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            .await
            .unwrap();
        stream
    };
    let (connected, _stream) = tokio::join!(Client::connect(&address), serving);
    assert_eq!(connected.unwrap_err().kind(), ErrorKind::Protocol);
}
