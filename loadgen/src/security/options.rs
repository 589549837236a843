//! The options of `security`, and the workloads that they come to.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};

use crate::error::Error;
use crate::options::{LocalBrokerOptions, parse_setting, parse_timeout};
use crate::units::{self, KIB, MIB};
use crate::workload::Workload;

const EXAMPLES: &str = "\
Examples:
  ringwake-loadgen security
  ringwake-loadgen security --only tls --nodes 3 --json tls.json
  ringwake-loadgen security --only acls --acls 10k --rounds 15

Exit codes: 0 done, 1 an audit failed, 2 bad options, 3 a run failed, 130 interrupted.";

pub const BACKLOG_BYTES: u64 = 512 * MIB;
const PARTITIONS: u32 = 8;
const SMALL_REQUEST_PRODUCERS: u32 = 16;
/// Enough for their connections to fall on every shard.
const CLIENTS_UNDER_QUOTA: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Part {
    Tls,
    Acls,
    Quotas,
}

#[derive(Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("nodes", |nodes| nodes.help("How many to start, each with a replica of every partition. Quotas are measured on one [default: 1]")))]
pub struct SecurityOptions {
    /// What to measure [default: all]
    #[arg(long, value_name = "PART,...", value_delimiter = ',')]
    only: Vec<Part>,

    /// Pairs of runs, without and with, for each comparison
    #[arg(long, value_name = "N", default_value_t = 7, value_parser = value_parser!(u32).range(1..=1000))]
    pub rounds: u32,

    /// How long to measure in each run of a pair
    #[arg(long, short, value_name = "TIME", default_value = "3s", value_parser = units::parse_duration)]
    duration: Duration,

    /// How long each run goes before it is measured
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = units::parse_duration)]
    warm_up: Duration,

    /// How many ACLs to compare with one
    #[arg(long, value_name = "N", default_value = "1k", value_parser = parse_acl_count)]
    pub acls: u64,

    /// The quota on writing, and then on reading
    #[arg(long, value_name = "RATE", default_value = "10MB/s", value_parser = parse_quota)]
    pub quota: f64,

    /// How long to measure under each quota
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = units::parse_duration)]
    quota_duration: Duration,

    /// A topic setting; may be repeated [default: write.caching=true, so that the disk hides no cost]
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting)]
    topic_set: Vec<(String, String)>,

    /// Give up when a broker has not answered for this long
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_timeout)]
    pub timeout: Duration,

    /// Also write the results to this file; - is standard output
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,

    #[command(flatten)]
    pub local_broker: LocalBrokerOptions,
}

impl SecurityOptions {
    pub fn includes(&self, part: Part) -> bool {
        self.only.is_empty() || self.only.contains(&part)
    }

    pub fn node_count(&self) -> u16 {
        self.local_broker.nodes.unwrap_or(1)
    }

    pub fn validate(&self) -> Result<(), Error> {
        if self.quota_duration.is_zero() {
            return Err(Error::Options("--quota-duration must be above 0".into()));
        }
        let compared = self.compared_workloads().map(|(_, workload)| workload);
        (compared.iter().chain([&self.writing(), &self.reading()])).try_for_each(Workload::validate)
    }

    /// One in which the cost of each byte shows, and one for that of each request.
    pub fn compared_workloads(&self) -> [(&'static str, Workload); 2] {
        let small_requests = Workload {
            producers: SMALL_REQUEST_PRODUCERS,
            in_flight_records: Some(1),
            linger: Duration::ZERO,
            ..self.flat_out(100)
        };
        [
            ("large batches", self.flat_out(KIB)),
            ("small requests", small_requests),
        ]
    }

    /// Producers that want more than the quota. Their buffers are small, so that they empty soon.
    pub fn writing(&self) -> Workload {
        Workload {
            producers: CLIENTS_UNDER_QUOTA,
            replication_factor: Some(1),
            batch_bytes: 16 * KIB,
            buffer_bytes: 256 * KIB,
            duration: self.quota_duration,
            ..self.flat_out(KIB)
        }
    }

    /// Consumers that have twice the quota to read.
    pub fn reading(&self) -> Workload {
        Workload {
            consumers: CLIENTS_UNDER_QUOTA,
            records_per_second: Some(2.0 * self.quota / KIB as f64),
            ..self.writing()
        }
    }

    fn flat_out(&self, value_bytes: u64) -> Workload {
        let cached = ("write.caching".to_owned(), "true".to_owned());
        Workload {
            partitions: PARTITIONS,
            replication_factor: Some(self.node_count()),
            topic_settings: [cached].into_iter().chain(self.topic_set.clone()).collect(),
            warm_up: self.warm_up,
            duration: self.duration,
            max_backlog_bytes: Some(BACKLOG_BYTES),
            ..Workload::idempotent(value_bytes)
        }
    }
}

/// Whole bytes a second, as Kafka's quotas are. Below the least, a run would see no records.
fn parse_quota(text: &str) -> Result<f64, &'static str> {
    match units::parse_size(text.strip_suffix("/s").unwrap_or(text)) {
        Ok(bytes @ 1_000..=100_000_000_000) => Ok(bytes as f64),
        _ => Err("expected from 1kB/s to 100GB/s"),
    }
}

/// Half of them are removed in one request, and a broker removes up to 10,000 in one.
fn parse_acl_count(text: &str) -> Result<u64, &'static str> {
    let count = units::parse_count(text)?;
    ((1..=20_000).contains(&count).then_some(count)).ok_or("expected from 1 to 20k")
}
