//! Shares out a group's partitions. Members and cohorts are known here only by their positions.

mod range;
mod uniform;

use std::collections::BTreeMap;

use super::partitions::Partitions;
use super::subscriptions::Topics;
use crate::protocol::{PartitionId, TopicId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Assignor {
    #[default]
    Uniform,
    Range,
}

pub struct Candidate<'a> {
    pub cohort: usize,
    /// Its last target, which may name partitions that are gone or that another has too.
    pub previous: &'a Partitions,
}

impl Assignor {
    pub fn named(name: &str) -> Option<Self> {
        let mut all = [Self::Uniform, Self::Range].into_iter();
        all.find(|assignor| assignor.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }

    /// Gives each partition of a subscribed topic to one member that subscribes to it. Every cohort
    /// must have a member.
    pub fn assign(self, cohorts: &[&Topics], members: &[Candidate]) -> Vec<Partitions> {
        let shares: Vec<Vec<PartitionId>> = match self {
            Self::Uniform => uniform::assign(cohorts, members),
            Self::Range => range::assign(cohorts, members),
        };
        shares.into_iter().map(Partitions::from_iter).collect()
    }
}

/// Each topic's number of partitions, and the cohorts that subscribe to it.
fn audiences(cohorts: &[&Topics]) -> BTreeMap<TopicId, (i32, Vec<usize>)> {
    let mut audiences = BTreeMap::new();
    for (cohort, topics) in cohorts.iter().enumerate() {
        for (&topic, &count) in *topics {
            let (_, audience) = audiences.entry(topic).or_insert((count, Vec::new()));
            audience.push(cohort);
        }
    }
    audiences
}
