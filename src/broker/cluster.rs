//! One shard's view of the cluster: the image it serves, and its way to the controller.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::access::Policy;
use super::quorum::ControllerHandle;
use crate::controller::{Change, Outcome, Refusal};
use crate::metadata::{Access, BrokerSettings, Image, NodeSettings, Topic, TopicSettings};
use crate::protocol::{NodeId, PartitionId, ProducerId, TopicId};
use crate::runtime::{LogLimit, Signal};

const PRODUCER_ID_TIMEOUT: Duration = Duration::from_secs(10);
const DENIALS_PER_SECOND: u32 = 10;

pub struct Cluster {
    node: NodeId,
    node_settings: Arc<NodeSettings>,
    policy: Policy,
    pub(super) denials: LogLimit,
    access_version: Cell<u64>,
    controller: ControllerHandle,
    image: RefCell<Arc<Image>>,
    /// Notified of each new image.
    pub(super) image_changes: Signal,
    settings: RefCell<Rc<BrokerSettings>>,
    topic_settings: RefCell<HashMap<TopicId, Rc<TopicSettings>>>,
    /// The next and the end of the ids that this shard may give out. A restart forgets them.
    producer_ids: Cell<(ProducerId, ProducerId)>,
}

impl Cluster {
    pub fn new(
        node: NodeId,
        settings: Arc<NodeSettings>,
        policy: Policy,
        controller: ControllerHandle,
        image: Arc<Image>,
    ) -> Self {
        Self {
            node,
            settings: RefCell::new(Rc::new(BrokerSettings::resolve(&settings, &image))),
            node_settings: settings,
            policy,
            denials: LogLimit::per_second(DENIALS_PER_SECOND),
            access_version: Cell::new(image.version()),
            controller,
            image: RefCell::new(image),
            image_changes: Signal::default(),
            topic_settings: RefCell::default(),
            producer_ids: Cell::default(),
        }
    }

    pub fn node_id(&self) -> NodeId {
        self.node
    }

    pub fn node_settings(&self) -> &Arc<NodeSettings> {
        &self.node_settings
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn image(&self) -> Arc<Image> {
        self.image.borrow().clone()
    }

    pub fn access(&self) -> Ref<'_, Access> {
        Ref::map(self.image.borrow(), |image| &**image.access())
    }

    /// The version of the image that brought this shard its ACLs. Where two are equal, on one
    /// shard or on two, so are the ACLs.
    pub fn access_version(&self) -> u64 {
        self.access_version.get()
    }

    /// For the log. A topic that has been deleted goes by its id.
    pub fn partition_name(&self, id: PartitionId) -> String {
        match self.image.borrow().topic_by_id(id.topic) {
            Some(topic) => format!("{}-{}", topic.name, id.index),
            None => format!("{}-{}", id.topic, id.index),
        }
    }

    /// The broker-level values in force.
    pub fn settings(&self) -> Rc<BrokerSettings> {
        self.settings.borrow().clone()
    }

    /// The values in force for a topic, which may be from an earlier image.
    pub fn topic_settings(&self, topic: &Topic) -> Rc<TopicSettings> {
        let resolve = || {
            let image = self.image.borrow();
            let topic = image.topic_by_id(topic.id).map_or(topic, |current| current);
            Rc::new(TopicSettings::resolve(&self.node_settings, &image, topic))
        };
        self.topic_settings
            .borrow_mut()
            .entry(topic.id)
            .or_insert_with(resolve)
            .clone()
    }

    pub fn set_image(&self, image: Arc<Image>) {
        self.topic_settings.take();
        let settings = BrokerSettings::resolve(&self.node_settings, &image);
        self.settings.replace(Rc::new(settings));
        if !Arc::ptr_eq(self.image.borrow().access(), image.access()) {
            self.access_version.set(image.version());
        }
        self.image.replace(image);
        self.image_changes.notify();
    }

    pub fn controller(&self) -> &ControllerHandle {
        &self.controller
    }

    /// An id that no producer of this cluster has had.
    pub async fn new_producer_id(&self) -> Result<ProducerId, Refusal> {
        loop {
            let (next, end) = self.producer_ids.get();
            if next < end {
                self.producer_ids.set((ProducerId(next.0 + 1), end));
                return Ok(next);
            }
            // Callers that wait together each get a block. The ids left unused are harmless.
            let request = Change::AllocateProducerIds.into();
            for verdict in self.controller.ask(request, PRODUCER_ID_TIMEOUT).await {
                if let Outcome::ProducerIds { first, end } = verdict? {
                    self.producer_ids.set((first, end));
                }
            }
        }
    }
}
