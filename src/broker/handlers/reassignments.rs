//! Moving partitions: Kafka's two reassignment APIs, and Ringwake's for a whole topic.

use std::collections::{BTreeMap, HashSet};

use super::admin::{require, status, submit, submit_one, timeout};
use crate::broker::cluster::Cluster;
use crate::broker::session::Session;
use crate::controller::{Change, Reason, Refusal};
use crate::metadata::{Image, Mover, PartitionState};
use crate::protocol::AclOperation::{Alter, Describe};
use crate::protocol::messages::alter_partition_reassignments::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse, ReassignablePartition,
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use crate::protocol::messages::alter_replication_factor::{
    AlterReplicationFactorRequest, AlterReplicationFactorResponse,
};
use crate::protocol::messages::list_partition_reassignments::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
    ListPartitionReassignmentsTopics, OngoingPartitionReassignment, OngoingTopicReassignment,
};
use crate::protocol::messages::unpin_topic::{UnpinTopicRequest, UnpinTopicResponse};
use crate::protocol::{PartitionId, Str};

pub async fn alter_reassignments(
    cluster: &Cluster,
    session: &Session,
    request: AlterPartitionReassignmentsRequest,
) -> AlterPartitionReassignmentsResponse {
    let may_resize = request.allow_replication_factor_change;
    let permission = require(cluster, session, Alter);
    let image = cluster.image();
    let items = request.topics.into_iter().flat_map(|topic| {
        let partitions = topic.partitions.into_iter();
        partitions.map(move |partition| (topic.name.clone(), partition))
    });
    let verdicts = submit(
        cluster,
        items.collect(),
        |(name, partition)| (name.clone(), partition.partition_index),
        |(name, partition)| {
            permission.clone()?;
            to_change(&image, name, partition, may_resize)
        },
        false,
        timeout(request.timeout_ms),
    );

    let mut topics = BTreeMap::<Str, Vec<_>>::new();
    let mut accepted = 0;
    for ((name, partition), verdict) in verdicts.await {
        accepted += usize::from(verdict.is_ok());
        let (error_code, error_message) = status(verdict);
        (topics.entry(name).or_default()).push(ReassignablePartitionResponse {
            partition_index: partition.partition_index,
            error_code,
            error_message,
        });
    }
    if accepted > 0 {
        tracing::info!(
            partitions = accepted,
            "started or cancelled moves, as asked"
        );
    }
    let topics = topics.into_iter();
    let topics = topics.map(|(name, partitions)| ReassignableTopicResponse { name, partitions });
    let (error_code, error_message) = status(permission);
    AlterPartitionReassignmentsResponse {
        allow_replication_factor_change: may_resize,
        error_code,
        error_message,
        responses: topics.collect(),
        ..Default::default()
    }
}

/// The refusals name no topic: a reply may repeat one for thousands of partitions.
fn to_change(
    image: &Image,
    name: &str,
    asked: &ReassignablePartition,
    may_resize: bool,
) -> Result<Change, Refusal> {
    let unknown = |what| Reason::UnknownTopic.because(format!("there is no such {what}"));
    let index = asked.partition_index;
    let topic = image.topic(name).ok_or_else(|| unknown("topic"))?;
    topic.partition(index).ok_or_else(|| unknown("partition"))?;
    Ok(Change::Reassign {
        id: PartitionId {
            topic: topic.id,
            index,
        },
        target: asked.replicas.clone(),
        mover: Mover::Operator,
        may_resize,
    })
}

pub async fn list_reassignments(
    cluster: &Cluster,
    session: &Session,
    request: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    let permission = require(cluster, session, Describe);
    let topics = permission.map(|()| ongoing(&cluster.image(), request.topics.as_deref()));
    let (error_code, error_message) = status(topics.as_ref().map_err(Refusal::clone));
    ListPartitionReassignmentsResponse {
        error_code,
        error_message,
        topics: topics.unwrap_or_default(),
        ..Default::default()
    }
}

/// As in Kafka, what does not exist is left out, like what does not move.
fn ongoing(
    image: &Image,
    asked: Option<&[ListPartitionReassignmentsTopics]>,
) -> Vec<OngoingTopicReassignment> {
    let asked: Option<HashSet<_>> = asked.map(|topics| {
        let named = topics.iter().flat_map(|topic| {
            (topic.partition_indexes.iter()).map(|&index| (topic.name.as_str(), index))
        });
        named.collect()
    });
    let mut topics = BTreeMap::<&str, Vec<_>>::new();
    for (id, state) in image.moves() {
        if let Some(topic) = image.topic_by_id(id.topic)
            && (asked.as_ref()).is_none_or(|asked| asked.contains(&(&*topic.name, id.index)))
        {
            let described = describe_move(id.index, state);
            topics.entry(&topic.name).or_default().extend(described);
        }
    }
    let topics = topics.into_iter().map(|(name, partitions)| {
        let name = Str::copy_from(name);
        OngoingTopicReassignment { name, partitions }
    });
    topics.collect()
}

fn describe_move(index: i32, state: &PartitionState) -> Option<OngoingPartitionReassignment> {
    let moving = state.moving.as_ref()?;
    Some(OngoingPartitionReassignment {
        partition_index: index,
        replicas: state.nodes().collect(),
        adding_replicas: moving.adding().collect(),
        removing_replicas: moving.removing().collect(),
    })
}

pub async fn alter_replication_factor(
    cluster: &Cluster,
    session: &Session,
    request: AlterReplicationFactorRequest,
) -> AlterReplicationFactorResponse {
    let (topic, replicas) = (request.topic, request.replication_factor);
    let change = require(cluster, session, Alter).map(|()| Change::SetReplicationFactor {
        topic: topic.to_string(),
        replicas,
    });
    let verdict = submit_one(cluster, change, timeout(request.timeout_ms)).await;
    if verdict.is_ok() {
        tracing::info!("topic {topic} is to have {replicas} replicas of each partition");
    }
    let (error_code, error_message) = status(verdict);
    AlterReplicationFactorResponse {
        error_code,
        error_message,
        ..Default::default()
    }
}

pub async fn unpin_topic(
    cluster: &Cluster,
    session: &Session,
    request: UnpinTopicRequest,
) -> UnpinTopicResponse {
    let change = require(cluster, session, Alter).map(|()| Change::Unpin {
        topic: request.topic.to_string(),
    });
    let verdict = submit_one(cluster, change, timeout(request.timeout_ms)).await;
    let (error_code, error_message) = status(verdict);
    UnpinTopicResponse {
        error_code,
        error_message,
        ..Default::default()
    }
}
