//! The controller's answers. Plain data, so that they can go back to the node that asked.

use rkyv::{Archive, Deserialize, Serialize};

use super::MAX_CHANGES_PER_REQUEST;
use crate::metadata::{SettingError, quoted};
use crate::protocol::{Acl, ErrorCode, ProducerId, TopicId};

pub type Verdict = Result<Outcome, Refusal>;

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Outcome {
    Done,
    Registered {
        incarnation: u64,
    },
    /// The ids from `first` up to but not including `end` are the asker's to give out.
    ProducerIds {
        first: ProducerId,
        end: ProducerId,
    },
    TopicCreated {
        id: TopicId,
        partitions: i32,
        replicas: i16,
    },
    TopicDeleted {
        id: TopicId,
        name: String,
    },
    UserCreated,
    AclsDeleted(Vec<Acl>),
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub reason: Reason,
    pub message: String,
}

impl Refusal {
    pub fn unknown_topic(name: &str) -> Self {
        Reason::UnknownTopic.because(format!("there is no topic {}", quoted(name)))
    }

    pub fn repeated() -> Self {
        Reason::InvalidRequest.because("the request names this more than once")
    }

    pub fn too_many_changes() -> Self {
        let message = format!("a request makes at most {MAX_CHANGES_PER_REQUEST} changes");
        Reason::OverLimit.because(message)
    }
}

impl From<SettingError> for Refusal {
    fn from(error: SettingError) -> Self {
        Reason::InvalidConfig.because(error.to_string())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Reason {
    InvalidRequest,
    InvalidTopic,
    InvalidPartitions,
    InvalidReplicationFactor,
    InvalidAssignment,
    InvalidConfig,
    TopicExists,
    UnknownTopic,
    UnknownTopicId,
    OverLimit,
    WrongCluster,
    /// Another data directory has the id, and is not fenced. That passes if it is gone for good.
    NodeIdTaken,
    UnsupportedVersion,
    /// The node has registered again since, or never did.
    StaleIncarnation,
    /// The partition has another leader, epoch or revision by now.
    StaleProposal,
    IneligibleReplica,
    ElectionNotNeeded,
    PreferredLeaderUnavailable,
    NoReplicaAvailable,
    /// Nothing was changed.
    DiskFull,
    /// Nothing was changed; the leader may be asked.
    NotLeader,
    /// The change may or may not take effect.
    Undecided,
    UnknownUser,
    UserRepeated,
    UnknownMechanism,
    UnacceptableCredential,
    SecurityDisabled,
    /// The ACLs forbid it. The node that was asked says these two, not the controller.
    TopicDenied,
    ClusterDenied,
    UnknownNode,
    /// The data directory is that of a node which has left the cluster.
    NodeRemoved,
    /// The node is not leaving, or still holds replicas.
    NodeInUse,
    /// A topic has more replicas than there would be nodes.
    TooFewNodes,
    /// It would give up records, and was not forced.
    OnlyCopy,
    NotMoving,
    /// The balancer asked for what is an operator's to decide.
    OperatorsChoice,
}

impl Reason {
    pub fn because(self, message: impl Into<String>) -> Refusal {
        Refusal {
            reason: self,
            message: message.into(),
        }
    }

    pub fn code(self) -> ErrorCode {
        match self {
            Self::InvalidRequest => ErrorCode::INVALID_REQUEST,
            Self::TopicDenied => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
            Self::ClusterDenied => ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
            Self::InvalidTopic => ErrorCode::INVALID_TOPIC_EXCEPTION,
            Self::InvalidPartitions => ErrorCode::INVALID_PARTITIONS,
            Self::InvalidReplicationFactor => ErrorCode::INVALID_REPLICATION_FACTOR,
            Self::InvalidAssignment => ErrorCode::INVALID_REPLICA_ASSIGNMENT,
            Self::InvalidConfig => ErrorCode::INVALID_CONFIG,
            Self::TopicExists => ErrorCode::TOPIC_ALREADY_EXISTS,
            Self::UnknownTopic => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            Self::UnknownTopicId => ErrorCode::UNKNOWN_TOPIC_ID,
            Self::OverLimit => ErrorCode::POLICY_VIOLATION,
            Self::WrongCluster => ErrorCode::INCONSISTENT_CLUSTER_ID,
            Self::NodeIdTaken => ErrorCode::DUPLICATE_BROKER_REGISTRATION,
            Self::UnsupportedVersion => ErrorCode::UNSUPPORTED_VERSION,
            Self::StaleIncarnation => ErrorCode::STALE_BROKER_EPOCH,
            Self::StaleProposal => ErrorCode::INVALID_UPDATE_VERSION,
            Self::IneligibleReplica => ErrorCode::INELIGIBLE_REPLICA,
            Self::ElectionNotNeeded => ErrorCode::ELECTION_NOT_NEEDED,
            Self::PreferredLeaderUnavailable => ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE,
            Self::NoReplicaAvailable => ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE,
            Self::DiskFull => ErrorCode::KAFKA_STORAGE_ERROR,
            Self::NotLeader => ErrorCode::NOT_CONTROLLER,
            Self::Undecided => ErrorCode::REQUEST_TIMED_OUT,
            Self::UnknownUser => ErrorCode::RESOURCE_NOT_FOUND,
            Self::UserRepeated => ErrorCode::DUPLICATE_RESOURCE,
            Self::UnknownMechanism => ErrorCode::UNSUPPORTED_SASL_MECHANISM,
            Self::UnacceptableCredential => ErrorCode::UNACCEPTABLE_CREDENTIAL,
            Self::SecurityDisabled => ErrorCode::SECURITY_DISABLED,
            Self::UnknownNode | Self::NodeRemoved => ErrorCode::BROKER_ID_NOT_REGISTERED,
            Self::NodeInUse => ErrorCode::INVALID_REQUEST,
            Self::TooFewNodes => ErrorCode::INVALID_REPLICATION_FACTOR,
            Self::OnlyCopy => ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE,
            Self::NotMoving => ErrorCode::NO_REASSIGNMENT_IN_PROGRESS,
            Self::OperatorsChoice => ErrorCode::POLICY_VIOLATION,
        }
    }
}
