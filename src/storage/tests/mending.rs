//! Damage is narrowed down, gone round, and replaced with another replica's batches.

use std::ops::Range;
use std::path::{Path, PathBuf};

use futures_lite::future::block_on;

use super::node::{LARGE, Node, SMALL, Setup};
use crate::protocol::batch::sample::Sample;
use crate::protocol::{Batch, LeaderEpoch, Offset};
use crate::storage::disk::{Disk, OpenMode, SimulatedDisk};
use crate::storage::{Donors, Patch, Unmended};

const BATCHES: i64 = 48;
/// With these, a segment has 21 batches and an entry in its index.
const VALUE_BYTES: usize = 9_500;

fn batch(offset: i64) -> Batch {
    let sample = Sample::at(Offset(offset)).epoch(LeaderEpoch(offset as i32 / 10));
    sample.value(vec![offset as u8; VALUE_BYTES]).batch()
}

fn batches() -> Vec<Batch> {
    (0..BATCHES).map(batch).collect()
}

/// A node that holds these batches in partition 0, and none of them in memory.
fn holding(batches: Vec<Batch>, setup: Setup) -> Node {
    let mut node = Node::fresh(0, setup);
    (batches.into_iter()).for_each(|batch| node.append_batch(0, batch));
    node.checkpoint().unwrap();
    // Nothing else syncs the indexes.
    block_on(node.disk.sync_everything(Path::new("/"))).unwrap();
    restart(&node)
}

fn patient() -> Node {
    holding(batches(), Setup::default())
}

/// Its segments end elsewhere.
fn donor() -> Node {
    let setup = Setup {
        segment_bytes: 70 << 10,
        ..Setup::default()
    };
    holding(batches(), setup)
}

fn restart(node: &Node) -> Node {
    Node::start(node.disk.reboot(), node.setup.clone(), false).unwrap()
}

impl<F: FnMut(Range<Offset>) -> Option<Patch>> Donors for F {
    fn count(&self) -> usize {
        1
    }

    async fn ask(&mut self, _: usize, offsets: Range<Offset>) -> Option<Patch> {
        self(offsets)
    }
}

fn gifts_of(donor: &mut Node) -> impl Donors {
    |offsets| {
        let (store, log) = (donor.store(0), donor.log(0).clone());
        let gift = donor.finish(async { Ok(store.donate(&log, offsets).await) });
        gift.unwrap()
    }
}

fn mend(node: &mut Node, mut donors: impl Donors) -> Result<(), Unmended> {
    let (store, log) = (node.store(0), node.log(0).clone());
    node.finish(store.reopen(&log))?;
    node.finish(async { Ok(store.mend(&log, &mut donors).await) })?
}

/// Returns how many steps the round took.
fn scrub(node: &mut Node) -> usize {
    let store = node.store(0);
    std::iter::from_fn(|| node.finish(store.scrub()).unwrap()).count()
}

/// The offsets that fail to be read. All others must be right.
fn unreadable(node: &mut Node, expected: &[Batch]) -> Vec<i64> {
    let mut fails = |offset: &i64| match node.read(0, Offset(*offset), 1) {
        Ok(found) => {
            assert!(found == expected[*offset as usize..][..1], "at {offset}");
            false
        }
        Err(_) => true,
    };
    (0..expected.len() as i64).filter(&mut fails).collect()
}

#[derive(Clone, Copy, Debug)]
enum Harm {
    Flip(usize),
    Zero(usize, usize),
    Truncate(usize),
    Delete,
}

impl Harm {
    /// To a byte of the segment's nth batch.
    fn flip(nth: usize, byte: usize) -> Self {
        Self::Flip(nth * batch(0).size() + byte)
    }

    fn inflict(self, disk: &SimulatedDisk, path: &Path) {
        match self {
            Self::Flip(at) => disk.overwrite(path, at as u64, &[!disk.contents(path)[at]]),
            Self::Zero(at, length) => disk.overwrite(path, at as u64, &vec![0; length]),
            Self::Truncate(size) => block_on(async {
                let file = disk.open(path, OpenMode::Existing).await.unwrap();
                disk.truncate(&file, size as u64).await.unwrap();
                disk.sync(&file).await.unwrap();
            }),
            Self::Delete => disk.delete(path),
        }
    }

    fn on(self, node: &Node, segment: usize) {
        self.inflict(&node.disk, &node.segment_files()[segment]);
    }
}

#[test]
fn any_harm_to_any_segment_is_found_by_the_scrubber_and_mended() {
    let (whole, mut donor, expected) = (patient(), donor(), batches());
    // The offset, the length, the epoch, the magic, the CRC, the count of offsets, and a record.
    let flips = [7, 10, 15, 16, 18, 26, 900].map(|byte| Harm::flip(2, byte));
    let others = [
        Harm::flip(0, 0),
        Harm::Zero(5000, 30_000),
        Harm::Truncate(0),
        Harm::Truncate(25_000),
        Harm::Delete,
    ];
    for (number, harm) in flips.into_iter().chain(others).enumerate() {
        for segment in 0..3 {
            let mut node = restart(&whole);
            harm.on(&node, segment);
            if (number + segment) % 2 == 0 {
                node = restart(&node);
            }
            scrub(&mut node);
            assert!(node.log(0).is_damaged(), "{harm:?} in {segment}");
            assert!(!unreadable(&mut node, &expected).is_empty());
            mend(&mut node, gifts_of(&mut donor)).unwrap();
            assert!(!node.log(0).is_damaged());

            let mut node = restart(&node);
            assert!(node.read_all(0).unwrap() == expected, "{harm:?}");
            assert_eq!(node.segment_files().len(), 3);
        }
    }
}

#[test]
fn only_the_batches_that_were_hit_are_unreadable() {
    let (whole, size) = (patient(), batch(0).size());
    for (harms, lost) in [
        (vec![Harm::flip(3, 900)], vec![3]),
        (vec![Harm::flip(3, 10), Harm::flip(17, 7)], vec![3, 17]),
        (vec![Harm::flip(3, 99), Harm::flip(4, 15)], vec![3, 4]),
        (vec![Harm::Zero(2 * size - 9, 2 * size)], vec![1, 2, 3]),
        (vec![Harm::Truncate(19 * size + 9)], vec![19, 20]),
    ] {
        let mut node = restart(&whole);
        harms.iter().for_each(|harm| harm.on(&node, 0));
        assert_eq!(unreadable(&mut node, &batches()), lost, "{harms:?}");
        assert_eq!(node.log(0).damaged_offsets(), lost.len() as i64);
    }
}

#[test]
fn batches_inside_a_damaged_record_are_not_taken_for_the_next_ones() {
    let forged = |offset| Sample::at(Offset(offset)).batch().to_bytes();
    let mut expected: Vec<_> = (0..5).map(batch).collect();
    let value = [forged(2), forged(3)].concat();
    expected[1] = Sample::at(Offset(1)).value(value).batch();
    let mut node = holding(expected.clone(), Setup::default());
    Harm::flip(1, 10).on(&node, 0);
    assert_eq!(unreadable(&mut node, &expected), [1]);
}

#[test]
fn power_may_fail_at_any_step_of_a_repair() {
    let (mut donor, expected) = (donor(), batches());
    for (harm, segment) in [(Harm::flip(2, 900), 1), (Harm::Delete, 2)] {
        let harmed = patient();
        harm.on(&harmed, segment);
        for step in 0.. {
            let mut node = restart(&harmed);
            node.max_high_watermark = Offset::ZERO;
            let committed = node.log(0).high_watermark();
            scrub(&mut node);
            node.disk.cut_power_at(node.disk.steps() + step);
            let finished = mend(&mut node, gifts_of(&mut donor)).is_ok();

            let mut node = restart(&node);
            assert_eq!(node.log(0).high_watermark(), committed);
            scrub(&mut node);
            assert!(!(finished && node.log(0).is_damaged()));
            mend(&mut node, gifts_of(&mut donor)).unwrap();
            assert!(node.read_all(0).unwrap() == expected, "step {step}");
            assert_eq!(restart(&node).segment_files().len(), 3, "step {step}");
            if finished {
                assert!(step > 8, "the repair does too little");
                break;
            }
        }
    }
}

#[test]
fn two_replicas_that_are_damaged_in_one_segment_mend_each_other() {
    let (mut one, mut other) = (patient(), patient());
    Harm::flip(2, 10).on(&one, 0);
    Harm::flip(3, 10).on(&other, 0);
    scrub(&mut one);
    scrub(&mut other);
    mend(&mut one, gifts_of(&mut other)).unwrap();
    mend(&mut other, gifts_of(&mut one)).unwrap();
    assert!(one.read_all(0).unwrap() == batches() && other.read_all(0).unwrap() == batches());
}

#[test]
fn writes_go_on_when_the_growing_segment_is_deleted_or_cut_short() {
    for harm in [Harm::Delete, Harm::Truncate(100)] {
        let (mut node, mut expected) = (patient(), batches());
        // Other files push its handle out of the cache.
        (1..4).for_each(|partition| node.append_synced(partition, LARGE));
        harm.on(&node, 2);
        node.append_synced(0, SMALL);
        expected.append(&mut node.expected[0].batches);
        node.checkpoint().unwrap();
        assert!(node.log(0).is_damaged());
        assert_eq!(unreadable(&mut node, &expected), Vec::from_iter(42..48));
        mend(&mut node, gifts_of(&mut donor())).unwrap();
        assert!(restart(&node).read_all(0).unwrap() == expected);
    }
}

#[test]
fn a_deleted_directory_is_filled_again() {
    let node = patient();
    (node.disk).delete(node.segment_files()[0].ancestors().nth(2).unwrap());
    let mut node = restart(&node);
    mend(&mut node, gifts_of(&mut donor())).unwrap();
    node.append_synced(0, LARGE);
    assert!(restart(&node).read_all(0).unwrap()[..48] == batches());
}

#[test]
fn a_directory_that_is_deleted_before_a_new_segment_is_synced_does_not_stop_the_store() {
    let (mut node, mut donor) = (patient(), donor());
    let larger = Sample::at(Offset(BATCHES)).value(vec![0; 150 << 10]);
    let larger = larger.epoch(LeaderEpoch(4)).batch();
    for replica in [&mut node, &mut donor] {
        replica.append_batch(0, larger.clone());
        let log = replica.log(0).clone();
        replica.run_until(|| log.progress().written == log.end());
    }
    assert_eq!(node.segment_files().len(), 4);
    node.disk.delete(node.segment_files()[0].parent().unwrap());
    node.checkpoint().unwrap();
    assert_eq!(node.log(0).damaged_offsets(), BATCHES + 1);

    mend(&mut node, gifts_of(&mut donor)).unwrap();
    assert!(restart(&node).read_all(0).unwrap() == [batches(), vec![larger]].concat());
}

#[test]
fn harm_past_the_checkpoint_is_told_from_a_write_that_a_kill_has_cut_short() {
    let mut node = Node::fresh(0, Setup::default());
    (0..2).for_each(|_| node.append_synced(0, LARGE));
    for (harm, segment, is_broken) in [
        (Harm::Flip(7), 1, true),
        (Harm::Flip(12), 1, true),
        (Harm::Flip(900), 1, true),
        (Harm::Truncate(5), 1, true),
        (Harm::Delete, 0, true),
        (Harm::Zero(0, 8192), 0, true),
        (Harm::Truncate(8192), 1, false),
        (Harm::Zero(8192, 128 << 10), 1, false),
        (Harm::Zero(0, 136 << 10), 1, false),
    ] {
        let disk = node.disk.reboot();
        harm.inflict(&disk, &node.segment_files()[segment]);
        let node = Node::start(disk, Setup::default(), false).unwrap();
        let found = (node.log(0).end().0, node.log(0).was_broken_off());
        assert_eq!(found, (segment as i64, is_broken), "{harm:?}");
    }
    assert!(!restart(&node).log(0).was_broken_off());
}

fn damaged_at_offset_two() -> Node {
    let mut node = patient();
    Harm::flip(2, 900).on(&node, 0);
    scrub(&mut node);
    node
}

fn offering(batch: Batch, purged_below: i64) -> impl Donors {
    move |_| {
        Some(Patch {
            batches: vec![batch.clone()],
            purged_below: Offset(purged_below),
        })
    }
}

#[test]
fn a_copy_from_another_epoch_or_place_or_with_a_bad_crc_is_refused() {
    let mut node = damaged_at_offset_two();
    let other_epoch = Sample::at(Offset(2)).epoch(LeaderEpoch(1)).batch();
    let too_long = Sample::at(Offset(2)).timestamps([0, 0]).batch();
    let torn = Batch {
        body: vec![0; batch(2).body.len()].into(),
        ..batch(2)
    };
    for copy in [other_epoch, too_long, torn, batch(1), batch(3)] {
        let refusal = mend(&mut node, offering(copy, 0)).unwrap_err();
        assert!(matches!(refusal, Unmended::Unavailable(it) if it == (Offset(2)..Offset(3))));
    }
    assert_eq!(unreadable(&mut node, &batches()), [2]);
}

#[test]
fn a_compacted_copy_is_taken_unless_it_may_lack_tombstones() {
    let mut node = damaged_at_offset_two();
    let gap = |end| Batch::gap(Offset(2)..Offset(end), LeaderEpoch(0));
    let refusal = mend(&mut node, offering(gap(9), 9)).unwrap_err();
    assert!(matches!(refusal, Unmended::Misfit(Offset::ZERO)));
    assert_eq!(node.segment_files().len(), 3);

    mend(&mut node, offering(gap(9), 2)).unwrap();
    let mut expected = batches();
    expected[2] = gap(3);
    assert!(node.read_all(0).unwrap() == expected);
}

#[test]
fn a_truncation_inside_damage_fails_until_it_is_moved_to_where_that_begins() {
    let mut node = patient();
    Harm::Delete.on(&node, 0);
    Harm::Delete.on(&node, 0);
    node = restart(&node);
    node.truncate(0, Offset(30)).unwrap_err();
    let refusal = mend(&mut node, |_| None).unwrap_err();
    assert!(matches!(refusal, Unmended::Misfit(Offset(21))));
    node.truncate(0, Offset(21)).unwrap();
    mend(&mut node, gifts_of(&mut donor())).unwrap();
    assert!(restart(&node).read_all(0).unwrap() == batches()[..21]);
}

#[test]
fn with_no_other_copy_damage_ends_when_its_records_are_deleted_or_its_file_is_restored() {
    let mut node = damaged_at_offset_two();
    node.trim(0, Offset(3)).unwrap();
    assert!(!node.log(0).is_damaged() && node.log(0).needs_mending());
    mend(&mut node, |_| None).unwrap();
    assert!(node.read_all(0).unwrap() == batches()[3..] && !node.log(0).needs_mending());

    let mut node = damaged_at_offset_two();
    Harm::flip(2, 900).on(&node, 0);
    mend(&mut node, |_| None).unwrap();
    assert!(node.read_all(0).unwrap() == batches());
}

fn index_of(node: &Node, segment: usize) -> PathBuf {
    node.segment_files()[segment].with_extension("index")
}

#[test]
fn a_harmed_or_foreign_index_misleads_no_read_and_is_rebuilt_by_the_scrubber() {
    let (whole, expected) = (patient(), batches());
    let (path, contents) = (
        index_of(&whole, 0),
        whole.disk.contents(index_of(&whole, 0)),
    );
    let larger = |offset| Sample::at(Offset(offset)).value(vec![0; 20_000]).batch();
    let stranger = holding((0..20).map(larger).collect(), Setup::default());
    let foreign = stranger.disk.contents(index_of(&stranger, 0));
    let harms = [Harm::Flip(25), Harm::Truncate(10), Harm::Delete].map(Some);
    for (harm, is_read_first) in
        (harms.into_iter().chain([None])).flat_map(|it| [(it, true), (it, false)])
    {
        let mut node = restart(&whole);
        match harm {
            Some(harm) => harm.inflict(&node.disk, &path),
            None => node.disk.overwrite(&path, 0, &foreign),
        }
        assert!(!is_read_first || unreadable(&mut node, &expected).is_empty());
        scrub(&mut node);
        assert!(!node.log(0).is_damaged());
        assert!(node.disk.contents(&path) == contents, "{harm:?}");
    }
}

#[test]
fn after_a_restart_the_scrubber_goes_on_where_it_was_and_knows_of_its_damage() {
    let mut node = damaged_at_offset_two();
    let (store, steps) = (node.store(0), scrub(&mut node));
    assert!(store.has_unsaved_damage());
    node.finish(store.scrub()).unwrap();
    node.finish(store.save_scrubbing()).unwrap();

    let mut node = restart(&node);
    let store = node.store(0);
    assert!(!node.log(0).is_damaged());
    let resumed = async {
        store.resume_scrubbing().await;
        Ok(())
    };
    node.finish(resumed).unwrap();
    assert!(node.log(0).is_damaged());
    assert_eq!(scrub(&mut node), steps - 1);
    assert_eq!(store.cached_bytes(), 0);
}
