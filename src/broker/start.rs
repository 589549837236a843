//! Starts and stops a node, from the thread that owns the process.

use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::time::Instant;

use futures_lite::future::block_on;

use super::access::Policy;
use super::boot::{Boot, Booted, boot, open_for_clients};
use super::handle::Handle;
use super::listener::ClientListener;
use super::quorum::{ControllerHandle, QuorumError};
use super::shard::{Mailboxes, Shard};
use crate::controller::Refusal;
use crate::metadata::{Endpoint, NodeSettings};
use crate::peer::{PeerTls, Secret};
use crate::protocol::NodeId;
use crate::runtime::net::Listener;
use crate::runtime::{self, LaunchError, Shards};
use crate::storage::{DataDirectoryError, DriveSet, StorageError};

pub struct Options {
    pub drives: DriveSet,
    pub listeners: Vec<ClientListener>,
    /// Where clients reach the default listener.
    pub advertised_host: String,
    pub advertised_port: u16,
    /// Where they reach the others.
    pub endpoints: Vec<Endpoint>,
    pub policy: Policy,
    pub first_user: Option<FirstUser>,
    pub node: NodeId,
    pub shards: usize,
    pub memory_bytes: usize,
    pub max_open_files: u64,
    pub settings: NodeSettings,
    pub rack: Option<String>,
    /// `None` for a node with no peer port.
    pub peers: Option<PeerOptions>,
}

/// A user to create before clients are served, unless it exists.
pub struct FirstUser {
    pub name: String,
    pub password: String,
}

/// A node's place in a cluster. Addresses are `host:port`.
pub struct PeerOptions {
    pub listener: Listener,
    /// Where other nodes reach the listener.
    pub advertised: String,
    /// The nodes that found the cluster, this one included, if they were given.
    pub voters: Vec<(NodeId, String)>,
    /// Of any nodes of a cluster to join.
    pub seeds: Vec<String>,
    pub secret: Option<Secret>,
    pub tls: Option<PeerTls>,
}

/// Each shows as the cause, and on a second line the remedy.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Launch(#[from] LaunchError),
    #[error(transparent)]
    Quorum(#[from] QuorumError),
    #[error("{0}\n  {remedy}", remedy = .0.remedy())]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Directory(DataDirectoryError),
    /// The drive with the controller's log has failed, or its journals are damaged.
    #[error("{0}")]
    Home(String),
    #[error("cannot create the first user: {}\n  check --superuser, and start again", .0.message)]
    FirstUser(Refusal),
}

/// Recovers the data directories, and returns once the node serves clients, which in a cluster
/// waits for the other nodes. After an error some shards may still be waiting for the one that
/// failed, so the process should exit.
pub fn start(options: Options) -> Result<Running, StartError> {
    let count = options.shards;
    let advertised = (options.advertised_host[..].into(), options.advertised_port);
    let (mailboxes, inboxes) = Mailboxes::new(count);
    let shared = Arc::new(Boot::new(options, mailboxes.clone(), inboxes)?);
    let (report, reports) = mpsc::channel();
    let for_shards = shared.clone();
    let shards = runtime::launch(count, shared.drive_count(), move |id| {
        let (shared, report) = (for_shards.clone(), report.clone());
        async move {
            match boot(&shared, id).await {
                Ok(Booted {
                    shard,
                    inbox,
                    quorum,
                }) => {
                    let first = shard.clone();
                    runtime::spawn(async move {
                        let opened = match quorum {
                            Some(quorum) => open_for_clients(&shared, first, quorum).await,
                            None => Ok(()),
                        };
                        report.send(opened).ok();
                    });
                    shard.run(inbox).await;
                }
                Err(error) => drop(report.send(Err(error))),
            }
        }
    })?;
    reports
        .iter()
        .take(count)
        .collect::<Result<(), StartError>>()?;
    Ok(Running {
        shards,
        mailboxes,
        advertised,
        shared,
    })
}

pub struct Running {
    shards: Shards,
    mailboxes: Mailboxes,
    advertised: (Arc<str>, u16),
    /// Holds the locks on the data directories.
    shared: Arc<Boot>,
}

impl Running {
    pub fn controller(&self) -> &ControllerHandle {
        self.shared.controller()
    }

    pub fn handle(&self) -> Handle {
        Handle {
            mailboxes: self.mailboxes.clone(),
            controller: self.shared.controller().clone(),
            advertised: self.advertised.clone(),
        }
    }

    /// Hands leadership to other nodes, answers the requests already taken, syncs everything, and
    /// waits for the shards to end.
    pub fn stop(self) -> Result<(), StartError> {
        let since = Instant::now();
        block_on(self.shared.controller().hand_over());
        if block_on(self.controller().status()).node_count() > 1 {
            tracing::info!("the hand-over took {} ms", since.elapsed().as_millis());
        }
        block_on(
            self.mailboxes
                .ask_all(async |shard: Rc<Shard>| shard.connections.close().await),
        );
        let checkpoints = block_on(self.mailboxes.ask_all(async |shard: Rc<Shard>| {
            shard.replicas.retire(&shard);
            let outcome = shard.stores.checkpoint().await;
            let image = shard.cluster.image();
            let offline = (shard.drives).offline_replicas(&image, shard.cluster.node_id());
            outcome.map(|()| offline.is_empty())
        }));
        self.mailboxes
            .shards()
            .for_each(|shard| self.mailboxes.send(shard, |shard| shard.exit()));
        self.shards.join();
        let are_synced: Result<Vec<_>, _> = checkpoints.into_iter().flatten().collect();
        // A failed drive may have writes that it never synced.
        if are_synced?.into_iter().all(|is_synced| is_synced) {
            self.shared.marker.mark_stopped()?;
        }
        Ok(())
    }
}
