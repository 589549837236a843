//! A coordinator with its log, its clock and its topics, all in memory.

mod acls;
mod assignors;
mod classic;
mod clients;
mod consumer;
mod formats;
mod limits;
mod migration;
mod offsets;
mod random;
mod requests;
mod static_members;
mod transactions;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::output::stored_bytes;
use super::{Caller, Coordinator, Request, Response};
use crate::coordination::{Action, Entry, Now};
use crate::metadata::{GroupSettings, Image, PartitionState, Record};
use crate::protocol::{Batch, ErrorCode, TopicId};
use crate::security::acl::Subject;

const GROUP: &str = "group";
const TOPIC: &str = "orders";
const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_secs(86_400);
/// What the tests' classic members ask for.
const SESSION: Duration = Duration::from_secs(10);
/// What all their members ask for.
const REBALANCE: Duration = Duration::from_secs(60);
const OK: ErrorCode = ErrorCode::NONE;

type Ticket = usize;

struct Host {
    coordinator: Coordinator<Ticket>,
    settings: GroupSettings,
    image: Image,
    now: Now,
    log: Vec<Entry>,
    /// Batches of their own, each with how many entries of `log` precede it.
    appended: Vec<(usize, Batch)>,
    replies: BTreeMap<Ticket, Response>,
    /// Gives tickets, topic ids and seeds.
    counter: usize,
    /// Who sends the requests.
    subject: Option<Subject>,
}

impl Host {
    /// `TOPIC` has this many partitions, and a new group does not wait for more members.
    fn new(partitions: usize) -> Self {
        let settings = GroupSettings {
            initial_rebalance_delay: Duration::ZERO,
            ..GroupSettings::default()
        };
        let mut host = Self {
            coordinator: Coordinator::new(settings, 0),
            settings,
            image: Image::default(),
            now: Now {
                instant: Instant::now(),
                unix_ms: 1_700_000_000_000,
            },
            log: Vec::new(),
            appended: Vec::new(),
            replies: BTreeMap::new(),
            counter: 0,
            subject: None,
        };
        host.fail_over();
        host.grow(TOPIC, partitions);
        host
    }

    fn configure(&mut self, change: impl FnOnce(&mut GroupSettings)) {
        change(&mut self.settings);
        self.publish();
    }

    /// Creates the topic if need be.
    fn grow(&mut self, name: &str, more: usize) {
        if self.image.topic(name).is_none() {
            let id = TopicId((self.next() as u128).to_be_bytes());
            (self.image.apply(Record::TopicCreated((id, name.into())))).unwrap();
        }
        let added = (self.topic_id(name), vec![PartitionState::default(); more]);
        self.image.apply(Record::PartitionsAdded(added)).unwrap();
        self.publish();
    }

    fn delete_topic(&mut self, name: &str) {
        (self.image.apply(Record::TopicRemoved(self.topic_id(name)))).unwrap();
        self.publish();
    }

    fn topic_id(&self, name: &str) -> TopicId {
        self.image.topic(name).unwrap().id
    }

    fn publish(&mut self) {
        let image = Arc::new(self.image.clone());
        (self.coordinator).handle_image(image, self.settings, self.now);
        self.drain();
    }

    /// What happens next is not seen by any coordinator, until `fail_over`.
    fn stop(&mut self) {
        self.coordinator = Coordinator::new(self.settings, self.next() as u64);
    }

    fn fail_over(&mut self) {
        self.coordinator = self.successor();
        self.drain();
    }

    fn successor(&mut self) -> Coordinator<Ticket> {
        let mut coordinator = Coordinator::new(self.settings, self.next() as u64);
        let mut appended = self.appended.iter().peekable();
        for position in 0..=self.log.len() {
            while let Some((_, batch)) = appended.next_if(|it| it.0 == position) {
                coordinator.replay_batch(batch).unwrap();
            }
            if let Some(Entry { key, value }) = self.log.get(position) {
                coordinator.replay(key, value.as_deref(), None).unwrap();
            }
        }
        coordinator.activate(Arc::new(self.image.clone()), self.now);
        coordinator
    }

    /// Keeps the latest value of each key among the first `length` entries, and no tombstone.
    fn compact(&mut self, length: usize) {
        let keys = self.log[..length].iter().map(|entry| entry.key.clone());
        let latest: BTreeMap<_, _> = keys.zip(0..).collect();
        let entries = std::mem::take(&mut self.log).into_iter().enumerate();
        let kept = entries.filter(|(position, entry)| {
            *position >= length || (latest[&entry.key] == *position && entry.value.is_some())
        });
        self.log = kept.map(|(_, entry)| entry).collect();
    }

    /// Stops at each deadline on the way.
    fn pass(&mut self, time: Duration) {
        let (start, end) = (self.now, self.now.instant + time);
        while self.now.instant < end {
            let deadline = self.coordinator.poll_timeout().unwrap_or(end);
            self.now.instant = deadline.clamp(self.now.instant, end);
            let elapsed = self.now.instant - start.instant;
            self.now.unix_ms = start.unix_ms + elapsed.as_millis() as i64;
            self.coordinator.handle_timeout(self.now);
            self.drain();
        }
    }

    fn send(&mut self, request: Request, version: i16) -> Ticket {
        let caller = Caller {
            version,
            client_id: "client".into(),
            host: Ipv4Addr::LOCALHOST.into(),
            subject: self.subject.clone(),
        };
        let ticket = self.next();
        (self.coordinator).handle_request(request, &caller, ticket, self.now);
        self.drain();
        ticket
    }

    #[track_caller]
    fn ask(&mut self, request: Request, version: i16) -> Response {
        let ticket = self.send(request, version);
        self.reply(ticket)
    }

    #[track_caller]
    fn reply(&mut self, ticket: Ticket) -> Response {
        self.replies
            .remove(&ticket)
            .expect("the request still waits")
    }

    fn is_waiting(&self, ticket: Ticket) -> bool {
        !self.replies.contains_key(&ticket)
    }

    fn drain(&mut self) {
        while let Some(action) = self.coordinator.poll_action() {
            match action {
                Action::Write(entries) => {
                    assert!(entries.iter().map(stored_bytes).sum::<usize>() < 8 << 20);
                    self.log.extend(entries);
                }
                Action::Append(batch) => self.appended.push((self.log.len(), batch)),
                Action::Reply(ticket, reply) => {
                    assert!(self.replies.insert(ticket, reply).is_none())
                }
            }
        }
    }

    fn next(&mut self) -> usize {
        self.counter += 1;
        self.counter
    }

    /// No group, timer, memory or live record is left.
    #[track_caller]
    fn assert_blank(&mut self) {
        assert_eq!(self.coordinator.poll_timeout(), None);
        assert_eq!(self.coordinator.memory_bytes(), 0);
        self.compact(self.log.len());
        assert_eq!(self.log, []);
    }
}

/// The contents of a response that must be of the given kind.
macro_rules! unpack {
    ($kind:ident, $response:expr) => {
        match $response {
            $crate::group::Response::$kind(inner) => inner,
            other => panic!("{other:?}"),
        }
    };
}
use unpack;
