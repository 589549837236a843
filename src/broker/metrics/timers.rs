//! Follow a request through its stages. A clock that the data path reads anyway is not read again.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Instant;

use super::{Recorder, Span};
use crate::partition::Acks;
use crate::protocol::ApiKey;

/// Times a request on its connection's shard.
pub struct Stopwatch {
    api: ApiKey,
    /// Moves on by the time that is not to count.
    start: Cell<Instant>,
}

impl Stopwatch {
    pub fn start(api: ApiKey) -> Self {
        let start = Cell::new(Instant::now());
        Self { api, start }
    }

    pub fn started(&self) -> Instant {
        self.start.get()
    }

    /// Records the time so far as `span`.
    pub fn mark(&self, recorder: &Recorder, span: Span) {
        recorder.record_time(self.api, span, self.started().elapsed());
    }

    /// Awaits what the client has asked to wait for, which is no fault of the node's.
    pub async fn pause_for(&self, recorder: &Recorder, waiting: impl Future) {
        let since = Instant::now();
        waiting.await;
        let waited = since.elapsed();
        self.start.update(|start| start + waited);
        recorder.record_time(self.api, Span::Wait, waited);
    }
}

/// Times the batches that a Produce request brings to one shard.
pub struct AppendTimer {
    recorder: Rc<Recorder>,
    acks: Acks,
    appended: Instant,
    /// When this node's disk last finished with one of them.
    stored: Cell<Option<Instant>>,
}

impl AppendTimer {
    pub fn start(recorder: &Rc<Recorder>, acks: Acks, received: Instant, now: Instant) -> Self {
        recorder.record_time(ApiKey::Produce, Span::Queue, now - received);
        Self {
            recorder: recorder.clone(),
            acks,
            appended: now,
            stored: Cell::new(None),
        }
    }

    pub fn handle_stored(&self, now: Instant) {
        self.stored.set(Some(now));
    }

    /// All are answered. Batches that were refused, or only repeated others, had no such stages.
    pub fn stop(&self) {
        let record = |span, time| self.recorder.record_time(ApiKey::Produce, span, time);
        if let Some(stored) = self.stored.get() {
            record(Span::Disk, stored - self.appended);
            if self.acks == Acks::All {
                record(Span::Replication, stored.elapsed());
            }
        }
    }
}
