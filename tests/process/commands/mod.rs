//! The commands that talk to a cluster, as a person or a script runs them.

mod access;
mod group;
pub mod records;
mod records_copy;
mod topic;
mod waiting;

use std::io::Write;
use std::process::{Command, Output, Stdio};

use serde_json::Value;

use crate::harness::{Broker, eventually, ringwake};

/// Runs the binary against one cluster. Arguments are given as one line, and split at its spaces.
pub struct Cli {
    /// Added to every command.
    pub flags: Vec<String>,
}

impl Cli {
    pub fn of(broker: &Broker) -> Self {
        Self::at(&broker.address())
    }

    pub fn at(bootstrap: &str) -> Self {
        let flags = vec!["--bootstrap".to_owned(), bootstrap.to_owned()];
        Self { flags }
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = ringwake();
        command.args(line.split(' ')).args(&self.flags);
        command
    }

    /// Runs it with `input` on its standard input.
    pub fn feed(&self, line: &str, input: &[u8]) -> Output {
        let mut command = self.command(line);
        command.stdin(Stdio::piped());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        std::thread::scope(|scope| {
            // A command that refuses its input stops reading it.
            scope.spawn(move || stdin.write_all(input).ok());
            child.wait_with_output().unwrap()
        })
    }

    /// Standard output, of a command that must succeed.
    #[track_caller]
    pub fn stdout(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.stdout(&format!("{line} --json"))).unwrap()
    }

    /// Checks the exit code and what was printed. Gives standard output, and then standard error.
    #[track_caller]
    pub fn expect(&self, line: &str, code: i32, text: &str) -> String {
        expect_output(self.command(line).output().unwrap(), code, text)
    }

    /// For what a node may show only a moment after it was done.
    #[track_caller]
    pub fn expect_soon(&self, line: &str, code: i32, text: &str) -> String {
        eventually(&format!("`{line}` to print {text:?}"), || {
            let output = self.command(line).output().unwrap();
            let printed = String::from_utf8(output.stdout).unwrap();
            (output.status.code() == Some(code) && printed.contains(text)).then_some(printed)
        })
    }
}

/// Any command may say that it is waiting, if the machine is slow enough.
pub fn is_about_a_wait(line: &str) -> bool {
    line.starts_with("waiting: ")
}

/// Like [`Cli::expect`], for a command that has run.
#[track_caller]
pub fn expect_output(output: Output, code: i32, text: &str) -> String {
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{printed}");
    assert!(printed.contains(text), "no {text:?} in: {printed}");
    let lines = printed.split_inclusive('\n');
    lines.filter(|line| !is_about_a_wait(line)).collect()
}
