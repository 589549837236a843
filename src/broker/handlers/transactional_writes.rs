//! A Produce request's first writes in a transaction, which its coordinator must clear.
//!
//! The connection reads nothing further meanwhile, so later batches cannot overtake these.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use futures_util::future::join_all;

use crate::broker::coordinator::clear;
use crate::broker::routing::{ByShard, Share};
use crate::broker::shard::Shard;
use crate::protocol::batch::Clearance;
use crate::protocol::{Batch, BatchHeader, ErrorCode, PartitionId, Str};
use crate::runtime;
use crate::transaction::Enquiry;

/// From this version a first write adds its partition to the transaction (KIP-890).
const FIRST_VERSION_THAT_ADDS: i16 = 12;

type Verdicts = HashMap<PartitionId, Result<Clearance, ErrorCode>>;

/// The verdict on each partition that needed one.
#[derive(Clone, Default)]
pub struct Clearances(Option<Arc<Verdicts>>);

impl Clearances {
    /// `None` if the coordinator cannot be reached.
    pub async fn gather(
        shard: &Rc<Shard>,
        version: i16,
        transactional_id: Str,
        batches: &ByShard<(PartitionId, Batch)>,
    ) -> Option<Self> {
        let asked = batches
            .shares()
            .iter()
            .map(|share| first_writes(shard, share));
        let writes = join_all(asked).await.concat();
        let Some(&(_, first)) = writes.first() else {
            return Some(Self::default());
        };
        let mut verdicts = Verdicts::default();
        let mut partitions = Vec::new();
        let items = batches.shares().iter().flat_map(|share| &share.items);
        let has_one_author = all_are_by(&first, items.map(|(_, batch)| &batch.header));
        let refusal = ErrorCode::INVALID_PRODUCER_ID_MAPPING;
        for (id, _) in writes {
            if verdicts.insert(id, Err(refusal)).is_none() {
                partitions.push(id);
            }
        }
        if has_one_author {
            let enquiry = Enquiry {
                transactional_id,
                producer: first.producer_id(),
                producer_epoch: first.producer_epoch(),
                partitions,
                may_add: version >= FIRST_VERSION_THAT_ADDS,
            };
            let given = clear(shard, &enquiry).await?;
            verdicts.extend(enquiry.partitions.into_iter().zip(given));
        }
        Some(Self(Some(Arc::new(verdicts))))
    }

    #[inline]
    pub fn of(&self, id: PartitionId) -> Result<Option<Clearance>, ErrorCode> {
        let verdict = self.0.as_ref().and_then(|verdicts| verdicts.get(&id));
        verdict.copied().transpose()
    }
}

/// A clearance is for one producer, so a request that names two gets none. A batch that needs none
/// counts too, since its transaction may end while the coordinator is asked.
fn all_are_by<'a>(first: &BatchHeader, headers: impl Iterator<Item = &'a BatchHeader>) -> bool {
    let author = |header: &BatchHeader| (header.producer_id(), header.producer_epoch());
    let mut transactional = headers.filter(|header| header.is_transactional());
    transactional.all(|header| author(header) == author(first))
}

/// The batches of one owner's share that would open a transaction in their partition.
async fn first_writes(
    shard: &Rc<Shard>,
    share: &Share<(PartitionId, Batch)>,
) -> Vec<(PartitionId, BatchHeader)> {
    let mut writes: Vec<_> = share
        .items
        .iter()
        .map(|(id, it)| (*id, it.header))
        .collect();
    let (reply, answer) = runtime::reply();
    shard.on(share.shard, move |owner| {
        writes.retain(|(id, header)| {
            // A replica that the owner has yet to open may be there when the batch is.
            let needs = (owner.replicas).with(*id, |replica| Ok(replica.needs_clearance(header)));
            needs.unwrap_or(header.is_transactional())
        });
        reply.send(writes);
    });
    answer.await.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Offset;
    use crate::protocol::batch::sample::Sample;

    #[test]
    fn every_transactional_batch_of_a_request_must_have_the_cleared_producer_and_epoch() {
        let by = |producer, epoch| Sample::at(Offset::ZERO).producer(producer, epoch, 0);
        let first = by(1, 0).transactional().batch().header;
        for (other, is_allowed) in [
            (by(1, 0).transactional(), true),
            (by(2, 0), true),
            (by(2, 0).transactional(), false),
            (by(1, 1).transactional(), false),
        ] {
            let headers = [first, other.batch().header];
            assert_eq!(all_are_by(&first, headers.iter()), is_allowed);
        }
    }
}
