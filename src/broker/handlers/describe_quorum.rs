//! DescribeQuorum. Any node answers, with what the controller's last heartbeat told it.
//!
//! Raft counts entries from 1 and Kafka offsets from 0, so a last index is an end offset.

use crate::broker::cluster::Cluster;
use crate::broker::session::Session;
use crate::controller::{QuorumStatus, Seat};
use crate::metadata::{self, Image};
use crate::protocol::AclOperation::Describe;
use crate::protocol::messages::describe_quorum::{
    DescribeQuorumRequest, DescribeQuorumResponse, Listener, Node, PartitionData, ReplicaState,
    TopicData,
};
use crate::protocol::{ErrorCode, LeaderEpoch, NodeId, Offset, Str, TopicId};

/// What Kafka calls its controller's log, which has the one partition 0.
const LOG_TOPIC: &str = "__cluster_metadata";
const LISTENER_NAME: &str = "PEER";

pub async fn describe_quorum(
    cluster: &Cluster,
    session: &Session,
    request: DescribeQuorumRequest,
) -> DescribeQuorumResponse {
    if !session.may_on_cluster(cluster, Describe) {
        return DescribeQuorumResponse {
            error_code: ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
            ..Default::default()
        };
    }
    let status = cluster.controller().status().await;
    let image = cluster.image();
    // As in Kafka, only a request for the log and nothing else is served.
    let is_for_log = matches!(&request.topics[..], [topic] if topic.topic_name == LOG_TOPIC
        && matches!(&topic.partitions[..], [partition] if partition.partition_index == 0));
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| match is_for_log {
            true => describe_log(&status, &image),
            false => PartitionData {
                partition_index: partition.partition_index,
                error_code: ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
                ..Default::default()
            },
        });
        TopicData {
            partitions: partitions.collect(),
            topic_name: topic.topic_name,
        }
    });
    DescribeQuorumResponse {
        topics: topics.collect(),
        nodes: image.nodes().map(describe_node).collect(),
        ..Default::default()
    }
}

fn describe_log(status: &QuorumStatus, image: &Image) -> PartitionData {
    let replicas = |seats: &[Seat]| seats.iter().map(|it| describe_seat(it, image)).collect();
    PartitionData {
        error_code: match status.leader {
            Some(_) => ErrorCode::NONE,
            None => ErrorCode::NOT_LEADER_OR_FOLLOWER,
        },
        leader_id: status.leader.unwrap_or(NodeId::NONE),
        leader_epoch: LeaderEpoch(status.term.try_into().unwrap_or(i32::MAX)),
        high_watermark: Offset(status.committed as i64),
        current_voters: replicas(&status.voters),
        observers: replicas(&status.learners),
        ..Default::default()
    }
}

fn describe_seat(seat: &Seat, image: &Image) -> ReplicaState {
    // A directory that has yet to register is not known.
    let node = image.node(seat.node).filter(|node| seat.is_of(node));
    let directory_id = node.map_or(0, |node| node.directory_id);
    ReplicaState {
        replica_id: seat.node,
        replica_directory_id: TopicId(u128::from(directory_id).to_be_bytes()),
        log_end_offset: seat.log_end.map_or(Offset::NONE, |end| Offset(end as i64)),
        ..Default::default()
    }
}

fn describe_node(node: &metadata::Node) -> Node {
    let listener = node.peer_address.as_deref().and_then(|address| {
        let (host, port) = address.rsplit_once(':')?;
        Some(Listener {
            name: LISTENER_NAME.into(),
            host: Str::copy_from(host.trim_matches(['[', ']'])),
            port: port.parse().ok()?,
        })
    });
    Node {
        node_id: node.id,
        listeners: listener.into_iter().collect(),
    }
}
