//! One node of a development cluster: a child process that cannot outlive this one.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::{CommandExt, parent_id};
use std::path::Path;
use std::process::{self, Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::Sender;
use std::{env, thread};

use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};

use super::Event;
use super::plan::NodePlan;
use crate::cli::{service, withhold_variables};

/// Tells a child whose death it must not survive.
pub(in crate::cli) const PARENT_VARIABLE: &str = "RINGWAKE_DEV_CLUSTER_PID";

/// Does nothing unless this process is a node of a development cluster.
pub(in crate::cli) fn die_with_parent() {
    let Ok(parent) = env::var(PARENT_VARIABLE) else {
        return;
    };
    // The only signal that ends a frozen process too.
    set_parent_process_death_signal(Some(Signal::KILL)).expect("the signal is valid");
    if parent_id().to_string() != parent {
        process::exit(1);
    }
}

pub(super) struct Node {
    process: Child,
    pub(super) is_serving: bool,
}

impl Node {
    /// Call it on the main thread: the kernel kills the child when the calling *thread* ends.
    pub(super) fn spawn(
        program: &Path,
        plan: &NodePlan,
        events: Sender<Event>,
    ) -> io::Result<Self> {
        let mut command = Command::new(program);
        withhold_variables(&mut command);
        service::withhold_socket(&mut command);
        let mut process = command
            .arg("start")
            .args(&plan.flags)
            .env(PARENT_VARIABLE, process::id().to_string())
            // Or Ctrl-C would reach it twice, and a second signal skips the clean stop.
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let mut banner = process.stdout.take().expect("it is piped");
        let log = process.stderr.take().expect("it is piped");
        let id = plan.id;
        let relay = thread::Builder::new().spawn(move || relay_log(id, log))?;
        thread::Builder::new().spawn(move || {
            if banner.read_exact(&mut [0]).is_ok() {
                events.send(Event::Serving(id)).ok();
            }
            relay.join().ok();
            events.send(Event::Exited(id)).ok();
        })?;
        Ok(Self {
            process,
            is_serving: false,
        })
    }

    pub(super) fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Asks for a clean stop, even of a node that the user has frozen.
    pub(super) fn ask_to_stop(&self) {
        for signal in [Signal::TERM, Signal::CONT] {
            // Its id is not reused until it has been waited for.
            kill_process(Pid::from_child(&self.process), signal).ok();
        }
    }

    /// Until a node serves it may not catch the signal, and it has only just read its files.
    pub(super) fn ask_to_reload(&self) {
        if self.is_serving {
            kill_process(Pid::from_child(&self.process), Signal::HUP).ok();
        }
    }

    pub(super) fn wait(mut self) -> ExitStatus {
        self.process.wait().expect("it is this process's child")
    }
}

/// Copies a node's log to ours until the node ends, saying whose each line is.
fn relay_log(id: u16, log: impl Read) {
    for line in BufReader::new(log).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        let line = match line.strip_prefix("{\"") {
            Some(fields) => format!("{{\"dev_cluster_node\":{id},\"{fields}\n"),
            None => format!("node {id} | {line}\n"),
        };
        io::stderr().write_all(line.as_bytes()).ok();
    }
}
