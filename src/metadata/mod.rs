//! What every node knows of the cluster: the image, the records that change it, and the
//! settings. Pure.

mod access;
mod delta;
mod image;
mod moves;
mod node;
mod partitions;
mod record;
pub mod settings;
mod topic;

pub use access::{Access, AclChanges, Quota, ScramCredential};
pub use delta::Delta;
pub use image::{Image, Load, RecordError};
pub use moves::{Move, Mover};
pub use node::{DEFAULT_LISTENER, Duty, Endpoint, Node, NodeStatus, RemovedNode, SlotCounters};
pub use partitions::{Partitions, PartitionsIter};
pub use record::{ClusterIdentity, Record, RoleChanges};
pub use settings::{
    BalancerSettings, BrokerSettings, GroupSettings, InternalTopicSettings, NodeSettings,
    Overrides, SettingError, TopicSettings, TransactionSettings,
};
pub use topic::{
    Ailment, OFFSETS_TOPIC, PartitionState, Replica, Roles, TRANSACTIONS_TOPIC, Topic,
    UncertainReplica, is_internal_topic,
};

/// Shows a user's text in a message: quoted, with control characters escaped, and cut short.
pub fn quoted(text: &str) -> String {
    const MAX_CHARACTERS: usize = 255;
    match text.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
