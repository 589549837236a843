//! The flags that make a node part of a cluster, and the mistakes that can be made with them.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use tracing::warn;

use super::address::{Address, Advertise, is_of_this_host, is_wildcard};
use super::security::warn_if_public;
use crate::peer::{Secret, SecretError, is_loopback};
use crate::protocol::NodeId;
use crate::storage::Printable;

pub(super) const DEFAULT_PEER_PORT: u16 = 9192;
const MAX_SEEDS: usize = 64;
const MAX_VOTERS: usize = 64;
const MAX_RACK_BYTES: usize = 255;
const MAKE_SECRET: &str = "make one with `head -c 32 /dev/urandom | base64 > cluster.secret`";

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(super) struct ClusterFlags {
    /// Join the cluster of the node with this peer address, or of any of these. Needed only for the
    /// first start
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',')]
    #[arg(value_parser = parse_dialled_address, conflicts_with = "voters")]
    join: Vec<Address>,

    /// Where to serve the other nodes [default: 127.0.0.1:9192, or with --join the first free port
    /// from there; none if clients use TLS or log in]
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_peer_address)]
    peer_listen: Option<Address>,

    /// Where the other nodes dial this one [default: that of --peer-listen, or for 0.0.0.0 an
    /// address of this host]
    #[arg(long, value_name = "HOST[:PORT]", value_parser = Advertise::parse)]
    peer_advertise: Option<Advertise>,

    /// Found a cluster of these nodes, this one included, each with its peer address. Give each
    /// the same list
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
    pub(super) listen: Option<Address>,
    pub(super) advertise: Option<Advertise>,
    pub(super) voters: Vec<Voter>,
    /// The addresses in `--join`.
    pub(super) seeds: Vec<Address>,
    pub(super) secret: Option<Secret>,
    /// Of the other nodes that the flags name.
    others: Vec<Address>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ClusterError {
    #[error(
        "{0} needs --peer-listen\n  add --peer-listen HOST:{DEFAULT_PEER_PORT}, with an address that the other nodes can reach"
    )]
    NeedsPeerPort(&'static str),
    #[error(
        "{0} is on another host, which cannot reach this node's loopback\n  add --peer-listen \
         0.0.0.0:{DEFAULT_PEER_PORT}"
    )]
    JoinsAnotherHost(Address),
    #[error("--join lists {0} addresses\n  give it up to {MAX_SEEDS}; one is enough")]
    TooManySeeds(usize),
    #[error("no port of loopback from {DEFAULT_PEER_PORT} on is free\n  choose a --peer-listen")]
    NoFreePort,
    #[error("--voters needs --peer-listen\n  add --peer-listen {0}")]
    NeedsPeerListen(Address),
    #[error(
        "--voters lists {0} nodes\n  found the cluster with up to {MAX_VOTERS}, and add the rest with --join"
    )]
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
        let address = parse_dialled_address(address)?;
        Ok(Self { id, address })
    }
}

fn parse_dialled_address(text: &str) -> Result<Address, &'static str> {
    let address = parse_peer_address(text.trim())?;
    if address.host.parse().is_ok_and(is_wildcard) {
        return Err("nodes cannot dial a wildcard; give a name or address of that node's host");
    }
    Ok(address)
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
    /// `node` matters only with `--voters`.
    pub(super) fn membership(
        &self,
        node: NodeId,
        has_joined: bool,
    ) -> Result<Membership, ClusterError> {
        // To a node that has joined since, the list only says where others may be.
        let is_listed = self.voters.iter().any(|voter| voter.id == node);
        let must_be_listed = !has_joined && !self.voters.is_empty();
        let own = (is_listed || must_be_listed).then(|| self.check_voters(node));
        let own = own.transpose()?;
        if self.join.len() > MAX_SEEDS {
            return Err(ClusterError::TooManySeeds(self.join.len()));
        }
        if self.peer_advertise.is_some() && self.peer_listen.is_none() {
            return Err(ClusterError::NeedsPeerPort("--peer-advertise"));
        }
        let secret = self.cluster_secret_file.as_deref().map(read_secret);
        let secret = secret.transpose()?;
        if secret.is_none() {
            self.check_loopback()?;
        }
        let is_elsewhere = |seed: &&Address| !resolves_to(seed, is_of_this_host);
        if let (None, Some(seed)) = (&self.peer_listen, self.join.iter().find(is_elsewhere)) {
            return Err(ClusterError::JoinsAnotherHost(seed.clone()));
        }
        let voters = self.voters.iter().filter(|voter| voter.id != node);
        let others = voters.map(|voter| &voter.address).chain(&self.join);
        Ok(Membership {
            listen: self.peer_listen.clone(),
            advertise: self.peer_advertise.clone().or(own.map(Advertise::from)),
            voters: self.voters.clone(),
            seeds: self.join.clone(),
            secret,
            others: others.cloned().collect(),
        })
    }

    /// Returns this node's address among them.
    fn check_voters(&self, node: NodeId) -> Result<Address, ClusterError> {
        check_distinct(&self.voters)?;
        let own = self.voters.iter().find(|voter| voter.id == node);
        let advertised = own.ok_or(ClusterError::NotAVoter(node))?.address.clone();
        let Some(listen) = self.peer_listen.clone() else {
            return Err(ClusterError::NeedsPeerListen(advertised));
        };
        let mut others = self.voters.iter().filter(|voter| voter.id != node);
        if let Some(other) = others.find(|other| other.address == listen) {
            return Err(ClusterError::AnothersAddress {
                own: node,
                other: other.id,
                address: listen,
            });
        }
        // Port forwarding makes it legitimate.
        if listen.port != advertised.port && self.peer_advertise.is_none() {
            warn!(
                "--peer-listen is {listen}, but --voters has the others dial {advertised}; --peer-advertise overrides that"
            );
        }
        Ok(advertised)
    }

    fn check_loopback(&self) -> Result<(), ClusterError> {
        if let Some(listen) = &self.peer_listen {
            require_loopback("--peer-listen", listen)?;
            if let Some(given) = self.peer_advertise.clone() {
                require_loopback("--peer-advertise", &given.or_port(listen.port))?;
            }
        }
        (self.voters.iter()).try_for_each(|voter| require_loopback("--voters", &voter.address))?;
        (self.join.iter()).try_for_each(|seed| require_loopback("--join", seed))
    }
}

impl Membership {
    /// A node whose clients are guarded opens no peer port unasked, since that would be an easier
    /// way in.
    pub(super) fn check_guarded(&self) -> Result<(), ClusterError> {
        match (&self.listen, &self.secret) {
            (None, _) if !self.seeds.is_empty() => {
                Err(ClusterError::NeedsPeerPort("with TLS or logins, --join"))
            }
            (None, Some(_)) => Err(ClusterError::NeedsPeerPort(
                "with TLS or logins, --cluster-secret-file",
            )),
            _ => Ok(()),
        }
    }

    pub(super) fn has_neighbours(&self) -> bool {
        (self.others.iter()).any(|other| resolves_to(other, is_of_this_host))
    }

    pub(super) fn spans_hosts(&self) -> bool {
        (self.others.iter()).any(|other| !resolves_to(other, is_of_this_host))
    }

    /// What a node that cannot serve yet is waiting for, if `--voters` names any other.
    pub(super) fn explain_wait(&self, node: NodeId) -> Option<String> {
        let count = self.voters.len();
        let others = (self.voters.iter()).filter(|voter| voter.id != node);
        let others: Vec<_> = others
            .map(|Voter { id, address }| format!("{id}@{address}"))
            .collect();
        (count > 1).then(|| format!(
            "waiting to join {}: a new cluster needs all {count} nodes running, and an existing \
             one a majority of its voters",
            others.join(","),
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
