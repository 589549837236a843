//! Makes a response into a frame that tells its client of any delay.

use super::Connection;
use super::throttle::{Delay, Throttle};
use crate::broker::shard::Shard;
use crate::protocol::{ApiKey, Frame, Request, RequestHeader, encode_response};

/// What a reply needs of its request's header. It keeps nothing of the request's frame alive.
#[derive(Clone, Copy)]
pub(super) struct Envelope {
    key: ApiKey,
    version: i16,
    correlation_id: i32,
}

impl Envelope {
    pub fn of(header: &RequestHeader) -> Self {
        Self {
            key: header.key,
            version: header.version,
            correlation_id: header.correlation_id,
        }
    }

    pub fn seal<R: Request>(self, response: &mut R::Response, delay: Option<Delay>) -> Frame {
        if let (Some(delay), Some(millis)) = (delay, R::throttle_time_ms(response)) {
            *millis = delay.millis();
        }
        encode_response::<R>(self.correlation_id, self.version, response)
    }

    /// Also charges the request to its quotas. That takes the reply's size, so a throttled reply
    /// is encoded twice.
    pub fn settle<R: Request>(self, throttle: &Throttle, mut response: R::Response) -> Frame {
        let frame = throttle.time(|| self.seal::<R>(&mut response, None));
        match throttle.settle(frame.len()) {
            None => frame,
            delay => self.seal::<R>(&mut response, delay),
        }
    }

    /// Returns when a throttled reply is to be sent.
    pub async fn hold(self, shard: &Shard, connection: &Connection, frame: &Frame, delay: Delay) {
        if expects_late_reply(self.key, self.version) {
            let holding = connection.throttle.hold_reply(shard, delay, frame.len());
            connection.while_reading(holding).await;
        }
    }
}

/// Before KIP-219, `throttle_time_ms` told a client how late its reply was, and not how long to wait.
fn expects_late_reply(key: ApiKey, version: i16) -> bool {
    use ApiKey::*;
    let first_prompt_version = match key {
        Fetch => 8,
        Produce | Metadata => 6,
        OffsetCommit | OffsetFetch => 4,
        ListOffsets | JoinGroup | CreateTopics => 3,
        ApiVersions | FindCoordinator | Heartbeat | LeaveGroup | SyncGroup | DescribeGroups
        | ListGroups | DeleteTopics | DescribeConfigs => 2,
        InitProducerId | AddPartitionsToTxn | AddOffsetsToTxn | EndTxn | TxnOffsetCommit
        | DeleteRecords | DeleteGroups | CreatePartitions | AlterConfigs => 1,
        _ => 0,
    };
    version < first_prompt_version
}
