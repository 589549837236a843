//! The control links, which carry Raft and heartbeats and nothing else.
//!
//! A node sends to each other voter on a link that it dials itself, and dials again as soon as that
//! ends: a refusal is the quickest sign of a death. Messages for a node that cannot be reached are
//! dropped, since the member repeats what matters.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::driver::Driver;
use crate::controller::Message;
use crate::peer::{self, Credentials, Link, Outbox, PeerError, Purpose, Refusal};
use crate::protocol::NodeId;
use crate::runtime::net::Listener;
use crate::runtime::{self, Priority};
use crate::storage::archive;

const MAX_ACCEPTED_LINKS: usize = 256;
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
    pub on_shard_link: Box<dyn Fn(Link)>,
}

impl Peers {
    pub(super) fn nodes(&self) -> Vec<NodeId> {
        self.voters.iter().map(|&(node, _)| node).collect()
    }
}

#[derive(Default)]
pub struct Outboxes(RefCell<BTreeMap<NodeId, Rc<Outbox>>>);

impl Outboxes {
    pub fn send(&self, node: NodeId, message: &Message) {
        if let Some(outbox) = self.0.borrow().get(&node) {
            outbox.send(archive::encode(message));
        }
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
        Purpose::Replication { .. } | Purpose::Calls { .. } => (peers.on_shard_link)(link),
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
        outbox.clear();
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

async fn converse(driver: &Driver, link: &Link, outbox: &Outbox) {
    let hear = |payload: &[u8]| {
        let message = archive::decode(payload)?;
        driver.drive(|member, now| member.handle_message(link.peer(), message, now));
        Ok(())
    };
    peer::converse(link, outbox, hear).await;
}
