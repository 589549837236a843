//! One group's committed offsets. Who may change them is for its members' rules to say.

mod requests;

use std::collections::BTreeMap;

pub use requests::{commit_reply, fetch_refusal};

use super::context::Context;
use super::stored::{OffsetKey, OffsetValue};
use crate::protocol::{Str, TopicId};

pub type Committed = OffsetValue<Box<str>>;

/// A tree's nodes are about half full, and its first has room for eleven.
const OFFSET_BYTES: usize = 2 * size_of::<(i32, Committed)>();
const TOPIC_BYTES: usize = 6 * OFFSET_BYTES;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Offsets {
    /// None is empty.
    topics: BTreeMap<Str, BTreeMap<i32, Committed>>,
    bytes: usize,
}

impl Offsets {
    pub fn is_empty(&self) -> bool {
        self.topics.is_empty()
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes
    }

    pub fn has_topic(&self, topic: &str) -> bool {
        self.topics.contains_key(topic)
    }

    fn get(&self, topic: &str, partition: i32) -> Option<&Committed> {
        self.topics.get(topic)?.get(&partition)
    }

    /// Allocates only for a new partition, or for metadata that has changed.
    pub fn put(&mut self, topic: &str, partition: i32, value: OffsetValue<&str>) {
        let partitions = match self.topics.get_mut(topic) {
            Some(partitions) => partitions,
            None => {
                self.bytes += TOPIC_BYTES + topic.len();
                self.topics.entry(Str::copy_from(topic)).or_default()
            }
        };
        let slot = partitions.entry(partition).or_insert_with(|| {
            self.bytes += OFFSET_BYTES;
            value.with_metadata(Box::default())
        });
        let mut metadata = std::mem::take(&mut slot.metadata);
        if *metadata != *value.metadata {
            self.bytes = self.bytes + value.metadata.len() - metadata.len();
            metadata = value.metadata.into();
        }
        *slot = value.with_metadata(metadata);
    }

    /// Whether there was one.
    pub fn remove(&mut self, topic: &str, partition: i32) -> bool {
        let Some(partitions) = self.topics.get_mut(topic) else {
            return false;
        };
        let Some(removed) = partitions.remove(&partition) else {
            return false;
        };
        self.bytes -= OFFSET_BYTES + removed.metadata.len();
        if partitions.is_empty() {
            self.topics.remove(topic);
            self.bytes -= TOPIC_BYTES + topic.len();
        }
        true
    }

    /// Removes an offset here and from the log.
    fn erase<T>(&mut self, topic: &str, partition: i32, cx: &mut Context<T>) {
        if self.remove(topic, partition) {
            let key = OffsetKey {
                group: &cx.group_id,
                topic,
                partition,
            };
            cx.output.write(key.entry(None));
        }
    }

    /// `is_doomed` sees each offset with its topic's name.
    pub fn erase_where<T>(
        &mut self,
        cx: &mut Context<T>,
        mut is_doomed: impl FnMut(&str, &Committed) -> bool,
    ) {
        let mut doomed = Vec::new();
        for (topic, partitions) in &self.topics {
            let found = partitions.iter().filter(|(_, it)| is_doomed(topic, it));
            doomed.extend(found.map(|(partition, _)| (topic.clone(), *partition)));
        }
        for (topic, partition) in doomed {
            self.erase(&topic, partition, cx);
        }
    }

    /// Erases the offsets of topics that are gone, also where another has taken the name.
    pub fn erase_orphans<T>(&mut self, cx: &mut Context<T>) {
        let image = cx.image;
        let mut last: Option<(TopicId, bool)> = None;
        self.erase_where(cx, |name, committed| match last {
            _ if committed.topic == TopicId::NONE => image.topic(name).is_none(),
            // Neighbours nearly always share their topic.
            Some((id, is_gone)) if id == committed.topic => is_gone,
            _ => {
                let is_gone = image.topic_by_id(committed.topic).is_none();
                last = Some((committed.topic, is_gone));
                is_gone
            }
        });
    }
}
