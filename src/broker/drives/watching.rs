//! Runs the stores, and takes a drive out of use on every shard once it fails on one.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, thread};

use rustix::fs::{StatVfsMountFlags, statvfs};

use super::placing::refill;
use super::{Drives, HOME};
use crate::broker::shard::{Mailboxes, Shard, Store, fail};
use crate::runtime;
use crate::storage::StorageError;

const INTERVAL: Duration = Duration::from_secs(1);
/// A drive that answers nothing for this long has failed: its writes hold on to the shard's cache.
pub(super) const MAX_SILENCE: Duration = Duration::from_secs(60);

pub fn start(shard: &Rc<Shard>) {
    for drive in 0..shard.drives.count() {
        runtime::spawn(run_store(shard.clone(), drive));
        let shard = shard.clone();
        runtime::spawn(async move {
            let store = shard.stores.on(drive);
            shard.replicas.follow_store(&shard, store).await
        });
    }
    if shard.id.0 != 0 || shard.drives.count() == 1 {
        return;
    }
    for (drive, _) in shard.drives.healthy() {
        start_probe(shard, drive);
    }
    let shard = shard.clone();
    runtime::spawn(async move {
        loop {
            runtime::sleep(INTERVAL).await;
            refill(&shard).await;
        }
    });
}

/// To be called about once a second.
pub fn tick(shard: &Shard) {
    let needed_relief: Vec<_> = shard.stores.iter().map(Store::needs_relief).collect();
    shard.stores.tick();
    for (drive, (store, needed_relief)) in shard.stores.iter().zip(needed_relief).enumerate() {
        // The home may yet answer, and the node cannot go on without it.
        if drive != HOME && store.stuck_ticks() >= MAX_SILENCE.as_secs() {
            store.fail(silence(store.layout().root()));
        }
        if store.needs_relief() != needed_relief {
            (store.logs().iter()).for_each(|log| shard.ailments.review(log.id()));
        }
    }
}

pub(super) fn silence(root: &Path) -> StorageError {
    let cause = format!("it has not answered in {} s", MAX_SILENCE.as_secs());
    StorageError::io("write to", root)(io::Error::new(io::ErrorKind::TimedOut, cause))
}

async fn run_store(shard: Rc<Shard>, drive: usize) {
    let store = shard.stores.on(drive);
    let error = store.run().await;
    spread_failure(&shard.drives, &shard.mailboxes, drive, error);
    // With no pause between these two, so that no replica appends to a log that is offline.
    store.take_offline();
    for log in store.logs() {
        (shard.replicas).tell(log.id(), |replica| replica.resign(&shard));
        shard.ailments.review(log.id());
    }
    store.release().await;
}

/// Ends the process if the drive is the home.
pub(super) fn spread_failure(
    drives: &Drives,
    mailboxes: &Mailboxes,
    drive: usize,
    error: StorageError,
) {
    if drive == HOME {
        fail(drives.explain_failed_home(&error));
    }
    if drives.record_failure(drive, error.clone()) {
        for shard in mailboxes.shards() {
            let error = error.clone();
            mailboxes.send(shard, move |shard| drop(shard.stores.on(drive).fail(error)));
        }
    }
}

/// Open files go on taking writes after their directory has been removed or unmounted, and an idle
/// drive fails unnoticed. This has a thread of its own, since such a drive may never answer.
fn start_probe(shard: &Shard, drive: usize) {
    let (drives, mailboxes) = (Arc::downgrade(&shard.drives), shard.mailboxes.clone());
    let watch = move || {
        while let Some(drives) = drives.upgrade().filter(|it| !it.has_failed(drive)) {
            if let Err(error) = probe(drives.all[drive].layout.root()) {
                spread_failure(&drives, &mailboxes, drive, error);
            }
            drop(drives);
            thread::sleep(INTERVAL);
        }
    };
    if let Err(error) = runtime::spawn_unpinned("drive", watch) {
        tracing::warn!("cannot start a thread to watch a drive: {error}");
    }
}

fn probe(root: &Path) -> Result<(), StorageError> {
    let identity = root.join("identity");
    fs::metadata(&identity).map_err(StorageError::io("find", &identity))?;
    let space = statvfs(root).map_err(|error| StorageError::io("measure", root)(error.into()))?;
    if space.f_flag.contains(StatVfsMountFlags::RDONLY) {
        let cause = io::ErrorKind::ReadOnlyFilesystem.into();
        return Err(StorageError::io("write to", root)(cause));
    }
    Ok(())
}
