//! One shard's counters. Recording allocates only for a topic or an error that is new to the shard.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::time::Duration;

use foldhash::HashMap;

use crate::broker::now_ms;
use crate::metadata::Image;
use crate::protocol::{ApiKey, Batch, ErrorCode, TopicId};
use crate::runtime::Histogram;

/// A stretch of a request's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Span {
    /// From its last byte until its reply is ready, less `Wait`.
    Whole,
    /// Until its work begins: for a Produce, until the partitions' shard appends.
    Queue,
    /// Until this node's disk has a Produce's batches, or has given those of a Fetch.
    Disk,
    /// From then until every in-sync replica has them.
    Replication,
    /// A Fetch's pauses for more records.
    Wait,
}

impl Span {
    const ALL: [Self; 5] = [
        Self::Whole,
        Self::Queue,
        Self::Disk,
        Self::Replication,
        Self::Wait,
    ];
}

/// Batches that went one way, as large as they are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flow {
    pub bytes: u64,
    pub records: u64,
}

impl Flow {
    fn of(batches: &[Batch]) -> Self {
        let records = |batch: &Batch| batch.header.record_count().max(0) as u64;
        Self {
            bytes: batches.iter().map(|batch| batch.size() as u64).sum(),
            records: batches.iter().map(records).sum(),
        }
    }
}

impl AddAssign for Flow {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.records += other.records;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub produced: Flow,
    pub fetched: Flow,
}

impl AddAssign for Traffic {
    fn add_assign(&mut self, other: Self) {
        self.produced += other.produced;
        self.fetched += other.fetched;
    }
}

pub struct Recorder {
    pub(super) started_ms: i64,
    /// In the order of [`ApiKey::ALL`].
    times: RefCell<Vec<[Histogram; Span::ALL.len()]>>,
    /// By the name of the error.
    pub(super) errors: RefCell<BTreeMap<(ApiKey, &'static str), u64>>,
    pub(super) traffic: RefCell<Traffic>,
    /// Not kept in the replicas, or a topic's count would fall when one of them moves away.
    pub(super) topics: RefCell<HashMap<TopicId, Traffic>>,
    pub(super) replicated_bytes: Cell<u64>,
    pub(super) throttled_requests: Cell<u64>,
    pub(super) refused_logins: Cell<u64>,
    pub(super) connections: Cell<usize>,
}

impl Default for Recorder {
    fn default() -> Self {
        Self {
            started_ms: now_ms(),
            times: RefCell::new(vec![Default::default(); ApiKey::ALL.len()]),
            errors: RefCell::default(),
            traffic: RefCell::default(),
            topics: RefCell::default(),
            replicated_bytes: Cell::new(0),
            throttled_requests: Cell::new(0),
            refused_logins: Cell::new(0),
            connections: Cell::new(0),
        }
    }
}

impl Recorder {
    #[inline]
    pub fn record_time(&self, api: ApiKey, span: Span, time: Duration) {
        let place = ApiKey::ALL.binary_search(&api).expect("they are in order");
        self.times.borrow_mut()[place][span as usize].record(time);
    }

    /// Counts what became of one partition of a request, if that is an error.
    #[inline]
    pub fn count_outcome(&self, api: ApiKey, code: ErrorCode) {
        if code.is_error() {
            let mut errors = self.errors.borrow_mut();
            *errors.entry((api, code.name())).or_default() += 1;
        }
    }

    pub fn count_produced(&self, topic: TopicId, batch: &Batch) {
        let flow = Flow::of(std::slice::from_ref(batch));
        self.traffic.borrow_mut().produced += flow;
        self.topics.borrow_mut().entry(topic).or_default().produced += flow;
    }

    pub fn count_fetched(&self, topic: TopicId, batches: &[Batch]) {
        if !batches.is_empty() {
            let flow = Flow::of(batches);
            self.traffic.borrow_mut().fetched += flow;
            self.topics.borrow_mut().entry(topic).or_default().fetched += flow;
        }
    }

    pub fn count_replicated(&self, batches: &[Batch]) {
        (self.replicated_bytes).update(|bytes| bytes + Flow::of(batches).bytes);
    }

    pub fn count_throttled_request(&self) {
        self.throttled_requests.update(|count| count + 1);
    }

    pub fn count_refused_login(&self) {
        self.refused_logins.update(|count| count + 1);
    }

    /// Counts a connection as this shard's while it is served.
    pub async fn count_connection<T>(&self, serving: impl Future<Output = T>) -> T {
        self.connections.update(|count| count + 1);
        let outcome = serving.await;
        self.connections.update(|count| count - 1);
        outcome
    }

    /// Keeps the topics that are counted from outnumbering those that exist.
    pub fn forget_deleted_topics(&self, image: &Image) {
        let mut topics = self.topics.borrow_mut();
        if topics.len() > image.topic_count() {
            topics.retain(|&id, _| image.topic_by_id(id).is_some());
        }
    }

    /// Adds the histograms that have anything to `totals`.
    pub(super) fn add_times_to(&self, totals: &mut BTreeMap<(ApiKey, Span), Histogram>) {
        for (&api, spans) in ApiKey::ALL.iter().zip(&*self.times.borrow()) {
            for (span, times) in Span::ALL.into_iter().zip(spans) {
                if times.count() > 0 {
                    *totals.entry((api, span)).or_default() += times;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metadata::Record;

    #[test]
    fn every_span_of_every_api_has_a_histogram_of_its_own() {
        let recorder = Recorder::default();
        let all = (ApiKey::ALL.iter()).flat_map(|&api| Span::ALL.map(|span| (api, span)));
        let timed: BTreeMap<_, _> = all.zip((1..).map(Duration::from_micros)).collect();
        for (&(api, span), &time) in &timed {
            recorder.record_time(api, span, time);
        }
        let mut totals = BTreeMap::new();
        recorder.add_times_to(&mut totals);
        assert!(totals.iter().map(|(&key, it)| (key, it.sum())).eq(timed));
    }

    #[test]
    fn deleted_topics_are_forgotten() {
        let [kept, deleted] = [1, 2].map(|byte| TopicId([byte; 16]));
        let mut image = Image::default();
        (image.apply(Record::TopicCreated((kept, "kept".into())))).unwrap();
        let recorder = Recorder::default();
        let counted = [kept, deleted].map(|id| (id, Traffic::default()));
        recorder.topics.borrow_mut().extend(counted);
        recorder.forget_deleted_topics(&image);
        assert!(recorder.topics.borrow().keys().eq([&kept]));
    }
}
