//! Takes the shards through recovery together.
//!
//! The controller comes first: logs are recovered from an image that holds this start's
//! registration, so it has every topic that any of them can belong to.
//!
//! The last run may have had another number of shards, so its journals are read by whoever is free,
//! and what they hold is passed to each partition's owner in this run.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use async_lock::Barrier;

use super::access::Policy;
use super::cluster::Cluster;
use super::memory::Memory;
use super::quorum::{ControllerHandle, Peers, Quorum, QuorumOptions, Recovered, RunMarker};
use super::replica::roll_policy;

use super::shard::{Mailboxes, Shard, Store, Task, fail};
use super::{
    ClientListener, FirstUser, Options, PeerOptions, StartError, calls, handlers, images, listener,
    now_ms, replication,
};
use crate::controller::{Reason, Registration};
use crate::metadata::{BrokerSettings, Delta, Image, NodeSettings};
use crate::peer::{Credentials, Purpose};
use crate::protocol::PartitionId;
use crate::runtime::{self, Receiver, ShardId};
use crate::security::quota::Buckets;
use crate::security::sasl::DecoyKey;
use crate::storage::disk::DirectDisk;
use crate::storage::{
    DataDirectory, Layout, Manifest, Replay, Resident, StoreOptions, Stores, Sweeper, Trash,
    remove_deleted_topics,
};

/// Besides segments and connections: rings, journals, and files in use at the moment.
const OTHER_FILES_PER_SHARD: usize = 48;
const MAX_SEGMENT_FILES_PER_SHARD: usize = 8192;
const PAUSE_WITHOUT_CONTROLLER: Duration = Duration::from_millis(100);

/// What the shards share while they start.
pub struct Boot {
    directory: DataDirectory,
    registration: Registration,
    settings: Arc<NodeSettings>,
    policy: Policy,
    credentials: Option<Arc<Credentials>>,
    pub marker: RunMarker,
    shard_memory_bytes: usize,
    max_open_files: usize,
    /// The manifest of this run.
    manifest: Manifest,
    trash: Trash,
    buckets: Arc<Buckets>,
    move_pace: replication::SharedPace,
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
    listeners: Vec<ClientListener>,
    first_user: Option<FirstUser>,
    sweeper: Option<Sweeper>,
    peers: Option<PeerOptions>,
    inboxes: Vec<Option<Receiver<Task>>>,
    replays: BTreeMap<PartitionId, Replay>,
}

impl Boot {
    pub fn new(
        options: Options,
        mailboxes: Mailboxes,
        inboxes: Vec<Receiver<Task>>,
    ) -> Result<Self, StartError> {
        let shards = options.shards as u16;
        let peers = options.peers.as_ref();
        let credentials = |peers: &PeerOptions| {
            Credentials::new(options.node, peers.secret.clone()).with_tls(peers.tls.clone())
        };
        let layout = Layout::new(options.data_directory.root());
        let settings = BrokerSettings::resolve(&options.settings, &Image::default());
        let (trash, sweeper) = Trash::new(&layout, settings.disk_reserve_bytes);
        sweeper.make_room();
        Ok(Self {
            trash,
            buckets: Arc::default(),
            move_pace: Default::default(),
            credentials: peers.map(credentials).map(Arc::new),
            marker: RunMarker::find(options.data_directory.root())?,
            directory: options.data_directory,
            registration: Registration {
                node: options.node,
                host: options.advertised_host,
                port: options.advertised_port,
                endpoints: options.endpoints,
                peer_address: peers.map(|peers| peers.advertised.clone()),
                rack: options.rack,
                shards,
                shared_settings: options.settings.shared(),
            },
            settings: Arc::new(options.settings),
            policy: options.policy,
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
                listeners: options.listeners,
                first_user: options.first_user,
                sweeper: Some(sweeper),
                peers: options.peers,
                inboxes: inboxes.into_iter().map(Some).collect(),
                replays: BTreeMap::new(),
            }),
        })
    }

    pub fn is_in_cluster(&self) -> bool {
        self.credentials.is_some()
    }

    /// For when the shards have booted.
    pub fn controller(&self) -> &ControllerHandle {
        &self.origin.get().expect("shard 0 has joined").controller
    }

    fn handed_over(&self) -> MutexGuard<'_, HandedOver> {
        self.handed_over.lock().expect("a panic ends the process")
    }

    fn layout(&self) -> Layout {
        Layout::new(self.directory.root())
    }

    /// From the best secret that all nodes keep. Without one, the cluster id has to do: no client
    /// learns it before it has been let in.
    fn decoy_key(&self, image: &Image) -> DecoyKey {
        let directory_id = self.directory.directory_id().to_be_bytes();
        let secret = match &self.credentials {
            Some(peers) => peers.secret.as_ref().map_or(&[][..], |secret| secret.key()),
            None => &directory_id,
        };
        DecoyKey::new(secret, image.cluster_id())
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

pub struct Booted {
    pub shard: Rc<Shard>,
    pub inbox: Receiver<Task>,
    /// On shard 0, which has yet to [`open_for_clients`].
    pub quorum: Option<Quorum>,
}

/// Brings up one shard. It is ready to run when this returns, and so are all the others.
pub async fn boot(shared: &Boot, id: ShardId) -> Result<Booted, StartError> {
    let layout = shared.layout();
    let recovered_shard = Rc::new(OnceCell::new());
    let quorum = if id.0 == 0 {
        Some(join_controller(shared, recovered_shard.clone()).await?)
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
        shared.policy.clone(),
        origin.controller.clone(),
        origin.image.clone(),
    );
    let store = recover_store(shared, id, &cluster).await?;
    let shard = Rc::new(Shard {
        id,
        cluster,
        replicas: Default::default(),
        ailments: Default::default(),
        departures: Default::default(),
        replication: replication::Replication::new(shared.move_pace.clone()),
        coordinators: Default::default(),
        calls: Default::default(),
        peers: shared.credentials.clone(),
        stores: Stores::new(vec![store]),
        memory: Memory::new(shared.shard_memory_bytes),
        buckets: shared.buckets.clone(),
        cleaning: Default::default(),
        read_pace: Default::default(),
        connections: listener::Connections::new(shared.decoy_key(&origin.image)),
        mailboxes: shared.mailboxes.clone(),
        lifecycle: Default::default(),
    });
    images::adopt(
        &shard,
        &origin.image,
        &Delta::between(&Image::default(), &origin.image),
    )
    .await;
    shard.coordinators.adopt(&shard, &origin.image);
    shared.all_shards.wait().await;

    if quorum.is_some() {
        shared.manifest.commit(&DirectDisk, &layout).await?;
        // What is left belongs to deleted topics.
        shared.handed_over().replays.clear();
        let sweeper = shared.handed_over().sweeper.take();
        sweeper.expect("only shard 0 takes it").start()?;
    }
    shared.all_shards.wait().await;
    recovered_shard.get_or_init(|| shard.clone());
    let inbox = shared.handed_over().inboxes[usize::from(id.0)].take();
    Ok(Booted {
        shard,
        inbox: inbox.expect("each shard takes its own"),
        quorum,
    })
}

/// Has the controller activate the node, and then takes clients. The shards must be running.
pub async fn open_for_clients(
    shared: &Boot,
    shard: Rc<Shard>,
    quorum: Quorum,
) -> Result<(), StartError> {
    super::departures::discard_strays(&shard).await;
    // Before any later image lets a replica change its log.
    let recovered = survey_logs(&shard).await;
    let (publisher, serving) = (shard.clone(), quorum.clone());
    runtime::spawn(async move {
        let publish = async |image| images::publish(&publisher, image).await;
        fail(serving.serve(publish).await)
    });
    quorum.activate(recovered).await;
    if shared.marker.may_have_lost_writes() {
        let marker = shared.marker.clone();
        runtime::unblock(move || marker.forget_other_boots()).await?;
    }
    let first_user = shared.handed_over().first_user.take();
    if let Some(user) = first_user {
        create_if_absent(&shard.cluster, user).await?;
    }
    let listeners = std::mem::take(&mut shared.handed_over().listeners);
    let needs_users = listeners.iter().any(|listener| listener.requires_sasl);
    if needs_users && shard.cluster.image().access().users.is_empty() {
        tracing::warn!("no user exists, so nobody can log in; see --superuser-password-file");
    }
    runtime::spawn(listener::accept(shard, listeners, shared.max_connections()));
    Ok(())
}

/// Waits for a controller as long as it takes, like the rest of a start.
async fn create_if_absent(cluster: &Cluster, user: FirstUser) -> Result<(), StartError> {
    let FirstUser { name, password } = user;
    while !cluster.image().access().users.contains_key(&name) {
        match handlers::create_first_user(cluster, &name, &password).await {
            Ok(true) => {
                tracing::info!("created the user {name:?}");
                return Ok(());
            }
            Ok(false) => break,
            Err(refusal) if refusal.reason == Reason::Undecided => {
                runtime::sleep(PAUSE_WITHOUT_CONTROLLER).await;
            }
            Err(refusal) => return Err(StartError::FirstUser(refusal)),
        }
    }
    tracing::info!("the user {name:?} exists, and keeps the password that it has");
    Ok(())
}

async fn survey_logs(shard: &Shard) -> Recovered {
    let surveys = shard.mailboxes.ask_all(async |shard: Rc<Shard>| {
        let mut found = Recovered::default();
        for log in shard.stores.logs() {
            if log.is_damaged() {
                found.damaged.push(log.id());
            } else {
                let epoch = log.history().epochs.latest();
                found.log_ends.push((log.id(), epoch, log.end()));
            }
        }
        found
    });
    let mut all = Recovered::default();
    for found in surveys.await.into_iter().flatten() {
        all.log_ends.extend(found.log_ends);
        all.damaged.extend(found.damaged);
    }
    all
}

/// Replication links are turned away until there is a `recovered_shard`; their nodes dial again.
async fn join_controller(
    shared: &Boot,
    recovered_shard: Rc<OnceCell<Rc<Shard>>>,
) -> Result<Quorum, StartError> {
    let layout = shared.layout();
    // The manifest is made before the cluster id is recorded, so a directory with an id has one.
    let last_run = Manifest::open(
        &DirectDisk,
        &layout,
        shared.directory.cluster_id().is_none(),
    )
    .await?;
    let peers = shared.handed_over().peers.take();
    let peers = peers.zip(shared.credentials.clone());
    let options = QuorumOptions {
        registration: shared.registration.clone(),
        settings: shared.settings.clone(),
        may_have_lost_writes: shared.marker.may_have_lost_writes(),
        peers: peers.map(|(peers, credentials)| Peers {
            listener: peers.listener,
            voters: peers.voters,
            credentials,
            on_shard_link: Box::new(move |link| {
                if let Some(shard) = recovered_shard.get() {
                    match link.purpose() {
                        Purpose::Calls { from_shard } => calls::accept(shard, link, from_shard),
                        _ => replication::accept(shard, link),
                    }
                }
            }),
        }),
    };
    let quorum = Quorum::join(DirectDisk, &shared.directory, options).await?;
    let marker = shared.marker.clone();
    runtime::unblock(move || marker.mark_running()).await?;
    let image = quorum.first_image();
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
        drive: 0,
        drives: 1,
        layout: shared.layout(),
        trash: shared.trash.clone(),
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
