//! What a partition's state says of the records that its replicas hold. Pure.

use crate::metadata::{Ailment, PartitionState};
use crate::protocol::NodeId;

/// Whether the replica on `node` is free of known damage and loss. A full disk is neither.
pub fn is_whole(state: &PartitionState, node: NodeId) -> bool {
    state.ailment(node) < Some(Ailment::Damaged)
}

/// Whether the replica on `node` may give up intact records: the leader can replace them, and no
/// election counts on them.
pub fn may_be_refilled(state: &PartitionState, node: NodeId) -> bool {
    state.leader.is_some_and(|leader| is_whole(state, leader)) && state.incomplete.contains(&node)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_gives_up_records_only_under_a_whole_leader_and_once_no_election_counts_on_it() {
        let (own, other) = (NodeId(1), NodeId(2));
        let verdict = |leader, ailment: Option<Ailment>, is_known_incomplete: bool| {
            let state = PartitionState {
                leader,
                ailing: Vec::from_iter(ailment.map(|it| (other, it))),
                incomplete: Vec::from_iter(is_known_incomplete.then_some(own)),
                ..PartitionState::default()
            };
            may_be_refilled(&state, own)
        };
        assert!(verdict(Some(other), None, true));
        assert!(verdict(Some(other), Some(Ailment::Full), true));
        assert!(!verdict(Some(other), Some(Ailment::Damaged), true));
        assert!(!verdict(Some(other), Some(Ailment::Offline), true));
        assert!(!verdict(Some(other), None, false));
        assert!(!verdict(None, None, true));
    }
}
