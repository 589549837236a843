//! Hands each request to its handler.

use std::net::IpAddr;
use std::pin::pin;
use std::rc::Rc;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;

use super::envelope::Envelope;
use super::reader::{Admission, Inbound};
use super::{Connection, Hangup, Pending, table};
use crate::broker::handlers;
use crate::broker::metrics::{Span, Stopwatch};
use crate::broker::shard::Shard;
use crate::group::Caller;
use crate::protocol::messages::fetch::{FetchRequest, FetchResponse, OPENING_EPOCH};
use crate::protocol::messages::join_group::JoinGroupRequest;
use crate::protocol::messages::produce::ProduceRequest;
use crate::protocol::messages::sync_group::SyncGroupRequest;
use crate::protocol::{
    ApiKey, ErrorCode, Frame, Request, RequestHeader, decode_request, decode_request_header,
};
use crate::runtime::ShardId;
use crate::security::quota::Traffic;

/// What a connection does after taking a request.
pub(super) enum Then {
    /// Reads on. The request would have been cheapest on this shard.
    Read(Option<ShardId>),
    /// Waits until the request has been answered.
    Wait,
}

/// Starts a Produce request, or prepares any other, once its client's quotas allow.
pub(super) async fn dispatch(
    shard: &Rc<Shard>,
    connection: &Rc<Connection>,
    inbound: Inbound,
) -> Result<(Pending, Then), Hangup> {
    let Inbound { frame, admission } = inbound;
    let bytes = frame.len();
    let (header, body) = decode_request_header(frame)?;
    let stopwatch = Stopwatch::start(header.key);
    let throttle = &connection.throttle;
    if throttle.applies(shard, &connection.session, &header) {
        let admitting = throttle.admit(shard, traffic(header.key, bytes), &admission);
        if let Err(overloaded) = Box::pin(admitting).await {
            shard.metrics.count_throttled_request();
            return match header.key {
                ApiKey::Fetch => put_off_fetch(connection, &header, body),
                // Were only a Produce refused, those pipelined behind it could overtake its retry.
                _ => Err(Hangup::OverQuota(overloaded)),
            };
        }
    }
    let envelope = Envelope::of(&header);
    if header.key != ApiKey::Produce {
        let (shard, connection) = (shard.clone(), connection.clone());
        let reply = async move {
            let frame = run_alone(&shard, &connection, header, body, admission, &stopwatch).await?;
            stopwatch.mark(&shard.metrics, Span::Whole);
            if let (Some(frame), Some(delay)) = (&frame, connection.throttle.delay()) {
                shard.metrics.count_throttled_request();
                Box::pin(envelope.hold(&shard, &connection, frame, delay)).await;
            }
            Ok(frame)
        };
        return Ok((Box::pin(reply), Then::Wait));
    }

    let session = &connection.session;
    let request: ProduceRequest = throttle.time(|| decode_request(&header, body))?;
    let wants_reply = request.acks != 0;
    let producing = {
        let (held_bytes, received) = (admission.bytes(), stopwatch.started());
        let work = handlers::produce(
            shard,
            session,
            header.version,
            request,
            held_bytes,
            received,
        );
        throttle.meter(pin!(work)).await.ok_or(Hangup::Uncleared)?
    };
    // Now and not with the reply, since the next request is read before that.
    let delay = throttle.settle(0);
    if delay.is_some() {
        shard.metrics.count_throttled_request();
    }
    let then = Then::Read(producing.best_shard);
    let (shard, connection) = (shard.clone(), connection.clone());
    let reply = async move {
        let mut response = producing.response(&shard, &connection.session).await;
        stopwatch.mark(&shard.metrics, Span::Whole);
        drop(admission);
        if wants_reply {
            let frame = envelope.seal::<ProduceRequest>(&mut response, delay);
            if let Some(delay) = delay {
                drop(response);
                Box::pin(envelope.hold(&shard, &connection, &frame, delay)).await;
            }
            return Ok(Some(frame));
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
    Ok((Box::pin(reply), then))
}

fn traffic(key: ApiKey, bytes: usize) -> Traffic {
    use ApiKey::*;
    match key {
        Produce => Traffic::Produce { bytes },
        Fetch => Traffic::Fetch,
        // The last three share a member's connection with its heartbeats.
        Heartbeat
        | ConsumerGroupHeartbeat
        | JoinGroup
        | SyncGroup
        | LeaveGroup
        | ApiVersions
        | OffsetCommit
        | OffsetFetch => Traffic::Membership,
        _ => Traffic::Other,
    }
}

/// Answers a Fetch with nothing but its delay (KIP-219). Its session has missed it, and so is over.
fn put_off_fetch(
    connection: &Connection,
    header: &RequestHeader,
    body: Bytes,
) -> Result<(Pending, Then), Hangup> {
    let request: FetchRequest = decode_request(header, body)?;
    let mut response = FetchResponse::default();
    if request.session_epoch > OPENING_EPOCH {
        response.error_code = ErrorCode::FETCH_SESSION_ID_NOT_FOUND;
    }
    let frame = Envelope::of(header).settle::<FetchRequest>(&connection.throttle, response);
    Ok((Box::pin(async { Ok(Some(frame)) }), Then::Wait))
}

/// Answers any request but Produce.
async fn run_alone(
    shard: &Rc<Shard>,
    connection: &Connection,
    header: RequestHeader,
    body: Bytes,
    admission: Admission,
    stopwatch: &Stopwatch,
) -> Result<Option<Frame>, Hangup> {
    if header.key != ApiKey::Fetch {
        // The reply's size is not known yet, but it is not made while there is no room at all.
        drop(shard.memory.replies.reserve(1).await);
    }
    stopwatch.mark(&shard.metrics, Span::Queue);
    if matches!(header.key, ApiKey::JoinGroup | ApiKey::SyncGroup) {
        // It waits for other members, whose requests need memory too.
        let reply = enter_rebalance(shard, connection, header, body)?;
        drop(admission);
        return Ok(connection.while_reading(reply).await);
    }
    let exchange = Exchange {
        shard,
        connection,
        header: &header,
    };
    if header.key != ApiKey::Fetch {
        return Box::pin(table::handle(&exchange, body)).await.map(Some);
    }
    let fetch = exchange.answer(body, async |mut request: FetchRequest| {
        request.max_bytes = request.max_bytes.min(connection.throttle.max_fetch_bytes());
        handlers::fetch(
            shard,
            &connection.session,
            &connection.fetch_session,
            header.version,
            request,
            !admission.is_overdrawn(),
            stopwatch,
        )
        .await
    });
    connection.while_reading(fetch).await.transpose()
}

fn enter_rebalance<'a>(
    shard: &Rc<Shard>,
    connection: &'a Connection,
    header: RequestHeader,
    body: Bytes,
) -> Result<LocalBoxFuture<'a, Frame>, Hangup> {
    let (envelope, session) = (Envelope::of(&header), &connection.session);
    let caller = caller(&header, session.host);
    let throttle = &connection.throttle;
    throttle.time(|| {
        let reply: LocalBoxFuture<'a, Frame> = if header.key == ApiKey::JoinGroup {
            let joined =
                handlers::join_group(shard, session, caller, decode_request(&header, body)?);
            Box::pin(async move { envelope.settle::<JoinGroupRequest>(throttle, joined.await) })
        } else {
            let synced =
                handlers::sync_group(shard, session, caller, decode_request(&header, body)?);
            Box::pin(async move { envelope.settle::<SyncGroupRequest>(throttle, synced.await) })
        };
        Ok(reply)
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
        let (throttle, envelope) = (&self.connection.throttle, Envelope::of(self.header));
        let request = throttle.time(|| decode_request(self.header, body))?;
        let response = throttle.meter(pin!(handler(request))).await;
        Ok(envelope.settle::<R>(throttle, response))
    }
}
