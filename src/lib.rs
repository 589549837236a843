//! Ringwake is a Kafka-compatible event-streaming broker. This crate is the broker and its
//! [`client`], which works with any broker that speaks the Kafka protocol.
//!
//! With `default-features = false` the crate is the client alone and builds on any system.

pub mod client;
mod protocol;
mod security;

#[cfg(feature = "broker")]
mod broker;
#[cfg(feature = "broker")]
mod cli;
#[cfg(feature = "broker")]
mod controller;
#[cfg(feature = "broker")]
mod coordination;
#[cfg(feature = "broker")]
mod example_broker;
#[cfg(feature = "broker")]
mod group;
#[cfg(feature = "broker")]
mod host;
#[cfg(feature = "broker")]
mod http;
#[cfg(feature = "broker")]
mod metadata;
#[cfg(feature = "broker")]
mod partition;
#[cfg(feature = "broker")]
mod peer;
#[cfg(feature = "broker")]
mod runtime;
#[cfg(feature = "broker")]
mod storage;
#[cfg(feature = "broker")]
mod transaction;

// Compiles the code in the client's manual.
#[cfg(doctest)]
#[doc = include_str!("../docs/client.md")]
mod client_manual {}

/// What this project's own binaries, benchmarks and tests need. It may change in any release.
#[doc(hidden)]
pub mod internals {
    macro_rules! expose {
        ($($module:ident),*) => {
            $(pub mod $module {
                pub use crate::$module::*;
            })*
        };
    }

    #[cfg(feature = "broker")]
    pub use crate::example_broker::{with_broker, with_secure_broker};

    /// The client alone has no broker, so its examples are only compiled.
    #[cfg(not(feature = "broker"))]
    pub fn with_broker(_: impl AsyncFnOnce(&str) -> crate::client::Result<()>) {}

    #[cfg(not(feature = "broker"))]
    pub fn with_secure_broker(
        _: &str,
        _: (&str, &str),
        _: impl AsyncFnOnce(&str) -> crate::client::Result<()>,
    ) {
    }

    expose!(protocol, security);
    #[cfg(feature = "broker")]
    expose!(
        broker,
        cli,
        controller,
        coordination,
        group,
        metadata,
        partition,
        peer,
        runtime,
        storage,
        transaction
    );
}
