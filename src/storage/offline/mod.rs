//! A data directory as seen while no broker runs: what `ringwake log` reads, checks and repairs.
//!
//! An [`Inventory`] says what the checkpoints and journals know of each log, and which files it
//! has. A [`walk`] goes through one log as recovery would find it, and past any damage. [`check`]
//! sums a walk up, and [`repair`] writes what it kept. Only that last step changes a file.

mod check;
mod disk;
mod filling;
mod inventory;
mod output;
mod repair;
mod rewrite;
mod rounds;
mod salvage;
#[cfg(test)]
mod tests;
mod walk;
mod window;

pub use check::{Findings, check};
pub use disk::PlainDisk;
pub use inventory::{Inventory, StoredLog, Trust};
pub use repair::repair;
pub use walk::{Damage, Source, Step, walk};

pub use super::data_directory::{Access, Claim};
pub use super::layout::{SEGMENT_SUFFIX, SegmentName, topic_of};
