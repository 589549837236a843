//! `ringwake topic delete`.

use clap::Args;

use crate::cli::command::CommandError;
use crate::cli::connection::ConnectionFlags;
use crate::cli::each::change_each;
use crate::client::ErrorKind;

const EXAMPLES: &str = "\
It asks no question, and cannot be undone.

Examples:
  ringwake topic delete orders
  ringwake topic delete scratch-1 scratch-2 --if-exists";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Flags {
    /// The topics to delete
    #[arg(required = true, value_name = "TOPIC")]
    topics: Vec<String>,

    /// Do not fail for a topic that does not exist
    #[arg(long)]
    if_exists: bool,

    #[command(flatten)]
    connection: ConnectionFlags,
}

pub(super) async fn run(flags: Flags, as_json: bool) -> Result<(), CommandError> {
    let admin = flags.connection.admin().await?;
    let delete = async |name: &str| match admin.delete_topic(name).await {
        Ok(()) => Ok("deleted".into()),
        Err(error) if flags.if_exists && error.kind() == ErrorKind::UnknownTopic => {
            Ok("does not exist".into())
        }
        Err(error) => Err(error.into()),
    };
    change_each("topic", &flags.topics, as_json, delete).await
}
