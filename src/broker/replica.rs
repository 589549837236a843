//! One partition on the shard that owns it: joins the leader's rules to the log and to the clients
//! that wait on it.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::shard::Store;
use super::watch::Watchers;
use crate::metadata::{PartitionState, TopicSettings};
use crate::partition::{Acks, Action, Append, Leader, Policy};
use crate::protocol::{Batch, ErrorCode, LeaderEpoch, NodeId, Offset, TimestampType};
use crate::runtime::ReplySender;
use crate::storage::{Lease, Log, RollPolicy};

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
}

impl Receipt {
    pub fn new(batches: usize, reply: ReplySender<Vec<Result<Appended, ErrorCode>>>) -> Rc<Self> {
        Rc::new(Self {
            outcomes: RefCell::new(vec![Err(ErrorCode::NOT_LEADER_OR_FOLLOWER); batches]),
            reply: Some(reply),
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
    }
}

pub struct Waiter {
    receipt: Rc<Receipt>,
    place: usize,
    appended: Appended,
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

pub struct Replica {
    pub log: Rc<Log>,
    pub watchers: Watchers,
    settings: Rc<TopicSettings>,
    leader: Option<Leader<Waiter>>,
    /// The earliest time for which the shard's alarm heap has this replica.
    pub alarm: Option<Instant>,
}

impl Replica {
    pub fn new(log: Rc<Log>, settings: Rc<TopicSettings>) -> Self {
        Self {
            log,
            watchers: Watchers::default(),
            settings,
            leader: None,
            alarm: None,
        }
    }

    /// Takes the role that the controller has given this node.
    pub fn assume(
        &mut self,
        store: &Store,
        node: NodeId,
        state: &PartitionState,
        settings: &Rc<TopicSettings>,
    ) {
        self.settings = settings.clone();
        let policy = Policy {
            write_caching: settings.write_caching,
            flush_after: Duration::from_millis(settings.flush_ms.unsigned_abs()),
            flush_messages: settings.flush_messages,
        };
        let epoch =
            (state.leader == Some(node) && !self.log.is_damaged()).then_some(state.leader_epoch);
        if self.leader.as_ref().map(Leader::epoch) != epoch {
            self.resign(store);
            let log = &self.log;
            self.leader = epoch.map(|epoch| {
                Leader::new(
                    epoch,
                    policy,
                    log.end(),
                    log.progress(),
                    log.high_watermark(),
                )
            });
        }
        self.drive(store, |leader| leader.set_policy(policy));
    }

    pub fn settings(&self) -> &TopicSettings {
        &self.settings
    }

    pub fn resign(&mut self, store: &Store) {
        self.drive(store, Leader::resign);
        self.leader = None;
        self.watchers.wake_all();
    }

    /// The leader's rules, for a client that believes `epoch` to be current.
    pub fn leader(&self, epoch: LeaderEpoch) -> Result<&Leader<Waiter>, ErrorCode> {
        match &self.leader {
            Some(leader) => leader.check_epoch(epoch).map(|()| leader),
            None if self.log.is_damaged() => Err(ErrorCode::KAFKA_STORAGE_ERROR),
            None => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
        }
    }

    /// Appends a checked batch. Unless it is refused, its outcome reaches the receipt later.
    pub fn append(
        &mut self,
        store: &Store,
        mut batch: Batch,
        place: usize,
        delivery: &Delivery,
    ) -> Result<(), ErrorCode> {
        let epoch = self.leader(LeaderEpoch::NONE)?.epoch();
        let stamps_time = self.settings.timestamp_type == TimestampType::LogAppendTime;
        let original = self.log.history().producers.check(&batch.header)?;
        let (offsets, timestamp) = match original {
            Some(original) => (
                original.base_offset..original.end_offset,
                original.max_timestamp,
            ),
            None if store.is_full() => return Err(ErrorCode::KAFKA_STORAGE_ERROR),
            None => {
                if stamps_time {
                    batch.set_log_append_time(delivery.now_ms);
                }
                batch.stamp(self.log.end(), epoch);
                let offsets = batch.header.base_offset()..batch.header.end_offset();
                store.append(
                    &self.log,
                    batch,
                    &delivery.lease,
                    roll_policy(&self.settings),
                    delivery.now_ms,
                );
                (offsets, delivery.now_ms)
            }
        };
        let waiter = Waiter {
            receipt: delivery.receipt.clone(),
            place,
            appended: Appended {
                base_offset: offsets.start,
                log_append_time_ms: stamps_time.then_some(timestamp),
                log_start: self.log.start(),
            },
        };
        let append = Append {
            offsets,
            acks: delivery.acks,
            deadline: delivery.deadline,
            waiter,
        };
        self.drive(store, |leader| leader.handle_append(append, delivery.now));
        Ok(())
    }

    pub fn handle_progress(&mut self, store: &Store) {
        let progress = self.log.progress();
        self.drive(store, |leader| leader.handle_progress(progress));
    }

    pub fn handle_timeout(&mut self, store: &Store, now: Instant) {
        self.drive(store, |leader| leader.handle_timeout(now));
    }

    pub fn poll_timeout(&self) -> Option<Instant> {
        self.leader.as_ref()?.poll_timeout()
    }

    /// Gives the leader an event, and does what it then asks for.
    fn drive(&mut self, store: &Store, event: impl FnOnce(&mut Leader<Waiter>)) {
        let Some(leader) = &mut self.leader else {
            return;
        };
        event(leader);
        while let Some(action) = leader.poll_action() {
            match action {
                Action::Sync => store.request_sync(&self.log),
                Action::RaiseHighWatermark(offset) => {
                    let before = self.log.high_watermark();
                    self.log.raise_high_watermark(offset);
                    self.watchers
                        .notify(|| self.log.bytes_between(before, offset));
                }
                Action::Answer(waiter, code) => {
                    let outcome = if code.is_error() {
                        Err(code)
                    } else {
                        Ok(waiter.appended)
                    };
                    waiter.receipt.record(waiter.place, outcome);
                }
            }
        }
    }
}

pub fn roll_policy(settings: &TopicSettings) -> RollPolicy {
    RollPolicy {
        segment_bytes: settings.segment_bytes,
        segment_ms: settings.segment_ms,
    }
}
