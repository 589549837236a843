//! A client for Ringwake and any other broker that speaks the Kafka protocol. It runs on tokio.
//!
//! A [`Client`] knows how to reach a cluster, and makes [`Producer`]s,
//! [`TransactionalProducer`]s, [`Consumer`]s and [`Admin`] handles.
//!
//! ```
//! use ringwake::client::{Client, Position, Record};
//!
//! # ringwake::internals::with_broker(async |bootstrap| {
//! let client = Client::connect(bootstrap).await?; // such as "127.0.0.1:9092"
//!
//! let producer = client.producer().build()?;
//! let delivery = producer.send(Record::new("greetings").value("hello")).await?;
//! delivery.await?;
//!
//! let mut consumer = client.consumer().build()?;
//! consumer.assign_topic("greetings", Position::Earliest).await?;
//! assert_eq!(consumer.recv().await?.value(), Some(&b"hello"[..]));
//! # Ok(()) });
//! ```
//!
//! # Compatibility
//!
//! Enums and structs with public fields are `#[non_exhaustive]`, so a later release can add to them.
//! The API names two things of other crates: [`bytes::Bytes`] and [`futures_core::Stream`]. The
//! `rkyv` traits that some types have with the `broker` feature are the broker's own, and no part of it.

#![warn(missing_docs)]

mod admin;
mod backoff;
mod builder;
mod cluster;
mod connection;
mod consumer;
mod delay;
mod error;
mod group;
mod limits;
mod producer;
mod security;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use admin::{
    Admin, AilingReplica, Ailment, BalancePlan, BalanceStep, BrokerDescription, ClusterDescription,
    ClusterStatus, ConfigChange, ConfigEntry, ConfigResource, ConfigSource, DriveStatus, Duty,
    GroupDescription, GroupListing, ListedOffset, Liveness, LogDirDescription, MemberDescription,
    NewTopic, NodeBalance, NodeLoad, NodeStatus, OffsetQuery, PartitionDescription, PartitionLag,
    ProducerDescription, QuorumDescription, Quota, Reassignment, ReassignmentChange,
    ReplicaDescription, StrandedReplica, TopicDescription, TransactionDescription,
    TransactionListing, UserDescription,
};
pub use builder::ClientBuilder;
#[cfg(feature = "broker")]
pub(crate) use connection::Dialer;
pub use consumer::{
    ConsumedRecord, Consumer, ConsumerBuilder, Header, OffsetReset, PartitionStream, PendingRecord,
    Position, TimestampType,
};
pub use error::{Error, ErrorKind, Remedy, Result};
pub use group::{
    Assignor, GroupMetadata, GroupOffset, GroupProtocol, Rebalance, RebalanceKind, TopicPartition,
};
pub use producer::{
    Acknowledgement, Acks, BatchReport, Compression, CustomPartitioner, Delivery, Partitioner,
    Producer, ProducerBuilder, Record, Transaction, TransactionProtocol, TransactionalBuilder,
    TransactionalProducer,
};
pub use security::{Sasl, Tls};

pub use crate::protocol::{
    Acl, AclFilter, AclOperation, PatternFilter, PatternType, Permission, QuotaEntity, QuotaKind,
    QuotaName, ResourceType, ScramMechanism,
};
pub use crate::security::sasl::Mechanism;

/// The way into one cluster: connection settings and what is known of its brokers and topics.
///
/// Clones are cheap and share that knowledge. Each producer and consumer has its own sockets and
/// background task, on the runtime that connected the client, and may outlive the client.
#[derive(Clone)]
pub struct Client {
    cluster: Arc<cluster::Cluster>,
}

impl Client {
    /// Connects with default settings. `bootstrap` is one or more `host:port`, with commas between.
    pub async fn connect(bootstrap: &str) -> Result<Self> {
        Self::builder(bootstrap).connect().await
    }

    /// Starts on a client with other settings than the defaults.
    pub fn builder(bootstrap: impl Into<String>) -> ClientBuilder {
        ClientBuilder::new(bootstrap.into())
    }

    /// Starts on a producer.
    pub fn producer(&self) -> ProducerBuilder {
        ProducerBuilder::new(self.cluster.clone())
    }

    /// Starts on a consumer.
    pub fn consumer(&self) -> ConsumerBuilder {
        ConsumerBuilder::new(self.cluster.clone())
    }

    /// A handle for managing topics, settings, groups, users, ACLs, quotas and nodes.
    pub fn admin(&self) -> Admin {
        Admin::new(self.cluster.clone())
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cluster.fmt(formatter)
    }
}

/// The only foreign code that runs under a lock is a custom partitioner, and it does so before
/// anything has changed. So its panic leaves the data whole.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
