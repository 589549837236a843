//! `ringwake topic`: creating, changing, looking at and deleting topics.

mod add_partitions;
mod alter;
mod create;
mod delete;
mod describe;
mod list;
mod setting;
mod trim;

use clap::{Args, Subcommand};

use super::command::CommandError;

const EXAMPLES: &str = "\
Examples:
  ringwake topic create orders -p 12 -r 3
  ringwake topic list
  ringwake topic describe orders --json";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Flags {
    #[command(subcommand)]
    command: Command,

    /// Print JSON instead of text
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Create topics
    Create(create::Flags),
    /// List the topics
    #[command(visible_alias = "ls")]
    List(list::Flags),
    /// Show a topic's settings, and each partition's replicas and offsets
    #[command(alias = "info")]
    Describe(describe::Flags),
    /// Change the settings of topics
    #[command(alias = "alter-config")]
    Alter(alter::Flags),
    /// Give topics more partitions
    AddPartitions(add_partitions::Flags),
    /// Delete a topic's records before an offset or a time
    #[command(alias = "trim-prefix")]
    Trim(trim::Flags),
    /// Delete topics and all their records
    #[command(visible_alias = "rm")]
    Delete(delete::Flags),
}

pub(super) async fn run(Flags { command, json }: Flags) -> Result<(), CommandError> {
    match command {
        Command::Create(flags) => create::run(flags, json).await,
        Command::List(flags) => list::run(flags, json).await,
        Command::Describe(flags) => describe::run(flags, json).await,
        Command::Alter(flags) => alter::run(flags, json).await,
        Command::AddPartitions(flags) => add_partitions::run(flags, json).await,
        Command::Trim(flags) => trim::run(flags, json).await,
        Command::Delete(flags) => delete::run(flags, json).await,
    }
}
