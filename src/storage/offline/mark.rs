//! The file `repaired`, which keeps a repaired replica from passing for a whole one. A repair
//! writes it, and the node removes it once it has acted on it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::ErrorKind;
use std::path::Path;

use super::check::Findings;
use super::inventory::Inventory;
use crate::protocol::{Offset, PartitionId, TopicId};
use crate::storage::disk::Disk;
use crate::storage::{StorageError, document};

const FILE: &str = "repaired";
const KIND: [u8; 8] = *b"repaired";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RepairMark {
    /// Whether any log of the directory may lack batches at its end.
    pub may_lack_ends: bool,
    /// Where each stretch of dropped offsets starts and ends.
    pub dropped: BTreeSet<(PartitionId, Offset, Offset)>,
}

impl RepairMark {
    pub async fn load(disk: &impl Disk, root: &Path) -> Result<Option<Self>, StorageError> {
        let path = root.join(FILE);
        let Some(bytes) = document::load(disk, &path, KIND).await? else {
            return Ok(None);
        };
        let mark = str::from_utf8(&bytes).ok().and_then(Self::parse);
        (mark.map(Some)).ok_or_else(|| StorageError::corrupt(&path, "a line is malformed"))
    }

    pub async fn remove(disk: &impl Disk, root: &Path) -> Result<(), StorageError> {
        let path = root.join(FILE);
        match disk.remove_file(&path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(StorageError::io("remove", &path)),
        }
    }

    pub(super) async fn save(&self, disk: &impl Disk, root: &Path) -> Result<(), StorageError> {
        document::save(disk, &root.join(FILE), KIND, self.to_string().as_bytes()).await
    }

    pub(super) fn note(
        &mut self,
        inventory: &Inventory,
        findings: &BTreeMap<PartitionId, Findings>,
    ) {
        self.may_lack_ends |= inventory.is_partial;
        for (&id, found) in findings {
            self.may_lack_ends |= found.may_lack_its_end;
            let lost = found.damage.iter().map(|it| &it.lost);
            let lost = lost.filter(|lost| !lost.is_empty());
            (self.dropped).extend(lost.map(|lost| (id, lost.start, lost.end)));
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let mut mark = Self::default();
        for line in text.lines() {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["ends"] => mark.may_lack_ends = true,
                ["dropped", topic, index, start, end] => {
                    let topic = TopicId(u128::from_str_radix(topic, 16).ok()?.to_be_bytes());
                    let index = index.parse().ok()?;
                    let (start, end) = (Offset(start.parse().ok()?), Offset(end.parse().ok()?));
                    (mark.dropped).insert((PartitionId { topic, index }, start, end));
                }
                _ => return None,
            }
        }
        Some(mark)
    }
}

impl fmt::Display for RepairMark {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.may_lack_ends {
            writeln!(formatter, "ends")?;
        }
        for (PartitionId { topic, index }, start, end) in &self.dropped {
            writeln!(formatter, "dropped {topic} {index} {start} {end}")?;
        }
        Ok(())
    }
}
