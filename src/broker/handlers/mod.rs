//! Request handlers, one file for each family of APIs.

mod admin;
#[cfg(test)]
mod admin_tests;
mod alter_configs;
mod coordinators;
mod describe_configs;
mod describe_partitions;
mod discovery;
mod topics;

pub use alter_configs::{alter_configs, incremental_alter_configs};
pub use coordinators::{find_coordinator, init_producer_id};
pub use describe_configs::describe_configs;
pub use describe_partitions::describe_topic_partitions;
pub use discovery::{describe_cluster, metadata};
pub use topics::{create_partitions, create_topics, delete_topics};
