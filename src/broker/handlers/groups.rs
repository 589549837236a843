//! The group APIs. The rules are the coordinators'; this takes each request to its own.

use std::rc::Rc;

use super::each;
use crate::broker::coordinator::Groups;
use crate::broker::session::Session;
use crate::broker::shard::Shard;
use crate::group::{Caller, Request, Response};
use crate::protocol::AclOperation::{self, Delete, Describe, Read};
use crate::protocol::messages::consumer_group_describe::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DescribedGroup,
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
use crate::protocol::messages::sync_group::{SyncGroupRequest, SyncGroupResponse};
use crate::protocol::{ErrorCode, Str};
use crate::security::acl::Resource;

/// It waits for the other members, so the future holds nothing of the request.
pub fn join_group(
    shard: &Rc<Shard>,
    session: &Session,
    caller: Caller,
    request: JoinGroupRequest,
) -> impl Future<Output = JoinGroupResponse> + use<> {
    let outline = Request::Join(JoinGroupRequest {
        member_id: Str::copy_from(&request.member_id),
        ..Default::default()
    });
    let response = send(shard, session, caller, Request::Join(request), outline);
    async { expect!(Join, response.await) }
}

/// It waits for the group's leader, so the future holds nothing of the request.
pub fn sync_group(
    shard: &Rc<Shard>,
    session: &Session,
    caller: Caller,
    request: SyncGroupRequest,
) -> impl Future<Output = SyncGroupResponse> + use<> {
    let outline = Request::Sync(SyncGroupRequest::default());
    let response = send(shard, session, caller, Request::Sync(request), outline);
    async { expect!(Sync, response.await) }
}

pub async fn heartbeat(
    shard: &Rc<Shard>,
    session: &Session,
    caller: Caller,
    request: HeartbeatRequest,
) -> HeartbeatResponse {
    expect!(
        Heartbeat,
        ask(shard, session, Read, &caller, Request::Heartbeat(request)).await
    )
}

pub async fn leave_group(
    shard: &Rc<Shard>,
    session: &Session,
    caller: Caller,
    request: LeaveGroupRequest,
) -> LeaveGroupResponse {
    expect!(
        Leave,
        ask(shard, session, Read, &caller, Request::Leave(request)).await
    )
}

pub async fn consumer_group_heartbeat(
    shard: &Rc<Shard>,
    session: &Session,
    caller: Caller,
    request: ConsumerGroupHeartbeatRequest,
) -> ConsumerGroupHeartbeatResponse {
    let mut checked = check_group(shard, session, Read, &request.group_id);
    if let (Ok(()), Some(names)) = (checked, &request.subscribed_topic_names) {
        let checking = session.check_topics(&shard.cluster, Describe, names, Str::as_str);
        checked = checking.await.overall();
    }
    // What a regular expression matches is for the coordinator to check, as topics and ACLs change.
    let caller = Caller {
        subject: session.subject(&shard.cluster),
        ..caller
    };
    let request = Request::ConsumerHeartbeat(request);
    let response = match checked {
        Ok(()) => ask_unchecked(shard, &caller, request).await,
        Err(code) => request.refusal(code, caller.version),
    };
    expect!(ConsumerHeartbeat, response)
}

pub async fn describe_groups(
    shard: &Rc<Shard>,
    session: &Session,
    caller: Caller,
    request: DescribeGroupsRequest,
) -> DescribeGroupsResponse {
    let requests = request.groups.into_iter().map(Request::Describe);
    let mut response = DescribeGroupsResponse::default();
    for described in ask_each(shard, session, Describe, &caller, requests).await {
        let mut group = expect!(Describe, described);
        if request.include_authorized_operations && !group.error_code.is_error() {
            group.authorized_operations =
                session.authorized_operations(&shard.cluster, Resource::Group(&group.group_id));
        }
        response.groups.push(group);
    }
    response
}

pub async fn consumer_group_describe(
    shard: &Rc<Shard>,
    session: &Session,
    caller: Caller,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    let requests = request.group_ids.into_iter().map(Request::ConsumerDescribe);
    let mut response = ConsumerGroupDescribeResponse::default();
    for described in ask_each(shard, session, Describe, &caller, requests).await {
        let mut group = expect!(ConsumerDescribe, described);
        if !are_topics_visible(shard, session, &group) {
            group = DescribedGroup {
                error_code: ErrorCode::TOPIC_AUTHORIZATION_FAILED,
                error_message: Some("the group reads a topic that the ACLs hide from you".into()),
                group_id: group.group_id,
                ..Default::default()
            };
        }
        if request.include_authorized_operations && !group.error_code.is_error() {
            group.authorized_operations =
                session.authorized_operations(&shard.cluster, Resource::Group(&group.group_id));
        }
        response.groups.push(group);
    }
    response
}

fn are_topics_visible(shard: &Shard, session: &Session, group: &DescribedGroup) -> bool {
    let assignments = (group.members.iter()).flat_map(|it| [&it.assignment, &it.target_assignment]);
    let mut topics = assignments.flat_map(|it| &it.topic_partitions);
    topics.all(|it| {
        (session.check(&shard.cluster, Describe, Resource::Topic(&it.topic_name))).is_ok()
    })
}

pub async fn delete_groups(
    shard: &Rc<Shard>,
    session: &Session,
    caller: Caller,
    request: DeleteGroupsRequest,
) -> DeleteGroupsResponse {
    let requests = request.groups_names.into_iter().map(Request::Delete);
    let responses = ask_each(shard, session, Delete, &caller, requests).await;
    DeleteGroupsResponse {
        results: responses.map(|it| expect!(Delete, it)).collect(),
        ..Default::default()
    }
}

pub async fn list_groups(
    shard: &Rc<Shard>,
    session: &Session,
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
    if !session.may(&shard.cluster, Describe, Resource::Cluster) {
        let (cluster, all) = (&shard.cluster, response.groups);
        let visible = session.keep_visible(cluster, all, |it| Resource::Group(&it.group_id));
        response.groups = visible.await;
    }
    response
}

pub(super) fn check_group(
    shard: &Shard,
    session: &Session,
    operation: AclOperation,
    id: &str,
) -> Result<(), ErrorCode> {
    session.check(&shard.cluster, operation, Resource::Group(id))
}

async fn ask_each(
    shard: &Rc<Shard>,
    session: &Session,
    operation: AclOperation,
    caller: &Caller,
    requests: impl Iterator<Item = Request>,
) -> impl Iterator<Item = Response> {
    let ask = async move |request| ask(shard, session, operation, caller, request).await;
    each::ask_each(requests, Request::group_id, ask).await
}

/// Asks the coordinator, if the session is allowed `operation` on the group.
async fn ask(
    shard: &Rc<Shard>,
    session: &Session,
    operation: AclOperation,
    caller: &Caller,
    request: Request,
) -> Response {
    let key = request.group_id().expect("it is about one group");
    match check_group(shard, session, operation, key) {
        Ok(()) => ask_unchecked(shard, caller, request).await,
        Err(code) => request.refusal(code, caller.version),
    }
}

pub(super) async fn ask_unchecked(
    shard: &Rc<Shard>,
    caller: &Caller,
    request: Request,
) -> Response {
    let key = request.group_id().expect("it is about one group");
    let answer = shard
        .ask_briefly::<Groups>(key, (request.clone(), caller.clone()))
        .await;
    answer.unwrap_or_else(|code| request.refusal(code, caller.version))
}

/// Sends at once, and waits without a deadline. `outline` is what a refusal needs of the request.
fn send(
    shard: &Rc<Shard>,
    session: &Session,
    caller: Caller,
    request: Request,
    outline: Request,
) -> impl Future<Output = Response> + use<> {
    let key = request.group_id().expect("it is about one group").clone();
    let version = caller.version;
    let asked = check_group(shard, session, Read, &key)
        .map(|()| shard.ask_coordinator::<Groups>(&key, (request, caller)));
    async move {
        let answer = async { asked?.await }.await;
        answer.unwrap_or_else(|code| outline.refusal(code, version))
    }
}
