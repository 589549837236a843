//! What runs measured. These types are the JSON format: within a version, fields may be added
//! (with a default, so that older files still read) but never renamed, removed or redefined.

use std::io::Read;

use base64::Engine;
use flate2::read::ZlibDecoder;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Deserializer, Serializer, V2DeflateSerializer};
use serde::{Deserialize, Serialize};

use crate::audit::Audit;
use crate::machine::Machine;
use crate::scenario::Scenario;
use crate::units::MIB;
use crate::workload::{Acks, ColdBacklog, Workload};

pub const FORMAT: &str = "ringwake-loadgen-results";
pub const VERSION: u32 = 1;
/// Below this share of the set rate, the brokers did not keep up.
const KEPT_UP: f64 = 0.95;
/// More than any histogram of three significant digits takes.
const MAX_HISTOGRAM_BYTES: u64 = MIB;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Results {
    pub format: String,
    pub version: u32,
    pub loadgen_version: String,
    /// Where the load generator ran.
    pub machine: Machine,
    pub target: Target,
    pub runs: Vec<Run>,
    /// How a matrix's runs belong together. Empty for anything else.
    #[serde(default)]
    pub cells: Vec<Cell>,
    #[serde(default)]
    pub scenario: Option<Scenario>,
    /// Of the backlog scenario, whose runs are the live traffic without and with the readers.
    #[serde(default)]
    pub backlog: Option<BacklogRates>,
}

impl Results {
    pub fn new(target: Target, runs: Vec<Run>) -> Self {
        Self {
            format: FORMAT.into(),
            version: VERSION,
            loadgen_version: env!("CARGO_PKG_VERSION").into(),
            machine: Machine::describe(),
            target,
            runs,
            cells: Vec::new(),
            scenario: None,
            backlog: None,
        }
    }
}

/// Of any subcommand's results.
pub fn to_json(results: &impl Serialize) -> String {
    serde_json::to_string_pretty(results).expect("every map key is a string") + "\n"
}

/// How the JSON of `verify`, `transactions` and `security` starts.
#[derive(Serialize)]
pub struct Header {
    format: &'static str,
    version: u32,
    loadgen_version: &'static str,
    machine: Machine,
}

impl Header {
    pub fn new(format: &'static str, version: u32) -> Self {
        Self {
            format,
            version,
            loadgen_version: env!("CARGO_PKG_VERSION"),
            machine: Machine::describe(),
        }
    }
}

/// The brokers that were driven.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub bootstrap: String,
    pub brokers: usize,
    /// The arguments of `ringwake start` that tuned a temporary broker; `None` for any other.
    pub local_broker_arguments: Option<Vec<String>>,
}

/// How fast a backlog was written and read, with nothing else going on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BacklogRates {
    #[serde(flatten)]
    pub backlog: ColdBacklog,
    pub fill: Throughput,
    pub drain_alone: Throughput,
}

/// One combination of a matrix's axes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    /// Of its flat-out run, whether or not that completed.
    pub workload: Workload,
    /// The index in [`Results::runs`] of the flat-out run.
    pub throughput_run: Option<usize>,
    /// Likewise, of the run at a fixed rate.
    pub latency_run: Option<usize>,
    /// Why a run is missing.
    pub failure: Option<String>,
    /// Why it was not measured at all.
    pub skipped: Option<String>,
}

impl Cell {
    pub fn new(workload: Workload) -> Self {
        Self {
            workload,
            throughput_run: None,
            latency_run: None,
            failure: None,
            skipped: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub started_unix_ms: u64,
    pub workload: Workload,
    pub topic: String,
    /// What the topic had, whether asked for or the broker's default.
    pub replication_factor: usize,
    /// The smallest in-sync set seen in any partition; `None` if none was looked at.
    #[serde(default)]
    pub fewest_in_sync_replicas: Option<usize>,
    pub interrupted: bool,
    /// The workload's duration, unless the run was interrupted.
    pub measured_seconds: f64,
    /// Acknowledged or, with `acks=0`, written to the socket.
    pub produced: Throughput,
    pub consumed: Option<Throughput>,
    /// What was read from a backlog in the measured time.
    #[serde(default)]
    pub drained: Option<Throughput>,
    /// `None` unless the brokers were temporary ones.
    #[serde(default)]
    pub broker_usage: Option<BrokerUsage>,
    pub latency: Latencies,
    pub audit: Audit,
    /// Why a producer first gave up on a record.
    pub first_failure: Option<String>,
    /// Records that were due at the set rate but never sent.
    pub unsent_records: u64,
    /// The longest that any producer waited, in all, for the topic to be trimmed.
    pub held_back_seconds: f64,
    pub trimmed_records: u64,
    pub timeline: Vec<Interval>,
}

impl Run {
    /// What was both written and read back; any more than that only builds a backlog. `None` if
    /// nothing was measured, or nothing tells what arrived.
    pub fn sustained_records_per_second(&self) -> Option<f64> {
        let produced = self.produced.records_per_second;
        match self.consumed {
            _ if self.measured_seconds == 0.0 => None,
            Some(consumed) => Some(produced.min(consumed.records_per_second)),
            None => (self.workload.acks != Acks::None).then_some(produced),
        }
    }

    /// Whether producers and consumers kept up with the set rate, if there was one.
    pub fn held_its_rate(&self) -> bool {
        let rate = self.workload.records_per_second.unwrap_or(0.0);
        let due_records = rate * self.measured_seconds;
        let kept_up = |side: Throughput| side.records as f64 + 1.0 > KEPT_UP * due_records;
        self.unsent_records == 0 && kept_up(self.produced) && self.consumed.is_none_or(kept_up)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Throughput {
    pub records: u64,
    pub records_per_second: f64,
    /// Of keys and values, before compression.
    pub bytes_per_second: f64,
}

impl Throughput {
    pub fn new(records: u64, record_bytes: u64, seconds: f64) -> Self {
        let records_per_second = if seconds > 0.0 {
            records as f64 / seconds
        } else {
            0.0
        };
        Self {
            records,
            records_per_second,
            bytes_per_second: records_per_second * record_bytes as f64,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BrokerUsage {
    /// Of all nodes, in the measured time.
    pub cpu_seconds: f64,
    pub cores: f64,
    /// Of what was produced. `None` if the brokers used too little CPU to count.
    pub bytes_per_cpu_second: Option<f64>,
    /// Of the largest node, warm-up included.
    pub peak_resident_bytes: u64,
}

impl BrokerUsage {
    /// `None` if nothing was measured.
    pub fn new(
        cpu_seconds: f64,
        peak_resident_bytes: u64,
        produced: Throughput,
        seconds: f64,
    ) -> Option<Self> {
        let cores = cpu_seconds / seconds;
        (seconds > 0.0).then(|| Self {
            cpu_seconds,
            cores,
            bytes_per_cpu_second: (cores > 0.0).then(|| produced.bytes_per_second / cores),
            peak_resident_bytes,
        })
    }
}

/// Each counts from when a record was due, and is `None` if no record was measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latencies {
    /// Until the producer took the record. It is part of the other two.
    pub send_lag: Option<Latency>,
    pub acknowledgement: Option<Latency>,
    pub end_to_end: Option<Latency>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub records: u64,
    pub mean_us: u64,
    pub p50_us: u64,
    pub p90_us: u64,
    pub p99_us: u64,
    pub p99_9_us: u64,
    pub p99_99_us: u64,
    pub max_us: u64,
    /// All of it, in microseconds: HdrHistogram's compressed V2 encoding, in base64.
    pub histogram: String,
}

impl Latency {
    pub fn from_histogram(micros: &Histogram<u64>) -> Option<Self> {
        if micros.is_empty() {
            return None;
        }
        let mut encoded = Vec::new();
        V2DeflateSerializer::new()
            .serialize(micros, &mut encoded)
            .expect("counts fit in 63 bits, and a Vec takes any write");
        Some(Self {
            records: micros.len(),
            mean_us: micros.mean().round() as u64,
            p50_us: micros.value_at_quantile(0.5),
            p90_us: micros.value_at_quantile(0.9),
            p99_us: micros.value_at_quantile(0.99),
            p99_9_us: micros.value_at_quantile(0.999),
            p99_99_us: micros.value_at_quantile(0.9999),
            max_us: micros.max(),
            histogram: base64::engine::general_purpose::STANDARD.encode(encoded),
        })
    }

    /// `None` if the text is damaged.
    pub fn to_histogram(&self) -> Option<Histogram<u64>> {
        let encoded = base64::engine::general_purpose::STANDARD
            .decode(&self.histogram)
            .ok()?;
        // Both encodings start with a cookie and a length. The library would allocate whatever the
        // inner length asks for, so it is checked here first.
        let mut plain = Vec::new();
        let mut inflating = ZlibDecoder::new(encoded.get(8..)?).take(MAX_HISTOGRAM_BYTES);
        inflating.read_to_end(&mut plain).ok()?;
        let length = u32::from_be_bytes(*plain.get(4..)?.first_chunk()?);
        if length as usize > plain.len() {
            return None;
        }
        let micros: Histogram<u64> = Deserializer::new().deserialize(&mut &plain[..]).ok()?;
        (self.records > 0 && micros.len() == self.records).then_some(micros)
    }
}

/// What completed in one stretch of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    /// Since the start of the warm-up.
    pub start_seconds: f64,
    pub end_seconds: f64,
    pub produced: Option<Completions>,
    pub consumed: Option<Completions>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Completions {
    pub records: u64,
    pub p50_us: u64,
    pub p99_us: u64,
    pub max_us: u64,
}

impl Completions {
    pub fn from_histogram(micros: &Histogram<u64>) -> Option<Self> {
        (!micros.is_empty()).then(|| Self {
            records: micros.len(),
            p50_us: micros.value_at_quantile(0.5),
            p99_us: micros.value_at_quantile(0.99),
            max_us: micros.max(),
        })
    }
}

#[cfg(test)]
pub mod tests {
    use serde_json::Value;

    use super::*;

    const VERSION_1: &str = include_str!("../tests/golden/results-v1.json");

    pub fn golden() -> Results {
        serde_json::from_str(VERSION_1).unwrap()
    }

    /// Fields may have been added since; none may have gone or changed.
    fn assert_kept(old: &Value, new: &Value) {
        match old {
            Value::Object(fields) => {
                for (name, value) in fields {
                    assert_kept(value, new.get(name).expect(name));
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    assert_kept(item, &new[index]);
                }
            }
            _ => assert_eq!(old, new),
        }
    }

    #[test]
    fn the_brokers_cost_is_per_second_of_their_cpu_time() {
        let usage = |cpu| BrokerUsage::new(cpu, 0, Throughput::new(4000, 100, 8.0), 8.0).unwrap();
        assert_eq!(usage(2.0).cores, 0.25);
        assert_eq!(usage(2.0).bytes_per_cpu_second, Some(200_000.0));
        assert_eq!(usage(0.0).bytes_per_cpu_second, None);
    }

    #[test]
    fn a_version_1_file_is_read_and_written_with_every_field() {
        let results = golden();
        assert_eq!(
            (results.format.as_str(), results.version),
            (FORMAT, VERSION)
        );
        assert_kept(
            &VERSION_1.parse().unwrap(),
            &to_json(&results).parse().unwrap(),
        );
    }
}
