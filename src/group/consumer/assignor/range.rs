//! Cuts each topic into runs, one for each subscriber in order. Topics with the same subscribers and
//! the same number of partitions are cut alike, so a member can join their records by key.

use super::{Candidate, Topics, audiences};
use crate::protocol::PartitionId;

pub fn assign(cohorts: &[&Topics], members: &[Candidate]) -> Vec<Vec<PartitionId>> {
    let mut members_of = vec![Vec::new(); cohorts.len()];
    for (position, member) in members.iter().enumerate() {
        members_of[member.cohort].push(position);
    }
    let mut shares = vec![Vec::new(); members.len()];
    for (topic, (count, audience)) in audiences(cohorts) {
        // Subscribers beyond the first `count` get nothing, so a small topic need not visit them.
        let mut subscribers: Vec<usize> = (audience.iter())
            .flat_map(|&cohort| members_of[cohort].iter().copied().take(count as usize))
            .collect();
        subscribers.sort_unstable();
        let mut partitions = (0..count).map(|index| PartitionId { topic, index });
        for (served, &member) in subscribers.iter().enumerate() {
            let run = partitions.len().div_ceil(subscribers.len() - served);
            shares[member].extend(partitions.by_ref().take(run));
        }
    }
    shares
}
