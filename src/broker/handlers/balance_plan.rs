//! DescribeBalancePlan. Any node answers, by planning for its own image.

use std::rc::Rc;

use super::admin::{require, status};
use super::log_dirs::wire_size;
use crate::broker::balancer::current_plan;
use crate::broker::session::Session;
use crate::broker::shard::Shard;
use crate::controller::balance::{Holding, NodeOutlook, Step, Stranded};
use crate::protocol::AclOperation::Describe;
use crate::protocol::messages::describe_balance_plan::{
    DescribeBalancePlanRequest, DescribeBalancePlanResponse, PlanLoad, PlanNode, PlanStep,
    PlanStrandedReplica,
};
use crate::protocol::{PartitionId, Str};

pub async fn describe_balance_plan(
    shard: &Rc<Shard>,
    session: &Session,
    _: DescribeBalancePlanRequest,
) -> DescribeBalancePlanResponse {
    let cluster = &shard.cluster;
    if let denial @ Err(_) = require(cluster, session, Describe) {
        let (error_code, error_message) = status(denial);
        return DescribeBalancePlanResponse {
            error_code,
            error_message,
            ..Default::default()
        };
    }
    let plan = current_plan(shard).await;
    let image = cluster.image();
    // A topic may have been deleted meanwhile.
    let name = |id: PartitionId| Some(Str::copy_from(&image.topic_by_id(id.topic)?.name));
    let describe_step = |step: Step| {
        Some(PlanStep {
            topic: name(step.id)?,
            partition_index: step.id.index,
            from: step.from,
            to: step.to,
            bytes: wire_size(step.bytes),
            reason: step.why.name().into(),
        })
    };
    let describe_stranded = |replica: &Stranded| {
        Some(PlanStrandedReplica {
            topic: name(replica.id)?,
            partition_index: replica.id.index,
            node_id: replica.node,
            obstacle: replica.obstacle.to_string().into(),
        })
    };
    DescribeBalancePlanResponse {
        is_enabled: cluster.settings().balancer.is_enabled,
        steps: plan.steps.into_iter().filter_map(describe_step).collect(),
        nodes: plan.nodes.iter().map(describe_node).collect(),
        stranded: plan.stranded.iter().filter_map(describe_stranded).collect(),
        ..Default::default()
    }
}

fn describe_node(outlook: &NodeOutlook) -> PlanNode {
    let describe = |holding: Holding| PlanLoad {
        replicas: holding.replicas as i32,
        preferred_leaders: holding.leaders as i32,
        bytes: wire_size(holding.bytes),
    };
    PlanNode {
        node_id: outlook.node,
        before: describe(outlook.before),
        after: describe(outlook.after),
    }
}
