//! Writing and reading a group's committed offsets, for the consumer and the admin client alike.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{GroupMetadata, Mark, TopicPartition, by_topic};
use crate::client::cluster::Coordinator;
use crate::client::limits::{check_range, check_string, check_topic_name};
use crate::client::{Error, Result};
use crate::protocol::messages::offset_commit::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
    OffsetCommitResponse, OffsetCommitResponseTopic,
};
use crate::protocol::messages::offset_fetch::{
    OffsetFetchRequest, OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchResponse,
};
use crate::protocol::{ErrorCode, LeaderEpoch, Offset, Str};

/// Where a group resumes in one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupOffset {
    /// The partition.
    pub partition: TopicPartition,
    /// That of the next record to read.
    pub offset: i64,
    /// The leader epoch of the record before it, by which a truncated log is noticed.
    pub leader_epoch: Option<i32>,
    /// The application's own note.
    pub metadata: String,
}

impl GroupOffset {
    /// An offset with no leader epoch and no metadata.
    pub fn new(topic: &str, partition: i32, offset: i64) -> Self {
        let mark = Mark::at(Offset(offset));
        Self::marking(TopicPartition::new(topic, partition), mark)
    }

    pub(in crate::client) fn marking(partition: TopicPartition, mark: Mark) -> Self {
        Self {
            partition,
            offset: mark.offset.0,
            leader_epoch: Some(mark.epoch.0).filter(|epoch| *epoch >= 0),
            metadata: String::new(),
        }
    }

    pub(in crate::client) fn check(&self) -> Result<()> {
        check_range("the offset", self.offset, 0..=i64::MAX)?;
        check_string("the metadata", &self.metadata)?;
        check_topic_name(self.partition.topic())
    }

    pub(in crate::client) fn mark(&self) -> Mark {
        Mark {
            offset: Offset(self.offset),
            epoch: self.leader_epoch.map_or(LeaderEpoch::NONE, LeaderEpoch),
        }
    }
}

/// One attempt. After an error, some of the offsets may have been stored.
pub async fn commit_offsets(
    coordinator: &Coordinator,
    member: &GroupMetadata,
    offsets: &[GroupOffset],
) -> Result<()> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for offset in offsets {
        offset.check()?;
        let partitions = topics.entry(offset.partition.topic()).or_default();
        partitions.push(OffsetCommitRequestPartition {
            partition_index: offset.partition.index,
            committed_offset: offset.mark().offset,
            committed_leader_epoch: offset.mark().epoch,
            committed_metadata: Some(Str::copy_from(&offset.metadata)),
            ..Default::default()
        });
    }
    if topics.is_empty() {
        return Ok(());
    }
    let topics = topics.into_iter().map(|(name, partitions)| {
        let name = Str::copy_from(name);
        OffsetCommitRequestTopic { name, partitions }
    });
    let request = OffsetCommitRequest {
        group_id: coordinator.key.clone(),
        generation_id_or_member_epoch: member.generation,
        member_id: Str::copy_from(&member.member_id),
        group_instance_id: member.instance_id.as_deref().map(Str::copy_from),
        topics: topics.collect(),
        ..Default::default()
    };
    let read = |response: OffsetCommitResponse| check_committed(&response.topics, member);
    (coordinator.ask_once(Duration::ZERO, |_| request, read)).await
}

pub fn check_committed(topics: &[OffsetCommitResponseTopic], member: &GroupMetadata) -> Result<()> {
    for topic in topics {
        for partition in &topic.partitions {
            let code = partition.error_code;
            if member.member_id.is_empty() && code == ErrorCode::UNKNOWN_MEMBER_ID {
                let why = "the group has members, and only they may commit";
                return Err(Error::from_code(ErrorCode::NON_EMPTY_GROUP, Some(why)));
            }
            Error::check(code, None)
                .map_err(|error| error.in_partition(&topic.name, partition.partition_index))?;
        }
    }
    Ok(())
}

/// The commits of these partitions, or of all, in order. With `require_stable` it waits out
/// transactions that have offsets there.
pub async fn fetch_offsets(
    coordinator: &Coordinator,
    partitions: Option<&[TopicPartition]>,
    require_stable: bool,
) -> Result<Vec<GroupOffset>> {
    for partition in partitions.unwrap_or_default() {
        check_topic_name(partition.topic())?;
    }
    let topics = partitions.map(|partitions| {
        let topics = by_topic(partitions).into_iter();
        let topics = topics.map(|(name, partition_indexes)| OffsetFetchRequestTopic {
            name: Str::copy_from(name),
            partition_indexes,
        });
        topics.collect::<Vec<_>>()
    });
    let request = OffsetFetchRequest {
        group_id: coordinator.key.clone(),
        topics: topics.clone(),
        groups: vec![OffsetFetchRequestGroup {
            group_id: coordinator.key.clone(),
            topics,
            ..Default::default()
        }],
        require_stable,
    };
    let fetched = coordinator.ask(&request, read_offsets).await;
    fetched.map_err(|error| error.in_group(&coordinator.key))
}

fn read_offsets(response: OffsetFetchResponse) -> Result<Vec<GroupOffset>> {
    let (code, topics) = match response.groups.into_iter().next() {
        Some(group) => (group.error_code, group.topics),
        None => (response.error_code, response.topics),
    };
    Error::check(code, None)?;
    let mut offsets = Vec::new();
    for topic in topics {
        for answer in topic.partitions {
            let index = answer.partition_index;
            Error::check(answer.error_code, None)
                .map_err(|error| error.in_partition(&topic.name, index))?;
            let mark = Mark {
                offset: answer.committed_offset,
                epoch: answer.committed_leader_epoch,
            };
            if mark.offset >= Offset::ZERO {
                offsets.push(GroupOffset {
                    metadata: answer.metadata.as_deref().unwrap_or_default().into(),
                    ..GroupOffset::marking(TopicPartition::new(&*topic.name, index), mark)
                });
            }
        }
    }
    offsets.sort_by(|one, other| one.partition.cmp(&other.partition));
    Ok(offsets)
}
