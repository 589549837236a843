//! One pass over the ledger. It remembers only the entries that wait for their other half, and
//! the holes among the orders that have both.

use std::collections::HashMap;

use crate::audit::MAX_HOLES;
use crate::audit::sequences::{HoleBudget, Sequences};
use crate::closing;
use crate::payload::{hash, mix};
use crate::verify::bank::entry::{Accounts, Entry, OrderId};

/// One takes about 100 bytes. So many pile up only behind a partition that is stuck.
const MAX_HALVES: usize = 1 << 19;

const MAX_SUSPECTS: usize = 1_000;

pub struct Reading {
    accounts: Accounts,
    halves: HashMap<OrderId, Entry>,
    /// By the orders' partition: the offsets of those that have both entries.
    booked: Vec<Sequences>,
    budget: HoleBudget,
    /// By the ledger's partition, like `digests` and `ends`.
    closed: Vec<bool>,
    /// Of every record so far, with its offset.
    pub(super) digests: Vec<u64>,
    /// The offset after the last record.
    pub ends: Vec<i64>,
    pub records: u64,
    pub(super) balances: Vec<i64>,
    /// Orders whose entries are from two transactions.
    pub(super) torn: u64,
    pub(super) doubled: u64,
    pub(super) aborted: u64,
    pub(super) damaged: u64,
    /// The first entries that were counted as torn, doubled or aborted.
    pub suspects: Vec<Entry>,
}

impl Reading {
    pub(super) fn new(accounts: Accounts, order_partitions: u32) -> Self {
        Self {
            accounts,
            halves: HashMap::new(),
            booked: vec![Sequences::default(); order_partitions as usize],
            budget: HoleBudget::new(MAX_HOLES),
            closed: vec![false; accounts.partitions()],
            digests: vec![0; accounts.partitions()],
            ends: vec![0; accounts.partitions()],
            records: 0,
            balances: vec![0; accounts.count()],
            torn: 0,
            doubled: 0,
            aborted: 0,
            damaged: 0,
            suspects: Vec::new(),
        }
    }

    pub fn handle_record(&mut self, partition: usize, offset: i64, value: &[u8]) {
        self.records += 1;
        self.ends[partition] = offset + 1;
        self.digests[partition] = mix(mix(self.digests[partition], offset as u64), hash(value));
        if value == closing::VALUE {
            self.closed[partition] = true;
            return;
        }
        let belongs = |entry: &Entry| {
            entry.order.partition < self.booked.len() as u64
                && entry.account < self.balances.len() as u64
                && self.accounts.partition_of(entry.account) == partition
        };
        match Entry::parse(value).filter(belongs) {
            Some(entry) => self.handle_entry(entry),
            None => self.damaged += 1,
        }
    }

    fn handle_entry(&mut self, entry: Entry) {
        self.balances[entry.account as usize] += entry.amount;
        let faults = self.torn + self.doubled + self.aborted;
        let (order, offset) = (entry.order, entry.order.offset);
        let booked = &mut self.booked[order.partition as usize];
        match self.halves.get(&order) {
            _ if entry.origin.is_doomed => self.aborted += 1,
            Some(half) if half.amount.signum() == entry.amount.signum() => self.doubled += 1,
            Some(half) => {
                self.torn += u64::from(half.origin != entry.origin);
                self.halves.remove(&order);
                booked.insert(offset, &mut self.budget);
            }
            None if booked.count_within(offset..offset.saturating_add(1)) > 0 => self.doubled += 1,
            None => _ = self.halves.insert(order, entry),
        }
        if self.torn + self.doubled + self.aborted > faults && self.suspects.len() < MAX_SUSPECTS {
            self.suspects.push(entry);
        }
    }

    /// Whether it has met its limits, and must be given no more.
    pub fn is_full(&self) -> bool {
        self.halves.len() >= MAX_HALVES || self.budget.overdrawn
    }

    /// The orders below `order_ends` that lack an entry or both.
    pub fn count_unbooked(&self, order_ends: &[i64]) -> u64 {
        let partitions = self.booked.iter().zip(order_ends);
        partitions
            .map(|(booked, &end)| end as u64 - booked.count_within(0..end as u64))
            .sum()
    }

    pub fn count_unclosed(&self) -> u64 {
        self.closed.iter().filter(|closed| !**closed).count() as u64
    }

    pub(super) fn halves(&self) -> u64 {
        self.halves.len() as u64
    }
}
