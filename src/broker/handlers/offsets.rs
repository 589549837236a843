//! ListOffsets, OffsetForLeaderEpoch and DeleteRecords: where a partition begins and ends.

use std::iter::zip;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::broker::access::Denials;
use crate::broker::cleaning::move_start;
use crate::broker::repair;
use crate::broker::session::Session;
use crate::broker::shard::Shard;
use crate::broker::watch::{Tag, Watch};
use crate::partition::{EpochEnd, Isolation};
use crate::protocol::AclOperation::{ClusterAction, Delete, Describe};
use crate::protocol::batch::NO_TIMESTAMP;
use crate::protocol::messages::delete_records::{
    DeleteRecordsPartitionResult, DeleteRecordsRequest, DeleteRecordsResponse,
    DeleteRecordsTopicResult,
};
use crate::protocol::messages::list_offsets::{
    EARLIEST_LOCAL_TIMESTAMP, EARLIEST_TIMESTAMP, LATEST_TIERED_TIMESTAMP, LATEST_TIMESTAMP,
    ListOffsetsPartition, ListOffsetsPartitionResponse, ListOffsetsRequest, ListOffsetsResponse,
    ListOffsetsTopicResponse, MAX_TIMESTAMP,
};
use crate::protocol::messages::offset_for_leader_epoch::{
    EpochEndOffset, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse,
    OffsetForLeaderPartition, OffsetForLeaderTopicResult,
};
use crate::protocol::{ErrorCode, LeaderEpoch, Offset, PartitionId};
use crate::runtime;
use crate::security::acl::Resource;
use crate::storage::StorageError;

/// How long a search by time that has met damage waits for it to be mended.
const MAX_WAIT_FOR_REPAIR: Duration = Duration::from_secs(5);
const FIRST_VERSION_WITH_OFFSET_NOT_AVAILABLE: i16 = 5;
const FIRST_VERSION_WITH_MAX_TIMESTAMP: i16 = 7;
const FIRST_VERSION_WITH_EARLIEST_LOCAL: i16 = 8;
const FIRST_VERSION_WITH_LATEST_TIERED: i16 = 9;

pub async fn list_offsets(
    shard: &Shard,
    session: &Session,
    version: i16,
    request: ListOffsetsRequest,
) -> ListOffsetsResponse {
    let isolation = Isolation::from_level(request.isolation_level);
    let checking = session.check_topics(&shard.cluster, Describe, &request.topics, |it| &it.name);
    let verdicts = checking.await.verdicts();
    let questions = zip(&request.topics, verdicts).flat_map(|(topic, checked)| {
        let name = checked.map(|()| &*topic.name);
        let ask = move |wanted: &ListOffsetsPartition| {
            (
                name,
                wanted.partition_index,
                (version, isolation, wanted.clone()),
            )
        };
        topic.partitions.iter().map(ask)
    });
    let mut answers = shard
        .ask_partitions(questions, find_offset)
        .await
        .into_iter();
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic
            .partitions
            .iter()
            .zip(&mut answers)
            .map(|(wanted, answer)| ListOffsetsPartitionResponse {
                partition_index: wanted.partition_index,
                ..answer.unwrap_or_else(|error_code| ListOffsetsPartitionResponse {
                    error_code,
                    ..Default::default()
                })
            });
        ListOffsetsTopicResponse {
            partitions: partitions.collect(),
            name: topic.name,
        }
    });
    ListOffsetsResponse {
        topics: topics.collect(),
        ..Default::default()
    }
}

async fn find_offset(
    shard: Rc<Shard>,
    id: PartitionId,
    (version, isolation, wanted): (i16, Isolation, ListOffsetsPartition),
) -> Result<ListOffsetsPartitionResponse, ErrorCode> {
    let (log, epoch, is_certain) = shard.replicas.with(id, |replica| {
        let leader = replica.leader(wanted.current_leader_epoch)?;
        Ok((
            replica.log.clone(),
            leader.epoch(),
            leader.certain_high_watermark().is_some(),
        ))
    })?;
    let end = log.view(|log| isolation.end(log));
    let latest = match is_certain {
        true => Ok(end),
        false if version >= FIRST_VERSION_WITH_OFFSET_NOT_AVAILABLE => {
            Err(ErrorCode::OFFSET_NOT_AVAILABLE)
        }
        false => Err(ErrorCode::LEADER_NOT_AVAILABLE),
    };
    let failed = |error| storage_error(&shard, &error);
    let (store, began) = (shard.store_of(&log), Instant::now());
    let may_wait = || began.elapsed() < MAX_WAIT_FOR_REPAIR;
    let found = match wanted.timestamp {
        EARLIEST_TIMESTAMP => Some((log.start(), NO_TIMESTAMP)),
        LATEST_TIMESTAMP => Some((latest?, NO_TIMESTAMP)),
        MAX_TIMESTAMP if version >= FIRST_VERSION_WITH_MAX_TIMESTAMP => {
            latest?;
            let find = || store.find_max_timestamp(&log, end);
            repair::patiently(&shard, &log, may_wait, find)
                .await
                .map_err(failed)?
        }
        EARLIEST_LOCAL_TIMESTAMP if version >= FIRST_VERSION_WITH_EARLIEST_LOCAL => {
            Some((log.start(), NO_TIMESTAMP))
        }
        LATEST_TIERED_TIMESTAMP if version >= FIRST_VERSION_WITH_LATEST_TIERED => None,
        ..0 => return Err(ErrorCode::UNSUPPORTED_VERSION),
        timestamp => {
            let find = || store.find_timestamp(&log, timestamp, end);
            let found = repair::patiently(&shard, &log, may_wait, find).await;
            match found.map_err(failed)? {
                None => latest.map(|_| None)?,
                found => found,
            }
        }
    };
    Ok(found.map_or_else(Default::default, |(offset, timestamp)| {
        ListOffsetsPartitionResponse {
            offset,
            timestamp,
            leader_epoch: match wanted.timestamp == LATEST_TIMESTAMP || offset >= log.end() {
                true => epoch,
                false => log.history().epochs.at(offset),
            },
            ..Default::default()
        }
    }))
}

pub async fn offset_for_leader_epoch(
    shard: &Shard,
    session: &Session,
    request: OffsetForLeaderEpochRequest,
) -> OffsetForLeaderEpochResponse {
    let (cluster, topics) = (&shard.cluster, &request.topics);
    let denials = match session.may(cluster, ClusterAction, Resource::Cluster) {
        true => Denials::default(),
        false => (session.check_topics(cluster, Describe, topics, |it| &it.topic)).await,
    };
    let questions = zip(topics, denials.verdicts()).flat_map(|(topic, checked)| {
        let name = checked.map(|()| &*topic.topic);
        let ask = move |wanted: &OffsetForLeaderPartition| (name, wanted.partition, wanted.clone());
        topic.partitions.iter().map(ask)
    });
    let mut answers = shard
        .ask_partitions(questions, find_epoch_end)
        .await
        .into_iter();
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic
            .partitions
            .iter()
            .zip(&mut answers)
            .map(|(wanted, answer)| {
                let end = answer.ok().flatten();
                EpochEndOffset {
                    error_code: answer.err().unwrap_or(ErrorCode::NONE),
                    partition: wanted.partition,
                    leader_epoch: end.map_or(LeaderEpoch::NONE, |end| end.epoch),
                    end_offset: end.map_or(Offset::NONE, |end| end.offset),
                }
            });
        OffsetForLeaderTopicResult {
            partitions: partitions.collect(),
            topic: topic.topic,
        }
    });
    OffsetForLeaderEpochResponse {
        topics: topics.collect(),
        ..Default::default()
    }
}

async fn find_epoch_end(
    shard: Rc<Shard>,
    id: PartitionId,
    wanted: OffsetForLeaderPartition,
) -> Result<Option<EpochEnd>, ErrorCode> {
    shard.replicas.with(id, |replica| {
        let leader = replica.leader(wanted.current_leader_epoch)?;
        Ok(leader.end_of_epoch(wanted.leader_epoch, &replica.log.history().epochs))
    })
}

pub async fn delete_records(
    shard: &Shard,
    session: &Session,
    request: DeleteRecordsRequest,
) -> DeleteRecordsResponse {
    let deadline = Instant::now() + Duration::from_millis(request.timeout_ms.max(0) as u64);
    let checking = session.check_topics(&shard.cluster, Delete, &request.topics, |it| &it.name);
    let verdicts = checking.await.verdicts();
    let questions = zip(&request.topics, verdicts).flat_map(|(topic, checked)| {
        let name = checked.map(|()| &*topic.name);
        topic
            .partitions
            .iter()
            .map(move |wanted| (name, wanted.partition_index, (wanted.offset, deadline)))
    });
    let mut answers = shard.ask_partitions(questions, trim).await.into_iter();
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic
            .partitions
            .iter()
            .zip(&mut answers)
            .map(|(wanted, answer)| DeleteRecordsPartitionResult {
                partition_index: wanted.partition_index,
                low_watermark: answer.unwrap_or(Offset::NONE),
                error_code: answer.err().unwrap_or(ErrorCode::NONE),
            });
        DeleteRecordsTopicResult {
            partitions: partitions.collect(),
            name: topic.name,
        }
    });
    DeleteRecordsResponse {
        topics: topics.collect(),
        ..Default::default()
    }
}

/// Returns the new start once the followers have it too, so that no failover brings records back.
async fn trim(
    shard: Rc<Shard>,
    id: PartitionId,
    (offset, deadline): (Offset, Instant),
) -> Result<Offset, ErrorCode> {
    let (log, start) = shard.replicas.with(id, |replica| {
        let leader = replica.leader(LeaderEpoch::NONE)?;
        if !replica.settings().delete {
            return Err(ErrorCode::POLICY_VIOLATION);
        }
        Ok((replica.log.clone(), leader.check_trim(offset)?))
    })?;
    move_start(&shard, &log, start)
        .await
        .map_err(|error| storage_error(&shard, &error))?;
    loop {
        let watch = Arc::<Watch>::default();
        let low_watermark = shard.replicas.with(id, |replica| {
            replica
                .watchers
                .subscribe(&Arc::downgrade(&watch), Tag::default());
            Ok(replica.leader(LeaderEpoch::NONE)?.low_watermark())
        })?;
        if low_watermark >= start {
            return Ok(low_watermark);
        }
        runtime::timeout_at(deadline, watch.wait_for(1))
            .await
            .ok_or(ErrorCode::REQUEST_TIMED_OUT)?;
    }
}

fn storage_error(shard: &Shard, error: &StorageError) -> ErrorCode {
    shard.complain(format_args!("{error}"));
    ErrorCode::KAFKA_STORAGE_ERROR
}
