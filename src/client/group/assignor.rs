//! How the leader of a classic group shares out the partitions. Pure.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{Partitions, TopicPartition};
use crate::protocol::Str;

/// A way to share out partitions under the classic protocol. A group uses one that all its members
/// offer, and these have the names that Java and librdkafka members know them by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Assignor {
    /// Each member gets a run of each topic, so like-numbered partitions stay together.
    Range,
    /// The partitions of all topics are dealt out in turn.
    RoundRobin,
    /// Shares are even, and as few partitions move as may be. A member that offers only this one
    /// goes on reading, during a rebalance, those that it keeps (KIP-429).
    CooperativeSticky,
}

/// A member, as the leader sees it.
pub(super) struct Candidate {
    pub id: Str,
    pub topics: BTreeSet<Str>,
    pub owned: Partitions,
    /// In which it got what it owns. Older clients do not say.
    pub generation: Option<i32>,
}

/// A topic's partition count, and the places of its subscribers among the candidates.
type Audiences<'a> = BTreeMap<&'a str, (i32, Vec<usize>)>;

impl Assignor {
    pub(super) const ALL: [Self; 3] = [Self::Range, Self::RoundRobin, Self::CooperativeSticky];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Range => "range",
            Self::RoundRobin => "roundrobin",
            Self::CooperativeSticky => "cooperative-sticky",
        }
    }

    pub(super) fn is_cooperative(self) -> bool {
        self == Self::CooperativeSticky
    }

    /// A share for each candidate, in their order.
    pub(super) fn assign(
        self,
        members: &[Candidate],
        counts: &BTreeMap<Str, i32>,
    ) -> Vec<Partitions> {
        let audiences = counts.iter().filter_map(|(topic, count)| {
            let readers = (0..members.len()).filter(|it| members[*it].topics.contains(topic));
            let readers: Vec<_> = readers.collect();
            (!readers.is_empty()).then_some((topic.as_str(), (*count, readers)))
        });
        let audiences = audiences.collect();
        match self {
            Self::Range => by_range(members.len(), &audiences),
            Self::RoundRobin => in_turn(members.len(), &audiences),
            Self::CooperativeSticky => stickily(members, &audiences),
        }
    }
}

fn by_range(members: usize, audiences: &Audiences) -> Vec<Partitions> {
    let mut shares = vec![Partitions::new(); members];
    for (topic, (count, readers)) in audiences {
        let mut partitions = TopicPartition::each(topic, 0..*count);
        let (each, extra) = (
            *count as usize / readers.len(),
            *count as usize % readers.len(),
        );
        for (rank, reader) in readers.iter().enumerate() {
            shares[*reader].extend(partitions.by_ref().take(each + usize::from(rank < extra)));
        }
    }
    shares
}

fn in_turn(members: usize, audiences: &Audiences) -> Vec<Partitions> {
    let mut shares = vec![Partitions::new(); members];
    let mut next = 0;
    for (topic, (count, readers)) in audiences {
        for partition in TopicPartition::each(topic, 0..*count) {
            let reader = readers[readers.partition_point(|it| *it < next) % readers.len()];
            shares[reader].insert(partition);
            next = reader + 1;
        }
    }
    shares
}

fn stickily(members: &[Candidate], audiences: &Audiences) -> Vec<Partitions> {
    let owners = owners(members);
    // What a member kept comes first, so that what it was just given is the first to move on.
    let mut shares = vec![Vec::new(); members.len()];
    let mut free = Vec::new();
    for (topic, (count, readers)) in audiences {
        for partition in TopicPartition::each(topic, 0..*count) {
            match owners.get(&partition).map(Vec::as_slice) {
                Some([owner]) if readers.contains(owner) => shares[*owner].push(partition),
                _ => free.push(partition),
            }
        }
    }
    let least_busy = |shares: &[Vec<_>], topic: &str| {
        let readers = audiences[topic].1.iter().copied();
        let reader = readers.min_by_key(|reader| shares[*reader].len());
        reader.expect("topics with no reader were left out")
    };
    free.sort_by_key(|partition| audiences[partition.topic()].1.len());
    for partition in free {
        let reader = least_busy(&shares, partition.topic());
        shares[reader].push(partition);
    }
    let mut givers: Vec<_> = (0..members.len()).collect();
    loop {
        givers.sort_by_key(|giver| Reverse(shares[*giver].len()));
        let mut takers = BTreeMap::new();
        let next_move = givers.iter().find_map(|&giver| {
            let mut share = shares[giver].iter().enumerate().rev();
            share.find_map(|(place, partition)| {
                let topic = partition.topic();
                let taker = *(takers.entry(topic)).or_insert_with(|| least_busy(&shares, topic));
                (shares[taker].len() + 1 < shares[giver].len()).then_some((giver, place, taker))
            })
        });
        let Some((giver, place, taker)) = next_move else {
            break;
        };
        let partition = shares[giver].remove(place);
        shares[taker].push(partition);
    }
    // A partition that moves goes to nobody until its owner has let go and joined again.
    let is_free_for = |member, it: &_| owners.get(it).is_none_or(|owners| *owners == [member]);
    let shares = shares.into_iter().enumerate();
    shares
        .map(|(member, share)| {
            share
                .into_iter()
                .filter(|it| is_free_for(member, it))
                .collect()
        })
        .collect()
}

/// Who says they own each partition, leaving out those whom a later generation has overruled.
fn owners(members: &[Candidate]) -> BTreeMap<&TopicPartition, Vec<usize>> {
    let mut owners = BTreeMap::<_, Vec<_>>::new();
    for (place, member) in members.iter().enumerate() {
        for partition in &member.owned {
            owners.entry(partition).or_default().push(place);
        }
    }
    for rivals in owners.values_mut() {
        let latest = rivals.iter().filter_map(|it| members[*it].generation).max();
        rivals.retain(|it| [None, latest].contains(&members[*it].generation));
    }
    owners
}

#[cfg(test)]
mod tests {
    use super::*;

    fn member(topics: &[&'static str]) -> Candidate {
        Candidate {
            id: Str::default(),
            topics: topics.iter().map(|topic| Str::from(*topic)).collect(),
            owned: Partitions::new(),
            generation: Some(1),
        }
    }

    fn shown(assignor: Assignor, members: &[Candidate], counts: [i32; 2]) -> Vec<String> {
        let counts = ["a", "b"].map(Str::from).into_iter().zip(counts).collect();
        let show = |share: &Partitions| share.iter().map(|it| format!("{it} ")).collect::<String>();
        assignor.assign(members, &counts).iter().map(show).collect()
    }

    #[test]
    fn range_keeps_like_partitions_together_and_round_robin_deals_them_out() {
        let members = [member(&["a", "b"]), member(&["a", "b"]), member(&["c"])];
        let range = ["a-0 a-1 b-0 b-1 ", "a-2 b-2 ", ""];
        assert_eq!(shown(Assignor::Range, &members, [3, 3]), range);
        let dealt = ["a-0 a-2 b-1 ", "a-1 b-0 b-2 ", ""];
        assert_eq!(shown(Assignor::RoundRobin, &members, [3, 3]), dealt);
    }

    #[test]
    fn of_two_owners_the_later_keeps_a_partition_and_equals_both_give_it_up() {
        let mut members = [member(&["a"]), member(&["a"])];
        for member in &mut members {
            member.owned.insert(TopicPartition::new("a", 0));
        }
        let sticky = Assignor::CooperativeSticky;
        assert_eq!(shown(sticky, &members, [1, 0]), ["", ""]);
        members[1].generation = Some(2);
        assert_eq!(shown(sticky, &members, [1, 0]), ["", "a-0 "]);
    }

    #[test]
    fn sticky_shares_settle_evenly_with_the_fewest_moves_and_never_two_owners() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let counts = ["a", "b"].map(|topic| (Str::from(topic), random.i32(1..20)));
            let total = counts.iter().map(|it| it.1 as usize).sum::<usize>();
            let (counts, is_uniform) = (BTreeMap::from(counts), seed % 2 == 0);
            let mut members = vec![member(&["a", "b"])];
            for _ in 0..6 {
                let narrow = !is_uniform && random.bool();
                members.push(member(if narrow { &["b"] } else { &["a", "b"] }));
                let mut moved = 0;
                for _ in 0..3 {
                    let shares = Assignor::CooperativeSticky.assign(&members, &counts);
                    let owned: Partitions =
                        members.iter().flat_map(|it| it.owned.clone()).collect();
                    for (member, share) in members.iter_mut().zip(shares) {
                        let mut gained = share.difference(&member.owned);
                        assert!(gained.all(|it| !owned.contains(it)), "seed {seed}");
                        assert!(share.iter().all(|it| member.topics.contains(it.topic())));
                        moved += member.owned.difference(&share).count();
                        member.owned = share;
                    }
                }
                let sizes = || members.iter().map(|it| it.owned.len());
                assert_eq!(sizes().sum::<usize>(), total, "seed {seed}");
                if is_uniform {
                    assert!(
                        sizes().max() <= sizes().min().map(|it| it + 1),
                        "seed {seed}"
                    );
                    assert!(moved <= total / members.len(), "seed {seed}");
                }
            }
        }
    }
}
