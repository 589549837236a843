//! The requests and responses, one module for each API.
//!
//! Structs and fields have the names and defaults of Kafka's schemas, except that a nullable field
//! starts as `None` unless it says otherwise. A field with no versions beside it is in every
//! version that [`ApiKey::versions`](super::ApiKey::versions) lists.

pub mod alter_configs;
pub mod api_versions;
pub mod create_partitions;
pub mod create_topics;
pub mod delete_records;
pub mod delete_topics;
pub mod describe_cluster;
pub mod describe_configs;
pub mod describe_quorum;
pub mod describe_topic_partitions;
pub mod elect_leaders;
pub mod fetch;
pub mod find_coordinator;
pub mod incremental_alter_configs;
pub mod init_producer_id;
pub mod list_offsets;
pub mod metadata;
pub mod offset_for_leader_epoch;
pub mod produce;
