//! No replica can miss a tombstone.

use super::*;

#[test]
fn every_replica_hears_what_all_have_synced_and_one_that_is_away_holds_that_back() {
    let mut replicas = Replicas::in_sync(POLICY);
    replicas.is_cut_off[2] = true;
    replicas.produce(Acks::All);
    replicas.store(&[0, 1], true);
    assert_eq!(replicas.leader.synced_everywhere(), Offset::ZERO);

    replicas.is_cut_off[2] = false;
    replicas.followers[1].handle_new_link();
    replicas.exchange();
    replicas.store(&[2], true);
    let heard = replicas
        .followers
        .each_ref()
        .map(Follower::synced_everywhere);
    assert_eq!(heard, [Offset(1); 2]);
}

#[test]
fn a_follower_that_another_leader_half_filled_starts_again_if_tombstones_are_gone_since() {
    let mut logs = [Log::of(&[1; 5]), Log::of(&[1; 3]), Log::of(&[1; 2])];
    logs[0].history.purged_below = Offset(3);
    let replicas = Replicas::with_logs(POLICY, logs);
    assert!(replicas.logs.iter().all(|log| log.end() == Offset(5)));
    let kept = replicas.logs.each_ref().map(|log| log.progress.synced.0);
    assert_eq!(kept, [5, 3, 0]);
}
