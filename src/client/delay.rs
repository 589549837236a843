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

    /// Waits for `work`, and tells `cause` if that is still going on at `late`.
    pub async fn wait_for<T>(
        self,
        work: impl Future<Output = T>,
        late: tokio::time::Instant,
        cause: impl FnOnce() -> Error,
    ) -> T {
        let telling = async {
            tokio::time::sleep_until(late).await;
            self.tell(cause);
            std::future::pending().await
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
