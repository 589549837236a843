//! The process's resource limits. Soft ones are raised to the hard ones, which needs no privilege.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::failure::Failure;

/// For the HTTP port, the controller and the process itself.
const FILES_PER_NODE: u64 = 128;
/// For its rings and journal, and a few segments and connections.
const FILES_PER_SHARD: u64 = 16;

/// Returns how many files the process may open.
pub(super) fn raise(shards: usize) -> Result<u64, Failure> {
    raise_to_hard_limit(Resource::Memlock);
    let limit = raise_to_hard_limit(Resource::Nofile);
    let needed = files_needed(shards);
    if limit < needed {
        return Err(Failure::TooFewFiles {
            limit,
            needed,
            shards,
        });
    }
    Ok(limit)
}

pub(super) fn files_needed(shards: usize) -> u64 {
    FILES_PER_NODE + FILES_PER_SHARD * shards as u64
}

fn raise_to_hard_limit(resource: Resource) -> u64 {
    let maximum = getrlimit(resource).maximum;
    let raised = Rlimit {
        current: maximum,
        maximum,
    };
    // If it is refused, the limit as it stands may still be enough.
    setrlimit(resource, raised).ok();
    getrlimit(resource).current.unwrap_or(u64::MAX)
}
