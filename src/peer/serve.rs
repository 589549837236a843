//! The peer port: accepts connections, and passes on those that finish the handshake.
//!
//! Anyone may connect, so what strangers can cost is bounded: handshakes in progress, and log lines.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::future;
use tracing::debug;

use super::connect::accept;
use super::credentials::Credentials;
use super::error::PeerError;
use super::link::Link;
use crate::runtime::net::{Accepted, Listener};
use crate::runtime::{LogLimit, Signal, sleep, spawn, timeout_at};

const MAX_HANDSHAKES: usize = 64;
/// At the cap, a handshake this old makes way, so that idle connections cannot keep nodes out.
const CROWDED_HANDSHAKE_TIMEOUT: Duration = Duration::from_millis(500);
const PAUSE_AFTER_ACCEPT_ERROR: Duration = Duration::from_millis(100);

/// Serves `listener` on the current shard, until this future is dropped.
pub async fn serve(
    listener: Listener,
    credentials: Arc<Credentials>,
    on_link: impl Fn(Link) + 'static,
) {
    let acceptor = listener.into_acceptor();
    let port = Rc::new(Port {
        credentials,
        on_link: Box::new(on_link),
        handshakes: RefCell::default(),
        handshake_ended: Signal::default(),
        log_limit: LogLimit::per_second(1),
    });
    for id in 0.. {
        match acceptor.accept().await {
            Ok(connection) => {
                port.make_room().await;
                port.handshakes.borrow_mut().insert(id, Instant::now());
                spawn(Rc::clone(&port).admit(id, connection));
            }
            Err(error) => {
                port.log_limit
                    .warn(format_args!("cannot accept a peer's connection: {error}"));
                sleep(PAUSE_AFTER_ACCEPT_ERROR).await;
            }
        }
    }
}

struct Port {
    credentials: Arc<Credentials>,
    on_link: Box<dyn Fn(Link)>,
    /// When each handshake in progress began, oldest first. Removing one ends it.
    handshakes: RefCell<BTreeMap<u64, Instant>>,
    handshake_ended: Signal,
    log_limit: LogLimit,
}

impl Port {
    async fn make_room(&self) {
        let has_room = || self.handshakes.borrow().len() < MAX_HANDSHAKES;
        let Some(oldest) = self.handshakes.borrow().values().next().copied() else {
            return;
        };
        let room = self.handshake_ended.wait_until(has_room);
        let room = timeout_at(oldest + CROWDED_HANDSHAKE_TIMEOUT, room).await;
        if room.is_none() {
            self.handshakes.borrow_mut().pop_first();
            self.handshake_ended.notify();
        }
    }

    async fn admit(self: Rc<Self>, id: u64, connection: Accepted) {
        let address = connection.peer_addr();
        let crowded_out = async {
            let is_removed = || !self.handshakes.borrow().contains_key(&id);
            self.handshake_ended.wait_until(is_removed).await;
            Err(PeerError::TimedOut)
        };
        let outcome = future::or(accept(&self.credentials, connection), crowded_out).await;
        self.handshakes.borrow_mut().remove(&id);
        self.handshake_ended.notify();
        match outcome {
            Ok(link) => (self.on_link)(link),
            // A check that the port is open, or a node that has just died.
            Err(error @ (PeerError::Closed | PeerError::Io(_))) => {
                debug!("lost the peer connection from {address}: {error}");
            }
            Err(error) => self.log_limit.warn(format_args!(
                "refused the peer connection from {address}: {error}"
            )),
        }
    }
}
