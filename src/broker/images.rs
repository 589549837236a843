//! Brings the shards into line with each new metadata image.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use super::drives;
use super::replica::{Assignment, Replica};
use super::shard::Shard;
use crate::metadata::{BrokerSettings, Delta, Image, Topic, TopicSettings};
use crate::partition::Policy;
use crate::protocol::PartitionId;
use crate::runtime;

/// Returns once every shard serves `image`.
pub async fn publish(shard: &Shard, image: Arc<Image>) {
    let old = shard.cluster.image();
    let delta = Arc::new(Delta::between(&old, &image));
    let has_new_access = !Arc::ptr_eq(old.access(), image.access());
    let removed = delta.removed_topics.clone();
    // No client hears of a partition before its owner is ready: its first batch would be refused,
    // and its second taken.
    let for_owners = image.clone();
    shard
        .mailboxes
        .ask_all(async move |shard: Rc<Shard>| adopt(&shard, &for_owners, &delta).await)
        .await;
    shard
        .mailboxes
        .ask_all(async move |shard: Rc<Shard>| {
            shard.cluster.set_image(image.clone());
            shard.coordinators.adopt(&shard, &image);
            if has_new_access {
                shard.connections.close_deleted_users(&shard);
            }
        })
        .await;
    for topic in &removed {
        drives::remove_topic(shard, topic);
    }
}

/// Opens, updates and closes this shard's replicas.
pub async fn adopt(shard: &Rc<Shard>, image: &Image, delta: &Delta) {
    for topic in &delta.removed_topics {
        for index in 0..topic.partition_count() {
            if let Some(mut replica) = shard.replicas.remove(PartitionId {
                topic: topic.id,
                index,
            }) {
                replica.resign(shard);
                shard.store_of(&replica.log).forget(&replica.log).await;
            }
        }
    }
    let changed: Vec<_> = match delta.settings_changed {
        true => image.topics().collect(),
        false => delta
            .changed_topics
            .iter()
            .filter_map(|&id| image.topic_by_id(id))
            .collect(),
    };
    let broker = BrokerSettings::resolve(shard.cluster.node_settings(), image);
    for topic in changed {
        adopt_topic(shard, image, &broker, topic).await;
    }
}

async fn adopt_topic(shard: &Rc<Shard>, image: &Image, broker: &BrokerSettings, topic: &Topic) {
    let node = shard.cluster.node_id();
    let settings = Rc::new(TopicSettings::resolve(
        shard.cluster.node_settings(),
        image,
        topic,
    ));
    let policy = Policy::new(broker, &settings);
    for (index, state) in (0..).zip(&topic.partitions) {
        if image.shard_of(node, state) == Some(shard.id.0) {
            let id = PartitionId {
                topic: topic.id,
                index,
            };
            shard.replicas.ensure(id, || {
                Replica::new(shard.open_log(&topic.name, id), settings.clone())
            });
            let assignment = Assignment {
                state,
                leader_shard: state
                    .leader
                    .and_then(|leader| image.shard_of(leader, state)),
                settings: &settings,
                policy,
            };
            shard.replicas.tell(id, |replica| {
                replica.assume(shard, &assignment, Instant::now())
            });
            runtime::yield_if_needed().await;
        }
    }
}
