//! What members say to each other. Any message may be lost, late or repeated.
//!
//! Every variant is boxed, so all have one size, and a later protocol version can add more.

use rkyv::with::AsBox;
use rkyv::{Archive, Deserialize, Serialize};

use crate::controller::Request;
use crate::controller::group::{Answer, Charter, GroupId, RaftMessage};
use crate::protocol::NodeId;

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Message {
    Knock(#[rkyv(with = AsBox)] Knock),
    Greeting(#[rkyv(with = AsBox)] Greeting),
    /// This and the next four begin with the id of the sender's group.
    Heartbeat(#[rkyv(with = AsBox)] (GroupId, Heartbeat)),
    Raft(#[rkyv(with = AsBox)] (GroupId, RaftMessage)),
    Forward(#[rkyv(with = AsBox)] (GroupId, Forward)),
    Reply(#[rkyv(with = AsBox)] (GroupId, Reply)),
    /// With the Raft id of the one who is to stop.
    Dismissal(#[rkyv(with = AsBox)] (GroupId, u64, Dismissal)),
    Application(#[rkyv(with = AsBox)] Application),
    Admission(#[rkyv(with = AsBox)] Admission),
}

impl Message {
    /// Whether it is for the very process whose message is being handled, which may not be the one
    /// that the cluster knows by that node id.
    pub fn is_for_asker(&self) -> bool {
        matches!(
            self,
            Self::Greeting(_) | Self::Dismissal(_) | Self::Admission(_)
        )
    }

    pub(super) fn group_id(&self) -> Option<GroupId> {
        match self {
            Self::Heartbeat((id, _))
            | Self::Raft((id, _))
            | Self::Forward((id, _))
            | Self::Reply((id, _))
            | Self::Dismissal((id, ..)) => Some(*id),
            Self::Knock(_) | Self::Greeting(_) | Self::Application(_) | Self::Admission(_) => None,
        }
    }
}

/// From a node that is about to join, before it makes its data directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Application {
    /// `None` asks for an unused id.
    pub node: Option<NodeId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Admission {
    Granted(NodeId),
    /// The controller is at this address.
    Ask(String),
    /// There is no controller now.
    Later,
    Refused(Dismissal),
}

/// Why a node cannot be a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Dismissal {
    /// A running member has its node id.
    IdTaken,
    Removed,
    Full,
}

/// From a starting node: is there a cluster, and who are its voters?
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Knock {
    /// Random, so that an old greeting cannot pass for a new one.
    pub round: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Greeting {
    pub round: u64,
    pub raft_id: u64,
    /// Those with whom the sender would found a cluster.
    pub voters: Vec<NodeId>,
    /// `None` if the sender has no log.
    pub charter: Option<Charter>,
    /// Of the group's voters, as far as the sender knows.
    pub addresses: Vec<(NodeId, String)>,
}

/// Between each voter and every other node, so that a new controller already knows who is alive.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Heartbeat {
    pub raft_id: u64,
    pub directory_id: u64,
    /// Zero until this start is registered.
    pub incarnation: u64,
    /// How long ago the sender last heard from the receiver, if it ever has.
    pub silence_ms: Option<u32>,
    /// From the leader: each member's Raft id, and how much of the log it has.
    pub log_ends: Vec<(u64, u64)>,
}

/// A request on its way to the leader.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Forward {
    /// Only the leader of this term may decide it.
    pub term: u64,
    pub start_id: u64,
    /// The newest of its node that the sender knows, which tells an earlier start's requests apart.
    pub incarnation: u64,
    pub sequence: u64,
    /// The sender waits for no request before this one.
    pub first_open: u64,
    pub request: Request,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Reply {
    pub start_id: u64,
    pub sequence: u64,
    pub answer: Answer,
}
