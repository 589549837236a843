//! Keeps what a drive holds and the metadata has forgotten, once the controller has been rebuilt.
//!
//! A start removes the files of topics and replicas that the image lacks. After a recovery the image
//! may lack them only because the entries that made them were lost. So the first start of each drive
//! in a rebuilt group moves them aside. An empty file records that it has.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::controller::GroupId;
use crate::protocol::PartitionId;
use crate::storage::{Layout, Printable, StorageError, topic_of};

/// Blocks. `journalled` are the partitions with records in the drive's journals.
pub fn keep_orphans(
    layout: &Layout,
    group: GroupId,
    journalled: &[PartitionId],
    belongs_here: impl Fn(PartitionId) -> bool,
) -> Result<(), StorageError> {
    let name = format!("{}-{:016x}", group.recoveries, group.hash);
    let marker = layout.root().join(format!("rebuilt-{name}"));
    if group.recoveries == 0 || marker.exists() {
        return Ok(());
    }
    let kept = Layout::new(layout.root().join(format!("orphans-{name}")));
    let keep = || {
        let moved = move_partitions(layout, &kept, &belongs_here)?;
        // The latest records of a partition may be nowhere else.
        let needs_journals = !journalled.iter().all(|&id| belongs_here(id));
        if needs_journals {
            copy_files(&layout.journals(), &kept.journals())?;
        }
        if moved > 0 || needs_journals {
            tracing::warn!(
                "the rebuilt controller knows nothing of some partitions that were on this drive; \
                 their files are kept in {}",
                Printable(kept.root())
            );
        }
        // The marker must not reach the disk before what it stands for.
        rustix::fs::syncfs(File::open(layout.root())?)?;
        File::create(&marker).map(drop)
    };
    keep().map_err(StorageError::io(
        "keep forgotten partitions in",
        kept.root(),
    ))
}

/// Returns how many.
fn move_partitions(
    from: &Layout,
    to: &Layout,
    belongs_here: impl Fn(PartitionId) -> bool,
) -> io::Result<usize> {
    let mut moved = 0;
    for name in names_in(&from.topics())? {
        let Some(topic) = topic_of(&name) else {
            continue;
        };
        let (source, target) = (from.topics().join(&name), to.topics().join(&name));
        for partition in names_in(&source)? {
            let id = partition.parse().map(|index| PartitionId { topic, index });
            if id.is_ok_and(|id| !belongs_here(id)) {
                fs::create_dir_all(&target)?;
                fs::rename(source.join(&partition), target.join(&partition))?;
                moved += 1;
            }
        }
    }
    Ok(moved)
}

fn copy_files(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for name in names_in(from)? {
        fs::copy(from.join(&name), to.join(&name))?;
    }
    Ok(())
}

fn names_in(directory: &Path) -> io::Result<Vec<String>> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into());
    match fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(name).collect(),
    }
}
