//! A sound ledger, and what each way of spoiling it is counted as.

use super::*;
use crate::closing;
use crate::verify::bank::entry::{Entry, OrderId, Origin};

const ORDERS: u64 = 4;

/// A partition and a value.
type Record = (usize, Vec<u8>);

fn accounts() -> Accounts {
    Accounts::new(2)
}

fn entries(offset: u64, transaction: u64) -> [Entry; 2] {
    let order = OrderId {
        partition: 0,
        offset,
    };
    let origin = Origin {
        transaction,
        is_doomed: false,
    };
    accounts().entries(order, &offset.to_le_bytes(), origin)
}

/// Each order's debit and then its credit, from a transaction of their own.
fn sound() -> Vec<Entry> {
    (0..ORDERS).flat_map(|it| entries(it, it)).collect()
}

fn closed(entries: &[Entry]) -> Vec<Record> {
    let record = |entry: &Entry| (accounts().partition_of(entry.account), entry.to_bytes());
    let closings = (0..2).map(|partition| (partition, closing::VALUE.to_vec()));
    entries.iter().map(record).chain(closings).collect()
}

fn audit(live: &[Record], reread: &[Record]) -> Findings {
    let mut books = Books::new(accounts(), 1);
    (0..ORDERS).for_each(|order| books.handle_order(&order.to_le_bytes()));
    for (reading, records) in [(&mut books.live, live), (&mut books.reread, reread)] {
        for (partition, value) in records {
            reading.handle_record(*partition, reading.ends[*partition], value);
        }
    }
    books.conclude(&[ORDERS as i64])
}

fn faults(findings: Findings) -> Vec<(&'static str, u64)> {
    let counts = findings.wrong.counts().into_iter();
    counts.filter(|(_, count)| *count > 0).collect()
}

fn faults_of(entries: &[Entry]) -> Vec<(&'static str, u64)> {
    faults(audit(&closed(entries), &closed(entries)))
}

#[test]
fn the_books_balance_whichever_partition_is_read_first() {
    let mut reread = closed(&sound());
    reread.sort_by_key(|(partition, _)| *partition);
    let findings = audit(&closed(&sound()), &reread);
    assert_eq!((findings.orders, findings.booked), (ORDERS, ORDERS));
    assert_eq!(faults(findings), []);
}

#[test]
fn a_debit_without_its_credit_is_half_booked() {
    let mut ledger = sound();
    ledger.remove(3);
    let expected = [("half booked", 1), ("wrong balances", 1)];
    assert_eq!(faults_of(&ledger), expected);
}

#[test]
fn halves_of_two_transactions_are_caught_though_they_balance() {
    let mut ledger = sound();
    ledger[3].origin.transaction = 99;
    assert_eq!(faults_of(&ledger), [("half booked", 1)]);
}

#[test]
fn an_order_booked_again_is_double_wherever_the_copy_lies() {
    for place in 0..=sound().len() {
        let mut ledger = sound();
        ledger.splice(place..place, entries(1, 99));
        let faults = faults_of(&ledger);
        assert!(faults.contains(&("double entries", 2)), "{faults:?}");
        assert!(faults.contains(&("wrong balances", 2)), "{faults:?}");
    }
}

#[test]
fn a_lost_order_is_unbooked_even_if_it_is_the_last() {
    for order in 0..ORDERS {
        let mut ledger = sound();
        ledger.retain(|entry| entry.order.offset != order);
        assert_eq!(faults_of(&ledger), [("unbooked", 1), ("wrong balances", 2)]);
    }
}

#[test]
fn an_aborted_entry_is_caught_though_only_the_live_reading_saw_it() {
    let mut ledger = sound();
    ledger.insert(0, ledger[0]);
    ledger[0].origin.is_doomed = true;
    let faults = faults(audit(&closed(&ledger), &closed(&sound())));
    assert!(faults.contains(&("aborted entries", 1)), "{faults:?}");
}

#[test]
fn an_entry_with_another_amount_leaves_a_wrong_balance() {
    let mut ledger = sound();
    ledger[1].amount += 1;
    assert_eq!(faults_of(&ledger), [("wrong balances", 1)]);
}

#[test]
fn a_transaction_that_was_seen_and_later_replaced_is_a_change() {
    let mut ledger = sound();
    ledger.splice(..2, entries(0, 99));
    let findings = audit(&closed(&sound()), &closed(&ledger));
    assert_eq!(faults(findings), [("changed partitions", 2)]);
}

#[test]
fn a_partition_whose_closing_record_stays_hidden_is_stuck() {
    let mut records = closed(&sound());
    records.pop();
    assert_eq!(faults(audit(&records, &records)), [("stuck partitions", 1)]);
}

#[test]
fn a_changed_byte_a_lost_tail_or_the_wrong_partition_is_damage() {
    let (partition, value) = closed(&sound()).remove(0);
    let mut records = closed(&sound());
    for index in 0..value.len() {
        let mut changed = value.clone();
        changed[index] ^= 2;
        records.extend([(partition, changed), (partition, value[..index].to_vec())]);
    }
    let expected = [("damaged entries", 2 * value.len() as u64 + 1)];
    records.push((1 - partition, value));
    assert_eq!(faults(audit(&records, &records)), expected);
}
