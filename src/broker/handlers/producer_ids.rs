//! InitProducerId.

use crate::broker::cluster::Cluster;
use crate::protocol::messages::init_producer_id::{InitProducerIdRequest, InitProducerIdResponse};
use crate::protocol::{ErrorCode, ProducerId};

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
