//! Readers that go through a backlog as fast as they can. Each has a thread of its own at the
//! lowest priority, so that checking large replies does not hold up the clients that are timed.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ringwake::client::{Client, Position};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::{Runner, join_all};
use crate::endpoint::Endpoint;
use crate::error::Error;
use crate::units;

const RECORDS_AT_ONCE: usize = 1024;
const LOWEST_PRIORITY: i32 = 19;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Passes {
    One,
    UntilStopped,
}

/// Dropping it stops the readers.
pub struct Drain {
    readers: JoinSet<Result<(), Error>>,
    records: Arc<AtomicU64>,
    stop: watch::Sender<()>,
}

impl Drain {
    /// Divides the partitions, which end at `ends`, among at most `readers` readers.
    pub fn start(runner: &Runner, topic: &str, ends: &[i64], readers: u32, passes: Passes) -> Self {
        let mut drain = Self {
            readers: JoinSet::new(),
            records: Arc::default(),
            stop: watch::Sender::new(()),
        };
        let filled: Vec<i32> = (0..ends.len() as i32)
            .filter(|partition| ends[*partition as usize] > 0)
            .collect();
        for share in filled.chunks(filled.len().div_ceil(readers as usize).max(1)) {
            let reader = Reader {
                endpoint: runner.endpoint.clone(),
                timeout: runner.timeout,
                topic: topic.to_owned(),
                partitions: share.to_vec(),
                records_in_pass: share.iter().map(|&index| ends[index as usize] as u64).sum(),
                passes,
                records: drain.records.clone(),
            };
            let stop = drain.stop.subscribe();
            // The runtime's own threads are reused, and a priority cannot be raised again.
            let thread = std::thread::spawn(move || reader.run(stop));
            (drain.readers)
                .spawn_blocking(|| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        drain
    }

    /// Read so far, over all readers and passes.
    pub fn records(&self) -> u64 {
        self.records.load(Relaxed)
    }

    pub async fn finish(mut self) -> Result<(), Error> {
        join_all(&mut self.readers).await.map(drop)
    }

    /// Fails if a reader did.
    pub async fn stop(self) -> Result<(), Error> {
        self.stop.send_replace(());
        self.finish().await
    }
}

struct Reader {
    endpoint: Endpoint,
    timeout: Duration,
    topic: String,
    partitions: Vec<i32>,
    records_in_pass: u64,
    passes: Passes,
    records: Arc<AtomicU64>,
}

impl Reader {
    fn run(self, mut stop: watch::Receiver<()>) -> Result<(), Error> {
        // On Linux this applies to the calling thread alone.
        rustix::process::nice(LOWEST_PRIORITY).ok();
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().build();
        let read = async {
            let client = self.endpoint.connect(self.timeout).await?;
            loop {
                self.read_once(&client).await?;
                if self.passes == Passes::One {
                    return Ok(());
                }
            }
        };
        (runtime.map_err(Error::io("start a reader"))?).block_on(async {
            tokio::select! {
                result = read => result,
                _ = stop.changed() => Ok(()),
            }
        })
    }

    async fn read_once(&self, client: &Client) -> Result<(), Error> {
        let failed = |error| Error::client("drain the backlog")(error);
        let mut consumer = client.consumer().build().map_err(failed)?;
        let partitions = self.partitions.iter().copied();
        let assigning = consumer.assign(&self.topic, partitions, Position::Earliest);
        assigning.await.map_err(failed)?;
        let mut records = Vec::with_capacity(RECORDS_AT_ONCE);
        let mut unread = self.records_in_pass;
        while unread > 0 {
            let receiving = consumer.recv_many(&mut records, RECORDS_AT_ONCE);
            let Ok(received) = tokio::time::timeout(self.timeout, receiving).await else {
                return Err(Error::Backlog(format!(
                    "gave none of its remaining records for {}",
                    units::span(self.timeout.as_secs_f64())
                )));
            };
            let count = received.map_err(failed)? as u64;
            self.records.fetch_add(count, Relaxed);
            unread = unread.saturating_sub(count);
            records.clear();
        }
        consumer.close().await.map_err(failed)
    }
}
