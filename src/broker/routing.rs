//! Finds the shard that owns each partition of a request, so that a request costs one message to
//! each such shard and not one for each partition.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashSet;
use futures_util::StreamExt;

use super::shard::Shard;
use crate::metadata::{Image, Topic};
use crate::protocol::{ErrorCode, PartitionId, TopicId};
use crate::runtime::{self, ShardId};

/// How many partitions of one request a shard works on at a time, where that takes IO.
const CONCURRENT_PARTITIONS: usize = 256;

#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub id: PartitionId,
    pub shard: ShardId,
}

/// The topic that a request names by its id, or in older versions by its name.
pub fn find_topic<'a>(
    image: &'a Image,
    name: &str,
    id: Option<TopicId>,
) -> Result<&'a Arc<Topic>, ErrorCode> {
    match id {
        Some(id) => image.topic_by_id(id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID),
        None => image
            .topic(name)
            .ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
    }
}

impl Shard {
    /// Where this node keeps a partition.
    pub fn route(&self, image: &Image, topic: &Topic, index: i32) -> Result<Route, ErrorCode> {
        let state = topic
            .partition(index)
            .ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        let shard = image
            .shard_of(self.cluster.node_id(), state)
            .ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        Ok(Route {
            id: PartitionId {
                topic: topic.id,
                index,
            },
            shard: ShardId(shard),
        })
    }

    /// Puts a question to the owner of each named partition. The answers keep the order,
    /// and a partition named again is refused. So is one that has a code in place of its topic's name.
    pub async fn ask_partitions<'a, Q, A, F>(
        &self,
        questions: impl Iterator<Item = (Result<&'a str, ErrorCode>, i32, Q)>,
        answer: fn(Rc<Self>, PartitionId, Q) -> F,
    ) -> Vec<Result<A, ErrorCode>>
    where
        Q: Send + 'static,
        A: Send + 'static,
        F: Future<Output = Result<A, ErrorCode>> + 'static,
    {
        let image = self.cluster.image();
        let mut answers = Vec::new();
        let mut seen = HashSet::default();
        let mut by_shard = ByShard::default();
        for (name, index, question) in questions {
            let route = name
                .and_then(|name| find_topic(&image, name, None))
                .and_then(|topic| self.route(&image, topic, index));
            let route = route.and_then(|route| {
                seen.insert(route.id)
                    .then_some(route)
                    .ok_or(ErrorCode::INVALID_REQUEST)
            });
            if let Ok(route) = route {
                by_shard.push(route.shard, answers.len(), (route.id, question));
            }
            // An owner that has exited leaves this in place.
            answers.push(route.and(Err(ErrorCode::NOT_LEADER_OR_FOLLOWER)));
        }
        let asked = by_shard.into_iter().map(|share| {
            let items = share.items;
            let work = async move |owner: Rc<Self>| {
                let answers = futures_util::stream::iter(items).map(async |(id, question)| {
                    runtime::yield_if_needed().await;
                    answer(owner.clone(), id, question).await
                });
                let answers = answers.buffered(CONCURRENT_PARTITIONS);
                answers.collect::<Vec<_>>().await
            };
            (share.places, self.mailboxes.ask(share.shard, work))
        });
        for (places, reply) in asked.collect::<Vec<_>>() {
            for (place, answer) in places.into_iter().zip(reply.await.unwrap_or_default()) {
                answers[place] = answer;
            }
        }
        answers
    }
}

/// The items of a request that one shard owns, and where in the request each stands.
pub struct Share<T> {
    pub shard: ShardId,
    pub places: Vec<usize>,
    pub items: Vec<T>,
}

/// A request's items, sorted by owner.
pub struct ByShard<T>(Vec<Share<T>>);

impl<T> Default for ByShard<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> ByShard<T> {
    pub fn push(&mut self, shard: ShardId, place: usize, item: T) {
        let found = self
            .0
            .binary_search_by_key(&shard.0, |share| share.shard.0)
            .unwrap_or_else(|at| {
                let (places, items) = (Vec::new(), Vec::new());
                self.0.insert(
                    at,
                    Share {
                        shard,
                        places,
                        items,
                    },
                );
                at
            });
        self.0[found].places.push(place);
        self.0[found].items.push(item);
    }

    /// The shard that has every item.
    pub fn sole(&self) -> Option<ShardId> {
        match &self.0[..] {
            [only] => Some(only.shard),
            _ => None,
        }
    }

    pub fn shares(&self) -> &[Share<T>] {
        &self.0
    }

    /// How many shards have a share.
    pub fn len(&self) -> usize {
        self.0.len()
    }
}

impl<T> IntoIterator for ByShard<T> {
    type Item = Share<T>;
    type IntoIter = std::vec::IntoIter<Share<T>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
