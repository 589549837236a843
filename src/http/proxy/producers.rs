//! A producer for each owner, so that its concurrent requests share batches and connections.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Owner;
use super::allowance::{Allowance, Charge};
use super::call::Call;
use super::fault::Fault;
use super::leases::Leases;
use super::produce::MAX_BODY_BYTES;
use crate::broker;
use crate::client::{self, Producer};
use crate::http::lock;
use crate::http::recent::Recent;
use crate::protocol::TopicId;

const DELIVERY_TIMEOUT: Duration = Duration::from_secs(25);
const MAX_PRODUCERS: usize = 1024;
const MAX_PRODUCERS_EACH: usize = 512;
const MAX_IDLE: Duration = Duration::from_secs(30);
/// Of one producer. One that is forgotten is looked up again.
const MAX_REMEMBERED_TOPICS: usize = 64;

pub struct Producers {
    places: Arc<Allowance>,
    leases: Leases<Owner, Kept>,
}

pub struct Kept {
    pub producer: Producer,
    /// The id that this node had for each topic when the producer last looked it up.
    looked_up: Mutex<Recent<String, TopicId>>,
    _place: Charge,
}

impl Producers {
    pub fn new() -> Self {
        Self {
            places: Allowance::new("producers", MAX_PRODUCERS, MAX_PRODUCERS_EACH),
            leases: Leases::new(MAX_IDLE),
        }
    }

    pub fn get(&self, call: &Call) -> Result<Arc<Kept>, Fault> {
        if let Some(kept) = self.leases.get(&call.owner) {
            return Ok(kept);
        }
        let _place = self.places.charge(&call.owner.principal, 1)?;
        // A request brings all its records at once, so there is nothing to linger for.
        let producer = (call.client.producer().linger(Duration::ZERO))
            .max_request_bytes(MAX_BODY_BYTES)
            .delivery_timeout(DELIVERY_TIMEOUT)
            .build()?;
        let kept = Kept {
            producer,
            looked_up: Mutex::new(Recent::new(MAX_REMEMBERED_TOPICS)),
            _place,
        };
        Ok(self.leases.insert(call.owner.clone(), kept))
    }
}

impl Kept {
    /// Every node must send a key to the same partition, also of a topic that has just changed. So
    /// what the producer knows counts only while this node agrees.
    pub async fn partition_count(&self, topic: &str, node: &broker::Handle) -> client::Result<i32> {
        let Some((id, count)) = node.topic_shape(topic).await else {
            return self.producer.refresh_partition_count(topic).await;
        };
        let name = topic.to_owned();
        let is_same_topic = lock(&self.looked_up).get(&name, Instant::now()) == Some(id);
        if is_same_topic && self.producer.partition_count(topic).await? == count {
            return Ok(count);
        }
        let count = self.producer.refresh_partition_count(topic).await?;
        lock(&self.looked_up).insert(name, id, Instant::now());
        Ok(count)
    }
}
