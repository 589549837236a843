//! DescribeCluster: the cluster's id, its controller and its nodes.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, NodeId, Str};

request!(DescribeCluster: DescribeClusterRequest => DescribeClusterResponse);

structures! {
    pub struct DescribeClusterRequest {
        include_cluster_authorized_operations: bool,
        /// 1 for brokers, 2 for controllers.
        endpoint_type: i8 [1..] = 1,
        include_fenced_brokers: bool [2..],
    }

    pub struct DescribeClusterResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
        endpoint_type: i8 [1..] = 1,
        cluster_id: Str,
        controller_id: NodeId = NodeId::NONE,
        brokers: Vec<DescribeClusterBroker>,
        cluster_authorized_operations: i32 = i32::MIN,
    }

    pub struct DescribeClusterBroker {
        broker_id: NodeId,
        host: Str,
        port: i32,
        rack: Option<Str>,
        is_fenced: bool [2..],
    }
}
