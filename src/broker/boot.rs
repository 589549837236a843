//! Takes the shards through recovery together.
//!
//! The last run may have had another number of shards, so its journals are read by whoever is free,
//! and what they hold is passed to each partition's owner in this run.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use async_lock::Barrier;

use super::cluster::Cluster;
use super::memory::Memory;
use super::quorum::{ControllerHandle, Quorum};
use super::replica::roll_policy;

use super::shard::{Mailboxes, Shard, Store, Task, fail};
use super::{Options, StartError, images, listener, now_ms};
use crate::controller::Registration;
use crate::metadata::{Delta, Image, NodeSettings};
use crate::protocol::PartitionId;
use crate::runtime::net::Listener;
use crate::runtime::{self, Receiver, ShardId};
use crate::storage::disk::DirectDisk;
use crate::storage::{
    DataDirectory, Layout, Manifest, Replay, Resident, StoreOptions, remove_deleted_topics,
};

/// Besides segments and connections: rings, journals, and files in use at the moment.
const OTHER_FILES_PER_SHARD: usize = 48;
const MAX_SEGMENT_FILES_PER_SHARD: usize = 8192;

/// What the shards share while they start.
pub struct Boot {
    directory: DataDirectory,
    registration: Registration,
    settings: Arc<NodeSettings>,
    shard_memory_bytes: usize,
    max_open_files: usize,
    /// The manifest of this run.
    manifest: Manifest,
    mailboxes: Mailboxes,
    all_shards: Barrier,
    origin: OnceLock<Origin>,
    handed_over: Mutex<HandedOver>,
}

/// What shard 0 finds out for the others.
struct Origin {
    last_run: Manifest,
    image: Arc<Image>,
    controller: ControllerHandle,
}

struct HandedOver {
    listener: Option<Listener>,
    inboxes: Vec<Option<Receiver<Task>>>,
    replays: BTreeMap<PartitionId, Replay>,
}

impl Boot {
    pub fn new(options: Options, mailboxes: Mailboxes, inboxes: Vec<Receiver<Task>>) -> Self {
        let shards = options.shards as u16;
        Self {
            directory: options.data_directory,
            registration: Registration {
                node: options.node,
                host: options.advertised_host,
                port: options.advertised_port,
                peer_address: None,
                rack: None,
                shards,
                shared_settings: options.settings.shared(),
            },
            settings: Arc::new(options.settings),
            shard_memory_bytes: options.memory_bytes / options.shards,
            max_open_files: options.max_open_files.try_into().unwrap_or(usize::MAX),
            manifest: Manifest {
                generation: std::hash::BuildHasher::hash_one(
                    &std::hash::RandomState::new(),
                    now_ms(),
                ),
                shards,
            },
            mailboxes,
            all_shards: Barrier::new(options.shards),
            origin: OnceLock::new(),
            handed_over: Mutex::new(HandedOver {
                listener: Some(options.listener),
                inboxes: inboxes.into_iter().map(Some).collect(),
                replays: BTreeMap::new(),
            }),
        }
    }

    fn handed_over(&self) -> MutexGuard<'_, HandedOver> {
        self.handed_over.lock().expect("a panic ends the process")
    }

    fn layout(&self) -> Layout {
        Layout::new(self.directory.root())
    }

    fn segment_files_per_shard(&self) -> usize {
        // Each may keep a block in memory.
        let by_memory = self.shard_memory_bytes / (64 << 10);
        (self.max_open_files / 4 / usize::from(self.manifest.shards))
            .min(by_memory)
            .min(MAX_SEGMENT_FILES_PER_SHARD)
    }

    fn max_connections(&self) -> usize {
        let others = usize::from(self.manifest.shards)
            * (self.segment_files_per_shard() + OTHER_FILES_PER_SHARD);
        self.max_open_files
            .saturating_sub(others)
            .max(self.max_open_files / 4)
    }
}

/// Brings up one shard. It is ready to run when this returns, and so are all the others.
pub async fn boot(shared: &Boot, id: ShardId) -> Result<(Rc<Shard>, Receiver<Task>), StartError> {
    let layout = shared.layout();
    let quorum = if id.0 == 0 {
        Some(open_controller(shared).await?)
    } else {
        None
    };
    shared.all_shards.wait().await;

    let origin = shared.origin.get().expect("shard 0 has passed the barrier");
    for journal in (id.0..origin.last_run.shards).step_by(shared.manifest.shards.into()) {
        let replays = Replay::read(&DirectDisk, &layout, origin.last_run, journal).await?;
        shared.handed_over().replays.extend(replays);
    }
    shared.all_shards.wait().await;

    let cluster = Cluster::new(
        shared.registration.node,
        shared.settings.clone(),
        origin.controller.clone(),
        origin.image.clone(),
    );
    let store = recover_store(shared, id, &cluster).await?;
    let shard = Rc::new(Shard {
        id,
        cluster,
        layout,
        replicas: Default::default(),
        replication: Default::default(),
        peers: None,
        store,
        memory: Memory::new(shared.shard_memory_bytes),
        connections: Default::default(),
        mailboxes: shared.mailboxes.clone(),
        lifecycle: Default::default(),
    });
    images::adopt(
        &shard,
        &origin.image,
        &Delta::between(&Image::default(), &origin.image),
    )
    .await;
    shared.all_shards.wait().await;

    if let Some(quorum) = quorum {
        shared.manifest.commit(&DirectDisk, &shard.layout).await?;
        // What is left belongs to deleted topics.
        shared.handed_over().replays.clear();
        let listener = shared
            .handed_over()
            .listener
            .take()
            .expect("only shard 0 takes it");
        runtime::spawn(listener::accept(
            shard.clone(),
            listener,
            shared.max_connections(),
        ));
        let shard = shard.clone();
        runtime::spawn(async move {
            fail(
                quorum
                    .run(async |image| images::publish(&shard, image).await)
                    .await,
            )
        });
    }
    shared.all_shards.wait().await;
    let inbox = shared.handed_over().inboxes[usize::from(id.0)].take();
    Ok((shard, inbox.expect("each shard takes its own")))
}

async fn open_controller(shared: &Boot) -> Result<Quorum, StartError> {
    let layout = shared.layout();
    // The manifest is made before the cluster id is recorded, so a directory with an id has one.
    let last_run = Manifest::open(
        &DirectDisk,
        &layout,
        shared.directory.cluster_id().is_none(),
    )
    .await?;
    let quorum = Quorum::open(DirectDisk, &shared.directory, shared.registration.clone()).await?;
    let image = quorum.image();
    remove_deleted_topics(&DirectDisk, &layout, |topic| {
        image.topic_by_id(topic).is_some()
    })
    .await?;
    let controller = quorum.handle();
    shared.origin.get_or_init(|| Origin {
        last_run,
        image,
        controller,
    });
    Ok(quorum)
}

async fn recover_store(
    shared: &Boot,
    shard: ShardId,
    cluster: &Cluster,
) -> Result<Store, StartError> {
    let image = cluster.image();
    let mut residents = Vec::new();
    for topic in image.topics() {
        let roll = roll_policy(&cluster.topic_settings(topic));
        for (index, state) in (0..).zip(&topic.partitions) {
            if image.shard_of(cluster.node_id(), state) == Some(shard.0) {
                let id = PartitionId {
                    topic: topic.id,
                    index,
                };
                residents.push(Resident {
                    id,
                    topic_name: topic.name.clone(),
                    roll,
                    replay: shared.handed_over().replays.remove(&id),
                });
            }
        }
    }
    let options = StoreOptions {
        layout: shared.layout(),
        shard: shard.0,
        shards: shared.manifest.shards,
        generation: shared.manifest.generation,
        journal_bytes: cluster.settings().journal_bytes,
        memory_bytes: Memory::store_bytes(shared.shard_memory_bytes),
        open_files: shared.segment_files_per_shard(),
        reserve_bytes: cluster.settings().disk_reserve_bytes,
    };
    Ok(Store::recover(DirectDisk, options, residents, now_ms()).await?)
}
