//! InitProducerId and the transaction APIs. The rules are the coordinators'.

use std::rc::Rc;

use super::each::ask_each;
use super::find_coordinator::ensure_topic;
use crate::broker::coordinator::{Groups, Transactions};
use crate::broker::shard::Shard;
use crate::protocol::ErrorCode;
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
use crate::transaction::{Request, Response};

/// For when the controller gives no producer ids. Producers retry it, and take most others for fatal.
const NO_IDS: ErrorCode = ErrorCode::COORDINATOR_LOAD_IN_PROGRESS;
const FIRST_END_TXN_WITH_EPOCH: i16 = 5;

pub async fn init_producer_id(
    shard: &Rc<Shard>,
    version: i16,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    let refusal = |error_code| InitProducerIdResponse {
        error_code,
        producer_epoch: -1,
        ..Default::default()
    };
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
    version: i16,
    request: AddPartitionsToTxnRequest,
) -> AddPartitionsToTxnResponse {
    let request = Request::AddPartitions { request, version };
    expect!(AddPartitions, ask(shard, request).await)
}

pub async fn add_offsets_to_txn(
    shard: &Rc<Shard>,
    version: i16,
    request: AddOffsetsToTxnRequest,
) -> AddOffsetsToTxnResponse {
    let request = Request::AddOffsets { request, version };
    // It may come before any request of the group's own.
    let response = match ensure_topic::<Groups>(&shard.cluster).await {
        Ok(_) => ask(shard, request).await,
        Err((code, _)) => request.refusal(code),
    };
    expect!(AddOffsets, response)
}

pub async fn end_txn(shard: &Rc<Shard>, version: i16, request: EndTxnRequest) -> EndTxnResponse {
    let is_exhausting =
        version >= FIRST_END_TXN_WITH_EPOCH && request.producer_epoch >= i16::MAX - 2;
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
    _version: i16,
    request: DescribeTransactionsRequest,
) -> DescribeTransactionsResponse {
    let requests = request.transactional_ids.into_iter().map(Request::Describe);
    let key = Request::transactional_id;
    let responses = ask_each(requests, key, async |request| ask(shard, request).await).await;
    DescribeTransactionsResponse {
        transaction_states: responses.map(|it| expect!(Describe, it)).collect(),
        ..Default::default()
    }
}

pub async fn list_transactions(
    shard: &Rc<Shard>,
    _version: i16,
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
    whole.unwrap_or_default()
}

async fn ask(shard: &Rc<Shard>, request: Request) -> Response {
    let key = request.transactional_id().expect("it is about one id");
    let answer = shard
        .ask_briefly::<Transactions>(key, request.clone())
        .await;
    answer.unwrap_or_else(|code| request.refusal(code))
}
