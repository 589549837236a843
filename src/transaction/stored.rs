//! The records of `__transaction_state`: Kafka's TransactionLogKey and TransactionLogValue. Tags
//! from 100 are our own.

use bytes::Bytes;

use super::producer::{Identity, Phase, Producer};
use crate::coordination::{Entry, versioned};
use crate::metadata::Image;
use crate::protocol::codec::structures;
use crate::protocol::{DecodeError, PartitionId, ProducerId, Reader, Str, TopicId};

const KEY_TYPE: i16 = 0;
/// The first with tagged fields.
const VERSION: i16 = 1;

/// By status.
const PHASES: [Phase; 6] = [
    Phase::Empty,
    Phase::Ongoing,
    Phase::Prepare { is_commit: true },
    Phase::Prepare { is_commit: false },
    Phase::Complete { is_commit: true },
    Phase::Complete { is_commit: false },
];

structures! {
    pub struct Key {
        transactional_id: Str,
    }

    pub struct Value {
        producer_id: ProducerId,
        producer_epoch: i16,
        timeout_ms: i32,
        status: i8,
        topics: Option<Vec<TopicValue>>,
        updated_ms: i64,
        started_ms: i64,
        previous_id: ProducerId [0.., tag 0] = ProducerId::NONE,
        next_id: ProducerId [0.., tag 1] = ProducerId::NONE,
        previous_epoch: i16 [0.., tag 100] = -1,
        decided_ms: i64 [0.., tag 101] = i64::MIN,
    }

    pub struct TopicValue {
        name: Str,
        partitions: Vec<i32>,
        id: TopicId [0.., tag 100],
    }
}

/// A record that cannot be replayed.
#[derive(Debug, thiserror::Error)]
pub enum BadEntry {
    #[error("a transaction's record cannot be read: {0}")]
    Malformed(#[from] DecodeError),
    #[error("a transaction's record has version {0}, which this release does not know")]
    UnknownVersion(i16),
    #[error("a transaction's record has status {0}, which this release does not know")]
    UnknownStatus(i8),
}

pub fn status(phase: Phase) -> usize {
    let position = PHASES.iter().position(|&it| it == phase);
    position.expect("each is listed")
}

/// `partitions` are sorted. Those of deleted topics are left out.
pub fn by_topic(partitions: &[PartitionId], image: &Image) -> impl Iterator<Item = TopicValue> {
    (partitions.chunk_by(|a, b| a.topic == b.topic)).filter_map(|run| {
        let topic = image.topic_by_id(run[0].topic)?;
        Some(TopicValue {
            name: Str::copy_from(&topic.name),
            partitions: run.iter().map(|it| it.index).collect(),
            id: topic.id,
        })
    })
}

pub fn tombstone(id: &Str) -> Entry {
    let transactional_id = id.clone();
    Entry {
        key: versioned(&Key { transactional_id }, KEY_TYPE, false),
        value: None,
    }
}

pub fn encode(producer: &Producer, image: &Image) -> Entry {
    let has_topics = producer.phase != Phase::Empty;
    let value = Value {
        producer_id: producer.identity.id,
        producer_epoch: producer.identity.epoch,
        timeout_ms: producer.timeout_ms,
        status: status(producer.phase) as i8,
        topics: has_topics.then(|| by_topic(&producer.partitions, image).collect()),
        updated_ms: producer.updated_ms,
        started_ms: producer.started_ms,
        previous_id: producer.previous.map_or(ProducerId::NONE, |it| it.id),
        next_id: producer.next_id.unwrap_or(ProducerId::NONE),
        previous_epoch: producer.previous.map_or(-1, |it| it.epoch),
        decided_ms: producer.decided_ms,
    };
    Entry {
        value: Some(versioned(&value, VERSION, true)),
        ..tombstone(&producer.transactional_id)
    }
}

/// `None` for a key of a type that a later release may add.
pub fn decode_key(bytes: &[u8]) -> Result<Option<Str>, BadEntry> {
    let bytes = Bytes::copy_from_slice(bytes);
    let mut reader = Reader::new(&bytes, KEY_TYPE, false, bytes.len());
    match reader.read()? {
        KEY_TYPE => Ok(Some(reader.read::<Key>()?.transactional_id)),
        _ => Ok(None),
    }
}

pub fn decode(transactional_id: Str, bytes: &[u8]) -> Result<Producer, BadEntry> {
    let bytes = Bytes::copy_from_slice(bytes);
    let mut reader = Reader::new(&bytes, VERSION, true, bytes.len());
    let value: Value = match reader.read()? {
        VERSION => reader.read()?,
        version => return Err(BadEntry::UnknownVersion(version)),
    };
    let phase = usize::try_from(value.status).ok();
    let phase = phase.and_then(|status| PHASES.get(status));
    let mut partitions = Vec::new();
    for listed in value.topics.iter().flatten() {
        let topic = listed.id;
        partitions.extend((listed.partitions.iter()).map(|&index| PartitionId { topic, index }));
    }
    partitions.sort_unstable();
    let is_given = |id: &ProducerId| *id != ProducerId::NONE;
    Ok(Producer {
        transactional_id,
        identity: Identity::new(value.producer_id, value.producer_epoch),
        next_id: Some(value.next_id).filter(is_given),
        previous: (Some(value.previous_id).filter(is_given))
            .map(|id| Identity::new(id, value.previous_epoch)),
        phase: *phase.ok_or(BadEntry::UnknownStatus(value.status))?,
        partitions,
        timeout_ms: value.timeout_ms,
        started_ms: value.started_ms,
        updated_ms: value.updated_ms,
        decided_ms: value.decided_ms,
    })
}
