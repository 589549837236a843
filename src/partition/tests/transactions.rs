//! What a log's batches say of transactions, and what a leader then takes.

use super::*;
use crate::partition::producers::MAX_PRODUCERS;
use crate::partition::transactions::MAX_OPEN;
use crate::protocol::batch::{Clearance, Marker};
use crate::protocol::{Batch, ProducerId};

const CLEARED: Option<Clearance> = Some(Clearance::after(i64::MAX));
const INVALID: Result<i64, ErrorCode> = Err(ErrorCode::INVALID_TXN_STATE);
const COMMIT: bool = true;
const ABORT: bool = false;

/// A leader's log, in which a marker's time is its offset.
#[derive(Default)]
struct Story {
    history: History,
    batches: Vec<Batch>,
    start: Offset,
}

impl Story {
    fn next(&self, (producer, epoch, sequence): (i64, i16, i32)) -> Sample {
        Sample::at(Offset(self.batches.len() as i64)).producer(producer, epoch, sequence)
    }

    fn push(&mut self, batch: Batch) -> i64 {
        self.history
            .observe(&batch.header, Marker::parse(&batch), 0);
        self.batches.push(batch);
        self.batches.len() as i64 - 1
    }

    fn offer(&mut self, batch: Batch, clearance: Option<Clearance>) -> Result<i64, ErrorCode> {
        let original = self.history.check_batch(&batch.header, clearance)?;
        Ok(original.map_or_else(|| self.push(batch), |it| it.base_offset.0))
    }

    fn write(
        &mut self,
        from: (i64, i16, i32),
        clearance: Option<Clearance>,
    ) -> Result<i64, ErrorCode> {
        self.offer(self.next(from).transactional().batch(), clearance)
    }

    fn begin(&mut self, producer: i64, sequence: i32) {
        self.write((producer, 0, sequence), CLEARED).unwrap();
    }

    fn mark(&mut self, producer: i64, epoch: i16, is_commit: bool) -> Marker {
        let batch = self.next((producer, epoch, 0)).marker(is_commit);
        let marker = Marker::parse(&batch).unwrap();
        assert_eq!(self.history.find_repeated(&marker), None);
        self.push(batch);
        marker
    }

    fn needs_clearance(&self, from: (i64, i16, i32)) -> bool {
        self.history
            .needs_clearance(&self.next(from).transactional().batch().header)
    }

    /// Returns the last stable offset.
    fn commit(&mut self, high_watermark: i64) -> i64 {
        self.history.raise_high_watermark(Offset(high_watermark));
        self.history.last_stable_offset(self.start).0
    }

    fn aborted(&self, offsets: std::ops::Range<usize>) -> Vec<(i64, i64)> {
        let found = self
            .history
            .transactions
            .aborted
            .among(&self.batches[offsets]);
        found
            .iter()
            .map(|it| (it.producer.0, it.first_offset.0))
            .collect()
    }
}

#[test]
fn the_oldest_transaction_holds_readers_back_until_its_marker_is_committed() {
    let mut log = Story::default();
    log.push(Sample::at(Offset(0)).batch());
    log.begin(1, 0);
    log.begin(2, 0);
    log.mark(1, 0, COMMIT);
    log.mark(2, 0, ABORT);
    assert_eq!(
        [0, 1, 2, 3, 4, 5].map(|to| log.commit(to)),
        [0, 1, 1, 1, 2, 5]
    );
}

#[test]
fn a_reader_is_told_of_the_aborted_transactions_among_its_batches() {
    let mut log = Story::default();
    log.begin(1, 0);
    log.begin(2, 0);
    log.begin(1, 1);
    log.mark(2, 0, ABORT);
    log.mark(1, 0, ABORT);
    log.begin(1, 2);
    log.mark(1, 0, COMMIT);
    log.mark(1, 0, ABORT);
    assert_eq!(log.aborted(0..8), [(1, 0), (2, 1)]);
    assert_eq!(log.aborted(2..3), [(1, 0)]);
    assert_eq!(log.aborted(5..8), []);
    log.batches[1] = Batch::emptied(log.batches[1].header);
    assert_eq!(log.aborted(1..2), []);
}

#[test]
fn only_a_first_write_needs_clearance_and_a_later_marker_voids_it() {
    let mut log = Story::default();
    assert_eq!(log.write((1, 0, 0), None), INVALID);
    let before = Some(Clearance::after(i64::MIN));
    assert_eq!(log.write((1, 0, 0), before), Ok(0));
    assert!(!log.needs_clearance((1, 0, 1)) && log.needs_clearance((1, 1, 0)));
    assert_eq!(log.write((1, 0, 1), None), Ok(1));
    let after_ms = log.mark(1, 0, ABORT).decided_ms;

    assert!(!log.needs_clearance((1, 0, 1)));
    assert_eq!(log.write((1, 0, 1), None), Ok(1));
    assert!(log.needs_clearance((1, 0, 2)) && log.needs_clearance((1, 0, 3)));
    assert_eq!(log.write((1, 0, 2), before), INVALID);
    assert_eq!(
        log.write((1, 0, 2), Some(Clearance::after(after_ms))),
        Ok(3)
    );
    assert_eq!(log.offer(log.next((1, 0, 3)).batch(), None), INVALID);
}

#[test]
fn a_second_batch_cannot_overtake_a_refused_first_one_of_an_unknown_producer() {
    let mut log = Story::default();
    let first = Some(Clearance {
        after_ms: i64::MIN,
        is_first_of_epoch: true,
    });
    assert_eq!(
        log.write((1, 0, 1), first),
        Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER)
    );
    assert_eq!(log.write((1, 0, 0), first), Ok(0));
    assert_eq!(log.write((1, 0, 1), first), Ok(1));
    // Its batches are deleted, and its sequence is still known.
    log.history.trim(Offset(2));
    assert_eq!(log.write((1, 0, 2), first), Ok(2));
    // This one may have expired here between two transactions.
    assert_eq!(log.write((2, 0, 7), CLEARED), Ok(3));
}

#[test]
fn a_marker_with_a_higher_epoch_fences_the_old_one_and_no_marker_undoes_that() {
    let mut log = Story::default();
    log.begin(1, 0);
    log.mark(1, 1, ABORT);
    log.mark(1, 0, ABORT);
    assert!(!log.needs_clearance((1, 0, 1)));
    assert_eq!(
        log.write((1, 0, 1), CLEARED),
        Err(ErrorCode::INVALID_PRODUCER_EPOCH)
    );
    assert_eq!(
        log.write((1, 1, 1), CLEARED),
        Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER)
    );
    assert_eq!(log.write((1, 1, 0), CLEARED), Ok(3));
}

#[test]
fn a_late_marker_does_not_decide_the_next_transaction() {
    let mut log = Story::default();
    log.begin(1, 0);
    let first = log.mark(1, 0, ABORT);
    log.begin(1, 1);
    let second = log.mark(1, 0, COMMIT);
    log.write((1, 1, 0), CLEARED).unwrap();
    for marker in [first, second] {
        assert_eq!(
            log.history.find_repeated(&marker),
            Some(Offset(3)..Offset(4))
        );
    }
    let mut refilled = History::default();
    refilled.observe(&log.batches[4].header, None, 0);
    assert!(refilled.find_repeated(&second).is_some());
}

#[test]
fn a_truncation_leaves_what_the_shorter_log_would_have_given() {
    for seed in 0..200 {
        let (mut random, mut log) = (fastrand::Rng::with_seed(seed), Story::default());
        for _ in 0..30 {
            let sample = log.next((random.i64(0..3), 0, 0));
            log.push(match random.bool() {
                true => sample.transactional().batch(),
                false => sample.marker(random.bool()),
            });
        }
        let (committed, end) = (random.i64(0..15), random.i64(15..30));
        log.commit(committed);
        log.history.transactions = Transactions::restore(&log.history.transactions.save());
        log.history.truncate(Offset(end));
        let mut shorter = Story::default();
        for batch in &log.batches[..end as usize] {
            shorter.push(batch.clone());
        }
        let known = |log: &Story| {
            let transactions = &log.history.transactions;
            let open: Vec<_> = transactions
                .open()
                .values()
                .map(|it| it.first_offset)
                .collect();
            (
                open,
                transactions.last_markers().clone(),
                transactions.aborted.clone(),
            )
        };
        assert_eq!(known(&log), known(&shorter), "seed {seed}");
        for to in committed..=end {
            assert_eq!(log.commit(to), shorter.commit(to), "seed {seed}");
        }
    }
}

#[test]
fn deleting_its_batches_ends_a_transactions_hold_and_an_emptied_batch_begins_none() {
    let mut log = Story::default();
    log.begin(1, 0);
    log.begin(1, 1);
    log.push(Batch::emptied(
        log.next((2, 0, 0)).transactional().batch().header,
    ));
    for (start, stable) in [(0, 0), (1, 1), (2, 3)] {
        log.start = Offset(start);
        log.history.trim(log.start);
        assert_eq!(log.commit(3), stable);
    }
}

#[test]
fn a_producer_with_an_open_transaction_neither_expires_nor_is_pushed_out() {
    let mut log = Story::default();
    let marker = log.mark(0, 0, ABORT);
    log.begin(0, 0);
    for producer in 1..=MAX_PRODUCERS as i64 {
        log.begin(producer, 0);
        log.mark(producer, 0, COMMIT);
    }
    assert!(log.history.producer_count() <= MAX_PRODUCERS);
    log.commit(log.batches.len() as i64);
    log.history.expire(0);
    assert_eq!(log.history.producer_count(), 1);
    assert_eq!(log.write((0, 0, 0), None), Ok(1));
    assert!(log.history.find_repeated(&marker).is_some());
}

#[test]
fn too_many_open_transactions_refuse_the_next_until_one_ends() {
    let mut log = Story::default();
    (1..=MAX_OPEN as i64).for_each(|producer| log.begin(producer, 0));
    assert_eq!(
        log.write((0, 0, 0), CLEARED),
        Err(ErrorCode::NOT_ENOUGH_REPLICAS)
    );
    assert!(log.write((1, 0, 1), None).is_ok());
    log.mark(1, 0, COMMIT);
    assert!(log.write((0, 0, 0), CLEARED).is_ok());
}

#[test]
fn a_coordinators_batch_opens_a_transaction_and_has_no_sequence() {
    let mut log = Story::default();
    log.push(log.next((1, 0, -1)).transactional().batch());
    assert!(log.history.transactions.open().contains_key(&ProducerId(1)));
    assert_eq!(log.history.producers.count(), 0);
}

#[test]
fn a_marker_waits_for_every_sync_even_with_write_caching() {
    let mut replicas = Replicas::in_sync(Policy {
        write_caching: true,
        ..POLICY
    });
    replicas.logs[0].append(9);
    let append = Append {
        offsets: Offset(0)..Offset(1),
        acks: Acks::Leader,
        deadline: replicas.now + SECOND,
        waiter: 0,
    };
    replicas.leader.handle_marker(append, replicas.now);
    replicas.exchange();
    replicas.sync(&[0, 1]);
    replicas.write(&[2]);
    assert!(replicas.answers.is_empty() && replicas.high_watermark() == 0);
    replicas.sync(&[2]);
    assert_eq!(replicas.answers, [(0, ErrorCode::NONE)]);
}

#[test]
fn a_new_leader_gives_no_stable_offset_until_it_has_committed_what_it_inherited() {
    let mut logs = [Log::of(&[1; 2]), Log::of(&[1; 2]), Log::of(&[1; 2])];
    logs[2].progress.synced = Offset(1);
    let mut replicas = Replicas::with_logs(POLICY, logs);
    let stable = |it: &Replicas| it.leader.certain_stable_offset(it.logs[0].view());
    assert_eq!(stable(&replicas), None);
    replicas.sync(&[2]);
    assert_eq!(stable(&replicas), Some(Offset(2)));
}

#[test]
fn a_follower_that_must_give_up_a_committed_marker_is_filled_again() {
    for (committed, kept) in [(2, 2), (3, 0)] {
        let mut logs = [Log::of(&[1, 1, 2]), Log::of(&[1; 3]), Log::of(&[1; 2])];
        let marker = Sample::at(Offset(2)).producer(1, 0, 0).marker(COMMIT);
        logs[1]
            .history
            .observe(&marker.header, Marker::parse(&marker), 0);
        logs[1].history.raise_high_watermark(Offset(committed));
        let replicas = Replicas::with_logs(POLICY, logs);
        assert_eq!(replicas.logs[1].epochs, [1, 1, 2]);
        assert_eq!(replicas.logs[1].progress.synced, Offset(kept));
    }
}
