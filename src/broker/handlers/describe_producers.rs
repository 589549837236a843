//! DescribeProducers: what a partition's leader knows of its producers.

use std::collections::BTreeMap;
use std::iter::zip;
use std::rc::Rc;

use crate::broker::session::Session;
use crate::broker::shard::Shard;
use crate::partition::History;
use crate::protocol::AclOperation::Read;
use crate::protocol::messages::describe_producers::{
    DescribeProducersRequest, DescribeProducersResponse, PartitionResponse, ProducerState,
    TopicResponse,
};
use crate::protocol::{ErrorCode, LeaderEpoch, PartitionId, ProducerId};

/// Of a producer that has no marker in the partition.
const NO_COORDINATOR_EPOCH: i32 = -1;

pub async fn describe_producers(
    shard: &Shard,
    session: &Session,
    request: DescribeProducersRequest,
) -> DescribeProducersResponse {
    let checking = session.check_topics(&shard.cluster, Read, &request.topics, |it| &it.name);
    let verdicts = checking.await.verdicts();
    let questions = zip(&request.topics, verdicts).flat_map(|(topic, checked)| {
        let name = checked.map(|()| &*topic.name);
        let indexes = topic.partition_indexes.iter();
        indexes.map(move |&index| (name, index, ()))
    });
    let mut answers = shard.ask_partitions(questions, describe).await.into_iter();
    let topics = request.topics.into_iter().map(|topic| {
        let answered = topic.partition_indexes.iter().zip(&mut answers);
        let partitions = answered.map(|(&partition_index, answer)| PartitionResponse {
            partition_index,
            error_code: answer.as_ref().err().copied().unwrap_or(ErrorCode::NONE),
            error_message: None,
            active_producers: answer.unwrap_or_default(),
        });
        TopicResponse {
            partitions: partitions.collect(),
            name: topic.name,
        }
    });
    DescribeProducersResponse {
        topics: topics.collect(),
        ..Default::default()
    }
}

async fn describe(
    shard: Rc<Shard>,
    id: PartitionId,
    (): (),
) -> Result<Vec<ProducerState>, ErrorCode> {
    shard.replicas.with(id, |replica| {
        replica.leader(LeaderEpoch::NONE)?;
        Ok(states(&replica.log.history()))
    })
}

fn states(history: &History) -> Vec<ProducerState> {
    let transactions = &history.transactions;
    let latest = history.producers.batches().map(|it| (it.producer, it));
    let latest: BTreeMap<_, _> = latest.collect();
    let mut ids: Vec<_> = latest.keys().copied().collect();
    ids.extend(transactions.last_markers().keys());
    ids.extend(transactions.open().keys());
    ids.sort_unstable();
    ids.dedup();
    let state = |id: ProducerId| {
        let mut state = ProducerState {
            producer_id: id,
            coordinator_epoch: NO_COORDINATOR_EPOCH,
            ..Default::default()
        };
        let batch = latest.get(&id);
        if let Some(batch) = batch {
            state.producer_epoch = batch.producer_epoch.into();
            state.last_sequence = batch.last_sequence;
            state.last_timestamp = batch.max_timestamp;
        }
        if let Some(marker) = transactions.last_markers().get(&id) {
            state.coordinator_epoch = marker.coordinator_epoch;
            if i32::from(marker.producer_epoch) > state.producer_epoch {
                (state.producer_epoch, state.last_sequence) = (marker.producer_epoch.into(), -1);
            }
            if batch.is_none_or(|batch| batch.base_offset < marker.offset) {
                state.last_timestamp = marker.decided_ms;
            }
        }
        if let Some(open) = transactions.open().get(&id) {
            state.producer_epoch = state.producer_epoch.max(open.producer_epoch.into());
            state.current_txn_start_offset = open.first_offset;
        }
        state
    };
    ids.into_iter().map(state).collect()
}
