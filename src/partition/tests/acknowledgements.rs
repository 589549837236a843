use super::*;

#[test]
fn a_batch_stays_hidden_and_unanswered_until_every_in_sync_replica_has_synced_it() {
    for last in 0..3 {
        let mut replicas = Replicas::in_sync(POLICY);
        replicas.produce(Acks::All);
        replicas.write(&[0, 1, 2]);
        replicas.sync(&[(last + 1) % 3, (last + 2) % 3]);
        assert_eq!((replicas.high_watermark(), replicas.answers.len()), (0, 0));
        replicas.sync(&[last]);
        assert_eq!(replicas.answers, [(0, DONE)]);
        assert!(
            replicas
                .logs
                .iter()
                .all(|log| log.history.high_watermark == Offset(1))
        );
        assert_eq!(replicas.leader.poll_timeout(), None);
    }
}

#[test]
fn acks_1_is_answered_once_the_leader_has_written_it_and_shown_once_all_have() {
    let mut replicas = Replicas::in_sync(POLICY);
    replicas.produce(Acks::Leader);
    replicas.write(&[0]);
    assert_eq!(
        (replicas.high_watermark(), &replicas.answers[..]),
        (0, &[(0, DONE)][..])
    );
    replicas.write(&[1, 2]);
    assert_eq!(replicas.high_watermark(), 1);
}

#[test]
fn with_write_caching_writes_are_enough_and_every_replica_syncs_within_flush_ms() {
    let mut replicas = Replicas::in_sync(Policy {
        write_caching: true,
        ..POLICY
    });
    replicas.produce(Acks::All);
    replicas.write(&[0, 1, 2]);
    assert_eq!(replicas.answers, [(0, DONE)]);
    assert!(replicas.logs.iter().all(|log| log.sync_wanted == Offset(0)));
    replicas.wait(SECOND);
    assert!(replicas.logs.iter().all(|log| log.sync_wanted == Offset(1)));
}

#[test]
fn acks_1_behind_an_unsynced_acks_all_is_answered_but_stays_hidden() {
    let mut replicas = Replicas::in_sync(POLICY);
    replicas.produce(Acks::All);
    replicas.produce(Acks::Leader);
    replicas.write(&[0, 1, 2]);
    assert_eq!(
        (replicas.high_watermark(), &replicas.answers[..]),
        (0, &[(1, DONE)][..])
    );
}

#[test]
fn every_flush_messages_records_one_waits_for_a_sync() {
    let mut replicas = Replicas::in_sync(Policy {
        flush_messages: 2,
        ..POLICY
    });
    (0..2).for_each(|_| replicas.produce(Acks::Leader));
    replicas.write(&[0]);
    assert_eq!(replicas.answers, [(0, DONE)]);
    replicas.sync(&[0]);
    assert_eq!(replicas.answers.len(), 2);
}

#[test]
fn a_retry_is_answered_when_its_original_would_be() {
    let mut replicas = Replicas::in_sync(POLICY);
    replicas.produce(Acks::All);
    replicas.sync(&[0, 1]);
    replicas.await_batch(0, Acks::All);
    assert_eq!(replicas.answers, []);
    replicas.sync(&[2]);
    replicas.await_batch(0, Acks::All);
    assert_eq!(replicas.answers, [(0, DONE); 3]);
}

#[test]
fn a_waiter_times_out_on_its_followers_but_outlasts_the_leaders_own_disk() {
    let mut replicas = Replicas::in_sync(POLICY);
    replicas.produce(Acks::All);
    replicas.wait(60 * SECOND);
    assert_eq!(replicas.answers, []);
    replicas.sync(&[0]);
    replicas.wait(SECOND);
    assert_eq!(replicas.answers, [(0, ErrorCode::REQUEST_TIMED_OUT)]);
}

#[test]
fn each_waiter_is_named_once_as_the_leaders_disk_reaches_its_level_whatever_retries_lie_between() {
    let mut replicas = Replicas::in_sync(POLICY);
    for acks in [Acks::All, Acks::Leader, Acks::All, Acks::Leader, Acks::All] {
        replicas.produce(acks);
        replicas.await_batch(0, Acks::All);
    }
    for (written, synced, expected) in [(1, 0, &[][..]), (3, 1, &[1, 0]), (5, 5, &[3, 2, 4])] {
        let progress = Progress {
            written: Offset(written),
            synced: Offset(synced),
        };
        let named: Vec<_> = replicas.leader.stored_by(progress).copied().collect();
        assert_eq!(named, expected);
        (replicas.leader).handle_progress(Offset::ZERO, progress, replicas.now);
        assert_eq!(replicas.leader.stored_by(progress).count(), 0);
    }
}

#[test]
fn resigning_fails_whoever_waits() {
    let mut replicas = Replicas::in_sync(POLICY);
    replicas.produce(Acks::All);
    replicas.leader.resign();
    replicas.exchange();
    assert_eq!(replicas.answers, [(0, ErrorCode::NOT_LEADER_OR_FOLLOWER)]);
}

#[test]
fn a_new_leader_names_no_end_until_its_inherited_tail_is_synced_everywhere() {
    let mut replicas =
        Replicas::with_logs(POLICY, [Log::of(&[1, 1]), Log::of(&[1, 1]), Log::of(&[1])]);
    replicas.write(&[2]);
    assert_eq!(
        (
            replicas.high_watermark(),
            replicas.leader.certain_high_watermark()
        ),
        (1, None)
    );
    replicas.sync(&[2]);
    assert_eq!(replicas.leader.certain_high_watermark(), Some(Offset(2)));
}

#[test]
fn clients_of_other_epochs_are_fenced() {
    let leader = Replicas::in_sync(POLICY).leader;
    let verdicts = [-1, 8, 9, 10].map(|epoch| leader.check_epoch(LeaderEpoch(epoch)).err());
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
        leader.end_of_epoch(LeaderEpoch(10), &Epochs::default()),
        None
    );
}
