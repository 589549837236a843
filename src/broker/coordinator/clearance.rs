//! Asks a transaction's coordinator whether a producer may begin to write to partitions (KIP-890).

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::{Transactions, locate};
use crate::broker::shard::Shard;
use crate::peer::calls::{Answer, Call};
use crate::protocol::ErrorCode;
use crate::protocol::batch::Clearance;
use crate::runtime;
use crate::transaction::{Enquiry, Request, Response};

/// Outlasts a coordinator's failover.
const PATIENCE: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// One for each partition.
type Verdicts = Vec<Result<Clearance, ErrorCode>>;

/// Tries until the verdicts are final, wherever the coordinator is. `None` if that takes too long.
pub async fn clear(shard: &Rc<Shard>, enquiry: &Enquiry) -> Option<Verdicts> {
    let deadline = Instant::now() + PATIENCE;
    let mut pause = FIRST_PAUSE;
    while Instant::now() < deadline {
        let is_final = |verdicts: &Verdicts| {
            let mut codes = verdicts.iter().filter_map(|verdict| verdict.err());
            verdicts.len() == enquiry.partitions.len() && !codes.any(ErrorCode::is_retriable)
        };
        if let Some(verdicts) = ask_once(shard, enquiry).await.filter(is_final) {
            return Some(verdicts);
        }
        runtime::sleep(pause).await;
        pause = LONGEST_PAUSE.min(2 * pause);
    }
    None
}

async fn ask_once(shard: &Rc<Shard>, enquiry: &Enquiry) -> Option<Verdicts> {
    let image = shard.cluster.image();
    let (_, leader) = locate::<Transactions>(&image, &enquiry.transactional_id)?;
    let call = Call::Clear {
        transactional_id: enquiry.transactional_id.to_string(),
        producer: enquiry.producer,
        producer_epoch: enquiry.producer_epoch,
        partitions: enquiry.partitions.clone(),
        may_add: enquiry.may_add,
    };
    let Answer::Cleared(verdicts) = shard.call(leader?, call).await? else {
        return None;
    };
    let verdicts = verdicts
        .into_iter()
        .map(|verdict| match verdict.map_err(ErrorCode) {
            // The code that every version of Produce and TxnOffsetCommit has for it.
            Err(ErrorCode::PRODUCER_FENCED) => Err(ErrorCode::INVALID_PRODUCER_EPOCH),
            verdict => verdict,
        });
    Some(verdicts.collect())
}

/// Asks a coordinator on this node, once.
pub async fn clear_here(shard: &Rc<Shard>, enquiry: Enquiry) -> Verdicts {
    let (id, count) = (enquiry.transactional_id.clone(), enquiry.partitions.len());
    match shard
        .ask_coordinator::<Transactions>(&id, Request::Clear(enquiry))
        .await
    {
        Ok(Response::Clear(verdicts)) => verdicts,
        Ok(_) => unreachable!("a response is of its request's kind"),
        Err(code) => vec![Err(code); count],
    }
}
