//! Named workloads. A scenario is a set of defaults, so any option that is given wins.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Scenario {
    /// Drain a cold backlog, alone and then beside 20 MB/s of live traffic
    Backlog,
    /// 5 MB/s over 1,000 partitions, for the latency of acknowledgements
    ManyPartitions,
    /// 64 producers, each with one 100-byte record in flight
    ManyProducers,
}

/// A scenario, the field of an option, and that option's default in the scenario.
const DEFAULTS: [(&str, &str, &str); 11] = [
    ("backlog", "rate", "20MB/s"),
    ("backlog", "no_trim", "true"),
    ("many-partitions", "partitions", "1000"),
    ("many-partitions", "rate", "5MB/s"),
    // Long enough for each of 10,000 partitions to get its first record.
    ("many-partitions", "warm_up", "3s"),
    // Trimming every partition once a second would be more work than the load itself.
    ("many-partitions", "no_trim", "true"),
    ("many-producers", "producers", "64"),
    ("many-producers", "partitions", "64"),
    ("many-producers", "in_flight", "1"),
    ("many-producers", "record_size", "100"),
    ("many-producers", "linger", "0s"),
];

/// One option's defaults, as clap's `default_value_ifs` takes them.
pub fn defaults(field: &str) -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    let rows = DEFAULTS.into_iter().filter(move |row| row.1 == field);
    rows.map(|(scenario, _, value)| ("scenario", scenario, value))
}
