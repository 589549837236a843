//! A coordinator with its log, its clock and its topics, all in memory. Markers are written only
//! when a test says so.

mod epochs;
mod formats;
mod limits;
mod markers;
mod requests;
mod views;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Coordinator, Marking, Request, Response};
use crate::coordination::{Action, Entry, Machine, Now};
use crate::metadata::{BrokerSettings, Image, NodeSettings, PartitionState, Record};
use crate::protocol::{
    Batch, BatchBuilder, Compression, ErrorCode, LeaderEpoch, Offset, PartitionId, ProducerId,
    TopicId,
};

const ID: &str = "payments";
const TOPIC: &str = "orders";
const OFFSETS: &str = "__consumer_offsets";
const OK: ErrorCode = ErrorCode::NONE;
const COMMIT: bool = true;
const ABORT: bool = false;
const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_secs(86_400);
/// What the tests' producers ask for.
const TIMEOUT: Duration = Duration::from_secs(60);

type Ticket = usize;
/// A producer id and its epoch.
type Who = (ProducerId, i16);

struct Host {
    coordinator: Coordinator<Ticket>,
    settings: BrokerSettings,
    image: Image,
    now: Now,
    epoch: LeaderEpoch,
    log: Vec<Entry>,
    errands: Vec<Marking>,
    replies: BTreeMap<Ticket, Response>,
    /// Gives tickets, topic ids and producer ids.
    counter: usize,
}

impl Host {
    /// `TOPIC` has three partitions.
    fn new() -> Self {
        let image = Image::default();
        let settings = BrokerSettings::resolve(&NodeSettings::default(), &image);
        let mut host = Self {
            coordinator: Coordinator::new(&settings, LeaderEpoch(0), 0),
            settings,
            image,
            now: Now {
                instant: Instant::now(),
                unix_ms: 1_700_000_000_000,
            },
            epoch: LeaderEpoch(0),
            log: Vec::new(),
            errands: Vec::new(),
            replies: BTreeMap::new(),
            counter: 0,
        };
        host.fail_over();
        host.create_topic(TOPIC, 3);
        host
    }

    /// With a transaction open that has partition 0 of `TOPIC`.
    fn in_transaction() -> (Self, Who) {
        let mut host = Self::new();
        let who = host.init(None).unwrap();
        assert_eq!(host.add(who, &[0]), OK);
        (host, who)
    }

    fn create_topic(&mut self, name: &str, partitions: usize) {
        let id = TopicId((self.next() as u128).to_be_bytes());
        (self.image.apply(Record::TopicCreated((id, name.into())))).unwrap();
        let added = (id, vec![PartitionState::default(); partitions]);
        self.image.apply(Record::PartitionsAdded(added)).unwrap();
        self.publish();
    }

    fn delete_topic(&mut self, name: &str) {
        let id = self.partition(name, 0).topic;
        self.image.apply(Record::TopicRemoved(id)).unwrap();
        self.publish();
    }

    fn partition(&self, name: &str, index: i32) -> PartitionId {
        let topic = self.image.topic(name).unwrap().id;
        PartitionId { topic, index }
    }

    fn publish(&mut self) {
        let image = Arc::new(self.image.clone());
        (self.coordinator).handle_image(image, &self.settings, self.now);
        self.drain();
    }

    fn fail_over(&mut self) {
        self.epoch.0 += 1;
        self.errands.clear();
        self.coordinator = Coordinator::new(&self.settings, self.epoch, 0);
        self.coordinator.replay(&batch_of(&self.log)).unwrap();
        (self.coordinator).activate(Arc::new(self.image.clone()), self.now);
        self.drain();
    }

    /// Stops at each deadline on the way.
    fn pass(&mut self, time: Duration) {
        let (from, until) = (self.now, self.now.instant + time);
        loop {
            let due = self.coordinator.poll_timeout().filter(|&due| due <= until);
            let instant = due.unwrap_or(until).max(self.now.instant);
            let unix_ms = from.unix_ms + (instant - from.instant).as_millis() as i64;
            self.now = Now { instant, unix_ms };
            if due.is_none() {
                return;
            }
            self.coordinator.handle_timeout(self.now);
            self.drain();
        }
    }

    /// Ends the one errand that is under way, leaving out the partitions with these indexes.
    #[track_caller]
    fn mark_except(&mut self, failed: &[i32]) -> Marking {
        assert_eq!(self.errands.len(), 1);
        let errand = self.errands.remove(0);
        let mut rest = errand.clone();
        rest.partitions.retain(|it| failed.contains(&it.index));
        self.coordinator.handle_errand(rest, self.now);
        self.drain();
        errand
    }

    #[track_caller]
    fn mark(&mut self) -> Marking {
        self.mark_except(&[])
    }

    fn send(&mut self, request: Request) -> Ticket {
        let ticket = self.next();
        self.coordinator.handle_request(request, ticket, self.now);
        self.drain();
        ticket
    }

    #[track_caller]
    fn ask(&mut self, request: Request) -> Response {
        let ticket = self.send(request);
        self.reply(ticket)
    }

    #[track_caller]
    fn reply(&mut self, ticket: Ticket) -> Response {
        self.replies.remove(&ticket).expect("it still waits")
    }

    fn drain(&mut self) {
        while let Some(action) = self.coordinator.poll_action() {
            match action {
                Action::Write(entries) => self.log.extend(entries),
                Action::Append(batch) => panic!("a batch of its own: {batch:?}"),
                Action::Errand(errand) => self.errands.push(errand),
                Action::Reply(ticket, reply) => {
                    assert_eq!(self.replies.insert(ticket, reply), None)
                }
            }
        }
    }

    fn next(&mut self) -> usize {
        self.counter += 1;
        self.counter
    }
}

fn batch_of(entries: &[Entry]) -> Batch {
    if entries.is_empty() {
        return Batch::gap(Offset(0)..Offset(1), LeaderEpoch(0));
    }
    let mut builder = BatchBuilder::new();
    for entry in entries {
        builder.append(0, Some(&entry.key), entry.value.as_deref(), []);
    }
    builder.finish(Compression::None)
}
