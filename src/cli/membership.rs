//! The flags that make a node part of a cluster, and the mistakes that can be made with them.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use tracing::warn;

use super::address::{Address, is_of_this_host, is_wildcard};
use super::security::warn_if_public;
use crate::peer::{Secret, SecretError, is_loopback};
use crate::protocol::NodeId;
use crate::storage::Printable;

const MAX_VOTERS: usize = 64;
const MAX_RACK_BYTES: usize = 255;
const MAKE_SECRET: &str = "make one with `head -c 32 /dev/urandom | base64 > cluster.secret`";

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(super) struct ClusterFlags {
    /// Where to serve the other nodes
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_peer_address)]
    peer_listen: Option<Address>,

    /// Every node, this one included, with the address at which the others dial it. Give each
    /// node the same list
    #[arg(long, value_name = "ID@HOST:PORT,...", value_delimiter = ',')]
    #[arg(value_parser = Voter::parse)]
    voters: Vec<Voter>,

    /// A file with the secret that all nodes share. Needed for any peer address beyond loopback
    #[arg(long, value_name = "FILE")]
    cluster_secret_file: Option<PathBuf>,

    /// The rack or zone of this node. A partition's replicas are spread over racks
    #[arg(long, value_name = "NAME", value_parser = parse_rack)]
    pub(super) rack: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Voter {
    pub(super) id: NodeId,
    pub(super) address: Address,
}

/// This node's place in its cluster, checked.
#[derive(Debug)]
pub(super) struct Membership {
    pub(super) listen: Address,
    /// This node's entry in `voters`.
    pub(super) advertised: Address,
    pub(super) voters: Vec<Voter>,
    pub(super) secret: Option<Secret>,
    /// How many of the other nodes are on this host.
    pub(super) neighbours: usize,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ClusterError {
    #[error(
        "{0} needs --voters\n  list every node, this one included, as in --voters \
         1@host1:9192,2@host2:9192,3@host3:9192"
    )]
    NeedsVoters(&'static str),
    #[error("--voters needs --peer-listen\n  add --peer-listen {0}")]
    NeedsPeerListen(Address),
    #[error("--voters lists {0} nodes\n  a cluster may have up to {MAX_VOTERS}")]
    TooManyVoters(usize),
    #[error("--voters lists node {0} twice\n  give each node an id of its own")]
    DuplicateId(NodeId),
    #[error("--voters lists {0} twice\n  give each node an address of its own")]
    DuplicateAddress(Address),
    #[error(
        "this is node {0}, which is not among the --voters\n  give --node-id this node's id in \
         that list"
    )]
    NotAVoter(NodeId),
    #[error(
        "this is node {own}, but --voters has {address} as the address of node {other}\n  give it \
         --node-id {other}, or correct --peer-listen"
    )]
    AnothersAddress {
        own: NodeId,
        other: NodeId,
        address: Address,
    },
    #[error(
        "{address} in {flag} is not a loopback address, so the nodes need a \
         --cluster-secret-file\n  {MAKE_SECRET}, and copy it to each node"
    )]
    NeedsSecret {
        flag: &'static str,
        address: Address,
    },
    #[error(
        "cannot use {} as the --cluster-secret-file: {source}\n  give it the file that the other \
         nodes have, or {MAKE_SECRET}",
        Printable(path)
    )]
    Secret { path: PathBuf, source: SecretError },
}

impl Voter {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let (id, address) =
            (text.trim().split_once('@')).ok_or("expected ID@HOST:PORT, such as 1@host1:9192")?;
        let id = id.parse().ok().filter(|id| *id >= 0);
        let id = NodeId(id.ok_or("the id before @ must be a number from 0 to 2147483647")?);
        let address = parse_peer_address(address)?;
        if address.host.parse().is_ok_and(is_wildcard) {
            return Err("nodes cannot dial a wildcard; give a name or address of that node's host");
        }
        Ok(Self { id, address })
    }
}

fn parse_peer_address(text: &str) -> Result<Address, &'static str> {
    let mut address = Address::parse(text)?;
    if address.port == 0 {
        return Err("the other nodes must know the port, so it cannot be 0");
    }
    address.host.make_ascii_lowercase();
    Ok(address)
}

fn parse_rack(text: &str) -> Result<String, String> {
    match text.trim() {
        rack if (1..=MAX_RACK_BYTES).contains(&rack.len()) => Ok(rack.to_owned()),
        _ => Err(format!("expected a name of 1 to {MAX_RACK_BYTES} bytes")),
    }
}

impl ClusterFlags {
    /// `None` for a node on its own.
    pub(super) fn membership(&self, node: NodeId) -> Result<Option<Membership>, ClusterError> {
        if self.voters.is_empty() {
            return match (&self.peer_listen, &self.cluster_secret_file) {
                (Some(_), _) => Err(ClusterError::NeedsVoters("--peer-listen")),
                (_, Some(_)) => Err(ClusterError::NeedsVoters("--cluster-secret-file")),
                (None, None) => Ok(None),
            };
        }
        check_distinct(&self.voters)?;
        let own = self.voters.iter().find(|voter| voter.id == node);
        let advertised = own.ok_or(ClusterError::NotAVoter(node))?.address.clone();
        let Some(listen) = self.peer_listen.clone() else {
            return Err(ClusterError::NeedsPeerListen(advertised));
        };
        let others = || self.voters.iter().filter(|voter| voter.id != node);
        if let Some(other) = others().find(|other| other.address == listen) {
            return Err(ClusterError::AnothersAddress {
                own: node,
                other: other.id,
                address: listen,
            });
        }

        let secret = self.cluster_secret_file.as_deref().map(read_secret);
        let secret = secret.transpose()?;
        if secret.is_none() {
            require_loopback("--peer-listen", &listen)?;
            (self.voters.iter())
                .try_for_each(|voter| require_loopback("--voters", &voter.address))?;
        }
        // Port forwarding makes it legitimate.
        if listen.port != advertised.port {
            warn!("--peer-listen is {listen}, but --voters has the others dial {advertised}");
        }
        let neighbours = others().filter(|other| resolves_to(&other.address, is_of_this_host));
        Ok(Some(Membership {
            neighbours: neighbours.count(),
            listen,
            advertised,
            voters: self.voters.clone(),
            secret,
        }))
    }
}

impl Membership {
    pub(super) fn spans_hosts(&self) -> bool {
        self.neighbours + 1 < self.voters.len()
    }

    /// What a node that cannot serve yet is waiting for. `None` if it is the only voter.
    pub(super) fn explain_wait(&self) -> Option<String> {
        let count = self.voters.len();
        let others = (self.voters.iter()).filter(|voter| voter.address != self.advertised);
        let others: Vec<_> = others
            .map(|Voter { id, address }| format!("{id}@{address}"))
            .collect();
        (count > 1).then(|| format!(
            "waiting to join {}: a new cluster needs all {count} nodes running, and an existing \
             one {}",
            others.join(","),
            count / 2 + 1
        ))
    }
}

fn check_distinct(voters: &[Voter]) -> Result<(), ClusterError> {
    if voters.len() > MAX_VOTERS {
        return Err(ClusterError::TooManyVoters(voters.len()));
    }
    for (index, voter) in voters.iter().enumerate() {
        let earlier = &voters[..index];
        if earlier.iter().any(|other| other.id == voter.id) {
            return Err(ClusterError::DuplicateId(voter.id));
        }
        if earlier.iter().any(|other| other.address == voter.address) {
            return Err(ClusterError::DuplicateAddress(voter.address.clone()));
        }
    }
    Ok(())
}

fn require_loopback(flag: &'static str, address: &Address) -> Result<(), ClusterError> {
    if resolves_to(address, is_loopback) {
        return Ok(());
    }
    let address = address.clone();
    Err(ClusterError::NeedsSecret { flag, address })
}

/// A name that does not resolve yet may come to mean anything.
fn resolves_to(address: &Address, wanted: fn(IpAddr) -> bool) -> bool {
    address.resolve().is_ok_and(|found| wanted(found.ip()))
}

fn read_secret(path: &Path) -> Result<Secret, ClusterError> {
    let secret = Secret::read(path).map_err(|source| ClusterError::Secret {
        path: path.to_owned(),
        source,
    })?;
    warn_if_public(path);
    Ok(secret)
}
