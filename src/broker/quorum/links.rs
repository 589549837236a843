//! The control links, which carry Raft and heartbeats and nothing else.
//!
//! A node sends to each other voter on a link that it dials itself, and dials again as soon as that
//! ends: a refusal is the quickest sign of a death. Messages for a node that cannot be reached are
//! dropped, since the member repeats what matters.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::future;

use super::driver::Driver;
use crate::controller::Message;
use crate::peer::{self, Credentials, InFrame, Link, OutFrame, PeerError, Purpose, Refusal};
use crate::protocol::NodeId;
use crate::runtime::memory::BufferPool;
use crate::runtime::net::Listener;
use crate::runtime::{self, Priority, Signal};
use crate::storage::{ArchiveError, archive};

/// A queue that holds this much takes no more.
const MAX_QUEUED_BYTES: usize = 64 << 20;
const MAX_ACCEPTED_LINKS: usize = 256;
const PING_INTERVAL: Duration = Duration::from_secs(1);
/// A new connection recovers from a partition sooner than TCP's backoff would.
const MAX_SILENCE: Duration = Duration::from_secs(4);
const FIRST_REDIAL_PAUSE: Duration = Duration::from_millis(5);
const MAX_REDIAL_PAUSE: Duration = Duration::from_millis(100);
const MISCONFIGURED_PAUSE: Duration = Duration::from_secs(1);

/// The other nodes, and this one's place among them.
pub struct Peers {
    pub listener: Listener,
    /// Each voter and its `host:port`.
    pub voters: Vec<(NodeId, String)>,
    pub credentials: Arc<Credentials>,
    /// Takes the accepted links that are not for control.
    pub on_replication_link: Box<dyn Fn(Link)>,
}

impl Peers {
    pub(super) fn nodes(&self) -> Vec<NodeId> {
        self.voters.iter().map(|&(node, _)| node).collect()
    }
}

#[derive(Debug, thiserror::Error)]
enum LinkEnd {
    #[error(transparent)]
    Peer(#[from] PeerError),
    #[error("it sent a control message that cannot be read: {0}")]
    Unreadable(#[from] ArchiveError),
    #[error("it sent record batches on a control link")]
    Batches,
}

#[derive(Default)]
pub struct Outboxes(RefCell<BTreeMap<NodeId, Rc<Outbox>>>);

#[derive(Default)]
struct Outbox {
    frames: RefCell<Vec<OutFrame>>,
    bytes: Cell<usize>,
    filled: Signal,
}

impl Outboxes {
    pub fn send(&self, node: NodeId, message: &Message) {
        if let Some(outbox) = self.0.borrow().get(&node)
            && outbox.bytes.get() < MAX_QUEUED_BYTES
        {
            outbox.push(OutFrame::control(archive::encode(message).into()));
        }
    }
}

impl Outbox {
    fn push(&self, frame: OutFrame) {
        self.bytes.update(|bytes| bytes + frame.payload_bytes());
        self.frames.borrow_mut().push(frame);
        self.filled.notify();
    }

    fn take(&self) -> Option<Vec<OutFrame>> {
        self.bytes.set(0);
        Some(self.frames.take()).filter(|frames| !frames.is_empty())
    }
}

pub fn start(driver: &Rc<Driver>, peers: Peers) {
    let credentials = peers.credentials;
    let others = peers.voters.into_iter();
    for (node, address) in others.filter(|&(node, _)| node != credentials.node) {
        let outbox = Rc::new(Outbox::default());
        driver.outboxes.0.borrow_mut().insert(node, outbox.clone());
        let dialling = keep_dialled(driver.clone(), credentials.clone(), node, address, outbox);
        runtime::spawn_in(Priority::Urgent, dialling);
    }

    let driver = driver.clone();
    // Each accepted link holds a clone, which makes this their count.
    let accepted = Rc::new(());
    let on_link = move |link: Link| match link.purpose() {
        Purpose::Control if Rc::strong_count(&accepted) > MAX_ACCEPTED_LINKS => {}
        Purpose::Control => {
            let serving = serve(driver.clone(), link, accepted.clone());
            runtime::spawn_in(Priority::Urgent, serving);
        }
        Purpose::Replication { .. } => (peers.on_replication_link)(link),
    };
    let accepting = peer::serve(peers.listener, credentials, on_link);
    runtime::spawn_in(Priority::Urgent, accepting);
}

async fn keep_dialled(
    driver: Rc<Driver>,
    credentials: Arc<Credentials>,
    node: NodeId,
    address: String,
    outbox: Rc<Outbox>,
) {
    let mut pause = FIRST_REDIAL_PAUSE;
    let mut logged = None;
    loop {
        match peer::dial(&credentials, &address, node, Purpose::Control).await {
            Ok(link) => {
                let since = Instant::now();
                converse(&driver, &link, &outbox).await;
                if since.elapsed() > MAX_REDIAL_PAUSE {
                    (pause, logged) = (FIRST_REDIAL_PAUSE, None);
                }
            }
            Err(error) if error.is_refused() => {
                driver.drive(|member, now| member.handle_refused(node, now));
            }
            Err(error) => {
                if let PeerError::Handshake(Refusal::WrongCluster { .. }) = error {
                    driver.drive(|member, now| member.handle_foreign(node, now));
                }
                let cause = Some(error.to_string());
                // The first attempts may meet a process that is still dying.
                if cause != logged && (error.is_misconfiguration() || pause == MAX_REDIAL_PAUSE) {
                    tracing::warn!("cannot reach node {node} at {address:?}: {error}");
                    logged = cause;
                }
                if error.is_misconfiguration() {
                    runtime::sleep(MISCONFIGURED_PAUSE).await;
                }
            }
        }
        outbox.take();
        runtime::sleep(pause).await;
        pause = MAX_REDIAL_PAUSE.min(2 * pause);
    }
}

/// A node that is not among our voters is answered on its own link, so that it can say why it
/// cannot join.
async fn serve(driver: Rc<Driver>, link: Link, _counted: Rc<()>) {
    let (node, outbox) = (link.peer(), Rc::new(Outbox::default()));
    let outboxes = &driver.outboxes.0;
    let is_stranger = !outboxes.borrow().contains_key(&node);
    if is_stranger {
        outboxes.borrow_mut().insert(node, outbox.clone());
    }
    converse(&driver, &link, &outbox).await;
    if is_stranger {
        outboxes.borrow_mut().remove(&node);
    }
}

/// Returns when the link has ended.
async fn converse(driver: &Driver, link: &Link, outbox: &Outbox) {
    let talk = future::or(read(driver, link), write(link, outbox));
    let Err(end) = future::or(talk, watch(link, outbox)).await;
    link.shutdown();
    let node = link.peer();
    match end {
        LinkEnd::Peer(PeerError::Closed | PeerError::Io(_) | PeerError::TimedOut) => {
            tracing::debug!("a control link with node {node} has ended: {end}");
        }
        _ => tracing::warn!("closed a control link with node {node}: {end}"),
    }
}

async fn read(driver: &Driver, link: &Link) -> Result<Infallible, LinkEnd> {
    // Large messages are too rare to keep buffers for.
    let pool = BufferPool::new(0);
    loop {
        match link.receive(&pool).await? {
            InFrame::Control(payload) => {
                let message = archive::decode(&payload)?;
                driver.drive(|member, now| member.handle_message(link.peer(), message, now));
            }
            InFrame::Batches(_) => return Err(LinkEnd::Batches),
            InFrame::Ping => {}
        }
        runtime::yield_if_needed().await;
    }
}

async fn write(link: &Link, outbox: &Outbox) -> Result<Infallible, LinkEnd> {
    loop {
        link.send(outbox.filled.wait_for(|| outbox.take()).await)
            .await?;
    }
}

async fn watch(link: &Link, outbox: &Outbox) -> Result<Infallible, LinkEnd> {
    while link.last_heard().elapsed() < MAX_SILENCE {
        outbox.push(OutFrame::ping());
        runtime::sleep(PING_INTERVAL).await;
    }
    Err(PeerError::TimedOut.into())
}
