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
    let version = header.version;
    let caller = || caller(header, session.host);
    macro_rules! call {
        ($handler:ident($($argument:expr),*)) => {
            exchange
                .answer(body, async |request| {
                    handlers::$handler($($argument,)* request).await
                })
                .await
        };
    }
    match header.key {
        ApiKey::Produce | ApiKey::Fetch | ApiKey::JoinGroup | ApiKey::SyncGroup => {
            unreachable!("these have their own paths")
        }
        ApiKey::SaslHandshake | ApiKey::SaslAuthenticate => unreachable!("logins take these"),
        ApiKey::ListOffsets => call!(list_offsets(shard, session, version)),
        ApiKey::OffsetForLeaderEpoch => call!(offset_for_leader_epoch(shard, session)),
        ApiKey::DeleteRecords => call!(delete_records(shard, session)),
        ApiKey::ApiVersions => call!(api_versions(version)),
        ApiKey::Metadata => call!(metadata(cluster, session, version)),
        ApiKey::DescribeQuorum => call!(describe_quorum(cluster, session)),
        ApiKey::DescribeCluster => call!(describe_cluster(cluster, session)),
        ApiKey::FindCoordinator => call!(find_coordinator(cluster, session, version)),
        ApiKey::InitProducerId => call!(init_producer_id(shard, session, version)),
        ApiKey::CreateTopics => call!(create_topics(cluster, session, version)),
        ApiKey::DeleteTopics => call!(delete_topics(cluster, session)),
        ApiKey::CreatePartitions => call!(create_partitions(cluster, session)),
        ApiKey::ElectLeaders => call!(elect_leaders(cluster, session)),
        ApiKey::AlterPartitionReassignments => call!(alter_reassignments(cluster, session)),
        ApiKey::ListPartitionReassignments => call!(list_reassignments(cluster, session)),
        ApiKey::AlterReplicationFactor => call!(alter_replication_factor(cluster, session)),
        ApiKey::UnpinTopic => call!(unpin_topic(cluster, session)),
        ApiKey::AlterNodeDuty => call!(alter_node_duty(cluster, session)),
        ApiKey::DescribeLogDirs => call!(describe_log_dirs(shard, session)),
        ApiKey::DescribeClusterStatus => call!(describe_cluster_status(shard, session)),
        ApiKey::DescribeBalancePlan => call!(describe_balance_plan(shard, session)),
        ApiKey::DescribeTopicPartitions => call!(describe_topic_partitions(cluster, session)),
        ApiKey::DescribeConfigs => call!(describe_configs(cluster, session)),
        ApiKey::AlterConfigs => call!(alter_configs(cluster, session)),
        ApiKey::IncrementalAlterConfigs => call!(incremental_alter_configs(cluster, session)),
        ApiKey::Heartbeat => call!(heartbeat(shard, session, caller())),
        ApiKey::LeaveGroup => call!(leave_group(shard, session, caller())),
        ApiKey::ConsumerGroupHeartbeat => call!(consumer_group_heartbeat(shard, session, caller())),
        ApiKey::OffsetCommit => call!(offset_commit(shard, session, caller())),
        ApiKey::OffsetFetch => call!(offset_fetch(shard, session, caller())),
        ApiKey::OffsetDelete => call!(offset_delete(shard, session, caller())),
        ApiKey::DescribeGroups => call!(describe_groups(shard, session, caller())),
        ApiKey::ConsumerGroupDescribe => call!(consumer_group_describe(shard, session, caller())),
        ApiKey::DeleteGroups => call!(delete_groups(shard, session, caller())),
        ApiKey::ListGroups => call!(list_groups(shard, session, caller())),
        ApiKey::TxnOffsetCommit => call!(txn_offset_commit(shard, session, caller())),
        ApiKey::AddPartitionsToTxn => call!(add_partitions_to_txn(shard, session, version)),
        ApiKey::AddOffsetsToTxn => call!(add_offsets_to_txn(shard, session, version)),
        ApiKey::EndTxn => call!(end_txn(shard, session, version)),
        ApiKey::DescribeTransactions => call!(describe_transactions(shard, session)),
        ApiKey::ListTransactions => call!(list_transactions(shard, session)),
        ApiKey::DescribeProducers => call!(describe_producers(shard, session)),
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
