//! `ringwake completions`: a script that has a shell complete commands and flags.

use clap::Args;
use clap_complete::Shell;

use super::command::CommandError;
use super::output::say;

const EXAMPLES: &str = "\
Examples:
  source <(ringwake completions bash)
  ringwake completions zsh > ~/.zfunc/_ringwake
  ringwake completions fish > ~/.config/fish/completions/ringwake.fish";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Flags {
    /// The shell to write it for
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub(super) fn run(flags: Flags, mut program: clap::Command) -> Result<(), CommandError> {
    // The generator panics if its output is closed.
    let mut script = Vec::new();
    clap_complete::generate(flags.shell, &mut program, "ringwake", &mut script);
    Ok(say(String::from_utf8_lossy(&script).trim_end())?)
}
