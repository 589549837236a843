//! Measures a drive with direct IO, in a file that has no name and so cannot be left behind.
//!
//! It uses threads and not io_uring, so that it also works on a host where that is blocked.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use serde::Serialize;

use crate::storage::disk::BLOCK_BYTES;

pub(super) const CHUNK_BYTES: u64 = 1 << 20;
const IN_FLIGHT: usize = 8;
const TIME_FOR_EACH_PART: Duration = Duration::from_secs(2);
const MAX_SYNCS: u64 = 1000;

#[derive(Debug, Serialize)]
pub(super) struct Figures {
    pub(super) write_bytes_per_second: f64,
    pub(super) read_bytes_per_second: f64,
    pub(super) sync_median_seconds: f64,
    pub(super) sync_p99_seconds: f64,
}

pub(super) struct Probe(File);

impl Probe {
    /// Fails if `directory` takes no direct writes.
    pub(super) fn create(directory: &Path) -> io::Result<Self> {
        let path = directory.join(format!(".ringwake-doctor-{:016x}", fastrand::u64(..)));
        let mut options = File::options();
        options.read(true).write(true).create_new(true);
        let opened = options.custom_flags(libc::O_DIRECT).open(&path);
        // A refusal of direct IO comes after the file is made.
        let removed = fs::remove_file(&path);
        let file = opened?;
        removed?;
        file.write_all_at(Buffer::random(BLOCK_BYTES).aligned(), 0)?;
        Ok(Self(file))
    }

    /// Writes up to `chunks` chunks, which is at least one.
    pub(super) fn measure(&self, chunks: u64) -> io::Result<Figures> {
        let file = &self.0;
        // Writes that extend a file take turns. Where this is refused they do, and are slower.
        let flags = rustix::fs::FallocateFlags::empty();
        rustix::fs::fallocate(file, flags, 0, chunks * CHUNK_BYTES).ok();
        let rate =
            |chunks, since: Instant| (chunks * CHUNK_BYTES) as f64 / since.elapsed().as_secs_f64();

        let since = Instant::now();
        let written = transfer(chunks, |chunk, at| file.write_all_at(chunk, at))?;
        file.sync_data()?;
        let write_bytes_per_second = rate(written, since);

        let since = Instant::now();
        let read = transfer(written, |chunk, at| file.read_exact_at(chunk, at))?;
        let read_bytes_per_second = rate(read, since);

        let syncs = self.time_syncs(written * CHUNK_BYTES / BLOCK_BYTES as u64)?;
        Ok(Figures {
            write_bytes_per_second,
            read_bytes_per_second,
            sync_median_seconds: syncs[syncs.len() / 2].as_secs_f64(),
            sync_p99_seconds: syncs[syncs.len() * 99 / 100].as_secs_f64(),
        })
    }

    /// As the journal commits: one block over space that is written already, then a sync. Sorted.
    fn time_syncs(&self, blocks: u64) -> io::Result<Vec<Duration>> {
        let mut buffer = Buffer::random(BLOCK_BYTES);
        let (deadline, mut times) = (Instant::now() + TIME_FOR_EACH_PART, Vec::new());
        for block in 0..blocks.min(MAX_SYNCS) {
            let since = Instant::now();
            (self.0).write_all_at(buffer.aligned(), block * BLOCK_BYTES as u64)?;
            self.0.sync_data()?;
            times.push(since.elapsed());
            if Instant::now() >= deadline {
                break;
            }
        }
        times.sort();
        Ok(times)
    }
}

/// Moves the file's first chunks until time is up, and returns how many: at least one.
fn transfer(chunks: u64, one: impl Fn(&mut [u8], u64) -> io::Result<()> + Sync) -> io::Result<u64> {
    let (next, deadline) = (AtomicU64::new(0), Instant::now() + TIME_FOR_EACH_PART);
    let work = || {
        let mut buffer = Buffer::random(CHUNK_BYTES as usize);
        loop {
            let chunk = next.fetch_add(1, Ordering::Relaxed);
            if chunk < chunks {
                one(buffer.aligned(), chunk * CHUNK_BYTES)?;
            }
            if chunk >= chunks || Instant::now() >= deadline {
                return io::Result::Ok(());
            }
        }
    };
    thread::scope(|scope| {
        let workers = (0..IN_FLIGHT).map(|_| thread::Builder::new().spawn_scoped(scope, work));
        let mut workers = workers.collect::<io::Result<Vec<_>>>()?.into_iter();
        workers.try_for_each(|worker| worker.join().expect("a worker does not panic"))
    })?;
    Ok(next.into_inner().min(chunks))
}

/// With a block to spare, since direct IO needs an aligned address.
struct Buffer(Vec<u8>);

impl Buffer {
    /// A drive that compresses would make light of zeros.
    fn random(length: usize) -> Self {
        let mut bytes = vec![0; length + BLOCK_BYTES];
        fastrand::fill(&mut bytes);
        Self(bytes)
    }

    fn aligned(&mut self) -> &mut [u8] {
        let (start, length) = (self.0.as_ptr().align_offset(BLOCK_BYTES), self.0.len());
        &mut self.0[start..start + length - BLOCK_BYTES]
    }
}
