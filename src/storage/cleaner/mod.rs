//! The rules of compaction: when a log is due, and which of its records stay. Nothing here touches
//! the disk. docs/retention.md describes the whole.

mod key_map;
mod plan;
mod remains;
mod rule;

pub use key_map::KeyMap;
pub use plan::{CompactionPolicy, Pass, Purpose, Reach};
pub use remains::Remains;
pub use rule::{BatchFate, Rule};
