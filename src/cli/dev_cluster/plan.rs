//! Where each node of a development cluster listens and keeps its data, and what it may use.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::{DevClusterError, MAX_NODES};
use crate::cli::address::Address;
use crate::cli::config::Configuration;
use crate::cli::cores::MAX_SHARDS;
use crate::cli::failure::Failure;
use crate::cli::listeners::ListenerPlan;
use crate::cli::ports::{DEFAULT_HTTP_PORT, listen};
use crate::cli::security::Security;
use crate::cli::size::Size;
use crate::cli::start::Flags;
use crate::cli::{limits, memory};
use crate::metadata::NodeSettings;
use crate::runtime;
use crate::runtime::net::Listener;

/// How far above the client ports the search for peer ports begins.
const PEER_PORT_DISTANCE: u16 = 100;

/// The flags that each node gets its own values for. Every other one is passed on as it is.
const PLANNED: &[&str] = &[
    "advertise",
    "data-dir",
    "dev-cluster",
    "http-listen",
    "listen",
    "listener",
    "memory",
    "sasl",
    "shards",
];

pub(super) struct Plan {
    pub(super) directory: PathBuf,
    pub(super) security: Security,
    pub(super) nodes: Vec<NodePlan>,
}

pub(super) struct NodePlan {
    pub(super) id: u16,
    pub(super) directory: PathBuf,
    /// Of each listener, the default one first.
    pub(super) advertised: Vec<Address>,
    pub(super) http: Address,
    /// Of `ringwake start`.
    pub(super) flags: Vec<OsString>,
}

impl Plan {
    /// Checks what it can beforehand, so that a mistake is reported once and not by every node.
    pub(super) fn new(
        flags: &Flags,
        configuration: &Configuration,
        count: u16,
    ) -> Result<Self, Failure> {
        NodeSettings::parse(flags.set.clone())?;
        let security = flags.security.load(&flags.listeners, true)?;
        let (shards, memory) = share_of_host(flags, count)?;
        limits::raise(shards)?;
        runtime::check_io_uring()?;
        let directory = flags.data_dir[0].join("dev-cluster");
        check_same_size(&directory, count)?;

        // Each port stays bound until all are chosen, so none is chosen twice.
        let clients = (security.listeners.iter()).map(|first| ClientPort::series(first, count));
        let clients = clients.collect::<Result<Vec<_>, _>>()?;
        let http = match &flags.http_listen {
            Some(first) => consecutive_ports("--http-listen", first, count)?,
            None => free_ports(DEFAULT_HTTP_PORT, count)?,
        };
        let first_port = security.listeners[0].address.port;
        let peers = free_ports(first_port.saturating_add(PEER_PORT_DISTANCE), count)?;
        let voters = (1..)
            .zip(&peers)
            .map(|(id, (peer, _))| format!("{id}@{peer}"));
        let voters = voters.collect::<Vec<_>>().join(",");

        let nodes = (1..=count).map(|id| {
            let index = usize::from(id - 1);
            let ports = clients.iter().map(|series| &series[index]);
            let mut node_flags = vec![
                format!("--node-id={id}"),
                format!("--http-listen={}", http[index].0),
                format!("--peer-listen={}", peers[index].0),
                format!("--voters={voters}"),
                format!("--shards={shards}"),
                format!("--memory={}MiB", memory.0 >> 20),
            ];
            node_flags.extend(ports.clone().map(ClientPort::to_flag));
            let data_flags = flags.data_dir.iter().map(|drive| {
                let mut flag = OsString::from("--data-dir=");
                flag.push(node_directory(&drive.join("dev-cluster"), id));
                flag
            });
            let node_flags = node_flags.into_iter().map(OsString::from);
            let node_flags = node_flags.chain(configuration.arguments(PLANNED));
            NodePlan {
                id,
                directory: node_directory(&directory, id),
                advertised: ports.map(|port| port.advertised.clone()).collect(),
                http: http[index].0.clone(),
                flags: node_flags.chain(data_flags).collect(),
            }
        });
        Ok(Self {
            nodes: nodes.collect(),
            directory,
            security,
        })
    }
}

/// One listener of one node.
struct ClientPort {
    plan: ListenerPlan,
    advertised: Address,
    _claim: Listener,
}

impl ClientPort {
    /// One for each node, on consecutive ports from those of `first`.
    fn series(first: &ListenerPlan, count: u16) -> Result<Vec<Self>, Failure> {
        let bound = consecutive_ports(first.flag, &first.address, count)?;
        let advertised =
            (first.address).advertised(bound[0].1.local_addr(), first.advertise.clone());
        let advertised = consecutive("--advertise", &advertised, count)?;
        let ports = bound.into_iter().zip(advertised);
        let ports = ports.map(|((address, _claim), advertised)| Self {
            plan: ListenerPlan {
                address,
                advertise: Some(advertised.clone().into()),
                ..first.clone()
            },
            advertised,
            _claim,
        });
        Ok(ports.collect())
    }

    fn to_flag(&self) -> String {
        format!("--listener={}", self.plan)
    }
}

/// Each node's shards and memory: as given, or an equal part of what one broker would take.
fn share_of_host(flags: &Flags, count: u16) -> Result<(usize, Size), Failure> {
    let cores = (runtime::usable_cores() / usize::from(count)).clamp(1, MAX_SHARDS.into());
    let shards = flags.shards.map_or(cores, usize::from);
    let available = memory::available(Path::new("/")).map(|all| Size(all.0 / u64::from(count)));
    Ok((shards, memory::choose(flags.memory, available, shards)?))
}

fn node_directory(directory: &Path, id: u16) -> PathBuf {
    directory.join(format!("node-{id}"))
}

/// A cluster keeps its nodes. The size is recorded, since a user may well remove a node's data.
fn check_same_size(directory: &Path, count: u16) -> Result<(), DevClusterError> {
    let record = directory.join("nodes");
    let recorded = fs::read_to_string(&record).unwrap_or_default();
    let has_data = (1..=MAX_NODES).any(|id| node_directory(directory, id).exists());
    match recorded.trim().parse::<u16>() {
        Ok(recorded) if recorded == count => Ok(()),
        Ok(recorded) if has_data => Err(DevClusterError::OtherSize {
            directory: directory.to_owned(),
            recorded,
        }),
        _ => fs::create_dir_all(directory)
            .and_then(|()| fs::write(&record, format!("{count}\n")))
            .map_err(|source| DevClusterError::Directory {
                directory: directory.to_owned(),
                source,
            }),
    }
}

fn consecutive(flag: &'static str, first: &Address, count: u16) -> Result<Vec<Address>, Failure> {
    let last = first.port.checked_add(count - 1).filter(|_| first.port > 0);
    let last = last.ok_or(DevClusterError::NoRoomForPorts { flag, count })?;
    let host = || first.host.clone();
    let addresses = (first.port..=last).map(|port| Address { host: host(), port });
    Ok(addresses.collect())
}

fn consecutive_ports(
    flag: &'static str,
    first: &Address,
    count: u16,
) -> Result<Vec<(Address, Listener)>, Failure> {
    let addresses = consecutive(flag, first, count)?.into_iter();
    addresses
        .map(|address| listen(flag, &address).map(|listener| (address, listener)))
        .collect()
}

/// The first free ports of loopback from `first` on. Port 0 would give ephemeral ones, which a
/// client could take while their node is down.
fn free_ports(first: u16, count: u16) -> Result<Vec<(Address, Listener)>, Failure> {
    let bind = |port| {
        let listener = Listener::bind(([127, 0, 0, 1], port).into()).ok()?;
        let host = "127.0.0.1".to_owned();
        Some((Address { host, port }, listener))
    };
    let found: Vec<_> = (first..=u16::MAX)
        .filter_map(bind)
        .take(count.into())
        .collect();
    if found.len() < count.into() {
        return Err(DevClusterError::NoFreePorts { first }.into());
    }
    Ok(found)
}
