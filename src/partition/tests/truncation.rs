use super::*;

#[test]
fn followers_keep_what_they_share_with_the_leader_and_end_up_with_its_log() {
    let cases: [(&[i32], &[i32], i64); 6] = [
        (&[1, 1, 1], &[1, 1], 2),
        (&[1, 1], &[1, 1, 1], 2),
        (&[1, 2, 2], &[1, 1, 1], 1),
        (&[1, 3, 3, 5], &[1, 1, 2, 4, 4], 1),
        (&[2], &[1, 1], 0),
        (&[], &[1], 0),
    ];
    for (leader, follower, shared) in cases {
        let replicas = Replicas::with_logs(POLICY, [leader, follower, leader].map(Log::of));
        assert_eq!(replicas.logs[1].epochs, leader);
        assert_eq!(
            replicas.logs[1].progress.synced,
            Offset(shared),
            "{leader:?} and {follower:?}"
        );
    }
}

#[test]
fn a_follower_behind_the_leaders_start_begins_again_there() {
    let mut logs = [&[1, 1, 1, 1][..], &[1], &[1, 1, 1]].map(Log::of);
    logs[0].start = Offset(2);
    logs[0].history.high_watermark = Offset(2);
    let replicas = Replicas::with_logs(POLICY, logs);
    assert_eq!(replicas.logs[1].epochs, [-1, -1, 1, 1]);
    assert_eq!(replicas.logs[2].epochs, [1, 1, 1, 1]);
    assert_eq!(replicas.leader.low_watermark(), Offset(2));
}

#[test]
fn deleted_records_count_as_gone_once_every_replica_in_sync_has_dropped_them() {
    let mut replicas = Replicas::with_logs(POLICY, [&[1, 1][..]; 3].map(Log::of));
    replicas.is_cut_off[2] = true;
    replicas.logs[0].start = Offset(1);
    replicas.write(&[0]);
    assert_eq!(
        (replicas.logs[1].start, replicas.leader.low_watermark()),
        (Offset(1), Offset(0))
    );
    replicas.is_cut_off[2] = false;
    replicas.exchange();
    assert_eq!(replicas.leader.low_watermark(), Offset(1));
}

#[test]
fn a_new_leader_has_a_deletion_within_its_inherited_tail_tried_again() {
    let mut replicas = Replicas::with_logs(POLICY, [&[1, 1][..], &[1, 1], &[1]].map(Log::of));
    let verdicts = |leader: &Leader<i64>| {
        [-2, -1, 1, 2, 3].map(|offset| leader.check_trim(Offset(offset)).map(|start| start.0))
    };
    let (later, never) = (
        Err(ErrorCode::LEADER_NOT_AVAILABLE),
        Err(ErrorCode::OFFSET_OUT_OF_RANGE),
    );
    assert_eq!(
        verdicts(&replicas.leader),
        [never, later, Ok(1), later, never]
    );
    replicas.sync(&[2]);
    assert_eq!(
        verdicts(&replicas.leader),
        [never, Ok(2), Ok(1), Ok(2), never]
    );
}
