//! TLS for every port and for the client: certificates in, rustls configurations out.
//!
//! Whatever is wrong with one's own files is found when they are loaded, and whatever is wrong
//! with the other end's is put into words by [`explain`].

mod client;
mod error;
mod failure;
mod pem;
#[cfg(feature = "broker")]
mod server;
mod subject;
#[cfg(test)]
pub(crate) mod test_authority;
#[cfg(all(test, feature = "broker"))]
mod tests;

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

pub use client::{client_config, server_name};
pub use error::{Problem, TlsError};
pub use failure::{explain, is_refusal};
#[cfg(feature = "broker")]
pub use server::{ServerFiles, ServerTls};
pub use subject::subject;

/// Named at each use, since a program that embeds the client may have another as its default.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, which docs/runtime.md says"
)]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
