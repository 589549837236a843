//! One group's committed offsets. Who may change them is for its members' rules to say.

mod pending;
mod requests;

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};

use pending::Pending;
pub use requests::{as_commit, commit_reply, fetch_refusal};

use super::OffsetPage;
use super::context::Context;
use super::stored::{OffsetKey, OffsetValue};
use crate::metadata::TRANSACTIONS_TOPIC;
use crate::protocol::{ProducerId, Str, TopicId};

pub type Committed = OffsetValue<Box<str>>;

/// A tree's nodes are about half full, and its first has room for eleven.
const OFFSET_BYTES: usize = 2 * size_of::<(i32, Committed)>();
const TOPIC_BYTES: usize = 6 * OFFSET_BYTES;

/// Writes a tombstone for an offset that cannot exist, so that the next reply waits for a commit.
/// A coordinator that has been deposed without knowing it never gets one, and so cannot send an
/// exactly-once consumer back to records that a later transaction has processed.
pub fn confirm_leadership<T>(cx: &mut Context<T>) {
    if cx.image.topic(TRANSACTIONS_TOPIC).is_some() {
        let key = OffsetKey {
            group: &cx.group_id,
            topic: "",
            partition: -1,
        };
        cx.output.write(key.entry(None));
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Offsets {
    /// None is empty.
    topics: BTreeMap<Str, BTreeMap<i32, Committed>>,
    bytes: usize,
    pending: Pending,
}

impl Offsets {
    pub fn is_empty(&self) -> bool {
        self.topics.is_empty() && self.pending.is_empty()
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes + self.pending.memory_bytes()
    }

    pub fn has_topic(&self, topic: &str) -> bool {
        self.topics.contains_key(topic) || self.pending.has_topic(topic)
    }

    pub fn has_pending(&self, producer: ProducerId) -> bool {
        self.pending.has_producer(producer)
    }

    fn get(&self, topic: &str, partition: i32) -> Option<&Committed> {
        self.topics.get(topic)?.get(&partition)
    }

    /// Up to `count` of those that follow `last`, all of one topic.
    pub fn page_after(&self, last: Option<&OffsetPage>, count: usize) -> Option<OffsetPage> {
        let first_topic = last.map_or(Unbounded, |page| Included(&*page.topic));
        let mut topics = self.topics.range::<str, _>((first_topic, Unbounded));
        topics.find_map(|(topic, partitions)| {
            let resumed = last.filter(|page| page.topic == *topic);
            let seen = resumed.and_then(|page| page.offsets.last());
            let rest = partitions.range((seen.map_or(Unbounded, |it| Excluded(it.0)), Unbounded));
            let offsets = Vec::from_iter(rest.take(count).map(|(&at, it)| (at, it.offset)));
            let topic = topic.clone();
            (!offsets.is_empty()).then_some(OffsetPage { topic, offsets })
        })
    }

    /// Takes the log's next record for an offset. That of a transaction has its `producer`.
    pub fn put(&mut self, key: OffsetKey, value: OffsetValue<&str>, producer: Option<ProducerId>) {
        match producer {
            Some(producer) => self.pending.put(key.topic, key.partition, producer, value),
            None => {
                self.pending.supersede(key.topic, key.partition);
                self.set(key.topic, key.partition, value);
            }
        }
    }

    /// Takes a transaction's marker.
    pub fn settle(&mut self, producer: ProducerId, is_commit: bool) {
        for ((topic, partition), value) in self.pending.settle(producer, is_commit) {
            self.set(&topic, partition, value.with_metadata(&value.metadata));
        }
    }

    /// Allocates only for a new partition, or for metadata that has changed.
    fn set(&mut self, topic: &str, partition: i32, value: OffsetValue<&str>) {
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

    /// Removes the offset and those that are pending for it, and says whether there were any.
    pub fn remove(&mut self, topic: &str, partition: i32) -> bool {
        let was_pending = self.pending.remove(topic, partition);
        let Some(partitions) = self.topics.get_mut(topic) else {
            return was_pending;
        };
        let Some(removed) = partitions.remove(&partition) else {
            return was_pending;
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

    /// `is_doomed` sees each offset, committed or pending, with its topic's name.
    pub fn erase_where<T>(
        &mut self,
        cx: &mut Context<T>,
        is_doomed: impl FnMut(&str, &Committed) -> bool,
    ) {
        for (topic, partition) in select(self.committed().chain(self.pending.all()), is_doomed) {
            self.erase(&topic, partition, cx);
        }
    }

    /// The same, but it spares the partitions that a transaction has an offset pending for.
    pub fn expire_where<T>(
        &mut self,
        cx: &mut Context<T>,
        is_doomed: impl FnMut(&str, &Committed) -> bool,
    ) {
        for (topic, partition) in select(self.committed(), is_doomed) {
            if !self.pending.has(&topic, partition) {
                self.erase(&topic, partition, cx);
            }
        }
    }

    fn committed(&self) -> impl Iterator<Item = (&Str, i32, &Committed)> {
        (self.topics.iter())
            .flat_map(|(topic, all)| all.iter().map(move |(&index, it)| (topic, index, it)))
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

fn select<'a>(
    offsets: impl Iterator<Item = (&'a Str, i32, &'a Committed)>,
    mut is_wanted: impl FnMut(&str, &Committed) -> bool,
) -> Vec<(Str, i32)> {
    let wanted = offsets.filter(|(topic, _, offset)| is_wanted(topic, offset));
    wanted.map(|(topic, at, _)| (topic.clone(), at)).collect()
}
