//! Tests of whole processes. They build as one binary and share one harness.

#![cfg(feature = "broker")]

mod client;
mod cluster;
pub mod harness;
mod requests;
mod start;
