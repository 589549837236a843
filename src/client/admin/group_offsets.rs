//! A group's committed offsets, and how far behind they are.

use std::collections::BTreeMap;

use super::{Admin, OffsetQuery, list_offsets};
use crate::client::group::{by_topic, commit_offsets, fetch_offsets};
use crate::client::limits::check_topic_name;
use crate::client::{Error, ErrorKind, GroupMetadata, GroupOffset, Result, TopicPartition};
use crate::protocol::Str;
use crate::protocol::messages::offset_delete::{
    OffsetDeleteRequest, OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
    OffsetDeleteResponse,
};

/// How far a group is behind in one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionLag {
    /// The partition.
    pub partition: TopicPartition,
    /// The group's commit, if it has one.
    pub committed: Option<i64>,
    /// The offset after the last that consumers can read.
    pub end: i64,
    /// The offsets from the commit to the end, not counting any before the partition's start.
    /// Without a commit, it is all that the partition holds.
    pub lag: i64,
    /// The part of that which a `read_committed` consumer can reach, short of any open transaction.
    pub stable_lag: i64,
    /// The id of the member that has the partition.
    pub member_id: Option<String>,
}

impl Admin {
    /// Every offset that a group has committed, in order. An unknown group has none. Offsets in
    /// open transactions are neither shown nor waited for.
    pub async fn list_group_offsets(&self, group: &str) -> Result<Vec<GroupOffset>> {
        fetch_offsets(&self.coordinator(group)?, None, false).await
    }

    /// Sets offsets of a group that has no members, and creates the group if need be. After an
    /// error, some may have been set.
    pub async fn alter_group_offsets(&self, group: &str, offsets: &[GroupOffset]) -> Result<()> {
        let (coordinator, outsider) = (self.coordinator(group)?, GroupMetadata::outsider(group));
        let attempt = || commit_offsets(&coordinator, &outsider, offsets);
        let outcome = self.cluster.attempts().repeat(attempt).await;
        outcome.map_err(|error| error.in_group(group))
    }

    /// Removes a group's offsets in these partitions of a topic that no member subscribes to.
    pub async fn delete_group_offsets(
        &self,
        group: &str,
        topic: &str,
        partitions: impl IntoIterator<Item = i32>,
    ) -> Result<()> {
        check_topic_name(topic)?;
        let coordinator = self.coordinator(group)?;
        let partitions = (partitions.into_iter())
            .map(|partition_index| OffsetDeleteRequestPartition { partition_index });
        let request = OffsetDeleteRequest {
            group_id: coordinator.key.clone(),
            topics: vec![OffsetDeleteRequestTopic {
                name: Str::copy_from(topic),
                partitions: partitions.collect(),
            }],
        };
        let read = |response: OffsetDeleteResponse| {
            Error::check(response.error_code, None)?;
            let mut results = response.topics.iter().flat_map(|it| &it.partitions);
            results.try_for_each(|result| {
                Error::check(result.error_code, None)
                    .map_err(|error| error.in_partition(topic, result.partition_index))
            })
        };
        let outcome = coordinator.ask(&request, read).await;
        outcome.map_err(|error| error.in_group(group))
    }

    /// The lag of every partition in which the group has a commit or a member, in order.
    pub async fn group_lag(&self, group: &str) -> Result<Vec<PartitionLag>> {
        self.group_lag_where(group, |_| true).await
    }

    /// [`group_lag`](Self::group_lag) for the partitions that `is_wanted` accepts. One that has no
    /// leader fails the call, so this is how to see the others meanwhile.
    pub async fn group_lag_where(
        &self,
        group: &str,
        mut is_wanted: impl FnMut(&TopicPartition) -> bool,
    ) -> Result<Vec<PartitionLag>> {
        let mut known = BTreeMap::<_, (Option<i64>, Option<String>)>::new();
        for member in self.describe_group(group).await?.members {
            for partition in member.assignment {
                known.entry(partition).or_default().1 = Some(member.id.clone());
            }
        }
        for commit in self.list_group_offsets(group).await? {
            known.entry(commit.partition).or_default().0 = Some(commit.offset);
        }
        known.retain(|partition, _| is_wanted(partition));
        let mut lags = Vec::new();
        for (topic, indexes) in by_topic(known.keys()) {
            let list = |at| list_offsets(&self.cluster, topic, &indexes, at);
            let queries = [
                OffsetQuery::Earliest,
                OffsetQuery::LastStable,
                OffsetQuery::Latest,
            ];
            let [starts, stable_ends, ends] = queries.map(list);
            let (starts, stable_ends, ends) = match tokio::try_join!(starts, stable_ends, ends) {
                // Its offsets are about to follow it.
                Err(error) if error.kind() == ErrorKind::UnknownTopic => continue,
                listed => listed?,
            };
            for ((start, stable_end), end) in starts.iter().zip(stable_ends).zip(ends) {
                let partition = TopicPartition::new(topic, end.partition);
                let (committed, member_id) = known.get(&partition).cloned().unwrap_or_default();
                let (start, end) = start.offset.zip(end.offset).ok_or_else(Error::left_out)?;
                let stable_end = stable_end.offset.ok_or_else(Error::left_out)?.min(end);
                let lag_to = |end: i64| (end - committed.unwrap_or(start).max(start)).max(0);
                lags.push(PartitionLag {
                    partition,
                    committed,
                    end,
                    lag: lag_to(end),
                    stable_lag: lag_to(stable_end),
                    member_id,
                });
            }
        }
        Ok(lags)
    }
}
