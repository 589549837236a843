//! Makes a damaged data directory start again, without what is damaged.
//!
//! It writes copies of the originals, new segments and new checkpoints, none of which count until
//! the manifest names the new generation. So a crash leaves the directory as it was, or repaired.
//!
//! Empty files tell the next start what is not whole, so that other replicas take precedence.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::check::{Findings, check};
use super::inventory::{Inventory, StoredLog, Trust, list};
use super::output::{Output, keep_copy};
use super::rewrite::rewrite;
use super::walk::Source;
use crate::protocol::PartitionId;
use crate::storage::checkpoint::Checkpoint;
use crate::storage::disk::{BLOCK_BYTES, Disk, OpenMode};
use crate::storage::journal::Ring;
use crate::storage::layout::{self, SegmentName};
use crate::storage::log::Snapshot;
use crate::storage::{Layout, Manifest, StorageError};

const ORIGINALS: &str = "repair-originals";
/// The new generation has no rounds, and a start sizes the journals.
const JOURNAL_BYTES: u64 = BLOCK_BYTES as u64;

/// Repairs the logs that have `findings`, and the inventory's faults. With faults, every log that
/// matters needs findings. Returns the directory that has the originals.
pub async fn repair(
    disk: &impl Disk,
    inventory: Inventory,
    findings: &BTreeMap<PartitionId, Findings>,
    now_ms: i64,
) -> Result<PathBuf, StorageError> {
    let layout = &inventory.layout;
    let root = layout.root();
    let originals = keep_originals(disk, &inventory, findings).await?;
    sync_everything(disk, root).await?;

    let mut shards = vec![Vec::new(); inventory.manifest.shards.max(1).into()];
    let mut replaced = Vec::new();
    for log in inventory.logs {
        let found = findings.get(&log.id);
        let snapshots = &mut shards[usize::from(log.shard.unwrap_or(0))];
        if let Some(found) = found {
            replaced.extend(found.bad_indexes.iter().cloned());
        }
        match found.filter(|found| needs_rewriting(&log, found)) {
            Some(found) => {
                if let Some(offset) = found.first_loss() {
                    touch(disk, root, &layout::drop_marker(&log.directory, offset)).await?;
                }
                cut_leftovers(disk, &log, found).await?;
                let snapshot = rewrite(disk, root, &log, found.damaged_sources(), now_ms).await?;
                let kept: BTreeSet<_> = snapshot.segments.iter().map(|it| it.name()).collect();
                replaced.extend((log.files.difference(&kept)).flat_map(|&it| paths_of(&log, it)));
                snapshots.push(snapshot);
            }
            None => {
                // A snapshot cannot say that a cut has yet to be made.
                if log.replay.unfinished_cut.is_some() {
                    cut_leftovers(disk, &log, &check(disk, &log, |_| ()).await?).await?;
                }
                snapshots.extend(log.shard.map(|_| log.replay.into_stranded()));
            }
        }
    }
    let manifest = Manifest {
        generation: fastrand::u64(..),
        shards: shards.len() as u16,
    };
    if inventory.is_partial || inventory.is_torn {
        touch(disk, root, &layout.loss_marker(manifest.generation)).await?;
    }
    commit(disk, layout, manifest, shards).await?;
    // The next start would remove them too.
    for path in replaced {
        remove(disk, &path).await?;
    }
    sync_everything(disk, root).await?;
    Ok(originals)
}

/// Files can be made only for a topic whose name is known.
fn needs_rewriting(log: &StoredLog, found: &Findings) -> bool {
    log.topic.is_some() && (!found.damage.is_empty() || log.trust == Trust::FilesAlone)
}

async fn keep_originals(
    disk: &impl Disk,
    inventory: &Inventory,
    findings: &BTreeMap<PartitionId, Findings>,
) -> Result<PathBuf, StorageError> {
    let layout = &inventory.layout;
    let mut paths = BTreeSet::new();
    for name in list(disk, &layout.journals()).await? {
        // They are large, and unless something is lost all that counts in them is carried over.
        if inventory.is_partial || inventory.is_torn || !name.ends_with(".journal") {
            paths.insert(layout.journals().join(name));
        }
    }
    for log in &inventory.logs {
        let Some(found) = findings.get(&log.id) else {
            continue;
        };
        paths.extend(found.bad_indexes.iter().cloned());
        if needs_rewriting(log, found) {
            paths.extend(found.leftovers.iter().map(|&(name, _)| log.path(name)));
            for source in found.damaged_sources() {
                if let Source::Segment(name) = source {
                    paths.insert(log.path(name));
                }
            }
        }
    }
    let all = layout.root().join(ORIGINALS);
    let earlier = list(disk, &all).await?;
    let last = earlier.iter().filter_map(|it| it.parse::<u32>().ok()).max();
    let originals = all.join((u64::from(last.unwrap_or(0)) + 1).to_string());
    for path in paths {
        keep_copy(disk, layout.root(), &path, &originals).await?;
    }
    Ok(originals)
}

/// Does what a start would, so it may come before the manifest changes.
async fn cut_leftovers(
    disk: &impl Disk,
    log: &StoredLog,
    found: &Findings,
) -> Result<(), StorageError> {
    for &(name, position) in &found.leftovers {
        let [segment, index] = paths_of(log, name);
        remove(disk, &index).await?;
        if position == 0 {
            remove(disk, &segment).await?;
        } else {
            let cut = async {
                let file = disk.open(&segment, OpenMode::Existing).await?;
                disk.truncate(&file, position).await
            };
            cut.await.map_err(StorageError::io("truncate", &segment))?;
        }
    }
    Ok(())
}

async fn commit(
    disk: &impl Disk,
    layout: &Layout,
    manifest: Manifest,
    shards: Vec<Vec<Snapshot>>,
) -> Result<(), StorageError> {
    let created = disk.create_directory(&layout.journals()).await;
    created.map_err(StorageError::io("create", layout.journals()))?;
    let created = disk.create_directory(&layout.topics()).await;
    created.map_err(StorageError::io("create", layout.topics()))?;
    for (shard, logs) in (0..).zip(shards) {
        let journal = layout.journal(shard);
        let allocated = async {
            let file = disk.open(&journal, OpenMode::Create).await?;
            disk.allocate(&file, 0, JOURNAL_BYTES).await
        };
        (allocated.await).map_err(StorageError::io("create", &journal))?;
        let checkpoint = Checkpoint {
            journal_bytes: JOURNAL_BYTES,
            mark: Ring::new(JOURNAL_BYTES).head(),
            logs,
        };
        let path = layout.checkpoint(shard, manifest.generation);
        checkpoint.save(disk, &path).await?;
    }
    manifest.commit(disk, layout).await
}

async fn touch(disk: &impl Disk, root: &Path, path: &Path) -> Result<(), StorageError> {
    Output::create(disk, root, path).await?.finish().await
}

fn paths_of(log: &StoredLog, name: SegmentName) -> [PathBuf; 2] {
    [log.path(name), layout::index(&log.directory, name)]
}

async fn remove(disk: &impl Disk, path: &Path) -> Result<(), StorageError> {
    match disk.remove_file(path).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(StorageError::io("remove", path)),
    }
}

async fn sync_everything(disk: &impl Disk, root: &Path) -> Result<(), StorageError> {
    let synced = disk.sync_everything(root).await;
    synced.map_err(StorageError::io("sync", root))
}
