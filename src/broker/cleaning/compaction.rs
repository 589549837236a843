//! Every replica compacts its own log. The logs that are due take turns, one pass each.
//!
//! The same passes keep the shard's lists of aborted transactions short, by removing their records.

use std::rc::Rc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use foldhash::quality::RandomState;

use super::{Rounds, pages};
use crate::broker::now_ms;
use crate::broker::replica::roll_policy;
use crate::broker::shard::Shard;
use crate::metadata::TopicSettings;
use crate::protocol::PartitionId;
use crate::runtime;
use crate::storage::{CompactionPolicy, Log, Pacer, Pass, Purpose, Reach, StorageError};

/// While producers are at work, the cleaner leaves the drive and the core alone for most of the time.
const REST_PER_WORK: u32 = 3;
const MAX_REST: Duration = Duration::from_millis(100);
const RETRY_WHEN_FULL: Duration = Duration::from_secs(30);
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(600);
/// Merging keeps a record past `retention.ms` for at most this fraction of it.
const MERGE_SPANS_PER_RETENTION: i64 = 8;
/// A shorter pass is not worth a line in the log.
const NOTABLE_PASS: Duration = Duration::from_millis(100);
/// They take about 12 MB of memory, and 6 MB of each checkpoint.
const MAX_ABORTED_PER_SHARD: usize = 250_000;

pub async fn run(shard: Rc<Shard>) {
    let mut rounds = Rounds::default();
    let mut resting_until: HashMap<PartitionId, Instant> = HashMap::default();
    let mut has_more = false;
    loop {
        if !std::mem::take(&mut has_more) {
            rounds.wait(&shard, |it| it.cleaner_backoff_ms).await;
        }
        resting_until.retain(|_, until| Instant::now() < *until);
        let most_aborted = aborted_allowance(&shard).await;
        for page in pages(&shard) {
            for log in &page {
                let is_resting = resting_until.contains_key(&log.id());
                let Some(pass) = plan(&shard, log, most_aborted).filter(|_| !is_resting) else {
                    continue;
                };
                match clean(&shard, log, &pass).await {
                    Ok(is_unfinished) => has_more |= is_unfinished,
                    Err(error) => {
                        let pause = report(&shard, log, &error);
                        resting_until.insert(log.id(), Instant::now() + pause);
                    }
                }
            }
            runtime::yield_if_needed().await;
        }
    }
}

/// How many aborted transactions a log may list: an equal share, once the shard has too many.
async fn aborted_allowance(shard: &Shard) -> usize {
    let (mut total, mut logs) = (0, 0);
    for page in pages(shard) {
        for count in page.iter().map(|log| aborted_count(log)) {
            (total, logs) = (total + count, logs + usize::from(count > 0));
        }
        runtime::yield_if_needed().await;
    }
    match total > MAX_ABORTED_PER_SHARD {
        true => MAX_ABORTED_PER_SHARD / logs,
        false => usize::MAX,
    }
}

fn aborted_count(log: &Log) -> usize {
    log.history().transactions.aborted.count()
}

/// What a log is to be cleaned by, if it is to be at all.
fn terms(shard: &Shard, log: &Log, purpose: Purpose) -> Option<(CompactionPolicy, Reach)> {
    let is_enabled = shard.cluster.settings().cleaner_enabled && !shard.replicas.is_retired();
    let terms = shard.replicas.with(log.id(), |replica| {
        let applies = replica.settings().compact || purpose == Purpose::DropAborted;
        Ok((is_enabled && applies).then(|| {
            let reach = Reach {
                end: log.high_watermark(),
                everywhere: replica.synced_everywhere(),
            };
            (policy(replica.settings()), reach)
        }))
    });
    terms.ok().flatten()
}

fn policy(settings: &TopicSettings) -> CompactionPolicy {
    let retention_ms = settings.retention_ms.filter(|_| settings.delete);
    CompactionPolicy {
        roll: roll_policy(settings),
        min_dirty_ratio: settings.min_cleanable_dirty_ratio,
        min_lag_ms: settings.min_compaction_lag_ms,
        max_lag_ms: settings.max_compaction_lag_ms,
        delete_retention_ms: settings.delete_retention_ms,
        merge_span_ms: retention_ms.map_or(i64::MAX, |ms| ms / MERGE_SPANS_PER_RETENTION),
    }
}

fn plan(shard: &Shard, log: &Log, most_aborted: usize) -> Option<Pass> {
    let plan = |purpose| {
        let (policy, reach) = terms(shard, log, purpose)?;
        shard
            .store_of(log)
            .plan_cleaning(log, (purpose, &policy), reach, now_ms())
    };
    plan(Purpose::Compact)
        .or_else(|| (aborted_count(log) > most_aborted).then(|| plan(Purpose::DropAborted))?)
}

/// Returns whether the key map was too small for all of the pass.
async fn clean(shard: &Shard, log: &Rc<Log>, pass: &Pass) -> Result<bool, StorageError> {
    let began = Instant::now();
    let mut pace = Pace {
        shard,
        log,
        purpose: pass.purpose,
        rested_at: began,
    };
    let map = (shard.store_of(log).key_map_bytes(), RandomState::default());
    let Some(end) = shard.store_of(log).clean(log, pass, map, &mut pace).await? else {
        return Ok(false);
    };
    if began.elapsed() >= NOTABLE_PASS {
        tracing::info!(
            "{} {} up to offset {end} of {} in {:.1?}",
            match pass.purpose {
                Purpose::Compact => "compacted",
                Purpose::DropAborted => "removed the aborted records of",
            },
            shard.cluster.partition_name(log.id()),
            pass.dirty.end,
            began.elapsed()
        );
    }
    Ok(end < pass.dirty.end)
}

/// Returns how long to leave the log alone.
fn report(shard: &Shard, log: &Log, error: &StorageError) -> Duration {
    let pause = match error.is_disk_full() || error.is_out_of_files() {
        true => RETRY_WHEN_FULL,
        false => RETRY_AFTER_ERROR,
    };
    shard.complain(format_args!(
        "cannot compact {}: {error}; its records are kept, and the next attempt is in {pause:?}",
        shard.cluster.partition_name(log.id())
    ));
    pause
}

struct Pace<'a> {
    shard: &'a Shard,
    log: &'a Log,
    purpose: Purpose,
    rested_at: Instant,
}

impl Pacer for Pace<'_> {
    async fn rest(&mut self) -> bool {
        if self.shard.read_pace.borrow().is_busy() {
            runtime::sleep((REST_PER_WORK * self.rested_at.elapsed()).min(MAX_REST)).await;
        }
        runtime::yield_if_needed().await;
        self.rested_at = Instant::now();
        terms(self.shard, self.log, self.purpose).is_some()
    }

    fn now_ms(&self) -> i64 {
        now_ms()
    }
}
