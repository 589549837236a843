//! The files of format version 1 still open, and those of a later one are refused.

use std::path::PathBuf;

use bytes::Bytes;
use futures_lite::future::block_on;

use super::compaction::model::{self, Model};
use super::node::{Node, SMALL, Setup, layout};
use crate::protocol::batch::sample::Sample;
use crate::protocol::{Batch, Compression, Offset, PartitionId, TopicId, crc32c};
use crate::storage::StorageError;
use crate::storage::disk::{Disk, OpenMode, SimulatedDisk};
use crate::storage::golden::golden;
use crate::storage::journal::{Entry, Note, RoundHeader, RoundWriter};
use crate::storage::log::{Cursor, Extent, INTERVAL_BYTES, Index, Swap};

fn append(node: &mut Node, partition: usize, value: &str) {
    let end = node.log(partition).end();
    node.append_sample(
        partition,
        Sample::at(end)
            .producer(7, 0, end.0 as i32)
            .value(value.into()),
    );
    node.sync(partition);
}

/// Has a checkpoint, a segment, and a journal with each kind of entry.
fn killed_node() -> Node {
    let mut node = Node::fresh(0, Setup::default());
    ["trimmed", "checkpointed", "cut"]
        .into_iter()
        .for_each(|value| append(&mut node, 0, value));
    node.checkpoint().unwrap();
    node.trim(0, Offset(1)).unwrap();
    node.truncate(0, Offset(2)).unwrap();
    append(&mut node, 0, "journaled");
    let (store, log) = (node.store(1), node.log(1).clone());
    node.finish(store.restart(&log, Offset(40))).unwrap();
    append(&mut node, 1, "restarted");
    node
}

/// A disk with the golden file of each name at its path, padded to its size.
fn golden_disk(written: &SimulatedDisk, files: [(&str, PathBuf, usize); 4]) -> SimulatedDisk {
    let disk = SimulatedDisk::new(0);
    for (name, path, size) in files {
        let contents = written.contents(&path);
        let used = contents.iter().rposition(|&byte| byte != 0).unwrap() + 1;
        let mut contents = golden(name, &contents[..used]);
        contents.resize(size, 0);
        block_on(async {
            let directories: Vec<_> = path.ancestors().skip(1).collect();
            for directory in directories.into_iter().rev().skip(1) {
                disk.create_directory(directory).await.unwrap();
            }
            disk.open(&path, OpenMode::Create).await.unwrap();
        });
        disk.overwrite(&path, 0, &contents);
    }
    disk
}

#[test]
fn a_compacted_log_opens_with_its_swaps_gaps_and_tombstones() {
    let mut model = Model::new(0);
    let value = Some(&b"value"[..]);
    model.append(&[(1, value)], Compression::None, 0);
    model.append(&[(1, value)], Compression::Zstd, 7);
    model.append(&[(1, value), (1, None), (2, value)], Compression::Lz4, 0);
    model.clean().unwrap();
    model.append(&[(2, value)], Compression::None, 0);
    model.clean().unwrap();
    let files = [
        ("manifest-v1", layout().manifest(), 4096),
        ("compacted-checkpoint-v1", layout().checkpoint(0, 1), 4096),
        ("compacted-journal-v1", layout().journal(0), 2 << 20),
        (
            "compacted-segment-v1",
            model.node.segment_files().remove(0),
            4096,
        ),
    ];
    let disk = golden_disk(&model.node.disk, files);
    model.node = Node::start(disk, model::setup(), false).unwrap();
    let batches = model.node.read_all(0).unwrap();
    let shape = |it: &Batch| (it.header.end_offset().0, it.header.record_count());
    assert!(
        batches
            .iter()
            .map(shape)
            .eq([(1, 0), (2, 0), (5, 1), (6, 1)])
    );
    let cleaned = model.node.log(0).state().cleaned.clone();
    assert_eq!(cleaned.expired_below(1, Offset(6)), Some(Offset(5)));
}

#[test]
fn a_data_directory_opens_with_its_records_and_producers() {
    let written = killed_node().disk;
    let segment = "/topics/topic.01010101010101010101010101010101/0/00000000000000000000.log";
    let files = [
        ("manifest-v1", layout().manifest(), 4096),
        ("checkpoint-v1", layout().checkpoint(0, 1), 4096),
        ("journal-v1", layout().journal(0), 2 << 20),
        ("segment-v1", PathBuf::from(segment), 4096),
    ];
    let disk = golden_disk(&written, files);
    let mut node = Node::start(disk, Setup::default(), false).unwrap();
    let found = [0, 1]
        .into_iter()
        .flat_map(|partition| node.read_all(partition).unwrap());
    let records = found.flat_map(|batch| batch.records().unwrap().map(Result::unwrap));
    let records: Vec<_> = records
        .map(|record| (record.offset.0, record.value.unwrap()))
        .collect();
    assert_eq!(
        records,
        [
            (1, "checkpointed".into()),
            (2, "journaled".into()),
            (40, "restarted".into())
        ]
    );
    let history = node.log(0).history();
    assert_eq!(
        history
            .producers
            .batches()
            .map(|batch| batch.first_sequence)
            .collect::<Vec<_>>(),
        [0, 1, 2]
    );
    assert_eq!(
        [1, 2].map(|offset| history.epochs.at(Offset(offset)).0),
        [0, 1]
    );
}

#[test]
fn a_checkpoint_opens_with_its_open_aborted_and_unsettled_transactions() {
    let mut node = Node::fresh(0, Setup::default());
    node.max_high_watermark = Offset(3);
    for (producer, is_marker) in [(1, false), (1, true), (1, false), (2, false), (1, true)] {
        let sample = Sample::at(node.log(0).end()).producer(producer, 0, 0);
        match is_marker {
            true => node.append_batch(0, sample.marker(false)),
            false => node.append_batch(0, sample.transactional().batch()),
        }
    }
    node.sync(0);
    node.checkpoint().unwrap();
    let files = [
        ("manifest-v1", layout().manifest(), 4096),
        (
            "transactions-checkpoint-v1",
            layout().checkpoint(0, 1),
            4096,
        ),
        ("transactions-journal-v1", layout().journal(0), 2 << 20),
        (
            "transactions-segment-v1",
            node.segment_files().remove(0),
            4096,
        ),
    ];
    let opened = Node::start(golden_disk(&node.disk, files), Setup::default(), false).unwrap();
    let history = opened.log(0).history();
    assert_eq!(*history, *node.log(0).history());
    assert_eq!(history.last_stable_offset(Offset::ZERO), Offset(2));
    assert_eq!(history.transactions.aborted.count(), 2);
}

#[test]
fn an_index_file_loads() {
    let entry = Cursor {
        offset: Offset(12),
        position: INTERVAL_BYTES + 34,
        max_timestamp: 56,
    };
    let (mut saved, mut loaded) = (Index::empty(), Index::unloaded());
    saved.observe(Cursor::first(Offset::ZERO), entry);
    loaded.load(&golden("index-v1", &saved.save(entry.offset)));
    assert_eq!(loaded.last_where(|_| true), Some(entry));
}

#[test]
fn the_note_of_a_repair_past_the_high_watermark_is_read() {
    let topic = TopicId([1; 16]);
    let id = PartitionId { topic, index: 2 };
    let note = Note::Swap(Swap {
        extent: Extent {
            base: Offset(3),
            revision: 4,
            end: Cursor {
                offset: Offset(5),
                position: 6,
                max_timestamp: 7,
            },
            created_at_ms: 8,
            appended_at_ms: 9,
        },
        purged_below: Offset(1),
        is_committed: false,
    });
    let mut written = vec![0; RoundWriter::length(RoundWriter::note_bytes(note))];
    let mut writer = RoundWriter::new(&mut written);
    writer.note(id, note);
    writer.finish(10, 12, 11);

    let round = golden("repair-round-v1", &written[..256]);
    let header = RoundHeader::find(&round, 10).unwrap();
    assert_eq!((header.round(), header.synced_round()), (12, 11));
    let entry = Entry::split_from(&mut Bytes::copy_from_slice(header.entries(&round).unwrap()));
    assert!(matches!(entry, Some((of, Entry::Note(read))) if (of, read) == (id, note)));
}

#[test]
fn a_round_of_a_later_version_is_refused_and_not_taken_for_the_end_of_the_journal() {
    let mut node = Node::fresh(0, Setup::default());
    node.append_synced(0, SMALL);
    let (path, entry_bytes) = (layout().journal(0), 36 + node.expected[0].batches[0].size());
    node.disk.overwrite(&path, 12, &2u32.to_le_bytes());
    let crc = crc32c(&node.disk.contents(&path)[12..44 + entry_bytes]);
    node.disk.overwrite(&path, 8, &crc.to_le_bytes());
    let refusal = Node::start(node.disk.reboot(), Setup::default(), false).err();
    assert!(matches!(
        refusal,
        Some(StorageError::NewerFormat { found: 2, .. })
    ));
}
