//! A consumer's part in its group.
//!
//! The [`membership`] decides which partitions the consumer should have, and the [`driver`], a task
//! of its own, carries that out whether or not the application is receiving. Each partition that
//! the consumer has is a [`Claim`], on which the application marks what it has finished. Commits
//! are made from those marks alone.

mod assignor;
mod claim;
mod commit;
mod driver;
mod hand_over;
mod membership;
mod offsets;
mod rebalance;
mod settings;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Context;

use futures_util::task::AtomicWaker;
use tokio::sync::{Notify, watch};

pub use self::assignor::Assignor;
pub(super) use self::claim::{Claim, Hold, Mark};
pub(super) use self::commit::gone;
pub(super) use self::driver::Driver;
pub(super) use self::membership::Subscription;
pub use self::offsets::GroupOffset;
pub(super) use self::offsets::{check_committed, commit_offsets, fetch_offsets};
pub(super) use self::rebalance::Listener;
pub use self::rebalance::{Rebalance, RebalanceKind};
pub use self::settings::GroupProtocol;
pub(super) use self::settings::{GroupSettings, check_group_id};
use super::cluster::{Cluster, Coordinator, KeyType};
use super::{Error, Result, lock};
use crate::protocol::Str;

/// One partition of a topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicPartition {
    pub(super) topic: Arc<str>,
    pub(super) index: i32,
}

impl TopicPartition {
    /// Names a partition, which need not exist.
    pub fn new(topic: impl Into<Arc<str>>, partition: i32) -> Self {
        Self {
            topic: topic.into(),
            index: partition,
        }
    }

    pub(super) fn each<I: IntoIterator<Item = i32>>(
        topic: &str,
        indexes: I,
    ) -> impl Iterator<Item = Self> + use<I> {
        let topic: Arc<str> = topic.into();
        (indexes.into_iter()).map(move |index| Self::new(topic.clone(), index))
    }

    /// The topic's name.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The partition's number.
    pub fn partition(&self) -> i32 {
        self.index
    }
}

impl std::fmt::Display for TopicPartition {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}-{}", self.topic, self.index)
    }
}

pub(super) type Partitions = BTreeSet<TopicPartition>;

/// Each topic with its partitions, as requests list them.
pub(super) fn by_topic<'a>(
    partitions: impl IntoIterator<Item = &'a TopicPartition>,
) -> BTreeMap<&'a str, Vec<i32>> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for partition in partitions {
        let indexes = topics.entry(partition.topic()).or_default();
        indexes.push(partition.index);
    }
    topics
}

/// Who a consumer is in its group, which is what a coordinator checks a commit against.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupMetadata {
    /// The group's name.
    pub group_id: String,
    /// Empty until the consumer has joined.
    pub member_id: String,
    /// The classic protocol's generation or KIP-848's member epoch; -1 outside the group.
    pub generation: i32,
    /// The name of a static member.
    pub instance_id: Option<String>,
}

impl GroupMetadata {
    /// One who commits without having joined.
    pub(super) fn outsider(group_id: &str) -> Self {
        Self {
            group_id: group_id.into(),
            member_id: String::new(),
            generation: -1,
            instance_id: None,
        }
    }
}

/// What a consumer, its streams and its driver share.
pub(super) struct Group {
    pub coordinator: Coordinator,
    pub settings: Arc<GroupSettings>,
    state: Mutex<State>,
    has_news: AtomicBool,
    consumer: AtomicWaker,
    /// One commit at a time, so that an older one cannot overtake a newer.
    commit_turn: tokio::sync::Mutex<()>,
    /// A commit was refused in a way that a heartbeat will explain.
    doubt: Notify,
}

struct State {
    metadata: GroupMetadata,
    claims: BTreeMap<TopicPartition, Arc<Claim>>,
    /// The latest that the application has not been told.
    trouble: Option<Error>,
    /// Why the consumer is no longer a member, and will not try to be.
    failure: Option<Error>,
    /// Closes when the consumer's latest transaction can send no more offsets.
    transaction: Option<watch::Receiver<()>>,
    /// The topics that the latest look-up was denied, of which the application has been told.
    forbidden: BTreeSet<Str>,
}

impl Group {
    pub fn new(cluster: Arc<Cluster>, id: &str, settings: GroupSettings) -> Self {
        Self {
            coordinator: Coordinator::new(cluster, KeyType::GROUP, id),
            settings: Arc::new(settings),
            state: Mutex::new(State {
                metadata: GroupMetadata::outsider(id),
                claims: BTreeMap::new(),
                trouble: None,
                failure: None,
                transaction: None,
                forbidden: BTreeSet::new(),
            }),
            has_news: AtomicBool::new(false),
            consumer: AtomicWaker::new(),
            commit_turn: tokio::sync::Mutex::default(),
            doubt: Notify::new(),
        }
    }

    pub fn id(&self) -> &str {
        &self.coordinator.key
    }

    pub fn metadata(&self) -> GroupMetadata {
        lock(&self.state).metadata.clone()
    }

    pub fn claims(&self) -> Vec<Arc<Claim>> {
        lock(&self.state).claims.values().cloned().collect()
    }

    pub fn add_claim(&self, claim: Arc<Claim>) {
        let mut state = lock(&self.state);
        state.claims.insert(claim.partition.clone(), claim);
    }

    /// After this nothing is delivered or committed under the partition's claim.
    pub fn end_claim(&self, partition: &TopicPartition) {
        if let Some(claim) = lock(&self.state).claims.remove(partition) {
            claim.end();
        }
    }

    /// Until the result is dropped, no new claim is made.
    pub fn enter_transaction(&self) -> watch::Sender<()> {
        let (open, closed) = watch::channel(());
        lock(&self.state).transaction = Some(closed);
        open
    }

    /// Has the consumer look at the claims and errors again.
    pub fn announce(&self) {
        self.has_news.store(true, Ordering::Release);
        self.consumer.wake();
    }

    /// Whether there has been an announcement. The task is woken by the next.
    pub fn poll_news(&self, context: &Context<'_>) -> bool {
        self.consumer.register(context.waker());
        self.has_news.swap(false, Ordering::AcqRel)
    }

    /// Trouble is told once, and a failure every time.
    pub fn check(&self) -> Result<()> {
        let mut state = lock(&self.state);
        let error = state.trouble.take().or_else(|| state.failure.clone());
        error.map_or(Ok(()), |error| {
            self.has_news.store(true, Ordering::Release);
            Err(error)
        })
    }

    pub fn has_failed(&self) -> bool {
        lock(&self.state).failure.is_some()
    }

    pub fn set_failure(&self, failure: Option<Error>) {
        lock(&self.state).failure = failure.map(|error| error.in_group(self.id()));
        self.announce();
    }

    fn report(&self, error: Error) {
        let error = error.in_group(self.id());
        tracing::warn!(%error, "trouble in a consumer group");
        lock(&self.state).trouble = Some(error);
        self.announce();
    }
}
