//! The `verify` subcommand: load on a local cluster while its nodes fail, and an audit of what
//! is left.
//!
//! [`options`] give a plan. A [`trial`] starts the tasks that [`write`] and [`read`], and causes
//! the faults of a [`schedule`]. The [`history`] judges what they saw, for the [`report`].

mod health;
mod history;
mod options;
mod read;
mod report;
mod schedule;
mod state;
mod summary;
mod trial;
mod write;

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use ringwake::client::Client;

pub use self::options::VerifyOptions;
use self::report::Report;
use self::state::State;
use self::trial::Trial;
use crate::error::{Error, Exit};
use crate::local_cluster::LocalCluster;
use crate::output;
use crate::run::{STANDARD_OUTPUT, check_writable};
use crate::stop::Stop;

pub async fn verify(options: &VerifyOptions) -> Result<Exit, Error> {
    let plan = options.to_plan()?;
    let json_to_stdout = options.json.as_deref() == Some(Path::new(STANDARD_OUTPUT));
    let json_file = options.json.as_deref().filter(|_| !json_to_stdout);
    json_file.map(check_writable).transpose()?;

    let stop = Stop::on_signals()?;
    output::note(&format!("Seed {}", plan.seed));
    // The backlog, and as much again in segments that are only partly trimmed.
    let backlog_bytes = plan.workload.max_backlog_bytes.unwrap_or(0);
    let disk_bytes = backlog_bytes.saturating_mul(2 * u64::from(plan.replicas));
    let starting = LocalCluster::start(&options.local_broker, plan.nodes, disk_bytes);
    let mut cluster = stop.unless_requested(starting).await?;
    let client = Client::connect(&cluster.bootstrap()).await;
    let client = client.map_err(Error::client("connect to the cluster"))?;
    output::note(&cluster.describe());

    let mut report = Report::new(&plan);
    report.local_broker_arguments = cluster.tuning().to_vec();
    let state = Arc::new(State::new(plan, client));
    let mut trial = Trial {
        state: Arc::clone(&state),
        cluster: &mut cluster,
        stop: &stop,
        report: &mut report,
    };
    match stop.unless_abandoned(trial.run()).await {
        Err(error @ Error::Interrupted) => return Err(error),
        Err(error @ Error::Options(_)) if report.faults.is_empty() => return Err(error),
        Err(error) => state.fail(error),
        Ok(()) => {}
    }

    report.seconds = state.started.elapsed().as_secs_f64();
    report.interrupted = stop.is_requested();
    let exit = report.conclude(&state.take_errors());
    if !report.passed {
        match cluster.keep_logs(&format!("ringwake-verify-{}-", report.seed)) {
            Ok(directory) => report.logs = Some(directory.display().to_string()),
            Err(error) => output::note(&format!("warning: {error}")),
        }
    }

    output::note("");
    if json_to_stdout {
        output::note(&summary::render(&report));
        let written = io::stdout().write_all(report.to_json().as_bytes());
        written.map_err(Error::io("write the report"))?;
    } else {
        output::print(&summary::render(&report));
    }
    if let Some(path) = json_file {
        std::fs::write(path, report.to_json())
            .map_err(Error::io(format!("write {}", path.display())))?;
    }
    Ok(exit)
}
