//! A group's committed offsets, and how far behind they are.

use std::collections::BTreeMap;

use super::{Admin, OffsetQuery, list_offsets_at};
use crate::client::cluster::IfOffline;
use crate::client::group::{by_topic, commit_offsets, fetch_offsets};
use crate::client::limits::check_topic_name;
use crate::client::{Error, ErrorKind, GroupMetadata, GroupOffset, Result, TopicPartition};
use crate::protocol::Str;
use crate::protocol::messages::offset_delete::{
    OffsetDeleteRequest, OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
    OffsetDeleteResponse,
};

/// How far a group is behind in one partition. Only a leader knows where that ends, so `end`, `lag`
/// and `stable_lag` are `None` while it has none.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionLag {
    /// The partition.
    pub partition: TopicPartition,
    /// The group's commit, if it has one.
    pub committed: Option<i64>,
    /// The offset after the last that consumers can read.
    pub end: Option<i64>,
    /// The offsets from the commit to the end, not counting any before the partition's start.
    /// Without a commit, it is all that the partition holds.
    pub lag: Option<i64>,
    /// The part of that which a `read_committed` consumer can reach, short of any open transaction.
    pub stable_lag: Option<i64>,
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

    /// The lag of every partition in which the group has a commit or a member, in order. One that
    /// has no leader is not waited for, and is listed with no lag.
    pub async fn group_lag(&self, group: &str) -> Result<Vec<PartitionLag>> {
        let mut known = BTreeMap::<_, (Option<i64>, Option<String>)>::new();
        for member in self.describe_group(group).await?.members {
            for partition in member.assignment {
                known.entry(partition).or_default().1 = Some(member.id.clone());
            }
        }
        for commit in self.list_group_offsets(group).await? {
            known.entry(commit.partition).or_default().0 = Some(commit.offset);
        }

        let mut lags = Vec::new();
        for (topic, indexes) in by_topic(known.keys()) {
            let extents = match self.extents(topic, &indexes).await {
                // Its offsets are about to follow it.
                Err(error) if error.kind() == ErrorKind::UnknownTopic => continue,
                extents => extents?,
            };
            for (partition, extent) in TopicPartition::each(topic, indexes).zip(extents) {
                let (committed, member_id) = known[&partition].clone();
                lags.push(PartitionLag {
                    partition,
                    committed,
                    end: extent.map(|it| it.end),
                    lag: extent.map(|it| it.lag(committed, it.end)),
                    stable_lag: extent.map(|it| it.lag(committed, it.stable_end)),
                    member_id,
                });
            }
        }
        Ok(lags)
    }

    /// In the order given, with `None` for a partition that has no leader.
    async fn extents(&self, topic: &str, partitions: &[i32]) -> Result<Vec<Option<Extent>>> {
        let cluster = &*self.cluster;
        let list = |at| {
            let ask = move |address, led| list_offsets_at(cluster, address, topic, led, at);
            cluster.gather_answers(topic, partitions, IfOffline::Skip, ask)
        };
        let (starts, stable_ends, ends) = tokio::try_join!(
            list(OffsetQuery::Earliest),
            list(OffsetQuery::LastStable),
            list(OffsetQuery::Latest),
        )?;
        let extent = |place: usize| {
            let end = ends[place]?.offset?;
            Some(Extent {
                start: starts[place]?.offset?,
                stable_end: stable_ends[place]?.offset?.min(end),
                end,
            })
        };
        Ok((0..partitions.len()).map(extent).collect())
    }
}

/// The offsets that a partition holds.
#[derive(Clone, Copy)]
struct Extent {
    start: i64,
    stable_end: i64,
    end: i64,
}

impl Extent {
    fn lag(self, committed: Option<i64>, up_to: i64) -> i64 {
        let next = committed.unwrap_or(self.start).max(self.start);
        (up_to - next).max(0)
    }
}
