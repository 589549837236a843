//! Both ends of the call that fetches a damaged range. Any replica answers, whatever its role:
//! the one that asks tells by the leader epochs whether the batches are its own.

use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;

use crate::broker::shard::Shard;
use crate::metadata::{Image, NodeStatus};
use crate::peer::calls::{Answer, Call, Donation};
use crate::protocol::{Batch, NodeId, Offset, PartitionId};
use crate::runtime::ShardId;
use crate::storage::{Donors, Patch};

/// The other replicas of a partition, for one attempt at a repair.
pub struct Peers<'a> {
    shard: &'a Rc<Shard>,
    id: PartitionId,
    peers: Vec<Peer>,
}

struct Peer {
    node: NodeId,
    /// It is down or has left a call unanswered, and is not asked again.
    is_silent: bool,
}

impl<'a> Peers<'a> {
    /// Followers that are in sync come first, which spares the leader.
    pub fn of(shard: &'a Rc<Shard>, image: &Image, id: PartitionId) -> Self {
        let mut peers = Vec::new();
        if let Some(state) = image.partition(id) {
            let nodes = state.nodes();
            let others = nodes.filter(|&node| node != shard.cluster.node_id());
            peers.extend(others.map(|node| Peer {
                node,
                is_silent: (image.node(node)).is_none_or(|it| it.status == NodeStatus::Fenced),
            }));
            peers.sort_by_key(|it| (!state.isr.contains(&it.node), state.leader == Some(it.node)));
        }
        Self { shard, id, peers }
    }

    pub fn have_all_answered(&self) -> bool {
        self.peers.iter().all(|peer| !peer.is_silent)
    }
}

impl Donors for Peers<'_> {
    fn count(&self) -> usize {
        self.peers.len()
    }

    async fn ask(&mut self, donor: usize, offsets: Range<Offset>) -> Option<Patch> {
        let peer = Some(&mut self.peers[donor]).filter(|peer| !peer.is_silent)?;
        let call = Call::Donate(self.id, offsets.start, offsets.end);
        let Some(Answer::Donated(donation)) = self.shard.call(peer.node, call).await else {
            peer.is_silent = true;
            return None;
        };
        let Donation {
            batches,
            purged_below,
        } = donation?;
        let mut bytes = Bytes::from(batches);
        Some(Patch {
            batches: std::iter::from_fn(|| Batch::split_from(&mut bytes).ok()?).collect(),
            purged_below,
        })
    }
}

/// The first of these offsets, if this node has them intact.
pub async fn donate(shard: &Shard, id: PartitionId, offsets: Range<Offset>) -> Option<Donation> {
    let image = shard.cluster.image();
    let owner = image.shard_of(shard.cluster.node_id(), image.partition(id)?)?;
    let read = async move |owner: Rc<Shard>| {
        let log = owner.replicas.with(id, |it| Ok(it.log.clone())).ok()?;
        let patch = owner.store_of(&log).donate(&log, offsets).await?;
        let parts = (patch.batches.iter()).flat_map(|it| [it.header.as_bytes(), &it.body]);
        Some(Donation {
            batches: parts.collect::<Vec<_>>().concat(),
            purged_below: patch.purged_below,
        })
    };
    shard.mailboxes.ask(ShardId(owner), read).await?
}
