//! Logging in with SCRAM (RFC 5802) or PLAIN (RFC 4616), from both ends.
//!
//! Names and passwords count as their UTF-8 bytes. Kafka does not apply SASLprep, so neither do we.

mod client;
mod keys;
#[cfg(feature = "broker")]
mod server;
mod syntax;
#[cfg(all(test, feature = "broker"))]
mod tests;
#[cfg(feature = "broker")]
mod users;

use std::fmt;

pub use self::client::{ClientLogin, LoginError};
pub use self::keys::{ITERATIONS, key_bytes, random_salt, salt_password, stored_keys};
#[cfg(feature = "broker")]
pub use self::server::{PlainClaim, Proven, Refusal, ScramChallenge};
#[cfg(feature = "broker")]
pub use self::users::{DecoyKey, Users, credential};
use crate::protocol::ScramMechanism;

/// A way to prove a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mechanism {
    /// SCRAM-SHA-256.
    ScramSha256,
    /// SCRAM-SHA-512.
    ScramSha512,
    /// PLAIN, which sends the password itself. Use it only over TLS.
    Plain,
}

impl Mechanism {
    /// Every value.
    pub const VALUES: &[Self] = &[Self::ScramSha256, Self::ScramSha512, Self::Plain];

    /// Its name in the Kafka protocol.
    pub const fn name(self) -> &'static str {
        match self {
            Self::ScramSha256 => "SCRAM-SHA-256",
            Self::ScramSha512 => "SCRAM-SHA-512",
            Self::Plain => "PLAIN",
        }
    }

    /// The value with exactly that name, if there is one.
    pub fn parse(name: &str) -> Option<Self> {
        Self::VALUES.iter().copied().find(|it| it.name() == name)
    }

    /// Its hash, unless it is PLAIN.
    pub const fn scram(self) -> Option<ScramMechanism> {
        match self {
            Self::ScramSha256 => Some(ScramMechanism::Sha256),
            Self::ScramSha512 => Some(ScramMechanism::Sha512),
            Self::Plain => None,
        }
    }
}

impl From<ScramMechanism> for Mechanism {
    fn from(mechanism: ScramMechanism) -> Self {
        match mechanism {
            ScramMechanism::Sha256 => Self::ScramSha256,
            ScramMechanism::Sha512 => Self::ScramSha512,
        }
    }
}

impl fmt::Display for Mechanism {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
