//! Removes the logs of replicas that have moved to other nodes.
//!
//! Their topics live on, so the same partition may come back, even while the node is down. Files
//! therefore go only once no checkpoint or journal mentions them. What a crash leaves after that is
//! at worst the beginning of the old log, which is as good as any follower that has fallen behind.

use std::path::Path;
use std::rc::Rc;

use super::Store;
use super::maintenance::for_each;
use crate::protocol::{PartitionId, TopicId};
use crate::storage::disk::Disk;
use crate::storage::log::Log;
use crate::storage::{StorageError, layout};

impl<D: Disk> Store<D> {
    /// Retires the journal entries of [forgotten](Self::forget) logs, and removes their files.
    /// Until it has succeeded, no store of the node may write to those partitions again.
    pub async fn discard(&self, logs: &[Rc<Log>]) -> Result<(), StorageError> {
        let retired = self.checkpoint().await;
        self.check_not_failed()?;
        // Even with no checkpoint: these files may be what keeps it from finding room.
        for_each(logs, |log| self.throw_partition(&log.directory, log.id())).await?;
        self.start_measuring();
        retired
    }

    /// Removes the directories of partitions that have `moved_away`, as they may while a node is
    /// down. The manifest must name this run, and no store may hold their logs.
    pub async fn discard_strays(
        &self,
        moved_away: impl Fn(PartitionId) -> bool,
    ) -> Result<(), StorageError> {
        let topics = self.options.layout.topics();
        for name in self.list(&topics).await? {
            if let Some(topic) = layout::topic_of(&name) {
                self.discard_strays_of(&topics.join(name), topic, &moved_away)
                    .await?;
            }
        }
        Ok(())
    }

    async fn discard_strays_of(
        &self,
        directory: &Path,
        topic: TopicId,
        moved_away: impl Fn(PartitionId) -> bool,
    ) -> Result<(), StorageError> {
        let stray = |name: String| {
            let index = name.parse().ok()?;
            let id = PartitionId { topic, index };
            moved_away(id).then(|| (directory.join(name), id))
        };
        let names = self.list(directory).await?;
        let strays: Vec<_> = names.into_iter().filter_map(stray).collect();
        for_each(&strays, |(path, id)| self.throw_partition(path, *id)).await
    }

    async fn throw_partition(&self, directory: &Path, id: PartitionId) -> Result<(), StorageError> {
        // The trash may still hold what the partition left behind the last time.
        let name = format!("{}.{}.{:016x}", id.topic, id.index, fastrand::u64(..));
        self.options.trash.throw(&self.disk, directory, &name).await
    }
}
