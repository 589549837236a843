//! Measures how far the groups that this node coordinates are behind.
//!
//! Their offsets are read first and the leaders asked afterwards, so a lag errs on the high side
//! by what was produced in between. A leader that does not answer leaves a lag unknown, never zero.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;
use futures_util::future::join_all;

use crate::broker::Handle;
use crate::broker::replica::Replica;
use crate::broker::routing::ByShard;
use crate::broker::shard::Shard;
use crate::group::OffsetPage;
use crate::metadata::Image;
use crate::peer::calls::{Answer, Call};
use crate::protocol::{LeaderEpoch, NodeId, Offset, PartitionId, Str};
use crate::runtime::{self, ShardId};

/// How many offsets are copied, or asked of a leader, without a pause.
const PAGE_OFFSETS: usize = 256;

pub struct GroupLag {
    pub id: Str,
    pub members: usize,
    /// In order of name.
    pub topics: Vec<TopicLag>,
}

pub struct TopicLag {
    pub name: Str,
    /// Those that the group has committed an offset for, in order.
    pub partitions: Vec<PartitionLag>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartitionLag {
    pub index: i32,
    /// How many offsets lie between the committed one and the high watermark, if that is known.
    pub lag: Option<u64>,
}

struct Progress {
    group: Str,
    members: usize,
    pages: Vec<OffsetPage>,
}

type HighWatermarks = HashMap<PartitionId, Offset>;

impl Handle {
    /// In order of id.
    pub async fn group_lags(&self, image: &Image) -> Option<Vec<GroupLag>> {
        let found = self.ask_all_gently(copy_progress).await?;
        let mut groups: Vec<_> = found.into_iter().flatten().collect();
        groups.sort_unstable_by(|a, b| a.group.cmp(&b.group));
        // A coordinator may have moved to another shard between the two being asked.
        groups.dedup_by(|a, b| a.group == b.group);
        let asked = by_leader(image, &groups).into_iter();
        let answers = join_all(asked.map(|(leader, ids)| self.ask_leader(leader, ids))).await;
        let ends = HighWatermarks::from_iter(answers.concat());
        Some((groups.into_iter().map(|it| it.measure(image, &ends))).collect())
    }

    async fn ask_leader(
        &self,
        leader: NodeId,
        ids: Vec<PartitionId>,
    ) -> Vec<(PartitionId, Offset)> {
        // Shard 0 has the controller to run.
        let caller = self.mailboxes.shards().last().unwrap_or(ShardId(0));
        let mut ends = Vec::with_capacity(ids.len());
        for page in ids.chunks(PAGE_OFFSETS) {
            let call = Call::HighWatermarks(page.to_vec());
            let ask = async move |shard: Rc<Shard>| shard.call(leader, call).await;
            let Some(Some(Answer::HighWatermarks(found))) = self.ask_gently(caller, ask).await
            else {
                break;
            };
            ends.extend((page.iter().zip(found)).filter_map(|(&id, end)| Some((id, end?))));
        }
        ends
    }
}

async fn copy_progress(shard: Rc<Shard>) -> Vec<Progress> {
    let mut found = Vec::new();
    for seat in shard.coordinators.group_seats() {
        let listed = seat.inspect(|groups| {
            let memberships = groups.memberships();
            Vec::from_iter(memberships.map(|(id, members)| (id.clone(), members)))
        });
        let earlier = found.len();
        for (group, members) in listed.unwrap_or_default() {
            let mut pages = Vec::new();
            loop {
                runtime::yield_if_needed().await;
                match seat.inspect(|it| it.offsets_after(&group, pages.last(), PAGE_OFFSETS)) {
                    Some(Some(page)) => pages.push(page),
                    _ => break,
                }
            }
            found.push(Progress {
                group,
                members,
                pages,
            });
        }
        // If it was deposed meanwhile, some of these are cut short.
        if seat.inspect(|_| ()).is_none() {
            found.truncate(earlier);
        }
    }
    found
}

fn by_leader(image: &Image, groups: &[Progress]) -> BTreeMap<NodeId, Vec<PartitionId>> {
    let mut wanted = BTreeMap::<_, Vec<_>>::new();
    for page in groups.iter().flat_map(|group| &group.pages) {
        let Some(topic) = image.topic(&page.topic) else {
            continue;
        };
        for &(index, _) in &page.offsets {
            if let Some(leader) = topic.partition(index).and_then(|state| state.leader) {
                let topic = topic.id;
                (wanted.entry(leader).or_default()).push(PartitionId { topic, index });
            }
        }
    }
    for ids in wanted.values_mut() {
        ids.sort();
        ids.dedup();
    }
    wanted
}

impl Progress {
    fn measure(self, image: &Image, ends: &HighWatermarks) -> GroupLag {
        let measure_topic = |pages: &[OffsetPage]| {
            let name = pages[0].topic.clone();
            let topic = image.topic(&name)?.id;
            let offsets = pages.iter().flat_map(|page| &page.offsets);
            // A client commits -1 to say that it has no position.
            let positions = offsets.filter(|(_, committed)| *committed >= Offset::ZERO);
            let partitions = Vec::from_iter(positions.map(|&(index, committed)| {
                let end = ends.get(&PartitionId { topic, index });
                let lag = end.map(|end| end.0.saturating_sub(committed.0).max(0) as u64);
                PartitionLag { index, lag }
            }));
            (!partitions.is_empty()).then_some(TopicLag { name, partitions })
        };
        let by_topic = self.pages.chunk_by(|a, b| a.topic == b.topic);
        GroupLag {
            topics: by_topic.filter_map(measure_topic).collect(),
            id: self.group,
            members: self.members,
        }
    }
}

/// The high watermark of each of these partitions that this node leads, and is sure of.
pub async fn high_watermarks_here(shard: &Rc<Shard>, ids: &[PartitionId]) -> Vec<Option<Offset>> {
    let image = shard.cluster.image();
    let mut by_shard = ByShard::default();
    for (place, id) in ids.iter().enumerate().take(PAGE_OFFSETS) {
        let topic = image.topic_by_id(id.topic);
        if let Some(Ok(route)) = topic.map(|topic| shard.route(&image, topic, id.index)) {
            by_shard.push(route.shard, place, route.id);
        }
    }
    let asked = by_shard.into_iter().map(|share| {
        let read = async move |owner: Rc<Shard>| {
            let end = |it: &mut Replica| Ok(it.leader(LeaderEpoch::NONE)?.certain_high_watermark());
            let ends = (share.items.into_iter()).map(|id| owner.replicas.with(id, end).ok()?);
            Vec::from_iter(ends)
        };
        (share.places, shard.mailboxes.ask(share.shard, read))
    });
    let mut ends = vec![None; ids.len()];
    for (places, answer) in asked.collect::<Vec<_>>() {
        for (place, end) in places.into_iter().zip(answer.await.unwrap_or_default()) {
            ends[place] = end;
        }
    }
    ends
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metadata::Record;
    use crate::protocol::TopicId;

    #[test]
    fn a_lag_is_never_negative_and_never_guessed() {
        let topic = TopicId([1; 16]);
        let mut image = Image::default();
        (image.apply(Record::TopicCreated((topic, "orders".into())))).unwrap();
        let page = |topic: &'static str, offsets: &[(i32, i64)]| OffsetPage {
            topic: topic.into(),
            offsets: offsets.iter().map(|&(at, it)| (at, Offset(it))).collect(),
        };
        let progress = Progress {
            group: "billing".into(),
            members: 0,
            pages: vec![
                page("deleted", &[(0, 1)]),
                page("orders", &[(0, 4), (1, i64::MAX)]),
                page("orders", &[(2, -1), (3, 4)]),
            ],
        };
        let ends = (0..3).map(|index| (PartitionId { topic, index }, Offset(10)));
        let [orders] = &progress.measure(&image, &ends.collect()).topics[..] else {
            panic!("only one topic exists");
        };
        let lags = orders.partitions.iter().map(|it| (it.index, it.lag));
        assert!(lags.eq([(0, Some(6)), (1, Some(0)), (3, None)]));
    }
}
