//! Offsets that are committed within transactions.

use fastrand::Rng;

use super::requests::*;
use super::*;
use crate::group::limits::MAX_IDLE_PRODUCERS;
use crate::protocol::batch::{Clearance, Marker};
use crate::protocol::messages::offset_fetch::{OffsetFetchRequestGroup, OffsetFetchRequestTopic};
use crate::protocol::messages::txn_offset_commit::*;
use crate::protocol::{ErrorCode as Code, Offset, ProducerId, Str};

const COMMIT: bool = true;
const ABORT: bool = false;
const NONE: i64 = -1;

/// For partition 0 of `TOPIC`.
fn proposal(producer: i64, offset: i64) -> TxnOffsetCommitRequest {
    TxnOffsetCommitRequest {
        group_id: GROUP.into(),
        producer_id: ProducerId(producer),
        topics: vec![TxnOffsetCommitRequestTopic {
            name: TOPIC.into(),
            partitions: vec![TxnOffsetCommitRequestPartition {
                committed_offset: Offset(offset),
                ..Default::default()
            }],
        }],
        ..Default::default()
    }
}

impl Host {
    fn stage_after(&mut self, request: TxnOffsetCommitRequest, after_ms: i64) -> Code {
        let reply = self.ask(Request::TxnCommit(request, Clearance::after(after_ms)), 4);
        unpack!(TxnCommit, reply).topics[0].partitions[0].error_code
    }

    /// Cleared after every marker so far.
    fn stage(&mut self, request: TxnOffsetCommitRequest) -> Code {
        self.stage_after(request, self.now.unix_ms + self.counter as i64)
    }

    fn decide(&mut self, producer: i64, is_commit: bool) -> Marker {
        let marker = Marker {
            producer: ProducerId(producer),
            producer_epoch: 0,
            is_commit,
            coordinator_epoch: 0,
            decided_ms: self.now.unix_ms + self.next() as i64,
        };
        self.mark(marker);
        marker
    }

    fn mark(&mut self, marker: Marker) {
        assert_eq!(self.ask(Request::Mark(marker), 0), Response::Mark(OK));
    }

    /// Of partition 0 of `TOPIC`. `None` if it is unstable.
    fn position(&mut self, group: &'static str, require_stable: bool) -> Option<i64> {
        let request = OffsetFetchRequestGroup {
            group_id: group.into(),
            topics: Some(vec![OffsetFetchRequestTopic {
                name: TOPIC.into(),
                partition_indexes: vec![0],
            }]),
            ..Default::default()
        };
        let reply = self.ask(Request::FetchOffsets(request, require_stable), 9);
        let found = &unpack!(FetchOffsets, reply).topics[0].partitions[0];
        (found.error_code != Code::UNSTABLE_OFFSET_COMMIT).then_some(found.committed_offset.0)
    }

    fn stable(&mut self) -> Option<i64> {
        self.position(GROUP, true)
    }
}

#[test]
fn offsets_count_in_every_group_once_their_transaction_commits() {
    for (is_commit, expected) in [(COMMIT, [5, 6]), (ABORT, [1, NONE])] {
        let mut host = Host::new(1);
        host.commit(commit(TOPIC, 0, 1));
        assert_eq!(host.stage(proposal(7, 5)), OK);
        host.stage(TxnOffsetCommitRequest {
            group_id: "other".into(),
            ..proposal(7, 6)
        });
        host.fail_over();
        assert_eq!(
            (host.stable(), host.position(GROUP, false)),
            (None, Some(1))
        );
        assert_eq!(host.offsets(), ["orders/0=-1"]);
        host.decide(7, is_commit);
        for _ in 0..2 {
            let found = [GROUP, "other"].map(|group| host.position(group, true));
            assert_eq!(found, expected.map(Some));
            host.fail_over();
        }
    }
}

#[test]
fn a_stable_offset_waits_for_a_write_once_the_cluster_has_transactions() {
    let mut host = Host::new(1);
    host.commit(commit(TOPIC, 0, 1));
    let written = host.log.len();
    assert_eq!((host.stable(), host.log.len()), (Some(1), written));
    host.grow(crate::metadata::TRANSACTIONS_TOPIC, 1);
    assert_eq!(
        (host.position(GROUP, false), host.log.len()),
        (Some(1), written)
    );
    assert_eq!((host.stable(), host.log.len()), (Some(1), written + 1));
    assert_eq!(host.position("unknown", true), Some(NONE));
    host.fail_over();
    assert_eq!(host.offsets(), ["orders/0=1"]);
}

#[test]
fn a_repeated_marker_does_not_decide_the_next_transaction() {
    let mut host = Host::new(1);
    host.stage(proposal(7, 5));
    let marker = host.decide(7, COMMIT);
    host.stage(proposal(7, 6));
    host.fail_over();
    host.mark(marker);
    assert_eq!((host.stable(), host.appended.len()), (None, 3));
}

#[test]
fn a_commit_that_its_own_marker_has_overtaken_changes_nothing() {
    let mut host = Host::new(1);
    let marker = host.decide(7, ABORT);
    let code = host.stage_after(proposal(7, 5), marker.decided_ms - 1);
    assert_eq!(code, Code::INVALID_TXN_STATE);
    host.mark(Marker {
        producer_epoch: 1,
        decided_ms: marker.decided_ms + 1,
        ..marker
    });
    assert_eq!(host.stage(proposal(7, 5)), Code::INVALID_PRODUCER_EPOCH);
    assert_eq!((host.stable(), host.appended.len()), (Some(NONE), 2));
}

#[test]
fn a_producer_that_names_a_member_must_name_a_current_one() {
    let naming =
        |member: &str, instance: Option<&'static str>, generation_id| TxnOffsetCommitRequest {
            member_id: Str::copy_from(member),
            group_instance_id: instance.map(Into::into),
            generation_id,
            ..proposal(7, 5)
        };
    let mut host = Host::new(2);
    assert_eq!(host.stage(naming("a", None, 2)), Code::ILLEGAL_GENERATION);
    let [a, b] = host.pair([static_join("a", ""), join("")]);
    assert_eq!(
        host.stage(naming(&a, Some("a"), 1)),
        Code::ILLEGAL_GENERATION
    );
    assert_eq!(
        host.stage(naming(&b, Some("a"), 2)),
        Code::FENCED_INSTANCE_ID
    );
    assert_eq!(host.stage(naming("c", None, 2)), Code::UNKNOWN_MEMBER_ID);
    assert_eq!(host.appended, []);
    assert_eq!(host.stage(naming(&a, Some("a"), 2)), OK);
    assert_eq!(host.stage(naming("", None, -1)), OK);

    let mut host = Host::new(2);
    let epoch = host.beat(first_beat("new")).member_epoch;
    assert_eq!(
        host.stage(naming("new", None, epoch - 1)),
        Code::ILLEGAL_GENERATION
    );
    assert_eq!(
        host.stage(naming("c", None, epoch)),
        Code::UNKNOWN_MEMBER_ID
    );
    assert_eq!(host.stage(naming("new", None, epoch)), OK);
}

#[test]
fn a_pending_offset_goes_with_its_topic_even_while_no_coordinator_runs() {
    for is_stopped in [false, true] {
        let mut host = Host::new(1);
        host.stage(proposal(7, 5));
        if is_stopped {
            host.stop();
        }
        host.delete_topic(TOPIC);
        host.grow(TOPIC, 1);
        if is_stopped {
            host.fail_over();
        }
        assert_eq!(host.stable(), Some(NONE));
        host.decide(7, COMMIT);
        host.fail_over();
        assert_eq!(host.stable(), Some(NONE));
    }
}

#[test]
fn nothing_expires_under_a_pending_offset_and_everything_does_afterwards() {
    let mut host = Host::new(1);
    host.configure(|settings| settings.offsets_retention_check_interval = DAY);
    host.commit(commit(TOPIC, 0, 1));
    host.stage(proposal(7, 5));
    host.pass(10 * DAY);
    host.decide(7, ABORT);
    assert_eq!(host.stable(), Some(1));
    host.pass(DAY);
    host.assert_blank();
}

#[test]
fn a_flood_of_markers_pushes_out_only_idle_producers() {
    let mut host = Host::new(1);
    host.stage(proposal(0, 5));
    let flood = |host: &mut Host, producers: std::ops::Range<i64>| {
        for producer in producers {
            host.decide(producer, ABORT);
            host.appended.clear();
        }
        host.coordinator.memory_bytes()
    };
    let limit = MAX_IDLE_PRODUCERS as i64;
    assert_eq!(
        flood(&mut host, 1..limit + 1),
        flood(&mut host, limit + 1..limit + 9)
    );
    host.decide(0, COMMIT);
    assert_eq!(host.stable(), Some(5));
}

/// One record for the one key of the test below.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// With `NONE` for a tombstone.
    Committed(i64),
    Open(i64, i64),
    Aborted,
}

/// The log as the cleaner leaves it, once it has come as far as the record at `cut`.
fn compacted(host: &Host, records: &[Fate], cut: usize) -> (Vec<Entry>, Vec<(usize, Batch)>) {
    let latest = (records[..cut].iter()).rposition(|it| matches!(it, Fate::Committed(_)));
    let mut kept = (0..records.len())
        .map(|at| at >= cut || (Some(at) == latest && records[at] != Fate::Committed(NONE)));
    let (mut log, mut appended) = (Vec::new(), Vec::new());
    for position in 0..=host.log.len() {
        for (_, batch) in host.appended.iter().filter(|it| it.0 == position) {
            if batch.header.is_control() || kept.next().unwrap() {
                appended.push((log.len(), batch.clone()));
            }
        }
        log.extend((host.log.get(position).cloned()).filter(|_| kept.next().unwrap()));
    }
    (log, appended)
}

#[test]
fn the_latest_committed_record_counts_whatever_the_order_of_markers_and_compaction() {
    for seed in 0..100 {
        let (mut host, mut rng) = (Host::new(1), Rng::with_seed(seed));
        let mut records = Vec::new();
        for offset in 0..30 {
            let producer = rng.i64(1..=3);
            match rng.u8(..10) {
                0 if host.delete_group() == OK => records.push(Fate::Committed(NONE)),
                1 => {
                    host.commit(commit(TOPIC, 0, offset));
                    records.push(Fate::Committed(offset));
                }
                2..6 => {
                    assert_eq!(host.stage(proposal(producer, offset)), OK);
                    records.push(Fate::Open(producer, offset));
                }
                _ => {
                    let is_commit = host.decide(producer, rng.bool()).is_commit;
                    for record in &mut records {
                        *record = match *record {
                            Fate::Open(it, at) if it == producer && is_commit => {
                                Fate::Committed(at)
                            }
                            Fate::Open(it, _) if it == producer => Fate::Aborted,
                            other => other,
                        };
                    }
                }
            }
            let is_open = |it: &Fate| matches!(it, Fate::Open(..));
            let mut since_deletion =
                (records.iter().rev()).take_while(|it| **it != Fate::Committed(NONE));
            let is_stable = !since_deletion.clone().any(is_open);
            let expected = since_deletion.find_map(|it| match it {
                Fate::Committed(offset) => Some(*offset),
                _ => None,
            });
            let cut = rng.usize(..=records.iter().position(is_open).unwrap_or(records.len()));
            let mut successor = Host::new(1);
            (successor.log, successor.appended) = compacted(&host, &records, cut);
            successor.fail_over();
            for host in [&mut host, &mut successor] {
                let found = (host.position(GROUP, false), host.stable().is_some());
                assert_eq!(found, (expected.or(Some(NONE)), is_stable), "seed {seed}");
            }
        }
    }
}
