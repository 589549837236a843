//! The control links, which carry Raft and heartbeats and nothing else.
//!
//! A node sends to each contact on a link that it dials itself, and dials again as soon as that
//! ends: a refusal is the quickest sign of a death. Failing that it sends on a link that the other
//! has dialled, which is how a node that is new, or has a new address, gets to register it.
//! Messages for a node with no link are dropped, since the member repeats what matters.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::future;

use super::driver::Driver;
use crate::controller::{MAX_NODES, Message};
use crate::peer::{self, ANY_NODE, Credentials, Link, Outbox, PeerError, Purpose, Refusal};
use crate::protocol::NodeId;
use crate::runtime::net::Listener;
use crate::runtime::{self, Priority};
use crate::storage::archive;

/// Links that have gone silent linger beside their successors for a few seconds.
const MAX_ACCEPTED_LINKS: usize = 4 * MAX_NODES;
const FIRST_REDIAL_PAUSE: Duration = Duration::from_millis(5);
const MAX_REDIAL_PAUSE: Duration = Duration::from_millis(100);
const MISCONFIGURED_PAUSE: Duration = Duration::from_secs(1);

/// What the operator has said of the other nodes. Addresses are `host:port`.
pub struct Peers {
    pub listener: Listener,
    /// The nodes that found the cluster, if it is new.
    pub voters: Vec<(NodeId, String)>,
    /// Of any nodes of a cluster to join.
    pub seeds: Vec<String>,
    pub credentials: Arc<Credentials>,
    /// Takes the accepted links that are not for control.
    pub on_shard_link: Box<dyn Fn(Link)>,
}

/// The links that are up.
#[derive(Default)]
pub struct Outboxes {
    dialled: RefCell<BTreeMap<NodeId, Rc<Outbox>>>,
    /// The newest last.
    accepted: RefCell<Vec<(NodeId, Rc<Outbox>)>>,
    /// That of the message being handled.
    asker: RefCell<Option<Rc<Outbox>>>,
}

impl Outboxes {
    pub fn send(&self, node: NodeId, message: &Message) {
        let outbox = match message.is_for_asker() {
            true => self.asker.borrow().clone(),
            false => self.dialled.borrow().get(&node).cloned(),
        };
        if let Some(outbox) = outbox.or_else(|| self.accepted_from(node)) {
            outbox.send(archive::encode(message));
        }
    }

    fn accepted_from(&self, node: NodeId) -> Option<Rc<Outbox>> {
        let accepted = self.accepted.borrow();
        Some(accepted.iter().rfind(|it| it.0 == node)?.1.clone())
    }
}

pub fn start(driver: &Rc<Driver>, peers: Peers) {
    let credentials = peers.credentials;
    for (node, address) in peers.voters {
        let mut member = driver.member.borrow_mut();
        member.handle_address(node, address, Instant::now());
    }
    for seed in peers.seeds {
        runtime::spawn(identify(driver.clone(), credentials.clone(), seed));
    }
    let dialling = dial_contacts(driver.clone(), credentials.clone());
    runtime::spawn_in(Priority::Urgent, dialling);

    let driver = driver.clone();
    let on_link = move |link: Link| match link.purpose() {
        Purpose::Control => accept(&driver, link),
        Purpose::Replication { .. } | Purpose::Calls { .. } | Purpose::Visit => {
            (peers.on_shard_link)(link)
        }
    };
    let accepting = peer::serve(peers.listener, credentials, on_link);
    runtime::spawn_in(Priority::Urgent, accepting);
}

/// Tells the member which node is at `address`, unless it has found the cluster without.
async fn identify(driver: Rc<Driver>, credentials: Arc<Credentials>, address: String) {
    let mut logged = None;
    while !driver.member.borrow().is_registered() {
        match peer::dial(&credentials, &address, ANY_NODE, Purpose::Control).await {
            Ok(link) => {
                return driver
                    .drive(|member, now| member.handle_address(link.peer(), address, now));
            }
            // Every node may be given the same list.
            Err(PeerError::Handshake(Refusal::SameNode(_))) => return,
            Err(error) if error.is_misconfiguration() => {
                let cause = Some(error.to_string());
                if std::mem::replace(&mut logged, cause.clone()) != cause {
                    tracing::warn!("cannot join through {address:?}: {error}");
                }
                runtime::sleep(MISCONFIGURED_PAUSE).await;
            }
            Err(_) => runtime::sleep(MAX_REDIAL_PAUSE).await,
        }
    }
}

/// Keeps one [`Dialler`] for each contact that has an address.
async fn dial_contacts(driver: Rc<Driver>, credentials: Arc<Credentials>) {
    let mut diallers = BTreeMap::<NodeId, Rc<Dialler>>::new();
    loop {
        let revision = driver.member.borrow().contacts_revision();
        let mut contacts = driver.member.borrow().contacts().clone();
        contacts.retain(|_, addresses| !addresses.is_empty());
        diallers.retain(|node, dialler| {
            let addresses = contacts.remove(node).unwrap_or_default();
            let is_kept = !addresses.is_empty();
            dialler.addresses.replace(addresses);
            dialler.readdressed.notify();
            is_kept
        });
        for (node, addresses) in contacts {
            let dialler = Rc::new(Dialler {
                driver: driver.clone(),
                credentials: credentials.clone(),
                node,
                addresses: RefCell::new(addresses),
                readdressed: runtime::Signal::default(),
            });
            diallers.insert(node, dialler.clone());
            runtime::spawn_in(Priority::Urgent, dialler.run());
        }
        let has_changed = || driver.member.borrow().contacts_revision() != revision;
        driver.regrouped.wait_until(has_changed).await;
    }
}

struct Dialler {
    driver: Rc<Driver>,
    credentials: Arc<Credentials>,
    node: NodeId,
    /// They are tried in turn. With none left, the dialler ends.
    addresses: RefCell<Vec<String>>,
    readdressed: runtime::Signal,
}

impl Dialler {
    async fn run(self: Rc<Self>) {
        let mut pause = FIRST_REDIAL_PAUSE;
        let mut logged = BTreeMap::new();
        loop {
            let addresses = self.addresses.borrow().clone();
            if addresses.is_empty() {
                return;
            }
            logged.retain(|address, _| addresses.contains(address));
            let (mut refusals, mut is_misconfigured) = (0, true);
            for address in &addresses {
                let error = match self.use_address(address).await {
                    Ok(lasted) => {
                        if lasted > MAX_REDIAL_PAUSE {
                            pause = FIRST_REDIAL_PAUSE;
                            logged.clear();
                        }
                        is_misconfigured = false;
                        break;
                    }
                    Err(error) => error,
                };
                refusals += usize::from(error.is_refused());
                is_misconfigured &= error.is_misconfiguration();
                // The first attempts may meet a process that is still dying.
                let is_lasting = error.is_misconfiguration() || pause == MAX_REDIAL_PAUSE;
                if is_lasting && !error.is_refused() {
                    self.report(address, &error, &mut logged);
                }
            }
            // A node that has dialled us is running, if not where we look for it.
            if refusals == addresses.len() && self.outboxes().accepted_from(self.node).is_none() {
                (self.driver).drive(|member, now| member.handle_refused(self.node, now));
            }
            runtime::sleep(if is_misconfigured {
                MISCONFIGURED_PAUSE
            } else {
                pause
            })
            .await;
            pause = MAX_REDIAL_PAUSE.min(2 * pause);
        }
    }

    /// Returns how long the link lasted, once it has ended or the node has another address.
    async fn use_address(&self, address: &String) -> Result<Duration, PeerError> {
        let is_obsolete = || !self.addresses.borrow().contains(address);
        let link = peer::dial(&self.credentials, address, self.node, Purpose::Control).await?;
        let (since, outbox) = (Instant::now(), Rc::new(Outbox::default()));
        let dialled = &self.outboxes().dialled;
        if !is_obsolete() {
            dialled.borrow_mut().insert(self.node, outbox.clone());
            let obsolescence = self.readdressed.wait_until(is_obsolete);
            future::or(converse(&self.driver, &link, &outbox), obsolescence).await;
            (dialled.borrow_mut()).retain(|_, it| !Rc::ptr_eq(it, &outbox));
        }
        link.shutdown();
        Ok(since.elapsed())
    }

    fn report(&self, address: &str, error: &PeerError, logged: &mut BTreeMap<String, String>) {
        let (node, cause) = (self.node, error.to_string());
        if logged.insert(address.to_owned(), cause.clone()) != Some(cause) {
            tracing::warn!("cannot reach node {node} at {address:?}: {error}");
        }
        // Another cluster may have taken over an address that is out of date.
        let is_certain = self
            .addresses
            .borrow()
            .first()
            .is_some_and(|it| it == address);
        if is_certain && matches!(error, PeerError::Handshake(Refusal::WrongCluster { .. })) {
            (self.driver).drive(|member, now| member.handle_foreign(node, now));
        }
    }

    fn outboxes(&self) -> &Outboxes {
        &self.driver.outboxes
    }
}

fn accept(driver: &Rc<Driver>, link: Link) {
    let mut accepted = driver.outboxes.accepted.borrow_mut();
    if accepted.len() >= MAX_ACCEPTED_LINKS {
        return;
    }
    let (driver, outbox) = (driver.clone(), Rc::new(Outbox::default()));
    accepted.push((link.peer(), outbox.clone()));
    drop(accepted);
    runtime::spawn_in(Priority::Urgent, async move {
        converse(&driver, &link, &outbox).await;
        let mut accepted = driver.outboxes.accepted.borrow_mut();
        accepted.retain(|it| !Rc::ptr_eq(&it.1, &outbox));
    });
}

async fn converse(driver: &Driver, link: &Link, outbox: &Rc<Outbox>) {
    let hear = |payload: &[u8]| {
        let message = archive::decode(payload)?;
        driver.outboxes.asker.replace(Some(outbox.clone()));
        driver.drive(|member, now| member.handle_message(link.peer(), message, now));
        driver.outboxes.asker.take();
        Ok(())
    };
    peer::converse(link, outbox, hear).await;
}
