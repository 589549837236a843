//! Leaders move their logs' starts past what has expired. Followers hear of that in their feeds, so
//! all replicas start at the same offset.

use std::rc::Rc;

use futures_util::future::join_all;

use super::{Rounds, move_start, pages};
use crate::broker::now_ms;
use crate::broker::shard::Shard;
use crate::protocol::{LeaderEpoch, Offset};
use crate::runtime;
use crate::storage::{Log, RetentionPolicy};

pub async fn run(shard: Rc<Shard>) {
    let mut rounds = Rounds::default();
    loop {
        (rounds.wait(&shard, |it| it.retention_check_interval_ms)).await;
        for page in pages(&shard) {
            let now_ms = now_ms();
            let moves = page
                .iter()
                .filter_map(|log| Some(move_start(&shard, log, new_start(&shard, log, now_ms)?)));
            // Together they take one round of the journal. A trim fails only along with the store.
            join_all(moves).await;
            runtime::yield_if_needed().await;
        }
    }
}

fn new_start(shard: &Shard, log: &Log, now_ms: i64) -> Option<Offset> {
    let start = shard.replicas.with(log.id(), |replica| {
        replica.leader(LeaderEpoch::NONE)?;
        let settings = replica.settings();
        let policy = settings.delete.then_some(RetentionPolicy {
            max_age_ms: settings.retention_ms,
            max_bytes: settings.retention_bytes,
        });
        Ok(policy.and_then(|policy| log.retained_start(policy, now_ms)))
    });
    start.ok().flatten()
}
