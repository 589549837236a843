//! The HTTP port: `GET /health`.
//!
//! It has a thread of its own, so it takes no time from shards and answers even when one is stuck.

mod health;
mod server;
#[cfg(test)]
mod tests;

pub use health::routes;
pub use server::Server;
