//! Moving partitions between nodes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use super::{Admin, node_ids, only};
use crate::client::limits::{check_range, check_topic_name};
use crate::client::{Error, Result};
use crate::protocol::messages::alter_partition_reassignments::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse, ReassignablePartition,
    ReassignableTopic,
};
use crate::protocol::messages::alter_replication_factor::AlterReplicationFactorRequest;
use crate::protocol::messages::list_partition_reassignments::ListPartitionReassignmentsRequest;
use crate::protocol::messages::unpin_topic::UnpinTopicRequest;
use crate::protocol::{ErrorCode, NodeId, Str};

/// Well below what a controller takes at once.
const MAX_PARTITIONS_PER_REQUEST: usize = 1_000;

/// A move to start or to cancel, for [`Admin::alter_reassignments`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReassignmentChange {
    topic: String,
    partition: i32,
    target: Option<Vec<i32>>,
}

impl ReassignmentChange {
    /// Moves a partition to `nodes`, of which the first is to be its preferred leader.
    pub fn start(topic: impl Into<String>, partition: i32, nodes: &[i32]) -> Self {
        Self {
            target: Some(nodes.to_vec()),
            ..Self::cancel(topic, partition)
        }
    }

    /// Returns a moving partition to the nodes that it had.
    pub fn cancel(topic: impl Into<String>, partition: i32) -> Self {
        Self {
            topic: topic.into(),
            partition,
            target: None,
        }
    }
}

/// A partition that is moving.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reassignment {
    /// Its topic.
    pub topic: String,
    /// Its number within the topic.
    pub partition: i32,
    /// Every node that it has until the move ends.
    pub replicas: Vec<i32>,
    /// Those of them that are new.
    pub adding: Vec<i32>,
    /// Those that it will leave.
    pub removing: Vec<i32>,
}

impl Admin {
    /// Starts to move a partition to `nodes`, of which the first is to be its preferred leader.
    /// This replaces a move that is under way, and may change the number of replicas.
    ///
    /// Ringwake's balancer then leaves the partition there, until [`unpin`](Self::unpin).
    pub async fn reassign(&self, topic: &str, partition: i32, nodes: &[i32]) -> Result<()> {
        let change = ReassignmentChange::start(topic, partition, nodes);
        only(self.alter_reassignments(&[change]).await?)?
    }

    /// Returns a moving partition to the nodes that it had. If it is not moving, the error is
    /// [`ErrorKind::NotMoving`](crate::client::ErrorKind::NotMoving).
    pub async fn cancel_reassignment(&self, topic: &str, partition: i32) -> Result<()> {
        let change = ReassignmentChange::cancel(topic, partition);
        only(self.alter_reassignments(&[change]).await?)?
    }

    /// Starts or cancels many moves, and gives a result for each, in order.
    ///
    /// They go 1,000 to a request, so after an error of the whole call some may have been made.
    pub async fn alter_reassignments(
        &self,
        changes: &[ReassignmentChange],
    ) -> Result<Vec<Result<()>>> {
        let mut named = HashSet::new();
        for change in changes {
            check_topic_name(&change.topic)?;
            if !named.insert((&change.topic, change.partition)) {
                let error = Error::invalid("it is named more than once");
                return Err(error.in_partition(&change.topic, change.partition));
            }
        }
        let mut results = Vec::with_capacity(changes.len());
        for changes in changes.chunks(MAX_PARTITIONS_PER_REQUEST) {
            let request = alteration(changes, self.timeout_ms());
            let read = |response| read_results(changes, &response);
            results.extend(
                self.ask(self.cluster.attempts(), None, &request, read)
                    .await?,
            );
        }
        Ok(results)
    }

    /// The partitions that are moving, whoever moves them, in order of topic and number.
    pub async fn list_reassignments(&self) -> Result<Vec<Reassignment>> {
        let request = ListPartitionReassignmentsRequest {
            timeout_ms: self.timeout_ms(),
            topics: None,
        };
        let topics = self.ask(self.cluster.attempts(), None, &request, |response| {
            Error::check(response.error_code, response.error_message.as_deref())?;
            Ok(response.topics)
        });
        let topics = topics.await?;
        let moves = topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|partition| Reassignment {
                topic: topic.name.to_string(),
                partition: partition.partition_index,
                replicas: node_ids(&partition.replicas),
                adding: node_ids(&partition.adding_replicas),
                removing: node_ids(&partition.removing_replicas),
            })
        });
        let mut moves: Vec<_> = moves.collect();
        moves.sort_by(|a, b| (&a.topic, a.partition).cmp(&(&b.topic, b.partition)));
        Ok(moves)
    }

    /// Starts the moves that give each partition of a topic this many replicas, on nodes that the
    /// controller picks. Kafka has no such call.
    pub async fn set_replication_factor(&self, topic: &str, replicas: i16) -> Result<()> {
        check_topic_name(topic)?;
        check_range("replication_factor", replicas, 1..=i16::MAX)?;
        let request = AlterReplicationFactorRequest {
            timeout_ms: self.timeout_ms(),
            topic: Str::copy_from(topic),
            replication_factor: replicas,
        };
        let attempts = self.cluster.attempts().with_grace(Duration::ZERO);
        let asking = self.ask(attempts, None, &request, |response| {
            Error::check(response.error_code, response.error_message.as_deref())
        });
        asking.await.map_err(|error| error.in_topic(topic))
    }

    /// Lets the balancer move those of a topic's partitions that were placed by hand. Kafka has no
    /// such call.
    pub async fn unpin(&self, topic: &str) -> Result<()> {
        check_topic_name(topic)?;
        let request = UnpinTopicRequest {
            timeout_ms: self.timeout_ms(),
            topic: Str::copy_from(topic),
        };
        let attempts = self.cluster.attempts().with_grace(Duration::ZERO);
        let asking = self.ask(attempts, None, &request, |response| {
            Error::check(response.error_code, response.error_message.as_deref())
        });
        asking.await.map_err(|error| error.in_topic(topic))
    }
}

fn alteration(
    changes: &[ReassignmentChange],
    timeout_ms: i32,
) -> AlterPartitionReassignmentsRequest {
    let mut topics = BTreeMap::<&str, Vec<_>>::new();
    for change in changes {
        let target = change.target.as_ref();
        let partition = ReassignablePartition {
            partition_index: change.partition,
            replicas: target.map(|nodes| nodes.iter().copied().map(NodeId).collect()),
        };
        topics.entry(&change.topic).or_default().push(partition);
    }
    let topics = topics.into_iter().map(|(name, partitions)| {
        let name = Str::copy_from(name);
        ReassignableTopic { name, partitions }
    });
    AlterPartitionReassignmentsRequest {
        timeout_ms,
        allow_replication_factor_change: true,
        topics: topics.collect(),
    }
}

fn read_results(
    changes: &[ReassignmentChange],
    response: &AlterPartitionReassignmentsResponse,
) -> Result<Vec<Result<()>>> {
    Error::check(response.error_code, response.error_message.as_deref())?;
    let answers = response.responses.iter().flat_map(|topic| {
        (topic.partitions.iter()).map(|it| ((topic.name.as_str(), it.partition_index), it))
    });
    let answers: HashMap<_, _> = answers.collect();
    let read = |change: &ReassignmentChange| {
        let answer = answers.get(&(change.topic.as_str(), change.partition));
        let answer = answer.ok_or_else(Error::left_out)?;
        let result = Error::check(answer.error_code, answer.error_message.as_deref());
        // These are about the controller, not the partition, so the request is made again.
        if let ErrorCode::NOT_CONTROLLER | ErrorCode::REQUEST_TIMED_OUT = answer.error_code {
            result.clone()?;
        }
        Ok(result.map_err(|error| error.in_partition(&change.topic, change.partition)))
    };
    changes.iter().map(read).collect()
}
