//! Takes the shards through recovery together.
//!
//! The controller comes first: logs are recovered from an image that holds this start's
//! registration, so it has every topic that any of them can belong to.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use async_lock::Barrier;

use super::access::Policy;
use super::cluster::Cluster;
use super::drives::{Drives, Recovery, StoreShare};
use super::memory::Memory;
use super::quorum::{ControllerHandle, Peers, Quorum, QuorumOptions, Recovered, RunMarker};
use super::shard::{Mailboxes, Shard, Task, fail};
use super::{
    ClientListener, FirstUser, Options, PeerOptions, StartError, calls, handlers, images, listener,
    replication, visits,
};
use crate::controller::{Reason, Registration};
use crate::metadata::{BrokerSettings, Delta, Image, NodeSettings};
use crate::peer::{Credentials, Purpose};
use crate::runtime::{self, Receiver, ShardId};
use crate::security::quota::Buckets;
use crate::security::sasl::DecoyKey;
use crate::storage::disk::DirectDisk;

/// Besides segments and connections: rings and the like.
const OTHER_FILES_PER_SHARD: usize = 12;
/// Its journal, and files in use at the moment.
const OTHER_FILES_PER_STORE: usize = 36;
const MAX_SEGMENT_FILES_PER_SHARD: usize = 8192;
/// Each open file may keep a block in memory.
const SHARD_BYTES_PER_SEGMENT_FILE: usize = 64 << 10;
const PAUSE_WITHOUT_CONTROLLER: Duration = Duration::from_millis(100);

/// What the shards share while they start.
pub struct Boot {
    recovery: Recovery,
    registration: Registration,
    settings: Arc<NodeSettings>,
    policy: Policy,
    credentials: Option<Arc<Credentials>>,
    pub marker: RunMarker,
    shard_memory_bytes: usize,
    max_open_files: usize,
    buckets: Arc<Buckets>,
    move_pace: replication::SharedPace,
    mailboxes: Mailboxes,
    all_shards: Barrier,
    origin: OnceLock<Origin>,
    handed_over: Mutex<HandedOver>,
}

/// What shard 0 finds out for the others.
struct Origin {
    image: Arc<Image>,
    controller: ControllerHandle,
}

struct HandedOver {
    listeners: Vec<ClientListener>,
    first_user: Option<FirstUser>,
    peers: Option<PeerOptions>,
    inboxes: Vec<Option<Receiver<Task>>>,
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
        let settings = BrokerSettings::resolve(&options.settings, &Image::default());
        let drives = Drives::new(options.drives);
        Ok(Self {
            buckets: Arc::default(),
            move_pace: Default::default(),
            credentials: peers.map(credentials).map(Arc::new),
            marker: RunMarker::find(drives.home().root())?,
            recovery: Recovery::new(drives, shards, settings.disk_reserve_bytes),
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
            mailboxes,
            all_shards: Barrier::new(options.shards),
            origin: OnceLock::new(),
            handed_over: Mutex::new(HandedOver {
                listeners: options.listeners,
                first_user: options.first_user,
                peers: options.peers,
                inboxes: inboxes.into_iter().map(Some).collect(),
            }),
        })
    }

    pub fn drive_count(&self) -> usize {
        self.recovery.drives.count()
    }

    /// For when the shards have booted.
    pub fn controller(&self) -> &ControllerHandle {
        &self.origin.get().expect("shard 0 has joined").controller
    }

    fn handed_over(&self) -> MutexGuard<'_, HandedOver> {
        self.handed_over.lock().expect("a panic ends the process")
    }

    /// From the best secret that all nodes keep. Without one, the cluster id has to do: no client
    /// learns it before it has been let in.
    fn decoy_key(&self, image: &Image) -> DecoyKey {
        let directory_id = self.recovery.drives.home().directory_id().to_be_bytes();
        let secret = match &self.credentials {
            Some(peers) => peers.secret.as_ref().map_or(&[][..], |secret| secret.key()),
            None => &directory_id,
        };
        DecoyKey::new(secret, image.cluster_id())
    }

    fn segment_files_per_shard(&self) -> usize {
        let by_memory = self.shard_memory_bytes / SHARD_BYTES_PER_SEGMENT_FILE;
        (self.max_open_files / 4 / usize::from(self.registration.shards))
            .min(by_memory)
            .min(MAX_SEGMENT_FILES_PER_SHARD)
    }

    fn max_connections(&self) -> usize {
        let of_stores = self.recovery.drives.count() * OTHER_FILES_PER_STORE;
        let others = usize::from(self.registration.shards)
            * (self.segment_files_per_shard() + of_stores + OTHER_FILES_PER_SHARD);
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
    let recovery = &shared.recovery;
    if id.0 == 0 {
        recovery.open_manifests().await?;
    }
    shared.all_shards.wait().await;
    recovery.read_journals(id).await?;
    shared.all_shards.wait().await;

    let recovered_shard = Rc::new(OnceCell::new());
    let quorum = if id.0 == 0 {
        Some(join_controller(shared, recovered_shard.clone()).await?)
    } else {
        None
    };
    shared.all_shards.wait().await;

    let origin = shared.origin.get().expect("shard 0 has passed the barrier");
    let cluster = Cluster::new(
        shared.registration.node,
        shared.settings.clone(),
        shared.policy.clone(),
        origin.controller.clone(),
        origin.image.clone(),
    );
    let share = StoreShare {
        memory_bytes: Memory::store_bytes(shared.shard_memory_bytes),
        open_files: shared.segment_files_per_shard(),
    };
    let stores = recovery.recover_stores(id, &cluster, share).await?;
    shared.all_shards.wait().await;
    if id.0 == 0 {
        recovery.commit(&stores, &cluster).await?;
    }
    shared.all_shards.wait().await;

    let shard = Rc::new(Shard {
        id,
        cluster,
        replicas: Default::default(),
        ailments: Default::default(),
        departures: Default::default(),
        replication: replication::Replication::new(shared.move_pace.clone()),
        repairs: Default::default(),
        coordinators: Default::default(),
        calls: Default::default(),
        peers: shared.credentials.clone(),
        drives: recovery.drives.clone(),
        stores: recovery.finish(stores),
        memory: Memory::new(shared.shard_memory_bytes),
        buckets: shared.buckets.clone(),
        cleaning: Default::default(),
        read_pace: Default::default(),
        connections: listener::Connections::new(shared.decoy_key(&origin.image)),
        mailboxes: shared.mailboxes.clone(),
        metrics: Default::default(),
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
    let recovered = survey_logs(&shard, shared.marker.may_have_lost_writes()).await;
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
    listener::open(shard, listeners, shared.max_connections());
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

/// A power cut tears the logs of healthy replicas too, and the controller then goes by their ends.
async fn survey_logs(shard: &Shard, has_host_restarted: bool) -> Recovered {
    let surveys = shard.mailboxes.ask_all(async move |shard: Rc<Shard>| {
        let mut found = Recovered::default();
        for log in shard.stores.logs() {
            let is_broken = log.was_broken_off() && !has_host_restarted;
            if is_broken || log.has_lost_its_end() || log.dropped_from().is_some() {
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
    let offline = (shard.drives).offline_replicas(&shard.cluster.image(), shard.cluster.node_id());
    all.damaged.extend(offline.into_iter().map(|(id, _)| id));
    all
}

/// Replication links are turned away until there is a `recovered_shard`; their nodes dial again.
async fn join_controller(
    shared: &Boot,
    recovered_shard: Rc<OnceCell<Rc<Shard>>>,
) -> Result<Quorum, StartError> {
    let recovery = &shared.recovery;
    let peers = shared.handed_over().peers.take();
    let peers = peers.zip(shared.credentials.clone());
    let options = QuorumOptions {
        registration: shared.registration.clone(),
        settings: shared.settings.clone(),
        may_have_lost_writes: shared.marker.may_have_lost_writes() || recovery.has_torn_journal(),
        peers: peers.map(|(peers, credentials)| Peers {
            listener: peers.listener,
            voters: peers.voters,
            seeds: peers.seeds,
            credentials,
            on_shard_link: Box::new(move |link| {
                if let Some(shard) = recovered_shard.get() {
                    match link.purpose() {
                        Purpose::Calls { from_shard } => calls::accept(shard, link, from_shard),
                        Purpose::Visit => visits::accept(shard, link),
                        _ => replication::accept(shard, link),
                    }
                }
            }),
        }),
    };
    let quorum = Quorum::join(DirectDisk::default(), recovery.drives.home(), options).await?;
    let marker = shared.marker.clone();
    runtime::unblock(move || marker.mark_running()).await?;
    let image = quorum.first_image();
    let node = shared.registration.node;
    recovery
        .keep_orphans(&image, node, quorum.group_id())
        .await?;
    recovery.arrange(&image, node).await?;
    let controller = quorum.handle();
    shared.origin.get_or_init(|| Origin { image, controller });
    Ok(quorum)
}
