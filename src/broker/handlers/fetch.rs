//! Fetch. The owners read, the connection's shard applies the request's limit across them, and a
//! request that has too little waits for its partitions to wake it.

use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::hints::LeaderHints;
use crate::broker::routing::{ByShard, find_topic};
use crate::broker::shard::Shard;
use crate::broker::watch::Watch;
use crate::partition::EpochEnd;
use crate::protocol::messages::fetch::{
    EpochEndOffset, FetchPartition, FetchRequest, FetchResponse, FetchableTopicResponse,
    PartitionData,
};
use crate::protocol::{Batch, ErrorCode, LeaderEpoch, Offset, PartitionId, Records};
use crate::runtime;
use crate::storage::disk::BLOCK_BYTES;
use crate::storage::{Log, ReadLimit};

const FIRST_VERSION_WITH_IDS: i16 = 13;
const READ_COMMITTED: i8 = 1;
const MAX_WAIT: Duration = Duration::from_secs(600);
/// The least that a reply is allowed when memory is short.
const MIN_GRANT_BYTES: usize = 256 << 10;

type Wanted = (PartitionId, FetchPartition);
type Outcome = Result<Fetched, ErrorCode>;

#[derive(Clone, Default)]
struct Fetched {
    batches: Vec<Batch>,
    /// The partition's own limit, which an owner waives for its first batch.
    max_bytes: usize,
    log_start: Offset,
    high_watermark: Offset,
    /// Committed batches were left out, so waiting for more would gain nothing.
    has_more: bool,
    /// Where the client's idea of the log parts from ours.
    diverging: Option<EpochEnd>,
}

pub async fn fetch(
    shard: &Rc<Shard>,
    version: i16,
    request: FetchRequest,
    may_wait: bool,
) -> FetchResponse {
    // Sessions are declined by answering with id 0, so no client has one to continue.
    if !matches!(request.session_epoch, -1 | 0) {
        return FetchResponse {
            error_code: ErrorCode::FETCH_SESSION_ID_NOT_FOUND,
            ..FetchResponse::default()
        };
    }
    let wait = Duration::from_millis(if may_wait {
        request.max_wait_ms.max(0) as u64
    } else {
        0
    });
    let deadline = Instant::now() + wait.min(MAX_WAIT);
    let max_bytes = bytes(request.max_bytes).min(shard.cluster.settings().fetch_max_bytes);
    let min_bytes = bytes(request.min_bytes).min(max_bytes.max(1));
    loop {
        let watch = (Instant::now() < deadline).then(Arc::<Watch>::default);
        let outcomes = look(
            shard,
            version,
            &request,
            max_bytes,
            watch.as_ref().map(Arc::downgrade),
        )
        .await;
        let found_bytes: usize = outcomes
            .iter()
            .flatten()
            .flat_map(|fetched| &fetched.batches)
            .map(Batch::size)
            .sum();
        let is_final = |outcome: &Outcome| {
            outcome.as_ref().map_or(true, |fetched| {
                fetched.has_more || fetched.diverging.is_some()
            })
        };
        match watch {
            Some(watch)
                if found_bytes < min_bytes
                    && !outcomes.is_empty()
                    && !outcomes.iter().any(is_final) =>
            {
                drop(outcomes);
                runtime::timeout_at(deadline, watch.wait_for(min_bytes - found_bytes)).await;
            }
            _ => return hint_at_leaders(shard, version, respond(request, outcomes)),
        }
    }
}

fn bytes(claimed: i32) -> usize {
    claimed.max(0) as usize
}

/// Reads every partition once, and subscribes `watch` to them.
async fn look(
    shard: &Rc<Shard>,
    version: i16,
    request: &FetchRequest,
    max_bytes: usize,
    watch: Option<Weak<Watch>>,
) -> Vec<Outcome> {
    let image = shard.cluster.image();
    let mut outcomes = Vec::new();
    let mut by_shard = ByShard::default();
    for wanted in &request.topics {
        let topic = find_topic(
            &image,
            &wanted.topic,
            (version >= FIRST_VERSION_WITH_IDS).then_some(wanted.topic_id),
        );
        for partition in &wanted.partitions {
            let route = topic.and_then(|topic| shard.route(&image, topic, partition.partition));
            if let Ok(route) = route {
                by_shard.push(route.shard, outcomes.len(), (route.id, partition.clone()));
            }
            outcomes.push(Err(route
                .err()
                .unwrap_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)));
        }
    }
    // Owners read side by side, so each may need the whole limit unless memory is short.
    let (replies, owners) = (&shard.memory.replies, by_shard.len().max(1));
    let owner_bytes = max_bytes.min((replies.available() / 8).max(MIN_GRANT_BYTES) / owners);
    let _granted = replies.reserve(owner_bytes * owners).await;
    let asked = by_shard.into_iter().map(|share| {
        let (reply, answer) = runtime::reply();
        let watch = watch.clone();
        shard.on(share.shard, move |owner| {
            let (outcomes, cold) = read_cached(owner, &share.items, owner_bytes, watch);
            if cold.is_empty() {
                reply.send(outcomes);
            } else {
                let owner = owner.clone();
                runtime::spawn(async move { reply.send(read_cold(&owner, outcomes, cold).await) });
            }
        });
        (share.places, answer)
    });
    for (places, answer) in asked.collect::<Vec<_>>() {
        for (place, outcome) in places.into_iter().zip(answer.await.unwrap_or_default()) {
            outcomes[place] = outcome;
        }
    }
    apply_limit(&mut outcomes, max_bytes);
    outcomes
}

/// A read that needs the disk.
struct ColdRead {
    place: usize,
    log: Rc<Log>,
    offset: Offset,
    limit: ReadLimit,
}

/// Runs on the owner, as does `read_cold`.
fn read_cached(
    shard: &Shard,
    wanted: &[Wanted],
    max_bytes: usize,
    watch: Option<Weak<Watch>>,
) -> (Vec<Outcome>, Vec<ColdRead>) {
    let mut cold = Vec::new();
    let mut spent_bytes = 0;
    let outcomes = wanted.iter().enumerate().map(|(place, (id, wanted))| {
        shard.replicas.with(*id, |replica| {
            let leader = replica.leader(wanted.current_leader_epoch)?;
            let (log, offset) = (&replica.log, wanted.fetch_offset);
            let mut fetched = Fetched {
                max_bytes: bytes(wanted.partition_max_bytes),
                log_start: log.start(),
                high_watermark: log.high_watermark(),
                ..Fetched::default()
            };
            if wanted.last_fetched_epoch != LeaderEpoch::NONE {
                let end = leader.end_of_epoch(wanted.last_fetched_epoch, &log.history().epochs);
                let end = end
                    .filter(|_| offset >= log.start())
                    .ok_or(ErrorCode::OFFSET_OUT_OF_RANGE)?;
                if end.epoch < wanted.last_fetched_epoch || end.offset < offset {
                    fetched.diverging = Some(end);
                    return Ok(fetched);
                }
            }
            if !(log.start()..=log.end()).contains(&offset) {
                return Err(ErrorCode::OFFSET_OUT_OF_RANGE);
            }
            let limit = ReadLimit {
                end: fetched.high_watermark,
                max_bytes: fetched.max_bytes.min(max_bytes.saturating_sub(spent_bytes)),
                at_least_one: spent_bytes == 0,
            };
            match shard.store.read_cached(log, offset, limit) {
                Some(batches) => spent_bytes += fetched.take(offset, batches),
                None => {
                    spent_bytes += limit
                        .max_bytes
                        .min(log.bytes_after(offset))
                        .max(BLOCK_BYTES);
                    let log = log.clone();
                    cold.push(ColdRead {
                        place,
                        log,
                        offset,
                        limit,
                    });
                }
            }
            if let Some(watch) = &watch {
                replica.watchers.subscribe(watch);
            }
            Ok(fetched)
        })
    });
    (outcomes.collect(), cold)
}

async fn read_cold(
    shard: &Shard,
    mut outcomes: Vec<Outcome>,
    reads: Vec<ColdRead>,
) -> Vec<Outcome> {
    let results = join_all(
        reads
            .iter()
            .map(|read| shard.store.read(&read.log, read.offset, read.limit)),
    )
    .await;
    for (read, result) in reads.iter().zip(results) {
        match (result, &mut outcomes[read.place]) {
            (Ok(batches), Ok(fetched)) => drop(fetched.take(read.offset, batches)),
            (Ok(_), Err(_)) => {}
            (Err(error), outcome) => {
                shard.complain(format_args!("{error}"));
                *outcome = Err(ErrorCode::KAFKA_STORAGE_ERROR);
            }
        }
    }
    outcomes
}

impl Fetched {
    /// Takes the batches read at `offset`, and returns their size.
    fn take(&mut self, offset: Offset, batches: Vec<Batch>) -> usize {
        self.has_more = batches
            .last()
            .map_or(offset, |last| last.header.end_offset())
            < self.high_watermark;
        self.batches = batches;
        self.batches.iter().map(Batch::size).sum()
    }
}

/// Spends the limit in the order of the request. The very first batch is sent whatever its size,
/// or its reader would never get past it (KIP-74).
fn apply_limit(outcomes: &mut [Outcome], max_bytes: usize) {
    let mut spent_bytes = 0;
    for fetched in outcomes.iter_mut().flatten() {
        let fits = |batch: &&Batch| {
            let fits = spent_bytes == 0
                || (spent_bytes + batch.size() <= max_bytes && batch.size() <= fetched.max_bytes);
            spent_bytes += if fits { batch.size() } else { 0 };
            fits
        };
        let kept = fetched.batches.iter().take_while(fits).count();
        fetched.has_more |= kept < fetched.batches.len();
        fetched.batches.truncate(kept);
    }
}

fn hint_at_leaders(shard: &Shard, version: i16, mut response: FetchResponse) -> FetchResponse {
    let mut hints = LeaderHints::new(shard);
    for topic in &mut response.responses {
        let id = (version >= FIRST_VERSION_WITH_IDS).then_some(topic.topic_id);
        for partition in &mut topic.partitions {
            if let Some(leader) = hints.for_error(
                partition.error_code,
                (&topic.topic, id),
                partition.partition_index,
            ) {
                partition.current_leader = leader;
            }
        }
    }
    response.node_endpoints = hints.into_endpoints();
    response
}

fn respond(request: FetchRequest, outcomes: Vec<Outcome>) -> FetchResponse {
    let mut outcomes = outcomes.into_iter();
    let mut describe = |wanted: &FetchPartition| {
        let mut data = PartitionData {
            partition_index: wanted.partition,
            high_watermark: Offset::NONE,
            aborted_transactions: (request.isolation_level == READ_COMMITTED).then(Vec::new),
            ..PartitionData::default()
        };
        match outcomes.next().expect("there is one for each partition") {
            Err(code) => data.error_code = code,
            Ok(fetched) => {
                data.high_watermark = fetched.high_watermark;
                data.last_stable_offset = fetched.high_watermark;
                data.log_start_offset = fetched.log_start;
                data.records = Records::Batches(fetched.batches);
                if let Some(EpochEnd { epoch, offset }) = fetched.diverging {
                    data.diverging_epoch = EpochEndOffset {
                        epoch,
                        end_offset: offset,
                    };
                }
            }
        }
        data
    };
    let responses = request
        .topics
        .into_iter()
        .map(|topic| FetchableTopicResponse {
            partitions: topic.partitions.iter().map(&mut describe).collect(),
            topic: topic.topic,
            topic_id: topic.topic_id,
        });
    FetchResponse {
        responses: responses.collect(),
        ..FetchResponse::default()
    }
}
