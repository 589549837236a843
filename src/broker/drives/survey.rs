//! Says what is on each of the node's drives, and how much room it has.

use std::path::PathBuf;
use std::rc::Rc;

use crate::broker::shard::{Shard, Store};
use crate::peer::calls::DriveReport;
use crate::protocol::PartitionId;
use crate::runtime;

/// How many logs are measured without a pause.
const PAGE_LOGS: usize = 256;

type Replicas = Vec<(PartitionId, u64, i64)>;

/// Every drive of this node, with the replicas of all shards in the order of their ids. One that
/// no `--data-dir` names is listed for as long as it has replicas.
pub async fn survey(shard: &Rc<Shard>) -> Vec<DriveReport> {
    describe(shard, replicas_by_drive(shard).await).await
}

/// The same without the replicas, which takes far less.
pub async fn survey_space(shard: &Shard) -> Vec<DriveReport> {
    describe(shard, vec![Replicas::new(); shard.drives.count()]).await
}

async fn describe(shard: &Shard, replicas_by_drive: Vec<Replicas>) -> Vec<DriveReport> {
    let offline = (shard.drives).offline_replicas(&shard.cluster.image(), shard.cluster.node_id());
    let drives = shard.drives.all.iter().zip(replicas_by_drive);
    let mut reports = Vec::new();
    for (place, (drive, mut replicas)) in drives.enumerate() {
        if !drive.is_given && offline.iter().all(|&(_, other)| other != place) {
            continue;
        }
        let root = drive.layout.root();
        let failure = drive.failure.get().map(|error| error.to_string());
        let (total_bytes, usable_bytes) = match failure {
            Some(_) => (0, 0),
            None => measure_space(root.to_owned()).await,
        };
        replicas.sort_unstable();
        reports.push(DriveReport {
            path: root.to_string_lossy().into_owned(),
            total_bytes,
            usable_bytes,
            failure,
            replicas,
        });
    }
    reports
}

pub(super) async fn replicas_by_drive(shard: &Shard) -> Vec<Replicas> {
    let found = shard.mailboxes.ask_all(async |shard: Rc<Shard>| {
        let mut by_drive = Vec::new();
        for store in shard.stores.iter() {
            by_drive.push(measure_logs(store).await);
        }
        by_drive
    });
    let mut all = vec![Replicas::new(); shard.drives.count()];
    for by_drive in found.await.into_iter().flatten() {
        for (all, own) in all.iter_mut().zip(by_drive) {
            all.extend(own);
        }
    }
    all
}

async fn measure_space(root: PathBuf) -> (u64, u64) {
    let space = runtime::unblock(move || rustix::fs::statvfs(root)).await;
    space.map_or((0, 0), |space| {
        let bytes = |blocks: u64| blocks.saturating_mul(space.f_frsize);
        (bytes(space.f_blocks), bytes(space.f_bavail))
    })
}

async fn measure_logs(store: &Store) -> Replicas {
    let mut replicas = Replicas::new();
    while !store.has_failed() {
        let page = store.logs_after(replicas.last().map(|&(id, ..)| id), PAGE_LOGS);
        if page.is_empty() {
            break;
        }
        replicas.extend(page.iter().map(|log| {
            let lag = log.high_watermark().0 - log.end().0;
            (log.id(), log.size_bytes(), lag.max(0))
        }));
        runtime::yield_if_needed().await;
    }
    replicas
}
