//! Spreads the nodes over the cores. A broker pins its shards to the first cores it may use, so
//! nodes left to themselves would all take the same ones.

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use crate::machine;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// Runs `spawn` on the cores of the node at `index`. A process that it starts inherits them.
pub fn on_share<T>(index: usize, shards: usize, spawn: impl FnOnce() -> T) -> T {
    let Ok(allowed) = sched_getaffinity(THIS_THREAD) else {
        return spawn();
    };
    let is_allowed = |core: &usize| allowed.is_set(*core) == Ok(true);
    let cores: Vec<usize> = (0..CpuSet::count()).filter(is_allowed).collect();
    // Under a cgroup's quota a broker pins nothing.
    if cores.len() > machine::cores() {
        return spawn();
    }
    // None of these failing costs more than speed.
    let mut share = CpuSet::new();
    for core in cores.iter().cycle().skip(index * shards).take(shards) {
        let _ = share.set(*core);
    }
    let _ = sched_setaffinity(THIS_THREAD, &share);
    let spawned = spawn();
    let _ = sched_setaffinity(THIS_THREAD, &allowed);
    spawned
}
