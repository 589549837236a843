//! Looking at transactions, and at the producers that a partition remembers.

use std::time::Duration;

use super::{Admin, only};
use crate::client::cluster::{Coordinator, KeyType};
use crate::client::limits::check_name;
use crate::client::{Error, Result, TopicPartition};
use crate::protocol::Str;
use crate::protocol::messages::describe_producers::{
    DescribeProducersRequest, ProducerState, TopicRequest,
};
use crate::protocol::messages::describe_transactions::{
    DescribeTransactionsRequest, DescribeTransactionsResponse,
};
use crate::protocol::messages::list_transactions::{
    ListTransactionsRequest, ListTransactionsResponse,
};

/// A transactional id, as [`Admin::list_transactions`] gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransactionListing {
    /// The id.
    pub transactional_id: String,
    /// The number under which its producer writes.
    pub producer_id: i64,
    /// That of its latest transaction, such as `Ongoing`, `CompleteCommit` or `Empty`.
    pub state: String,
}

/// A transactional id and its latest transaction.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransactionDescription {
    /// The id.
    pub transactional_id: String,
    /// The number under which its producer writes.
    pub producer_id: i64,
    /// Producers with an earlier epoch are fenced.
    pub producer_epoch: i32,
    /// As in a [`TransactionListing`].
    pub state: String,
    /// How long a transaction may stay open.
    pub timeout: Duration,
    /// When the transaction began, in milliseconds since the Unix epoch.
    pub started_at: Option<i64>,
    /// The partitions in which it is open, in order.
    pub partitions: Vec<TopicPartition>,
}

/// An idempotent or transactional producer, as one partition knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProducerDescription {
    /// The number under which it writes.
    pub producer_id: i64,
    /// The latest epoch seen here.
    pub producer_epoch: i32,
    /// The sequence number of its last record in that epoch.
    pub last_sequence: Option<i32>,
    /// The timestamp of its last batch, in milliseconds since the Unix epoch.
    pub last_timestamp: Option<i64>,
    /// The first offset of its open transaction, which `read_committed` consumers cannot pass.
    pub transaction_start: Option<i64>,
}

impl Admin {
    /// Every transactional id, in order. Every live broker has to answer.
    pub async fn list_transactions(&self) -> Result<Vec<TransactionListing>> {
        let read = |_, response: ListTransactionsResponse| {
            Error::check(response.error_code, None).map(|()| response.transaction_states)
        };
        let request = ListTransactionsRequest::default();
        let listed = self.ask_every_broker(&request, read).await?;
        let listed = listed.into_iter().map(|it| TransactionListing {
            transactional_id: it.transactional_id.to_string(),
            producer_id: it.producer_id.0,
            state: it.transaction_state.to_string(),
        });
        let mut listed: Vec<_> = listed.collect();
        listed.sort_by(|one, other| one.transactional_id.cmp(&other.transactional_id));
        listed.dedup_by(|one, other| one.transactional_id == other.transactional_id);
        Ok(listed)
    }

    /// The state of a transactional id.
    pub async fn describe_transaction(&self, id: &str) -> Result<TransactionDescription> {
        check_name("the transactional id", id)?;
        let coordinator = Coordinator::new(self.cluster.clone(), KeyType::TRANSACTION, id);
        let request = DescribeTransactionsRequest {
            transactional_ids: vec![coordinator.key.clone()],
        };
        let described = coordinator.ask(&request, read_transaction).await;
        described.map_err(|error| error.in_transaction(id))
    }

    /// The producers that a partition's leader remembers, in order of id.
    pub async fn describe_producers(
        &self,
        topic: &str,
        partition: i32,
    ) -> Result<Vec<ProducerDescription>> {
        let ask = |address, _| async move {
            let topics = vec![TopicRequest {
                name: Str::copy_from(topic),
                partition_indexes: vec![partition],
            }];
            let request = DescribeProducersRequest { topics };
            let response = self.cluster.ask(&address, &request).await?;
            let answer = only(only(response.topics)?.partitions)?;
            let checked = Error::check(answer.error_code, answer.error_message.as_deref());
            Ok(vec![(partition, checked.map(|()| answer.active_producers))])
        };
        let producers = only(self.cluster.ask_leaders(topic, &[partition], ask).await?)?;
        let mut producers: Vec<_> = producers.iter().map(producer).collect();
        producers.sort_by_key(|producer| producer.producer_id);
        Ok(producers)
    }
}

fn read_transaction(response: DescribeTransactionsResponse) -> Result<TransactionDescription> {
    let found = only(response.transaction_states)?;
    Error::check(found.error_code, None)?;
    let topics = found.topics.into_iter();
    let partitions = topics.flat_map(|it| TopicPartition::each(&it.topic, it.partitions));
    let mut partitions: Vec<_> = partitions.collect();
    partitions.sort();
    Ok(TransactionDescription {
        transactional_id: found.transactional_id.to_string(),
        producer_id: found.producer_id.0,
        producer_epoch: found.producer_epoch.into(),
        state: found.transaction_state.to_string(),
        timeout: Duration::from_millis(found.transaction_timeout_ms.max(0) as u64),
        started_at: Some(found.transaction_start_time_ms).filter(|time| *time >= 0),
        partitions,
    })
}

fn producer(state: &ProducerState) -> ProducerDescription {
    ProducerDescription {
        producer_id: state.producer_id.0,
        producer_epoch: state.producer_epoch,
        last_sequence: Some(state.last_sequence).filter(|sequence| *sequence >= 0),
        last_timestamp: Some(state.last_timestamp).filter(|time| *time >= 0),
        transaction_start: Some(state.current_txn_start_offset.0).filter(|offset| *offset >= 0),
    }
}
