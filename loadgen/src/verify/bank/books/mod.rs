//! Whether the books balance. Pure.
//!
//! The orders say what every account should hold. The ledger is read twice, live and later, and
//! each [`Reading`] has to agree with the orders and with the other.

mod reading;
#[cfg(test)]
mod tests;

use serde::Serialize;

pub use self::reading::Reading;
use super::entry::Accounts;

pub struct Books {
    accounts: Accounts,
    /// By account: what the orders come to.
    due: Vec<i64>,
    pub live: Reading,
    pub reread: Reading,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Findings {
    pub orders: u64,
    /// Orders whose debit and credit the second reading found.
    pub booked: u64,
    #[serde(flatten)]
    pub wrong: Wrong,
}

/// Each count is that of the reading that found more.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Wrong {
    /// Orders with no entry.
    pub unbooked: u64,
    /// Orders with one entry, or with entries of two transactions.
    pub half_booked: u64,
    /// Entries that their order had already.
    pub double_entries: u64,
    /// Entries of transactions that were aborted on purpose.
    pub aborted_entries: u64,
    pub damaged_entries: u64,
    /// Accounts.
    pub wrong_balances: u64,
    /// Partitions in which the two readings differ.
    pub changed_partitions: u64,
    /// Partitions whose stable offset never passed the closing record.
    pub stuck_partitions: u64,
}

impl Wrong {
    /// Each count with its name in the summary.
    pub fn counts(&self) -> [(&'static str, u64); 8] {
        [
            ("unbooked", self.unbooked),
            ("half booked", self.half_booked),
            ("double entries", self.double_entries),
            ("aborted entries", self.aborted_entries),
            ("damaged entries", self.damaged_entries),
            ("wrong balances", self.wrong_balances),
            ("changed partitions", self.changed_partitions),
            ("stuck partitions", self.stuck_partitions),
        ]
    }
}

impl Books {
    pub fn new(accounts: Accounts, order_partitions: u32) -> Self {
        Self {
            accounts,
            due: vec![0; accounts.count()],
            live: Reading::new(accounts, order_partitions),
            reread: Reading::new(accounts, order_partitions),
        }
    }

    /// Once for each order, with its value.
    pub fn handle_order(&mut self, value: &[u8]) {
        for (account, amount) in self.accounts.transfer(value) {
            self.due[account as usize] += amount;
        }
    }

    /// Only once the second reading has got as far as the first. `order_ends` is by partition.
    pub fn conclude(&self, order_ends: &[i64]) -> Findings {
        let worst = |count: &dyn Fn(&Reading) -> u64| count(&self.live).max(count(&self.reread));
        let orders = order_ends.iter().sum::<i64>() as u64;
        Findings {
            orders,
            booked: orders - self.reread.count_unbooked(order_ends),
            wrong: Wrong {
                unbooked: worst(&|it| it.count_unbooked(order_ends).saturating_sub(it.halves())),
                half_booked: worst(&|it| it.halves() + it.torn),
                double_entries: worst(&|it| it.doubled),
                aborted_entries: worst(&|it| it.aborted),
                damaged_entries: worst(&|it| it.damaged),
                wrong_balances: worst(&|it| count_differences(&it.balances, &self.due)),
                changed_partitions: count_differences(&self.live.digests, &self.reread.digests),
                stuck_partitions: self.live.count_unclosed(),
            },
        }
    }
}

fn count_differences<T: PartialEq>(left: &[T], right: &[T]) -> u64 {
    left.iter().zip(right).filter(|(a, b)| a != b).count() as u64
}
