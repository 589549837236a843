//! The command line of `matrix`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, value_parser};

use crate::endpoint::ConnectionOptions;
use crate::options::{LocalBrokerOptions, parse_setting, parse_timeout};
use crate::units::{self, Rate};
use crate::workload::{Acks, Compression};

const EXAMPLES: &str = "\
Examples:
  ringwake-loadgen matrix
  ringwake-loadgen matrix --bootstrap HOST:9092 --duration 2m --rate 50MB/s
  ringwake-loadgen matrix --replication-factor 3 --record-size 100,1KiB --compression none,lz4

Exit codes: 0 done, 1 an audit failed, 2 bad options, 3 a cell failed, 130 interrupted.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct MatrixOptions {
    /// Brokers to drive [default: start a temporary local cluster]
    #[arg(
        long,
        short,
        aliases = ["brokers", "bootstrap-server"],
        value_name = "HOST:PORT,...",
        conflicts_with = "LocalBrokerOptions"
    )]
    pub bootstrap: Option<String>,

    /// Directory for report.html, chart.svg, results.json and the histograms
    #[arg(long, short, value_name = "DIR", default_value = "ringwake-report")]
    pub out: PathBuf,

    /// Heading of the report
    #[arg(long, value_name = "TEXT", default_value = "Replication factor × acks")]
    pub title: String,

    /// How long to load each cell: 45% flat out and 55% at a fixed rate, warm-ups included
    #[arg(long, short, value_name = "TIME", default_value = "10s", value_parser = units::parse_duration)]
    pub duration: Duration,

    /// Measure latency at this share of each cell's throughput
    #[arg(long, value_name = "SHARE", default_value = "50%", value_parser = units::parse_fraction)]
    pub load: f64,

    /// Measure latency at this rate in every cell instead: records a second (100k), or bytes (50MB/s)
    #[arg(long, short, value_parser = units::parse_rate, conflicts_with = "load")]
    pub rate: Option<Rate>,

    /// Give up on a cell when a broker has not answered for this long
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_timeout)]
    pub timeout: Duration,

    #[command(flatten)]
    pub connection: ConnectionOptions,

    #[command(flatten)]
    pub axes: Axes,

    #[command(flatten)]
    pub every_cell: EveryCell,

    #[command(flatten)]
    pub local_broker: LocalBrokerOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Axes")]
pub struct Axes {
    /// Replicas of each partition [default: those of 1,2,3 that the cluster has the nodes for]
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = value_parser!(u16).range(1..=i16::MAX as i64))]
    pub replication_factor: Vec<u16>,

    /// Replicas that must have a record before it is acknowledged
    #[arg(
        long,
        value_name = "ACKS,...",
        value_delimiter = ',',
        default_value = "0,1,all",
        allow_negative_numbers = true
    )]
    pub acks: Vec<Acks>,

    /// Partitions of the topic
    #[arg(long, short, value_name = "N,...", value_delimiter = ',', default_value = "6", value_parser = value_parser!(u32).range(1..=100_000))]
    pub partitions: Vec<u32>,

    /// Size of each record's value
    #[arg(long, value_name = "SIZE,...", value_delimiter = ',', default_value = "1KiB", value_parser = units::parse_size)]
    pub record_size: Vec<u64>,

    /// Codec for batches
    #[arg(
        long,
        value_name = "CODEC,...",
        value_delimiter = ',',
        default_value = "none"
    )]
    pub compression: Vec<Compression>,
}

#[derive(Args)]
#[command(next_help_heading = "In every cell")]
pub struct EveryCell {
    /// Producers, each with its own connections
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=1024))]
    pub producers: u32,

    /// Consumers, which divide the partitions among them
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=1024))]
    pub consumers: u32,

    /// Number of distinct 8-byte keys; 0 sends none
    #[arg(long, value_name = "N", default_value = "0", value_parser = units::parse_count)]
    pub keys: u64,

    /// Share of each value that a codec can remove
    #[arg(long, value_name = "SHARE", default_value = "50%", value_parser = units::parse_fraction)]
    pub compressibility: f64,

    /// Largest batch, before compression
    #[arg(long, value_name = "SIZE", default_value = "256KiB", value_parser = units::parse_size)]
    pub batch_size: u64,

    /// How long a batch waits for more records
    #[arg(long, value_name = "TIME", default_value = "1ms", value_parser = units::parse_duration)]
    pub linger: Duration,

    /// Most that each producer holds unacknowledged
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = units::parse_size)]
    pub buffer_size: u64,

    /// A topic setting, such as write.caching=true; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting)]
    pub topic_set: Vec<(String, String)>,

    /// Producers wait while the topic holds this much untrimmed
    #[arg(long, value_name = "SIZE", default_value = "512MiB", value_parser = units::parse_size)]
    pub max_backlog: u64,
}
