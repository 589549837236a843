//! The aborted transactions whose records a log may still hold.
//!
//! They are found by producer and offset, so a reader pays one search for each transactional batch
//! however long the list is. An entry that outlives its records matches nothing.

use std::collections::BTreeMap;

use crate::protocol::{Batch, BatchHeader, Offset, ProducerId};

/// Part of the checkpoint format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct Abort {
    pub producer: ProducerId,
    pub first_offset: Offset,
    pub marker_offset: Offset,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Aborted {
    /// By producer and marker.
    first_offsets: BTreeMap<(ProducerId, Offset), Offset>,
}

impl Aborted {
    pub fn count(&self) -> usize {
        self.first_offsets.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = Abort> {
        self.first_offsets.iter().map(abort)
    }

    /// The aborted transaction that a batch or a marker of the log belongs to.
    pub fn find(&self, header: &BatchHeader) -> Option<Abort> {
        if !header.is_transactional() {
            return None;
        }
        let (producer, offset) = (header.producer_id(), header.base_offset());
        let next = abort(self.first_offsets.range((producer, offset)..).next()?);
        (next.producer == producer && next.first_offset <= offset).then_some(next)
    }

    /// What a reader of committed records must be told along with `batches`, oldest first.
    pub fn among(&self, batches: &[Batch]) -> Vec<Abort> {
        if self.first_offsets.is_empty() {
            return Vec::new();
        }
        // A client drops a listed producer's records until it meets the marker, which may be gone
        // once the records are.
        let sent = batches.iter().filter(|it| it.header.record_count() > 0);
        let mut found: Vec<_> = sent.filter_map(|it| self.find(&it.header)).collect();
        found.sort_unstable_by_key(|abort| abort.first_offset);
        found.dedup();
        found
    }

    pub(super) fn insert(&mut self, abort: Abort) {
        self.first_offsets
            .insert((abort.producer, abort.marker_offset), abort.first_offset);
    }

    pub(super) fn truncate(&mut self, end: Offset) {
        self.first_offsets.retain(|&(_, marker), _| marker < end);
    }

    /// Takes note that no aborted record is left below `offset`.
    pub fn forget_below(&mut self, offset: Offset) {
        self.first_offsets
            .retain(|&(_, marker), _| marker >= offset);
    }
}

fn abort((&(producer, marker_offset), &first_offset): (&(ProducerId, Offset), &Offset)) -> Abort {
    Abort {
        producer,
        first_offset,
        marker_offset,
    }
}
