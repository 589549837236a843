//! Every replica compacts its own log. The logs that are due take turns, one pass each.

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
use crate::storage::{CompactionPolicy, Log, Pacer, Pass, Reach, StorageError};

/// While producers are at work, the cleaner leaves the drive and the core alone for most of the time.
const REST_PER_WORK: u32 = 3;
const MAX_REST: Duration = Duration::from_millis(100);
const RETRY_WHEN_FULL: Duration = Duration::from_secs(30);
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(600);
/// Merging keeps a record past `retention.ms` for at most this fraction of it.
const MERGE_SPANS_PER_RETENTION: i64 = 8;
/// A shorter pass is not worth a line in the log.
const NOTABLE_PASS: Duration = Duration::from_millis(100);

pub async fn run(shard: Rc<Shard>) {
    let mut rounds = Rounds::default();
    let mut resting_until: HashMap<PartitionId, Instant> = HashMap::default();
    let mut has_more = false;
    loop {
        if !std::mem::take(&mut has_more) {
            rounds.wait(&shard, |it| it.cleaner_backoff_ms).await;
        }
        resting_until.retain(|_, until| Instant::now() < *until);
        for page in pages(&shard) {
            for log in &page {
                let is_resting = resting_until.contains_key(&log.id());
                let Some(pass) = plan(&shard, log).filter(|_| !is_resting) else {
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

/// What a log is to be compacted by, if it is to be at all.
fn terms(shard: &Shard, log: &Log) -> Option<(CompactionPolicy, Reach)> {
    let is_enabled = shard.cluster.settings().cleaner_enabled && !shard.replicas.is_retired();
    let terms = shard.replicas.with(log.id(), |replica| {
        Ok((is_enabled && replica.settings().compact).then(|| {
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

fn plan(shard: &Shard, log: &Log) -> Option<Pass> {
    let (policy, reach) = terms(shard, log)?;
    shard.store.plan_cleaning(log, &policy, reach, now_ms())
}

/// Returns whether the key map was too small for all of the pass.
async fn clean(shard: &Shard, log: &Rc<Log>, pass: &Pass) -> Result<bool, StorageError> {
    let began = Instant::now();
    let mut pace = Pace {
        shard,
        log,
        rested_at: began,
    };
    let map = (shard.store.key_map_bytes(), RandomState::default());
    let Some(end) = shard.store.clean(log, pass, map, &mut pace).await? else {
        return Ok(false);
    };
    if began.elapsed() >= NOTABLE_PASS {
        tracing::info!(
            "compacted {} up to offset {end} of {} in {:.1?}",
            name(shard, log),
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
        name(shard, log)
    ));
    pause
}

fn name(shard: &Shard, log: &Log) -> String {
    let (image, id) = (shard.cluster.image(), log.id());
    match image.topic_by_id(id.topic) {
        Some(topic) => format!("{}-{}", topic.name, id.index),
        None => format!("{}-{}", id.topic, id.index),
    }
}

struct Pace<'a> {
    shard: &'a Shard,
    log: &'a Log,
    rested_at: Instant,
}

impl Pacer for Pace<'_> {
    async fn rest(&mut self) -> bool {
        if self.shard.read_pace.borrow().is_busy() {
            runtime::sleep((REST_PER_WORK * self.rested_at.elapsed()).min(MAX_REST)).await;
        }
        runtime::yield_if_needed().await;
        self.rested_at = Instant::now();
        terms(self.shard, self.log).is_some()
    }

    fn now_ms(&self) -> i64 {
        now_ms()
    }
}
