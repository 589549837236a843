//! The broker layer.

pub mod cluster;
pub mod handlers;
pub mod quorum;
