//! Who this node is, and the secret by which it proves that it belongs to the cluster.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::net::IpAddr;
use std::path::Path;
use std::sync::OnceLock;

use super::tls::PeerTls;
use crate::protocol::NodeId;

/// Whoever records one handshake can test guesses at leisure, so a short secret is none.
const MIN_SECRET_BYTES: usize = 16;
const MAX_SECRET_FILE_BYTES: usize = 4096;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// What every node of a cluster knows. It is never shown or sent.
#[derive(Clone)]
pub struct Secret(Box<[u8]>);

#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is empty")]
    Empty,
    #[error("a secret must have at least {MIN_SECRET_BYTES} bytes")]
    TooShort,
    #[error("it has more than {MAX_SECRET_FILE_BYTES} bytes")]
    TooLong,
}

impl Secret {
    pub fn read(path: impl AsRef<Path>) -> Result<Self, SecretError> {
        let mut contents = Vec::new();
        File::open(path)?
            .take(MAX_SECRET_FILE_BYTES as u64 + 1)
            .read_to_end(&mut contents)?;
        Self::parse(&contents)
    }

    /// Leaves out what editors add unasked, so that copies of one secret agree.
    pub fn parse(contents: &[u8]) -> Result<Self, SecretError> {
        let unmarked = contents.strip_prefix(BYTE_ORDER_MARK).unwrap_or(contents);
        match unmarked.trim_ascii() {
            _ if contents.len() > MAX_SECRET_FILE_BYTES => Err(SecretError::TooLong),
            [] => Err(SecretError::Empty),
            secret if secret.len() < MIN_SECRET_BYTES => Err(SecretError::TooShort),
            secret => Ok(Self(secret.into())),
        }
    }

    pub(crate) fn key(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Secret(..)")
    }
}

/// What a node presents in each handshake. All its shards share one.
#[derive(Debug)]
pub struct Credentials {
    pub node: NodeId,
    pub secret: Option<Secret>,
    pub(super) tls: Option<PeerTls>,
    cluster_id: OnceLock<String>,
}

impl Credentials {
    /// Of a node that has yet to learn its cluster, and so may talk to any.
    pub fn new(node: NodeId, secret: Option<Secret>) -> Self {
        Self {
            node,
            secret,
            tls: None,
            cluster_id: OnceLock::new(),
        }
    }

    pub fn with_tls(self, tls: Option<PeerTls>) -> Self {
        Self { tls, ..self }
    }

    pub fn cluster_id(&self) -> Option<&str> {
        self.cluster_id.get().map(String::as_str)
    }

    /// From now on nodes of other clusters are refused. Only the first call counts.
    pub fn set_cluster_id(&self, id: &str) {
        self.cluster_id.get_or_init(|| id.to_owned());
    }

    /// Without a secret a node talks only to its own host.
    pub(super) fn may_talk_to(&self, address: IpAddr) -> bool {
        self.secret.is_some() || is_loopback(address)
    }
}

/// Also for an IPv4 address in IPv6 form.
pub fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "correct horse battery";

    #[test]
    fn what_editors_add_is_no_part_of_the_secret() {
        for (before, after) in [
            ("", ""),
            ("", "\n"),
            ("", "\r\n"),
            ("\u{feff}", " \r\n\r\n"),
        ] {
            let secret = Secret::parse(format!("{before}{SECRET}{after}").as_bytes()).unwrap();
            assert_eq!(secret.key(), SECRET.as_bytes());
        }
    }

    #[test]
    fn an_empty_short_or_huge_secret_is_refused() {
        let refusal = |contents: &[u8]| Secret::parse(contents).unwrap_err();
        assert!(matches!(refusal(b""), SecretError::Empty));
        assert!(matches!(refusal(b"\xef\xbb\xbf\r\n"), SecretError::Empty));
        assert!(matches!(
            refusal(b"fifteen letters\n"),
            SecretError::TooShort
        ));
        assert!(matches!(refusal(&[b'x'; 4097]), SecretError::TooLong));
    }

    #[test]
    fn debug_output_does_not_show_the_secret() {
        let secret = Secret::parse(SECRET.as_bytes()).unwrap();
        assert_eq!(format!("{secret:?}"), "Secret(..)");
    }

    #[test]
    fn only_a_node_with_a_secret_talks_beyond_loopback() {
        let open = Credentials::new(NodeId(1), None);
        let guarded = Credentials::new(NodeId(1), Secret::parse(SECRET.as_bytes()).ok());
        for (address, is_local) in [
            ("127.0.0.2", true),
            ("::1", true),
            ("::ffff:127.0.0.1", true),
            ("192.0.2.7", false),
            ("0.0.0.0", false),
        ] {
            assert_eq!(open.may_talk_to(address.parse().unwrap()), is_local);
            assert!(guarded.may_talk_to(address.parse().unwrap()));
        }
    }
}
