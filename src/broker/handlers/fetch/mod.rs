//! Fetch. The owners [`read`], the connection's shard [`gather`]s their answers until there is
//! enough, and a [`session`] keeps idle partitions out of all that.
//!
//! If the ACLs change while a Fetch waits, its topics are checked again before it is answered.

mod gather;
mod read;
mod reply;
mod session;

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use self::gather::{Item, Terms, gather};
use self::read::{Outcome, Reach};
use self::reply::Reply;
use self::session::{Session, Topic};
use crate::broker::access::pace_checks;
use crate::broker::metrics::Stopwatch;
use crate::broker::routing::Route;
use crate::broker::session::Session as Client;
use crate::broker::shard::Shard;
use crate::broker::watch::{Slot, Tag, Watch};
use crate::metadata::Image;
use crate::partition::Whereabouts;
use crate::protocol::AclOperation::Read;
use crate::protocol::messages::fetch::{
    FIRST_VERSION_WITH_IDS, FIRST_VERSION_WITH_RACK, FetchRequest, FetchResponse, NO_SESSION,
    OPENING_EPOCH, SESSIONLESS_EPOCH,
};
use crate::protocol::{ApiKey, ErrorCode, TopicId};
use crate::runtime::memory::Charge;

/// A connection's fetch session, if it has one. It ends with the connection.
#[derive(Default)]
pub struct FetchSession(Cell<Option<Box<OpenSession>>>);

struct OpenSession {
    rules: Session,
    watch: Arc<Watch>,
    charge: Charge,
    /// Of the ACLs that allowed the partitions that are watched.
    access_version: u64,
}

/// A connection runs one Fetch at a time, and cancels it only to close.
pub async fn fetch(
    shard: &Rc<Shard>,
    client: &Client,
    kept: &FetchSession,
    version: i16,
    request: FetchRequest,
    may_wait: bool,
    stopwatch: &Stopwatch,
) -> FetchResponse {
    let reach = reach(client, version, &request);
    let terms = Terms::new(shard, &request, reach, may_wait, stopwatch);
    let by_id = version >= FIRST_VERSION_WITH_IDS;
    let mut reply = Reply::new(shard, &client.listener, by_id, request.isolation_level);
    let mut session = kept.0.take();
    let named = session.take_if(|open| open.rules.id() == request.session_id);
    let mut open = match (request.session_epoch, named) {
        (SESSIONLESS_EPOCH, _) => None,
        (OPENING_EPOCH, named) => {
            drop((named, session.take()));
            OpenSession::open(shard, by_id, &request)
        }
        (_, None) => {
            kept.0.set(session);
            return refusal(ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
        }
        (_, Some(mut open)) => {
            if let Err(code) = open.rules.check(request.session_epoch, by_id) {
                kept.0.set(Some(open));
                return refusal(code);
            }
            if !open.update(shard, &request) {
                return refusal(ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
            }
            if open.rules.is_empty() {
                return reply.finish(NO_SESSION);
            }
            Some(open)
        }
    };
    match &mut open {
        Some(open) => open.fetch(shard, client, terms, &mut reply).await,
        None => fetch_all(shard, client, terms, by_id, &request, &mut reply).await,
    }
    let id = open.as_ref().map_or(NO_SESSION, |open| open.rules.id());
    kept.0.set(open.or(session));
    reply.finish(id)
}

fn reach(client: &Client, version: i16, request: &FetchRequest) -> Reach {
    match &*request.rack_id {
        _ if version < FIRST_VERSION_WITH_RACK => Reach::Leader,
        "" => Reach::AnyReplica,
        rack => Reach::Nearest(Arc::new(Whereabouts {
            rack: rack.into(),
            listener: client.listener.clone(),
        })),
    }
}

fn refusal(error_code: ErrorCode) -> FetchResponse {
    FetchResponse {
        error_code,
        ..FetchResponse::default()
    }
}

/// Serves a request without a session.
async fn fetch_all(
    shard: &Rc<Shard>,
    client: &Client,
    terms: Terms<'_>,
    by_id: bool,
    request: &FetchRequest,
    reply: &mut Reply<'_>,
) {
    let count = request.topics.iter().map(|it| it.partitions.len()).sum();
    let mut items = Vec::with_capacity(count);
    let cluster = &shard.cluster;
    let (image, access_version) = (cluster.image(), cluster.access_version());
    for (done, wanted) in request.topics.iter().enumerate() {
        pace_checks(done).await;
        let key = (&*wanted.topic, by_id.then_some(wanted.topic_id));
        let topic = client.find_topic(cluster, Read, &image, key);
        for partition in &wanted.partitions {
            let slot = items.len() as Slot;
            items.push(Item {
                slot,
                turn: slot.into(),
                wanted: partition.clone(),
                route: topic.and_then(|topic| shard.route(&image, topic, partition.partition)),
                tag: Some(Tag::first(slot)),
                outcome: None,
            });
        }
    }
    drop(image);
    let watch = (terms.may_wait() && count > 0).then(Arc::default);
    gather(shard, terms, &mut items, watch.as_ref(), |_| None).await;
    let mut items = items.into_iter();
    for topic in &request.topics {
        let key = (&*topic.topic, by_id.then_some(topic.topic_id));
        let checked = check_again(shard, client, access_version, key);
        for item in items.by_ref().take(topic.partitions.len()) {
            let (route, index) = (item.route.ok(), item.wanted.partition);
            let outcome = checked.and(item.into_outcome());
            count_outcome(shard, route, &outcome);
            reply.add(&topic.topic, topic.topic_id, index, outcome);
        }
    }
}

/// Counts an outcome as it goes into a reply. Not all that is read does.
fn count_outcome(shard: &Shard, route: Option<Route>, outcome: &Outcome) {
    match (outcome, route) {
        (Err(code), _) => shard.metrics.count_outcome(ApiKey::Fetch, *code),
        (Ok(fetched), Some(Route { id, .. })) => {
            shard.metrics.count_fetched(id.topic, &fetched.batches)
        }
        (Ok(_), None) => {}
    }
}

/// For a topic that was checked against the ACLs of `access_version`.
fn check_again(
    shard: &Shard,
    client: &Client,
    access_version: u64,
    topic: (&str, Option<TopicId>),
) -> Result<(), ErrorCode> {
    let cluster = &shard.cluster;
    if cluster.access_version() != access_version {
        client.find_topic(cluster, Read, &cluster.image(), topic)?;
    }
    Ok(())
}

impl OpenSession {
    /// `None` if the request names no partition, or more than there is memory for.
    fn open(shard: &Shard, by_id: bool, request: &FetchRequest) -> Option<Box<Self>> {
        let mut open = Box::new(Self {
            rules: Session::new(fastrand::i32(1..), by_id),
            watch: Arc::default(),
            charge: shard.memory.sessions.charge(0),
            access_version: shard.cluster.access_version(),
        });
        (open.update(shard, request) && !open.rules.is_empty()).then_some(open)
    }

    /// False if the session has outgrown the memory for it.
    fn update(&mut self, shard: &Shard, request: &FetchRequest) -> bool {
        let room_bytes = self.charge.bytes() + shard.memory.sessions.available();
        let Some(forgotten) = self.rules.handle_request(request, room_bytes) else {
            return false;
        };
        for slot in forgotten {
            self.watch.renew(slot);
        }
        self.charge.resize(self.rules.bytes());
        true
    }

    async fn fetch(
        &mut self,
        shard: &Rc<Shard>,
        client: &Client,
        terms: Terms<'_>,
        reply: &mut Reply<'_>,
    ) {
        if self.access_version != shard.cluster.access_version() {
            self.access_version = shard.cluster.access_version();
            self.rules.handle_new_acls();
        }
        for slot in self.watch.take_changed() {
            self.rules.handle_change(slot);
        }
        let due = self.rules.take_due().into_iter();
        let item = |slot| self.item(shard, client, &shard.cluster.image(), slot);
        let mut items = due.filter_map(item).collect();
        gather(shard, terms.standing(), &mut items, Some(&self.watch), item).await;
        for item in items {
            let (slot, route, index) = (item.slot, item.route.ok(), item.wanted.partition);
            let Some(entry) = self.rules.entry(slot) else {
                continue;
            };
            let key = entry.topic.key(self.rules.is_by_id());
            let outcome =
                check_again(shard, client, self.access_version, key).and(item.into_outcome());
            if let Some(Topic { name, id }) = self.rules.handle_outcome(slot, route, &outcome) {
                count_outcome(shard, route, &outcome);
                reply.add(name, *id, index, outcome);
            }
        }
    }

    fn item(&self, shard: &Shard, client: &Client, image: &Image, slot: Slot) -> Option<Item> {
        let entry = self.rules.entry(slot)?;
        let find_route = || {
            let key = entry.topic.key(self.rules.is_by_id());
            let topic = client.find_topic(&shard.cluster, Read, image, key)?;
            shard.route(image, topic, entry.wanted.partition)
        };
        Some(Item {
            slot,
            turn: entry.turn,
            wanted: entry.wanted.clone(),
            route: entry.watched_at.map_or_else(find_route, Ok),
            tag: entry.watched_at.is_none().then(|| self.watch.renew(slot)),
            outcome: None,
        })
    }
}
