//! Runs this node's [`Member`] of the controller on shard 0.
//!
//! Three kinds of task feed it: the links and the timer, which are urgent, the disk, and the
//! publisher of images. None holds it across a wait, so no heartbeat waits for a sync or a shard.

mod disk;
mod driver;
mod handle;
mod links;
mod orphans;
mod resume;
mod run_marker;

use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;
use std::sync::Arc;

use self::driver::Driver;
pub use self::handle::ControllerHandle;
pub use self::links::Peers;
pub use self::orphans::keep_orphans;
pub use self::run_marker::RunMarker;
use crate::controller::{GroupId, MemberConfig, MemberError, Registration};
use crate::metadata::{Image, NodeSettings};
use crate::peer::{self, ANY_NODE, Credentials, PeerError, Purpose, Refusal};
use crate::protocol::{LeaderEpoch, Offset, PartitionId};
use crate::runtime::{self, Priority};
use crate::storage::disk::Disk;
use crate::storage::{DataDirectory, DataDirectoryError, StorageError};

pub const CONTROLLER_DIRECTORY: &str = "controller";

#[derive(Debug, thiserror::Error)]
pub enum QuorumError {
    #[error("{0}\n  {remedy}", remedy = .0.remedy())]
    Storage(#[from] StorageError),
    #[error(
        "{0}\n  in a cluster, start with --join and another node's peer address to have it \
         refilled; on a single node, restore the data directory from a backup"
    )]
    DamagedLog(StorageError),
    #[error(
        "the data directory has a cluster of its own, and {0:?} belongs to another\n  only an empty \
         directory can join; leave out --join, or choose another --data-dir"
    )]
    HasOwnCluster(String),
    #[error(transparent)]
    Directory(#[from] DataDirectoryError),
    #[error(transparent)]
    Member(#[from] MemberError),
}

pub struct QuorumOptions {
    pub registration: Registration,
    pub settings: Arc<NodeSettings>,
    pub may_have_lost_writes: bool,
    /// `None` for a node with no peer port.
    pub peers: Option<Peers>,
}

/// What recovery found in this node's logs.
#[derive(Default)]
pub struct Recovered {
    pub log_ends: Vec<(PartitionId, LeaderEpoch, Offset)>,
    pub damaged: Vec<PartitionId>,
}

#[derive(Clone)]
pub struct Quorum {
    driver: Rc<Driver>,
    handle: ControllerHandle,
    first_image: Arc<Image>,
}

impl Quorum {
    /// Starts the member, and returns once this start of the node is registered. In a cluster that
    /// takes a majority of the nodes, and the first time all of them.
    pub async fn join(
        disk: impl Disk + 'static,
        directory: &DataDirectory,
        options: QuorumOptions,
    ) -> Result<Self, QuorumError> {
        let (directory_id, cluster_id) = (directory.directory_id(), directory.cluster_id());
        let path = directory.root().join(CONTROLLER_DIRECTORY);
        let (node, peers) = (options.registration.node, options.peers);
        let credentials = peers.as_ref().map(|peers| peers.credentials.clone());
        if let (Some(credentials), Some(id)) = (&credentials, &cluster_id) {
            credentials.set_cluster_id(id);
        }
        let seeds = peers.as_ref().map_or_else(Vec::new, |it| it.seeds.clone());
        let voters = peers.iter().flat_map(|peers| &peers.voters);
        let mut voters: Vec<_> = voters.map(|&(node, _)| node).collect();
        if voters.is_empty() && seeds.is_empty() {
            voters.push(node);
        }
        let config = MemberConfig {
            registration: options.registration,
            directory_id,
            cluster_id,
            voters,
            may_have_lost_writes: options.may_have_lost_writes,
            settings: options.settings,
            // Topic and cluster ids come from this, so it takes the kernel's randomness.
            seed: RandomState::new().hash_one(directory_id),
        };
        let (store, mut member) = resume::resume(disk, &path, config).await?;
        member.set_room(store.room());
        let driver = Rc::new(Driver::new(node, member));

        let (handle, calls, queries) = ControllerHandle::new();
        runtime::spawn_in(Priority::Urgent, disk::run(driver.clone(), store, calls));
        runtime::spawn_in(Priority::Urgent, driver.clone().answer_queries(queries));
        if let Some(peers) = peers {
            links::start(&driver, peers);
            runtime::spawn_in(Priority::Urgent, driver.clone().keep_time());
            runtime::spawn(driver.clone().report_trouble());
        }
        driver.drive(|_, _| {});

        let (incarnation, first_image) = driver.registered().await?;
        let registered = first_image.node(node);
        let registered = registered.map(|node| (node.directory_id, node.incarnation));
        assert_eq!(
            registered,
            Some((directory_id, incarnation)),
            "an older image would have recovery remove topics that exist"
        );
        directory.record_cluster_id(first_image.cluster_id())?;
        if let Some(credentials) = credentials {
            credentials.set_cluster_id(first_image.cluster_id());
            if driver.member.borrow().is_alone() {
                refuse_other_cluster(&credentials, seeds).await?;
            }
        }
        Ok(Self {
            driver,
            handle,
            first_image,
        })
    }

    /// The first image that holds this start's registration, from which logs are recovered.
    pub fn first_image(&self) -> Arc<Image> {
        self.first_image.clone()
    }

    pub fn group_id(&self) -> GroupId {
        self.driver.member.borrow().group_id()
    }

    pub fn handle(&self) -> ControllerHandle {
        self.handle.clone()
    }

    /// Passes each later image to `publish`, which returns once every shard serves it, and then
    /// gives the answers that rest on it. Returns only on a failure.
    pub async fn serve(self, publish: impl AsyncFn(Arc<Image>)) -> QuorumError {
        self.driver.publish(publish).await
    }

    /// Returns once the node is active and every shard knows. [`serve`](Self::serve) must be running.
    pub async fn activate(&self, Recovered { log_ends, damaged }: Recovered) {
        let driver = &self.driver;
        driver.drive(|member, now| member.handle_recovered(log_ends, damaged, now));
        driver.activated().await;
    }
}

/// A single node needs nobody to start, so it would otherwise run as if it had joined.
async fn refuse_other_cluster(
    credentials: &Credentials,
    seeds: Vec<String>,
) -> Result<(), QuorumError> {
    for seed in seeds {
        let dialled = peer::dial(credentials, &seed, ANY_NODE, Purpose::Control).await;
        if let Err(PeerError::Handshake(Refusal::WrongCluster { .. })) = dialled {
            return Err(QuorumError::HasOwnCluster(seed));
        }
    }
    Ok(())
}
