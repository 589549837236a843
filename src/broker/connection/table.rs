//! Which handler answers which API.

use bytes::Bytes;

use super::Hangup;
use super::dispatch::{Exchange, caller};
use crate::broker::handlers;
use crate::protocol::{ApiKey, Frame};

pub(super) async fn handle(exchange: &Exchange<'_>, body: Bytes) -> Result<Frame, Hangup> {
    let (shard, header, session) = (
        exchange.shard,
        exchange.header,
        &exchange.connection.session,
    );
    let cluster = &shard.cluster;
    let caller = || caller(header, session.host);
    macro_rules! call {
        ($handler:ident($context:expr)) => {
            call!($handler($context, header.version))
        };
        ($handler:ident($context:expr, $asker:expr)) => {
            exchange
                .answer(body, async |request| {
                    handlers::$handler($context, $asker, request).await
                })
                .await
        };
    }
    match header.key {
        ApiKey::Produce | ApiKey::Fetch | ApiKey::JoinGroup | ApiKey::SyncGroup => {
            unreachable!("these have their own paths")
        }
        ApiKey::SaslHandshake | ApiKey::SaslAuthenticate => unreachable!("logins take these"),
        ApiKey::ListOffsets => call!(list_offsets(shard)),
        ApiKey::OffsetForLeaderEpoch => call!(offset_for_leader_epoch(shard)),
        ApiKey::DeleteRecords => call!(delete_records(shard)),
        ApiKey::ApiVersions => call!(api_versions(cluster)),
        ApiKey::Metadata => call!(metadata(cluster)),
        ApiKey::DescribeQuorum => call!(describe_quorum(cluster)),
        ApiKey::DescribeCluster => call!(describe_cluster(cluster)),
        ApiKey::FindCoordinator => call!(find_coordinator(cluster)),
        ApiKey::InitProducerId => call!(init_producer_id(shard)),
        ApiKey::CreateTopics => call!(create_topics(cluster)),
        ApiKey::DeleteTopics => call!(delete_topics(cluster)),
        ApiKey::CreatePartitions => call!(create_partitions(cluster)),
        ApiKey::ElectLeaders => call!(elect_leaders(cluster)),
        ApiKey::DescribeTopicPartitions => call!(describe_topic_partitions(cluster)),
        ApiKey::DescribeConfigs => call!(describe_configs(cluster)),
        ApiKey::AlterConfigs => call!(alter_configs(cluster)),
        ApiKey::IncrementalAlterConfigs => call!(incremental_alter_configs(cluster)),
        ApiKey::Heartbeat => call!(heartbeat(shard, caller())),
        ApiKey::LeaveGroup => call!(leave_group(shard, caller())),
        ApiKey::ConsumerGroupHeartbeat => call!(consumer_group_heartbeat(shard, caller())),
        ApiKey::OffsetCommit => call!(offset_commit(shard, caller())),
        ApiKey::OffsetFetch => call!(offset_fetch(shard, caller())),
        ApiKey::OffsetDelete => call!(offset_delete(shard, caller())),
        ApiKey::DescribeGroups => call!(describe_groups(shard, caller())),
        ApiKey::ConsumerGroupDescribe => call!(consumer_group_describe(shard, caller())),
        ApiKey::DeleteGroups => call!(delete_groups(shard, caller())),
        ApiKey::ListGroups => call!(list_groups(shard, caller())),
        ApiKey::TxnOffsetCommit => call!(txn_offset_commit(shard, caller())),
        ApiKey::AddPartitionsToTxn => call!(add_partitions_to_txn(shard)),
        ApiKey::AddOffsetsToTxn => call!(add_offsets_to_txn(shard)),
        ApiKey::EndTxn => call!(end_txn(shard)),
        ApiKey::DescribeTransactions => call!(describe_transactions(shard)),
        ApiKey::ListTransactions => call!(list_transactions(shard)),
        ApiKey::DescribeProducers => call!(describe_producers(shard)),
        ApiKey::DescribeAcls => call!(describe_acls(cluster, session)),
        ApiKey::CreateAcls => call!(create_acls(cluster, session)),
        ApiKey::DeleteAcls => call!(delete_acls(cluster, session)),
        ApiKey::DescribeClientQuotas => call!(describe_client_quotas(cluster, session)),
        ApiKey::AlterClientQuotas => call!(alter_client_quotas(cluster, session)),
        ApiKey::DescribeUserScramCredentials => {
            call!(describe_user_scram_credentials(cluster, session))
        }
        ApiKey::AlterUserScramCredentials => call!(alter_user_scram_credentials(cluster, session)),
    }
}
