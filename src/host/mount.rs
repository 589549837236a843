//! The file system that holds a directory, from the mount table.

use std::path::{Path, PathBuf};

use super::Root;

#[derive(Debug)]
pub struct Mount {
    pub point: PathBuf,
    /// Such as `ext4`.
    pub kind: String,
    /// The device's `major:minor`.
    pub(super) number: String,
    /// Such as `/dev/sda1`.
    pub(super) source: PathBuf,
    options: Vec<String>,
}

impl Mount {
    /// `directory` is absolute, with its links followed.
    pub fn holding(root: &Root, directory: &Path) -> Option<Self> {
        Self::find(&root.read("/proc/self/mountinfo")?, directory)
    }

    /// Of several on one mount point, the last hides the others.
    fn find(table: &str, directory: &Path) -> Option<Self> {
        let mounts = table.lines().filter_map(Self::parse);
        mounts
            .filter(|mount| directory.starts_with(&mount.point))
            .max_by_key(|mount| mount.point.as_os_str().len())
    }

    fn parse(line: &str) -> Option<Self> {
        let (mount, file_system) = line.split_once(" - ")?;
        let fields: Vec<_> = mount
            .split(' ')
            .take(6)
            .chain(file_system.split(' '))
            .collect();
        let [_, _, number, _, point, options, kind, source, more] = fields[..] else {
            return None;
        };
        let options = options.split(',').chain(more.split(','));
        Some(Self {
            point: unescape(point),
            kind: kind.to_owned(),
            number: number.to_owned(),
            source: unescape(source),
            options: options.map(str::to_owned).collect(),
        })
    }

    pub fn has_option(&self, option: &str) -> bool {
        self.options.iter().any(|it| it == option)
    }
}

fn unescape(path: &str) -> PathBuf {
    let path = path.replace(r"\040", " ").replace(r"\011", "\t");
    path.replace(r"\012", "\n").replace(r"\134", r"\").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &str = r"30 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw
31 30 8:17 / /mnt/my\040disk rw - ext4 /dev/sdb1 rw
a line that makes no sense - at all
32 31 259:0 / /mnt/my\040disk ro,noatime shared:2 master:1 - xfs /dev/nvme0n1 rw,nobarrier";

    #[test]
    fn the_deepest_and_latest_mount_holds_a_directory() {
        let mount = Mount::find(TABLE, Path::new("/mnt/my disk/data")).unwrap();
        assert_eq!((&*mount.kind, &*mount.number), ("xfs", "259:0"));
        assert!(mount.has_option("ro") && mount.has_option("nobarrier"));
        let beside = Mount::find(TABLE, Path::new("/mnt/my disk2")).unwrap();
        assert_eq!(beside.point, Path::new("/"));
    }
}
