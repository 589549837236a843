//! Starts the member from its log, or without one if that is damaged and others can refill it.

use std::io;
use std::path::Path;
use std::time::Instant;

use super::QuorumError;
use crate::broker::now_ms;
use crate::controller::{LOG_FILE, Member, MemberConfig, MemberError, Store};
use crate::storage::disk::Disk;
use crate::storage::{Printable, StorageError};

pub async fn resume<D: Disk>(
    disk: D,
    directory: &Path,
    config: MemberConfig,
) -> Result<(Store<D>, Member), QuorumError> {
    // Without the log, only the operator can say where the others are.
    let is_refillable = config.voters != [config.registration.node];
    let has_joined = config.cluster_id.is_some();
    let damage = match open(&disk, directory, has_joined, config.clone()).await {
        Err(QuorumError::DamagedLog(error)) if is_refillable => error.to_string(),
        Err(QuorumError::Member(MemberError::Log(error))) if is_refillable => error.to_string(),
        opened => return opened,
    };
    let log = directory.join(LOG_FILE);
    let kept = directory.join(format!("{LOG_FILE}.damaged-{}", now_ms()));
    let fate = match disk.rename(&log, &kept).await {
        Ok(()) => format!(", and is kept as {}", Printable(&kept)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        Err(error) => return Err(StorageError::io("rename", &log)(error).into()),
    };
    tracing::warn!("the controller's log will be refilled by the other nodes{fate}: {damage}");
    open(&disk, directory, false, config).await
}

async fn open<D: Disk>(
    disk: &D,
    directory: &Path,
    needs_log: bool,
    config: MemberConfig,
) -> Result<(Store<D>, Member), QuorumError> {
    match Store::open(disk.clone(), directory, needs_log).await {
        Ok((mut store, stored)) => {
            let mut member = Member::new(config, stored, Instant::now())?;
            if let Some(image) = store.void_image().await? {
                member.handle_void_image(image);
            }
            Ok((store, member))
        }
        Err(error @ StorageError::Corrupt { .. }) => Err(QuorumError::DamagedLog(error)),
        Err(error) => Err(error.into()),
    }
}
