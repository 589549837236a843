//! TLS between nodes. It is always mutual, and one authority vouches for both ends.

use std::path::PathBuf;

use super::error::PeerError;
use crate::runtime::net::Stream;
use crate::security::tls::{ServerFiles, ServerTls, TlsError, server_name};

/// The first byte of a TLS handshake. No greeting starts with it, or with the next.
pub(super) const HANDSHAKE_RECORD: u8 = 0x16;
/// The first byte of what a TLS server answers to plain text.
pub(super) const ALERT_RECORD: u8 = 0x15;

/// Each mode talks to its neighbours, and the first to a node without TLS. So a running cluster
/// gets to the last in three rolling restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum PeerTlsMode {
    /// Dial in plain text, and accept both plain text and TLS
    Accept,
    /// Dial with TLS, and accept both
    Prefer,
    /// Dial with TLS, and accept nothing else
    Require,
}

/// Clones share one certificate, so a reload through any reaches them all.
#[derive(Clone, Debug)]
pub struct PeerTls {
    mode: PeerTlsMode,
    own: ServerTls,
}

impl PeerTls {
    /// The certificate serves both to accept and to dial. Other nodes' must come from `authority`.
    pub fn load(
        mode: PeerTlsMode,
        certificate: PathBuf,
        key: PathBuf,
        authority: PathBuf,
    ) -> Result<Self, TlsError> {
        let own = ServerTls::load(ServerFiles {
            certificate,
            key,
            client_ca: Some(authority),
        })?;
        Ok(Self { mode, own })
    }

    pub fn mode(&self) -> PeerTlsMode {
        self.mode
    }

    /// As [`ServerTls::reload`]. Links that are open stay so.
    pub fn reload(&self) -> Result<bool, TlsError> {
        self.own.reload()
    }

    /// Starts TLS, if the mode says so, with the node at `address`, which is `host:port`.
    pub(super) async fn dial(&self, stream: &Stream, address: &str) -> Result<(), PeerError> {
        if self.mode == PeerTlsMode::Accept {
            return Ok(());
        }
        let name = server_name(address.rsplit_once(':').map_or(address, |(host, _)| host))?;
        let config = self.own.dialling_config().expect("it has an authority");
        let started = stream.connect_tls(config, name).await;
        started.map_err(PeerError::Tls)
    }

    /// Starts TLS if the dialler does, and refuses a dialler that must and does not.
    pub(super) async fn accept(&self, stream: &Stream) -> Result<(), PeerError> {
        let is_tls = stream.peek().await?.ok_or(PeerError::Closed)? == HANDSHAKE_RECORD;
        if !is_tls && self.mode != PeerTlsMode::Require {
            return Ok(());
        }
        // Plain text gets an alert, from which the dialler can tell what it lacks.
        match stream.accept_tls(self.own.config()).await {
            Ok(()) => Ok(()),
            Err(error) if is_tls => Err(PeerError::Tls(error)),
            Err(_) => Err(PeerError::NeedsTls),
        }
    }
}
