//! The mark that a node leaves in its data directory once it knows that it has been removed. It is
//! then refused at once, even if its cluster is out of reach.

use std::fs::File;
use std::path::Path;

use crate::broker::StartError;
use crate::broker::quorum::QuorumError;
use crate::controller::{Dismissal, MemberError};
use crate::protocol::NodeId;

const MARK: &str = "removed";

/// Without the mark, it is the cluster that refuses the node.
pub(super) fn mark(data_directory: &Path) {
    File::create(data_directory.join(MARK)).ok();
}

pub(super) fn is_marked(data_directory: &Path) -> bool {
    data_directory.join(MARK).exists()
}

pub(super) fn refusal(node: NodeId) -> StartError {
    QuorumError::Member(MemberError::Dismissed(node, Dismissal::Removed)).into()
}

pub(super) fn is_refusal(error: &StartError) -> bool {
    let StartError::Quorum(QuorumError::Member(error)) = error else {
        return false;
    };
    matches!(error, MemberError::Dismissed(_, Dismissal::Removed))
}
