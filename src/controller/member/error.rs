//! Why a node cannot be a member: the cause, and the remedy on a second line.

use super::message::Dismissal;
use super::seating::MAX_NODES;
use crate::controller::Refusal;
use crate::controller::group::GroupError;
use crate::protocol::NodeId;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MemberError {
    #[error(
        "the controller's log cannot be used: {0}\n  in a cluster, remove controller/log, or all \
         of a data directory that is from a backup, and start with --join to have it refilled"
    )]
    Log(#[from] GroupError),
    #[error("--voters does not name this node, {0}\n  give every node the same, complete list")]
    NotAVoter(NodeId),
    #[error(
        "the data directory belongs to a cluster with {}, and this node has no peer port\n  start \
         with --peer-listen, or choose another --data-dir",
        list(.0)
    )]
    WasInCluster(Vec<NodeId>),
    #[error("{}", explain(*.0, *.1))]
    Dismissed(NodeId, Dismissal),
    #[error(
        "the controller has been rebuilt after a disaster, as node {0} tells\n  start this node \
         again: it keeps its data, and takes the new metadata"
    )]
    Rebuilt(NodeId),
    #[error(
        "the data directory belongs to another cluster than that of {}\n  check --voters, \
         --join and --data-dir; a node with an empty directory is refilled by the others",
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

fn explain(node: NodeId, dismissal: Dismissal) -> String {
    match dismissal {
        Dismissal::IdTaken => format!(
            "node {node} is already running in that cluster\n  start with an empty --data-dir, \
             --join and no --node-id to get an unused id; to replace node {node}, stop it first"
        ),
        Dismissal::Removed => format!(
            "the data directory is that of node {node}, which was removed from its cluster\n  to \
             use this host again, empty the directory and start with --join"
        ),
        Dismissal::Full => format!(
            "the cluster has {MAX_NODES} nodes, and can have no more\n  decommission one first"
        ),
    }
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
