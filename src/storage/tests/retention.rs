//! Retention removes whole segments, and the log goes on where it was.

use super::node::{LARGE, Node, SMALL, Setup};
use crate::protocol::Offset;
use crate::storage::{RetentionPolicy, StorageError};

fn expire(
    node: &mut Node,
    max_age_ms: Option<i64>,
    max_bytes: Option<u64>,
) -> Result<(), StorageError> {
    let policy = RetentionPolicy {
        max_age_ms,
        max_bytes,
    };
    let start = node.log(0).retained_start(policy, 1000);
    start.map_or(Ok(()), |start| node.trim(0, start))
}

/// Each large batch begins a segment, and the last two are not checkpointed.
fn five_segments(seed: u64, setup: Setup) -> Node {
    let mut node = Node::fresh(seed, setup);
    (0..3).for_each(|_| node.append_synced(0, LARGE));
    node.checkpoint().unwrap();
    for bytes in [LARGE, LARGE, SMALL] {
        node.append_synced(0, bytes);
    }
    node
}

#[test]
fn a_log_expires_completely_and_keeps_its_offsets_and_producers_whenever_power_fails() {
    for step in 0.. {
        let mut node = five_segments(step, Setup::default());
        node.disk.cut_power_at(node.disk.steps() + step);
        let finished = expire(&mut node, None, Some(2 * LARGE as u64))
            .and_then(|()| expire(&mut node, Some(999), None))
            .and_then(|()| node.checkpoint());

        let mut node = node.reboot();
        expire(&mut node, Some(999), None).unwrap();
        node.checkpoint().unwrap();
        assert!(node.segment_files().is_empty(), "step {step}");
        let mut node = node.reboot();
        let log = node.log(0).clone();
        assert_eq!((log.start(), log.end()), (Offset(6), Offset(6)));
        let latest = log.history().producers.batches().last().copied();
        assert_eq!(latest.unwrap().last_sequence, 5, "step {step}");
        node.append_synced(0, SMALL);
        assert_eq!(node.reboot().read_all(0).unwrap().len(), 1);
        if finished.is_ok() {
            assert!(step > 10);
            break;
        }
    }
}

#[test]
fn retention_frees_a_disk_that_has_no_room_at_all() {
    let mut node = five_segments(0, Setup::default());
    let used_bytes = node.disk.used_bytes();
    node.disk.set_capacity(used_bytes);
    expire(&mut node, None, Some(2 * LARGE as u64)).unwrap();
    assert_eq!(node.log(0).start(), Offset(3));
    assert!(node.disk.used_bytes() <= used_bytes - 3 * LARGE as u64);
}
