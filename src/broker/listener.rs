//! Accepts clients on shard 0, deals them out to the shards in turn, and moves those that ask.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::connection::{Connection, Luggage};
use super::shard::Shard;
use crate::runtime::net::{Accepted, Listener};
use crate::runtime::{self, ShardId, Signal};

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);
/// How long a stopping node waits for its last replies to be taken.
const DRAIN_TIME: Duration = Duration::from_secs(2);

/// Accepts until the node stops. `file_limit` is how many connections the open-file limit allows.
pub async fn accept(shard: Rc<Shard>, listener: Listener, file_limit: usize) {
    let acceptor = listener.into_acceptor();
    // Each connection holds a clone, which makes this their count.
    let open = Arc::new(());
    let mut owners = shard.mailboxes.shards().cycle();
    while let Some(accepted) = shard.connections.unless_closing(acceptor.accept()).await {
        let limit = shard.cluster.settings().max_connections.min(file_limit);
        match accepted {
            Err(error) => {
                shard.complain(format_args!("cannot accept a connection: {error}"));
                runtime::sleep(PAUSE_AFTER_ERROR).await;
            }
            Ok(accepted) if Arc::strong_count(&open) > limit => shard.complain(format_args!(
                "refused {}: {limit} connections are open; raise max.connections and the open-file limit",
                accepted.peer_addr()
            )),
            Ok(accepted) => {
                let owner = owners.next().expect("there is a shard");
                hand_to(&shard, owner, accepted, Luggage::default(), open.clone());
            }
        }
    }
}

fn hand_to(shard: &Rc<Shard>, to: ShardId, accepted: Accepted, luggage: Luggage, counted: Arc<()>) {
    shard.on(to, |shard| {
        runtime::spawn(serve(shard.clone(), accepted, luggage, counted));
    });
}

async fn serve(shard: Rc<Shard>, accepted: Accepted, luggage: Luggage, counted: Arc<()>) {
    let connections = &shard.connections;
    if connections.is_closing.get() {
        return;
    }
    let connection = Rc::new(Connection::new(accepted.attach()));
    let key = Rc::as_ptr(&connection);
    connections
        .open
        .borrow_mut()
        .insert(key, connection.clone());
    let onward = connection.serve(&shard, luggage).await;
    connections.open.borrow_mut().remove(&key);
    if connections.is_closing.get() {
        connections.changed.notify();
    } else if let Some((owner, luggage)) = onward {
        let connection = Rc::into_inner(connection).expect("its requests have all ended");
        hand_to(&shard, owner, connection.detach(), luggage, counted);
    }
}

/// A shard's client connections.
#[derive(Default)]
pub struct Connections {
    open: RefCell<HashMap<*const Connection, Rc<Connection>>>,
    is_closing: Cell<bool>,
    changed: Signal,
}

impl Connections {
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
