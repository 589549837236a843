//! `ringwake cluster maintenance`.

use clap::{Args, ValueEnum, value_parser};

use super::OperationError;
use super::error::require_ringwake;
use super::wait::{Sighting, WaitFlags, until_done};
use crate::cli::connection::ConnectionFlags;
use crate::cli::output::{counted, remark, say};
use crate::client::{ClusterStatus, Duty, Liveness};

const KAFKA_LACKS: &str =
    "has no maintenance mode\n  stop the broker with SIGTERM, and it hands over what it leads";
const EXAMPLES: &str = "\
The node keeps its replicas, and stays in maintenance when it restarts.

Example, to restart node 2:
  ringwake cluster maintenance on 2
  systemctl restart ringwake
  ringwake cluster maintenance off 2";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Flags {
    mode: Mode,

    /// The node's id
    #[arg(value_parser = value_parser!(i32).range(0..))]
    node: i32,

    #[command(flatten)]
    wait: WaitFlags,

    #[command(flatten)]
    connection: ConnectionFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Mode {
    /// Begin it, and wait until other nodes lead all that they can
    On,
    /// End it, and wait until the node is up and in sync
    Off,
}

pub(super) async fn run(flags: Flags) -> Result<(), OperationError> {
    let (admin, node) = (flags.connection.admin().await?, flags.node);
    require_ringwake(&admin, KAFKA_LACKS).await?;
    let is_on = flags.mode == Mode::On;
    admin.set_maintenance(node, is_on).await?;
    match is_on {
        true => say(format_args!("node {node} is in maintenance"))?,
        false => say(format_args!("node {node} is on regular duty"))?,
    }
    if flags.wait.no_wait {
        return Ok(());
    }
    let sight = if is_on { sight_start } else { sight_end };
    let look = async || Ok(sight(admin.cluster_status_without_drives().await?, node));
    let status = until_done(flags.wait.timeout, look).await?;
    if !is_on {
        return Ok(say(format_args!("node {node} is up and in sync"))?);
    }
    let leaders = status.node(node).map_or(0, |it| it.leaders);
    say(format_args!(
        "node {node} leads {}",
        counted(leaders, "partition")
    ))?;
    for risk in risks_of_stopping(&status, node) {
        remark(format_args!("warning: {risk}"));
    }
    Ok(())
}

fn sight_start(status: ClusterStatus, id: i32) -> Sighting<ClusterStatus> {
    let Some(node) = status.node(id).filter(|it| it.duty == Duty::Maintenance) else {
        return Sighting::Abandoned(format!("node {id} is no longer in maintenance"));
    };
    match node.leaders.saturating_sub(node.sole_leaders) {
        0 => Sighting::Done(status),
        left => Sighting::Running {
            left: left as u64,
            text: format!("{} to hand over", counted(left, "partition")),
        },
    }
}

fn sight_end(status: ClusterStatus, id: i32) -> Sighting<ClusterStatus> {
    let Some(node) = status.node(id).filter(|it| it.duty == Duty::Regular) else {
        return Sighting::Abandoned(format!("node {id} is no longer on regular duty"));
    };
    let text = match (node.liveness, node.lagging_replicas) {
        (Liveness::Up, 0) => return Sighting::Done(status),
        (Liveness::Up, lagging) => format!("{} catching up", counted(lagging, "replica")),
        _ => format!("waiting for node {id} to start"),
    };
    let left = node.lagging_replicas as u64;
    Sighting::Running { left, text }
}

fn risks_of_stopping(status: &ClusterStatus, id: i32) -> Vec<String> {
    let Some(node) = status.node(id).filter(|it| it.liveness == Liveness::Up) else {
        return Vec::new();
    };
    let mut risks = Vec::new();
    if node.leaders > 0 {
        let partitions = counted(node.leaders, "partition");
        risks.push(format!(
            "no other replica is fit to lead {partitions}, which may go offline when node {id} stops"
        ));
    }
    if status.under_replicated_partitions > 0 {
        let partitions = counted(status.under_replicated_partitions, "partition");
        risks.push(format!(
            "with {partitions} under-replicated, writes may be refused while node {id} is stopped"
        ));
    }
    let voters = status.nodes.iter().filter(|it| it.is_voter);
    let others = (voters.clone()).filter(|it| it.id != id && it.liveness == Liveness::Up);
    if node.is_voter && others.count() <= voters.count() / 2 {
        risks.push(format!(
            "without node {id}, too few voters are up to elect a controller"
        ));
    }
    risks
}
