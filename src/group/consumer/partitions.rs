//! A set of partitions that is cheap to clone.

use std::sync::Arc;

use crate::group::embedded::NamedPartitions;
use crate::metadata::Image;
use crate::protocol::PartitionId;
use crate::protocol::messages::consumer_group_heartbeat::TopicPartitions;

/// Sorted, without repeats.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Partitions(Arc<[PartitionId]>);

impl FromIterator<PartitionId> for Partitions {
    fn from_iter<I: IntoIterator<Item = PartitionId>>(partitions: I) -> Self {
        let mut partitions = Vec::from_iter(partitions);
        partitions.sort_unstable();
        partitions.dedup();
        Self(partitions.into())
    }
}

impl Partitions {
    pub fn from_topics(topics: &[TopicPartitions]) -> Self {
        let ids = topics.iter().flat_map(|listed| {
            let topic = listed.topic_id;
            (listed.partitions.iter()).map(move |&index| PartitionId { topic, index })
        });
        ids.collect()
    }

    pub fn to_topics(&self) -> Vec<TopicPartitions> {
        let topics = self.0.chunk_by(|a, b| a.topic == b.topic);
        let topics = topics.map(|ids| TopicPartitions {
            topic_id: ids[0].topic,
            partitions: ids.iter().map(|id| id.index).collect(),
        });
        topics.collect()
    }

    /// Leaves out the topics that do not exist.
    pub fn from_named(topics: &[NamedPartitions], image: &Image) -> Self {
        let known = (topics.iter()).filter_map(|it| Some((image.topic(&it.topic)?.id, it)));
        let ids = known.flat_map(|(topic, listed)| {
            (listed.partitions.iter()).map(move |&index| PartitionId { topic, index })
        });
        ids.collect()
    }

    /// Leaves out the topics that do not exist.
    pub fn to_named(&self, image: &Image) -> Vec<NamedPartitions> {
        let named = self.to_topics().into_iter().filter_map(|listed| {
            Some(NamedPartitions {
                topic: image.topic_by_id(listed.topic_id)?.name.to_string().into(),
                partitions: listed.partitions,
            })
        });
        named.collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = PartitionId> {
        self.0.iter().copied()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn contains(&self, partition: PartitionId) -> bool {
        self.0.binary_search(&partition).is_ok()
    }

    pub fn only(&self, is_kept: impl Fn(PartitionId) -> bool) -> Self {
        Self(self.iter().filter(|&id| is_kept(id)).collect())
    }
}
