//! What the audit makes of each way in which records can come back.

use std::collections::BTreeSet;

use super::*;
use crate::options::tests::workload;

fn stamp(producer: u32, partition: u32, sequence: u64) -> Stamp {
    Stamp {
        producer,
        partition,
        sequence,
        due_nanos: 0,
    }
}

/// The ledgers of one producer and one consumer.
struct Story {
    acks: Acks,
    sent: SentLedger,
    received: ReceivedLedger,
}

impl Story {
    fn new(acks: Acks) -> Self {
        let workload = workload("--partitions 1");
        Self {
            acks,
            sent: SentLedger::new(&workload, 0),
            received: ReceivedLedger::new(&workload),
        }
    }

    fn deliver(mut self, sequences: impl IntoIterator<Item = u64>) -> Self {
        for sequence in sequences {
            self.sent.handle_delivered(0, sequence);
        }
        self
    }

    fn fail_one(mut self) -> Self {
        self.sent.handle_failed();
        self
    }

    fn receive(mut self, sequences: impl IntoIterator<Item = u64>) -> Self {
        for sequence in sequences {
            self.received.handle_record(stamp(0, 0, sequence));
        }
        self
    }

    fn receive_damaged(mut self) -> Self {
        self.received.handle_damaged();
        self
    }

    fn audit(self) -> Audit {
        Audit::reconcile(self.acks, &[self.sent], &[self.received])
    }
}

fn acknowledged(count: u64) -> Story {
    Story::new(Acks::All).deliver(0..count)
}

/// The verdict, then lost, duplicated, reordered and damaged.
fn faults(audit: &Audit) -> (Verdict, [u64; 4]) {
    let counts = [audit.lost, audit.duplicated, audit.reordered, audit.damaged];
    (audit.verdict, counts)
}

#[test]
fn records_that_come_back_once_and_in_order_pass() {
    let audit = acknowledged(5).receive(0..5).audit();
    assert_eq!(faults(&audit), (Verdict::Passed, [0; 4]));
    assert_eq!((audit.sent, audit.acknowledged, audit.received), (5, 5, 5));
}

#[test]
fn records_missing_from_the_start_middle_or_end_are_lost() {
    let audit = acknowledged(7).receive([1, 2, 4]).audit();
    assert_eq!(faults(&audit), (Verdict::Failed, [4, 0, 0, 0]));
}

#[test]
fn a_partition_from_which_nothing_came_is_lost_whole() {
    let audit = acknowledged(3).audit();
    assert_eq!(faults(&audit), (Verdict::Failed, [3, 0, 0, 0]));
}

#[test]
fn a_repeated_batch_is_duplicated_and_not_reordered() {
    let audit = acknowledged(4).receive([0, 1, 2, 1, 2, 3]).audit();
    assert_eq!(faults(&audit), (Verdict::Failed, [0, 2, 0, 0]));
}

#[test]
fn an_overtaken_batch_is_reordered_and_not_lost() {
    let audit = acknowledged(5).receive([0, 3, 4, 1, 2]).audit();
    assert_eq!(faults(&audit), (Verdict::Failed, [0, 0, 2, 0]));
}

#[test]
fn a_duplicate_does_not_hide_a_loss() {
    let audit = acknowledged(3).receive([0, 0, 2]).audit();
    assert_eq!(faults(&audit), (Verdict::Failed, [1, 1, 0, 0]));
}

#[test]
fn a_damaged_record_fails_the_audit_even_if_all_others_arrive() {
    let audit = acknowledged(2).receive(0..2).receive_damaged().audit();
    assert_eq!(faults(&audit), (Verdict::Failed, [0, 0, 0, 1]));
}

#[test]
fn a_record_that_failed_may_arrive_or_not() {
    let story = || acknowledged(1).fail_one().deliver([2]);
    for audit in [
        story().receive([0, 2]).audit(),
        story().receive(0..3).audit(),
    ] {
        assert_eq!(faults(&audit), (Verdict::Passed, [0; 4]));
        assert_eq!((audit.sent, audit.acknowledged, audit.failed), (3, 2, 1));
    }
    assert_eq!(story().receive([0, 1]).audit().lost, 1);
}

#[test]
fn acks_0_reports_what_arrived_and_loses_nothing() {
    let audit = Story::new(Acks::None).deliver(0..5).receive([0, 3]).audit();
    assert_eq!(faults(&audit), (Verdict::Passed, [0; 4]));
    assert_eq!((audit.sent, audit.acknowledged, audit.received), (5, 0, 2));
}

#[test]
fn acks_0_still_fails_on_damage_or_if_nothing_arrives() {
    let story = || Story::new(Acks::None).deliver(0..5);
    assert_eq!(story().audit().verdict, Verdict::Failed);
    let damaged = story().receive(0..4).receive_damaged();
    assert_eq!(damaged.audit().verdict, Verdict::Failed);
}

#[test]
fn without_consumers_nothing_is_checked() {
    let audit = Audit::reconcile(Acks::All, &[acknowledged(3).sent], &[]);
    assert_eq!(faults(&audit), (Verdict::Unchecked, [0; 4]));
}

#[test]
fn streams_are_audited_apart() {
    let workload = workload("--partitions 2 --producers 2 --consumers 2");
    let mut sent = [0, 1].map(|producer| SentLedger::new(&workload, producer));
    let mut received = [0, 1].map(|_| ReceivedLedger::new(&workload));
    for (producer, partition) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        for sequence in 0..3 {
            sent[producer as usize].handle_delivered(partition, sequence);
            if (producer, partition, sequence) != (1, 1, 2) {
                received[partition as usize].handle_record(stamp(producer, partition, sequence));
            }
        }
    }
    let audit = Audit::reconcile(Acks::All, &sent, &received);
    assert_eq!(faults(&audit), (Verdict::Failed, [1, 0, 0, 0]));
}

#[test]
fn more_holes_than_the_audit_remembers_never_pass() {
    let mut story = acknowledged(9);
    story.received.budget = HoleBudget::new(0);
    let audit = story.receive([0, 2, 4, 6, 8]).audit();
    assert_eq!(audit.verdict, Verdict::Inconclusive);
}

#[test]
fn a_filled_hole_gives_its_memory_back() {
    let mut story = acknowledged(100);
    story.received.budget = HoleBudget::new(1);
    let audit = story.receive((0..100).map(|sequence| sequence ^ 1)).audit();
    assert_eq!(faults(&audit), (Verdict::Failed, [0, 0, 50, 0]));
}

#[test]
fn the_counts_match_those_of_a_plain_set_on_random_histories() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let delivered: BTreeSet<u64> = (0..40).filter(|_| random.u8(..4) > 0).collect();
        let arrivals: Vec<u64> = (0..random.u8(..60)).map(|_| random.u64(..40)).collect();

        let mut seen = BTreeSet::new();
        let (mut duplicated, mut reordered) = (0, 0);
        for &sequence in &arrivals {
            if !seen.insert(sequence) {
                duplicated += 1;
            } else if seen.last() != Some(&sequence) {
                reordered += 1;
            }
        }
        let lost = delivered.difference(&seen).count() as u64;

        let story = Story::new(Acks::All).deliver(delivered).receive(arrivals);
        let (_, counts) = faults(&story.audit());
        assert_eq!(counts, [lost, duplicated, reordered, 0], "seed {seed}");
    }
}
