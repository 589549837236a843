//! The series of the topics and partitions that this node has replicas of.

use foldhash::HashMap;

use super::listing::Listing;
use super::text::{Family, Text};
use crate::broker::metrics::{ReplicaReport, Traffic};
use crate::metadata::Image;
use crate::protocol::{NodeId, TopicId};

struct Topic<'a> {
    name: &'a str,
    size_bytes: u64,
    traffic: Traffic,
}

/// `replicas` is in the order of their ids, here and below.
pub fn write_topics(
    text: &mut Text,
    listing: &mut Listing,
    image: &Image,
    replicas: &[ReplicaReport],
    traffic: &HashMap<TopicId, Traffic>,
) {
    let topics = by_topic(image, replicas)
        .into_iter()
        .map(|(name, replicas)| Topic {
            name,
            size_bytes: replicas.iter().map(|replica| replica.size_bytes).sum(),
            traffic: traffic
                .get(&replicas[0].id.topic)
                .copied()
                .unwrap_or_default(),
        });
    let topics = listing.select("topics", topics, |topic| topic.size_bytes);
    let each = |value: fn(&Topic) -> u64| topics.iter().map(move |it| (it.name, value(it)));
    text.gauge(
        "topic_size_bytes",
        "The size of a topic's replicas on this node.",
    )
    .by("topic", each(|it| it.size_bytes));
    text.counter(
        "topic_produced_bytes_total",
        "Bytes appended for a topic's producers.",
    )
    .by("topic", each(|it| it.traffic.produced.bytes));
    text.counter(
        "topic_produced_records_total",
        "Records appended for its producers.",
    )
    .by("topic", each(|it| it.traffic.produced.records));
    text.counter(
        "topic_fetched_bytes_total",
        "Bytes of batches sent to its consumers.",
    )
    .by("topic", each(|it| it.traffic.fetched.bytes));
    text.counter(
        "topic_fetched_records_total",
        "Records sent to its consumers.",
    )
    .by("topic", each(|it| it.traffic.fetched.records));
}

/// Only of those that `node` leads, so that a cluster has one series for each.
pub fn write_partitions(
    text: &mut Text,
    listing: &mut Listing,
    image: &Image,
    node: NodeId,
    replicas: &[ReplicaReport],
) {
    let is_led = |it: &&ReplicaReport| {
        image
            .partition(it.id)
            .is_some_and(|it| it.leader == Some(node))
    };
    let led = (by_topic(image, replicas).into_iter())
        .flat_map(|(name, replicas)| replicas.iter().filter(is_led).map(move |it| (name, it)));
    let led = listing.select("partitions", led, |(_, replica)| replica.size_bytes);
    let write = |mut family: Family<'_>, value: fn(&ReplicaReport) -> i64| {
        for (topic, replica) in &led {
            family.sample(
                &[("topic", topic), ("partition", &replica.id.index)],
                value(replica),
            );
        }
    };
    let family = text.gauge(
        "partition_size_bytes",
        "The size of a partition on its leader.",
    );
    write(family, |it| it.size_bytes as i64);
    let family = text.gauge("partition_start_offset", "Its first offset.");
    write(family, |it| it.offsets.start.0);
    let family = text.gauge(
        "partition_high_watermark",
        "The end of what consumers may read.",
    );
    write(family, |it| it.offsets.end.0);
}

/// In order of name, without the topics that have just been created or deleted.
fn by_topic<'a>(
    image: &'a Image,
    replicas: &'a [ReplicaReport],
) -> Vec<(&'a str, &'a [ReplicaReport])> {
    let runs = replicas.chunk_by(|a, b| a.id.topic == b.id.topic);
    let named = runs.filter_map(|run| Some((&*image.topic_by_id(run[0].id.topic)?.name, run)));
    let mut topics = Vec::from_iter(named);
    topics.sort_unstable_by_key(|&(name, _)| name);
    topics
}
