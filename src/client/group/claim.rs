//! One partition, from when a consumer gets it until it gives it up.
//!
//! Records are handed out only under a [`Hold`], and a revoked claim grants no new one. So once a
//! revoked claim has no holds, its mark is final. None of this takes a lock for each record.

use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicI64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::task::Waker;

use futures_util::task::AtomicWaker;
use tokio::sync::Notify;

use super::TopicPartition;
use crate::client::lock;
use crate::protocol::{LeaderEpoch, Offset};

/// A place to resume from, with the leader epoch of the record before it (KIP-320).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub offset: Offset,
    pub epoch: LeaderEpoch,
}

impl Mark {
    /// Nowhere: the partition waits for a seek.
    pub const NONE: Self = Self::at(Offset::NONE);

    pub const fn at(offset: Offset) -> Self {
        let epoch = LeaderEpoch::NONE;
        Self { offset, epoch }
    }
}

pub struct Claim {
    pub partition: TopicPartition,
    finished_offset: AtomicI64,
    finished_epoch: AtomicI32,
    /// Its lock is also held to change the epoch, and to read it together with the offset.
    committed: Mutex<Mark>,
    /// What was finished when the application last committed an offset of its own choosing.
    overruled: Mutex<Option<Offset>>,
    holds: AtomicUsize,
    is_in_transaction: AtomicBool,
    is_taken: AtomicBool,
    is_revoked: AtomicBool,
    is_over: AtomicBool,
    changed: Notify,
    stream: AtomicWaker,
}

/// Delays the hand-over of a partition while the application may be working on its records.
pub struct Hold(Arc<Claim>);

impl Claim {
    pub fn new(partition: TopicPartition, start: Mark, committed: Mark) -> Arc<Self> {
        Arc::new(Self {
            partition,
            finished_offset: start.offset.0.into(),
            finished_epoch: start.epoch.0.into(),
            committed: Mutex::new(committed),
            overruled: Mutex::default(),
            holds: 0.into(),
            is_in_transaction: false.into(),
            is_taken: false.into(),
            is_revoked: false.into(),
            is_over: false.into(),
            changed: Notify::new(),
            stream: AtomicWaker::new(),
        })
    }

    /// Makes the caller the partition's only reader, unless it has one or is revoked.
    pub fn take(&self) -> bool {
        !self.is_revoked() && !self.is_taken.swap(true, SeqCst)
    }

    pub fn put_back(&self) {
        self.is_taken.store(false, SeqCst);
    }

    pub fn hold(self: &Arc<Self>) -> Option<Hold> {
        self.holds.fetch_add(1, SeqCst);
        Some(Hold(self.clone())).filter(|_| !self.is_revoked())
    }

    /// Everything before `mark` is finished. There is one caller at a time.
    #[inline]
    pub fn finish(&self, mark: Mark) {
        if self.finished_epoch.load(Acquire) == mark.epoch.0 {
            return self.finished_offset.store(mark.offset.0, Release);
        }
        let _together = lock(&self.committed);
        self.finished_epoch.store(mark.epoch.0, Release);
        self.finished_offset.store(mark.offset.0, Release);
    }

    pub fn finished(&self) -> Mark {
        let _together = lock(&self.committed);
        Mark {
            offset: Offset(self.finished_offset.load(Acquire)),
            epoch: LeaderEpoch(self.finished_epoch.load(Acquire)),
        }
    }

    /// Until a transaction's outcome is known, what is finished is its alone to commit.
    pub fn set_in_transaction(&self, is_in_transaction: bool) {
        self.is_in_transaction.store(is_in_transaction, SeqCst);
    }

    pub fn uncommitted(&self) -> Option<Mark> {
        if self.is_in_transaction.load(SeqCst) {
            return None;
        }
        let finished = self.finished();
        let committed = lock(&self.committed).offset;
        (![Offset::NONE, committed].contains(&finished.offset)).then_some(finished)
    }

    pub fn set_committed(&self, mark: Mark) {
        *lock(&self.committed) = mark;
        *lock(&self.overruled) = None;
    }

    /// The application committed `mark` when everything before `finished` was finished.
    pub fn overrule(&self, mark: Mark, finished: Offset) {
        self.set_committed(mark);
        *lock(&self.overruled) = Some(finished);
    }

    /// Whether nothing has been finished since then.
    pub fn is_overruled(&self) -> bool {
        let overruled = *lock(&self.overruled);
        overruled == Some(self.finished().offset)
    }

    #[inline]
    pub fn is_revoked(&self) -> bool {
        self.is_revoked.load(SeqCst)
    }

    /// Another member may have the partition by now.
    pub fn is_over(&self) -> bool {
        self.is_over.load(SeqCst)
    }

    pub fn revoke(&self) {
        self.is_revoked.store(true, SeqCst);
        self.changed.notify_waiters();
        self.wake_stream();
    }

    pub fn end(&self) {
        self.is_over.store(true, SeqCst);
        self.revoke();
    }

    pub fn register_stream(&self, waker: &Waker) {
        self.stream.register(waker);
    }

    pub fn wake_stream(&self) {
        self.stream.wake();
    }

    pub async fn revoked(&self) {
        self.until(Self::is_revoked).await;
    }

    /// After a revocation, waits until the application has let go.
    pub async fn released(&self) {
        self.until(|claim| claim.holds.load(SeqCst) == 0).await;
    }

    async fn until(&self, is_so: impl Fn(&Self) -> bool) {
        loop {
            let changed = self.changed.notified();
            if is_so(self) {
                return;
            }
            changed.await;
        }
    }
}

impl Hold {
    #[inline]
    pub fn claim(&self) -> &Arc<Claim> {
        &self.0
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if self.0.holds.fetch_sub(1, SeqCst) == 1 && self.0.is_revoked() {
            self.0.changed.notify_waiters();
        }
    }
}
