//! Why the broker ends a connection.

use std::io;

use super::entrance::AUTHENTICATION_TIME;
use super::reader;
use crate::broker::shard::Shard;
use crate::protocol::{ApiKey, DecodeError, ErrorCode};
use crate::runtime::net::Stream;
use crate::security::quota::Overloaded;
use crate::security::sasl::{Mechanism, Refusal};

#[derive(Debug, thiserror::Error)]
pub enum Hangup {
    #[error("the client has gone: {0}")]
    Gone(#[from] io::Error),
    #[error("its request is malformed: {0}")]
    Malformed(#[from] DecodeError),
    #[error("it announced a request of {0} bytes, and the limit is {1}{hint}", hint = reader::hint(*.0))]
    BadLength(i32, usize),
    #[error("it stalled halfway through a {0} while memory was short")]
    Stalled(&'static str),
    /// The only way to make it refresh its metadata.
    #[error("its Produce request with acks=0 failed: {}", .0.name())]
    Unacknowledged(ErrorCode),
    /// Were only that request refused, the batches pipelined behind it could overtake its retry.
    #[error("its transaction's coordinator cannot be reached")]
    Uncleared,
    #[error("{0}")]
    OverQuota(Overloaded),
    #[error("its TLS handshake failed: {0}")]
    Tls(String),
    #[error("it did not authenticate within {AUTHENTICATION_TIME:?}")]
    SlowToAuthenticate,
    #[error("it sent {0:?} where a step of a SASL login was due; this listener requires a login")]
    NotLoggedIn(ApiKey),
    #[error("it announced a request of {0} bytes, and the limit is {1} until it has logged in{hint}", hint = reader::hint(*.0))]
    BadLoginLength(i32, usize),
    #[error("it asked for the SASL mechanism {0}, and sasl.enabled.mechanisms is {1}")]
    Mechanism(String, String),
    #[error("its {0} login failed: {1}")]
    Refused(Mechanism, Refusal),
    #[error("{0} PLAIN logins are waiting to be checked; SCRAM costs the broker far less")]
    TooManyLogins(usize),
    #[error("the login of user {0:?} was not repeated within connections.max.reauth.ms")]
    Expired(String),
    #[error("its user {0:?} has been deleted")]
    UserDeleted(String),
}

impl Hangup {
    pub fn report(&self, shard: &Shard, stream: &Stream) {
        if matches!(self, Self::Refused(..)) {
            shard.metrics.count_refused_login();
        }
        if !matches!(self, Self::Gone(_)) {
            shard.complain(format_args!(
                "closed the connection of {}: {self}",
                stream.peer_addr()
            ));
        }
    }
}
