//! Turns a coordinator's writes into batches, and holds its replies until those are committed.

use std::collections::VecDeque;

use super::Entry;
use crate::protocol::{Batch, BatchBuilder, Compression};

/// Writes share a batch until it has this much, so that any consumer can read the topic.
const FULL_BATCH_BYTES: usize = 256 << 10;
const MAX_UNSENT_BYTES: usize = 16 << 20;
const MAX_HELD: usize = 50_000;

/// Works in rounds, like the journal: what is written while one is being committed forms the next.
pub struct Outbox<Held> {
    open: BatchBuilder,
    next: Round<Held>,
    /// What waits for the round that is being committed, if there is one.
    committing: Option<Vec<Held>>,
    released: VecDeque<Held>,
}

struct Round<Held> {
    batches: Vec<Batch>,
    bytes: usize,
    held: Vec<Held>,
}

impl<Held> Default for Round<Held> {
    fn default() -> Self {
        Self {
            batches: Vec::new(),
            bytes: 0,
            held: Vec::new(),
        }
    }
}

impl<Held> Default for Outbox<Held> {
    fn default() -> Self {
        Self {
            open: BatchBuilder::new(),
            next: Round::default(),
            committing: None,
            released: VecDeque::new(),
        }
    }
}

impl<Held> Outbox<Held> {
    /// The entries go into one batch, which makes them atomic.
    pub fn write(&mut self, entries: &[Entry], unix_ms: i64) {
        for Entry { key, value } in entries {
            self.open.append(unix_ms, Some(key), value.as_deref(), []);
        }
        if self.open.size() >= FULL_BATCH_BYTES {
            self.close_batch();
        }
    }

    pub fn append(&mut self, batch: Batch) {
        self.close_batch();
        self.next.bytes += batch.size();
        self.next.batches.push(batch);
    }

    /// Keeps `held` until all that has been written so far is committed.
    pub fn hold(&mut self, held: Held) {
        match (self.has_unsent(), &mut self.committing) {
            (true, _) => self.next.held.push(held),
            (false, Some(waiting)) => waiting.push(held),
            (false, None) => self.released.push_back(held),
        }
    }

    pub fn is_full(&self) -> bool {
        let held = self.next.held.len() + self.committing.as_ref().map_or(0, Vec::len);
        held >= MAX_HELD || self.next.bytes >= MAX_UNSENT_BYTES
    }

    pub fn poll_round(&mut self) -> Option<Vec<Batch>> {
        if self.committing.is_some() || !self.has_unsent() {
            return None;
        }
        self.close_batch();
        let round = std::mem::take(&mut self.next);
        self.committing = Some(round.held);
        Some(round.batches)
    }

    pub fn handle_committed(&mut self) {
        let waiting = self.committing.take().expect("a round was begun");
        self.released.extend(waiting);
    }

    pub fn retain(&mut self, mut is_wanted: impl FnMut(&Held) -> bool) {
        for held in self.committing.iter_mut().chain([&mut self.next.held]) {
            held.retain(&mut is_wanted);
        }
    }

    pub fn poll_released(&mut self) -> Option<Held> {
        self.released.pop_front()
    }

    fn has_unsent(&self) -> bool {
        !self.open.is_empty() || !self.next.batches.is_empty()
    }

    fn close_batch(&mut self) {
        if !self.open.is_empty() {
            let batch = std::mem::take(&mut self.open).finish(Compression::None);
            self.append(batch);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(count: usize, bytes: usize) -> Vec<Entry> {
        let entry = Entry {
            key: "key".into(),
            value: Some(vec![0; bytes].into()),
        };
        vec![entry; count]
    }

    fn released(outbox: &mut Outbox<&'static str>) -> Vec<&'static str> {
        std::iter::from_fn(|| outbox.poll_released()).collect()
    }

    #[test]
    fn a_reply_waits_for_the_writes_before_it_and_for_no_others() {
        let mut outbox = Outbox::default();
        outbox.hold("before any write");
        outbox.write(&entries(1, 1), 0);
        outbox.hold("after the first");
        assert!(outbox.poll_round().is_some());
        outbox.hold("a read meanwhile");
        outbox.write(&entries(1, 1), 0);
        outbox.hold("after the second");
        assert!(outbox.poll_round().is_none());
        assert_eq!(released(&mut outbox), ["before any write"]);

        outbox.handle_committed();
        assert_eq!(
            released(&mut outbox),
            ["after the first", "a read meanwhile"]
        );
        assert!(outbox.poll_round().is_some());
        outbox.handle_committed();
        assert_eq!(released(&mut outbox), ["after the second"]);
        assert!(outbox.poll_round().is_none());
    }

    #[test]
    fn small_writes_share_a_batch_and_none_is_split() {
        let mut outbox = Outbox::<()>::default();
        outbox.write(&entries(2, 1), 0);
        outbox.write(&entries(3, FULL_BATCH_BYTES), 0);
        outbox.write(&entries(1, 1), 0);
        let round = outbox.poll_round().unwrap();
        let counts: Vec<_> = round.iter().map(|it| it.header.record_count()).collect();
        assert_eq!(counts, [5, 1]);
    }
}
