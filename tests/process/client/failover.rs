//! The client against a scripted cluster: elections, truncation, old versions and bad batches.

use std::time::Duration;

use ringwake::client::{Acks, ErrorKind, OffsetReset};
use ringwake::internals::protocol::{ApiKey, ErrorCode, NodeId};

use super::mock::{Mock, Script};
use super::*;
use crate::harness::Port;

/// Writes and reads before and after `change`, with a client each so that neither helps the other.
async fn carry_on_through(mock: &Mock, change: impl FnOnce(&mut Script)) {
    let producer = mock
        .client()
        .await
        .producer()
        .batch_bytes(0)
        .build()
        .unwrap();
    let mut consumer = consumer_from(&mock.client().await, Position::Earliest).await;
    offsets_of(send_numbers(&producer, 0..10).await).await;
    expect_numbers(&mut consumer, 0..10).await;

    change(&mut mock.script());
    assert!(
        offsets_of(send_numbers(&producer, 10..40).await)
            .await
            .into_iter()
            .eq(10..40)
    );
    expect_numbers(&mut consumer, 10..40).await;
}

#[tokio::test]
async fn a_new_leader_is_found_from_metadata() {
    carry_on_through(&Mock::start().await, |script| {
        script.without_hints = true;
        script.elect(1);
    })
    .await;
}

#[tokio::test]
async fn a_new_leader_is_found_from_the_old_ones_hint_while_metadata_lags() {
    carry_on_through(&Mock::start().await, |script| {
        script.stale_metadata = true;
        script.elect(1);
    })
    .await;
}

#[tokio::test]
async fn a_frozen_leader_is_left_without_waiting_for_a_timeout() {
    carry_on_through(&Mock::start().await, |script| {
        script.frozen = Some(NodeId(0));
        script.elect(1);
    })
    .await;
}

#[tokio::test]
async fn without_acknowledgements_a_closed_connection_leads_to_the_new_leader() {
    let mock = Mock::start().await;
    let producer = mock
        .client()
        .await
        .producer()
        .acks(Acks::None)
        .build()
        .unwrap();
    producer.partition_count(TOPIC).await.unwrap();
    mock.script().elect(1);
    soon(async {
        while mock.script().log.is_empty() {
            send_numbers(&producer, 0..1).await;
            producer.flush().await;
        }
    })
    .await;
}

#[tokio::test]
async fn an_admin_call_leaves_a_frozen_leader_once_another_is_elected() {
    let mock = Mock::start().await;
    let client = mock.client().await;
    mock.script().write(0..3);
    mock.script().frozen = Some(NodeId(0));
    let election = async {
        tokio::time::sleep(Duration::from_millis(400)).await;
        mock.script().elect(1);
    };
    assert_eq!(tokio::join!(soon(end_offset(&client, 0)), election).0, 3);
}

#[tokio::test]
async fn passing_refusals_with_five_in_flight_keep_the_order() {
    carry_on_through(&Mock::start().await, |script| {
        use ErrorCode as Code;
        script.refusals = [
            Code::NOT_ENOUGH_REPLICAS,
            Code::NONE,
            Code::REQUEST_TIMED_OUT,
        ]
        .into();
    })
    .await;
}

#[tokio::test]
async fn a_broker_that_has_forgotten_the_producer_gets_a_new_epoch() {
    let mock = Mock::start().await;
    carry_on_through(&mock, |script| {
        script.refusals.push_back(ErrorCode::UNKNOWN_PRODUCER_ID)
    })
    .await;
    assert_eq!(mock.script().log[10].header.producer_epoch(), 1);
}

#[tokio::test]
async fn a_broker_from_before_topic_ids_and_leader_epochs_is_spoken_to_in_its_versions() {
    let mock = Mock::start().await;
    let kafka_1_0 = [
        (ApiKey::ApiVersions, 1),
        (ApiKey::Metadata, 5),
        (ApiKey::Produce, 5),
        (ApiKey::Fetch, 6),
        (ApiKey::ListOffsets, 2),
        (ApiKey::InitProducerId, 0),
        (ApiKey::OffsetForLeaderEpoch, 0),
    ];
    mock.script().newest_versions = kafka_1_0.map(|(key, version)| (key.code(), version)).into();
    carry_on_through(&mock, |script| script.elect(1)).await;
    let admin = mock.client().await.admin();
    let error = admin
        .list_offsets(TOPIC, [0], OffsetQuery::MaxTimestamp)
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
}

#[tokio::test]
async fn a_missing_api_is_not_hidden_by_a_broker_that_is_down() {
    let (mock, unused) = (Mock::start().await, Port::claim());
    mock.script().ports[1] = unused.number;
    mock.script().newest_versions = [(ApiKey::DescribeClusterStatus.code(), -1)].into();
    let admin = mock.client().await.admin();
    // Each broker is asked first in turn.
    for _ in 0..2 {
        let error = soon(admin.cluster_status()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
    }
}

#[tokio::test]
async fn a_truncation_is_noticed_though_the_new_leaders_log_is_longer() {
    let mock = Mock::start().await;
    let client = mock.client().await;
    mock.script().write(0..10);
    let mut lenient = consumer_from(&client, Position::Earliest).await;
    let mut strict = client
        .consumer()
        .offset_reset(OffsetReset::Fail)
        .build()
        .unwrap();
    strict
        .assign_topic(TOPIC, Position::Earliest)
        .await
        .unwrap();
    expect_numbers(&mut lenient, 0..10).await;
    expect_numbers(&mut strict, 0..10).await;

    mock.script().log.truncate(6);
    mock.script().elect(1);
    mock.script().write(106..115);
    expect_numbers(&mut lenient, 106..115).await;
    let error = soon(strict.recv()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LogTruncated);
    assert!(error.to_string().contains("offsets 6 to 9"), "{error}");
}

#[tokio::test]
async fn a_damaged_batch_is_reported_after_the_good_records_and_can_be_sought_past() {
    let mock = Mock::start().await;
    mock.script().write(0..10);
    let other_body = mock.script().log[0].body.clone();
    mock.script().log[2].body = other_body;
    let mut consumer = consumer_from(&mock.client().await, Position::Earliest).await;

    assert_eq!(
        soon(consumer.recv_many(&mut Vec::new(), 100))
            .await
            .unwrap(),
        2
    );
    assert_eq!(
        consumer.recv().await.unwrap_err().kind(),
        ErrorKind::CorruptRecord
    );
    assert_eq!(consumer.position(TOPIC, 0), Some(2));
    consumer.seek(TOPIC, 0, Position::Offset(3)).await.unwrap();
    expect_numbers(&mut consumer, 3..10).await;
}

#[tokio::test]
async fn fetching_pauses_at_the_prefetch_limit_and_resumes_as_records_are_received() {
    let mock = Mock::start().await;
    mock.script().write(0..200);
    let mut consumer = mock
        .client()
        .await
        .consumer()
        .prefetch_bytes(1000)
        .build()
        .unwrap();
    consumer
        .assign_topic(TOPIC, Position::Earliest)
        .await
        .unwrap();
    expect_numbers(&mut consumer, 0..1).await;
    tokio::time::sleep(Duration::from_millis(200)).await;
    // Each reply holds four batches of 69 bytes.
    assert!(mock.script().fetches <= 4);
    expect_numbers(&mut consumer, 1..200).await;
}

#[tokio::test]
async fn a_last_stable_offset_that_the_broker_does_not_know_is_no_high_watermark() {
    let mock = Mock::start().await;
    mock.script().write(0..2);
    let builder = mock.client().await.consumer().read_committed(true);
    let mut consumer = builder.build().unwrap();
    (consumer.assign_topic(TOPIC, Position::Earliest).await).unwrap();
    expect_numbers(&mut consumer, 0..2).await;
    assert_eq!(consumer.high_watermark(TOPIC, 0), None);
}
