//! Tests of whole processes. They build as one binary and share one harness.

#![cfg(feature = "broker")]

pub mod certificates;
mod client;
mod cluster;
pub mod commands;
pub mod harness;
mod host;
mod http_port;
mod log_tools;
mod metrics;
mod proxy;
mod requests;
mod start;
