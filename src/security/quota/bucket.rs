//! Allowances that a node's shards share.
//!
//! A bucket's debt is one number: the time by which all its charges will have been earned (the
//! generic cell rate algorithm). So a charge is one atomic update, and nothing refills it.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::Rule;

/// How far a client may run ahead of its quota.
const BURST: Duration = Duration::from_secs(1);
/// Clients choose their ids, so under a default quota they could ask for any number.
pub(super) const MAX_BUCKETS: usize = 100_000;

pub struct Bucket {
    epoch: Instant,
    /// In nanoseconds from `epoch`.
    earned_at: AtomicU64,
    /// In nanoseconds, of the latest request of any connection.
    last_cost: AtomicU64,
}

impl Bucket {
    fn new(now: Instant) -> Self {
        Self {
            epoch: now,
            earned_at: AtomicU64::new(0),
            last_cost: AtomicU64::new(0),
        }
    }

    /// When it is out of debt, which may be in the past.
    pub(super) fn clear_at(&self) -> Instant {
        self.less_burst(self.earned_at.load(Relaxed))
    }

    /// Returns when the earlier charges leave it out of debt.
    pub(super) fn charge(&self, cost: Duration, now: Instant) -> Instant {
        let now = nanoseconds(now - self.epoch);
        self.less_burst(
            self.update(|earned_at| earned_at.max(now).saturating_add(nanoseconds(cost))),
        )
    }

    /// Replaces a charge of `guess` with one of `cost`.
    pub(super) fn correct(&self, guess: Duration, cost: Duration, now: Instant) {
        self.last_cost.store(nanoseconds(cost), Relaxed);
        if cost > guess {
            self.charge(cost - guess, now);
        } else if cost < guess {
            self.refund(guess - cost);
        }
    }

    pub(super) fn refund(&self, cost: Duration) {
        self.update(|earned_at| earned_at.saturating_sub(nanoseconds(cost)));
    }

    pub(super) fn last_cost(&self) -> Duration {
        Duration::from_nanos(self.last_cost.load(Relaxed))
    }

    /// A new bucket would behave the same.
    fn is_full(&self, now: Instant) -> bool {
        self.earned_at.load(Relaxed) <= nanoseconds(now - self.epoch)
    }

    fn update(&self, change: impl Fn(u64) -> u64) -> u64 {
        let updated = (self.earned_at).fetch_update(Relaxed, Relaxed, |old| Some(change(old)));
        updated.expect("the change is never declined")
    }

    fn less_burst(&self, earned_at: u64) -> Instant {
        self.epoch + Duration::from_nanos(earned_at).saturating_sub(BURST)
    }
}

fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// A node's buckets. A connection comes here only when the quotas or its client id change.
#[derive(Default)]
pub struct Buckets {
    /// A secret hash stands for the rule, whose client id may be 32 KiB long.
    hasher: RandomState,
    by_rule: Mutex<HashMap<u64, Arc<Bucket>>>,
}

impl Buckets {
    /// While the table is full, all newcomers with the same limit share a bucket.
    pub(super) fn get(&self, rule: Rule<'_>, now: Instant) -> Arc<Bucket> {
        let quota = (rule.quota.kind, rule.quota.limit.to_bits());
        let own = self.hasher.hash_one((quota, rule.user, rule.client_id));
        let mut by_rule = self.lock();
        let key = match by_rule.len() < MAX_BUCKETS || by_rule.contains_key(&own) {
            true => own,
            false => self.hasher.hash_one(quota),
        };
        let new = || Arc::new(Bucket::new(now));
        by_rule.entry(key).or_insert_with(new).clone()
    }

    /// Forgets the buckets that nobody uses. One in debt stays, so reconnecting gains nothing.
    pub fn sweep(&self, now: Instant) {
        (self.lock()).retain(|_, bucket| Arc::strong_count(bucket) > 1 || !bucket.is_full(now));
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<u64, Arc<Bucket>>> {
        self.by_rule.lock().expect("a panic ends the process")
    }
}
