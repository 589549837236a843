//! Which replica a consumer should read from, given its rack (KIP-392).

use std::sync::Arc;

use crate::metadata::{Duty, Image, PartitionState};
use crate::protocol::NodeId;

/// Where a consumer is, and how it reaches the nodes.
#[derive(Clone, Debug)]
pub struct Whereabouts {
    pub rack: Box<str>,
    pub listener: Arc<str>,
}

impl Whereabouts {
    /// A follower to send the consumer to, unless the leader is as near. `is_ready` is the leader's
    /// word on whether one can serve it.
    ///
    /// The first in the partition's order is taken, which spreads partitions as their replicas are.
    pub fn nearer_replica(
        &self,
        image: &Image,
        state: &PartitionState,
        is_ready: impl Fn(NodeId) -> bool,
    ) -> Option<NodeId> {
        let in_rack = |id| (image.node(id)).filter(|it| it.rack.as_deref() == Some(&self.rack));
        if in_rack(state.leader?).is_some() {
            return None;
        }
        // One that is about to go would only send the consumer back.
        state.destination().find(|&id| {
            in_rack(id).is_some_and(|node| image.address(node, &self.listener).is_some())
                && image.is_active(id)
                && image.duty(id) == Duty::Regular
                && state.ailment(id).is_none()
                && is_ready(id)
        })
    }
}
