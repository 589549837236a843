//! One connection's dealings with its buckets.
//!
//! A request is [`admit`](Account::admit)ted, which charges what it is expected to cost and queues
//! it behind the earlier charges of all connections. Once it has run it is
//! [`settle`](Account::settle)d at its real cost, and the connection is muted until the debt is
//! paid. Muting alone would let every new connection have one request for nothing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::bucket::Bucket;
use super::{Buckets, Client, Rule};
use crate::metadata::{Access, Quota};
use crate::protocol::QuotaKind;

/// A connection that has sat out its last delay queues no longer than this, or its request might
/// time out. What it owes then goes into its next delay.
pub const MAX_HOLD: Duration = Duration::from_secs(5);
/// Likewise for any other. Clients give up after 30 s, and their retries would only add to the debt.
pub(super) const MAX_NEWCOMER_HOLD: Duration = Duration::from_secs(20);
/// Past this debt such a connection is turned away, which bounds what reconnecting can gain.
const MAX_QUEUE: Duration = Duration::from_secs(60);
/// Before and after a [`Traffic::Membership`] request. Together they are Kafka's longest delay for
/// request time.
pub(super) const MAX_MEMBERSHIP_WAIT: Duration = Duration::from_millis(500);
/// A Fetch reply holds no more than the quota earns in this time, or one batch.
const FETCH_SECONDS: f64 = 0.5;

#[derive(Clone, Copy)]
pub enum Traffic {
    Produce {
        bytes: usize,
    },
    Fetch,
    /// What keeps a member in its group, which must not wait out the debts of its fellows.
    Membership,
    Other,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it is {} s ahead of its quota {}, and cannot be kept waiting", .debt.as_secs() + 1, .kind.key())]
pub struct Overloaded {
    pub kind: QuotaKind,
    pub debt: Duration,
}

/// It has one request open at a time.
#[derive(Default)]
pub struct Account {
    leases: Vec<Lease>,
}

struct Lease {
    quota: Quota,
    bucket: Arc<Bucket>,
    /// What the last request cost, which is the best guess for the next.
    last_cost: Option<Duration>,
    open: Option<Charge>,
    /// When the delay after the last request ends.
    due: Option<Instant>,
}

struct Charge {
    cost: Duration,
    turn: Instant,
    traffic: Traffic,
}

impl Account {
    /// Takes up the quotas that apply now. Where one has changed, nothing is left to wait for.
    pub fn follow(&mut self, access: &Access, buckets: &Buckets, client: Client<'_>, now: Instant) {
        let mut old = std::mem::take(&mut self.leases);
        for &kind in QuotaKind::VALUES {
            let Some(rule) = Rule::find(access, client, kind) else {
                continue;
            };
            let bucket = buckets.get(rule, now);
            let kept = old.iter().position(|it| Arc::ptr_eq(&it.bucket, &bucket));
            self.leases.push(match kept {
                Some(position) => old.swap_remove(position),
                None => Lease {
                    quota: rule.quota,
                    bucket,
                    last_cost: None,
                    open: None,
                    due: None,
                },
            });
        }
    }

    pub fn is_limited(&self) -> bool {
        !self.leases.is_empty()
    }

    pub fn limit(&self, kind: QuotaKind) -> Option<f64> {
        let lease = self.leases.iter().find(|it| it.quota.kind == kind)?;
        Some(lease.quota.limit)
    }

    pub fn max_fetch_bytes(&self) -> Option<i32> {
        let limit = self.limit(QuotaKind::ConsumerByteRate)?;
        Some((limit * FETCH_SECONDS).ceil() as i32)
    }

    /// Opens a request, which may run at its [`turn`](Self::turn). Unless it `can_wait`, that is
    /// now. One that is refused is not charged, and its connection is [`due`](Self::due) a delay.
    pub fn admit(
        &mut self,
        traffic: Traffic,
        can_wait: bool,
        now: Instant,
    ) -> Result<(), Overloaded> {
        let max_queue = match (traffic, can_wait) {
            (Traffic::Membership, _) => Duration::MAX,
            (_, false) => Duration::ZERO,
            // It can be sent away with a delay, at no cost to its client.
            (Traffic::Fetch, true) => MAX_HOLD,
            (_, true) => MAX_QUEUE,
        };
        for lease in self.leases.iter_mut().filter(|it| it.counts(traffic)) {
            let (kind, debt) = (lease.quota.kind, lease.bucket.clear_at() - now);
            if debt > max_queue && !lease.has_sat_out(now) {
                lease.due = Some(now + debt);
                return Err(Overloaded { kind, debt });
            }
        }
        for lease in self.leases.iter_mut().filter(|it| it.counts(traffic)) {
            let cost = match (lease.quota.kind, traffic) {
                (QuotaKind::ProducerByteRate, Traffic::Produce { bytes }) => {
                    lease.quota.cost(bytes as f64)
                }
                _ => lease.last_cost.unwrap_or_else(|| lease.bucket.last_cost()),
            };
            let max_hold = match traffic {
                _ if !can_wait => Duration::ZERO,
                Traffic::Membership => MAX_MEMBERSHIP_WAIT,
                _ if lease.has_sat_out(now) => MAX_HOLD,
                _ => MAX_NEWCOMER_HOLD,
            };
            let clear_at = lease.bucket.charge(cost, now);
            lease.open = Some(Charge {
                cost,
                turn: clear_at.min(now + max_hold),
                traffic,
            });
        }
        Ok(())
    }

    pub fn turn(&self) -> Option<Instant> {
        let charges = self.leases.iter().filter_map(|it| it.open.as_ref());
        charges.map(|charge| charge.turn).max()
    }

    /// Closes the open request. The connection should be silent until [`due`](Self::due).
    pub fn settle(&mut self, reply_bytes: usize, busy: Duration, now: Instant) {
        for lease in &mut self.leases {
            let Some(charged) = lease.open.take() else {
                continue;
            };
            let cost = match lease.quota.kind {
                QuotaKind::ProducerByteRate => charged.cost,
                QuotaKind::RequestPercentage => lease.quota.cost(busy.as_secs_f64()),
                QuotaKind::ConsumerByteRate => lease.quota.cost(reply_bytes as f64),
            };
            lease.bucket.correct(charged.cost, cost, now);
            lease.last_cost = Some(cost);
            let mut due = lease.bucket.clear_at();
            if matches!(charged.traffic, Traffic::Membership) {
                // Nothing else would bound the debt of requests that do not wait for it.
                if due > now + MAX_HOLD {
                    lease.bucket.refund(cost);
                }
                due = due.min(now + MAX_MEMBERSHIP_WAIT);
            }
            lease.due = Some(due);
        }
    }

    pub fn due(&self) -> Option<Instant> {
        self.leases.iter().filter_map(|lease| lease.due).max()
    }
}

impl Lease {
    fn counts(&self, traffic: Traffic) -> bool {
        match self.quota.kind {
            QuotaKind::ProducerByteRate => matches!(traffic, Traffic::Produce { .. }),
            QuotaKind::ConsumerByteRate => matches!(traffic, Traffic::Fetch),
            QuotaKind::RequestPercentage => true,
        }
    }

    fn has_sat_out(&self, now: Instant) -> bool {
        self.due.is_some_and(|due| due <= now)
    }
}
