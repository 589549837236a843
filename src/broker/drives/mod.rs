//! The node's drives: which of them holds each replica, and what happens when one fills or fails.

mod survey;

use std::rc::Rc;

pub use self::survey::survey;
use super::replica::Replica;
use super::shard::{Shard, Store};
use crate::metadata::Topic;
use crate::protocol::PartitionId;
use crate::runtime::{self, Priority};
use crate::storage::Log;
use crate::storage::disk::DirectDisk;

impl Shard {
    /// The store of the drive that holds a log.
    pub fn store_of(&self, log: &Log) -> &Store {
        self.stores.of(log)
    }

    /// A replica's log, on the drive that it has been given. If that has failed, it is offline.
    pub fn open_log(&self, topic_name: &str, id: PartitionId) -> Rc<Log> {
        self.stores.on(0).open(topic_name, id)
    }
}

pub fn is_any_on_a_full_drive(shard: &Shard, mut ids: impl Iterator<Item = PartitionId>) -> bool {
    let is_full = |replica: &mut Replica| Ok(shard.store_of(&replica.log).is_full());
    shard.stores.healthy().any(Store::is_full)
        && ids.any(|id| shard.replicas.with(id, is_full) == Ok(true))
}

/// Removes a deleted topic's files from every drive, in the background. No store may hold its logs.
pub fn remove_topic(shard: &Shard, topic: &Topic) {
    for store in shard.stores.healthy() {
        let directory = store.layout().topic(&topic.name, topic.id);
        let (trash, name) = (store.trash().clone(), topic.id.to_string());
        runtime::spawn_in(Priority::Background, async move {
            if let Err(error) = trash.throw(&DirectDisk, &directory, &name).await {
                tracing::warn!("{error}; it stays until the next start");
            }
        });
    }
}
