//! One group's offsets that wait for their transactions' markers.
//!
//! Of the committed records for a partition the one latest in the log counts, whatever the order of
//! the markers, because that is the one that compaction keeps.

use std::collections::{BTreeMap, BTreeSet};

use super::Committed;
use crate::group::stored::OffsetValue;
use crate::protocol::{ProducerId, Str};

/// A topic's name and a partition's index.
type Place = (Str, i32);

#[derive(Debug, PartialEq, Eq)]
struct Proposal {
    producer: ProducerId,
    value: Committed,
    /// A later record is committed already.
    is_superseded: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Pending {
    /// In the log's order, and at most one for each producer. None is empty.
    proposals: BTreeMap<Place, Vec<Proposal>>,
    by_producer: BTreeMap<ProducerId, BTreeSet<Place>>,
    bytes: usize,
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.proposals.is_empty()
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes
    }

    pub fn has(&self, topic: &str, partition: i32) -> bool {
        !self.is_empty() && self.proposals.contains_key(&place(topic, partition))
    }

    pub fn has_topic(&self, topic: &str) -> bool {
        let mut later = self.proposals.range(place(topic, i32::MIN)..);
        later.next().is_some_and(|((name, _), _)| name == topic)
    }

    pub fn has_producer(&self, producer: ProducerId) -> bool {
        self.by_producer.contains_key(&producer)
    }

    pub fn all(&self) -> impl Iterator<Item = (&Str, i32, &Committed)> {
        (self.proposals.iter())
            .flat_map(|((topic, index), all)| all.iter().map(move |it| (topic, *index, &it.value)))
    }

    pub fn put(
        &mut self,
        topic: &str,
        partition: i32,
        producer: ProducerId,
        value: OffsetValue<&str>,
    ) {
        let place = place(topic, partition);
        (self.by_producer.entry(producer).or_default()).insert(place.clone());
        let proposals = self.proposals.entry(place).or_default();
        if let Some(at) = proposals.iter().position(|it| it.producer == producer) {
            self.bytes -= proposals.remove(at).memory_bytes(topic);
        }
        let proposal = Proposal {
            producer,
            value: value.with_metadata(value.metadata.into()),
            is_superseded: false,
        };
        self.bytes += proposal.memory_bytes(topic);
        proposals.push(proposal);
    }

    /// A commit outside any transaction has come.
    pub fn supersede(&mut self, topic: &str, partition: i32) {
        if !self.is_empty()
            && let Some(proposals) = self.proposals.get_mut(&place(topic, partition))
        {
            proposals.iter_mut().for_each(|it| it.is_superseded = true);
        }
    }

    /// Whether there were any.
    pub fn remove(&mut self, topic: &str, partition: i32) -> bool {
        if !self.has(topic, partition) {
            return false;
        }
        let place = place(topic, partition);
        for proposal in self.proposals.remove(&place).unwrap_or_default() {
            self.bytes -= proposal.memory_bytes(topic);
            let places = self.by_producer.get_mut(&proposal.producer);
            let places = places.expect("it is indexed");
            places.remove(&place);
            if places.is_empty() {
                self.by_producer.remove(&proposal.producer);
            }
        }
        true
    }

    /// Ends a producer's transaction, and returns the offsets that count from now on.
    pub fn settle(&mut self, producer: ProducerId, is_commit: bool) -> Vec<(Place, Committed)> {
        let mut committed = Vec::new();
        for place in self.by_producer.remove(&producer).unwrap_or_default() {
            let proposals = self.proposals.get_mut(&place).expect("it is indexed");
            let at = proposals.iter().position(|it| it.producer == producer);
            let (earlier, own) = at
                .map(|at| (..at, proposals.remove(at)))
                .expect("it is indexed");
            for proposal in &mut proposals[earlier] {
                proposal.is_superseded |= is_commit;
            }
            if proposals.is_empty() {
                self.proposals.remove(&place);
            }
            self.bytes -= own.memory_bytes(&place.0);
            if is_commit && !own.is_superseded {
                committed.push((place, own.value));
            }
        }
        committed
    }
}

impl Proposal {
    /// With its share of the trees and of a vector that has room for four.
    fn memory_bytes(&self, topic: &str) -> usize {
        4 * size_of::<(Self, Place)>() + topic.len() + self.value.metadata.len()
    }
}

fn place(topic: &str, partition: i32) -> Place {
    (Str::copy_from(topic), partition)
}
