//! The group and offset APIs. The rules are the coordinators'; this takes each request to its own.

use std::rc::Rc;

use super::each;
use crate::broker::coordinator::{Groups, clear, locate};
use crate::broker::shard::Shard;
use crate::group::{Caller, Request, Response};
use crate::protocol::batch::Clearance;
use crate::protocol::messages::consumer_group_describe::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse,
};
use crate::protocol::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
};
use crate::protocol::messages::delete_groups::{DeleteGroupsRequest, DeleteGroupsResponse};
use crate::protocol::messages::describe_groups::{DescribeGroupsRequest, DescribeGroupsResponse};
use crate::protocol::messages::heartbeat::{HeartbeatRequest, HeartbeatResponse};
use crate::protocol::messages::join_group::{JoinGroupRequest, JoinGroupResponse};
use crate::protocol::messages::leave_group::{LeaveGroupRequest, LeaveGroupResponse};
use crate::protocol::messages::list_groups::{ListGroupsRequest, ListGroupsResponse};
use crate::protocol::messages::offset_commit::{OffsetCommitRequest, OffsetCommitResponse};
use crate::protocol::messages::offset_delete::{OffsetDeleteRequest, OffsetDeleteResponse};
use crate::protocol::messages::offset_fetch::{
    OffsetFetchRequest, OffsetFetchRequestGroup, OffsetFetchResponse,
};
use crate::protocol::messages::sync_group::{SyncGroupRequest, SyncGroupResponse};
use crate::protocol::messages::txn_offset_commit::{
    TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};
use crate::protocol::{ErrorCode, Str};
use crate::transaction::Enquiry;

const FIRST_TXN_OFFSET_COMMIT_THAT_ADDS: i16 = 5;
const FIRST_OFFSET_FETCH_WITH_GROUPS: i16 = 8;
/// Read, delete and describe, as a bit set of Kafka's `AclOperation` codes.
const GROUP_OPERATIONS: i32 = 0b1_0100_1000;

/// It waits for the other members, so the future holds nothing of the request.
pub fn join_group(
    shard: &Rc<Shard>,
    _session: &crate::broker::session::Session,
    caller: Caller,
    request: JoinGroupRequest,
) -> impl Future<Output = JoinGroupResponse> + use<> {
    let outline = Request::Join(JoinGroupRequest {
        member_id: Str::copy_from(&request.member_id),
        ..Default::default()
    });
    let response = send(shard, caller, Request::Join(request), outline);
    async { expect!(Join, response.await) }
}

/// It waits for the group's leader, so the future holds nothing of the request.
pub fn sync_group(
    shard: &Rc<Shard>,
    _session: &crate::broker::session::Session,
    caller: Caller,
    request: SyncGroupRequest,
) -> impl Future<Output = SyncGroupResponse> + use<> {
    let outline = Request::Sync(SyncGroupRequest::default());
    let response = send(shard, caller, Request::Sync(request), outline);
    async { expect!(Sync, response.await) }
}

pub async fn heartbeat(
    shard: &Rc<Shard>,
    caller: Caller,
    request: HeartbeatRequest,
) -> HeartbeatResponse {
    expect!(
        Heartbeat,
        ask(shard, &caller, Request::Heartbeat(request)).await
    )
}

pub async fn leave_group(
    shard: &Rc<Shard>,
    caller: Caller,
    request: LeaveGroupRequest,
) -> LeaveGroupResponse {
    expect!(Leave, ask(shard, &caller, Request::Leave(request)).await)
}

pub async fn consumer_group_heartbeat(
    shard: &Rc<Shard>,
    caller: Caller,
    request: ConsumerGroupHeartbeatRequest,
) -> ConsumerGroupHeartbeatResponse {
    let request = Request::ConsumerHeartbeat(request);
    expect!(ConsumerHeartbeat, ask(shard, &caller, request).await)
}

pub async fn offset_commit(
    shard: &Rc<Shard>,
    caller: Caller,
    request: OffsetCommitRequest,
) -> OffsetCommitResponse {
    expect!(Commit, ask(shard, &caller, Request::Commit(request)).await)
}

/// The transaction's coordinator must clear it first, as for a write to any other partition.
pub async fn txn_offset_commit(
    shard: &Rc<Shard>,
    caller: Caller,
    request: TxnOffsetCommitRequest,
) -> TxnOffsetCommitResponse {
    let cleared = match locate::<Groups>(&shard.cluster.image(), &request.group_id) {
        Some((partition, leader)) if leader == Some(shard.cluster.node_id()) => {
            let enquiry = Enquiry {
                transactional_id: request.transactional_id.clone(),
                producer: request.producer_id,
                producer_epoch: request.producer_epoch,
                partitions: vec![partition],
                may_add: caller.version >= FIRST_TXN_OFFSET_COMMIT_THAT_ADDS,
            };
            let verdicts = clear(shard, &enquiry).await;
            verdicts.map_or(Err(ErrorCode::COORDINATOR_NOT_AVAILABLE), |it| it[0])
        }
        _ => Err(ErrorCode::NOT_COORDINATOR),
    };
    let response = match cleared {
        Ok(clearance) => ask(shard, &caller, Request::TxnCommit(request, clearance)).await,
        Err(code) => {
            let uncleared = Request::TxnCommit(request, Clearance::after(i64::MIN));
            uncleared.refusal(code, caller.version)
        }
    };
    expect!(TxnCommit, response)
}

pub async fn offset_delete(
    shard: &Rc<Shard>,
    caller: Caller,
    request: OffsetDeleteRequest,
) -> OffsetDeleteResponse {
    let request = Request::DeleteOffsets(request);
    expect!(DeleteOffsets, ask(shard, &caller, request).await)
}

pub async fn offset_fetch(
    shard: &Rc<Shard>,
    caller: Caller,
    request: OffsetFetchRequest,
) -> OffsetFetchResponse {
    let about = |group| Request::FetchOffsets(group, request.require_stable);
    if caller.version >= FIRST_OFFSET_FETCH_WITH_GROUPS {
        let responses = ask_each(shard, &caller, request.groups.into_iter().map(about)).await;
        return OffsetFetchResponse {
            groups: responses.map(|it| expect!(FetchOffsets, it)).collect(),
            ..Default::default()
        };
    }
    let group = OffsetFetchRequestGroup {
        group_id: request.group_id,
        topics: request.topics,
        ..Default::default()
    };
    let group = expect!(FetchOffsets, ask(shard, &caller, about(group)).await);
    OffsetFetchResponse {
        topics: group.topics,
        error_code: group.error_code,
        ..Default::default()
    }
}

pub async fn describe_groups(
    shard: &Rc<Shard>,
    caller: Caller,
    request: DescribeGroupsRequest,
) -> DescribeGroupsResponse {
    let requests = request.groups.into_iter().map(Request::Describe);
    let mut response = DescribeGroupsResponse::default();
    for described in ask_each(shard, &caller, requests).await {
        let mut group = expect!(Describe, described);
        if request.include_authorized_operations {
            group.authorized_operations = GROUP_OPERATIONS;
        }
        response.groups.push(group);
    }
    response
}

pub async fn consumer_group_describe(
    shard: &Rc<Shard>,
    caller: Caller,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    let requests = request.group_ids.into_iter().map(Request::ConsumerDescribe);
    let mut response = ConsumerGroupDescribeResponse::default();
    for described in ask_each(shard, &caller, requests).await {
        let mut group = expect!(ConsumerDescribe, described);
        if request.include_authorized_operations {
            group.authorized_operations = GROUP_OPERATIONS;
        }
        response.groups.push(group);
    }
    response
}

pub async fn delete_groups(
    shard: &Rc<Shard>,
    caller: Caller,
    request: DeleteGroupsRequest,
) -> DeleteGroupsResponse {
    let requests = request.groups_names.into_iter().map(Request::Delete);
    let responses = ask_each(shard, &caller, requests).await;
    DeleteGroupsResponse {
        results: responses.map(|it| expect!(Delete, it)).collect(),
        ..Default::default()
    }
}

pub async fn list_groups(
    shard: &Rc<Shard>,
    caller: Caller,
    request: ListGroupsRequest,
) -> ListGroupsResponse {
    let mut response = ListGroupsResponse::default();
    match shard
        .ask_all_seats::<Groups>((Request::List(request), caller))
        .await
    {
        Ok(lists) => response
            .groups
            .extend(lists.into_iter().flat_map(|it| expect!(List, it).groups)),
        Err(code) => response.error_code = code,
    }
    response
}

async fn ask_each(
    shard: &Rc<Shard>,
    caller: &Caller,
    requests: impl Iterator<Item = Request>,
) -> impl Iterator<Item = Response> {
    let ask = async |request| ask(shard, caller, request).await;
    each::ask_each(requests, Request::group_id, ask).await
}

async fn ask(shard: &Rc<Shard>, caller: &Caller, request: Request) -> Response {
    let key = request.group_id().expect("it is about one group");
    let answer = shard
        .ask_briefly::<Groups>(key, (request.clone(), caller.clone()))
        .await;
    answer.unwrap_or_else(|code| request.refusal(code, caller.version))
}

/// Sends at once, and waits without a deadline. `outline` is what a refusal needs of the request.
fn send(
    shard: &Rc<Shard>,
    caller: Caller,
    request: Request,
    outline: Request,
) -> impl Future<Output = Response> + use<> {
    let key = request.group_id().expect("it is about one group").clone();
    let version = caller.version;
    let answer = shard.ask_coordinator::<Groups>(&key, (request, caller));
    async move { (answer.await).unwrap_or_else(|code| outline.refusal(code, version)) }
}
