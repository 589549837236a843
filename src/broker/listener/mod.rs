//! Accepts clients on shard 0, deals them out to the shards in turn, and moves those that ask.

mod lobby;
mod seats;

use std::cell::{Cell, OnceCell, RefCell};
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

pub use self::lobby::{Lobby, Ticket};
pub use self::seats::Seat;
use self::seats::{Full, Limits, Seats};
use super::connection::{Connection, Entrance, Logins, Luggage};
use super::shard::Shard;
use crate::runtime::net::{Accepted, Listener, Stream};
use crate::runtime::{self, ReplyReceiver, ShardId, Signal};
use crate::security::sasl::DecoyKey;
use crate::security::tls::ServerTls;

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);
const MAX_STRANGERS_PER_SHARD: usize = 4096;
/// So that one stuck shard cannot stop the node from accepting.
const MAX_WAIT_FOR_DISPLACED: Duration = Duration::from_millis(100);
/// How long a stopping node waits for its last replies to be taken.
const DRAIN_TIME: Duration = Duration::from_secs(2);
const MAX_TIME_BETWEEN_REVIEWS: Duration = Duration::from_secs(1);

/// A port for clients, and what they must do to be let in by it.
pub struct ClientListener {
    pub name: Arc<str>,
    pub socket: Listener,
    pub tls: Option<ServerTls>,
    pub requires_sasl: bool,
}

/// Seats the clients of all ports. Shard 0 has it.
pub struct Usher {
    seats: Seats,
    /// How many files the connections may hold.
    file_limit: usize,
    turn: Cell<u16>,
}

impl Usher {
    /// See [`Seats::take`].
    pub fn seat(
        &self,
        shard: &Shard,
        address: IpAddr,
        is_stranger: bool,
    ) -> Result<(Seat, Option<ReplyReceiver<()>>), Full> {
        let settings = shard.cluster.settings();
        let by_files = self.file_limit.saturating_sub(self.seats.extra_files());
        let limits = Limits {
            in_all: settings.max_connections.min(by_files),
            per_address: settings.max_connections_per_ip,
            strangers: MAX_STRANGERS_PER_SHARD * shard.mailboxes.shards().len(),
        };
        self.seats.take(address, is_stranger, limits)
    }

    /// The shard that gets the next connection.
    pub fn next_shard(&self, shard: &Shard) -> ShardId {
        let count = shard.mailboxes.shards().len() as u16;
        ShardId(self.turn.replace((self.turn.get() + 1) % count))
    }
}

/// Accepts from now until the node stops. `file_limit` is how many connections the open-file limit
/// allows.
pub fn open(shard: Rc<Shard>, listeners: Vec<ClientListener>, file_limit: usize) {
    for owner in shard.mailboxes.shards() {
        shard.on(owner, |shard| runtime::spawn(keep_reviewing(shard.clone())));
    }
    let usher = shard.connections.usher.get_or_init(|| {
        Rc::new(Usher {
            seats: Seats::default(),
            file_limit,
            turn: Cell::new(0),
        })
    });
    for listener in listeners {
        runtime::spawn(accept_on(shard.clone(), listener, usher.clone()));
    }
}

async fn accept_on(shard: Rc<Shard>, listener: ClientListener, usher: Rc<Usher>) {
    let acceptor = listener.socket.into_acceptor();
    let entrance = Entrance {
        listener: listener.name,
        tls: listener.tls,
        requires_sasl: listener.requires_sasl,
    };
    let is_guarded = entrance.tls.is_some() || entrance.requires_sasl;
    while let Some(accepted) = shard.connections.unless_closing(acceptor.accept()).await {
        let accepted = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                shard.complain(format_args!("cannot accept a connection: {error}"));
                runtime::sleep(PAUSE_AFTER_ERROR).await;
                continue;
            }
        };
        let peer = accepted.peer_addr();
        match usher.seat(&shard, peer.ip(), is_guarded) {
            Err(full) => shard.complain(format_args!("refused {peer}: {full}")),
            Ok((seat, displaced)) => {
                let entrance = entrance.clone();
                shard.on(usher.next_shard(&shard), |shard| {
                    runtime::spawn(receive(shard.clone(), accepted, entrance, seat));
                });
                // Or a flood would open files faster than the displaced close theirs.
                if let Some(gone) = displaced {
                    runtime::timeout_at(Instant::now() + MAX_WAIT_FOR_DISPLACED, gone).await;
                }
            }
        }
    }
}

async fn receive(shard: Rc<Shard>, accepted: Accepted, entrance: Entrance, mut seat: Seat) {
    let stream = accepted.attach();
    // Boxed, so that the task does not keep room for it.
    let entering = Box::pin(entrance.let_in(&shard, &stream));
    match seat.earn(entering).await {
        Ok(Some(luggage)) => serve(shard, stream, luggage, seat).await,
        Ok(None) => {}
        Err(displaced) => shard.complain(format_args!(
            "closed the connection of {}: {displaced}",
            stream.peer_addr()
        )),
    }
}

pub async fn serve(shard: Rc<Shard>, stream: Stream, luggage: Luggage, seat: Seat) {
    let connections = &shard.connections;
    if connections.is_closing.get() {
        return;
    }
    let connection = Rc::new(Connection::new(stream, luggage));
    let key = Rc::as_ptr(&connection);
    connections
        .open
        .borrow_mut()
        .insert(key, connection.clone());
    // Its user may have been deleted while it was on no shard's list.
    connection.close_if_user_is_gone(&shard);
    let onward = connection.serve(&shard).await;
    connections.open.borrow_mut().remove(&key);
    if connections.is_closing.get() {
        connections.changed.notify();
    } else if let Some(owner) = onward {
        let connection = Rc::into_inner(connection).expect("its requests have all ended");
        hand_to(&shard, owner, connection, seat);
    }
}

fn hand_to(shard: &Rc<Shard>, to: ShardId, connection: Connection, seat: Seat) {
    let (accepted, luggage) = connection.detach();
    shard.on(to, |shard| {
        runtime::spawn(serve(shard.clone(), accepted.attach(), luggage, seat));
    });
}

/// One pass over all connections now and then spares each request a timer.
async fn keep_reviewing(shard: Rc<Shard>) {
    loop {
        let limit = Duration::from_millis(shard.cluster.settings().connection_idle_ms);
        let now = Instant::now();
        for connection in shard.connections.open.borrow().values() {
            connection.close_if_idle(now, limit);
        }
        runtime::sleep((limit / 4).min(MAX_TIME_BETWEEN_REVIEWS)).await;
    }
}

/// A shard's client connections.
pub struct Connections {
    pub(super) logins: Logins,
    usher: OnceCell<Rc<Usher>>,
    open: RefCell<HashMap<*const Connection, Rc<Connection>>>,
    is_closing: Cell<bool>,
    changed: Signal,
}

impl Connections {
    pub fn new(decoy_key: DecoyKey) -> Self {
        Self {
            logins: Logins::new(decoy_key),
            usher: OnceCell::new(),
            open: RefCell::default(),
            is_closing: Cell::new(false),
            changed: Signal::default(),
        }
    }

    /// Only on shard 0, and only while the node takes clients.
    pub fn usher(&self) -> Option<&Usher> {
        let usher = self.usher.get().filter(|_| !self.is_closing.get())?;
        Some(usher)
    }

    /// Closes those whose user the shard's image no longer has.
    pub fn close_deleted_users(&self, shard: &Shard) {
        for connection in self.open.borrow().values() {
            connection.close_if_user_is_gone(shard);
        }
    }

    /// Takes no more requests, and gives those already taken a moment to be answered.
    pub async fn close(&self) {
        self.is_closing.set(true);
        self.changed.notify();
        self.open
            .borrow()
            .values()
            .for_each(|connection| connection.stop_reading());
        let all_closed = self.changed.wait_until(|| self.open.borrow().is_empty());
        runtime::timeout_at(Instant::now() + DRAIN_TIME, all_closed).await;
    }

    async fn unless_closing<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let closing = self
            .changed
            .wait_for(|| self.is_closing.get().then_some(None));
        futures_lite::future::or(closing, async { Some(work.await) }).await
    }
}
