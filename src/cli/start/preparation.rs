//! From a node's flags to all that its broker starts with: its id, drives, ports and share of the
//! host. Examining changes nothing; preparing does.

use std::path::Path;

use tracing::{info, warn};

use super::Flags;
use crate::cli::banner::{Banner, ShownListener};
use crate::cli::failure::Failure;
use crate::cli::http_port::HttpPort;
use crate::cli::membership::Membership;
use crate::cli::ports::listen_for_clients;
use crate::cli::security::Security;
use crate::cli::{cores, join, limits, memory, peer_port, removal};
use crate::metadata::{BrokerSettings, Endpoint, Image, NodeSettings};
use crate::peer::{ANY_NODE, Credentials, is_loopback};
use crate::protocol::NodeId;
use crate::storage::{DataDirectory, DriveSet, Losses};
use crate::{broker, runtime};

const FIRST_NODE: NodeId = NodeId(1);

/// What the flags, the files that they name and the data directory say of a node.
pub(super) struct Examined {
    known: Option<NodeId>,
    has_joined: bool,
    membership: Membership,
    security: Security,
}

pub(super) struct Prepared {
    pub(super) options: broker::Options,
    pub(super) http_port: HttpPort,
    pub(super) banner: Banner,
    pub(super) security: Security,
}

pub(super) fn examine(flags: &Flags) -> Result<Examined, Failure> {
    let owner = flags
        .data_dir
        .iter()
        .find_map(|it| DataDirectory::owner(it));
    let known = flags.node_id.map(NodeId).or(owner.map(|(node, _)| node));
    let has_joined = owner.is_some_and(|(_, has_joined)| has_joined);
    if let Some((node, _)) =
        owner.filter(|_| flags.data_dir.iter().any(|it| removal::is_marked(it)))
    {
        return Err(removal::refusal(node).into());
    }
    let membership = flags
        .cluster
        .membership(known.unwrap_or(FIRST_NODE), has_joined)?;
    let security = (flags.security).load(&flags.listeners, membership.listen.is_some())?;
    if security.is_guarded() {
        membership.check_guarded()?;
    }
    Ok(Examined {
        known,
        has_joined,
        membership,
        security,
    })
}

impl Examined {
    pub(super) fn wait_notice(&self) -> Option<String> {
        self.membership
            .explain_wait(self.known.unwrap_or(FIRST_NODE))
    }

    /// A node that has yet to join asks the cluster, and waits for its answer.
    fn node_id(&self) -> Result<NodeId, Failure> {
        let Membership { seeds, secret, .. } = &self.membership;
        if seeds.is_empty() || self.has_joined {
            return Ok(self.known.unwrap_or(FIRST_NODE));
        }
        let credentials = Credentials::new(ANY_NODE, secret.clone());
        let credentials = credentials.with_tls(self.security.peer_tls.clone());
        Ok(join::apply(seeds, &credentials, self.known)?)
    }

    /// `shown` has the default listener first.
    fn warn_of_listeners(&self, shown: &[ShownListener], settings: &NodeSettings) {
        let is_local = |listener: &ShownListener| {
            (listener.advertised.resolve()).is_ok_and(|address| is_loopback(address.ip()))
        };
        if self.membership.spans_hosts() && shown.iter().all(is_local) {
            let advertised = &shown[0].advertised;
            warn!("clients on other hosts cannot reach this node at {advertised}; set --listen");
        }
        let in_force = BrokerSettings::resolve(settings, &Image::default());
        for (plan, listener) in self.security.listeners.iter().zip(shown) {
            self.security
                .warn_of_listener(plan, listener.listening, &in_force);
        }
        self.security.warn_of_missing_superuser();
    }
}

/// Claims everything a broker needs of the host.
pub(super) fn prepare(flags: Flags, examined: Examined) -> Result<Prepared, Failure> {
    let settings = NodeSettings::parse(flags.set)?;
    let shards = cores::claim(flags.cpus.as_ref(), flags.shards)?;
    let available = memory::available(Path::new("/"));
    let memory = memory::choose(flags.memory, available, shards)?;
    let max_open_files = limits::raise(shards)?;
    runtime::check_io_uring()?;

    let node = examined.node_id()?;
    let Examined {
        membership,
        security,
        ..
    } = &examined;
    let losses = Losses {
        drives: &flags.lost_drive,
        has_peers: membership.voters.len() > 1 || !membership.seeds.is_empty(),
    };
    let drives = DriveSet::open(&flags.data_dir, node, losses)?;
    let (listeners, shown) = listen_for_clients(security)?;
    let (address, hosts) = (flags.http_listen, flags.http_host);
    let http_port = HttpPort::open(address, hosts, &shown, security, max_open_files)?;

    if let Some(available) = available.filter(|available| *available < memory) {
        warn!("--memory {memory} is more than the {available} this process may use");
    }
    examined.warn_of_listeners(&shown, &settings);
    settings.remarks().for_each(|remark| info!("{remark}"));

    let Examined {
        membership,
        mut security,
        ..
    } = examined;
    let advertised = shown[0].advertised.clone();
    let endpoints = shown[1..].iter().map(|listener| Endpoint {
        listener: listener.name.clone(),
        host: listener.advertised.host.clone(),
        port: listener.advertised.port,
    });
    let endpoints = endpoints.collect();
    let peers = peer_port::open(membership, &security, drives.home().root())?;
    let banner = Banner {
        node,
        node_count: 1,
        peer_address: peers.as_ref().map(|peers| peers.advertised.clone()),
        rack: flags.cluster.rack.clone(),
        listeners: shown,
        url: http_port.url.clone(),
        data_directories: drives.roots_in_use(),
        shards,
        memory,
    };
    let options = broker::Options {
        drives,
        listeners,
        advertised_host: advertised.host,
        advertised_port: advertised.port,
        endpoints,
        policy: security.policy.clone(),
        first_user: security.first_user.take(),
        node,
        shards,
        memory_bytes: usize::try_from(memory.0).unwrap_or(usize::MAX),
        max_open_files: max_open_files - http_port.extra_files(),
        settings,
        rack: flags.cluster.rack,
        peers,
    };
    Ok(Prepared {
        options,
        http_port,
        banner,
        security,
    })
}
