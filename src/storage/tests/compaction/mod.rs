//! Compaction keeps each key's last record, whatever happens to the log or the power meanwhile.

pub mod model;

use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use fastrand::Rng;

use self::model::{DELETE_RETENTION_MS, Model, setup};
use super::node::Node;
use crate::protocol::{Batch, Compression, Offset};
use crate::storage::{Purpose, ReadLimit, StorageError};

type Running = Pin<Box<dyn Future<Output = Result<Option<Offset>, StorageError>>>>;

const VALUE: Option<&[u8]> = Some(&[7; 200]);

/// Gives the cleaner and the store a turn each.
fn step(model: &mut Model, running: &mut Option<Running>) -> Result<(), StorageError> {
    if let Some(pass) = running
        && let Poll::Ready(outcome) = pass.as_mut().poll(&mut Context::from_waker(Waker::noop()))
    {
        *running = None;
        outcome?;
    }
    model.node.step();
    model.node.failure.clone().map_or(Ok(()), Err)
}

/// Runs `work` to its end with the cleaner going on beside it.
fn beside<T>(
    model: &mut Model,
    running: &mut Option<Running>,
    work: impl Future<Output = Result<T, StorageError>>,
) -> Result<T, StorageError> {
    let mut work = std::pin::pin!(work);
    loop {
        if let Poll::Ready(outcome) = work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return outcome;
        }
        step(model, running)?;
    }
}

/// A seeded mix of appends, reads, deletions and checkpoints beside the cleaner's passes.
fn work(model: &mut Model, seed: u64, actions: usize) -> Result<(), StorageError> {
    let (mut random, running) = (Rng::with_seed(seed), &mut None);
    let (store, log) = (model.node.store(0), model.node.log(0).clone());
    for _ in 0..actions {
        let offset = Offset(random.i64(log.start().0..=log.high_watermark().0));
        match random.u8(..20) {
            0..9 => {
                model.append_any(&mut random);
                model.node.request_sync(0);
            }
            9..11 => beside(model, running, store.checkpoint())?,
            11 => {
                let start = offset.min(log.start() + 12);
                model.node.expected[0].start.1 = start;
                beside(model, running, store.trim(&log, start))?;
                model.node.expected[0].start.0 = start;
            }
            12..14 => {
                let limit = ReadLimit {
                    end: log.end(),
                    max_bytes: 200,
                    at_least_one: true,
                };
                let batches = beside(model, running, store.read(&log, offset, limit))?;
                let holds = |it: &Batch| {
                    (it.header.base_offset()..it.header.end_offset()).contains(&offset)
                };
                assert!(batches.first().map_or(offset == limit.end, holds));
            }
            14 => model.everywhere = model.everywhere.max(offset),
            _ if running.is_none() => {
                model.now_ms += random.i64(1..DELETE_RETENTION_MS);
                if random.u8(..8) == 0 {
                    model.purpose = Purpose::DropAborted;
                }
                *running = model.begin_pass().map(|pass| Box::pin(pass) as Running);
                model.purpose = Purpose::Compact;
            }
            _ => {}
        }
        (0..random.usize(..40)).try_for_each(|_| step(model, running))?;
    }
    while running.is_some() {
        step(model, running)?;
    }
    Ok(())
}

/// Left to finish, the cleaner arrives at exactly the last value of each key.
fn settle(model: &mut Model) {
    let history = model.node.log(0).history().clone();
    for producer in history.transactions.open().keys() {
        model.decide(producer.0, producer.0 % 2 == 0);
    }
    model.everywhere = model.node.log(0).end();
    for _ in 0..3 {
        model.now_ms += DELETE_RETENTION_MS;
        model.clean().unwrap();
    }
    model.check();
    let mut expected = model.latest();
    expected.retain(|record| record.value.is_some());
    assert_eq!(model.stored(), expected);
    assert_eq!(model.node.log(0).history().transactions.aborted.count(), 0);
    let segments = model.node.log(0).state().segments.len();
    assert_eq!(model.node.segment_files().len(), segments);
}

/// Cuts the power at each step in turn, on a disk that ignores the syncs of some files.
fn cut_power_at_every_step(is_never_synced: fn(&Path) -> bool) {
    for step in 0.. {
        let mut model = Model::new(step);
        model.node.disk.ignore_syncs(is_never_synced);
        model.node.disk.cut_power_at(model.node.disk.steps() + step);
        let finished = work(&mut model, 1, 70).is_ok();
        model.recover(true);
        model.check();
        if finished {
            let log = model.node.log(0).clone();
            assert!(
                log.state().segments[0].extent.revision > 1,
                "the cleaner did too little"
            );
            return settle(&mut model);
        }
    }
}

#[test]
fn the_log_agrees_with_its_model_whenever_power_fails() {
    cut_power_at_every_step(|_| false);
}

#[test]
#[should_panic]
fn the_model_notices_a_cleaned_segment_that_was_never_synced() {
    cut_power_at_every_step(|path| path.to_string_lossy().ends_with(".1.log"));
}

#[test]
fn the_log_agrees_with_its_model_through_many_lives() {
    let seeds = std::env::var("RINGWAKE_SEEDS").map_or(25, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let (mut model, mut random) = (Model::new(seed), Rng::with_seed(seed));
        for _ in 0..3 {
            model
                .node
                .disk
                .cut_power_at(model.node.disk.steps() + random.u64(..700));
            work(&mut model, random.u64(..), 100).ok();
            model.recover(random.bool());
            model.check();
        }
        settle(&mut model);
    }
}

/// Twelve batches in four segments, which give keys 0 to 2 a value in turn.
fn overwritten() -> Model {
    let mut model = Model::new(0);
    for number in 0..12 {
        model.append(&[(number % 3, Some(&[number; 70]))], Compression::None, 0);
    }
    model.node.sync(0);
    model.node.checkpoint().unwrap();
    model
}

fn offsets(model: &mut Model) -> Vec<i64> {
    model.stored().iter().map(|it| it.offset.0).collect()
}

#[test]
fn a_tombstone_stays_for_its_time_across_a_restart_and_until_every_replica_has_it() {
    let mut model = Model::new(0);
    model.append(&[(1, VALUE), (1, None), (2, VALUE)], Compression::Lz4, 0);
    (model.now_ms, model.everywhere) = (100, Offset(3));
    model.clean().unwrap();
    model.node.checkpoint().unwrap();
    model.recover(true);
    for (now_ms, everywhere, left) in [(109, 3, &[1, 2][..]), (110, 1, &[1, 2]), (110, 3, &[2])] {
        (model.now_ms, model.everywhere) = (now_ms, Offset(everywhere));
        model.clean().unwrap();
        assert_eq!(offsets(&mut model), left);
    }
    model.recover(true);
    assert_eq!(model.node.log(0).history().purged_below, Offset(3));
}

#[test]
fn a_purge_is_counted_even_in_a_log_that_was_filled_from_a_compacted_one() {
    let mut model = Model::new(0);
    model.append(&[(1, VALUE), (1, None), (2, VALUE)], Compression::None, 0);
    model.everywhere = Offset(3);
    model.clean().unwrap();
    let log = model.node.log(0).clone();
    log.state_mut().history.purged_below = log.end();
    assert_eq!((offsets(&mut model), log.purges()), (vec![1, 2], 0));
    model.now_ms += DELETE_RETENTION_MS;
    model.clean().unwrap();
    assert_eq!((offsets(&mut model), log.purges()), (vec![2], 1));
}

#[test]
fn a_reader_in_a_gap_gets_the_next_record_and_a_follower_the_rest_of_the_gap() {
    let mut model = overwritten();
    model.clean().unwrap();
    let (store, log) = (model.node.store(0), model.node.log(0).clone());
    let limit = ReadLimit {
        end: log.end(),
        max_bytes: 1,
        at_least_one: true,
    };
    let found = model
        .node
        .finish(store.read_records(&log, Offset(4), limit));
    assert_eq!(found.unwrap()[0].header.base_offset(), Offset(9));
    let gap = model.node.read(0, Offset(4), 1).unwrap().remove(0);
    assert_eq!(
        gap,
        Batch::gap(Offset(4)..Offset(9), gap.header.leader_epoch())
    );

    // The largest timestamp of all, 49 at offset 7, is gone.
    let latest = model
        .node
        .finish(store.find_max_timestamp(&log, log.end()))
        .unwrap();
    assert_eq!(latest, Some((Offset(11), 27)));
    let found = model
        .node
        .finish(store.find_timestamp(&log, 14, log.end()))
        .unwrap();
    assert_eq!(found, Some((Offset(10), 20)));
}

#[test]
fn a_read_that_leaves_a_segment_of_gaps_brings_no_more_than_was_budgeted() {
    let mut model = Model::new(0);
    for _ in 0..2 {
        model.append(&[(1, Some(&[7; 2000]))], Compression::None, 0);
    }
    model.clean().unwrap();
    let (store, log) = (model.node.store(0), model.node.log(0).clone());
    assert_eq!(log.state().segments[0].end().position, 61);
    let limit = ReadLimit {
        end: log.end(),
        max_bytes: 1 << 20,
        at_least_one: false,
    };
    let budget = log.bytes_after(Offset::ZERO, limit.max_bytes);
    let read = store.read_records(&log, Offset::ZERO, limit);
    let found = model.node.finish(read).unwrap();
    assert!((4000..=budget).contains(&found.iter().map(Batch::size).sum()));
    assert_eq!(log.bytes_after(Offset::ZERO, 100), 100);
}

#[test]
fn a_log_that_is_cut_in_a_gap_ends_where_the_gap_began_and_goes_on() {
    let mut model = overwritten();
    model.append(&[(9, VALUE)], Compression::None, 0);
    (0..3).for_each(|_| model.append(&[(8, VALUE)], Compression::None, 0));
    model.clean().unwrap();
    model.truncate(Offset(14)).unwrap();
    model.recover(true);
    assert_eq!(model.node.log(0).end(), Offset(13));
    model.append(&[(0, VALUE)], Compression::None, 0);
    settle(&mut model);
    assert_eq!(offsets(&mut model), [10, 11, 12, 13]);
}

#[test]
fn a_pass_leaves_nothing_behind_in_a_log_that_is_emptied_or_deleted_at_any_moment() {
    for (turns, is_deleted) in (0..150).map(|turns| (turns, turns % 2 == 0)) {
        let mut model = overwritten();
        let running = &mut Some(Box::pin(model.begin_pass().unwrap()) as Running);
        (0..turns).for_each(|_| step(&mut model, running).unwrap());
        let (store, log) = (model.node.store(0), model.node.log(0).clone());
        let edit = async {
            match is_deleted {
                true => store.forget(&log).await,
                false => store.restart(&log, Offset::ZERO).await?,
            }
            Ok(())
        };
        beside(&mut model, running, edit).unwrap();
        let files = model.node.segment_files();
        while running.is_some() {
            step(&mut model, running).unwrap();
        }
        match is_deleted {
            true => assert_eq!(model.node.segment_files(), files),
            false => {
                assert!(model.node.segment_files().is_empty());
                let node = Node::start(model.node.disk.reboot(), setup(), false).unwrap();
                assert_eq!(node.log(0).end(), Offset::ZERO);
            }
        }
    }
}

#[test]
fn a_full_disk_or_a_damaged_batch_stops_the_pass_and_changes_nothing() {
    let mut model = overwritten();
    model.recover(true);
    let (disk, files) = (model.node.disk.clone(), model.node.segment_files());
    disk.set_capacity(disk.used_bytes());
    let pass = model.begin_pass().unwrap();
    assert!(model.node.finish(pass).unwrap_err().is_disk_full());
    assert_eq!(model.node.segment_files(), files);

    disk.set_capacity(u64::MAX);
    let contents = disk.contents(&files[1]);
    disk.overwrite(&files[1], 100, b"rot");
    model.recover(true);
    let error = model.clean().unwrap_err().to_string();
    assert!(error.contains(files[1].to_str().unwrap()), "{error}");
    assert!(model.node.log(0).is_damaged() && model.begin_pass().is_none());

    model.node.disk.overwrite(&files[1], 0, &contents);
    model.recover(true);
    assert_eq!(offsets(&mut model).len(), 12);
    settle(&mut model);
}
