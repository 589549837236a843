//! Looking at what the balancer would do. Kafka has no such call.

use super::{Admin, count, node_ids, size};
use crate::client::{Error, Result};
use crate::protocol::messages::describe_balance_plan::{
    DescribeBalancePlanRequest, PlanLoad, PlanNode, PlanStep, PlanStrandedReplica,
};

/// The moves that would balance a cluster. Those under way count as done.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BalancePlan {
    /// Whether the cluster evens itself out. If not, it takes only the steps that empty a leaving
    /// node or add replicas to its internal topics.
    pub is_enabled: bool,
    /// Empty if the cluster is balanced.
    pub steps: Vec<BalanceStep>,
    /// In order of id.
    pub nodes: Vec<NodeBalance>,
    /// What holds up a decommissioning.
    pub stranded: Vec<StrandedReplica>,
}

/// One partition's move in a [`BalancePlan`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BalanceStep {
    /// Its topic.
    pub topic: String,
    /// Its number within the topic.
    pub partition: i32,
    /// Its nodes now, the preferred leader first.
    pub from: Vec<i32>,
    /// Its nodes afterwards.
    pub to: Vec<i32>,
    /// How much is to be copied.
    pub bytes: u64,
    /// What the move is for, in a few words.
    pub reason: String,
}

/// A replica on a leaving node that cannot be moved for now.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StrandedReplica {
    /// Its topic.
    pub topic: String,
    /// Its partition's number.
    pub partition: i32,
    /// The node that holds it.
    pub node: i32,
    /// What is in the way, in words.
    pub obstacle: String,
}

/// What a [`BalancePlan`] does to one node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeBalance {
    /// Its node id.
    pub id: i32,
    /// What it holds before the first step.
    pub before: NodeLoad,
    /// What it holds after the last.
    pub after: NodeLoad,
}

/// What a node holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeLoad {
    /// How many replicas.
    pub replicas: usize,
    /// How many of them are their partition's first.
    pub preferred_leaders: usize,
    /// Their size.
    pub bytes: u64,
}

impl Admin {
    /// What the balancer would do now. Asking changes nothing.
    pub async fn balance_plan(&self) -> Result<BalancePlan> {
        let request = DescribeBalancePlanRequest::default();
        let asking = self.ask(self.cluster.attempts(), None, &request, |response| {
            Error::check(response.error_code, response.error_message.as_deref())?;
            Ok(BalancePlan {
                is_enabled: response.is_enabled,
                steps: response.steps.iter().map(read_step).collect(),
                nodes: response.nodes.iter().map(read_node).collect(),
                stranded: response.stranded.iter().map(read_stranded).collect(),
            })
        });
        asking.await
    }
}

fn read_step(step: &PlanStep) -> BalanceStep {
    BalanceStep {
        topic: step.topic.to_string(),
        partition: step.partition_index,
        from: node_ids(&step.from),
        to: node_ids(&step.to),
        bytes: size(step.bytes),
        reason: step.reason.to_string(),
    }
}

fn read_stranded(replica: &PlanStrandedReplica) -> StrandedReplica {
    StrandedReplica {
        topic: replica.topic.to_string(),
        partition: replica.partition_index,
        node: replica.node_id.0,
        obstacle: replica.obstacle.to_string(),
    }
}

fn read_node(node: &PlanNode) -> NodeBalance {
    let read = |load: &PlanLoad| NodeLoad {
        replicas: count(load.replicas),
        preferred_leaders: count(load.preferred_leaders),
        bytes: size(load.bytes),
    };
    NodeBalance {
        id: node.node_id.0,
        before: read(&node.before),
        after: read(&node.after),
    }
}
