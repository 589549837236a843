//! What a coordinator holds at most, and how long it waits.

use std::time::Duration;

/// In one partition of `__transaction_state`.
pub const MAX_IDS: usize = 100_000;
pub const MAX_ID_BYTES: usize = 1024;
/// Of one transaction. One record names them all, in under 6 MiB.
pub const MAX_PARTITIONS: usize = 20_000;
/// A transaction may grow to this many while memory is short, so that most can still commit.
pub const FEW_PARTITIONS: usize = 64;

/// How long a request waits for the markers of the transaction before it.
pub const MAX_WAIT: Duration = Duration::from_secs(1);
/// Requests that wait for one transactional id.
pub const MAX_WAITING: usize = 256;
/// All that wait in one coordinator.
pub const MAX_WAITING_BYTES: usize = 4 << 20;

/// Before markers are sent again. It doubles with each attempt.
pub const FIRST_BACKOFF: Duration = Duration::from_millis(5);
pub const MAX_BACKOFF: Duration = Duration::from_millis(320);
/// How long the log may lack the news that a transaction's markers are written.
pub const MAX_UNSAVED: Duration = Duration::from_secs(1);
/// Alarms that one step handles, so that many falling due together do not hold up the shard.
pub const MAX_ALARMS_PER_STEP: usize = 1000;
