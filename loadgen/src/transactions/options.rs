//! The options of `transactions`, and the plan that they come to.

use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};
use serde::Serialize;

use crate::error::Error;
use crate::options::{LocalBrokerOptions, TargetOptions, parse_setting};
use crate::units;
use crate::workload::Workload;

const EXAMPLES: &str = "\
Examples:
  ringwake-loadgen transactions
  ringwake-loadgen transactions --producers 64 --records 100 --spread 8 --replication-factor 3
  ringwake-loadgen transactions --bootstrap HOST:9092 --abort 10% --json commits.json

Exit codes: 0 done, 1 the audit failed, 2 bad options, 3 the run failed, 130 interrupted.";

#[derive(Clone, Copy, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// KIP-890's, if the broker offers it
    Newest,
    /// A request to add partitions before writing to them, and one epoch for many transactions
    Classic,
}

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct TransactionsOptions {
    #[command(flatten)]
    pub target: TargetOptions,

    /// How long to measure
    #[arg(long, short, value_name = "TIME", default_value = "10s", value_parser = units::parse_duration, help_heading = "Load")]
    duration: Duration,

    /// How long to run before measuring
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = units::parse_duration, help_heading = "Load")]
    warm_up: Duration,

    /// Producers, each of which does one transaction after another
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=1024), help_heading = "Load")]
    producers: u32,

    /// Records in a transaction
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u32).range(1..=1_000_000), help_heading = "Load")]
    records: u32,

    /// Partitions that a transaction writes to [default: 2, or 1 if there is one record or partition]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..), help_heading = "Load")]
    spread: Option<u32>,

    /// Size of each record's value
    #[arg(long, value_name = "SIZE", default_value = "100", value_parser = units::parse_size, help_heading = "Load")]
    record_size: u64,

    /// Share of the transactions to abort once their records are written
    #[arg(long, value_name = "SHARE", default_value = "0%", value_parser = units::parse_fraction, help_heading = "Load")]
    abort: f64,

    /// How producers run transactions
    #[arg(
        long,
        value_name = "NAME",
        default_value = "newest",
        help_heading = "Load"
    )]
    protocol: Protocol,

    /// Partitions of the topic, which the transactions take in turn
    #[arg(long, short, value_name = "N", default_value_t = 8, value_parser = value_parser!(u32).range(1..=10_000), help_heading = "Topic")]
    partitions: u32,

    /// Replicas of each partition [default: the broker's]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=i16::MAX as i64), help_heading = "Topic")]
    replication_factor: Option<u16>,

    /// A topic setting, such as write.caching=true; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting, help_heading = "Topic")]
    topic_set: Vec<(String, String)>,

    /// The run ends early when the topic holds this much, since nothing is trimmed
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = units::parse_size, help_heading = "Topic")]
    max_backlog: u64,

    #[command(flatten)]
    pub local_broker: LocalBrokerOptions,
}

#[derive(Clone, Serialize)]
pub struct Plan {
    pub workload: Workload,
    pub records_per_transaction: u32,
    pub partitions_per_transaction: u32,
    pub abort_share: f64,
    pub protocol: Protocol,
}

impl TransactionsOptions {
    pub fn to_plan(&self) -> Result<Plan, Error> {
        let widest = self.records.min(self.partitions);
        let spread = self.spread.unwrap_or(widest.min(2));
        if spread > widest {
            return Err(Error::Options(format!(
                "--spread {spread} is more than --records or --partitions"
            )));
        }
        let workload = Workload {
            duration: self.duration,
            warm_up: self.warm_up,
            producers: self.producers,
            partitions: self.partitions,
            replication_factor: self.replication_factor,
            topic_settings: self.topic_set.iter().cloned().collect(),
            max_backlog_bytes: Some(self.max_backlog),
            ..Workload::idempotent(self.record_size)
        };
        workload.validate()?;
        Ok(Plan {
            workload,
            records_per_transaction: self.records,
            partitions_per_transaction: spread,
            abort_share: self.abort,
            protocol: self.protocol,
        })
    }
}
