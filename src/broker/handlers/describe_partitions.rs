//! DescribeTopicPartitions: topics in order of name, a page of partitions at a time (KIP-966).

use std::collections::BTreeSet;

use super::discovery::describe_partition;
use crate::broker::access::pace_checks;
use crate::broker::cluster::Cluster;
use crate::broker::session::Session;
use crate::controller::check_topic_name;
use crate::metadata::{Image, PartitionState, is_internal_topic};
use crate::protocol::AclOperation::Describe;
use crate::protocol::messages::describe_topic_partitions::{
    Cursor, DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse,
    DescribeTopicPartitionsResponsePartition, DescribeTopicPartitionsResponseTopic,
};
use crate::protocol::{ErrorCode, Str};
use crate::security::acl::Resource;

const MAX_PAGE_PARTITIONS: i32 = 2000;

pub async fn describe_topic_partitions(
    cluster: &Cluster,
    session: &Session,
    request: DescribeTopicPartitionsRequest,
) -> DescribeTopicPartitionsResponse {
    let image = cluster.image();
    let asked: BTreeSet<&str> = request.topics.iter().map(|it| it.name.as_str()).collect();
    let mut response = DescribeTopicPartitionsResponse::default();
    let (first_name, first_index) = match &request.cursor {
        Some(cursor) => (cursor.topic_name.as_str(), cursor.partition_index),
        None => ("", 0),
    };
    let is_stray = request.cursor.is_some() && !asked.is_empty() && !asked.contains(first_name);
    if first_index < 0 || is_stray {
        let invalid = |name| refused(name, ErrorCode::INVALID_REQUEST);
        response.topics = asked.into_iter().map(invalid).collect();
        return response;
    }

    let all = image.topics().map(|topic| &*topic.name);
    let names = (all.take_while(|_| asked.is_empty())).chain(asked.iter().copied());
    let mut room = (request.response_partition_limit).clamp(1, MAX_PAGE_PARTITIONS);
    for (done, name) in names.skip_while(|name| *name < first_name).enumerate() {
        pace_checks(done).await;
        let resource = Resource::Topic(name);
        if asked.is_empty() && !session.may(cluster, Describe, resource) {
            continue;
        }
        let cursor_at = |partition_index| Cursor {
            topic_name: Str::copy_from(name),
            partition_index,
        };
        if room == 0 {
            response.next_cursor = Some(cursor_at(0));
            break;
        }
        if let Err(code) = session.check(cluster, Describe, resource) {
            response.topics.push(refused(name, code));
            continue;
        }
        let Some(topic) = image.topic(name) else {
            let code = match check_topic_name(name) {
                Ok(()) => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
                Err(_) => ErrorCode::INVALID_TOPIC_EXCEPTION,
            };
            response.topics.push(refused(name, code));
            continue;
        };
        let count = topic.partition_count();
        let start = if name == first_name { first_index } else { 0 }.min(count);
        let end = count.min(start + room);
        room -= end - start;
        let page = (start..end).map(|at| {
            partition(
                &image,
                &session.listener,
                at,
                &topic.partitions[at as usize],
            )
        });
        response.topics.push(DescribeTopicPartitionsResponseTopic {
            error_code: ErrorCode::NONE,
            name: Some(Str::copy_from(name)),
            topic_id: topic.id,
            is_internal: is_internal_topic(name),
            partitions: page.collect(),
            topic_authorized_operations: session.authorized_operations(cluster, resource),
        });
        if end < count {
            response.next_cursor = Some(cursor_at(end));
            break;
        }
    }
    response
}

fn refused(name: &str, error_code: ErrorCode) -> DescribeTopicPartitionsResponseTopic {
    DescribeTopicPartitionsResponseTopic {
        error_code,
        name: Some(Str::copy_from(name)),
        ..Default::default()
    }
}

fn partition(
    image: &Image,
    listener: &str,
    index: i32,
    state: &PartitionState,
) -> DescribeTopicPartitionsResponsePartition {
    let described = describe_partition(image, listener, index, state);
    DescribeTopicPartitionsResponsePartition {
        // Unlike in Metadata, having no leader is no error here.
        error_code: ErrorCode::NONE,
        partition_index: index,
        leader_id: described.leader_id,
        leader_epoch: described.leader_epoch,
        replica_nodes: described.replica_nodes,
        isr_nodes: described.isr_nodes,
        eligible_leader_replicas: Some(state.eligible.clone()),
        last_known_elr: Some(state.uncertain.iter().map(|it| it.node).collect()),
        offline_replicas: described.offline_replicas,
    }
}
