//! `ringwake log`: checks, shows and repairs stored logs, with no broker.

mod catalog;
mod dump;
mod error;
mod repair;
mod report;
mod selection;
mod verify;

use clap::Subcommand;
use futures_lite::future::block_on;

pub(super) use error::LogError;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Check every batch, index, checkpoint and journal of a stopped node
    Verify(verify::Flags),
    /// Show stored batches or records
    Dump(dump::Flags),
    /// Drop what is damaged and keep the rest, when no other replica has it
    Repair(repair::Flags),
}

pub(super) fn run(command: Command) -> Result<(), LogError> {
    match command {
        Command::Verify(flags) => block_on(verify::run(flags)),
        Command::Dump(flags) => block_on(dump::run(flags)),
        Command::Repair(flags) => block_on(repair::run(flags)),
    }
}
