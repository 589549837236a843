//! The drives under a file system, through partitions, LVM, RAID and NVMe multipath.

use std::path::{Path, PathBuf};

use super::{Mount, Root};

/// Encryption on LVM on RAID on partitions is five layers.
const MAX_LAYERS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Disk {
    /// Such as `nvme0n1`.
    pub name: String,
    pub(super) directory: PathBuf,
    pub(super) spins: bool,
}

impl Disk {
    /// None for a file system on the network or in memory.
    pub fn under(root: &Root, mount: &Mount) -> Vec<Self> {
        let by_number = root.resolve(Path::new("/sys/dev/block").join(&mount.number));
        // btrfs makes up a number of its own.
        let by_name = || {
            let source = root.resolve(&mount.source).ok()?;
            let name = source.strip_prefix("/dev").ok()?;
            root.resolve(Path::new("/sys/class/block").join(name)).ok()
        };
        let mut layer = Vec::from_iter(by_number.ok().or_else(by_name));
        let mut disks = Vec::new();
        for _ in 0..MAX_LAYERS {
            for device in std::mem::take(&mut layer) {
                match parts(root, &device) {
                    parts if parts.is_empty() => disks.extend(Self::at(root, device)),
                    parts => layer.extend(parts),
                }
            }
            layer.sort();
            layer.dedup();
        }
        disks.sort();
        disks.dedup();
        disks
    }

    fn at(root: &Root, directory: PathBuf) -> Option<Self> {
        let name = directory.file_name()?.to_str()?.to_owned();
        // Virtual disks claim to spin whatever they are, and their host orders requests anyway.
        let is_virtual = name.starts_with("vd") || name.starts_with("xvd");
        let rotational = root.read(directory.join("queue/rotational"));
        Some(Self {
            spins: !is_virtual && rotational.as_deref() == Some("1"),
            name,
            directory,
        })
    }
}

/// The devices that `device` is made of.
fn parts(root: &Root, device: &Path) -> Vec<PathBuf> {
    if root.read(device.join("partition")).is_some() {
        return Vec::from_iter(device.parent().map(Path::to_owned));
    }
    let links = ["slaves", "multipath"].into_iter().flat_map(|kind| {
        let names = root.list(device.join(kind)).into_iter();
        names.map(move |name| device.join(kind).join(name))
    });
    links.filter_map(|link| root.resolve(link).ok()).collect()
}
