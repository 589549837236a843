//! The `ringwake` command line.
//!
//! It exits with 0 when it is done, 2 for a mistake in the arguments, 3 if a check fails or a wait
//! runs out, 130 if it is interrupted, and 1 for any other failure. A failure is one line with the
//! cause and one with the remedy.

mod acl;
mod address;
mod banner;
mod cluster;
mod command;
mod completions;
mod config;
mod connection;
mod consume;
mod cores;
mod dev_cluster;
mod doctor;
mod each;
mod escapes;
mod failure;
mod group;
mod http_port;
mod join;
mod limits;
mod listeners;
mod log;
mod logging;
mod membership;
mod memory;
mod origin;
mod output;
mod peer_port;
mod place;
mod ports;
mod produce;
mod progress;
mod properties;
mod quota;
mod record_json;
mod recover;
mod removal;
mod security;
mod service;
mod signals;
mod size;
mod start;
mod table;
mod topic;
mod tune;
mod user;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};

pub use self::config::environment::{variable, withhold_variables};
pub use self::security::password::{PasswordError, read as read_password};

/// A Kafka-compatible event-streaming broker on io_uring
#[derive(Parser)]
#[command(
    name = "ringwake",
    bin_name = "ringwake",
    version,
    max_term_width = 100
)]
#[command(
    after_help = "Try `ringwake start`: it serves 127.0.0.1:9092 from ./data with no set-up."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a broker until SIGTERM or Ctrl-C
    Start(Box<config::StartArguments>),
    /// Create, change, look at or delete topics
    #[command(alias = "topics")]
    Topic(topic::Flags),
    /// Write records from standard input to a topic
    Produce(produce::Flags),
    /// Print the records of topics
    Consume(consume::Flags),
    /// Look at consumer groups and their lag, or change where they resume
    #[command(alias = "groups")]
    Group(group::Flags),
    /// List, create or delete the users that log in with a password
    #[command(alias = "users")]
    User(user::Flags),
    /// List, create or delete ACLs, which say what each user may do
    #[command(alias = "acls")]
    Acl(acl::Flags),
    /// List, set or delete limits on users and client ids
    #[command(alias = "quotas")]
    Quota(quota::Flags),
    /// Look at a cluster, shrink it, or move its partitions
    Cluster(cluster::Flags),
    /// Check, show or repair the logs of a stopped node
    #[command(subcommand)]
    Log(log::Command),
    /// Check whether this host suits a node, measure its drives, and say what to change
    Doctor(doctor::Flags),
    /// Show, apply or undo the kernel settings that suit a node
    Tune(tune::Flags),
    /// Print a script with which a shell completes these commands
    #[command(alias = "completion")]
    Completions(completions::Flags),
}

/// Runs a command line. The first argument is the program's name.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let outcome = match parse(arguments.into_iter().collect()) {
        Ok(Command::Start(flags)) => start::run(&flags),
        Ok(Command::Topic(flags)) => command::block_on(topic::run(flags)),
        Ok(Command::Produce(flags)) => command::block_on(produce::run(flags)),
        Ok(Command::Consume(flags)) => command::block_on(consume::run(flags)),
        Ok(Command::Group(flags)) => command::block_on(group::run(flags)),
        Ok(Command::User(flags)) => user::run(flags),
        Ok(Command::Acl(flags)) => acl::run(flags),
        Ok(Command::Quota(flags)) => quota::run(flags),
        Ok(Command::Cluster(flags)) => cluster::run(flags),
        Ok(Command::Log(command)) => log::run(command).map_err(Into::into),
        Ok(Command::Doctor(flags)) => doctor::run(flags),
        Ok(Command::Tune(flags)) => tune::run(flags),
        Ok(Command::Completions(flags)) => {
            completions::run(flags, Arguments::command()).map_err(Into::into)
        }
        Err(usage) => {
            usage.print().ok();
            return ExitCode::from(if usage.use_stderr() { 2 } else { 0 });
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure::Failure::Logged(failure)) => failure.exit_code(),
        Err(failure) => {
            writeln!(io::stderr(), "error: {failure}").ok();
            failure.exit_code()
        }
    }
}

fn parse(arguments: Vec<OsString>) -> Result<Command, clap::Error> {
    // No argument needs one, and clap would echo it to the terminal as it is.
    let has_control = |argument: &&OsString| argument.to_string_lossy().contains(char::is_control);
    if let Some(argument) = arguments.iter().skip(1).find(has_control) {
        let message = format!("the argument {argument:?} has a control character");
        return Err(Arguments::command().error(ErrorKind::InvalidValue, message));
    }
    let arguments = connection::move_after_subcommand(arguments, &Arguments::command());
    Ok(Arguments::try_parse_from(arguments)?.command)
}
