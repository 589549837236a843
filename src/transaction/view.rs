//! What operators are shown.

use foldhash::HashSet;

use super::producer::{Phase, Producer};
use super::stored;
use crate::coordination::Pattern;
use crate::metadata::Image;
use crate::protocol::messages::describe_transactions::{self, TopicData};
use crate::protocol::messages::list_transactions::{
    self, ListTransactionsRequest, ListTransactionsResponse,
};
use crate::protocol::{ErrorCode, Str};

/// By status. Kafka passes through the last two, so a filter may name them.
const STATE_NAMES: [&str; 8] = [
    "Empty",
    "Ongoing",
    "PrepareCommit",
    "PrepareAbort",
    "CompleteCommit",
    "CompleteAbort",
    "Dead",
    "PrepareEpochFence",
];

fn state_name(phase: Phase) -> &'static str {
    STATE_NAMES[stored::status(phase)]
}

pub fn describe(producer: &Producer, image: &Image) -> describe_transactions::TransactionState {
    let topics = stored::by_topic(&producer.partitions, image).map(|topic| TopicData {
        topic: topic.name,
        partitions: topic.partitions,
    });
    describe_transactions::TransactionState {
        error_code: ErrorCode::NONE,
        transactional_id: producer.transactional_id.clone(),
        transaction_state: state_name(producer.phase).into(),
        transaction_timeout_ms: producer.timeout_ms,
        transaction_start_time_ms: producer.started_ms,
        producer_id: producer.identity.id,
        producer_epoch: producer.identity.epoch,
        topics: topics.collect(),
    }
}

pub fn list<'a>(
    producers: impl Iterator<Item = &'a Producer>,
    filters: &ListTransactionsRequest,
    now_ms: i64,
) -> Result<ListTransactionsResponse, ErrorCode> {
    let pattern = filters.transactional_id_pattern.as_deref();
    let pattern = pattern.filter(|it| !it.is_empty()).map(Pattern::compile);
    let pattern = (pattern.transpose()).map_err(|_| ErrorCode::INVALID_REGULAR_EXPRESSION)?;
    let ids: HashSet<_> = filters.producer_id_filters.iter().collect();
    let mut states = HashSet::default();
    let mut reply = ListTransactionsResponse::default();
    for name in &filters.state_filters {
        if states.insert(name.as_str()) && !STATE_NAMES.contains(&name.as_str()) {
            reply.unknown_state_filters.push(Str::copy_from(name));
        }
    }
    let is_wanted = |it: &&Producer| {
        let age_ms = now_ms.saturating_sub(it.started_ms);
        (ids.is_empty() || ids.contains(&it.identity.id))
            && (states.is_empty() || states.contains(state_name(it.phase)))
            && (filters.duration_filter < 0 || age_ms > filters.duration_filter)
            && (pattern.as_ref()).is_none_or(|pattern| pattern.matches(&it.transactional_id))
    };
    let listing = |it: &Producer| list_transactions::TransactionState {
        transactional_id: it.transactional_id.clone(),
        producer_id: it.identity.id,
        transaction_state: state_name(it.phase).into(),
    };
    reply.transaction_states = producers.filter(is_wanted).map(listing).collect();
    (reply.transaction_states).sort_unstable_by(|a, b| a.transactional_id.cmp(&b.transactional_id));
    Ok(reply)
}
