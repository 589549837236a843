//! `ringwake cluster status`.

use clap::Args;
use serde_json::json;

use super::OperationError;
use super::kafka_status::KafkaStatus;
use crate::cli::connection::ConnectionFlags;
use crate::cli::output::{counted, printable, say, say_json};
use crate::cli::size::Size;
use crate::cli::table::Column::{Left, Right};
use crate::cli::table::Table;
use crate::client::{ClusterStatus, ErrorKind, Liveness};

const MAX_SHOWN_AILING_REPLICAS: usize = 20;
const EXAMPLES: &str = "\
Examples:
  ringwake cluster status
  ringwake cluster status --bootstrap 10.0.0.1:9092 --json
  ringwake cluster status --check > /dev/null || echo trouble";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Flags {
    /// Exit with 3 unless there is a controller, and every node, drive and replica is well
    #[arg(long)]
    check: bool,

    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    connection: ConnectionFlags,
}

pub(super) async fn run(flags: Flags) -> Result<(), OperationError> {
    let admin = flags.connection.admin().await?;
    let (json, text, is_healthy) = match admin.cluster_status().await {
        Ok(status) => (status.to_json(), to_text(&status), status.is_healthy()),
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            let status = KafkaStatus::look_up(&admin).await?;
            (json!(status), status.to_text(), status.healthy)
        }
        Err(error) => return Err(error.into()),
    };
    match flags.json {
        true => say_json(&json)?,
        false => say(text)?,
    }
    match flags.check && !is_healthy {
        true => Err(OperationError::Unhealthy),
        false => Ok(()),
    }
}

fn to_text(status: &ClusterStatus) -> String {
    let mut parts = vec![summary(status), nodes(status)];
    parts.extend(drives(status));
    parts.extend(ailing_replicas(status));
    parts.join("\n\n")
}

fn summary(status: &ClusterStatus) -> String {
    let health = match (status.controller, status.is_healthy()) {
        (None, _) => "has no controller, so this may be out of date",
        (_, true) => "is healthy",
        (_, false) => "is not healthy",
    };
    let up = status.nodes.iter().filter(|it| it.liveness == Liveness::Up);
    format!(
        "cluster {} {health}\n{} of {} up; {}: {} offline, {} under-replicated, {} moving",
        printable(&status.id),
        up.count(),
        counted(status.nodes.len(), "node"),
        counted(status.partitions, "partition"),
        status.offline_partitions,
        status.under_replicated_partitions,
        status.moving_partitions,
    )
}

fn nodes(status: &ClusterStatus) -> String {
    let mut table = Table::new([
        Right("NODE"),
        Left("STATE"),
        Left("DUTY"),
        Left("ROLE"),
        Left("RACK"),
        Left("ADDRESS"),
        Left("PEER"),
        Right("REPLICAS"),
        Right("LEADERS"),
        Right("LAGGING"),
    ]);
    for node in &status.nodes {
        let role = match (status.controller == Some(node.id), node.is_voter) {
            (true, _) => "controller",
            (_, true) => "voter",
            _ => "learner",
        };
        table.push([
            &node.id,
            &node.liveness.name(),
            &node.duty.name(),
            &role,
            &node.rack.as_deref().unwrap_or_default(),
            &node.address.as_deref().unwrap_or_default(),
            &node.peer_address.as_deref().unwrap_or_default(),
            &node.replicas,
            &node.leaders,
            &node.lagging_replicas,
        ]);
    }
    table.to_string()
}

pub(super) fn drive_table() -> Table<7> {
    Table::new([
        Right("NODE"),
        Left("DRIVE"),
        Right("REPLICAS"),
        Right("STORED"),
        Right("FREE"),
        Right("SIZE"),
        Left("FAILURE"),
    ])
}

fn drives(status: &ClusterStatus) -> Option<String> {
    let mut table = drive_table();
    for node in &status.nodes {
        for drive in &node.drives {
            table.push([
                &node.id,
                &drive.path,
                &drive.replicas,
                &Size(drive.replica_bytes),
                &Size(drive.usable_bytes),
                &Size(drive.total_bytes),
                &drive.failure.as_deref().unwrap_or_default(),
            ]);
        }
    }
    (!table.is_empty()).then(|| table.to_string())
}

fn ailing_replicas(status: &ClusterStatus) -> Option<String> {
    let columns = [
        Right("NODE"),
        Left("TOPIC"),
        Right("PARTITION"),
        Left("AILMENT"),
    ];
    let mut table = Table::new(columns);
    for it in status
        .ailing_replicas
        .iter()
        .take(MAX_SHOWN_AILING_REPLICAS)
    {
        table.push([&it.node, &it.topic, &it.partition, &it.ailment.name()]);
    }
    let total: usize = status.nodes.iter().map(|it| it.ailing_replicas).sum();
    match total.saturating_sub(MAX_SHOWN_AILING_REPLICAS) {
        0 => (!table.is_empty()).then(|| table.to_string()),
        more => Some(format!("{table}\nand {more} more")),
    }
}
