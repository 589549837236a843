//! Ending a run early. The first request finishes it in order, with results; the second abandons it.

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::error::Error;

/// Counts the requests to stop.
#[derive(Clone, Default)]
pub struct Stop(watch::Sender<u32>);

impl Stop {
    /// From now on SIGINT and SIGTERM are requests, and no longer end the process.
    pub fn on_signals() -> Result<Self, Error> {
        let stop = Self::default();
        for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
            let mut signals = signal(kind).map_err(Error::io("handle signals"))?;
            let stop = stop.clone();
            tokio::spawn(async move {
                while signals.recv().await.is_some() {
                    stop.request();
                }
            });
        }
        Ok(stop)
    }

    pub fn request(&self) {
        self.0.send_modify(|count| *count = count.saturating_add(1));
    }

    pub fn is_requested(&self) -> bool {
        *self.0.borrow() > 0
    }

    /// Runs `work`, but drops it at the first request.
    pub async fn unless_requested<T>(
        &self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        self.until_count(1, work).await
    }

    /// Runs `work`, but drops it at the second request.
    pub async fn unless_abandoned<T>(
        &self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        self.until_count(2, work).await
    }

    /// Waits for the first request.
    pub async fn requested(&self) {
        self.reached(1).await;
    }

    /// Waits for the second request.
    pub async fn abandoned(&self) {
        self.reached(2).await;
    }

    async fn until_count<T>(
        &self,
        count: u32,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        tokio::select! {
            result = work => result,
            () = self.reached(count) => Err(Error::Interrupted),
        }
    }

    async fn reached(&self, count: u32) {
        // Fails only without a sender, and `self` is one.
        let _ = self.0.subscribe().wait_for(|seen| *seen >= count).await;
    }
}
