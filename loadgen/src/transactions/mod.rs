//! The `transactions` subcommand: commits a second and their latency, on given brokers or
//! temporary ones.
//!
//! Producers [`write`] one transaction after another. Only then is the topic [`read`], so that the
//! audit does not weigh on the figures in the [`report`].

mod options;
mod read;
mod report;
mod write;

use std::sync::Arc;

use tokio::task::JoinSet;

use self::options::Plan;
pub use self::options::TransactionsOptions;
use self::report::Report;
use self::write::{Course, Writer};
use crate::error::{Error, Exit};
use crate::output::destination::Destination;
use crate::output::progress::Progress;
use crate::output::{self, warn_of_debug_build};
use crate::results::Target;
use crate::run::{copies_of_topic, on_cluster};
use crate::runner::topic::Topic;
use crate::runner::{Event, Runner, join_all};
use crate::stop::Stop;

pub async fn transactions(options: &TransactionsOptions) -> Result<Exit, Error> {
    let plan = options.to_plan()?;
    let destination = Destination::new(options.target.json.as_deref())?;
    warn_of_debug_build();
    let stop = Stop::on_signals()?;
    let measure = async |runner: Runner, target: Target| {
        let progress = Progress::new(&plan.workload);
        let observe = |event: Event<'_>| progress.handle(event);
        let drive = async |topic: &Topic| drive(&runner, topic, &plan, target, &stop).await;
        let name = options.target.topic_name();
        (runner.with_topic(&plan.workload, name, &observe, drive)).await
    };
    let size = || {
        let (nodes, copies) = copies_of_topic(&options.local_broker, &plan.workload)?;
        let topic_bytes = plan.workload.max_backlog_bytes.unwrap_or(0);
        let disk_bytes = topic_bytes.saturating_mul(2 * copies);
        Ok((options.local_broker.clone(), nodes, disk_bytes))
    };
    let report = on_cluster(&options.target, size, &stop, measure).await?;
    destination.deliver(&report.summary(), &report)?;
    Ok(report.exit())
}

async fn drive(
    runner: &Runner,
    topic: &Topic,
    plan: &Plan,
    target: Target,
    stop: &Stop,
) -> Result<Report, Error> {
    let replication_factor = topic.replication_factor().await?;
    let mut starting: JoinSet<_> = (0..plan.workload.producers)
        .map(|id| Writer::start(runner, topic.name(), plan, id))
        .collect();
    let writers = stop.unless_requested(join_all(&mut starting)).await?;

    output::note(&format!("Running on topic {}", topic.name()));
    let course = Arc::new(Course::start(plan, topic.name(), stop.clone()));
    let mut writing: JoinSet<_> = (writers.into_iter())
        .map(|writer| writer.run(Arc::clone(&course)))
        .collect();
    let written = join_all(&mut writing).await?;

    output::note("Reading everything back");
    let read = read::read_committed(runner, &course).await?;
    Ok(Report::new(
        target,
        replication_factor,
        &course,
        written,
        read,
    ))
}
