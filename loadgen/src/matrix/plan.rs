//! Which cells a matrix has, and the two workloads of each. Pure.

use std::time::Duration;

use super::options::MatrixOptions;
use crate::error::Error;
use crate::results::Cell;
use crate::units::{count, counted};
use crate::workload::Workload;

pub const MAX_CELLS: usize = 1000;
const DEFAULT_FACTORS: [u16; 3] = [1, 2, 3];
const SHORTEST_CELL: Duration = Duration::from_millis(500);
/// Hundredths of a cell's duration, to warm up and to measure.
const FLAT_OUT_SHARES: [u32; 2] = [10, 35];
const PACED_SHARES: [u32; 2] = [5, 50];

pub struct Plan<'a> {
    options: &'a MatrixOptions,
    /// Flat out, with acks varying fastest.
    workloads: Vec<Workload>,
}

impl<'a> Plan<'a> {
    pub fn new(options: &'a MatrixOptions) -> Result<Self, Error> {
        if options.duration < SHORTEST_CELL {
            return Err(Error::Options("--duration must be at least 500ms".into()));
        }
        if options.load < 0.01 {
            return Err(Error::Options("--load must be at least 1%".into()));
        }
        let axes = &options.axes;
        let factors = match &axes.replication_factor[..] {
            [] => &DEFAULT_FACTORS,
            factors => factors,
        };
        let mut workloads = vec![base_workload(options)];
        sweep(&mut workloads, &axes.partitions, |workload, value| {
            workload.partitions = value
        })?;
        sweep(&mut workloads, &axes.record_size, |workload, value| {
            workload.value_bytes = value
        })?;
        sweep(&mut workloads, &axes.compression, |workload, value| {
            workload.compression = value
        })?;
        sweep(&mut workloads, factors, |workload, value| {
            workload.replication_factor = Some(value)
        })?;
        sweep(&mut workloads, &axes.acks, |workload, value| {
            workload.acks = value
        })?;

        let plan = Self { options, workloads };
        for workload in &plan.workloads {
            plan.paced(workload, 1.0).validate()?;
        }
        Ok(plan)
    }

    pub fn greatest_factor(&self) -> u16 {
        let factors = self
            .workloads
            .iter()
            .filter_map(|workload| workload.replication_factor);
        factors.fold(1, u16::max)
    }

    /// For one replica: the backlog, and a segment of each partition that is only partly trimmed.
    pub fn disk_bytes_per_replica(&self) -> u64 {
        let needs = self.workloads.iter().map(|workload| {
            let segment_bytes = workload.all_topic_settings()["segment.bytes"]
                .parse()
                .unwrap_or(0u64);
            let segments_bytes = segment_bytes.saturating_mul(workload.partitions.into());
            segments_bytes.saturating_add(self.options.every_cell.max_backlog)
        });
        needs.fold(0, u64::max)
    }

    /// Too few brokers for a factor are an error if it was asked for, and otherwise skip its cells.
    pub fn cells(&self, brokers: usize) -> Result<Vec<Cell>, Error> {
        let greatest = self.greatest_factor();
        let has = format!("the cluster has {}", counted(brokers as u64, "broker"));
        let was_asked_for = !self.options.axes.replication_factor.is_empty();
        if brokers == 0 || (was_asked_for && usize::from(greatest) > brokers) {
            return Err(Error::Options(format!(
                "--replication-factor {greatest} needs as many brokers, and {has}"
            )));
        }
        let cell = |workload: &Workload| Cell {
            skipped: (workload.replication_factor.map_or(0, usize::from) > brokers)
                .then(|| format!("{has}, too few for a replication factor above {brokers}")),
            ..Cell::new(workload.clone())
        };
        Ok(self.workloads.iter().map(cell).collect())
    }

    /// The workload that measures latency in a cell that sustained this many records a second.
    pub fn paced(&self, flat_out: &Workload, sustained: f64) -> Workload {
        let rate = match self.options.rate {
            Some(rate) => rate.records_per_second(flat_out.record_bytes()),
            None => round_down(sustained * self.options.load).max(0.01),
        };
        let [warm_up, duration] = PACED_SHARES.map(|share| self.options.duration * share / 100);
        Workload {
            records_per_second: Some(rate),
            warm_up,
            duration,
            ..flat_out.clone()
        }
    }

    /// Short enough to draw latency over time.
    pub fn sample_interval(&self) -> Duration {
        (self.options.duration / 50).clamp(Duration::from_millis(50), Duration::from_secs(1))
    }
}

/// The axes take their first values, which clap ensures that they have.
fn base_workload(options: &MatrixOptions) -> Workload {
    let (axes, every_cell) = (&options.axes, &options.every_cell);
    let [warm_up, duration] = FLAT_OUT_SHARES.map(|share| options.duration * share / 100);
    Workload {
        partitions: axes.partitions[0],
        replication_factor: None,
        topic_settings: every_cell.topic_set.iter().cloned().collect(),
        producers: every_cell.producers,
        consumers: every_cell.consumers,
        group: None,
        value_bytes: axes.record_size[0],
        keys: every_cell.keys,
        compression: axes.compression[0],
        compressibility: every_cell.compressibility,
        batch_bytes: every_cell.batch_size,
        linger: every_cell.linger,
        buffer_bytes: every_cell.buffer_size,
        in_flight_records: None,
        acks: axes.acks[0],
        records_per_second: None,
        warm_up,
        duration,
        max_backlog_bytes: Some(every_cell.max_backlog),
    }
}

/// Replaces each workload with one for each distinct value.
fn sweep<T: Copy + PartialEq>(
    workloads: &mut Vec<Workload>,
    values: &[T],
    set: fn(&mut Workload, T),
) -> Result<(), Error> {
    if workloads.len() * values.len() > MAX_CELLS {
        let most = count(MAX_CELLS as u64);
        return Err(Error::Options(format!(
            "the axes make more than {most} cells"
        )));
    }
    for mut workload in std::mem::take(workloads) {
        for (index, value) in values.iter().enumerate() {
            if !values[..index].contains(value) {
                set(&mut workload, *value);
                workloads.push(workload.clone());
            }
        }
    }
    Ok(())
}

/// To two significant digits, so that the rate is easy to repeat with `run --rate`.
fn round_down(rate: f64) -> f64 {
    let unit = 10f64.powf(rate.log10().floor() - 1.0);
    (rate / unit).floor() * unit
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::workload::Acks;

    #[derive(Parser)]
    struct CommandLine {
        #[command(flatten)]
        options: MatrixOptions,
    }

    fn options(line: &str) -> MatrixOptions {
        CommandLine::parse_from(["matrix"].into_iter().chain(line.split_whitespace())).options
    }

    fn cells(line: &str, brokers: usize) -> Result<Vec<Cell>, Error> {
        Plan::new(&options(line))?.cells(brokers)
    }

    fn paced(line: &str, sustained: f64) -> (Workload, Workload) {
        let options = options(line);
        let plan = Plan::new(&options).unwrap();
        (
            plan.workloads[0].clone(),
            plan.paced(&plan.workloads[0], sustained),
        )
    }

    #[test]
    fn by_default_each_factor_meets_each_acks() {
        let cells = cells("", 3).unwrap();
        let found = cells
            .iter()
            .map(|cell| (cell.workload.replication_factor, cell.workload.acks));
        let expected = [1, 2, 3]
            .map(|factor| [Acks::None, Acks::Leader, Acks::All].map(|acks| (Some(factor), acks)));
        assert_eq!(Vec::from_iter(found), expected.concat());
        assert!(cells.iter().all(|cell| cell.skipped.is_none()));
    }

    #[test]
    fn axes_multiply_and_a_repeated_value_counts_once() {
        let cells = cells(
            "--acks all,-1 --record-size 100,1kB --compression none,lz4",
            3,
        );
        assert_eq!(cells.unwrap().len(), 12);
    }

    #[test]
    fn a_small_cluster_skips_default_factors_and_refuses_chosen_ones() {
        let skipped = cells("", 2)
            .unwrap()
            .into_iter()
            .filter(|cell| cell.skipped.is_some());
        assert_eq!(
            Vec::from_iter(skipped.map(|cell| cell.workload.replication_factor)),
            [Some(3); 3]
        );
        let refusal = cells("--replication-factor 1,3", 2).unwrap_err();
        assert!(refusal.to_string().contains("has 2 brokers"));
    }

    #[test]
    fn a_cells_runs_add_up_to_its_duration() {
        let (first, second) = paced("--duration 7s", 1.0);
        let total = first.warm_up + first.duration + second.warm_up + second.duration;
        assert_eq!(total, Duration::from_secs(7));
    }

    #[test]
    fn latency_is_measured_at_a_round_share_of_the_throughput_or_at_the_given_rate() {
        let rate = |line| paced(line, 259_000.0).1.records_per_second;
        assert_eq!(rate(""), Some(120_000.0));
        assert_eq!(rate("--load 10%"), Some(25_000.0));
        assert_eq!(rate("--rate 1MB/s --record-size 100"), Some(10_000.0));
    }

    #[test]
    fn a_cell_that_could_not_run_is_refused_before_any_does() {
        let many = (1..200)
            .map(|number| number.to_string())
            .collect::<Vec<_>>()
            .join(",");
        for (line, named) in [
            ("--record-size 100,3", "--record-size"),
            ("--partitions 8,1 --consumers 2", "--consumers"),
            ("--duration 1ms", "--duration"),
            ("--load 0%", "--load"),
            ("--rate 0", "--rate"),
            (&format!("--partitions {many}"), "1,000 cells"),
        ] {
            let message = cells(line, 3).unwrap_err().to_string();
            assert!(message.contains(named), "{line}: {message}");
        }
    }
}
