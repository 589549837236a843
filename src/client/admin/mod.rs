//! Managing topics, settings, groups, access and nodes, and looking at the cluster.

mod acls;
mod balance;
mod configs;
mod group_offsets;
mod groups;
mod log_dirs;
mod nodes;
mod offsets;
mod quorum;
mod quotas;
mod reassignments;
mod status;
#[cfg(feature = "broker")]
mod status_json;
mod topics;
mod transactions;
mod users;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures_util::future::try_join_all;

pub use self::balance::{BalancePlan, BalanceStep, NodeBalance, NodeLoad, StrandedReplica};
pub use self::configs::{ConfigChange, ConfigEntry, ConfigResource, ConfigSource};
pub use self::group_offsets::PartitionLag;
pub use self::groups::{GroupDescription, GroupListing, MemberDescription};
pub use self::log_dirs::{LogDirDescription, ReplicaDescription};
pub use self::offsets::{ListedOffset, OffsetQuery};
pub(super) use self::offsets::{list_offsets, list_offsets_at};
pub use self::quorum::QuorumDescription;
pub use self::quotas::Quota;
pub use self::reassignments::{Reassignment, ReassignmentChange};
pub use self::status::{
    AilingReplica, Ailment, ClusterStatus, DriveStatus, Duty, Liveness, NodeStatus,
};
pub use self::topics::{NewTopic, PartitionDescription, TopicDescription};
pub use self::transactions::{ProducerDescription, TransactionDescription, TransactionListing};
pub use self::users::UserDescription;
use super::cluster::{Attempts, Cluster, View};
use super::limits::wire_millis;
use super::{Error, ErrorKind, Result};
use crate::protocol::{ErrorCode, NodeId, Request};

/// Manages topics, settings, groups, users, ACLs, quotas and nodes. Made by
/// [`Client::admin`](super::Client::admin); cheap to clone.
///
/// Each call retries what may pass, up to the
/// [operation timeout](super::ClientBuilder::operation_timeout). If the answer to a change is
/// lost, the retry finds the change made. That counts as success if the topic was otherwise when
/// the call began, and is now as asked.
///
/// A change to users, ACLs or quotas reaches the other brokers a moment after its call returns.
///
/// ```
/// use ringwake::client::{ErrorKind, NewTopic};
///
/// # ringwake::internals::with_broker(async |bootstrap| {
/// # let client = ringwake::client::Client::connect(bootstrap).await?;
/// let admin = client.admin();
/// let orders = NewTopic::new("orders").partitions(3).config("retention.ms", "3600000");
/// admin.create_topic(orders).await?;
/// admin.grow_topic("orders", 6).await?;
/// assert_eq!(admin.describe_topic("orders").await?.partitions.len(), 6);
///
/// let error = admin.describe_topic("odrers").await.unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::UnknownTopic);
/// # Ok(()) });
/// ```
#[derive(Clone, Debug)]
pub struct Admin {
    cluster: Arc<Cluster>,
}

/// A cluster and its live brokers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClusterDescription {
    /// The id that the cluster was given when it formed.
    pub id: Option<String>,
    /// The broker that takes changes to topics. Kafka with KRaft names any broker here.
    pub controller: Option<i32>,
    /// In order of id.
    pub brokers: Vec<BrokerDescription>,
}

/// One broker, as it advertises itself.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BrokerDescription {
    /// Its node id.
    pub id: i32,
    /// The host that clients connect to.
    pub host: String,
    /// The port that clients connect to.
    pub port: u16,
    /// Its rack, if it has one.
    pub rack: Option<String>,
}

/// Why a change failed.
struct Refusal {
    error: Error,
    /// An attempt got no clear answer, so it may have made the change.
    is_in_doubt: bool,
}

impl Refusal {
    /// Whether this may be a retry's complaint that its change has been made.
    fn may_be_echo(&self, kind: ErrorKind) -> bool {
        self.is_in_doubt && self.error.kind() == kind
    }
}

impl Admin {
    pub(super) fn new(cluster: Arc<Cluster>) -> Self {
        Self { cluster }
    }

    /// The cluster's id and live brokers.
    pub async fn describe_cluster(&self) -> Result<ClusterDescription> {
        // Metadata says the same as DescribeCluster, and every broker has it.
        let attempt = || self.cluster.metadata(Some(&[]), false);
        let response = self.cluster.attempts().repeat(attempt).await?;
        let brokers = response.brokers.iter().map(|broker| BrokerDescription {
            id: broker.node_id.0,
            host: broker.host.to_string(),
            port: broker.port as u16,
            rack: broker.rack.as_deref().map(String::from),
        });
        let mut brokers: Vec<_> = brokers.collect();
        brokers.sort_by_key(|broker| broker.id);
        Ok(ClusterDescription {
            id: response.cluster_id.as_deref().map(String::from),
            controller: Some(response.controller_id.0).filter(|id| *id >= 0),
            brokers,
        })
    }

    /// What all live brokers list between them.
    async fn ask_every_broker<R: Request + Sync, T>(
        &self,
        request: &R,
        read: impl Fn(NodeId, R::Response) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let (cluster, read) = (&self.cluster, &read);
        let ask = |node| async move {
            let address = cluster.view().address(node)?;
            let is_live = |view: &View| view.address(node).is_ok();
            let answer = cluster.ask(&address, request);
            read(node, cluster.while_in_office(&[], is_live, answer).await?)
        };
        let attempt = || async {
            cluster.refresh(&[], false).await?;
            let nodes: Vec<_> = cluster.view().brokers.keys().copied().collect();
            try_join_all(nodes.into_iter().map(&ask)).await
        };
        let lists = cluster.attempts().repeat(attempt).await?;
        Ok(lists.into_iter().flatten().collect())
    }

    /// Asks `node`, or else the controller, until `read` accepts the response.
    async fn ask<R: Request + Sync, T>(
        &self,
        attempts: Attempts,
        node: Option<NodeId>,
        request: &R,
        read: impl Fn(R::Response) -> Result<T>,
    ) -> Result<T> {
        let asking = self.ask_for_change(attempts, node, request, read);
        asking.await.map_err(|refusal| refusal.error)
    }

    /// [`ask`](Self::ask), for a change that is refused if it has been made already.
    async fn ask_for_change<R: Request + Sync, T>(
        &self,
        attempts: Attempts,
        node: Option<NodeId>,
        request: &R,
        read: impl Fn(R::Response) -> Result<T>,
    ) -> Result<T, Refusal> {
        let cluster = &self.cluster;
        let is_in_doubt = AtomicBool::new(false);
        let attempt = || async {
            cluster.refresh(&[], false).await?;
            let (node, address) = {
                let view = cluster.view();
                let controller = view
                    .controller
                    .filter(|node| view.brokers.contains_key(node));
                let any = view.brokers.keys().next().copied();
                let node = node.or(controller).or(any).ok_or_else(|| {
                    Error::new(ErrorKind::Connection, "the cluster lists no live broker")
                })?;
                (node, view.address(node)?)
            };
            let was_in_doubt = is_in_doubt.load(Relaxed);
            let asking = async {
                let mut connection = cluster.borrow_connection(&address).await?;
                is_in_doubt.store(true, Relaxed);
                let response = connection.ask(request).await;
                cluster.return_connection(&address, connection);
                response
            };
            let is_live = |view: &View| view.brokers.contains_key(&node);
            read(cluster.while_in_office(&[], is_live, asking).await?).inspect_err(|error| {
                // A controller that ran out of time or was deposed may have logged the change.
                let doubtful = [ErrorCode::REQUEST_TIMED_OUT, ErrorCode::NOT_CONTROLLER];
                let is_doubtful = error.code().is_some_and(|code| doubtful.contains(&code));
                is_in_doubt.store(was_in_doubt || is_doubtful, Relaxed);
            })
        };
        let outcome = attempts.repeat(attempt).await;
        outcome.map_err(|error| Refusal {
            error,
            is_in_doubt: is_in_doubt.into_inner(),
        })
    }

    /// How long the broker may take.
    fn timeout_ms(&self) -> i32 {
        let settings = &self.cluster.settings;
        wire_millis(settings.request_timeout.min(settings.operation_timeout))
    }
}

/// The one result of a request about one thing.
fn only<T>(results: Vec<T>) -> Result<T> {
    results.into_iter().next().ok_or_else(Error::left_out)
}

fn node_ids(nodes: &[NodeId]) -> Vec<i32> {
    nodes.iter().map(|node| node.0).collect()
}

/// The protocol has no unsigned numbers.
fn count(wire: i32) -> usize {
    wire.try_into().unwrap_or(0)
}

fn size(wire: i64) -> u64 {
    wire.try_into().unwrap_or(0)
}
