//! A temporary Ringwake cluster on loopback. Each node is a child process, which is this same
//! program, and keeps its ports over a restart. A node that is to stay alone has no peer flags.
//!
//! Dropping the cluster kills the processes and removes their data. If we are killed first, the
//! children do both.

mod admission;
pub mod child;
mod cores;
mod directory;
mod node;
mod ports;
mod secrets;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::endpoint::Endpoint;
use crate::error::Error;
use crate::machine::{self, Machine};
use crate::options::LocalBrokerOptions;
use crate::units::MIB;
pub use admission::allow;
use child::Child;
use node::Entry;
pub use node::Node;
pub use secrets::{Protection, Secrets, USER};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const TRASH_PATIENCE: Duration = Duration::from_secs(30);

/// How many nodes a cluster begins with, and how many may run at once after others have joined.
#[derive(Clone, Copy)]
pub struct Size {
    pub first: u16,
    pub most: u16,
}

/// The fields are dropped in this order, so nothing writes while the directory is removed.
pub struct LocalCluster {
    nodes: Vec<Node>,
    /// Removes the directory if we are killed while every node is down.
    _janitor: Child,
    directory: TempDir,
    shards: usize,
    tuning: Vec<String>,
    /// What every node is started with, the tuning among it.
    arguments: Vec<String>,
    secrets: Option<Secrets>,
}

impl LocalCluster {
    /// Returns once every node serves. `disk_bytes` is the room that all of them need together.
    pub async fn start(
        options: &LocalBrokerOptions,
        node_count: u16,
        disk_bytes: u64,
    ) -> Result<Self, Error> {
        Self::start_protected(options, node_count, disk_bytes, None).await
    }

    /// Likewise. If it has logins, the load gets in only after [`admit_user`](Self::admit_user).
    pub async fn start_protected(
        options: &LocalBrokerOptions,
        node_count: u16,
        disk_bytes: u64,
        protection: Option<Protection>,
    ) -> Result<Self, Error> {
        let size = Size {
            first: node_count,
            most: node_count,
        };
        Self::start_sized(options, size, disk_bytes, protection).await
    }

    /// Likewise, for a cluster that nodes may [`join`](Self::join).
    pub async fn start_sized(
        options: &LocalBrokerOptions,
        size: Size,
        disk_bytes: u64,
        protection: Option<Protection>,
    ) -> Result<Self, Error> {
        let node_count = usize::from(size.most);
        let directory = directory::create(options.data_dir.as_deref(), disk_bytes)?;
        let janitor = Child::spawn(&mut child::command(directory.path()))?;
        let shared_out = || (machine::cores().div_ceil(2) / node_count).max(1);
        let shards = options.shards.map_or_else(shared_out, usize::from);
        let tuning = tuning_arguments(options, node_count, shards);
        let secrets = protection.map(|it| Secrets::of(directory.path(), it));
        let mut arguments = tuning.clone();
        if let Some(secrets) = &secrets {
            secrets.create()?;
            arguments.extend(secrets.node_arguments(node_count > 1));
        }
        let ports = ports::choose(size.first.into())?;
        let entry = match size {
            Size { most: 1, .. } => Entry::Alone,
            Size { first: 1, .. } => Entry::First,
            _ => Entry::Founder(&ports),
        };
        let node =
            |(index, &own)| Node::new(directory.path(), index, own, entry, shards, &arguments);
        let nodes = ports.iter().enumerate().map(node).collect();
        let mut cluster = Self {
            nodes,
            _janitor: janitor,
            directory,
            shards,
            tuning,
            arguments,
            secrets,
        };
        cluster.restart().await?;
        Ok(cluster)
    }

    /// Adds a node, by way of the latest member. Returns once it serves.
    pub async fn join(&mut self) -> Result<(), Error> {
        let sponsor = self.members().last().expect("a cluster keeps a member");
        let (entry, index) = (Entry::Joiner(sponsor.ports()), self.nodes.len());
        let own = ports::choose(1)?[0];
        let node = Node::new(
            self.directory(),
            index,
            own,
            entry,
            self.shards,
            &self.arguments,
        );
        self.nodes.push(node);
        self.restart().await
    }

    /// Waits until the nodes that have been decommissioned have exited by themselves.
    pub async fn await_departures(&mut self) -> Result<(), Error> {
        for node in self.nodes.iter_mut().filter(|node| !node.is_member()) {
            node.await_exit().await?;
        }
        Ok(())
    }

    /// Waits, within a limit, until the nodes have freed the space of deleted topics. They do that
    /// slowly, so that it would otherwise weigh on the next run.
    pub async fn await_empty_trash(&self) {
        let deadline = Instant::now() + TRASH_PATIENCE;
        while self.nodes.iter().any(Node::has_trash) && Instant::now() < deadline {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// The nodes that have neither died for good nor been told to leave.
    pub fn members(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.is_member())
    }

    /// Starts every member that is down, and returns once all serve.
    pub async fn restart(&mut self) -> Result<(), Error> {
        // None serves before a quorum has formed, so all are started before any is waited for.
        for node in self
            .nodes
            .iter_mut()
            .filter(|node| node.is_member() && node.is_down())
        {
            node.spawn()?;
        }
        loop {
            let mut all_serve = true;
            for node in &mut self.nodes {
                all_serve &= node.has_started()?;
            }
            if all_serve {
                return Ok(());
            }
            tokio::time::sleep(node::POLL_INTERVAL).await;
        }
    }

    /// Every member's address, with commas between.
    pub fn bootstrap(&self) -> String {
        let addresses: Vec<String> = self.members().map(Node::address).collect();
        addresses.join(",")
    }

    /// The load's way in.
    pub fn endpoint(&self) -> Result<Endpoint, Error> {
        match &self.secrets {
            Some(secrets) => secrets.endpoint(self.bootstrap(), USER),
            None => Ok(Endpoint::plain(self.bootstrap())),
        }
    }

    /// In order of their ids, which count from 1.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn nodes_mut(&mut self) -> &mut [Node] {
        &mut self.nodes
    }

    pub fn process_ids(&self) -> impl Iterator<Item = u32> {
        self.nodes.iter().filter_map(Node::process_id)
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// The arguments of `ringwake start` that bear on a node's speed.
    pub fn tuning(&self) -> &[String] {
        &self.tuning
    }

    /// Tells the user what was started, and where.
    pub fn describe(&self) -> String {
        let processes: Vec<String> = self.process_ids().map(|id| id.to_string()).collect();
        let (what, noun) = match self.nodes.len() {
            1 => ("broker".to_owned(), "process"),
            count => (format!("cluster of {count} nodes"), "processes"),
        };
        format!(
            "Started a temporary {what} on {}\n  {noun} {}, data in {}",
            self.bootstrap(),
            processes.join(" "),
            self.directory().display()
        )
    }

    /// Copies the nodes' logs to a new directory beside the cluster's, which outlives it.
    pub fn keep_logs(&self, name_prefix: &str) -> Result<PathBuf, Error> {
        let copy = || {
            let parent = self.directory().parent().unwrap_or(Path::new("."));
            let kept = tempfile::Builder::new()
                .prefix(name_prefix)
                .tempdir_in(parent)?;
            for node in &self.nodes {
                fs::copy(
                    node.log_path(),
                    kept.path().join(format!("node-{}.log", node.id())),
                )?;
            }
            Ok(kept.keep())
        };
        copy().map_err(Error::io("keep the nodes' logs"))
    }

    /// Runs `work`, unless a node ends by itself first, which none should.
    pub async fn watch<T>(
        &mut self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let outcome = tokio::select! {
            biased;
            error = self.died() => return Err(error),
            outcome = work => outcome,
        };
        // A node's death explains more than the client's error does.
        self.check_running()?;
        outcome
    }

    async fn died(&mut self) -> Error {
        loop {
            if let Err(error) = self.check_running() {
                return error;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Fails if a node has ended that we did not end.
    fn check_running(&mut self) -> Result<(), Error> {
        self.nodes.iter_mut().try_for_each(Node::check_running)
    }
}

fn tuning_arguments(options: &LocalBrokerOptions, node_count: usize, shards: usize) -> Vec<String> {
    // A broker takes a quarter of RAM by default. Together the nodes should take no more.
    let share = || Machine::describe().memory_bytes / 4 / node_count as u64 / MIB * MIB;
    let memory = options.memory.or_else(|| (node_count > 1).then(share));
    let mut arguments = vec![format!("--shards={shards}")];
    arguments.extend(memory.map(|bytes| format!("--memory={bytes}")));
    let settings = options.broker_set.iter();
    arguments.extend(settings.map(|(name, value)| format!("--set={name}={value}")));
    arguments
}
