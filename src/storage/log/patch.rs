//! Which of another replica's batches may take the place of damaged ones.

use std::ops::Range;

use super::Damage;
use crate::partition::Epochs;
use crate::protocol::Offset;
use crate::protocol::batch::Batch;

/// Consecutive batches from another replica.
#[derive(Clone, Debug)]
pub struct Patch {
    pub batches: Vec<Batch>,
    /// That replica may have removed tombstones and markers below this.
    pub purged_below: Offset,
}

impl Patch {
    /// Keeps the intact batches that begin `wanted`, if there are any. Two replicas that have an
    /// offset from the same leader epoch have the same batch there, committed or not. The first
    /// may begin as early as `earliest`, since a log's start can lie inside a batch.
    pub fn vetted(
        mut self,
        earliest: Offset,
        wanted: &Range<Offset>,
        epochs: &Epochs,
    ) -> Option<Self> {
        let mut next = self.batches.first()?.header.base_offset();
        if !(earliest..=wanted.start).contains(&next) {
            return None;
        }
        let fitting = self.batches.drain(..).map_while(|mut batch| {
            let (base, epoch) = (batch.header.base_offset(), batch.header.leader_epoch());
            if base != next || base >= wanted.end || batch.verify_crc().is_err() {
                return None;
            }
            if batch.header.is_gap() && batch.header.end_offset() > wanted.end {
                batch = Batch::gap(base..wanted.end, epoch);
            }
            next = batch.header.end_offset();
            let fits = (wanted.start + 1..=wanted.end).contains(&next)
                && [base.max(wanted.start), next + -1].map(|it| epochs.at(it)) == [epoch; 2];
            fits.then_some(batch)
        });
        self.batches = fitting.collect();
        (!self.batches.is_empty()).then_some(self)
    }
}

/// What the patches for one stretch say of how far their replicas have compacted it.
#[derive(Debug, Default)]
pub struct Provenance {
    bytes: u64,
    is_thinned: bool,
    has_transactions: bool,
    purged_below: Offset,
}

impl Provenance {
    pub fn observe(&mut self, patch: &Patch) {
        self.purged_below = self.purged_below.max(patch.purged_below);
        for header in patch.batches.iter().map(|batch| &batch.header) {
            self.bytes += header.size() as u64;
            self.is_thinned |= i64::from(header.record_count()) < header.offset_span();
            self.has_transactions |= header.is_transactional() && header.record_count() > 0;
        }
    }

    /// Whether these are the batches that were lost. Compaction only ever makes a stretch smaller.
    pub fn is_as_before(&self, lost: &Damage, may_have_been_thinned: bool) -> bool {
        self.bytes == lost.bytes() || !(self.is_thinned || may_have_been_thinned)
    }

    /// Whether batches that are compacted differently may stand in a log from `offset` on. Where
    /// either side has removed tombstones or markers, what those covered could come back to life,
    /// and so could aborted records that this log no longer lists.
    pub fn may_be_mixed(&self, offset: Offset, purged_here_below: Offset) -> bool {
        self.purged_below.max(purged_here_below) <= offset && !self.has_transactions
    }
}
