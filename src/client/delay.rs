//! Telling whoever watches a client what has been holding it up, while it goes on trying.

use std::time::{Duration, Instant};

use super::Error;

/// Longer than a failover takes, so that what mends itself is not told.
pub(super) const LONG_DELAY: Duration = Duration::from_secs(3);

/// Hears the cause of each long delay, again and again for as long as it lasts.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Watcher(pub Option<fn(&Error)>);

impl Watcher {
    pub fn tell(self, cause: impl FnOnce() -> Error) {
        if let Some(hear) = self.0 {
            hear(&cause());
        }
    }

    /// Waits for `work`, and tells `cause` now and then if that is still going on at `late`.
    pub async fn wait_for<T>(
        self,
        work: impl Future<Output = T>,
        late: tokio::time::Instant,
        cause: impl Fn() -> Error,
    ) -> T {
        let telling = async {
            tokio::time::sleep_until(late).await;
            loop {
                self.tell(&cause);
                tokio::time::sleep(LONG_DELAY).await;
            }
        };
        tokio::select! {
            biased;
            outcome = work => outcome,
            never = telling, if self.0.is_some() => never,
        }
    }
}

/// Since when something has made no headway.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Delay(Option<Instant>);

impl Delay {
    /// When it becomes long. It begins now, unless it has begun.
    pub fn long_at(&mut self, now: Instant) -> Instant {
        *self.0.get_or_insert(now) + LONG_DELAY
    }

    pub fn end(&mut self) {
        self.0 = None;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_cause_is_told_again_for_as_long_as_it_lasts() {
        static TIMES_TOLD: AtomicU32 = AtomicU32::new(0);
        let watcher = Watcher(Some(|_| _ = TIMES_TOLD.fetch_add(1, Ordering::Relaxed)));
        let late = tokio::time::Instant::now() + LONG_DELAY;
        let work = tokio::time::sleep(LONG_DELAY * 7 / 2);
        watcher.wait_for(work, late, Error::no_leader).await;
        assert_eq!(TIMES_TOLD.load(Ordering::Relaxed), 3);
    }
}
