//! The machine as /sys and /proc describe it, and what a tuning profile would change on it.
//!
//! Everything is read through a [`Root`], so a directory of plain files can stand in for a machine.

mod cpu_list;
mod disk;
mod interrupts;
mod mount;
mod plan;
mod profile;
mod root;
mod topology;

pub use cpu_list::CpuList;
pub use disk::Disk;
pub use mount::Mount;
pub use plan::{Knob, Machine, Step};
pub use profile::{Profile, ProfileError};
pub use root::Root;
pub use topology::Topology;
