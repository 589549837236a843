//! AlterNodeDuty.

use super::admin::{require, status, submit_one, timeout};
use crate::broker::cluster::Cluster;
use crate::broker::session::Session;
use crate::controller::{Change, Reason, Refusal};
use crate::metadata::{Duty, Image};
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
    let duty = require(cluster, session, Alter).and_then(|()| read(&cluster.image(), &request));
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

fn read(image: &Image, request: &AlterNodeDutyRequest) -> Result<Duty, Refusal> {
    let duty = match request.duty {
        REGULAR => Duty::Regular,
        MAINTENANCE => Duty::Maintenance,
        LEAVING => return Ok(Duty::Leaving),
        other => return Err(Reason::InvalidRequest.because(format!("there is no duty {other}"))),
    };
    // A script that restarts each node in turn must not undo a decommissioning on its way.
    let node = request.node_id;
    if image.duty(node) == Duty::Leaving && !request.force {
        let message = format!("node {node} is being decommissioned; call that off first");
        return Err(Reason::InvalidRequest.because(message));
    }
    Ok(duty)
}
