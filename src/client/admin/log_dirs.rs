//! Looking at the brokers' drives.

use super::{Admin, size};
use crate::client::{Error, Result};
use crate::protocol::messages::describe_log_dirs::{
    DescribeLogDirsRequest, DescribeLogDirsResponse, DescribeLogDirsResult,
};
use crate::protocol::{ErrorCode, NodeId};

/// One of a broker's data directories.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogDirDescription {
    /// The broker's node id.
    pub node: i32,
    /// Where it is on that broker.
    pub path: String,
    /// Whether its drive has failed. If so, nothing more is known of it.
    pub is_offline: bool,
    /// The size of its file system. Brokers older than Kafka 3.3 give none.
    pub total_bytes: Option<u64>,
    /// What is free there.
    pub usable_bytes: Option<u64>,
    /// In order of topic and partition.
    pub replicas: Vec<ReplicaDescription>,
}

/// A replica in a [`LogDirDescription`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplicaDescription {
    /// Its topic.
    pub topic: String,
    /// Its partition's number.
    pub partition: i32,
    /// The size of its segments.
    pub bytes: u64,
    /// How many offsets it is behind the high watermark, as far as its broker knows.
    pub lag: i64,
}

impl Admin {
    /// The data directories of every live broker, in order of node and path.
    pub async fn describe_log_dirs(&self) -> Result<Vec<LogDirDescription>> {
        let request = DescribeLogDirsRequest { topics: None };
        let mut directories = self.ask_every_broker(&request, read_response).await?;
        directories.sort_by(|a, b| (a.node, &a.path).cmp(&(b.node, &b.path)));
        Ok(directories)
    }
}

fn read_response(
    node: NodeId,
    response: DescribeLogDirsResponse,
) -> Result<Vec<LogDirDescription>> {
    Error::check(response.error_code, None)?;
    // Before version 3, this is how a broker refuses.
    if response.results.is_empty() {
        Error::check(ErrorCode::CLUSTER_AUTHORIZATION_FAILED, None)?;
    }
    let results = response.results.iter();
    Ok(results.map(|result| read_directory(node, result)).collect())
}

fn read_directory(node: NodeId, result: &DescribeLogDirsResult) -> LogDirDescription {
    let replicas = result.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|replica| ReplicaDescription {
            topic: topic.name.to_string(),
            partition: replica.partition_index,
            bytes: size(replica.partition_size),
            lag: replica.offset_lag,
        })
    });
    let mut replicas: Vec<_> = replicas.collect();
    replicas.sort_by(|a, b| (&a.topic, a.partition).cmp(&(&b.topic, b.partition)));
    LogDirDescription {
        node: node.0,
        path: result.log_dir.to_string(),
        is_offline: result.error_code.is_error(),
        total_bytes: result.total_bytes.try_into().ok(),
        usable_bytes: result.usable_bytes.try_into().ok(),
        replicas,
    }
}
