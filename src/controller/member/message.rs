//! What members say to each other. Any message may be lost, late or repeated.
//!
//! Every variant is boxed, so all have one size, and a later protocol version can add more.

use rkyv::with::AsBox;
use rkyv::{Archive, Deserialize, Serialize};

use crate::controller::Request;
use crate::controller::group::{Answer, RaftMessage};
use crate::protocol::NodeId;

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Message {
    Knock(#[rkyv(with = AsBox)] Knock),
    Greeting(#[rkyv(with = AsBox)] Greeting),
    /// This and the rest begin with the id of the sender's group.
    Heartbeat(#[rkyv(with = AsBox)] (u64, Heartbeat)),
    Raft(#[rkyv(with = AsBox)] (u64, RaftMessage)),
    Forward(#[rkyv(with = AsBox)] (u64, Forward)),
    Reply(#[rkyv(with = AsBox)] (u64, Reply)),
}

/// From a node with no log: is there a cluster?
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Knock {
    /// Random, so that an old greeting cannot pass for a new one.
    pub round: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Greeting {
    pub round: u64,
    pub raft_id: u64,
    pub voters: Vec<NodeId>,
    /// Empty if the sender has no log either.
    pub founders: Vec<u64>,
}

/// From every member to every other, so that a new controller already knows who is alive.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Heartbeat {
    pub raft_id: u64,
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
