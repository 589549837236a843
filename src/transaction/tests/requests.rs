//! The requests that the tests send, and the gist of each reply.

use super::*;
use crate::protocol::batch::Clearance;
use crate::protocol::messages::add_offsets_to_txn::AddOffsetsToTxnRequest;
use crate::protocol::messages::add_partitions_to_txn::*;
use crate::protocol::messages::describe_transactions::TransactionState;
use crate::protocol::messages::end_txn::EndTxnRequest;
use crate::protocol::messages::init_producer_id::InitProducerIdRequest;
use crate::transaction::Enquiry;

pub fn add(who: Who, topic: &'static str, partitions: &[i32], version: i16) -> Request {
    let request = AddPartitionsToTxnRequest {
        transactional_id: ID.into(),
        producer_id: who.0,
        producer_epoch: who.1,
        topics: vec![AddPartitionsToTxnTopic {
            name: topic.into(),
            partitions: partitions.to_vec(),
        }],
    };
    Request::AddPartitions { request, version }
}

pub fn add_offsets(who: Who, group: &'static str, version: i16) -> Request {
    let request = AddOffsetsToTxnRequest {
        transactional_id: ID.into(),
        producer_id: who.0,
        producer_epoch: who.1,
        group_id: group.into(),
    };
    Request::AddOffsets { request, version }
}

/// One for the request, or one for each of its partitions.
pub fn codes(response: &Response) -> Vec<ErrorCode> {
    match response {
        Response::Init(it) => vec![it.error_code],
        Response::AddOffsets(it) => vec![it.error_code],
        Response::End(it) => vec![it.error_code],
        Response::Describe(it) => vec![it.error_code],
        Response::List(it) => vec![it.error_code],
        Response::Clear(all) => all.iter().map(|it| it.err().unwrap_or(OK)).collect(),
        Response::AddPartitions(it) => (it.results_by_topic[0].results_by_partition.iter())
            .map(|it| it.partition_error_code)
            .collect(),
    }
}

pub fn issued(response: Response) -> Result<Who, ErrorCode> {
    match response {
        Response::Init(it) if it.error_code == OK => Ok((it.producer_id, it.producer_epoch)),
        Response::End(it) if it.error_code == OK => Ok((it.producer_id, it.producer_epoch)),
        refusal => Err(codes(&refusal)[0]),
    }
}

impl Host {
    pub fn init_of(&mut self, id: &str, held: Option<Who>, version: i16) -> Request {
        let (producer_id, producer_epoch) = held.unwrap_or((ProducerId::NONE, -1));
        Request::Init {
            request: InitProducerIdRequest {
                transactional_id: Some(id.to_owned().into()),
                transaction_timeout_ms: TIMEOUT.as_millis() as i32,
                producer_id,
                producer_epoch,
            },
            version,
            spare_id: ProducerId(self.next() as i64),
        }
    }

    pub fn end_of(&mut self, who: Who, committed: bool, version: i16) -> Request {
        Request::End {
            request: EndTxnRequest {
                transactional_id: ID.into(),
                producer_id: who.0,
                producer_epoch: who.1,
                committed,
            },
            version,
            spare_id: Some(ProducerId(self.next() as i64)),
        }
    }

    pub fn enquiry(&self, who: Who, indexes: &[i32], may_add: bool) -> Request {
        Request::Clear(Enquiry {
            transactional_id: ID.into(),
            producer: who.0,
            producer_epoch: who.1,
            partitions: (indexes.iter().map(|&at| self.partition(TOPIC, at))).collect(),
            may_add,
        })
    }

    #[track_caller]
    pub fn code(&mut self, request: Request) -> ErrorCode {
        codes(&self.ask(request))[0]
    }

    #[track_caller]
    pub fn init(&mut self, held: Option<Who>) -> Result<Who, ErrorCode> {
        let request = self.init_of(ID, held, 4);
        issued(self.ask(request))
    }

    #[track_caller]
    pub fn add(&mut self, who: Who, partitions: &[i32]) -> ErrorCode {
        self.code(add(who, TOPIC, partitions, 3))
    }

    #[track_caller]
    pub fn end(&mut self, who: Who, is_commit: bool, version: i16) -> Result<Who, ErrorCode> {
        let request = self.end_of(who, is_commit, version);
        issued(self.ask(request))
    }

    #[track_caller]
    pub fn clear(&mut self, who: Who, index: i32, may_add: bool) -> Result<Clearance, ErrorCode> {
        match self.ask(self.enquiry(who, &[index], may_add)) {
            Response::Clear(verdicts) => verdicts[0],
            other => panic!("{other:?}"),
        }
    }

    pub fn describe(&mut self) -> TransactionState {
        match self.ask(Request::Describe(ID.into())) {
            Response::Describe(state) => state,
            other => panic!("{other:?}"),
        }
    }

    pub fn state(&mut self) -> String {
        self.describe().transaction_state.to_string()
    }
}
