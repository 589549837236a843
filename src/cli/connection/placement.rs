//! Lets connection flags come before a subcommand, as they do in `alias rw='ringwake -b HOST'`.

use std::ffi::OsString;

use clap::{Arg, Args, Command};

use super::ConnectionFlags;

/// Moves those that come before the last subcommand to just after it, where clap expects them.
pub(in crate::cli) fn move_after_subcommand(
    arguments: Vec<OsString>,
    mut command: &Command,
) -> Vec<OsString> {
    let mut rest = arguments.into_iter().peekable();
    let mut names: Vec<_> = rest.next().into_iter().collect();
    let mut early = Vec::new();
    while let Some(word) = rest.peek().filter(|_| command.has_subcommands()) {
        let word = word.to_string_lossy();
        if let Some(subcommand) = command.find_subcommand(&*word) {
            command = subcommand;
            names.extend(rest.next());
        } else if let Some(flag) = find_flag(&word) {
            let has_value = word.contains('=') || (!word.starts_with("--") && word.len() > 2);
            let is_followed = flag.get_action().takes_values() && !has_value;
            early.extend(rest.by_ref().take(1 + usize::from(is_followed)));
        } else {
            break;
        }
    }
    match command.has_subcommands() {
        // What is left is `--help` or a mistake, and clap should speak of that.
        true => names.into_iter().chain(rest).collect(),
        false => names.into_iter().chain(early).chain(rest).collect(),
    }
}

/// The connection flag that an argument begins with.
pub(super) fn find_flag(argument: &str) -> Option<Arg> {
    let name = argument.strip_prefix('-')?.split('=').next()?;
    let is_named = |flag: &&Arg| match name.strip_prefix('-') {
        Some(long) => {
            let aliases = flag.get_all_aliases().unwrap_or_default();
            flag.get_long() == Some(long) || aliases.contains(&long)
        }
        None => flag
            .get_short()
            .is_some_and(|short| name.starts_with(short)),
    };
    let flags = ConnectionFlags::augment_args(Command::new("connection"));
    flags.get_arguments().find(is_named).cloned()
}
