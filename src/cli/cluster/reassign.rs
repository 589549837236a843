//! `ringwake cluster reassign`.

use std::path::PathBuf;

use clap::{ArgGroup, Args, value_parser};
use serde_json::{Value, json};

use super::assignment_file::{self, Assignment};
use super::error::require_ringwake;
use super::moves::{Job, Sizes};
use super::wait::{WaitFlags, until_done};
use super::{OperationError, listed};
use crate::cli::command::CommandError;
use crate::cli::connection::ConnectionFlags;
use crate::cli::output::{counted, remark, say, say_json};
use crate::cli::size::Size;
use crate::cli::table::Column::{Left, Right};
use crate::cli::table::Table;
use crate::client::{
    self, Admin, ConfigChange, ConfigResource, ErrorKind, Reassignment, ReassignmentChange,
};

const THROTTLE_SETTING: &str = "replica.move.bytes.per.second";
/// Its throttle is a list of replicas on each topic, which slows their recovery too until someone
/// removes it. This command may be gone by the time a move ends.
const KAFKA_LACKS_THROTTLE: &str = "has no limit that applies to moves alone\n  use \
    `kafka-reassign-partitions.sh --throttle`, and its --verify to lift that afterwards";
const KAFKA_LACKS_PLACEMENT: &str =
    "does not pick nodes for new replicas\n  name them with --to or --file";
const KAFKA_LACKS_PINS: &str = "has no balancer\n  nothing is pinned there, so leave --unpin out";
const EXAMPLES: &str = "\
The balancer leaves a partition where --to or --file put it, until --unpin.

Examples:
  ringwake cluster reassign orders --partition 0 --to 2,3,4
  ringwake cluster reassign orders --replication-factor 3 --throttle 50MiB
  ringwake cluster reassign --file moves.json --no-wait
  ringwake cluster reassign --list
  ringwake cluster reassign orders --cancel
  ringwake cluster reassign orders --unpin";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
#[command(group = ArgGroup::new("action").args(["to", "replication_factor", "cancel", "list", "unpin"]))]
pub(super) struct Flags {
    /// The topic's name
    topic: Option<String>,

    /// One partition of the topic
    #[arg(short, long, value_name = "NUMBER", value_parser = value_parser!(i32).range(0..))]
    #[arg(requires = "topic", conflicts_with_all = ["replication_factor", "unpin"])]
    partition: Option<i32>,

    /// Move the partition to these nodes, with commas between and the preferred leader first
    #[arg(
        long,
        value_name = "NODES",
        value_delimiter = ',',
        requires = "partition"
    )]
    to: Vec<i32>,

    /// Give each partition of the topic this many replicas, on nodes that the cluster picks
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(i16).range(1..))]
    #[arg(requires = "topic")]
    replication_factor: Option<i16>,

    /// Make the moves in this JSON file, as kafka-reassign-partitions.sh takes it
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["topic", "partition", "to", "replication_factor", "list", "unpin"])]
    file: Option<PathBuf>,

    /// Cancel the moves of the topic, the partition or the file
    #[arg(long, conflicts_with_all = ["no_wait", "timeout"])]
    cancel: bool,

    /// List the moves under way, of all topics unless one is given
    #[arg(long, conflicts_with_all = ["throttle", "no_wait", "timeout"])]
    list: bool,

    /// Let the balancer move the topic's partitions again
    #[arg(long, requires = "topic", conflicts_with_all = ["no_wait", "timeout"])]
    unpin: bool,

    /// Limit what each node sends to new replicas each second, for all moves from now on; 0 for
    /// no limit
    #[arg(long, value_name = "SIZE")]
    throttle: Option<Size>,

    /// With --list, print JSON instead of a table
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    wait: WaitFlags,

    #[command(flatten)]
    connection: ConnectionFlags,
}

enum Action {
    Start(Vec<Assignment>),
    SetReplicationFactor(String, i16),
    Cancel(Selection),
    List(Selection),
    Unpin(String),
    OnlyThrottle,
}

enum Selection {
    All,
    Topic(String),
    Partitions(Vec<(String, i32)>),
}

impl Flags {
    fn action(&self) -> Result<Action, OperationError> {
        let mistake = |text: &str| Err(CommandError::usage(text).into());
        if self.json && !self.list {
            return mistake("only --list prints JSON\n  leave --json out");
        }
        let assignments = self.file.as_deref().map(assignment_file::read);
        let action = match (assignments.transpose()?, self.topic.clone()) {
            (Some(assignments), _) if self.cancel => {
                let partitions = assignments.into_iter().map(|it| (it.topic, it.partition));
                Action::Cancel(Selection::Partitions(partitions.collect()))
            }
            (Some(assignments), _) => Action::Start(assignments),
            (_, None) if self.list => Action::List(Selection::All),
            (_, None) if self.cancel => {
                return mistake("--cancel needs to know what to cancel\n  give a topic, or --file");
            }
            (_, None) if self.throttle.is_some() => Action::OnlyThrottle,
            (_, Some(topic)) if self.list => Action::List(self.selection(topic)),
            (_, Some(topic)) if self.cancel => Action::Cancel(self.selection(topic)),
            (_, Some(topic)) if self.unpin => Action::Unpin(topic),
            (_, topic) => match (topic, self.partition, self.replication_factor) {
                (Some(topic), _, Some(count)) => Action::SetReplicationFactor(topic, count),
                (Some(topic), Some(partition), _) if !self.to.is_empty() => {
                    Action::Start(vec![Assignment::new(topic, partition, self.to.clone())])
                }
                _ => {
                    return mistake(
                        "nothing to do\n  give --to, --replication-factor, --file, --cancel, \
                         --list or --unpin, or --throttle alone",
                    );
                }
            },
        };
        Ok(action)
    }

    fn selection(&self, topic: String) -> Selection {
        match self.partition {
            Some(partition) => Selection::Partitions(vec![(topic, partition)]),
            None => Selection::Topic(topic),
        }
    }
}

impl Selection {
    async fn moves(self, admin: &Admin) -> client::Result<Vec<Reassignment>> {
        let mut moves = admin.list_reassignments().await?;
        match self {
            Self::All => {}
            Self::Topic(topic) => {
                moves.retain(|it| it.topic == topic);
                // A misspelt name must not pass for a topic at rest.
                if moves.is_empty()
                    && let Err(error) = admin.describe_topic(&topic).await
                    && error.kind() != ErrorKind::NotAuthorized
                {
                    return Err(error);
                }
            }
            Self::Partitions(mut partitions) => {
                partitions.sort();
                moves.retain(|it| {
                    (partitions.binary_search(&(it.topic.clone(), it.partition))).is_ok()
                });
            }
        }
        Ok(moves)
    }
}

pub(super) async fn run(flags: Flags) -> Result<(), OperationError> {
    let action = flags.action()?;
    let admin = flags.connection.admin().await?;
    if let Some(limit) = flags.throttle {
        throttle(&admin, limit).await?;
    }
    let mut job = match action {
        Action::Start(assignments) => {
            start(&admin, &assignments).await?;
            Job::of_assignments(assignments)
        }
        Action::SetReplicationFactor(topic, count) => {
            require_ringwake(&admin, KAFKA_LACKS_PLACEMENT).await?;
            admin.set_replication_factor(&topic, count).await?;
            let replicas = counted(count as usize, "replica");
            say(format_args!(
                "each partition of {topic} is to have {replicas}"
            ))?;
            Job::of_replication_factor(topic, count as usize)
        }
        Action::Cancel(selection) => return cancel(&admin, selection).await,
        Action::List(selection) => return list(&admin, selection, flags.json).await,
        Action::Unpin(topic) => {
            require_ringwake(&admin, KAFKA_LACKS_PINS).await?;
            admin.unpin(&topic).await?;
            return Ok(say(format_args!("the balancer may move {topic}"))?);
        }
        Action::OnlyThrottle => return Ok(()),
    };
    if !flags.wait.no_wait {
        until_done(flags.wait.timeout, async || job.sight(&admin).await).await?;
        say("every move has finished")?;
    }
    Ok(())
}

async fn throttle(admin: &Admin, limit: Size) -> Result<(), OperationError> {
    // Apache Kafka would store the setting, and limit nothing.
    require_ringwake(admin, KAFKA_LACKS_THROTTLE).await?;
    let change = ConfigChange::set(THROTTLE_SETTING, limit.0.to_string());
    (admin.alter_configs(ConfigResource::Cluster, [change])).await?;
    Ok(match limit {
        Size(0) => say(format_args!("{THROTTLE_SETTING} no longer limits moves")),
        _ => say(format_args!(
            "each node sends at most {limit} a second to new replicas, until the next --throttle"
        )),
    }?)
}

async fn start(admin: &Admin, assignments: &[Assignment]) -> Result<(), OperationError> {
    let to_change =
        |it: &Assignment| ReassignmentChange::start(&it.topic, it.partition, &it.replicas);
    let changes: Vec<_> = assignments.iter().map(to_change).collect();
    report_refusals(admin.alter_reassignments(&changes).await?)?;
    Ok(say(format_args!(
        "moving {}",
        counted(changes.len(), "partition")
    ))?)
}

async fn cancel(admin: &Admin, selection: Selection) -> Result<(), OperationError> {
    let partitions = match selection {
        Selection::Partitions(partitions) => partitions,
        wider => {
            let moves = wider.moves(admin).await?.into_iter();
            moves.map(|it| (it.topic, it.partition)).collect()
        }
    };
    let to_change = |(topic, partition)| ReassignmentChange::cancel(topic, partition);
    let changes: Vec<_> = partitions.into_iter().map(to_change).collect();
    let mut results = admin.alter_reassignments(&changes).await?;
    results.retain(|result| !matches!(result, Err(error) if error.kind() == ErrorKind::NotMoving));
    let cancelled = results.len();
    report_refusals(results)?;
    Ok(say(format_args!(
        "cancelled {}",
        counted(cancelled, "move")
    ))?)
}

fn report_refusals(results: Vec<client::Result<()>>) -> Result<(), OperationError> {
    let asked = results.len();
    let mut refusals: Vec<_> = results.into_iter().filter_map(Result::err).collect();
    let refused = refusals.len();
    let Some(last) = refusals.pop() else {
        return Ok(());
    };
    for refusal in refusals {
        remark(format_args!("error: {refusal}"));
    }
    if refused == asked {
        return Err(last.into());
    }
    remark(format_args!("error: {last}"));
    Err(OperationError::PartlyRefused { refused, asked })
}

async fn list(admin: &Admin, selection: Selection, as_json: bool) -> Result<(), OperationError> {
    let moves = selection.moves(admin).await?;
    if moves.is_empty() && !as_json {
        return Ok(say("nothing is moving")?);
    }
    let sizes = Sizes::look_up(admin).await;
    let left = |moving| sizes.as_ref().map(|sizes| sizes.left_to_copy(moving));
    if as_json {
        let moves = moves.iter().map(|it| {
            json!({
                "topic": it.topic,
                "partition": it.partition,
                "replicas": it.replicas,
                "adding": it.adding,
                "removing": it.removing,
                "bytes_left": left(it),
            })
        });
        return Ok(say_json(&json!({ "moves": Value::from_iter(moves) }))?);
    }
    let mut table = Table::new([
        Left("TOPIC"),
        Right("PARTITION"),
        Left("REPLICAS"),
        Left("ADDING"),
        Left("REMOVING"),
        Right("LEFT"),
    ]);
    for it in &moves {
        table.push([
            &it.topic,
            &it.partition,
            &listed(&it.replicas),
            &listed(&it.adding),
            &listed(&it.removing),
            &left(it).map_or_else(String::new, |bytes| Size(bytes).to_string()),
        ]);
    }
    Ok(say(table)?)
}
