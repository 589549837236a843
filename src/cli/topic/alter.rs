//! `ringwake topic alter`.

use clap::Args;

use super::setting::Setting;
use crate::cli::command::CommandError;
use crate::cli::connection::ConnectionFlags;
use crate::cli::each::change_each;
use crate::client::{ConfigChange, ConfigResource};

const EXAMPLES: &str = "\
A topic gets all of the changes or none. `ringwake topic describe TOPIC --all` lists the settings.

Examples:
  ringwake topic alter orders --set retention.ms=7d --set min.insync.replicas=2
  ringwake topic alter orders payments --reset retention.ms";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Flags {
    /// The topics to change
    #[arg(required = true, value_name = "TOPIC")]
    topics: Vec<String>,

    /// Give a setting this value. May be repeated
    #[arg(short = 'c', long, short_alias = 's', value_name = "NAME=VALUE")]
    #[arg(required_unless_present = "reset")]
    set: Vec<Setting>,

    /// Go back to the cluster's value of a setting. May be repeated
    #[arg(long, alias = "delete", short_alias = 'd', value_name = "NAME")]
    reset: Vec<String>,

    #[command(flatten)]
    connection: ConnectionFlags,
}

pub(super) async fn run(flags: Flags, as_json: bool) -> Result<(), CommandError> {
    let admin = flags.connection.admin().await?;
    let set = (flags.set.iter()).map(|it| ConfigChange::set(&it.name, &it.value));
    let changes: Vec<_> = (set.chain(flags.reset.iter().map(ConfigChange::reset))).collect();
    let alter = async |name: &str| {
        (admin.alter_configs(ConfigResource::Topic(name), changes.clone())).await?;
        Ok("altered".into())
    };
    change_each("topic", &flags.topics, as_json, alter).await
}
