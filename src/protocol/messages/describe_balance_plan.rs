//! DescribeBalancePlan, Ringwake's own: the moves that would balance the cluster.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, NodeId, Str};

request!(DescribeBalancePlan: DescribeBalancePlanRequest => DescribeBalancePlanResponse);

structures! {
    pub struct DescribeBalancePlanRequest {}

    pub struct DescribeBalancePlanResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
        /// The value of `balancer.enable`.
        is_enabled: bool,
        steps: Vec<PlanStep>,
        nodes: Vec<PlanNode>,
        stranded: Vec<PlanStrandedReplica>,
    }

    pub struct PlanStep {
        topic: Str,
        partition_index: i32,
        from: Vec<NodeId>,
        to: Vec<NodeId>,
        /// How much it copies.
        bytes: i64,
        reason: Str,
    }

    /// One that is on a leaving node, and cannot be moved for now.
    pub struct PlanStrandedReplica {
        topic: Str,
        partition_index: i32,
        node_id: NodeId,
        obstacle: Str,
    }

    pub struct PlanNode {
        node_id: NodeId,
        before: PlanLoad,
        after: PlanLoad,
    }

    pub struct PlanLoad {
        replicas: i32,
        preferred_leaders: i32,
        bytes: i64,
    }
}
