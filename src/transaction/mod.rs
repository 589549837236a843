//! The transaction coordinator. Pure: requests, images and `now` go in, and writes, replies and
//! markers come out.
//!
//! A [`Coordinator`] serves one partition of `__transaction_state`, for one leader epoch. It keeps no
//! slice of a request. docs/transactions.md explains the rules.

mod answer;
mod coordinator;
mod limits;
mod producer;
mod request;
mod stored;
#[cfg(test)]
mod tests;
mod view;
mod waiting;

pub use coordinator::Coordinator;
pub use limits::MAX_ID_BYTES;
pub use request::{Enquiry, Marking, Request, Response};
