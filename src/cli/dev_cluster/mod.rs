//! `ringwake start --dev-cluster N`: a cluster on this host, to try failures on.
//!
//! Each node is a process of its own, so that it can be killed. One that ends is started again.

mod node;
mod plan;

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use tracing::{info, warn};

use self::node::Node;
pub(super) use self::node::{PARENT_VARIABLE, die_with_parent};
use self::plan::{NodePlan, Plan};
use super::banner::{Entry, http_url};
use super::config::Configuration;
use super::failure::Failure;
use super::logging::LogFormat;
use super::start::Flags;
use super::{removal, service, signals};
use crate::storage::Printable;

pub(super) const MAX_NODES: u16 = 9;
/// Long enough to look at the cluster without the node.
const RESTART_DELAY: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub(super) enum DevClusterError {
    #[error(
        "--dev-cluster {count} needs {count} consecutive ports from that of {flag}\n  give it a \
         port from 1 to {}",
        u16::MAX - (count - 1)
    )]
    NoRoomForPorts { flag: &'static str, count: u16 },
    #[error("too few ports from {first} on are free\n  give --listen a lower port")]
    NoFreePorts { first: u16 },
    #[error(
        "{} holds a cluster of {recorded} nodes\n  use --dev-cluster {recorded}, or another \
         --data-dir",
        Printable(directory)
    )]
    OtherSize { directory: PathBuf, recorded: u16 },
    #[error(
        "cannot write to {}: {source}\n  choose another --data-dir",
        Printable(directory)
    )]
    Directory {
        directory: PathBuf,
        source: io::Error,
    },
    #[error("node {id} did not start ({status})\n  its own lines above say why")]
    DidNotStart { id: u16, status: ExitStatus },
    #[error("node {id} did not stop cleanly ({status})\n  it recovers its data at the next start")]
    DidNotStop { id: u16, status: ExitStatus },
}

enum Event {
    Serving(u16),
    Exited(u16),
    Reload,
    Stop,
}

pub(super) fn run(flags: &Flags, configuration: &Configuration, count: u16) -> Result<(), Failure> {
    let plan = Plan::new(flags, configuration, count)?;
    let (sender, events) = mpsc::channel();
    let stop = sender.clone();
    signals::on_stop(move || drop(stop.send(Event::Stop)))
        .map_err(Failure::system("catch signals"))?;
    if plan.security.uses_tls() {
        let reload = sender.clone();
        signals::on_hang_up(move || drop(reload.send(Event::Reload)))
            .map_err(Failure::system("catch signals"))?;
    }
    let mut cluster = Cluster {
        program: std::env::current_exe().map_err(Failure::system("find this program"))?,
        plan,
        log: flags.log_format,
        running: BTreeMap::new(),
        sender,
        events,
    };
    service::starting(Some("waiting for its nodes"));
    let outcome = (1..=count)
        .try_for_each(|id| cluster.spawn(id))
        .and_then(|()| cluster.supervise());
    let stopped = cluster.stop();
    outcome.and(stopped)
}

struct Cluster {
    program: PathBuf,
    plan: Plan,
    log: LogFormat,
    running: BTreeMap<u16, Node>,
    sender: Sender<Event>,
    events: Receiver<Event>,
}

impl Cluster {
    fn spawn(&mut self, id: u16) -> Result<(), Failure> {
        let plan = &self.plan.nodes[usize::from(id - 1)];
        if removal::is_marked(&plan.directory) {
            info!("node {id} was decommissioned; remove its directory to have it join again");
            return Ok(());
        }
        let node = Node::spawn(&self.program, plan, self.sender.clone());
        (self.running).insert(id, node.map_err(Failure::system("start a node"))?);
        Ok(())
    }

    /// Returns when it is time to stop.
    fn supervise(&mut self) -> Result<(), Failure> {
        let mut has_formed = false;
        let mut restarts = VecDeque::<(Instant, u16)>::new();
        loop {
            let patience = restarts.front().map_or(Duration::MAX, |(due, _)| {
                due.saturating_duration_since(Instant::now())
            });
            match self.events.recv_timeout(patience) {
                Ok(Event::Stop) => return Ok(()),
                Ok(Event::Reload) => self.running.values().for_each(Node::ask_to_reload),
                Ok(Event::Serving(id)) => {
                    let node = self.running.get_mut(&id).expect("it has not exited");
                    node.is_serving = true;
                    if has_formed {
                        info!("node {id} is back, as process {}", node.pid());
                    }
                }
                Ok(Event::Exited(id)) => {
                    let status = self.running.remove(&id).expect("it exits once").wait();
                    if removal::is_marked(&self.plan.nodes[usize::from(id - 1)].directory) {
                        info!("node {id} has been decommissioned, and stays down");
                    } else if has_formed {
                        warn!(
                            "node {id} has ended ({status}); it starts again in {RESTART_DELAY:?}"
                        );
                        restarts.push_back((Instant::now() + RESTART_DELAY, id));
                    } else {
                        return Err(DevClusterError::DidNotStart { id, status }.into());
                    }
                }
                Err(_) => {
                    let (_, id) = restarts.pop_front().expect("only a restart has a deadline");
                    self.spawn(id)?;
                }
            }
            if !has_formed && self.running.values().all(|node| node.is_serving) {
                has_formed = true;
                service::ready();
                self.log.announce(&self.banner());
            }
        }
    }

    fn stop(mut self) -> Result<(), Failure> {
        service::stopping();
        info!("stopping every node; a second signal exits at once");
        self.running.values().for_each(Node::ask_to_stop);
        let mut outcome = Ok(());
        while !self.running.is_empty() {
            if let Ok(Event::Exited(id)) = self.events.recv() {
                let node = self.running.remove(&id).expect("it exits once");
                // One that has only just been started may not catch signals yet.
                let (was_serving, status) = (node.is_serving, node.wait());
                if was_serving && !status.success() {
                    outcome = Err(DevClusterError::DidNotStop { id, status }.into());
                }
            }
        }
        outcome
    }

    fn banner(&self) -> String {
        let security = &self.plan.security;
        let is_running = |plan: &&NodePlan| self.running.contains_key(&plan.id);
        let nodes: Vec<_> = self.plan.nodes.iter().filter(is_running).collect();
        let addresses = |listener: usize| {
            let addresses = nodes
                .iter()
                .map(|node| node.advertised[listener].to_string());
            addresses.collect::<Vec<_>>().join(",")
        };
        let bootstrap = addresses(0);
        let row = |plan: &NodePlan| {
            let (id, advertised) = (plan.id, &plan.advertised[0]);
            let (pid, url) = (self.running[&id].pid(), http_url(&plan.http, security));
            format!("  node {id}  pid {pid}  {advertised}  console {url}\n")
        };
        let further = security.listeners.iter().enumerate().skip(1);
        let further = further.map(|(index, plan)| {
            let (name, entry) = (&plan.name, Entry::of(plan, security));
            format!("  also    {name} on {}, {entry}\n", addresses(index))
        });
        let entry = Entry::of(&security.listeners[0], security);
        let (set_up, kcat) = entry.kcat();
        format!(
            "\
ringwake {version} is running {count} nodes on {bootstrap}

{rows}  speaks  {entry}
{further}  data    {directory}

Point any Kafka client at those addresses, or try:

{set_up}  echo hello | {kcat} -P -b {bootstrap} -t greetings
  kill -9 {victim}
  {kcat} -L -b {bootstrap}
  {kcat} -C -b {bootstrap} -t greetings -e

A node that ends is started again after {RESTART_DELAY:?}. Ctrl-C stops them all.
",
            version = env!("CARGO_PKG_VERSION"),
            count = nodes.len(),
            rows = nodes.iter().copied().map(row).collect::<String>(),
            further = further.collect::<String>(),
            directory = Printable(&self.plan.directory),
            victim = self
                .running
                .values()
                .next()
                .map_or("PID".into(), |node| node.pid().to_string()),
        )
    }
}
