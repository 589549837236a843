//! Gathers the size and offsets of each of a node's replicas, and the traffic of each topic.

use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use foldhash::HashMap;

use super::Traffic;
use crate::broker::Handle;
use crate::broker::shard::Shard;
use crate::protocol::{Offset, PartitionId, TopicId};
use crate::runtime;

/// How many logs are measured without a pause.
const PAGE_LOGS: usize = 128;
/// All shards measure at once. If they only yielded, they would hold every core meanwhile.
const PAUSE: Duration = Duration::from_micros(250);

pub struct ReplicaReport {
    pub id: PartitionId,
    pub size_bytes: u64,
    /// From the log's start to its high watermark.
    pub offsets: Range<Offset>,
}

impl Handle {
    /// In the order of their ids, without those on failed drives.
    pub async fn replica_reports(&self) -> Option<Vec<ReplicaReport>> {
        let pages = self.ask_all_gently(measure_logs).await?;
        let mut reports: Vec<_> = pages.into_iter().flatten().flatten().collect();
        reports.sort_by_key(|report| report.id);
        Some(reports)
    }

    /// Topics that have had none are left out, and some that have been deleted may be in.
    pub async fn topic_traffic(&self) -> Option<HashMap<TopicId, Traffic>> {
        let copy = async |shard: Rc<Shard>| shard.metrics.topics.borrow().clone();
        let mut totals = HashMap::<_, Traffic>::default();
        for (topic, traffic) in self.ask_all_gently(copy).await?.into_iter().flatten() {
            *totals.entry(topic).or_default() += traffic;
        }
        Some(totals)
    }
}

/// In pages, so that no step has to move all those before it.
async fn measure_logs(shard: Rc<Shard>) -> Vec<Vec<ReplicaReport>> {
    let (mut pages, mut last) = (Vec::new(), None);
    loop {
        let logs = shard.stores.logs_after(last, PAGE_LOGS);
        let Some(end) = logs.last() else {
            return pages;
        };
        last = Some(end.id());
        let page = logs.into_iter().map(|log| ReplicaReport {
            id: log.id(),
            size_bytes: log.size_bytes(),
            offsets: log.start()..log.high_watermark(),
        });
        pages.push(page.collect());
        runtime::sleep(PAUSE).await;
    }
}
