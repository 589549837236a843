//! Shares a node out by quotas.
