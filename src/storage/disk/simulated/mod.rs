//! A disk in memory that loses, tears and reorders whatever has not been synced.
//!
//! `kill -9` cannot show a missing sync; this can. Everything it does follows from its seed. It
//! needs no shard: operations wake themselves, so any executor drives them.
//!
//! Steps, writes and flushes are each counted from zero, and faults are planned by those counts.
//! So `cut_power_at(disk.steps())` fails the very next step.

mod file;
mod names;
mod operations;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use fastrand::Rng;

use file::{Change, File};
use names::{Names, Node};
pub use operations::SimulatedFile;

/// Clones are handles to the same disk.
#[derive(Clone)]
pub struct SimulatedDisk(Rc<RefCell<State>>);

struct State {
    random: Rng,
    medium: Medium,
    in_flight: Vec<WriteInFlight>,
    /// Orders the starts and ends of operations.
    clock: u64,
    steps: u64,
    writes: u64,
    flushes: u64,
    cut_at_step: Option<u64>,
    failing_writes: Vec<u64>,
    failing_flushes: Vec<u64>,
}

/// What outlasts a process.
#[derive(Clone)]
struct Medium {
    names: Names,
    files: Vec<File>,
    capacity_bytes: u64,
    ignores_sync: Rc<dyn Fn(&Path) -> bool>,
}

struct WriteInFlight {
    file: usize,
    bytes: Range<u64>,
    changes: [Change; 2],
}

impl SimulatedDisk {
    /// A disk of 1 TiB with nothing but the directory `/`.
    pub fn new(seed: u64) -> Self {
        let medium = Medium {
            names: Names::default(),
            files: Vec::new(),
            capacity_bytes: 1 << 40,
            ignores_sync: Rc::new(|_| false),
        };
        Self::start(Rng::with_seed(seed), medium, 0)
    }

    fn start(random: Rng, medium: Medium, clock: u64) -> Self {
        Self(Rc::new(RefCell::new(State {
            random,
            medium,
            in_flight: Vec::new(),
            clock,
            steps: 0,
            writes: 0,
            flushes: 0,
            cut_at_step: None,
            failing_writes: Vec::new(),
            failing_flushes: Vec::new(),
        })))
    }

    /// How many operations that change or sync something have begun.
    pub fn steps(&self) -> u64 {
        self.0.borrow().steps
    }

    pub fn write_count(&self) -> u64 {
        self.0.borrow().writes
    }

    /// How many syncs of any kind have begun. A write-through write is one.
    pub fn flush_count(&self) -> u64 {
        self.0.borrow().flushes
    }

    /// Fails that step, whatever is in flight with it, and every operation after it.
    pub fn cut_power_at(&self, step: u64) {
        self.0.borrow_mut().cut_at_step = Some(step);
    }

    pub fn power_is_cut(&self) -> bool {
        self.0.borrow().power_is_cut()
    }

    /// Fails that flush with EIO. The data it covered is lost, and later syncs succeed.
    pub fn fail_sync_at(&self, nth: u64) {
        self.0.borrow_mut().failing_flushes.push(nth);
    }

    /// Fails that write with EIO. Some of its blocks may have landed.
    pub fn fail_write_at(&self, nth: u64) {
        self.0.borrow_mut().failing_writes.push(nth);
    }

    /// Past this much data, whatever needs a new block fails with ENOSPC.
    pub fn set_capacity(&self, bytes: u64) {
        self.0.borrow_mut().medium.capacity_bytes = bytes;
    }

    pub fn used_bytes(&self) -> u64 {
        self.0.borrow().medium.used_bytes()
    }

    /// Makes syncs of the matching files and directories succeed without effect, to show that a
    /// test notices a missing one.
    pub fn ignore_syncs(&self, matches: impl Fn(&Path) -> bool + 'static) {
        self.0.borrow_mut().medium.ignores_sync = Rc::new(matches);
    }

    /// One of the disks that a power loss could leave now; each call draws another. Counts start
    /// again and planned faults are forgotten. The capacity and the ignored syncs stay.
    pub fn reboot(&self) -> Self {
        let rebooted = self.restart();
        {
            let State { random, medium, .. } = &mut *rebooted.0.borrow_mut();
            medium.names.lose_power(random);
            for file in &mut medium.files {
                file.lose_power(random);
            }
        }
        rebooted
    }

    /// Like `reboot`, for a killed process: everything it completed is there, and what it had not
    /// synced is still unsynced. A write in flight may have landed.
    pub fn restart(&self) -> Self {
        let state = &mut *self.0.borrow_mut();
        let mut random = Rng::with_seed(state.random.u64(..));
        let mut medium = state.medium.clone();
        for write in &state.in_flight {
            if random.u8(0..4) > 0 {
                medium.files[write.file].change(state.clock, write.changes.clone());
            }
        }
        Self::start(random, medium, state.clock + 1)
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.0.borrow().medium.names.find(path.as_ref()).is_ok()
    }

    /// The path of every file.
    pub fn files(&self) -> Vec<PathBuf> {
        let everything = self.0.borrow().medium.everything().into_iter();
        everything
            .filter_map(|(path, node)| matches!(node, Node::File(_)).then_some(path))
            .collect()
    }

    /// What a file reads as. Panics if there is no such file.
    pub fn contents(&self, path: impl AsRef<Path>) -> Vec<u8> {
        self.with_file(path.as_ref(), |file| file.read(0, usize::MAX))
    }

    /// Damages a file for good, at any position. Panics if there is no such file.
    pub fn overwrite(&self, path: impl AsRef<Path>, position: u64, bytes: &[u8]) {
        self.with_file(path.as_ref(), |file| file.damage(position, bytes));
    }

    /// Removes a file or a directory for good. Panics if there is none.
    pub fn delete(&self, path: impl AsRef<Path>) {
        let path = path.as_ref();
        let state = &mut *self.0.borrow_mut();
        let moment = state.tick();
        let names = &mut state.medium.names;
        let parent = path
            .parent()
            .and_then(|parent| names.directory(parent).ok());
        names.remove_tree(moment, path).expect("the path exists");
        names.sync(parent.expect("the path has a parent"), u64::MAX);
    }

    fn with_file<T>(&self, path: &Path, action: impl FnOnce(&mut File) -> T) -> T {
        let medium = &mut self.0.borrow_mut().medium;
        let file = medium.names.file(path);
        action(&mut medium.files[file.unwrap_or_else(|error| panic!("{path:?}: {error}"))])
    }
}

impl State {
    fn power_is_cut(&self) -> bool {
        self.cut_at_step.is_some_and(|step| self.steps > step)
    }

    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }
}

impl Medium {
    fn used_bytes(&self) -> u64 {
        let files = self.names.files();
        files.map(|file| self.files[file].used_bytes()).sum()
    }

    fn free_bytes(&self) -> u64 {
        self.capacity_bytes.saturating_sub(self.used_bytes())
    }

    fn everything(&self) -> Vec<(PathBuf, Node)> {
        self.names.walk(Path::new("/")).expect("the root exists")
    }
}
