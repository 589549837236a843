//! `ringwake start`: checks the flags and the host, runs a broker, and stops it on a signal.
//!
//! Whatever can be checked without touching the data directory is checked first.

mod flags;
mod node;
mod preparation;

use std::path::Path;

pub(super) use self::flags::Flags;
use self::preparation::examine;
use super::command::CommandError;
use super::config::StartArguments;
use super::failure::Failure;
use super::output::say;
use super::{cores, dev_cluster, memory};
use crate::metadata::NodeSettings;

pub(super) fn run(arguments: &StartArguments) -> Result<(), Failure> {
    let (configuration, flags) = arguments.gather_for_node()?;
    let locate = |failure| configuration.locate(failure);
    let log = flags.log_format;
    log.start(flags.log_level);
    if arguments.check {
        check(&flags).map_err(locate)?;
        return Ok(say(&configuration).map_err(CommandError::from)?);
    }
    configuration.report();
    let outcome = match flags.dev_cluster {
        Some(count) => dev_cluster::run(&flags, &configuration, count),
        None => node::run(flags),
    };
    outcome.map_err(|failure| log.conclude(locate(failure)))
}

/// Opens no port and writes nothing, so it can run beside the node that it is about.
fn check(flags: &Flags) -> Result<(), Failure> {
    NodeSettings::parse(flags.set.clone())?;
    match flags.dev_cluster {
        Some(_) => drop(flags.security.load(&flags.listeners, true)?),
        None => drop(examine(flags)?),
    }
    let shards = cores::claim(flags.cpus.as_ref(), flags.shards)?;
    let available = memory::available(Path::new("/"));
    memory::choose(flags.memory, available, shards).map(drop)
}
