//! Where logs, journals and checkpoints live in a data directory.

use std::path::{Path, PathBuf};

use crate::protocol::{Offset, PartitionId, TopicId};

/// Leaves room for the id within a file name's 255 bytes.
const MAX_NAME_BYTES: usize = 200;

#[derive(Clone, Debug)]
pub struct Layout {
    root: PathBuf,
}

impl Layout {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn journals(&self) -> PathBuf {
        self.root.join("journals")
    }

    pub fn manifest(&self) -> PathBuf {
        self.journals().join("manifest")
    }

    pub fn journal(&self, shard: u16) -> PathBuf {
        self.journals().join(format!("{shard}.journal"))
    }

    pub fn checkpoint(&self, shard: u16, generation: u64) -> PathBuf {
        self.journals()
            .join(format!("{shard}.{generation:016x}.checkpoint"))
    }

    pub fn topics(&self) -> PathBuf {
        self.root.join("topics")
    }

    pub fn trash(&self) -> PathBuf {
        self.root.join("trash")
    }

    /// Topic names are ASCII and hold no separator, which the controller has checked.
    pub fn topic(&self, name: &str, id: TopicId) -> PathBuf {
        self.topics().join(format!("{name:.MAX_NAME_BYTES$}.{id}"))
    }

    pub fn partition(&self, topic_name: &str, id: PartitionId) -> PathBuf {
        self.topic(topic_name, id.topic).join(id.index.to_string())
    }
}

/// The topic whose directory has this name.
pub fn topic_of(name: &str) -> Option<TopicId> {
    let (_, id) = name.rsplit_once('.').filter(|(_, id)| id.len() == 32)?;
    Some(TopicId(u128::from_str_radix(id, 16).ok()?.to_be_bytes()))
}

pub fn segment(directory: &Path, base: Offset) -> PathBuf {
    directory.join(format!("{:020}.log", base.0))
}

pub fn index(directory: &Path, base: Offset) -> PathBuf {
    directory.join(format!("{:020}.index", base.0))
}

/// The first offset of the segment whose file has this name.
pub fn segment_of(name: &str) -> Option<Offset> {
    let digits = name
        .strip_suffix(".log")
        .filter(|digits| digits.len() == 20)?;
    digits.parse().ok().map(Offset)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(path: &Path) -> &str {
        path.file_name().unwrap().to_str().unwrap()
    }

    #[test]
    fn the_longest_topic_name_fits_a_file_name_and_leads_back_to_its_id() {
        let id = TopicId([0xa7; 16]);
        let path = Layout::new("/data").topic(&"a.b".repeat(83), id);
        assert!(name(&path).len() <= 255);
        assert_eq!(topic_of(name(&path)), Some(id));
        assert_eq!(topic_of("lost+found"), None);
    }

    #[test]
    fn only_segment_files_are_taken_for_segments() {
        let directory = Path::new("/data");
        assert_eq!(
            segment_of(name(&segment(directory, Offset(42)))),
            Some(Offset(42))
        );
        assert_eq!(segment_of(name(&index(directory, Offset(42)))), None);
        assert_eq!(segment_of("42.log"), None);
    }
}
