//! Creating, growing, deleting and describing topics.

use std::time::Duration;

use super::{Admin, node_ids, only};
use crate::client::cluster::Leader;
use crate::client::limits::{check_range, check_string, check_topic_name};
use crate::client::{Error, ErrorKind, Result};
use crate::protocol::messages::create_partitions::{
    CreatePartitionsRequest, CreatePartitionsTopic,
};
use crate::protocol::messages::create_topics::{
    CreatableTopic, CreatableTopicConfig, CreateTopicsRequest,
};
use crate::protocol::messages::delete_topics::{DeleteTopicState, DeleteTopicsRequest};
use crate::protocol::messages::metadata::MetadataResponseTopic;
use crate::protocol::{Str, TopicId};

/// A topic to create. What is not set is left to the broker's defaults.
#[derive(Clone, Debug)]
#[must_use]
pub struct NewTopic {
    name: String,
    partitions: Option<i32>,
    replication_factor: Option<i16>,
    configs: Vec<(String, String)>,
}

impl NewTopic {
    /// A topic of this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            partitions: None,
            replication_factor: None,
            configs: Vec::new(),
        }
    }

    /// Sets the number of partitions.
    pub fn partitions(mut self, count: i32) -> Self {
        self.partitions = Some(count);
        self
    }

    /// Sets the number of copies of each partition.
    pub fn replication_factor(mut self, replicas: i16) -> Self {
        self.replication_factor = Some(replicas);
        self
    }

    /// Gives the topic a setting of its own, such as `segment.bytes`.
    pub fn config(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.configs.push((name.into(), value.into()));
        self
    }

    fn has_shape_of(&self, topic: &TopicDescription) -> bool {
        let replicas = topic.partitions.first().map(|first| first.replicas.len());
        (self.partitions).is_none_or(|count| count as usize == topic.partitions.len())
            && (self.replication_factor).is_none_or(|count| Some(count as usize) == replicas)
    }
}

/// A topic and where its partitions are.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TopicDescription {
    /// Its name.
    pub name: String,
    /// Tells it from an earlier topic of that name. Brokers older than Kafka 2.8 give none.
    pub id: Option<[u8; 16]>,
    /// Whether the cluster keeps it for its own use.
    pub is_internal: bool,
    /// In order.
    pub partitions: Vec<PartitionDescription>,
}

/// Which brokers hold a partition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionDescription {
    /// Its number within the topic.
    pub partition: i32,
    /// The broker that serves it, if any does.
    pub leader: Option<i32>,
    /// Rises with each election.
    pub leader_epoch: Option<i32>,
    /// The brokers that have a copy, the preferred leader first.
    pub replicas: Vec<i32>,
    /// Those that are keeping up with the leader, and the leader.
    pub in_sync_replicas: Vec<i32>,
}

impl PartitionDescription {
    /// Whether it has a leader, and a replica that is out of sync.
    ///
    /// A topic's description does not tell which replicas a move is still filling, so those count
    /// too. They do not in [`Admin::cluster_status`].
    pub fn is_under_replicated(&self) -> bool {
        self.leader.is_some() && self.in_sync_replicas.len() < self.replicas.len()
    }
}

impl Admin {
    /// Creates a topic, and returns once each of its partitions has a leader.
    pub async fn create_topic(&self, topic: NewTopic) -> Result<()> {
        check_topic_name(&topic.name)?;
        check_range("partitions", topic.partitions.unwrap_or(1), 1..=i32::MAX)?;
        check_range(
            "replication_factor",
            topic.replication_factor.unwrap_or(1),
            1..=i16::MAX,
        )?;
        let mut configs = Vec::new();
        for (name, value) in &topic.configs {
            check_string("a setting's name", name)?;
            check_string("a setting's value", value)?;
            let (name, value) = (Str::copy_from(name), Some(Str::copy_from(value)));
            configs.push(CreatableTopicConfig { name, value });
        }
        let request = CreateTopicsRequest {
            topics: vec![CreatableTopic {
                name: Str::copy_from(&topic.name),
                num_partitions: topic.partitions.unwrap_or(-1),
                replication_factor: topic.replication_factor.unwrap_or(-1),
                assignments: Vec::new(),
                configs,
            }],
            timeout_ms: self.timeout_ms(),
            validate_only: false,
        };
        let existed = self.look_up(&topic.name).await?.is_some();
        let created = self.ask_for_change(self.cluster.attempts(), None, &request, |response| {
            let result = only(response.topics)?;
            Error::check(result.error_code, result.error_message.as_deref())?;
            Ok(result.topic_id)
        });
        let refusal = match created.await {
            Ok(id) => return self.await_leaders(&topic.name, id, 1).await,
            Err(refusal) => refusal,
        };
        if !existed && refusal.may_be_echo(ErrorKind::TopicExists) {
            self.await_leaders(&topic.name, TopicId::NONE, 1).await?;
            if topic.has_shape_of(&self.describe_topic(&topic.name).await?) {
                return Ok(());
            }
        }
        Err(refusal.error.in_topic(&topic.name))
    }

    /// Adds partitions until the topic has `partition_count`, and returns once all have a leader.
    ///
    /// Keys then map to other partitions than before.
    pub async fn grow_topic(&self, topic: &str, partition_count: i32) -> Result<()> {
        check_topic_name(topic)?;
        let request = CreatePartitionsRequest {
            topics: vec![CreatePartitionsTopic {
                name: Str::copy_from(topic),
                count: partition_count,
                assignments: None,
            }],
            timeout_ms: self.timeout_ms(),
            validate_only: false,
        };
        let wanted = partition_count as usize;
        let was_smaller = (self.look_up(topic).await?).is_some_and(|count| count < wanted);
        let attempts = self.cluster.attempts().with_grace(Duration::ZERO);
        let grown = self.ask_for_change(attempts, None, &request, |response| {
            let result = only(response.results)?;
            Error::check(result.error_code, result.error_message.as_deref())
        });
        if let Err(refusal) = grown.await {
            let is_ours = was_smaller
                && refusal.may_be_echo(ErrorKind::InvalidArgument)
                && self.look_up(topic).await? == Some(wanted);
            if !is_ours {
                return Err(refusal.error.in_topic(topic));
            }
        }
        self.await_leaders(topic, TopicId::NONE, wanted).await
    }

    /// Deletes a topic and all its records.
    pub async fn delete_topic(&self, topic: &str) -> Result<()> {
        check_topic_name(topic)?;
        let request = DeleteTopicsRequest {
            topics: vec![DeleteTopicState {
                name: Some(Str::copy_from(topic)),
                topic_id: TopicId::NONE,
            }],
            topic_names: vec![Str::copy_from(topic)],
            timeout_ms: self.timeout_ms(),
        };
        let existed = self.look_up(topic).await?.is_some();
        let attempts = self.cluster.attempts().with_grace(Duration::ZERO);
        let deleted = self.ask_for_change(attempts, None, &request, |response| {
            let result = only(response.responses)?;
            Error::check(result.error_code, result.error_message.as_deref())
        });
        if let Err(refusal) = deleted.await
            && !(existed && refusal.may_be_echo(ErrorKind::UnknownTopic))
        {
            return Err(refusal.error.in_topic(topic));
        }
        self.cluster.learn(|view| view.forget(topic));
        Ok(())
    }

    /// Every topic, in order of name.
    pub async fn list_topics(&self) -> Result<Vec<TopicDescription>> {
        let attempt = || self.cluster.metadata(None, false);
        let response = self.cluster.attempts().repeat(attempt).await?;
        let mut topics: Vec<_> = response.topics.into_iter().map(describe).collect();
        topics.sort_by(|left, right| left.name.cmp(&right.name));
        Ok(topics)
    }

    /// One topic. It is never created by this.
    pub async fn describe_topic(&self, topic: &str) -> Result<TopicDescription> {
        check_topic_name(topic)?;
        let attempt = || async {
            let found = only(self.cluster.metadata(Some(&[topic]), false).await?.topics)?;
            Error::check(found.error_code, None)?;
            Ok(describe(found))
        };
        let described = self.cluster.attempts().repeat(attempt).await;
        described.map_err(|error| error.in_topic(topic))
    }

    /// How many partitions the topic has, if a broker shows it to this client.
    async fn look_up(&self, topic: &str) -> Result<Option<usize>> {
        let attempt = || async {
            let found = only(self.cluster.metadata(Some(&[topic]), false).await?.topics)?;
            Ok((!found.error_code.is_error()).then_some(found.partitions.len()))
        };
        let looked_up = self.cluster.attempts().repeat(attempt).await;
        looked_up.map_err(|error| error.in_topic(topic))
    }

    /// Kafka answers a change before its brokers have heard of it.
    async fn await_leaders(&self, topic: &str, id: TopicId, partition_count: usize) -> Result<()> {
        let attempt = || async {
            let route = self.cluster.fresh_route(topic).await?;
            let is_ready = [TopicId::NONE, route.id].contains(&id)
                && route.leaders.len() >= partition_count
                && route.leaders.iter().all(|leader| leader.node.is_some());
            is_ready
                .then_some(())
                .ok_or_else(|| Error::no_leader().in_topic(topic))
        };
        let grace = self.cluster.settings.operation_timeout;
        self.cluster
            .attempts()
            .with_grace(grace)
            .repeat(attempt)
            .await
    }
}

fn describe(topic: MetadataResponseTopic) -> TopicDescription {
    let partitions = topic.partitions.iter().map(|partition| {
        let leader = Leader::new(partition.leader_id, partition.leader_epoch);
        PartitionDescription {
            partition: partition.partition_index,
            leader: leader.node.map(|node| node.0),
            leader_epoch: Some(leader.epoch.0).filter(|epoch| *epoch >= 0),
            replicas: node_ids(&partition.replica_nodes),
            in_sync_replicas: node_ids(&partition.isr_nodes),
        }
    });
    let mut partitions: Vec<_> = partitions.collect();
    partitions.sort_by_key(|partition| partition.partition);
    TopicDescription {
        name: topic.name.unwrap_or_default().to_string(),
        id: (topic.topic_id != TopicId::NONE).then_some(topic.topic_id.0),
        is_internal: topic.is_internal,
        partitions,
    }
}
