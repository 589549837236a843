//! The one error type. It is cheap to clone, because every record of a batch shares its failure.

use std::fmt::{self, Write};
use std::sync::Arc;

use crate::protocol::{ErrorCode, NodeId};

/// What the client's calls return.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The broad cause of an [`Error`], for code that treats some causes apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The client or the broker refused a setting, name or other argument.
    InvalidArgument,
    /// A broker could not be reached, or the connection to it was lost.
    Connection,
    /// Time ran out. The message gives the last thing that stood in the way.
    TimedOut,
    /// The producer was closed, or its runtime has shut down.
    Closed,
    /// The broker is too old for this, or does not offer it.
    Unsupported,
    /// The broker's reply makes no sense.
    Protocol,
    /// There is no such topic.
    UnknownTopic,
    /// The topic has no such partition.
    UnknownPartition,
    /// A topic of that name exists already.
    TopicExists,
    /// A record or batch is above the producer's or the topic's limit.
    RecordTooLarge,
    /// The offset is before the partition's start or past its end.
    OffsetOutOfRange,
    /// Records that the consumer has read are no longer in the partition.
    LogTruncated,
    /// A batch failed its checksum or could not be parsed.
    CorruptRecord,
    /// One end refused the other's certificate, or only one of them speaks TLS.
    Tls,
    /// The SASL login failed: the user, password or mechanism is wrong, or the broker could not
    /// prove that it knows the user.
    Authentication,
    /// The broker does not let this client do that.
    NotAuthorized,
    /// There is no such user, or it has no password for that mechanism.
    UnknownUser,
    /// There is no such group.
    UnknownGroup,
    /// The group has members, which rules this out.
    GroupInUse,
    /// The group has no commit in the partition, and [`OffsetReset::Fail`](super::OffsetReset)
    /// gives no other place to start.
    NoCommittedOffset,
    /// Partitions left this member before their progress was committed, so some records will be
    /// read again. The consumer goes on with those that it has or is given next.
    PartitionsLost,
    /// Another consumer has taken this one's instance id, or another producer this one's
    /// transactional id. A broker may also fence a producer whose transaction timed out.
    Fenced,
    /// The record's transaction was aborted before it was written.
    Aborted,
    /// There is no such transactional id.
    UnknownTransactionalId,
    /// A [`PendingRecord`](super::PendingRecord) was dropped without being marked done.
    Abandoned,
    /// The rebalance callback panicked, and the consumer has left its group.
    Panicked,
    /// The cluster has no node with that id.
    UnknownNode,
    /// The partition has no move to cancel.
    NotMoving,
    /// Any other refusal; see [`Error::broker_code`]. Later releases may give some their own kind.
    Broker,
}

/// What to do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Remedy {
    /// Make the same call again. After a commit that could not tell its outcome, ask
    /// [`last_committed`](super::TransactionalProducer::last_committed).
    Retry,
    /// Abort or drop the transaction, if one is open, and do its work again in a new one.
    Abort,
    /// The same work would fail again, or the producer or consumer is finished.
    GiveUp,
}

/// A failure, with its cause and whether trying again can help. It displays as one line.
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    code: Option<ErrorCode>,
    remedy: Option<Remedy>,
    transactional_id: Option<Arc<str>>,
    group: Option<Arc<str>>,
    topic: Option<Arc<str>>,
    partition: Option<i32>,
    may_have_been_written: bool,
}

impl Error {
    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether the same call may succeed later with nothing changed.
    ///
    /// Before sending a record again, see [`may_have_been_written`](Self::may_have_been_written).
    pub fn is_retriable(&self) -> bool {
        self.remedy() == Remedy::Retry
    }

    /// Whether to try again, to abort the transaction or to give up.
    pub fn remedy(&self) -> Remedy {
        self.0.remedy.unwrap_or(match self.0.kind {
            ErrorKind::Connection | ErrorKind::TimedOut => Remedy::Retry,
            ErrorKind::Broker if self.0.code.is_some_and(|it| it.is_retriable()) => Remedy::Retry,
            ErrorKind::PartitionsLost | ErrorKind::Aborted => Remedy::Abort,
            _ => Remedy::GiveUp,
        })
    }

    /// For a failed delivery: whether the record may be in the partition all the same, as when
    /// the connection was lost before the answer. If so, sending it again can duplicate it.
    /// For a failed commit: whether the transaction may have committed all the same.
    pub fn may_have_been_written(&self) -> bool {
        self.0.may_have_been_written
    }

    /// The Kafka protocol's error code, if a broker gave one.
    pub fn broker_code(&self) -> Option<i16> {
        self.0.code.map(|code| code.0)
    }

    /// The group concerned, if there is one.
    pub fn group(&self) -> Option<&str> {
        self.0.group.as_deref()
    }

    /// The topic concerned, if there is one.
    pub fn topic(&self) -> Option<&str> {
        self.0.topic.as_deref()
    }

    /// The partition concerned, if there is one.
    pub fn partition(&self) -> Option<i32> {
        self.0.partition
    }

    pub(super) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details {
            kind,
            message: message.into(),
            code: None,
            remedy: None,
            transactional_id: None,
            group: None,
            topic: None,
            partition: None,
            may_have_been_written: false,
        }))
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    pub(super) fn protocol(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Protocol, message)
    }

    pub(super) fn left_out() -> Self {
        Self::protocol("the broker's reply leaves out something that was asked for")
    }

    pub(super) fn no_leader() -> Self {
        Self::from_code(ErrorCode::LEADER_NOT_AVAILABLE, None)
    }

    pub(super) fn silent(node: NodeId) -> Self {
        Self::timed_out(format_args!("broker {node} has not answered"), None)
    }

    pub(super) fn throttled(node: NodeId) -> Self {
        let what = format!("broker {node} is throttling this client, which is over a quota");
        Self::timed_out(what, None)
    }

    pub(super) fn unknown_topic(topic: &str) -> Self {
        Self::from_code(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, None).in_topic(topic)
    }

    pub(super) fn unknown_partition(topic: &str, partition: i32, count: usize) -> Self {
        let message = format!("no such partition: the topic has {count}, numbered from 0");
        Self::new(ErrorKind::UnknownPartition, message).in_partition(topic, partition)
    }

    pub(super) fn timed_out(what: impl fmt::Display, cause: Option<&Self>) -> Self {
        let Some(cause) = cause else {
            return Self::new(ErrorKind::TimedOut, what.to_string());
        };
        cause.clone().with_kind(ErrorKind::TimedOut, what)
    }

    /// Makes this the cause of `what`.
    pub(super) fn with_kind(self, kind: ErrorKind, what: impl fmt::Display) -> Self {
        self.edit(|details| {
            details.kind = kind;
            details.message = format!("{what}: {}", details.message);
        })
    }

    /// Says what was being done.
    pub(super) fn within(self, what: impl fmt::Display) -> Self {
        let kind = self.kind();
        self.with_kind(kind, what)
    }

    /// Whether a broker will not talk to this client at all.
    pub(super) fn is_shut_out(&self) -> bool {
        matches!(self.0.kind, ErrorKind::Tls | ErrorKind::Authentication)
    }

    /// A broker's refusal, with its own explanation if it gave one.
    pub(super) fn from_code(code: ErrorCode, explanation: Option<&str>) -> Self {
        let (kind, fallback) = classify(code);
        let text = explanation.filter(|text| !text.is_empty());
        let message = format!("{} ({})", text.unwrap_or(fallback), code.name());
        Self::new(kind, message).edit(|details| details.code = Some(code))
    }

    pub(super) fn check(code: ErrorCode, explanation: Option<&str>) -> Result<()> {
        if code.is_error() {
            return Err(Self::from_code(code, explanation));
        }
        Ok(())
    }

    pub(super) fn code(&self) -> Option<ErrorCode> {
        self.0.code
    }

    /// Whether the client should try again by itself. A broker that has not heard of a topic may
    /// only be behind the others.
    pub(super) fn is_transient(&self) -> bool {
        self.is_retriable() || self.0.kind == ErrorKind::UnknownTopic
    }

    pub(super) fn with_remedy(self, remedy: Remedy) -> Self {
        self.edit(|details| details.remedy = Some(remedy))
    }

    pub(super) fn in_transaction(self, id: &str) -> Self {
        self.edit(|details| details.transactional_id = Some(id.into()))
    }

    pub(super) fn in_group(self, group: &str) -> Self {
        self.edit(|details| details.group = Some(group.into()))
    }

    pub(super) fn in_topic(self, topic: &str) -> Self {
        self.edit(|details| details.topic = Some(topic.into()))
    }

    pub(super) fn in_partition(self, topic: &str, partition: i32) -> Self {
        self.in_topic(topic)
            .edit(|details| details.partition = Some(partition))
    }

    pub(super) fn written_perhaps(self, perhaps: bool) -> Self {
        self.edit(|details| details.may_have_been_written = perhaps)
    }

    fn edit(mut self, change: impl FnOnce(&mut Details)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

fn classify(code: ErrorCode) -> (ErrorKind, &'static str) {
    match code {
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::UNKNOWN_TOPIC_ID => {
            (ErrorKind::UnknownTopic, "no such topic")
        }
        ErrorCode::TOPIC_ALREADY_EXISTS => (ErrorKind::TopicExists, "the topic exists already"),
        ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE => (
            ErrorKind::RecordTooLarge,
            "the batch is larger than the topic's max.message.bytes",
        ),
        ErrorCode::OFFSET_OUT_OF_RANGE => (
            ErrorKind::OffsetOutOfRange,
            "the offset is outside the partition",
        ),
        ErrorCode::CORRUPT_MESSAGE => (ErrorKind::CorruptRecord, "the broker found a bad batch"),
        ErrorCode::UNSUPPORTED_VERSION
        | ErrorCode::UNSUPPORTED_COMPRESSION_TYPE
        | ErrorCode::UNSUPPORTED_FOR_MESSAGE_FORMAT => {
            (ErrorKind::Unsupported, "the broker does not support this")
        }
        ErrorCode::INVALID_TOPIC_EXCEPTION
        | ErrorCode::INVALID_PARTITIONS
        | ErrorCode::INVALID_REPLICATION_FACTOR
        | ErrorCode::INVALID_REPLICA_ASSIGNMENT
        | ErrorCode::INVALID_CONFIG
        | ErrorCode::INVALID_REQUEST
        | ErrorCode::INVALID_RECORD
        | ErrorCode::INVALID_TIMESTAMP => (ErrorKind::InvalidArgument, "the broker refused it"),
        ErrorCode::BROKER_ID_NOT_REGISTERED => (ErrorKind::UnknownNode, "no such node"),
        ErrorCode::NO_REASSIGNMENT_IN_PROGRESS => (ErrorKind::NotMoving, "it is not moving"),
        ErrorCode::LEADER_NOT_AVAILABLE => (ErrorKind::Broker, "the partition has no leader"),
        ErrorCode::KAFKA_STORAGE_ERROR => (
            ErrorKind::Broker,
            "the broker's disk is full or has failed, or its files are damaged",
        ),
        ErrorCode::NOT_ENOUGH_REPLICAS | ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND => (
            ErrorKind::Broker,
            "fewer replicas are in sync than min.insync.replicas",
        ),
        _ => classify_for_groups(code),
    }
}

fn classify_for_groups(code: ErrorCode) -> (ErrorKind, &'static str) {
    use ErrorKind::{Broker, Fenced, GroupInUse, InvalidArgument, UnknownGroup};
    match code {
        ErrorCode::GROUP_ID_NOT_FOUND => (UnknownGroup, "no such group"),
        ErrorCode::NON_EMPTY_GROUP => (GroupInUse, "the group has members"),
        ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC => (GroupInUse, "the group is reading the topic"),
        ErrorCode::FENCED_INSTANCE_ID => (Fenced, "another consumer has taken this instance id"),
        ErrorCode::UNRELEASED_INSTANCE_ID => (Broker, "another member still has this instance id"),
        ErrorCode::GROUP_MAX_SIZE_REACHED => (Broker, "the group is full"),
        ErrorCode::INCONSISTENT_GROUP_PROTOCOL => (
            InvalidArgument,
            "the group's members share no protocol or assignor with this one",
        ),
        ErrorCode::INVALID_SESSION_TIMEOUT => (
            InvalidArgument,
            "session_timeout is outside the broker's group.min.session.timeout.ms and \
             group.max.session.timeout.ms",
        ),
        ErrorCode::OFFSET_METADATA_TOO_LARGE => (
            InvalidArgument,
            "the metadata is larger than the broker's offset.metadata.max.bytes",
        ),
        ErrorCode::INVALID_GROUP_ID
        | ErrorCode::UNSUPPORTED_ASSIGNOR
        | ErrorCode::INVALID_REGULAR_EXPRESSION => (InvalidArgument, "the broker refused it"),
        ErrorCode::UNKNOWN_MEMBER_ID
        | ErrorCode::ILLEGAL_GENERATION
        | ErrorCode::FENCED_MEMBER_EPOCH => (Broker, "the group went on without this member"),
        ErrorCode::REBALANCE_IN_PROGRESS | ErrorCode::STALE_MEMBER_EPOCH => {
            (Broker, "the group is rebalancing")
        }
        ErrorCode::COORDINATOR_NOT_AVAILABLE | ErrorCode::NOT_COORDINATOR => {
            (Broker, "no coordinator is in place")
        }
        ErrorCode::COORDINATOR_LOAD_IN_PROGRESS => (Broker, "the coordinator is still loading"),
        _ => classify_for_transactions(code),
    }
}

fn classify_for_transactions(code: ErrorCode) -> (ErrorKind, &'static str) {
    use ErrorKind::{Broker, Fenced, InvalidArgument, UnknownTransactionalId};
    match code {
        ErrorCode::PRODUCER_FENCED => (
            Fenced,
            "another producer has started with this id, or a transaction outlasted its timeout",
        ),
        ErrorCode::INVALID_PRODUCER_EPOCH => (Broker, "the producer's epoch is out of date"),
        ErrorCode::INVALID_TRANSACTION_TIMEOUT => (
            InvalidArgument,
            "the timeout is above the broker's transaction.max.timeout.ms",
        ),
        ErrorCode::TRANSACTIONAL_ID_NOT_FOUND => (UnknownTransactionalId, "no such id"),
        ErrorCode::INVALID_PRODUCER_ID_MAPPING => (Broker, "the id has expired or changed hands"),
        ErrorCode::INVALID_TXN_STATE => (Broker, "the broker has no such transaction open"),
        ErrorCode::CONCURRENT_TRANSACTIONS => (Broker, "the last transaction is still ending"),
        ErrorCode::UNSTABLE_OFFSET_COMMIT => (Broker, "an open transaction has an offset here"),
        _ => classify_for_access(code),
    }
}

fn classify_for_access(code: ErrorCode) -> (ErrorKind, &'static str) {
    use ErrorKind::{Authentication, InvalidArgument, NotAuthorized, UnknownUser, Unsupported};
    match code {
        ErrorCode::TOPIC_AUTHORIZATION_FAILED => {
            (NotAuthorized, "the topic's ACLs do not allow it")
        }
        ErrorCode::GROUP_AUTHORIZATION_FAILED => {
            (NotAuthorized, "the group's ACLs do not allow it")
        }
        ErrorCode::CLUSTER_AUTHORIZATION_FAILED => {
            (NotAuthorized, "the cluster's ACLs do not allow it")
        }
        ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED => {
            (NotAuthorized, "the transactional id's ACLs do not allow it")
        }
        ErrorCode::SASL_AUTHENTICATION_FAILED => (Authentication, "wrong user or password"),
        ErrorCode::UNSUPPORTED_SASL_MECHANISM | ErrorCode::ILLEGAL_SASL_STATE => {
            (Authentication, "the broker takes no such login")
        }
        ErrorCode::SECURITY_DISABLED => (Unsupported, "the broker has ACLs turned off"),
        ErrorCode::RESOURCE_NOT_FOUND => (UnknownUser, "no such user"),
        ErrorCode::UNACCEPTABLE_CREDENTIAL | ErrorCode::INVALID_PRINCIPAL_TYPE => {
            (InvalidArgument, "the broker refused it")
        }
        _ => (ErrorKind::Broker, "the broker refused it"),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(id) = &self.0.transactional_id {
            write!(formatter, "transactional id {id:?}: ")?;
        }
        if let Some(group) = &self.0.group {
            write!(formatter, "group {group:?}: ")?;
        }
        match (&self.0.topic, self.0.partition) {
            (Some(topic), Some(index)) => write!(formatter, "partition {index} of {topic:?}: ")?,
            (Some(topic), None) => write!(formatter, "topic {topic:?}: ")?,
            (None, _) => {}
        }
        // Part of the message may be a broker's, and must not steer a terminal.
        for character in self.0.message.chars() {
            if character.is_control() {
                write!(formatter, "{}", character.escape_default())?;
            } else {
                formatter.write_char(character)?;
            }
        }
        if self.0.may_have_been_written {
            formatter.write_str(match self.0.transactional_id {
                Some(_) => "; the transaction may have committed",
                None => "; the record may have been written",
            })?;
        }
        Ok(())
    }
}

/// Readable, because this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_brokers_explanation_is_shown_on_one_harmless_line() {
        let error = Error::from_code(ErrorCode::INVALID_CONFIG, Some("no\n\x1b[2Jway"));
        assert_eq!(
            error.in_partition("orders", 3).to_string(),
            r#"partition 3 of "orders": no\n\u{1b}[2Jway (INVALID_CONFIG)"#
        );
    }

    #[test]
    fn a_timeout_keeps_what_stood_in_the_way() {
        let error = Error::timed_out("gave up", Some(&Error::no_leader()));
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        assert_eq!(error.broker_code(), Some(5));
        assert!(error.to_string().contains("has no leader"));
    }
}
