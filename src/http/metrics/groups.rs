//! The series of the groups that this node coordinates.

use super::listing::Listing;
use super::text::Text;
use crate::broker::metrics::{GroupLag, PartitionLag, TopicLag};

pub fn write_groups(text: &mut Text, listing: &mut Listing, groups: &[GroupLag]) {
    let listed = listing.select("groups", groups, |group| {
        total(partitions(group)).unwrap_or(0)
    });
    let unmeasured = |group| partitions(group).filter(|it| it.lag.is_none()).count();
    text.gauge("group_members", "A group's members.")
        .by("group", listed.iter().map(|it| (&*it.id, it.members)));
    text.gauge(
        "group_unmeasured_partitions",
        "Its partitions whose leaders gave no end.",
    )
    .by("group", listed.iter().map(|&it| (&*it.id, unmeasured(it))));

    let lags = topics(groups)
        .filter_map(|(group, topic)| Some((group, &*topic.name, total(&topic.partitions)?)));
    let help = "Offsets that a group has yet to commit, in the measured partitions of a topic.";
    let mut family = text.gauge("group_lag", help);
    for (group, topic, lag) in listing.select("group_topics", lags, |&(.., lag)| lag) {
        family.sample(&[("group", &group), ("topic", &topic)], lag);
    }
}

pub fn write_partitions(text: &mut Text, listing: &mut Listing, groups: &[GroupLag]) {
    let lags = topics(groups).flat_map(|(group, topic)| {
        let partitions = topic.partitions.iter();
        partitions.filter_map(move |it| Some((group, &*topic.name, it.index, it.lag?)))
    });
    let help = "Offsets that a group has yet to commit in one partition.";
    let mut family = text.gauge("group_partition_lag", help);
    for (group, topic, index, lag) in listing.select("group_partitions", lags, |&(.., lag)| lag) {
        family.sample(
            &[("group", &group), ("topic", &topic), ("partition", &index)],
            lag,
        );
    }
}

fn topics(groups: &[GroupLag]) -> impl Iterator<Item = (&str, &TopicLag)> {
    (groups.iter()).flat_map(|group| group.topics.iter().map(|topic| (&*group.id, topic)))
}

fn partitions(group: &GroupLag) -> impl Iterator<Item = &PartitionLag> {
    group.topics.iter().flat_map(|topic| &topic.partitions)
}

/// `None` if none of them is known.
fn total<'a>(partitions: impl IntoIterator<Item = &'a PartitionLag>) -> Option<u64> {
    let lags = partitions.into_iter().filter_map(|partition| partition.lag);
    lags.reduce(u64::saturating_add)
}
