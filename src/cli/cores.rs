//! `--cpus` and `--shards`: how many shards a node runs, and where.

use super::output::counted;
use crate::host::CpuList;
use crate::runtime;

pub(super) const MAX_SHARDS: u16 = 1024;

#[derive(Debug, thiserror::Error)]
pub(super) enum CoresError {
    #[error(
        "--cpus names {}, too few for --shards {shards}\n  name a CPU for each shard, or leave \
         --shards out",
        counted(*cpus, "CPU")
    )]
    TooFew { cpus: usize, shards: usize },
    #[error(
        "--cpus names {0}, which this process cannot run on\n  choose online CPUs within its \
         cpuset; `lscpu --extended` lists the host's"
    )]
    Unavailable(CpuList),
}

/// Returns the number of shards, and has them pinned to `cpus` when they are launched.
pub(super) fn claim(cpus: Option<&CpuList>, shards: Option<u16>) -> Result<usize, CoresError> {
    let count = count(cpus, shards, runtime::default_shards)?;
    if let Some(cpus) = cpus {
        runtime::pin_shards_to(cpus).map_err(CoresError::Unavailable)?;
    }
    Ok(count)
}

pub(super) fn count(
    cpus: Option<&CpuList>,
    shards: Option<u16>,
    default: impl FnOnce() -> usize,
) -> Result<usize, CoresError> {
    match (cpus.map(|it| it.ids().len()), shards.map(usize::from)) {
        (Some(cpus), Some(shards)) if cpus < shards => Err(CoresError::TooFew { cpus, shards }),
        (_, Some(shards)) => Ok(shards),
        (cpus, None) => Ok(cpus.unwrap_or_else(default).min(MAX_SHARDS.into())),
    }
}
