//! How the outcomes of a Produce request's batches find their way back to its connection.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use crate::broker::metrics::AppendTimer;
use crate::partition::Acks;
use crate::protocol::{ErrorCode, Offset};
use crate::runtime::ReplySender;
use crate::storage::Lease;

/// What became of one batch.
#[derive(Clone, Copy, Debug)]
pub struct Appended {
    pub base_offset: Offset,
    pub log_append_time_ms: Option<i64>,
    pub log_start: Offset,
}

/// Gathers the outcomes of a request's batches on one shard, and sends them when the last is in.
pub struct Receipt {
    outcomes: RefCell<Vec<Result<Appended, ErrorCode>>>,
    reply: Option<ReplySender<Vec<Result<Appended, ErrorCode>>>>,
    /// Only producers' batches are timed.
    timer: Option<AppendTimer>,
}

impl Receipt {
    pub fn new(
        batches: usize,
        reply: ReplySender<Vec<Result<Appended, ErrorCode>>>,
        timer: Option<AppendTimer>,
    ) -> Rc<Self> {
        Rc::new(Self {
            outcomes: RefCell::new(vec![Err(ErrorCode::NOT_LEADER_OR_FOLLOWER); batches]),
            reply: Some(reply),
            timer,
        })
    }

    pub fn record(&self, place: usize, outcome: Result<Appended, ErrorCode>) {
        self.outcomes.borrow_mut()[place] = outcome;
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if let Some(reply) = self.reply.take() {
            reply.send(self.outcomes.take());
        }
        if let Some(timer) = &self.timer {
            timer.stop();
        }
    }
}

pub struct Waiter {
    pub(super) receipt: Rc<Receipt>,
    pub(super) place: usize,
    pub(super) appended: Appended,
}

impl Waiter {
    /// This node's disk has its batch.
    pub(super) fn handle_stored(&self, now: Instant) {
        if let Some(timer) = &self.receipt.timer {
            timer.handle_stored(now);
        }
    }

    pub(super) fn answer(self, code: ErrorCode) {
        let outcome = if code.is_error() {
            Err(code)
        } else {
            Ok(self.appended)
        };
        self.receipt.record(self.place, outcome);
    }
}

/// What the batches that one request brings to one shard have in common.
pub struct Delivery {
    pub acks: Acks,
    pub deadline: Instant,
    pub receipt: Rc<Receipt>,
    pub lease: Lease,
    pub now: Instant,
    pub now_ms: i64,
}
