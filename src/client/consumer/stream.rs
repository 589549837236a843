//! One partition of a group, read apart from the others.

use std::fmt;
use std::future::poll_fn;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::Stream;
use tokio::sync::mpsc;

use super::cursor::Notice;
use super::fetcher::{Command, News, Token};
use super::grouped::no_commit;
use super::ledger::{Ledger, Ticket};
use super::prefetch::Charge;
use super::reader::Reader;
use super::receive::poll_yield;
use super::{ConsumedRecord, Consumer, Position, resolve};
use crate::client::group::{Claim, Group, Hold, Mark};
use crate::client::{Error, ErrorKind, OffsetQuery, Result, TopicPartition, lock};

/// Keeps a record that always fails from being tried in a tight loop.
const PAUSE_BEFORE_NEW_STREAM: Duration = Duration::from_secs(1);

/// The records of one partition, for as long as the consumer has it. Made by
/// [`Consumer::next_partition`], and meant to be moved into a task.
///
/// A stream that is not read holds up no other. It ends when its partition is revoked, and the
/// partition is handed over, after a final commit, once the stream and all its records have been
/// dropped or the rebalance timeout nears.
///
/// If they are dropped while the partition is still the consumer's, as in a panic, then a second
/// later `next_partition` gives a new stream that starts at the first record that was not done.
///
/// ```
/// # ringwake::internals::with_broker(async |bootstrap| {
/// # let client = ringwake::client::Client::connect(bootstrap).await?;
/// # client.producer().build()?.send(ringwake::client::Record::new("orders")).await?.await?;
/// let mut consumer = client.consumer().group("shipping").build()?;
/// consumer.subscribe(["orders"])?;
///
/// let mut stream = consumer.next_partition().await?;
/// if let Some(order) = stream.recv().await {
///     order?.done();
/// }
/// stream.commit().await?;
/// assert_eq!(client.admin().list_group_offsets("shipping").await?[0].offset, 1);
/// # Ok(()) });
/// ```
pub struct PartitionStream {
    shared: Arc<Shared>,
    token: Token,
    position: Mark,
    reading: Option<(Reader, Charge)>,
    verify_checksums: bool,
    end: OffsetQuery,
    bytes_since_yield: usize,
    state: State,
    commands: mpsc::WeakUnboundedSender<Command>,
    news: mpsc::UnboundedReceiver<(Token, News)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Fetching,
    /// The application has yet to hear that there is no commit to start from.
    WithoutStart,
    AwaitingSeek,
    Ended,
}

/// Lives as long as the stream or any of its records.
struct Shared {
    group: Arc<Group>,
    hold: Hold,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    ledger: Ledger,
    /// The offset of a record that was dropped before it was done.
    abandoned: Option<i64>,
}

/// A record from a [`PartitionStream`], which is not committed until it is [`done`](Self::done).
///
/// It is `Send`, and records may be finished in any order. Dropping one unfinished ends its stream
/// with [`ErrorKind::Abandoned`], and it is delivered again.
#[must_use = "it is delivered again unless `done` is called"]
pub struct PendingRecord {
    record: ConsumedRecord,
    shared: Arc<Shared>,
    ticket: Option<Ticket>,
}

impl PartitionStream {
    pub(super) fn open(consumer: &Consumer, group: Arc<Group>, hold: Hold, token: Token) -> Self {
        let start = hold.claim().finished();
        let progress = Mutex::default();
        let mut stream = Self {
            shared: Arc::new(Shared {
                group,
                hold,
                progress,
            }),
            token,
            position: start,
            reading: None,
            verify_checksums: consumer.settings.verify_checksums,
            end: consumer.settings.end(),
            bytes_since_yield: 0,
            state: State::WithoutStart,
            commands: consumer.commands.downgrade(),
            news: mpsc::unbounded_channel().1,
        };
        if start != Mark::NONE {
            stream.fetch_from(start);
        }
        stream
    }

    /// The partition that it reads.
    pub fn partition(&self) -> &TopicPartition {
        &self.claim().partition
    }

    /// Waits for the next record, or gives `None` once the partition is revoked. It also waits
    /// while [`max_unfinished`](super::ConsumerBuilder::max_unfinished) records are outstanding.
    /// Errors are as from [`Consumer::recv`], and it is cancel-safe.
    pub async fn recv(&mut self) -> Option<Result<PendingRecord>> {
        poll_fn(|context| self.poll_recv(context)).await
    }

    /// Completes when the partition is revoked or lost, so that long work can be cut short.
    pub fn revoked(&self) -> impl Future<Output = ()> + Send + use<> {
        let claim = self.claim().clone();
        async move { claim.revoked().await }
    }

    /// Whether another member may have the partition by now, so that nothing more can be committed.
    pub fn is_lost(&self) -> bool {
        self.claim().is_over()
    }

    /// Commits up to the first record that is not done.
    pub async fn commit(&self) -> Result<()> {
        let claim = std::slice::from_ref(self.claim());
        self.shared.group.commit(claim).await
    }

    /// Moves within the partition, and returns the new position. That is what is committed once
    /// the records handed out before are done.
    pub async fn seek(&mut self, to: Position) -> Result<i64> {
        let (group, TopicPartition { topic, index }) = (&*self.shared.group, self.partition());
        let start = resolve(
            &group.coordinator.cluster,
            Some(group),
            topic,
            &[*index],
            to,
            self.end,
        )
        .await?[0];
        if self.state == State::Ended || self.claim().is_revoked() {
            return Err(Error::invalid("its stream has ended").in_partition(topic, *index));
        }
        self.fetch_from(start);
        self.skip_to(start);
        Ok(start.offset.0)
    }

    fn claim(&self) -> &Arc<Claim> {
        self.shared.hold.claim()
    }

    fn fetch_from(&mut self, from: Mark) {
        self.stop(State::Fetching);
        let (sender, news) = mpsc::unbounded_channel();
        self.news = news;
        self.command(Command::Stream {
            token: self.token,
            claim: self.claim().clone(),
            from,
            news: sender,
        });
    }

    fn stop(&mut self, state: State) {
        if self.state == State::Fetching {
            self.command(Command::Stop(self.token));
        }
        (self.state, self.reading) = (state, None);
    }

    fn command(&self, command: Command) {
        if let Some(commands) = self.commands.upgrade() {
            let _ = commands.send(command);
        }
    }

    fn skip_to(&mut self, mark: Mark) {
        self.position = mark;
        let mut progress = lock(&self.shared.progress);
        if let Some(reached) = progress.ledger.skip(mark) {
            self.claim().finish(reached);
        }
    }

    fn poll_recv(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<PendingRecord>>> {
        ready!(poll_yield(&mut self.bytes_since_yield, context));
        self.claim().register_stream(context.waker());
        loop {
            if self.state == State::Ended || self.claim().is_revoked() {
                self.stop(State::Ended);
                return Poll::Ready(None);
            }
            match ready!(self.poll_step(context)) {
                Ok(None) => {}
                Ok(Some(record)) => return Poll::Ready(Some(Ok(record))),
                Err(error) => {
                    let TopicPartition { topic, index } = self.partition();
                    return Poll::Ready(Some(Err(error.in_partition(topic, *index))));
                }
            }
        }
    }

    fn poll_step(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<PendingRecord>>> {
        let progress = lock(&self.shared.progress);
        let (abandoned, outstanding) = (progress.abandoned, progress.ledger.len());
        drop(progress);
        if let Some(offset) = abandoned {
            self.stop(State::Ended);
            let message = format!("offset {offset} was dropped unfinished, and will be read again");
            return Poll::Ready(Err(Error::new(ErrorKind::Abandoned, message)));
        }
        if self.state == State::WithoutStart {
            self.state = State::AwaitingSeek;
            return Poll::Ready(Err(no_commit(&self.shared.group, self.partition())));
        }
        if self.state != State::Fetching || outstanding >= self.shared.group.settings.max_unfinished
        {
            return Poll::Pending;
        }
        if self.reading.is_some() {
            return Poll::Ready(self.read());
        }
        match ready!(self.news.poll_recv(context)).map(|(_, news)| news) {
            Some(News::Fetched {
                batches,
                aborted,
                charge,
                ..
            }) => {
                self.bytes_since_yield += batches.len();
                let TopicPartition { topic, index } = self.partition().clone();
                let reader = Reader::new(
                    topic,
                    index,
                    self.position,
                    batches,
                    aborted,
                    self.verify_checksums,
                );
                self.reading = Some((reader, charge));
            }
            Some(News::Notice(Notice::Moved(offset))) => self.skip_to(Mark::at(offset)),
            Some(News::Notice(Notice::Failed(error))) => return Poll::Ready(Err(error)),
            None => self.stop(State::Ended),
        }
        Poll::Ready(Ok(None))
    }

    fn read(&mut self) -> Result<Option<PendingRecord>> {
        let Some((reader, _)) = &mut self.reading else {
            return Ok(None);
        };
        let next = reader.next().map_err(|fault| reader.describe(&fault));
        let after = reader.mark();
        let Some(record) = next.inspect_err(|_| self.stop(State::AwaitingSeek))? else {
            self.reading = None;
            self.skip_to(after);
            return Ok(None);
        };
        Ok(Some(PendingRecord {
            record,
            ticket: Some(lock(&self.shared.progress).ledger.hand_out(after)),
            shared: self.shared.clone(),
        }))
    }
}

impl Stream for PartitionStream {
    type Item = Result<PendingRecord>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll_recv(context)
    }
}

impl Drop for PartitionStream {
    fn drop(&mut self) {
        self.stop(State::Ended);
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let (group, claim) = (self.group.clone(), self.hold.claim().clone());
        if claim.is_revoked() {
            return;
        }
        self.group.coordinator.cluster.runtime.spawn(async move {
            tokio::time::sleep(PAUSE_BEFORE_NEW_STREAM).await;
            claim.put_back();
            group.announce();
        });
    }
}

impl PendingRecord {
    /// Says that the application has finished with it. It is committed once all before it are done.
    pub fn done(mut self) {
        let claim = self.shared.hold.claim();
        let mut progress = lock(&self.shared.progress);
        let was_full = progress.ledger.len() >= self.shared.group.settings.max_unfinished;
        if let Some(reached) = self.ticket.take().and_then(|it| progress.ledger.finish(it)) {
            claim.finish(reached);
            drop(progress);
            if was_full {
                claim.wake_stream();
            }
        }
    }
}

impl Deref for PendingRecord {
    type Target = ConsumedRecord;

    fn deref(&self) -> &ConsumedRecord {
        &self.record
    }
}

impl Drop for PendingRecord {
    fn drop(&mut self) {
        if self.ticket.is_some() {
            let offset = self.record.offset();
            lock(&self.shared.progress).abandoned.get_or_insert(offset);
            self.shared.hold.claim().wake_stream();
        }
    }
}

impl fmt::Debug for PendingRecord {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.record.fmt(formatter)
    }
}

impl fmt::Debug for PartitionStream {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "PartitionStream({})", self.partition())
    }
}
