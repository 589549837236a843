//! The `run` subcommand: one workload, on given brokers or temporary ones.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use crate::audit::Verdict;
use crate::error::{Error, Exit};
use crate::local_cluster::LocalCluster;
use crate::options::RunOptions;
use crate::output::progress::Progress;
use crate::output::{self, summary};
use crate::results::{Results, Run, Target};
use crate::runner::{Event, Runner};
use crate::stop::Stop;
use crate::units::{self, GIB};
use crate::workload::{ColdBacklog, Workload};

pub const STANDARD_OUTPUT: &str = "-";
/// What Ringwake gives a topic, if it has the nodes.
const DEFAULT_REPLICAS: u16 = 3;
/// A quarter of the default backlog, so that little of it is read from memory.
const BACKLOG_SCENARIO_MEMORY_BYTES: u64 = GIB;

pub async fn run(options: &RunOptions) -> Result<Exit, Error> {
    let workload = options.workload.to_workload()?;
    let backlog = options.workload.to_cold_backlog()?;
    let json_to_stdout = options.json.as_deref() == Some(Path::new(STANDARD_OUTPUT));
    let json_file = options.json.as_deref().filter(|_| !json_to_stdout);
    if let Some(path) = json_file {
        check_writable(path)?;
    }
    if cfg!(debug_assertions) {
        output::note(
            "warning: this is a debug build; use --release for figures that mean anything",
        );
    }

    let stop = Stop::on_signals()?;
    let results = match &options.bootstrap {
        Some(bootstrap) => {
            measure(options, &workload, backlog, bootstrap, Vec::new(), &stop).await?
        }
        None => measure_locally(options, &workload, backlog, &stop).await?,
    };

    output::note("");
    if json_to_stdout {
        output::note(&summary::render(&results));
        let written = io::stdout().write_all(results.to_json().as_bytes());
        written.map_err(Error::io("write the results"))?;
    } else {
        output::print(&summary::render(&results));
    }
    if let Some(path) = json_file {
        fs::write(path, results.to_json())
            .map_err(Error::io(format!("write {}", path.display())))?;
    }
    let mut exits = results.runs.iter().map(exit_for);
    let fault = exits.find(|exit| *exit != Exit::Success);
    let cut_short = backlog.is_some() && results.runs.len() < 2;
    Ok(fault
        .or(cut_short.then_some(Exit::Interrupted))
        .unwrap_or(Exit::Success))
}

/// Finds out before the run, not after it, and leaves the file as it was.
pub fn check_writable(path: &Path) -> Result<(), Error> {
    let existed = path.symlink_metadata().is_ok();
    let opened = OpenOptions::new().append(true).create(true).open(path);
    let checked = opened.and_then(|_| {
        if existed {
            Ok(())
        } else {
            fs::remove_file(path)
        }
    });
    checked
        .map_err(|error| Error::Options(format!("cannot write --json {}: {error}", path.display())))
}

async fn measure_locally(
    options: &RunOptions,
    workload: &Workload,
    backlog: Option<ColdBacklog>,
    stop: &Stop,
) -> Result<Results, Error> {
    let replicas = workload.replication_factor;
    let node_count = options.local_broker.node_count(replicas.unwrap_or(1))?;
    let copies = u64::from(replicas.unwrap_or(node_count.min(DEFAULT_REPLICAS)));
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
    let starting = LocalCluster::start(&local, node_count, disk_bytes);
    let mut cluster = stop.unless_requested(starting).await?;
    let address = cluster.bootstrap();
    let process_ids = cluster.process_ids().collect();
    output::note(&cluster.describe());

    let measured = tokio::select! {
        measured = measure(options, workload, backlog, &address, process_ids, stop) => measured,
        error = cluster.died() => return Err(error),
    };
    // A node's death explains more than the client's error does.
    cluster.check_running()?;
    let mut results = measured?;
    results.target.local_broker_arguments = Some(cluster.tuning().to_vec());
    Ok(results)
}

async fn measure(
    options: &RunOptions,
    workload: &Workload,
    backlog: Option<ColdBacklog>,
    bootstrap: &str,
    process_ids: Vec<u32>,
    stop: &Stop,
) -> Result<Results, Error> {
    let connecting = Runner::connect(bootstrap, options.timeout, stop.clone());
    let runner = stop
        .unless_requested(connecting)
        .await?
        .watching(process_ids);
    let target = Target {
        bootstrap: bootstrap.to_owned(),
        brokers: stop.unless_requested(runner.count_brokers()).await?,
        local_broker_arguments: None,
    };
    let progress = Progress::new(workload);
    let observe = |event: Event<'_>| progress.handle(event);
    let topic = options.topic.clone();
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
