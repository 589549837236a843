//! A producer's or consumer's own connection to one broker, redialled with back-off.

use std::time::Instant;

use futures_util::future::BoxFuture;

use super::{Cluster, REFUSAL_GRACE};
use crate::client::backoff::Backoff;
use crate::client::connection::Connection;
use crate::client::{Error, Result};
use crate::protocol::NodeId;

#[derive(Default)]
pub struct Link {
    state: State,
    backoff: Backoff,
    /// Tells this connection from the link's earlier ones.
    serial: u64,
    last_error: Option<Error>,
    refused_since: Option<Instant>,
}

#[derive(Default)]
enum State {
    #[default]
    Idle,
    Resting {
        until: Instant,
    },
    Dialling {
        since: Instant,
    },
    Open(Connection),
}

impl Link {
    fn is_open(&self) -> bool {
        matches!(&self.state, State::Open(connection) if connection.is_open())
    }

    /// Whether it is open, and the broker is not throttling it.
    pub fn is_ready(&self, now: Instant) -> bool {
        self.is_open() && self.throttled_until(now).is_none()
    }

    pub fn throttled_until(&self, now: Instant) -> Option<Instant> {
        match &self.state {
            State::Open(connection) if connection.is_open() => connection.throttled_until(now),
            _ => None,
        }
    }

    /// Only after [`is_ready`](Self::is_ready). If it has failed since, so will its requests.
    pub fn connection(&mut self) -> &mut Connection {
        match &mut self.state {
            State::Open(connection) => connection,
            _ => unreachable!("the link was open a moment ago"),
        }
    }

    pub fn serial(&self) -> u64 {
        self.serial
    }

    /// Why the last attempt to connect failed, if it did.
    pub fn last_error(&self) -> Option<&Error> {
        self.last_error.as_ref()
    }

    /// When its back-off or its throttling ends.
    pub fn resting_until(&self, now: Instant) -> Option<Instant> {
        match self.state {
            State::Resting { until } => Some(until),
            _ => self.throttled_until(now),
        }
    }

    pub fn dialling_since(&self) -> Option<Instant> {
        match self.state {
            State::Dialling { since } => Some(since),
            _ => None,
        }
    }

    /// The attempt to run, if it is time for one. Its outcome goes to [`dialled`](Self::dialled).
    pub fn dial(
        &mut self,
        cluster: &Cluster,
        node: NodeId,
        now: Instant,
    ) -> Option<BoxFuture<'static, Result<Connection>>> {
        match &self.state {
            State::Dialling { .. } => return None,
            State::Resting { until } if now < *until => return None,
            State::Open(connection) if connection.is_open() => return None,
            _ => self.state = State::Dialling { since: now },
        }
        let (address, settings) = (cluster.view().address(node), cluster.settings.clone());
        Some(Box::pin(async {
            Connection::open(address?, settings).await
        }))
    }

    /// Returns the broker's refusal of this client, once that has lasted. No retry will mend it.
    pub fn dialled(&mut self, outcome: Result<Connection>, now: Instant) -> Option<Error> {
        let is_refused = outcome.as_ref().is_err_and(Error::is_shut_out);
        self.refused_since = is_refused.then(|| self.refused_since.unwrap_or(now));
        let has_lasted = (self.refused_since).is_some_and(|since| now >= since + REFUSAL_GRACE);
        match outcome {
            Ok(connection) => {
                self.state = State::Open(connection);
                self.serial += 1;
                self.backoff.reset();
                self.last_error = None;
            }
            Err(error) => {
                tracing::debug!(%error, "cannot reach a leader");
                let until = match has_lasted {
                    true => now + REFUSAL_GRACE,
                    false => now + self.backoff.next_with_jitter(),
                };
                self.state = State::Resting { until };
                self.last_error = Some(error);
            }
        }
        self.last_error.clone().filter(|_| has_lasted)
    }

    /// Fails whatever is outstanding with `cause`.
    pub fn hang_up(&mut self, cause: Error) {
        if let State::Open(connection) = &self.state {
            connection.close(cause);
            self.state = State::Idle;
        }
    }
}
