//! One node of a local cluster: its process, if it has one just now, its data and its log.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::child::{self, Child};
use super::cores;
use super::ports::{HOST, Ports};
use crate::error::{Error, Exit};
use crate::units;

pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// For starting, and for a clean stop.
const PATIENCE: Duration = Duration::from_secs(60);
const LOG_LINES_SHOWN: usize = 8;

/// How a node comes to be in its cluster.
#[derive(Clone, Copy)]
pub(super) enum Entry<'a> {
    Alone,
    /// Alone, until others join it.
    First,
    /// One of the nodes with these ports.
    Founder(&'a [Ports]),
    /// By way of the node with these ports.
    Joiner(Ports),
}

pub struct Node {
    index: usize,
    is_alone: bool,
    is_member: bool,
    ports: Ports,
    shards: usize,
    cluster_directory: PathBuf,
    arguments: Vec<String>,
    /// `None` while it is down because we ended it.
    process: Option<Child>,
    spawned: Instant,
}

impl Node {
    /// It is down until it is spawned.
    pub(super) fn new(
        cluster_directory: &Path,
        index: usize,
        own: Ports,
        entry: Entry<'_>,
        shards: usize,
        shared_arguments: &[String],
    ) -> Self {
        let is_alone = matches!(entry, Entry::Alone);
        let mut arguments = vec![
            format!("--listen={HOST}:{}", own.kafka),
            format!("--http-listen={HOST}:{}", own.http),
        ];
        if !is_alone {
            arguments.extend([
                format!("--node-id={}", index + 1),
                format!("--peer-listen={HOST}:{}", own.peer),
            ]);
        }
        match entry {
            Entry::Alone | Entry::First => {}
            Entry::Founder(all) => {
                let voter = |(id, ports): (usize, &Ports)| format!("{id}@{HOST}:{}", ports.peer);
                let voters: Vec<String> = (1..).zip(all).map(voter).collect();
                arguments.push(format!("--voters={}", voters.join(",")));
            }
            Entry::Joiner(sponsor) => arguments.push(format!("--join={HOST}:{}", sponsor.peer)),
        }
        arguments.extend_from_slice(shared_arguments);
        Self {
            index,
            is_alone,
            is_member: true,
            ports: own,
            shards,
            cluster_directory: cluster_directory.to_owned(),
            arguments,
            process: None,
            spawned: Instant::now(),
        }
    }

    pub fn id(&self) -> i32 {
        self.index as i32 + 1
    }

    pub fn address(&self) -> String {
        format!("{HOST}:{}", self.ports.kafka)
    }

    pub fn process_id(&self) -> Option<u32> {
        self.process.as_ref().map(Child::id)
    }

    /// What it has logged, over all its starts.
    pub(super) fn log_path(&self) -> PathBuf {
        self.path(".log")
    }

    /// Adds a line to its log, to show what was done to it when.
    pub fn annotate_log(&self, line: &str) {
        // The log is only a help in finding out what went wrong.
        let _ = (self.open_log()).and_then(|mut log| log.write_all(format!("{line}\n").as_bytes()));
    }

    /// Ends it with SIGKILL. Fails if it had ended by itself.
    pub fn kill(&mut self) -> Result<(), Error> {
        self.check_running()?;
        self.process = None;
        Ok(())
    }

    /// Kills it, never to be started again.
    pub fn kill_for_good(&mut self) -> Result<(), Error> {
        self.kill()?;
        self.is_member = false;
        Ok(())
    }

    /// It is about to be decommissioned, so it may exit with 0 and is not started again.
    pub fn expect_to_leave(&mut self) {
        self.is_member = false;
    }

    /// Ends it with SIGTERM, as a service manager would. Fails unless it stops cleanly.
    pub async fn stop(&mut self) -> Result<(), Error> {
        self.signal(Signal::TERM)?;
        self.await_exit().await
    }

    pub(super) async fn await_exit(&mut self) -> Result<(), Error> {
        let asked = Instant::now();
        while let Some(process) = &mut self.process {
            match process.exit_status()? {
                Some(status) if status.success() => self.process = None,
                Some(status) => return Err(self.failure(&format!("stopped with {status}"))),
                None if asked.elapsed() > PATIENCE => return Err(self.too_slow("stop")),
                None => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
        Ok(())
    }

    /// Halts it with SIGSTOP. Its connections stay open, as on a host that hangs.
    pub fn freeze(&mut self) -> Result<(), Error> {
        self.signal(Signal::STOP)
    }

    pub fn thaw(&mut self) -> Result<(), Error> {
        self.signal(Signal::CONT)
    }

    /// Kills it and removes its data, as if its disk had been replaced.
    pub fn wipe(&mut self) -> Result<(), Error> {
        self.kill()?;
        fs::remove_dir_all(self.path("")).map_err(Error::io("wipe a node's data"))
    }

    /// Whether it has yet to free the space of something that was deleted.
    pub(super) fn has_trash(&self) -> bool {
        fs::read_dir(self.path("").join("trash")).is_ok_and(|mut files| files.next().is_some())
    }

    pub(super) fn is_member(&self) -> bool {
        self.is_member
    }

    pub(super) fn ports(&self) -> Ports {
        self.ports
    }

    pub(super) fn is_down(&self) -> bool {
        self.process.is_none()
    }

    pub(super) fn spawn(&mut self) -> Result<(), Error> {
        let open = || io::Result::Ok((File::create(self.path(".output"))?, self.open_log()?));
        let (output, log) = open().map_err(Error::io("create the temporary broker's log"))?;
        let mut command = child::command(&self.cluster_directory);
        command.args(["start", "--data-dir"]).arg(self.path(""));
        command.args(&self.arguments).stdout(output).stderr(log);
        let mut spawn = || Child::spawn(&mut command);
        self.process = Some(if self.is_alone {
            spawn()?
        } else {
            cores::on_share(self.index, self.shards, spawn)?
        });
        self.spawned = Instant::now();
        Ok(())
    }

    /// Whether it has printed its banner, which it does once it serves. Fails if it never will.
    pub(super) fn has_started(&mut self) -> Result<bool, Error> {
        self.check_running()?;
        let has_started = read(&self.path(".output")).contains(&self.address());
        if !has_started && self.spawned.elapsed() > PATIENCE {
            return Err(self.too_slow("start"));
        }
        Ok(has_started)
    }

    pub(super) fn check_running(&mut self) -> Result<(), Error> {
        let Some(process) = &mut self.process else {
            return Ok(());
        };
        match process.exit_status()? {
            Some(status) if status.success() && !self.is_member => {
                self.process = None;
                Ok(())
            }
            Some(status) if status.code() == Some(Exit::BadOptions as i32) => {
                let refusal = self.failure("refuses its options");
                Err(Error::Options(refusal.to_string()))
            }
            Some(status) => Err(self.failure(&format!("ended with {status}"))),
            None => Ok(()),
        }
    }

    fn signal(&mut self, signal: Signal) -> Result<(), Error> {
        // The id of a process that has been waited for may be another's by now.
        self.check_running()?;
        (self.process.as_ref()).map_or(Ok(()), |process| process.signal(signal))
    }

    fn open_log(&self) -> io::Result<File> {
        File::options()
            .create(true)
            .append(true)
            .open(self.log_path())
    }

    fn too_slow(&self, action: &str) -> Error {
        let waited = units::span(PATIENCE.as_secs_f64());
        self.failure(&format!("did not {action} in {waited}"))
    }

    fn failure(&self, what: &str) -> Error {
        let headline = if self.is_alone {
            what.to_owned()
        } else {
            format!("{} {what}", self.id())
        };
        let log = read(&self.log_path());
        let lines: Vec<&str> = log.lines().collect();
        let last_lines = &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..];
        Error::LocalBroker([&[headline.as_str()], last_lines].concat().join("\n  | "))
    }

    fn path(&self, suffix: &str) -> PathBuf {
        let name = format!("node-{}{suffix}", self.id());
        self.cluster_directory.join(name)
    }
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
