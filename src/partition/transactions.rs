//! Which transactions are open in a log, which were aborted, and each producer's last marker.
//!
//! A marker counts for readers only once it is below the high watermark. Until then it is kept with
//! what it replaced, so that a truncation can take it back.

use std::collections::{BTreeMap, VecDeque};

use rkyv::{Archive, Deserialize, Serialize};

use super::aborted::{Abort, Aborted};
use super::producers::{MAX_PRODUCERS, oldest_kept};
use crate::protocol::batch::Marker;
use crate::protocol::{BatchHeader, Offset, ProducerId};

/// Their producers are never pushed out, so this leaves room for others.
pub(super) const MAX_OPEN: usize = MAX_PRODUCERS / 2;
/// The cleaner keeps the list far shorter, unless it is turned off or fails.
const MAX_ABORTED: usize = 1_000_000;

/// Part of the checkpoint format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct OpenTransaction {
    pub producer: ProducerId,
    pub producer_epoch: i16,
    pub first_offset: Offset,
    /// None of its batches ends above this.
    pub end_offset: Offset,
}

/// What a producer's markers have said. Part of the checkpoint format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct LastMarker {
    pub producer: ProducerId,
    pub producer_epoch: i16,
    pub coordinator_epoch: i32,
    pub decided_ms: i64,
    pub offset: Offset,
    /// By this node's clock.
    pub seen_at_ms: i64,
}

/// A marker that may yet be truncated. Part of the checkpoint format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
struct Unsettled {
    producer: ProducerId,
    offset: Offset,
    replaced: Option<LastMarker>,
    closed: Option<OpenTransaction>,
}

/// [`Transactions`] as a checkpoint holds them. Part of its format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct SavedTransactions {
    open: Vec<OpenTransaction>,
    markers: Vec<LastMarker>,
    unsettled: Vec<Unsettled>,
    settled_end: Offset,
    aborted: Vec<Abort>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Transactions {
    open: BTreeMap<ProducerId, OpenTransaction>,
    markers: BTreeMap<ProducerId, LastMarker>,
    /// Oldest first.
    unsettled: VecDeque<Unsettled>,
    settled_end: Offset,
    /// The first offset of each transaction that is open or unsettled, and its marker's.
    unstable: BTreeMap<Offset, Option<Offset>>,
    pub aborted: Aborted,
}

impl Transactions {
    pub fn restore(saved: &SavedTransactions) -> Self {
        let mut restored = Self {
            markers: saved.markers.iter().map(|it| (it.producer, *it)).collect(),
            unsettled: saved.unsettled.iter().copied().collect(),
            settled_end: saved.settled_end,
            ..Self::default()
        };
        saved.open.iter().for_each(|&open| restored.reopen(open));
        let closed = |it: &Unsettled| Some((it.closed?.first_offset, Some(it.offset)));
        (restored.unstable).extend(saved.unsettled.iter().filter_map(closed));
        (saved.aborted.iter()).for_each(|&abort| restored.aborted.insert(abort));
        restored
    }

    pub fn save(&self) -> SavedTransactions {
        SavedTransactions {
            open: self.open.values().copied().collect(),
            markers: self.markers.values().copied().collect(),
            unsettled: self.unsettled.iter().copied().collect(),
            settled_end: self.settled_end,
            aborted: self.aborted.iter().collect(),
        }
    }

    pub fn open(&self) -> &BTreeMap<ProducerId, OpenTransaction> {
        &self.open
    }

    pub fn last_markers(&self) -> &BTreeMap<ProducerId, LastMarker> {
        &self.markers
    }

    /// Whether one more may begin.
    pub fn has_room(&self) -> bool {
        self.open.len() < MAX_OPEN && self.aborted.count() < MAX_ABORTED
    }

    /// A truncation below this removes a marker that cannot be taken back.
    pub fn settled_end(&self) -> Offset {
        self.settled_end
    }

    /// Every transaction with a batch below this has its marker below `high_watermark`.
    pub fn stable_end(&self, high_watermark: Offset) -> Offset {
        let is_undecided = |marker: &Option<Offset>| marker.is_none_or(|it| it >= high_watermark);
        let first = (self.unstable.iter()).find(|(_, marker)| is_undecided(marker));
        first.map_or(high_watermark, |(&first, _)| first.min(high_watermark))
    }

    /// Takes note of a transactional batch.
    pub(super) fn observe_batch(&mut self, header: &BatchHeader) {
        // Compaction has emptied it, so it is decided, and its marker may be gone.
        if header.record_count() == 0 {
            return;
        }
        let producer = header.producer_id();
        let first_offset = self.open.get(&producer).map(|open| open.first_offset);
        self.reopen(OpenTransaction {
            producer,
            producer_epoch: header.producer_epoch(),
            first_offset: first_offset.unwrap_or(header.base_offset()),
            end_offset: header.end_offset(),
        });
    }

    pub(super) fn observe_marker(&mut self, marker: &Marker, offset: Offset, now_ms: i64) {
        let producer = marker.producer;
        let mut last = LastMarker {
            producer,
            producer_epoch: marker.producer_epoch,
            coordinator_epoch: marker.coordinator_epoch,
            decided_ms: marker.decided_ms,
            offset,
            seen_at_ms: now_ms,
        };
        if let Some(earlier) = self.markers.get(&producer) {
            last.producer_epoch = last.producer_epoch.max(earlier.producer_epoch);
            last.decided_ms = last.decided_ms.max(earlier.decided_ms);
        }
        let closed = self.open.remove(&producer);
        self.unsettled.push_back(Unsettled {
            producer,
            offset,
            replaced: self.markers.insert(producer, last),
            closed,
        });
        if let Some(OpenTransaction { first_offset, .. }) = closed {
            self.unstable.insert(first_offset, Some(offset));
            if !marker.is_commit {
                self.aborted.insert(Abort {
                    producer,
                    first_offset,
                    marker_offset: offset,
                });
            }
        }
        if self.markers.len() > MAX_PRODUCERS {
            self.forget_oldest_markers();
        }
    }

    #[inline]
    pub(super) fn settle(&mut self, high_watermark: Offset) {
        while let Some(marker) = (self.unsettled).pop_front_if(|it| it.offset < high_watermark) {
            self.settled_end = marker.offset + 1;
            if let Some(closed) = marker.closed {
                self.unstable.remove(&closed.first_offset);
            }
        }
    }

    /// Is exact down to [`settled_end`](Self::settled_end).
    pub(super) fn truncate(&mut self, end: Offset) {
        while let Some(marker) = self.unsettled.pop_back_if(|it| it.offset >= end) {
            match marker.replaced {
                Some(replaced) => self.markers.insert(marker.producer, replaced),
                None => self.markers.remove(&marker.producer),
            };
            // Whatever it had open began after the marker.
            self.open.remove(&marker.producer);
            marker.closed.into_iter().for_each(|it| self.reopen(it));
        }
        self.open.retain(|_, open| {
            open.end_offset = open.end_offset.min(end);
            open.first_offset < end
        });
        self.unstable.retain(|&first, _| first < end);
        self.markers.retain(|_, marker| marker.offset < end);
        self.aborted.truncate(end);
        self.settled_end = self.settled_end.min(end);
    }

    /// A transaction whose batches are all deleted has nothing left to hide, and a replica that
    /// is filled from here on would not know of it.
    pub(super) fn trim(&mut self, log_start: Offset) {
        for (_, gone) in (self.open).extract_if(.., |_, open| open.end_offset <= log_start) {
            self.unstable.remove(&gone.first_offset);
        }
        self.aborted.forget_below(log_start);
    }

    pub(super) fn expire(&mut self, silent_since_ms: i64, high_watermark: Offset) {
        self.markers.retain(|producer, marker| {
            marker.seen_at_ms > silent_since_ms
                || marker.offset >= high_watermark
                || self.open.contains_key(producer)
        });
    }

    fn reopen(&mut self, open: OpenTransaction) {
        self.open.insert(open.producer, open);
        self.unstable.insert(open.first_offset, None);
    }

    fn forget_oldest_markers(&mut self) {
        let is_open = |marker: &LastMarker| self.open.contains_key(&marker.producer);
        let idle = self.markers.values().filter(|marker| !is_open(marker));
        let kept = oldest_kept(idle.map(|marker| marker.offset));
        (self.markers).retain(|_, marker| marker.offset >= kept || is_open(marker));
    }
}
