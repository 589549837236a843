//! Tells whether the host has restarted under a running node, which loses unsynced writes.
//!
//! While a node runs, its controller directory has an empty file named for the host's boot id. A
//! clean stop removes it. So a file of another boot means that writes may be lost, and it stays
//! until the controller has been told and has the logs' ends. Being empty, it fits on a full disk.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::storage::StorageError;

const PREFIX: &str = "running-";
const BOOT_ID_FILE: &str = "/proc/sys/kernel/random/boot_id";

/// Its calls block.
#[derive(Clone)]
pub struct RunMarker {
    directory: PathBuf,
    own: PathBuf,
    of_other_boots: Vec<PathBuf>,
}

impl RunMarker {
    pub fn find(data_directory: &Path) -> Result<Self, StorageError> {
        let text = fs::read_to_string(BOOT_ID_FILE).unwrap_or_default();
        let mut boot_id: String = text.chars().filter(char::is_ascii_hexdigit).collect();
        // With no way to tell, every unclean stop counts as a restart of the host.
        if boot_id.is_empty() {
            boot_id = format!("{:x}", fastrand::u128(..));
        }
        Self::find_in(data_directory.join(super::CONTROLLER_DIRECTORY), &boot_id)
    }

    fn find_in(directory: PathBuf, boot_id: &str) -> Result<Self, StorageError> {
        let own = directory.join(format!("{PREFIX}{boot_id}"));
        let entries: Vec<_> = match fs::read_dir(&directory).and_then(Iterator::collect) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            entries => entries.map_err(StorageError::io("list", &directory))?,
        };
        let is_marker = |entry: &&fs::DirEntry| {
            let name = entry.file_name();
            name.to_string_lossy().starts_with(PREFIX)
        };
        let markers = entries.iter().filter(is_marker).map(fs::DirEntry::path);
        Ok(Self {
            of_other_boots: markers.filter(|path| *path != own).collect(),
            directory,
            own,
        })
    }

    pub fn may_have_lost_writes(&self) -> bool {
        !self.of_other_boots.is_empty()
    }

    /// Must come before the first write to a log.
    pub fn mark_running(&self) -> Result<(), StorageError> {
        // The controller's log is there too, and its credentials let passwords be guessed offline.
        if let Err(error) = fs::set_permissions(&self.directory, fs::Permissions::from_mode(0o700))
        {
            tracing::warn!(
                "cannot make {:?} private to this user: {error}",
                self.directory
            );
        }
        File::create(&self.own).map_err(StorageError::io("create", &self.own))?;
        let synced = File::open(&self.directory).and_then(|directory| directory.sync_all());
        synced.map_err(StorageError::io("sync", &self.directory))
    }

    /// For when the node is active. Like the next, this needs no sync: a marker that comes back
    /// errs on the safe side.
    pub fn forget_other_boots(&self) -> Result<(), StorageError> {
        self.of_other_boots.iter().try_for_each(|path| remove(path))
    }

    /// For when everything is synced.
    pub fn mark_stopped(&self) -> Result<(), StorageError> {
        remove(&self.own)
    }
}

fn remove(path: &Path) -> Result<(), StorageError> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(StorageError::io("remove", path)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_count_as_lost_from_a_reboot_under_a_running_node_until_it_is_active() {
        let directory = tempfile::tempdir().unwrap();
        let start = |boot_id, is_suspect| {
            let marker = RunMarker::find_in(directory.path().into(), boot_id).unwrap();
            assert_eq!(marker.may_have_lost_writes(), is_suspect);
            marker.mark_running().unwrap();
            marker
        };
        start("a", false).mark_stopped().unwrap();
        start("b", false);
        // Only the process died.
        start("b", false);
        start("c", true);
        // It died again before it was active.
        start("c", true).forget_other_boots().unwrap();
        start("c", false);
    }
}
