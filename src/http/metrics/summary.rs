//! A few of the node's totals as JSON, cheap enough to ask for every second.

use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use super::process;
use crate::broker::metrics::{Counts, Span};
use crate::protocol::ApiKey;
use crate::runtime::Histogram;

pub fn of(counts: &Counts) -> Value {
    let shards = || counts.shards.iter();
    let latency = |api| {
        let times = counts.times.get(&(api, Span::Whole)).cloned();
        times.unwrap_or_default().counts().to_vec()
    };
    json!({
        "time_ms": UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
        "node": counts.node.0,
        "produced_bytes": counts.traffic.produced.bytes,
        "produced_records": counts.traffic.produced.records,
        "fetched_bytes": counts.traffic.fetched.bytes,
        "requests": shards().map(|it| it.requests).sum::<u64>(),
        "connections": shards().map(|it| it.connections).sum::<usize>(),
        "memory_bytes": process::resident_bytes(),
        "memory_limit_bytes": counts.memory_limit_bytes,
        "shard_busy_seconds": Vec::from_iter(shards().map(|it| it.busy.as_secs_f64())),
        "latency": {
            "le_seconds": Vec::from_iter(Histogram::bounds_seconds()),
            "produce": latency(ApiKey::Produce),
            "fetch": latency(ApiKey::Fetch),
        },
    })
}
