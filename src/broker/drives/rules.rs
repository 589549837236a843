//! Which drive takes a new replica, and when one may leave a drive that has failed. No IO.

use crate::broker::replica::is_whole;
use crate::metadata::{Ailment, PartitionState};
use crate::protocol::NodeId;

/// What a replica counts for besides its size, as even an empty one is going to grow.
const BYTES_PER_REPLICA: u64 = 256 << 20;

/// What is on a healthy drive.
#[derive(Clone, Copy, Debug)]
pub(super) struct Load {
    pub drive: usize,
    pub is_full: bool,
    pub replicas: u64,
    pub bytes: u64,
}

/// The drive with least on it, which then counts one replica more. A full one comes last.
pub(super) fn take_lightest(loads: &mut [Load]) -> usize {
    let burden = |load: &&mut Load| (load.is_full, load.bytes + load.replicas * BYTES_PER_REPLICA);
    let lightest = loads.iter_mut().min_by_key(burden);
    let lightest = lightest.expect("the home is healthy");
    lightest.replicas += 1;
    lightest.drive
}

/// Whether a replica on a failed drive may begin again with an empty log. The controller must know
/// that it has lost its records, or it could be elected as if it had them.
pub(super) fn may_start_afresh(state: &PartitionState, node: NodeId, is_given_up: bool) -> bool {
    let is_known_lost = state.ailment(node) == Some(Ailment::Offline)
        && (state.incomplete.contains(&node) || state.replicas.len() == 1);
    is_known_lost && (is_given_up || has_whole_copy_elsewhere(state, node))
}

pub(super) fn has_whole_copy_elsewhere(state: &PartitionState, node: NodeId) -> bool {
    (state.isr.iter()).any(|&other| other != node && is_whole(state, other))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metadata::Replica;

    #[test]
    fn new_replicas_even_out_the_drives_and_avoid_a_full_one() {
        let loads = [
            (2, 0, false),
            (0, 0, true),
            (0, 0, false),
            (1, 1 << 30, false),
        ];
        let load = |(drive, (replicas, bytes, is_full))| Load {
            drive,
            is_full,
            replicas,
            bytes,
        };
        let mut loads: Vec<_> = loads.into_iter().enumerate().map(load).collect();
        let chosen = [(); 11].map(|()| take_lightest(&mut loads));
        assert_eq!(chosen, [2, 2, 0, 2, 0, 2, 0, 2, 0, 2, 3]);
        assert_eq!(take_lightest(&mut loads[1..2]), 1);
    }

    #[test]
    fn a_replica_starts_afresh_once_its_loss_is_known_and_another_can_fill_it() {
        let (own, other) = (NodeId(1), NodeId(2));
        let mut state = PartitionState {
            replicas: [own, other].map(|node| Replica { node, slot: 0 }).into(),
            isr: vec![own, other],
            ..PartitionState::default()
        };
        let verdicts = |state: &_| [false, true].map(|it| may_start_afresh(state, own, it));
        assert_eq!(verdicts(&state), [false, false]);
        state.ailing = vec![(own, Ailment::Offline)];
        assert_eq!(verdicts(&state), [false, false]);
        (state.isr, state.incomplete) = (vec![other], vec![own]);
        assert_eq!(verdicts(&state), [true, true]);

        state.ailing.push((other, Ailment::Full));
        assert_eq!(verdicts(&state), [true, true]);
        state.ailing[1].1 = Ailment::Damaged;
        assert_eq!(verdicts(&state), [false, true]);
        state.isr.clear();
        state.replicas.pop();
        assert_eq!(verdicts(&state), [false, true]);
    }
}
