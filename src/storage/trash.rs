//! Frees the space of deleted segments and topics a little at a time.
//!
//! Removing a large file at once can keep the drive from all other work for seconds, above all on a
//! file system that discards freed blocks. So what is deleted is first moved to the trash, where a
//! thread of its own shrinks it, and rests after each step for longer than the step took.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use super::disk::Disk;
use super::{Layout, Printable, StorageError};
use crate::runtime;

/// Freeing this much holds nothing up noticeably.
pub(super) const STEP_BYTES: u64 = 2 << 20;
/// Leaves the drive alone for three quarters of the time.
const REST_PER_WORK: u32 = 3;
/// Once steps are this large, space is too short to rest.
const HURRIED_STEP_BYTES: u64 = 64 << 20;
/// How often the size of the trash is compared with the free space.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_secs(60);
/// With less than this to spare, a start does not wait for the sweeper.
const ROOM_TO_START_BYTES: u64 = 4 << 30;

/// Takes what is to be deleted, from any shard.
#[derive(Clone, Debug)]
pub struct Trash {
    directory: PathBuf,
    thrown: Sender<PathBuf>,
}

/// Empties the trash.
pub struct Sweeper {
    directory: PathBuf,
    thrown: Receiver<PathBuf>,
    /// Free space that producers may not use.
    reserve_bytes: u64,
}

impl Trash {
    pub fn new(layout: &Layout, reserve_bytes: u64) -> (Self, Sweeper) {
        let (sender, receiver) = mpsc::channel();
        let trash = Self {
            directory: layout.trash(),
            thrown: sender,
        };
        let sweeper = Sweeper {
            directory: layout.trash(),
            thrown: receiver,
            reserve_bytes,
        };
        (trash, sweeper)
    }

    /// Moves a file or a directory to the trash, under a `name` that nothing there has. That needs
    /// a little space and a file handle, without which it is removed at once.
    pub async fn throw(
        &self,
        disk: &impl Disk,
        path: &Path,
        name: &str,
    ) -> Result<(), StorageError> {
        match self.move_in(disk, path, name).await {
            Ok(()) => Ok(()),
            Err(_) => remove_now(disk, path).await,
        }
    }

    async fn move_in(&self, disk: &impl Disk, path: &Path, name: &str) -> Result<(), StorageError> {
        let target = self.directory.join(name);
        let created = disk.create_directory(&self.directory).await;
        created.map_err(StorageError::io("create", &self.directory))?;
        match disk.rename(path, &target).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            moved => moved.map_err(StorageError::io("remove", path))?,
        }
        // Otherwise a crash could bring it back under its old name, and shrunk.
        let home = path.parent().expect("it lay in the data directory");
        if let Err(error) = disk.sync_directory(home).await {
            disk.rename(&target, path).await.ok();
            return Err(StorageError::io("sync", home)(error));
        }
        // With no sweeper, it is left for the next start.
        self.thrown.send(target).ok();
        Ok(())
    }
}

/// Moves a directory to where nothing reads or removes it, and returns its new path.
pub async fn set_aside(
    disk: &impl Disk,
    layout: &Layout,
    path: &Path,
    name: &str,
) -> Result<PathBuf, StorageError> {
    let directory = layout.root().join("outdated");
    let target = directory.join(name);
    let created = disk.create_directory(&directory).await;
    created.map_err(StorageError::io("create", &directory))?;
    let moved = disk.rename(path, &target).await;
    moved.map_err(StorageError::io("move", path))?;
    let old_parent = path.parent().expect("it lay in the data directory");
    for changed in [layout.root(), &directory, old_parent] {
        let synced = disk.sync_directory(changed).await;
        synced.map_err(StorageError::io("sync", changed))?;
    }
    Ok(target)
}

/// Removes a file or a directory. If it is gone already, that is no error.
pub(super) async fn remove_now(disk: &impl Disk, path: &Path) -> Result<(), StorageError> {
    let removed = match disk.remove_file(path).await {
        Err(error) if error.kind() == ErrorKind::IsADirectory => disk.remove_directory(path).await,
        other => other,
    };
    match removed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other.map_err(StorageError::io("remove", path)),
    }
}

impl Sweeper {
    /// Empties the trash at once if recovery may need the space. That shrinks nothing, so it is
    /// safe before any sync.
    pub fn make_room(&self) {
        if self.spare_bytes() < ROOM_TO_START_BYTES {
            // What this leaves is swept later, which reports why.
            fs::remove_dir_all(&self.directory).ok();
        }
    }

    /// Begins with what the last run left, so the file system must have been synced since then, and
    /// nothing thrown away. The thread ends with the last [`Trash`].
    pub fn start(self) -> Result<(), StorageError> {
        let directory = self.directory.clone();
        let leftovers = entries(&directory).unwrap_or_default();
        let failure = StorageError::io("start a thread to empty", &directory);
        runtime::spawn_unpinned("trash", move || self.run(leftovers)).map_err(failure)
    }

    fn run(self, mut paths: Vec<PathBuf>) {
        loop {
            let mut pace = Pace::new(&self);
            paths.retain(|path| match remove(path, &mut pace) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    tracing::warn!("cannot remove {} yet: {error}", Printable(path));
                    true
                }
                _ => false,
            });
            match self.thrown.recv_timeout(RETRY_INTERVAL) {
                Ok(path) => paths.extend([path].into_iter().chain(self.thrown.try_iter())),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn spare_bytes(&self) -> u64 {
        let free_bytes = rustix::fs::statvfs(&self.directory)
            .map_or(0, |space| space.f_bavail.saturating_mul(space.f_frsize));
        free_bytes.saturating_sub(self.reserve_bytes)
    }
}

fn remove(path: &Path, pace: &mut Pace<'_>) -> io::Result<()> {
    let metadata = fs::symlink_metadata(path)?;
    if metadata.is_dir() {
        for entry in entries(path)? {
            remove(&entry, pace)?;
        }
        return fs::remove_dir(path);
    }
    // Shrinking would also reach a backup that is a link to the same file.
    if metadata.is_file() && metadata.nlink() == 1 && metadata.len() > STEP_BYTES {
        // A file that cannot be written may still be removed.
        shrink(path, metadata.len(), pace).ok();
    }
    pace.work(|| fs::remove_file(path))
}

fn shrink(path: &Path, mut size: u64, pace: &mut Pace<'_>) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    while size > STEP_BYTES {
        size = size.saturating_sub(pace.step_bytes());
        pace.work(|| file.set_len(size))?;
    }
    Ok(())
}

/// Keeps the sweeper slow while there is room, and has it keep up when there is not.
struct Pace<'a> {
    sweeper: &'a Sweeper,
    step_bytes: u64,
    next_look: Instant,
}

impl<'a> Pace<'a> {
    fn new(sweeper: &'a Sweeper) -> Self {
        Self {
            sweeper,
            step_bytes: STEP_BYTES,
            next_look: Instant::now(),
        }
    }

    fn step_bytes(&mut self) -> u64 {
        if self.next_look <= Instant::now() {
            let began = Instant::now();
            let trash_bytes = size_of_tree(&self.sweeper.directory);
            self.step_bytes = step_bytes(trash_bytes, self.sweeper.spare_bytes());
            self.next_look = began + LOOK_INTERVAL.max(20 * began.elapsed());
        }
        self.step_bytes
    }

    fn work(&mut self, step: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let began = Instant::now();
        step()?;
        if self.step_bytes() < HURRIED_STEP_BYTES {
            thread::sleep((REST_PER_WORK * began.elapsed()).min(LOOK_INTERVAL));
        }
        Ok(())
    }
}

/// Grows with the square of the trash's share of the free space, from a sixteenth on.
fn step_bytes(trash_bytes: u64, free_bytes: u64) -> u64 {
    let sixteenths = trash_bytes.saturating_mul(16) / free_bytes.max(1);
    STEP_BYTES * (1 + sixteenths.min(32).pow(2))
}

/// What vanishes meanwhile counts as nothing.
fn size_of_tree(path: &Path) -> u64 {
    match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() => {
            let entries = entries(path).unwrap_or_default();
            entries.iter().map(|entry| size_of_tree(entry)).sum()
        }
        Ok(metadata) => metadata.len(),
        Err(_) => 0,
    }
}

fn entries(directory: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(directory)?
        .map(|entry| Ok(entry?.path()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_grow_as_the_trash_crowds_the_disk() {
        let steps = [1, 4, 16, 64, 1 << 20].map(|gib| step_bytes(gib << 30, 64 << 30) >> 20);
        assert_eq!(steps, [2, 4, 34, 514, 2050]);
        assert_eq!(step_bytes(1 << 20, 0) >> 20, 2050);
    }

    #[test]
    fn a_start_that_is_short_of_space_empties_the_trash_at_once() {
        let root = tempfile::tempdir().unwrap();
        let layout = Layout::new(root.path());
        fs::create_dir_all(layout.trash().join("topic")).unwrap();
        Trash::new(&layout, u64::MAX).1.make_room();
        assert!(!layout.trash().exists());
    }

    #[test]
    fn a_tree_is_removed_and_what_it_links_to_is_left_whole() {
        let root = tempfile::tempdir().unwrap();
        let (topic, backup) = (root.path().join("topic"), root.path().join("backup"));
        fs::create_dir_all(topic.join("0")).unwrap();
        for path in [&topic.join("0/large"), &backup] {
            File::create(path)
                .unwrap()
                .set_len(5 * STEP_BYTES + 1)
                .unwrap();
        }
        fs::hard_link(&backup, topic.join("0/linked")).unwrap();
        std::os::unix::fs::symlink(&backup, topic.join("0/symlinked")).unwrap();

        let (_, sweeper) = Trash::new(&Layout::new(root.path()), 0);
        remove(&topic, &mut Pace::new(&sweeper)).unwrap();
        assert_eq!(entries(root.path()).unwrap().len(), 1);
        assert_eq!(size_of_tree(&backup), 5 * STEP_BYTES + 1);
    }
}
