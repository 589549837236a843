//! AlterNodeDuty.

use super::admin::{require, status, submit_one, timeout};
use crate::broker::cluster::Cluster;
use crate::broker::session::Session;
use crate::controller::{Change, Reason, Refusal};
use crate::metadata::Duty;
use crate::protocol::AclOperation::Alter;
use crate::protocol::messages::alter_node_duty::{
    AlterNodeDutyRequest, AlterNodeDutyResponse, LEAVING, MAINTENANCE, REGULAR,
};

pub async fn alter_node_duty(
    cluster: &Cluster,
    session: &Session,
    request: AlterNodeDutyRequest,
) -> AlterNodeDutyResponse {
    let (node, force) = (request.node_id, request.force);
    let duty = require(cluster, session, Alter).and_then(|()| read(request.duty));
    let change = (duty.clone()).map(|duty| Change::SetDuty { node, duty, force });
    let verdict = submit_one(cluster, change, timeout(request.timeout_ms)).await;
    match verdict.clone().and(duty) {
        Ok(Duty::Regular) => tracing::info!("node {node} is on regular duty, as asked"),
        Ok(Duty::Maintenance) => tracing::info!("node {node} is in maintenance, as asked"),
        Ok(Duty::Leaving) => tracing::info!(force, "decommissioning node {node}, as asked"),
        Err(_) => {}
    }
    let (error_code, error_message) = status(verdict);
    AlterNodeDutyResponse {
        error_code,
        error_message,
        ..Default::default()
    }
}

fn read(duty: i8) -> Result<Duty, Refusal> {
    match duty {
        REGULAR => Ok(Duty::Regular),
        MAINTENANCE => Ok(Duty::Maintenance),
        LEAVING => Ok(Duty::Leaving),
        other => Err(Reason::InvalidRequest.because(format!("there is no duty {other}"))),
    }
}
