//! Where groups stand in their partitions.
//!
//! Unlike [`Admin::group_lag`], this gives what it can while a topic is hidden or a request fails,
//! and asks about a topic once however many groups read it.

use std::collections::{BTreeMap, BTreeSet};

use super::gaps::Gaps;
use super::offsets::{Extents, extents};
use super::page::gather;
use crate::client::{
    self, Admin, ErrorKind, GroupDescription, GroupOffset, OffsetQuery, TopicPartition,
};

pub struct Standing {
    pub description: Option<GroupDescription>,
    /// Those with a commit or a member.
    pub partitions: BTreeMap<TopicPartition, Progress>,
    has_commits_loaded: bool,
}

#[derive(Default)]
pub struct Progress {
    /// An index into the description's members.
    pub member: Option<usize>,
    pub committed: Option<i64>,
    pub end: Option<i64>,
    pub lag: Option<i64>,
}

impl Standing {
    /// It has no lag until it is [measured](measure).
    pub fn new(description: Option<GroupDescription>, commits: Option<Vec<GroupOffset>>) -> Self {
        let mut partitions = BTreeMap::<_, Progress>::new();
        for (index, member) in description.iter().flat_map(|it| &it.members).enumerate() {
            for partition in &member.assignment {
                partitions.entry(partition.clone()).or_default().member = Some(index);
            }
        }
        let has_commits_loaded = commits.is_some();
        for commit in commits.into_iter().flatten() {
            partitions.entry(commit.partition).or_default().committed = Some(commit.offset);
        }
        Self {
            description,
            partitions,
            has_commits_loaded,
        }
    }

    pub async fn load(admin: &Admin, group: &str, gaps: &Gaps) -> Self {
        let description = gaps
            .allow("the members of some groups", admin.describe_group(group))
            .await;
        let commits = gaps
            .allow(
                "the offsets of some groups",
                admin.list_group_offsets(group),
            )
            .await;
        Self::new(description, commits)
    }

    pub fn topics(&self) -> BTreeSet<&str> {
        self.partitions.keys().map(TopicPartition::topic).collect()
    }

    pub fn member_count(&self) -> Option<usize> {
        self.description.as_ref().map(|it| it.members.len())
    }

    /// Unknown if that of any partition is.
    pub fn lag(&self) -> Option<i64> {
        let lag: Option<i64> = self.partitions.values().map(|it| it.lag).sum();
        lag.filter(|_| self.has_commits_loaded)
    }

    fn apply(&mut self, topics: &BTreeMap<String, Extents>) {
        self.partitions.retain(|partition, progress| {
            let Some(extents) = topics.get(partition.topic()) else {
                return false;
            };
            if let Some(extent) = extents.get(&partition.partition()) {
                let next = progress.committed.unwrap_or(extent.start);
                let lag = extent.end - next.clamp(extent.start, extent.end);
                progress.end = Some(extent.end);
                progress.lag = self.has_commits_loaded.then_some(lag);
            }
            true
        });
    }
}

/// Works out every lag, and drops the partitions of topics that are deleted or hidden.
pub async fn measure(admin: &Admin, standings: &mut [Standing], gaps: &Gaps) {
    let names: BTreeSet<_> = standings.iter().flat_map(Standing::topics).collect();
    let asking = names.into_iter().map(|name| async move {
        let found = gaps
            .allow("the lag in some topics", visible_extents(admin, name))
            .await;
        Some((name.to_owned(), found.unwrap_or(Some(Extents::new()))?))
    });
    let asking: Vec<_> = asking.collect();
    let topics = gather(asking).await.into_iter().flatten().collect();
    for standing in standings {
        standing.apply(&topics);
    }
}

async fn visible_extents(admin: &Admin, topic: &str) -> client::Result<Option<Extents>> {
    let invisible = [ErrorKind::UnknownTopic, ErrorKind::NotAuthorized];
    let partitions = match admin.describe_topic(topic).await {
        Err(error) if invisible.contains(&error.kind()) => return Ok(None),
        described => described?.partitions,
    };
    extents(admin, topic, &partitions, OffsetQuery::Latest)
        .await
        .map(Some)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn standing(commits: &[(&str, i32, i64)]) -> Standing {
        let commits =
            (commits.iter()).map(|&(topic, partition, at)| GroupOffset::new(topic, partition, at));
        let mut standing = Standing::new(None, Some(commits.collect()));
        standing.apply(&[("orders".into(), [(0, 10..30)].into())].into());
        standing
    }

    #[test]
    fn lag_counts_only_offsets_that_the_partition_holds() {
        let lags = [3, 25, 99].map(|at| standing(&[("orders", 0, at)]).lag());
        assert_eq!(lags, [Some(20), Some(5), Some(0)]);
    }

    #[test]
    fn an_offline_partition_leaves_the_total_unknown_and_a_hidden_topic_is_left_out() {
        assert_eq!(standing(&[("orders", 0, 25), ("orders", 1, 0)]).lag(), None);
        let partly_hidden = standing(&[("orders", 0, 25), ("secrets", 0, 0)]);
        assert_eq!(
            (partly_hidden.lag(), partly_hidden.topics()),
            (Some(5), ["orders"].into())
        );
    }
}
