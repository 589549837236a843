//! The simulated disk's operations. Each begins, waits a seeded while, and takes effect as it ends.

use std::cell::RefMut;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures_lite::future::yield_now;

use super::file::{Change, File};
use super::names::Node;
use super::{Medium, SimulatedDisk, State, WriteInFlight};
use crate::storage::disk::{BLOCK_BYTES, Disk, OpenMode};

/// Not zero, so that a caller who counts on zeros is found out.
const FRESH_MEMORY: u8 = 0xA5;

#[derive(Debug)]
pub struct SimulatedFile {
    id: usize,
    path: PathBuf,
    writes_through: bool,
}

impl Disk for SimulatedDisk {
    type File = SimulatedFile;
    type Buffer = Vec<u8>;

    fn buffer(&self, length: usize) -> Vec<u8> {
        assert_aligned(0, length);
        vec![FRESH_MEMORY; length]
    }

    async fn open(&self, path: &Path, mode: OpenMode) -> io::Result<SimulatedFile> {
        let creates = mode != OpenMode::Existing && !self.exists(path);
        if creates {
            self.begin_step()?;
        }
        let mut state = self.complete().await?;
        let now = state.tick();
        let Medium { names, files, .. } = &mut state.medium;
        if creates && names.find(path).is_err() {
            names.set(now, path, Some(Node::File(files.len())))?;
            files.push(File::default());
        }
        Ok(SimulatedFile {
            id: names.file(path)?,
            path: path.to_owned(),
            writes_through: mode == OpenMode::WriteThrough,
        })
    }

    async fn write(&self, file: &SimulatedFile, position: u64, buffer: Vec<u8>) -> io::Result<()> {
        assert_aligned(position, buffer.len());
        if buffer.is_empty() {
            return Ok(());
        }
        let bytes = position..position + buffer.len() as u64;
        self.begin_step()?;
        let write_fails = self.0.borrow_mut().begin_write(file, &bytes, &buffer);
        let flush_fails = file.writes_through && self.0.borrow_mut().begin_flush();

        let state = &mut *self.complete().await?;
        let index = (state.in_flight.iter())
            .position(|write| write.file == file.id && write.bytes == bytes)
            .expect("the write is in flight");
        let write = state.in_flight.remove(index);
        state.medium.check_space(file, &bytes)?;
        let now = state.tick();
        let target = &mut state.medium.files[file.id];
        if write_fails {
            let landed = state.random.usize(..=buffer.len() / BLOCK_BYTES) * BLOCK_BYTES;
            if landed > 0 {
                target.change(now, Change::write(position, &buffer[..landed]));
            }
        }
        if write_fails || flush_fails {
            return Err(io::Error::from_raw_os_error(libc::EIO));
        }
        target.change(now, write.changes);
        if file.writes_through && !(state.medium.ignores_sync)(&file.path) {
            target.sync_range(&bytes);
        }
        Ok(())
    }

    async fn read(&self, file: &SimulatedFile, position: u64, length: usize) -> io::Result<Bytes> {
        assert_aligned(position, length);
        let state = self.complete().await?;
        Ok(state.medium.files[file.id].read(position, length).into())
    }

    async fn sync(&self, file: &SimulatedFile) -> io::Result<()> {
        self.flush(|_| Ok(vec![(file.path.clone(), Node::File(file.id))]))
            .await
    }

    async fn size(&self, file: &SimulatedFile) -> io::Result<u64> {
        Ok(self.complete().await?.medium.files[file.id].size())
    }

    async fn truncate(&self, file: &SimulatedFile, size: u64) -> io::Result<()> {
        self.step(|medium, now| {
            medium.files[file.id].change(now, [Change::Truncate(size)]);
            Ok(())
        })
        .await
    }

    async fn allocate(&self, file: &SimulatedFile, position: u64, length: u64) -> io::Result<()> {
        if length == 0 {
            return Ok(());
        }
        self.step(|medium, now| {
            let bytes = position..position + length;
            medium.check_space(file, &bytes)?;
            medium.files[file.id].change(now, Change::allocate(bytes));
            Ok(())
        })
        .await
    }

    async fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let names = &self.complete().await?.medium.names;
        let entries = names.list(names.directory(directory)?);
        Ok(entries.map(|(name, _)| name.to_owned()).collect())
    }

    async fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.step(|medium, now| medium.names.create_directory(now, path))
            .await
    }

    async fn sync_directory(&self, path: &Path) -> io::Result<()> {
        self.flush(|medium| {
            let directory = Node::Directory(medium.names.directory(path)?);
            Ok(vec![(path.to_owned(), directory)])
        })
        .await
    }

    async fn remove_directory(&self, path: &Path) -> io::Result<()> {
        self.step(|medium, now| {
            medium.names.directory(path)?;
            medium.names.remove_tree(now, path)
        })
        .await
    }

    async fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.step(|medium, now| {
            medium.names.file(path)?;
            medium.names.set(now, path, None)
        })
        .await
    }

    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.step(|medium, now| medium.names.rename(now, from, to))
            .await
    }

    async fn sync_everything(&self, path: &Path) -> io::Result<()> {
        self.flush(|medium| medium.names.find(path).map(|_| medium.everything()))
            .await
    }

    async fn free_bytes(&self, path: &Path) -> io::Result<u64> {
        let medium = &self.complete().await?.medium;
        medium.names.find(path).map(|_| medium.free_bytes())
    }
}

impl SimulatedDisk {
    /// Counts a step. The one that the power is cut at does begin, so it can leave a torn write.
    fn begin_step(&self) -> io::Result<()> {
        let mut state = self.0.borrow_mut();
        state.check_power()?;
        state.steps += 1;
        Ok(())
    }

    /// Lets other operations overtake this one.
    async fn complete(&self) -> io::Result<RefMut<'_, State>> {
        let delay = {
            let random = &mut self.0.borrow_mut().random;
            let longest = if random.u8(0..8) == 0 { 24 } else { 3 };
            random.u8(0..=longest)
        };
        for _ in 0..delay {
            yield_now().await;
        }
        let state = self.0.borrow_mut();
        state.check_power()?;
        Ok(state)
    }

    async fn step(
        &self,
        change: impl FnOnce(&mut Medium, u64) -> io::Result<()>,
    ) -> io::Result<()> {
        self.begin_step()?;
        let mut state = self.complete().await?;
        let now = state.tick();
        change(&mut state.medium, now)
    }

    async fn flush(
        &self,
        targets: impl FnOnce(&Medium) -> io::Result<Vec<(PathBuf, Node)>>,
    ) -> io::Result<()> {
        self.begin_step()?;
        let began = self.0.borrow_mut().tick();
        let fails = self.0.borrow_mut().begin_flush();
        let medium = &mut self.complete().await?.medium;
        for (path, node) in targets(medium)? {
            match node {
                Node::File(file) if fails => medium.files[file].drop_unsynced_data(began),
                _ if fails || (medium.ignores_sync)(&path) => {}
                Node::File(file) => medium.files[file].sync(began),
                Node::Directory(directory) => medium.names.sync(directory, began),
            }
        }
        if fails {
            return Err(io::Error::from_raw_os_error(libc::EIO));
        }
        Ok(())
    }
}

impl State {
    fn check_power(&self) -> io::Result<()> {
        if self.power_is_cut() {
            return Err(io::Error::other("the power is cut"));
        }
        Ok(())
    }

    /// Returns whether this write is to fail.
    fn begin_write(&mut self, file: &SimulatedFile, bytes: &Range<u64>, buffer: &[u8]) -> bool {
        for other in self.in_flight.iter().filter(|other| other.file == file.id) {
            assert!(
                bytes.end <= other.bytes.start || other.bytes.end <= bytes.start,
                "{:?}: writes to {bytes:?} and {:?} are in flight together",
                file.path,
                other.bytes,
            );
        }
        self.in_flight.push(WriteInFlight {
            file: file.id,
            bytes: bytes.clone(),
            changes: Change::write(bytes.start, buffer),
        });
        self.writes += 1;
        self.failing_writes.contains(&(self.writes - 1))
    }

    /// Returns whether this flush is to fail.
    fn begin_flush(&mut self) -> bool {
        self.flushes += 1;
        self.failing_flushes.contains(&(self.flushes - 1))
    }
}

impl Medium {
    fn check_space(&self, file: &SimulatedFile, bytes: &Range<u64>) -> io::Result<()> {
        if self.files[file.id].missing_bytes(bytes) > self.free_bytes() {
            return Err(io::Error::from_raw_os_error(libc::ENOSPC));
        }
        Ok(())
    }
}

fn assert_aligned(position: u64, length: usize) {
    assert!(
        (position | length as u64).is_multiple_of(BLOCK_BYTES as u64),
        "direct IO of {length} bytes at {position} is not aligned"
    );
}
