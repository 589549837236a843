//! A broker that is short of memory, disk or connections goes on serving.

use super::*;
use crate::harness::eventually;

pub(super) fn small_broker(flags: &[&str]) -> Broker {
    let mut broker = Broker::stopped(flags);
    (broker.shards, broker.memory) = (1, "16MiB");
    broker.restart();
    broker
}

#[test]
fn a_batch_larger_than_the_memory_cap_is_written_and_read_back() {
    let broker = small_broker(&["--set", "message.max.bytes=50000000"]);
    let mut socket = Socket::with_topic(&broker, 1);
    let sent = batch(&[0], 20 << 20);
    assert_eq!(socket.produce(0, sent.clone()), ErrorCode::NONE);
    let found = socket
        .fetch(&fetch_request(&[0]))
        .remove(0)
        .records
        .into_bytes();
    assert!(found[16..] == sent[16..]);
}

#[test]
fn senders_that_stall_in_mid_request_are_dropped_when_others_need_their_memory() {
    let broker = small_broker(&[]);
    let mut socket = Socket::with_topic(&broker, 1);
    let request = encode_request(
        0,
        BY_NAME,
        "test",
        &produce_request(0, batch(&[0], 1_000_000)),
    )
    .to_bytes();
    let mut stalled: Vec<_> = (0..6).map(|_| Socket::to(&broker)).collect();
    for socket in &mut stalled {
        socket.0.write_all(&request[..request.len() - 1]).unwrap();
    }
    eventually("a stalled sender to be dropped", || {
        assert_eq!(socket.produce(0, batch(&[0], 1_000_000)), ErrorCode::NONE);
        broker
            .log()
            .contains("stalled halfway through a request")
            .then_some(())
    });
}

#[test]
fn readers_that_never_read_are_dropped_when_others_need_their_memory() {
    let broker = small_broker(&[]);
    let mut socket = Socket::with_topic(&broker, 1);
    socket.produce(0, batch(&[0], 1_000_000));
    let mut deaf: Vec<_> = (0..6).map(|_| Socket::to(&broker)).collect();
    for socket in &mut deaf {
        (0..100).for_each(|_| socket.send(BY_NAME, &fetch_request(&[0])));
    }
    eventually("a deaf reader to be dropped", || {
        assert_eq!(batch_count(&socket.fetch(&fetch_request(&[0]))[0]), 1);
        broker
            .log()
            .contains("stalled halfway through a reply")
            .then_some(())
    });
}

#[test]
fn a_disk_within_its_reserve_refuses_producers_by_name_and_serves_readers() {
    let mut broker = Broker::start();
    Socket::with_topic(&broker, 1).produce(0, batch(&[0], 1));
    broker.flags = vec![
        "--set".into(),
        format!("log.disk.reserve.bytes={}", 1u64 << 50),
    ];
    broker.restart();
    let mut socket = Socket::to(&broker);
    let refusal = socket
        .ask(BY_NAME, &produce_request(0, batch(&[0], 1)))
        .responses
        .remove(0)
        .partition_responses
        .remove(0);
    assert_eq!(refusal.error_code, ErrorCode::KAFKA_STORAGE_ERROR);
    assert!(refusal.error_message.unwrap().contains("disk is full"));
    assert_eq!(batch_count(&socket.fetch(&fetch_request(&[0]))[0]), 1);
    assert!(broker.log().contains("is full"));
}

#[test]
fn a_connection_past_the_limit_is_closed_and_the_log_says_why() {
    let broker = Broker::start_with(&["--set", "max.connections=1"]);
    let mut first = Socket::with_topic(&broker, 1);
    assert_eq!(Socket::to(&broker).0.read(&mut [0]).unwrap(), 0);
    assert_eq!(first.produce(0, batch(&[0], 1)), ErrorCode::NONE);
    broker.wait_until_logged("max.connections");
}

#[test]
fn a_backlog_is_read_whole_while_its_reads_give_way_to_a_producer() {
    let broker = small_broker(&["--set", "log.cold.read.bytes.per.second=16777216"]);
    let mut socket = Socket::with_topic(&broker, 2);
    (0..40).for_each(|_| assert_eq!(socket.produce(0, batch(&[0], 500_000)), ErrorCode::NONE));
    let mut live = Socket::to(&broker);
    let producer = std::thread::spawn(move || {
        let began = std::time::Instant::now();
        // Long enough for the shard to notice.
        while began.elapsed().as_secs() < 3 {
            assert_eq!(live.produce(1, batch(&[0], 10)), ErrorCode::NONE);
        }
    });
    let mut request = fetch_request(&[0]);
    (request.min_bytes, request.max_wait_ms) = (1, 600_000);
    for offset in (0..40).cycle().take_while(|_| !producer.is_finished()) {
        request.topics[0].partitions[0].fetch_offset = Offset(offset);
        let mut records = socket.fetch(&request).remove(0).records.into_bytes();
        let first = Batch::split_from(&mut records).unwrap().unwrap();
        assert_eq!(first.header.base_offset(), Offset(offset));
    }
    producer.join().unwrap();
}

#[test]
fn deleted_records_and_topics_give_their_space_back() {
    let broker = Broker::start_with(&["--set", "log.segment.bytes=4194304"]);
    let mut socket = Socket::with_topic(&broker, 1);
    (0..10).for_each(|_| assert_eq!(socket.produce(0, batch(&[0], 1_000_000)), ErrorCode::NONE));
    let is_empty = |name| {
        let entries = std::fs::read_dir(broker.data_directory().join(name));
        entries.ok()?.next().is_none().then_some(())
    };
    socket.delete_records(8);
    eventually("the segments to be swept", || is_empty("trash"));
    socket.delete_topic();
    eventually("the topic to be swept", || {
        is_empty("topics").and(is_empty("trash"))
    });
}
