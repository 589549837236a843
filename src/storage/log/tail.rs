//! The newest batches of a log, in memory: all that its segments lack, and as many more as the
//! cache has room for.

use std::collections::VecDeque;
use std::rc::Rc;

use crate::protocol::Offset;
use crate::protocol::batch::{Batch, BatchHeader};
use crate::runtime::memory::Charge;

/// The cache's payment for batches that share their memory. It ends with the last of them.
#[derive(Clone)]
pub struct Lease(Rc<LeaseTerms>);

struct LeaseTerms {
    _charge: Charge,
    /// How many bytes the shard had leased before: the cache's clock.
    age_mark: u64,
}

impl Lease {
    /// What a batch costs beyond its body, given that a tail may be half empty.
    pub const BYTES_PER_BATCH: usize = 2 * size_of::<(Batch, Lease)>();

    pub(in crate::storage) fn new(charge: Charge, age_mark: u64) -> Self {
        Self(Rc::new(LeaseTerms {
            _charge: charge,
            age_mark,
        }))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ReadLimit {
    /// No batch that reaches past this offset is returned.
    pub end: Offset,
    pub max_bytes: usize,
    /// Whether a first batch larger than `max_bytes` is returned all the same.
    pub at_least_one: bool,
}

impl ReadLimit {
    /// A test for `take_while` that passes batches as long as they fit.
    pub(in crate::storage) fn admitting(self) -> impl FnMut(&BatchHeader) -> bool {
        let mut bytes = 0;
        move |header| {
            let is_first = bytes == 0;
            bytes += header.size();
            header.end_offset() <= self.end
                && (bytes <= self.max_bytes || (is_first && self.at_least_one))
        }
    }
}

#[derive(Default)]
pub struct Tail {
    batches: VecDeque<(Batch, Lease)>,
}

impl Tail {
    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub fn start(&self) -> Option<Offset> {
        self.batches
            .front()
            .map(|(batch, _)| batch.header.base_offset())
    }

    pub fn push(&mut self, batch: Batch, lease: Lease) {
        self.batches.push_back((batch, lease));
    }

    /// The batch that holds `offset`, and those after it.
    pub fn from(&self, offset: Offset) -> impl Iterator<Item = &Batch> + Clone {
        // Nearly everyone wants the last batch or two, and a search would touch cold memory.
        let ends_before = |(batch, _): &(Batch, Lease)| batch.header.end_offset() <= offset;
        let first = match self.batches.iter().rev().take(8).position(ends_before) {
            Some(wanted) => self.batches.len() - wanted,
            None => self.batches.partition_point(ends_before),
        };
        self.batches.range(first..).map(|(batch, _)| batch)
    }

    /// Drops the batches that end at or below `end` and were leased before `age_mark`.
    pub fn evict(&mut self, end: Offset, age_mark: u64) {
        let expired = |(batch, lease): &mut (Batch, Lease)| {
            batch.header.end_offset() <= end && lease.0.age_mark < age_mark
        };
        while self.batches.pop_front_if(expired).is_some() {}
        if self.batches.capacity() > 4 * self.batches.len() {
            self.batches.shrink_to(2 * self.batches.len());
        }
    }
}
