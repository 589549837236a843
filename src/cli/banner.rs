//! What `ringwake start` prints once it serves: where it is, and what to try next.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;

use super::address::Address;
use super::listeners::{ListenerPlan, Protocol};
use super::security::Security;
use super::size::Size;
use crate::protocol::NodeId;
use crate::storage::Printable;

pub(super) struct Banner {
    pub(super) node: NodeId,
    /// Of its cluster.
    pub(super) node_count: usize,
    /// Where other nodes dial this one.
    pub(super) peer_address: Option<String>,
    pub(super) rack: Option<String>,
    /// The default one first.
    pub(super) listeners: Vec<ShownListener>,
    /// Of the HTTP port, with no path.
    pub(super) url: String,
    pub(super) data_directories: Vec<PathBuf>,
    pub(super) shards: usize,
    pub(super) memory: Size,
}

pub(super) struct ShownListener {
    pub(super) name: String,
    pub(super) listening: SocketAddr,
    pub(super) advertised: Address,
    pub(super) entry: Entry,
}

/// What a listener asks of its clients.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    protocol: Protocol,
    needs_certificate: bool,
}

impl Entry {
    pub(super) fn of(plan: &ListenerPlan, security: &Security) -> Self {
        Self {
            protocol: plan.protocol,
            needs_certificate: security.asks_for_certificate(plan),
        }
    }

    /// Lines for a shell that set kcat up for it, and the command that then runs kcat.
    pub(super) fn kcat(self) -> (String, &'static str) {
        if self.protocol == Protocol::default() {
            return (String::new(), "kcat");
        }
        let mut settings = format!("security.protocol={}", self.protocol.name());
        if self.protocol.tls {
            settings += " ssl.ca.location=CA_FILE";
        }
        if self.needs_certificate {
            settings += " \\\n    ssl.certificate.location=CERT_FILE ssl.key.location=KEY_FILE";
        }
        if self.protocol.sasl {
            settings +=
                " \\\n    sasl.mechanism=SCRAM-SHA-512 sasl.username=USER sasl.password=PASSWORD";
        }
        let lines = format!("  printf '%s\\n' {settings} > kcat.conf\n");
        (lines, "kcat -F kcat.conf")
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.protocol.name())?;
        if self.needs_certificate {
            formatter.write_str(" with a client certificate")?;
        }
        Ok(())
    }
}

pub(super) fn http_url(address: &Address, security: &Security) -> String {
    match security.http_tls {
        Some(_) => format!("https://{address}"),
        None => format!("http://{address}"),
    }
}

impl fmt::Display for Banner {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            url,
            shards,
            memory,
            ..
        } = self;
        let ShownListener {
            listening,
            advertised,
            entry,
            ..
        } = &self.listeners[0];
        let further: String = self.listeners[1..].iter().map(ShownListener::row).collect();
        let (set_up, kcat) = entry.kcat();
        let version = env!("CARGO_PKG_VERSION");
        let row = |root: &PathBuf| format!("  data        {}\n", Printable(root));
        let data: String = self.data_directories.iter().map(row).collect();
        let mut node = self.node.to_string();
        if let Some(rack) = &self.rack {
            node += &format!(" in rack {rack}");
        }
        if self.node_count > 1 {
            node += &format!(", one of {}", self.node_count);
        }
        let peer_row = |address| format!("  peers       {address}, which new nodes can --join\n");
        let peers = self.peer_address.as_ref().map(peer_row).unwrap_or_default();
        write!(
            formatter,
            "\
ringwake {version} is listening on {listening}

  advertised  {advertised}
  protocol    {entry}
{further}{peers}  console     {url}
  health      {url}/health
{data}  node        {node}
  shards      {shards}
  memory      up to {memory}

Point any Kafka client at {advertised}, or try:

{set_up}  echo hello | {kcat} -P -b {advertised} -t greetings
  {kcat} -C -b {advertised} -t greetings -e

Ctrl-C stops it.
"
        )
    }
}

impl ShownListener {
    fn row(&self) -> String {
        let Self {
            name,
            listening,
            advertised,
            entry,
        } = self;
        format!("  listener    {name} on {listening} as {advertised}, {entry}\n")
    }
}
