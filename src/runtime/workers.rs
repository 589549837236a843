//! The threads that wait for drives on a shard's behalf: its own helpers, and the kernel's workers,
//! which run each of the ring's operations that may block. There are enough of both for each drive,
//! so that one which stops answering does not hold up the others.

use io_uring::IoUring;

/// Two, so that a rename need not wait behind the sync of a whole file system.
pub const HELPERS_PER_DRIVE: usize = 2;
/// The most that Linux gives a thread unasked. It starts them only as they are needed.
const WORKERS_PER_DRIVE: u32 = 128;

/// To be called before this thread makes any other ring. Linux gives a thread no more workers than
/// its first ring has entries, or four for each CPU, and the ring that glommio probes with has one.
pub(super) fn allow_workers(drives: usize) {
    // If there can be no ring, the executor says why.
    let Ok(ring) = IoUring::new(WORKERS_PER_DRIVE) else {
        return;
    };
    if drives > 1 {
        // Zero leaves the workers for sockets as they are. Before Linux 5.15 this is refused.
        let mut limits = [WORKERS_PER_DRIVE * drives as u32, 0];
        (ring.submitter().register_iowq_max_workers(&mut limits)).ok();
    }
}
