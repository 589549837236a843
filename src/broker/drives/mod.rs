//! The node's drives: which of them holds each replica, and what happens when one fills or fails.
//!
//! The roster on disk names a replica's drive before anything is written to it there, so a drive
//! that is gone leaves its replicas offline and never empty. The first drive, the *home*, also has
//! the controller's log, and the node stops without it. docs/drives.md has the rules.

mod placing;
mod recovery;
mod rules;
mod survey;
mod watching;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard, OnceLock};

pub use self::placing::place_new_replicas;
pub use self::recovery::{Recovery, StoreShare};
pub use self::survey::{survey, survey_space};
pub use self::watching::{start, tick};
use super::replica::Replica;
use super::shard::{Shard, Store};
use crate::metadata::{Image, Topic};
use crate::protocol::{NodeId, PartitionId};
use crate::runtime::{self, Priority};
use crate::storage::{DataDirectory, DriveSet, Layout, Log, Printable, Roster, StorageError};

const HOME: usize = 0;

/// Shared by all shards. A drive is known by its place here, which is also that of its stores.
pub struct Drives {
    all: Vec<Drive>,
    /// The replicas that are not on the home, as the saved roster has them.
    placements: Mutex<Placements>,
    /// Held while the placements change. `None` for a node that has only ever had one drive.
    roster: async_lock::Mutex<Option<Roster>>,
}

type Placements = BTreeMap<PartitionId, usize>;

struct Drive {
    id: u64,
    layout: Layout,
    /// Holds the lock.
    directory: Option<DataDirectory>,
    /// False for one that the node only remembers.
    is_given: bool,
    /// The operator has said that it will not come back.
    is_lost: bool,
    /// It stays out of use until the next start.
    failure: OnceLock<StorageError>,
}

impl Drives {
    pub fn new(set: DriveSet) -> Self {
        let known = set.roster.iter().flat_map(|roster| &roster.drives);
        let placements = (0..).zip(known).flat_map(|(drive, known)| {
            let ids = known.partitions.iter();
            ids.map(move |&id| (id, drive))
        });
        let mut drives = Self {
            all: Vec::new(),
            placements: Mutex::new(placements.collect()),
            roster: async_lock::Mutex::new(set.roster),
        };
        for (drive, found) in set.drives.into_iter().enumerate() {
            let failure = found.directory.as_ref().err().cloned();
            drives.all.push(Drive {
                id: found.id,
                layout: Layout::new(found.root),
                directory: found.directory.ok(),
                is_given: found.is_given,
                is_lost: found.is_lost,
                failure: OnceLock::new(),
            });
            if let Some(error) = failure {
                drives.record_failure(drive, error);
            }
        }
        drives
    }

    /// The directory with the controller's log, whose id is the node's.
    pub fn home(&self) -> &DataDirectory {
        let home = self.all[HOME].directory.as_ref();
        home.expect("a node does not start without it")
    }

    /// Those that have failed count too.
    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// The replicas of `node`, which is this one, whose drives have failed.
    pub fn offline_replicas(&self, image: &Image, node: NodeId) -> Vec<(PartitionId, usize)> {
        if self.healthy().count() == self.count() {
            return Vec::new();
        }
        let placements = self.placements();
        let placed = placements.iter().map(|(&id, &drive)| (id, drive));
        placed
            .filter(|&(id, drive)| self.has_failed(drive) && is_resident(image, node, id))
            .collect()
    }

    fn drive_of(&self, id: PartitionId) -> usize {
        self.placements().get(&id).copied().unwrap_or(HOME)
    }

    fn placements(&self) -> MutexGuard<'_, Placements> {
        self.placements.lock().expect("a panic ends the process")
    }

    fn has_failed(&self, drive: usize) -> bool {
        self.all[drive].failure.get().is_some()
    }

    fn healthy(&self) -> impl Iterator<Item = (usize, &Drive)> {
        let drives = self.all.iter().enumerate();
        drives.filter(|(_, drive)| drive.failure.get().is_none())
    }

    /// The cause, and on a second line the remedy.
    fn explain_failed_home(&self, error: &StorageError) -> String {
        let Drive { id, layout, .. } = &self.all[HOME];
        let root = Printable(layout.root());
        let has_others = self.count() > 1;
        let flag = match has_others {
            true => format!(" and --lost-drive {id:016x}, which keeps the other drives' data"),
            false => String::new(),
        };
        let refill = format!("start with an empty directory in its place{flag}");
        match error {
            StorageError::Corrupt { .. } => format!(
                "{error}\n  restore {root} from a backup. Or, if other nodes have replicas of its \
                 partitions, move it aside and {refill}; they then fill it again. If none \
                 has, see `ringwake log repair`"
            ),
            _ if has_others && !error.is_disk_full() && !error.is_out_of_files() => format!(
                "{error}\n  {}: {root} has the controller's log, which the node cannot run \
                 without. If that drive is gone for good and there are other nodes, {refill}",
                error.remedy()
            ),
            _ => format!("{error}\n  {}", error.remedy()),
        }
    }

    /// Returns whether this is news. Stores that are running have yet to be told.
    fn record_failure(&self, drive: usize, error: StorageError) -> bool {
        assert_ne!(drive, HOME, "the node stops instead");
        let Drive { id, layout, .. } = &self.all[drive];
        let is_news = self.all[drive].failure.set(error.clone()).is_ok();
        if is_news && !self.all[drive].is_lost {
            tracing::error!(
                "drive {id:016x} at {} is out of use: {error}\n  its replicas are filled again on \
                 other drives if they have a copy on another node. For the rest, bring the drive \
                 back and restart, or give their records up with --lost-drive {id:016x}",
                Printable(layout.root())
            );
        }
        is_news
    }
}

fn is_resident(image: &Image, node: NodeId, id: PartitionId) -> bool {
    let state = image.partition(id);
    state.is_some_and(|state| state.replica_on(node).is_some())
}

impl Shard {
    /// The store of the drive that holds a log.
    pub fn store_of(&self, log: &Log) -> &Store {
        self.stores.of(log)
    }

    /// A replica's log, on the drive that it has been given. If that has failed, it is offline.
    pub fn open_log(&self, topic_name: &str, id: PartitionId) -> Rc<Log> {
        let store = self.stores.on(self.drives.drive_of(id));
        store.open(topic_name, id)
    }
}

/// What keeps the node from storing what it should, as far as this shard can tell.
pub fn trouble(shard: &Shard) -> Option<String> {
    if let Some(store) = shard.stores.healthy().find(|store| store.is_full()) {
        let root = Printable(store.layout().root());
        return Some(match shard.drives.count() {
            1 => "the disk is full, and producers are refused".into(),
            _ => format!("the disk of {root} is full, and its partitions refuse producers"),
        });
    }
    let offline = (shard.drives).offline_replicas(&shard.cluster.image(), shard.cluster.node_id());
    let root = Printable(shard.drives.all[offline.first()?.1].layout.root());
    let count = offline.len();
    Some(format!(
        "the drive at {root} is out of use; replicas offline: {count}"
    ))
}

pub fn is_any_on_a_full_drive(shard: &Shard, mut ids: impl Iterator<Item = PartitionId>) -> bool {
    let is_full = |replica: &mut Replica| Ok(shard.store_of(&replica.log).is_full());
    shard.stores.healthy().any(Store::is_full)
        && ids.any(|id| shard.replicas.with(id, is_full) == Ok(true))
}

/// Removes a deleted topic's files from every drive, in the background. No store may hold its logs.
pub fn remove_topic(shard: &Shard, topic: &Topic) {
    for store in shard.stores.healthy() {
        let directory = store.layout().topic(&topic.name, topic.id);
        let (trash, name) = (store.trash().clone(), topic.id.to_string());
        let disk = store.disk().clone();
        runtime::spawn_in(Priority::Background, async move {
            if let Err(error) = trash.throw(&disk, &directory, &name).await {
                tracing::warn!("{error}; it stays until the next start");
            }
        });
    }
}
