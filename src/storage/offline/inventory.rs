//! What a data directory holds: its logs as the checkpoints and journals know them, and their files.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::rounds;
use crate::protocol::{Offset, PartitionId, TopicId};
use crate::storage::checkpoint::Checkpoint;
use crate::storage::disk::Disk;
use crate::storage::layout::{self, SEGMENT_SUFFIX, SegmentName};
use crate::storage::log::Extent;
use crate::storage::{Layout, Manifest, Replay, StorageError};

/// How much is known of a log besides its files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// All that recovery would know.
    Whole,
    /// Its checkpoint, but its journal has lost rounds.
    Checkpoint,
    /// No checkpoint says what the files should hold.
    FilesAlone,
}

pub struct StoredLog {
    pub id: PartitionId,
    /// `None` if the topic has no directory, and the metadata does not name it either.
    pub topic: Option<String>,
    pub directory: PathBuf,
    pub trust: Trust,
    pub(super) files: BTreeSet<SegmentName>,
    pub(super) replay: Replay,
    /// Whose checkpoint or journal mentions it.
    pub(super) shard: Option<u16>,
}

impl StoredLog {
    /// The segments in a directory that is not part of a data directory.
    pub async fn loose(disk: &impl Disk, directory: &Path) -> Result<Self, StorageError> {
        let id = PartitionId {
            topic: TopicId::NONE,
            index: 0,
        };
        Ok(Self {
            id,
            topic: None,
            directory: directory.to_owned(),
            trust: Trust::FilesAlone,
            files: segment_files(disk, directory).await?,
            replay: Replay::empty(id),
            shard: None,
        })
    }

    /// This segment's file as a log by itself, whatever its place in this one.
    pub fn only(&self, name: SegmentName) -> Self {
        let mut alone = Self {
            id: self.id,
            topic: self.topic.clone(),
            directory: self.directory.clone(),
            trust: Trust::FilesAlone,
            files: [name].into(),
            replay: Replay::empty(self.id),
            shard: None,
        };
        let known = &self.replay.snapshot;
        let is_it = |extent: &Extent| extent.name() == name;
        if let Some(place) = self.extents().iter().position(is_it) {
            let extent = self.extents()[place];
            alone.trust = Trust::Whole;
            let snapshot = &mut alone.replay.snapshot;
            (snapshot.start, snapshot.end) = (known.start, extent.end.offset);
            snapshot.segments = vec![extent];
            snapshot.epochs.clone_from(&known.epochs);
            alone.replay.unfinished_cut = self.replay.unfinished_cut;
        }
        alone
    }

    /// The records below this are deleted, though a segment may still hold them.
    pub fn start(&self) -> Offset {
        self.replay.snapshot.start
    }

    pub fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    /// The size of the segments at the last checkpoint.
    pub fn checkpointed_bytes(&self) -> u64 {
        self.extents().iter().map(|it| it.end.position).sum()
    }

    pub fn path(&self, name: SegmentName) -> PathBuf {
        layout::segment(&self.directory, name)
    }

    /// The segments that a checkpoint vouches for, but for those removed since.
    pub(super) fn extents(&self) -> &[Extent] {
        let snapshot = &self.replay.snapshot;
        match self.trust {
            Trust::FilesAlone => &[],
            _ => &snapshot.segments[snapshot.removed_segments(&self.files)..],
        }
    }
}

pub struct Inventory {
    pub layout: Layout,
    /// What is wrong with the manifest, the checkpoints and the journals.
    pub faults: Vec<StorageError>,
    /// By topic name and partition.
    pub logs: Vec<StoredLog>,
    /// Whether a checkpoint or a round is lost, so that any log may lack its end.
    pub is_partial: bool,
    /// Whether a journal ends in a round that a crash has torn, or that is damaged.
    pub is_torn: bool,
    pub(super) manifest: Manifest,
}

type Known = BTreeMap<PartitionId, (u16, Trust, Replay)>;

impl Inventory {
    /// `name_of` is asked for the topics that have no directory.
    pub async fn take(
        disk: &impl Disk,
        layout: &Layout,
        name_of: impl Fn(TopicId) -> Option<String>,
    ) -> Result<Self, StorageError> {
        let mut inventory = Self {
            layout: layout.clone(),
            faults: Vec::new(),
            logs: Vec::new(),
            is_partial: false,
            is_torn: false,
            manifest: Manifest::default(),
        };
        // That of the logs which no checkpoint or journal mentions.
        let mut least_trust = Trust::Whole;
        match inventory.note(Manifest::open(disk, layout, false).await)? {
            Some(manifest) => inventory.manifest = manifest,
            None => match guess_manifest(&list(disk, &layout.journals()).await?) {
                Some(manifest) => inventory.manifest = manifest,
                None => least_trust = Trust::FilesAlone,
            },
        }
        let mut known = Known::new();
        for shard in 0..inventory.manifest.shards {
            let (trust, replays) = inventory.read_shard(disk, shard).await?;
            if trust == Trust::FilesAlone || least_trust == Trust::Whole {
                least_trust = trust;
            }
            known.extend((replays.into_iter()).map(|(id, replay)| (id, (shard, trust, replay))));
        }
        inventory.is_partial = least_trust != Trust::Whole;
        (inventory.list_logs(disk, known, least_trust, name_of)).await?;
        Ok(inventory)
    }

    async fn read_shard(
        &mut self,
        disk: &impl Disk,
        shard: u16,
    ) -> Result<(Trust, BTreeMap<PartitionId, Replay>), StorageError> {
        let read = Replay::read_to_end(disk, &self.layout, self.manifest, shard).await;
        if let Some((replays, is_torn)) = self.note(read)? {
            self.is_torn |= is_torn;
            return Ok((Trust::Whole, replays));
        }
        let generation = self.manifest.generation;
        let checkpoint = Checkpoint::load(disk, &self.layout.checkpoint(shard, generation)).await;
        let (trust, first_round, snapshots) = match checkpoint {
            Ok(it) => (Trust::Checkpoint, Some(it.mark.round), it.logs),
            Err(_) => (Trust::FilesAlone, None, Vec::new()),
        };
        let replays = snapshots.into_iter().map(|it| (it.id, Replay::new(it)));
        let (mut replays, path) = (replays.collect(), self.layout.journal(shard));
        rounds::salvage(disk, &path, generation, first_round, &mut replays).await?;
        Ok((trust, replays))
    }

    async fn list_logs(
        &mut self,
        disk: &impl Disk,
        mut known: Known,
        least_trust: Trust,
        name_of: impl Fn(TopicId) -> Option<String>,
    ) -> Result<(), StorageError> {
        let mut ids: BTreeSet<_> = known.keys().copied().collect();
        let mut names = BTreeMap::new();
        for entry in list(disk, &self.layout.topics()).await? {
            let (Some(topic), Some((name, _))) = (layout::topic_of(&entry), entry.rsplit_once('.'))
            else {
                continue;
            };
            names.insert(topic, name.to_owned());
            let partitions = list(disk, &self.layout.topics().join(&entry)).await?;
            let indexes = partitions.iter().filter_map(|name| name.parse().ok());
            ids.extend(indexes.map(|index| PartitionId { topic, index }));
        }
        for id in ids {
            let topic = name_of(id.topic).or_else(|| names.get(&id.topic).cloned());
            let directory = (self.layout).partition(topic.as_deref().unwrap_or_default(), id);
            let (shard, trust, replay) = match known.remove(&id) {
                Some((shard, trust, replay)) => (Some(shard), trust, replay),
                None => (None, least_trust, Replay::empty(id)),
            };
            let mut log = StoredLog {
                id,
                topic,
                files: segment_files(disk, &directory).await?,
                directory,
                trust,
                replay,
                shard,
            };
            // A lost round may have said that other files took the place of those that are gone.
            let is_gone = |extent: &Extent| !log.files.contains(&extent.name());
            let is_outdated = match log.extents() {
                [] => (log.files.first()).is_some_and(|it| it.base != log.replay.snapshot.end),
                extents => extents.iter().any(is_gone),
            };
            if trust == Trust::Checkpoint && is_outdated {
                log.trust = Trust::FilesAlone;
            }
            self.logs.push(log);
        }
        (self.logs).sort_by(|one, other| (&one.topic, one.id).cmp(&(&other.topic, other.id)));
        Ok(())
    }

    /// Takes note of damage. Any other error, such as a missing right, is no reason to repair.
    fn note<T>(&mut self, result: Result<T, StorageError>) -> Result<Option<T>, StorageError> {
        let is_damage = |error: &StorageError| match error {
            StorageError::Corrupt { .. } => true,
            StorageError::Io { source, .. } => {
                source.kind() == ErrorKind::NotFound || source.raw_os_error() == Some(libc::EIO)
            }
            StorageError::NewerFormat { .. } => false,
        };
        match result {
            Err(error) if is_damage(&error) => {
                self.faults.push(error);
                Ok(None)
            }
            result => result.map(Some),
        }
    }
}

/// What the manifest said, if the files beside it are all of one generation.
fn guess_manifest(names: &[String]) -> Option<Manifest> {
    let (mut generations, mut shards) = (BTreeSet::new(), 0);
    for name in names {
        let shard = match name.split('.').collect::<Vec<_>>()[..] {
            [shard, "journal"] => shard,
            [shard, generation, "checkpoint"] => {
                generations.extend(u64::from_str_radix(generation, 16));
                shard
            }
            _ => continue,
        };
        shards = shards.max(shard.parse().map_or(0, |it: u16| it.saturating_add(1)));
    }
    let generation = generations.pop_first().filter(|_| generations.is_empty())?;
    Some(Manifest { generation, shards })
}

async fn segment_files(
    disk: &impl Disk,
    directory: &Path,
) -> Result<BTreeSet<SegmentName>, StorageError> {
    let names = list(disk, directory).await?;
    Ok(SegmentName::among(&names, SEGMENT_SUFFIX))
}

pub(super) async fn list(disk: &impl Disk, directory: &Path) -> Result<Vec<String>, StorageError> {
    match disk.list(directory).await {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(Vec::new())
        }
        listed => listed.map_err(StorageError::io("list", directory)),
    }
}
