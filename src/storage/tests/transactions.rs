//! What a log knows of its transactions agrees with its batches, whatever has happened to it.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::compaction::model::{DELETE_RETENTION_MS, Model};
use super::node::{LARGE, Node, SMALL, Setup};
use crate::partition::History;
use crate::protocol::batch::Marker;
use crate::protocol::batch::sample::Sample;
use crate::protocol::{Batch, Compression, Offset};
use crate::storage::{Purpose, StorageError};

/// Whether the batch at `place` is committed, going by the batches alone. `None` while it is open.
pub fn outcome(batches: &[Batch], place: usize) -> Option<bool> {
    let header = batches[place].header;
    if !header.is_transactional() {
        return Some(true);
    }
    let mut markers = batches[place..].iter().filter_map(Marker::parse);
    Some(
        markers
            .find(|it| it.producer == header.producer_id())?
            .is_commit,
    )
}

/// The batches that a consumer of committed records hands on, if `batches` come in fetches of three.
pub fn read_committed(history: &History, batches: &[Batch], end: Offset) -> Vec<Batch> {
    let stable = batches.partition_point(|it| it.header.end_offset() <= end);
    let mut handed = Vec::new();
    for fetched in batches[..stable].chunks(3) {
        let mut listed = history.transactions.aborted.among(fetched);
        let mut skipped = BTreeSet::new();
        for batch in fetched {
            let (header, producer) = (batch.header, batch.header.producer_id());
            let begun = listed.extract_if(.., |it| it.first_offset < header.end_offset());
            skipped.extend(begun.map(|it| it.producer));
            if header.is_control() {
                skipped.remove(&producer);
            } else if !(header.is_transactional() && skipped.contains(&producer)) {
                handed.push(batch.clone());
            }
        }
    }
    handed
}

/// Returns the last stable offset of a log that was `given` these batches and has committed them
/// all. It may be the start, if the first batches of an open transaction are deleted.
pub fn check_stable(history: &History, given: &[Batch], start: Offset) -> Offset {
    let is_open = |&place: &usize| {
        given[place].header.end_offset() > start && outcome(given, place).is_none()
    };
    let first_open = (0..given.len()).find(is_open);
    let stable = history.last_stable_offset(start);
    match first_open.map(|place| given[place].header.base_offset()) {
        Some(first) => assert!(stable == first.max(start) || stable == start),
        None => assert_eq!(stable, history.high_watermark.max(start)),
    }
    stable
}

fn work(node: &mut Node, seed: u64) -> Result<(), StorageError> {
    let (mut random, log) = (Rng::with_seed(seed), node.log(0).clone());
    node.max_high_watermark = log.high_watermark();
    for _ in 0..60 {
        let sample = Sample::at(log.end())
            .epoch(node.epoch)
            .producer(random.i64(0..3), 0, 0);
        let uncommitted = Offset(random.i64(node.max_high_watermark.0..=log.end().0));
        match random.u8(..20) {
            0..7 => {
                let bytes = if random.u8(..8) == 0 { LARGE } else { SMALL };
                node.append_sample(0, sample.transactional().value(vec![7; bytes]));
            }
            7..12 => node.append_batch(0, sample.marker(random.bool())),
            12..14 => node.sync(0),
            14..16 => node.max_high_watermark = uncommitted,
            16 => node.checkpoint()?,
            17 => node.trim(0, log.high_watermark().min(log.start() + 2))?,
            _ if uncommitted > log.start() => node.truncate(0, uncommitted)?,
            _ => {}
        }
        (0..random.usize(..8)).for_each(|_| node.step());
        node.failure.clone().map_or(Ok(()), Err)?;
    }
    Ok(())
}

#[test]
fn transactions_are_known_after_truncations_and_trims_whenever_power_fails() {
    let setup = Setup {
        partitions: 1,
        ..Setup::default()
    };
    for seed in 0..4 {
        for step in 0.. {
            let mut node = Node::fresh(step, setup.clone());
            node.disk.cut_power_at(node.disk.steps() + step);
            let finished = work(&mut node, seed).is_ok();
            let mut node = Node::start(node.disk.reboot(), setup.clone(), false).unwrap();
            node.step();
            let (found, log) = (node.read_all(0).unwrap(), node.log(0));
            let history = log.history();
            let stable = check_stable(&history, &found, log.start());
            let is_shown = |&place: &usize| {
                let header = found[place].header;
                !header.is_control()
                    && header.end_offset() <= stable
                    && outcome(&found, place) == Some(true)
            };
            let shown = (0..found.len()).filter(is_shown).map(|place| &found[place]);
            assert!(shown.eq(&read_committed(&history, &found, stable)));
            for marker in found.iter().filter_map(Marker::parse) {
                assert!(history.find_repeated(&marker).is_some());
            }
            let markers = history.transactions.last_markers();
            assert!(markers.values().all(|last| last.offset < log.end()));
            if finished {
                assert!(step > 30, "the workload does too little");
                break;
            }
        }
    }
}

const VALUE: Option<&[u8]> = Some(b"value");
const WRITER: i64 = Model::FIRST_TRANSACTIONAL;

/// The offsets that still hold a record or a marker.
fn held(model: &mut Model) -> Vec<i64> {
    model.check();
    let batches = model.node.read_all(0).unwrap();
    let records = batches.iter().flat_map(|it| it.records().unwrap());
    records.map(|record| record.unwrap().offset.0).collect()
}

#[test]
fn an_aborted_record_replaces_nothing_and_an_open_transaction_stops_the_cleaner() {
    let mut model = Model::new(0);
    model.append(&[(1, VALUE), (2, VALUE)], Compression::None, 0);
    model.clean().unwrap();
    model.append(&[(1, None)], Compression::None, WRITER);
    model.append(&[(2, VALUE)], Compression::None, 0);
    model.clean().unwrap();
    assert_eq!(held(&mut model), [0, 1, 2, 3]);
    model.decide(WRITER, false);
    model.clean().unwrap();
    assert_eq!(held(&mut model), [0, 3, 4]);
    assert_eq!(model.node.log(0).history().transactions.aborted.count(), 0);
}

#[test]
fn a_marker_goes_after_its_records_once_its_time_is_up_and_every_replica_has_it() {
    let mut model = Model::new(0);
    for key in [1, 2] {
        model.append(&[(key, VALUE)], Compression::None, WRITER);
        model.decide(WRITER, true);
    }
    let later = |model: &mut Model, ms, everywhere| {
        (model.now_ms, model.everywhere) = (model.now_ms + ms, Offset(everywhere));
        model.clean().unwrap();
        held(model)
    };
    assert_eq!(later(&mut model, 0, 4), [0, 1, 2, 3]);
    assert_eq!(later(&mut model, 1000, 4), [0, 1, 2, 3]);
    model.append(&[(1, VALUE), (2, VALUE)], Compression::None, 0);
    assert_eq!(later(&mut model, 1, 6), [1, 3, 4, 5]);
    assert_eq!(later(&mut model, DELETE_RETENTION_MS - 1, 6), [1, 3, 4, 5]);
    assert_eq!(later(&mut model, 1, 1), [1, 3, 4, 5]);
    // The producer's last marker stays for as long as it is remembered.
    assert_eq!(later(&mut model, 0, 6), [3, 4, 5]);
}

#[test]
fn a_pass_for_aborted_records_takes_nothing_else_and_tells_readers_that_the_list_changed() {
    let mut model = Model::new(0);
    for is_commit in [true, false, true, false] {
        model.append(&[(1, VALUE)], Compression::None, WRITER);
        model.decide(WRITER, is_commit);
    }
    let log = model.node.log(0).clone();
    let revision = log.aborted_revision();
    model.purpose = Purpose::DropAborted;
    assert_eq!(model.clean().unwrap(), 1);
    assert_eq!(held(&mut model), [0, 1, 3, 4, 5, 7]);
    assert_eq!(log.history().transactions.aborted.count(), 0);
    assert_ne!(log.aborted_revision(), revision);
    assert_eq!(log.state().cleaned.end, Offset::ZERO);
}
