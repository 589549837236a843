//! What `security` measured. Its field names are the JSON format.

use ringwake::client::QuotaKind;
use serde::Serialize;

use crate::results::{Header, Run};
use crate::units::{counted, figure, span};
use crate::workload::Workload;

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    header: Header,
    nodes: u16,
    pub interrupted: bool,
    pub comparisons: Vec<Comparison>,
    pub quotas: Vec<QuotaResult>,
}

#[derive(Serialize)]
pub struct Comparison {
    feature: String,
    load: &'static str,
    workload: Workload,
    local_broker_arguments: Vec<String>,
    /// The share of the records a second that the feature takes away.
    throughput_cost: Option<Spread>,
    /// The share that it adds to the brokers' CPU time for a record.
    cpu_cost: Option<Spread>,
    pairs: Vec<Pair>,
}

#[derive(Serialize)]
pub struct Pair {
    pub without: Sample,
    pub with: Sample,
}

#[derive(Clone, Copy, Serialize)]
pub struct Sample {
    pub records_per_second: f64,
    /// `None` if the brokers used too little to count, or no record arrived.
    cpu_micros_per_record: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
struct Spread {
    median: f64,
    least: f64,
    most: f64,
}

#[derive(Serialize)]
pub struct QuotaResult {
    kind: &'static str,
    shards: u16,
    workload: Workload,
    quota_bytes_per_second: f64,
    /// Of values alone. The quota also counts their framing.
    bytes_per_second: f64,
    /// The share by which that is above the quota.
    deviation: f64,
}

impl Sample {
    pub fn of(run: &Run) -> Self {
        let records_per_second = run.sustained_records_per_second().unwrap_or(0.0);
        let cpu = (run.broker_usage).map(|it| it.cores * 1e6 / records_per_second);
        Self {
            records_per_second,
            cpu_micros_per_record: cpu.filter(|it| it.is_normal()),
        }
    }
}

impl Spread {
    /// A ratio to a run in which nothing arrived is left out.
    fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<_> = values.filter(|it| it.is_finite()).collect();
        values.sort_by(f64::total_cmp);
        Some(Self {
            least: *values.first()?,
            most: *values.last()?,
            median: values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]),
        })
    }
}

impl Comparison {
    pub fn new(
        feature: &str,
        load: &'static str,
        workload: Workload,
        tuning: &[String],
        pairs: Vec<Pair>,
    ) -> Self {
        let lost = |it: &Pair| 1.0 - it.with.records_per_second / it.without.records_per_second;
        let added = |it: &Pair| {
            Some(it.with.cpu_micros_per_record? / it.without.cpu_micros_per_record? - 1.0)
        };
        Self {
            feature: feature.to_owned(),
            load,
            workload,
            local_broker_arguments: tuning.to_vec(),
            throughput_cost: Spread::of(pairs.iter().map(lost)),
            cpu_cost: Spread::of(pairs.iter().filter_map(added)),
            pairs,
        }
    }

    fn lines(&self) -> [String; 3] {
        let row = |name: &str, read: fn(&Sample) -> Option<f64>, cost: Option<Spread>| {
            let median = |side: fn(&Pair) -> &Sample| {
                let spread = Spread::of(self.pairs.iter().map(side).filter_map(read));
                spread.map_or("-".into(), |it| figure(it.median))
            };
            let (without, with) = (median(|it| &it.without), median(|it| &it.with));
            let cost = cost.map_or("-".into(), |it| {
                let [median, least, most] = [it.median, it.least, it.most].map(percent);
                format!("{median} (from {least} to {most})")
            });
            format!("  {name:<24}{without:>10} without{with:>10} with   cost {cost}")
        };
        let rounds = counted(self.pairs.len() as u64, "round");
        [
            format!("{}, {}: medians of {rounds}", self.feature, self.load),
            row(
                "records/s",
                |it| Some(it.records_per_second),
                self.throughput_cost,
            ),
            row(
                "broker CPU, µs a record",
                |it| it.cpu_micros_per_record,
                self.cpu_cost,
            ),
        ]
    }
}

impl QuotaResult {
    pub fn new(kind: QuotaKind, quota: f64, shards: u16, run: &Run) -> Self {
        let limited = match kind {
            QuotaKind::ConsumerByteRate => run.consumed,
            _ => Some(run.produced),
        };
        let bytes_per_second = limited.map_or(0.0, |it| it.bytes_per_second);
        Self {
            kind: kind.key(),
            shards,
            workload: run.workload.clone(),
            quota_bytes_per_second: quota,
            bytes_per_second,
            deviation: bytes_per_second / quota - 1.0,
        }
    }

    fn line(&self) -> String {
        format!(
            "{} of {} MB/s: {} MB/s ({}) over {} on {}",
            self.kind,
            figure(self.quota_bytes_per_second / 1e6),
            figure(self.bytes_per_second / 1e6),
            percent(self.deviation),
            span(self.workload.duration.as_secs_f64()),
            counted(self.shards, "shard"),
        )
    }
}

impl Report {
    pub fn new(nodes: u16) -> Self {
        Self {
            header: Header::new("ringwake-loadgen-security", 1),
            nodes,
            interrupted: false,
            comparisons: Vec::new(),
            quotas: Vec::new(),
        }
    }

    pub fn summary(&self) -> String {
        let comparisons = self.comparisons.iter().flat_map(Comparison::lines);
        let mut lines: Vec<_> = comparisons.collect();
        lines.extend(self.quotas.iter().map(QuotaResult::line));
        lines.extend(self.interrupted.then(|| "Interrupted".to_owned()));
        lines.join("\n")
    }
}

fn percent(share: f64) -> String {
    format!("{:+.1}%", share * 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(rates: &[(f64, f64)]) -> Comparison {
        let sample = |records_per_second| Sample {
            records_per_second,
            cpu_micros_per_record: Some(1e6 / records_per_second),
        };
        let pairs = rates.iter().map(|&(without, with)| Pair {
            without: sample(without),
            with: sample(with),
        });
        Comparison::new(
            "TLS",
            "load",
            Workload::idempotent(100),
            &[],
            pairs.collect(),
        )
    }

    #[test]
    fn a_cost_is_taken_within_each_pair_so_a_drift_and_one_bad_run_do_not_move_it() {
        let comparison = compare(&[(1000.0, 500.0), (4000.0, 2000.0), (2000.0, 250.0)]);
        let spread = |median, least, most| {
            Some(Spread {
                median,
                least,
                most,
            })
        };
        assert_eq!(comparison.throughput_cost, spread(0.5, 0.5, 0.875));
        assert_eq!(comparison.cpu_cost, spread(1.0, 1.0, 7.0));
    }

    #[test]
    fn the_median_of_an_even_number_lies_between_the_middle_two() {
        assert_eq!(
            Spread::of([4.0, 1.0, 2.0, 9.0].into_iter()).unwrap().median,
            3.0
        );
        assert_eq!(Spread::of([f64::NAN].into_iter()), None);
    }
}
