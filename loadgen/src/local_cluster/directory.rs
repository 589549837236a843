//! Where a local cluster keeps its data: on a real disk, with room for the run.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::error::Error;
use crate::units::{self, MIB};

pub const PREFIX: &str = "ringwake-loadgen-";

/// `TMPFS_MAGIC` and `RAMFS_MAGIC`. There a write or a sync costs nothing, and figures mislead.
const MEMORY_FILE_SYSTEMS: [u32; 2] = [0x0102_1994, 0x8584_58f6];

/// A new directory inside `parent`, or inside the first usual place that will do.
pub fn create(parent: Option<&Path>, needed_bytes: u64) -> Result<TempDir, Error> {
    let candidates = match parent {
        Some(parent) => vec![parent.to_owned()],
        None => vec![std::env::temp_dir(), "/var/tmp".into(), PathBuf::from(".")],
    };
    let mut refusals = Vec::new();
    for candidate in candidates {
        match create_in(&candidate, needed_bytes) {
            Ok(directory) => return Ok(directory),
            Err(reason) => refusals.push(format!("{} {reason}", candidate.display())),
        }
    }
    Err(Error::LocalBroker(format!(
        "has no place for its data: {}\n  give --data-dir a directory on a disk with room",
        refusals.join("; ")
    )))
}

fn create_in(parent: &Path, needed_bytes: u64) -> Result<TempDir, String> {
    let unusable = |error: std::io::Error| format!("cannot be used ({})", error.kind());
    let file_system = rustix::fs::statfs(parent).map_err(|error| unusable(error.into()))?;
    if MEMORY_FILE_SYSTEMS.contains(&(file_system.f_type as u32)) {
        return Err("is in memory".into());
    }
    let free_bytes = (file_system.f_bavail).saturating_mul(file_system.f_bsize as u64);
    if free_bytes < needed_bytes {
        return Err(format!(
            "has {} MiB free, and this run's --max-backlog or --backlog-size needs {} MiB",
            units::count(free_bytes / MIB),
            units::count(needed_bytes / MIB)
        ));
    }
    let created = tempfile::Builder::new().prefix(PREFIX).tempdir_in(parent);
    created.map_err(unusable)
}
