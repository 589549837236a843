//! What differs between two images, found without visiting the parts they share.

use std::sync::Arc;

use imbl::ordmap::DiffItem;

use super::{Image, Topic};
use crate::protocol::TopicId;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Delta {
    /// Topics that are new, or whose settings or partitions differ.
    pub changed_topics: Vec<TopicId>,
    /// As they last were. A topic made again under the same name has a new id, and is in both lists.
    pub removed_topics: Vec<Arc<Topic>>,
    /// The cluster-wide settings differ, which may alter any topic's.
    pub settings_changed: bool,
    pub nodes_changed: bool,
}

impl Delta {
    pub fn between(old: &Image, new: &Image) -> Self {
        let mut delta = Self {
            settings_changed: !old.has_settings_of(new),
            nodes_changed: old.nodes != new.nodes,
            ..Self::default()
        };
        for difference in old.topics_by_id.diff(&new.topics_by_id) {
            match difference {
                DiffItem::Add(id, _) | DiffItem::Update { new: (id, _), .. } => {
                    delta.changed_topics.push(*id);
                }
                DiffItem::Remove(_, topic) => delta.removed_topics.push(topic.clone()),
            }
        }
        delta
    }
}
