//! What differs between two images, found without visiting the parts they share.

use std::sync::Arc;

use imbl::ordmap::DiffItem;

use super::{Image, Partitions, Topic};
use crate::protocol::{PartitionId, TopicId};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Delta {
    /// Topics that are new, or whose settings or partitions differ.
    pub changed_topics: Vec<TopicId>,
    /// The partitions that are new or differ, in order of id. A removed topic's are not listed.
    pub changed_partitions: Vec<PartitionId>,
    /// Topics that were there before and whose own settings differ, which bears on each of their
    /// partitions, listed or not.
    pub reconfigured_topics: Vec<TopicId>,
    /// As they last were. A topic made again under the same name has a new id, and is in both lists.
    pub removed_topics: Vec<Arc<Topic>>,
    /// The cluster-wide settings differ, which may alter any topic's.
    pub settings_changed: bool,
    /// A node has come or gone, or its registration, status or duty differs.
    pub nodes_changed: bool,
}

impl Delta {
    pub fn between(old: &Image, new: &Image) -> Self {
        let mut delta = Self {
            settings_changed: !old.has_settings_of(new),
            nodes_changed: old.nodes != new.nodes || old.duties != new.duties,
            ..Self::default()
        };
        for difference in old.topics_by_id.diff(&new.topics_by_id) {
            match difference {
                DiffItem::Add(_, topic) => delta.note(topic, &Partitions::default()),
                DiffItem::Update {
                    old: (_, earlier),
                    new: (_, topic),
                } => {
                    delta.note(topic, &earlier.partitions);
                    if topic.overrides != earlier.overrides {
                        delta.reconfigured_topics.push(topic.id);
                    }
                }
                DiffItem::Remove(_, topic) => delta.removed_topics.push(topic.clone()),
            }
        }
        delta
    }

    fn note(&mut self, topic: &Topic, earlier: &Partitions) {
        self.changed_topics.push(topic.id);
        let indexes = topic.partitions.changed_since(earlier);
        self.changed_partitions
            .extend(indexes.map(|index| PartitionId {
                topic: topic.id,
                index: index as i32,
            }));
    }
}
