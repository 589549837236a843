//! Client connections for callers of the HTTP port, to this node or through it to another.
//!
//! A visit needs no listener, certificate or password of its own, and is otherwise a connection
//! like any other: ACLs, quotas and connection limits see the caller's principal and address.

use std::io;
use std::net::SocketAddr;
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::sync::Arc;

use super::connection::Luggage;
use super::handle::Handle;
use super::listener::{self, Seat};
use super::session::Session;
use super::shard::Shard;
use crate::metadata::{DEFAULT_LISTENER, NodeStatus};
use crate::peer::visit::{self, Denial, Proof, Visitor};
use crate::peer::{self, Link, PeerError, Purpose};
use crate::protocol::NodeId;
use crate::runtime::net::Accepted;
use crate::runtime::{self, ShardId};

#[derive(Debug, thiserror::Error)]
pub enum VisitError {
    #[error(transparent)]
    Denied(#[from] Denial),
    #[error("no node with a peer port advertises that address")]
    NoSuchNode,
    #[error("its peer port failed: {0}")]
    Peer(#[from] PeerError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl VisitError {
    /// Whether the node objects to who the visitor is.
    pub fn is_personal(&self) -> bool {
        matches!(self, Self::Denied(Denial::Anonymous | Denial::UnknownUser))
    }
}

impl Handle {
    /// A non-blocking socket to the node that advertises this address on its default listener.
    pub async fn visit(
        &self,
        visitor: Visitor,
        host: Arc<str>,
        port: u16,
    ) -> Result<UnixStream, VisitError> {
        let is_here = self.advertised() == (&*host, port);
        let open = async move |shard: Rc<Shard>| match is_here {
            true => visit_here(&shard, visitor),
            false => visit_elsewhere(&shard, visitor, (&host, port)).await,
        };
        let opened = self.mailboxes.ask(ShardId(0), open).await;
        opened.ok_or(Denial::Closed)?
    }
}

pub(super) fn session_of(visitor: &Visitor) -> Session {
    let principal = visitor.principal.as_str().into();
    Session::new(DEFAULT_LISTENER.into(), visitor.host, principal)
}

/// A visitor's requests come over many connections, so it has no port.
fn address_of(visitor: &Visitor) -> SocketAddr {
    (visitor.host, 0).into()
}

fn visit_here(shard: &Rc<Shard>, visitor: Visitor) -> Result<UnixStream, VisitError> {
    let (mut seat, owner) = admit(shard, &visitor)?;
    let (near, far) = Accepted::pair(address_of(&visitor))?;
    seat.hold_extra_files(1);
    serve(shard, owner, near, &visitor, seat);
    Ok(far)
}

async fn visit_elsewhere(
    shard: &Rc<Shard>,
    visitor: Visitor,
    advertised: (&str, u16),
) -> Result<UnixStream, VisitError> {
    let found = find_node(shard, advertised).zip(shard.peers.as_ref());
    let ((node, address), credentials) = found.ok_or(VisitError::NoSuchNode)?;
    let (mut seat, owner) = admit(shard, &visitor)?;
    let (near, far) = Accepted::pair(address_of(&visitor))?;
    seat.hold_extra_files(2);
    let link = peer::dial(credentials, &address, node, Purpose::Visit).await?;
    let onward = visit::announce(link, &visitor).await??.detach();
    shard.on(owner, move |_| {
        runtime::spawn(async move {
            visit::relay(near.attach(), onward.attach()).await;
            drop(seat);
        });
    });
    Ok(far)
}

/// Its id and its peer address. A node that is down may have left its address to another.
fn find_node(shard: &Shard, advertised: (&str, u16)) -> Option<(NodeId, String)> {
    let image = shard.cluster.image();
    let nodes = (image.nodes()).filter(|node| (&*node.host, node.port) == advertised);
    let node = nodes.min_by_key(|node| node.status == NodeStatus::Fenced)?;
    Some((node.id, node.peer_address.clone()?))
}

/// Serves a link that another node has dialled for one of its callers.
pub(super) fn accept(shard: &Rc<Shard>, link: Link) {
    let shard = shard.clone();
    runtime::spawn(async move {
        let node = link.peer();
        if let Err(error) = receive(&shard, link).await {
            tracing::debug!("a visit from node {node} has failed: {error}");
        }
    });
}

async fn receive(shard: &Rc<Shard>, link: Link) -> Result<(), VisitError> {
    let visitor = visit::hear(&link).await?;
    let admitted = admit(shard, &visitor);
    let verdict = admitted.as_ref().map(drop).map_err(Denial::clone);
    let connection = visit::answer(link, verdict).await?.detach();
    let (seat, owner) = admitted?;
    let connection = connection.on_behalf_of(address_of(&visitor));
    serve(shard, owner, connection, &visitor, seat);
    Ok(())
}

/// Gives a seat, and the shard that is to serve it.
fn admit(shard: &Shard, visitor: &Visitor) -> Result<(Seat, ShardId), Denial> {
    let usher = shard.connections.usher().ok_or(Denial::Closed)?;
    let cluster = &shard.cluster;
    let is_known = || (cluster.access().users).contains_key(session_of(visitor).user());
    let seated = match visitor.proof {
        Proof::None if cluster.policy().is_enforced => Err(Denial::Anonymous),
        Proof::Password if !is_known() => Err(Denial::UnknownUser),
        _ => (usher.seat(shard, visitor.host, false)).map_err(|it| Denial::Full(it.to_string())),
    };
    let (seat, _) = seated.inspect_err(|denial| {
        shard.complain(format_args!(
            "this node refused a connection for the HTTP caller at {}: {denial}",
            visitor.host
        ));
    })?;
    Ok((seat, usher.next_shard(shard)))
}

fn serve(shard: &Rc<Shard>, owner: ShardId, connection: Accepted, visitor: &Visitor, seat: Seat) {
    let luggage = Luggage::vouched_for(session_of(visitor), visitor.proof == Proof::Password);
    shard.on(owner, |shard| {
        let stream = connection.attach();
        runtime::spawn(listener::serve(shard.clone(), stream, luggage, seat));
    });
}
