//! Managing quotas, and being held to them. A busy machine only makes things slower, so times are
//! checked from below alone.

use std::time::{Duration, Instant};

use ringwake::internals::protocol::messages::metadata::MetadataRequest;
use ringwake::internals::protocol::messages::{alter_client_quotas::*, describe_client_quotas::*};

use super::*;
use crate::harness::eventually;

const PRODUCED: &str = "producer_byte_rate";
const CONSUMED: &str = "consumer_byte_rate";

type Entity<'a> = &'a [(&'static str, Option<&'static str>)];

const ANONYMOUS: Entity<'_> = &[("user", Some("ANONYMOUS"))];

pub(super) fn entry(entity: Entity<'_>, key: &'static str, limit: Option<f64>) -> EntryData {
    let parts = entity.iter().map(|&(entity_type, name)| EntityData {
        entity_type: entity_type.into(),
        entity_name: name.map(Into::into),
    });
    let op = OpData {
        key: key.into(),
        value: limit.unwrap_or_default().into(),
        remove: limit.is_none(),
    };
    EntryData {
        entity: parts.collect(),
        ops: vec![op],
    }
}

pub(super) fn alter(
    socket: &mut Socket,
    entries: Vec<EntryData>,
    validate_only: bool,
) -> Vec<ErrorCode> {
    let response = socket.ask(
        1,
        &AlterClientQuotasRequest {
            entries,
            validate_only,
        },
    );
    response.entries.iter().map(|it| it.error_code).collect()
}

fn set(broker: &Broker, entity: Entity<'_>, key: &'static str, limit: Option<f64>) {
    let codes = alter(
        &mut Socket::to(broker),
        vec![entry(entity, key, limit)],
        false,
    );
    assert_eq!(codes, [ErrorCode::NONE]);
}

/// Gives the delay that the reply asks for.
fn produce(socket: &mut Socket, version: i16, partition: i32, bytes: usize) -> i32 {
    let response = socket.ask(version, &produce_request(partition, batch(&[1], bytes)));
    assert_eq!(
        response.responses[0].partition_responses[0].error_code,
        ErrorCode::NONE
    );
    response.throttle_time_ms
}

#[track_caller]
fn assert_takes(millis: u64, work: impl FnOnce()) {
    let start = Instant::now();
    work();
    let taken = start.elapsed();
    assert!(taken >= Duration::from_millis(millis), "it took {taken:?}");
}

#[test]
fn quotas_are_checked_kept_and_found_by_filter() {
    let mut broker = Broker::start();
    let mut socket = Socket::to(&broker);
    let entries = vec![
        entry(&[("user", Some("a"))], PRODUCED, Some(1.0)),
        entry(
            &[("client-id", Some("x")), ("user", Some("a"))],
            PRODUCED,
            Some(2.0),
        ),
        entry(&[("user", None)], CONSUMED, Some(3.0)),
        entry(&[("user", Some("b"))], "controller_mutation_rate", None),
        entry(
            &[("user", Some("c"))],
            "controller_mutation_rate",
            Some(1.0),
        ),
        entry(&[("ip", None)], PRODUCED, Some(1.0)),
        entry(&[("user", None), ("user", None)], PRODUCED, Some(1.0)),
        entry(&[], PRODUCED, Some(1.0)),
    ];
    let verdicts = [[ErrorCode::NONE; 4], [ErrorCode::INVALID_REQUEST; 4]].concat();
    assert_eq!(alter(&mut socket, entries, false), verdicts);
    let only_checked = vec![entry(&[("user", Some("d"))], PRODUCED, Some(4.0))];
    assert_eq!(alter(&mut socket, only_checked, true), [ErrorCode::NONE]);

    broker.restart();
    let mut socket = Socket::to(&broker);
    let mut limits = |wanted: &[(&'static str, i8, Option<&'static str>)], strict| {
        let components = wanted
            .iter()
            .map(|&(entity_type, match_type, name)| ComponentData {
                entity_type: entity_type.into(),
                match_type,
                name: name.map(Into::into),
            });
        let components = components.collect();
        let response = socket.ask(1, &DescribeClientQuotasRequest { components, strict });
        let entries = response.entries.ok_or(response.error_code)?;
        Ok(entries
            .iter()
            .map(|it| f64::from(it.values[0].value))
            .collect::<Vec<_>>())
    };
    assert_eq!(limits(&[], false), Ok(vec![3.0, 1.0, 2.0]));
    assert_eq!(limits(&[("user", 0, Some("a"))], false), Ok(vec![1.0, 2.0]));
    assert_eq!(limits(&[("user", 0, Some("a"))], true), Ok(vec![1.0]));
    assert_eq!(limits(&[("user", 1, None)], false), Ok(vec![3.0]));
    assert_eq!(limits(&[("client-id", 2, None)], false), Ok(vec![2.0]));
    assert_eq!(limits(&[("ip", 2, None)], false), Ok(vec![]));
    assert_eq!(
        limits(&[("user", 0, None)], false),
        Err(ErrorCode::INVALID_REQUEST)
    );
}

/// Each of these sends two seconds' worth and then some, of which one second is free.
#[test]
fn a_producer_that_ignores_its_delays_is_held_however_it_sends() {
    const BYTES: usize = 10_000;
    let ways: [fn(&Broker); 4] = [
        |broker| {
            for _ in 0..21 {
                produce(&mut Socket::to(broker), BY_NAME, 0, BYTES);
            }
        },
        |broker| {
            std::thread::scope(|scope| {
                for partition in [0, 1, 0, 1, 0, 1, 0] {
                    let mut socket = Socket::to(broker);
                    scope.spawn(move || {
                        [(); 3].map(|()| produce(&mut socket, BY_NAME, partition, BYTES))
                    });
                }
            });
        },
        |broker| {
            let mut socket = Socket::to(broker);
            let mut request = produce_request(1, batch(&[1], BYTES));
            request.acks = 0;
            (0..20).for_each(|_| socket.send(BY_NAME, &request));
            socket.ask(12, &MetadataRequest::default());
        },
        // An old version's reply is itself late.
        |broker| _ = produce(&mut Socket::to(broker), 5, 0, 20 * BYTES),
    ];
    let broker = Broker::start();
    Socket::with_topic(&broker, 2);
    for (way, limit) in ways.into_iter().zip(100_000..) {
        // A new limit starts without debt.
        set(&broker, ANONYMOUS, PRODUCED, Some(f64::from(limit)));
        assert_takes(1000, || way(&broker));
    }
}

#[test]
fn only_the_client_id_that_is_over_its_quota_waits_and_only_until_the_quota_goes() {
    let broker = Broker::start();
    let mut socket = Socket::with_topic(&broker, 1);
    set(
        &broker,
        &[("client-id", Some("other"))],
        PRODUCED,
        Some(1.0),
    );
    assert_eq!(produce(&mut socket, BY_NAME, 0, 100_000), 0);

    set(&broker, &[("client-id", None)], PRODUCED, Some(100.0));
    let delay = produce(&mut socket, BY_NAME, 0, 100_000);
    assert!((900_000..1_010_000).contains(&delay), "{delay}");
    let request = produce_request(0, batch(&[1], 1));
    let mut newcomer = Socket::to(&broker);
    newcomer.send(BY_NAME, &request);
    assert_eq!(newcomer.0.read(&mut [0]).unwrap(), 0);
    assert!(
        broker
            .log()
            .contains("ahead of its quota producer_byte_rate")
    );

    socket.send(BY_NAME, &request);
    set(&broker, &[("client-id", None)], PRODUCED, None);
    socket.0.set_read_timeout(Some(PATIENCE / 2)).unwrap();
    assert_eq!(
        socket.receive::<ProduceRequest>(BY_NAME).throttle_time_ms,
        0
    );
}

#[test]
fn a_consumer_gets_its_records_in_portions_at_the_pace_of_its_quota() {
    let broker = Broker::start();
    let mut socket = Socket::with_topic(&broker, 1);
    set(&broker, ANONYMOUS, CONSUMED, Some(100_000.0));
    for _ in 0..40 {
        assert_eq!(produce(&mut socket, BY_NAME, 0, 10_000), 0);
    }
    assert_takes(1000, || {
        for _ in 0..6 {
            assert_eq!(batch_count(&socket.fetch(&fetch_request(&[0]))[0]), 4);
        }
    });
    set(&broker, ANONYMOUS, CONSUMED, Some(10.0));
    let response = socket.ask(BY_NAME, &fetch_request(&[0]));
    assert_eq!(batch_count(&response.responses[0].partitions[0]), 1);
    assert!(response.throttle_time_ms > 900_000);

    let newcomer = Socket::to(&broker).ask(BY_NAME, &fetch_request(&[0]));
    assert_eq!(newcomer.error_code, ErrorCode::NONE);
    assert!(newcomer.responses.is_empty() && newcomer.throttle_time_ms > 800_000);
}

#[test]
fn request_time_counts_work_and_not_waiting() {
    let broker = Broker::start();
    let mut socket = Socket::with_topic(&broker, 1);
    // Were the waits counted, each would cost twice its length.
    set(&broker, ANONYMOUS, "request_percentage", Some(50.0));
    let mut waiting = fetch_request(&[0]);
    (waiting.min_bytes, waiting.max_wait_ms) = (1, 500);
    for _ in 0..3 {
        assert_eq!(socket.ask(BY_NAME, &waiting).throttle_time_ms, 0);
    }

    set(&broker, ANONYMOUS, "request_percentage", Some(0.01));
    eventually("a delay", || {
        let response = socket.ask(12, &MetadataRequest::default());
        (response.throttle_time_ms > 0).then_some(())
    });
}
