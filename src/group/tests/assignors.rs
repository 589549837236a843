//! What the assignors promise, over random groups.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;
use crate::group::consumer::assignor::{Assignor, Candidate};
use crate::group::consumer::partitions::Partitions;
use crate::protocol::PartitionId;

type Topics = BTreeMap<TopicId, i32>;

/// Each is a topic's number and its count of partitions.
fn topics(shapes: impl IntoIterator<Item = (u8, i32)>) -> Topics {
    let topics = shapes.into_iter();
    topics
        .map(|(id, count)| (TopicId([id; 16]), count))
        .collect()
}

/// Members take turns at the cohorts. Checks that each partition has one owner, a subscriber.
fn assign(assignor: Assignor, cohorts: &[Topics], previous: &[Partitions]) -> Vec<Partitions> {
    let members = (0..cohorts.len()).cycle().zip(previous);
    let members: Vec<_> =
        (members.map(|(cohort, previous)| Candidate { cohort, previous })).collect();
    let shares = assignor.assign(&Vec::from_iter(cohorts), &members);
    let mut left = BTreeSet::new();
    for (&topic, &count) in cohorts.iter().flatten() {
        left.extend((0..count).map(|index| PartitionId { topic, index }));
    }
    for (member, share) in members.iter().zip(&shares) {
        let is_its_own = |id: PartitionId| cohorts[member.cohort].contains_key(&id.topic);
        assert!(share.iter().all(|id| is_its_own(id) && left.remove(&id)));
    }
    assert!(left.is_empty());
    shares
}

#[test]
fn uniform_evens_out_like_members_in_the_fewest_moves() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..100 {
        let cohort = [topics((0..rng.u8(1..5)).map(|id| (id, rng.i32(1..20))))];
        let total = cohort[0].values().sum::<i32>() as usize;
        let mut shares = Vec::new();
        for _ in 0..6 {
            shares.retain(|_| rng.u8(..4) > 0);
            shares.resize(shares.len() + rng.usize(1..4), Partitions::default());
            let next = assign(Assignor::Uniform, &cohort, &shares);
            let (least, larger) = (total / next.len(), total % next.len());
            assert!(
                next.iter()
                    .all(|it| (least..=least + 1).contains(&it.len()))
            );

            let kept = (shares.iter().zip(&next)).map(|(old, new)| old.only(|id| new.contains(id)));
            let base: usize = shares.iter().map(|old| old.len().min(least)).sum();
            let extra = shares.iter().filter(|old| old.len() > least).count();
            assert_eq!(
                kept.map(|it| it.len()).sum::<usize>(),
                base + extra.min(larger)
            );
            shares = next;
        }
    }
}

#[test]
fn uniform_leaves_no_partition_that_a_lighter_subscriber_could_take_and_then_stays_put() {
    let mut rng = Rng::with_seed(2);
    let mut shares = Vec::new();
    for _ in 0..300 {
        let all: Vec<_> = (0..6).map(|id| (id, rng.i32(1..30))).collect();
        let cohorts: Vec<_> = (0..rng.u8(1..6))
            .map(|_| topics(all.iter().copied().filter(|_| rng.bool())))
            .collect();
        // The last round's shares are stale in every way, and one is claimed twice.
        shares.extend(shares.first().cloned());
        shares.resize(cohorts.len() + rng.usize(..8), Partitions::default());
        shares = assign(Assignor::Uniform, &cohorts, &shares);
        for (light, wanted) in shares.iter().zip(cohorts.iter().cycle()) {
            let heavier = shares.iter().filter(|it| it.len() >= light.len() + 2);
            assert!(!(heavier.flat_map(Partitions::iter)).any(|id| wanted.contains_key(&id.topic)));
        }
        assert_eq!(assign(Assignor::Uniform, &cohorts, &shares), shares);
        assign(Assignor::Range, &cohorts, &shares);
    }
}

#[test]
fn range_gives_a_member_the_same_partitions_of_topics_of_one_size() {
    let cohort = [topics([(1, 5), (2, 5), (3, 2)])];
    let shares = assign(Assignor::Range, &cohort, &vec![Partitions::default(); 3]);
    let indexes = |share: &Partitions| Vec::from_iter(share.iter().map(|id| id.index));
    assert_eq!(
        Vec::from_iter(shares.iter().map(indexes)),
        [vec![0, 1, 0, 1, 0], vec![2, 3, 2, 3, 1], vec![4, 4]]
    );
}
