//! `ringwake cluster recover`: rebuilds the controller from one stopped node's log.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use super::output::{OutputError, counted, say};
use crate::broker::quorum::{CONTROLLER_DIRECTORY, RunMarker};
use crate::controller::{GroupError, LOG_FILE, Remains, Store, Write, list_nodes};
use crate::metadata::{Image, PartitionState};
use crate::protocol::NodeId;
use crate::runtime::{self, LaunchError};
use crate::storage::disk::DirectDisk;
use crate::storage::{DataDirectory, DataDirectoryError, Printable, StorageError};

const MAX_TOPICS_NAMED: usize = 10;

const EXAMPLES: &str = "\
Use it only when a majority of the voters is gone for good, and on one node only. A cluster that \
still works would stop, and lose what this node's log lacks.

Examples:
  On each stopped survivor, see how far its log goes and what may be lost
    ringwake cluster recover --data-dir /var/lib/ringwake

  On the one whose log goes furthest, rebuild the controller
    ringwake cluster recover --data-dir /var/lib/ringwake --yes";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Flags {
    /// The data directory of a stopped node. Repeat it for a node with several drives
    #[arg(long, value_name = "DIR", required = true)]
    data_dir: Vec<PathBuf>,

    /// Do it. Without this, the command only says what it would do
    #[arg(long)]
    yes: bool,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum RecoverError {
    #[error(
        "{} has no controller's log\n  give --data-dir the directories of a node that has been in \
         the cluster",
        Printable(.0)
    )]
    NoLog(PathBuf),
    #[error("{0}\n  if another node has survived, recover from that one")]
    Storage(#[from] StorageError),
    #[error("the controller's log cannot be used: {0}\n  recover from another survivor")]
    Log(#[from] GroupError),
    #[error(
        "node {0} is not in the cluster that its log describes\n  recover from another survivor"
    )]
    NotAMember(NodeId),
    #[error(
        "node {0} is already the controller's only voter\n  there is nothing to rebuild; start it"
    )]
    OnlyVoter(NodeId),
    #[error(transparent)]
    Directory(#[from] DataDirectoryError),
    #[error(transparent)]
    Launch(#[from] LaunchError),
    #[error(transparent)]
    Output(#[from] OutputError),
}

pub(super) fn run(flags: Flags) -> Result<(), RecoverError> {
    let has_log = |path: &&PathBuf| path.join(CONTROLLER_DIRECTORY).join(LOG_FILE).exists();
    let mut homes = flags.data_dir.iter().filter(has_log);
    let home = homes.find_map(|path| Some((path, DataDirectory::owner(path)?.0)));
    let (path, node) = home.ok_or_else(|| RecoverError::NoLog(flags.data_dir[0].clone()))?;
    // Its lock keeps the node from running meanwhile.
    let directory = DataDirectory::open(path, node)?;
    runtime::check_io_uring()?;
    runtime::block_on(recover(&directory, node, flags.yes))
}

async fn recover(
    directory: &DataDirectory,
    node: NodeId,
    is_sure: bool,
) -> Result<(), RecoverError> {
    let path = directory.root().join(CONTROLLER_DIRECTORY);
    let (mut store, stored) = Store::open(DirectDisk::default(), &path, true).await?;
    let remains = Remains::read(stored, node, directory.directory_id())?;
    let known = remains.image.node(node);
    if known.is_none_or(|known| known.directory_id != directory.directory_id()) {
        return Err(RecoverError::NotAMember(node));
    }
    if remains.voters == [node] {
        return Err(RecoverError::OnlyVoter(node));
    }
    let may_have_lost_writes = RunMarker::find(directory.root())?.may_have_lost_writes();
    say(describe(&remains, node, may_have_lost_writes))?;
    if !is_sure {
        return Ok(say(format_args!(
            "Nothing was changed. With --yes, node {node} becomes the only voter. Do that on one \
             survivor only:\nthe one with the highest term, and among those the highest entry."
        ))?);
    }

    let log = remains.rebuild(RandomState::new().hash_one(&path))?;
    let kept = path.join(format!(
        "{LOG_FILE}.before-recovery-{}",
        remains.recoveries + 1
    ));
    keep_copy(&path.join(LOG_FILE), &kept)?;
    store.write(&Write::Replace(log)).await?;
    Ok(say(format_args!(
        "Node {node} is now the only voter. Its old log is kept as {}.\n\n\
         1. Start this node, and start or restart every other survivor.\n\
         2. Add nodes with `ringwake start --join`, and `ringwake cluster decommission` the lost ones.\n\n\
         A partition takes acks=all writes, and shows its latest records, once it has \
         min.insync.replicas\nin sync again.",
        Printable(&kept)
    ))?)
}

/// The directory is synced when the new log takes the old one's place.
fn keep_copy(log: &Path, copy: &Path) -> Result<(), StorageError> {
    let copied = fs::copy(log, copy).and_then(|_| File::open(copy)?.sync_all());
    copied.map_err(StorageError::io("write", copy))
}

fn describe(remains: &Remains, node: NodeId, may_have_lost_writes: bool) -> String {
    let image = &remains.image;
    let nodes: Vec<_> = image.nodes().map(|node| node.id).collect();
    let is_here = |state: &PartitionState| state.replica_on(node).is_some();
    let is_whole = |state: &PartitionState| {
        !may_have_lost_writes && (state.isr.contains(&node) || state.eligible.contains(&node))
    };
    format!(
        "\
The log of node {node} goes up to entry {}, of term {}. By it:

  cluster     {}
  members     {}
  voters      {}
  topics      {}, with {}

What may be lost:

- Every change after that entry: to topics, replicas, settings, users, ACLs and quotas. The files of
  a partition that is forgotten are moved aside, not deleted.
- Records that were acknowledged without this node, if it fell out of sync after that entry.
- Partitions with no replica here, which are offline until a node that has one returns:
  {}
- Partitions whose replica here may be behind, which are offline until a better one returns or an
  unclean election gives it up:
  {}
",
        image.version(),
        remains.term,
        image.cluster_id().escape_default(),
        list_nodes(&nodes),
        list_nodes(&remains.voters),
        image.topic_count(),
        counted(image.partition_count(), "partition"),
        tally(image, |state| !is_here(state)),
        tally(image, |state| is_here(state)
            && !is_whole(state)
            && state.replicas.len() > 1),
    )
}

/// As in `3 of orders, 1 of users`.
fn tally(image: &Image, is_counted: impl Fn(&PartitionState) -> bool) -> String {
    let counts = image.topics().filter_map(|topic| {
        let count = topic.partitions.iter().filter(|it| is_counted(it)).count();
        (count > 0).then_some((count, &topic.name))
    });
    let counts: Vec<_> = counts.collect();
    let (named, rest) = counts.split_at(counts.len().min(MAX_TOPICS_NAMED));
    let named = named
        .iter()
        .map(|(count, name)| format!("{count} of {}", name.escape_default()));
    let mut parts: Vec<_> = named.collect();
    if !rest.is_empty() {
        let count: usize = rest.iter().map(|it| it.0).sum();
        parts.push(format!(
            "and {count} of {}",
            counted(rest.len(), "more topic")
        ));
    }
    match parts.is_empty() {
        true => "none".to_owned(),
        false => parts.join(", "),
    }
}
