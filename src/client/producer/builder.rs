//! A producer's settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{BatchReport, Partitioner, Producer, TransactionalBuilder};
use crate::client::cluster::Cluster;
use crate::client::limits::{MAX_DURATION, TIMEOUTS, check_range};
use crate::client::{Error, Result};
use crate::protocol;

/// How many of a producer's batches a broker remembers for each partition.
const MAX_IDEMPOTENT_IN_FLIGHT: usize = 5;
/// Leaves room for a request's own fields within the 100 MiB that brokers take by default.
const MAX_REQUEST_BYTES: usize = 99 << 20;

/// When a broker acknowledges a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Acks {
    /// Never. A delivery completes once the socket has taken the record, which may still be lost.
    None,
    /// Once the leader has written it.
    Leader,
    /// Once every in-sync replica has it.
    #[default]
    All,
}

/// How batches are compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all.
    #[default]
    None,
    /// With gzip, which is the slowest.
    Gzip,
    /// With Snappy.
    Snappy,
    /// With LZ4, which is the fastest.
    Lz4,
    /// With Zstandard, which is usually the smallest.
    Zstd,
}

impl Acks {
    pub(super) fn on_the_wire(self) -> i16 {
        match self {
            Self::None => 0,
            Self::Leader => 1,
            Self::All => -1,
        }
    }
}

impl Compression {
    pub(super) fn on_the_wire(self) -> protocol::Compression {
        match self {
            Self::None => protocol::Compression::None,
            Self::Gzip => protocol::Compression::Gzip,
            Self::Snappy => protocol::Compression::Snappy,
            Self::Lz4 => protocol::Compression::Lz4,
            Self::Zstd => protocol::Compression::Zstd,
        }
    }
}

type Report = dyn Fn(&BatchReport<'_>) + Send + Sync;

#[derive(Clone)]
pub(super) struct Observer(pub Arc<Report>);

impl fmt::Debug for Observer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("..")
    }
}

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub acks: Acks,
    idempotence: Option<bool>,
    pub compression: Compression,
    pub batch_bytes: usize,
    pub linger: Duration,
    pub buffer_bytes: usize,
    pub max_in_flight: usize,
    pub max_request_bytes: usize,
    pub delivery_timeout: Duration,
    pub auto_create_topics: bool,
    pub partitioner: Partitioner,
    pub on_batch: Option<Observer>,
}

impl Settings {
    pub fn is_idempotent(&self) -> bool {
        self.idempotence.unwrap_or(self.acks == Acks::All)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            acks: Acks::default(),
            idempotence: None,
            compression: Compression::default(),
            batch_bytes: 256 << 10,
            linger: Duration::from_millis(1),
            buffer_bytes: 64 << 20,
            max_in_flight: MAX_IDEMPOTENT_IN_FLIGHT,
            max_request_bytes: 8 << 20,
            delivery_timeout: Duration::from_secs(120),
            auto_create_topics: true,
            partitioner: Partitioner::default(),
            on_batch: None,
        }
    }
}

/// Sets up a [`Producer`]. Made by [`Client::producer`](crate::client::Client::producer).
#[derive(Clone, Debug)]
#[must_use]
pub struct ProducerBuilder {
    cluster: Arc<Cluster>,
    settings: Settings,
}

impl ProducerBuilder {
    pub(in crate::client) fn new(cluster: Arc<Cluster>) -> Self {
        let settings = Settings::default();
        Self { cluster, settings }
    }

    /// When the broker acknowledges. Default: [`Acks::All`].
    pub fn acks(mut self, acks: Acks) -> Self {
        self.settings.acks = acks;
        self
    }

    /// Whether retries are kept from duplicating and reordering records. It needs [`Acks::All`],
    /// and by default is on with that.
    pub fn idempotence(mut self, on: bool) -> Self {
        self.settings.idempotence = Some(on);
        self
    }

    /// How batches are compressed. Default: not at all.
    pub fn compression(mut self, compression: Compression) -> Self {
        self.settings.compression = compression;
        self
    }

    /// The size, before compression, at which a batch is full. A larger record gets a batch to
    /// itself. Keep it within the topic's `max.message.bytes`. Default: 256 KiB.
    pub fn batch_bytes(mut self, bytes: usize) -> Self {
        self.settings.batch_bytes = bytes;
        self
    }

    /// How long a batch that is not full waits for more records. Default: 1 ms. Batches also grow
    /// while the broker is busy, so zero suits many uses.
    pub fn linger(mut self, linger: Duration) -> Self {
        self.settings.linger = linger;
        self
    }

    /// How much may await an outcome before [`send`](Producer::send) waits. Default: 64 MiB.
    pub fn buffer_bytes(mut self, bytes: usize) -> Self {
        self.settings.buffer_bytes = bytes;
        self
    }

    /// How many requests may await a reply from one broker. Default: 5, which is also the most
    /// with idempotence.
    pub fn max_in_flight(mut self, requests: usize) -> Self {
        self.settings.max_in_flight = requests;
        self
    }

    /// The most bytes of batches in one request, and so the limit for one record. Default: 8 MiB.
    pub fn max_request_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_request_bytes = bytes;
        self
    }

    /// How long after it was opened a batch is given up, retries included. Default: 120 s.
    pub fn delivery_timeout(mut self, timeout: Duration) -> Self {
        self.settings.delivery_timeout = timeout;
        self
    }

    /// Whether to ask brokers to create a topic that does not exist. Default: `true`.
    pub fn auto_create_topics(mut self, create: bool) -> Self {
        self.settings.auto_create_topics = create;
        self
    }

    /// Where records go that name no partition. Default: [`Partitioner::ByKey`].
    pub fn partitioner(mut self, partitioner: Partitioner) -> Self {
        self.settings.partitioner = partitioner;
        self
    }

    /// Calls `report` with each batch's outcome, just before its deliveries complete and in the
    /// order of sending within a partition. It runs on the producer's task, so keep it short.
    pub fn on_batch(mut self, report: impl Fn(&BatchReport<'_>) + Send + Sync + 'static) -> Self {
        self.settings.on_batch = Some(Observer(Arc::new(report)));
        self
    }

    /// Goes on to a producer that writes in transactions. Give each instance of an application an id
    /// of its own, which it keeps through restarts.
    pub fn transactional(self, id: impl Into<String>) -> TransactionalBuilder {
        TransactionalBuilder::new(self, id.into())
    }

    /// Checks the settings and starts the producer.
    pub fn build(self) -> Result<Producer> {
        let (cluster, settings) = self.checked()?;
        Ok(Producer::start(cluster, settings, None))
    }

    pub(super) fn checked(self) -> Result<(Arc<Cluster>, Settings)> {
        let settings = self.settings;
        if settings.is_idempotent() && settings.acks != Acks::All {
            return Err(Error::invalid("idempotence needs Acks::All"));
        }
        if settings.is_idempotent() {
            let allowed = 1..=MAX_IDEMPOTENT_IN_FLIGHT;
            check_range(
                "with idempotence, max_in_flight",
                settings.max_in_flight,
                allowed,
            )?;
        }
        check_range("max_in_flight", settings.max_in_flight, 1..=1024)?;
        check_range(
            "max_request_bytes",
            settings.max_request_bytes,
            1024..=MAX_REQUEST_BYTES,
        )?;
        check_range("batch_bytes", settings.batch_bytes, 0..=MAX_REQUEST_BYTES)?;
        check_range("buffer_bytes", settings.buffer_bytes, 1024..=usize::MAX / 2)?;
        check_range("linger", settings.linger, Duration::ZERO..=MAX_DURATION)?;
        check_range("delivery_timeout", settings.delivery_timeout, TIMEOUTS)?;
        if settings.linger >= settings.delivery_timeout {
            return Err(Error::invalid(
                "linger must be shorter than delivery_timeout",
            ));
        }
        Ok((self.cluster, settings))
    }
}
