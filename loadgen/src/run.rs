//! The `run` subcommand: one workload, on given brokers or temporary ones.

use crate::audit::Verdict;
use crate::endpoint::Endpoint;
use crate::error::{Error, Exit};
use crate::local_cluster::LocalCluster;
use crate::options::{LocalBrokerOptions, RunOptions, TargetOptions};
use crate::output::destination::Destination;
use crate::output::progress::Progress;
use crate::output::{self, summary};
use crate::results::{Results, Run, Target};
use crate::runner::{Event, Runner};
use crate::stop::Stop;
use crate::units::{self, GIB};
use crate::workload::{ColdBacklog, Workload};

/// What Ringwake gives a topic, if it has the nodes.
const DEFAULT_REPLICAS: u16 = 3;
/// A quarter of the default backlog, so that little of it is read from memory.
const BACKLOG_SCENARIO_MEMORY_BYTES: u64 = GIB;

pub async fn run(options: &RunOptions) -> Result<Exit, Error> {
    let workload = options.workload.to_workload()?;
    let backlog = options.workload.to_cold_backlog()?;
    let destination = Destination::new(options.target.json.as_deref())?;
    output::warn_of_debug_build();

    let stop = Stop::on_signals()?;
    let size = || size_cluster(options, &workload, backlog);
    let measure = async |runner, target| measure(options, &workload, backlog, runner, target).await;
    let results = on_cluster(&options.target, size, &stop, measure).await?;

    destination.deliver(&summary::render(&results), &results)?;
    let mut exits = results.runs.iter().map(exit_for);
    let fault = exits.find(|exit| *exit != Exit::Success);
    let cut_short = backlog.is_some() && results.runs.len() < 2;
    Ok(fault
        .or(cut_short.then_some(Exit::Interrupted))
        .unwrap_or(Exit::Success))
}

/// How many temporary nodes a workload takes, and how many copies of its topic they hold.
pub fn copies_of_topic(
    local: &LocalBrokerOptions,
    workload: &Workload,
) -> Result<(u16, u64), Error> {
    let replicas = workload.replication_factor;
    let node_count = local.node_count(replicas.unwrap_or(1))?;
    let copies = replicas.unwrap_or(node_count.min(DEFAULT_REPLICAS));
    Ok((node_count, copies.into()))
}

fn size_cluster(
    options: &RunOptions,
    workload: &Workload,
    backlog: Option<ColdBacklog>,
) -> Result<(LocalBrokerOptions, u16, u64), Error> {
    let (node_count, copies) = copies_of_topic(&options.local_broker, workload)?;
    // The backlog, and as much again in segments that are only partly trimmed.
    let mut disk_bytes = (workload.max_backlog_bytes.unwrap_or(0)).saturating_mul(2 * copies);
    let mut local = options.local_broker.clone();
    if let Some(backlog) = backlog {
        disk_bytes = disk_bytes.saturating_add(backlog.bytes.saturating_mul(copies));
        let memory_bytes = *local.memory.get_or_insert(BACKLOG_SCENARIO_MEMORY_BYTES);
        if backlog.bytes <= memory_bytes {
            output::note(&format!(
                "warning: the backlog fits in a broker's {} of memory, so it may not be read from the disk",
                units::size(memory_bytes)
            ));
        }
    }
    Ok((local, node_count, disk_bytes))
}

/// Does `work` on the given brokers, or else on temporary ones. For those, `size` gives the
/// options, the number of nodes and the room that they need on disk.
pub async fn on_cluster<T>(
    options: &TargetOptions,
    size: impl FnOnce() -> Result<(LocalBrokerOptions, u16, u64), Error>,
    stop: &Stop,
    work: impl AsyncFnOnce(Runner, Target) -> Result<T, Error>,
) -> Result<T, Error> {
    let connect_and_work = async |endpoint: Endpoint, process_ids, local_broker_arguments| {
        let bootstrap = endpoint.bootstrap.clone();
        let connecting = Runner::connect(endpoint, options.timeout, stop.clone());
        let runner = stop.unless_requested(connecting).await?;
        let target = Target {
            bootstrap,
            brokers: stop.unless_requested(runner.count_brokers()).await?,
            local_broker_arguments,
        };
        work(runner.watching(process_ids), target).await
    };
    let bootstrap = options.bootstrap.as_deref();
    if let Some(endpoint) = options.connection.given_endpoint(bootstrap)? {
        return connect_and_work(endpoint, Vec::new(), None).await;
    }

    let (local, node_count, disk_bytes) = size()?;
    let starting = LocalCluster::start(&local, node_count, disk_bytes);
    let mut cluster = stop.unless_requested(starting).await?;
    output::note(&cluster.describe());
    let (process_ids, tuning) = (cluster.process_ids().collect(), cluster.tuning().to_vec());
    let working = connect_and_work(cluster.endpoint()?, process_ids, Some(tuning));
    cluster.watch(working).await
}

async fn measure(
    options: &RunOptions,
    workload: &Workload,
    backlog: Option<ColdBacklog>,
    runner: Runner,
    target: Target,
) -> Result<Results, Error> {
    let progress = Progress::new(workload);
    let observe = |event: Event<'_>| progress.handle(event);
    let topic = options.target.topic.clone();
    let mut results = Results::new(target, Vec::new());
    results.scenario = options.workload.scenario;
    if let Some(backlog) = backlog {
        let (rates, runs) = runner
            .run_with_backlog(workload, backlog, topic, &observe)
            .await?;
        (results.backlog, results.runs) = (Some(rates), runs);
    } else {
        results
            .runs
            .push(runner.run(workload, topic, &observe).await?);
    }
    Ok(results)
}

pub fn exit_for(run: &Run) -> Exit {
    match run.audit.verdict {
        Verdict::Failed | Verdict::Inconclusive => Exit::AuditFailed,
        _ if run.audit.failed > 0 => Exit::RunFailed,
        _ if run.interrupted => Exit::Interrupted,
        _ => Exit::Success,
    }
}
