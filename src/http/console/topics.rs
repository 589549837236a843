//! Topics, their partitions and their settings.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::gaps::Gaps;
use super::offsets::extents;
use super::page::{Page, gather, matches};
use super::reply::{Outcome, Parameters, answer, refusal};
use crate::client::{
    Admin, ConfigResource, ConfigSource, OffsetQuery, PartitionDescription, TopicDescription,
};
use crate::http::caller::Caller;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TopicList {
    search: String,
    show: Option<Show>,
    sort: Sort,
    page: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OneTopic {
    topic: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PartitionList {
    topic: String,
    #[serde(default)]
    search: String,
    show: Option<Show>,
    page: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Show {
    All,
    Unhealthy,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Sort {
    #[default]
    Name,
    Size,
    Partitions,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Health {
    Healthy,
    UnderReplicated,
    Offline,
}

impl Health {
    fn of(partition: &PartitionDescription) -> Self {
        match partition.leader {
            None => Self::Offline,
            _ if partition.is_under_replicated() => Self::UnderReplicated,
            _ => Self::Healthy,
        }
    }

    fn is_poor(partition: &PartitionDescription) -> bool {
        Self::of(partition) != Self::Healthy
    }
}

/// The bytes of each partition's largest replica, by topic.
#[derive(Default)]
struct Sizes(HashMap<String, BTreeMap<i32, u64>>);

impl Sizes {
    /// Most users may not know them, and their pages need not keep saying so.
    async fn load(caller: &Caller, gaps: &Gaps) -> Self {
        let mut sizes = Self::default();
        if !caller.may_describe_cluster().await {
            return sizes;
        }
        let admin = caller.client().admin();
        let directories = gaps.allow("sizes", admin.describe_log_dirs()).await;
        for replica in directories.into_iter().flatten().flat_map(|it| it.replicas) {
            let topic = sizes.0.entry(replica.topic).or_default();
            let largest = topic.entry(replica.partition).or_default();
            *largest = replica.bytes.max(*largest);
        }
        sizes
    }

    fn of_topic(&self, topic: &str) -> Option<u64> {
        Some(self.0.get(topic)?.values().sum())
    }

    fn of_partition(&self, topic: &str, partition: i32) -> Option<u64> {
        self.0.get(topic)?.get(&partition).copied()
    }
}

pub async fn list(caller: Caller, Parameters(asked): Parameters<TopicList>) -> Outcome {
    let (admin, gaps) = (caller.client().admin(), Gaps::new());
    let work = async {
        let (topics, sizes) = tokio::join!(admin.list_topics(), Sizes::load(&caller, &gaps));
        let mut topics = topics.map_err(refusal)?;
        topics.retain(|topic| matches(&topic.name, &asked.search));
        topics.retain(|topic| match asked.show {
            None => !topic.is_internal,
            Some(Show::All) => true,
            Some(Show::Unhealthy) => topic.partitions.iter().any(Health::is_poor),
        });
        match asked.sort {
            Sort::Name => {}
            Sort::Size => topics.sort_by_cached_key(|topic| Reverse(sizes.of_topic(&topic.name))),
            Sort::Partitions => topics.sort_by_key(|topic| Reverse(topic.partitions.len())),
        }
        let page = Page::of(topics, asked.page);
        let rows = page
            .items
            .iter()
            .map(|topic| summarise(&admin, topic, &sizes, &gaps));
        let rows = gather(rows.collect()).await;
        Ok(json!({ "topics": page.with(rows) }))
    };
    answer(&gaps, work).await
}

pub async fn describe(caller: Caller, Parameters(asked): Parameters<OneTopic>) -> Outcome {
    let (admin, gaps) = (caller.client().admin(), Gaps::new());
    let work = async {
        let topic = admin.describe_topic(&asked.topic).await.map_err(refusal)?;
        let sizes = Sizes::load(&caller, &gaps).await;
        Ok(json!({ "topic": summarise(&admin, &topic, &sizes, &gaps).await }))
    };
    answer(&gaps, work).await
}

async fn summarise(admin: &Admin, topic: &TopicDescription, sizes: &Sizes, gaps: &Gaps) -> Value {
    let TopicDescription {
        name, partitions, ..
    } = topic;
    let extents = extents(admin, name, partitions, OffsetQuery::Latest);
    let extents = gaps.allow("the number of records", extents).await;
    let records = (extents.filter(|extents| extents.len() == partitions.len()))
        .map(|extents| extents.values().map(|it| it.end - it.start).sum::<i64>());
    let count = |health| {
        partitions
            .iter()
            .filter(|it| Health::of(it) == health)
            .count()
    };
    json!({
        "name": name,
        "internal": topic.is_internal,
        "partitions": partitions.len(),
        // A partition has more while it moves.
        "replication_factor": partitions.iter().map(|it| it.replicas.len()).min(),
        "offline_partitions": count(Health::Offline),
        "under_replicated_partitions": count(Health::UnderReplicated),
        "records": records,
        "bytes": sizes.of_topic(name),
    })
}

pub async fn partitions(caller: Caller, Parameters(asked): Parameters<PartitionList>) -> Outcome {
    let (admin, gaps, topic) = (caller.client().admin(), Gaps::new(), &asked.topic);
    let work = async {
        let mut partitions = admin
            .describe_topic(topic)
            .await
            .map_err(refusal)?
            .partitions;
        partitions.retain(|it| it.partition.to_string().starts_with(asked.search.trim()));
        partitions.retain(|it| asked.show != Some(Show::Unhealthy) || Health::is_poor(it));
        let page = Page::of(partitions, asked.page);
        let (extents, sizes) = tokio::join!(
            gaps.allow(
                "offsets",
                extents(&admin, topic, &page.items, OffsetQuery::Latest)
            ),
            Sizes::load(&caller, &gaps),
        );
        let extents = extents.unwrap_or_default();
        let rows = page.items.iter().map(|it| {
            let extent = extents.get(&it.partition);
            json!({
                "partition": it.partition,
                "health": Health::of(it),
                "leader": it.leader,
                "replicas": it.replicas,
                "in_sync": it.in_sync_replicas,
                "start": extent.map(|extent| extent.start),
                "end": extent.map(|extent| extent.end),
                "bytes": sizes.of_partition(topic, it.partition),
            })
        });
        Ok(json!({ "partitions": page.with(rows) }))
    };
    answer(&gaps, work).await
}

pub async fn settings(caller: Caller, Parameters(asked): Parameters<OneTopic>) -> Outcome {
    let admin = caller.client().admin();
    let work = async {
        let entries = admin.describe_configs(ConfigResource::Topic(&asked.topic));
        let settings = entries.await.map_err(refusal)?.into_iter().map(|entry| {
            let source = match entry.source {
                ConfigSource::Topic => "topic",
                ConfigSource::Broker => "node",
                ConfigSource::Cluster => "cluster",
                ConfigSource::Startup => "start-up",
                ConfigSource::Default => "default",
                ConfigSource::Unknown => "unknown",
            };
            json!({ "name": entry.name, "value": entry.value, "source": source })
        });
        Ok(json!({ "settings": Value::from_iter(settings) }))
    };
    answer(&Gaps::new(), work).await
}
