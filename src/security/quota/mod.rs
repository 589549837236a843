//! Holds clients to their quotas of bytes and of request time.
//!
//! The [`Rule`] that applies to a client names one of the [`Buckets`], which all shards share. A
//! connection's [`Account`] charges its requests to those buckets, and says how long to wait.

mod account;
mod bucket;
mod rule;
#[cfg(test)]
mod tests;

pub use account::{Account, MAX_HOLD, Overloaded, Traffic};
pub use bucket::Buckets;
pub use rule::{Client, Rule};
