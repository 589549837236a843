//! The options of `verify`, and the plan that they come to.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, value_parser};

use super::bank::BankPlan;
use super::bank::worker::SESSION_TIMEOUT;
use super::schedule::Kind;
use crate::error::Error;
use crate::options::{LocalBrokerOptions, parse_setting, parse_timeout};
use crate::units::{self, Rate};
use crate::workload::{GroupProtocol, Workload};

const EXAMPLES: &str = "\
Examples:
  ringwake-loadgen verify
  ringwake-loadgen verify --faults kill,freeze --duration 10m --seed 7
  ringwake-loadgen verify --faults none --flat-out --duration 10m
  ringwake-loadgen verify --transactions --duration 10m
  ringwake-loadgen verify --secure --transactions
  ringwake-loadgen verify --grow

Exit codes: 0 passed, 1 wrong data or a false failover, 2 bad options, 3 a node died, the cluster
did not recover or a delivery failed, 130 interrupted.";

const DEFAULT_NODES: u16 = 3;
/// With fewer, no majority is left to take the emptied node back.
const NODES_FOR_WIPE: u16 = 3;

#[derive(Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("nodes", |nodes| nodes.help("How many to start [default: 3]")))]
pub struct VerifyOptions {
    /// How long to go on starting faults, or with --grow to load the cluster between its steps
    #[arg(long, short, value_name = "TIME", default_value = "1m", value_parser = units::parse_duration)]
    duration: Duration,

    /// Kinds of fault: kill, freeze, stop, cascade, kill-all and wipe. Or none, to look for false
    /// failovers [default: all that the cluster should survive]
    #[arg(long, value_name = "KIND,...", value_parser = parse_faults)]
    faults: Option<Faults>,

    /// Instead of faults: grow one node to four, replace a dead one and shrink to three, and check
    /// that the cluster evens itself out after each step
    #[arg(long, conflicts_with_all = ["faults", "nodes", "replication_factor"])]
    grow: bool,

    /// Decides the faults, their targets and their lengths [default: a random one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// Give up when the cluster has not recovered after this long
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = parse_timeout)]
    timeout: Duration,

    /// Turn on TLS, client certificates, SASL and TLS between nodes, and run the load under ACLs and a quota
    #[arg(long)]
    secure: bool,

    /// Also write the report to this file; - is standard output
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,

    /// Records a second over all producers (100k), or bytes (50MB/s)
    #[arg(long, short, default_value = "2k", value_parser = units::parse_rate, help_heading = "Load")]
    rate: Rate,

    /// Write as fast as the cluster allows
    #[arg(long, conflicts_with = "rate", help_heading = "Load")]
    flat_out: bool,

    /// Producers, each of which writes to every partition
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = value_parser!(u32).range(1..=64), help_heading = "Load")]
    producers: u32,

    /// Size of each record's value
    #[arg(long, value_name = "SIZE", default_value = "1KiB", value_parser = units::parse_size, help_heading = "Load")]
    record_size: u64,

    /// Partitions of the topic
    #[arg(long, short, value_name = "N", default_value_t = 6, value_parser = value_parser!(u32).range(1..=10_000), help_heading = "Topic")]
    partitions: u32,

    /// Replicas of each partition [default: 3, or every node if there are fewer]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..), help_heading = "Topic")]
    replication_factor: Option<u16>,

    /// A topic setting, such as write.caching=true; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting, help_heading = "Topic")]
    topic_set: Vec<(String, String)>,

    /// The most that the topic holds. At half of this the oldest records are read back and trimmed
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = units::parse_size, help_heading = "Topic")]
    max_backlog: u64,

    /// Also book each record as a transfer between accounts, in transactions, by workers that are
    /// killed and frozen; and check that the books balance
    #[arg(long, help_heading = "Transactions")]
    transactions: bool,

    /// Worker processes, which form one consumer group
    #[arg(long, value_name = "N", default_value_t = 3, requires = "transactions", value_parser = value_parser!(u32).range(1..=64), help_heading = "Transactions")]
    workers: u32,

    /// How the group's members agree
    #[arg(
        long,
        value_name = "NAME",
        default_value = "classic",
        requires = "transactions",
        help_heading = "Transactions"
    )]
    group_protocol: GroupProtocol,

    #[command(flatten)]
    local_broker: LocalBrokerOptions,
}

#[derive(Clone)]
struct Faults(Vec<Kind>);

/// One verification, with every default filled in.
pub struct Plan {
    pub seed: u64,
    pub nodes: u16,
    pub replicas: u16,
    /// If so, `nodes` and `replicas` are those that it begins with.
    pub grows: bool,
    /// Empty when the run grows the cluster, or looks for false failovers.
    pub kinds: Vec<Kind>,
    pub timeout: Duration,
    pub backlog_records: u64,
    pub workload: Workload,
    pub bank: Option<BankPlan>,
    pub is_secure: bool,
    pub local_broker: LocalBrokerOptions,
}

impl VerifyOptions {
    pub fn to_plan(&self) -> Result<Plan, Error> {
        let needed = (self.local_broker).node_count(self.replication_factor.unwrap_or(1))?;
        let usual = if self.grow { 1 } else { DEFAULT_NODES };
        let nodes = (self.local_broker.nodes).unwrap_or(needed.max(usual));
        let replicas = self.replication_factor.unwrap_or(nodes.min(DEFAULT_NODES));
        let workload = self.workload(replicas);
        workload.validate()?;
        Ok(Plan {
            // Short enough to retype, and for any reader of JSON to keep exact.
            seed: self.seed.unwrap_or_else(|| fastrand::u32(..).into()),
            nodes,
            replicas,
            grows: self.grow,
            kinds: self.kinds(nodes >= NODES_FOR_WIPE && replicas > 1)?,
            timeout: self.timeout,
            backlog_records: self.max_backlog / workload.record_bytes(),
            workload,
            bank: self.transactions.then_some(BankPlan {
                workers: self.workers,
                group_protocol: self.group_protocol,
                ledger_partitions: self.partitions.max(2),
            }),
            is_secure: self.secure,
            local_broker: self.brokers(),
        })
    }

    /// Workers come and go every few seconds, so their group has to be quick to notice.
    fn brokers(&self) -> LocalBrokerOptions {
        let mut brokers = self.local_broker.clone();
        for (name, time) in [
            ("group.initial.rebalance.delay.ms", Duration::ZERO),
            ("group.min.session.timeout.ms", SESSION_TIMEOUT),
            ("group.consumer.session.timeout.ms", SESSION_TIMEOUT),
        ] {
            if self.transactions && brokers.broker_set.iter().all(|(given, _)| given != name) {
                (brokers.broker_set).push((name.into(), time.as_millis().to_string()));
            }
        }
        brokers
    }

    fn kinds(&self, survives_wipe: bool) -> Result<Vec<Kind>, Error> {
        let is_survivable = |kind: &Kind| survives_wipe || *kind != Kind::Wipe;
        match &self.faults {
            None if self.grow => Ok(Vec::new()),
            None => Ok(Kind::ALL.into_iter().filter(is_survivable).collect()),
            Some(Faults(kinds)) if kinds.iter().all(is_survivable) => Ok(kinds.clone()),
            Some(_) => Err(Error::Options(format!(
                "--faults wipe needs at least {NODES_FOR_WIPE} nodes and 2 replicas\n  with fewer, no cluster survives the loss of a disk"
            ))),
        }
    }

    fn workload(&self, replicas: u16) -> Workload {
        Workload {
            partitions: self.partitions,
            replication_factor: Some(replicas),
            topic_settings: self.topic_set.iter().cloned().collect(),
            producers: self.producers,
            records_per_second: (!self.flat_out)
                .then(|| self.rate.records_per_second(self.record_size)),
            duration: self.duration,
            max_backlog_bytes: Some(self.max_backlog),
            ..Workload::idempotent(self.record_size)
        }
    }
}

fn parse_faults(text: &str) -> Result<Faults, String> {
    if text == "none" {
        return Ok(Faults(Vec::new()));
    }
    let names: Vec<&str> = text.split(',').collect();
    let known = Kind::ALL.map(Kind::name);
    if !names.iter().all(|name| known.contains(name)) {
        return Err(format!("expected none, or some of {}", known.join(",")));
    }
    let is_named = |kind: &Kind| names.contains(&kind.name());
    Ok(Faults(Kind::ALL.into_iter().filter(is_named).collect()))
}

#[cfg(test)]
pub mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct CommandLine {
        #[command(flatten)]
        options: VerifyOptions,
    }

    pub fn plan(options: &str) -> Result<Plan, String> {
        let words = std::iter::once("verify").chain(options.split_whitespace());
        let line = CommandLine::try_parse_from(words).map_err(|error| error.to_string())?;
        line.options.to_plan().map_err(|error| error.to_string())
    }

    #[test]
    fn by_default_a_disk_is_wiped_only_if_another_has_its_records() {
        assert_eq!(plan("").unwrap().kinds, Kind::ALL);
        for options in ["--nodes 2", "--replication-factor 1"] {
            assert!(!plan(options).unwrap().kinds.contains(&Kind::Wipe));
        }
    }

    #[test]
    fn a_refusal_names_the_option() {
        for (options, named) in [
            ("--faults none,kill", "--faults"),
            ("--faults burn", "--faults"),
            ("--faults wipe --nodes 1", "--faults"),
            ("--nodes 3 --replication-factor 4", "--nodes"),
            ("--grow --nodes 3", "--nodes"),
            ("--grow --faults kill", "--faults"),
            ("--flat-out --rate 5", "--rate"),
            ("--workers 2", "--transactions"),
            ("--record-size 0", "--record-size"),
            ("--max-backlog 1kB", "--max-backlog"),
        ] {
            let message = plan(options).err().unwrap();
            assert!(message.contains(named), "{options}: {message}");
        }
    }
}
