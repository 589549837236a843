//! What each transaction's producer asked for and was told, held against what readers find.

use std::collections::BTreeMap;

use ringwake::internals::protocol::ProducerId;
use ringwake::internals::protocol::batch::Marker;

use super::{Identity, Number};
use crate::event::Micros;

/// What could be counted on when a coordinator took an OffsetFetch.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// The offset had been acknowledged, by this coordinator or an earlier one.
    is_staged: bool,
    is_final: bool,
}

#[derive(Default)]
pub struct TransactionAudit {
    transactions: Vec<Transaction>,
    /// When a coordinator last took an AddPartitionsToTxn or an AddOffsetsToTxn.
    added_at: BTreeMap<Identity, Micros>,
    /// Whose records each decision has closed, among those with an epoch of their own.
    decisions: BTreeMap<(ProducerId, i64), Number>,
    producer_ids: i64,
    /// The producers have finished, and every fault has ended.
    pub is_final: bool,
}

#[derive(Debug)]
pub struct Transaction {
    pub identity: Identity,
    /// It follows KIP-890, and so has its epoch to itself.
    pub is_modern: bool,
    /// When EndTxn was first sent, and whether that said to commit.
    ended: Option<(Micros, bool)>,
    /// Whether it committed, once its producer has been told or a reader has seen either.
    outcome: Option<bool>,
    decided_ms: Option<i64>,
    /// It has tried to commit an offset, and the last word on that has not been read.
    has_unread_offset: bool,
    is_offset_staged: bool,
}

impl TransactionAudit {
    pub fn new_producer_id(&mut self) -> ProducerId {
        self.producer_ids += 1;
        // Above those of the idempotent producers.
        ProducerId((1 << 32) + self.producer_ids)
    }

    pub fn begin(&mut self, identity: Identity, is_modern: bool, has_offset: bool) -> Number {
        self.transactions.push(Transaction {
            identity,
            is_modern,
            ended: None,
            outcome: None,
            decided_ms: None,
            has_unread_offset: has_offset,
            is_offset_staged: false,
        });
        self.transactions.len() - 1
    }

    pub fn get(&self, number: Number) -> &Transaction {
        &self.transactions[number]
    }

    pub fn ask_to_end(&mut self, number: Number, is_commit: bool, time: Micros) {
        (self.transactions[number].ended).get_or_insert((time, is_commit));
    }

    pub fn note_add(&mut self, number: Number, time: Micros) {
        (self.added_at).insert(self.transactions[number].identity, time);
    }

    /// Whether a coordinator may have begun another transaction with the same epoch. The old protocol
    /// cannot keep a late EndTxn or TxnOffsetCommit out of that.
    pub fn is_overtaken(&self, number: Number) -> bool {
        let transaction = &self.transactions[number];
        let added_at = self.added_at.get(&transaction.identity);
        (transaction.ended.zip(added_at)).is_some_and(|((ended_at, _), &at)| at >= ended_at)
    }

    /// `witness` has found that a transaction committed, or that it did not.
    pub fn observe(&mut self, number: Number, is_commit: bool, witness: &str) {
        let transaction = &mut self.transactions[number];
        assert!(
            !is_commit || transaction.ended.is_some_and(|(_, asked)| asked),
            "an aborted read: {witness} shows transaction {number}, which nobody has committed"
        );
        assert!(
            *transaction.outcome.get_or_insert(is_commit) == is_commit,
            "a partial commit: {witness} contradicts what is known of transaction {number}, \
             {transaction:?}"
        );
    }

    /// This is the marker that follows one of a transaction's batches.
    pub fn observe_marker(&mut self, number: Number, marker: &Marker) {
        let transaction = &mut self.transactions[number];
        if !transaction.is_modern {
            return;
        }
        let decision = (marker.producer, marker.decided_ms);
        assert!(
            *transaction.decided_ms.get_or_insert(marker.decided_ms) == marker.decided_ms
                && *self.decisions.entry(decision).or_insert(number) == number
                && marker.producer_epoch == transaction.identity.1 + 1,
            "transaction {number}, {transaction:?}, is mixed up with another by {marker:?}"
        );
    }

    pub fn stage_offset(&mut self, number: Number) {
        self.transactions[number].is_offset_staged = true;
    }

    pub fn unread_offsets(&self) -> Vec<Number> {
        let numbers = 0..self.transactions.len();
        (numbers.filter(|&number| self.transactions[number].has_unread_offset)).collect()
    }

    /// A coordinator takes an OffsetFetch. Even one that has been deposed may not answer from the past.
    pub fn moment(&self, number: Number) -> Moment {
        Moment {
            is_staged: self.transactions[number].is_offset_staged,
            is_final: self.is_final,
        }
    }

    /// That OffsetFetch has found the offset to be stable.
    pub fn observe_offset(&mut self, number: Number, is_there: bool, moment: Moment) {
        if is_there || moment.is_staged {
            self.observe(number, is_there, "its offset");
        }
        self.transactions[number].has_unread_offset &= !moment.is_final;
    }
}
