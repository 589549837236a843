//! The peer port: accepts connections, and passes on those that finish the handshake.
//!
//! Anyone may connect, so what strangers can cost is bounded: handshakes in progress, and log lines.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::future;
use tracing::{debug, warn};

use super::connect::accept;
use super::credentials::Credentials;
use super::error::PeerError;
use super::link::Link;
use crate::runtime::net::{Accepted, Listener};
use crate::runtime::{Signal, sleep, spawn, timeout_at};

const MAX_HANDSHAKES: usize = 64;
/// At the cap, a handshake this old makes way, so that idle connections cannot keep nodes out.
const CROWDED_HANDSHAKE_TIMEOUT: Duration = Duration::from_millis(500);
const PAUSE_AFTER_ACCEPT_ERROR: Duration = Duration::from_millis(100);
const LOG_BURST_LINES: u32 = 20;
const LOG_INTERVAL: Duration = Duration::from_secs(1);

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
        log_limit: LogLimit::new(Instant::now()),
    });
    for id in 0.. {
        match acceptor.accept().await {
            Ok(connection) => {
                port.make_room().await;
                port.handshakes.borrow_mut().insert(id, Instant::now());
                spawn(Rc::clone(&port).admit(id, connection));
            }
            Err(error) => {
                port.warn(format_args!("cannot accept a peer's connection: {error}"));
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
            Err(error) => self.warn(format_args!(
                "refused the peer connection from {address}: {error}"
            )),
        }
    }

    fn warn(&self, line: impl Display) {
        match self.log_limit.admit(Instant::now()) {
            Some(0) => warn!("{line}"),
            Some(skipped) => warn!("{line} ({skipped} more were not logged)"),
            None => {}
        }
    }
}

/// Lets a burst of lines through, and then one for each interval.
struct LogLimit {
    /// When the lines so far will have been paid for.
    settled_at: Cell<Instant>,
    skipped: Cell<u64>,
}

impl LogLimit {
    fn new(now: Instant) -> Self {
        Self {
            settled_at: Cell::new(now),
            skipped: Cell::new(0),
        }
    }

    /// If a line may be logged, how many were skipped since the last.
    fn admit(&self, now: Instant) -> Option<u64> {
        let settled_at = self.settled_at.get().max(now) + LOG_INTERVAL;
        if settled_at > now + LOG_INTERVAL * LOG_BURST_LINES {
            self.skipped.update(|skipped| skipped + 1);
            return None;
        }
        self.settled_at.set(settled_at);
        Some(self.skipped.take())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_logged_once_a_second_with_a_count_of_the_rest() {
        let start = Instant::now();
        let limit = LogLimit::new(start);
        assert_eq!((0..100).filter_map(|_| limit.admit(start)).count(), 20);
        assert_eq!(limit.admit(start + LOG_INTERVAL), Some(80));
        assert_eq!(limit.admit(start + LOG_INTERVAL), None);
    }
}
