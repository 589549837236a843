//! Asks every node what is on its drives.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures_util::future::join_all;

use crate::broker::shard::Shard;
use crate::controller::balance::Usage;
use crate::metadata::NodeStatus;
use crate::peer::calls::{Answer, Call, DriveReport};
use crate::protocol::NodeId;

pub type Survey = BTreeMap<NodeId, Vec<DriveReport>>;

/// Leaves out the nodes that are fenced, or do not answer soon.
pub async fn survey_cluster(shard: &Rc<Shard>) -> Survey {
    let image = shard.cluster.image();
    let is_here = |node| node == shard.cluster.node_id();
    let reachable = (image.nodes()).filter(|it| it.status != NodeStatus::Fenced || is_here(it.id));
    let answers = reachable.map(
        async |node| match shard.call(node.id, Call::Survey).await? {
            Answer::Surveyed(drives) => Some((node.id, drives)),
            _ => None,
        },
    );
    join_all(answers).await.into_iter().flatten().collect()
}

/// Of each drive's free space, `reserve_bytes` do not count.
pub fn usage_of(survey: &Survey, reserve_bytes: u64) -> Usage {
    let mut usage = Usage::default();
    for (&node, drives) in survey {
        let mut capacity = 0u64;
        for drive in drives {
            capacity = capacity.saturating_add(drive.usable_bytes.saturating_sub(reserve_bytes));
            for &(id, bytes, _) in &drive.replicas {
                capacity = capacity.saturating_add(bytes);
                let largest = usage.partition_bytes.entry(id).or_default();
                *largest = bytes.max(*largest);
            }
        }
        usage.capacity_bytes.insert(node, capacity);
    }
    usage
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{PartitionId, TopicId};

    #[test]
    fn capacity_is_what_is_held_and_free_and_a_partition_is_as_large_as_its_largest_replica() {
        let id = PartitionId {
            topic: TopicId([1; 16]),
            index: 0,
        };
        let drive = |usable_bytes, replicas| DriveReport {
            path: String::new(),
            total_bytes: 1000,
            usable_bytes,
            failure: None,
            replicas,
        };
        let two_drives = vec![drive(500, vec![(id, 70, 0)]), drive(40, Vec::new())];
        let lagging = vec![drive(300, vec![(id, 20, 9)])];
        let usage = usage_of(&[(NodeId(1), two_drives), (NodeId(2), lagging)].into(), 100);
        assert!(usage.capacity_bytes.values().eq(&[470, 220]));
        assert_eq!(usage.partition_bytes[&id], 70);
    }
}
