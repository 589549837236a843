//! Tells a client that has come to the wrong leader where the right one is, which saves it a
//! Metadata request (KIP-951).

use std::collections::BTreeMap;

use crate::broker::routing::find_topic;
use crate::broker::shard::Shard;
use crate::protocol::messages::produce::{LeaderIdAndEpoch, NodeEndpoint};
use crate::protocol::{ErrorCode, NodeId, Str, TopicId};

pub struct LeaderHints<'a> {
    shard: &'a Shard,
    listener: &'a str,
    endpoints: BTreeMap<NodeId, NodeEndpoint>,
}

impl<'a> LeaderHints<'a> {
    pub fn new(shard: &'a Shard, listener: &'a str) -> Self {
        Self {
            shard,
            listener,
            endpoints: BTreeMap::new(),
        }
    }

    /// The partition's leader, if `error` calls for it and there is one.
    pub fn for_error(
        &mut self,
        error: ErrorCode,
        (name, id): (&Str, Option<TopicId>),
        index: i32,
    ) -> Option<LeaderIdAndEpoch> {
        if !matches!(
            error,
            ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::FENCED_LEADER_EPOCH
        ) {
            return None;
        }
        let image = self.shard.cluster.image();
        let state = find_topic(&image, name, id).ok()?.partition(index)?;
        let node = image.node(state.leader?)?;
        let (host, port) = image.address(node, self.listener)?;
        self.endpoints
            .entry(node.id)
            .or_insert_with(|| NodeEndpoint {
                node_id: node.id,
                host: Str::copy_from(host),
                port: port.into(),
                rack: node.rack.as_deref().map(Str::copy_from),
            });
        Some(LeaderIdAndEpoch {
            leader_id: node.id,
            leader_epoch: state.leader_epoch,
        })
    }

    /// Where to reach the leaders that were named.
    pub fn into_endpoints(self) -> Vec<NodeEndpoint> {
        self.endpoints.into_values().collect()
    }
}
