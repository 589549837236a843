//! A shard's journal: one reused file, written in rounds, that makes small appends to any number
//! of partitions durable with one write and one sync.

mod format;
mod reader;
mod ring;

pub use format::{Entry, Note, RoundHeader, RoundWriter};
pub use reader::read_entries;
pub use ring::{Mark, Ring};

/// The latest rounds to have completed. Rounds count from 1 and complete in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RoundProgress {
    pub written: u64,
    pub synced: u64,
}
