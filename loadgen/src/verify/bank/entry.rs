//! The transfer that an order asks for, and the two ledger records that book it. Pure.

use crate::payload::{STAMP_BYTES, hash, mix};

const ACCOUNTS_PER_PARTITION: u64 = 16;
const MAX_AMOUNT: i64 = 1_000;
const WORDS: usize = 7;

/// An order's place in its topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OrderId {
    pub partition: u64,
    pub offset: u64,
}

/// The transaction that wrote an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The worker's number in the upper half, and its count of transactions in the lower.
    pub transaction: u64,
    /// The worker means to abort it.
    pub is_doomed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub order: OrderId,
    pub origin: Origin,
    pub account: u64,
    /// Negative in a debit, and never 0.
    pub amount: i64,
}

/// The accounts, which are numbered from 0 and dealt out to the ledger's partitions.
#[derive(Clone, Copy)]
pub struct Accounts {
    partitions: u64,
}

impl Accounts {
    pub fn new(partitions: u32) -> Self {
        assert!(partitions > 1, "a transfer spans two partitions");
        let partitions = partitions.into();
        Self { partitions }
    }

    pub fn partitions(self) -> usize {
        self.partitions as usize
    }

    pub fn count(self) -> usize {
        (self.partitions * ACCOUNTS_PER_PARTITION) as usize
    }

    pub fn partition_of(self, account: u64) -> usize {
        (account % self.partitions) as usize
    }

    /// The debit and the credit that an order asks for, each as an account and an amount. They
    /// follow from its stamp, and lie in different partitions.
    pub fn transfer(self, order: &[u8]) -> [(u64, i64); 2] {
        let mut random = fastrand::Rng::with_seed(hash(&order[..order.len().min(STAMP_BYTES)]));
        let amount = random.i64(1..=MAX_AMOUNT);
        let from = random.u64(..self.partitions);
        let to = (from + random.u64(1..self.partitions)) % self.partitions;
        let mut account = |place| place + self.partitions * random.u64(..ACCOUNTS_PER_PARTITION);
        [(account(from), -amount), (account(to), amount)]
    }

    pub fn entries(self, order: OrderId, value: &[u8], origin: Origin) -> [Entry; 2] {
        self.transfer(value).map(|(account, amount)| Entry {
            order,
            origin,
            account,
            amount,
        })
    }
}

impl Entry {
    /// Little-endian words, of which the last checks the others.
    pub fn to_bytes(self) -> Vec<u8> {
        let words: [u64; WORDS - 1] = [
            self.order.partition,
            self.order.offset,
            self.origin.transaction,
            self.origin.is_doomed.into(),
            self.account,
            self.amount as u64,
        ];
        let check = words.into_iter().fold(0, mix);
        let words = words.into_iter().chain([check]);
        words.flat_map(u64::to_le_bytes).collect()
    }

    /// `None` if it is damaged.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let words: [[u8; 8]; WORDS] = bytes.as_chunks().0.try_into().ok()?;
        let [partition, offset, transaction, doom, account, amount, _] =
            words.map(u64::from_le_bytes);
        let entry = Self {
            order: OrderId { partition, offset },
            origin: Origin {
                transaction,
                is_doomed: doom != 0,
            },
            account,
            amount: amount as i64,
        };
        (entry.to_bytes() == bytes).then_some(entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transfer_moves_an_amount_to_another_partition() {
        for accounts in [2, 3, 7].map(Accounts::new) {
            for order in 0..200u64 {
                let [(from, debit), (to, credit)] = accounts.transfer(&order.to_le_bytes());
                assert!(credit > 0 && debit == -credit);
                assert!(from.max(to) < accounts.count() as u64);
                assert_ne!(accounts.partition_of(from), accounts.partition_of(to));
            }
        }
    }
}
