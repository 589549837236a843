//! Who is at the other end of a connection.

use std::net::IpAddr;
use std::sync::Arc;

use super::access::Verdicts;

pub const ANONYMOUS: &str = "User:ANONYMOUS";

/// It goes with its connection from shard to shard.
pub struct Session {
    /// The name of the listener that accepted it.
    pub listener: Arc<str>,
    /// An IPv4 address is never in IPv6 form.
    pub host: IpAddr,
    /// Such as `User:alice`.
    pub principal: Arc<str>,
    pub(super) verdicts: Verdicts,
}

impl Session {
    pub fn new(listener: Arc<str>, host: IpAddr, principal: Arc<str>) -> Self {
        Self {
            listener,
            host: host.to_canonical(),
            principal,
            verdicts: Verdicts::default(),
        }
    }

    /// The principal without its type, as quotas name it.
    pub fn user(&self) -> &str {
        self.principal
            .strip_prefix("User:")
            .unwrap_or(&self.principal)
    }
}
