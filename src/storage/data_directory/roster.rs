//! The file `drives`: which data directories a node has, and which partitions are on each. It is
//! how a missing drive is told from partitions that have no records.
//!
//! Every drive has a copy, and the one with the highest serial counts. A node that has only ever
//! had one drive has no such file.

use std::path::Path;
use std::{fs, io};

use rkyv::{Archive, Deserialize, Serialize};

use crate::protocol::PartitionId;
use crate::storage::disk::Disk;
use crate::storage::{StorageError, archive, document, envelope};

pub(super) const FILE: &str = "drives";
const KIND: [u8; 8] = *b"drives\0\0";

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Roster {
    /// The id of the node's first drive, which tells its drives from any others.
    pub lineage: u64,
    pub serial: u64,
    /// The first is the *home*. It has the controller's log, and every partition that is not listed.
    pub drives: Vec<KnownDrive>,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct KnownDrive {
    pub id: u64,
    /// Where it last was.
    pub path: String,
    pub partitions: Vec<PartitionId>,
}

#[derive(Archive, Serialize, Deserialize)]
enum Stored {
    V1(Box<Roster>),
}

impl Roster {
    /// Blocks. `None` if the directory has none.
    pub(super) fn read(root: &Path) -> Result<Option<Self>, StorageError> {
        let path = root.join(FILE);
        let sealed = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(StorageError::io("read", &path))?,
        };
        let payload = envelope::unseal(&path, KIND, &sealed.into())?;
        let Stored::V1(roster) = archive::decode(&payload)
            .map_err(|error| StorageError::corrupt(&path, error.to_string()))?;
        match roster.drives.is_empty() {
            true => Err(StorageError::corrupt(&path, "it lists no drive")),
            false => Ok(Some(*roster)),
        }
    }

    /// Returns false if there was no space or no file handle, which leaves the old copy in place.
    pub async fn save(&self, disk: &impl Disk, root: &Path) -> Result<bool, StorageError> {
        let path = root.join(FILE);
        let payload = archive::encode(&Stored::V1(Box::new(self.clone())));
        match document::stage(disk, &path, KIND, &payload).await {
            Err(error) if error.is_disk_full() || error.is_out_of_files() => return Ok(false),
            staged => drop(staged?),
        }
        document::publish(disk, &path).await.map(|()| true)
    }

    pub(super) fn home(&self) -> &KnownDrive {
        &self.drives[0]
    }

    pub(super) fn drive(&self, id: u64) -> Option<&KnownDrive> {
        self.drives.iter().find(|drive| drive.id == id)
    }
}

#[cfg(test)]
mod tests {
    use futures_lite::future::block_on;

    use super::*;
    use crate::protocol::TopicId;
    use crate::storage::disk::SimulatedDisk;
    use crate::storage::golden::golden;

    #[test]
    fn the_first_format_is_read_and_a_flipped_bit_is_not() {
        let partition = PartitionId {
            topic: TopicId([7; 16]),
            index: 3,
        };
        let drives = [(1, "/a", vec![]), (2, "/b", vec![partition])];
        let drives = drives.map(|(id, path, partitions)| KnownDrive {
            id,
            path: path.into(),
            partitions,
        });
        let roster = Roster {
            lineage: 1,
            serial: 9,
            drives: drives.into(),
        };
        let (disk, root) = (SimulatedDisk::new(0), Path::new("/"));
        assert!(block_on(roster.save(&disk, root)).unwrap());
        let mut bytes = golden("drives-v1", &disk.contents(root.join(FILE))[..256]);

        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join(FILE), &bytes).unwrap();
        assert_eq!(Roster::read(directory.path()).unwrap(), Some(roster));
        bytes[40] ^= 1;
        fs::write(directory.path().join(FILE), &bytes).unwrap();
        assert!(Roster::read(directory.path()).is_err());
    }
}
