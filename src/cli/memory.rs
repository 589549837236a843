//! How much memory the host allows, and how much of it the broker takes.

use std::fs;
use std::path::Path;

use super::failure::Failure;
use super::size::Size;

const MIN_BYTES_PER_SHARD: u64 = 16 * 1024 * 1024;

/// The cap on the broker's buffers and caches: as `given`, or a quarter of what is `available`.
pub(super) fn choose(
    given: Option<Size>,
    available: Option<Size>,
    shards: usize,
) -> Result<Size, Failure> {
    let needed = Size(MIN_BYTES_PER_SHARD * shards as u64);
    match (given, available) {
        (Some(given), _) if given < needed => Err(Failure::MemoryFlagTooSmall {
            given,
            needed,
            shards,
        }),
        (Some(given), _) => Ok(given),
        (None, Some(available)) if available <= needed => Err(Failure::HostMemoryTooSmall {
            available,
            needed,
            shards,
        }),
        (None, Some(available)) => Ok(Size(available.0 / 4).max(needed)),
        (None, None) => Err(Failure::HostMemoryUnknown),
    }
}

/// The least of the host's RAM and the limits of this process's cgroup and those above it.
/// `root` is `/` outside tests.
pub(super) fn available(root: &Path) -> Option<Size> {
    let memberships = fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    let limits = memberships
        .lines()
        .filter_map(|line| cgroup_limit(root, line));
    // Cgroup v1 writes "no limit" as a number near 2^63.
    let least = limits
        .filter(|limit| *limit < 1 << 60)
        .chain(ram(root))
        .min();
    least.map(Size)
}

fn ram(root: &Path) -> Option<u64> {
    let report = fs::read_to_string(root.join("proc/meminfo")).ok()?;
    let total = report
        .lines()
        .find_map(|line| line.strip_prefix("MemTotal:"))?;
    let kibibytes: u64 = total.split_whitespace().next()?.parse().ok()?;
    kibibytes.checked_mul(1024)
}

/// `membership` is `id:controllers:path`, with no controllers in cgroup v2.
fn cgroup_limit(root: &Path, membership: &str) -> Option<u64> {
    let (controllers, group) = membership.split_once(':')?.1.split_once(':')?;
    let (mount, file) = if controllers.is_empty() {
        ("sys/fs/cgroup", "memory.max")
    } else if controllers.split(',').any(|name| name == "memory") {
        ("sys/fs/cgroup/memory", "memory.limit_in_bytes")
    } else {
        return None;
    };
    // A container may see the host's name for its group, with the group itself at the mount's top.
    Path::new(group.trim_start_matches('/'))
        .ancestors()
        .filter_map(|group| fs::read_to_string(root.join(mount).join(group).join(file)).ok())
        .filter_map(|limit| limit.trim().parse().ok())
        .min()
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;
    const RAM_8_GIB: (&str, &str) = ("proc/meminfo", "MemTotal:  8388608 kB\nMemFree: 1 kB\n");

    fn available_with(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (path, contents) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, contents).unwrap();
        }
        available(root.path()).map(|size| size.0 / MIB)
    }

    #[test]
    fn without_a_limit_all_ram_is_available() {
        let unlimited = [
            RAM_8_GIB,
            ("proc/self/cgroup", "4:memory:/\n0::/\n"),
            ("sys/fs/cgroup/memory.max", "max\n"),
            (
                "sys/fs/cgroup/memory/memory.limit_in_bytes",
                "9223372036854771712\n",
            ),
        ];
        assert_eq!(available_with(&unlimited), Some(8192));
        assert_eq!(available_with(&unlimited[1..]), None);
    }

    #[test]
    fn the_tightest_v2_limit_on_the_way_up_holds() {
        let files = [
            RAM_8_GIB,
            ("proc/self/cgroup", "0::/pods/pod/broker\n"),
            ("sys/fs/cgroup/pods/pod/broker/memory.max", "max\n"),
            ("sys/fs/cgroup/pods/pod/memory.max", "1073741824\n"),
            ("sys/fs/cgroup/pods/memory.max", "4294967296\n"),
        ];
        assert_eq!(available_with(&files), Some(1024));
    }

    #[test]
    fn a_v1_container_finds_its_limit_at_the_top_of_the_mount() {
        let files = [
            RAM_8_GIB,
            (
                "proc/self/cgroup",
                "5:cpu,cpuacct:/docker/1f\n4:memory:/docker/1f\n",
            ),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "536870912\n"),
        ];
        assert_eq!(available_with(&files), Some(512));
    }

    #[test]
    fn the_default_is_a_quarter_but_no_less_than_the_shards_need() {
        let default = |available, shards| choose(None, Some(Size(available * MIB)), shards);
        assert_eq!(default(8192, 4).unwrap(), Size(2048 * MIB));
        assert_eq!(default(128, 4).unwrap(), Size(64 * MIB));
        assert!(matches!(
            default(128, 16),
            Err(Failure::HostMemoryTooSmall { .. })
        ));
    }
}
