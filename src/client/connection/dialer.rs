//! How a client inside a broker gets its sockets: from that broker, in place of the network.

use std::sync::Arc;
use std::{fmt, io};

use futures_util::future::BoxFuture;
use tokio::net::UnixStream;

use super::Shared;
use crate::client::{ErrorKind, Result};

type Dial = dyn Fn(Arc<str>, u16) -> BoxFuture<'static, io::Result<UnixStream>> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Dialer(Arc<Dial>);

impl Dialer {
    /// `dial` gets a broker's advertised host and port, and gives a socket that needs no login. It
    /// fails with `PermissionDenied` if trying again will not help.
    pub fn new<F>(dial: impl Fn(Arc<str>, u16) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<UnixStream>> + Send + 'static,
    {
        Self(Arc::new(move |host, port| Box::pin(dial(host, port))))
    }

    pub(super) async fn dial(&self, shared: &Shared) -> Result<UnixStream> {
        let dialled = self.0(shared.address.host.clone(), shared.address.port).await;
        dialled.map_err(|error| {
            let kind = match error.kind() {
                io::ErrorKind::PermissionDenied => ErrorKind::Authentication,
                _ => ErrorKind::Connection,
            };
            shared.cannot_connect(kind, error)
        })
    }
}

impl fmt::Debug for Dialer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Dialer")
    }
}
