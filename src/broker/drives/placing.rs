//! Gives drives to new replicas, and to those whose drives have failed.

use std::rc::Rc;
use std::time::Instant;

use futures_util::future::join_all;

use super::rules::{Load, may_start_afresh, take_lightest};
use super::watching::{MAX_SILENCE, silence, spread_failure};
use super::{Drive, Drives, HOME, Placements, is_resident, survey};
use crate::broker::shard::Shard;
use crate::metadata::{Delta, Image};
use crate::protocol::{NodeId, PartitionId};
use crate::runtime::{self, ShardId};
use crate::storage::disk::DirectDisk;
use crate::storage::{Roster, StorageError};

/// What came of saving the roster.
pub(super) struct Saved {
    /// False if the home had no room for it. Then nothing has changed.
    pub is_in_force: bool,
    /// The drives that it could not be written to.
    pub failures: Vec<(usize, StorageError)>,
}

impl Drives {
    /// The placements without the replicas that `node` no longer has.
    pub(super) fn placements_in(&self, image: &Image, node: NodeId) -> Placements {
        let mut placements = self.placements().clone();
        placements.retain(|&id, _| is_resident(image, node, id));
        placements
    }

    /// Puts `placements` in force once the home has them, and copies them to the other drives.
    pub(super) async fn save(&self, roster: &mut Roster, placements: Placements) -> Saved {
        roster.serial += 1;
        (roster.drives.iter_mut()).for_each(|known| known.partitions.clear());
        for (&id, &drive) in &placements {
            roster.drives[drive].partitions.push(id);
        }
        let roster = &*roster;
        let save_on = async |drive: &Drive| {
            let disk = DirectDisk::default();
            roster.save(&disk, drive.layout.root()).await
        };
        match save_on(&self.all[HOME]).await {
            Ok(true) => *self.placements() = placements,
            unsaved => {
                return Saved {
                    is_in_force: false,
                    failures: Vec::from_iter(unsaved.err().map(|error| (HOME, error))),
                };
            }
        }
        let others = self.healthy().filter(|&(place, _)| place != HOME);
        let deadline = Instant::now() + MAX_SILENCE;
        let copies = others.map(async |(place, drive)| {
            let saved = runtime::timeout_at(deadline, save_on(drive)).await;
            let saved = saved.unwrap_or_else(|| Err(silence(drive.layout.root())));
            Some((place, saved.err()?))
        });
        Saved {
            is_in_force: true,
            failures: join_all(copies).await.into_iter().flatten().collect(),
        }
    }
}

/// Puts each of `ids` on the drive that has least on it.
pub(super) fn place(placements: &mut Placements, ids: &[PartitionId], loads: &mut [Load]) {
    for &id in ids {
        match take_lightest(loads) {
            HOME => placements.remove(&id),
            drive => placements.insert(id, drive),
        };
    }
}

/// For before the shards adopt `image`. If the roster cannot be saved for lack of room, the
/// replicas go where it has them already, which is the home.
pub async fn place_new_replicas(shard: &Rc<Shard>, image: &Image, delta: &Delta) {
    if shard.drives.count() == 1 {
        return;
    }
    let (old, node) = (shard.cluster.image(), shard.cluster.node_id());
    let is_new = |&id: &PartitionId| is_resident(image, node, id) && !is_resident(&old, node, id);
    let changed = delta.changed_partitions.iter().copied();
    let ids: Vec<_> = changed.filter(is_new).collect();
    if !ids.is_empty()
        && let Some(roster) = &mut *shard.drives.roster.lock().await
    {
        let mut placements = shard.drives.placements_in(image, node);
        place(&mut placements, &ids, &mut loads(shard).await);
        if placements != *shard.drives.placements() {
            commit(shard, roster, placements).await;
        }
    }
}

/// Gives offline replicas empty logs on healthy drives, where they may have them.
pub(super) async fn refill(shard: &Rc<Shard>) {
    let drives = &shard.drives;
    let mut roster = drives.roster.lock().await;
    let (image, node) = (shard.cluster.image(), shard.cluster.node_id());
    let is_due = |(id, drive): (PartitionId, usize)| {
        may_start_afresh(image.partition(id)?, node, drives.all[drive].is_lost).then_some(id)
    };
    let offline = drives.offline_replicas(&image, node).into_iter();
    let ids: Vec<_> = offline.filter_map(is_due).collect();
    let Some(roster) = roster.as_mut().filter(|_| !ids.is_empty()) else {
        return;
    };
    // The shards may be adopting a later image, whose new replicas must keep their places.
    let mut placements = drives.placements().clone();
    place(&mut placements, &ids, &mut loads(shard).await);
    if !commit(shard, roster, placements).await {
        return;
    }
    tracing::info!(
        "offline replicas that begin again on other drives: {}",
        ids.len()
    );
    for id in ids {
        let topic = image.topic_by_id(id.topic).expect("it has a replica here");
        let owner = (image.partition(id)).and_then(|state| image.shard_of(node, state));
        let name = topic.name.clone();
        shard.on(ShardId(owner.expect("it is resident")), move |shard| {
            reopen(shard, &name, id)
        });
    }
}

/// It takes up its role when the image shows that its ailment is over.
fn reopen(shard: &Rc<Shard>, topic_name: &str, id: PartitionId) {
    shard.replicas.tell(id, |replica| {
        if replica.log.is_offline() {
            replica.log = shard.open_log(topic_name, id);
        }
    });
    shard.ailments.review(id);
}

async fn commit(shard: &Rc<Shard>, roster: &mut Roster, placements: Placements) -> bool {
    let saved = shard.drives.save(roster, placements).await;
    for (drive, error) in saved.failures {
        spread_failure(&shard.drives, &shard.mailboxes, drive, error);
    }
    if !saved.is_in_force {
        shard.complain(format_args!(
            "no room to record which drives replicas are on; new ones go to the home drive"
        ));
    }
    saved.is_in_force
}

async fn loads(shard: &Rc<Shard>) -> Vec<Load> {
    let replicas = survey::replicas_by_drive(shard).await;
    let load = |(drive, _): (usize, _)| Load {
        drive,
        is_full: shard.stores.on(drive).is_full(),
        replicas: replicas[drive].len() as u64,
        bytes: replicas[drive].iter().map(|&(_, bytes, _)| bytes).sum(),
    };
    shard.drives.healthy().map(load).collect()
}
