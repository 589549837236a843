//! The group coordinator: classic groups, KIP-848 groups and committed offsets. Pure: requests,
//! images and `now` go in, and writes and replies come out.
//!
//! A [`Coordinator`] serves one partition of `__consumer_offsets`, for one leader epoch. It keeps no
//! slice of a request, so no frame outlives its reply. docs/groups.md explains the rules.

mod classic;
mod consumer;
mod context;
mod coordinator;
mod embedded;
mod limits;
mod machine;
mod offsets;
mod one_group;
mod output;
mod producers;
mod progress;
mod replay;
mod request;
mod stored;
#[cfg(test)]
mod tests;
mod timers;

pub use coordinator::Coordinator;
pub use limits::MAX_ID_BYTES;
pub use progress::OffsetPage;
pub use request::{Caller, Request, Response};
pub use stored::BadEntry;
