//! One client's connection.
//!
//! Replies leave in the order of their requests, and a request sees the effects of those before it.
//! So Produce requests are started as they arrive, while earlier ones wait for the disk, and any
//! other request runs alone, once its turn has come.

mod affinity;
mod dispatch;
mod reader;
mod stall;
mod table;
mod throttle;
mod writer;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;

use futures_lite::future::{or, zip};
use futures_util::future::LocalBoxFuture;

use self::affinity::Affinity;
use self::dispatch::Then;
use self::reader::Reader;
use self::throttle::Throttle;
use super::handlers::FetchSession;
use super::session::{ANONYMOUS, Session};
use super::shard::Shard;
use crate::protocol::{DecodeError, ErrorCode, Frame};
use crate::runtime::net::{Accepted, Stream};
use crate::runtime::{ShardId, Signal};

/// Past this many unanswered requests, a connection is not read.
const MAX_REQUESTS_IN_FLIGHT: usize = 256;

/// Why the broker hangs up.
#[derive(Debug, thiserror::Error)]
enum Hangup {
    #[error("the client has gone: {0}")]
    Gone(#[from] io::Error),
    #[error("its request is malformed: {0}")]
    Malformed(#[from] DecodeError),
    #[error("it announced a request of {0} bytes, and the limit is {1}{hint}", hint = reader::hint(*.0))]
    BadLength(i32, usize),
    #[error("it stalled halfway through a {0} while memory was short")]
    Stalled(&'static str),
    /// The only way to make it refresh its metadata.
    #[error("its Produce request with acks=0 failed: {}", .0.name())]
    Unacknowledged(ErrorCode),
    /// Were only that request refused, the batches pipelined behind it could overtake its retry.
    #[error("its transaction's coordinator cannot be reached")]
    Uncleared,
}

/// A reply on its way. It is first polled when those before it are ready.
type Pending = LocalBoxFuture<'static, Result<Option<Frame>, Hangup>>;

/// What a connection takes along to another shard.
#[derive(Default)]
pub struct Luggage {
    unread: Vec<u8>,
    affinity: Affinity,
}

pub struct Connection {
    stream: Stream,
    session: Session,
    throttle: Throttle,
    queue: RefCell<VecDeque<Pending>>,
    /// Requests taken whose replies have not been written.
    in_flight: Cell<usize>,
    is_reading: Cell<bool>,
    changed: Signal,
    fetch_session: FetchSession,
}

impl Connection {
    pub fn new(stream: Stream) -> Self {
        Self {
            session: Session::new(
                crate::metadata::DEFAULT_LISTENER.into(),
                stream.peer_addr().ip(),
                ANONYMOUS.into(),
            ),
            throttle: Throttle::default(),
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
    pub async fn serve(
        self: &Rc<Self>,
        shard: &Rc<Shard>,
        luggage: Luggage,
    ) -> Option<(ShardId, Luggage)> {
        let reading = async {
            let ended = self.while_reading(self.read_requests(shard, luggage)).await;
            self.stop_reading();
            ended?.inspect_err(|hangup| self.report(shard, hangup)).ok()
        };
        zip(reading, self.write_replies(shard)).await.0
    }

    /// Takes the connection off this shard.
    pub fn detach(self) -> Accepted {
        self.stream.detach()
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

    async fn read_requests(
        self: &Rc<Self>,
        shard: &Rc<Shard>,
        luggage: Luggage,
    ) -> Result<(ShardId, Luggage), Hangup> {
        let mut reader = Reader::new(&self.stream, shard, luggage.unread);
        let mut affinity = luggage.affinity;
        let is_answered = || self.in_flight.get() == 0;
        // A connection with nothing in flight is always read, so a short request gets through.
        let has_room = || match self.in_flight.get() {
            0 => true,
            requests => requests < MAX_REQUESTS_IN_FLIGHT && shard.memory.requests.available() > 0,
        };
        loop {
            self.throttle.wait().await;
            let (pending, then) = dispatch::dispatch(shard, self, reader.next().await?).await?;
            self.in_flight.set(self.in_flight.get() + 1);
            self.queue.borrow_mut().push_back(pending);
            self.changed.notify();
            match then {
                Then::Read(best) => match affinity.observe(shard.id, best) {
                    None => self.changed.wait_until(has_room).await,
                    Some(owner) => {
                        self.changed.wait_until(is_answered).await;
                        let unread = reader.into_unread();
                        return Ok((owner, Luggage { unread, affinity }));
                    }
                },
                Then::Wait => {
                    let answered = self.changed.wait_for(|| is_answered().then_some(Ok(())));
                    or(answered, reader.notice_hangup()).await?;
                }
            }
        }
    }

    fn report(&self, shard: &Shard, hangup: &Hangup) {
        if !matches!(hangup, Hangup::Gone(_)) {
            shard.complain(format_args!(
                "closed the connection of {}: {hangup}",
                self.stream.peer_addr()
            ));
        }
    }
}
