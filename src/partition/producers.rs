//! Recognises the retries of idempotent producers (KIP-98).
//!
//! For each producer this keeps its last five batches below the high watermark and all of those
//! above it. A truncation only removes batches above the high watermark, so what remains is the
//! state that replaying the shorter log would give.

use std::collections::{BTreeMap, VecDeque};

use crate::protocol::batch::BatchHeader;
use crate::protocol::{ErrorCode, Offset, ProducerId};

/// As many requests as a producer may have in flight.
const REMEMBERED_BATCHES: usize = 5;
/// Past this many producers in one partition, the longest silent are forgotten early.
pub(super) const MAX_PRODUCERS: usize = 20_000;

/// What is remembered of one batch. Part of the checkpoint format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct ProducerBatch {
    pub producer: ProducerId,
    pub producer_epoch: i16,
    pub first_sequence: i32,
    pub last_sequence: i32,
    pub base_offset: Offset,
    pub end_offset: Offset,
    pub max_timestamp: i64,
    /// By this node's clock: a producer's own timestamps may lie far in the past.
    pub seen_at_ms: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Producers {
    /// Oldest batch first, and never empty.
    batches: BTreeMap<ProducerId, VecDeque<ProducerBatch>>,
}

impl Producers {
    pub fn from_batches(batches: Vec<ProducerBatch>) -> Self {
        let mut producers = Self::default();
        for batch in batches {
            producers
                .batches
                .entry(batch.producer)
                .or_default()
                .push_back(batch);
        }
        producers
    }

    pub fn count(&self) -> usize {
        self.batches.len()
    }

    pub fn batches(&self) -> impl Iterator<Item = &ProducerBatch> {
        self.batches.values().flatten()
    }

    pub fn knows(&self, producer: ProducerId) -> bool {
        self.batches.contains_key(&producer)
    }

    /// Whether a retry of this batch of the log would be recognised.
    pub fn remembers(&self, header: &BatchHeader) -> bool {
        let mut batches = self
            .batches
            .get(&header.producer_id())
            .into_iter()
            .flatten();
        batches.any(|batch| batch.base_offset == header.base_offset())
    }

    /// Whether a batch may be appended. For a retry, returns the batch that it repeats.
    pub fn check(&self, header: &BatchHeader) -> Result<Option<ProducerBatch>, ErrorCode> {
        // A producer that has expired, or never wrote here, may start at any sequence.
        let Some(batches) = self.batches.get(&header.producer_id()) else {
            return Ok(None);
        };
        let latest = batches.back().expect("a known producer has a batch");
        let epoch = header.producer_epoch();
        if epoch < latest.producer_epoch {
            return Err(ErrorCode::INVALID_PRODUCER_EPOCH);
        }
        let expected = if epoch == latest.producer_epoch {
            latest.last_sequence.checked_add(1).unwrap_or(0)
        } else {
            0
        };
        if header.base_sequence() == expected {
            return Ok(None);
        }
        let repeats = |batch: &&ProducerBatch| {
            batch.producer_epoch == epoch
                && batch.first_sequence == header.base_sequence()
                && batch.last_sequence == header.last_sequence()
        };
        match batches.iter().rev().take(REMEMBERED_BATCHES).find(repeats) {
            Some(original) => Ok(Some(*original)),
            None => Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER),
        }
    }

    pub fn observe(&mut self, header: &BatchHeader, high_watermark: Offset, now_ms: i64) {
        let producer = header.producer_id();
        // A coordinator's batches name a producer, and have no sequence.
        if producer.0 < 0 || header.base_sequence() < 0 {
            return;
        }
        let batches = self.batches.entry(producer).or_default();
        batches.push_back(ProducerBatch {
            producer,
            producer_epoch: header.producer_epoch(),
            first_sequence: header.base_sequence(),
            last_sequence: header.last_sequence(),
            base_offset: header.base_offset(),
            end_offset: header.end_offset(),
            max_timestamp: header.max_timestamp(),
            seen_at_ms: now_ms,
        });
        forget_settled(batches, high_watermark);
    }

    pub fn truncate(&mut self, end: Offset) {
        self.batches.retain(|_, batches| {
            batches.retain(|batch| batch.end_offset <= end);
            !batches.is_empty()
        });
    }

    /// Forgets producers silent since `silent_since_ms`, but for those that `stay`, and batches
    /// that no retry can name.
    pub fn expire(
        &mut self,
        silent_since_ms: i64,
        high_watermark: Offset,
        stays: impl Fn(&ProducerId) -> bool,
    ) {
        self.batches.retain(|producer, batches| {
            forget_settled(batches, high_watermark);
            batches.back().is_some_and(|latest| {
                latest.seen_at_ms > silent_since_ms || latest.end_offset > high_watermark
            }) || stays(producer)
        });
    }

    /// Pushes out the longest silent if there are too many, but for those that `stay`.
    #[inline]
    pub fn make_room(&mut self, stays: impl Fn(&ProducerId) -> bool) {
        if self.batches.len() <= MAX_PRODUCERS {
            return;
        }
        let end = |batches: &VecDeque<ProducerBatch>| batches[batches.len() - 1].end_offset;
        let idle = self.batches.iter().filter(|(id, _)| !stays(id));
        let kept = oldest_kept(idle.map(|(_, batches)| end(batches)));
        self.batches
            .retain(|id, batches| end(batches) >= kept || stays(id));
    }
}

/// Where to cut off the oldest of `offsets`. Many go at once, so the cost of finding them is spread.
pub(super) fn oldest_kept(offsets: impl Iterator<Item = Offset>) -> Offset {
    let mut offsets: Vec<_> = offsets.collect();
    match offsets.len() > MAX_PRODUCERS / 8 {
        true => *offsets.select_nth_unstable(MAX_PRODUCERS / 8).1,
        false => Offset::ZERO,
    }
}

fn forget_settled(batches: &mut VecDeque<ProducerBatch>, high_watermark: Offset) {
    while batches
        .get(REMEMBERED_BATCHES)
        .is_some_and(|batch| batch.end_offset <= high_watermark)
    {
        batches.pop_front();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::batch::sample::Sample;

    const OUT_OF_ORDER: ErrorCode = ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER;

    /// A log of one-record batches.
    #[derive(Default)]
    struct Log {
        producers: Producers,
        end: Offset,
        high_watermark: Offset,
        now_ms: i64,
    }

    impl Log {
        fn send(&mut self, producer: i64, epoch: i16, sequence: i32) -> Result<i64, ErrorCode> {
            let header = Sample::at(self.end)
                .producer(producer, epoch, sequence)
                .batch()
                .header;
            if let Some(original) = self.producers.check(&header)? {
                return Ok(original.base_offset.0);
            }
            self.producers
                .observe(&header, self.high_watermark, self.now_ms);
            self.producers.make_room(|_| false);
            self.end = header.end_offset();
            Ok(header.base_offset().0)
        }
    }

    #[test]
    fn only_the_last_five_batches_may_be_repeated() {
        let mut log = Log::default();
        for sequence in (0..7).chain(2..7) {
            assert_eq!(log.send(1, 0, sequence), Ok(sequence.into()));
        }
        assert_eq!(log.send(1, 0, 1), Err(OUT_OF_ORDER));
        assert_eq!(log.send(1, 0, 8), Err(OUT_OF_ORDER));
    }

    #[test]
    fn a_new_epoch_starts_at_zero_and_fences_the_old_one() {
        let mut log = Log::default();
        assert_eq!(log.send(1, 0, 42), Ok(0));
        assert_eq!(log.send(1, 1, 42), Err(OUT_OF_ORDER));
        assert_eq!(log.send(1, 1, 0), Ok(1));
        assert_eq!(log.send(1, 0, 43), Err(ErrorCode::INVALID_PRODUCER_EPOCH));
    }

    #[test]
    fn sequences_wrap_to_zero() {
        let mut log = Log::default();
        assert_eq!(log.send(1, 0, i32::MAX), Ok(0));
        assert_eq!(log.send(1, 0, 0), Ok(1));
    }

    #[test]
    fn after_a_truncation_the_five_batches_before_it_are_known_and_later_ones_are_not() {
        let mut log = Log::default();
        for sequence in 0..20 {
            log.high_watermark = log.end.min(Offset(10));
            log.send(1, 0, sequence).unwrap();
        }
        log.producers.truncate(Offset(10));
        log.end = Offset(100);
        assert_eq!(log.send(1, 0, 5), Ok(5));
        assert_eq!(log.send(1, 0, 11), Err(OUT_OF_ORDER));
        assert_eq!(log.send(1, 0, 10), Ok(100));
    }

    #[test]
    fn a_silent_producer_expires_unless_its_batch_is_still_uncommitted() {
        let mut log = Log::default();
        log.send(1, 0, 0).unwrap();
        log.send(2, 0, 0).unwrap();
        log.producers.expire(0, Offset(1), |_| false);
        assert_eq!(log.send(1, 0, 9), Ok(2));
        assert_eq!(log.send(2, 0, 9), Err(OUT_OF_ORDER));
    }

    #[test]
    fn a_flood_of_producers_pushes_out_the_longest_silent() {
        let mut log = Log::default();
        for producer in 0..=MAX_PRODUCERS as i64 {
            log.send(producer, 0, 0).unwrap();
        }
        assert!(log.producers.batches.len() <= MAX_PRODUCERS);
        assert!(log.send(0, 0, 9).is_ok());
        assert_eq!(log.send(MAX_PRODUCERS as i64, 0, 9), Err(OUT_OF_ORDER));
    }
}
