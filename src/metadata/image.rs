//! The cluster's metadata at one moment.
//!
//! A clone shares everything with its original, and applying a record copies only what that
//! touches. Nothing here depends on a hasher's order, so equal histories give equal images.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use super::{
    Access, AclChanges, ClusterIdentity, DEFAULT_LISTENER, Duty, Endpoint, Node, NodeStatus,
    Overrides, PartitionState, Partitions, Record, RemovedNode, RoleChanges, SlotCounters, Topic,
};
use crate::protocol::{NodeId, PartitionId, ProducerId, TopicId};

/// How many removed nodes are remembered.
const MAX_REMOVED_NODES: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Image {
    version: u64,
    cluster: Arc<ClusterIdentity>,
    overrides: Arc<Overrides>,
    next_producer_id: ProducerId,
    access: Arc<Access>,
    endpoints: OrdMap<NodeId, Vec<Endpoint>>,
    slots: OrdMap<NodeId, SlotCounters>,
    pub(super) nodes: OrdMap<NodeId, Node>,
    /// No entry for a regular node.
    pub(super) duties: OrdMap<NodeId, Duty>,
    /// The oldest first.
    removed: Arc<Vec<RemovedNode>>,
    pub(super) topics_by_id: OrdMap<TopicId, Arc<Topic>>,

    // Derived from the topics.
    topics_by_name: OrdMap<Arc<str>, Arc<Topic>>,
    topics_by_collision_key: OrdMap<String, Arc<str>>,
    loads: OrdMap<NodeId, Load>,
    moving: OrdSet<PartitionId>,
    partition_count: usize,
}

/// How many replicas a node holds, by the part they were placed to play. Both ends of a move count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub leaders: u32,
    pub followers: u32,
}

/// A record that cannot follow the image it was applied to.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    #[error("a record names topic {0}, which does not exist")]
    UnknownTopic(TopicId),
    #[error("a record creates topic {0}, whose name or id is taken")]
    TopicExists(TopicId),
    #[error("a record names partition {} of topic {}, which does not exist", .0.index, .0.topic)]
    UnknownPartition(PartitionId),
    #[error("a record gives partition {} of topic {} no roles", .0.index, .0.topic)]
    NoRoles(PartitionId),
    #[error("a record gives node {0} no shards")]
    NoShards(NodeId),
    #[error("a record removes node {0}, which holds replicas")]
    NodeInUse(NodeId),
}

impl Image {
    /// The index of the last controller log entry in this image.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Empty until the first node has registered.
    pub fn cluster_id(&self) -> &str {
        &self.cluster.id
    }

    pub fn format_version(&self) -> u16 {
        self.cluster.format_version
    }

    /// The cluster-wide settings, under their broker-level names.
    pub fn overrides(&self) -> &Overrides {
        &self.overrides
    }

    /// Whether the cluster-wide settings, and those that nodes share, are the same in both.
    pub fn has_settings_of(&self, other: &Self) -> bool {
        let [ours, theirs] =
            [self, other].map(|image| image.nodes().flat_map(|node| &node.shared_settings));
        self.overrides == other.overrides && ours.eq(theirs)
    }

    pub fn next_producer_id(&self) -> ProducerId {
        self.next_producer_id
    }

    /// The same allocation for as long as nothing in it changes.
    pub fn access(&self) -> &Arc<Access> {
        &self.access
    }

    /// A node's further listeners.
    pub fn endpoints(&self, node: NodeId) -> &[Endpoint] {
        self.endpoints.get(&node).map_or(&[], Vec::as_slice)
    }

    /// The host and port of a node's listener, if it has one of that name.
    pub fn address<'a>(&'a self, node: &'a Node, listener: &str) -> Option<(&'a str, u16)> {
        if listener == DEFAULT_LISTENER {
            return Some((&node.host, node.port));
        }
        let mut endpoints = self.endpoints(node.id).iter();
        let found = endpoints.find(|endpoint| endpoint.listener == listener)?;
        Some((&found.host, found.port))
    }

    /// In order of id.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = &Node> {
        self.nodes.values()
    }

    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(&id)
    }

    pub fn is_active(&self, node: NodeId) -> bool {
        (self.node(node)).is_some_and(|node| node.status == NodeStatus::Active)
    }

    pub fn duty(&self, node: NodeId) -> Duty {
        self.duties.get(&node).copied().unwrap_or_default()
    }

    /// The nodes that are not leaving, in order of id.
    pub fn staying_nodes(&self) -> impl Iterator<Item = &Node> {
        (self.nodes()).filter(|node| self.duty(node.id) != Duty::Leaving)
    }

    /// Whether that data directory has left the cluster. Another one may have its id by now.
    pub fn was_removed(&self, node: NodeId, directory_id: u64) -> bool {
        (self.removed.iter()).any(|it| it.id == node && it.directory_id == directory_id)
    }

    /// The latest removed nodes, the oldest first.
    pub fn removed_nodes(&self) -> &[RemovedNode] {
        &self.removed
    }

    /// Above every id that a node has had, unless one had the highest there is.
    pub fn unused_node_id(&self) -> NodeId {
        let used = || (self.nodes.keys().copied()).chain(self.removed.iter().map(|it| it.id));
        let above = used().max().map_or(Some(1), |id| id.0.checked_add(1));
        let free = || (1..i32::MAX).find(|&id| used().all(|it| it.0 != id));
        NodeId(above.or_else(free).expect("there are fewer nodes than ids"))
    }

    pub fn slots(&self, node: NodeId) -> SlotCounters {
        self.slots.get(&node).copied().unwrap_or_default()
    }

    pub fn load(&self, node: NodeId) -> Load {
        self.loads.get(&node).copied().unwrap_or_default()
    }

    /// In order of name.
    pub fn topics(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.topics_by_name.values()
    }

    pub fn topic_count(&self) -> usize {
        self.topics_by_id.len()
    }

    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topics_by_name.get(name)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.topics_by_id.get(&id)
    }

    /// The topic whose name equals `name` once `.` and `_` are taken as one character.
    pub fn colliding_topic(&self, name: &str) -> Option<&str> {
        let found = self.topics_by_collision_key.get(&collision_key(name))?;
        Some(found)
    }

    /// Over all topics.
    pub fn partition_count(&self) -> usize {
        self.partition_count
    }

    pub fn partition(&self, id: PartitionId) -> Option<&PartitionState> {
        self.topic_by_id(id.topic)?.partition(id.index)
    }

    /// Of every topic.
    pub fn partitions(&self) -> impl Iterator<Item = &PartitionState> {
        self.topics().flat_map(|topic| &topic.partitions)
    }

    /// The partitions that are moving, in order of id. Visits no others.
    pub fn moves(&self) -> impl ExactSizeIterator<Item = (PartitionId, &PartitionState)> {
        let state = move |id| self.partition(id).expect("a moving partition exists");
        self.moving.iter().map(move |&id| (id, state(id)))
    }

    /// Whether `node` still leads a partition that has a successor. Visits every partition.
    pub fn awaits_hand_over(&self, node: NodeId) -> bool {
        (self.partitions()).any(|it| it.leader == Some(node) && it.successor.is_some())
    }

    /// Whether balancing the leaders would start a hand-over. Visits every partition.
    pub fn has_misplaced_leaders(&self) -> bool {
        self.partitions().any(|state| self.is_misplaced(state))
    }

    /// Whether the preferred leader is in sync and fit to lead, yet does not, and no hand-over to
    /// it or another is under way.
    pub fn is_misplaced(&self, state: &PartitionState) -> bool {
        let is_ready = |node| {
            state.leader != Some(node)
                && state.isr.contains(&node)
                && self.is_fit_to_lead(node, state)
        };
        state.successor.is_none() && state.preferred_leader().is_some_and(is_ready)
    }

    /// Whether neither its duty nor an ailment speaks against `node` leading the partition.
    pub fn is_fit_to_lead(&self, node: NodeId, state: &PartitionState) -> bool {
        state.ailment(node).is_none() && self.duty(node) == Duty::Regular
    }

    /// The shard of `node` that owns its replica of the partition, if it has one.
    pub fn shard_of(&self, node: NodeId, partition: &PartitionState) -> Option<u16> {
        let slot = partition.replica_on(node)?.slot;
        Some((slot % u32::from(self.node(node)?.shards)) as u16)
    }

    /// The image that `records` make of this one.
    pub fn advanced(
        &self,
        version: u64,
        records: impl IntoIterator<Item = Record>,
    ) -> Result<Self, RecordError> {
        let mut next = self.clone();
        next.version = version;
        for record in records {
            next.apply(record)?;
        }
        Ok(next)
    }

    /// The records that build this image from an empty one.
    pub fn snapshot(&self) -> Vec<Record> {
        let pairs = |overrides: &Overrides| overrides.clone().into_iter().collect();
        let mut records = vec![
            Record::Cluster(ClusterIdentity::clone(&self.cluster)),
            Record::ClusterSettings(pairs(&self.overrides)),
            Record::NextProducerId(self.next_producer_id),
        ];
        // Before the nodes, since one of those may have a removed node's id.
        records.extend(self.removed.iter().copied().map(Record::NodeRemoved));
        records.extend(self.nodes().cloned().map(Record::Node));
        records.extend(self.duties.clone().into_iter().map(Record::Duty));
        records.extend(self.slots.clone().into_iter().map(Record::Slots));
        records.extend(self.endpoints.clone().into_iter().map(Record::Endpoints));
        let Access {
            users,
            acls,
            quotas,
        } = Access::clone(&self.access);
        records.extend(users.into_iter().map(Record::User));
        records.extend(quotas.into_iter().map(Record::Quotas));
        if !acls.is_empty() {
            let (added, removed) = (acls.into_iter().collect(), Vec::new());
            records.push(Record::Acls(AclChanges { added, removed }));
        }
        for topic in self.topics() {
            let partitions = topic.partitions.iter().cloned().collect();
            records.push(Record::TopicCreated((topic.id, topic.name.to_string())));
            if !topic.overrides.is_empty() {
                records.push(Record::TopicSettings((topic.id, pairs(&topic.overrides))));
            }
            records.push(Record::PartitionsAdded((topic.id, partitions)));
        }
        records
    }

    /// Leaves the version alone, and on an error everything else too.
    pub fn apply(&mut self, record: Record) -> Result<(), RecordError> {
        match record {
            Record::Cluster(identity) => self.cluster = Arc::new(identity),
            Record::ClusterSettings(pairs) => {
                self.overrides = Arc::new(Overrides::from_iter(pairs))
            }
            Record::NextProducerId(id) => self.next_producer_id = id,
            Record::Node(node) if node.shards == 0 => return Err(RecordError::NoShards(node.id)),
            Record::Node(node) => {
                self.nodes.insert(node.id, node);
            }
            Record::Slots((node, counters)) => {
                self.slots.insert(node, counters);
            }
            Record::TopicCreated((id, name)) => self.create_topic(id, name.into())?,
            Record::TopicRemoved(id) => self.remove_topic(id)?,
            Record::TopicSettings((id, pairs)) => {
                let mut topic = self.copy_of(id)?;
                topic.overrides = Overrides::from_iter(pairs);
                self.put(topic);
            }
            Record::PartitionsAdded((id, partitions)) => {
                let mut topic = self.copy_of(id)?;
                for partition in partitions {
                    let index = topic.partition_count();
                    self.count(PartitionId { topic: id, index }, &partition, 1);
                    topic.partitions.push(partition);
                }
                self.put(topic);
            }
            Record::RolesChanged(changes) => self.change_roles(&changes)?,
            Record::Endpoints((node, endpoints)) => {
                match endpoints.is_empty() {
                    true => self.endpoints.remove(&node),
                    false => self.endpoints.insert(node, endpoints),
                };
            }
            Record::User((name, credentials)) => {
                Arc::make_mut(&mut self.access).set_user(name, credentials)
            }
            Record::Acls(changes) => Arc::make_mut(&mut self.access).change_acls(changes),
            Record::Quotas((entity, quotas)) => {
                Arc::make_mut(&mut self.access).set_quotas(entity, quotas)
            }
            Record::Duty((node, duty)) => {
                match duty {
                    Duty::Regular => self.duties.remove(&node),
                    _ => self.duties.insert(node, duty),
                };
            }
            Record::NodeRemoved(node) => self.remove_node(node)?,
            Record::PartitionsReplaced(states) => self.replace_partitions(states)?,
        }
        Ok(())
    }

    fn remove_node(&mut self, node: RemovedNode) -> Result<(), RecordError> {
        if self.loads.contains_key(&node.id) {
            return Err(RecordError::NodeInUse(node.id));
        }
        self.nodes.remove(&node.id);
        self.duties.remove(&node.id);
        self.endpoints.remove(&node.id);
        self.slots.remove(&node.id);
        let removed = Arc::make_mut(&mut self.removed);
        removed.push(node);
        if removed.len() > MAX_REMOVED_NODES {
            // The highest id is kept, so that it is never given out again.
            let is_highest = removed[1..].iter().all(|it| it.id < removed[0].id);
            removed.remove(usize::from(is_highest));
        }
        Ok(())
    }

    fn create_topic(&mut self, id: TopicId, name: Arc<str>) -> Result<(), RecordError> {
        if self.topic_by_id(id).is_some() || self.colliding_topic(&name).is_some() {
            return Err(RecordError::TopicExists(id));
        }
        self.topics_by_collision_key
            .insert(collision_key(&name), name.clone());
        self.put(Topic {
            id,
            name,
            overrides: Overrides::new(),
            partitions: Partitions::default(),
        });
        Ok(())
    }

    fn remove_topic(&mut self, id: TopicId) -> Result<(), RecordError> {
        let removed = self.topics_by_id.remove(&id);
        let topic = removed.ok_or(RecordError::UnknownTopic(id))?;
        self.topics_by_name.remove(&topic.name);
        self.topics_by_collision_key
            .remove(&collision_key(&topic.name));
        for (id, partition) in topic.numbered() {
            self.count(id, partition, -1);
        }
        Ok(())
    }

    fn change_roles(&mut self, changes: &RoleChanges) -> Result<(), RecordError> {
        let mut next = self.clone();
        for (id, listed) in &changes.topics {
            let mut topic = next.copy_of(*id)?;
            for &(index, position) in listed {
                let id = PartitionId { topic: *id, index };
                let roles = changes.roles.get(position as usize);
                let state = usize::try_from(index).ok();
                let state = state.and_then(|index| topic.partitions.get_mut(index));
                let state = state.ok_or(RecordError::UnknownPartition(id))?;
                state.assume(roles.ok_or(RecordError::NoRoles(id))?);
            }
            next.put(topic);
        }
        *self = next;
        Ok(())
    }

    fn replace_partitions(
        &mut self,
        states: Vec<(PartitionId, PartitionState)>,
    ) -> Result<(), RecordError> {
        if let Some((id, _)) = states.iter().find(|it| self.partition(it.0).is_none()) {
            return Err(RecordError::UnknownPartition(*id));
        }
        let mut states = states.into_iter().peekable();
        while let Some((first, _)) = states.peek() {
            let mut topic = self.copy_of(first.topic)?;
            while let Some((id, new)) = states.next_if(|it| it.0.topic == topic.id) {
                let state = topic.partitions.get_mut(id.index as usize);
                let state = state.expect("it was found above");
                self.count(id, state, -1);
                self.count(id, &new, 1);
                *state = new;
            }
            self.put(topic);
        }
        Ok(())
    }

    fn copy_of(&self, id: TopicId) -> Result<Topic, RecordError> {
        let topic = self.topic_by_id(id).ok_or(RecordError::UnknownTopic(id))?;
        Ok(Topic::clone(topic))
    }

    fn put(&mut self, topic: Topic) {
        let topic = Arc::new(topic);
        self.topics_by_id.insert(topic.id, topic.clone());
        self.topics_by_name.insert(topic.name.clone(), topic);
    }

    /// Adds a partition to the totals, or with a `change` of -1 takes it out.
    fn count(&mut self, id: PartitionId, partition: &PartitionState, change: i32) {
        self.partition_count = self.partition_count.strict_add_signed(change as isize);
        if partition.moving.is_some() {
            match change {
                1 => self.moving.insert(id),
                _ => self.moving.remove(&id),
            };
        }
        for (position, replica) in partition.replicas.iter().enumerate() {
            let mut load = self.load(replica.node);
            let count = match position {
                0 => &mut load.leaders,
                _ => &mut load.followers,
            };
            *count = count.strict_add_signed(change);
            // No entry for an idle node, so that a snapshot rebuilds an equal image.
            if load == Load::default() {
                self.loads.remove(&replica.node);
            } else {
                self.loads.insert(replica.node, load);
            }
        }
    }
}

fn collision_key(name: &str) -> String {
    name.replace('.', "_")
}
