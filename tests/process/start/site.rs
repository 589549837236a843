//! Runs `ringwake start` the way an operator does, and reads what it prints.

use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use ringwake::internals::cli::withhold_variables;
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::{NamedTempFile, TempDir};

use crate::harness::http::Caller;
use crate::harness::{eventually, scratch_directory};

const PROGRAM: &str = env!("CARGO_BIN_EXE_ringwake");
const NOBODY: u32 = 65534;

/// A working directory on a real drive. Its brokers keep their data in the default `./data`.
pub struct Site {
    directory: TempDir,
    program: PathBuf,
    user: Option<u32>,
}

impl Site {
    pub fn new() -> Self {
        Self {
            directory: scratch_directory(),
            program: PROGRAM.into(),
            user: None,
        }
    }

    /// A site whose brokers have no privilege, even if the tests do.
    pub fn unprivileged() -> Self {
        if !geteuid().is_root() {
            return Self::new();
        }
        // The build directory may be out of another user's reach.
        let directory = TempDir::new_in("/var/tmp").unwrap();
        fs::set_permissions(&directory, Permissions::from_mode(0o755)).unwrap();
        std::os::unix::fs::chown(&directory, Some(NOBODY), Some(NOBODY)).unwrap();
        let program = directory.path().join("ringwake");
        if fs::hard_link(PROGRAM, &program).is_err() {
            // In another process, so that no child of ours inherits the file open for writing.
            let copy = Command::new("cp").arg(PROGRAM).arg(&program).status();
            assert!(copy.unwrap().success());
        }
        Self {
            directory,
            program,
            user: Some(NOBODY),
        }
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.directory.path().join(relative)
    }

    /// `ringwake start` with exactly these flags.
    pub fn bare(&self, flags: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        withhold_variables(&mut command);
        command.arg("start").args(flags);
        command.current_dir(&self.directory).stdout(Stdio::piped());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    /// A small broker on free ports, unless `flags` say otherwise.
    pub fn start(&self, flags: &[&str]) -> Command {
        let mut command = self.bare(flags);
        for [flag, value] in [
            ["--listen", "127.0.0.1:0"],
            ["--http-listen", "127.0.0.1:0"],
            ["--shards", "1"],
            ["--set", "log.journal.bytes=4194304"],
        ] {
            if !flags.contains(&flag) {
                command.args([flag, value]);
            }
        }
        command
    }
}

/// A child that is killed if the test ends first.
pub struct Process {
    child: Child,
    log: NamedTempFile,
    pub banner: String,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let child = command.stderr(File::create(&log).unwrap()).spawn().unwrap();
        let banner = String::new();
        Self { child, log, banner }
    }

    /// Returns once the broker has printed its banner.
    pub fn serve(command: &mut Command) -> Self {
        let mut process = Self::spawn(command);
        let mut output = BufReader::new(process.child.stdout.take().unwrap());
        while !process.banner.contains("Ctrl-C") {
            let length = output.read_line(&mut process.banner).unwrap();
            assert!(length > 0, "it did not start:\n{}", process.log());
        }
        process
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// The word that follows `label` in the banner.
    pub fn shown(&self, label: &str) -> &str {
        let (_, rest) = self.banner.split_once(label).unwrap();
        rest.split_whitespace().next().unwrap()
    }

    pub fn is_healthy(&self) -> bool {
        let address = self.shown("http://").trim_end_matches("/health");
        Caller::at(address).probe_health() == 200
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        eventually("it to exit", || self.exit_status())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// The exit code and standard error of a command that ends by itself.
pub fn outcome(command: &mut Command) -> (Option<i32>, String) {
    let mut process = Process::spawn(command);
    (
        eventually("it to exit", || process.exit_status()).code(),
        process.log(),
    )
}

/// Checks that the command fails with nothing but a line of cause and a line of remedy.
#[track_caller]
pub fn assert_refused(command: &mut Command, code: i32, cause: &str, remedy: &str) {
    let (actual_code, log) = outcome(command);
    let [first, second] = log.lines().collect::<Vec<_>>()[..] else {
        panic!("expected two lines:\n{log}");
    };
    assert!(
        first.starts_with("error: ") && first.contains(cause),
        "{log}"
    );
    assert!(second.starts_with("  ") && second.contains(remedy), "{log}");
    assert_eq!(actual_code, Some(code), "{log}");
}
