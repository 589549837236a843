use std::time::Duration;

use super::*;
use crate::broker::metrics::{GroupLag, PartitionLag, TopicLag};
use crate::runtime::Histogram;

fn written(text: Text) -> String {
    String::from_utf8(text.finish().into()).unwrap()
}

fn samples(text: Text) -> Vec<String> {
    let text = written(text);
    let samples = text.lines().filter_map(|it| it.strip_prefix("ringwake_"));
    samples.map(String::from).collect()
}

fn group(id: &'static str, lags: &[Option<u64>]) -> GroupLag {
    let partitions = (0..)
        .zip(lags)
        .map(|(index, &lag)| PartitionLag { index, lag });
    GroupLag {
        id: id.into(),
        members: 1,
        topics: vec![TopicLag {
            name: "t".into(),
            partitions: partitions.collect(),
        }],
    }
}

#[test]
fn no_label_can_end_its_value_or_its_line() {
    let mut text = Text::default();
    text.gauge("x", "Help.")
        .by("group", [("a\"} 1\nup{b=\"é\\", 2)]);
    let expected = [
        "# HELP ringwake_x Help.",
        "# TYPE ringwake_x gauge",
        r#"ringwake_x{group="a\"} 1\nup{b=\"é\\"} 2"#,
    ];
    assert!(written(text).lines().eq(expected));
}

#[test]
fn a_text_takes_the_memory_of_the_last_once_that_has_been_sent() {
    let write = |mut text: Text, value: u32| {
        text.gauge("x", "Help.").is(value);
        text.finish()
    };
    let being_sent = write(Text::default(), 1);
    let second = write(Text::in_place_of(being_sent.clone()), 222);
    assert!(being_sent.ends_with(b"ringwake_x 1\n"));

    let memory = second.as_ptr();
    let third = write(Text::in_place_of(second), 3);
    assert_eq!(third.as_ptr(), memory);
    assert_eq!(third, write(Text::default(), 3));
}

#[test]
fn a_histograms_buckets_are_cumulative_and_end_in_its_count() {
    let mut times = Histogram::default();
    for micros in [20, 30, 60_000_000] {
        times.record(Duration::from_micros(micros));
    }
    let mut text = Text::default();
    text.histogram("x", "Help.")
        .times(&[("api", &"Fetch")], &times);
    let samples = samples(text);
    let first = [
        r#"x_bucket{api="Fetch",le="0.00002"} 1"#,
        r#"x_bucket{api="Fetch",le="0.00005"} 2"#,
    ];
    let last = [
        r#"x_bucket{api="Fetch",le="30"} 2"#,
        r#"x_bucket{api="Fetch",le="+Inf"} 3"#,
        r#"x_sum{api="Fetch"} 60.00005"#,
        r#"x_count{api="Fetch"} 3"#,
    ];
    assert_eq!(samples[..2], first);
    assert_eq!(samples[samples.len() - 4..], last);
}

#[test]
fn past_the_limit_the_longest_lags_are_listed_and_totals_stay_whole() {
    let lags = [
        group("a", &[Some(1)]),
        group("b", &[Some(2), Some(9), None, Some(3)]),
        group("c", &[None]),
        group("d", &[Some(5)]),
    ];
    let (mut text, mut listing) = (Text::default(), Listing::new(2));
    groups::write_groups(&mut text, &mut listing, &lags);
    groups::write_partitions(&mut text, &mut listing, &lags);
    listing.write_omissions(&mut text);
    let expected = [
        r#"group_members{group="b"} 1"#,
        r#"group_members{group="d"} 1"#,
        r#"group_unmeasured_partitions{group="b"} 1"#,
        r#"group_unmeasured_partitions{group="d"} 0"#,
        r#"group_lag{group="b",topic="t"} 14"#,
        r#"group_lag{group="d",topic="t"} 5"#,
        r#"group_partition_lag{group="b",topic="t",partition="1"} 9"#,
        r#"group_partition_lag{group="d",topic="t",partition="0"} 5"#,
        r#"metrics_omitted{kind="groups"} 2"#,
        r#"metrics_omitted{kind="group_topics"} 1"#,
        r#"metrics_omitted{kind="group_partitions"} 3"#,
    ];
    assert_eq!(samples(text), expected);
}
