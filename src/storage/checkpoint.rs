//! The files that recovery starts from: the manifest, which names a generation, and that
//! generation's checkpoints, one per shard.

use std::path::Path;

use bytes::Bytes;

use super::disk::Disk;
use super::journal::Mark;
use super::layout::LOSS_SUFFIX;
use super::log::Snapshot;
use super::{Layout, StorageError, archive, document};

const MANIFEST: [u8; 8] = *b"manifest";
const CHECKPOINT: [u8; 8] = *b"checkpnt";

/// Which run of the broker wrote the journals.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize,
)]
pub struct Manifest {
    pub generation: u64,
    /// Zero in a data directory that has never served.
    pub shards: u16,
}

#[derive(rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
enum StoredManifest {
    V1(Box<Manifest>),
}

impl Manifest {
    /// Reads the manifest. Only a data directory that `is_new` may lack one.
    pub async fn open(
        disk: &impl Disk,
        layout: &Layout,
        is_new: bool,
    ) -> Result<Self, StorageError> {
        let path = layout.manifest();
        if is_new {
            for directory in [layout.journals(), layout.topics()] {
                disk.create_directory(&directory)
                    .await
                    .map_err(StorageError::io("create", &directory))?;
            }
            disk.sync_directory(layout.root())
                .await
                .map_err(StorageError::io("sync", layout.root()))?;
            if document::load(disk, &path, MANIFEST).await?.is_none() {
                Self::default().save(disk, layout).await?;
            }
        }
        let bytes = load(disk, &path, MANIFEST).await?;
        let StoredManifest::V1(manifest) = archive::decode(&bytes)
            .map_err(|error| StorageError::corrupt(&path, error.to_string()))?;
        // A run that was killed may have renamed it into place without syncing that.
        let journals = layout.journals();
        disk.sync_directory(&journals)
            .await
            .map_err(StorageError::io("sync", &journals))?;
        Ok(*manifest)
    }

    /// Makes this the generation that recovery reads, and removes what earlier ones left. Each of
    /// its shards must have saved a checkpoint, and none may have written a round.
    pub async fn commit(self, disk: &impl Disk, layout: &Layout) -> Result<(), StorageError> {
        // Covers the cuts and removals of this recovery, and of any that was killed before it.
        disk.sync_everything(layout.root())
            .await
            .map_err(StorageError::io("sync", layout.root()))?;
        self.save(disk, layout).await?;
        let journals = layout.journals();
        let current: Vec<_> = (0..self.shards)
            .flat_map(|shard| {
                [
                    layout.journal(shard),
                    layout.checkpoint(shard, self.generation),
                ]
            })
            .chain([layout.loss_marker(self.generation)])
            .collect();
        for name in disk
            .list(&journals)
            .await
            .map_err(StorageError::io("list", &journals))?
        {
            let path = journals.join(&name);
            if (name.ends_with(".journal")
                || name.ends_with(LOSS_SUFFIX)
                || name.contains(".checkpoint"))
                && !current.contains(&path)
            {
                disk.remove_file(&path)
                    .await
                    .map_err(StorageError::io("remove", &path))?;
            }
        }
        Ok(())
    }

    async fn save(self, disk: &impl Disk, layout: &Layout) -> Result<(), StorageError> {
        let bytes = archive::encode(&StoredManifest::V1(Box::new(self)));
        document::save(disk, &layout.manifest(), MANIFEST, &bytes).await
    }
}

#[derive(Clone, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct Checkpoint {
    pub journal_bytes: u64,
    /// The rounds before this add nothing to `logs`.
    pub mark: Mark,
    /// Logs that have never held a batch are left out.
    pub logs: Vec<Snapshot>,
}

#[derive(rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
enum StoredCheckpoint {
    V1(Box<Checkpoint>),
}

impl Checkpoint {
    pub async fn load(disk: &impl Disk, path: &Path) -> Result<Self, StorageError> {
        let bytes = load(disk, path, CHECKPOINT).await?;
        let StoredCheckpoint::V1(checkpoint) = archive::decode(&bytes)
            .map_err(|error| StorageError::corrupt(path, error.to_string()))?;
        Ok(*checkpoint)
    }

    pub async fn save(self, disk: &impl Disk, path: &Path) -> Result<(), StorageError> {
        let bytes = archive::encode(&StoredCheckpoint::V1(Box::new(self)));
        document::save(disk, path, CHECKPOINT, &bytes).await
    }
}

async fn load(disk: &impl Disk, path: &Path, kind: [u8; 8]) -> Result<Bytes, StorageError> {
    let found = document::load(disk, path, kind).await?;
    found.ok_or_else(|| StorageError::corrupt(path, "it is missing"))
}
