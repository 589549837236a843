//! The node-to-node protocol: a handshake, then frames. docs/peer-protocol.md specifies it.
//!
//! A [`Link`] exists only once both ends have proved the secret, and until then every read has a
//! fixed size, or is part of a TLS handshake.

pub mod calls;
mod connect;
mod conversation;
mod credentials;
mod error;
mod frame;
mod handshake;
mod link;
pub mod replication;
mod serve;
#[cfg(test)]
mod tests;
mod tls;
pub mod visit;

pub use connect::{accept, dial};
pub use conversation::{Outbox, converse};
pub use credentials::{Credentials, Secret, SecretError, is_loopback};
pub use error::PeerError;
pub use frame::{FrameError, InFrame, MAX_FRAME_BYTES, OutFrame};
pub use handshake::{ANY_NODE, Purpose, Refusal, Versions};
pub use link::{DetachedLink, Link};
pub use serve::serve;
pub use tls::{PeerTls, PeerTlsMode};
