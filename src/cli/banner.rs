//! What `ringwake start` prints once it serves: where it is, and what to try next.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;

use super::address::Address;
use super::size::Size;
use crate::protocol::NodeId;
use crate::storage::Printable;

pub(super) struct Banner {
    pub(super) node: NodeId,
    /// How many nodes its cluster has, and where the others dial this one.
    pub(super) peers: Option<(usize, Address)>,
    pub(super) rack: Option<String>,
    pub(super) listening: SocketAddr,
    pub(super) advertised: Address,
    pub(super) http: SocketAddr,
    pub(super) data_directory: PathBuf,
    pub(super) shards: usize,
    pub(super) memory: Size,
}

impl fmt::Display for Banner {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            listening,
            advertised,
            http,
            shards,
            memory,
            ..
        } = self;
        let version = env!("CARGO_PKG_VERSION");
        let data_directory = Printable(&self.data_directory);
        let mut node = self.node.to_string();
        if let Some(rack) = &self.rack {
            node += &format!(" in rack {rack}");
        }
        if let Some((count, address)) = &self.peers {
            node += &format!(", one of {count}; the others dial {address}");
        }
        write!(
            formatter,
            "\
ringwake {version} is listening on {listening}

  advertised  {advertised}
  health      http://{http}/health
  data        {data_directory}
  node        {node}
  shards      {shards}
  memory      up to {memory}

Point any Kafka client at {advertised}, or try:

  echo hello | kcat -P -b {advertised} -t greetings
  kcat -C -b {advertised} -t greetings -e

Ctrl-C stops it.
"
        )
    }
}
