//! Puts the partitions' outcomes into a Fetch reply.

use super::read::Outcome;
use crate::broker::handlers::hints::LeaderHints;
use crate::broker::shard::Shard;
use crate::partition::Isolation;
use crate::protocol::messages::fetch::{
    AbortedTransaction, EpochEndOffset, FetchResponse, FetchableTopicResponse, PartitionData,
};
use crate::protocol::{NodeId, Offset, Records, Str, TopicId};

pub struct Reply<'a> {
    topics: Vec<FetchableTopicResponse>,
    hints: LeaderHints<'a>,
    by_id: bool,
    is_read_committed: bool,
}

impl<'a> Reply<'a> {
    pub fn new(shard: &'a Shard, listener: &'a str, by_id: bool, isolation_level: i8) -> Self {
        Self {
            topics: Vec::new(),
            hints: LeaderHints::new(shard, listener),
            by_id,
            is_read_committed: Isolation::from_level(isolation_level) == Isolation::ReadCommitted,
        }
    }

    /// Keeps the order of the calls, for which a topic may have to appear more than once.
    pub fn add(&mut self, name: &Str, id: TopicId, index: i32, outcome: Outcome) {
        let mut data = PartitionData {
            partition_index: index,
            high_watermark: Offset::NONE,
            aborted_transactions: self.is_read_committed.then(Vec::new),
            ..PartitionData::default()
        };
        match outcome {
            Err(code) => {
                let topic = (name, self.by_id.then_some(id));
                data.error_code = code;
                data.current_leader = self.hints.for_error(code, topic, index).unwrap_or_default();
            }
            Ok(fetched) => {
                data.high_watermark = fetched.high_watermark;
                data.last_stable_offset = fetched.last_stable_offset.unwrap_or(Offset::NONE);
                if let Some(listed) = &mut data.aborted_transactions {
                    listed.extend(fetched.aborted.iter().map(|it| AbortedTransaction {
                        producer_id: it.producer,
                        first_offset: it.first_offset,
                    }));
                }
                data.preferred_read_replica = fetched.nearer_replica.unwrap_or(NodeId::NONE);
                data.log_start_offset = fetched.log_start;
                data.records = Records::Batches(fetched.batches);
                if let Some(end) = fetched.diverging {
                    data.diverging_epoch = EpochEndOffset {
                        epoch: end.epoch,
                        end_offset: end.offset,
                    };
                }
            }
        }
        match self.topics.last_mut() {
            Some(last) if last.topic_id == id && last.topic == *name => last.partitions.push(data),
            _ => self.topics.push(FetchableTopicResponse {
                topic: name.clone(),
                topic_id: id,
                partitions: vec![data],
            }),
        }
    }

    pub fn finish(self, session_id: i32) -> FetchResponse {
        FetchResponse {
            session_id,
            responses: self.topics,
            node_endpoints: self.hints.into_endpoints(),
            ..FetchResponse::default()
        }
    }
}
