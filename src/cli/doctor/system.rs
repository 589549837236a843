//! Checks of the kernel, and of what it allows a process.

use super::finding::Finding;
use crate::cli::output::counted;
use crate::cli::size::Size;
use crate::cli::tune::Survey;
use crate::cli::{limits, memory};
use crate::host::Root;
use crate::runtime::{self, LaunchError};

const OLDEST_KERNEL: (u32, u32) = (5, 8);
const LOCKED_BYTES_PER_SHARD: u64 = 512 * 1024;
/// Room for tens of thousands of clients and segments.
const AMPLE_FILES: u64 = 65_536;
/// Reading these takes a system call or a trip to a device.
const SLOW_CLOCKS: [&str; 4] = ["hpet", "acpi_pm", "jiffies", "xen"];

pub(super) fn check(survey: &Survey, given_memory: Option<Size>) -> Vec<Finding> {
    let root = &survey.machine.root;
    vec![
        kernel(root),
        io_uring(root, survey.shards),
        cpus(survey),
        memory(root, given_memory, survey.shards),
        open_files(root, survey.shards),
        locked_memory(root, survey.shards),
        clock(root),
    ]
}

fn kernel(root: &Root) -> Finding {
    let release = root.read("/proc/sys/kernel/osrelease").unwrap_or_default();
    let mut numbers = release.split(|c: char| !c.is_ascii_digit());
    let mut number = || numbers.next()?.parse::<u32>().ok();
    let finding = Finding::new("kernel", format!("Linux {release}"));
    match number().zip(number()) {
        None => Finding::skipped("kernel", "/proc does not give its version"),
        Some(version) if version < OLDEST_KERNEL => finding.fail(
            "Its io_uring lacks operations that shards use.",
            "use Linux 5.8 or later",
        ),
        Some(_) => finding,
    }
}

fn io_uring(root: &Root, shards: usize) -> Finding {
    // As a node would before it asks. What the limits are is checked on its own.
    limits::raise(shards).ok();
    let finding = |found| Finding::new("io_uring", found);
    let setting = root.read("/proc/sys/kernel/io_uring_disabled");
    match (setting.as_deref(), runtime::check_io_uring()) {
        (Some("2"), _) => Finding::refusal("io_uring", LaunchError::IoUringDisabled),
        (_, Err(error)) => Finding::refusal("io_uring", error),
        (Some("1"), Ok(())) => finding("only for root and kernel.io_uring_group").warn(
            "A node under another user cannot start.",
            "add the node's user to that group, or run `sysctl kernel.io_uring_disabled=0`",
        ),
        _ => finding("available"),
    }
}

fn cpus(survey: &Survey) -> Finding {
    let (topology, cpus) = (&survey.topology, survey.topology.ranked().len());
    let found = format!(
        "{} on {} in {}; {}",
        counted(cpus, "CPU"),
        counted(topology.cores(), "core"),
        counted(topology.nodes(), "NUMA node"),
        counted(survey.shards, "shard"),
    );
    match survey.shards > cpus {
        true => Finding::new("CPUs", found).warn(
            "Shards that share a CPU are not pinned, and wait for each other.",
            &format!("use at most --shards {cpus}"),
        ),
        false => Finding::new("CPUs", format!("{found} on {}", survey.machine.shard_cpus)),
    }
}

fn memory(root: &Root, given: Option<Size>, shards: usize) -> Finding {
    let Some(available) = memory::available(&root.locate("/")) else {
        return Finding::skipped("memory", "/proc does not give its size");
    };
    let taken = match memory::choose(given, Some(available), shards) {
        Ok(taken) => taken,
        Err(error) => return Finding::refusal("memory", error),
    };
    let verb = if given.is_some() { "is" } else { "defaults to" };
    let finding = Finding::new("memory", format!("{available}; --memory {verb} {taken}"));
    match taken > available {
        true => finding.warn(
            "The kernel kills a node whose caches outgrow what it may use.",
            "lower --memory",
        ),
        false => finding,
    }
}

fn open_files(root: &Root, shards: usize) -> Finding {
    const FIX: &str = "raise `ulimit -Hn` to 65536 or more; ringwake.service sets its own limit";
    let Some(limit) = hard_limit(root, "Max open files") else {
        return Finding::skipped("open files", "/proc does not give the limit");
    };
    let finding = Finding::new("open files", format!("up to {limit}"));
    match limits::files_needed(shards) {
        needed if limit < needed => finding.fail(&format!("A node needs {needed} to start."), FIX),
        _ if limit < AMPLE_FILES => {
            finding.warn("Each connection and open segment takes one.", FIX)
        }
        _ => finding,
    }
}

fn locked_memory(root: &Root, shards: usize) -> Finding {
    let Some(limit) = hard_limit(root, "Max locked memory") else {
        return Finding::skipped("locked memory", "/proc does not give the limit");
    };
    if limit == u64::MAX {
        return Finding::new("locked memory", "unlimited");
    }
    let finding = Finding::new("locked memory", format!("up to {}", Size(limit)));
    let ample = LOCKED_BYTES_PER_SHARD * shards as u64;
    let fix = format!(
        "raise `ulimit -Hl` to {} or more; ringwake.service sets its own limit",
        ample / 1024
    );
    match limit {
        ..LOCKED_BYTES_PER_SHARD => finding.fail("A node needs 512KiB to start.", &fix),
        // How much of its rings is counted depends on the kernel.
        _ if limit < ample => finding.warn(
            "Each shard's rings lock up to 512KiB, so a node may not start.",
            &fix,
        ),
        _ => finding,
    }
}

/// A node raises its soft limits to the hard ones.
fn hard_limit(root: &Root, name: &str) -> Option<u64> {
    let table = root.read("/proc/self/limits")?;
    let row = table.lines().find_map(|line| line.strip_prefix(name))?;
    match row.split_whitespace().nth(1)? {
        "unlimited" => Some(u64::MAX),
        limit => limit.parse().ok(),
    }
}

fn clock(root: &Root) -> Finding {
    match root.read("/sys/devices/system/clocksource/clocksource0/current_clocksource") {
        None => Finding::skipped("clock source", "/sys does not name it"),
        Some(name) if SLOW_CLOCKS.contains(&&*name) => Finding::new("clock source", name).warn(
            "Shards read the clock for every request, and this one is slow to read.",
            "boot with clocksource=tsc, if `dmesg` does not call the TSC unstable",
        ),
        Some(name) => Finding::new("clock source", name),
    }
}
