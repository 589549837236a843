//! Where logs, journals and checkpoints live in a data directory.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use crate::protocol::{Offset, PartitionId, TopicId};

pub const SEGMENT_SUFFIX: &str = ".log";
pub const INDEX_SUFFIX: &str = ".index";
pub const LOSS_SUFFIX: &str = ".lossy";
const DROP_SUFFIX: &str = ".dropped";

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

    pub fn scrub_bookmark(&self, shard: u16) -> PathBuf {
        self.journals().join(format!("{shard}.scrub"))
    }

    /// An empty file by which an offline repair says that any log may lack its end.
    pub fn loss_marker(&self, generation: u64) -> PathBuf {
        (self.journals()).join(format!("{generation:016x}{LOSS_SUFFIX}"))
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

/// What the files of a segment are called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SegmentName {
    pub base: Offset,
    /// Zero as it was appended, and higher each time the cleaner writes it anew.
    pub revision: u32,
}

impl SegmentName {
    pub fn appended(base: Offset) -> Self {
        Self { base, revision: 0 }
    }

    /// The segment whose file has this name, which ends in `suffix`.
    pub fn parse(file_name: &str, suffix: &str) -> Option<Self> {
        let stem = file_name.strip_suffix(suffix)?;
        let (base, revision) = stem.split_once('.').unwrap_or((stem, "0"));
        let name = Self {
            base: Offset(base.parse().ok()?),
            revision: revision.parse().ok()?,
        };
        (name.to_string() == stem).then_some(name)
    }

    /// The segments that have a file among these, which ends in `suffix`.
    pub fn among(file_names: &[String], suffix: &str) -> BTreeSet<Self> {
        let parse = |name: &String| Self::parse(name, suffix);
        file_names.iter().filter_map(parse).collect()
    }
}

impl fmt::Display for SegmentName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.revision {
            0 => write!(formatter, "{:020}", self.base.0),
            revision => write!(formatter, "{:020}.{revision}", self.base.0),
        }
    }
}

pub fn segment(directory: &Path, name: SegmentName) -> PathBuf {
    directory.join(format!("{name}{SEGMENT_SUFFIX}"))
}

pub fn index(directory: &Path, name: SegmentName) -> PathBuf {
    directory.join(format!("{name}{INDEX_SUFFIX}"))
}

/// An empty file by which an offline repair says that it has dropped records from `offset` on.
pub fn drop_marker(directory: &Path, offset: Offset) -> PathBuf {
    directory.join(format!("{}{DROP_SUFFIX}", SegmentName::appended(offset)))
}

/// The offset of the [`drop_marker`] that has this name.
pub fn dropped_from(file_name: &str) -> Option<Offset> {
    Some(SegmentName::parse(file_name, DROP_SUFFIX)?.base)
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
        let segment_of = |name: &str| SegmentName::parse(name, SEGMENT_SUFFIX);
        for revision in [0, 12] {
            let base = Offset(42);
            let wanted = SegmentName { base, revision };
            assert_eq!(segment_of(name(&segment(directory, wanted))), Some(wanted));
            assert_eq!(segment_of(name(&index(directory, wanted))), None);
        }
        assert_eq!(segment_of("42.log"), None);
    }
}
