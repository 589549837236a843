//! `ringwake cluster decommission`.

use clap::{Args, value_parser};

use super::OperationError;
use super::error::require_ringwake;
use super::wait::{Sighting, WaitFlags, until_done};
use crate::cli::connection::ConnectionFlags;
use crate::cli::output::{counted, printable, say};
use crate::client::{self, Admin, Duty};

const KAFKA_LACKS: &str = "cannot decommission a broker\n  move its replicas away with \
    `ringwake cluster reassign --file`, and then stop it";
const EXAMPLES: &str = "\
The node may be dead. If it runs, it stops once it has been removed.

Examples:
  ringwake cluster decommission 4
  ringwake cluster decommission 4 --no-wait
  ringwake cluster decommission 4 --cancel";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Flags {
    /// The node's id
    #[arg(value_parser = value_parser!(i32).range(0..))]
    node: i32,

    /// If the node is dead, give up the records that no other node has
    #[arg(long)]
    force: bool,

    /// Call it off, and return the node to regular duty
    #[arg(long, conflicts_with_all = ["force", "no_wait", "timeout"])]
    cancel: bool,

    #[command(flatten)]
    wait: WaitFlags,

    #[command(flatten)]
    connection: ConnectionFlags,
}

pub(super) async fn run(flags: Flags) -> Result<(), OperationError> {
    let (admin, node) = (flags.connection.admin().await?, flags.node);
    require_ringwake(&admin, KAFKA_LACKS).await?;
    if flags.cancel {
        admin.recommission(node).await?;
        return Ok(say(format_args!("node {node} is on regular duty"))?);
    }
    match flags.force {
        true => admin.force_decommission(node).await?,
        false => admin.decommission(node).await?,
    }
    say(format_args!("node {node} is leaving"))?;
    if flags.wait.no_wait {
        return Ok(());
    }
    until_done(flags.wait.timeout, async || sight(&admin, node).await).await?;
    Ok(say(format_args!("node {node} has been removed"))?)
}

async fn sight(admin: &Admin, id: i32) -> client::Result<Sighting<()>> {
    let status = admin.cluster_status_without_drives().await?;
    let Some(node) = status.node(id) else {
        return Ok(Sighting::Done(()));
    };
    if node.duty != Duty::Leaving {
        let why = format!("the decommissioning of node {id} was called off");
        return Ok(Sighting::Abandoned(why));
    }
    let state = match (status.controller, node.replicas, status.moving_partitions) {
        (None, ..) => "waiting for a controller".to_owned(),
        (_, 0, _) => "waiting for its removal".to_owned(),
        (.., 0) => explain_standstill(admin, id).await?,
        (.., moving) => format!("{} moving", counted(moving, "partition")),
    };
    Ok(Sighting::Running {
        left: node.replicas as u64,
        text: format!("{} left, {state}", counted(node.replicas, "replica")),
    })
}

async fn explain_standstill(admin: &Admin, id: i32) -> client::Result<String> {
    let plan = admin.balance_plan().await?;
    Ok(match plan.stranded.iter().find(|it| it.node == id) {
        Some(it) => printable(&format!(
            "stuck on partition {} of {}: {}",
            it.partition, it.topic, it.obstacle
        )),
        None => "waiting for the balancer".to_owned(),
    })
}
