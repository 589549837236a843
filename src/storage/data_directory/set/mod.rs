//! All of a node's data directories, one for each drive, matched with those that it had before.
//!
//! A drive is known by its directory's id, so it may be given in any order and at any path.

mod lineup;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{self, Path, PathBuf};

use self::lineup::Sighting;
use super::roster::Roster;
use super::{DataDirectory, DataDirectoryError, DirectoryFault};
use crate::protocol::NodeId;
use crate::storage::StorageError;

/// Each costs every shard a journal.
const MAX_DRIVES: usize = 64;

#[derive(Debug)]
pub struct DriveSet {
    /// In the order of the roster's, so the first is the home, which is always there.
    pub drives: Vec<FoundDrive>,
    /// As it is to be saved. `None` for a node that has only ever had one drive.
    pub roster: Option<Roster>,
}

#[derive(Debug)]
pub struct FoundDrive {
    pub id: u64,
    pub root: PathBuf,
    pub directory: Result<DataDirectory, StorageError>,
    /// False for one that the node only remembers.
    pub is_given: bool,
    /// The operator has said that it will not come back.
    pub is_lost: bool,
}

/// What a start may do about drives that are gone.
#[derive(Clone, Copy, Debug, Default)]
pub struct Losses<'a> {
    /// The ids of those that the operator has given up.
    pub drives: &'a [u64],
    /// Whether there are other nodes to fetch the cluster's metadata from.
    pub has_peers: bool,
}

impl DriveSet {
    /// Opens every directory. One that the node knows may fail to, unless it is the home.
    pub fn open(
        paths: &[PathBuf],
        node: NodeId,
        losses: Losses<'_>,
    ) -> Result<Self, DataDirectoryError> {
        check_paths(paths)?;
        let (mut opened, mut sightings, mut broken) = (Vec::new(), Vec::new(), Vec::new());
        for path in paths {
            match DataDirectory::open(path, node) {
                Ok(directory) => {
                    sightings.push(sight(path, &directory));
                    opened.push(directory);
                }
                Err(error) if error.fault.may_be_the_drives() => broken.push((name(path), error)),
                Err(error) => return Err(error),
            }
        }
        let (roster, mut broken) = lineup::line_up(&sightings, broken, losses)?;

        let drives = roster.drives.iter().map(|known| {
            let found = opened.iter().position(|it| it.directory_id() == known.id);
            let found = found.map(|place| opened.swap_remove(place));
            let fault = broken.remove(&known.id);
            FoundDrive {
                id: known.id,
                root: (found.as_ref()).map_or((&known.path).into(), |it| it.root().to_owned()),
                is_given: found.is_some() || fault.is_some(),
                is_lost: losses.drives.contains(&known.id),
                directory: found.ok_or_else(|| explain_absence(&known.path, fault)),
            }
        });
        let drives: Vec<_> = drives.collect();
        for id in (losses.drives.iter()).filter(|&&id| roster.drive(id).is_none()) {
            tracing::info!(
                "no replica is on drive {id:016x}, so later starts need no --lost-drive for it"
            );
        }
        let was_recorded = sightings.iter().any(|it| !matches!(it.roster, Ok(None)));
        let roster = (was_recorded || drives.len() > 1).then_some(roster);
        Ok(Self { drives, roster })
    }

    /// The directory with the controller's log, whose id is the node's.
    pub fn home(&self) -> &DataDirectory {
        let home = self.drives[0].directory.as_ref();
        home.expect("a node does not start without it")
    }

    pub fn roots_in_use(&self) -> Vec<PathBuf> {
        let opened = self.drives.iter().filter(|drive| drive.directory.is_ok());
        opened.map(|drive| drive.root.clone()).collect()
    }
}

fn sight(path: &Path, directory: &DataDirectory) -> Sighting {
    Sighting {
        id: directory.directory_id(),
        path: name(path),
        // A first start may have voted before it learnt the cluster's id.
        is_used: directory.cluster_id().is_some() || directory.root().join("controller").exists(),
        roster: Roster::read(directory.root()),
    }
}

/// Links are not followed, since those of a failed drive may lead nowhere.
fn name(path: &Path) -> String {
    let absolute = path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let plain: PathBuf = absolute.components().collect();
    plain.to_string_lossy().into_owned()
}

fn explain_absence(path: &str, fault: Option<DirectoryFault>) -> StorageError {
    let path = PathBuf::from(path);
    match fault {
        Some(fault) => DataDirectoryError { path, fault }.into_cause(),
        None => StorageError::io("find the drive that was at", path)(io::Error::other(
            "it has been emptied or replaced, or no --data-dir names it",
        )),
    }
}

fn check_paths(paths: &[PathBuf]) -> Result<(), DataDirectoryError> {
    let refuse = |path: &PathBuf, fault| {
        let path = path.clone();
        Err(DataDirectoryError { path, fault })
    };
    if let Some(path) = paths.get(MAX_DRIVES) {
        return refuse(path, DirectoryFault::TooMany { most: MAX_DRIVES });
    }
    let real = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| name(path).into());
    let real: Vec<_> = paths.iter().map(real).collect();
    for (place, path) in real.iter().enumerate() {
        let overlaps = |other: &&PathBuf| path.starts_with(other) || other.starts_with(path);
        if let Some(other) = real[..place].iter().find(overlaps).cloned() {
            return refuse(&paths[place], DirectoryFault::Overlaps { other });
        }
    }
    Ok(())
}
