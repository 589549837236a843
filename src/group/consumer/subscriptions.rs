//! What the members of a group subscribe to, and which topics that comes to.
//!
//! Members that subscribe alike form a cohort, which is stored and resolved once. Most groups are
//! one cohort.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::coordination::Pattern;
use crate::group::limits::{
    MAX_GROUP_SUBSCRIPTION_BYTES, MAX_ID_BYTES, MAX_PATTERNS, MAX_SUBSCRIBED_TOPICS,
    MAX_SUBSCRIPTION_BYTES,
};
use crate::metadata::{Image, Topic};
use crate::protocol::{AclOperation, Str, TopicId, crc32c};
use crate::security::acl::{Resource, Subject};

const RESOLVED_TOPIC_BYTES: usize = 2 * size_of::<(TopicId, i32)>();

/// The number of partitions of each topic.
pub type Topics = BTreeMap<TopicId, i32>;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subscription {
    /// Sorted, without repeats.
    names: Vec<Str>,
    pub pattern: Option<Pattern>,
    /// The pattern matches only what this may describe. Names were checked before they got here.
    subject: Option<Subject>,
}

impl Subscription {
    pub fn new(names: &[Str], pattern: Option<Pattern>, subject: Option<Subject>) -> Self {
        let mut names: Vec<_> = names.iter().map(|name| Str::copy_from(name)).collect();
        names.sort_unstable();
        names.dedup();
        let subject = subject.filter(|_| pattern.is_some());
        Self {
            names,
            pattern,
            subject,
        }
    }

    pub fn subject(&self) -> Option<&Subject> {
        self.subject.as_ref()
    }

    /// Whether it is what that subject would get by subscribing alike.
    pub fn is_for(&self, subject: Option<&Subject>) -> bool {
        self.pattern.is_none() || self.subject() == subject
    }

    pub fn are_within_limits(names: &[Str]) -> bool {
        let lengths = || names.iter().map(|name| name.len());
        names.len() <= MAX_SUBSCRIBED_TOPICS
            && lengths().all(|length| length <= MAX_ID_BYTES)
            && lengths().sum::<usize>() <= MAX_SUBSCRIPTION_BYTES
    }

    pub fn names(&self) -> &[Str] {
        &self.names
    }

    pub fn memory_bytes(&self) -> usize {
        let automaton = self.pattern.as_ref().map_or(0, Pattern::automaton_bytes);
        size_of::<Self>() + self.text_bytes() + automaton
    }

    pub fn text_bytes(&self) -> usize {
        let texts = (self.names.iter()).chain(self.pattern.as_ref().map(Pattern::text));
        let principal = self.subject().map_or(0, |it| it.principal.len());
        principal
            + texts
                .map(|text| size_of::<Str>() + text.len())
                .sum::<usize>()
    }

    fn has_name(&self, topic: &str) -> bool {
        (self.names.binary_search_by(|it| it.as_str().cmp(topic))).is_ok()
    }

    fn covers(&self, topic: &str) -> bool {
        self.has_name(topic) || self.pattern.as_ref().is_some_and(|it| it.matches(topic))
    }

    /// For a topic that it covers.
    fn may_have(&self, topic: &str, image: &Image) -> bool {
        let operations = |it: &Subject| it.operations(&image.access().acls, Resource::Topic(topic));
        self.has_name(topic)
            || (self.subject()).is_none_or(|it| operations(it).contains(AclOperation::Describe))
    }

    fn resolve(&self, image: &Image) -> Topics {
        let shape = |topic: &Arc<Topic>| (topic.id, topic.partition_count());
        if self.pattern.is_some() {
            let covered = image.topics().filter(|topic| self.covers(&topic.name));
            return covered
                .filter(|it| self.may_have(&it.name, image))
                .map(shape)
                .collect();
        }
        let named = self.names.iter().filter_map(|name| image.topic(name));
        named.map(shape).collect()
    }
}

#[derive(Debug, PartialEq, Eq)]
struct Cohort {
    members: usize,
    topics: Topics,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Subscriptions {
    cohorts: BTreeMap<Arc<Subscription>, Cohort>,
    /// One for each cohort that has one.
    patterns: Vec<Pattern>,
    totals: Totals,
}

/// Over all cohorts.
#[derive(Debug, Default, PartialEq, Eq)]
struct Totals {
    bytes: usize,
    hash: i64,
}

impl Totals {
    /// Counts a topic in, or with a `sign` of -1 out. The hash is stored, so this must not change.
    fn count(&mut self, topic: TopicId, partitions: i32, sign: i8) {
        let [high, low] = [&topic.0[..8], &topic.0[8..]].map(|half| i64::from(crc32c(half)));
        let term = (high << 32 | low | 1).wrapping_mul(partitions.into());
        self.hash = self.hash.wrapping_add(term.wrapping_mul(sign.into()));
        let bytes = isize::from(sign) * RESOLVED_TOPIC_BYTES as isize;
        self.bytes = self.bytes.strict_add_signed(bytes);
    }
}

impl Subscriptions {
    /// Changes whenever a subscribed topic comes, goes or grows.
    pub fn hash(&self) -> i64 {
        self.totals.hash
    }

    pub fn memory_bytes(&self) -> usize {
        self.totals.bytes
    }

    pub fn contains(&self, subscription: &Subscription) -> bool {
        self.cohorts.contains_key(subscription)
    }

    pub fn has_room_for(&self, subscription: &Subscription) -> bool {
        self.contains(subscription)
            || (self.totals.bytes + subscription.memory_bytes() <= MAX_GROUP_SUBSCRIPTION_BYTES
                && self.has_room_for_pattern(subscription))
    }

    /// Subscriptions that differ only in their subjects count as one, or a group could not have more
    /// hosts than patterns.
    fn has_room_for_pattern(&self, subscription: &Subscription) -> bool {
        if subscription.pattern.is_none() || self.patterns.len() < MAX_PATTERNS {
            return true;
        }
        let all = self.cohorts.keys().map(Arc::as_ref).chain([subscription]);
        let terms = all.filter_map(|it| Some((it.pattern.as_ref()?.text(), &it.names)));
        terms.collect::<BTreeSet<_>>().len() <= MAX_PATTERNS
    }

    /// Whether what it comes to depends on the ACLs.
    pub fn has_subjects(&self) -> bool {
        self.cohorts.keys().any(|it| it.subject.is_some())
    }

    /// Spares compiling an expression that the group already has.
    pub fn pattern(&self, text: &str) -> Option<&Pattern> {
        self.patterns.iter().find(|known| known.text() == text)
    }

    pub fn covers(&self, topic: &str) -> bool {
        self.cohorts.keys().any(|it| it.covers(topic))
    }

    /// Each cohort's subscription and topics.
    pub fn cohorts(&self) -> impl Iterator<Item = (&Arc<Subscription>, &Topics)> {
        (self.cohorts.iter()).map(|(subscription, cohort)| (subscription, &cohort.topics))
    }

    /// Counts a member in, and returns the copy of its subscription that its cohort shares.
    pub fn retain(&mut self, subscription: Arc<Subscription>, image: &Image) -> Arc<Subscription> {
        let entry = self.cohorts.entry(subscription);
        let shared = entry.key().clone();
        let cohort = entry.or_insert_with(|| {
            let topics = shared.resolve(image);
            for (&topic, &partitions) in &topics {
                self.totals.count(topic, partitions, 1);
            }
            self.totals.bytes += shared.memory_bytes();
            self.patterns.extend(shared.pattern.clone());
            self.patterns.sort_unstable();
            Cohort { members: 0, topics }
        });
        cohort.members += 1;
        shared
    }

    pub fn release(&mut self, subscription: &Subscription) {
        let cohort = self.cohorts.get_mut(subscription);
        let cohort = cohort.expect("it was retained");
        cohort.members -= 1;
        if cohort.members > 0 {
            return;
        }
        for (&topic, &partitions) in &cohort.topics {
            self.totals.count(topic, partitions, -1);
        }
        self.totals.bytes -= subscription.memory_bytes();
        let is_its_own = |it: &Pattern| Some(it) == subscription.pattern.as_ref();
        if let Some(position) = self.patterns.iter().position(is_its_own) {
            self.patterns.remove(position);
        }
        self.cohorts.remove(subscription);
    }

    /// Takes in what has become of the topics of these names. Returns whether that matters here.
    pub fn update(&mut self, names: &[Arc<str>], old: &Image, new: &Image) -> bool {
        let mut has_changed = false;
        for (subscription, cohort) in &mut self.cohorts {
            for name in names.iter().filter(|name| subscription.covers(name)) {
                let mut had = None;
                for topic in old.topic(name).into_iter().chain(new.topic(name)) {
                    if let Some(partitions) = cohort.topics.remove(&topic.id) {
                        self.totals.count(topic.id, partitions, -1);
                        had = Some((topic.id, partitions));
                    }
                }
                let is = new.topic(name).filter(|_| subscription.may_have(name, new));
                has_changed |= had != is.map(|topic| (topic.id, topic.partition_count()));
                if let Some(topic) = is {
                    cohort.topics.insert(topic.id, topic.partition_count());
                    self.totals.count(topic.id, topic.partition_count(), 1);
                }
            }
        }
        has_changed
    }
}
