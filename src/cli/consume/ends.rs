//! Where each partition's reading stops, and which have yet to get there.

use std::collections::{BTreeSet, HashMap};

use crate::client::{ConsumedRecord, Consumer, TopicPartition};

#[derive(Default)]
pub(super) struct Ends {
    offsets: HashMap<String, HashMap<i32, i64>>,
    unreached: BTreeSet<TopicPartition>,
}

impl Ends {
    pub(super) fn add(&mut self, topic: &str, partition: i32, end: i64) {
        let offsets = self.offsets.entry(topic.into()).or_default();
        offsets.insert(partition, end);
        self.unreached.insert(TopicPartition::new(topic, partition));
    }

    pub(super) fn includes(&self, record: &ConsumedRecord) -> bool {
        let offsets = self.offsets.get(record.topic());
        let end = offsets.and_then(|offsets| offsets.get(&record.partition()));
        end.is_some_and(|end| record.offset() < *end)
    }

    /// Pauses each partition that has reached its end. It goes by positions, since the last
    /// offsets may hold no record to wait for.
    pub(super) fn pause_reached(&mut self, consumer: &mut Consumer) {
        self.unreached.retain(|it| {
            let (topic, partition) = (it.topic(), it.partition());
            let end = self.offsets[topic][&partition];
            let is_reached = consumer.position(topic, partition) >= Some(end);
            if is_reached {
                consumer.pause(topic, partition);
            }
            !is_reached
        });
    }

    /// False while the consumer has no partition, as before its group has given it any.
    pub(super) fn are_reached(&self, consumer: &Consumer) -> bool {
        let assigned = consumer.assignment();
        !assigned.is_empty() && !assigned.iter().any(|it| self.unreached.contains(it))
    }
}
