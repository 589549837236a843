//! Creating, growing and deleting topics, with Kafka's checks and error codes.

use super::Draft;
use super::configure::with_pinned_settings;
use super::moves::check_nodes;
use crate::controller::{
    Layout, NewTopic, Outcome, Reason, Refusal, TopicSelector, Verdict, placement,
};
use crate::metadata::settings::{ElectionSettings, Level};
use crate::metadata::{Overrides, Record, Topic, is_internal_topic, quoted};
use crate::protocol::{NodeId, TopicId};

pub const MAX_TOPICS: usize = 100_000;
/// Over all topics.
pub const MAX_PARTITIONS: usize = 200_000;
const MAX_NAME_BYTES: usize = 249;

pub fn check_topic_name(name: &str) -> Result<(), Refusal> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let rule = if name.is_empty() || name.len() > MAX_NAME_BYTES {
        "a name has 1 to 249 characters"
    } else if !name.bytes().all(is_legal) {
        "a name has only ASCII letters, digits, '.', '_' and '-'"
    } else if name == "." || name == ".." {
        "a name cannot be '.' or '..'"
    } else {
        return Ok(());
    };
    Err(Reason::InvalidTopic.because(format!("cannot name a topic {}: {rule}", quoted(name))))
}

fn check_not_internal(name: &str) -> Result<(), Refusal> {
    if is_internal_topic(name) {
        let message = format!("the name {name} is reserved for the broker's own use");
        return Err(Reason::InvalidRequest.because(message));
    }
    Ok(())
}

impl Draft<'_> {
    pub(super) fn create_topic(&mut self, topic: &NewTopic) -> Verdict {
        // A colliding name would block the internal topic just as well.
        check_not_internal(&topic.name.replace('.', "_"))?;
        self.create_any_topic(topic)
    }

    pub(super) fn create_any_topic(&mut self, topic: &NewTopic) -> Verdict {
        self.check_new_name(&topic.name)?;
        let overrides = self.edited(Level::Topic, Overrides::new(), &topic.settings)?;
        let overrides = with_pinned_settings(&topic.name, overrides)?;
        if self.image.topic_count() >= MAX_TOPICS {
            let message = format!("a cluster has at most {MAX_TOPICS} topics");
            return Err(Reason::OverLimit.because(message));
        }
        let assignments = match &topic.layout {
            &Layout::Even {
                partitions,
                replicas,
            } => self.place_evenly(partitions, self.fitted(&topic.name, replicas))?,
            Layout::Assigned(indexed) => self.place_as_assigned(indexed)?,
        };

        let id = self.new_topic_id();
        self.write(Record::TopicCreated((id, topic.name.clone())));
        if !overrides.is_empty() {
            self.write(Record::TopicSettings((id, overrides.into_iter().collect())));
        }
        let is_pinned = matches!(topic.layout, Layout::Assigned(_));
        self.add_partitions(id, &assignments, is_pinned);
        Ok(Outcome::TopicCreated {
            id,
            partitions: assignments.len() as i32,
            replicas: assignments[0].len() as i16,
        })
    }

    pub(super) fn grow_topic(
        &mut self,
        name: &str,
        total: i32,
        assignments: Option<&[Vec<NodeId>]>,
    ) -> Verdict {
        let topic = self.topic(name)?;
        check_not_internal(name)?;
        let current = topic.partition_count();
        if total <= current {
            return Err(Reason::InvalidPartitions.because(format!(
                "{name} has {current} partitions; the new count must be higher, not {total}"
            )));
        }
        let (added, replicas) = ((total - current) as usize, topic.replication_factor());
        self.check_room(topic.partitions.len(), added)?;
        let is_pinned = assignments.is_some();
        let assignments = match assignments {
            None => self.spread(Some(topic), added, replicas)?,
            Some(given) if given.len() != added => {
                return Err(Reason::InvalidAssignment.because(format!(
                    "{added} new partitions need as many assignments, not {}",
                    given.len()
                )));
            }
            Some(given) => {
                for nodes in given {
                    self.check_assignment(nodes, replicas)?;
                }
                given.to_vec()
            }
        };
        self.add_partitions(topic.id, &assignments, is_pinned);
        Ok(Outcome::Done)
    }

    pub(super) fn delete_topic(&mut self, selector: &TopicSelector) -> Verdict {
        let topic = match selector {
            TopicSelector::Name(name) => self.topic(name)?,
            TopicSelector::Id(id) => self.image.topic_by_id(*id).ok_or_else(|| {
                Reason::UnknownTopicId.because(format!("no topic has the id {id}"))
            })?,
        };
        check_not_internal(&topic.name)?;
        let (id, name) = (topic.id, topic.name.to_string());
        self.write(Record::TopicRemoved(id));
        Ok(Outcome::TopicDeleted { id, name })
    }

    fn check_new_name(&self, name: &str) -> Result<(), Refusal> {
        check_topic_name(name)?;
        match self.image.colliding_topic(name) {
            None => Ok(()),
            Some(other) if other == name => {
                Err(Reason::TopicExists.because(format!("Topic '{name}' already exists.")))
            }
            Some(other) => Err(Reason::InvalidTopic.because(format!(
                "{name} collides with the topic {other}: metric names do not tell '.' from '_'"
            ))),
        }
    }

    fn check_room(&self, existing: usize, added: usize) -> Result<(), Refusal> {
        if existing + added > Topic::MAX_PARTITIONS {
            let message = format!("a topic has at most {} partitions", Topic::MAX_PARTITIONS);
            return Err(Reason::InvalidPartitions.because(message));
        }
        let in_cluster = self.image.partition_count();
        if in_cluster + added > MAX_PARTITIONS {
            return Err(Reason::OverLimit.because(format!(
                "a cluster has at most {MAX_PARTITIONS} partitions, and this one has {in_cluster}"
            )));
        }
        Ok(())
    }

    /// An internal topic starts as it would have shrunk, had it been there before nodes began to
    /// leave. It still waits for nodes that have yet to arrive.
    fn fitted(&self, name: &str, replicas: i16) -> i16 {
        match is_internal_topic(name) && replicas <= self.image.nodes().len() as i16 {
            true => replicas.min(self.image.staying_nodes().count() as i16),
            false => replicas,
        }
    }

    fn place_evenly(&self, partitions: i32, replicas: i16) -> Result<Vec<Vec<NodeId>>, Refusal> {
        if replicas < 1 {
            let message = format!("the replication factor must be at least 1, not {replicas}");
            return Err(Reason::InvalidReplicationFactor.because(message));
        }
        if partitions < 1 {
            let message = format!("a topic needs at least 1 partition, not {partitions}");
            return Err(Reason::InvalidPartitions.because(message));
        }
        self.check_room(0, partitions as usize)?;
        self.spread(None, partitions as usize, replicas as usize)
    }

    fn spread(
        &self,
        topic: Option<&Topic>,
        count: usize,
        replicas: usize,
    ) -> Result<Vec<Vec<NodeId>>, Refusal> {
        placement::spread(&self.image, topic, count, replicas).ok_or_else(|| {
            let message = match self.image.staying_nodes().count() {
                nodes if nodes < replicas.min(self.image.nodes().len()) => format!(
                    "a replication factor of {replicas} needs as many nodes, \
                     and the cluster is shrinking to {nodes}"
                ),
                nodes if nodes < replicas => format!(
                    "a replication factor of {replicas} needs as many nodes, \
                     and the cluster has {nodes}"
                ),
                _ => "no node is active".to_owned(),
            };
            Reason::InvalidReplicationFactor.because(message)
        })
    }

    fn place_as_assigned(
        &self,
        indexed: &[(i32, Vec<NodeId>)],
    ) -> Result<Vec<Vec<NodeId>>, Refusal> {
        self.check_room(0, indexed.len())?;
        let mut sorted: Vec<_> = indexed.iter().collect();
        sorted.sort_by_key(|(index, _)| *index);
        let is_consecutive = sorted.iter().zip(0..).all(|((index, _), at)| *index == at);
        if sorted.is_empty() || !is_consecutive {
            let message = "assign each partition once, numbered from 0 without gaps";
            return Err(Reason::InvalidAssignment.because(message));
        }
        for (_, nodes) in &sorted {
            self.check_assignment(nodes, sorted[0].1.len())?;
        }
        Ok(sorted.into_iter().map(|(_, nodes)| nodes.clone()).collect())
    }

    fn check_assignment(&self, nodes: &[NodeId], replicas: usize) -> Result<(), Refusal> {
        let invalid = |message: String| Err(Reason::InvalidAssignment.because(message));
        if nodes.len() != replicas {
            let found = nodes.len();
            return invalid(format!(
                "one partition has {found} replicas, another {replicas}"
            ));
        }
        check_nodes(&self.image, nodes, |_| false)?;
        if !(nodes.iter()).any(|&node| self.image.is_active(node)) {
            return invalid("each partition needs a replica on an active node".to_owned());
        }
        Ok(())
    }

    fn add_partitions(&mut self, topic: TopicId, assignments: &[Vec<NodeId>], is_pinned: bool) {
        let mut partitions = placement::seat(&self.image, assignments, is_pinned, &mut self.slots);
        let grown = self.image.topic_by_id(topic).expect("the topic exists");
        let configured = ElectionSettings::resolve(&self.image, grown).min_insync_replicas;
        let minimum = partitions[0].min_insync_replicas(configured);
        // Nothing is committed below the minimum, so the replicas that are away lack none of it.
        for state in partitions.iter_mut().filter(|it| it.isr.len() < minimum) {
            state.eligible = state
                .nodes()
                .filter(|node| !state.isr.contains(node))
                .collect();
        }
        self.write(Record::PartitionsAdded((topic, partitions)));
        self.write_staged();
    }

    fn new_topic_id(&mut self) -> TopicId {
        loop {
            let number = self.random.u128(..);
            let id = TopicId(number.to_be_bytes());
            // Kafka reserves 0 and 1. Its tools show ids in base64, where 62 is the '-' that
            // would make one look like a flag.
            if number > 1 && id.0[0] >> 2 != 62 && self.image.topic_by_id(id).is_none() {
                return id;
            }
        }
    }
}
