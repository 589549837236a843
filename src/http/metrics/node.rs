//! The series that name no topic or group.

use super::process;
use super::text::Text;
use crate::broker::metrics::{Census, Counts, NodeReport, Span};
use crate::metadata::NodeStatus;
use crate::peer::calls::DriveReport;
use crate::protocol::ApiKey;

/// These are there from the start, since `rate` misses all that precedes a series' first sample.
const DATA_PATH: [(ApiKey, Span); 8] = [
    (ApiKey::Produce, Span::Whole),
    (ApiKey::Produce, Span::Queue),
    (ApiKey::Produce, Span::Disk),
    (ApiKey::Produce, Span::Replication),
    (ApiKey::Fetch, Span::Whole),
    (ApiKey::Fetch, Span::Queue),
    (ApiKey::Fetch, Span::Disk),
    (ApiKey::Fetch, Span::Wait),
];

pub fn write(text: &mut Text, report: &NodeReport) {
    write_identity(text, report);
    write_cluster(text, report);
    write_census(text, &report.census);
    write_latency(text, &report.counts);
    write_clients(text, &report.counts);
    write_traffic(text, &report.counts);
    write_shards(text, &report.counts);
    write_memory(text, &report.counts);
    write_space(text, &report.drives);
    write_disk_activity(text, &report.counts);
}

fn write_identity(text: &mut Text, report: &NodeReport) {
    text.gauge("info", "Always 1. Its labels say which node this is.")
        .sample(
            &[
                ("node", &report.counts.node.0),
                ("cluster_id", &report.image.cluster_id()),
                ("version", &env!("CARGO_PKG_VERSION")),
            ],
            1,
        );
    text.gauge("ready", "1 while /health/ready answers 200.")
        .is(u8::from(report.is_ready));
    text.gauge("start_time_seconds", "When the node started, in Unix time.")
        .is(report.counts.started_ms as f64 / 1000.0);
}

fn write_cluster(text: &mut Text, report: &NodeReport) {
    let (image, quorum) = (&report.image, &report.quorum);
    let count = |status| image.nodes().filter(|node| node.status == status).count();
    text.gauge(
        "cluster_nodes",
        "The cluster's nodes, as this one sees them.",
    )
    .by(
        "state",
        [
            ("up", count(NodeStatus::Active)),
            ("stopping", count(NodeStatus::Stopping)),
            ("down", count(NodeStatus::Fenced)),
        ],
    );
    text.gauge("cluster_topics", "The cluster's topics.")
        .is(image.topic_count());
    text.gauge("cluster_partitions", "The cluster's partitions.")
        .is(image.partition_count());
    text.gauge(
        "cluster_offline_partitions",
        "The cluster's partitions that have no leader.",
    )
    .is(report.census.offline);
    text.gauge(
        "controller_known",
        "1 while this node knows which one is the controller.",
    )
    .is(u8::from(quorum.leader.is_some()));
    text.gauge("controller_active", "1 on the node that is the controller.")
        .is(u8::from(quorum.leader == Some(report.counts.node)));
    text.gauge(
        "controller_term",
        "Rises with each election of a controller.",
    )
    .is(quorum.term);
}

fn write_census(text: &mut Text, census: &Census) {
    text.gauge("leader_partitions", "Partitions that this node leads.")
        .is(census.led);
    text.gauge(
        "under_replicated_partitions",
        "Partitions led here with a replica out of sync.",
    )
    .is(census.under_replicated);
    text.gauge(
        "under_min_isr_partitions",
        "Partitions led here that refuse acks=all.",
    )
    .is(census.under_minimum);
    text.gauge(
        "moving_partitions",
        "Partitions led here whose replicas are being moved.",
    )
    .is(census.moving);
    text.gauge(
        "out_of_sync_replicas",
        "This node's replicas that are behind their leaders.",
    )
    .is(census.out_of_sync);
    text.gauge(
        "ailing_replicas",
        "This node's replicas that cannot do all their work.",
    )
    .by(
        "ailment",
        [
            ("full", census.full),
            ("damaged", census.damaged),
            ("offline", census.unreachable),
        ],
    );
}

fn write_latency(text: &mut Text, counts: &Counts) {
    let mut all = counts.times.clone();
    for key in DATA_PATH {
        all.entry(key).or_default();
    }
    let help = "From a request's last byte until its reply is ready, less a Fetch's waits.";
    let mut family = text.histogram("request_duration_seconds", help);
    for ((api, _), times) in all.iter().filter(|((_, span), _)| *span == Span::Whole) {
        family.times(&[("api", &api.name())], times);
    }
    let mut family = text.histogram("request_stage_seconds", "Where requests spend their time.");
    for ((api, span), times) in &all {
        let stage = match span {
            Span::Whole => continue,
            Span::Queue => "queue",
            Span::Disk => "disk",
            Span::Replication => "replication",
            Span::Wait => "wait",
        };
        family.times(&[("api", &api.name()), ("stage", &stage)], times);
    }
}

fn write_clients(text: &mut Text, counts: &Counts) {
    let help = "Partitions of Produce and Fetch requests that were answered with an error.";
    let mut family = text.counter("request_errors_total", help);
    for ((api, error), count) in &counts.errors {
        family.sample(&[("api", &api.name()), ("error", error)], count);
    }
    text.counter(
        "throttled_requests_total",
        "Requests whose clients a quota has delayed.",
    )
    .is(counts.throttled_requests);
    text.counter(
        "refused_logins_total",
        "SASL and HTTP logins that have failed.",
    )
    .is(counts.refused_logins);
}

fn write_traffic(text: &mut Text, counts: &Counts) {
    let (produced, fetched) = (counts.traffic.produced, counts.traffic.fetched);
    text.counter("produced_bytes_total", "Bytes appended for producers.")
        .is(produced.bytes);
    text.counter("produced_records_total", "Records appended for producers.")
        .is(produced.records);
    text.counter("fetched_bytes_total", "Bytes of batches sent to consumers.")
        .is(fetched.bytes);
    text.counter("fetched_records_total", "Records sent to consumers.")
        .is(fetched.records);
    text.counter(
        "replicated_bytes_total",
        "Bytes of batches sent to followers.",
    )
    .is(counts.replicated_bytes);
}

fn write_shards(text: &mut Text, counts: &Counts) {
    let shards = || counts.shards.iter().enumerate();
    text.counter(
        "shard_busy_seconds_total",
        "Time spent working, not spinning or asleep.",
    )
    .by(
        "shard",
        shards().map(|(id, it)| (id, it.busy.as_secs_f64())),
    );
    text.counter(
        "shard_requests_total",
        "Requests answered on a shard's connections.",
    )
    .by("shard", shards().map(|(id, it)| (id, it.requests)));
    text.gauge(
        "shard_connections",
        "Clients' connections that a shard serves.",
    )
    .by("shard", shards().map(|(id, it)| (id, it.connections)));
    text.gauge("shard_replicas", "Replicas that a shard owns.")
        .by("shard", shards().map(|(id, it)| (id, it.replicas)));
    text.counter("cpu_seconds_total", "Processor time of the whole process.")
        .is(process::cpu_time().as_secs_f64());
}

fn write_memory(text: &mut Text, counts: &Counts) {
    if let Some(bytes) = process::resident_bytes() {
        text.gauge(
            "memory_resident_bytes",
            "The memory that the process occupies.",
        )
        .is(bytes);
    }
    text.gauge("memory_limit_bytes", "What --memory allows.")
        .is(counts.memory_limit_bytes);
    let pools = || counts.pools.iter();
    text.gauge("memory_pool_used_bytes", "Memory in use for a purpose.")
        .by("pool", pools().map(|(name, it)| (name, it.used_bytes)));
    text.gauge("memory_pool_limit_bytes", "Memory set aside for a purpose.")
        .by("pool", pools().map(|(name, it)| (name, it.limit_bytes)));
}

fn write_space(text: &mut Text, drives: &[DriveReport]) {
    let working = || drives.iter().filter(|drive| drive.failure.is_none());
    text.gauge("disk_failed", "1 for a data directory that is out of use.")
        .by(
            "path",
            drives
                .iter()
                .map(|it| (&it.path, u8::from(it.failure.is_some()))),
        );
    text.gauge(
        "disk_size_bytes",
        "The size of a data directory's file system.",
    )
    .by("path", working().map(|it| (&it.path, it.total_bytes)));
    text.gauge("disk_free_bytes", "Its free space, the reserve included.")
        .by("path", working().map(|it| (&it.path, it.usable_bytes)));
}

fn write_disk_activity(text: &mut Text, counts: &Counts) {
    let disks = || counts.disks.iter().map(|(root, it)| (root.display(), it));
    text.counter(
        "disk_written_bytes_total",
        "Bytes written to journals and segments.",
    )
    .by("path", disks().map(|(path, it)| (path, it.written_bytes)));
    let help = "How long the writes and syncs of journals and segments take.";
    let mut family = text.histogram("disk_operation_seconds", help);
    for (path, activity) in disks() {
        for (operation, times) in [
            ("write", &activity.writes),
            ("synced_write", &activity.writes_through),
            ("sync", &activity.syncs),
        ] {
            family.times(&[("path", &path), ("operation", &operation)], times);
        }
    }
}
