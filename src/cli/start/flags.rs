//! The arguments of `ringwake start`, which are also the keys of its configuration.

use std::path::PathBuf;

use clap::value_parser;
use tracing::level_filters::LevelFilter;

use crate::cli::address::Address;
use crate::cli::cores::MAX_SHARDS;
use crate::cli::listeners::ListenerFlags;
use crate::cli::logging::LogFormat;
use crate::cli::membership::ClusterFlags;
use crate::cli::security::SecurityFlags;
use crate::cli::size::Size;
use crate::cli::{dev_cluster, http_port};
use crate::host::CpuList;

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
pub(in crate::cli) struct Flags {
    /// Where to keep the data. Created if missing, on a file system with direct IO. Give it once
    /// for each drive
    #[arg(long, value_name = "DIR", default_value = "./data")]
    pub(in crate::cli) data_dir: Vec<PathBuf>,

    /// Give up a drive that is gone for good, by the id that the log names. Its partitions that
    /// have no other replica begin again empty. May be repeated
    #[arg(long, value_name = "ID", value_parser = parse_drive_id, conflicts_with = "dev_cluster")]
    pub(super) lost_drive: Vec<u64>,

    #[command(flatten)]
    pub(in crate::cli) listeners: ListenerFlags,

    /// Where to serve the console, the REST proxy, metrics and health checks [default:
    /// 127.0.0.1:9644, or a free port if that is in use]
    #[arg(long, value_name = "HOST:PORT", value_parser = Address::parse)]
    pub(in crate::cli) http_listen: Option<Address>,

    /// A name that plain HTTP requests may be addressed to, besides this host's and the advertised
    /// ones. May be repeated
    #[arg(long, value_name = "NAME", value_parser = http_port::parse_host)]
    pub(super) http_host: Vec<String>,

    /// Threads that own partitions, each pinned to a core unless there are more shards than cores
    /// or other nodes on this host [default: one for each CPU it may use, or from 8 physical cores
    /// on, for each core]
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true)]
    #[arg(value_parser = value_parser!(u16).range(1..=i64::from(MAX_SHARDS)))]
    pub(in crate::cli) shards: Option<u16>,

    /// The CPUs to pin the shards to, such as 2-7,10-15. Each gets one unless --shards is given
    #[arg(long, value_name = "LIST", conflicts_with = "dev_cluster")]
    pub(in crate::cli) cpus: Option<CpuList>,

    /// The cap on buffers and caches, such as 512MiB or 4GiB, taken as needed. At least 16MiB for
    /// each shard [default: a quarter of RAM or of the cgroup's limit]
    #[arg(long, value_name = "SIZE")]
    pub(in crate::cli) memory: Option<Size>,

    /// This broker's id. A data directory keeps the id it was first used with [default: the
    /// directory's; in a new one 1, or with --join an unused id]
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    #[arg(value_parser = value_parser!(i32).range(0..=i64::from(i32::MAX)))]
    pub(super) node_id: Option<i32>,

    /// A broker setting, by its Kafka name. May be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting)]
    pub(in crate::cli) set: Vec<(String, String)>,

    /// What to log on standard error: off, error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub(super) log_level: LevelFilter,

    /// Text, or one JSON object a line
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub(in crate::cli) log_format: LogFormat,

    #[command(flatten)]
    pub(in crate::cli) security: SecurityFlags,

    #[command(flatten)]
    pub(super) cluster: ClusterFlags,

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
    pub(super) dev_cluster: Option<u16>,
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
