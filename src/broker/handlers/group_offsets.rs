//! The APIs of committed offsets. Each needs a right on the group and one on each topic, and the
//! coordinator hears only of the topics that are allowed.

use std::rc::Rc;

use super::each::ask_each;
use super::groups::{ask_unchecked, check_group};
use crate::broker::coordinator::{Groups, clear, locate};
use crate::broker::session::Session;
use crate::broker::shard::Shard;
use crate::group::{Caller, Request, Response};
use crate::protocol::AclOperation::{self, Delete, Describe, Read, Write};
use crate::protocol::ErrorCode;
use crate::protocol::batch::Clearance;
use crate::protocol::messages::offset_commit::{OffsetCommitRequest, OffsetCommitResponse};
use crate::protocol::messages::offset_delete::{
    OffsetDeleteRequest, OffsetDeleteResponse, OffsetDeleteResponsePartition,
    OffsetDeleteResponseTopic,
};
use crate::protocol::messages::offset_fetch::{
    OffsetFetchRequest, OffsetFetchRequestGroup, OffsetFetchResponse, OffsetFetchResponseGroup,
};
use crate::protocol::messages::txn_offset_commit::{
    TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};
use crate::security::acl::Resource;
use crate::transaction::Enquiry;

const FIRST_TXN_OFFSET_COMMIT_THAT_ADDS: i16 = 5;
const FIRST_OFFSET_FETCH_WITH_GROUPS: i16 = 8;
/// Its refusals list the partitions, having no other place for a code.
const OFFSET_FETCH_WITHOUT_CODE: i16 = 1;
const DENIED: ErrorCode = ErrorCode::TOPIC_AUTHORIZATION_FAILED;

pub async fn offset_commit(
    shard: &Rc<Shard>,
    session: &Session,
    caller: Caller,
    mut request: OffsetCommitRequest,
) -> OffsetCommitResponse {
    let refuse = |it, code| expect!(Commit, Request::Commit(it).refusal(code, caller.version));
    if let Err(code) = check_group(shard, session, Read, &request.group_id) {
        return refuse(request, code);
    }
    let denied = OffsetCommitRequest {
        topics: take_denied(shard, session, Read, &mut request.topics, |it| &it.name).await,
        ..Default::default()
    };
    let denied = refuse(denied, DENIED);
    if request.topics.is_empty() && !denied.topics.is_empty() {
        return denied;
    }
    let response = ask_unchecked(shard, &caller, Request::Commit(request)).await;
    let mut response = expect!(Commit, response);
    response.topics.extend(denied.topics);
    response
}

pub async fn txn_offset_commit(
    shard: &Rc<Shard>,
    session: &Session,
    caller: Caller,
    mut request: TxnOffsetCommitRequest,
) -> TxnOffsetCommitResponse {
    let refuse = |request, code| {
        let uncleared = Request::TxnCommit(request, Clearance::after(i64::MIN));
        expect!(TxnCommit, uncleared.refusal(code, caller.version))
    };
    let id = Resource::TransactionalId(&request.transactional_id);
    let checked = (session.check(&shard.cluster, Write, id))
        .and_then(|()| check_group(shard, session, Read, &request.group_id));
    if let Err(code) = checked {
        return refuse(request, code);
    }
    let denied = TxnOffsetCommitRequest {
        topics: take_denied(shard, session, Read, &mut request.topics, |it| &it.name).await,
        ..Default::default()
    };
    let denied = refuse(denied, DENIED);
    if request.topics.is_empty() && !denied.topics.is_empty() {
        return denied;
    }
    let mut response = match clear_commit(shard, caller.version, &request).await {
        Ok(clearance) => {
            let request = Request::TxnCommit(request, clearance);
            expect!(TxnCommit, ask_unchecked(shard, &caller, request).await)
        }
        Err(code) => refuse(request, code),
    };
    response.topics.extend(denied.topics);
    response
}

/// The transaction's coordinator must clear it first, as for a write to any other partition.
async fn clear_commit(
    shard: &Rc<Shard>,
    version: i16,
    request: &TxnOffsetCommitRequest,
) -> Result<Clearance, ErrorCode> {
    let (partition, _) = locate::<Groups>(&shard.cluster.image(), &request.group_id)
        .filter(|(_, leader)| *leader == Some(shard.cluster.node_id()))
        .ok_or(ErrorCode::NOT_COORDINATOR)?;
    let enquiry = Enquiry {
        transactional_id: request.transactional_id.clone(),
        producer: request.producer_id,
        producer_epoch: request.producer_epoch,
        partitions: vec![partition],
        may_add: version >= FIRST_TXN_OFFSET_COMMIT_THAT_ADDS,
    };
    let verdicts = clear(shard, &enquiry).await;
    verdicts.map_or(Err(ErrorCode::COORDINATOR_NOT_AVAILABLE), |it| it[0])
}

pub async fn offset_delete(
    shard: &Rc<Shard>,
    session: &Session,
    caller: Caller,
    mut request: OffsetDeleteRequest,
) -> OffsetDeleteResponse {
    if let Err(error_code) = check_group(shard, session, Delete, &request.group_id) {
        return OffsetDeleteResponse {
            error_code,
            ..Default::default()
        };
    }
    let denied = take_denied(shard, session, Read, &mut request.topics, |it| &it.name).await;
    let response = ask_unchecked(shard, &caller, Request::DeleteOffsets(request)).await;
    let mut response = expect!(DeleteOffsets, response);
    if response.error_code.is_error() {
        return response;
    }
    for topic in denied {
        let partitions = (topic.partitions.iter()).map(|it| OffsetDeleteResponsePartition {
            partition_index: it.partition_index,
            error_code: DENIED,
        });
        response.topics.push(OffsetDeleteResponseTopic {
            partitions: partitions.collect(),
            name: topic.name,
        });
    }
    response
}

pub async fn offset_fetch(
    shard: &Rc<Shard>,
    session: &Session,
    caller: Caller,
    request: OffsetFetchRequest,
) -> OffsetFetchResponse {
    let fetch =
        async |group| fetch_group(shard, session, &caller, group, request.require_stable).await;
    if caller.version >= FIRST_OFFSET_FETCH_WITH_GROUPS {
        let groups = ask_each(request.groups.into_iter(), |it| Some(&it.group_id), fetch).await;
        return OffsetFetchResponse {
            groups: groups.collect(),
            ..Default::default()
        };
    }
    let group = OffsetFetchRequestGroup {
        group_id: request.group_id,
        topics: request.topics,
        ..Default::default()
    };
    let group = fetch(group).await;
    OffsetFetchResponse {
        topics: group.topics,
        error_code: group.error_code,
        ..Default::default()
    }
}

async fn fetch_group(
    shard: &Rc<Shard>,
    session: &Session,
    caller: &Caller,
    mut group: OffsetFetchRequestGroup,
    require_stable: bool,
) -> OffsetFetchResponseGroup {
    let refuse = |group, code, version| {
        let request = Request::FetchOffsets(group, require_stable);
        expect!(FetchOffsets, request.refusal(code, version))
    };
    if let Err(code) = check_group(shard, session, Describe, &group.group_id) {
        return refuse(group, code, caller.version);
    }
    let denied = match &mut group.topics {
        Some(topics) => Some(take_denied(shard, session, Describe, topics, |it| &it.name).await),
        None => None,
    };
    let response = ask_unchecked(shard, caller, Request::FetchOffsets(group, require_stable)).await;
    let mut response = expect!(FetchOffsets, response);
    if denied.is_none() {
        let (cluster, all) = (&shard.cluster, response.topics);
        let visible = session.keep_visible(cluster, all, |it| Resource::Topic(&it.name));
        response.topics = visible.await;
    } else if !response.error_code.is_error() || caller.version == OFFSET_FETCH_WITHOUT_CODE {
        let denied = OffsetFetchRequestGroup {
            topics: denied,
            ..Default::default()
        };
        let denied = refuse(denied, DENIED, OFFSET_FETCH_WITHOUT_CODE);
        response.topics.extend(denied.topics);
    }
    response
}

/// Leaves the topics on which the session is allowed `operation`, and returns the others.
async fn take_denied<Topic>(
    shard: &Shard,
    session: &Session,
    operation: AclOperation,
    topics: &mut Vec<Topic>,
    name: fn(&Topic) -> &str,
) -> Vec<Topic> {
    let checking = session.check_topics(&shard.cluster, operation, topics, name);
    let mut verdicts = checking.await.verdicts();
    (topics.extract_if(.., |_| verdicts.next() != Some(Ok(())))).collect()
}
