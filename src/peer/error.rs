//! Why a link could not be made, or has ended.

use std::io;

use super::frame::FrameError;
use super::handshake::Refusal;
use crate::security::tls;

/// After any of these the connection is of no more use.
#[derive(Debug, thiserror::Error)]
pub enum PeerError {
    #[error("cannot resolve its name: {0}")]
    Resolve(io::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it closed the connection")]
    Closed,
    #[error("it closed the connection in mid-handshake")]
    HandshakeAbandoned,
    #[error("it did not answer in time")]
    TimedOut,
    #[error("it is beyond loopback, and this node has no --cluster-secret-file")]
    NeedsSecret,
    #[error("it sent plain text, and this node has --peer-tls require")]
    NeedsTls,
    #[error("{}", tls::explain(.0))]
    Tls(io::Error),
    #[error(transparent)]
    Handshake(#[from] Refusal),
    #[error(transparent)]
    Frame(#[from] FrameError),
    #[error("an earlier transfer on this link did not finish")]
    Unfinished,
}

impl PeerError {
    /// The host is up and nothing listens on the port: the quickest sign that a node has died.
    pub fn is_refused(&self) -> bool {
        matches!(self, Self::Io(error) if error.kind() == io::ErrorKind::ConnectionRefused)
    }

    /// Dialling again will not help until an operator has changed something.
    pub fn is_misconfiguration(&self) -> bool {
        match self {
            Self::NeedsSecret | Self::NeedsTls | Self::Handshake(_) => true,
            // A node that dies in mid-handshake may be back at once.
            Self::Tls(error) => tls::is_refusal(error),
            _ => false,
        }
    }
}
