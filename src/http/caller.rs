//! Who a request comes from, and a client that acts for them.

use std::net::Ipv4Addr;

use axum::extract::{FromRequestParts, OptionalFromRequestParts};
use axum::http::StatusCode;
use axum::http::request::Parts;

use super::{Node, Rejection};
use crate::broker;
use crate::broker::session::ANONYMOUS;
use crate::client::Client;

/// As `Option<Caller>` it is `None` where a login is needed and the request has none.
#[derive(Clone)]
pub struct Caller {
    broker: broker::Handle,
    client: Client,
}

impl Caller {
    /// Such as `User:alice`.
    pub fn principal(&self) -> &str {
        ANONYMOUS
    }

    /// Whatever it does is held against the caller's ACLs and quotas.
    pub fn client(&self) -> &Client {
        &self.client
    }

    pub async fn may_describe_cluster(&self) -> bool {
        let host = Ipv4Addr::LOCALHOST.into();
        (self.broker.may_describe_cluster(ANONYMOUS.into(), host)).await
    }
}

impl FromRequestParts<Node> for Caller {
    type Rejection = Rejection;

    async fn from_request_parts(_: &mut Parts, node: &Node) -> Result<Self, Rejection> {
        let unavailable = |why: String| Rejection::new(StatusCode::SERVICE_UNAVAILABLE, why);
        let broker =
            (node.broker()).map_err(|phase| unavailable(format!("the node is {phase}")))?;
        let connect = async || Client::connect(&broker.address().await.unwrap_or_default()).await;
        let client = node.client.get_or_try_init(connect).await.cloned();
        let client = client.map_err(|error| unavailable(error.to_string()))?;
        Ok(Self { broker, client })
    }
}

impl OptionalFromRequestParts<Node> for Caller {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, node: &Node) -> Result<Option<Self>, Rejection> {
        let caller = <Self as FromRequestParts<Node>>::from_request_parts(parts, node);
        caller.await.map(Some)
    }
}
