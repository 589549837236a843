//! A consumer's settings.

use std::sync::Arc;
use std::time::Duration;

use super::Consumer;
use crate::client::cluster::Cluster;
use crate::client::group::{Group, GroupSettings, Listener, check_group_id};
use crate::client::limits::{TIMEOUTS, check_range};
use crate::client::{Assignor, Error, GroupProtocol, OffsetQuery, Rebalance, Result};

const MAX_FETCH_BYTES: usize = 128 << 20;
const MAX_RACK_BYTES: usize = 255;

/// What a consumer does when its position is not, or no longer, in the partition, and where it
/// starts if its group has no commit there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OffsetReset {
    /// Goes to the partition's start. After a truncation, goes back to where the logs part.
    #[default]
    Earliest,
    /// Goes to the partition's end. After a truncation, goes back to where the logs part.
    Latest,
    /// Returns [`OffsetOutOfRange`](crate::client::ErrorKind::OffsetOutOfRange),
    /// [`NoCommittedOffset`](crate::client::ErrorKind::NoCommittedOffset) or
    /// [`LogTruncated`](crate::client::ErrorKind::LogTruncated), and reads no more of that
    /// partition until a [`seek`](Consumer::seek).
    Fail,
}

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub offset_reset: OffsetReset,
    pub max_wait: Duration,
    pub min_bytes: usize,
    pub fetch_bytes: usize,
    pub partition_fetch_bytes: usize,
    pub prefetch_bytes: usize,
    pub verify_checksums: bool,
    pub read_committed: bool,
    pub rack: Option<String>,
}

impl Settings {
    /// Where a partition ends for this consumer.
    pub fn end(&self) -> OffsetQuery {
        match self.read_committed {
            true => OffsetQuery::LastStable,
            false => OffsetQuery::Latest,
        }
    }
}

/// Sets up a [`Consumer`]. Made by [`Client::consumer`](crate::client::Client::consumer).
#[derive(Clone, Debug)]
#[must_use]
pub struct ConsumerBuilder {
    cluster: Arc<Cluster>,
    settings: Settings,
    group_id: Option<String>,
    /// Only once one of them has been set.
    group_settings: Option<GroupSettings>,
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
            read_committed: false,
            rack: None,
        };
        Self {
            cluster,
            settings,
            group_id: None,
            group_settings: None,
        }
    }

    /// What to do when the position is not in the partition, or the group has no commit.
    /// Default: [`OffsetReset::Earliest`].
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

    /// Whether to leave out aborted transactions, and stop before the oldest open one. That is then
    /// also where a partition ends, for [`Position::Latest`](super::Position) and the like.
    /// Default: `false`.
    pub fn read_committed(mut self, committed_only: bool) -> Self {
        self.settings.read_committed = committed_only;
        self
    }

    /// The rack that the consumer runs in, as the brokers' `--rack` names it. A partition whose
    /// leader is elsewhere is then read from an in-sync follower in this rack, if it has one
    /// (KIP-392). Default: none.
    pub fn rack(mut self, rack: impl Into<String>) -> Self {
        self.settings.rack = Some(rack.into());
        self
    }

    /// The group that the consumer commits for, and joins when it
    /// [subscribes](Consumer::subscribe). The settings below need one. Default: none.
    pub fn group(mut self, id: impl Into<String>) -> Self {
        self.group_id = Some(id.into());
        self
    }

    /// How the members agree on their partitions. Default: [`GroupProtocol::Classic`].
    pub fn group_protocol(self, protocol: GroupProtocol) -> Self {
        self.in_group(|group| group.protocol = protocol)
    }

    /// What a classic member offers, best first. Default: all three, starting with
    /// [`Assignor::Range`], which suits a group of Java or librdkafka members at their defaults.
    pub fn assignors(self, assignors: impl IntoIterator<Item = Assignor>) -> Self {
        self.in_group(|group| group.assignors = Some(assignors.into_iter().collect()))
    }

    /// The broker's assignor under KIP-848, such as `uniform` or `range`. Default: its choice.
    pub fn server_assignor(self, name: impl Into<String>) -> Self {
        self.in_group(|group| group.server_assignor = Some(name.into()))
    }

    /// Makes this a static member (KIP-345): if it closes and returns under the same id within its
    /// session timeout, it gets its partitions back with no rebalance.
    pub fn instance_id(self, id: impl Into<String>) -> Self {
        self.in_group(|group| group.instance_id = Some(id.into()))
    }

    /// How long the member and its coordinator may be out of touch before it loses its partitions.
    /// Under KIP-848 the broker keeps its own, so set this no longer than that. Default: 45 s.
    pub fn session_timeout(self, timeout: Duration) -> Self {
        self.in_group(|group| group.session_timeout = timeout)
    }

    /// How often a classic member reports, and so how soon it hears of a rebalance. Default: 3 s,
    /// or a third of the session timeout if that is less.
    pub fn heartbeat_interval(self, interval: Duration) -> Self {
        self.in_group(|group| group.heartbeat_interval = Some(interval))
    }

    /// How long the group waits for this member to give up partitions. The application has 70% of
    /// it to finish their records. Default: 60 s.
    pub fn rebalance_timeout(self, timeout: Duration) -> Self {
        self.in_group(|group| group.rebalance_timeout = timeout)
    }

    /// How often finished records are committed. They also are before a partition is handed over
    /// and on closing. With `None`, only the application commits. Default: 5 s.
    pub fn auto_commit(self, interval: impl Into<Option<Duration>>) -> Self {
        self.in_group(|group| group.auto_commit = interval.into())
    }

    /// How many records a [`PartitionStream`](super::PartitionStream) hands out, counting from its
    /// oldest that is not done, before it waits. Default: 4,096.
    pub fn max_unfinished(self, records: usize) -> Self {
        self.in_group(|group| group.max_unfinished = records)
    }

    /// Is called and awaited when partitions come and go, one call at a time. It runs in the
    /// consumer's background task beside the heartbeats, so it must not block the thread. A call is
    /// cancelled if its partitions are lost, if a revocation takes 80% of the rebalance timeout, or
    /// if it holds up the consumer's leaving for a whole one.
    ///
    /// ```
    /// use ringwake::client::RebalanceKind;
    ///
    /// # ringwake::internals::with_broker(async |bootstrap| {
    /// # let client = ringwake::client::Client::connect(bootstrap).await?;
    /// # let producer = client.producer().build()?;
    /// # for _ in 0..3 { producer.send(ringwake::client::Record::new("orders")).await?.await?; }
    /// // An application that stores its own offsets says where to start.
    /// let consumer = client.consumer().group("billing").on_rebalance(async |change| {
    ///     if change.kind() == RebalanceKind::Assigned {
    ///         for partition in change.partitions() {
    ///             change.start_at(partition, 2).expect("it has just been assigned");
    ///         }
    ///     }
    /// });
    /// let mut consumer = consumer.build()?;
    /// consumer.subscribe(["orders"])?;
    /// assert_eq!(consumer.recv().await?.offset(), 2);
    /// # Ok(()) });
    /// ```
    pub fn on_rebalance<F>(self, callback: impl Fn(Rebalance) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let listener = Listener(Arc::new(move |change| Box::pin(callback(change))));
        self.in_group(|group| group.listener = Some(listener))
    }

    fn in_group(mut self, change: impl FnOnce(&mut GroupSettings)) -> Self {
        change(self.group_settings.get_or_insert_default());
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
        if let Some(rack) = &settings.rack {
            check_range("the length of rack", rack.len(), 1..=MAX_RACK_BYTES)?;
        }
        let group = match (self.group_id, self.group_settings) {
            (None, None) => None,
            (None, Some(_)) => return Err(Error::invalid("group settings need a group")),
            (Some(id), group_settings) => {
                let mut group_settings = group_settings.unwrap_or_default();
                group_settings.offset_reset = settings.offset_reset;
                group_settings.end = settings.end();
                check_group_id(&id)?;
                group_settings.validate()?;
                Some(Arc::new(Group::new(
                    self.cluster.clone(),
                    &id,
                    group_settings,
                )))
            }
        };
        Ok(Consumer::start(self.cluster, settings, group))
    }
}
