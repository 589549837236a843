//! Brings the shards into line with each new metadata image.

use std::cell::LazyCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use super::replica::{Assignment, Replica};
use super::shard::Shard;
use super::{departures, drives};
use crate::metadata::{BrokerSettings, Delta, Image, Topic, TopicSettings};
use crate::partition::Policy;
use crate::protocol::PartitionId;
use crate::runtime;

/// Returns once every shard serves `image`.
pub async fn publish(shard: &Rc<Shard>, image: Arc<Image>) {
    let old = shard.cluster.image();
    let delta = Arc::new(Delta::between(&old, &image));
    let has_new_access = !Arc::ptr_eq(old.access(), image.access());
    let removed = delta.removed_topics.clone();
    drives::place_new_replicas(shard, &image, &delta).await;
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
            departures::admit_arrivals(&shard);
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
    let broker = BrokerSettings::resolve(shard.cluster.node_settings(), image);
    let adopt_whole = async |topic: &Topic| {
        let ids = topic.numbered().map(|(id, _)| id);
        adopt_partitions(shard, image, &broker, topic, ids).await;
    };
    if delta.settings_changed {
        for topic in image.topics() {
            adopt_whole(topic).await;
        }
        return;
    }
    let topic_of = |id| image.topic_by_id(id).expect("the delta leads to the image");
    for &id in &delta.reconfigured_topics {
        adopt_whole(topic_of(id)).await;
    }
    for ids in (delta.changed_partitions).chunk_by(|one, other| one.topic == other.topic) {
        let topic = topic_of(ids[0].topic);
        adopt_partitions(shard, image, &broker, topic, ids.iter().copied()).await;
    }
}

async fn adopt_partitions(
    shard: &Rc<Shard>,
    image: &Image,
    broker: &BrokerSettings,
    topic: &Topic,
    ids: impl Iterator<Item = PartitionId>,
) {
    let (node, served) = (shard.cluster.node_id(), shard.cluster.image());
    let node_settings = shard.cluster.node_settings();
    let settings = LazyCell::new(|| Rc::new(TopicSettings::resolve(node_settings, image, topic)));
    for id in ids {
        runtime::yield_if_needed().await;
        let state = &topic.partitions[id.index as usize];
        // Images may be skipped, so a replica can leave this shard and arrive on another at once.
        if image.shard_of(node, state) != Some(shard.id.0) {
            if let Some(replica) = shard.replicas.remove(id) {
                departures::see_off(shard, replica).await;
            }
            continue;
        }
        shard.replicas.ensure(id, || {
            let mut replica = Replica::new(shard.open_log(&topic.name, id), Rc::clone(&settings));
            // At a start, the shard is given the image that it already serves.
            if served.version() != image.version() && served.partition(id).is_some() {
                departures::hold_arrival(shard, &mut replica);
            }
            replica
        });
        let assignment = Assignment {
            state,
            leader_shard: (state.leader).and_then(|leader| image.shard_of(leader, state)),
            settings: &settings,
            policy: Policy::new(broker, &settings),
        };
        shard.replicas.tell(id, |replica| {
            replica.assume(shard, &assignment, Instant::now())
        });
    }
}
