//! Produce. The connection's shard checks the batches, and their owners append them.

use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::hints::LeaderHints;
use crate::broker::now_ms;
use crate::broker::replica::{Appended, Delivery, Receipt};
use crate::broker::routing::{ByShard, Share, find_topic};
use crate::broker::shard::Shard;
use crate::metadata::TopicSettings;
use crate::partition::Acks;
use crate::protocol::messages::produce::{
    PartitionProduceResponse, ProduceRequest, ProduceResponse, TopicProduceResponse,
};
use crate::protocol::{
    Batch, BatchRules, Compression, ErrorCode, Offset, PartitionId, Str, TimestampType, batch,
};
use crate::runtime::{self, ReplySender};
use crate::storage::Lease;

const FIRST_VERSION_WITH_ZSTD: i16 = 7;
const FIRST_VERSION_WITH_IDS: i16 = 13;

/// How much is checked between looks at the clock.
const CHECKED_BYTES_PER_YIELD: usize = 64 << 10;

type Outcomes = Vec<Result<Appended, ErrorCode>>;
type Refusal = (ErrorCode, Option<Str>);

/// Sends the batches to their owners, and returns the response to come. `frame_bytes` is the
/// memory that any batch of the request keeps alive.
pub async fn produce(
    shard: &Rc<Shard>,
    version: i16,
    request: ProduceRequest,
    frame_bytes: usize,
) -> impl Future<Output = ProduceResponse> + use<> {
    let acks = match request.acks {
        -1 => Ok(Acks::All),
        0 | 1 => Ok(Acks::Leader),
        _ => Err(ErrorCode::INVALID_REQUIRED_ACKS),
    };
    let timeout = Duration::from_millis(request.timeout_ms.max(0) as u64);
    let image = shard.cluster.image();
    let mut by_shard = ByShard::default();
    let mut response = ProduceResponse::default();
    let (mut place, mut checked_bytes) = (0, 0);
    for data in request.topic_data {
        let id = (version >= FIRST_VERSION_WITH_IDS).then_some(data.topic_id);
        let topic = acks.and(find_topic(&image, &data.name, id));
        let topic =
            topic.map(|topic| (topic, rules(&shard.cluster.topic_settings(topic), version)));
        let mut partition_responses = Vec::with_capacity(data.partition_data.len());
        for partition in data.partition_data {
            let checked =
                topic
                    .as_ref()
                    .map_err(|&code| (code, None))
                    .and_then(|(topic, rules)| {
                        let route = shard
                            .route(&image, topic, partition.index)
                            .map_err(|code| (code, None))?;
                        let records = partition.records.unwrap_or_default();
                        checked_bytes += if is_compressed(&records) {
                            CHECKED_BYTES_PER_YIELD
                        } else {
                            records.len()
                        };
                        by_shard.push(route.shard, place, (route.id, check(records, rules)?));
                        Ok(())
                    });
            // Until its owner answers, which one that is stopping may never do.
            let (error_code, error_message) = checked
                .err()
                .unwrap_or((ErrorCode::NOT_LEADER_OR_FOLLOWER, None));
            partition_responses.push(PartitionProduceResponse {
                index: partition.index,
                error_code,
                error_message,
                base_offset: Offset::NONE,
                ..PartitionProduceResponse::default()
            });
            place += 1;
            if checked_bytes >= CHECKED_BYTES_PER_YIELD {
                checked_bytes = 0;
                runtime::yield_if_needed().await;
            }
        }
        response.responses.push(TopicProduceResponse {
            name: data.name,
            topic_id: data.topic_id,
            partition_responses,
        });
    }

    let acks = acks.unwrap_or(Acks::Leader);
    let send = |Share {
                    shard: owner,
                    places,
                    items,
                }| {
        let (reply, outcomes) = runtime::reply();
        shard.on(owner, move |owner| {
            append(owner, items, frame_bytes, acks, timeout, reply)
        });
        (places, outcomes)
    };
    let sent: Vec<_> = by_shard.into_iter().map(send).collect();
    let shard = shard.clone();
    async move {
        for (places, outcomes) in sent {
            record(&mut response, places, outcomes.await.unwrap_or_default());
        }
        hint_at_leaders(&shard, version, &mut response);
        response
    }
}

fn hint_at_leaders(shard: &Shard, version: i16, response: &mut ProduceResponse) {
    let mut hints = LeaderHints::new(shard);
    for topic in &mut response.responses {
        let id = (version >= FIRST_VERSION_WITH_IDS).then_some(topic.topic_id);
        for partition in &mut topic.partition_responses {
            if let Some(leader) =
                hints.for_error(partition.error_code, (&topic.name, id), partition.index)
            {
                partition.current_leader = leader;
            }
        }
    }
    response.node_endpoints = hints.into_endpoints();
}

fn rules(settings: &TopicSettings, version: i16) -> BatchRules {
    let now = now_ms();
    BatchRules {
        max_bytes: settings.max_message_bytes,
        require_keys: settings.compact,
        allow_zstd: version >= FIRST_VERSION_WITH_ZSTD,
        timestamps: match settings.timestamp_type {
            TimestampType::CreateTime => {
                now.saturating_sub(settings.timestamp_before_max_ms)
                    ..=now.saturating_add(settings.timestamp_after_max_ms)
            }
            TimestampType::LogAppendTime => i64::MIN..=i64::MAX,
        },
    }
}

/// A compressed batch may take far longer to check than its size suggests.
fn is_compressed(records: &[u8]) -> bool {
    batch::BatchHeader::parse(records).is_ok_and(|header| header.compression() != Compression::None)
}

fn check(records: Bytes, rules: &BatchRules) -> Result<Batch, Refusal> {
    let batch = batch::validate(records, rules)
        .map_err(|error| (error.code(), Some(error.to_string().into())))?;
    if batch.header.is_transactional() {
        return Err((
            ErrorCode::INVALID_TXN_STATE,
            Some("this broker has no transactions".into()),
        ));
    }
    Ok(batch)
}

/// Runs on the shard that owns the batches' partitions.
fn append(
    shard: &Rc<Shard>,
    mut batches: Vec<(PartitionId, Batch)>,
    frame_bytes: usize,
    acks: Acks,
    timeout: Duration,
    reply: ReplySender<Outcomes>,
) {
    let held_bytes = Batch::release_buffer(&mut batches, |(_, batch)| batch, frame_bytes);
    let now = Instant::now();
    let delivery = Delivery {
        acks,
        deadline: now + timeout,
        receipt: Receipt::new(batches.len(), reply),
        lease: shard
            .store
            .lease(held_bytes + batches.len() * Lease::BYTES_PER_BATCH),
        now,
        now_ms: now_ms(),
    };
    for (place, (id, batch)) in batches.into_iter().enumerate() {
        if let Err(code) = shard
            .replicas
            .with(id, |replica| replica.append(shard, batch, place, &delivery))
        {
            delivery.receipt.record(place, Err(code));
        }
    }
}

/// Fills in one owner's outcomes. `places` count the partitions of all topics, and increase.
fn record(response: &mut ProduceResponse, places: Vec<usize>, outcomes: Outcomes) {
    let mut partitions = response
        .responses
        .iter_mut()
        .flat_map(|topic| &mut topic.partition_responses);
    let mut next_place = 0;
    for (place, outcome) in places.into_iter().zip(outcomes) {
        let partition = partitions
            .nth(place - next_place)
            .expect("it came from the request");
        next_place = place + 1;
        match outcome {
            Ok(appended) => {
                partition.error_code = ErrorCode::NONE;
                partition.base_offset = appended.base_offset;
                partition.log_append_time_ms =
                    appended.log_append_time_ms.unwrap_or(batch::NO_TIMESTAMP);
                partition.log_start_offset = appended.log_start;
            }
            Err(code) => {
                partition.error_code = code;
                if code == ErrorCode::KAFKA_STORAGE_ERROR {
                    partition.error_message = Some("the broker's disk is full or this partition's files are damaged; its log says which".into());
                }
            }
        }
    }
}
