//! `ringwake cluster`: looking at a cluster and changing its shape.
//!
//! The cluster does each job by itself once it is asked to. A command only watches, so ending it
//! ends nothing else.

mod assignment_file;
mod decommission;
mod error;
mod kafka_status;
mod maintenance;
mod moves;
mod plan;
mod reassign;
mod status;
mod wait;

use clap::{Args, Subcommand};

pub(super) use self::error::OperationError;
use super::command::block_on;
use super::failure::Failure;
use super::output::listed;
use super::recover;

const AFTER_HELP: &str = "\
Exit codes: 0 done, 1 failed or refused, 2 a mistake in the arguments, 3 not healthy (--check) or \
not finished (--timeout), 130 interrupted.

docs/operations.md has a procedure for each job.";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub(super) struct Flags {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show the nodes, their drives and the health of the partitions
    Status(status::Flags),
    /// Move a node's replicas away, then remove it from the cluster
    Decommission(decommission::Flags),
    /// Move leadership off a node before it is stopped, or allow it back
    Maintenance(maintenance::Flags),
    /// Show the moves that would balance the cluster
    Plan(plan::Flags),
    /// Move partitions by hand, or change a topic's replication factor
    Reassign(reassign::Flags),
    /// Rebuild the controller from a stopped survivor, once most of its voters are gone for good
    Recover(recover::Flags),
}

pub(super) fn run(flags: Flags) -> Result<(), Failure> {
    match flags.command {
        Command::Status(flags) => block_on(status::run(flags)),
        Command::Decommission(flags) => block_on(decommission::run(flags)),
        Command::Maintenance(flags) => block_on(maintenance::run(flags)),
        Command::Plan(flags) => block_on(plan::run(flags)),
        Command::Reassign(flags) => block_on(reassign::run(flags)),
        Command::Recover(flags) => Ok(recover::run(flags)?),
    }
}
