//! The `ringwake` command.

use std::process::ExitCode;

use ringwake::internals::runtime::memory::Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn main() -> ExitCode {
    ringwake::internals::cli::main(std::env::args_os())
}
