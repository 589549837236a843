//! Commits, fetches and deletions, once the group has accepted the caller.

use foldhash::HashSet;

use super::{Committed, Offsets};
use crate::coordination::Entry;
use crate::group::context::{Context, NO_ROOM};
use crate::group::limits::MAX_WRITE_BYTES;
use crate::group::output::stored_bytes;
use crate::group::stored::{OffsetKey, OffsetValue};
use crate::protocol::messages::offset_commit::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
    OffsetCommitResponse, OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use crate::protocol::messages::offset_delete::{
    OffsetDeleteRequest, OffsetDeleteResponse, OffsetDeleteResponsePartition,
    OffsetDeleteResponseTopic,
};
use crate::protocol::messages::offset_fetch::{
    OffsetFetchRequestGroup, OffsetFetchResponseGroup, OffsetFetchResponsePartition,
    OffsetFetchResponseTopic,
};
use crate::protocol::messages::txn_offset_commit::TxnOffsetCommitRequest;
use crate::protocol::{
    BatchBuilder, Compression, ErrorCode, LeaderEpoch, Offset, ProducerId, Str, TopicId,
};

impl Offsets {
    /// Stores every partition that is in order, all in one write.
    pub fn commit<T>(
        &mut self,
        request: &OffsetCommitRequest,
        cx: &mut Context<T>,
    ) -> Result<OffsetCommitResponse, ErrorCode> {
        let (reply, entries) = self.accept(request, None, cx)?;
        entries.into_iter().for_each(|it| cx.output.write(it));
        Ok(reply)
    }

    /// The same for a transaction, whose marker will say whether they count.
    pub fn stage<T>(
        &mut self,
        request: &OffsetCommitRequest,
        producer: ProducerId,
        producer_epoch: i16,
        cx: &mut Context<T>,
    ) -> Result<OffsetCommitResponse, ErrorCode> {
        let (reply, entries) = self.accept(request, Some(producer), cx)?;
        if !entries.is_empty() {
            let mut builder = BatchBuilder::new();
            for Entry { key, value } in &entries {
                builder.append(cx.now.unix_ms, Some(key), value.as_deref(), []);
            }
            let mut batch = builder.finish(Compression::None);
            batch.set_producer(producer, producer_epoch, -1);
            batch.set_transactional();
            cx.output.append(batch);
        }
        Ok(reply)
    }

    fn accept<T>(
        &mut self,
        request: &OffsetCommitRequest,
        producer: Option<ProducerId>,
        cx: &Context<T>,
    ) -> Result<(OffsetCommitResponse, Vec<Entry>), ErrorCode> {
        let retention_ms = Some(request.retention_time_ms).filter(|&time| time != -1);
        let expires_ms = retention_ms.map(|time| cx.now.unix_ms.saturating_add(time));
        let (mut accepted, mut bytes) = (Vec::new(), 0);
        let reply = commit_reply(request, |topic, partition| {
            let value = match self.admit(topic, partition, expires_ms, cx) {
                Ok(value) => value,
                Err(code) => return code,
            };
            if bytes <= MAX_WRITE_BYTES {
                let key = OffsetKey {
                    group: &request.group_id,
                    topic,
                    partition: partition.partition_index,
                };
                let entry = key.entry(Some(value));
                bytes += stored_bytes(&entry);
                accepted.push((key, value, entry));
            }
            ErrorCode::NONE
        });
        if bytes > MAX_WRITE_BYTES {
            return Err(ErrorCode::INVALID_COMMIT_OFFSET_SIZE);
        }
        let entries = accepted.into_iter().map(|(key, value, entry)| {
            self.put(key, value, producer);
            entry
        });
        Ok((reply, entries.collect()))
    }

    fn admit<'a, T>(
        &self,
        topic: &str,
        partition: &'a OffsetCommitRequestPartition,
        expires_ms: Option<i64>,
        cx: &Context<T>,
    ) -> Result<OffsetValue<&'a str>, ErrorCode> {
        let index = partition.partition_index;
        let id = topic_id(topic, index, cx).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        let metadata = partition.committed_metadata.as_deref().unwrap_or_default();
        if metadata.len() > cx.settings.max_offset_metadata_bytes {
            return Err(ErrorCode::OFFSET_METADATA_TOO_LARGE);
        }
        let is_smaller = |known: &Committed| known.metadata.len() < metadata.len();
        if cx.is_crowded && self.get(topic, index).is_none_or(is_smaller) {
            return Err(NO_ROOM);
        }
        Ok(OffsetValue {
            offset: partition.committed_offset,
            leader_epoch: partition.committed_leader_epoch,
            metadata,
            committed_ms: match partition.commit_timestamp {
                -1 => cx.now.unix_ms,
                given => given,
            },
            expires_ms,
            topic: id,
        })
    }

    pub fn fetch(
        &self,
        request: &OffsetFetchRequestGroup,
        require_stable: bool,
    ) -> OffsetFetchResponseGroup {
        let look_up = |topic: &str, index, committed| match require_stable
            && self.pending.has(topic, index)
        {
            true => OffsetFetchResponsePartition {
                error_code: ErrorCode::UNSTABLE_OFFSET_COMMIT,
                ..fetched(index, None)
            },
            false => fetched(index, committed),
        };
        let mut reply = OffsetFetchResponseGroup {
            group_id: request.group_id.clone(),
            ..Default::default()
        };
        let Some(topics) = &request.topics else {
            for (name, partitions) in &self.topics {
                let partitions = partitions
                    .iter()
                    .map(|(&at, it)| look_up(name, at, Some(it)));
                reply.topics.push(OffsetFetchResponseTopic {
                    name: name.clone(),
                    partitions: partitions.collect(),
                });
            }
            return reply;
        };
        // Four bytes can ask for kilobytes of metadata, so a repeat of such a partition is left out.
        let mut sent = HashSet::default();
        for topic in topics {
            let partitions = topic.partition_indexes.iter().filter_map(|&index| {
                let committed = self.get(&topic.name, index);
                let is_small = committed.is_none_or(|it| it.metadata.is_empty());
                (is_small || sent.insert((&topic.name, index)))
                    .then(|| look_up(&topic.name, index, committed))
            });
            reply.topics.push(OffsetFetchResponseTopic {
                name: topic.name.clone(),
                partitions: partitions.collect(),
            });
        }
        reply
    }

    pub fn delete<T>(
        &mut self,
        request: &OffsetDeleteRequest,
        subscribed: &HashSet<TopicId>,
        cx: &mut Context<T>,
    ) -> OffsetDeleteResponse {
        let mut reply = OffsetDeleteResponse::default();
        for topic in &request.topics {
            let partitions = topic.partitions.iter().map(|partition| {
                let partition_index = partition.partition_index;
                let error_code = match topic_id(&topic.name, partition_index, cx) {
                    None => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
                    Some(id) if subscribed.contains(&id) => ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC,
                    Some(_) => {
                        self.erase(&topic.name, partition_index, cx);
                        ErrorCode::NONE
                    }
                };
                OffsetDeleteResponsePartition {
                    partition_index,
                    error_code,
                }
            });
            reply.topics.push(OffsetDeleteResponseTopic {
                name: topic.name.clone(),
                partitions: partitions.collect(),
            });
        }
        reply
    }
}

/// `None` unless the partition exists.
fn topic_id<T>(name: &str, partition: i32, cx: &Context<T>) -> Option<TopicId> {
    let topic = cx.image.topic(name)?;
    (0..topic.partition_count())
        .contains(&partition)
        .then_some(topic.id)
}

fn fetched(partition_index: i32, committed: Option<&Committed>) -> OffsetFetchResponsePartition {
    OffsetFetchResponsePartition {
        partition_index,
        committed_offset: committed.map_or(Offset::NONE, |it| it.offset),
        committed_leader_epoch: committed.map_or(LeaderEpoch::NONE, |it| it.leader_epoch),
        metadata: Some(committed.map_or_else(Str::default, |it| Str::copy_from(&it.metadata))),
        error_code: ErrorCode::NONE,
    }
}

/// Without its producer, a transaction's commit says what any other does.
pub fn as_commit(request: &TxnOffsetCommitRequest) -> OffsetCommitRequest {
    let topics = request.topics.iter().map(|topic| {
        let partitions = (topic.partitions.iter()).map(|it| OffsetCommitRequestPartition {
            partition_index: it.partition_index,
            committed_offset: it.committed_offset,
            committed_leader_epoch: it.committed_leader_epoch,
            committed_metadata: it.committed_metadata.clone(),
            ..Default::default()
        });
        OffsetCommitRequestTopic {
            name: topic.name.clone(),
            partitions: partitions.collect(),
        }
    });
    OffsetCommitRequest {
        group_id: request.group_id.clone(),
        generation_id_or_member_epoch: request.generation_id,
        member_id: request.member_id.clone(),
        group_instance_id: request.group_instance_id.clone(),
        topics: topics.collect(),
        ..Default::default()
    }
}

/// `outcome` sees each partition with its topic's name.
pub fn commit_reply<'a>(
    request: &'a OffsetCommitRequest,
    mut outcome: impl FnMut(&'a str, &'a OffsetCommitRequestPartition) -> ErrorCode,
) -> OffsetCommitResponse {
    let mut reply = OffsetCommitResponse::default();
    for topic in &request.topics {
        let partitions = (topic.partitions.iter()).map(|partition| OffsetCommitResponsePartition {
            partition_index: partition.partition_index,
            error_code: outcome(&topic.name, partition),
        });
        reply.topics.push(OffsetCommitResponseTopic {
            name: topic.name.clone(),
            partitions: partitions.collect(),
        });
    }
    reply
}

pub fn fetch_refusal(
    request: &OffsetFetchRequestGroup,
    code: ErrorCode,
    version: i16,
) -> OffsetFetchResponseGroup {
    let mut reply = OffsetFetchResponseGroup {
        group_id: request.group_id.clone(),
        ..Default::default()
    };
    // Version 1 has no error code but those of the partitions.
    if version < 2 {
        reply = Offsets::default().fetch(request, false);
        for partition in reply.topics.iter_mut().flat_map(|it| &mut it.partitions) {
            partition.error_code = code;
        }
    }
    reply.error_code = code;
    reply
}
