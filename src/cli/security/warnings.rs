//! What a node says at start about ports that are less safe than its operator may think.

use std::net::SocketAddr;

use tracing::warn;

use super::Security;
use crate::broker::session::ANONYMOUS;
use crate::cli::listeners::ListenerPlan;
use crate::metadata::BrokerSettings;
use crate::peer::{PeerTlsMode, is_loopback};
use crate::security::sasl::Mechanism;

impl Security {
    pub(in crate::cli) fn warn_of_listener(
        &self,
        plan: &ListenerPlan,
        bound: SocketAddr,
        settings: &BrokerSettings,
    ) {
        if is_loopback(bound.ip()) {
            return;
        }
        let policy = &self.policy;
        let protocol = plan.protocol;
        if !protocol.sasl && !self.asks_for_certificate(plan) {
            let is_unchecked =
                !policy.is_enforced || policy.superusers.iter().any(|name| name == ANONYMOUS);
            let reach = match is_unchecked {
                true => "can read, write and delete everything",
                false => "can do what the ACLs allow User:ANONYMOUS",
            };
            warn!(
                "listening on {bound} without authentication: anyone who can reach it {reach}; \
                 see --sasl and --tls-client-ca"
            );
        } else if !protocol.tls {
            let mut mechanisms = settings.sasl_mechanisms.split(',');
            let exposed = match mechanisms.any(|name| name.trim() == Mechanism::Plain.name()) {
                true => "records, and the passwords of clients that use PLAIN,",
                false => "records",
            };
            warn!(
                "listening on {bound} without TLS: {exposed} cross the network unencrypted; see \
                 --tls-cert"
            );
        }
    }

    /// Only where clients are guarded, which makes the peer port the easier way in.
    pub(in crate::cli) fn warn_of_peer_port(&self, bound: SocketAddr) {
        if is_loopback(bound.ip()) || !self.is_guarded() {
            return;
        }
        match self.peer_tls.as_ref().map(|tls| tls.mode()) {
            Some(PeerTlsMode::Require) => {}
            Some(_) => warn!("{bound} still takes nodes without TLS; end with --peer-tls require"),
            None => warn!(
                "records and users' credentials cross the network between nodes unencrypted; see \
                 --tls-peer-ca"
            ),
        }
    }

    pub(in crate::cli) fn warn_of_missing_superuser(&self) {
        if self.policy.is_enforced && self.policy.superusers.is_empty() {
            warn!("there is no --superuser, so clients can do only what existing ACLs allow");
        }
    }
}
