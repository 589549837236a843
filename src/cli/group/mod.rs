//! `ringwake group`: looking at consumer groups, and changing where they resume.

mod delete;
mod describe;
mod list;
mod seek;

use clap::{Args, Subcommand};

use super::command::CommandError;
use crate::client::GroupProtocol;

const EXAMPLES: &str = "\
Examples:
  ringwake group list
  ringwake group describe billing
  ringwake group seek billing --to @-1h";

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
    /// List the groups
    #[command(visible_alias = "ls")]
    List(list::Flags),
    /// Show a group's members, commits and lag
    Describe(describe::Flags),
    /// Set where a group with no members resumes
    Seek(seek::Flags),
    /// Delete groups that have no members, or their commits in a topic
    #[command(visible_alias = "rm")]
    Delete(delete::Flags),
}

pub(super) async fn run(Flags { command, json }: Flags) -> Result<(), CommandError> {
    match command {
        Command::List(flags) => list::run(flags, json).await,
        Command::Describe(flags) => describe::run(flags, json).await,
        Command::Seek(flags) => seek::run(flags, json).await,
        Command::Delete(flags) => delete::run(flags, json).await,
    }
}

/// As a client's `group.protocol` names it.
fn protocol_name(protocol: GroupProtocol) -> &'static str {
    match protocol {
        GroupProtocol::Classic => "classic",
        GroupProtocol::Consumer => "consumer",
    }
}
