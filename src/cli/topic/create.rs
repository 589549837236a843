//! `ringwake topic create`.

use clap::{Args, value_parser};

use super::setting::Setting;
use crate::cli::command::CommandError;
use crate::cli::connection::ConnectionFlags;
use crate::cli::each::change_each;
use crate::client::{ErrorKind, NewTopic};

const EXAMPLES: &str = "\
Examples:
  ringwake topic create orders payments -p 12 -r 3
  ringwake topic create prices -c cleanup.policy=compact --if-not-exists";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Flags {
    /// The topics to create
    #[arg(required = true, value_name = "TOPIC")]
    topics: Vec<String>,

    /// How many partitions [default: the cluster's num.partitions]
    #[arg(short, long, value_name = "COUNT", value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,

    /// How many copies of each [default: the cluster's default.replication.factor]
    #[arg(short, long, alias = "replication-factor", value_name = "COUNT")]
    #[arg(value_parser = value_parser!(i16).range(1..))]
    replicas: Option<i16>,

    /// Give the topic a setting of its own. May be repeated
    #[arg(short = 'c', long, alias = "topic-config", value_name = "NAME=VALUE")]
    set: Vec<Setting>,

    /// Leave a topic that exists as it is, and do not fail
    #[arg(long)]
    if_not_exists: bool,

    #[command(flatten)]
    connection: ConnectionFlags,
}

pub(super) async fn run(flags: Flags, as_json: bool) -> Result<(), CommandError> {
    let admin = flags.connection.admin().await?;
    let create = async |name: &str| match admin.create_topic(flags.new_topic(name)).await {
        Ok(()) => Ok("created".into()),
        Err(error) if flags.if_not_exists && error.kind() == ErrorKind::TopicExists => {
            Ok("exists already".into())
        }
        Err(error) => Err(error.into()),
    };
    change_each("topic", &flags.topics, as_json, create).await
}

impl Flags {
    fn new_topic(&self, name: &str) -> NewTopic {
        let mut topic = NewTopic::new(name);
        if let Some(count) = self.partitions {
            topic = topic.partitions(count);
        }
        if let Some(count) = self.replicas {
            topic = topic.replication_factor(count);
        }
        (self.set.iter()).fold(topic, |topic, it| topic.config(&it.name, &it.value))
    }
}
