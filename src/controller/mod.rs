//! The controller: the one place where the cluster's metadata changes.
//!
//! [`decide`] turns a request into records and verdicts, [`Group`] orders those records through
//! Raft, and [`Store`] keeps the group's log on disk. Only the store does IO.

mod decide;
mod group;
mod placement;
mod request;
mod store;
mod verdict;

pub use decide::{
    CLUSTER_VERSIONS, Decision, MAX_CHANGES_PER_REQUEST, MAX_PARTITIONS, MAX_TOPICS,
    check_topic_name, decide, is_internal_topic,
};
pub use group::{Event, Group, GroupError, LogRecord, Ticket, Write};
pub use request::{
    Change, Edit, Layout, NewTopic, Operation, Registration, Request, Target, TopicSelector,
};
pub use store::{History, Store};
pub use verdict::{Outcome, Reason, Refusal, Verdict};
