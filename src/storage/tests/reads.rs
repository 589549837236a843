//! Reads by offset and by time give the same answers from memory and from disk.

use fastrand::Rng;

use super::node::{LARGE, Node, SMALL, Setup};
use crate::protocol::batch::sample::Sample;
use crate::protocol::{Batch, Offset};

/// Several segments of several index entries each, with timestamps that mostly rise.
fn long_log() -> Node {
    let mut node = Node::fresh(
        0,
        Setup {
            segment_bytes: 600 << 10,
            ..Setup::default()
        },
    );
    let mut random = Rng::with_seed(0);
    node.read(0, Offset::ZERO, 1).unwrap();
    for batch in 0..200 {
        let timestamps: Vec<_> = (0..random.usize(1..6))
            .map(|_| 10 * batch + random.i64(0..100))
            .collect();
        let sample = Sample::at(node.log(0).end())
            .timestamps(timestamps)
            .value(vec![0; random.usize(..6000)]);
        node.append_sample(0, sample);
    }
    node.sync(0);
    node
}

fn warm_and_cold(check: impl Fn(&mut Node)) {
    let mut node = long_log();
    check(&mut node);
    check(&mut long_log().reboot());
}

#[test]
fn a_read_starts_with_the_batch_that_holds_its_offset_and_keeps_to_its_limit() {
    warm_and_cold(|node| {
        let all = node.expected[0].batches.clone();
        for offset in (0..node.log(0).end().0).step_by(7).map(Offset) {
            let first = all.partition_point(|batch| batch.header.end_offset() <= offset);
            assert_eq!(node.read(0, offset, 1).unwrap(), all[first..=first]);
            let found = node.read(0, offset, 50_000).unwrap();
            assert!(all[first..].starts_with(&found));
            assert!(found.iter().map(Batch::size).sum::<usize>() <= 50_000);
        }
    });
}

#[test]
fn a_time_finds_the_first_visible_record_at_or_after_it() {
    warm_and_cold(|node| {
        let records = node.expected[0]
            .batches
            .iter()
            .flat_map(|batch| batch.records().unwrap().map(Result::unwrap));
        let records: Vec<_> = records
            .map(|record| (record.offset, record.timestamp))
            .collect();
        let (store, log) = (node.store(0), node.log(0).clone());
        node.step();
        for start in [0, 233, log.end().0 - 2, log.end().0].map(Offset) {
            node.trim(0, start).unwrap();
            let visible = &records[start.0 as usize..];
            for time in (0..2200).step_by(97) {
                let first = visible
                    .iter()
                    .find(|(_, timestamp)| *timestamp >= time)
                    .copied();
                assert_eq!(
                    node.finish(store.find_timestamp(&log, time, log.end()))
                        .unwrap(),
                    first
                );
            }
            let latest = visible
                .iter()
                .rev()
                .max_by_key(|(_, timestamp)| *timestamp)
                .copied();
            assert_eq!(
                node.finish(store.find_max_timestamp(&log, log.end()))
                    .unwrap(),
                latest
            );
        }
    });
}

#[test]
fn the_largest_timestamp_is_neither_a_deleted_nor_an_uncommitted_one() {
    let mut node = Node::fresh(0, Setup::default());
    node.append_sample(0, Sample::at(Offset(0)).timestamps([900, 5, 7, 6]));
    node.sync(0);
    node.trim(0, Offset(1)).unwrap();
    node.append_sample(0, Sample::at(Offset(4)).timestamps([1000]));
    let (store, log) = (node.store(0), node.log(0));
    let found = futures_lite::future::block_on(store.find_max_timestamp(log, log.high_watermark()));
    assert_eq!(found.unwrap(), Some((Offset(2), 7)));
}

#[test]
fn what_was_read_ahead_is_served_without_the_disk_but_not_after_a_truncation() {
    let mut node = Node::fresh(
        0,
        Setup {
            segment_bytes: 10 << 20,
            ..Setup::default()
        },
    );
    (0..4).for_each(|_| node.append_synced(0, LARGE));
    let mut node = node.reboot();
    let read_and_rest = |node: &mut Node, offset| {
        let found = node.read(0, Offset(offset), LARGE + SMALL).unwrap();
        assert_eq!(found, [node.expected[0].batches[offset as usize].clone()]);
        (0..100).for_each(|_| node.step());
    };
    read_and_rest(&mut node, 1);
    node.truncate(0, Offset(2)).unwrap();
    (0..2).for_each(|_| node.append_synced(0, LARGE));
    (0..40).for_each(|_| node.tick());
    read_and_rest(&mut node, 2);

    node.disk.cut_power_at(0);
    read_and_rest(&mut node, 3);
}
