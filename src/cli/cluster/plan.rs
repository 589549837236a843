//! `ringwake cluster plan`.

use std::fmt::Display;

use clap::Args;
use serde_json::{Value, json};

use super::error::require_ringwake;
use super::wait::{Sighting, until_done};
use super::{OperationError, listed};
use crate::cli::connection::ConnectionFlags;
use crate::cli::output::{counted, say, say_json};
use crate::cli::size::Size;
use crate::cli::table::Column::{Left, Right};
use crate::cli::table::Table;
use crate::client::{self, Admin, BalancePlan, BalanceStep, NodeLoad, StrandedReplica};

const MAX_SHOWN_STEPS: usize = 20;
const KAFKA_LACKS: &str = "has no balancer\n  `kafka-reassign-partitions.sh --generate` proposes \
    moves, which `ringwake cluster reassign --file` takes";
const EXAMPLES: &str = "\
The cluster carries the plan out by itself, unless balancer.enable is false. This command changes \
nothing.

Examples:
  ringwake cluster plan
  ringwake cluster plan --all
  ringwake cluster plan --wait    # after a node has joined";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Flags {
    /// List every move, not just the first 20
    #[arg(long)]
    all: bool,

    /// Print JSON instead of tables, with every move
    #[arg(long)]
    json: bool,

    /// Wait until nothing is planned or moving, and then show the result
    #[arg(long)]
    wait: bool,

    /// Stop waiting after this long, and exit with 3
    #[arg(long, value_name = "SECONDS", requires = "wait")]
    timeout: Option<u32>,

    #[command(flatten)]
    connection: ConnectionFlags,
}

pub(super) async fn run(flags: Flags) -> Result<(), OperationError> {
    let admin = flags.connection.admin().await?;
    require_ringwake(&admin, KAFKA_LACKS).await?;
    let (plan, moving) = match flags.wait {
        true => (
            until_done(flags.timeout, async || sight(&admin).await).await?,
            0,
        ),
        false => look_up(&admin).await?,
    };
    if flags.json {
        return Ok(say_json(&to_json(&plan, moving))?);
    }
    let shown = if flags.all {
        usize::MAX
    } else {
        MAX_SHOWN_STEPS
    };
    let mut parts = vec![summary(&plan, moving), nodes(&plan)];
    parts.extend((!plan.steps.is_empty()).then(|| steps(&plan.steps, shown)));
    parts.extend((!plan.stranded.is_empty()).then(|| stranded(&plan.stranded, shown)));
    Ok(say(parts.join("\n\n"))?)
}

/// The plan, and how many moves are under way. In this order, no move begins unseen between them.
async fn look_up(admin: &Admin) -> client::Result<(BalancePlan, usize)> {
    let plan = admin.balance_plan().await?;
    Ok((plan, admin.list_reassignments().await?.len()))
}

async fn sight(admin: &Admin) -> client::Result<Sighting<BalancePlan>> {
    let (plan, moving) = look_up(admin).await?;
    let planned = plan.steps.len();
    Ok(match (planned, moving) {
        (0, 0) => Sighting::Done(plan),
        (_, 0) if !plan.is_enabled => Sighting::Abandoned(format!(
            "balancer.enable is false, so nothing will make the {} planned",
            counted(planned, "move")
        )),
        _ => Sighting::Running {
            left: (planned + moving) as u64,
            text: format!(
                "{} under way, {planned} planned with {} to copy",
                counted(moving, "move"),
                bytes_to_copy(&plan)
            ),
        },
    })
}

fn bytes_to_copy(plan: &BalancePlan) -> Size {
    let bytes = plan.steps.iter().map(|step| step.bytes);
    Size(bytes.fold(0, u64::saturating_add))
}

fn summary(plan: &BalancePlan, moving: usize) -> String {
    let mut summary = match plan.steps.len() {
        0 => "no moves planned".to_owned(),
        count => {
            let (moves, bytes) = (counted(count, "move"), bytes_to_copy(plan));
            format!("{moves} planned, with {bytes} to copy")
        }
    };
    if moving > 0 {
        summary += &format!("; {moving} under way, shown as done");
    }
    if !plan.is_enabled {
        summary += "\nbalancer.enable is false: the cluster does not even itself out";
    }
    summary
}

fn nodes(plan: &BalancePlan) -> String {
    fn change<T: Display + PartialEq>(before: T, after: T) -> String {
        match before == after {
            true => before.to_string(),
            false => format!("{before}->{after}"),
        }
    }
    let mut table = Table::new(["NODE", "REPLICAS", "LEADERS", "STORED"].map(Right));
    for node in &plan.nodes {
        let (before, after) = (node.before, node.after);
        table.push([
            &node.id,
            &change(before.replicas, after.replicas),
            &change(before.preferred_leaders, after.preferred_leaders),
            &change(Size(before.bytes), Size(after.bytes)),
        ]);
    }
    table.to_string()
}

fn steps(steps: &[BalanceStep], shown: usize) -> String {
    let mut table = Table::new([
        Left("TOPIC"),
        Right("PARTITION"),
        Left("FROM"),
        Left("TO"),
        Right("COPIES"),
        Left("WHY"),
    ]);
    for step in steps.iter().take(shown) {
        table.push([
            &step.topic,
            &step.partition,
            &listed(&step.from),
            &listed(&step.to),
            &Size(step.bytes),
            &step.reason,
        ]);
    }
    with_rest(table, steps.len(), shown)
}

fn stranded(replicas: &[StrandedReplica], shown: usize) -> String {
    let mut table = Table::new([
        Left("TOPIC"),
        Right("PARTITION"),
        Right("STUCK-ON"),
        Left("WHY"),
    ]);
    for it in replicas.iter().take(shown) {
        table.push([&it.topic, &it.partition, &it.node, &it.obstacle]);
    }
    with_rest(table, replicas.len(), shown)
}

fn with_rest(table: impl Display, rows: usize, shown: usize) -> String {
    match rows.saturating_sub(shown) {
        0 => table.to_string(),
        more => format!("{table}\nand {more} more; --all lists them"),
    }
}

fn to_json(plan: &BalancePlan, moving: usize) -> Value {
    let load = |load: NodeLoad| {
        json!({
            "replicas": load.replicas,
            "preferred_leaders": load.preferred_leaders,
            "bytes": load.bytes,
        })
    };
    let nodes = (plan.nodes.iter())
        .map(|it| json!({ "id": it.id, "before": load(it.before), "after": load(it.after) }));
    let steps = plan.steps.iter().map(|step| {
        json!({
            "topic": step.topic,
            "partition": step.partition,
            "from": step.from,
            "to": step.to,
            "bytes": step.bytes,
            "reason": step.reason,
        })
    });
    let stranded = plan.stranded.iter().map(|replica| {
        json!({
            "topic": replica.topic,
            "partition": replica.partition,
            "node": replica.node,
            "obstacle": replica.obstacle,
        })
    });
    json!({
        "stranded": Value::from_iter(stranded),
        "enabled": plan.is_enabled,
        "moving_partitions": moving,
        "nodes": Value::from_iter(nodes),
        "steps": Value::from_iter(steps),
    })
}
