//! Hands each request to its handler.

use std::rc::Rc;

use bytes::Bytes;

use super::reader::Inbound;
use super::{Connection, Hangup, Pending};
use crate::broker::handlers;
use crate::broker::shard::Shard;
use crate::protocol::messages::fetch::FetchRequest;
use crate::protocol::messages::produce::ProduceRequest;
use crate::protocol::{
    ApiKey, Frame, Request, RequestHeader, decode_request, decode_request_header, encode_response,
};
use crate::runtime::ShardId;

/// What a connection does after taking a request.
pub(super) enum Then {
    /// Reads on. The request would have been cheapest on this shard.
    Read(Option<ShardId>),
    /// Waits until the request has been answered.
    Wait,
}

/// Starts a Produce request, or prepares any other.
pub(super) async fn dispatch(
    shard: &Rc<Shard>,
    connection: &Rc<Connection>,
    inbound: Inbound,
) -> Result<(Pending, Then), Hangup> {
    let Inbound { frame, admission } = inbound;
    let (header, body) = decode_request_header(frame)?;
    let (version, correlation_id) = (header.version, header.correlation_id);
    if header.key == ApiKey::Produce {
        let request: ProduceRequest = decode_request(&header, body)?;
        let wants_reply = request.acks != 0;
        let producing = handlers::produce(shard, version, request, admission.bytes()).await;
        let then = Then::Read(producing.best_shard);
        let shard = shard.clone();
        let reply = async move {
            let response = producing.response(&shard).await;
            drop(admission);
            if wants_reply {
                return Ok(Some(encode_response::<ProduceRequest>(
                    correlation_id,
                    version,
                    &response,
                )));
            }
            let partitions = response
                .responses
                .iter()
                .flat_map(|topic| &topic.partition_responses);
            let failure = partitions
                .map(|partition| partition.error_code)
                .find(|code| code.is_error());
            failure.map_or(Ok(None), |code| Err(Hangup::Unacknowledged(code)))
        };
        return Ok((Box::pin(reply), then));
    }

    let (shard, connection) = (shard.clone(), connection.clone());
    let reply = async move {
        let reply = if header.key == ApiKey::Fetch {
            let may_wait = !admission.is_overdrawn();
            let fetch = answer(&header, body, async |request: FetchRequest| {
                handlers::fetch(
                    &shard,
                    &connection.fetch_session,
                    version,
                    request,
                    may_wait,
                )
                .await
            });
            connection.while_reading(fetch).await.transpose()
        } else {
            // The reply's size is not known yet, but it is not made while there is no room at all.
            drop(shard.memory.replies.reserve(1).await);
            Box::pin(handle(&shard, &header, body)).await.map(Some)
        };
        drop(admission);
        reply
    };
    Ok((Box::pin(reply), Then::Wait))
}

async fn handle(shard: &Rc<Shard>, header: &RequestHeader, body: Bytes) -> Result<Frame, Hangup> {
    let cluster = &shard.cluster;
    macro_rules! call {
        ($handler:ident($context:expr)) => {
            answer(header, body, async |request| {
                handlers::$handler($context, header.version, request).await
            })
            .await
        };
    }
    match header.key {
        ApiKey::Produce | ApiKey::Fetch => unreachable!("these have their own paths"),
        ApiKey::ListOffsets => call!(list_offsets(shard)),
        ApiKey::OffsetForLeaderEpoch => call!(offset_for_leader_epoch(shard)),
        ApiKey::DeleteRecords => call!(delete_records(shard)),
        ApiKey::ApiVersions => call!(api_versions(cluster)),
        ApiKey::Metadata => call!(metadata(cluster)),
        ApiKey::DescribeQuorum => call!(describe_quorum(cluster)),
        ApiKey::DescribeCluster => call!(describe_cluster(cluster)),
        ApiKey::FindCoordinator => call!(find_coordinator(cluster)),
        ApiKey::InitProducerId => call!(init_producer_id(cluster)),
        ApiKey::CreateTopics => call!(create_topics(cluster)),
        ApiKey::DeleteTopics => call!(delete_topics(cluster)),
        ApiKey::CreatePartitions => call!(create_partitions(cluster)),
        ApiKey::ElectLeaders => call!(elect_leaders(cluster)),
        ApiKey::DescribeTopicPartitions => call!(describe_topic_partitions(cluster)),
        ApiKey::DescribeConfigs => call!(describe_configs(cluster)),
        ApiKey::AlterConfigs => call!(alter_configs(cluster)),
        ApiKey::IncrementalAlterConfigs => call!(incremental_alter_configs(cluster)),
        key => Err(crate::protocol::DecodeError::UnknownApiKey(key.code()).into()),
    }
}

async fn answer<R: Request>(
    header: &RequestHeader,
    body: Bytes,
    handler: impl AsyncFnOnce(R) -> R::Response,
) -> Result<Frame, Hangup> {
    let response = handler(decode_request(header, body)?).await;
    Ok(encode_response::<R>(
        header.correlation_id,
        header.version,
        &response,
    ))
}
