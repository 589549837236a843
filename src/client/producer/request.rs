//! One Produce request: putting it together, and matching the reply to its batches. Pure.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use super::accumulator::Slot;
use super::delivery::Receipt;
use super::queue::Ticket;
use crate::client::cluster::Leader;
use crate::client::{Error, Result};
use crate::protocol::messages::produce::{
    PartitionProduceData, PartitionProduceResponse, ProduceResponse, TopicProduceData,
};
use crate::protocol::{ErrorCode, Str, TopicId};

/// The first version that names topics by id alone.
pub const BY_TOPIC_ID: i16 = 13;

/// A batch's place in a request.
pub struct Passenger {
    pub slot: Slot,
    pub ticket: Ticket,
    pub topic: Arc<str>,
    pub topic_id: TopicId,
    pub partition: i32,
}

/// Groups the batches by topic.
pub fn topic_data(mut batches: Vec<(Passenger, Bytes)>) -> (Vec<TopicProduceData>, Vec<Passenger>) {
    batches.sort_unstable_by_key(|(passenger, _)| {
        (Arc::as_ptr(&passenger.topic).addr(), passenger.partition)
    });
    let mut topics: Vec<TopicProduceData> = Vec::new();
    let mut passengers = Vec::with_capacity(batches.len());
    for (passenger, records) in batches {
        if topics
            .last()
            .is_none_or(|topic| *topic.name != *passenger.topic)
        {
            topics.push(TopicProduceData {
                name: Str::copy_from(&passenger.topic),
                topic_id: passenger.topic_id,
                partition_data: Vec::new(),
            });
        }
        let topic = topics.last_mut().expect("one was just pushed");
        topic.partition_data.push(PartitionProduceData {
            index: passenger.partition,
            records: Some(records),
        });
        passengers.push(passenger);
    }
    (topics, passengers)
}

/// A reply's partitions, which come in any order.
pub struct Answers<'a> {
    by_partition: foldhash::HashMap<(&'a str, TopicId, i32), &'a PartitionProduceResponse>,
    by_id: bool,
}

impl<'a> Answers<'a> {
    pub fn new(response: &'a ProduceResponse, version: i16) -> Self {
        let partitions = response.responses.iter().flat_map(|topic| {
            let partitions = topic.partition_responses.iter();
            partitions.map(|answer| ((&*topic.name, topic.topic_id, answer.index), answer))
        });
        Self {
            by_partition: HashMap::from_iter(partitions),
            by_id: version >= BY_TOPIC_ID,
        }
    }

    /// The batch's fate, and the leader that the broker points to, if any.
    pub fn get(&self, passenger: &Passenger, received_at: Instant) -> (Result<Receipt>, Leader) {
        let key = if self.by_id {
            ("", passenger.topic_id, passenger.partition)
        } else {
            (&*passenger.topic, TopicId::NONE, passenger.partition)
        };
        let Some(answer) = self.by_partition.get(&key) else {
            return (Err(Error::left_out()), Leader::UNKNOWN);
        };
        let fate = match answer.error_code {
            ErrorCode::NONE | ErrorCode::DUPLICATE_SEQUENCE_NUMBER => Ok(Receipt {
                base_offset: Some(answer.base_offset.0).filter(|offset| *offset >= 0),
                log_append_time: Some(answer.log_append_time_ms).filter(|time| *time >= 0),
                received_at,
            }),
            code => Err(Error::from_code(code, answer.error_message.as_deref())),
        };
        let hint = &answer.current_leader;
        (fate, Leader::new(hint.leader_id, hint.leader_epoch))
    }
}
