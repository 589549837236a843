//! A temporary Ringwake broker in a child process, which is this same program.
//!
//! Dropping it kills the process and removes its data. If we are killed first, the child does both.

pub mod child;
mod directory;

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::error::{Error, Exit};
use crate::machine;
use crate::options::LocalBrokerOptions;
use crate::units;

const HOST: &str = "127.0.0.1";
const OUTPUT_FILE: &str = "output";
const LOG_FILE: &str = "log";
const START_TIMEOUT: Duration = Duration::from_secs(60);
const LOG_LINES_SHOWN: usize = 8;

pub struct LocalBroker {
    process: Child,
    directory: TempDir,
    address: String,
    tuning: Vec<String>,
}

impl LocalBroker {
    /// Returns once it serves, on a port of the kernel's choice.
    pub async fn start(options: &LocalBrokerOptions, disk_bytes: u64) -> Result<Self, Error> {
        let directory = directory::create(options.data_dir.as_deref(), disk_bytes)?;
        let tuning = tuning_arguments(options);
        let process =
            spawn(directory.path(), &tuning).map_err(Error::io("start the temporary broker"))?;
        let mut broker = Self {
            process,
            directory,
            address: String::new(),
            tuning,
        };
        let started = Instant::now();
        loop {
            broker.check_running()?;
            if let Some(address) = find_address(&broker.read(OUTPUT_FILE)) {
                broker.address = address;
                return Ok(broker);
            }
            if started.elapsed() > START_TIMEOUT {
                let waited = units::span(START_TIMEOUT.as_secs_f64());
                return Err(broker.failure(&format!("did not start in {waited}")));
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn process_id(&self) -> u32 {
        self.process.id()
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// The arguments of `ringwake start` that bear on its speed.
    pub fn tuning(&self) -> &[String] {
        &self.tuning
    }

    /// Waits until the process ends, which it should not, and explains it.
    pub async fn died(&mut self) -> Error {
        loop {
            if let Err(error) = self.check_running() {
                return error;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    pub fn check_running(&mut self) -> Result<(), Error> {
        let exited = self.process.try_wait();
        match exited.map_err(Error::io("watch the temporary broker"))? {
            Some(status) if status.code() == Some(Exit::BadOptions as i32) => {
                let refusal = self.failure("refuses its options");
                Err(Error::Options(refusal.to_string()))
            }
            Some(status) => Err(self.failure(&format!("ended with {status}"))),
            None => Ok(()),
        }
    }

    fn failure(&self, what: &str) -> Error {
        let log = self.read(LOG_FILE);
        let lines: Vec<&str> = log.lines().collect();
        let last_lines = &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..];
        Error::LocalBroker([&[what], last_lines].concat().join("\n  | "))
    }

    fn read(&self, file: &str) -> String {
        let bytes = fs::read(self.directory().join(file)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

impl Drop for LocalBroker {
    fn drop(&mut self) {
        // Nothing it holds is worth a clean stop. The directory is removed next, as a field.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn tuning_arguments(options: &LocalBrokerOptions) -> Vec<String> {
    let shards = (options.shards).map_or_else(|| machine::cores().div_ceil(2), usize::from);
    let mut arguments = vec![format!("--shards={shards}")];
    arguments.extend(options.memory.map(|bytes| format!("--memory={bytes}")));
    let settings = options.broker_set.iter();
    arguments.extend(settings.map(|(name, value)| format!("--set={name}={value}")));
    arguments
}

fn spawn(directory: &Path, tuning: &[String]) -> std::io::Result<Child> {
    let any_port = format!("{HOST}:0");
    Command::new(std::env::current_exe()?)
        .arg(child::MARKER)
        .arg(directory)
        .args(["start", "--listen", &any_port, "--http-listen", &any_port])
        .arg("--data-dir")
        .arg(directory.join("data"))
        .args(tuning)
        .stdin(Stdio::piped())
        .stdout(File::create(directory.join(OUTPUT_FILE))?)
        .stderr(File::create(directory.join(LOG_FILE))?)
        // Out of the terminal's group, so that Ctrl-C leaves it up for the audit to finish.
        .process_group(0)
        .spawn()
}

/// The broker says where it listens once it serves, and gives the Kafka address first.
fn find_address(output: &str) -> Option<String> {
    let (_, rest) = output.split_once(&format!("{HOST}:"))?;
    let (port, _) = rest.split_once(|character: char| !character.is_ascii_digit())?;
    Some(format!("{HOST}:{port}"))
}
