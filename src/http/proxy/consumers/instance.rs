//! One consumer instance: a [`Consumer`] that serves one request at a time.
//!
//! It receives only the records that go into a reply, and they count as finished once their caller
//! is back to read, commit or leave. So nothing undelivered is committed, and an instance that
//! expires leaves its last reply to be read again. A request that overlaps a reply with records is
//! not the caller coming back, and finishes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use regex_lite::RegexBuilder;
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard, watch};

use super::not_found;
use super::page::Page;
use super::replies::Replies;
use super::settings::Settings;
use crate::client::{
    Client, ConsumedRecord, Consumer, Error, ErrorKind, GroupOffset, Position, TopicPartition,
};
use crate::http::proxy::allowance::Charge;
use crate::http::proxy::fault::{Code, Fault};

/// What an instance fetches ahead. One reply from each node, no larger, can come on top.
const PREFETCH_BYTES: usize = 256 << 10;
/// A small batch may decompress to 100 MiB. One past this is not kept between reads.
const MAX_OPEN_BATCH_BYTES: usize = 4 << 20;
const MAX_TOPICS: usize = 1000;
/// About 2,000 steps, each of which may be tried on every byte of every topic's name.
const MAX_COMPILED_PATTERN_BYTES: usize = 64 << 10;
/// Matching takes memory for each of them at each step.
const MAX_PATTERN_GROUPS: usize = 32;
const AUTO_COMMIT_INTERVAL: Duration = Duration::from_secs(5);
/// An instance is silent only when its node is gone, and its group waits this long for it.
const SESSION_TIMEOUT: Duration = Duration::from_secs(10);
/// A rebalance waits for 70% of this for a caller to finish its last reply.
const REBALANCE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Instance {
    pub settings: Settings,
    /// `None` once it is closed.
    member: Mutex<Option<Member>>,
    replies: Replies,
    /// Ends a read that is waiting.
    is_closing: watch::Sender<bool>,
    _place: Charge,
}

pub struct Member {
    consumer: Consumer,
    auto_commit: bool,
    source: Source,
}

/// How a member comes by its partitions.
enum Source {
    Nothing,
    Topics(BTreeSet<String>),
    Pattern,
    Assigned,
}

impl Instance {
    pub fn start(
        client: &Client,
        group: &str,
        settings: Settings,
        place: Charge,
    ) -> Result<Self, Fault> {
        let consumer = (client.consumer().group(group))
            .offset_reset(settings.offset_reset)
            .read_committed(settings.read_committed)
            .auto_commit(settings.auto_commit.then_some(AUTO_COMMIT_INTERVAL))
            .min_bytes(settings.min_bytes.clamp(1, PREFETCH_BYTES))
            .prefetch_bytes(PREFETCH_BYTES)
            .session_timeout(SESSION_TIMEOUT)
            .rebalance_timeout(REBALANCE_TIMEOUT)
            .build()?;
        Ok(Self {
            member: Mutex::new(Some(Member {
                consumer,
                auto_commit: settings.auto_commit,
                source: Source::Nothing,
            })),
            settings,
            replies: Replies::default(),
            is_closing: watch::Sender::new(false),
            _place: place,
        })
    }

    pub async fn lock(&self) -> Result<MappedMutexGuard<'_, Member>, Fault> {
        MutexGuard::try_map(self.member.lock().await, Option::as_mut).map_err(|_| not_found())
    }

    /// For a request that makes the records delivered so far count as finished.
    pub async fn lock_to_finish(&self) -> Result<MappedMutexGuard<'_, Member>, Fault> {
        let arrival = self.replies.arrive();
        let member = self.lock().await?;
        match self.replies.all_preceded(arrival) {
            true => Ok(member),
            false => Err(illegal(
                "this request overlapped a reply with records, which it would count as finished; \
                 send it again once they are",
            )),
        }
    }

    /// Fills `page` as soon as there are records, or leaves it empty after `wait`.
    pub async fn read(&self, page: &mut Page, wait: Duration) -> Result<(), Fault> {
        let mut is_closing = self.is_closing.subscribe();
        tokio::select! {
            biased;
            _ = is_closing.wait_for(|is_closing| *is_closing) => Err(not_found()),
            outcome = self.read_in_turn(page) => outcome,
            () = tokio::time::sleep(wait) => Ok(()),
        }
    }

    async fn read_in_turn(&self, page: &mut Page) -> Result<(), Fault> {
        let arrival = self.replies.arrive();
        let mut member = self.lock().await?;
        if !self.replies.all_preceded(arrival) {
            drop(member);
            // Or a caller would ask again and again while a slow reply is on its way.
            self.replies.until_gone().await;
            return Ok(());
        }
        member.read(page).await?;
        page.track(&self.replies);
        Ok(())
    }

    pub async fn close(&self) {
        let arrival = self.replies.arrive();
        self.is_closing.send_replace(true);
        let member = self.member.lock().await.take();
        if let Some(Member { mut consumer, .. }) = member {
            if self.replies.all_preceded(arrival) {
                consumer.mark_done();
            }
            note_failure_to_leave(consumer.close().await);
        }
    }
}

impl Member {
    pub fn subscribe(&mut self, topics: BTreeSet<String>) -> Result<(), Fault> {
        self.refuse_if_assigned()?;
        if topics.len() > MAX_TOPICS {
            let message = format!("name at most {MAX_TOPICS} topics, or give a topic_pattern");
            return Err(Fault::unprocessable(message));
        }
        self.consumer.subscribe(&topics)?;
        self.source = Source::Topics(topics);
        Ok(())
    }

    pub fn subscribe_matching(&mut self, pattern: &str) -> Result<(), Fault> {
        self.refuse_if_assigned()?;
        check_pattern(pattern)?;
        self.consumer.subscribe_matching(pattern)?;
        self.source = Source::Pattern;
        Ok(())
    }

    fn refuse_if_assigned(&self) -> Result<(), Fault> {
        match self.source {
            Source::Assigned => Err(illegal(
                "the instance has assigned partitions: delete its subscription to drop them",
            )),
            _ => Ok(()),
        }
    }

    /// Under a pattern, the topics in which it has partitions.
    pub fn subscription(&self) -> BTreeSet<String> {
        match &self.source {
            Source::Topics(topics) => topics.clone(),
            Source::Pattern => (self.assignment().iter().map(|it| it.topic().into())).collect(),
            Source::Nothing | Source::Assigned => BTreeSet::new(),
        }
    }

    pub async fn unsubscribe(&mut self) {
        note_failure_to_leave(self.consumer.unsubscribe().await);
        self.source = Source::Nothing;
    }

    pub fn assignment(&self) -> Vec<TopicPartition> {
        self.consumer.assignment()
    }

    /// Replaces the assignment. Partitions that stay keep their positions, and after an error the
    /// assignment is as it was.
    pub async fn assign(&mut self, wanted: BTreeSet<TopicPartition>) -> Result<(), Fault> {
        if wanted.is_empty() {
            self.unsubscribe().await;
            return Ok(());
        }
        if matches!(self.source, Source::Topics(_) | Source::Pattern) {
            return Err(illegal("the instance has a subscription: delete it first"));
        }
        let before = BTreeSet::from_iter(self.assignment());
        if self.auto_commit && !before.is_subset(&wanted) {
            note_failure_to_leave(self.consumer.commit().await);
        }
        self.source = Source::Assigned;
        let added: Vec<_> = wanted.difference(&before).collect();
        let outcome = self.add(&added).await;
        let kept = if outcome.is_ok() { &wanted } else { &before };
        self.keep_only(kept);
        if kept.is_empty() {
            self.unsubscribe().await;
        }
        Ok(outcome?)
    }

    /// `partitions` are in order.
    async fn add(&mut self, partitions: &[&TopicPartition]) -> Result<(), Error> {
        for same_topic in partitions.chunk_by(|one, next| one.topic() == next.topic()) {
            let topic = same_topic[0].topic();
            let indexes: Vec<_> = same_topic.iter().map(|it| it.partition()).collect();
            (self.consumer.assign(topic, indexes, Position::Committed)).await?;
        }
        Ok(())
    }

    fn keep_only(&mut self, kept: &BTreeSet<TopicPartition>) {
        for partition in self.assignment().iter().filter(|it| !kept.contains(it)) {
            (self.consumer).unassign(partition.topic(), partition.partition());
        }
    }

    /// `None` commits all that has been delivered.
    pub async fn commit(&mut self, offsets: Option<Vec<GroupOffset>>) -> Result<(), Fault> {
        match offsets {
            Some(offsets) => Ok(self.consumer.commit_offsets(&offsets).await?),
            None => Ok(self.consumer.commit().await?),
        }
    }

    pub async fn seek(&mut self, to: BTreeMap<TopicPartition, Position>) -> Result<(), Fault> {
        let assigned = self.assignment();
        if let Some(other) = to.keys().find(|it| assigned.binary_search(it).is_err()) {
            let (topic, index) = (other.topic(), other.partition());
            return Err(illegal(format!(
                "partition {index} of topic {topic} is not assigned to this instance"
            )));
        }
        for (partition, position) in to {
            let (topic, index) = (partition.topic(), partition.partition());
            self.consumer.seek(topic, index, position).await?;
        }
        Ok(())
    }

    async fn read(&mut self, page: &mut Page) -> Result<(), Fault> {
        if matches!(self.source, Source::Nothing) {
            return Err(illegal("subscribe, or assign partitions, before reading"));
        }
        loop {
            match self.fill(page).await {
                // The member rejoins by itself, and what it had not committed is read again.
                Err(error) if error.kind() == ErrorKind::PartitionsLost => {}
                Err(error) => return Err(error.into()),
                // The caller gets nothing to work on, so no rebalance need wait for it.
                Ok(0) => {
                    self.consumer.mark_done();
                    return Ok(());
                }
                Ok(_) => return Ok(()),
            }
        }
    }

    async fn fill(&mut self, page: &mut Page) -> Result<usize, Error> {
        let mut declined = None;
        let accept = |record: &ConsumedRecord| {
            let is_added = page.add(record);
            declined = (!is_added).then(|| record.clone());
            is_added
        };
        let count = self.consumer.recv_while(accept).await?;
        if let Some(next) = declined.filter(|it| it.batch_bytes() > MAX_OPEN_BATCH_BYTES) {
            // A pause drops the batch, and the next read opens it again at this record.
            self.consumer.pause(next.topic(), next.partition());
            self.consumer.resume(next.topic(), next.partition());
        }
        Ok(count)
    }
}

/// The client takes any pattern, but would match it on the thread that all routes share.
fn check_pattern(pattern: &str) -> Result<(), Fault> {
    let mut trial = RegexBuilder::new(pattern);
    let problem = match trial.size_limit(MAX_COMPILED_PATTERN_BYTES).build() {
        // The whole match counts as a capture too.
        Ok(regex) if regex.captures_len() - 1 <= MAX_PATTERN_GROUPS => return Ok(()),
        Ok(_) => format!("it has more than {MAX_PATTERN_GROUPS} capturing groups; use (?:...)"),
        Err(error) => error.to_string(),
    };
    let message = format!("{pattern:?} is not a valid pattern: {problem}");
    Err(Fault::new(Code::BadRequest, message))
}

fn illegal(message: impl Into<String>) -> Fault {
    Fault::new(Code::IllegalState, message)
}

/// The partitions are given up all the same, and the worst outcome is that records are read again.
fn note_failure_to_leave(outcome: Result<(), Error>) {
    if let Err(error) = outcome {
        tracing::debug!(%error, "a REST consumer gave up partitions without a last commit");
    }
}
