//! Which logs a command is about: from paths and flags to opened data directories.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use clap::Args;

use super::LogError;
use super::catalog::Catalog;
use crate::protocol::{PartitionId, TopicId};
use crate::storage::offline::{
    Access, Claim, Inventory, PlainDisk, SEGMENT_SUFFIX, SegmentName, StoredLog, topic_of,
};
use crate::storage::{Layout, Printable};

const DEFAULT_DIRECTORY: &str = "./data";
pub(super) const DISK: PlainDisk = PlainDisk::ReadOnly;

#[derive(Args)]
pub(super) struct Selection {
    /// Data directories, topics' or partitions' directories, or segment files [default: ./data]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// The same as a PATH; may be repeated
    #[arg(long, value_name = "DIR")]
    data_dir: Vec<PathBuf>,

    /// Only this topic
    #[arg(long, short, value_name = "NAME")]
    topic: Option<String>,

    /// Only this partition of --topic
    #[arg(long, short, value_name = "N", requires = "topic")]
    partition: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Goes on without the lock.
    Look,
    Check,
    /// A segment stands for its partition.
    Change,
}

/// How much of a data directory a path names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scope {
    Everything,
    Topic(TopicId),
    Partition(PartitionId),
    Segment(PartitionId, SegmentName),
}

/// A data directory, or segments that lie outside any.
pub(super) struct Site {
    pub path: PathBuf,
    pub inventory: Option<Inventory>,
    /// Whether nothing in it was left out.
    pub is_whole: bool,
    pub is_in_use: bool,
    chosen: BTreeSet<PartitionId>,
    /// Single segments and loose files, as logs of their own.
    extracts: Vec<StoredLog>,
    _claim: Option<Claim>,
}

impl Site {
    pub fn logs(&self) -> impl Iterator<Item = &StoredLog> {
        let all = self.inventory.iter().flat_map(|it| &it.logs);
        (all.filter(|log| self.chosen.contains(&log.id))).chain(&self.extracts)
    }

    async fn loose(path: PathBuf) -> Result<Self, LogError> {
        let log = match (path.is_dir(), segment_name(&path), path.parent()) {
            (true, ..) => Some(StoredLog::loose(&DISK, &path).await?),
            (_, Some(name), Some(parent)) => {
                Some(StoredLog::loose(&DISK, parent).await?.only(name))
            }
            _ => None,
        };
        let Some(log) = log.filter(StoredLog::has_files) else {
            return Err(LogError::NotALog(path));
        };
        Ok(Self {
            path,
            inventory: None,
            is_whole: false,
            is_in_use: false,
            chosen: BTreeSet::new(),
            extracts: vec![log],
            _claim: None,
        })
    }
}

impl Selection {
    pub async fn open(&self, purpose: Purpose) -> Result<(Vec<Site>, Catalog), LogError> {
        let (mut sites, mut roots) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for path in self.given_paths() {
            let real = (path.canonicalize()).map_err(|source| LogError::Open { path, source })?;
            match locate(&real) {
                Some((root, scope)) => roots.entry(root).or_default().push(scope),
                None => sites.push(Site::loose(real).await?),
            }
        }
        if let Some(site) = sites.first().filter(|_| purpose == Purpose::Change) {
            return Err(LogError::Loose(site.path.clone()));
        }
        let claims = roots.keys().map(|root| claim(root, purpose));
        let claims: Vec<_> = claims.collect::<Result<_, _>>()?;
        let catalog = Catalog::read(roots.keys()).await?;
        for ((root, scopes), claim) in roots.into_iter().zip(claims) {
            let layout = Layout::new(&root);
            let inventory = Inventory::take(&DISK, &layout, |it| catalog.name_of(it)).await?;
            let (chosen, extracts) = self.choose(&inventory, &catalog, &scopes, purpose);
            sites.push(Site {
                path: root,
                inventory: Some(inventory),
                is_whole: scopes.contains(&Scope::Everything) && self.topic.is_none(),
                is_in_use: claim.is_none(),
                chosen,
                extracts,
                // A pager may keep a dump waiting for as long as it likes.
                _claim: claim.filter(|_| purpose != Purpose::Look),
            });
        }
        if let Some(topic) = &self.topic
            && !sites
                .iter()
                .flat_map(Site::logs)
                .any(|log| self.admits(log))
        {
            return Err(LogError::NoSuchLog(match self.partition {
                Some(partition) => format!("partition {partition} of {topic:?}"),
                None => format!("{topic:?}"),
            }));
        }
        Ok((sites, catalog))
    }

    fn given_paths(&self) -> Vec<PathBuf> {
        match [&self.paths[..], &self.data_dir].concat() {
            paths if paths.is_empty() => vec![DEFAULT_DIRECTORY.into()],
            paths => paths,
        }
    }

    fn admits(&self, log: &StoredLog) -> bool {
        (self.topic.is_none() || self.topic == log.topic)
            && self.partition.is_none_or(|index| index == log.id.index)
    }

    fn choose(
        &self,
        inventory: &Inventory,
        catalog: &Catalog,
        scopes: &[Scope],
        purpose: Purpose,
    ) -> (BTreeSet<PartitionId>, Vec<StoredLog>) {
        let (mut chosen, mut extracts) = (BTreeSet::new(), Vec::new());
        // A checkpoint may still list a topic that has been deleted since.
        let exists = |log: &&StoredLog| log.topic.is_some() || catalog.is_empty();
        for log in (inventory.logs.iter().filter(exists)).filter(|log| self.admits(log)) {
            for &scope in scopes {
                let is_chosen = match scope {
                    Scope::Everything => true,
                    Scope::Topic(topic) => topic == log.id.topic,
                    Scope::Segment(id, name) if id == log.id && purpose != Purpose::Change => {
                        extracts.push(log.only(name));
                        false
                    }
                    Scope::Partition(id) | Scope::Segment(id, _) => id == log.id,
                };
                chosen.extend(is_chosen.then_some(log.id));
            }
        }
        (chosen, extracts)
    }
}

/// `None` if a broker has the directory, and that does not matter.
fn claim(root: &Path, purpose: Purpose) -> Result<Option<Claim>, LogError> {
    let access = match purpose {
        Purpose::Look | Purpose::Check => Access::Read,
        Purpose::Change => Access::Write,
    };
    let path = root.to_owned();
    match Claim::take(root, access).map_err(|source| LogError::Open { path, source })? {
        Ok(claim) => Ok(Some(claim)),
        Err(_) if purpose == Purpose::Look => Ok(None),
        Err(process) => Err(LogError::InUse {
            root: root.to_owned(),
            process,
        }),
    }
}

/// The data directory that a real path is in, if it is one of its logs or the directory itself.
fn locate(path: &Path) -> Option<(PathBuf, Scope)> {
    let root = path.ancestors().find(|it| it.join("identity").is_file())?;
    let parts = path.strip_prefix(root).ok()?.iter().map(|it| it.to_str());
    let partition = |topic: &str, index: &str| {
        let (topic, index) = (topic_of(topic)?, index.parse().ok()?);
        Some(PartitionId { topic, index })
    };
    let scope = match parts.collect::<Option<Vec<_>>>()?[..] {
        [] | ["topics"] => Scope::Everything,
        ["topics", topic] => Scope::Topic(topic_of(topic)?),
        ["topics", topic, index] => Scope::Partition(partition(topic, index)?),
        ["topics", topic, index, _] => {
            Scope::Segment(partition(topic, index)?, segment_name(path)?)
        }
        _ => return None,
    };
    Some((root.to_owned(), scope))
}

fn segment_name(path: &Path) -> Option<SegmentName> {
    SegmentName::parse(path.file_name()?.to_str()?, SEGMENT_SUFFIX)
}

/// What people call a log: `orders/3`.
pub(super) fn title(log: &StoredLog) -> String {
    match &log.topic {
        Some(topic) => format!("{}/{}", topic.escape_debug(), log.id.index),
        None if log.id.topic == TopicId::NONE => Printable(&log.directory).to_string(),
        None => format!("{}/{}", log.id.topic, log.id.index),
    }
}
