//! `ringwake-loadgen` measures any broker that speaks the Kafka protocol, through Ringwake's
//! public client, and checks that it gives back what it acknowledged.
//!
//! A subcommand turns [`options`] into a [`workload`], finds brokers or starts a [`local_cluster`],
//! hands both to the [`runner`], and passes the [`results`] to [`output`].

// A run's future is nested about as deeply as the default allows.
#![recursion_limit = "256"]

mod audit;
mod closing;
mod endpoint;
mod error;
mod local_cluster;
mod machine;
mod matrix;
mod options;
mod output;
mod payload;
mod report;
mod results;
mod run;
mod runner;
mod scenario;
mod security;
mod stop;
mod transactions;
mod units;
mod verify;
mod workload;

use std::process::ExitCode;

use clap::Parser;
use ringwake::internals::runtime::memory::Allocator;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use error::{Error, Exit};
use options::{Command, CommandLine};

/// The broker's allocator, so that a temporary broker performs like the real one.
#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn main() -> ExitCode {
    if let Some(code) = local_cluster::child::serve_if_asked(std::env::args_os()) {
        return code;
    }
    let exit = execute(CommandLine::parse().command).unwrap_or_else(|error| {
        output::note(&format!("error: {error}"));
        error.exit()
    });
    exit.into()
}

fn execute(command: Command) -> Result<Exit, Error> {
    allow_all_open_files();
    let runtime = tokio::runtime::Runtime::new().map_err(Error::io("start the runtime"))?;
    let result = match command {
        Command::Run(options) => runtime.block_on(run::run(&options)),
        Command::Matrix(options) => runtime.block_on(matrix::matrix(&options)),
        Command::Report(options) => report::report(&options),
        Command::Transactions(options) => runtime.block_on(transactions::transactions(&options)),
        Command::Security(options) => runtime.block_on(security::security(&options)),
        Command::Verify(options) => runtime.block_on(verify::verify(&options)),
        Command::VerifyWorker(options) => runtime.block_on(verify::work(&options)),
    };
    // A name lookup that hangs must not keep us from exiting.
    runtime.shutdown_background();
    result
}

/// Each producer and consumer has its own sockets. If this fails, opening one says what is wrong.
fn allow_all_open_files() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let raised = Rlimit {
        current: maximum,
        maximum,
    };
    let _ = setrlimit(Resource::Nofile, raised);
}
