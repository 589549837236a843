//! Request handlers, one file for each family of APIs.

/// Takes the expected kind out of a coordinator's `Response`.
macro_rules! expect {
    ($kind:ident, $response:expr) => {
        match $response {
            Response::$kind(response) => response,
            _ => unreachable!("a response is of its request's kind"),
        }
    };
}

mod acls;
mod admin;
#[cfg(test)]
mod admin_tests;
mod alter_configs;
mod api_versions;
mod balance_plan;
mod cluster_status;
mod describe_configs;
mod describe_partitions;
mod describe_producers;
mod describe_quorum;
mod discovery;
mod each;
mod elect_leaders;
mod fetch;
mod find_coordinator;
mod group_offsets;
mod groups;
mod hints;
mod log_dirs;
mod node_duty;
mod offsets;
mod produce;
mod quotas;
mod reassignments;
mod topics;
mod transactional_writes;
mod transactions;
mod users;

pub use acls::{create_acls, delete_acls, describe_acls};
pub use alter_configs::{alter_configs, incremental_alter_configs};
pub use api_versions::api_versions;
pub use balance_plan::describe_balance_plan;
pub use cluster_status::describe_cluster_status;
pub use describe_configs::describe_configs;
pub use describe_partitions::describe_topic_partitions;
pub use describe_producers::describe_producers;
pub use describe_quorum::describe_quorum;
pub use discovery::{describe_cluster, metadata};
pub use elect_leaders::elect_leaders;
pub use fetch::{FetchSession, fetch};
pub use find_coordinator::find_coordinator;
pub use group_offsets::{offset_commit, offset_delete, offset_fetch, txn_offset_commit};
pub use groups::{
    consumer_group_describe, consumer_group_heartbeat, delete_groups, describe_groups, heartbeat,
    join_group, leave_group, list_groups, sync_group,
};
pub use log_dirs::describe_log_dirs;
pub use node_duty::alter_node_duty;
pub use offsets::{delete_records, list_offsets, offset_for_leader_epoch};
pub use produce::produce;
pub use quotas::{alter_client_quotas, describe_client_quotas};
pub use reassignments::{
    alter_reassignments, alter_replication_factor, list_reassignments, unpin_topic,
};
pub use topics::{create_partitions, create_topics, delete_topics};
pub use transactions::{
    add_offsets_to_txn, add_partitions_to_txn, describe_transactions, end_txn, init_producer_id,
    list_transactions,
};
pub use users::{alter_user_scram_credentials, create_first_user, describe_user_scram_credentials};
