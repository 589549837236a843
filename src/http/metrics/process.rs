//! What the kernel knows of this process.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// `None` where /proc is not mounted.
pub fn resident_bytes() -> Option<usize> {
    let sizes = std::fs::read_to_string("/proc/self/statm").ok()?;
    let pages: usize = sizes.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size())
}

pub fn cpu_time() -> Duration {
    (clock_gettime(ClockId::ProcessCPUTime).try_into()).unwrap_or_default()
}
