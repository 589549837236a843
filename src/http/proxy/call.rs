//! What every handler takes from a request's head.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use super::Proxy;
use super::body::Room;
use super::fault::Fault;
use crate::broker;
use crate::client::Client;
use crate::http::server::Remote;
use crate::http::{Caller, Node, Rejection};

/// All that ACLs and quotas know of a caller. Two requests with the same owner may do the same.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Owner {
    pub principal: Arc<str>,
    host: IpAddr,
}

pub struct Call {
    pub proxy: Arc<Proxy>,
    pub owner: Owner,
    pub client: Client,
    /// Checks no ACL.
    pub broker: broker::Handle,
    pub room: Room,
    pub scheme: &'static str,
}

impl FromRequestParts<Node> for Call {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, node: &Node) -> Result<Self, Rejection> {
        let caller = Caller::from_request_parts(parts, node).await?;
        let proxy: &Arc<Proxy> = parts.extensions.get().expect("the routes' layer adds it");
        let principal = caller.principal().into();
        let remote: &Remote = parts.extensions.get().expect("the server adds it");
        Ok(Self {
            proxy: proxy.clone(),
            room: Room::new(&proxy.memory, &principal),
            owner: Owner {
                principal,
                host: remote.address.ip().to_canonical(),
            },
            client: caller.client().clone(),
            broker: caller.broker().clone(),
            scheme: if remote.is_encrypted { "https" } else { "http" },
        })
    }
}

/// The variable parts of the path. It is [`Path`], with a refusal in JSON.
pub struct Segments<T>(pub T);

impl<T: DeserializeOwned + Send> FromRequestParts<Node> for Segments<T> {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, node: &Node) -> Result<Self, Fault> {
        match Path::from_request_parts(parts, node).await {
            Ok(Path(segments)) => Ok(Self(segments)),
            Err(refusal) => Err(Fault::plain(StatusCode::NOT_FOUND, refusal.body_text())),
        }
    }
}
