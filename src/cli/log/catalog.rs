//! What the controller's log says of topics. The journals know them only by their ids.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::selection::DISK;
use crate::controller::last_image;
use crate::metadata::Image;
use crate::protocol::{PartitionId, TopicId};
use crate::storage::{RecordFile, StorageError, archive};

#[derive(Default)]
pub(super) struct Catalog {
    /// Of a node's directories only one has the controller's log.
    images: Vec<Arc<Image>>,
    faults: BTreeMap<PathBuf, StorageError>,
}

impl Catalog {
    pub async fn read(roots: impl Iterator<Item = &PathBuf>) -> Result<Self, StorageError> {
        let mut catalog = Self::default();
        for root in roots {
            match read_image(&root.join("controller/log")).await {
                Ok(image) => catalog.images.extend(image),
                Err(fault @ StorageError::Corrupt { .. }) => {
                    catalog.faults.insert(root.clone(), fault);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(catalog)
    }

    pub fn is_empty(&self) -> bool {
        self.images.is_empty()
    }

    pub fn name_of(&self, topic: TopicId) -> Option<String> {
        let topic = self.images.iter().find_map(|it| it.topic_by_id(topic))?;
        Some(topic.name.to_string())
    }

    pub fn replicas_of(&self, id: PartitionId) -> Option<usize> {
        let state = self.images.iter().find_map(|it| it.partition(id))?;
        Some(state.replicas.len())
    }

    /// What is wrong with the controller's log in this directory.
    pub fn fault_of(&self, root: &Path) -> Option<String> {
        self.faults.get(root).map(ToString::to_string)
    }
}

async fn read_image(path: &Path) -> Result<Option<Arc<Image>>, StorageError> {
    let stored = match RecordFile::read(&DISK, path).await? {
        Some(stored) if !stored.is_empty() => stored,
        None if path.parent().is_some_and(Path::exists) => {
            return Err(StorageError::corrupt(path, "it is missing"));
        }
        _ => return Ok(None),
    };
    let records: Result<_, _> = stored.iter().map(|bytes| archive::decode(bytes)).collect();
    let records = records.map_err(|error| StorageError::corrupt(path, error.to_string()))?;
    let image = last_image(records).map_err(|error| StorageError::corrupt(path, error.to_string()));
    image.map(Some)
}
