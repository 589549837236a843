//! DescribeQuorum, asked of each node.

use ringwake::internals::protocol::ErrorCode;
use ringwake::internals::protocol::messages::describe_quorum::{
    DescribeQuorumRequest, PartitionData, RequestedPartition, RequestedTopic,
};

use super::trio::{IDS, Trio, all_but};
use super::wire::ask;
use crate::harness::{Broker, eventually};

fn describe(node: &Broker) -> PartitionData {
    let request = DescribeQuorumRequest {
        topics: vec![RequestedTopic {
            topic_name: "__cluster_metadata".into(),
            partitions: vec![RequestedPartition { partition_index: 0 }],
        }],
    };
    let mut response = ask(&node.address(), 2, &request).expect("an answer");
    response.topics.remove(0).partitions.remove(0)
}

/// What each of `viewers` says, once they all name the same one of themselves as the leader.
fn agreed_views(trio: &Trio, viewers: &[i32]) -> Vec<PartitionData> {
    eventually("a controller", || {
        let views: Vec<_> = viewers.iter().map(|id| describe(&trio[*id])).collect();
        let leader = views[0].leader_id;
        let agrees =
            |view: &PartitionData| view.error_code == ErrorCode::NONE && view.leader_id == leader;
        (views.iter().all(agrees) && viewers.contains(&leader.0)).then_some(views)
    })
}

#[test]
fn every_node_describes_the_quorum_and_its_new_leader() {
    let mut trio = Trio::start();
    let before = agreed_views(&trio, &IDS);
    for view in &before {
        let mut voters: Vec<_> = view.current_voters.iter().map(|v| v.replica_id.0).collect();
        voters.sort_unstable();
        assert_eq!((voters, view.observers.len()), (IDS.into(), 0));
        assert!(view.high_watermark.0 > 0);
    }
    let first = before[0].leader_id.0;
    trio[first].kill();
    let after = agreed_views(&trio, &all_but(first));
    assert!(after[0].leader_epoch > before[0].leader_epoch);
}
