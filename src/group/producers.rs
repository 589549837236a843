//! The transactional producers that write to one partition of `__consumer_offsets`: the last marker
//! of each, and the groups in which it has offsets pending.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::limits::{IDLE_PRODUCER_MS, MAX_IDLE_PRODUCERS};
use crate::coordination::Now;
use crate::protocol::batch::{Clearance, Marker};
use crate::protocol::{ErrorCode, ProducerId, Str};

const PRODUCER_BYTES: usize = 2 * size_of::<(ProducerId, Producer, i64, ProducerId)>();
const GROUP_BYTES: usize = 12 * size_of::<Str>();

struct Producer {
    epoch: i16,
    /// `decided_ms` of its last marker.
    marked_ms: i64,
    /// When that came.
    idle_since_ms: i64,
    groups: BTreeSet<Str>,
}

#[derive(Default)]
pub struct Producers {
    known: BTreeMap<ProducerId, Producer>,
    /// Those that have no groups, longest idle first.
    idle: BTreeSet<(i64, ProducerId)>,
    group_bytes: usize,
    next_expiry: Option<Instant>,
}

impl Producers {
    /// Whether a transaction may write offsets here.
    pub fn check(&self, id: ProducerId, epoch: i16, clearance: Clearance) -> Result<(), ErrorCode> {
        match self.known.get(&id) {
            Some(known) if epoch < known.epoch => Err(ErrorCode::INVALID_PRODUCER_EPOCH),
            // The transaction that was cleared has ended since. No marker would follow this write.
            Some(known) if known.marked_ms > clearance.after_ms => {
                Err(ErrorCode::INVALID_TXN_STATE)
            }
            _ => Ok(()),
        }
    }

    pub fn is_repeat(&self, marker: &Marker) -> bool {
        (self.known.get(&marker.producer)).is_some_and(|it| marker.decided_ms <= it.marked_ms)
    }

    pub fn handle_write(&mut self, id: ProducerId, epoch: i16, group: &str) {
        let producer = self.wake(id, epoch);
        if !producer.groups.contains(group) {
            producer.groups.insert(Str::copy_from(group));
            self.group_bytes += GROUP_BYTES + group.len();
        }
    }

    /// Returns the groups whose pending offsets it decides.
    pub fn handle_marker(&mut self, marker: &Marker, now_ms: i64) -> BTreeSet<Str> {
        let producer = self.wake(marker.producer, marker.producer_epoch);
        producer.marked_ms = producer.marked_ms.max(marker.decided_ms);
        producer.idle_since_ms = now_ms;
        let groups = std::mem::take(&mut producer.groups);
        self.group_bytes -= (groups.iter().map(|it| GROUP_BYTES + it.len())).sum::<usize>();
        self.idle.insert((now_ms, marker.producer));
        if self.idle.len() > MAX_IDLE_PRODUCERS {
            self.forget_longest_idle();
        }
        groups
    }

    pub fn expire(&mut self, now: Now) {
        self.next_expiry = None;
        while let Some(&(since_ms, _)) = self.idle.first() {
            let idle_ms = now.unix_ms.saturating_sub(since_ms).max(0);
            if idle_ms < IDLE_PRODUCER_MS {
                let left = Duration::from_millis(IDLE_PRODUCER_MS.abs_diff(idle_ms));
                self.next_expiry = Some(now.instant + left);
                return;
            }
            self.forget_longest_idle();
        }
    }

    /// When to call `expire`.
    pub fn next_expiry(&self) -> Option<Instant> {
        self.next_expiry
    }

    pub fn memory_bytes(&self) -> usize {
        self.known.len() * PRODUCER_BYTES + self.group_bytes
    }

    fn wake(&mut self, id: ProducerId, epoch: i16) -> &mut Producer {
        let producer = self.known.entry(id).or_insert(Producer {
            epoch,
            marked_ms: i64::MIN,
            idle_since_ms: i64::MIN,
            groups: BTreeSet::new(),
        });
        self.idle.remove(&(producer.idle_since_ms, id));
        producer.epoch = producer.epoch.max(epoch);
        producer
    }

    fn forget_longest_idle(&mut self) {
        if let Some((_, id)) = self.idle.pop_first() {
            self.known.remove(&id);
        }
    }
}
