//! What a coordinator is asked, what it answers, and the form that an error takes in each answer.

use crate::protocol::batch::{Clearance, Marker};
use crate::protocol::messages::add_offsets_to_txn::{
    AddOffsetsToTxnRequest, AddOffsetsToTxnResponse,
};
use crate::protocol::messages::add_partitions_to_txn::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse,
    AddPartitionsToTxnTopicResult,
};
use crate::protocol::messages::describe_transactions::TransactionState;
use crate::protocol::messages::end_txn::{EndTxnRequest, EndTxnResponse};
use crate::protocol::messages::init_producer_id::{InitProducerIdRequest, InitProducerIdResponse};
use crate::protocol::messages::list_transactions::{
    ListTransactionsRequest, ListTransactionsResponse,
};
use crate::protocol::{ErrorCode, PartitionId, ProducerId, Str};

#[derive(Clone, Debug)]
pub enum Request {
    Init {
        request: InitProducerIdRequest,
        version: i16,
        /// One that nobody has had, in case it is needed.
        spare_id: ProducerId,
    },
    AddPartitions {
        request: AddPartitionsToTxnRequest,
        version: i16,
    },
    AddOffsets {
        request: AddOffsetsToTxnRequest,
        version: i16,
    },
    End {
        request: EndTxnRequest,
        version: i16,
        /// Needed from version 5, once the epoch is within 2 of `i16::MAX`.
        spare_id: Option<ProducerId>,
    },
    Clear(Enquiry),
    Describe(Str),
    List(ListTransactionsRequest),
}

/// A broker asks whether a transaction may begin to write to these partitions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Enquiry {
    pub transactional_id: Str,
    pub producer: ProducerId,
    pub producer_epoch: i16,
    pub partitions: Vec<PartitionId>,
    /// The client leaves it to its writes to begin the transaction and add partitions (KIP-890).
    pub may_add: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Response {
    Init(InitProducerIdResponse),
    AddPartitions(AddPartitionsToTxnResponse),
    AddOffsets(AddOffsetsToTxnResponse),
    End(EndTxnResponse),
    /// One for each partition of the enquiry.
    Clear(Vec<Result<Clearance, ErrorCode>>),
    Describe(TransactionState),
    List(ListTransactionsResponse),
}

/// A marker for the host to write. It hands this back with the partitions that may still lack it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Marking {
    pub transactional_id: Str,
    pub marker: Marker,
    pub partitions: Vec<PartitionId>,
}

impl Request {
    /// `None` for a request that concerns every id, or an `Init` that has none.
    pub fn transactional_id(&self) -> Option<&Str> {
        match self {
            Self::Init { request, .. } => request.transactional_id.as_ref(),
            Self::AddPartitions { request, .. } => Some(&request.transactional_id),
            Self::AddOffsets { request, .. } => Some(&request.transactional_id),
            Self::End { request, .. } => Some(&request.transactional_id),
            Self::Clear(enquiry) => Some(&enquiry.transactional_id),
            Self::Describe(id) => Some(id),
            Self::List(_) => None,
        }
    }

    /// The reply that fails the whole request with `code`, or with what its version has for that.
    pub fn refusal(&self, code: ErrorCode) -> Response {
        let error_code = match code {
            ErrorCode::PRODUCER_FENCED if !self.knows_fencing() => {
                ErrorCode::INVALID_PRODUCER_EPOCH
            }
            code => code,
        };
        match self {
            Self::Init { .. } => Response::Init(InitProducerIdResponse {
                error_code,
                producer_epoch: -1,
                ..Default::default()
            }),
            Self::AddPartitions { request, .. } => added(request, |_, _| error_code),
            Self::AddOffsets { .. } => Response::AddOffsets(AddOffsetsToTxnResponse {
                error_code,
                ..Default::default()
            }),
            Self::End { .. } => Response::End(EndTxnResponse {
                error_code,
                ..Default::default()
            }),
            Self::Clear(it) => Response::Clear(vec![Err(error_code); it.partitions.len()]),
            Self::Describe(id) => Response::Describe(TransactionState {
                error_code,
                transactional_id: Str::copy_from(id),
                ..Default::default()
            }),
            Self::List(_) => Response::List(ListTransactionsResponse {
                error_code,
                ..Default::default()
            }),
        }
    }

    /// PRODUCER_FENCED came with KIP-588. Writes, on whose behalf brokers enquire, never got it.
    fn knows_fencing(&self) -> bool {
        match *self {
            Self::Init { version, .. } => version >= 4,
            Self::AddPartitions { version, .. }
            | Self::AddOffsets { version, .. }
            | Self::End { version, .. } => version >= 2,
            Self::Clear(_) | Self::Describe(_) | Self::List(_) => false,
        }
    }
}

/// `outcome` sees each partition with its topic's name.
pub(super) fn added(
    request: &AddPartitionsToTxnRequest,
    outcome: impl Fn(&str, i32) -> ErrorCode,
) -> Response {
    let topics = request.topics.iter().map(|topic| {
        let result = |&partition_index| AddPartitionsToTxnPartitionResult {
            partition_index,
            partition_error_code: outcome(&topic.name, partition_index),
        };
        AddPartitionsToTxnTopicResult {
            name: Str::copy_from(&topic.name),
            results_by_partition: topic.partitions.iter().map(result).collect(),
        }
    });
    Response::AddPartitions(AddPartitionsToTxnResponse {
        results_by_topic: topics.collect(),
        ..Default::default()
    })
}
