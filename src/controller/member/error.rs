//! Why a node cannot be a member: the cause, and the remedy on a second line.

use crate::controller::Refusal;
use crate::controller::group::GroupError;
use crate::protocol::NodeId;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MemberError {
    #[error(
        "the controller's log cannot be used: {0}\n  restore the data directory, or in a cluster \
         empty it, and the other nodes will refill it"
    )]
    Log(#[from] GroupError),
    #[error("--voters does not name this node, {0}\n  give every node the same, complete list")]
    NotAVoter(NodeId),
    #[error(
        "the data directory was made for a single node, which cannot join a cluster\n  start \
         without --voters, or choose another --data-dir"
    )]
    WasAlone,
    #[error(
        "the data directory belongs to a cluster of {}\n  start with that cluster's --voters and \
         --peer-listen, or choose another --data-dir",
        list(.0)
    )]
    WasInCluster(Vec<NodeId>),
    #[error(
        "--voters names {}, but the cluster was formed by {}\n  give every node the --voters that \
         formed the cluster; only the addresses may change",
        list(given),
        list(founded)
    )]
    OtherVoters {
        founded: Vec<NodeId>,
        given: Vec<NodeId>,
    },
    #[error(
        "the data directory belongs to another cluster than that of {}\n  check --voters and \
         --data-dir; a node with an empty directory is refilled by the others",
        list(.0)
    )]
    WrongCluster(Vec<NodeId>),
    #[error("another process has registered as node {0}\n  give each node its own --node-id")]
    Displaced(NodeId),
    #[error(
        "the controller refused this node: {0}\n  \
         check that --data-dir has free space and holds one node's files only"
    )]
    Refused(#[from] Refusal),
}

/// As in "node 2" or "nodes 1, 2 and 3".
pub fn list(nodes: &[NodeId]) -> String {
    match nodes {
        [] => "no node".into(),
        [node] => format!("node {node}"),
        [first @ .., last] => {
            let first: Vec<_> = first.iter().map(NodeId::to_string).collect();
            format!("nodes {} and {last}", first.join(", "))
        }
    }
}
