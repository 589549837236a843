//! Says what is on each of the node's drives, and how much room it has.

use std::path::PathBuf;
use std::rc::Rc;

use crate::broker::shard::{Shard, Store};
use crate::peer::calls::DriveReport;
use crate::protocol::PartitionId;
use crate::runtime;

/// How many logs are measured without a pause.
const PAGE_LOGS: usize = 256;

/// Every drive of this node, with the replicas of all shards in the order of their ids.
pub async fn survey(shard: &Rc<Shard>) -> Vec<DriveReport> {
    let mut reports = Vec::new();
    for store in shard.stores.iter() {
        reports.push(describe(store).await);
    }
    let found = shard.mailboxes.ask_all(async |shard: Rc<Shard>| {
        let mut by_drive = Vec::new();
        for store in shard.stores.iter() {
            by_drive.push(measure_logs(store).await);
        }
        by_drive
    });
    for by_drive in found.await.into_iter().flatten() {
        for (report, replicas) in reports.iter_mut().zip(by_drive) {
            report.replicas.extend(replicas);
        }
    }
    reports
        .iter_mut()
        .for_each(|it| it.replicas.sort_unstable());
    reports
}

async fn describe(store: &Store) -> DriveReport {
    let root = store.layout().root().to_owned();
    let failure = store.failure().map(|error| error.to_string());
    let (total_bytes, usable_bytes) = match failure {
        Some(_) => (0, 0),
        None => measure_space(root.clone()).await,
    };
    DriveReport {
        path: root.to_string_lossy().into_owned(),
        total_bytes,
        usable_bytes,
        failure,
        replicas: Vec::new(),
    }
}

async fn measure_space(root: PathBuf) -> (u64, u64) {
    let space = runtime::unblock(move || rustix::fs::statvfs(root)).await;
    space.map_or((0, 0), |space| {
        let bytes = |blocks: u64| blocks.saturating_mul(space.f_frsize);
        (bytes(space.f_blocks), bytes(space.f_bavail))
    })
}

async fn measure_logs(store: &Store) -> Vec<(PartitionId, u64, i64)> {
    let mut replicas: Vec<(PartitionId, u64, i64)> = Vec::new();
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
