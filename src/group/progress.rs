//! How far each group has read, a page at a time, for whoever measures its lag.

use super::Coordinator;
use super::one_group::Members;
use crate::protocol::{Offset, Str};

/// Some of a group's committed offsets in one topic, in order of partition. It is never empty.
#[derive(Debug, PartialEq, Eq)]
pub struct OffsetPage {
    pub topic: Str,
    pub offsets: Vec<(i32, Offset)>,
}

impl<T> Coordinator<T> {
    /// Each group with its number of members, in no order.
    pub fn memberships(&self) -> impl Iterator<Item = (&Str, usize)> {
        self.groups.iter().map(|(id, group)| match &group.members {
            Members::Classic(classic) => (id, classic.roster().len()),
            Members::Consumer(consumer) => (id, consumer.member_count()),
        })
    }

    /// Up to `count` of the offsets that follow `last`, without those of open transactions.
    pub fn offsets_after(
        &self,
        group: &str,
        last: Option<&OffsetPage>,
        count: usize,
    ) -> Option<OffsetPage> {
        self.groups.get(group)?.offsets.page_after(last, count)
    }
}
