//! `ringwake group delete`.

use clap::Args;

use crate::cli::command::CommandError;
use crate::cli::connection::ConnectionFlags;
use crate::cli::each::change_each;
use crate::cli::place::choose_partitions;
use crate::client::ErrorKind;

const EXAMPLES: &str = "\
Examples:
  ringwake group delete billing
  ringwake group delete billing --topic old-orders";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Flags {
    /// The groups to delete
    #[arg(required = true, value_name = "GROUP")]
    groups: Vec<String>,

    /// Keep the group, and delete only its commits in this topic, which no member may be reading
    #[arg(short, long)]
    topic: Option<String>,

    /// Do not fail for a group that does not exist
    #[arg(long)]
    if_exists: bool,

    #[command(flatten)]
    connection: ConnectionFlags,
}

pub(super) async fn run(flags: Flags, as_json: bool) -> Result<(), CommandError> {
    let admin = flags.connection.admin().await?;
    let delete = async |name: &str| {
        let deleted = match &flags.topic {
            None => admin.delete_group(name).await.map(|()| "deleted".into()),
            Some(topic) => {
                let partitions = choose_partitions(&admin, topic, &[]).await?;
                let deleted = admin.delete_group_offsets(name, topic, partitions).await;
                deleted.map(|()| format!("has no commits in {topic}"))
            }
        };
        match deleted {
            Err(error) if flags.if_exists && error.kind() == ErrorKind::UnknownGroup => {
                Ok("does not exist".into())
            }
            outcome => Ok(outcome?),
        }
    };
    change_each("group", &flags.groups, as_json, delete).await
}
