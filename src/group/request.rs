//! What a coordinator is asked, what it answers, and the form that an error takes in each answer.

use std::net::IpAddr;

use super::limits::MAX_CLIENT_ID_BYTES;
use super::offsets;
use crate::protocol::batch::{Clearance, Marker};
use crate::protocol::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
};
use crate::protocol::messages::delete_groups::DeletableGroupResult;
use crate::protocol::messages::heartbeat::{HeartbeatRequest, HeartbeatResponse};
use crate::protocol::messages::join_group::{JoinGroupRequest, JoinGroupResponse};
use crate::protocol::messages::leave_group::{LeaveGroupRequest, LeaveGroupResponse};
use crate::protocol::messages::list_groups::{ListGroupsRequest, ListGroupsResponse};
use crate::protocol::messages::offset_commit::{OffsetCommitRequest, OffsetCommitResponse};
use crate::protocol::messages::offset_delete::{OffsetDeleteRequest, OffsetDeleteResponse};
use crate::protocol::messages::offset_fetch::{OffsetFetchRequestGroup, OffsetFetchResponseGroup};
use crate::protocol::messages::sync_group::{SyncGroupRequest, SyncGroupResponse};
use crate::protocol::messages::txn_offset_commit::{
    TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};
use crate::protocol::messages::{consumer_group_describe, describe_groups};
use crate::protocol::{ErrorCode, Str};
use crate::security::acl::Subject;

/// Who sent a request, and in which version.
#[derive(Clone, Debug)]
pub struct Caller {
    pub version: i16,
    pub client_id: Str,
    pub host: IpAddr,
    /// Of a KIP-848 heartbeat, unless no ACL holds for its sender.
    pub subject: Option<Subject>,
}

impl Caller {
    pub(super) fn kept_client_id(&self) -> Str {
        let id = &self.client_id;
        Str::copy_from(&id[..id.floor_char_boundary(MAX_CLIENT_ID_BYTES)])
    }

    /// With the slash that Java prints before an address, which tools strip.
    pub(super) fn kept_host(&self) -> Str {
        format!("/{}", self.host.to_canonical()).into()
    }
}

#[derive(Clone, Debug)]
pub enum Request {
    Join(JoinGroupRequest),
    Sync(SyncGroupRequest),
    Heartbeat(HeartbeatRequest),
    Leave(LeaveGroupRequest),
    ConsumerHeartbeat(ConsumerGroupHeartbeatRequest),
    Commit(OffsetCommitRequest),
    TxnCommit(TxnOffsetCommitRequest, Clearance),
    /// From a transaction coordinator.
    Mark(Marker),
    /// The flag is `require_stable`.
    FetchOffsets(OffsetFetchRequestGroup, bool),
    DeleteOffsets(OffsetDeleteRequest),
    Describe(Str),
    ConsumerDescribe(Str),
    Delete(Str),
    List(ListGroupsRequest),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Response {
    Join(JoinGroupResponse),
    Sync(SyncGroupResponse),
    Heartbeat(HeartbeatResponse),
    Leave(LeaveGroupResponse),
    ConsumerHeartbeat(ConsumerGroupHeartbeatResponse),
    Commit(OffsetCommitResponse),
    TxnCommit(TxnOffsetCommitResponse),
    Mark(ErrorCode),
    FetchOffsets(OffsetFetchResponseGroup),
    DeleteOffsets(OffsetDeleteResponse),
    Describe(describe_groups::DescribedGroup),
    ConsumerDescribe(consumer_group_describe::DescribedGroup),
    Delete(DeletableGroupResult),
    List(ListGroupsResponse),
}

impl Request {
    /// `None` for a request that concerns every group.
    pub fn group_id(&self) -> Option<&Str> {
        Some(match self {
            Self::Join(request) => &request.group_id,
            Self::Sync(request) => &request.group_id,
            Self::Heartbeat(request) => &request.group_id,
            Self::Leave(request) => &request.group_id,
            Self::ConsumerHeartbeat(request) => &request.group_id,
            Self::Commit(request) => &request.group_id,
            Self::TxnCommit(request, _) => &request.group_id,
            Self::FetchOffsets(request, _) => &request.group_id,
            Self::DeleteOffsets(request) => &request.group_id,
            Self::Describe(id) | Self::ConsumerDescribe(id) | Self::Delete(id) => id,
            Self::List(_) | Self::Mark(_) => return None,
        })
    }

    /// The reply that fails the whole request with `code`.
    pub fn refusal(&self, code: ErrorCode, version: i16) -> Response {
        // Old clients do not expect to hear of loading from Heartbeat or SyncGroup.
        let is_loading = code == ErrorCode::COORDINATOR_LOAD_IN_PROGRESS;
        match self {
            // A copy, because a join's frame is no longer charged while its reply waits for the log.
            Self::Join(request) => Response::join_error(code, Str::copy_from(&request.member_id)),
            Self::Sync(_) if is_loading => Response::sync_error(ErrorCode::REBALANCE_IN_PROGRESS),
            Self::Sync(_) => Response::sync_error(code),
            Self::Heartbeat(_) if is_loading => Response::heartbeat(ErrorCode::NONE),
            Self::Heartbeat(_) => Response::heartbeat(code),
            Self::Leave(_) => Response::Leave(LeaveGroupResponse {
                error_code: code,
                ..Default::default()
            }),
            Self::ConsumerHeartbeat(_) => Refusal::from(code).into(),
            Self::Commit(request) => Response::Commit(offsets::commit_reply(request, |_, _| code)),
            Self::TxnCommit(request, _) => Response::txn_commit(offsets::commit_reply(
                &offsets::as_commit(request),
                |_, _| code,
            )),
            Self::Mark(_) => Response::Mark(code),
            Self::FetchOffsets(request, _) => {
                Response::FetchOffsets(offsets::fetch_refusal(request, code, version))
            }
            Self::DeleteOffsets(_) => Response::DeleteOffsets(OffsetDeleteResponse {
                error_code: code,
                ..Default::default()
            }),
            Self::Describe(id) => Response::Describe(describe_groups::DescribedGroup {
                error_code: code,
                group_id: id.clone(),
                ..Default::default()
            }),
            Self::ConsumerDescribe(id) => {
                Response::ConsumerDescribe(consumer_group_describe::DescribedGroup {
                    error_code: code,
                    group_id: id.clone(),
                    ..Default::default()
                })
            }
            Self::Delete(id) => Response::Delete(DeletableGroupResult {
                group_id: id.clone(),
                error_code: code,
            }),
            Self::List(_) => Response::List(ListGroupsResponse {
                error_code: code,
                ..Default::default()
            }),
        }
    }
}

impl Response {
    pub(super) fn join_error(error_code: ErrorCode, member_id: Str) -> Self {
        Self::Join(JoinGroupResponse {
            error_code,
            member_id,
            ..Default::default()
        })
    }

    pub(super) fn sync_error(error_code: ErrorCode) -> Self {
        Self::Sync(SyncGroupResponse {
            error_code,
            ..Default::default()
        })
    }

    pub(super) fn txn_commit(reply: OffsetCommitResponse) -> Self {
        Self::TxnCommit(TxnOffsetCommitResponse {
            topics: reply.topics,
            ..Default::default()
        })
    }

    pub(super) fn heartbeat(error_code: ErrorCode) -> Self {
        Self::Heartbeat(HeartbeatResponse {
            error_code,
            ..Default::default()
        })
    }
}

/// Why a KIP-848 heartbeat fails. Its reply has room for a reason.
#[derive(Debug)]
pub(super) struct Refusal {
    pub code: ErrorCode,
    reason: Option<Str>,
}

impl Refusal {
    pub fn new(code: ErrorCode, reason: impl Into<Str>) -> Self {
        let reason = Some(reason.into());
        Self { code, reason }
    }
}

impl From<ErrorCode> for Refusal {
    fn from(code: ErrorCode) -> Self {
        Self { code, reason: None }
    }
}

impl From<Refusal> for Response {
    fn from(refusal: Refusal) -> Self {
        Self::ConsumerHeartbeat(ConsumerGroupHeartbeatResponse {
            error_code: refusal.code,
            error_message: refusal.reason,
            ..Default::default()
        })
    }
}
