//! FindCoordinator and InitProducerId. There are no group or transaction coordinators, so only
//! idempotent producers are served.

use super::admin::distinct;
use crate::broker::cluster::Cluster;
use crate::protocol::messages::find_coordinator::{
    Coordinator, FindCoordinatorRequest, FindCoordinatorResponse,
};
use crate::protocol::messages::init_producer_id::{InitProducerIdRequest, InitProducerIdResponse};
use crate::protocol::{ErrorCode, NodeId, ProducerId, Str};

/// Served although it finds nothing, because librdkafka turns lz4 off without it.
pub async fn find_coordinator(
    _cluster: &Cluster,
    _version: i16,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let (error_code, message) = match request.key_type {
        0 => (
            ErrorCode::COORDINATOR_NOT_AVAILABLE,
            "this broker has no consumer groups",
        ),
        1 => (
            ErrorCode::COORDINATOR_NOT_AVAILABLE,
            "this broker has no transactions",
        ),
        _ => (ErrorCode::INVALID_REQUEST, "unknown type of coordinator"),
    };
    let keys = distinct(request.coordinator_keys, Str::clone).into_iter();
    let coordinators = keys.map(|(key, _)| Coordinator {
        key,
        node_id: NodeId::NONE,
        host: Str::default(),
        port: -1,
        error_code,
        error_message: Some(message.into()),
    });
    FindCoordinatorResponse {
        error_code,
        error_message: Some(message.into()),
        node_id: NodeId::NONE,
        port: -1,
        coordinators: coordinators.collect(),
        ..Default::default()
    }
}

pub async fn init_producer_id(
    cluster: &Cluster,
    _version: i16,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    let granted = match request.transactional_id.as_deref() {
        // Producers retry this code, and take most others for fatal.
        None => (cluster.new_producer_id().await).or(Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)),
        Some("") => Err(ErrorCode::INVALID_REQUEST),
        Some(_) => Err(ErrorCode::COORDINATOR_NOT_AVAILABLE),
    };
    let (error_code, producer_id, producer_epoch) = match granted {
        Ok(id) => (ErrorCode::NONE, id, 0),
        Err(code) => (code, ProducerId::NONE, -1),
    };
    InitProducerIdResponse {
        error_code,
        producer_id,
        producer_epoch,
        ..Default::default()
    }
}
