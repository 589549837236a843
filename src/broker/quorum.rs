//! Runs the controller on shard 0: feeds it every shard's requests, stores what it decides, and
//! answers once the whole node serves the result.
//!
//! The group has one voter, so it has no messages to send and no timer: idle, it costs nothing.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::controller::{
    CLUSTER_VERSIONS, Change, Event, Group, History, Reason, Refusal, Registration, Request, Store,
    Ticket, Verdict,
};
use crate::metadata::Image;
use crate::runtime::{self, Receiver, ReplySender, Sender};
use crate::storage::disk::{DirectDisk, Disk};
use crate::storage::{DataDirectory, DataDirectoryError, StorageError};

const DIRECTORY: &str = "controller";
/// Requests that arrive together share a write, up to this many.
const MAX_CALLS_PER_ROUND: usize = 256;
const FULL_DISK_RETRY: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum QuorumError {
    #[error("{0}\n  {remedy}", remedy = .0.remedy())]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Directory(#[from] DataDirectoryError),
    #[error(
        "the controller refused this node: {0}\n  \
         check that --data-dir has free space and holds one node's files only"
    )]
    Refused(#[from] Refusal),
}

struct Call {
    request: Request,
    reply: ReplySender<Vec<Verdict>>,
}

/// Reaches the controller from any shard.
#[derive(Clone)]
pub struct ControllerHandle {
    calls: Sender<Call>,
}

impl ControllerHandle {
    /// One verdict for each change. Those accepted are durable, and every shard serves them.
    pub async fn ask(&self, request: Request, timeout: Duration) -> Vec<Verdict> {
        let count = request.changes.len();
        if count == 0 {
            return Vec::new();
        }
        let (reply, answer) = runtime::reply();
        self.calls.send(Call { request, reply });
        let message = match runtime::timeout_at(Instant::now() + timeout, answer).await {
            Some(Some(verdicts)) => return verdicts,
            Some(None) => "the controller could not finish; the change may yet take effect",
            None => "the request timed out; the change may yet take effect",
        };
        vec![Err(Reason::Undecided.because(message)); count]
    }
}

pub struct Quorum<D: Disk = DirectDisk> {
    group: Group,
    store: Store<D>,
    handle: ControllerHandle,
    calls: Receiver<Call>,
    waiting: BTreeMap<Ticket, ReplySender<Vec<Verdict>>>,
    last_ticket: Ticket,
}

impl<D: Disk> Quorum<D> {
    /// Recovers the controller, and returns once this start of the node is registered.
    pub async fn open(
        disk: D,
        directory: &DataDirectory,
        registration: Registration,
    ) -> Result<Self, QuorumError> {
        let (directory_id, cluster_id) = (directory.directory_id(), directory.cluster_id());
        let is_new = cluster_id.is_none();
        let history = match is_new {
            true => History::New {
                voters: vec![directory_id],
            },
            false => History::Joined,
        };
        let path = directory.root().join(DIRECTORY);
        // Topic and cluster ids come from this, so it takes the kernel's randomness.
        let seed = RandomState::new().hash_one(directory_id);
        let (mut store, mut group) = Store::open(disk, &path, history, directory_id, seed).await?;
        store.persist(&mut group).await?;

        let node = registration.node;
        let changes = vec![
            Change::RegisterNode {
                registration,
                directory_id,
                cluster_id,
                start_id: seed,
                // A lone node has no other replica to prefer.
                may_have_lost_writes: false,
                cluster_versions: CLUSTER_VERSIONS,
            },
            Change::ActivateNode {
                node,
                incarnation: group.image().node(node).map_or(1, |it| it.incarnation + 1),
                log_ends: Vec::new(),
                damaged: Vec::new(),
            },
        ];
        let request = Request {
            changes,
            validate_only: false,
        };
        group.handle_request(Ticket(0), &request, store.room_bytes(true).await?);
        store.persist(&mut group).await?;
        while let Some(event) = group.poll_event() {
            if let Event::Answer(_, verdicts) = event {
                verdicts.into_iter().try_for_each(|it| it.map(drop))?;
            }
        }
        if is_new {
            directory.record_cluster_id(group.image().cluster_id())?;
        }

        let (sender, calls) = runtime::mailbox();
        Ok(Self {
            group,
            store,
            handle: ControllerHandle { calls: sender },
            calls,
            waiting: BTreeMap::new(),
            last_ticket: Ticket(0),
        })
    }

    pub fn image(&self) -> Arc<Image> {
        self.group.image().clone()
    }

    pub fn handle(&self) -> ControllerHandle {
        self.handle.clone()
    }

    /// Serves requests until storage fails. `publish` returns once every shard serves the image.
    pub async fn run(mut self, publish: impl AsyncFn(Arc<Image>)) -> QuorumError {
        loop {
            if let Err(error) = self.round(&publish).await {
                return error.into();
            }
        }
    }

    async fn round(&mut self, publish: &impl AsyncFn(Arc<Image>)) -> Result<(), StorageError> {
        let first = if self.store.is_behind() {
            let retry_at = Instant::now() + FULL_DISK_RETRY;
            let call = runtime::timeout_at(retry_at, self.calls.recv()).await;
            self.settle(publish).await?;
            call.flatten()
        } else {
            self.calls.recv().await
        };
        let Some(first) = first else {
            return Ok(());
        };
        self.admit(first).await?;
        for _ in 1..MAX_CALLS_PER_ROUND {
            let Some(call) = self.calls.try_recv() else {
                break;
            };
            runtime::yield_if_needed().await;
            self.admit(call).await?;
        }
        if !self.store.is_behind() {
            self.settle(publish).await?;
        }
        Ok(())
    }

    async fn admit(&mut self, Call { request, reply }: Call) -> Result<(), StorageError> {
        if self.store.is_behind() {
            let refusal =
                Reason::DiskFull.because("the controller's disk is full; free some space");
            reply.send(vec![Err(refusal); request.changes.len()]);
            return Ok(());
        }
        let room_bytes = self.store.room_bytes(request.is_essential()).await?;
        self.last_ticket.0 += 1;
        self.waiting.insert(self.last_ticket, reply);
        self.group
            .handle_request(self.last_ticket, &request, room_bytes);
        Ok(())
    }

    /// Stores what was decided, has the shards serve it, and then answers.
    async fn settle(&mut self, publish: &impl AsyncFn(Arc<Image>)) -> Result<(), StorageError> {
        let was_behind = self.store.is_behind();
        match self.store.persist(&mut self.group).await {
            Ok(()) if was_behind => tracing::info!("the controller takes changes again"),
            Err(error) if !error.is_disk_full() => return Err(error),
            Err(error) if !was_behind => tracing::warn!("the controller's disk is full: {error}"),
            Ok(()) | Err(_) => {}
        }

        let mut newest = None;
        let mut answers = Vec::new();
        while let Some(event) = self.group.poll_event() {
            match event {
                Event::Applied(image) => newest = Some(image),
                Event::Answer(ticket, verdicts) => answers.push((ticket, verdicts)),
                Event::Send(_) => unreachable!("a lone voter has nobody to write to"),
            }
        }
        if let Some(image) = newest {
            publish(image).await;
        }
        for (ticket, verdicts) in answers {
            if let Some(reply) = self.waiting.remove(&ticket) {
                reply.send(verdicts);
            }
        }
        // These changes are in the log in memory and take effect when there is space. Their
        // callers learn now that the outcome is open.
        if self.store.is_behind() {
            self.waiting.clear();
        }
        Ok(())
    }
}
