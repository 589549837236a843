//! `verify --transactions`: every record of the load is also an order to move an amount between
//! two accounts.
//!
//! A [`crew`] of [`worker`] processes books each order as two [`entry`]s in a ledger topic, and
//! suffers [`mishaps`]. The [`auditor`] reads the ledger twice and keeps the [`books`].

pub mod auditor;
pub mod books;
pub mod crew;
pub mod entry;
mod mishaps;
pub mod worker;

use std::sync::{Mutex, MutexGuard};

use serde::Serialize;

use self::books::{Books, Findings};
use self::crew::{Journal, Tally};
use self::entry::Accounts;
use super::state::lock;
use crate::workload::GroupProtocol;

pub const LEDGER: &str = "ledger";
pub const GROUP: &str = "bookkeepers";
pub const TRANSACTIONAL_ID_PREFIX: &str = "worker-";

#[derive(Clone, Copy, Serialize)]
pub struct BankPlan {
    pub workers: u32,
    pub group_protocol: GroupProtocol,
    pub ledger_partitions: u32,
}

#[derive(Serialize)]
pub struct BankReport {
    #[serde(flatten)]
    pub plan: BankPlan,
    #[serde(flatten)]
    pub tally: Tally,
    /// `None` if the run did not get to the end of the ledger.
    pub books: Option<Findings>,
}

pub struct Bank {
    pub plan: BankPlan,
    books: Mutex<Books>,
    journal: Mutex<Journal>,
    findings: Mutex<Option<Findings>>,
}

impl Bank {
    pub fn new(plan: BankPlan, order_partitions: u32) -> Self {
        let accounts = Accounts::new(plan.ledger_partitions);
        Self {
            plan,
            books: Mutex::new(Books::new(accounts, order_partitions)),
            journal: Mutex::default(),
            findings: Mutex::default(),
        }
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        lock(&self.books)
    }

    pub fn journal(&self) -> MutexGuard<'_, Journal> {
        lock(&self.journal)
    }

    /// What befell the workers, and who wrote the entries that should not be there.
    pub fn log(&self) -> String {
        let mut text = self.journal().text();
        for entry in &self.books().live.suspects {
            let (order, transaction) = (entry.order, entry.origin.transaction);
            text += &format!(
                "wrong entry for offset {} of partition {}, by transaction {} of worker {}\n",
                order.offset,
                order.partition,
                transaction as u32,
                transaction >> 32
            );
        }
        text
    }

    pub fn report(&self) -> BankReport {
        BankReport {
            plan: self.plan,
            tally: self.journal().tally,
            books: lock(&self.findings).clone(),
        }
    }
}
