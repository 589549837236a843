//! The protocol's tests, and the seeded inputs they share. Layouts are checked against the
//! `kafka-protocol` crate, which is generated from Kafka's own schemas.

mod batches;
mod compression;
mod frames;
mod layouts;
mod mutations;
mod validation;

use bytes::Bytes;
use fastrand::Rng;

use super::batch::validate;
use super::*;

/// Calls `$check::<Ours, Theirs>()` with the two request types of each of Kafka's APIs, and gives
/// the results.
macro_rules! for_each_api {
    ($check:ident) => {
        for_each_api!($check:
            produce::ProduceRequest,
            fetch::FetchRequest,
            list_offsets::ListOffsetsRequest,
            metadata::MetadataRequest,
            offset_commit::OffsetCommitRequest,
            offset_fetch::OffsetFetchRequest,
            find_coordinator::FindCoordinatorRequest,
            join_group::JoinGroupRequest,
            heartbeat::HeartbeatRequest,
            leave_group::LeaveGroupRequest,
            sync_group::SyncGroupRequest,
            describe_groups::DescribeGroupsRequest,
            list_groups::ListGroupsRequest,
            sasl_handshake::SaslHandshakeRequest,
            api_versions::ApiVersionsRequest,
            create_topics::CreateTopicsRequest,
            delete_topics::DeleteTopicsRequest,
            delete_records::DeleteRecordsRequest,
            init_producer_id::InitProducerIdRequest,
            offset_for_leader_epoch::OffsetForLeaderEpochRequest,
            add_partitions_to_txn::AddPartitionsToTxnRequest,
            add_offsets_to_txn::AddOffsetsToTxnRequest,
            end_txn::EndTxnRequest,
            txn_offset_commit::TxnOffsetCommitRequest,
            describe_acls::DescribeAclsRequest,
            create_acls::CreateAclsRequest,
            delete_acls::DeleteAclsRequest,
            describe_configs::DescribeConfigsRequest,
            alter_configs::AlterConfigsRequest,
            describe_log_dirs::DescribeLogDirsRequest,
            sasl_authenticate::SaslAuthenticateRequest,
            create_partitions::CreatePartitionsRequest,
            delete_groups::DeleteGroupsRequest,
            elect_leaders::ElectLeadersRequest,
            incremental_alter_configs::IncrementalAlterConfigsRequest,
            alter_partition_reassignments::AlterPartitionReassignmentsRequest,
            list_partition_reassignments::ListPartitionReassignmentsRequest,
            offset_delete::OffsetDeleteRequest,
            describe_client_quotas::DescribeClientQuotasRequest,
            alter_client_quotas::AlterClientQuotasRequest,
            describe_user_scram_credentials::DescribeUserScramCredentialsRequest,
            alter_user_scram_credentials::AlterUserScramCredentialsRequest,
            describe_quorum::DescribeQuorumRequest,
            describe_cluster::DescribeClusterRequest,
            describe_producers::DescribeProducersRequest,
            describe_transactions::DescribeTransactionsRequest,
            list_transactions::ListTransactionsRequest,
            consumer_group_heartbeat::ConsumerGroupHeartbeatRequest,
            consumer_group_describe::ConsumerGroupDescribeRequest,
            describe_topic_partitions::DescribeTopicPartitionsRequest
        )
    };
    ($check:ident: $($module:ident::$request:ident),*) => {
        [$($check::<messages::$module::$request, kafka_protocol::messages::$request>()),*]
    };
}
use for_each_api;

/// The same for Ringwake's own APIs, of which the reference has no types.
macro_rules! for_each_own_api {
    ($check:ident) => {
        [
            $check::<messages::describe_cluster_status::DescribeClusterStatusRequest, ()>(),
            $check::<messages::alter_node_duty::AlterNodeDutyRequest, ()>(),
            $check::<messages::describe_balance_plan::DescribeBalancePlanRequest, ()>(),
            $check::<messages::alter_replication_factor::AlterReplicationFactorRequest, ()>(),
            $check::<messages::unpin_topic::UnpinTopicRequest, ()>(),
        ]
    };
}
use for_each_own_api;

use crate::protocol::crc32c;

/// A value with every field filled in. Declaring a struct implements this for it.
pub trait Specimen {
    fn specimen(source: &mut Specimens) -> Self;
}

pub struct Specimens {
    rng: Rng,
    with_gaps: bool,
}

impl Specimens {
    /// Even seeds fill everything in; odd ones also give nulls and empty arrays.
    fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            with_gaps: seed % 2 == 1,
        }
    }

    pub fn next<T: Specimen>(&mut self) -> T {
        T::specimen(self)
    }

    fn is_gap(&mut self) -> bool {
        self.with_gaps && self.rng.u8(..3) == 0
    }
}

macro_rules! specimens {
    ($source:ident: $($type:ty => $value:expr,)*) => {$(
        impl Specimen for $type {
            fn specimen($source: &mut Specimens) -> Self {
                $value
            }
        }
    )*};
}

specimens! { source:
    bool => source.rng.bool(),
    i8 => source.rng.i8(..),
    i16 => source.rng.i16(..),
    u16 => source.rng.u16(..),
    i32 => source.rng.i32(..),
    i64 => source.rng.i64(..),
    ErrorCode => Self(source.next()),
    Float => source.rng.f64().into(),
    LeaderEpoch => Self(source.next()),
    NodeId => Self(source.next()),
    Offset => Self(source.next()),
    ProducerId => Self(source.next()),
    TopicId => Self(source.rng.u128(..).to_be_bytes()),
    // The longer ones need a two-byte varint, and the longest bytes are shared, not copied.
    Str => format!("é{}", "x".repeat(source.rng.usize(..200))).into(),
    Bytes => vec![source.rng.alphabetic() as u8; source.rng.usize(1..4000)].into(),
    Records => Self::Raw(source.next()),
}

impl<T: Specimen> Specimen for Option<T> {
    fn specimen(source: &mut Specimens) -> Self {
        (!source.is_gap()).then(|| source.next())
    }
}

impl<T: Specimen> Specimen for Vec<T> {
    fn specimen(source: &mut Specimens) -> Self {
        let count = if source.is_gap() {
            0
        } else {
            source.rng.usize(1..=2)
        };
        (0..count).map(|_| source.next()).collect()
    }
}

/// A frame as its receiver sees it.
fn received(frame: &Frame) -> Bytes {
    let bytes = frame.to_bytes();
    assert_eq!(bytes.len(), frame.len());
    assert_eq!(bytes[..4], (bytes.len() as u32 - 4).to_be_bytes());
    bytes.slice(4..)
}

fn read_request<R: Request>(frame: impl Into<Bytes>) -> Result<R, DecodeError> {
    let (header, body) = decode_request_header(frame.into())?;
    decode_request(&header, body)
}

fn noise(rng: &mut Rng, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    rng.fill(&mut bytes);
    bytes
}

/// Records of every shape, with offsets from 0 and timestamps in no order.
fn assorted_records(rng: &mut Rng, count: i64, max_field_bytes: usize) -> Vec<batch::Record> {
    let field = |rng: &mut Rng| {
        let length = rng.usize(..=max_field_bytes);
        match rng.u8(..4) {
            0 => None,
            1 => Some(Bytes::new()),
            2 => Some(vec![rng.u8(..); length].into()),
            _ => Some(noise(rng, length).into()),
        }
    };
    (0..count)
        .map(|offset| batch::Record {
            offset: Offset(offset),
            timestamp: 1_700_000_000_000 + rng.i64(-100_000..100_000),
            key: field(rng),
            value: field(rng),
            headers: (0..rng.u8(..3))
                .map(|index| batch::RecordHeader {
                    key: format!("clé-{index}").into(),
                    value: field(rng),
                })
                .collect(),
        })
        .collect()
}

fn build(records: &[batch::Record], compression: Compression) -> Batch {
    let mut builder = BatchBuilder::new();
    for record in records {
        let (key, value) = (record.key.as_deref(), record.value.as_deref());
        let headers = record
            .headers
            .iter()
            .map(|header| (&*header.key, header.value.as_deref()));
        let foretold =
            builder.size() + builder.record_size(record.timestamp, key, value, headers.clone());
        builder.append(record.timestamp, key, value, headers);
        assert_eq!(builder.size(), foretold);
    }
    builder.finish(compression)
}

fn records_of(batch: &Batch) -> Result<Vec<batch::Record>, BatchError> {
    batch.records()?.collect()
}

fn check(batch: impl Into<Bytes>) -> Result<Batch, BatchError> {
    validate(batch.into(), &BatchRules::default())
}

/// Gives an edited batch the length and the CRC that get it as far as the later checks.
fn resealed(mut batch: Vec<u8>) -> Vec<u8> {
    let length = batch.len() as u32 - 12;
    batch[8..12].copy_from_slice(&length.to_be_bytes());
    let crc = crc32c(&batch[21..]);
    batch[17..21].copy_from_slice(&crc.to_be_bytes());
    batch
}

/// A batch whose header promises `count` records, whatever `body` holds.
fn batch_around(count: i64, compression: Compression, body: &[u8]) -> Vec<u8> {
    let records = assorted_records(&mut Rng::with_seed(0), count, 0);
    resealed([build(&records, compression).header.as_bytes(), body].concat())
}
