//! Keeps the metadata of one producer's or consumer's topics fresh, one request at a time.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;

use super::Cluster;

/// The least time between two requests, however many failures call for one.
const MIN_INTERVAL: Duration = Duration::from_millis(50);

pub struct Refresher {
    cluster: Arc<Cluster>,
    wanted: bool,
    /// Only topics that records wait for, so that an idle producer revives no deleted topic.
    to_create: BTreeSet<Arc<str>>,
    running: bool,
    finished_at: Option<Instant>,
    created_at: Instant,
}

impl Refresher {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self {
            cluster,
            wanted: false,
            to_create: BTreeSet::new(),
            running: false,
            finished_at: None,
            created_at: Instant::now(),
        }
    }

    pub fn want(&mut self) {
        self.wanted = true;
    }

    /// Has the next request create the topic, if it does not exist.
    pub fn want_created(&mut self, topic: &Arc<str>) {
        self.wanted = true;
        self.to_create.insert(topic.clone());
    }

    /// When the next request is due, unless one is under way.
    pub fn due_at(&self) -> Option<Instant> {
        let max_age = self.cluster.settings.metadata_max_age;
        (!self.running).then(|| match self.finished_at {
            Some(finished_at) if self.wanted => finished_at + MIN_INTERVAL,
            Some(finished_at) => finished_at + max_age,
            None if self.wanted => self.created_at,
            None => self.created_at + max_age,
        })
    }

    /// The request to run, if one is due. Call [`finish`](Self::finish) when it ends.
    pub fn poll(
        &mut self,
        now: Instant,
        topics: impl FnOnce() -> Vec<Arc<str>>,
    ) -> Option<BoxFuture<'static, ()>> {
        self.due_at().filter(|due_at| *due_at <= now)?;
        (self.wanted, self.running) = (false, true);
        let (cluster, topics) = (self.cluster.clone(), topics());
        let to_create = std::mem::take(&mut self.to_create);
        Some(Box::pin(async move {
            let refresh = async {
                let topics: Vec<&str> = topics.iter().map(|topic| &**topic).collect();
                cluster.refresh(&topics, false).await?;
                let to_create = to_create.iter().map(|topic| &**topic);
                let missing: Vec<_> = to_create
                    .filter(|topic| cluster.view().route(topic).is_err())
                    .collect();
                if missing.is_empty() {
                    return Ok(());
                }
                cluster.refresh(&missing, true).await
            };
            // Whatever needed it fails again, and so asks again.
            if let Err(error) = refresh.await {
                tracing::debug!(%error, "cannot refresh metadata");
            }
        }))
    }

    pub fn finish(&mut self, now: Instant) {
        (self.running, self.finished_at) = (false, Some(now));
    }
}
