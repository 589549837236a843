//! Counts and times a store's writes and syncs. Nothing in the store depends on these.

use std::ops::AddAssign;
use std::time::Duration;

use crate::runtime::Histogram;

#[derive(Clone, Copy)]
pub(super) enum Operation {
    Write {
        bytes: usize,
    },
    /// One system call that writes and syncs.
    WriteThrough {
        bytes: usize,
    },
    Sync,
}

#[derive(Clone, Debug, Default)]
pub struct DiskActivity {
    pub writes: Histogram,
    pub writes_through: Histogram,
    pub syncs: Histogram,
    pub written_bytes: u64,
}

impl DiskActivity {
    pub(super) fn record(&mut self, operation: Operation, time: Duration) {
        let (times, bytes) = match operation {
            Operation::Write { bytes } => (&mut self.writes, bytes),
            Operation::WriteThrough { bytes } => (&mut self.writes_through, bytes),
            Operation::Sync => (&mut self.syncs, 0),
        };
        times.record(time);
        self.written_bytes += bytes as u64;
    }
}

impl AddAssign<&Self> for DiskActivity {
    fn add_assign(&mut self, other: &Self) {
        self.writes += &other.writes;
        self.writes_through += &other.writes_through;
        self.syncs += &other.syncs;
        self.written_bytes += other.written_bytes;
    }
}
