//! What takes the place of lost batches: gaps, and the markers of transactions whose outcome the
//! checkpoint knows. Without its marker a transaction would run on into its producer's next.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::partition::History;
use crate::protocol::batch::{Batch, BatchHeader, Marker, NO_TIMESTAMP};
use crate::protocol::{LeaderEpoch, Offset, ProducerId};

pub(super) struct Filler {
    /// What is known of the log below `known_end`.
    history: History,
    known_end: Offset,
    epoch: LeaderEpoch,
    /// The latest batch of each transaction whose marker has not been seen.
    unmarked: BTreeMap<ProducerId, BatchHeader>,
}

impl Filler {
    pub fn new(history: History, known_end: Offset) -> Self {
        Self {
            epoch: history.epochs.latest().max(LeaderEpoch(0)),
            history,
            known_end,
            unmarked: BTreeMap::new(),
        }
    }

    /// Takes note of the next intact batch.
    pub fn observe(&mut self, header: &BatchHeader) {
        self.epoch = self.epoch.max(header.leader_epoch());
        if header.is_control() {
            self.unmarked.remove(&header.producer_id());
        } else if header.is_transactional() && header.record_count() > 0 {
            self.unmarked.insert(header.producer_id(), *header);
        }
    }

    /// Batches that take up exactly these offsets. None spans two leader epochs.
    pub fn fill(&mut self, lost: Range<Offset>) -> Vec<Batch> {
        let mut markers = self.markers_within(lost.clone());
        let (mut batches, mut offset) = (Vec::new(), lost.start);
        while offset < lost.end {
            let epoch = self.epoch_at(offset);
            let batch = if let Some(marker) = markers.remove(&offset) {
                self.unmarked.remove(&marker.producer);
                let mut batch = marker.to_batch();
                batch.stamp(offset, epoch);
                batch
            } else {
                let epoch_starts = self.history.epochs.starts().iter().map(|it| it.offset);
                let stops = epoch_starts.chain(markers.keys().copied());
                let furthest = offset + (lost.end - offset).min(i32::MAX.into());
                let end = stops.filter(|&it| it > offset).fold(furthest, Offset::min);
                Batch::gap(offset..end, epoch)
            };
            offset = batch.header.end_offset();
            batches.push(batch);
        }
        batches
    }

    /// An abort goes where it was. A commit's place is not recorded, but one that comes early does
    /// no harm: the rest of its transaction is committed by the real one.
    fn markers_within(&self, lost: Range<Offset>) -> BTreeMap<Offset, Marker> {
        let transactions = &self.history.transactions;
        let marker = |header: &BatchHeader, is_commit| Marker {
            producer: header.producer_id(),
            producer_epoch: header.producer_epoch(),
            is_commit,
            coordinator_epoch: 0,
            decided_ms: NO_TIMESTAMP,
        };
        let (mut markers, mut commits) = (BTreeMap::new(), Vec::new());
        for (producer, header) in &self.unmarked {
            let open = transactions.open().get(producer);
            match transactions.aborted.find(header) {
                Some(abort) if lost.contains(&abort.marker_offset) => {
                    markers.insert(abort.marker_offset, marker(header, false));
                }
                Some(_) => {}
                None if open.is_some_and(|it| it.first_offset <= header.base_offset()) => {}
                None => commits.push(marker(header, true)),
            }
        }
        let offsets = (lost.start.0..lost.end.min(self.known_end).0).map(Offset);
        let free = offsets.filter(|offset| !markers.contains_key(offset));
        let commits: Vec<_> = free.zip(commits).collect();
        markers.extend(commits);
        markers
    }

    fn epoch_at(&self, offset: Offset) -> LeaderEpoch {
        match offset < self.known_end {
            true => self.history.epochs.at(offset).max(LeaderEpoch(0)),
            false => self.epoch,
        }
    }
}
