//! One client's connection.
//!
//! Replies leave in the order of their requests, and a request sees the effects of those before it.
//! So Produce requests are started as they arrive, while earlier ones wait for the disk, and any
//! other request runs alone, once its turn has come.

mod activity;
mod affinity;
mod dispatch;
mod entrance;
mod envelope;
mod hangup;
mod login;
mod reader;
mod stall;
mod table;
mod throttle;
mod writer;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_lite::future::{or, zip};
use futures_util::future::LocalBoxFuture;

use self::activity::Activity;
use self::affinity::Affinity;
use self::dispatch::Then;
use self::entrance::AUTHENTICATION_TIME;
pub use self::entrance::Entrance;
use self::hangup::Hangup;
use self::login::{Dialogue, Login};
pub use self::login::{Logins, REFUSAL_DELAY, enabled_mechanisms};
use self::reader::Reader;
use self::throttle::Throttle;
use super::handlers::FetchSession;
use super::session::Session;
use super::shard::Shard;
use crate::protocol::Frame;
use crate::runtime::net::{Accepted, Stream};
use crate::runtime::{self, ShardId, Signal};

/// Past this many unanswered requests, a connection is not read.
const MAX_REQUESTS_IN_FLIGHT: usize = 256;

/// A reply on its way. It is first polled when those before it are ready.
type Pending = LocalBoxFuture<'static, Result<Option<Frame>, Hangup>>;

/// What a connection brings to a shard.
pub struct Luggage {
    session: Session,
    throttle: Throttle,
    login: Option<Login>,
    bookmark: Bookmark,
}

impl Luggage {
    /// For a client that has shown who it is elsewhere. A login ends when its user is deleted.
    pub fn vouched_for(session: Session, has_logged_in: bool) -> Self {
        Self::new(session, has_logged_in.then(Login::default), Vec::new())
    }

    fn new(session: Session, login: Option<Login>, unread: Vec<u8>) -> Self {
        Self {
            session,
            throttle: Throttle::default(),
            login,
            bookmark: Bookmark {
                unread,
                affinity: Affinity::default(),
            },
        }
    }
}

/// Where reading takes up again.
#[derive(Default)]
struct Bookmark {
    unread: Vec<u8>,
    affinity: Affinity,
}

pub struct Connection {
    stream: Stream,
    session: Session,
    throttle: Throttle,
    /// If its listener requires SASL.
    login: Cell<Option<Login>>,
    /// Empty while it is being read.
    bookmark: Cell<Bookmark>,
    activity: Activity,
    queue: RefCell<VecDeque<Pending>>,
    /// Requests taken whose replies have not been written.
    in_flight: Cell<usize>,
    is_reading: Cell<bool>,
    changed: Signal,
    fetch_session: FetchSession,
}

impl Connection {
    pub fn new(stream: Stream, luggage: Luggage) -> Self {
        Self {
            session: luggage.session,
            throttle: luggage.throttle,
            login: Cell::new(luggage.login),
            bookmark: Cell::new(luggage.bookmark),
            activity: Activity::default(),
            stream,
            queue: RefCell::default(),
            in_flight: Cell::new(0),
            is_reading: Cell::new(true),
            changed: Signal::default(),
            fetch_session: FetchSession::default(),
        }
    }

    /// Returns once reading has stopped and every request taken has run to its end. If the
    /// connection is still open, says which shard is to serve it from here on.
    pub async fn serve(self: &Rc<Self>, shard: &Rc<Shard>) -> Option<ShardId> {
        let reading = async {
            let ended = self.while_reading(self.read_requests(shard)).await;
            self.stop_reading();
            ended?
                .inspect_err(|hangup| hangup.report(shard, &self.stream))
                .ok()
        };
        let serving = pin!(zip(reading, self.write_replies(shard)));
        shard.metrics.count_connection(serving).await.0
    }

    /// Takes the connection off this shard.
    pub fn detach(self) -> (Accepted, Luggage) {
        let luggage = Luggage {
            session: self.session,
            throttle: self.throttle,
            login: self.login.get(),
            bookmark: self.bookmark.take(),
        };
        (self.stream.detach(), luggage)
    }

    /// Requests already taken are still answered, such as the one that deleted the user.
    pub fn close_if_user_is_gone(&self, shard: &Shard) {
        let user = self.session.user();
        let exists = || shard.cluster.image().access().users.contains_key(user);
        if self.login.get().is_some() && self.is_reading.get() && !exists() {
            Hangup::UserDeleted(user.to_owned()).report(shard, &self.stream);
            self.stop_reading();
        }
    }

    /// Clients expect this, so it is not logged.
    pub fn close_if_idle(&self, now: Instant, limit: Duration) {
        if self.activity.idle_time(now, self.in_flight.get() > 0) >= limit {
            self.stop_reading();
            self.stream.shutdown();
        }
    }

    pub fn stop_reading(&self) {
        self.is_reading.set(false);
        self.changed.notify();
    }

    /// Abandons `work` if reading stops first.
    async fn while_reading<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let stopped = self
            .changed
            .wait_for(|| (!self.is_reading.get()).then_some(None));
        or(stopped, async { Some(work.await) }).await
    }

    async fn read_requests(self: &Rc<Self>, shard: &Rc<Shard>) -> Result<ShardId, Hangup> {
        let Bookmark {
            unread,
            mut affinity,
        } = self.bookmark.take();
        let mut reader = Reader::new(&self.stream, shard, &self.activity, unread);
        let is_answered = || self.in_flight.get() == 0;
        // A connection with nothing in flight is always read, so a short request gets through.
        let has_room = || match self.in_flight.get() {
            0 => true,
            requests => requests < MAX_REQUESTS_IN_FLIGHT && shard.memory.requests.available() > 0,
        };
        loop {
            self.throttle.wait(shard).await;
            self.activity.awaits_request.set(true);
            let inbound = reader.next().await?;
            self.activity.awaits_request.set(false);
            if login::is_sasl(&inbound.frame) {
                let frame = inbound.into_small()?;
                self.changed.wait_until(is_answered).await;
                Box::pin(self.answer_sasl(shard, &mut reader, frame)).await?;
                continue;
            }
            if self.login.get().is_some_and(Login::has_expired) {
                return Err(Hangup::Expired(self.session.user().to_owned()));
            }
            let (pending, then) = dispatch::dispatch(shard, self, inbound).await?;
            self.in_flight.set(self.in_flight.get() + 1);
            self.queue.borrow_mut().push_back(pending);
            self.changed.notify();
            match then {
                Then::Read(best) => match affinity.observe(shard.id, best) {
                    None => self.changed.wait_until(has_room).await,
                    Some(owner) => {
                        self.changed.wait_until(is_answered).await;
                        let unread = reader.into_unread();
                        self.bookmark.set(Bookmark { unread, affinity });
                        return Ok(owner);
                    }
                },
                Then::Wait => {
                    let answered = self.changed.wait_for(|| is_answered().then_some(Ok(())));
                    or(answered, reader.notice_hangup()).await?;
                }
            }
        }
    }

    async fn answer_sasl(
        &self,
        shard: &Shard,
        reader: &mut Reader<'_>,
        frame: Bytes,
    ) -> Result<(), Hangup> {
        let dialogue = Dialogue::new(shard, &self.stream, reader);
        let answering = async {
            match self.login.get() {
                Some(login) if login.is_renewable() => {
                    let renewed = dialogue.renew(frame, self.session.user()).await?;
                    self.login.set(Some(renewed));
                    return Ok(());
                }
                Some(_) => {}
                None => shard.complain(format_args!(
                    "{} tried to log in on the listener {:?}, which does not use SASL",
                    self.stream.peer_addr(),
                    self.session.listener
                )),
            }
            dialogue.decline(frame).await
        };
        let answered = runtime::timeout_at(Instant::now() + AUTHENTICATION_TIME, answering).await;
        answered.unwrap_or(Err(Hangup::SlowToAuthenticate))
    }
}
