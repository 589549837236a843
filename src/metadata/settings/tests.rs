use std::collections::BTreeSet;

use super::*;
use crate::metadata::{Image, Record};
use crate::protocol::{TimestampType, TopicId};

const TOPIC: TopicId = TopicId([7; 16]);

fn image(cluster: &[(&str, &str)], topic: &[(&str, &str)]) -> Image {
    let owned = |pairs: &[(&str, &str)]| pairs.iter().map(|&(n, v)| (n.into(), v.into())).collect();
    let records = [
        Record::ClusterSettings(owned(cluster)),
        Record::TopicCreated((TOPIC, "orders".into())),
        Record::TopicSettings((TOPIC, owned(topic))),
    ];
    Image::default().advanced(1, records).unwrap()
}

fn resolve(node: &[(&str, &str)], image: &Image) -> TopicSettings {
    let node = NodeSettings::parse(node.iter().copied()).unwrap();
    TopicSettings::resolve(&node, image, image.topic_by_id(TOPIC).unwrap())
}

fn refusal(level: Level, name: &str, value: &str) -> String {
    level.check(name, value).unwrap_err().to_string()
}

#[test]
fn names_are_unique_and_every_default_is_a_valid_value() {
    let (mut own_names, mut broker_names) = (BTreeSet::new(), BTreeSet::new());
    for setting in TABLE {
        assert!(own_names.insert(setting.name));
        assert!(setting.broker_names().next().is_none_or(|it| it.scale == 1));
        assert!(
            setting
                .broker_names()
                .all(|it| broker_names.insert(it.name))
        );
        if let Fallback::Fixed(default) = setting.default {
            assert_eq!(setting.kind.canonical(default).as_deref(), Some(default));
        }
    }
    assert_eq!(BrokerSettings::default().journal_bytes, 256 << 20);
    assert_eq!(TopicSettings::default().flush_ms, 1000);
}

#[test]
fn the_largest_value_of_every_number_fits_its_field() {
    let largest = TABLE.iter().filter_map(|setting| match setting.kind {
        Kind::Int(_, max) | Kind::Long(_, max) => Some((setting.broker_name(), max.to_string())),
        _ => None,
    });
    let node = NodeSettings::parse(largest).unwrap();
    let image = image(&[], &[]);
    let broker = BrokerSettings::resolve(&node, &image);
    assert_eq!(broker.default_replication_factor, i16::MAX);
    assert_eq!(broker.journal_bytes, 4 << 30);
    let topic = TopicSettings::resolve(&node, &image, image.topic("orders").unwrap());
    assert_eq!(topic.flush_ms, i64::MAX);
}

#[test]
fn a_topic_outranks_the_cluster_which_outranks_the_node() {
    let node = [("message.max.bytes", "1")];
    let cluster = [("message.max.bytes", "2")];
    let topic = [("max.message.bytes", "3")];
    assert_eq!(resolve(&[], &image(&[], &[])).max_message_bytes, 1_048_588);
    assert_eq!(resolve(&node, &image(&[], &[])).max_message_bytes, 1);
    assert_eq!(resolve(&node, &image(&cluster, &[])).max_message_bytes, 2);
    assert_eq!(
        resolve(&node, &image(&cluster, &topic)).max_message_bytes,
        3
    );
}

#[test]
fn hours_are_scaled_and_yield_to_milliseconds() {
    let (hours, millis) = (("log.roll.hours", "2"), ("log.roll.ms", "5"));
    assert_eq!(resolve(&[hours], &image(&[], &[])).segment_ms, 7_200_000);
    assert_eq!(resolve(&[millis, hours], &image(&[], &[])).segment_ms, 5);
}

#[test]
fn words_and_lists_become_typed_fields() {
    let topic = [
        ("cleanup.policy", "delete,compact"),
        ("message.timestamp.type", "LogAppendTime"),
    ];
    let settings = resolve(&[("log.write.caching", " TRUE ")], &image(&[], &topic));
    assert!(settings.compact && settings.write_caching);
    assert_eq!(settings.timestamp_type, TimestampType::LogAppendTime);
}

#[test]
fn a_wrong_name_is_refused_with_the_one_that_was_meant() {
    for (level, name, meant) in [
        (Level::Node, "num.partition", "num.partitions"),
        (Level::Node, "retention.ms", "log.retention.ms"),
        (Level::Cluster, "log.segment.byte", "log.segment.bytes"),
        (Level::Topic, "retenion.ms", "retention.ms"),
        (Level::Topic, "message.max.bytes", "max.message.bytes"),
    ] {
        let message = refusal(level, name, "1");
        assert!(message.ends_with(&format!(" {meant}")), "{message}");
    }
    assert!(refusal(Level::Cluster, "log.journal.bytes", "1").contains("--set"));
}

#[test]
fn a_wrong_value_is_refused_with_the_range() {
    assert_eq!(
        refusal(Level::Topic, "segment.bytes", "5"),
        "segment.bytes cannot be \"5\"; it takes 1048576 to 2147483647"
    );
    assert!(refusal(Level::Topic, "compression.type", "brotli").ends_with("lz4 or zstd"));
    assert!(refusal(Level::Topic, "remote.storage.enable", "true").ends_with("no tiered storage"));
    assert!(refusal(Level::Topic, "min.cleanable.dirty.ratio", "NaN").ends_with("0.0 to 1.0"));
    assert!(refusal(Level::Topic, "cleanup.policy", "").ends_with("compact and/or delete"));
}

#[test]
fn sizes_durations_and_rates_take_units() {
    for (name, value, plain) in [
        ("log.retention.ms", "7d", "604800000"),
        ("log.retention.ms", " 1.1 S ", "1100"),
        ("log.retention.hours", "2 weeks", "336"),
        ("offsets.retention.minutes", "1.5h", "90"),
        ("leader.imbalance.check.interval.seconds", "5min", "300"),
        ("log.segment.bytes", "1.5GiB", "1610612736"),
        ("message.max.bytes", "8.2mb", "8200000"),
        ("replica.move.bytes.per.second", "50MB/s", "50000000"),
        ("leader.replication.throttled.rate", "1M", "1048576"),
        ("log.cleanup.policy", "Compact, DELETE", "compact,delete"),
    ] {
        assert_eq!(Level::Node.check(name, value).unwrap(), plain, "{value}");
    }
    assert_eq!(Level::Topic.check("retention.ms", "1h").unwrap(), "3600000");
}

#[test]
fn a_unit_that_does_not_fit_is_refused() {
    let endless = format!("0.{}1s", "0".repeat(100));
    for (name, value) in [
        ("log.retention.hours", "90min"),
        ("log.retention.ms", "6M"),
        ("log.retention.ms", "6m"),
        ("log.retention.ms", "1GiB"),
        ("log.retention.ms", "-1d"),
        ("log.retention.ms", "1.000"),
        ("log.retention.ms", "99999999999999999999d"),
        ("log.retention.ms", &endless),
        ("log.retention.bytes", "1.000"),
        ("log.retention.bytes", "7d"),
        ("log.segment.bytes", "2GiB"),
    ] {
        assert!(refusal(Level::Node, name, value).contains("with a unit"));
    }
    assert!(Level::Node.check("num.partitions", "1k").is_err());
}

#[test]
fn a_refusal_is_short_and_has_no_control_characters() {
    let text = "\u{1b}[2J\né".repeat(5000);
    for message in [
        refusal(Level::Topic, &text, "1"),
        refusal(Level::Topic, "flush.ms", &text),
    ] {
        assert!(message.len() < 2000 && !message.contains(char::is_control));
    }
}

#[test]
fn setting_something_that_is_not_needed_is_remarked_on() {
    let node = NodeSettings::parse([("log.preallocate", "true"), ("num.partitions", "2")]);
    let remarks: Vec<_> = node.unwrap().remarks().collect();
    assert_eq!(remarks.len(), 1);
    assert!(remarks[0].starts_with("log.preallocate is set but not needed here"));
}

#[test]
fn the_older_bound_on_timestamps_stands_in_for_one_that_has_no_limit() {
    let topic = [
        ("message.timestamp.difference.max.ms", "5"),
        ("message.timestamp.after.max.ms", "7"),
    ];
    let settings = resolve(&[], &image(&[], &topic));
    assert_eq!(settings.timestamp_before_max_ms, 5);
    assert_eq!(settings.timestamp_after_max_ms, 7);
}

#[test]
fn the_reference_page_matches_the_table() {
    const MARKER: &str = "<!-- Generated from src/metadata/settings/table.rs. -->\n\n";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/configuration.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (prose, listed) = page.split_once(MARKER).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, format!("{prose}{MARKER}{}", reference())).unwrap();
    } else {
        let remedy = "run UPDATE_DOCS=1 cargo test --lib settings";
        assert!(listed == reference(), "{path} is out of date: {remedy}");
    }
}
