//! Takes a transaction's marker to its partitions. The coordinator tries again where this fails.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::time::Instant;

use futures_util::future::{join, join_all};

use super::Groups;
use crate::broker::now_ms;
use crate::broker::replica::{Appended, Delivery, Receipt, Replica};
use crate::broker::routing::{ByShard, Share};
use crate::broker::shard::Shard;
use crate::coordination::Machine;
use crate::group::{Caller, Request, Response};
use crate::partition::Acks;
use crate::peer::calls::{Answer, Call};
use crate::protocol::batch::Marker;
use crate::protocol::{ErrorCode, PartitionId};
use crate::runtime::{self, ReplySender};
use crate::storage::Lease;
use crate::transaction::Marking;

/// A marker's body, and the room that its buffer has to spare.
const MARKER_BYTES: usize = 256;

/// Makes one call to each leader, and gives what is left to do.
pub async fn mark(shard: &Rc<Shard>, mut marking: Marking) -> Marking {
    let image = shard.cluster.image();
    let mut by_leader = BTreeMap::<_, Vec<_>>::new();
    for id in std::mem::take(&mut marking.partitions) {
        let leader = image.partition(id).and_then(|state| state.leader);
        by_leader.entry(leader).or_default().push(id);
    }
    let marker = marking.marker;
    let calls = by_leader.into_iter().map(async |(leader, partitions)| {
        let Some(leader) = leader else {
            return partitions;
        };
        match shard
            .call(leader, Call::Mark(marker, partitions.clone()))
            .await
        {
            Some(Answer::Unmarked(rest)) => rest,
            _ => partitions,
        }
    });
    marking.partitions = join_all(calls).await.concat();
    marking
}

/// Gives the partitions in which the marker is not known to be committed by the deadline.
pub async fn mark_here(
    shard: &Rc<Shard>,
    marker: Marker,
    partitions: Vec<PartitionId>,
    deadline: Instant,
) -> Vec<PartitionId> {
    let image = shard.cluster.image();
    let (mut unmarked, mut of_groups) = (Vec::new(), Vec::new());
    let mut by_shard = ByShard::default();
    for (place, id) in partitions.into_iter().enumerate() {
        let topic = image.topic_by_id(id.topic);
        match topic.map(|topic| (&*topic.name, shard.route(&image, topic, id.index))) {
            Some((Groups::TOPIC, _)) => of_groups.push(id),
            Some((_, Ok(route))) => by_shard.push(route.shard, place, id),
            _ => unmarked.push(id),
        }
    }
    let in_logs = by_shard.into_iter().map(async |share: Share<_>| {
        let (ids, (reply, outcomes)) = (share.items.clone(), runtime::reply());
        shard.on(share.shard, move |owner| {
            append(owner, marker, &ids, deadline, reply)
        });
        let outcomes = runtime::timeout_at(deadline, outcomes).await.flatten();
        let mut outcomes = outcomes.into_iter().flatten();
        let mut rest = share.items;
        rest.retain(|_| !matches!(outcomes.next(), Some(Ok(_))));
        rest
    });
    let in_groups = of_groups.into_iter().map(async |id| {
        let caller = Caller {
            version: 0,
            client_id: Default::default(),
            host: Ipv4Addr::UNSPECIFIED.into(),
            subject: None,
        };
        let answer = shard.ask_seat::<Groups>(id.index, (Request::Mark(marker), caller));
        let answer = runtime::timeout_at(deadline, answer).await;
        (answer != Some(Ok(Response::Mark(ErrorCode::NONE)))).then_some(id)
    });
    let (in_logs, in_groups) = join(join_all(in_logs), join_all(in_groups)).await;
    unmarked.extend(in_logs.into_iter().flatten());
    unmarked.extend(in_groups.into_iter().flatten());
    unmarked
}

/// Runs on the shard that owns the partitions.
fn append(
    shard: &Rc<Shard>,
    marker: Marker,
    partitions: &[PartitionId],
    deadline: Instant,
    reply: ReplySender<Vec<Result<Appended, ErrorCode>>>,
) {
    let bytes = partitions.len() * (MARKER_BYTES + Lease::BYTES_PER_BATCH);
    let delivery = Delivery {
        acks: Acks::All,
        deadline,
        receipt: Receipt::new(partitions.len(), reply, None),
        lease: shard.stores.lease(bytes),
        now: Instant::now(),
        now_ms: now_ms(),
    };
    for (place, &id) in partitions.iter().enumerate() {
        let append =
            |replica: &mut Replica| replica.append_marker(shard, &marker, place, &delivery);
        if let Err(code) = shard.replicas.with(id, append) {
            delivery.receipt.record(place, Err(code));
        }
    }
}
