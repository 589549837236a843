//! Looking at the Raft quorum that keeps a cluster's metadata.

use super::{Admin, only};
use crate::client::{Error, Result};
use crate::protocol::messages::describe_quorum::{
    DescribeQuorumRequest, RequestedPartition, RequestedTopic,
};

/// The protocol names the quorum's log as the one partition of this topic (KIP-595).
const METADATA_TOPIC: &str = "__cluster_metadata";

/// The nodes that decide a cluster's metadata.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QuorumDescription {
    /// The active controller.
    pub leader: i32,
    /// Rises with each election.
    pub epoch: i32,
    /// In order of id.
    pub voters: Vec<i32>,
}

impl Admin {
    /// Which node is the active controller, and which may elect it. It waits out an election.
    pub async fn describe_quorum(&self) -> Result<QuorumDescription> {
        let request = DescribeQuorumRequest {
            topics: vec![RequestedTopic {
                topic_name: METADATA_TOPIC.into(),
                partitions: vec![RequestedPartition { partition_index: 0 }],
            }],
        };
        let attempt = || async {
            let response = self.cluster.ask_any(&request).await?;
            Error::check(response.error_code, response.error_message.as_deref())?;
            let quorum = only(only(response.topics)?.partitions)?;
            Error::check(quorum.error_code, quorum.error_message.as_deref())?;
            let voters = quorum.current_voters.iter();
            let mut voters: Vec<_> = voters.map(|voter| voter.replica_id.0).collect();
            voters.sort_unstable();
            Ok(QuorumDescription {
                leader: quorum.leader_id.0,
                epoch: quorum.leader_epoch.0,
                voters,
            })
        };
        self.cluster.attempts().repeat(attempt).await
    }
}
