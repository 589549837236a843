//! A consumer's settings.

use std::sync::Arc;
use std::time::Duration;

use super::Consumer;
use crate::client::Result;
use crate::client::cluster::Cluster;
use crate::client::limits::{TIMEOUTS, check_range};

const MAX_FETCH_BYTES: usize = 128 << 20;

/// What a consumer does when its position is not, or no longer, in the partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OffsetReset {
    /// Goes to the partition's start. After a truncation, goes back to where the logs part.
    #[default]
    Earliest,
    /// Goes to the partition's end. After a truncation, goes back to where the logs part.
    Latest,
    /// Returns [`OffsetOutOfRange`](crate::client::ErrorKind::OffsetOutOfRange) or
    /// [`LogTruncated`](crate::client::ErrorKind::LogTruncated), and reads no more of that
    /// partition until a [`seek`](Consumer::seek).
    Fail,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub offset_reset: OffsetReset,
    pub max_wait: Duration,
    pub min_bytes: usize,
    pub fetch_bytes: usize,
    pub partition_fetch_bytes: usize,
    pub prefetch_bytes: usize,
    pub verify_checksums: bool,
}

/// Sets up a [`Consumer`]. Made by [`Client::consumer`](crate::client::Client::consumer).
#[derive(Clone, Debug)]
#[must_use]
pub struct ConsumerBuilder {
    cluster: Arc<Cluster>,
    settings: Settings,
}

impl ConsumerBuilder {
    pub(in crate::client) fn new(cluster: Arc<Cluster>) -> Self {
        let settings = Settings {
            offset_reset: OffsetReset::default(),
            max_wait: Duration::from_millis(500),
            min_bytes: 1,
            fetch_bytes: 16 << 20,
            partition_fetch_bytes: 1 << 20,
            prefetch_bytes: 32 << 20,
            verify_checksums: true,
        };
        Self { cluster, settings }
    }

    /// What to do when the position is not in the partition. Default: [`OffsetReset::Earliest`].
    pub fn offset_reset(mut self, policy: OffsetReset) -> Self {
        self.settings.offset_reset = policy;
        self
    }

    /// How long a broker may hold a fetch while it has less than `min_bytes`. Default: 500 ms.
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.settings.max_wait = wait;
        self
    }

    /// How much a broker should gather before it answers. Default: 1, so records come at once.
    pub fn min_bytes(mut self, bytes: usize) -> Self {
        self.settings.min_bytes = bytes;
        self
    }

    /// The most to ask of a broker at once. A larger batch still comes whole. Default: 16 MiB.
    pub fn fetch_bytes(mut self, bytes: usize) -> Self {
        self.settings.fetch_bytes = bytes;
        self
    }

    /// The most to ask of a partition at once. A larger batch still comes whole. Default: 1 MiB.
    pub fn partition_fetch_bytes(mut self, bytes: usize) -> Self {
        self.settings.partition_fetch_bytes = bytes;
        self
    }

    /// How much may be fetched and not yet received before fetching pauses. Each broker's last
    /// reply comes on top, and is no larger. Default: 32 MiB.
    pub fn prefetch_bytes(mut self, bytes: usize) -> Self {
        self.settings.prefetch_bytes = bytes;
        self
    }

    /// Whether each batch's CRC is checked. Default: `true`.
    pub fn verify_checksums(mut self, verify: bool) -> Self {
        self.settings.verify_checksums = verify;
        self
    }

    /// Checks the settings and starts the consumer, with nothing assigned.
    pub fn build(self) -> Result<Consumer> {
        let mut settings = self.settings;
        check_range("max_wait", settings.max_wait, TIMEOUTS)?;
        check_range("fetch_bytes", settings.fetch_bytes, 1..=MAX_FETCH_BYTES)?;
        check_range(
            "partition_fetch_bytes",
            settings.partition_fetch_bytes,
            1..=MAX_FETCH_BYTES,
        )?;
        check_range(
            "prefetch_bytes",
            settings.prefetch_bytes,
            1..=usize::MAX / 2,
        )?;
        settings.fetch_bytes = settings.fetch_bytes.min(settings.prefetch_bytes);
        check_range("min_bytes", settings.min_bytes, 1..=settings.fetch_bytes)?;
        Ok(Consumer::start(self.cluster, settings))
    }
}
