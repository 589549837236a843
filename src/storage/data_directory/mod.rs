//! A directory that holds a node's data on one drive, claimed before any shard starts.
//!
//! It is locked for as long as the value lives, and the kernel unlocks it if the process dies.
//! Nothing is written into a directory that holds someone else's files.

mod claim;
mod error;
mod identity;
mod roster;
mod set;
#[cfg(test)]
mod tests;

use std::fs::{self, File, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{self, Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use claim::LOCK;
pub use claim::{Access, Claim};
pub use error::{DataDirectoryError, DirectoryFault};
use identity::Identity;
pub use roster::Roster;
pub use set::{DriveSet, Losses};

use super::disk::BLOCK_BYTES;
use crate::protocol::NodeId;

const IDENTITY: &str = "identity";
const STAGED_IDENTITY: &str = "identity.tmp";
const PROBE: &str = "direct-io-probe.tmp";
/// What a fresh file system, `--dev-cluster` or an interrupted first start may have left.
const ALLOWED_WITHOUT_IDENTITY: [&str; 5] =
    ["lost+found", "dev-cluster", LOCK, STAGED_IDENTITY, PROBE];
const MAX_IDENTITY_BYTES: u64 = 64 * 1024;

#[derive(Debug)]
pub struct DataDirectory {
    root: PathBuf,
    identity: Mutex<Identity>,
    _lock: Claim,
}

impl DataDirectory {
    /// Creates the directory if need be, locks it, and checks that `node` can use it.
    pub fn open(path: impl AsRef<Path>, node: NodeId) -> Result<Self, DataDirectoryError> {
        let path = path.as_ref();
        Self::claim(path, node).map_err(|fault| DataDirectoryError {
            path: path.to_owned(),
            fault,
        })
    }

    fn claim(path: &Path, node: NodeId) -> Result<Self, DirectoryFault> {
        let root = create(path)?;
        if read_identity(&root)?.is_none() {
            check_is_empty(&root)?;
        }
        let lock = Claim::take(&root, Access::Write)?;
        let lock = lock.map_err(|process| DirectoryFault::Locked { process })?;
        // Read again: another broker may have come and gone before the lock was ours.
        let known = read_identity(&root)?;
        if let Some(owner) = known.as_ref().map(|identity| identity.node)
            && owner != node
        {
            return Err(DirectoryFault::AnotherNode { owner, node });
        }
        probe_direct_io(&root)?;

        let identity = match known {
            Some(identity) => identity,
            None => {
                let identity = Identity {
                    node,
                    // Keyed by the kernel's randomness, so nodes started together still differ.
                    directory_id: RandomState::new().hash_one(&root).max(1),
                    cluster_id: None,
                };
                write_identity(&root, &identity)?;
                identity
            }
        };
        // The last process may have been killed between its rename and its sync.
        sync_directory(&root)?;
        Ok(Self {
            root,
            identity: Mutex::new(identity),
            _lock: lock,
        })
    }

    /// Whose directory is at `path`, and whether it has joined a cluster. This changes nothing, and
    /// leaves it to [`open`](Self::open) to report any fault.
    pub fn owner(path: &Path) -> Option<(NodeId, bool)> {
        let identity = read_identity(path).ok()??;
        Some((identity.node, identity.cluster_id.is_some()))
    }

    /// The absolute path.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Random and never zero. It tells this directory from an empty one put in its place.
    pub fn directory_id(&self) -> u64 {
        self.identity().directory_id
    }

    /// The cluster this directory has joined, if any.
    pub fn cluster_id(&self) -> Option<String> {
        self.identity().cluster_id.clone()
    }

    /// Ties the directory to a cluster for good, and refuses any other. The first call blocks on
    /// a sync.
    pub fn record_cluster_id(&self, cluster_id: &str) -> Result<(), DataDirectoryError> {
        let failed = |fault| DataDirectoryError {
            path: self.root.clone(),
            fault,
        };
        let mut identity = self.identity();
        match &identity.cluster_id {
            Some(owner) if owner == cluster_id => Ok(()),
            Some(owner) => Err(failed(DirectoryFault::AnotherCluster {
                owner: owner.clone(),
                cluster: cluster_id.to_owned(),
            })),
            None => {
                assert!(!cluster_id.contains(char::is_control), "ids are one line");
                let joined = Identity {
                    cluster_id: Some(cluster_id.to_owned()),
                    ..*identity
                };
                write_identity(&self.root, &joined).map_err(|error| failed(error.into()))?;
                *identity = joined;
                Ok(())
            }
        }
    }

    fn identity(&self) -> MutexGuard<'_, Identity> {
        self.identity.lock().expect("a panic ends the process")
    }
}

/// Creates the directory and its parents, durably, and returns its real path.
fn create(path: &Path) -> Result<PathBuf, DirectoryFault> {
    let path = path::absolute(path)?;
    let missing = path.ancestors().take_while(|part| !part.exists()).count();
    if let Some(existing) = path.ancestors().nth(missing) {
        refuse_memory_file_system(existing)?;
    }
    fs::create_dir_all(&path)?;
    for parent in path.ancestors().skip(1).take(missing) {
        sync_directory(parent)?;
    }
    Ok(path.canonicalize()?)
}

/// tmpfs accepts direct IO and ignores it, so a probe would not notice.
fn refuse_memory_file_system(path: &Path) -> Result<(), DirectoryFault> {
    let file_system = rustix::fs::statfs(path).map_err(io::Error::from)?;
    if i128::from(file_system.f_type) == i128::from(libc::TMPFS_MAGIC) {
        return Err(DirectoryFault::NoDirectIo {
            reason: "it is a tmpfs, which keeps files in memory",
        });
    }
    Ok(())
}

fn probe_direct_io(root: &Path) -> Result<(), DirectoryFault> {
    #[repr(align(4096))]
    struct Block([u8; BLOCK_BYTES]);

    let path = root.join(PROBE);
    let probe = OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(true)
        .custom_flags(libc::O_DIRECT)
        .open(&path)
        .and_then(|mut file| file.write_all(&Block([0; BLOCK_BYTES]).0));
    fs::remove_file(&path).ok();
    let Err(error) = probe else { return Ok(()) };
    match error.kind() {
        io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported => {
            Err(DirectoryFault::NoDirectIo {
                reason: "it refuses O_DIRECT",
            })
        }
        // A broker on a full disk must still start, to serve reads and deletions.
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Ok(()),
        _ => Err(error.into()),
    }
}

fn check_is_empty(root: &Path) -> Result<(), DirectoryFault> {
    for entry in fs::read_dir(root)? {
        let entry = entry?.file_name().to_string_lossy().into_owned();
        if !ALLOWED_WITHOUT_IDENTITY.contains(&entry.as_str()) {
            return Err(DirectoryFault::NotOurs { entry });
        }
    }
    Ok(())
}

fn read_identity(root: &Path) -> Result<Option<Identity>, DirectoryFault> {
    let file = match File::open(root.join(IDENTITY)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    let mut bytes = Vec::new();
    file.take(MAX_IDENTITY_BYTES).read_to_end(&mut bytes)?;
    Identity::parse(&String::from_utf8_lossy(&bytes)).map(Some)
}

fn write_identity(root: &Path, identity: &Identity) -> io::Result<()> {
    let staged = root.join(STAGED_IDENTITY);
    let mut file = File::create(&staged)?;
    file.write_all(identity.to_string().as_bytes())?;
    file.sync_all()?;
    fs::rename(staged, root.join(IDENTITY))?;
    sync_directory(root)
}

fn sync_directory(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}
