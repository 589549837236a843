//! The wiring of a node: shards, connections and one handler for each family of APIs.
//!
//! A connection stays on one shard and a partition on another, or the same. Shards share nothing
//! but messages and the immutable metadata image. Rules belong in the pure modules, not here.

mod access;
mod ailments;
pub mod balancer;
mod boot;
mod calls;
mod cleaning;
pub mod cluster;
mod connection;
mod coordinator;
mod departures;
mod drives;
mod handle;
pub mod handlers;
mod images;
mod listener;
mod memory;
pub mod metrics;
mod passwords;
pub mod quorum;
mod read_pace;
mod repair;
mod replica;
mod replicas;
mod replication;
mod routing;
mod scrub;
pub mod session;
mod shard;
mod start;
mod visits;
mod watch;

pub use access::Policy;
pub use handle::Handle;
pub use listener::ClientListener;
pub(crate) use listener::{Lobby, Ticket};
pub use passwords::{Credentials, LoginFailure};
pub use start::{FirstUser, Options, PeerOptions, Running, StartError, start};
pub use visits::VisitError;

/// The wall clock, as record timestamps count it.
fn now_ms() -> i64 {
    let since_epoch = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    since_epoch.as_millis() as i64
}
