//! Hands each request to its handler.

use std::net::IpAddr;
use std::rc::Rc;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;

use super::reader::Inbound;
use super::{Connection, Hangup, Pending, table};
use crate::broker::handlers;
use crate::broker::session::Session;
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
        let producing = handlers::produce(
            shard,
            &connection.session,
            version,
            request,
            admission.bytes(),
        )
        .await;
        let producing = producing.ok_or(Hangup::Uncleared)?;
        let then = Then::Read(producing.best_shard);
        let (shard, connection) = (shard.clone(), connection.clone());
        let reply = async move {
            let response = producing.response(&shard, &connection.session).await;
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
        if matches!(header.key, ApiKey::JoinGroup | ApiKey::SyncGroup) {
            drop(shard.memory.replies.reserve(1).await);
            // It waits for other members, whose requests need memory too.
            let reply = enter_rebalance(&shard, &connection.session, header, body)?;
            drop(admission);
            return Ok(connection.while_reading(reply).await);
        }
        let reply = if header.key == ApiKey::Fetch {
            let may_wait = !admission.is_overdrawn();
            let exchange = Exchange {
                shard: &shard,
                connection: &connection,
                header: &header,
            };
            let fetch = exchange.answer(body, async |request: FetchRequest| {
                handlers::fetch(
                    &shard,
                    &connection.session,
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
            Box::pin(table::handle(
                &Exchange {
                    shard: &shard,
                    connection: &connection,
                    header: &header,
                },
                body,
            ))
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
    session: &Session,
    header: RequestHeader,
    body: Bytes,
) -> Result<LocalBoxFuture<'static, Frame>, Hangup> {
    let (id, version, caller) = (
        header.correlation_id,
        header.version,
        caller(&header, session.host),
    );
    Ok(if header.key == ApiKey::JoinGroup {
        let joined = handlers::join_group(shard, session, caller, decode_request(&header, body)?);
        Box::pin(async move { encode_response::<JoinGroupRequest>(id, version, &joined.await) })
    } else {
        let synced = handlers::sync_group(shard, session, caller, decode_request(&header, body)?);
        Box::pin(async move { encode_response::<SyncGroupRequest>(id, version, &synced.await) })
    })
}

pub(super) fn caller(header: &RequestHeader, host: IpAddr) -> Caller {
    Caller {
        version: header.version,
        client_id: header.client_id.clone().unwrap_or_default(),
        host,
        subject: None,
    }
}

/// One request on its way to its reply.
pub(super) struct Exchange<'a> {
    pub shard: &'a Rc<Shard>,
    pub connection: &'a Connection,
    pub header: &'a RequestHeader,
}

impl Exchange<'_> {
    pub async fn answer<R: Request>(
        &self,
        body: Bytes,
        handler: impl AsyncFnOnce(R) -> R::Response,
    ) -> Result<Frame, Hangup> {
        let header = self.header;
        let response = handler(decode_request(header, body)?).await;
        Ok(encode_response::<R>(
            header.correlation_id,
            header.version,
            &response,
        ))
    }
}
