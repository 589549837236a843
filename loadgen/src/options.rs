//! The command line, in groups that subcommands can share.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Parser, Subcommand, value_parser};

use crate::endpoint::ConnectionOptions;
use crate::error::Error;
use crate::runner::random_topic_name;
use crate::scenario::{Scenario, defaults};
use crate::units::{self, GIB, Rate};
use crate::workload::{Acks, ColdBacklog, Compression, Group, GroupProtocol, Workload};

const MAX_LOCAL_NODES: u16 = 7;
const DEFAULT_MAX_BACKLOG_BYTES: u64 = GIB;
const DEFAULT_COLD_BACKLOG: ColdBacklog = ColdBacklog {
    bytes: 4 * GIB,
    readers: 4,
};

const RUN_EXAMPLES: &str = "\
Examples:
  ringwake-loadgen run
  ringwake-loadgen run --rate 50k --duration 1m --json latency.json
  ringwake-loadgen run --scenario many-partitions --partitions 10000
  ringwake-loadgen run --bootstrap HOST:9092 --replication-factor 3 --record-size 100

Exit codes: 0 done, 1 the audit failed, 2 bad options, 3 the run failed, 130 interrupted.";

/// Load generator for any broker that speaks the Kafka protocol
#[derive(Parser)]
#[command(name = "ringwake-loadgen", version, max_term_width = 100)]
pub struct CommandLine {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Measure throughput and latency, and check that every acknowledged record comes back
    #[command(after_help = RUN_EXAMPLES)]
    Run(Box<RunOptions>),
    /// Measure each replication factor with each acks setting, and draw a report
    Matrix(Box<crate::matrix::MatrixOptions>),
    /// Draw the results of earlier runs, side by side if there are several
    Report(crate::report::ReportOptions),
    /// Measure commits a second and their latency, and check what read_committed sees
    Transactions(Box<crate::transactions::TransactionsOptions>),
    /// Write and read while the nodes of a local cluster fail, and check that nothing is lost
    Verify(Box<crate::verify::VerifyOptions>),
    /// Measure what TLS and ACLs cost, and how closely quotas hold
    Security(Box<crate::security::SecurityOptions>),
    /// Started by `verify --transactions`
    #[command(hide = true)]
    VerifyWorker(crate::verify::WorkerOptions),
}

#[derive(Args)]
pub struct RunOptions {
    #[command(flatten)]
    pub target: TargetOptions,

    #[command(flatten)]
    pub workload: WorkloadOptions,

    #[command(flatten)]
    pub local_broker: LocalBrokerOptions,
}

#[derive(Args)]
pub struct TargetOptions {
    /// Brokers to drive [default: start a temporary local one]
    #[arg(
        long,
        short,
        aliases = ["brokers", "bootstrap-server"],
        value_name = "HOST:PORT,...",
        conflicts_with = "LocalBrokerOptions"
    )]
    pub bootstrap: Option<String>,

    /// Also write the results to this file; - is standard output
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,

    /// Give up when a broker has not answered for this long
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_timeout)]
    pub timeout: Duration,

    /// Name of the topic, which must not exist yet [default: a random one]
    #[arg(long, value_name = "NAME", value_parser = parse_topic_name)]
    pub topic: Option<String>,

    #[command(flatten)]
    pub connection: ConnectionOptions,
}

impl TargetOptions {
    pub fn topic_name(&self) -> String {
        self.topic.clone().unwrap_or_else(random_topic_name)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Load")]
pub struct WorkloadOptions {
    /// A named workload. It changes defaults, and options that are given win
    #[arg(long, short, value_name = "NAME")]
    pub scenario: Option<Scenario>,

    /// Records a second over all producers (100k), or bytes (50MB/s) [default: flat out]
    #[arg(long, short, default_value_ifs = defaults("rate"), value_parser = units::parse_rate)]
    rate: Option<Rate>,

    /// How long to measure
    #[arg(long, short, value_name = "TIME", default_value = "10s", value_parser = units::parse_duration)]
    duration: Duration,

    /// How long to run before measuring
    #[arg(long, value_name = "TIME", default_value = "2s", default_value_ifs = defaults("warm_up"), value_parser = units::parse_duration)]
    warm_up: Duration,

    /// Producers, each with its own connections
    #[arg(long, value_name = "N", default_value_t = 1, default_value_ifs = defaults("producers"), value_parser = value_parser!(u32).range(1..=1024))]
    producers: u32,

    /// Consumers, which divide the partitions among them; 0 skips the audit
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(0..=1024))]
    consumers: u32,

    /// Have the consumers join this group, which shares out the partitions and takes their commits
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    group: Option<String>,

    /// How the group's members agree [default: classic]
    #[arg(long, value_name = "NAME", requires = "group")]
    group_protocol: Option<GroupProtocol>,

    /// Size of each record's value
    #[arg(long, value_name = "SIZE", default_value = "1KiB", default_value_ifs = defaults("record_size"), value_parser = units::parse_size, help_heading = "Records")]
    record_size: u64,

    /// Number of distinct 8-byte keys; 0 sends none
    #[arg(long, value_name = "N", default_value = "0", value_parser = units::parse_count, help_heading = "Records")]
    keys: u64,

    /// Share of each value that a codec can remove
    #[arg(long, value_name = "SHARE", default_value = "50%", value_parser = units::parse_fraction, help_heading = "Records")]
    compressibility: f64,

    /// Replicas that must have a record before it is acknowledged
    #[arg(
        long,
        default_value = "all",
        allow_negative_numbers = true,
        help_heading = "Producers"
    )]
    acks: Acks,

    /// Codec for batches
    #[arg(
        long,
        value_name = "CODEC",
        default_value = "none",
        help_heading = "Producers"
    )]
    compression: Compression,

    /// Largest batch, before compression
    #[arg(long, value_name = "SIZE", default_value = "256KiB", value_parser = units::parse_size, help_heading = "Producers")]
    batch_size: u64,

    /// How long a batch waits for more records
    #[arg(long, value_name = "TIME", default_value = "1ms", default_value_ifs = defaults("linger"), value_parser = units::parse_duration, help_heading = "Producers")]
    linger: Duration,

    /// Most that each producer holds unacknowledged
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = units::parse_size, help_heading = "Producers")]
    buffer_size: u64,

    /// Most records that each producer has unacknowledged [default: as many as its buffer holds]
    #[arg(long, value_name = "N", default_value_ifs = defaults("in_flight"), value_parser = value_parser!(u32).range(1..), help_heading = "Producers")]
    in_flight: Option<u32>,

    /// Partitions of the topic
    #[arg(long, short, value_name = "N", default_value_t = 8, default_value_ifs = defaults("partitions"), value_parser = value_parser!(u32).range(1..=100_000), help_heading = "Topic")]
    partitions: u32,

    /// Replicas of each partition [default: the broker's]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=i16::MAX as i64), help_heading = "Topic")]
    replication_factor: Option<u16>,

    /// A topic setting, such as write.caching=true; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting, help_heading = "Topic")]
    topic_set: Vec<(String, String)>,

    /// Producers wait while the topic holds this much untrimmed [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size, help_heading = "Topic")]
    max_backlog: Option<u64>,

    /// Keep every record until the run ends, however much disk that takes
    #[arg(long, conflicts_with = "max_backlog", default_value_ifs = defaults("no_trim"), help_heading = "Topic")]
    no_trim: bool,

    /// How much to store; make it more than the brokers can cache [default: 4GiB]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size, help_heading = "Backlog scenario")]
    backlog_size: Option<u64>,

    /// Readers, which divide the backlog's partitions among them [default: 4]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=64), help_heading = "Backlog scenario")]
    backlog_readers: Option<u32>,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Temporary brokers")]
pub struct LocalBrokerOptions {
    /// How many to start [default: as many as a partition has replicas]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=i64::from(MAX_LOCAL_NODES)))]
    pub nodes: Option<u16>,

    /// Keep their data inside this directory [default: the first of $TMPDIR, /var/tmp and . that is on a disk]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,

    /// Shards of each [default: half the cores among them, leaving the rest to the load]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    pub shards: Option<u16>,

    /// Memory cap of each [default: a quarter of RAM among them]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size)]
    pub memory: Option<u64>,

    /// A broker setting; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting)]
    pub broker_set: Vec<(String, String)>,
}

impl LocalBrokerOptions {
    /// How many nodes to start for partitions with this many replicas.
    pub fn node_count(&self, replicas: u16) -> Result<u16, Error> {
        match self.nodes {
            Some(nodes) if nodes < replicas => Err(Error::Options(format!(
                "--replication-factor {replicas} is more than --nodes {nodes}\n  each replica needs a node of its own"
            ))),
            None if replicas > MAX_LOCAL_NODES => Err(Error::Options(format!(
                "--replication-factor {replicas} needs more than the {MAX_LOCAL_NODES} nodes that a temporary cluster can have"
            ))),
            nodes => Ok(nodes.unwrap_or(replicas)),
        }
    }
}

impl WorkloadOptions {
    pub fn to_workload(&self) -> Result<Workload, Error> {
        let mut workload = Workload {
            partitions: self.partitions,
            replication_factor: self.replication_factor,
            topic_settings: self.topic_set.iter().cloned().collect(),
            producers: self.producers,
            consumers: self.consumers,
            group: self.group.clone().map(|name| Group {
                name,
                protocol: self.group_protocol.unwrap_or(GroupProtocol::Classic),
            }),
            value_bytes: self.record_size,
            keys: self.keys,
            compression: self.compression,
            compressibility: self.compressibility,
            batch_bytes: self.batch_size,
            linger: self.linger,
            buffer_bytes: self.buffer_size,
            in_flight_records: self.in_flight,
            acks: self.acks,
            records_per_second: None,
            warm_up: self.warm_up,
            duration: self.duration,
            max_backlog_bytes: (self.max_backlog)
                .or((!self.no_trim).then_some(DEFAULT_MAX_BACKLOG_BYTES)),
        };
        workload.records_per_second = self
            .rate
            .map(|rate| rate.records_per_second(workload.record_bytes()));
        workload.validate()?;
        Ok(workload)
    }

    /// `None` unless this is the backlog scenario.
    pub fn to_cold_backlog(&self) -> Result<Option<ColdBacklog>, Error> {
        let refuse = |message: &str| Err(Error::Options(message.into()));
        match (self.scenario, self.backlog_size, self.backlog_readers) {
            (_, Some(0), _) => refuse("--backlog-size must be at least 1 B"),
            (Some(Scenario::Backlog), bytes, readers) => Ok(Some(ColdBacklog {
                bytes: bytes.unwrap_or(DEFAULT_COLD_BACKLOG.bytes),
                readers: readers.unwrap_or(DEFAULT_COLD_BACKLOG.readers),
            })),
            (_, None, None) => Ok(None),
            _ => refuse("--backlog-size and --backlog-readers need --scenario backlog"),
        }
    }
}

pub fn parse_setting(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => Err("expected NAME=VALUE"),
    }
}

pub fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    let timeout = units::parse_duration(text)?;
    let allowed = Duration::from_secs(1)..=Duration::from_secs(24 * 3600);
    (allowed.contains(&timeout).then_some(timeout)).ok_or("expected from 1s to 1d")
}

fn parse_topic_name(text: &str) -> Result<String, &'static str> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    ((1..=249).contains(&text.len()) && text.bytes().all(legal))
        .then(|| text.to_owned())
        .ok_or("expected 1 to 249 letters, digits, dots, underscores and hyphens")
}

#[cfg(test)]
pub mod tests {
    use super::*;

    fn parse(options: &str) -> Result<Workload, String> {
        let words = ["ringwake-loadgen", "run"].into_iter();
        let line = CommandLine::try_parse_from(words.chain(options.split_whitespace()));
        let Command::Run(run) = line.map_err(|error| error.to_string())?.command else {
            unreachable!("the first word is run")
        };
        (run.workload.to_cold_backlog())
            .and_then(|_| run.workload.to_workload())
            .map_err(|error| error.to_string())
    }

    /// The workload of `ringwake-loadgen run` with these options.
    pub fn workload(options: &str) -> Workload {
        parse(options).unwrap()
    }

    #[test]
    fn a_rate_in_bytes_counts_keys_and_values() {
        let workload = workload("--rate 1MB/s --record-size 92 --keys 1k");
        assert_eq!(workload.records_per_second, Some(10_000.0));
    }

    #[test]
    fn a_scenario_changes_the_defaults() {
        let producers = workload("--scenario many-producers");
        assert_eq!((producers.producers, producers.partitions), (64, 64));
        assert_eq!(producers.in_flight_records, Some(1));
        assert_eq!(
            (producers.value_bytes, producers.linger),
            (100, Duration::ZERO)
        );
        let partitions = workload("--scenario many-partitions --record-size 1kB");
        assert_eq!(
            (partitions.partitions, partitions.warm_up.as_secs()),
            (1000, 3)
        );
        assert_eq!(partitions.records_per_second, Some(5000.0));
        assert_eq!(partitions.max_backlog_bytes, None);
        assert_eq!(workload("").max_backlog_bytes, Some(GIB));
    }

    #[test]
    fn an_option_that_is_given_wins_over_the_scenario() {
        let given = workload("-p 10000 --scenario many-partitions --rate 7 --max-backlog 2GiB");
        assert_eq!(given.partitions, 10_000);
        assert_eq!(given.records_per_second, Some(7.0));
        assert_eq!(given.max_backlog_bytes, Some(2 * GIB));
    }

    #[test]
    fn bootstrap_has_the_other_names_that_it_has_in_the_ringwake_command() {
        for name in ["--brokers", "--bootstrap-server"] {
            let refusal = parse(&format!("{name} localhost:1 --shards 2")).unwrap_err();
            assert!(refusal.contains("cannot be used with"), "{refusal}");
        }
    }

    #[test]
    fn acks_takes_kafkas_other_name_for_all() {
        assert_eq!(workload("--acks -1").acks, Acks::All);
    }

    #[test]
    fn a_refusal_names_the_option() {
        for (options, named) in [
            ("--record-size 23", "--record-size"),
            ("--record-size 1GiB", "--record-size"),
            ("--batch-size 0", "--batch-size"),
            ("--partitions 2 --consumers 3", "--consumers"),
            ("--partitions 100000 --producers 11", "--producers"),
            ("--group g --consumers 0", "--group"),
            ("--group=", "--group"),
            ("--rate 0", "--rate"),
            ("--duration 0s", "--duration"),
            ("--duration 10", "--duration"),
            ("--timeout 0", "--timeout"),
            ("--buffer-size 1kB", "--buffer-size"),
            ("--max-backlog 1kB", "--max-backlog"),
            ("--max-backlog 1GB --no-trim", "--no-trim"),
            ("--in-flight 0", "--in-flight"),
            ("--linger 2m", "--linger"),
            ("--scenario many", "many-producers"),
            ("--scenario backlog --backlog-size 0", "--backlog-size"),
            ("--backlog-readers 2", "--scenario backlog"),
            ("--topic a/b", "--topic"),
            ("--topic-set retention.ms", "--topic-set"),
            ("--bootstrap localhost:1 --shards 2", "--shards"),
        ] {
            let message = parse(options).unwrap_err();
            assert!(message.contains(named), "{options}: {message}");
        }
    }
}
