//! What there is: brokers, topics and partitions.

use std::collections::BTreeMap;

use axum::response::Response;
use serde::Serialize;
use serde_json::json;

use super::body::json;
use super::call::{Call, Segments};
use super::fault::Fault;
use crate::client::{ConfigResource, OffsetQuery, PartitionDescription};

#[derive(Serialize)]
struct Topic {
    name: String,
    configs: BTreeMap<String, Option<String>>,
    partitions: Vec<Partition>,
}

#[derive(Serialize)]
struct Partition {
    partition: i32,
    /// -1 if it has none.
    leader: i32,
    replicas: Vec<Replica>,
}

#[derive(Serialize)]
struct Replica {
    broker: i32,
    leader: bool,
    in_sync: bool,
}

impl From<&PartitionDescription> for Partition {
    fn from(described: &PartitionDescription) -> Self {
        let replicas = described.replicas.iter().map(|&broker| Replica {
            broker,
            leader: described.leader == Some(broker),
            in_sync: described.in_sync_replicas.contains(&broker),
        });
        Self {
            partition: described.partition,
            leader: described.leader.unwrap_or(-1),
            replicas: replicas.collect(),
        }
    }
}

pub async fn brokers(call: Call) -> Result<Response, Fault> {
    let cluster = call.client.admin().describe_cluster().await?;
    let ids: Vec<_> = cluster.brokers.iter().map(|broker| broker.id).collect();
    Ok(json(&json!({ "brokers": ids })))
}

pub async fn list(call: Call) -> Result<Response, Fault> {
    let topics = call.client.admin().list_topics().await?;
    let ordinary = topics.iter().filter(|topic| !topic.is_internal);
    Ok(json(&ordinary.map(|it| &it.name).collect::<Vec<_>>()))
}

pub async fn describe(call: Call, Segments(name): Segments<String>) -> Result<Response, Fault> {
    let partitions = partitions_of(&call, &name).await?;
    let admin = call.client.admin();
    let configs = admin.describe_configs(ConfigResource::Topic(&name)).await?;
    Ok(json(&Topic {
        name,
        configs: configs.into_iter().map(|it| (it.name, it.value)).collect(),
        partitions,
    }))
}

pub async fn partitions(call: Call, Segments(topic): Segments<String>) -> Result<Response, Fault> {
    Ok(json(&partitions_of(&call, &topic).await?))
}

pub async fn partition(
    call: Call,
    Segments((topic, index)): Segments<(String, i32)>,
) -> Result<Response, Fault> {
    let partitions = partitions_of(&call, &topic).await?;
    let found = partitions.iter().find(|it| it.partition == index);
    (found.map(json)).ok_or_else(|| Fault::no_partition(&topic, index, partitions.len()))
}

pub async fn offsets(
    call: Call,
    Segments((topic, index)): Segments<(String, i32)>,
) -> Result<Response, Fault> {
    let admin = call.client.admin();
    let start = (admin.list_offsets(&topic, [index], OffsetQuery::Earliest)).await?;
    let end = (admin.list_offsets(&topic, [index], OffsetQuery::Latest)).await?;
    let offsets = json!({ "beginning_offset": start[0].offset, "end_offset": end[0].offset });
    Ok(json(&offsets))
}

async fn partitions_of(call: &Call, topic: &str) -> Result<Vec<Partition>, Fault> {
    let described = call.client.admin().describe_topic(topic).await?;
    Ok(described.partitions.iter().map(Partition::from).collect())
}
