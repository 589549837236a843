//! Who a request comes from, and a client that acts for them.
//!
//! The client's connections are the broker's [visits](broker::Handle::visit). So no route checks an
//! ACL or a quota itself: each node does, as it would for a Kafka client at the caller's address.

mod basic;
mod terms;

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::extract::{FromRequestParts, OptionalFromRequestParts};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use tokio::net::UnixStream;

use self::basic::Passwords;
use self::terms::Identity;
pub use self::terms::Terms;
use super::recent::Recent;
use super::server::Remote;
use super::{Node, Rejection, lock};
use crate::broker::session::ANONYMOUS;
use crate::broker::{self, VisitError};
use crate::client::{Client, Dialer};
use crate::peer::visit::{Proof, Visitor};

/// What quotas and the members of groups know the port's clients by.
const CLIENT_ID: &str = "ringwake-http";
/// Each keeps a few connections open. One that is forgotten is made again when its caller returns.
const MAX_REMEMBERED_CLIENTS: usize = 256;

/// As `Option<Caller>` it is `None` for a request that has no password and does not meet the terms.
#[derive(Clone)]
pub struct Caller {
    visitor: Visitor,
    broker: broker::Handle,
    client: Client,
}

impl Caller {
    /// Such as `User:alice`.
    pub fn principal(&self) -> &str {
        &self.visitor.principal
    }

    /// Whatever it does is held against the caller's ACLs and quotas.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// It checks no ACL, so nothing that it says may be shown to the caller.
    pub fn broker(&self) -> &broker::Handle {
        &self.broker
    }

    pub async fn may_describe_cluster(&self) -> bool {
        self.broker.may_describe_cluster(self.visitor.clone()).await
    }
}

/// What the port asks of callers, and remembers of them.
pub(super) struct Callers {
    terms: Terms,
    passwords: Passwords,
    clients: Mutex<Recent<Visitor, Client>>,
}

impl Callers {
    pub fn new(terms: Terms) -> Self {
        Self {
            terms,
            passwords: Passwords::new(),
            clients: Mutex::new(Recent::new(MAX_REMEMBERED_CLIENTS)),
        }
    }

    async fn identify(&self, parts: &Parts, broker: &broker::Handle) -> Result<Visitor, Rejection> {
        let (remote, header) = (remote_of(parts), parts.headers.get(AUTHORIZATION));
        let (principal, proof) = match self.terms.judge(remote, header.is_some())? {
            Identity::Anonymous => (ANONYMOUS.to_owned(), Proof::None),
            Identity::Subject(subject) => (format!("User:{subject}"), Proof::Certificate),
            Identity::User => {
                let header = header.expect("only a password makes a user");
                let user = self.passwords.check(broker, header, remote.address).await?;
                (format!("User:{user}"), Proof::Password)
            }
        };
        Ok(Visitor {
            principal,
            host: remote.address.ip().to_canonical(),
            proof,
        })
    }

    fn client_of(&self, visitor: &Visitor, broker: &broker::Handle) -> Client {
        let (mut clients, now) = (lock(&self.clients), Instant::now());
        clients.get(visitor, now).unwrap_or_else(|| {
            let (own_broker, own_visitor) = (broker.clone(), visitor.clone());
            let dialer = Dialer::new(move |host, port| {
                dial(own_broker.clone(), own_visitor.clone(), host, port)
            });
            let client = Client::within_broker(CLIENT_ID, broker.advertised(), dialer);
            clients.insert(visitor.clone(), client.clone(), now);
            client
        })
    }
}

async fn dial(
    broker: broker::Handle,
    visitor: Visitor,
    host: Arc<str>,
    port: u16,
) -> io::Result<UnixStream> {
    let explain = |error: VisitError| match error.is_personal() {
        true => io::Error::new(io::ErrorKind::PermissionDenied, error),
        false => io::Error::other(error),
    };
    UnixStream::from_std(broker.visit(visitor, host, port).await.map_err(explain)?)
}

fn remote_of(parts: &Parts) -> &Remote {
    (parts.extensions.get()).expect("the server adds it to each request")
}

impl FromRequestParts<Node> for Caller {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, node: &Node) -> Result<Self, Rejection> {
        let broker = node.broker().map_err(|phase| {
            let message = format!("the node is {phase}");
            Rejection::new(StatusCode::SERVICE_UNAVAILABLE, message)
        })?;
        let visitor = node.callers.identify(parts, &broker).await?;
        let client = node.callers.client_of(&visitor, &broker);
        Ok(Self {
            visitor,
            broker,
            client,
        })
    }
}

impl OptionalFromRequestParts<Node> for Caller {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, node: &Node) -> Result<Option<Self>, Rejection> {
        let is_stranger = node.callers.terms.judge(remote_of(parts), false).is_err();
        if is_stranger && !parts.headers.contains_key(AUTHORIZATION) {
            return Ok(None);
        }
        let caller = <Self as FromRequestParts<Node>>::from_request_parts(parts, node);
        caller.await.map(Some)
    }
}
