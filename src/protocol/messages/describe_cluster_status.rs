//! DescribeClusterStatus, Ringwake's own: every node, live or not, and the partitions' health.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, NodeId, Str};

request!(DescribeClusterStatus: DescribeClusterStatusRequest => DescribeClusterStatusResponse);

pub const UP: i8 = 0;
pub const STOPPING: i8 = 1;
pub const DOWN: i8 = 2;

pub const FULL: i8 = 0;
pub const DAMAGED: i8 = 1;
pub const OFFLINE: i8 = 2;

structures! {
    pub struct DescribeClusterStatusRequest {
        /// Has the node ask all others for theirs.
        include_drives: bool,
    }

    pub struct DescribeClusterStatusResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
        cluster_id: Str,
        controller_id: NodeId = NodeId(-1),
        nodes: Vec<StatusNode>,
        partitions: i32,
        offline_partitions: i32,
        under_replicated_partitions: i32,
        moving_partitions: i32,
        /// The first few. The nodes have the full counts.
        ailing_replicas: Vec<StatusAilingReplica>,
    }

    pub struct StatusNode {
        node_id: NodeId,
        /// As in [`alter_node_duty`](super::alter_node_duty).
        duty: i8,
        /// [`UP`], [`STOPPING`] or [`DOWN`].
        liveness: i8,
        is_voter: bool,
        rack: Option<Str>,
        /// `host:port` of the listener that the request came in on, if the node has that one.
        address: Option<Str>,
        peer_address: Option<Str>,
        replicas: i32,
        leaders: i32,
        preferred_leaders: i32,
        /// The partitions that it leads and no other replica is fit to.
        sole_leaders: i32,
        lagging_replicas: i32,
        ailing_replicas: i32,
        /// Empty if they were not asked for, or the node did not answer.
        drives: Vec<StatusDrive>,
    }

    pub struct StatusDrive {
        path: Str,
        total_bytes: i64,
        usable_bytes: i64,
        replicas: i32,
        replica_bytes: i64,
        failure: Option<Str>,
    }

    pub struct StatusAilingReplica {
        topic: Str,
        partition_index: i32,
        node_id: NodeId,
        /// [`FULL`], [`DAMAGED`] or [`OFFLINE`].
        ailment: i8,
    }
}
