//! Finds out who a new connection's client is, by its certificate or its login.
//!
//! Until then the connection has a deadline and one small buffer, and uses nothing of the memory
//! that requests and replies share.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::activity::Activity;
use super::login::Dialogue;
use super::reader::Reader;
use super::{Hangup, Luggage};
use crate::broker::session::{ANONYMOUS, Session};
use crate::broker::shard::Shard;
use crate::runtime;
use crate::runtime::net::Stream;
use crate::security::tls::{self, ServerTls};

/// For the TLS handshake and the login together.
pub const AUTHENTICATION_TIME: Duration = Duration::from_secs(10);

/// What a listener asks of its clients.
#[derive(Clone)]
pub struct Entrance {
    pub listener: Arc<str>,
    pub tls: Option<ServerTls>,
    pub requires_sasl: bool,
}

impl Entrance {
    /// Logs why, if the client is not let in.
    pub async fn let_in(self, shard: &Shard, stream: &Stream) -> Option<Luggage> {
        let deadline = Instant::now() + AUTHENTICATION_TIME;
        let entered = runtime::timeout_at(deadline, self.authenticate(shard, stream)).await;
        let entered = entered.unwrap_or(Err(Hangup::SlowToAuthenticate));
        entered
            .inspect_err(|hangup| hangup.report(shard, stream))
            .ok()
    }

    async fn authenticate(self, shard: &Shard, stream: &Stream) -> Result<Luggage, Hangup> {
        if let Some(tls) = &self.tls {
            let shaken = stream.accept_tls(tls.config()).await;
            shaken.map_err(failed_handshake)?;
        }
        let session = |user: Option<String>| {
            let principal = user.map_or(ANONYMOUS.into(), |user| format!("User:{user}").into());
            Session::new(self.listener, stream.peer_addr().ip(), principal)
        };
        if !self.requires_sasl {
            let subject = stream.peer_subject();
            return Ok(Luggage::new(session(subject), None, Vec::new()));
        }
        let activity = Activity::default();
        let mut reader = Reader::new(stream, shard, &activity, Vec::new());
        let (user, login) = Dialogue::new(shard, stream, &mut reader).log_in().await?;
        let session = session(Some(user));
        Ok(Luggage::new(session, Some(login), reader.into_unread()))
    }
}

/// A client that only leaves, as a health check does, is not worth a line in the log.
fn failed_handshake(error: io::Error) -> Hangup {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    match error.kind() {
        BrokenPipe | ConnectionReset | UnexpectedEof => Hangup::Gone(error),
        _ => Hangup::Tls(tls::explain(&error)),
    }
}
