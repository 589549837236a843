//! Hands each request to its handler.

use std::net::IpAddr;
use std::rc::Rc;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;

use super::reader::Inbound;
use super::{Connection, Hangup, Pending};
use crate::broker::handlers;
use crate::broker::shard::Shard;
use crate::group::Caller;
use crate::protocol::messages::fetch::FetchRequest;
use crate::protocol::messages::join_group::JoinGroupRequest;
use crate::protocol::messages::produce::ProduceRequest;
use crate::protocol::messages::sync_group::SyncGroupRequest;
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
        let producing = producing.ok_or(Hangup::Uncleared)?;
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
        let peer = connection.stream.peer_addr().ip();
        if matches!(header.key, ApiKey::JoinGroup | ApiKey::SyncGroup) {
            drop(shard.memory.replies.reserve(1).await);
            // It waits for other members, whose requests need memory too.
            let reply = enter_rebalance(&shard, header, body, peer)?;
            drop(admission);
            return Ok(connection.while_reading(reply).await);
        }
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
            Box::pin(handle(&shard, &header, body, peer))
                .await
                .map(Some)
        };
        drop(admission);
        reply
    };
    Ok((Box::pin(reply), Then::Wait))
}

fn enter_rebalance(
    shard: &Rc<Shard>,
    header: RequestHeader,
    body: Bytes,
    peer: IpAddr,
) -> Result<LocalBoxFuture<'static, Frame>, Hangup> {
    let (id, version, caller) = (header.correlation_id, header.version, caller(&header, peer));
    Ok(if header.key == ApiKey::JoinGroup {
        let joined = handlers::join_group(shard, caller, decode_request(&header, body)?);
        Box::pin(async move { encode_response::<JoinGroupRequest>(id, version, &joined.await) })
    } else {
        let synced = handlers::sync_group(shard, caller, decode_request(&header, body)?);
        Box::pin(async move { encode_response::<SyncGroupRequest>(id, version, &synced.await) })
    })
}

fn caller(header: &RequestHeader, host: IpAddr) -> Caller {
    Caller {
        version: header.version,
        client_id: header.client_id.clone().unwrap_or_default(),
        host,
    }
}

async fn handle(
    shard: &Rc<Shard>,
    header: &RequestHeader,
    body: Bytes,
    peer: IpAddr,
) -> Result<Frame, Hangup> {
    let cluster = &shard.cluster;
    let caller = || caller(header, peer);
    macro_rules! call {
        ($handler:ident($context:expr)) => {
            call!($handler($context, header.version))
        };
        ($handler:ident($context:expr, $asker:expr)) => {
            answer(header, body, async |request| {
                handlers::$handler($context, $asker, request).await
            })
            .await
        };
    }
    match header.key {
        ApiKey::Produce | ApiKey::Fetch | ApiKey::JoinGroup | ApiKey::SyncGroup => {
            unreachable!("these have their own paths")
        }
        ApiKey::ListOffsets => call!(list_offsets(shard)),
        ApiKey::OffsetForLeaderEpoch => call!(offset_for_leader_epoch(shard)),
        ApiKey::DeleteRecords => call!(delete_records(shard)),
        ApiKey::ApiVersions => call!(api_versions(cluster)),
        ApiKey::Metadata => call!(metadata(cluster)),
        ApiKey::DescribeQuorum => call!(describe_quorum(cluster)),
        ApiKey::DescribeCluster => call!(describe_cluster(cluster)),
        ApiKey::FindCoordinator => call!(find_coordinator(cluster)),
        ApiKey::InitProducerId => call!(init_producer_id(shard)),
        ApiKey::CreateTopics => call!(create_topics(cluster)),
        ApiKey::DeleteTopics => call!(delete_topics(cluster)),
        ApiKey::CreatePartitions => call!(create_partitions(cluster)),
        ApiKey::ElectLeaders => call!(elect_leaders(cluster)),
        ApiKey::DescribeTopicPartitions => call!(describe_topic_partitions(cluster)),
        ApiKey::DescribeConfigs => call!(describe_configs(cluster)),
        ApiKey::AlterConfigs => call!(alter_configs(cluster)),
        ApiKey::IncrementalAlterConfigs => call!(incremental_alter_configs(cluster)),
        ApiKey::Heartbeat => call!(heartbeat(shard, caller())),
        ApiKey::LeaveGroup => call!(leave_group(shard, caller())),
        ApiKey::ConsumerGroupHeartbeat => call!(consumer_group_heartbeat(shard, caller())),
        ApiKey::OffsetCommit => call!(offset_commit(shard, caller())),
        ApiKey::OffsetFetch => call!(offset_fetch(shard, caller())),
        ApiKey::OffsetDelete => call!(offset_delete(shard, caller())),
        ApiKey::DescribeGroups => call!(describe_groups(shard, caller())),
        ApiKey::ConsumerGroupDescribe => call!(consumer_group_describe(shard, caller())),
        ApiKey::DeleteGroups => call!(delete_groups(shard, caller())),
        ApiKey::ListGroups => call!(list_groups(shard, caller())),
        ApiKey::TxnOffsetCommit => call!(txn_offset_commit(shard, caller())),
        ApiKey::AddPartitionsToTxn => call!(add_partitions_to_txn(shard)),
        ApiKey::AddOffsetsToTxn => call!(add_offsets_to_txn(shard)),
        ApiKey::EndTxn => call!(end_txn(shard)),
        ApiKey::DescribeTransactions => call!(describe_transactions(shard)),
        ApiKey::ListTransactions => call!(list_transactions(shard)),
        ApiKey::DescribeProducers => call!(describe_producers(shard)),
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
