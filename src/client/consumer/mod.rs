//! Reading records.
//!
//! One task, the [`fetcher`], keeps a fetch going to each leader and passes on raw batches, one
//! message for each partition of a reply. The [`reader`] makes records of them as they are asked
//! for. Each assignment or seek has a [`Token`] of its own, and messages under an old one are
//! dropped, so nothing fetched before a seek is handed out after it.

mod builder;
mod cursor;
mod fetcher;
mod prefetch;
mod reader;
mod record;

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use foldhash::HashMap;
use futures_core::Stream;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use self::builder::Settings;
pub use self::builder::{ConsumerBuilder, OffsetReset};
use self::cursor::Notice;
use self::fetcher::{Command, Fetcher, News, Token};
use self::prefetch::Charge;
use self::reader::Reader;
pub use self::record::{ConsumedRecord, Header, TimestampType};
use super::admin::list_offsets;
use super::cluster::Cluster;
use super::limits::{check_range, check_topic_name};
use super::{Error, ErrorKind, OffsetQuery, Result};
use crate::protocol::{BatchError, Offset};

/// How much may be received before the consumer yields, so that a tight loop on one thread leaves
/// the fetcher time to stay ahead.
const BYTES_BETWEEN_YIELDS: usize = 256 << 10;

/// Where in a partition to start reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Position {
    /// At its oldest record.
    Earliest,
    /// At the next record to be written.
    Latest,
    /// At this offset.
    Offset(i64),
    /// At the first record at or after this time, in milliseconds since the Unix epoch, or at the
    /// end if there is none.
    Timestamp(i64),
}

/// Reads the partitions that are assigned to it, each in order, fetching ahead in the background.
///
/// It is also a [`Stream`], which ends only with its runtime. An error concerns one partition and is returned once,
/// after the records that came before it; the other partitions go on. Lost connections and new
/// leaders are dealt with and are not errors.
///
/// Every method is cancel-safe, and dropping the consumer never blocks.
pub struct Consumer {
    cluster: Arc<Cluster>,
    settings: Settings,
    tokens: HashMap<Arc<str>, HashMap<i32, Token>>,
    assignments: HashMap<Token, Assignment>,
    last_token: Token,
    reading: Option<Reading>,
    /// Met by `recv_many` after some records, and so kept for the next call.
    held_error: Option<(Token, Error)>,
    bytes_since_yield: usize,
    commands: mpsc::UnboundedSender<Command>,
    news: mpsc::UnboundedReceiver<(Token, News)>,
    fetcher: JoinHandle<()>,
}

struct Assignment {
    topic: Arc<str>,
    partition: i32,
    /// While the partition is being read, the reader has the true one.
    position: Offset,
    high_watermark: Option<Offset>,
    /// A bad batch was met, so what was fetched behind it must not be handed out.
    stopped: bool,
}

struct Reading {
    token: Token,
    reader: Reader,
    _charge: Charge,
}

impl Consumer {
    fn start(cluster: Arc<Cluster>, settings: Settings) -> Self {
        let (commands, command_receiver) = mpsc::unbounded_channel();
        let (news_sender, news) = mpsc::unbounded_channel();
        let fetcher = Fetcher::new(cluster.clone(), settings, news_sender);
        Self {
            fetcher: cluster.runtime.spawn(fetcher.run(command_receiver)),
            cluster,
            settings,
            tokens: HashMap::default(),
            assignments: HashMap::default(),
            last_token: 0,
            reading: None,
            held_error: None,
            bytes_since_yield: 0,
            commands,
            news,
        }
    }

    /// Adds these partitions to those being read, or moves them if they are among those already.
    ///
    /// The position is fixed before this returns, so with [`Position::Latest`] every record sent
    /// afterwards is received. After an error nothing has changed.
    pub async fn assign(
        &mut self,
        topic: &str,
        partitions: impl IntoIterator<Item = i32>,
        from: Position,
    ) -> Result<()> {
        let partitions: Vec<_> = partitions.into_iter().collect();
        let offsets = self.resolve(topic, &partitions, from).await?;
        let topic: Arc<str> = topic.into();
        for (partition, offset) in partitions.into_iter().zip(offsets) {
            self.start_at(&topic, partition, Offset(offset));
        }
        Ok(())
    }

    /// [Assigns](Self::assign) every partition that the topic has now.
    pub async fn assign_topic(&mut self, topic: &str, from: Position) -> Result<()> {
        let count = self.partition_count(topic).await?;
        self.assign(topic, 0..count, from).await
    }

    /// Moves within an assigned partition, and returns the new position.
    pub async fn seek(&mut self, topic: &str, partition: i32, to: Position) -> Result<i64> {
        if self.token(topic, partition).is_none() {
            let error = Error::invalid("it is not assigned to this consumer");
            return Err(error.in_partition(topic, partition));
        }
        let offset = self.resolve(topic, &[partition], to).await?[0];
        self.start_at(&topic.into(), partition, Offset(offset));
        Ok(offset)
    }

    /// Stops reading a partition, and drops what was fetched of it.
    pub fn unassign(&mut self, topic: &str, partition: i32) {
        let token = self
            .tokens
            .get_mut(topic)
            .and_then(|tokens| tokens.remove(&partition));
        let Some(token) = token else { return };
        if self.tokens[topic].is_empty() {
            self.tokens.remove(topic);
        }
        self.assignments.remove(&token);
        self.reading.take_if(|reading| reading.token == token);
        self.held_error.take_if(|held| held.0 == token);
        let _ = self.commands.send(Command::Stop(token));
    }

    /// The offset to resume an assigned partition from: every record before it has been received,
    /// and none after.
    pub fn position(&self, topic: &str, partition: i32) -> Option<i64> {
        let token = self.token(topic, partition)?;
        Some(match &self.reading {
            Some(reading) if reading.token == token => reading.reader.position.0,
            _ => self.assignments[&token].position.0,
        })
    }

    /// Where an assigned partition ended, as of the latest fetch that receiving has got to.
    pub fn high_watermark(&self, topic: &str, partition: i32) -> Option<i64> {
        let assignment = &self.assignments[&self.token(topic, partition)?];
        assignment.high_watermark.map(|offset| offset.0)
    }

    /// Waits for the next record.
    pub async fn recv(&mut self) -> Result<ConsumedRecord> {
        poll_fn(|context| self.poll_recv(context)).await
    }

    /// Waits for a record, then appends it and those behind it to `into`, up to `limit` in all.
    /// Returns how many, which is 0 only if `limit` is.
    pub async fn recv_many(
        &mut self,
        into: &mut Vec<ConsumedRecord>,
        limit: usize,
    ) -> Result<usize> {
        poll_fn(|context| {
            ready!(self.poll_yield(context));
            for count in 0..limit {
                match self.poll_record(context) {
                    Poll::Ready(Ok(record)) => into.push(record),
                    Poll::Ready(Err((_, error))) if count == 0 => return Poll::Ready(Err(error)),
                    Poll::Pending if count == 0 => return Poll::Pending,
                    Poll::Ready(Err(held)) => {
                        self.held_error = Some(held);
                        return Poll::Ready(Ok(count));
                    }
                    Poll::Pending => return Poll::Ready(Ok(count)),
                }
            }
            Poll::Ready(Ok(limit))
        })
        .await
    }

    /// Stops fetching, and waits until the background task has ended.
    pub async fn close(self) {
        drop(self.commands);
        let _ = self.fetcher.await;
    }

    fn token(&self, topic: &str, partition: i32) -> Option<Token> {
        self.tokens.get(topic)?.get(&partition).copied()
    }

    /// As a broker gives it now.
    async fn partition_count(&self, topic: &str) -> Result<i32> {
        check_topic_name(topic)?;
        let attempt = || self.cluster.fresh_route(topic);
        let route = self.cluster.attempts().repeat(attempt).await?;
        Ok(route.leaders.len() as i32)
    }

    async fn resolve(
        &self,
        topic: &str,
        partitions: &[i32],
        position: Position,
    ) -> Result<Vec<i64>> {
        let list = |query| list_offsets(&self.cluster, topic, partitions, query);
        let listed = match position {
            Position::Earliest => list(OffsetQuery::Earliest).await?,
            Position::Latest => list(OffsetQuery::Latest).await?,
            Position::Timestamp(millis) => {
                // The ends come first, so that a record written in between is not skipped.
                let ends = list(OffsetQuery::Latest).await?;
                let found = list(OffsetQuery::Timestamp(millis))
                    .await?
                    .into_iter()
                    .zip(ends);
                found
                    .map(|(found, end)| if found.offset.is_some() { found } else { end })
                    .collect()
            }
            Position::Offset(offset) => {
                check_range("the offset", offset, 0..=i64::MAX)?;
                // What the client has cached may be an earlier topic of this name.
                if !self.tokens.contains_key(topic) {
                    self.partition_count(topic).await?;
                }
                for partition in partitions {
                    self.cluster.route_to(topic, *partition, false).await?;
                }
                return Ok(vec![offset; partitions.len()]);
            }
        };
        listed
            .iter()
            .map(|listed| listed.offset.ok_or_else(Error::left_out))
            .collect()
    }

    fn start_at(&mut self, topic: &Arc<str>, partition: i32, offset: Offset) {
        self.unassign(topic, partition);
        self.last_token += 1;
        let token = self.last_token;
        self.tokens
            .entry(topic.clone())
            .or_default()
            .insert(partition, token);
        let assignment = Assignment {
            topic: topic.clone(),
            partition,
            position: offset,
            high_watermark: None,
            stopped: false,
        };
        self.assignments.insert(token, assignment);
        let topic = topic.clone();
        // If the fetcher is gone, receiving says so.
        let _ = self.commands.send(Command::Start {
            token,
            topic,
            partition,
            offset,
        });
    }

    #[inline]
    fn poll_recv(&mut self, context: &mut Context<'_>) -> Poll<Result<ConsumedRecord>> {
        ready!(self.poll_yield(context));
        self.poll_record(context).map_err(|(_, error)| error)
    }

    #[inline]
    fn poll_yield(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if self.bytes_since_yield < BYTES_BETWEEN_YIELDS {
            return Poll::Ready(());
        }
        self.bytes_since_yield = 0;
        context.waker().wake_by_ref();
        Poll::Pending
    }

    #[inline]
    fn poll_record(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<ConsumedRecord, (Token, Error)>> {
        loop {
            if let Some(reading) = &mut self.reading {
                match reading.reader.next() {
                    Ok(Some(record)) => return Poll::Ready(Ok(record)),
                    Ok(None) => self.finish_reading(None)?,
                    Err(fault) => self.finish_reading(Some(fault))?,
                }
            }
            ready!(self.poll_news(context))?;
        }
    }

    fn finish_reading(&mut self, fault: Option<BatchError>) -> Result<(), (Token, Error)> {
        let Reading { token, reader, .. } = self.reading.take().expect("one is being read");
        let assignment = self
            .assignments
            .get_mut(&token)
            .expect("unassign ends the reading");
        assignment.position = reader.position;
        let Some(fault) = fault else { return Ok(()) };
        assignment.stopped = true;
        let _ = self.commands.send(Command::Stop(token));
        let message = format!(
            "cannot read offset {}: {fault}; seek past it to go on",
            reader.position
        );
        let error = Error::new(ErrorKind::CorruptRecord, message);
        Err((
            token,
            error.in_partition(&assignment.topic, assignment.partition),
        ))
    }

    /// Takes in one message from the fetcher.
    fn poll_news(&mut self, context: &mut Context<'_>) -> Poll<Result<(), (Token, Error)>> {
        if let Some(held) = self.held_error.take() {
            return Poll::Ready(Err(held));
        }
        let Some((token, news)) = ready!(self.news.poll_recv(context)) else {
            let error = Error::new(ErrorKind::Closed, "the consumer's task has stopped");
            return Poll::Ready(Err((0, error)));
        };
        let assignment = self.assignments.get_mut(&token);
        let Some(assignment) = assignment.filter(|assignment| !assignment.stopped) else {
            return Poll::Ready(Ok(()));
        };
        let Assignment {
            topic,
            partition,
            position,
            ..
        } = assignment;
        match news {
            News::Fetched {
                batches,
                high_watermark,
                charge,
            } => {
                self.bytes_since_yield += batches.len();
                let verify = self.settings.verify_checksums;
                let reader = Reader::new(topic.clone(), *partition, *position, batches, verify);
                self.reading = Some(Reading {
                    token,
                    reader,
                    _charge: charge,
                });
                assignment.high_watermark = Some(high_watermark);
            }
            News::Notice(Notice::Moved(offset)) => *position = offset,
            News::Notice(Notice::Failed(error)) => {
                return Poll::Ready(Err((token, error.in_partition(topic, *partition))));
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl Stream for Consumer {
    type Item = Result<ConsumedRecord>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let received = ready!(self.get_mut().poll_recv(context));
        let is_over = matches!(&received, Err(error) if error.kind() == ErrorKind::Closed);
        Poll::Ready((!is_over).then_some(received))
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("Consumer")
            .field(&self.settings)
            .finish()
    }
}
