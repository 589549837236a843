//! What a member can tell an operator about the group and its own place in it.

use std::time::Instant;

use super::Member;
use super::error::list;
use crate::controller::group::{GroupId, is_raft_id_of, node_of};
use crate::metadata::{Node, NodeStatus};
use crate::protocol::NodeId;

/// The Raft group as this node sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QuorumStatus {
    pub leader: Option<NodeId>,
    pub term: u64,
    pub committed: u64,
    pub voters: Vec<Seat>,
    pub learners: Vec<Seat>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat {
    pub node: NodeId,
    pub raft_id: u64,
    /// The last index it has stored, as of the leader's last heartbeat.
    pub log_end: Option<u64>,
}

impl QuorumStatus {
    pub fn node_count(&self) -> usize {
        self.voters.len() + self.learners.len()
    }
}

impl Seat {
    /// Whether it is held by the data directory that `node` registered with.
    pub fn is_of(&self, node: &Node) -> bool {
        is_raft_id_of(self.raft_id, node.id, node.directory_id)
    }
}

impl Member {
    /// The Raft leader, as far as this node knows.
    pub fn controller(&self) -> Option<NodeId> {
        self.group.as_ref()?.leader().map(node_of)
    }

    /// Whether the controller knows of this start.
    pub fn is_registered(&self) -> bool {
        self.lifecycle.incarnation > 0
    }

    /// Whether this start has been activated, though it may have been fenced since.
    pub fn has_been_active(&self) -> bool {
        self.lifecycle.has_been_active
    }

    pub fn group_id(&self) -> GroupId {
        self.group_id
    }

    pub fn voters(&self) -> Vec<NodeId> {
        let voters = self.group.iter().flat_map(|group| group.voters());
        voters.map(|&id| node_of(id)).collect()
    }

    pub fn status(&self) -> QuorumStatus {
        let Some(group) = &self.group else {
            return QuorumStatus::default();
        };
        let seat = |&raft_id: &u64| {
            let reported = self.reported_log_ends.iter().find(|it| it.0 == raft_id);
            Seat {
                node: node_of(raft_id),
                raft_id,
                log_end: group.matched(raft_id).or(reported.map(|it| it.1)),
            }
        };
        QuorumStatus {
            leader: self.controller(),
            term: group.term(),
            committed: group.committed(),
            voters: group.voters().iter().map(seat).collect(),
            learners: group.learners().iter().map(seat).collect(),
        }
    }

    /// Why this node is not a full member of a working cluster, if it is not.
    pub fn trouble(&self, now: Instant) -> Option<String> {
        let mut silent = self.other_voters();
        silent.retain(|&node| {
            let silence = self.sessions.silence(node, now);
            silence.is_none_or(|silence| silence >= self.sessions.timeout)
        });
        let Some(group) = &self.group else {
            return Some(self.trouble_forming(&silent));
        };
        let image = group.image();
        let status = image.node(self.node()).map(|node| node.status);
        let knows_an_address = self.contacts().values().any(|it| !it.is_empty());
        Some(match self.controller() {
            None if !knows_an_address && !group.is_member(self.raft_id) => {
                "this node has not finished joining, and knows no address; give it --join".into()
            }
            None if !silent.is_empty() => {
                format!("there is no controller; waiting for {}", list(&silent))
            }
            _ if self.lifecycle.incarnation == 0 && !self.is_seated(group) => {
                "waiting for a majority of the voters to let this node in and refill its log".into()
            }
            None => "there is no controller; an election is under way".into(),
            Some(node) if self.lifecycle.incarnation == 0 => {
                format!("waiting for the controller, node {node}, to register this node")
            }
            Some(_) if !self.lifecycle.has_been_active => {
                "the node is recovering its logs, and will then ask to be activated".into()
            }
            Some(_) if status == Some(NodeStatus::Fenced) => "the node is fenced".into(),
            Some(_) => return None,
        })
    }

    fn trouble_forming(&self, silent: &[NodeId]) -> String {
        if !self.may_found() {
            return "waiting for a node of the cluster to answer".into();
        }
        if let Some((node, voters)) = self.forming.dissenters.first_key_value() {
            let (theirs, ours) = (list(voters), list(&self.config.voters));
            return format!(
                "the cluster cannot form: --voters names {ours} here, but {theirs} on node \
                 {node}; give every node the same list"
            );
        }
        match silent {
            [] => format!(
                "waiting for node {} to hear from every voter and form the cluster",
                self.config.voters[0]
            ),
            _ => format!("waiting for {} to form the cluster", list(silent)),
        }
    }
}
