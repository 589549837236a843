//! Paces the scrubbing of a shard's stores. A start goes on with the last run's round, or else
//! begins one, since files are most likely to change while the node is down.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::shard::{Shard, Store};
use crate::runtime::{self, Priority};

/// The longest that a changed setting goes unnoticed, and the shortest pause between rounds.
const MAX_NAP: Duration = Duration::from_secs(1);
const MIN_NAP: Duration = Duration::from_millis(10);
/// The bookmark is saved early in a run, in case runs are short, and then less and less often.
const FIRST_SAVE: Duration = Duration::from_secs(1);
const LONGEST_UNSAVED: Duration = Duration::from_secs(60);

pub fn start(shard: &Rc<Shard>) {
    for drive in 0..shard.stores.iter().len() {
        let shard = shard.clone();
        runtime::spawn_in(Priority::Background, async move {
            let scrubber = Scrubber {
                shard: &shard,
                store: shard.stores.on(drive),
                saved_at: Instant::now(),
                save_after: FIRST_SAVE,
            };
            scrubber.run().await;
        });
    }
}

struct Scrubber<'a> {
    shard: &'a Shard,
    store: &'a Store,
    saved_at: Instant,
    save_after: Duration,
}

impl Scrubber<'_> {
    async fn run(mut self) {
        self.store.resume_scrubbing().await;
        runtime::sleep(MAX_NAP).await;
        while !self.shard.replicas.is_retired() {
            let began = Instant::now();
            self.round().await;
            self.save().await;
            runtime::sleep(MIN_NAP).await;
            let interval = |shard: &Shard| shard.cluster.settings().scrub_interval_ms;
            self.rest(began, |shard| Duration::from_millis(interval(shard)))
                .await;
        }
    }

    async fn round(&mut self) {
        let mut bytes = 0;
        loop {
            self.rest(Instant::now(), |shard| time_for(shard, bytes))
                .await;
            if self.shard.replicas.is_retired() {
                return;
            }
            match self.store.scrub().await {
                Ok(Some(read)) => bytes = read,
                Ok(None) => return,
                // The drive has failed, or there is no file handle to spare. Others say so.
                Err(_) => runtime::sleep(MAX_NAP).await,
            }
            if self.saved_at.elapsed() >= self.save_after {
                self.save_after = (2 * self.save_after).min(LONGEST_UNSAVED);
                self.save().await;
            }
        }
    }

    /// Waits for a time that depends on the settings.
    async fn rest(&mut self, since: Instant, time: impl Fn(&Shard) -> Duration) {
        loop {
            if self.store.has_unsaved_damage() {
                self.save().await;
            }
            match time(self.shard).checked_sub(since.elapsed()) {
                Some(left) if !left.is_zero() => runtime::sleep(left.min(MAX_NAP)).await,
                _ => return runtime::yield_if_needed().await,
            }
        }
    }

    async fn save(&mut self) {
        self.saved_at = Instant::now();
        if let Err(error) = self.store.save_scrubbing().await {
            (self.shard).complain(format_args!("cannot save the scrubber's place: {error}"));
        }
    }
}

/// What reading `bytes` takes at this shard's share of the drive's rate.
fn time_for(shard: &Shard, bytes: u64) -> Duration {
    let shards = shard.mailboxes.shards().len() as u64;
    match shard.cluster.settings().scrub_bytes_per_second {
        0 => Duration::MAX,
        rate => Duration::from_secs_f64((bytes * shards) as f64 / rate as f64),
    }
}
