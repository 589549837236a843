//! The `matrix` subcommand: for each cell of a [`plan`], a flat-out run to find its throughput and
//! then a run at a fixed rate to measure its latency.
//!
//! A cell that fails is recorded as such and the rest go on. Whatever was measured is reported,
//! also after an interrupt.

mod brokers;
mod options;
mod plan;
mod progress;

use crate::error::{Error, Exit};
use crate::output;
use crate::report::{self, Source};
use crate::results::{Cell, Results, Run, to_json};
use crate::run::exit_for;
use crate::runner::Event;
use crate::stop::Stop;
use crate::workload::Workload;
use brokers::Brokers;
pub use options::MatrixOptions;
pub use plan::MAX_CELLS;
use plan::Plan;
use progress::Progress;

const INTERRUPTED: &str = "the matrix was interrupted";

pub async fn matrix(options: &MatrixOptions) -> Result<Exit, Error> {
    let plan = Plan::new(options)?;
    report::prepare(&options.out)?;
    output::warn_of_debug_build();
    let stop = Stop::on_signals()?;
    let brokers = stop
        .unless_requested(Brokers::open(options, &plan, &stop))
        .await?;
    brokers.announce(output::note);
    let target = brokers.target.clone();
    let mut cells = plan.cells(target.brokers)?;
    let reasons: Vec<&String> = cells
        .iter()
        .filter_map(|cell| cell.skipped.as_ref())
        .collect();
    if let Some(reason) = reasons.first() {
        output::note(&format!(
            "warning: skipping {} of {} cells: {reason}",
            reasons.len(),
            cells.len()
        ));
    }

    let sweep = Sweep {
        options,
        plan: &plan,
        stop: &stop,
        brokers: Some(brokers),
        progress: Progress::new(cells.len() - reasons.len(), options.duration),
        runs: Vec::new(),
    };
    let (runs, exit) = sweep.measure_all(&mut cells).await?;

    let mut results = Results::new(target, runs);
    results.cells = cells;
    report::write(&options.out.join("results.json"), &to_json(&results))?;
    output::note("");
    let name = "results".into();
    report::publish(&[Source { name, results }], &options.title, &options.out)?;
    Ok(exit)
}

struct Sweep<'a> {
    options: &'a MatrixOptions,
    plan: &'a Plan<'a>,
    stop: &'a Stop,
    /// Dropped when a cell fails, so that the next has a fresh connection or a fresh cluster.
    brokers: Option<Brokers>,
    progress: Progress,
    runs: Vec<Run>,
}

impl Sweep<'_> {
    /// Fails only if it ends before anything was measured, leaving nothing to report.
    async fn measure_all(mut self, cells: &mut [Cell]) -> Result<(Vec<Run>, Exit), Error> {
        let mut exits = Vec::new();
        for cell in cells.iter_mut().filter(|cell| cell.skipped.is_none()) {
            if self.stop.is_requested() {
                cell.skipped = Some(INTERRUPTED.into());
                exits.push(Exit::Interrupted);
                continue;
            }
            self.progress.start_cell(&cell.workload);
            match self.measure(cell).await {
                Ok(()) => {}
                Err(error @ (Error::Interrupted | Error::Options(_))) if self.runs.is_empty() => {
                    return Err(error);
                }
                Err(Error::Interrupted) => {
                    match cell.throughput_run {
                        Some(_) => {
                            cell.failure =
                                Some("interrupted before its latency was measured".into())
                        }
                        None => cell.skipped = Some(INTERRUPTED.into()),
                    }
                    exits.push(Exit::Interrupted);
                }
                Err(error) => {
                    self.progress.note(&format!("  failed: {error}"));
                    cell.failure = Some(error.to_string());
                    exits.push(error.exit());
                    self.brokers = None;
                }
            }
        }
        exits.extend(self.runs.iter().map(exit_for));
        let gravest = [
            Exit::AuditFailed,
            Exit::RunFailed,
            Exit::BadOptions,
            Exit::Interrupted,
        ];
        let exit = gravest.into_iter().find(|exit| exits.contains(exit));
        Ok((self.runs, exit.unwrap_or(Exit::Success)))
    }

    async fn measure(&mut self, cell: &mut Cell) -> Result<(), Error> {
        let flat_out = self.run(&cell.workload).await?;
        cell.throughput_run = Some(flat_out);
        if self.stop.is_requested() {
            return Err(Error::Interrupted);
        }
        let sustained = self.runs[flat_out].sustained_records_per_second();
        let sustained = sustained
            .filter(|records| *records > 0.0)
            .ok_or(Error::NothingArrived)?;
        cell.latency_run = Some(
            self.run(&self.plan.paced(&cell.workload, sustained))
                .await?,
        );
        Ok(())
    }

    /// Returns the index of the run.
    async fn run(&mut self, workload: &Workload) -> Result<usize, Error> {
        let brokers = match &mut self.brokers {
            Some(brokers) => brokers,
            None => {
                let opening = Brokers::open(self.options, self.plan, self.stop);
                let brokers = self.stop.unless_requested(opening).await?;
                brokers.announce(|text| self.progress.note(text));
                self.brokers.insert(brokers)
            }
        };
        tokio::select! {
            () = brokers.rest() => {}
            () = self.stop.requested() => return Err(Error::Interrupted),
        }
        let observe = |event: Event<'_>| self.progress.handle(workload, event);
        let run = brokers.run(workload, &observe).await?;
        self.progress.finish_run(&run);
        self.runs.push(run);
        Ok(self.runs.len() - 1)
    }
}
