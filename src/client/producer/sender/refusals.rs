//! Batches that are never sent because the client is not let in. They fail without waiting out
//! the delivery timeout.

use std::time::Instant;

use super::Sender;
use crate::client::{Error, ErrorKind};
use crate::protocol::NodeId;

impl Sender {
    pub(super) fn give_up_on_broker(&mut self, node: NodeId, refusal: &Error, now: Instant) {
        for slot in 0..self.lanes.len() {
            if self.lanes[slot].leader.node == Some(node) {
                self.give_up(slot, None, |_| refusal.clone());
                self.schedule(slot, now);
            }
        }
    }

    /// Only right after a refresh, since an older denial may have been lifted.
    pub(super) fn give_up_on_forbidden_topics(&mut self, now: Instant) {
        for slot in 0..self.lanes.len() {
            let lane = &self.lanes[slot];
            if lane.leader.node.is_some() {
                continue;
            }
            let error = self.shared.cluster.view().route(&lane.topic).err();
            if let Some(denial) = error.filter(|it| it.kind() == ErrorKind::NotAuthorized) {
                self.give_up(slot, None, |_| denial.clone());
                self.schedule(slot, now);
            }
        }
    }
}
