//! The first half of recovery: gathers what a shard of the last run knew of each partition, from
//! its checkpoint and its journal. The result goes to whichever shard owns the partition now.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::checkpoint::{Checkpoint, Manifest};
use super::disk::{Disk, OpenMode};
use super::journal::{self, Entry, Note};
use super::log::{Cut, Snapshot};
use super::{Layout, StorageError};
use crate::protocol::batch::Batch;
use crate::protocol::{Offset, PartitionId};

#[derive(Debug)]
pub struct Replay {
    /// What the segments are known to hold.
    pub(super) snapshot: Snapshot,
    /// Journaled since, in order, but with gaps where batches went straight to a segment.
    pub(super) batches: Vec<Batch>,
    /// A cut that may not have reached the segments.
    pub(super) unfinished_cut: Option<Offset>,
}

impl Replay {
    /// Reads one checkpoint and journal of the generation that `manifest` names. Also tells whether
    /// the journal ends in a round that is torn or damaged, or did before an offline repair.
    pub async fn read_to_end(
        disk: &impl Disk,
        layout: &Layout,
        manifest: Manifest,
        shard: u16,
    ) -> Result<(BTreeMap<PartitionId, Self>, bool), StorageError> {
        let checkpoint =
            Checkpoint::load(disk, &layout.checkpoint(shard, manifest.generation)).await?;
        let mut replays: BTreeMap<_, _> = checkpoint
            .logs
            .into_iter()
            .map(|snapshot| (snapshot.id, Self::new(snapshot)))
            .collect();
        let apply = |id, entry| {
            replays
                .entry(id)
                .or_insert_with(|| Self::empty(id))
                .apply(entry)
        };
        let path = layout.journal(shard);
        let is_torn = journal::read_entries(
            disk,
            &path,
            manifest.generation,
            checkpoint.journal_bytes,
            checkpoint.mark,
            apply,
        )
        .await?;
        let marker = layout.loss_marker(manifest.generation);
        let is_lossy = disk.open(&marker, OpenMode::Existing).await.is_ok();
        Ok((replays, is_torn || is_lossy))
    }

    pub(super) fn empty(id: PartitionId) -> Self {
        Self::new(Snapshot::empty(id, Offset::ZERO))
    }

    pub(super) fn new(mut snapshot: Snapshot) -> Self {
        let mut stranded = Bytes::from(std::mem::take(&mut snapshot.stranded));
        Self {
            snapshot,
            batches: std::iter::from_fn(|| Batch::split_from(&mut stranded).ok()?).collect(),
            unfinished_cut: None,
        }
    }

    pub(super) fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Batches(batches) => self.batches.extend(batches),
            Entry::Note(Note::Trim(start)) => self.snapshot.start = self.snapshot.start.max(start),
            Entry::Note(Note::Cut(cut)) => {
                self.batches.retain(|batch| matches!(cut, Cut::At(cursor) if batch.header.end_offset() <= cursor.offset));
                self.snapshot.cut(cut);
                self.unfinished_cut = Some(cut.end());
            }
            Entry::Note(Note::Swap(swap)) => self.snapshot.swap(swap),
            Entry::Note(Note::CutDone) => self.unfinished_cut = None,
        }
    }

    /// The snapshot with the journaled batches in it, to be replayed again at a later start.
    pub(super) fn into_stranded(mut self) -> Snapshot {
        for batch in &self.batches {
            self.snapshot
                .stranded
                .extend_from_slice(batch.header.as_bytes());
            self.snapshot.stranded.extend_from_slice(&batch.body);
        }
        self.snapshot
    }
}
