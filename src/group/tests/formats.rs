//! The records that have been written still replay, and damaged ones do no harm.

use bytes::{Buf, BufMut, Bytes};
use fastrand::Rng;

use super::requests::*;
use super::*;
use crate::group::BadEntry;
use crate::protocol::messages::consumer_group_heartbeat::ConsumerGroupHeartbeatRequest as Beat;
use crate::storage::golden::golden;

/// Has written every kind of record: a classic pair, upgraded by a third member.
fn history() -> Host {
    let mut host = Host::new(3);
    let mut request = commit(TOPIC, 1, 42);
    request.retention_time_ms = 1000;
    request.topics[0].partitions[0].committed_metadata = Some("note".into());
    host.commit(request);
    host.pair([static_join("a", ""), join("")]);
    host.beat(Beat {
        rack_id: Some("rack".into()),
        subscribed_topic_regex: Some("ord.*".into()),
        server_assignor: Some("range".into()),
        ..first_beat("new")
    });
    host
}

/// Each key and value has its length before it, and a tombstone's value is empty.
fn golden_log(host: &Host) -> Vec<Entry> {
    let mut encoded = Vec::new();
    for Entry { key, value } in &host.log {
        for part in [key, &value.clone().unwrap_or_default()] {
            encoded.put_u32(part.len() as u32);
            encoded.put_slice(part);
        }
    }
    let mut file = Bytes::from(golden("group-records-v1", &encoded));
    let mut part = || {
        file.try_get_u32()
            .ok()
            .map(|length| file.split_to(length as usize))
    };
    let entry = || {
        let (key, value) = (part()?, part().filter(|value| !value.is_empty()));
        Some(Entry { key, value })
    };
    std::iter::from_fn(entry).collect()
}

#[test]
fn the_first_format_replays_into_the_groups_that_wrote_it() {
    let mut host = history();
    host.log = golden_log(&host);
    host.fail_over();
    assert_eq!(host.offsets(), ["orders/1=42"]);
    let group = host.describe_consumers();
    assert_eq!((group.group_epoch, group.assignment_epoch), (4, 4));
    let [a, _, new] = &group.members[..] else {
        panic!("{group:?}");
    };
    assert_eq!((a.instance_id.as_deref(), a.member_type), (Some("a"), 0));
    assert_eq!(new.subscribed_topic_regex.as_deref(), Some("ord.*"));
    assert_eq!(new.assignment.topic_partitions[0].partitions, [2]);

    host.log.truncate(4);
    host.fail_over();
    assert_eq!(host.state(), "classic Stable");
    assert_eq!(
        host.sync(sync(&a.member_id, 2, &[])).assignment,
        assignment(&[0])
    );
}

#[test]
fn kafkas_older_offsets_are_read_and_its_other_records_are_skipped() {
    let mut host = Host::new(1);
    let key = b"\0\x01\0\x05group\0\x06orders\0\0\0\0";
    let (offset, time) = (9_i64.to_be_bytes(), host.now.unix_ms.to_be_bytes());
    let values: [&[&[u8]]; 3] = [
        &[b"\0\0", &offset, b"\0\x01m", &time],
        &[b"\0\x01", &offset, b"\0\x01m", &time, &[0xff; 8]],
        &[b"\0\x03", &offset, &[0; 4], b"\0\x01m", &time],
    ];
    for value in values {
        let entries = [(&key[..], value.concat()), (b"\0\x10anything", vec![1])];
        host.log = Vec::from(entries.map(|(key, value)| Entry {
            key: key.into(),
            value: Some(value.into()),
        }));
        host.fail_over();
        host.pass(DAY);
        assert_eq!(host.offsets(), ["orders/0=9"]);
    }
    host.stop();
    let newer = host.coordinator.replay(key, Some(b"\0\x05"), None);
    assert_eq!(newer, Err(BadEntry::UnknownVersion(5)));
}

#[test]
fn a_damaged_record_is_refused_or_tolerated_and_its_group_can_still_go_away() {
    let mut host = history();
    let (log, mut rng, mut refused) = (host.log.clone(), Rng::with_seed(1), 0);
    for _ in 0..500 {
        host.log = log[..rng.usize(1..=log.len())].to_vec();
        let victim = rng.usize(..host.log.len());
        let Entry { key, value } = &mut host.log[victim];
        let mut bytes = value.as_deref().unwrap_or(&[0]).to_vec();
        let position = rng.usize(..bytes.len());
        bytes[position] = rng.u8(..);
        if Coordinator::<()>::new(host.settings, 0)
            .replay(key, Some(&bytes), None)
            .is_err()
        {
            refused += 1;
            continue;
        }
        *value = Some(bytes.into());
        host.fail_over();
        host.beat(first_beat("another"));
        host.now.instant += 30 * DAY;
        host.pass(SECOND);
        host.delete_group();
        host.assert_blank();
    }
    assert!((50..450).contains(&refused));
}
