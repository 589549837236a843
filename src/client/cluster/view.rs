//! What the client believes about the cluster, and how news changes that. Pure.
//!
//! Any broker may be behind the others, so nothing here goes backwards: not a leader epoch, not a
//! partition count, and not a topic's id.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::client::connection::Address;
use crate::client::{Error, ErrorKind, Result};
use crate::protocol::messages::metadata::{MetadataResponse, MetadataResponseTopic};
use crate::protocol::{LeaderEpoch, NodeId, TopicId};

const MAX_REFUSED_TOPICS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leader {
    pub node: Option<NodeId>,
    pub epoch: LeaderEpoch,
}

impl Leader {
    pub const UNKNOWN: Self = Self {
        node: None,
        epoch: LeaderEpoch::NONE,
    };

    pub fn new(node: NodeId, epoch: LeaderEpoch) -> Self {
        let node = (node.0 >= 0).then_some(node);
        Self { node, epoch }
    }
}

/// Where a topic's partitions are. It has at least one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    /// `TopicId::NONE` from brokers older than topic ids.
    pub id: TopicId,
    pub leaders: Vec<Leader>,
}

impl Route {
    pub fn leader(&self, partition: i32) -> Option<Leader> {
        self.leaders.get(usize::try_from(partition).ok()?).copied()
    }
}

#[derive(Debug, Default)]
struct Topic {
    /// Kept while `error` is set, to judge later news by.
    route: Option<Arc<Route>>,
    error: Option<Error>,
    previous_id: Option<TopicId>,
}

#[derive(Debug, Default)]
pub struct View {
    pub brokers: BTreeMap<NodeId, Address>,
    pub controller: Option<NodeId>,
    topics: HashMap<Box<str>, Topic>,
}

impl View {
    pub fn route(&self, name: &str) -> Result<Arc<Route>> {
        match self.topics.get(name) {
            Some(Topic {
                error: Some(error), ..
            }) => Err(error.clone()),
            Some(Topic {
                route: Some(route), ..
            }) => Ok(route.clone()),
            _ => Err(Error::unknown_topic(name)),
        }
    }

    pub fn address(&self, node: NodeId) -> Result<Address> {
        self.brokers.get(&node).cloned().ok_or_else(|| {
            let message = format!("the cluster lists no live broker {node}");
            Error::new(ErrorKind::Connection, message)
        })
    }

    pub fn merge(&mut self, response: &MetadataResponse) {
        // A broker that is starting may list none, which would leave nobody to ask.
        if !response.brokers.is_empty() {
            self.brokers.clear();
        }
        for broker in &response.brokers {
            self.learn_broker(broker.node_id, &broker.host, broker.port);
        }
        self.controller = Some(response.controller_id).filter(|node| node.0 >= 0);
        if response.topics.iter().any(|it| it.error_code.is_error()) {
            self.limit_refusals();
        }
        for topic in &response.topics {
            if let Some(name) = topic.name.as_deref() {
                self.topics
                    .entry(name.into())
                    .or_default()
                    .merge(name, topic);
            }
        }
    }

    /// There is no end to the names that do not exist, and an application may pass on its users'.
    fn limit_refusals(&mut self) {
        let refused = self.topics.values().filter(|topic| topic.route.is_none());
        if refused.count() > MAX_REFUSED_TOPICS {
            self.topics.retain(|_, topic| topic.route.is_some());
        }
    }

    /// Takes the new leaders that a broker named in its refusals (KIP-951). True if any was news.
    pub fn learn_hints<'a>(
        &mut self,
        leaders: impl IntoIterator<Item = (&'a str, i32, Leader)>,
        endpoints: impl IntoIterator<Item = (NodeId, &'a str, i32)>,
    ) -> bool {
        let mut is_news = false;
        for (topic, partition, leader) in leaders {
            is_news |= self.learn_leader(topic, partition, leader);
        }
        for (node, host, port) in endpoints.into_iter().filter(|_| is_news) {
            self.learn_broker(node, host, port);
        }
        is_news
    }

    fn learn_broker(&mut self, node: NodeId, host: &str, port: i32) {
        if let Ok(port) = port.try_into() {
            let host = host.into();
            self.brokers.insert(node, Address { host, port });
        }
    }

    fn learn_leader(&mut self, topic: &str, partition: i32, leader: Leader) -> bool {
        let route = self
            .topics
            .get_mut(topic)
            .and_then(|topic| topic.route.as_mut());
        let Some(route) = route else { return false };
        let is_news = leader.node.is_some()
            && (route.leader(partition)).is_some_and(|known| leader.epoch > known.epoch);
        if is_news {
            Arc::make_mut(route).leaders[partition as usize] = leader;
        }
        is_news
    }

    /// For a topic that this client has deleted. True if it was known.
    pub fn forget(&mut self, name: &str) -> bool {
        let topic = self.topics.get_mut(name);
        topic
            .map(|topic| topic.error = Some(Error::unknown_topic(name)))
            .is_some()
    }
}

impl Topic {
    fn merge(&mut self, name: &str, news: &MetadataResponseTopic) {
        if news.error_code.is_error() {
            self.error = Some(Error::from_code(news.error_code, None).in_topic(name));
            return;
        }
        if news.partitions.is_empty() {
            self.error = Some(Error::no_leader().in_topic(name));
            return;
        }
        if self.previous_id == Some(news.topic_id) {
            return;
        }
        let mut leaders = vec![Leader::UNKNOWN; news.partitions.len()];
        for partition in &news.partitions {
            if let Some(leader) = leaders.get_mut(partition.partition_index as usize) {
                *leader = Leader::new(partition.leader_id, partition.leader_epoch);
            }
        }
        // Without ids, a lower epoch may as well be a new topic of the same name.
        match self
            .route
            .as_ref()
            .filter(|known| known.id != TopicId::NONE)
        {
            Some(known) if known.id == news.topic_id => keep_newer(&mut leaders, &known.leaders),
            Some(known) if news.topic_id != TopicId::NONE => self.previous_id = Some(known.id),
            _ => {}
        }
        let id = news.topic_id;
        self.route = Some(Arc::new(Route { id, leaders }));
        self.error = None;
    }
}

fn keep_newer(leaders: &mut Vec<Leader>, known: &[Leader]) {
    for (index, known) in known.iter().enumerate() {
        match leaders.get_mut(index) {
            Some(leader) if leader.epoch == LeaderEpoch::NONE => {}
            Some(leader) if leader.epoch < known.epoch => *leader = *known,
            Some(_) => {}
            None => leaders.push(*known),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::messages::metadata::MetadataResponsePartition;
    use crate::protocol::{ErrorCode, Str};

    fn leader(node: i32, epoch: i32) -> Leader {
        Leader::new(NodeId(node), LeaderEpoch(epoch))
    }

    fn hear(view: &mut View, id: u8, leaders: &[(i32, i32)]) -> Vec<Leader> {
        let partitions = leaders
            .iter()
            .zip(0..)
            .map(
                |(&(node, epoch), partition_index)| MetadataResponsePartition {
                    partition_index,
                    leader_id: NodeId(node),
                    leader_epoch: LeaderEpoch(epoch),
                    ..Default::default()
                },
            );
        view.merge(&MetadataResponse {
            topics: vec![MetadataResponseTopic {
                name: Some("orders".into()),
                topic_id: TopicId([id; 16]),
                partitions: partitions.collect(),
                ..Default::default()
            }],
            ..Default::default()
        });
        view.route("orders").unwrap().leaders.clone()
    }

    #[test]
    fn a_broker_that_is_behind_takes_back_neither_a_leader_nor_a_partition() {
        let mut view = View::default();
        hear(&mut view, 1, &[(2, 5), (3, 0)]);
        assert_eq!(hear(&mut view, 1, &[(1, 4)]), [leader(2, 5), leader(3, 0)]);
    }

    #[test]
    fn a_recreated_topic_starts_afresh_and_the_old_one_does_not_return() {
        let mut view = View::default();
        hear(&mut view, 1, &[(2, 5), (3, 0)]);
        assert_eq!(hear(&mut view, 2, &[(1, 0)]), [leader(1, 0)]);
        assert_eq!(hear(&mut view, 1, &[(2, 5), (3, 0)]), [leader(1, 0)]);
    }

    #[test]
    fn names_that_do_not_exist_are_forgotten_when_there_are_too_many() {
        let mut view = View::default();
        hear(&mut view, 1, &[(2, 5)]);
        for round in 0..3 {
            let absent = |number| MetadataResponseTopic {
                name: Some(Str::copy_from(&format!("{round}-{number}"))),
                error_code: ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
                ..Default::default()
            };
            view.merge(&MetadataResponse {
                topics: (0..=MAX_REFUSED_TOPICS).map(absent).collect(),
                ..Default::default()
            });
        }
        assert_eq!(view.topics.len(), MAX_REFUSED_TOPICS + 2);
        assert!(view.route("orders").is_ok());
    }

    #[test]
    fn a_hint_counts_only_if_its_epoch_is_newer() {
        let mut view = View::default();
        hear(&mut view, 1, &[(2, 5)]);
        assert!(!view.learn_leader("orders", 0, leader(1, 5)));
        assert!(!view.learn_leader("orders", 1, leader(1, 6)));
        assert!(view.learn_leader("orders", 0, leader(3, 6)));
        assert_eq!(hear(&mut view, 1, &[(2, 5)]), [leader(3, 6)]);
    }
}
