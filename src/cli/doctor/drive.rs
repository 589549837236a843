//! Checks of a data directory's file system and drive.

use std::io;

use super::finding::{Finding, Status};
use super::measure::{CHUNK_BYTES, Figures, Probe};
use crate::cli::size::Size;
use crate::cli::tune::Drive;
use crate::host::{Mount, Root};

const SLOW_SYNC_SECONDS: f64 = 0.005;
const SLOW_BYTES_PER_SECOND: f64 = 100e6;
const USE_A_DISK: &str = "put --data-dir on a local disk with XFS or ext4";

/// `reserve` is the node's `log.disk.reserve.bytes`. Measures the drive too if given `most_bytes` to write.
pub(super) fn check(
    root: &Root,
    drive: &Drive,
    reserve: Size,
    most_bytes: Option<u64>,
) -> (Vec<Finding>, Option<Figures>) {
    let mut findings = vec![match &drive.mount {
        Some(mount) => file_system(drive, mount),
        None => Finding::skipped("file system", "it is not in /proc/self/mountinfo"),
    }];
    let figures = match findings[0].status {
        Status::Fail => None,
        _ => exercise(root, drive, reserve, most_bytes, &mut findings).unwrap_or_else(|error| {
            findings.push(unusable(drive, &error));
            None
        }),
    };
    for finding in &mut findings {
        finding.found = format!("{}: {}", drive.data_directory.display(), finding.found);
    }
    (findings, figures)
}

fn exercise(
    root: &Root,
    drive: &Drive,
    reserve: Size,
    most_bytes: Option<u64>,
    findings: &mut Vec<Finding>,
) -> io::Result<Option<Figures>> {
    let directory = root.locate(&drive.nearest);
    let space = rustix::fs::statvfs(&directory)?;
    let [free, all] = [space.f_bavail, space.f_blocks].map(|it| it.saturating_mul(space.f_frsize));
    findings.push(free_space(free, all, reserve));
    let probe = Probe::create(&directory)?;
    findings.push(Finding::new("direct IO", "works"));

    // A node that is running there must not be pushed into its reserve.
    let spare = free.saturating_sub(reserve.0) / 10;
    match most_bytes.map(|most| most.min(spare) / CHUNK_BYTES) {
        None => Ok(None),
        Some(0) => {
            findings.push(Finding::skipped("disk bandwidth", "too full to measure"));
            Ok(None)
        }
        Some(chunks) => {
            let figures = probe.measure(chunks)?;
            findings.extend([bandwidth(&figures), sync_time(&figures)]);
            Ok(Some(figures))
        }
    }
}

fn file_system(drive: &Drive, mount: &Mount) -> Finding {
    let mut found = format!("{} at {}", mount.kind, mount.point.display());
    let disks: Vec<_> = drive.disks.iter().map(|disk| &*disk.name).collect();
    if !disks.is_empty() {
        found += &format!(" on {}", disks.join(", "));
    }
    let finding = Finding::new("file system", found);
    match &*mount.kind {
        "tmpfs" | "ramfs" => finding.fail("It keeps files in memory.", USE_A_DISK),
        _ if mount.has_option("ro") => finding.fail("It is read-only.", "mount it with rw"),
        _ if mount.has_option("nobarrier") || mount.has_option("barrier=0") => finding.warn(
            "Syncs do not flush the drive's cache, so a power cut can lose acknowledged records.",
            "mount it without nobarrier or barrier=0",
        ),
        "ext4" if mount.has_option("data=journal") => finding.warn(
            "With data=journal, ext4 has no direct IO and writes every byte twice.",
            "mount it with data=ordered",
        ),
        "xfs" | "ext4" => finding,
        "btrfs" | "zfs" | "bcachefs" => finding.warn(
            "It copies on write, so each sync of the journal also writes metadata.",
            USE_A_DISK,
        ),
        "overlay" => finding.warn(
            "What a container writes to its own layer is removed with it.",
            "mount a volume at --data-dir",
        ),
        _ => finding.warn(
            "Ringwake relies on direct IO and syncs as XFS and ext4 do them.",
            USE_A_DISK,
        ),
    }
}

fn free_space(free: u64, all: u64, reserve: Size) -> Finding {
    const FIX: &str = "make room, or shorten retention";
    let why = format!("A node refuses producers below log.disk.reserve.bytes, which is {reserve}.");
    let finding = Finding::new("free space", format!("{} of {}", Size(free), Size(all)));
    match free {
        _ if free < reserve.0 => finding.fail(&why, FIX),
        _ if free < all / 10 => finding.warn(&why, FIX),
        _ => finding,
    }
}

fn unusable(drive: &Drive, error: &io::Error) -> Finding {
    let fix = match error.kind() {
        io::ErrorKind::PermissionDenied => {
            "give the node's user the directory, and run doctor as it"
        }
        io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported => USE_A_DISK,
        _ => "check that --data-dir is a directory with room, and `dmesg` for faults of the drive",
    };
    let found = format!("cannot write in {}: {error}", drive.nearest.display());
    Finding::new("direct IO", found).fail("A node writes all its data this way.", fix)
}

fn bandwidth(figures: &Figures) -> Finding {
    let (write, read) = (
        figures.write_bytes_per_second,
        figures.read_bytes_per_second,
    );
    let found = format!(
        "writes {:.0} MB/s, reads {:.0} MB/s",
        write / 1e6,
        read / 1e6
    );
    let finding = Finding::new("disk bandwidth", found);
    match write.min(read) < SLOW_BYTES_PER_SECOND {
        true => finding.warn(
            "A node takes records, its replicas' included, no faster than its drives do.",
            "use a faster drive, or give --data-dir once for each of several",
        ),
        false => finding,
    }
}

fn sync_time(figures: &Figures) -> Finding {
    let (median, p99) = (figures.sync_median_seconds, figures.sync_p99_seconds);
    let found = format!("median {:.2} ms, p99 {:.2} ms", median * 1e3, p99 * 1e3);
    let finding = Finding::new("sync time", found);
    match median > SLOW_SYNC_SECONDS {
        true => finding.warn(
            "Every acks=all write waits for a sync.",
            "use an SSD with power-loss protection",
        ),
        false => finding,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nearly_full_drive_warns_and_one_in_its_reserve_fails() {
        let status = |free: u64| free_space(free << 20, 100 << 30, Size(256 << 20)).status;
        let expected = [Status::Ok, Status::Warn, Status::Fail];
        assert_eq!([20_000, 5_000, 200].map(status), expected);
    }

    #[test]
    fn a_slow_drive_warns_with_its_figures() {
        let figures = Figures {
            write_bytes_per_second: 80e6,
            read_bytes_per_second: 150e6,
            sync_median_seconds: 0.008,
            sync_p99_seconds: 0.0305,
        };
        let [bandwidth, sync] = [bandwidth(&figures), sync_time(&figures)];
        assert_eq!(bandwidth.found, "writes 80 MB/s, reads 150 MB/s");
        assert_eq!(sync.found, "median 8.00 ms, p99 30.50 ms");
        assert_eq!([bandwidth.status, sync.status], [Status::Warn; 2]);
    }
}
