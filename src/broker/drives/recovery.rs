//! The drives' part of a start, in the order of the steps here. A drive other than the home that
//! fails in any of them is left out, and its replicas are offline.
//!
//! The last run may have had another number of shards, so its journals are read by whoever is free,
//! and what they hold is passed to each partition's owner in this run.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use futures_util::future::join_all;

use super::rules::{Load, has_whole_copy_elsewhere};
use super::{Drive, Drives, HOME, Placements, is_resident, placing};
use crate::broker::cluster::Cluster;
use crate::broker::quorum::keep_orphans;
use crate::broker::replica::roll_policy;
use crate::broker::shard::Store;
use crate::broker::{StartError, now_ms};
use crate::controller::GroupId;
use crate::metadata::Image;
use crate::protocol::{NodeId, PartitionId};
use crate::runtime::{self, ShardId};
use crate::storage::disk::{DirectDisk, Disk};
use crate::storage::{
    DirectoryFault, Layout, Manifest, Printable, Replay, Resident, StorageError, StoreOptions,
    Stores, Sweeper, Trash, remove_deleted_topics, set_aside,
};

pub struct Recovery {
    pub drives: Arc<Drives>,
    /// That of this run, on every drive.
    manifest: Manifest,
    reserve_bytes: u64,
    trashes: Vec<Trash>,
    findings: Vec<Mutex<Findings>>,
}

/// What one step leaves for the next, on one drive.
#[derive(Default)]
struct Findings {
    last_run: Manifest,
    replays: BTreeMap<PartitionId, Replay>,
    has_torn_journal: bool,
    sweeper: Option<Sweeper>,
}

/// What one shard's stores may use between them.
#[derive(Clone, Copy)]
pub struct StoreShare {
    pub memory_bytes: usize,
    pub open_files: usize,
}

impl Recovery {
    pub fn new(drives: Drives, shards: u16, reserve_bytes: u64) -> Self {
        let (mut trashes, mut findings) = (Vec::new(), Vec::new());
        for drive in &drives.all {
            let (trash, sweeper) = Trash::new(&drive.layout, reserve_bytes);
            if drive.directory.is_some() {
                sweeper.make_room();
            }
            trashes.push(trash);
            findings.push(Mutex::new(Findings {
                sweeper: Some(sweeper),
                ..Findings::default()
            }));
        }
        let generation = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), now_ms());
        Self {
            drives: Arc::new(drives),
            manifest: Manifest { generation, shards },
            reserve_bytes,
            trashes,
            findings,
        }
    }

    /// On shard 0. New drives enter the roster before anything makes them count as used.
    pub async fn open_manifests(&self) -> Result<(), StartError> {
        let placements = self.drives.placements().clone();
        self.save_roster(placements).await?;
        self.on_each(async |place, drive| {
            // The manifest is made before the cluster id is recorded.
            let is_new = (drive.directory.as_ref()).is_some_and(|it| it.cluster_id().is_none());
            let last_run = Manifest::open(&DirectDisk::default(), &drive.layout, is_new).await?;
            self.findings(place).last_run = last_run;
            Ok(())
        })
        .await
    }

    /// On every shard.
    pub async fn read_journals(&self, shard: ShardId) -> Result<(), StartError> {
        self.on_each(async |place, drive| {
            let last_run = self.findings(place).last_run;
            for journal in (shard.0..last_run.shards).step_by(self.manifest.shards.into()) {
                let disk = DirectDisk::default();
                let read = Replay::read_to_end(&disk, &drive.layout, last_run, journal);
                let (replays, is_torn) = read.await?;
                if is_torn {
                    tracing::warn!(
                        "{} ends in a torn or damaged round, which is dropped; any replicas on \
                         other nodes are preferred as leaders, and fill in what it held",
                        Printable(&drive.layout.journal(journal))
                    );
                }
                let mut findings = self.findings(place);
                findings.replays.extend(replays);
                findings.has_torn_journal |= is_torn;
            }
            Ok(())
        })
        .await
    }

    /// Such a round may have been damaged after it was synced, so the controller must be told.
    pub fn has_torn_journal(&self) -> bool {
        (self.drives.healthy()).any(|(place, _)| self.findings(place).has_torn_journal)
    }

    /// On shard 0, before anything that the image lacks is removed.
    pub async fn keep_orphans(
        &self,
        image: &Arc<Image>,
        node: NodeId,
        group: GroupId,
    ) -> Result<(), StartError> {
        self.on_each(async |place, drive| {
            let journalled: Vec<_> = self.findings(place).replays.keys().copied().collect();
            let (layout, image) = (drive.layout.clone(), image.clone());
            let belongs_here = move |id| is_resident(&image, node, id);
            runtime::unblock(move || keep_orphans(&layout, group, &journalled, belongs_here)).await
        })
        .await
    }

    /// On shard 0, with the first image that holds this start's registration.
    pub async fn arrange(&self, image: &Image, node: NodeId) -> Result<(), StartError> {
        for (place, drive) in self.drives.healthy() {
            let directory = drive.directory.as_ref().expect("it is healthy");
            match directory.record_cluster_id(image.cluster_id()) {
                Err(error) if matches!(error.fault, DirectoryFault::AnotherCluster { .. }) => {
                    return Err(StartError::Directory(error));
                }
                Err(error) => self.leave_out(place, error.into_cause())?,
                Ok(()) => {}
            }
        }
        self.on_each(async |_, drive| {
            let exists = |topic| image.topic_by_id(topic).is_some();
            remove_deleted_topics(&DirectDisk::default(), &drive.layout, exists).await
        })
        .await?;
        if self.drives.count() > 1 {
            self.place_newcomers(image, node).await?;
        }
        Ok(())
    }

    /// Gives drives to the replicas that the node got while it was down, or that are still empty.
    async fn place_newcomers(&self, image: &Image, node: NodeId) -> Result<(), StartError> {
        let at_home = partitions_in(&self.drives.all[HOME].layout, image).await?;
        let (mut newcomers, mut counts) = (Vec::new(), vec![0; self.drives.count()]);
        let partitions = image.topics().flat_map(|topic| topic.numbered());
        for (id, _) in partitions.filter(|(_, state)| state.replica_on(node).is_some()) {
            let has_records =
                at_home.contains(&id) || self.findings(HOME).replays.contains_key(&id);
            match self.drives.drive_of(id) {
                HOME if !has_records => newcomers.push(id),
                drive => counts[drive] += 1,
            }
        }
        let mut loads = Vec::new();
        for (place, drive) in self.drives.healthy() {
            let free_bytes = DirectDisk::default().free_bytes(drive.layout.root()).await;
            loads.push(Load {
                drive: place,
                is_full: free_bytes.unwrap_or(0) <= self.reserve_bytes,
                replicas: counts[place],
                bytes: 0,
            });
        }
        let mut placements = self.drives.placements_in(image, node);
        placing::place(&mut placements, &newcomers, &mut loads);
        self.save_roster(placements).await
    }

    /// On every shard.
    pub async fn recover_stores(
        &self,
        shard: ShardId,
        cluster: &Cluster,
        share: StoreShare,
    ) -> Result<Vec<Store>, StartError> {
        let recover = async |(place, residents): (usize, Vec<Resident>)| {
            let options = StoreOptions {
                layout: self.drives.all[place].layout.clone(),
                trash: self.trashes[place].clone(),
                shard: shard.0,
                shards: self.manifest.shards,
                drive: place,
                drives: self.drives.count(),
                generation: self.manifest.generation,
                journal_bytes: cluster.settings().journal_bytes,
                memory_bytes: share.memory_bytes,
                open_files: share.open_files,
                reserve_bytes: self.reserve_bytes,
            };
            let disk = DirectDisk::default();
            let recovered = match self.drives.all[place].failure.get() {
                Some(error) => Err(error.clone()),
                None => Store::recover(disk.clone(), options.clone(), residents, now_ms()).await,
            };
            recovered.or_else(|error| {
                self.leave_out(place, error.clone())?;
                Ok(Store::failed(disk, options, error))
            })
        };
        let by_drive = self.residents(shard, cluster).into_iter().enumerate();
        join_all(by_drive.map(recover)).await.into_iter().collect()
    }

    fn residents(&self, shard: ShardId, cluster: &Cluster) -> Vec<Vec<Resident>> {
        let image = cluster.image();
        let mut by_drive: Vec<_> = self.findings.iter().map(|_| Vec::new()).collect();
        for topic in image.topics() {
            let roll = roll_policy(&cluster.topic_settings(topic));
            for (id, state) in topic.numbered() {
                if image.shard_of(cluster.node_id(), state) == Some(shard.0) {
                    let drive = self.drives.drive_of(id);
                    by_drive[drive].push(Resident {
                        id,
                        topic_name: topic.name.clone(),
                        roll,
                        leader_epoch: state.leader_epoch,
                        replay: self.findings(drive).replays.remove(&id),
                    });
                }
            }
        }
        by_drive
    }

    /// On shard 0, with its own stores, once all shards have theirs.
    pub async fn commit(&self, stores: &[Store], cluster: &Cluster) -> Result<(), StartError> {
        let (image, node) = (cluster.image(), cluster.node_id());
        self.on_each(async |place, drive| {
            let disk = DirectDisk::default();
            self.manifest.commit(&disk, &drive.layout).await?;
            // What is left belongs to deleted topics, or to replicas that are elsewhere by now.
            self.findings(place).replays.clear();
            let sweeper = self.findings(place).sweeper.take();
            sweeper.expect("only shard 0 takes it").start()?;
            if self.drives.count() > 1 {
                self.clear_stale_copies(&stores[place], place, &image, node)
                    .await?;
            }
            Ok(())
        })
        .await
    }

    /// Removes what a drive still has of replicas that began again on another while it was away.
    /// A copy that may be the best there is stays, out of the way.
    async fn clear_stale_copies(
        &self,
        store: &Store,
        place: usize,
        image: &Image,
        node: NodeId,
    ) -> Result<(), StorageError> {
        let layout = store.layout();
        for id in partitions_in(layout, image).await? {
            if !is_resident(image, node, id) || self.drives.drive_of(id) == place {
                continue;
            }
            let topic = image.topic_by_id(id.topic).expect("it has a replica here");
            let directory = layout.partition(&topic.name, id);
            let name = format!(
                "{}.{}.{:016x}",
                id.topic, id.index, self.manifest.generation
            );
            if (image.partition(id)).is_some_and(|state| has_whole_copy_elsewhere(state, node)) {
                store.trash().throw(store.disk(), &directory, &name).await?;
            } else {
                let kept = set_aside(store.disk(), layout, &directory, &name).await?;
                tracing::warn!(
                    "{} is an outdated copy of a replica that is on another drive now; it is kept \
                     as {}, which may be deleted",
                    Printable(&directory),
                    Printable(&kept)
                );
            }
        }
        Ok(())
    }

    /// On every shard. A drive may have failed on another since this one recovered its store.
    pub fn finish(&self, stores: Vec<Store>) -> Stores<DirectDisk> {
        for (store, drive) in stores.iter().zip(&self.drives.all) {
            if let Some(error) = drive.failure.get() {
                store.fail(error.clone());
            }
        }
        Stores::new(stores)
    }

    async fn save_roster(&self, placements: Placements) -> Result<(), StartError> {
        if let Some(roster) = &mut *self.drives.roster.lock().await {
            let saved = self.drives.save(roster, placements).await;
            for (place, error) in saved.failures {
                self.leave_out(place, error)?;
            }
            let is_new = |drive: &Drive| drive.directory.iter().any(|it| it.cluster_id().is_none());
            // A full node must still start, to serve reads and deletions, but cannot add a drive.
            if !saved.is_in_force && self.drives.all.iter().any(is_new) {
                let no_room = StorageError::io("record the drives in", self.drives.home().root());
                return Err(no_room(ErrorKind::StorageFull.into()).into());
            }
        }
        Ok(())
    }

    /// Takes a step on all healthy drives at once.
    async fn on_each(
        &self,
        step: impl AsyncFn(usize, &Drive) -> Result<(), StorageError>,
    ) -> Result<(), StartError> {
        let steps = (self.drives.healthy()).map(async |(place, drive)| {
            let outcome = step(place, drive).await;
            outcome.or_else(|error| self.leave_out(place, error))
        });
        join_all(steps).await.into_iter().collect()
    }

    /// Goes on without a drive, unless the node cannot, or the fault is not the drive's.
    fn leave_out(&self, place: usize, error: StorageError) -> Result<(), StartError> {
        if error.is_out_of_files() || matches!(error, StorageError::NewerFormat { .. }) {
            return Err(error.into());
        }
        if place == HOME {
            return Err(StartError::Home(self.drives.explain_failed_home(&error)));
        }
        self.drives.record_failure(place, error);
        Ok(())
    }

    fn findings(&self, place: usize) -> MutexGuard<'_, Findings> {
        let findings = self.findings[place].lock();
        findings.expect("a panic ends the process")
    }
}

/// The partitions of the image's topics that have a directory on a drive.
async fn partitions_in(
    layout: &Layout,
    image: &Image,
) -> Result<BTreeSet<PartitionId>, StorageError> {
    let list = async |path: &Path| {
        let names = DirectDisk::default().list(path).await;
        names.map_err(StorageError::io("list", path))
    };
    let directories: BTreeSet<_> = list(&layout.topics()).await?.into_iter().collect();
    let mut found = BTreeSet::new();
    for topic in image.topics() {
        let path = layout.topic(&topic.name, topic.id);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if directories.contains(&*name) {
            let topic = topic.id;
            let indexes = list(&path).await?.into_iter().flat_map(|it| it.parse());
            found.extend(indexes.map(|index| PartitionId { topic, index }));
        }
    }
    Ok(found)
}
