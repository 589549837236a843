//! The heartbeats that a member sends to its contacts, and what it learns from theirs.

use std::time::{Duration, Instant};

use super::message::Heartbeat;
use super::{Member, Message};
use crate::controller::group::node_of;
use crate::protocol::NodeId;

impl Member {
    pub(super) fn send_heartbeats(&mut self, now: Instant) {
        self.heartbeat_at = now + self.heartbeat_interval();
        let Some(group) = self.group.as_ref().filter(|group| group.is_stored()) else {
            return;
        };
        let log_ends = group.members();
        let log_ends = log_ends.filter_map(|id| Some((id, group.matched(id)?)));
        let log_ends: Vec<_> = log_ends.collect();
        for node in self.others() {
            let silence = self.sessions.silence(node, now);
            let heartbeat = Heartbeat {
                raft_id: self.raft_id,
                directory_id: self.config.directory_id,
                incarnation: self.lifecycle.incarnation,
                silence_ms: silence.and_then(|silence| silence.as_millis().try_into().ok()),
                log_ends: log_ends.clone(),
            };
            self.send(node, Message::Heartbeat((self.group_id, heartbeat)));
        }
    }

    pub(super) fn handle_heartbeat(&mut self, from: NodeId, heartbeat: Heartbeat, now: Instant) {
        let id = heartbeat.raft_id;
        if let Some(dismissal) = self.objection_to(id, heartbeat.directory_id) {
            return self.send(from, Message::Dismissal((self.group_id, id, dismissal)));
        }
        let Some(group) = self.group.as_ref().filter(|_| node_of(id) == from) else {
            return;
        };
        if group.leader() == Some(id) {
            self.reported_log_ends = heartbeat.log_ends;
        }
        let silence = heartbeat.silence_ms.map(u64::from);
        let contact_at = silence.and_then(|ms| now.checked_sub(Duration::from_millis(ms)));
        // A new start does not keep the session of the last one alive.
        let known = group.image().node(from).map_or(0, |node| node.incarnation);
        if let Some(at) = contact_at.filter(|_| heartbeat.incarnation >= known) {
            self.sessions.record_contact(from, at);
        }
        // Nobody need have spoken to an applicant yet.
        let heard_at = if group.is_member(id) {
            contact_at
        } else {
            Some(now)
        };
        if heard_at.is_some_and(|at| self.attendance.record(id, at)) {
            self.review_contacts(now);
        }
    }

    pub(super) fn forget_silent_applicants(&mut self, now: Instant) {
        let Some(group) = &self.group else { return };
        let timeout = self.sessions.timeout;
        (self.attendance).retain(|id, it| group.is_member(id) || now - it.last_at < timeout);
        // A learner hears only from the voters.
        if !group.is_voter(self.raft_id) {
            self.attendance.restart_clocks(now);
        }
    }

    /// A contact can be two intervals old by the time it is heard of, and must not outlast a session.
    pub(super) fn heartbeat_interval(&self) -> Duration {
        Duration::from_millis(self.settings.heartbeat_interval_ms).min(self.sessions.timeout / 3)
    }
}
