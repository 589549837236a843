//! `ringwake topic describe`.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use clap::Args;
use serde_json::{Value, json};

use super::list::Counts;
use crate::cli::command::CommandError;
use crate::cli::connection::ConnectionFlags;
use crate::cli::output::{counted, listed, printable, remark, say, say_json};
use crate::cli::place::Extent;
use crate::cli::table::Column::{Left, Right};
use crate::cli::table::{Table, optional};
use crate::client::{
    ConfigEntry, ConfigResource, ConfigSource, ErrorKind, OffsetQuery, TopicDescription,
};

const EXAMPLES: &str = "\
START is a partition's first offset, and END the one after its last.

Examples:
  ringwake topic describe orders
  ringwake topic describe orders --all --json";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Flags {
    /// The topic's name
    topic: String,

    /// Also show the settings that have their default value
    #[arg(short, long)]
    all: bool,

    #[command(flatten)]
    connection: ConnectionFlags,
}

struct Description {
    topic: TopicDescription,
    /// `None` if this user may not see them.
    settings: Option<Vec<ConfigEntry>>,
    /// Of the partitions that have a leader to ask.
    extents: HashMap<i32, Extent>,
}

pub(super) async fn run(flags: Flags, as_json: bool) -> Result<(), CommandError> {
    let (admin, name) = (flags.connection.admin().await?, &flags.topic);
    let topic = admin.describe_topic(name).await?;
    let settings = match admin.describe_configs(ConfigResource::Topic(name)).await {
        Ok(mut settings) => {
            settings.retain(|it| flags.all || it.source != ConfigSource::Default);
            Some(settings)
        }
        Err(error) if error.kind() == ErrorKind::NotAuthorized => {
            remark("warning: the settings are left out, since they need DescribeConfigs");
            None
        }
        Err(error) => return Err(error.into()),
    };
    let led = topic.partitions.iter().filter(|it| it.leader.is_some());
    let led: Vec<_> = led.map(|it| it.partition).collect();
    let extents = Extent::of_each(&admin, name, &led, OffsetQuery::Latest).await?;
    let description = Description {
        topic,
        settings,
        extents: extents.into_iter().map(|it| (it.partition, it)).collect(),
    };
    match as_json {
        true => Ok(say_json(&description.to_json())?),
        false => Ok(say(description.to_text())?),
    }
}

impl Description {
    fn to_text(&self) -> String {
        let counts = Counts::of(&self.topic);
        let mut parts = vec![format!(
            "topic {}\n{} with {}: {} offline, {} under-replicated",
            printable(&self.topic.name),
            counted(counts.partitions, "partition"),
            counted(counts.replicas, "replica"),
            counts.offline,
            counts.under_replicated,
        )];
        let mut settings = Table::new([Left("SETTING"), Left("VALUE"), Left("SOURCE")]);
        for setting in self.settings.iter().flatten() {
            let value = optional(setting.value.as_ref());
            settings.push([&setting.name, &value, &source_name(setting.source)]);
        }
        parts.extend((!settings.is_empty()).then(|| settings.to_string()));
        parts.push(self.partitions());
        parts.join("\n\n")
    }

    fn partitions(&self) -> String {
        let mut table = Table::new([
            Right("PARTITION"),
            Right("LEADER"),
            Right("EPOCH"),
            Left("REPLICAS"),
            Left("IN-SYNC"),
            Right("START"),
            Right("END"),
        ]);
        for partition in &self.topic.partitions {
            let extent = self.extents.get(&partition.partition);
            table.push([
                &partition.partition,
                &optional(partition.leader),
                &optional(partition.leader_epoch),
                &listed(&partition.replicas),
                &listed(&partition.in_sync_replicas),
                &optional(extent.map(|it| it.start)),
                &optional(extent.map(|it| it.end)),
            ]);
        }
        table.to_string()
    }

    fn to_json(&self) -> Value {
        let setting = |it: &ConfigEntry| {
            let source = source_name(it.source);
            json!({ "name": it.name, "value": it.value, "source": source })
        };
        let partitions = self.topic.partitions.iter().map(|partition| {
            let extent = self.extents.get(&partition.partition);
            json!({
                "partition": partition.partition,
                "leader": partition.leader,
                "leader_epoch": partition.leader_epoch,
                "replicas": partition.replicas,
                "in_sync_replicas": partition.in_sync_replicas,
                "start_offset": extent.map(|it| it.start),
                "end_offset": extent.map(|it| it.end),
            })
        });
        json!({
            "name": self.topic.name,
            // As Kafka's tools spell it.
            "id": self.topic.id.map(|id| URL_SAFE_NO_PAD.encode(id)),
            "internal": self.topic.is_internal,
            "settings": self.settings.as_ref().map(|it| Value::from_iter(it.iter().map(setting))),
            "partitions": Value::from_iter(partitions),
        })
    }
}

fn source_name(source: ConfigSource) -> &'static str {
    match source {
        ConfigSource::Topic => "topic",
        ConfigSource::Broker => "node",
        ConfigSource::Cluster => "cluster",
        ConfigSource::Startup => "startup",
        ConfigSource::Default => "default",
        ConfigSource::Unknown => "unknown",
    }
}
