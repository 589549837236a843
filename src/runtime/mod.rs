//! What wraps glommio: shards, tasks, deadlines, mailboxes and sockets.
//!
//! Apart from `storage::disk::DirectDisk`, nothing else names glommio, so each of its faults is
//! worked around in one place. docs/runtime.md lists them.

mod deadline;
mod histogram;
mod host;
mod launch;
mod lend;
mod log_limit;
mod mailbox;
pub mod memory;
pub mod net;
mod readiness;
mod shard;
mod signal;
mod task;
#[cfg(test)]
mod tests;
mod workers;

pub use deadline::{Sleep, sleep, sleep_until, timeout_at};
pub use histogram::Histogram;
pub use host::{
    LaunchError, allowed_cores, check_io_uring, default_shards, pin_shards_to, share_cores,
    spawn_unpinned, usable_cores,
};
pub use launch::{ShardId, Shards, block_on, launch};
pub(crate) use lend::lend;
pub(crate) use log_limit::LogLimit;
pub use mailbox::{Receiver, ReplyReceiver, ReplySender, Sender, mailbox, reply};
pub use signal::Signal;
pub use task::{Priority, busy_time, compute, spawn, spawn_in, unblock, yield_if_needed};
pub(crate) use workers::HELPERS_PER_DRIVE;
