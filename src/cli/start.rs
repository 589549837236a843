//! `ringwake start`: checks the flags and the host, runs a broker, and stops it on a signal.
//!
//! Whatever can be checked without touching the data directory is checked first.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use clap::value_parser;
use futures_lite::future::block_on;
use tracing::level_filters::LevelFilter;
use tracing::{info, warn};

use super::address::Address;
use super::banner::{Banner, ShownListener};
use super::command::CommandError;
use super::config::StartArguments;
use super::failure::Failure;
use super::http_port::{self, HttpPort};
use super::listeners::ListenerFlags;
use super::logging::LogFormat;
use super::membership::{ClusterFlags, Membership};
use super::output::say;
use super::ports::listen_for_clients;
use super::security::{Security, SecurityFlags};
use super::size::Size;
use super::{cores, dev_cluster, join, limits, memory, peer_port, removal, service, signals};
use crate::host::CpuList;
use crate::metadata::{BrokerSettings, Endpoint, Image, NodeSettings};
use crate::peer::{ANY_NODE, Credentials, is_loopback};
use crate::protocol::NodeId;
use crate::storage::{DataDirectory, DriveSet, Losses};
use crate::{broker, runtime};

pub(super) const MAX_SHARDS: u16 = 1024;
const FIRST_NODE: NodeId = NodeId(1);
/// A node whose peers are up has joined them by then.
const FIRST_WAIT_NOTICE: Duration = Duration::from_secs(2);
const WAIT_NOTICE_INTERVAL: Duration = Duration::from_secs(30);
const LAST_CHANCE_TO_START: Duration = Duration::from_secs(1);

const EXAMPLES: &str = "\
Examples:
  Serve 127.0.0.1:9092 from ./data
    ringwake start

  Serve other hosts too
    ringwake start --listen 0.0.0.0:9092 --advertise broker.example.com --data-dir /var/lib/ringwake

  Use two drives
    ringwake start --data-dir /mnt/a/ringwake --data-dir /mnt/b/ringwake

  Require TLS and a login, and create the first user
    ringwake start --tls-cert node.pem --tls-key node.key \\
      --sasl --superuser admin --superuser-password-file admin.password

  Run a second, small broker beside the first
    ringwake start --listen 127.0.0.1:9093 --data-dir data2 --shards 1 --memory 256MiB

  Make a cluster of the first broker and a new one
    ringwake start --join 127.0.0.1:9192 --listen 127.0.0.1:9093 --data-dir data2

  Try a cluster of three nodes on this host
    ringwake start --dev-cluster 3

  Run the first node of a cluster on three hosts
    ringwake start --node-id 1 --listen host1:9092 --peer-listen host1:9192 \\
      --voters 1@host1:9192,2@host2:9192,3@host3:9192 --cluster-secret-file cluster.secret

  Change the defaults for topics
    ringwake start --set num.partitions=12 --set log.retention.ms=3d

  Read a file, with a variable and a flag that beat it
    RINGWAKE_MEMORY=4GiB ringwake start --config ringwake.toml --node-id 2

  See what becomes of a configuration of Kafka's
    ringwake start --config server.properties --check";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Flags {
    /// Where to keep the data. Created if missing, on a file system with direct IO. Give it once
    /// for each drive
    #[arg(long, value_name = "DIR", default_value = "./data")]
    pub(super) data_dir: Vec<PathBuf>,

    /// Give up a drive that is gone for good, by the id that the log names. Its partitions that
    /// have no other replica begin again empty. May be repeated
    #[arg(long, value_name = "ID", value_parser = parse_drive_id, conflicts_with = "dev_cluster")]
    lost_drive: Vec<u64>,

    #[command(flatten)]
    pub(super) listeners: ListenerFlags,

    /// Where to serve the console, the REST proxy, metrics and health checks [default:
    /// 127.0.0.1:9644, or a free port if that is in use]
    #[arg(long, value_name = "HOST:PORT", value_parser = Address::parse)]
    pub(super) http_listen: Option<Address>,

    /// A name that plain HTTP requests may be addressed to, besides this host's and the advertised
    /// ones. May be repeated
    #[arg(long, value_name = "NAME", value_parser = http_port::parse_host)]
    http_host: Vec<String>,

    /// Threads that own partitions, each pinned to a core unless there are more shards than cores
    /// or other nodes on this host [default: one for each CPU it may use, or from 8 physical cores
    /// on, for each core]
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true)]
    #[arg(value_parser = value_parser!(u16).range(1..=i64::from(MAX_SHARDS)))]
    pub(super) shards: Option<u16>,

    /// The CPUs to pin the shards to, such as 2-7,10-15. Each gets one unless --shards is given
    #[arg(long, value_name = "LIST", conflicts_with = "dev_cluster")]
    pub(super) cpus: Option<CpuList>,

    /// The cap on buffers and caches, such as 512MiB or 4GiB, taken as needed. At least 16MiB for
    /// each shard [default: a quarter of RAM or of the cgroup's limit]
    #[arg(long, value_name = "SIZE")]
    pub(super) memory: Option<Size>,

    /// This broker's id. A data directory keeps the id it was first used with [default: the
    /// directory's; in a new one 1, or with --join an unused id]
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    #[arg(value_parser = value_parser!(i32).range(0..=i64::from(i32::MAX)))]
    node_id: Option<i32>,

    /// A broker setting, by its Kafka name. May be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting)]
    pub(super) set: Vec<(String, String)>,

    /// What to log on standard error: off, error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,

    /// Text, or one JSON object a line
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub(super) log_format: LogFormat,

    #[command(flatten)]
    pub(super) security: SecurityFlags,

    #[command(flatten)]
    cluster: ClusterFlags,

    /// Run a cluster of this many nodes on this host, on consecutive ports from that of --listen.
    /// --shards and --memory are for each node
    #[arg(
        long,
        value_name = "COUNT",
        help_heading = "Cluster",
        allow_negative_numbers = true
    )]
    #[arg(value_parser = value_parser!(u16).range(2..=i64::from(dev_cluster::MAX_NODES)))]
    #[arg(conflicts_with_all = ["node_id", "join", "voters", "cluster_secret_file", "rack"])]
    #[arg(conflicts_with_all = ["peer_listen", "peer_advertise"])]
    dev_cluster: Option<u16>,
}

fn parse_setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once('=')
        .ok_or("expected NAME=VALUE, such as num.partitions=12")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

fn parse_drive_id(text: &str) -> Result<u64, &'static str> {
    let id = u64::from_str_radix(text, 16).ok();
    (id.filter(|_| text.len() == 16))
        .ok_or("expected the 16 hexadecimal digits that the log gives for the drive")
}

pub(super) fn run(arguments: &StartArguments) -> Result<(), Failure> {
    let configuration = arguments.gather()?;
    let locate = |failure| configuration.locate(failure);
    let flags = configuration.flags().map_err(Into::into).map_err(locate)?;
    let log = flags.log_format;
    log.start(flags.log_level);
    if arguments.check {
        check(&flags).map_err(locate)?;
        return Ok(say(&configuration).map_err(CommandError::from)?);
    }
    configuration.report();
    let outcome = match flags.dev_cluster {
        Some(count) => dev_cluster::run(&flags, &configuration, count),
        None => run_node(flags),
    };
    outcome.map_err(|failure| log.conclude(locate(failure)))
}

/// Opens no port and writes nothing, so it can run beside the node that it is about.
fn check(flags: &Flags) -> Result<(), Failure> {
    NodeSettings::parse(flags.set.clone())?;
    match flags.dev_cluster {
        Some(_) => drop(flags.security.load(&flags.listeners, true)?),
        None => drop(examine(flags)?),
    }
    let shards = cores::claim(flags.cpus.as_ref(), flags.shards)?;
    let available = memory::available(Path::new("/"));
    memory::choose(flags.memory, available, shards).map(drop)
}

enum Event {
    Started(Result<broker::Running, broker::StartError>),
    Stop,
}

/// What the flags, the files that they name and the data directory say of a node.
struct Examined {
    known: Option<NodeId>,
    has_joined: bool,
    membership: Membership,
    security: Security,
}

fn examine(flags: &Flags) -> Result<Examined, Failure> {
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

fn run_node(flags: Flags) -> Result<(), Failure> {
    dev_cluster::die_with_parent();
    let Examined {
        known,
        has_joined,
        membership,
        mut security,
    } = examine(&flags)?;
    let log = flags.log_format;
    let wait_notice = membership.explain_wait(known.unwrap_or(FIRST_NODE));
    let (options, http_port, mut banner) =
        prepare(flags, membership, &mut security, known, has_joined)?;
    (security.keep_certificates_fresh()).map_err(Failure::system("start a thread"))?;
    let (sender, events) = mpsc::channel();
    let stop = sender.clone();
    signals::on_stop(move || drop(stop.send(Event::Stop)))
        .map_err(Failure::system("catch signals"))?;
    let (node, _http) = http_port.serve()?;

    service::starting(wait_notice.as_deref());
    let home = options.drives.home().root().to_owned();
    let broker = match options.peers {
        // It waits for nobody, so a signal can wait for it.
        None => broker::start(options)?,
        Some(_) => {
            let started = sender.clone();
            spawn(move || drop(started.send(Event::Started(broker::start(options)))))?;
            let Some(started) = wait_to_join(&events, wait_notice.as_deref(), &sender) else {
                info!("stopped before it had joined the cluster");
                return Ok(());
            };
            if started.as_ref().is_err_and(removal::is_refusal) {
                removal::mark(&home);
            }
            started?
        }
    };
    let controller = broker.controller().clone();
    banner.node_count = block_on(controller.status()).node_count();
    if banner.peer_address.is_some() {
        spawn(move || {
            if block_on(controller.removal()) {
                removal::mark(&home);
                sender.send(Event::Stop).ok();
            }
        })?;
    }
    node.serve(broker.handle());
    service::ready();
    log.announce(&banner.to_string());

    events.recv().ok();
    node.stop();
    service::stopping();
    info!("stopping; a second signal exits at once");
    broker.stop()?;
    info!("stopped cleanly");
    Ok(())
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<(), Failure> {
    let spawned = thread::Builder::new().spawn(work);
    spawned.map(drop).map_err(Failure::system("start a thread"))
}

/// `None` if a signal comes, and the start does not end soon enough to be followed by a clean stop.
fn wait_to_join(
    events: &Receiver<Event>,
    notice: Option<&str>,
    again: &Sender<Event>,
) -> Option<Result<broker::Running, broker::StartError>> {
    let mut patience = FIRST_WAIT_NOTICE;
    loop {
        match events.recv_timeout(patience) {
            Ok(Event::Started(started)) => return Some(started),
            Ok(Event::Stop) => break,
            Err(_) => notice.into_iter().for_each(|notice| info!("{notice}")),
        }
        patience = WAIT_NOTICE_INTERVAL;
    }
    let Ok(Event::Started(started)) = events.recv_timeout(LAST_CHANCE_TO_START) else {
        return None;
    };
    again.send(Event::Stop).ok();
    Some(started)
}

/// Claims everything a broker needs of the host.
fn prepare(
    flags: Flags,
    membership: Membership,
    security: &mut Security,
    known: Option<NodeId>,
    has_joined: bool,
) -> Result<(broker::Options, HttpPort, Banner), Failure> {
    let settings = NodeSettings::parse(flags.set)?;
    let shards = cores::claim(flags.cpus.as_ref(), flags.shards)?;
    let available = memory::available(Path::new("/"));
    let memory = memory::choose(flags.memory, available, shards)?;
    let max_open_files = limits::raise(shards)?;
    runtime::check_io_uring()?;

    let node = if membership.seeds.is_empty() || has_joined {
        known.unwrap_or(FIRST_NODE)
    } else {
        let credentials = Credentials::new(ANY_NODE, membership.secret.clone());
        let credentials = credentials.with_tls(security.peer_tls.clone());
        join::apply(&membership.seeds, &credentials, known)?
    };
    let losses = Losses {
        drives: &flags.lost_drive,
        has_peers: membership.voters.len() > 1 || !membership.seeds.is_empty(),
    };
    let drives = DriveSet::open(&flags.data_dir, node, losses)?;
    let (listeners, shown) = listen_for_clients(security)?;
    let (address, hosts) = (flags.http_listen, flags.http_host);
    let http_port = HttpPort::open(address, hosts, &shown, security, max_open_files)?;

    let advertised = shown[0].advertised.clone();
    if let Some(available) = available.filter(|available| *available < memory) {
        warn!("--memory {memory} is more than the {available} this process may use");
    }
    let is_local = |listener: &ShownListener| {
        (listener.advertised.resolve()).is_ok_and(|address| is_loopback(address.ip()))
    };
    if membership.spans_hosts() && shown.iter().all(is_local) {
        warn!("clients on other hosts cannot reach this node at {advertised}; set --listen");
    }
    let in_force = BrokerSettings::resolve(&settings, &Image::default());
    for (plan, listener) in security.listeners.iter().zip(&shown) {
        security.warn_of_listener(plan, listener.listening, &in_force);
    }
    security.warn_of_missing_superuser();
    settings
        .remarks()
        .for_each(|remark| tracing::info!("{remark}"));

    let endpoints = shown[1..].iter().map(|listener| Endpoint {
        listener: listener.name.clone(),
        host: listener.advertised.host.clone(),
        port: listener.advertised.port,
    });
    let endpoints = endpoints.collect();
    let peers = peer_port::open(membership, security, drives.home().root())?;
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
    Ok((options, http_port, banner))
}
