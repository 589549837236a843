//! What shards need of the host, and what to tell the operator when it is missing.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io, thread};

use core_affinity::{CoreId, set_for_current};
use glommio::{GlommioError, ReactorErrorKind};
use rustix::io::Errno;
use rustix::process::{Resource, getpid, getrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::host::{CpuList, Root, Topology};

/// glommio refuses to start below this.
const MIN_LOCKED_BYTES: u64 = 512 * 1024;

/// Like the affinity that it qualifies, it holds for the whole process.
static SHARES_CORES: AtomicBool = AtomicBool::new(false);
/// Likewise.
static CHOSEN_CORES: OnceLock<CpuList> = OnceLock::new();

/// Says that other brokers run on this host. Shards launched afterwards neither pin, which would
/// put every broker's first shard on the same core, nor spin.
pub fn share_cores() {
    SHARES_CORES.store(true, Ordering::Relaxed);
}

/// The cores this process may use, given its affinity and its cgroup's quota.
pub fn usable_cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// The cores of this thread's affinity.
pub fn allowed_cores() -> CpuList {
    let allowed = core_affinity::get_core_ids().unwrap_or_default();
    allowed.into_iter().map(|core| core.id).collect()
}

pub fn default_shards() -> usize {
    let topology = Topology::read(&Root::real(), &allowed_cores());
    topology.default_shards().min(usable_cores())
}

/// Has the shards that are launched afterwards pinned to `cores`, whatever else runs on the host.
/// The first choice holds. Fails with those of them that this process cannot run on.
pub fn pin_shards_to(cores: &CpuList) -> Result<(), CpuList> {
    // Only trying tells, since a core set aside with `isolcpus` is outside the affinity. It is done
    // on a thread that ends, so that no other inherits the narrow affinity.
    let is_refused = |&id: &usize| id >= CpuSet::MAX_CPU || !set_for_current(CoreId { id });
    let try_each = || cores.ids().iter().copied().filter(is_refused).collect();
    let refused: CpuList = thread::scope(|scope| scope.spawn(try_each).join())
        .expect("setting an affinity does not panic");
    if !refused.ids().is_empty() {
        return Err(refused);
    }
    CHOSEN_CORES.set(cores.clone()).ok();
    Ok(())
}

/// Starts a thread that may use the main thread's cores. One that a shard started in the usual way
/// would be pinned with it, and take its time.
pub fn spawn_unpinned(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let unpinned = move || {
        // Failing that, it still works where it is.
        (sched_getaffinity(Some(getpid())).and_then(|cores| sched_setaffinity(None, &cores))).ok();
        work();
    };
    let thread = thread::Builder::new().name(name.into());
    thread.spawn(unpinned).map(drop)
}

/// The cores that shards may be pinned to, best first.
pub(super) fn own_cores() -> Vec<usize> {
    let allowed = allowed_cores();
    let cores = match CHOSEN_CORES.get() {
        Some(chosen) => chosen,
        None if is_sharing(&allowed) => return Vec::new(),
        None => &allowed,
    };
    Topology::read(&Root::real(), cores).ranked()
}

/// The NUMA node of each of `cores`.
pub(super) fn numa_nodes(cores: &[usize]) -> Vec<usize> {
    let topology = Topology::read(&Root::real(), &cores.iter().copied().collect());
    cores.iter().map(|&core| topology.node_of(core)).collect()
}

/// Whether this many shards leave a core to clients and the kernel.
pub(super) fn has_core_to_spare(shards: usize) -> bool {
    let allowed = allowed_cores();
    let chosen = CHOSEN_CORES.get().map_or(&[][..], CpuList::ids);
    let all: CpuList = allowed.ids().iter().chain(chosen).copied().collect();
    !is_sharing(&allowed) && shards < all.ids().len()
}

/// A quota buys time on any core. Pinning would crowd all such containers onto the first few.
fn is_sharing(allowed: &CpuList) -> bool {
    allowed.ids().len() > usable_cores() || SHARES_CORES.load(Ordering::Relaxed)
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
