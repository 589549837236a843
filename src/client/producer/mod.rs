//! Writing records.
//!
//! `send` copies a record into the [`accumulator`]. One task, the [`sender`], takes batches from
//! there and sees each through its partition's [`queue`] to an outcome.

mod accumulator;
mod builder;
mod delivery;
mod partitioner;
mod queue;
mod record;
mod request;
mod sender;
mod transaction;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use tokio::sync::{Notify, watch};

use self::accumulator::{Accumulator, BATCH_OVERHEAD_BYTES, Obstacle};
use self::builder::Settings;
pub use self::builder::{Acks, Compression, ProducerBuilder};
pub use self::delivery::{Acknowledgement, BatchReport, Delivery};
pub use self::partitioner::{CustomPartitioner, Partitioner};
pub use self::record::Record;
use self::sender::Sender;
use self::transaction::{Coordinators, Machine};
pub use self::transaction::{
    Transaction, TransactionProtocol, TransactionalBuilder, TransactionalProducer,
};
use super::cluster::Cluster;
use super::limits::check_range;
use super::{Error, ErrorKind, Result, lock};
use crate::protocol::batch::MAX_HEADERS_PER_RECORD;

/// How much may be sent before `send` yields, so that a tight loop cannot starve the sender.
const BYTES_BETWEEN_YIELDS: usize = 128 << 10;

/// Writes records to any topic, in batches. Clones share the batches and the connections.
///
/// With the default settings an acknowledged record is in its partition exactly once, in the
/// order of sending, whatever was retried on the way.
///
/// Dropping the last clone never blocks: what was sent goes on being delivered for as long as the
/// runtime lives. Use [`close`](Self::close) to wait for that.
///
/// ```
/// use ringwake::client::{Compression, Record};
///
/// # ringwake::internals::with_broker(async |bootstrap| {
/// # let client = ringwake::client::Client::connect(bootstrap).await?;
/// let producer = client.producer().compression(Compression::Zstd).build()?;
///
/// // Sent before any is awaited, so that they can share a batch.
/// let mut deliveries = Vec::new();
/// for order in ["tea", "cake"] {
///     let record = Record::new("orders").key("table-7").value(order).header("paid", "no");
///     deliveries.push(producer.send(record).await?);
/// }
/// for (offset, delivery) in (0..).zip(deliveries) {
///     assert_eq!(delivery.await?.offset, Some(offset));
/// }
/// producer.close().await?;
/// # Ok(()) });
/// ```
#[derive(Clone)]
pub struct Producer(Arc<Handle>);

/// Counts the producer's clones apart from its task.
struct Handle {
    shared: Arc<Shared>,
    /// Closes when the sender ends.
    sender_alive: watch::Receiver<()>,
}

struct Shared {
    cluster: Arc<Cluster>,
    settings: Settings,
    state: Mutex<State>,
    wake_sender: Notify,
    /// Those who wait for room queue here, so that small records cannot starve a large one.
    line: tokio::sync::Mutex<()>,
    /// Wakes the first in that line.
    room_freed: Notify,
    transaction_moved: Notify,
}

struct State {
    accumulator: Accumulator,
    in_line: usize,
    bytes_since_yield: usize,
    closed: bool,
    failure_since_closed: Option<Error>,
    transaction: Option<Box<Machine>>,
}

/// Why `send` cannot finish at once.
enum Delay {
    Obstacle(Obstacle),
    Yield,
    Refused(Error),
}

impl Producer {
    fn start(
        cluster: Arc<Cluster>,
        settings: Settings,
        coordinators: Option<Arc<Coordinators>>,
    ) -> Self {
        let patience = cluster.settings.operation_timeout;
        let machine = (coordinators.as_ref()).map(|it| Machine::new(it.is_implicit, patience));
        let shared = Arc::new(Shared {
            state: Mutex::new(State {
                accumulator: Accumulator::new(&settings),
                in_line: 0,
                bytes_since_yield: 0,
                closed: false,
                failure_since_closed: None,
                transaction: machine.map(Box::new),
            }),
            cluster,
            settings,
            wake_sender: Notify::new(),
            line: tokio::sync::Mutex::new(()),
            room_freed: Notify::new(),
            transaction_moved: Notify::new(),
        });
        let (alive, sender_alive) = watch::channel(());
        (shared.cluster.runtime).spawn(Sender::new(shared.clone(), coordinators, alive).run());
        Self(Arc::new(Handle {
            shared,
            sender_alive,
        }))
    }

    /// Adds the record to a batch, and returns the future of its outcome.
    ///
    /// A partition gets records in the order in which these calls return. The call waits only
    /// while the buffer is full or the topic is being looked up for the first time. It is
    /// cancel-safe: unless it returns a delivery, the record is not sent.
    pub async fn send(&self, record: Record<'_>) -> Result<Delivery> {
        let shared = &*self.0.shared;
        let max_bytes = shared.check(&record)?;
        let timestamp = record.timestamp.unwrap_or_else(now_millis);
        match shared.try_append(&record, max_bytes, timestamp, false) {
            Ok(delivery) => Ok(delivery),
            // Boxed to keep this future small, since nearly every call ends above.
            Err(delay) => Box::pin(shared.append_after(delay, &record, max_bytes, timestamp)).await,
        }
    }

    /// How many partitions the producer knows the topic to have.
    pub async fn partition_count(&self, topic: &str) -> Result<i32> {
        self.0.shared.look_up(topic, 0).await
    }

    /// Likewise, but asks a broker now. Records sent afterwards go by that count, even if the topic
    /// has just grown or been made again.
    pub async fn refresh_partition_count(&self, topic: &str) -> Result<i32> {
        let shared = &self.0.shared;
        let auto_create = shared.settings.auto_create_topics;
        shared.cluster.confirm_topic(topic, auto_create).await?;
        shared.look_up(topic, 0).await
    }

    /// Sends what is lingering, and waits until every record sent so far has its outcome.
    pub async fn flush(&self) {
        let shared = &self.0.shared;
        let unfinished = {
            let accumulator = &mut lock(&shared.state).accumulator;
            accumulator.end_linger();
            accumulator.unfinished()
        };
        shared.wake_sender.notify_one();
        for delivery in unfinished {
            // Failures belong to the deliveries.
            let _ = delivery.await;
        }
    }

    /// Refuses further records, from any clone, and waits for the outcome of those already sent.
    ///
    /// Returns the first failure among the records that were still waiting.
    pub async fn close(self) -> Result<()> {
        self.0.shared.close();
        // Nothing is ever sent on the channel, so this ends when it closes.
        let _ = self.0.sender_alive.clone().changed().await;
        let failure = lock(&self.0.shared.state).failure_since_closed.clone();
        failure.map_or(Ok(()), Err)
    }

    /// How much of [`buffer_bytes`](ProducerBuilder::buffer_bytes) is in use.
    pub fn buffered_bytes(&self) -> usize {
        lock(&self.0.shared.state).accumulator.buffered_bytes
    }
}

impl Shared {
    /// Returns the record's `max_bytes`.
    fn check(&self, record: &Record<'_>) -> Result<usize> {
        let max_bytes = record.max_bytes();
        let (request, buffer) = (self.settings.max_request_bytes, self.settings.buffer_bytes);
        let limit = request.min(buffer);
        if max_bytes + BATCH_OVERHEAD_BYTES > limit {
            let setting = if request == limit {
                "max_request_bytes"
            } else {
                "buffer_bytes"
            };
            let needed = max_bytes + BATCH_OVERHEAD_BYTES;
            let message = format!("the record needs {needed} bytes, but {setting} is {limit}");
            return Err(Error::new(ErrorKind::RecordTooLarge, message).in_topic(record.topic));
        }
        if record.timestamp.is_some_and(|timestamp| timestamp < 0) {
            return Err(Error::invalid("a timestamp cannot be before 1970").in_topic(record.topic));
        }
        // The broker would refuse the whole batch for it.
        check_range(
            "the number of headers",
            record.headers.len(),
            0..=MAX_HEADERS_PER_RECORD,
        )?;
        Ok(max_bytes)
    }

    fn try_append(
        &self,
        record: &Record<'_>,
        max_bytes: usize,
        timestamp: i64,
        first_in_line: bool,
    ) -> Result<Delivery, Delay> {
        let mut state = lock(&self.state);
        if state.closed {
            let error = Error::new(ErrorKind::Closed, "the producer is closed");
            return Err(Delay::Refused(error));
        }
        if let Some(machine) = &state.transaction {
            machine.check().map_err(Delay::Refused)?;
        }
        if state.in_line > 0 && !first_in_line {
            return Err(Delay::Obstacle(Obstacle::NoRoom));
        }
        if state.bytes_since_yield >= BYTES_BETWEEN_YIELDS {
            state.bytes_since_yield = 0;
            return Err(Delay::Yield);
        }
        let sender_was_told = !state.accumulator.changed.is_empty();
        let appended = state.accumulator.append(record, max_bytes, timestamp);
        match appended {
            Ok(_) => state.bytes_since_yield += max_bytes,
            // No batch can grow now, so none should linger.
            Err(Obstacle::NoRoom) => state.accumulator.end_linger(),
            Err(Obstacle::NoRoute { .. }) => {}
        }
        let tell_sender = !sender_was_told && !state.accumulator.changed.is_empty();
        drop(state);
        if tell_sender {
            self.wake_sender.notify_one();
        }
        appended.map_err(Delay::Obstacle)
    }

    async fn append_after(
        &self,
        mut delay: Delay,
        record: &Record<'_>,
        max_bytes: usize,
        timestamp: i64,
    ) -> Result<Delivery> {
        let mut place = None;
        loop {
            match delay {
                Delay::Refused(error) => return Err(error),
                Delay::Yield => tokio::task::yield_now().await,
                Delay::Obstacle(Obstacle::NoRoute { partition }) => {
                    place = None;
                    self.look_up(record.topic, partition).await?;
                }
                Delay::Obstacle(Obstacle::NoRoom) if place.is_some() => {
                    self.room_freed.notified().await;
                }
                Delay::Obstacle(Obstacle::NoRoom) => {
                    place = Some((InLine::join(self), self.line.lock().await));
                }
            }
            match self.try_append(record, max_bytes, timestamp, place.is_some()) {
                Ok(delivery) => return Ok(delivery),
                Err(next) => delay = next,
            }
        }
    }

    /// Makes sure that the accumulator knows of the partition. Returns the topic's count.
    async fn look_up(&self, topic: &str, partition: i32) -> Result<i32> {
        let auto_create = self.settings.auto_create_topics;
        let route = self.cluster.route_to(topic, partition, auto_create).await?;
        let count = route.leaders.len();
        lock(&self.state)
            .accumulator
            .set_partition_count(topic, count);
        Ok(count as i32)
    }

    fn close(&self) {
        let mut state = lock(&self.state);
        state.closed = true;
        state.transaction.iter_mut().for_each(|it| it.close());
        state.accumulator.end_linger();
        drop(state);
        self.wake_sender.notify_one();
        self.room_freed.notify_one();
    }
}

/// Counts a call among those that wait for room, until it ends or is cancelled.
struct InLine<'a>(&'a Shared);

impl<'a> InLine<'a> {
    fn join(shared: &'a Shared) -> Self {
        lock(&shared.state).in_line += 1;
        Self(shared)
    }
}

impl Drop for InLine<'_> {
    fn drop(&mut self) {
        lock(&self.0.state).in_line -= 1;
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.shared.close();
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("Producer")
            .field(&self.0.shared.settings)
            .finish()
    }
}

fn now_millis() -> i64 {
    let elapsed = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    elapsed.as_secs() as i64 * 1000 + i64::from(elapsed.subsec_millis())
}
