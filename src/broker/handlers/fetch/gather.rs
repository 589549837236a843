//! Asks the owners for a Fetch's partitions, applies its limit across them, and waits while there
//! is too little. After a wait it asks only about the partitions that have something.

use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::read::{self, Fetched, Outcome, Reach, Reads, Wanted, bytes};
use crate::broker::metrics::Stopwatch;
use crate::broker::routing::{ByShard, Route};
use crate::broker::shard::Shard;
use crate::broker::watch::{Slot, Tag, Watch};
use crate::partition::Isolation;
use crate::protocol::messages::fetch::{FetchPartition, FetchRequest};
use crate::protocol::{Batch, ErrorCode};
use crate::runtime;

const MAX_WAIT: Duration = Duration::from_secs(600);
/// The least that a reply is allowed when memory is short.
const MIN_GRANT_BYTES: usize = 256 << 10;

/// What a request asks of its partitions together.
pub struct Terms<'a> {
    stopwatch: &'a Stopwatch,
    deadline: Option<Instant>,
    isolation: Isolation,
    reach: Reach,
    min_bytes: usize,
    max_bytes: usize,
    /// The watch outlasts the request.
    is_standing: bool,
}

impl<'a> Terms<'a> {
    pub fn new(
        shard: &Shard,
        request: &FetchRequest,
        reach: Reach,
        may_wait: bool,
        stopwatch: &'a Stopwatch,
    ) -> Self {
        let wait = Duration::from_millis(request.max_wait_ms.max(0) as u64).min(MAX_WAIT);
        let max_bytes = bytes(request.max_bytes).min(shard.cluster.settings().fetch_max_bytes);
        Self {
            stopwatch,
            deadline: (may_wait && !wait.is_zero()).then(|| Instant::now() + wait),
            isolation: Isolation::from_level(request.isolation_level),
            reach,
            min_bytes: bytes(request.min_bytes).min(max_bytes.max(1)),
            max_bytes,
            is_standing: false,
        }
    }

    pub fn standing(self) -> Self {
        Self {
            is_standing: true,
            ..self
        }
    }

    pub fn may_wait(&self) -> bool {
        self.deadline.is_some()
    }
}

/// One partition on its way into a reply.
pub struct Item {
    pub slot: Slot,
    /// The limit is spent in this order.
    pub turn: u64,
    pub wanted: FetchPartition,
    pub route: Result<Route, ErrorCode>,
    /// For the next read to subscribe with, unless the partition is watched already.
    pub tag: Option<Tag>,
    /// `None` while it needs reading.
    pub outcome: Option<Outcome>,
}

impl Item {
    pub fn into_outcome(self) -> Outcome {
        self.outcome.expect("gathering reads every item")
    }
}

/// Gives every item its outcome. They come and stay in the order of their turns, and are joined
/// by what `newcomer` makes of any other slot that changes.
pub async fn gather(
    shard: &Rc<Shard>,
    terms: Terms<'_>,
    items: &mut Vec<Item>,
    watch: Option<&Arc<Watch>>,
    newcomer: impl Fn(Slot) -> Option<Item>,
) {
    loop {
        let deadline = terms.deadline.filter(|&due| Instant::now() < due);
        let may_wait = deadline.is_some() && terms.min_bytes > 0;
        ask_owners(shard, &terms, may_wait, items, watch).await;
        let (found_bytes, is_final) = apply_limit(items, terms.max_bytes);
        if is_final || found_bytes >= terms.min_bytes {
            return;
        }
        let (Some(watch), Some(deadline)) = (watch, deadline) else {
            return;
        };
        let found = items
            .iter()
            .filter_map(|item| item.outcome.as_ref()?.as_ref().ok());
        let wake_at = found
            .filter_map(|it| it.put_off_until)
            .fold(deadline, Instant::min);
        // Nothing pays for batches that are held during a wait, so they are read again.
        let is_unsettled = |it: &Fetched| !it.batches.is_empty() || it.put_off_until.is_some();
        for item in items.iter_mut() {
            item.outcome
                .take_if(|outcome| outcome.as_ref().is_ok_and(is_unsettled));
        }
        let waiting = pin!(runtime::timeout_at(
            wake_at,
            watch.wait_for(terms.min_bytes - found_bytes)
        ));
        terms.stopwatch.pause_for(&shard.metrics, waiting).await;
        let mut changed: HashSet<_> = watch.take_changed().into_iter().collect();
        for item in items.iter_mut().filter(|item| changed.remove(&item.slot)) {
            item.outcome = None;
        }
        if !changed.is_empty() {
            items.extend(changed.into_iter().filter_map(&newcomer));
            items.sort_unstable_by_key(|item| item.turn);
        }
    }
}

/// Reads the items that need it, with one message to each owner.
async fn ask_owners(
    shard: &Rc<Shard>,
    terms: &Terms<'_>,
    may_wait: bool,
    items: &mut [Item],
    watch: Option<&Arc<Watch>>,
) {
    let mut by_shard = ByShard::default();
    for (place, item) in items.iter_mut().enumerate() {
        if item.outcome.is_some() {
            continue;
        }
        if let Ok(route) = item.route {
            let wanted = Wanted {
                id: route.id,
                partition: item.wanted.clone(),
                tag: item.tag.take(),
            };
            by_shard.push(route.shard, place, wanted);
        }
        // An owner that has exited leaves this in place.
        let code = item.route.err();
        item.outcome = Some(Err(code.unwrap_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)));
    }
    let (replies, owners) = (&shard.memory.replies, by_shard.len());
    if owners == 0 {
        return;
    }
    // Owners read side by side, so each may need the whole limit unless memory is short.
    let affordable_bytes = (replies.available() / 8).max(MIN_GRANT_BYTES) / owners;
    let max_bytes = terms.max_bytes.min(affordable_bytes);
    let _granted = replies.reserve(max_bytes * owners).await;
    let asked = by_shard.into_iter().map(|share| {
        let (reply, answer) = runtime::reply();
        let reads = Reads {
            wanted: share.items,
            isolation: terms.isolation,
            reach: terms.reach.clone(),
            max_bytes,
            may_wait,
            watch: watch.map(Arc::downgrade),
            watch_below_bytes: match terms.is_standing {
                true => usize::MAX,
                false => terms.min_bytes,
            },
        };
        shard.on(share.shard, move |owner| {
            read::serve(owner, &reads, |outcomes| reply.send(outcomes));
        });
        (share.places, answer)
    });
    for (places, answer) in asked.collect::<Vec<_>>() {
        for (place, outcome) in places.into_iter().zip(answer.await.unwrap_or_default()) {
            items[place].outcome = Some(outcome);
        }
    }
}

/// Spends the limit in order. The very first batch is sent whatever its size, or its reader would
/// never get past it (KIP-74). Returns the bytes kept, and whether waiting would gain nothing.
fn apply_limit(items: &mut [Item], max_bytes: usize) -> (usize, bool) {
    let (mut spent_bytes, mut is_final) = (0, false);
    for item in items {
        let Some(Ok(fetched)) = &mut item.outcome else {
            is_final = true;
            continue;
        };
        // An owner waives this for its own first batch, which need not be the reply's.
        let partition_bytes = bytes(item.wanted.partition_max_bytes);
        let fits = |batch: &&Batch| {
            let fits = spent_bytes == 0
                || (spent_bytes + batch.size() <= max_bytes && batch.size() <= partition_bytes);
            spent_bytes += if fits { batch.size() } else { 0 };
            fits
        };
        let kept = fetched.batches.iter().take_while(fits).count();
        fetched.has_more |= kept < fetched.batches.len();
        fetched.batches.truncate(kept);
        let end = fetched.batches.last().map(|last| last.header.end_offset());
        fetched.aborted.retain(|it| Some(it.first_offset) < end);
        is_final |= (fetched.has_more && fetched.put_off_until.is_none()) || fetched.is_referral();
    }
    (spent_bytes, is_final)
}
