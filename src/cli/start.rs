//! `ringwake start`: checks the flags and the host, runs a broker, and stops it on a signal.
//!
//! Whatever can be checked without touching the data directory is checked first.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use clap::value_parser;
use tracing::level_filters::LevelFilter;
use tracing::{info, warn};

use super::address::{Address, Advertise, is_wildcard};
use super::banner::Banner;
use super::failure::Failure;
use super::signals::StopSignals;
use super::size::Size;
use super::{limits, memory};
use crate::metadata::NodeSettings;
use crate::protocol::NodeId;
use crate::runtime::net::Listener;
use crate::storage::DataDirectory;
use crate::{broker, http, runtime};

const DEFAULT_HTTP_PORT: u16 = 9644;
const MAX_SHARDS: u16 = 1024;

const EXAMPLES: &str = "\
Examples:
  Serve 127.0.0.1:9092 from ./data
    ringwake start

  Serve other hosts too
    ringwake start --listen 0.0.0.0:9092 --advertise broker.example.com --data-dir /var/lib/ringwake

  Run a second, small broker beside the first
    ringwake start --listen 127.0.0.1:9093 --data-dir data2 --shards 1 --memory 256MiB

  Change the defaults for topics
    ringwake start --set num.partitions=12 --set auto.create.topics.enable=false";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Flags {
    /// Where to keep the data. Created if missing, on a file system with direct IO
    #[arg(long, value_name = "DIR", default_value = "./data")]
    data_dir: PathBuf,

    /// Where to serve Kafka clients. Port 0 picks a free port
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:9092")]
    #[arg(value_parser = Address::parse)]
    listen: Address,

    /// Where clients are told to connect [default: --listen, with an address of this host in place
    /// of 0.0.0.0]
    #[arg(long, value_name = "HOST[:PORT]", value_parser = Advertise::parse)]
    advertise: Option<Advertise>,

    /// Where to serve GET /health [default: 127.0.0.1:9644, or a free port if that is in use]
    #[arg(long, value_name = "HOST:PORT", value_parser = Address::parse)]
    http_listen: Option<Address>,

    /// Threads that own partitions, each pinned to a core unless there are more shards than cores
    /// [default: the cores it may use]
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true)]
    #[arg(value_parser = value_parser!(u16).range(1..=i64::from(MAX_SHARDS)))]
    shards: Option<u16>,

    /// The cap on buffers and caches, such as 512MiB or 4GiB, taken as needed. At least 16MiB for
    /// each shard [default: a quarter of RAM or of the cgroup's limit]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,

    /// This broker's id. A data directory keeps the id it was first used with
    #[arg(
        long,
        value_name = "ID",
        default_value_t = 1,
        allow_negative_numbers = true
    )]
    #[arg(value_parser = value_parser!(i32).range(0..=i64::from(i32::MAX)))]
    node_id: i32,

    /// A broker setting, by its Kafka name. May be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting)]
    set: Vec<(String, String)>,

    /// What to log on standard error: off, error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

fn parse_setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once('=')
        .ok_or("expected NAME=VALUE, such as num.partitions=12")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

pub(super) fn run(flags: Flags) -> Result<(), Failure> {
    start_logging(flags.log_level);
    let (options, http_listener, banner) = prepare(flags)?;
    let mut signals = StopSignals::catch().map_err(Failure::system("catch signals"))?;
    let phase = Phase::starting();
    let _http = http::Server::start(http_listener, phase.routes())
        .map_err(Failure::system("start the HTTP server"))?;

    let broker = broker::start(options)?;
    phase.enter(Ok(broker.health()));
    // A broker goes on serving even if nobody reads its output.
    io::stdout().write_all(banner.to_string().as_bytes()).ok();

    signals.wait();
    phase.enter(Err("stopping"));
    info!("stopping; a second signal exits at once");
    broker.stop()?;
    info!("stopped cleanly");
    Ok(())
}

fn start_logging(level: LevelFilter) {
    tracing_subscriber::fmt()
        .with_max_level(level)
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
        .with_target(false)
        .log_internal_errors(false)
        .try_init()
        // A program that embeds the broker may have set up its own.
        .ok();
}

/// Claims everything a broker needs of the host.
fn prepare(flags: Flags) -> Result<(broker::Options, Listener, Banner), Failure> {
    let node = NodeId(flags.node_id);
    let settings = NodeSettings::parse(flags.set)?;
    let every_core = || runtime::usable_cores().min(MAX_SHARDS.into());
    let shards = flags.shards.map_or_else(every_core, usize::from);
    let available = memory::available(Path::new("/"));
    let memory = memory::choose(flags.memory, available, shards)?;
    let max_open_files = limits::raise(shards)?;
    runtime::check_io_uring()?;

    let data_directory = DataDirectory::open(&flags.data_dir, node)?;
    let listener = listen("--listen", &flags.listen)?;
    let http_listener = match &flags.http_listen {
        Some(address) => listen("--http-listen", address)?,
        None => listen_on_default_http_port()?,
    };

    let listening = listener.local_addr();
    let is_guess = flags.advertise.is_none() && is_wildcard(listening.ip());
    let advertised = flags.listen.advertised(listening, flags.advertise);
    if is_guess {
        info!("telling clients to connect to {advertised}; if they cannot, set --advertise");
    }
    if let Some(available) = available.filter(|available| *available < memory) {
        warn!("--memory {memory} is more than the {available} this process may use");
    }
    settings.warnings().for_each(|warning| warn!("{warning}"));

    let banner = Banner {
        node,
        listening,
        advertised: advertised.clone(),
        http: http_listener.local_addr(),
        data_directory: data_directory.root().to_owned(),
        shards,
        memory,
    };
    let options = broker::Options {
        data_directory,
        listener,
        advertised_host: advertised.host,
        advertised_port: advertised.port,
        node,
        shards,
        memory_bytes: usize::try_from(memory.0).unwrap_or(usize::MAX),
        max_open_files,
        settings,
        rack: None,
        peers: None,
    };
    Ok((options, http_listener, banner))
}

fn listen(flag: &'static str, address: &Address) -> Result<Listener, Failure> {
    address.listen().map_err(|source| Failure::Listen {
        flag,
        address: address.clone(),
        source,
    })
}

/// A port that nobody asked for is no reason to refuse to start a second broker.
fn listen_on_default_http_port() -> Result<Listener, Failure> {
    if let Ok(listener) = Listener::bind(([127, 0, 0, 1], DEFAULT_HTTP_PORT).into()) {
        return Ok(listener);
    }
    let any_port = Address {
        host: "127.0.0.1".to_owned(),
        port: 0,
    };
    let listener = listen("--http-listen", &any_port)?;
    warn!(
        "port {DEFAULT_HTTP_PORT} is in use, so the health check is on {}; --http-listen chooses",
        listener.local_addr()
    );
    Ok(listener)
}

/// What the health check reports: the broker's own answer, or why there is no broker to ask.
struct Phase(Arc<Mutex<Result<broker::Health, &'static str>>>);

impl Phase {
    fn starting() -> Self {
        Self(Arc::new(Mutex::new(Err("starting"))))
    }

    fn enter(&self, phase: Result<broker::Health, &'static str>) {
        *self.0.lock().expect("nothing panics under this lock") = phase;
    }

    fn routes(&self) -> axum::Router {
        let phase = Arc::clone(&self.0);
        http::routes(move || {
            let phase = phase
                .lock()
                .expect("nothing panics under this lock")
                .clone();
            async move { phase?.check().await }
        })
    }
}
