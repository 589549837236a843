//! Removes old records: by age and size, and by compaction. Each has one task for a shard, which
//! goes through the logs now and then, so a partition needs no timer.

mod compaction;
mod retention;

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::shard::Shard;
use crate::metadata::BrokerSettings;
use crate::protocol::Offset;
use crate::runtime::{self, Priority};
use crate::storage::{Log, StorageError};

/// How many logs are looked at without a pause.
const PAGE_LOGS: usize = 128;
/// The longest that a changed setting goes unnoticed, and the shortest pause between rounds.
const MAX_NAP: Duration = Duration::from_secs(1);
const MIN_NAP: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Cleaning {
    setting_changes: Cell<u64>,
}

impl Cleaning {
    /// Has the next rounds come early, since a topic's settings have changed.
    pub fn handle_new_settings(&self) {
        self.setting_changes.update(|count| count + 1);
    }
}

pub fn start(shard: &Rc<Shard>) {
    runtime::spawn_in(Priority::Background, retention::run(shard.clone()));
    runtime::spawn_in(Priority::Background, compaction::run(shard.clone()));
}

/// Deletes the records below `start`, and tells the followers and the clients that wait.
pub async fn move_start(
    shard: &Rc<Shard>,
    log: &Rc<Log>,
    start: Offset,
) -> Result<(), StorageError> {
    shard.store_of(log).trim(log, start).await?;
    shard.replicas.tell(log.id(), |replica| {
        replica.handle_progress(shard, Instant::now());
        replica.watchers.wake_all();
    });
    Ok(())
}

/// Spaces one task's rounds.
#[derive(Default)]
struct Rounds {
    seen_setting_changes: u64,
}

impl Rounds {
    async fn wait(&mut self, shard: &Shard, interval_ms: impl Fn(&BrokerSettings) -> u64) {
        let began = Instant::now();
        let left = || {
            let interval = Duration::from_millis(interval_ms(&shard.cluster.settings()));
            interval.saturating_sub(began.elapsed())
        };
        loop {
            runtime::sleep(left().clamp(MIN_NAP, MAX_NAP)).await;
            let changes = shard.cleaning.setting_changes.get();
            let seen = std::mem::replace(&mut self.seen_setting_changes, changes);
            if left().is_zero() || seen != changes {
                return;
            }
        }
    }
}

/// The shard's logs, a page at a time.
fn pages(shard: &Shard) -> impl Iterator<Item = Vec<Rc<Log>>> {
    let mut last = None;
    std::iter::from_fn(move || {
        let page = shard.stores.logs_after(last, PAGE_LOGS);
        last = Some(page.last()?.id());
        Some(page)
    })
}
