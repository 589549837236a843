//! DescribeClusterStatus. Any node answers from its own image, so it works without a controller.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::admin::{require, status};
use super::log_dirs::wire_size;
use crate::broker::balancer::survey_cluster;
use crate::broker::session::Session;
use crate::broker::shard::Shard;
use crate::controller::QuorumStatus;
use crate::metadata::{Ailment, Duty, Image, Node, NodeStatus, PartitionState};
use crate::peer::calls::DriveReport;
use crate::protocol::AclOperation::Describe;
use crate::protocol::messages::alter_node_duty::{LEAVING, MAINTENANCE, REGULAR};
use crate::protocol::messages::describe_cluster_status::{
    DAMAGED, DOWN, DescribeClusterStatusRequest, DescribeClusterStatusResponse, FULL, OFFLINE,
    STOPPING, StatusAilingReplica, StatusDrive, StatusNode, UP,
};
use crate::protocol::{NodeId, Str};
use crate::runtime;

const MAX_LISTED_AILING_REPLICAS: usize = 1_000;

pub async fn describe_cluster_status(
    shard: &Rc<Shard>,
    session: &Session,
    request: DescribeClusterStatusRequest,
) -> DescribeClusterStatusResponse {
    let cluster = &shard.cluster;
    if let denial @ Err(_) = require(cluster, session, Describe) {
        let (error_code, error_message) = status(denial);
        return DescribeClusterStatusResponse {
            error_code,
            error_message,
            ..Default::default()
        };
    }
    let mut drives = match request.include_drives {
        true => survey_cluster(shard).await,
        false => BTreeMap::new(),
    };
    let quorum = cluster.controller().status().await;
    let image = cluster.image();

    let nodes = image.nodes().map(|node| {
        let drives = drives.remove(&node.id).unwrap_or_default();
        describe_node(&image, node, &session.listener, &quorum, drives)
    });
    let mut response = DescribeClusterStatusResponse {
        cluster_id: Str::copy_from(image.cluster_id()),
        controller_id: quorum.leader.unwrap_or(NodeId::NONE),
        nodes: nodes.collect(),
        ..Default::default()
    };
    for topic in image.topics() {
        for (index, state) in (0..).zip(&topic.partitions) {
            count_partition(&mut response, state);
            count_replicas(&mut response.nodes, &image, state);
            list_ailing(&mut response.ailing_replicas, &topic.name, index, state);
            runtime::yield_if_needed().await;
        }
    }
    response
}

fn describe_node(
    image: &Image,
    node: &Node,
    listener: &str,
    quorum: &QuorumStatus,
    drives: Vec<DriveReport>,
) -> StatusNode {
    let address = (image.address(node, listener)).map(|(host, port)| match host.contains(':') {
        true => format!("[{host}]:{port}"),
        false => format!("{host}:{port}"),
    });
    StatusNode {
        node_id: node.id,
        duty: match image.duty(node.id) {
            Duty::Regular => REGULAR,
            Duty::Maintenance => MAINTENANCE,
            Duty::Leaving => LEAVING,
        },
        liveness: match node.status {
            NodeStatus::Active => UP,
            NodeStatus::Stopping => STOPPING,
            NodeStatus::Fenced => DOWN,
        },
        is_voter: quorum.voters.iter().any(|seat| seat.is_of(node)),
        rack: node.rack.as_deref().map(Str::copy_from),
        address: address.map(Str::from),
        peer_address: node.peer_address.as_deref().map(Str::copy_from),
        drives: drives.into_iter().map(describe_drive).collect(),
        ..Default::default()
    }
}

fn describe_drive(drive: DriveReport) -> StatusDrive {
    StatusDrive {
        path: drive.path.into(),
        total_bytes: wire_size(drive.total_bytes),
        usable_bytes: wire_size(drive.usable_bytes),
        replicas: drive.replicas.len() as i32,
        replica_bytes: wire_size(drive.replicas.iter().map(|(_, bytes, _)| bytes).sum()),
        failure: drive.failure.map(Str::from),
    }
}

fn count_partition(totals: &mut DescribeClusterStatusResponse, state: &PartitionState) {
    totals.partitions += 1;
    totals.offline_partitions += i32::from(state.leader.is_none());
    totals.under_replicated_partitions += i32::from(state.is_under_replicated());
    totals.moving_partitions += i32::from(state.moving.is_some());
}

/// `nodes` is in order of id.
fn count_replicas(nodes: &mut [StatusNode], image: &Image, state: &PartitionState) {
    let is_fit = |node| image.is_active(node) && image.is_fit_to_lead(node, state);
    for replica in &state.replicas {
        let id = replica.node;
        let Ok(position) = nodes.binary_search_by_key(&id, |node| node.node_id) else {
            continue;
        };
        let node = &mut nodes[position];
        node.replicas += 1;
        node.preferred_leaders += i32::from(state.preferred_leader() == Some(id));
        node.lagging_replicas += i32::from(state.leader.is_some() && !state.isr.contains(&id));
        node.ailing_replicas += i32::from(state.ailment(id).is_some());
        if state.leader == Some(id) {
            let has_heir = (state.isr.iter()).any(|&other| other != id && is_fit(other));
            node.leaders += 1;
            node.sole_leaders += i32::from(!has_heir);
        }
    }
}

fn list_ailing(
    list: &mut Vec<StatusAilingReplica>,
    topic: &str,
    partition_index: i32,
    state: &PartitionState,
) {
    let room = MAX_LISTED_AILING_REPLICAS - list.len();
    for &(node_id, ailment) in state.ailing.iter().take(room) {
        list.push(StatusAilingReplica {
            topic: Str::copy_from(topic),
            partition_index,
            node_id,
            ailment: match ailment {
                Ailment::Full => FULL,
                Ailment::Damaged => DAMAGED,
                Ailment::Offline => OFFLINE,
            },
        });
    }
}
