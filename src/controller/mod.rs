//! The controller: the one place where the cluster's metadata changes.
//!
//! [`decide`] turns a request into records and verdicts, and a Raft group orders those records.
//! A [`Member`] is one node's part in all that, and [`Store`] keeps its log. Only the store does IO.

pub mod balance;
mod decide;
mod group;
mod member;
mod placement;
mod request;
mod store;
mod verdict;

pub use decide::{
    CLUSTER_VERSIONS, Decision, MAX_CHANGES_PER_REQUEST, MAX_PARTITIONS, MAX_TOPICS,
    check_topic_name, decide, owes_hand_overs,
};
pub use group::{GroupError, GroupId, LogRecord, Remains, Write, last_image};
pub use member::{
    Admission, Application, Dismissal, Event, MAX_NODES, Member, MemberConfig, MemberError,
    Message, QuorumStatus, Room, Seat, Ticket, list_nodes,
};
pub use request::{
    Change, Edit, Layout, Limit, NewTopic, Operation, Registration, Request, Target, TopicSelector,
};
pub use store::{LOG_FILE, Store};
pub use verdict::{Outcome, Reason, Refusal, Verdict};
