//! The `verify` subcommand: load on a local cluster while its nodes fail, and an audit of what
//! is left.
//!
//! [`options`] give a plan. A [`trial`] starts the tasks that [`write`] and [`read`], and causes
//! the faults of a [`schedule`]. The [`history`] judges what they saw, for the [`report`].
//! With `--transactions`, a [`bank`] works on the same records. With `--secure`, the cluster is
//! [locked down](secure). With `--grow`, the steps of [`growth`] take the place of the faults.

mod bank;
mod growth;
mod health;
mod history;
mod options;
mod read;
mod report;
mod schedule;
mod secure;
mod state;
mod summary;
mod trial;
mod write;

use std::path::PathBuf;
use std::sync::Arc;

use self::bank::Bank;
pub use self::bank::worker::{WorkerOptions, work};
pub use self::options::VerifyOptions;
use self::report::Report;
use self::state::State;
use self::trial::Trial;
use crate::error::{Error, Exit};
use crate::local_cluster::{LocalCluster, Protection, Size};
use crate::output;
use crate::output::destination::Destination;
use crate::stop::Stop;

pub async fn verify(options: &VerifyOptions) -> Result<Exit, Error> {
    let plan = options.to_plan()?;
    let destination = Destination::new(options.json.as_deref())?;

    let stop = Stop::on_signals()?;
    output::note(&format!("Seed {}", plan.seed));
    // The backlog, and as much again in segments that are only partly trimmed.
    let backlog_bytes = plan.workload.max_backlog_bytes.unwrap_or(0);
    let copies = if plan.grows {
        growth::NODES
    } else {
        plan.replicas
    };
    let disk_bytes = backlog_bytes.saturating_mul(2 * u64::from(copies));
    let protection = plan.is_secure.then_some(Protection::Everything);
    let size = Size {
        first: plan.nodes,
        most: if plan.grows {
            growth::NODES
        } else {
            plan.nodes
        },
    };
    let starting = LocalCluster::start_sized(&plan.local_broker, size, disk_bytes, protection);
    let mut cluster = stop.unless_requested(starting).await?;
    if plan.is_secure {
        stop.unless_requested(secure::lock_down(&cluster, &plan))
            .await?;
    }
    let client = cluster.endpoint()?.builder().connect().await;
    let client = client.map_err(Error::client("connect to the cluster"))?;
    output::note(&cluster.describe());

    let mut report = Report::new(&plan);
    report.local_broker_arguments = cluster.tuning().to_vec();
    let state = Arc::new(State::new(plan, client, cluster.bootstrap()));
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
    report.transactions = state.bank.as_deref().map(Bank::report);
    let exit = report.conclude(state.take_errors());
    if !report.passed {
        match keep_logs(&cluster, &state) {
            Ok(directory) => report.logs = Some(directory.display().to_string()),
            Err(error) => output::note(&format!("warning: {error}")),
        }
    }

    destination.deliver(&summary::render(&report), &report)?;
    Ok(exit)
}

fn keep_logs(cluster: &LocalCluster, state: &State) -> Result<PathBuf, Error> {
    let directory = cluster.keep_logs(&format!("ringwake-verify-{}-", state.plan.seed))?;
    if let Some(bank) = &state.bank {
        std::fs::write(directory.join("workers.log"), bank.log())
            .map_err(Error::io("keep the workers' log"))?;
    }
    Ok(directory)
}
