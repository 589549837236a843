//! Produce. The connection's shard checks the batches, and their owners append them.

use std::rc::Rc;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::hints::LeaderHints;
use super::transactional_writes::Clearances;
use crate::broker::access::pace_checks;
use crate::broker::metrics::AppendTimer;
use crate::broker::now_ms;
use crate::broker::replica::{Appended, Delivery, Receipt};
use crate::broker::routing::{ByShard, Share};
use crate::broker::session::Session;
use crate::broker::shard::Shard;
use crate::metadata::{Image, Topic, TopicSettings};
use crate::partition::Acks;
use crate::protocol::AclOperation::Write;
use crate::protocol::messages::produce::{
    PartitionProduceData, PartitionProduceResponse, ProduceRequest, ProduceResponse,
    TopicProduceResponse,
};
use crate::protocol::{
    ApiKey, Batch, BatchError, BatchRules, Compression, ErrorCode, MAX_FRAME_BYTES, Offset,
    PartitionId, Str, TimestampType, batch,
};
use crate::runtime::{self, ReplyReceiver, ReplySender, ShardId};
use crate::security::acl::Resource;
use crate::storage::Lease;

const FIRST_VERSION_WITH_ZSTD: i16 = 7;
const FIRST_VERSION_WITH_IDS: i16 = 13;

/// How much is checked between looks at the clock.
const CHECKED_BYTES_PER_PAUSE: usize = 64 << 10;

const STORAGE_TROUBLE: &str =
    "the broker's disk is full or this partition's files are damaged; its log says which";

type Outcomes = Vec<Result<Appended, ErrorCode>>;
type Refusal = (ErrorCode, Option<Str>);

/// A request whose batches are with their owners.
pub struct Producing {
    version: i16,
    /// Has every batch that was sent as refused until its owner answers, which one that is
    /// stopping may never do.
    response: ProduceResponse,
    sent: SmallVec<[(Vec<usize>, ReplyReceiver<Outcomes>); 1]>,
    /// Where the connection would best be: with the owner of all the batches, unless they are
    /// compressed. Checking those is most of the work, and is better spread over the shards.
    pub best_shard: Option<ShardId>,
}

/// Sends the batches to their owners. `frame_bytes` is the memory that any batch of the request
/// keeps alive. `None`, with nothing sent, if a transaction's coordinator cannot be reached.
pub async fn produce(
    shard: &Rc<Shard>,
    session: &Session,
    version: i16,
    request: ProduceRequest,
    frame_bytes: usize,
    received: Instant,
) -> Option<Producing> {
    let acks = match request.acks {
        -1 => Ok(Acks::All),
        0 | 1 => Ok(Acks::Leader),
        _ => Err(ErrorCode::INVALID_REQUIRED_ACKS),
    };
    let mut terms = Terms {
        acks: acks.unwrap_or(Acks::Leader),
        timeout: Duration::from_millis(request.timeout_ms.max(0) as u64),
        frame_bytes,
        received,
        now_ms: now_ms(),
    };
    let cluster = &shard.cluster;
    let check_id = |id| session.check(cluster, Write, Resource::TransactionalId(id));
    let transactional_id = request.transactional_id.as_deref();
    let admitted = transactional_id.map_or(Ok(()), check_id).and(acks);
    let image = cluster.image();
    let mut sorter = Sorter::new(shard, &image, transactional_id.is_some());
    let mut response = ProduceResponse::default();
    for data in request.topic_data {
        pace_checks(response.responses.len()).await;
        let id = (version >= FIRST_VERSION_WITH_IDS).then_some(data.topic_id);
        let topic = admitted
            .and_then(|_| session.find_topic(cluster, Write, &image, (&data.name, id)))
            .and_then(|topic| {
                let settings = cluster.topic_settings(topic);
                let target = Target {
                    topic,
                    rules: rules(&settings, version, terms.now_ms),
                    compression: settings.compression,
                };
                (!settings.is_internal)
                    .then_some(target)
                    .ok_or(ErrorCode::INVALID_TOPIC_EXCEPTION)
            });
        let mut partition_responses = Vec::with_capacity(data.partition_data.len());
        for partition in data.partition_data {
            partition_responses.push(sorter.take(&topic, partition).await);
            sorter.pause_if_due().await;
        }
        response.responses.push(TopicProduceResponse {
            name: data.name,
            topic_id: data.topic_id,
            partition_responses,
        });
    }

    let mut clearances = Clearances::default();
    if sorter.has_transactional {
        // A transaction must not commit without a record that was acknowledged to it.
        terms.acks = Acks::All;
        let id = request.transactional_id.expect("the sorter saw to it");
        let batches = &sorter.by_shard;
        clearances = Box::pin(Clearances::gather(shard, version, id, batches)).await?;
    }
    terms.frame_bytes += sorter.recompressed_bytes;
    let best_shard = sorter.by_shard.sole().filter(|_| !sorter.has_compressed);
    let send = |share: Share<_>| {
        let (reply, outcomes) = runtime::reply();
        let clearances = clearances.clone();
        shard.on(share.shard, move |owner| {
            append(owner, share.items, &clearances, terms, reply)
        });
        (share.places, outcomes)
    };
    Some(Producing {
        version,
        response,
        sent: sorter.by_shard.into_iter().map(send).collect(),
        best_shard,
    })
}

impl Producing {
    pub async fn response(mut self, shard: &Shard, session: &Session) -> ProduceResponse {
        for (places, outcomes) in self.sent {
            record(
                &mut self.response,
                places,
                outcomes.await.unwrap_or_default(),
            );
        }
        for partition in self
            .response
            .responses
            .iter()
            .flat_map(|it| &it.partition_responses)
        {
            shard
                .metrics
                .count_outcome(ApiKey::Produce, partition.error_code);
        }
        hint_at_leaders(shard, session, self.version, &mut self.response);
        self.response
    }
}

/// What a request asks for all of its batches.
#[derive(Clone, Copy)]
struct Terms {
    acks: Acks,
    timeout: Duration,
    frame_bytes: usize,
    received: Instant,
    now_ms: i64,
}

/// A topic, and what it asks of its batches.
struct Target<'a> {
    topic: &'a Topic,
    rules: BatchRules,
    compression: Option<(Compression, Option<i32>)>,
}

/// Checks a request's batches, and sorts the sound ones by owner.
struct Sorter<'a> {
    shard: &'a Shard,
    image: &'a Image,
    has_transactional_id: bool,
    by_shard: ByShard<(PartitionId, Batch)>,
    next_place: usize,
    bytes_since_pause: usize,
    has_compressed: bool,
    has_transactional: bool,
    recompressed_bytes: usize,
}

impl<'a> Sorter<'a> {
    fn new(shard: &'a Shard, image: &'a Image, has_transactional_id: bool) -> Self {
        Self {
            shard,
            image,
            has_transactional_id,
            by_shard: ByShard::default(),
            next_place: 0,
            bytes_since_pause: 0,
            has_compressed: false,
            has_transactional: false,
            recompressed_bytes: 0,
        }
    }

    async fn take(
        &mut self,
        target: &Result<Target<'_>, ErrorCode>,
        partition: PartitionProduceData,
    ) -> PartitionProduceResponse {
        let index = partition.index;
        let refusal = match target {
            Ok(target) => self.sort(target, partition).await.err(),
            Err(code) => Some((*code, None)),
        };
        self.next_place += 1;
        let (error_code, error_message) =
            refusal.unwrap_or((ErrorCode::NOT_LEADER_OR_FOLLOWER, None));
        PartitionProduceResponse {
            index,
            error_code,
            error_message,
            base_offset: Offset::NONE,
            ..PartitionProduceResponse::default()
        }
    }

    async fn sort(
        &mut self,
        target: &Target<'_>,
        partition: PartitionProduceData,
    ) -> Result<(), Refusal> {
        let route = self.shard.route(self.image, target.topic, partition.index);
        let route = route.map_err(|code| (code, None))?;
        // A compressed batch may take far longer to check than its size suggests, and so may one
        // that is then refused.
        let before = std::mem::replace(&mut self.bytes_since_pause, CHECKED_BYTES_PER_PAUSE);
        let records = partition.records.unwrap_or_default();
        let mut batch = batch::validate(records, &target.rules).map_err(refusal)?;
        // The id is what the ACLs were asked about.
        if batch.header.is_transactional() && !self.has_transactional_id {
            return Err((ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED, None));
        }
        self.has_transactional |= batch.header.is_transactional();
        if let Some((codec, level)) = target.compression
            && codec != batch.header.compression()
        {
            // A large batch at a high level takes seconds, which no shard can spare.
            let room = MAX_FRAME_BYTES - self.recompressed_bytes;
            let max_bytes = target.rules.max_bytes.min(room);
            let recompress = move || batch.recompressed(codec, level, max_bytes);
            batch = Box::pin(runtime::compute(recompress))
                .await
                .map_err(refusal)?;
            self.recompressed_bytes += batch.size();
        }
        match batch.header.compression() {
            Compression::None => self.bytes_since_pause = before + batch.size(),
            _ => self.has_compressed = true,
        }
        self.by_shard
            .push(route.shard, self.next_place, (route.id, batch));
        Ok(())
    }

    async fn pause_if_due(&mut self) {
        if self.bytes_since_pause >= CHECKED_BYTES_PER_PAUSE {
            self.bytes_since_pause = 0;
            runtime::yield_if_needed().await;
        }
    }
}

fn hint_at_leaders(shard: &Shard, session: &Session, version: i16, response: &mut ProduceResponse) {
    let mut hints = LeaderHints::new(shard, &session.listener);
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

fn rules(settings: &TopicSettings, version: i16, now_ms: i64) -> BatchRules {
    BatchRules {
        max_bytes: settings.max_message_bytes,
        require_keys: settings.compact,
        allow_zstd: version >= FIRST_VERSION_WITH_ZSTD,
        timestamps: match settings.timestamp_type {
            TimestampType::CreateTime => {
                now_ms.saturating_sub(settings.timestamp_before_max_ms)
                    ..=now_ms.saturating_add(settings.timestamp_after_max_ms)
            }
            TimestampType::LogAppendTime => i64::MIN..=i64::MAX,
        },
    }
}

fn refusal(error: BatchError) -> Refusal {
    (error.code(), Some(error.to_string().into()))
}

/// Runs on the shard that owns the batches' partitions.
fn append(
    shard: &Rc<Shard>,
    mut batches: Vec<(PartitionId, Batch)>,
    clearances: &Clearances,
    terms: Terms,
    reply: ReplySender<Outcomes>,
) {
    let held_bytes = Batch::release_buffer(&mut batches, |(_, batch)| batch, terms.frame_bytes);
    let bytes = batches.iter().map(|(_, batch)| batch.size()).sum();
    shard.read_pace.borrow_mut().handle_write(bytes);
    let now = Instant::now();
    let timer = AppendTimer::start(&shard.metrics, terms.acks, terms.received, now);
    let delivery = Delivery {
        acks: terms.acks,
        deadline: now + terms.timeout,
        receipt: Receipt::new(batches.len(), reply, Some(timer)),
        lease: shard
            .stores
            .lease(held_bytes + batches.len() * Lease::BYTES_PER_BATCH),
        now,
        now_ms: terms.now_ms,
    };
    for (place, (id, batch)) in batches.into_iter().enumerate() {
        let appended = shard.replicas.with(id, |replica| {
            let clearance = clearances.of(id)?;
            replica.append(shard, batch, clearance, place, &delivery)
        });
        if let Err(code) = appended {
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
                    partition.error_message = Some(STORAGE_TROUBLE.into());
                }
            }
        }
    }
}
