//! Finding offsets, and moving the start of partitions.

use std::collections::BTreeMap;

use super::Admin;
use crate::client::cluster::Cluster;
use crate::client::connection::Address;
use crate::client::limits::{check_range, wire_millis};
use crate::client::{Error, ErrorKind, Result};
use crate::protocol::messages::delete_records::{
    DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic,
};
use crate::protocol::messages::list_offsets::{
    EARLIEST_TIMESTAMP, LATEST_TIMESTAMP, ListOffsetsPartition, ListOffsetsRequest,
    ListOffsetsTopic, MAX_TIMESTAMP,
};
use crate::protocol::{LeaderEpoch, NodeId, Offset, Str};

/// The first version of ListOffsets that finds the largest timestamp.
const WITH_MAX_TIMESTAMP: i16 = 7;

/// Which offset of a partition to find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OffsetQuery {
    /// The partition's start.
    Earliest,
    /// The one after the last that consumers can read.
    Latest,
    /// The one after the last that `read_committed` consumers can read: the start of the oldest open
    /// transaction, if there is one.
    LastStable,
    /// That of the first record at or after this time, in milliseconds since the Unix epoch.
    Timestamp(i64),
    /// That of the record with the largest timestamp.
    MaxTimestamp,
}

/// One partition's answer to an [`OffsetQuery`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListedOffset {
    /// The partition.
    pub partition: i32,
    /// `None` if a query by time matches no record.
    pub offset: Option<i64>,
    /// The record's timestamp, for a query by time.
    pub timestamp: Option<i64>,
    /// The leader epoch at that offset.
    pub leader_epoch: Option<i32>,
}

impl Admin {
    /// Finds an offset in each of these partitions. The answers are in the same order.
    pub async fn list_offsets(
        &self,
        topic: &str,
        partitions: impl IntoIterator<Item = i32>,
        at: OffsetQuery,
    ) -> Result<Vec<ListedOffset>> {
        let partitions: Vec<_> = partitions.into_iter().collect();
        list_offsets(&self.cluster, topic, &partitions, at).await
    }

    /// For each `(partition, offset)`, deletes the records before that offset. Returns where each
    /// partition now starts, in the same order. After an error, some may have been trimmed.
    pub async fn delete_records(
        &self,
        topic: &str,
        before: impl IntoIterator<Item = (i32, i64)>,
    ) -> Result<Vec<i64>> {
        let before: Vec<_> = before.into_iter().collect();
        let mut offsets = BTreeMap::new();
        for &(partition, offset) in &before {
            // On the wire, -1 deletes everything.
            check_range("the offset", offset, 0..=i64::MAX)?;
            if offsets.insert(partition, Offset(offset)).is_some() {
                return Err(Error::invalid("it is named twice").in_partition(topic, partition));
            }
        }
        let ask = |address: Address, led: Vec<(i32, LeaderEpoch)>| {
            let partitions = led.iter().map(|(partition, _)| DeleteRecordsPartition {
                partition_index: *partition,
                offset: offsets[partition],
            });
            let request = DeleteRecordsRequest {
                topics: vec![DeleteRecordsTopic {
                    name: Str::copy_from(topic),
                    partitions: partitions.collect(),
                }],
                timeout_ms: self.timeout_ms(),
            };
            async move {
                let response = self.cluster.ask(&address, &request).await?;
                let results = response
                    .topics
                    .into_iter()
                    .flat_map(|topic| topic.partitions);
                let outcomes = results.map(|result| {
                    let start =
                        Error::check(result.error_code, None).map(|()| result.low_watermark.0);
                    (result.partition_index, start)
                });
                Ok(outcomes.collect())
            }
        };
        let partitions: Vec<_> = before.iter().map(|(partition, _)| *partition).collect();
        self.cluster.ask_leaders(topic, &partitions, ask).await
    }
}

pub async fn list_offsets(
    cluster: &Cluster,
    topic: &str,
    partitions: &[i32],
    at: OffsetQuery,
) -> Result<Vec<ListedOffset>> {
    if let OffsetQuery::Timestamp(millis) = at {
        // On the wire, negative times stand for the other queries.
        check_range("the timestamp", millis, 0..=i64::MAX)?;
    }
    let ask = |address, led| list_offsets_at(cluster, address, topic, led, at);
    cluster.ask_leaders(topic, partitions, ask).await
}

/// One request to one leader.
pub async fn list_offsets_at(
    cluster: &Cluster,
    address: Address,
    topic: &str,
    partitions: Vec<(i32, LeaderEpoch)>,
    at: OffsetQuery,
) -> Result<Vec<(i32, Result<ListedOffset>)>> {
    let partitions = partitions
        .into_iter()
        .map(|(partition, epoch)| ListOffsetsPartition {
            partition_index: partition,
            current_leader_epoch: epoch,
            timestamp: match at {
                OffsetQuery::Earliest => EARLIEST_TIMESTAMP,
                OffsetQuery::Latest | OffsetQuery::LastStable => LATEST_TIMESTAMP,
                OffsetQuery::Timestamp(millis) => millis,
                OffsetQuery::MaxTimestamp => MAX_TIMESTAMP,
            },
        });
    let request = ListOffsetsRequest {
        replica_id: NodeId::NONE,
        isolation_level: (at == OffsetQuery::LastStable).into(),
        topics: vec![ListOffsetsTopic {
            name: Str::copy_from(topic),
            partitions: partitions.collect(),
        }],
        timeout_ms: wire_millis(cluster.settings.request_timeout),
    };
    let mut connection = cluster.borrow_connection(&address).await?;
    if at == OffsetQuery::MaxTimestamp
        && connection.version::<ListOffsetsRequest>()? < WITH_MAX_TIMESTAMP
    {
        let message = format!("{address} is too old to find the largest timestamp");
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let response = connection.ask(&request).await;
    cluster.return_connection(&address, connection);
    let results = response?
        .topics
        .into_iter()
        .flat_map(|topic| topic.partitions);
    let outcomes = results.map(|result| {
        let listed = Error::check(result.error_code, None).map(|()| ListedOffset {
            partition: result.partition_index,
            offset: Some(result.offset.0).filter(|offset| *offset >= 0),
            timestamp: Some(result.timestamp).filter(|time| *time >= 0),
            leader_epoch: Some(result.leader_epoch.0).filter(|epoch| *epoch >= 0),
        });
        (result.partition_index, listed)
    });
    Ok(outcomes.collect())
}
