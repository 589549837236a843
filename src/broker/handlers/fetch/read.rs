//! A Fetch's work on the shard that owns some of its partitions.

use std::ops::Range;
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::Instant;

use futures_util::future::join_all;

use crate::broker::metrics::Span;
use crate::broker::repair;
use crate::broker::shard::Shard;
use crate::broker::watch::{Tag, Watch};
use crate::partition::{Abort, EpochEnd, Isolation, Whereabouts};
use crate::protocol::messages::fetch::FetchPartition;
use crate::protocol::{ApiKey, Batch, ErrorCode, LeaderEpoch, NodeId, Offset, PartitionId};
use crate::runtime;
use crate::storage::disk::BLOCK_BYTES;
use crate::storage::{Log, MAX_WINDOW_BYTES, ReadLimit};

pub struct Reads {
    pub wanted: Vec<Wanted>,
    pub isolation: Isolation,
    pub reach: Reach,
    pub max_bytes: usize,
    /// Whether a read from disk may be put off.
    pub may_wait: bool,
    pub watch: Option<Weak<Watch>>,
    /// Once this much is found, the watch is of no further use.
    pub watch_below_bytes: usize,
}

/// Which replicas a consumer can read (KIP-392).
#[derive(Clone)]
pub enum Reach {
    Leader,
    AnyReplica,
    /// Any, and it asks to be sent to one in its rack.
    Nearest(Arc<Whereabouts>),
}

pub struct Wanted {
    pub id: PartitionId,
    pub partition: FetchPartition,
    /// Subscribes the watch, unless the outcome is an error or [`Fetched::is_referral`].
    pub tag: Option<Tag>,
}

pub type Outcome = Result<Fetched, ErrorCode>;

#[derive(Clone, Default)]
pub struct Fetched {
    pub batches: Vec<Batch>,
    pub log_start: Offset,
    pub high_watermark: Offset,
    /// `None` while a new leader cannot be sure that it has not gone back.
    pub last_stable_offset: Option<Offset>,
    /// The transactions that a reader of committed records is to leave out of `batches`.
    pub aborted: Vec<Abort>,
    /// Batches that the reader may see were left out.
    pub has_more: bool,
    /// They are on disk, and the shard's pace of reading allows for them then.
    pub put_off_until: Option<Instant>,
    /// Where the client's idea of the log parts from ours.
    pub diverging: Option<EpochEnd>,
    /// The follower that the client is to read instead.
    pub nearer_replica: Option<NodeId>,
}

/// A read that needs the disk.
struct ColdRead {
    place: usize,
    log: Rc<Log>,
    offset: Offset,
    limit: ReadLimit,
    isolation: Isolation,
    aborted_revision: u32,
}

/// A size as a request gives it.
pub fn bytes(claimed: i32) -> usize {
    claimed.max(0) as usize
}

/// Gives `answer` an outcome for each partition: at once, unless the disk is needed.
pub fn serve(shard: &Rc<Shard>, reads: &Reads, answer: impl FnOnce(Vec<Outcome>) + 'static) {
    let (outcomes, cold) = read_cached(shard, reads);
    if cold.is_empty() {
        answer(outcomes);
    } else {
        let shard = shard.clone();
        runtime::spawn(async move { answer(read_cold(&shard, outcomes, cold).await) });
    }
}

fn read_cached(shard: &Shard, reads: &Reads) -> (Vec<Outcome>, Vec<ColdRead>) {
    let mut cold = Vec::new();
    // What the disk will bring is a guess, so it is spent and not yet found.
    let (mut spent_bytes, mut found_bytes) = (0, 0);
    let takes_follower = !matches!(reads.reach, Reach::Leader);
    let outcomes = reads.wanted.iter().enumerate().map(|(place, asked)| {
        let wanted = &asked.partition;
        shard.replicas.with(asked.id, |replica| {
            let source = replica.source(wanted.current_leader_epoch, takes_follower)?;
            let (log, offset) = (&replica.log, wanted.fetch_offset);
            let mut fetched = Fetched {
                log_start: log.start(),
                high_watermark: log.high_watermark(),
                last_stable_offset: log.view(|log| source.stable_offset(log)),
                ..Fetched::default()
            };
            if wanted.last_fetched_epoch != LeaderEpoch::NONE {
                let end = log.view(|log| source.end_of_epoch(wanted.last_fetched_epoch, log));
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
            if let Reach::Nearest(consumer) = &reads.reach {
                fetched.nearer_replica = replica.redirect(shard, consumer, offset);
                if fetched.is_referral() {
                    return Ok(fetched);
                }
            }
            let log = &replica.log;
            let left_bytes = reads.max_bytes.saturating_sub(spent_bytes);
            let limit = ReadLimit {
                end: log.view(|log| reads.isolation.end(log)),
                max_bytes: bytes(wanted.partition_max_bytes).min(left_bytes),
                at_least_one: spent_bytes == 0,
            };
            match shard.store_of(log).read_cached(log, offset, limit) {
                Some(batches) => {
                    let size = fetched.take(log, offset..limit.end, reads.isolation, batches);
                    spent_bytes += size;
                    found_bytes += size;
                }
                None => {
                    let guessed_bytes = log.bytes_after(offset, limit.max_bytes).max(BLOCK_BYTES);
                    let (mut pace, now) = (shard.read_pace.borrow_mut(), Instant::now());
                    fetched.put_off_until = pace.wait(now).filter(|_| reads.may_wait);
                    fetched.has_more = true;
                    if fetched.put_off_until.is_none() {
                        pace.handle_read(guessed_bytes.min(MAX_WINDOW_BYTES), now);
                        spent_bytes += guessed_bytes;
                        cold.push(ColdRead {
                            place,
                            log: log.clone(),
                            offset,
                            limit,
                            isolation: reads.isolation,
                            aborted_revision: log.aborted_revision(),
                        });
                    }
                }
            }
            if let (Some(watch), Some(tag)) = (&reads.watch, asked.tag)
                && found_bytes < reads.watch_below_bytes
            {
                replica.watchers.subscribe(watch, tag);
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
    let since = Instant::now();
    let results = join_all(reads.iter().map(|cold| {
        shard
            .store_of(&cold.log)
            .read_records(&cold.log, cold.offset, cold.limit)
    }))
    .await;
    shard
        .metrics
        .record_time(ApiKey::Fetch, Span::Disk, since.elapsed());
    for (read, result) in reads.iter().zip(results) {
        let retry_at = (result.as_ref().err()).and_then(|_| repair::retry_at(shard, &read.log));
        match (result, &mut outcomes[read.place]) {
            // Nothing could say which of them were aborted, so the client is left to ask again.
            (Ok(_), Ok(_)) if read.is_outdated() => {}
            (Ok(batches), Ok(fetched)) => {
                fetched.take(
                    &read.log,
                    read.offset..read.limit.end,
                    read.isolation,
                    batches,
                );
            }
            (Ok(_), Err(_)) => {}
            (Err(_), Ok(fetched)) if retry_at.is_some() => fetched.put_off_until = retry_at,
            (Err(error), outcome) => {
                shard.complain(format_args!("{error}"));
                *outcome = Err(ErrorCode::KAFKA_STORAGE_ERROR);
            }
        }
    }
    outcomes
}

impl ColdRead {
    fn is_outdated(&self) -> bool {
        self.isolation == Isolation::ReadCommitted
            && self.log.aborted_revision() != self.aborted_revision
    }
}

impl Fetched {
    /// The client is to ask elsewhere or for another offset, so waiting would gain nothing.
    pub fn is_referral(&self) -> bool {
        self.diverging.is_some() || self.nearer_replica.is_some()
    }

    /// Takes the batches read at the start of `visible`, and returns their size.
    fn take(
        &mut self,
        log: &Log,
        visible: Range<Offset>,
        isolation: Isolation,
        mut batches: Vec<Batch>,
    ) -> usize {
        // What compaction has emptied is sent only to get a reader past it.
        let last = batches
            .last()
            .filter(|last| last.header.record_count() == 0)
            .cloned();
        batches.retain(|batch| batch.header.record_count() > 0);
        if batches.is_empty() {
            batches.extend(last);
        }
        self.has_more = batches
            .last()
            .map_or(visible.start, |last| last.header.end_offset())
            < visible.end;
        if isolation == Isolation::ReadCommitted {
            self.aborted = log.history().transactions.aborted.among(&batches);
        }
        self.batches = batches;
        self.batches.iter().map(Batch::size).sum()
    }
}
