//! The rules of being a member of a group, under either protocol. Pure.
//!
//! It has one request out at a time. Its [target](Membership::target) is the partitions that the
//! consumer should have, and it tells the coordinator that one is free only once that is no longer
//! among those [`Held`].

mod classic;
mod server_assigned;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use regex_lite::Regex;

use self::classic::Classic;
use self::server_assigned::ServerAssigned;
use super::{GroupProtocol, GroupSettings, Partitions};
use crate::client::backoff::Backoff;
use crate::client::limits::{check_range, check_string, check_topic_name};
use crate::client::{Error, Result};
use crate::protocol::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
};
use crate::protocol::messages::heartbeat::HeartbeatRequest;
use crate::protocol::messages::join_group::{JoinGroupRequest, JoinGroupResponse};
use crate::protocol::messages::leave_group::LeaveGroupRequest;
use crate::protocol::messages::sync_group::SyncGroupRequest;
use crate::protocol::{ErrorCode, Str, TopicId};

const MAX_SUBSCRIBED_TOPICS: usize = 100_000;
/// How soon to ask again about what takes someone else to mend, such as a topic that is missing.
const LONG_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub enum Subscription {
    Names(BTreeSet<Str>),
    /// As it was given, and compiled to match whole names.
    Pattern(Str, Regex),
}

impl Subscription {
    pub fn names(names: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let checked = |name: &str| check_topic_name(name).map(|()| Str::copy_from(name));
        let names = names.into_iter().map(|name| checked(name.as_ref()));
        let names: BTreeSet<_> = names.collect::<Result<_>>()?;
        let counts = 1..=MAX_SUBSCRIBED_TOPICS;
        check_range("the number of topics", names.len(), counts)?;
        Ok(Self::Names(names))
    }

    pub fn pattern(pattern: &str) -> Result<Self> {
        check_string("the pattern", pattern)?;
        // Alone first, since the brackets around it could make a bad one good.
        let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
        let refuse = |error| Error::invalid(format!("{pattern:?} is not a valid pattern: {error}"));
        Ok(Self::Pattern(
            Str::copy_from(pattern),
            whole.map_err(refuse)?,
        ))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicInfo {
    pub id: TopicId,
    pub partitions: i32,
    pub is_internal: bool,
}

pub type Topics = BTreeMap<Str, TopicInfo>;

#[derive(Clone, Debug)]
pub enum Request {
    /// These topics, or all of them.
    LookUp(Option<Vec<Str>>),
    Join(JoinGroupRequest),
    Sync(SyncGroupRequest),
    Heartbeat(HeartbeatRequest),
    Leave(LeaveGroupRequest),
    ConsumerHeartbeat(ConsumerGroupHeartbeatRequest),
}

pub enum Reply {
    Topics(Topics),
    Joined(JoinGroupResponse),
    Synced(Bytes),
    Accepted,
    Instructed(ConsumerGroupHeartbeatResponse),
}

/// What the consumer has in fact.
#[derive(Clone, Copy)]
pub struct Held<'a> {
    pub partitions: &'a Partitions,
    /// The application is being waited for.
    pub is_changing: bool,
}

#[derive(Default)]
pub struct News {
    /// Something that the application should know of, and that may pass.
    pub trouble: Option<Error>,
    /// Why every partition must be dropped at once.
    pub loss: Option<Error>,
    /// Why there is no use in going on.
    pub failure: Option<Error>,
}

/// What differs between the protocols.
trait Rules: Send {
    fn poll_request(&mut self, member: &mut Member, held: Held, now: Instant) -> Option<Request>;
    fn handle_reply(&mut self, member: &mut Member, reply: Reply, now: Instant) -> Result<()>;
    /// Whether the error was one of the protocol's own, and has been dealt with.
    fn handle_error(&mut self, member: &mut Member, error: &Error, now: Instant) -> bool;
    /// The member's topics have been looked up afresh.
    fn handle_topics(&mut self, member: &mut Member, now: Instant);
    /// Starts again with no partitions.
    fn restart(&mut self, member: &mut Member);
    fn farewell(&self, member: &Member) -> Option<Request>;
}

/// What both protocols keep.
struct Member {
    group_id: Str,
    settings: Arc<GroupSettings>,
    id: Str,
    generation: i32,
    subscription: Subscription,
    /// The topics that it names or matches.
    subscribed: BTreeSet<Str>,
    /// Other members' topics, which a leader must know of.
    watched: BTreeSet<Str>,
    topics: Topics,
    /// Nothing can be asked of the coordinator before a look-up.
    needs_topics: bool,
    look_up_at: Instant,
    heartbeat_at: Instant,
    target: Partitions,
    news: News,
}

impl Member {
    fn instance_id(&self) -> Option<Str> {
        self.settings.instance_id.as_deref().map(Str::copy_from)
    }

    fn lose(&mut self, cause: &Error) {
        self.target.clear();
        self.news.loss = Some(cause.clone());
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Awaiting {
    Topics,
    /// The coordinator holds the request, and the member's session stands still meanwhile.
    Rebalance,
    Heartbeat,
}

pub struct Membership {
    member: Member,
    rules: Box<dyn Rules>,
    metadata_max_age: Duration,
    awaiting: Option<Awaiting>,
    /// The subscription changed while a look-up was out.
    is_look_up_stale: bool,
    retry_at: Instant,
    backoff: Backoff,
    /// When the coordinator last took this for a member, or its silence was last acted on.
    heard_at: Instant,
    last_error: Option<Error>,
    has_failed: bool,
}

impl Membership {
    pub fn new(
        group_id: Str,
        settings: Arc<GroupSettings>,
        subscription: Subscription,
        metadata_max_age: Duration,
        now: Instant,
    ) -> Self {
        let mut rules: Box<dyn Rules> = match settings.protocol {
            GroupProtocol::Classic => Box::<Classic>::default(),
            GroupProtocol::Consumer => Box::<ServerAssigned>::default(),
        };
        let mut member = Member {
            group_id,
            settings,
            id: Str::default(),
            generation: -1,
            subscription,
            subscribed: BTreeSet::new(),
            watched: BTreeSet::new(),
            topics: Topics::new(),
            needs_topics: true,
            look_up_at: now,
            heartbeat_at: now,
            target: Partitions::new(),
            news: News::default(),
        };
        rules.restart(&mut member);
        Self {
            member,
            rules,
            metadata_max_age,
            awaiting: None,
            is_look_up_stale: false,
            retry_at: now,
            backoff: Backoff::default(),
            heard_at: now,
            last_error: None,
            has_failed: false,
        }
    }

    pub fn target(&self) -> &Partitions {
        &self.member.target
    }

    /// The member's id, and its generation or epoch.
    pub fn identity(&self) -> (&str, i32) {
        (&self.member.id, self.member.generation)
    }

    pub fn is_joining(&self) -> bool {
        self.awaiting == Some(Awaiting::Rebalance)
    }

    pub fn has_news(&self) -> bool {
        let news = &self.member.news;
        news.trouble.is_some() || news.loss.is_some() || news.failure.is_some()
    }

    pub fn take_news(&mut self) -> News {
        std::mem::take(&mut self.member.news)
    }

    pub fn subscribe(&mut self, subscription: Subscription, now: Instant) {
        (self.member.subscription, self.member.look_up_at) = (subscription, now);
        self.is_look_up_stale = self.awaiting == Some(Awaiting::Topics);
    }

    /// Sends the next heartbeat at once.
    pub fn hasten(&mut self, now: Instant) {
        self.member.heartbeat_at = now;
    }

    /// When there may next be something to do, if nothing else happens.
    pub fn wake_at(&self, now: Instant) -> Instant {
        let member = &self.member;
        let expiry = self.heard_at + member.settings.session_timeout;
        let times = [
            self.retry_at,
            member.heartbeat_at,
            member.look_up_at,
            expiry,
        ];
        let next = times.into_iter().filter(|time| *time > now).min();
        next.unwrap_or(now + LONG_PAUSE)
    }

    /// A member that is cut off stops reading when the group would give its partitions away.
    pub fn handle_time(&mut self, now: Instant) {
        let timeout = self.member.settings.session_timeout;
        if self.is_joining() || now < self.heard_at + timeout {
            return;
        }
        self.heard_at = now;
        let what = format!("the coordinator was out of reach for {timeout:?}");
        let error = Error::timed_out(what, self.last_error.as_ref());
        self.member.lose(&error);
        self.member.news.trouble = Some(error);
        self.rules.restart(&mut self.member);
    }

    pub fn poll_request(&mut self, held: Held, now: Instant) -> Option<Request> {
        if self.awaiting.is_some() || self.has_failed || now < self.retry_at {
            return None;
        }
        let member = &mut self.member;
        let for_coordinator = match member.needs_topics {
            true => None,
            false => self.rules.poll_request(member, held, now),
        };
        let request = for_coordinator.or_else(|| {
            let is_due = member.needs_topics || now >= member.look_up_at;
            is_due.then(|| match &member.subscription {
                Subscription::Names(names) => {
                    Request::LookUp(Some(names.union(&member.watched).cloned().collect()))
                }
                Subscription::Pattern(..) => Request::LookUp(None),
            })
        })?;
        self.awaiting = Some(match request {
            Request::LookUp(_) => Awaiting::Topics,
            Request::Join(_) | Request::Sync(_) => Awaiting::Rebalance,
            _ => Awaiting::Heartbeat,
        });
        Some(request)
    }

    pub fn handle_reply(&mut self, reply: Result<Reply>, now: Instant) {
        let awaited = self.awaiting.take();
        let handled = reply.and_then(|reply| {
            if let Reply::Topics(topics) = reply {
                self.handle_topics(topics, now);
                return Ok(());
            }
            (self.heard_at, self.last_error) = (now, None);
            self.backoff.reset();
            self.rules.handle_reply(&mut self.member, reply, now)
        });
        let Err(error) = handled else { return };
        self.retry_at = now + self.backoff.next();
        if awaited == Some(Awaiting::Topics) {
            self.member.look_up_at = now + LONG_PAUSE;
        } else if self.rules.handle_error(&mut self.member, &error, now) {
            self.heard_at = now;
            return;
        }
        // These pass when another member goes, such as this one's own earlier process.
        let crowded = [
            ErrorCode::UNRELEASED_INSTANCE_ID,
            ErrorCode::GROUP_MAX_SIZE_REACHED,
            ErrorCode::UNKNOWN_SERVER_ERROR,
        ];
        if error.code().is_some_and(|code| crowded.contains(&code)) {
            (self.retry_at, self.heard_at) = (now + LONG_PAUSE, now);
            if self.last_error.as_ref().map(Error::code) != Some(error.code()) {
                self.member.news.trouble = Some(error.clone());
            }
        } else if !error.is_retriable() {
            self.has_failed = true;
            self.member.target.clear();
            self.member.news.failure = Some(error.clone());
        }
        self.last_error = Some(error);
    }

    /// What to send on leaving, if anything.
    pub fn farewell(&self) -> Option<Request> {
        // A fenced static member would take its successor's place away.
        let is_fenced = self.has_failed && self.member.settings.instance_id.is_some();
        self.rules.farewell(&self.member).filter(|_| !is_fenced)
    }

    fn handle_topics(&mut self, topics: Topics, now: Instant) {
        if std::mem::take(&mut self.is_look_up_stale) {
            return;
        }
        let member = &mut self.member;
        member.subscribed = match &member.subscription {
            Subscription::Names(names) => names.clone(),
            Subscription::Pattern(_, pattern) => (topics.iter())
                .filter(|(name, topic)| !topic.is_internal && pattern.is_match(name))
                .map(|(name, _)| name.clone())
                .collect(),
        };
        // While a pattern matches nothing there is no session to lose.
        if member.subscribed.is_empty() && member.generation <= 0 {
            self.heard_at = now;
        }
        let mut wanted = member.subscribed.union(&member.watched);
        let is_complete = wanted.all(|name| topics.contains_key(name));
        member.look_up_at = match is_complete && !member.subscribed.is_empty() {
            true => now + self.metadata_max_age,
            false => now + self.metadata_max_age.min(LONG_PAUSE),
        };
        (member.topics, member.needs_topics) = (topics, false);
        self.rules.handle_topics(member, now);
    }
}
