//! `ringwake topic list`.

use clap::Args;
use serde_json::{Value, json};

use crate::cli::command::CommandError;
use crate::cli::connection::ConnectionFlags;
use crate::cli::output::{remark, say, say_json};
use crate::cli::table::Column::{Left, Right};
use crate::cli::table::Table;
use crate::client::TopicDescription;

const EXAMPLES: &str = "\
Examples:
  ringwake topic list
  ringwake topic list --json | jq -r '.topics[].name'";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Flags {
    /// Also list the topics that the cluster keeps for itself
    #[arg(short, long)]
    internal: bool,

    #[command(flatten)]
    connection: ConnectionFlags,
}

/// A topic's partitions, counted.
pub(super) struct Counts {
    pub partitions: usize,
    /// The fewest of any partition, since one that is moving has more.
    pub replicas: usize,
    pub under_replicated: usize,
    pub offline: usize,
}

impl Counts {
    pub(super) fn of(topic: &TopicDescription) -> Self {
        let each = || topic.partitions.iter();
        Self {
            partitions: topic.partitions.len(),
            replicas: each().map(|it| it.replicas.len()).min().unwrap_or(0),
            under_replicated: each().filter(|it| it.is_under_replicated()).count(),
            offline: each().filter(|it| it.leader.is_none()).count(),
        }
    }
}

pub(super) async fn run(flags: Flags, as_json: bool) -> Result<(), CommandError> {
    let mut topics = flags.connection.admin().await?.list_topics().await?;
    topics.retain(|topic| flags.internal || !topic.is_internal);
    if as_json {
        let topics = Value::from_iter(topics.iter().map(to_json));
        return Ok(say_json(&json!({ "topics": topics }))?);
    }
    if topics.is_empty() {
        remark("no topics; `ringwake topic create NAME` makes one");
        return Ok(());
    }
    let mut table = Table::new([
        Left("TOPIC"),
        Right("PARTITIONS"),
        Right("REPLICAS"),
        Right("UNDER-REPLICATED"),
        Right("OFFLINE"),
    ]);
    for topic in &topics {
        let counts = Counts::of(topic);
        table.push([
            &topic.name,
            &counts.partitions,
            &counts.replicas,
            &counts.under_replicated,
            &counts.offline,
        ]);
    }
    Ok(say(table)?)
}

fn to_json(topic: &TopicDescription) -> Value {
    let counts = Counts::of(topic);
    json!({
        "name": topic.name,
        "internal": topic.is_internal,
        "partitions": counts.partitions,
        "replicas": counts.replicas,
        "under_replicated_partitions": counts.under_replicated,
        "offline_partitions": counts.offline,
    })
}
