//! What shards need of the host, and what to tell the operator when it is missing.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io, thread};

use glommio::{GlommioError, ReactorErrorKind};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

/// glommio refuses to start below this.
const MIN_LOCKED_BYTES: u64 = 512 * 1024;

/// Like the affinity that it qualifies, it holds for the whole process.
static SHARES_CORES: AtomicBool = AtomicBool::new(false);

/// Says that other brokers run on this host. Shards launched afterwards neither pin, which would
/// put every broker's first shard on the same core, nor spin.
pub fn share_cores() {
    SHARES_CORES.store(true, Ordering::Relaxed);
}

/// The cores this process may use, given its affinity and its cgroup's quota.
pub fn usable_cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// The cores that shards may be pinned to.
pub(super) fn own_cores() -> Vec<usize> {
    let allowed = core_affinity::get_core_ids().unwrap_or_default();
    // A quota buys time on any core. Pinning would crowd all such containers onto the first few.
    if allowed.len() > usable_cores() || SHARES_CORES.load(Ordering::Relaxed) {
        return Vec::new();
    }
    allowed.into_iter().map(|core| core.id).collect()
}

/// Checks that this process may use io_uring. glommio's own check keeps no error code.
pub fn check_io_uring() -> Result<(), LaunchError> {
    if limit(Resource::Memlock) < MIN_LOCKED_BYTES {
        return Err(LaunchError::locked_memory());
    }
    let Err(error) = io_uring::IoUring::new(1) else {
        return Ok(());
    };
    Err(match Errno::from_io_error(&error) {
        Some(Errno::PERM | Errno::ACCESS | Errno::NOSYS) if is_disabled_by_sysctl() => {
            LaunchError::IoUringDisabled
        }
        Some(Errno::PERM | Errno::ACCESS | Errno::NOSYS) => LaunchError::IoUringBlocked(error),
        _ => error.into(),
    })
}

fn is_disabled_by_sysctl() -> bool {
    fs::read_to_string("/proc/sys/kernel/io_uring_disabled").is_ok_and(|value| value.trim() != "0")
}

fn limit(resource: Resource) -> u64 {
    getrlimit(resource).current.unwrap_or(u64::MAX)
}

/// Why shards could not start: the cause, and the remedy on a second line.
#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error(
        "io_uring is blocked or missing: {0}\n  in a container, use a seccomp profile that allows \
         io_uring_setup, io_uring_enter and io_uring_register (Docker: --security-opt \
         seccomp=unconfined); otherwise use Linux 5.8 or later"
    )]
    IoUringBlocked(io::Error),
    #[error(
        "io_uring is turned off on this host\n  turn it on with `sysctl kernel.io_uring_disabled=0`"
    )]
    IoUringDisabled,
    #[error(
        "too little locked memory for io_uring: the limit is {limit_kib} KiB, shared by all of \
         this user's processes\n  allow 512 KiB for each shard with `ulimit -l`, systemd's \
         LimitMEMLOCK or Docker's --ulimit memlock"
    )]
    LockedMemory { limit_kib: u64 },
    #[error(
        "too few open files to start the shards: the limit is {limit}\n  raise it with `ulimit \
         -n`, systemd's LimitNOFILE or Docker's --ulimit nofile, or use fewer --shards"
    )]
    OpenFiles { limit: u64 },
    #[error(
        "cannot start a shard: {0}\n  use Linux 5.8 or later, and check the limit on threads \
         (`ulimit -u`) or use fewer --shards"
    )]
    Other(io::Error),
}

impl LaunchError {
    fn locked_memory() -> Self {
        Self::LockedMemory {
            limit_kib: limit(Resource::Memlock) / 1024,
        }
    }
}

impl From<io::Error> for LaunchError {
    fn from(error: io::Error) -> Self {
        match Errno::from_io_error(&error) {
            Some(Errno::NOMEM) => Self::locked_memory(),
            Some(Errno::MFILE | Errno::NFILE) => Self::OpenFiles {
                limit: limit(Resource::Nofile),
            },
            _ => Self::Other(error),
        }
    }
}

impl From<GlommioError<()>> for LaunchError {
    fn from(error: GlommioError<()>) -> Self {
        match error {
            GlommioError::ReactorError(ReactorErrorKind::MemLockLimit(..)) => Self::locked_memory(),
            other => io::Error::from(other).into(),
        }
    }
}
