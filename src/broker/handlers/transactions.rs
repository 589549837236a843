//! InitProducerId and the transaction APIs. The rules are the coordinators'.

use std::rc::Rc;

use super::each::ask_each;
use super::find_coordinator::ensure_topic;
use crate::broker::access::Denials;
use crate::broker::coordinator::{Groups, Transactions};
use crate::broker::session::Session;
use crate::broker::shard::Shard;
use crate::protocol::AclOperation::{self, Describe, Read, Write};
use crate::protocol::messages::add_offsets_to_txn::{
    AddOffsetsToTxnRequest, AddOffsetsToTxnResponse,
};
use crate::protocol::messages::add_partitions_to_txn::{
    AddPartitionsToTxnRequest, AddPartitionsToTxnResponse,
};
use crate::protocol::messages::describe_transactions::{
    DescribeTransactionsRequest, DescribeTransactionsResponse,
};
use crate::protocol::messages::end_txn::{EndTxnRequest, EndTxnResponse};
use crate::protocol::messages::init_producer_id::{InitProducerIdRequest, InitProducerIdResponse};
use crate::protocol::messages::list_transactions::{
    ListTransactionsRequest, ListTransactionsResponse,
};
use crate::protocol::{ErrorCode, Str};
use crate::security::acl::Resource;
use crate::transaction::{Request, Response};

/// For when the controller gives no producer ids. Producers retry it, and take most others for fatal.
const NO_IDS: ErrorCode = ErrorCode::COORDINATOR_LOAD_IN_PROGRESS;
const FIRST_END_TXN_WITH_EPOCH: i16 = 5;
/// A transaction that ends at this epoch or later may use up its producer's id.
const FIRST_EXHAUSTING_EPOCH: i16 = i16::MAX - 2;

pub async fn init_producer_id(
    shard: &Rc<Shard>,
    session: &Session,
    version: i16,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    let refusal = |error_code| InitProducerIdResponse {
        error_code,
        producer_epoch: -1,
        ..Default::default()
    };
    let checked = match &request.transactional_id {
        Some(id) => check_id(shard, session, Write, id),
        None => session.check_idempotent_write(&shard.cluster),
    };
    if let Err(code) = checked {
        return refusal(code);
    }
    if request.transactional_id.as_deref() == Some("") {
        return refusal(ErrorCode::INVALID_REQUEST);
    }
    let Ok(spare_id) = shard.cluster.new_producer_id().await else {
        return refusal(NO_IDS);
    };
    if request.transactional_id.is_none() {
        return InitProducerIdResponse {
            producer_id: spare_id,
            ..Default::default()
        };
    }
    let request = Request::Init {
        request,
        version,
        spare_id,
    };
    expect!(Init, ask(shard, request).await)
}

pub async fn add_partitions_to_txn(
    shard: &Rc<Shard>,
    session: &Session,
    version: i16,
    request: AddPartitionsToTxnRequest,
) -> AddPartitionsToTxnResponse {
    let checked = check_id(shard, session, Write, &request.transactional_id);
    let topics = &request.topics;
    let denials = match checked {
        Ok(()) => (session.check_topics(&shard.cluster, Write, topics, |it| &it.name)).await,
        Err(_) => Denials::default(),
    };
    let request = Request::AddPartitions { request, version };
    if checked.and(denials.overall()).is_ok() {
        return expect!(AddPartitions, ask(shard, request).await);
    }
    // All are added or none is.
    let mut response = expect!(
        AddPartitions,
        request.refusal(ErrorCode::OPERATION_NOT_ATTEMPTED)
    );
    let verdicts = denials.verdicts().map(|verdict| checked.and(verdict));
    for (topic, verdict) in response.results_by_topic.iter_mut().zip(verdicts) {
        for partition in &mut topic.results_by_partition {
            partition.partition_error_code =
                verdict.err().unwrap_or(partition.partition_error_code);
        }
    }
    response
}

pub async fn add_offsets_to_txn(
    shard: &Rc<Shard>,
    session: &Session,
    version: i16,
    request: AddOffsetsToTxnRequest,
) -> AddOffsetsToTxnResponse {
    let checked = check_id(shard, session, Write, &request.transactional_id)
        .and_then(|()| session.check(&shard.cluster, Read, Resource::Group(&request.group_id)));
    let request = Request::AddOffsets { request, version };
    if let Err(code) = checked {
        return expect!(AddOffsets, request.refusal(code));
    }
    // It may come before any request of the group's own.
    let response = match ensure_topic::<Groups>(&shard.cluster).await {
        Ok(()) => ask(shard, request).await,
        Err((code, _)) => request.refusal(code),
    };
    expect!(AddOffsets, response)
}

pub async fn end_txn(
    shard: &Rc<Shard>,
    session: &Session,
    version: i16,
    request: EndTxnRequest,
) -> EndTxnResponse {
    if let Err(error_code) = check_id(shard, session, Write, &request.transactional_id) {
        return EndTxnResponse {
            error_code,
            ..Default::default()
        };
    }
    let is_exhausting =
        version >= FIRST_END_TXN_WITH_EPOCH && request.producer_epoch >= FIRST_EXHAUSTING_EPOCH;
    let spare_id = match is_exhausting {
        true => shard.cluster.new_producer_id().await.ok(),
        false => None,
    };
    let request = Request::End {
        request,
        version,
        spare_id,
    };
    let response = match is_exhausting && spare_id.is_none() {
        true => request.refusal(NO_IDS),
        false => ask(shard, request).await,
    };
    expect!(End, response)
}

pub async fn describe_transactions(
    shard: &Rc<Shard>,
    session: &Session,
    request: DescribeTransactionsRequest,
) -> DescribeTransactionsResponse {
    let is_visible = |name: &str| session.may(&shard.cluster, Describe, Resource::Topic(name));
    let describe = async |id: Str| {
        let response = match check_id(shard, session, Describe, &id) {
            Ok(()) => ask(shard, Request::Describe(id)).await,
            Err(code) => Request::Describe(id).refusal(code),
        };
        let mut state = expect!(Describe, response);
        state.topics.retain(|it| is_visible(&it.topic));
        state
    };
    let states = ask_each(
        request.transactional_ids.into_iter(),
        |id| Some(id),
        describe,
    )
    .await;
    DescribeTransactionsResponse {
        transaction_states: states.collect(),
        ..Default::default()
    }
}

pub async fn list_transactions(
    shard: &Rc<Shard>,
    session: &Session,
    request: ListTransactionsRequest,
) -> ListTransactionsResponse {
    let request = Request::List(request);
    let lists = shard.ask_all_seats::<Transactions>(request.clone()).await;
    let lists = lists.unwrap_or_else(|code| vec![request.refusal(code)]);
    // Every coordinator says the same of the filters.
    let whole = (lists.into_iter().map(|list| expect!(List, list))).reduce(|mut whole, list| {
        whole.transaction_states.extend(list.transaction_states);
        whole
    });
    let mut whole = whole.unwrap_or_default();
    let states = std::mem::take(&mut whole.transaction_states);
    let visible = session.keep_visible(&shard.cluster, states, |it| {
        Resource::TransactionalId(&it.transactional_id)
    });
    whole.transaction_states = visible.await;
    whole
}

fn check_id(
    shard: &Shard,
    session: &Session,
    operation: AclOperation,
    id: &str,
) -> Result<(), ErrorCode> {
    session.check(&shard.cluster, operation, Resource::TransactionalId(id))
}

async fn ask(shard: &Rc<Shard>, request: Request) -> Response {
    let key = request.transactional_id().expect("it is about one id");
    let answer = shard
        .ask_briefly::<Transactions>(key, request.clone())
        .await;
    answer.unwrap_or_else(|code| request.refusal(code))
}
