//! How much of a record file was synced when its latest append began, in a file beside it.
//!
//! Any earlier value is true as well, and none merely proves nothing. So it is overwritten in place
//! and never synced, and a failure to write it is no error.

use std::io;
use std::path::Path;

use bytes::Buf;

use crate::storage::disk::{Disk, OpenMode};
use crate::storage::{StorageError, document, envelope};

const KIND: [u8; 8] = *b"RWFLOOR\0";
const EXTENSION: &str = "floor";

pub(super) struct Floor {
    /// That of the record file which it is about. Its replacement has another.
    pub salt: u64,
    pub bytes: u64,
}

impl Floor {
    pub async fn read(disk: &impl Disk, of: &Path) -> Result<Option<Self>, StorageError> {
        let parse = |mut payload: &[u8]| {
            let salt = payload.try_get_u64_le().ok()?;
            let bytes = payload.try_get_u64_le().ok()?;
            Some(Self { salt, bytes })
        };
        match document::load(disk, &of.with_added_extension(EXTENSION), KIND).await {
            Err(StorageError::Corrupt { .. }) => Ok(None),
            loaded => Ok(loaded?.as_deref().and_then(parse)),
        }
    }

    pub async fn note(self, disk: &impl Disk, of: &Path) {
        self.write(disk, of).await.ok();
    }

    async fn write(self, disk: &impl Disk, of: &Path) -> io::Result<()> {
        let path = of.with_added_extension(EXTENSION);
        let file = disk.open(&path, OpenMode::Create).await?;
        let payload = [self.salt, self.bytes].map(u64::to_le_bytes);
        let sealed = envelope::seal(disk, KIND, payload.as_flattened());
        disk.write(&file, 0, sealed).await
    }
}
