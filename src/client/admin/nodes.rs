//! Taking nodes out of service, for a while or for good. Kafka has none of these calls.

use super::Admin;
use crate::client::limits::check_range;
use crate::client::{Error, ErrorKind, Remedy, Result};
use crate::protocol::messages::alter_node_duty::{
    AlterNodeDutyRequest, LEAVING, MAINTENANCE, REGULAR,
};
use crate::protocol::{ErrorCode, NodeId};

impl Admin {
    /// Starts to move a node's replicas away. Once it has none, the cluster removes it, and it is
    /// gone from [`cluster_status`](Self::cluster_status). The node may be dead.
    ///
    /// It is refused if too few nodes would remain for a topic, or if the node is dead and has the
    /// only copy of a partition.
    pub async fn decommission(&self, node: i32) -> Result<()> {
        self.set_duty(node, LEAVING, false).await
    }

    /// [`decommission`](Self::decommission), but gives up the records whose only copy is on the
    /// dead node.
    pub async fn force_decommission(&self, node: i32) -> Result<()> {
        self.set_duty(node, LEAVING, true).await
    }

    /// Returns a node to regular duty, and so calls off its decommissioning.
    pub async fn recommission(&self, node: i32) -> Result<()> {
        self.set_duty(node, REGULAR, true).await
    }

    /// Starts or ends maintenance, in which a node keeps its replicas and leads only what no other
    /// can. It returns before the leaders have moved, and is refused for a node that is leaving.
    pub async fn set_maintenance(&self, node: i32, is_on: bool) -> Result<()> {
        let duty = if is_on { MAINTENANCE } else { REGULAR };
        self.set_duty(node, duty, false).await
    }

    async fn set_duty(&self, node: i32, duty: i8, force: bool) -> Result<()> {
        check_range("node", node, 0..=i32::MAX)?;
        let request = AlterNodeDutyRequest {
            timeout_ms: self.timeout_ms(),
            node_id: NodeId(node),
            duty,
            force,
        };
        let asking = self.ask_for_change(self.cluster.attempts(), None, &request, |response| {
            let code = response.error_code;
            Error::check(code, response.error_message.as_deref()).map_err(|error| match code {
                // Kafka calls it retriable, but here it takes an operator's decision.
                ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE => error.with_remedy(Remedy::GiveUp),
                _ => error,
            })
        });
        match asking.await {
            // An empty node is removed as soon as it is leaving.
            Err(refusal) if duty == LEAVING && refusal.may_be_echo(ErrorKind::UnknownNode) => {
                Ok(())
            }
            outcome => outcome.map_err(|refusal| refusal.error),
        }
    }
}
