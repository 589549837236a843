//! Reading records.
//!
//! One task, the [`fetcher`], keeps a fetch going to each leader and passes on raw batches, one
//! message for each partition of a reply. The [`reader`] makes records of them as they are asked
//! for. Each assignment or seek has a [`Token`] of its own, and messages under an old one are
//! dropped, so nothing fetched before a seek is handed out after it.

mod aborted;
mod builder;
mod cursor;
mod fetcher;
mod grouped;
mod intake;
mod ledger;
mod prefetch;
mod reader;
mod receive;
mod record;
mod stream;

use std::fmt;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use self::builder::Settings;
pub use self::builder::{ConsumerBuilder, OffsetReset};
use self::fetcher::{Command, Fetcher, News, Token};
use self::grouped::Duty;
pub(super) use self::intake::Intake;
use self::intake::Unsettled;
use self::receive::Reading;
pub use self::record::{ConsumedRecord, Header, TimestampType};
pub use self::stream::{PartitionStream, PendingRecord};
use super::admin::list_offsets;
use super::cluster::Cluster;
use super::group::{Claim, Group, Hold, Mark};
use super::limits::{check_range, check_topic_name};
use super::{Error, OffsetQuery, Result, TopicPartition};
use crate::protocol::Offset;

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
    /// At the commit of the consumer's group, or else as its [`OffsetReset`] says.
    Committed,
}

/// Reads the partitions that are assigned to it, each in order, fetching ahead in the background.
///
/// They are assigned by the application, or by a group once it [subscribes](Self::subscribe).
///
/// It is also a [`Stream`](futures_core::Stream), which ends only with its runtime. An error that
/// concerns one partition is returned once, after the records that came before it; the other
/// partitions go on. Lost connections, new leaders and rebalances are dealt with and are not errors.
///
/// In a group, only finished records are committed. A record is finished when the application
/// asks for another, or calls [`mark_done`](Self::mark_done) or [`commit`](Self::commit). To work
/// on several at once, use [`next_partition`](Self::next_partition).
///
/// Every method is cancel-safe, and dropping the consumer never blocks.
///
/// ```
/// # ringwake::internals::with_broker(async |bootstrap| {
/// # let client = ringwake::client::Client::connect(bootstrap).await?;
/// # use ringwake::client::Record;
/// # client.producer().build()?.send(Record::new("orders").value("tea")).await?.await?;
/// let mut consumer = client.consumer().group("billing").build()?;
/// consumer.subscribe(["orders"])?;
///
/// let order = consumer.recv().await?;
/// assert_eq!(order.value(), Some(&b"tea"[..]));
/// consumer.mark_done();
/// consumer.close().await?; // commits, and leaves the group
///
/// assert_eq!(client.admin().group_lag("billing").await?[0].lag, Some(0));
/// # Ok(()) });
/// ```
pub struct Consumer {
    cluster: Arc<Cluster>,
    settings: Settings,
    group: Option<Arc<Group>>,
    duty: Option<Duty>,
    tokens: HashMap<TopicPartition, Token>,
    paused: HashSet<TopicPartition>,
    assignments: HashMap<Token, Assignment>,
    last_token: Token,
    reading: Option<Reading>,
    /// How far earlier readings got, whose records the application may still be working on.
    unfinished: Vec<(Hold, Mark)>,
    unsettled: Unsettled,
    /// Met by `recv_many` after some records, and so kept for the next call.
    held_error: Option<(Token, Error)>,
    bytes_since_yield: usize,
    commands: mpsc::UnboundedSender<Command>,
    news: mpsc::UnboundedReceiver<(Token, News)>,
    fetcher: JoinHandle<()>,
}

struct Assignment {
    partition: TopicPartition,
    /// While the partition is being read, the reader has the true one.
    position: Mark,
    high_watermark: Option<Offset>,
    /// A bad batch was met, so what was fetched behind it must not be handed out.
    stopped: bool,
    /// In a group, where its progress is marked.
    claim: Option<Arc<Claim>>,
}

impl Consumer {
    fn start(cluster: Arc<Cluster>, settings: Settings, group: Option<Arc<Group>>) -> Self {
        let (commands, command_receiver) = mpsc::unbounded_channel();
        let (news_sender, news) = mpsc::unbounded_channel();
        let fetcher = Fetcher::new(cluster.clone(), settings.clone(), news_sender);
        Self {
            fetcher: cluster.runtime.spawn(fetcher.run(command_receiver)),
            cluster,
            settings,
            group,
            duty: None,
            tokens: HashMap::default(),
            paused: HashSet::default(),
            unfinished: Vec::new(),
            unsettled: Unsettled::default(),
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
    ///
    /// With a group, the consumer commits for it without joining, which a group with members refuses.
    pub async fn assign(
        &mut self,
        topic: &str,
        partitions: impl IntoIterator<Item = i32>,
        from: Position,
    ) -> Result<()> {
        self.refuse_if_subscribed()?;
        let partitions: Vec<_> = partitions.into_iter().collect();
        // What the client has cached may be an earlier topic of this name.
        if matches!(from, Position::Offset(0..)) && !self.reads_topic(topic) {
            partition_count(&self.cluster, topic).await?;
        }
        let starts = resolve(
            &self.cluster,
            self.group.as_deref(),
            topic,
            &partitions,
            from,
            self.settings.end(),
        )
        .await?;
        for (partition, start) in TopicPartition::each(topic, partitions).zip(starts) {
            if !self.move_to(&partition, start) {
                let claim = self.claim_unasked(&partition, start);
                self.start_at(partition, start, claim);
            }
        }
        Ok(())
    }

    /// [Assigns](Self::assign) every partition that the topic has now.
    pub async fn assign_topic(&mut self, topic: &str, from: Position) -> Result<()> {
        let count = partition_count(&self.cluster, topic).await?;
        self.assign(topic, 0..count, from).await
    }

    /// Moves within an assigned partition, and returns the new position. In a group, that is also
    /// what is committed next.
    pub async fn seek(&mut self, topic: &str, partition: i32, to: Position) -> Result<i64> {
        let not_assigned =
            || Error::invalid("it is not assigned to this consumer").in_partition(topic, partition);
        let key = TopicPartition::new(topic, partition);
        if self.has_streams() {
            let error = Error::invalid("this consumer reads by streams, so seek on the stream");
            return Err(error.in_partition(topic, partition));
        }
        self.follow_group();
        self.assignment_of(&key).ok_or_else(not_assigned)?;
        let start = resolve(
            &self.cluster,
            self.group.as_deref(),
            topic,
            &[partition],
            to,
            self.settings.end(),
        )
        .await?[0];
        let has_moved = self.move_to(&key, start);
        has_moved.then_some(start.offset.0).ok_or_else(not_assigned)
    }

    /// Stops reading a partition that [`assign`](Self::assign) added, and drops what was fetched of
    /// it. It commits nothing.
    pub fn unassign(&mut self, topic: &str, partition: i32) {
        if self.is_subscribed() {
            return;
        }
        let partition = TopicPartition::new(topic, partition);
        self.stop(&partition);
        (self.unfinished).retain(|(hold, _)| hold.claim().partition != partition);
        if let Some(group) = &self.group {
            group.end_claim(&partition);
        }
    }

    /// Holds back a partition's records until [`resume`](Self::resume), and drops what was fetched
    /// of it. The partition need not be assigned now, and stays paused through rebalances.
    ///
    /// A [`PartitionStream`] is not affected: to pause one, stop reading it.
    pub fn pause(&mut self, topic: &str, partition: i32) {
        let partition = TopicPartition::new(topic, partition);
        if self.paused.insert(partition.clone()) {
            self.restart(partition);
        }
    }

    /// Goes on from where the partition was paused.
    pub fn resume(&mut self, topic: &str, partition: i32) {
        let partition = TopicPartition::new(topic, partition);
        if self.paused.remove(&partition) {
            self.restart(partition);
        }
    }

    /// The partitions that the consumer has now, in order.
    pub fn assignment(&self) -> Vec<TopicPartition> {
        let mut partitions: Vec<_> = match &self.group {
            Some(group) => (group.claims().iter())
                .filter(|claim| !claim.is_revoked())
                .map(|claim| claim.partition.clone())
                .collect(),
            None => self.tokens.keys().cloned().collect(),
        };
        partitions.sort();
        partitions
    }

    /// The offset to resume an assigned partition from: every record before it has been received,
    /// and none after. A partition from the group has one once receiving has begun.
    pub fn position(&self, topic: &str, partition: i32) -> Option<i64> {
        let (token, assignment) = self.assignment_of(&TopicPartition::new(topic, partition))?;
        let position = match &self.reading {
            Some(reading) if reading.token == token => reading.reader.mark(),
            _ => assignment.position,
        };
        (position != Mark::NONE).then_some(position.offset.0)
    }

    /// Where an assigned partition ended, as of the latest fetch that receiving has got to. With
    /// `read_committed`, that is before its oldest open transaction. `None` until a broker has said.
    pub fn high_watermark(&self, topic: &str, partition: i32) -> Option<i64> {
        let (_, assignment) = self.assignment_of(&TopicPartition::new(topic, partition))?;
        assignment.high_watermark.map(|offset| offset.0)
    }

    /// Stops fetching, and waits until the background tasks have ended.
    ///
    /// In a group it first does what [`unsubscribe`](Self::unsubscribe) does, except that the last
    /// records received stay unfinished unless [`mark_done`](Self::mark_done) was called. Dropping
    /// the consumer does the same in the background, for as long as the runtime lives.
    pub async fn close(mut self) -> Result<()> {
        (self.reading, self.unfinished) = (None, Vec::new());
        let outcome = self.end_duty().await;
        drop(self.commands);
        let _ = self.fetcher.await;
        outcome
    }

    fn reads_topic(&self, topic: &str) -> bool {
        self.tokens.keys().any(|known| known.topic() == topic)
    }

    fn assignment_of(&self, partition: &TopicPartition) -> Option<(Token, &Assignment)> {
        let token = *self.tokens.get(partition)?;
        let assignment = self.assignments.get(&token)?;
        let is_revoked = assignment.claim.as_ref().is_some_and(|it| it.is_revoked());
        (!is_revoked).then_some((token, assignment))
    }

    /// False if the partition is not assigned.
    fn move_to(&mut self, partition: &TopicPartition, start: Mark) -> bool {
        let Some((_, assignment)) = self.assignment_of(partition) else {
            return false;
        };
        let claim = assignment.claim.clone();
        self.start_at(partition.clone(), start, claim.clone());
        (claim.iter()).for_each(|claim| self.unsettled.handle_seek(claim, start));
        if let Some(hold) = claim.and_then(|claim| claim.hold()) {
            // The records handed out may be unfinished, so only a move back counts at once.
            if start.offset < hold.claim().finished().offset {
                hold.claim().finish(start);
            }
            (self.unfinished).retain(|(other, _)| !Arc::ptr_eq(other.claim(), hold.claim()));
            self.unfinished.push((hold, start));
        }
        true
    }

    fn restart(&mut self, partition: TopicPartition) {
        if self.assignment_of(&partition).is_some()
            && let Some(assignment) = self.stop(&partition)
        {
            self.start_at(partition, assignment.position, assignment.claim);
        }
    }

    /// Also for a partition that a stream reads, which has a token and no assignment.
    fn stop(&mut self, partition: &TopicPartition) -> Option<Assignment> {
        let token = self.tokens.remove(partition)?;
        if self.reading.as_ref().is_some_and(|it| it.token == token) {
            self.end_reading();
        }
        self.held_error.take_if(|held| held.0 == token);
        let _ = self.commands.send(Command::Stop(token));
        self.assignments.remove(&token)
    }

    fn new_token(&mut self, partition: &TopicPartition) -> Token {
        self.stop(partition);
        self.last_token += 1;
        self.tokens.insert(partition.clone(), self.last_token);
        self.last_token
    }

    fn start_at(&mut self, partition: TopicPartition, from: Mark, claim: Option<Arc<Claim>>) {
        let token = self.new_token(&partition);
        if from != Mark::NONE && !self.paused.contains(&partition) {
            // If the fetcher is gone, receiving says so.
            let _ = self.commands.send(Command::Start {
                token,
                topic: partition.topic.clone(),
                partition: partition.index,
                from,
            });
        }
        let assignment = Assignment {
            partition,
            position: from,
            high_watermark: None,
            stopped: false,
            claim,
        };
        self.assignments.insert(token, assignment);
    }
}

/// As a broker gives it now.
async fn partition_count(cluster: &Cluster, topic: &str) -> Result<i32> {
    check_topic_name(topic)?;
    let route = cluster
        .attempts()
        .repeat(|| cluster.fresh_route(topic))
        .await?;
    Ok(route.leaders.len() as i32)
}

async fn resolve(
    cluster: &Cluster,
    group: Option<&Group>,
    topic: &str,
    partitions: &[i32],
    position: Position,
    end: OffsetQuery,
) -> Result<Vec<Mark>> {
    let list = |query| list_offsets(cluster, topic, partitions, query);
    let listed = match position {
        Position::Earliest => list(OffsetQuery::Earliest).await?,
        Position::Latest => list(end).await?,
        Position::Timestamp(millis) => {
            // The ends come first, so that a record written in between is not skipped.
            let ends = list(end).await?;
            let found = list(OffsetQuery::Timestamp(millis)).await?;
            (found.into_iter().zip(ends))
                .map(|(found, end)| if found.offset.is_some() { found } else { end })
                .collect()
        }
        Position::Offset(offset) => {
            check_range("the offset", offset, 0..=i64::MAX)?;
            for partition in partitions {
                cluster.route_to(topic, *partition, false).await?;
            }
            return Ok(vec![Mark::at(Offset(offset)); partitions.len()]);
        }
        Position::Committed => return grouped::committed_starts(group, topic, partitions).await,
    };
    let offsets = listed
        .iter()
        .map(|listed| listed.offset.ok_or_else(Error::left_out));
    offsets
        .map(|offset| Ok(Mark::at(Offset(offset?))))
        .collect()
}

impl fmt::Debug for Consumer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("Consumer")
            .field(&self.settings)
            .finish()
    }
}
