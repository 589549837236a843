//! Counts the partitions in each state of health, from the metadata alone.

use crate::metadata::{Ailment, Image, NodeSettings, PartitionState, Topic, TopicSettings};
use crate::protocol::NodeId;

/// Each partition that has a leader counts on that node only, so that nodes' counts add up.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Census {
    pub led: usize,
    pub under_replicated: usize,
    pub under_minimum: usize,
    pub moving: usize,
    /// In the whole cluster, since no node is in charge of them.
    pub offline: usize,
    /// This node's own replicas, like the rest.
    pub out_of_sync: usize,
    pub full: usize,
    pub damaged: usize,
    pub unreachable: usize,
}

impl Census {
    pub(super) fn take(image: &Image, node: NodeId, settings: &NodeSettings) -> Self {
        let mut census = Self::default();
        for topic in image.topics() {
            census.count_topic(image, topic, node, settings);
        }
        census
    }

    fn count_topic(&mut self, image: &Image, topic: &Topic, node: NodeId, settings: &NodeSettings) {
        // Resolving takes long, and a healthy topic does without.
        let minimum = std::cell::LazyCell::new(|| {
            TopicSettings::resolve(settings, image, topic).min_insync_replicas
        });
        for state in &topic.partitions {
            self.count(state, node, || *minimum);
        }
    }

    fn count(&mut self, state: &PartitionState, node: NodeId, minimum: impl Fn() -> Option<usize>) {
        self.offline += usize::from(state.leader.is_none());
        if state.leader == Some(node) {
            let is_under_minimum = state.isr.len() < state.replicas.len()
                && state.isr.len() < state.min_insync_replicas(minimum());
            self.led += 1;
            self.under_replicated += usize::from(state.is_under_replicated());
            self.under_minimum += usize::from(is_under_minimum);
            self.moving += usize::from(state.moving.is_some());
        } else if state.leader.is_some() && state.replica_on(node).is_some() {
            self.out_of_sync += usize::from(!state.isr.contains(&node));
        }
        match state.ailment(node) {
            Some(Ailment::Full) => self.full += 1,
            Some(Ailment::Damaged) => self.damaged += 1,
            Some(Ailment::Offline) => self.unreachable += 1,
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metadata::Replica;

    /// Node 1's count of a partition on nodes 1 to 3, which the first of `isr` leads.
    fn census(isr: &[i32], minimum: Option<usize>) -> [usize; 5] {
        let replica = |id| Replica {
            node: NodeId(id),
            slot: 0,
        };
        let state = PartitionState {
            replicas: [1, 2, 3].map(replica).into(),
            leader: isr.first().copied().map(NodeId),
            isr: isr.iter().copied().map(NodeId).collect(),
            ..PartitionState::default()
        };
        let mut it = Census::default();
        it.count(&state, NodeId(1), || minimum);
        [
            it.led,
            it.under_replicated,
            it.under_minimum,
            it.out_of_sync,
            it.offline,
        ]
    }

    #[test]
    fn only_its_leader_counts_a_partition_that_is_short_of_replicas() {
        assert_eq!(census(&[1, 2, 3], None), [1, 0, 0, 0, 0]);
        assert_eq!(census(&[1, 2], None), [1, 1, 0, 0, 0]);
        assert_eq!(census(&[1, 2], Some(3)), [1, 1, 1, 0, 0]);
        assert_eq!(census(&[1], None), [1, 1, 1, 0, 0]);
        assert_eq!(census(&[2, 1], None), [0, 0, 0, 0, 0]);
        assert_eq!(census(&[2], None), [0, 0, 0, 1, 0]);
        assert_eq!(census(&[], None), [0, 0, 0, 0, 1]);
    }
}
