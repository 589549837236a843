use super::*;

const SECOND: Duration = Duration::from_secs(1);
const POLICY: Policy = Policy {
    write_caching: false,
    flush_after: SECOND,
    flush_messages: u64::MAX,
};

/// A leader whose batches hold one record each, and whose waiters are their offsets.
struct Partition {
    leader: Leader<i64>,
    now: Instant,
}

impl Partition {
    fn new(policy: Policy) -> Self {
        Self {
            leader: Leader::new(
                LeaderEpoch(3),
                policy,
                Offset(0),
                Progress::default(),
                Offset(0),
            ),
            now: Instant::now(),
        }
    }

    fn produce(&mut self, offset: i64, acks: Acks) -> Vec<Action<i64>> {
        let append = Append {
            offsets: Offset(offset)..Offset(offset + 1),
            acks,
            deadline: self.now + 30 * SECOND,
            waiter: offset,
        };
        self.leader.handle_append(append, self.now);
        self.actions()
    }

    fn store(&mut self, written: i64, synced: i64) -> Vec<Action<i64>> {
        self.leader.handle_progress(Progress {
            written: Offset(written),
            synced: Offset(synced),
        });
        self.actions()
    }

    fn wait(&mut self) -> Vec<Action<i64>> {
        self.now = self.leader.poll_timeout().unwrap();
        self.leader.handle_timeout(self.now);
        self.actions()
    }

    fn actions(&mut self) -> Vec<Action<i64>> {
        std::iter::from_fn(|| self.leader.poll_action()).collect()
    }
}

fn committed(offset: i64) -> [Action<i64>; 2] {
    [
        Action::RaiseHighWatermark(Offset(offset + 1)),
        Action::Answer(offset, ErrorCode::NONE),
    ]
}

#[test]
fn acks_all_is_neither_answered_nor_shown_until_it_is_synced() {
    let mut partition = Partition::new(POLICY);
    assert_eq!(partition.produce(0, Acks::All), [Action::Sync]);
    assert_eq!(partition.store(1, 0), []);
    assert_eq!(partition.store(1, 1), committed(0));
    assert_eq!(partition.leader.poll_timeout(), None);
}

#[test]
fn acks_1_and_write_caching_are_answered_when_written_and_synced_within_flush_ms() {
    for (write_caching, acks) in [(false, Acks::Leader), (true, Acks::All)] {
        let mut partition = Partition::new(Policy {
            write_caching,
            ..POLICY
        });
        let began = partition.now;
        assert_eq!(partition.produce(0, acks), []);
        assert_eq!(partition.store(1, 0), committed(0));
        assert_eq!(partition.wait(), [Action::Sync]);
        assert_eq!(partition.now, began + SECOND);
    }
}

#[test]
fn acks_1_behind_an_unsynced_acks_all_is_answered_but_stays_hidden() {
    let mut partition = Partition::new(POLICY);
    partition.produce(0, Acks::All);
    partition.produce(1, Acks::Leader);
    assert_eq!(partition.store(2, 0), [Action::Answer(1, ErrorCode::NONE)]);
}

#[test]
fn every_flush_messages_records_one_waits_for_a_sync() {
    let mut partition = Partition::new(Policy {
        flush_messages: 2,
        ..POLICY
    });
    assert_eq!(partition.produce(0, Acks::Leader), []);
    assert_eq!(partition.produce(1, Acks::Leader), [Action::Sync]);
    assert_eq!(partition.store(2, 0), committed(0));
    assert_eq!(partition.store(2, 2), committed(1));
}

#[test]
fn a_retry_is_answered_when_its_original_would_be() {
    let mut partition = Partition::new(POLICY);
    partition.produce(0, Acks::All);
    assert_eq!(partition.produce(0, Acks::All), []);
    assert_eq!(partition.store(1, 1).len(), 3);
    assert_eq!(
        partition.produce(0, Acks::All),
        [Action::Answer(0, ErrorCode::NONE)]
    );
}

#[test]
fn a_waiter_outlasts_a_slow_disk_but_fails_when_the_leader_resigns() {
    let mut partition = Partition::new(POLICY);
    partition.produce(0, Acks::All);
    assert_eq!(partition.wait(), []);
    assert_eq!(partition.store(1, 1), committed(0));
    partition.produce(1, Acks::All);
    partition.leader.resign();
    assert_eq!(
        partition.actions(),
        [Action::Answer(1, ErrorCode::NOT_LEADER_OR_FOLLOWER)]
    );
}

#[test]
fn a_new_leader_names_no_end_until_its_inherited_tail_is_synced() {
    let progress = Progress {
        written: Offset(5),
        synced: Offset(2),
    };
    let mut leader = Leader::<i64>::new(LeaderEpoch(1), POLICY, Offset(5), progress, Offset(2));
    assert_eq!(
        (leader.poll_action(), leader.certain_high_watermark()),
        (Some(Action::Sync), None)
    );
    leader.handle_progress(Progress::at(Offset(5)));
    assert_eq!(leader.certain_high_watermark(), Some(Offset(5)));
}

#[test]
fn clients_of_other_epochs_are_fenced() {
    let leader = Partition::new(POLICY).leader;
    let verdicts = [-1, 2, 3, 4].map(|epoch| leader.check_epoch(LeaderEpoch(epoch)).err());
    assert_eq!(
        verdicts,
        [
            None,
            Some(ErrorCode::FENCED_LEADER_EPOCH),
            None,
            Some(ErrorCode::UNKNOWN_LEADER_EPOCH)
        ]
    );
    assert_eq!(
        leader.end_of_epoch(LeaderEpoch(4), &Epochs::default()),
        None
    );
}
