//! Two scripted brokers that hold one partition. A test sets who leads, what the log holds, who is
//! frozen and what versions they speak.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use ringwake::client::Client;
use ringwake::internals::protocol::messages::{
    api_versions::*,
    fetch::*,
    init_producer_id::*,
    list_offsets::*,
    metadata::*,
    offset_for_leader_epoch::{self as epochs, *},
    produce::*,
};
use ringwake::internals::protocol::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::{TOPIC, soon};

const TOPIC_ID: TopicId = TopicId([7; 16]);

#[derive(Clone)]
pub struct Mock(Arc<Mutex<Script>>);

#[derive(Default)]
pub struct Script {
    pub ports: Vec<u16>,
    leader: NodeId,
    epoch: LeaderEpoch,
    pub log: Vec<Batch>,
    pub frozen: Option<NodeId>,
    /// Metadata names node 0 in epoch 0, whoever leads.
    pub stale_metadata: bool,
    /// Refusals do not name the leader.
    pub without_hints: bool,
    pub newest_versions: HashMap<i16, i16>,
    /// The next Produce requests get these errors, and write nothing.
    pub refusals: VecDeque<ErrorCode>,
    pub fetches: usize,
    pub produce_throttle_ms: i32,
    /// The broker closes the connection instead of answering.
    hang_up: bool,
}

impl Mock {
    pub async fn start() -> Self {
        let mock = Self(Arc::default());
        for node in [NodeId(0), NodeId(1)] {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            mock.script()
                .ports
                .push(listener.local_addr().unwrap().port());
            let mock = mock.clone();
            tokio::spawn(async move {
                while let Ok((stream, _)) = listener.accept().await {
                    tokio::spawn(mock.clone().serve(node, stream));
                }
            });
        }
        mock
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.0.lock().unwrap()
    }

    /// Its time-outs are so long that no test can pass by waiting for one.
    pub async fn client(&self) -> Client {
        let (address, hour) = (
            format!("127.0.0.1:{}", self.script().ports[0]),
            Duration::from_secs(3600),
        );
        let builder = Client::builder(address)
            .metadata_max_age(hour)
            .operation_timeout(hour);
        soon(
            builder
                .request_timeout(hour)
                .connect_timeout(hour)
                .connect(),
        )
        .await
        .unwrap()
    }

    async fn serve(self, node: NodeId, mut stream: TcpStream) -> std::io::Result<()> {
        stream.set_nodelay(true)?;
        loop {
            let mut frame = vec![0; stream.read_u32().await? as usize];
            stream.read_exact(&mut frame).await?;
            if self.script().frozen == Some(node) {
                std::future::pending::<()>().await;
            }
            let (header, body) = decode_request_header(frame.into()).unwrap();
            if header.key == ApiKey::Fetch {
                // Stands in for the long poll.
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            let reply = self.script().answer(node, &header, body);
            if std::mem::take(&mut self.script().hang_up) {
                return Ok(());
            }
            stream.write_all(&reply.unwrap_or_default()).await?;
        }
    }
}

fn reply<R: Request>(
    header: &RequestHeader,
    body: Bytes,
    handle: impl FnOnce(R) -> R::Response,
) -> Option<Bytes> {
    let response = handle(decode_request(header, body).unwrap());
    Some(encode_response::<R>(header.correlation_id, header.version, &response).to_bytes())
}

impl Script {
    pub fn elect(&mut self, node: i32) {
        (self.leader, self.epoch) = (NodeId(node), LeaderEpoch(self.epoch.0 + 1));
    }

    /// Writes a batch for each number.
    pub fn write(&mut self, numbers: std::ops::Range<i64>) {
        for number in numbers {
            let mut builder = BatchBuilder::new();
            builder.append(0, None, Some(number.to_string().as_bytes()), []);
            self.append(builder.finish(Compression::None));
        }
    }

    fn append(&mut self, mut batch: Batch) -> Offset {
        let base_offset = self.end();
        batch.stamp(base_offset, self.epoch);
        self.log.push(batch);
        base_offset
    }

    fn end(&self) -> Offset {
        self.log
            .last()
            .map_or(Offset::ZERO, |batch| batch.header.end_offset())
    }

    fn newest(&self, key: ApiKey) -> i16 {
        let newest = self.newest_versions.get(&key.code());
        newest.copied().unwrap_or(*key.versions().end())
    }

    fn check(&self, node: NodeId, epoch: LeaderEpoch) -> ErrorCode {
        if node != self.leader {
            ErrorCode::NOT_LEADER_OR_FOLLOWER
        } else if epoch != LeaderEpoch::NONE && epoch < self.epoch {
            ErrorCode::FENCED_LEADER_EPOCH
        } else {
            ErrorCode::NONE
        }
    }

    fn hint(&self) -> LeaderIdAndEpoch {
        if self.without_hints {
            return LeaderIdAndEpoch::default();
        }
        LeaderIdAndEpoch {
            leader_id: self.leader,
            leader_epoch: self.epoch,
        }
    }

    fn answer(&mut self, node: NodeId, header: &RequestHeader, body: Bytes) -> Option<Bytes> {
        if header.version > self.newest(header.key) {
            assert_eq!(
                header.key,
                ApiKey::ApiVersions,
                "a version that was not offered"
            );
            let refusal = ApiVersionsResponse {
                error_code: ErrorCode::UNSUPPORTED_VERSION,
                ..Default::default()
            };
            return Some(
                encode_response::<ApiVersionsRequest>(header.correlation_id, 0, &refusal)
                    .to_bytes(),
            );
        }
        match header.key {
            ApiKey::ApiVersions => reply(header, body, |_: ApiVersionsRequest| self.versions()),
            ApiKey::Metadata => reply(header, body, |_: MetadataRequest| self.metadata()),
            ApiKey::Produce => {
                let request: ProduceRequest = decode_request(header, body.clone()).unwrap();
                self.hang_up = request.acks == 0 && node != self.leader;
                reply(header, body, |request| self.produce(node, request))
                    .filter(|_| request.acks != 0)
            }
            ApiKey::Fetch => reply(header, body, |request| self.fetch(node, request)),
            ApiKey::ListOffsets => reply(header, body, |request| self.list_offsets(node, request)),
            ApiKey::OffsetForLeaderEpoch => {
                reply(header, body, |request| self.epoch_end(node, request))
            }
            ApiKey::InitProducerId => reply(header, body, |_: InitProducerIdRequest| {
                InitProducerIdResponse {
                    producer_id: ProducerId(1),
                    ..Default::default()
                }
            }),
            other => panic!("{other:?} is not in the script"),
        }
    }

    fn versions(&self) -> ApiVersionsResponse {
        let api_keys = ApiKey::ALL.iter().map(|key| ApiVersion {
            api_key: key.code(),
            min_version: 0,
            max_version: self.newest(*key),
        });
        ApiVersionsResponse {
            api_keys: api_keys.collect(),
            ..Default::default()
        }
    }

    fn metadata(&self) -> MetadataResponse {
        let brokers = (0..)
            .zip(&self.ports)
            .map(|(node, port)| MetadataResponseBroker {
                node_id: NodeId(node),
                host: "127.0.0.1".into(),
                port: i32::from(*port),
                rack: None,
            });
        let (leader_id, leader_epoch) = if self.stale_metadata {
            Default::default()
        } else {
            (self.leader, self.epoch)
        };
        MetadataResponse {
            brokers: brokers.collect(),
            topics: vec![MetadataResponseTopic {
                name: Some(TOPIC.into()),
                topic_id: TOPIC_ID,
                partitions: vec![MetadataResponsePartition {
                    leader_id,
                    leader_epoch,
                    ..Default::default()
                }],
                ..Default::default()
            }],
            ..Default::default()
        }
    }

    fn produce(&mut self, node: NodeId, mut request: ProduceRequest) -> ProduceResponse {
        let mut topic = request.topic_data.remove(0);
        assert!(*topic.name == *TOPIC || topic.topic_id == TOPIC_ID);
        let mut records = topic.partition_data.remove(0).records.unwrap();
        let batch = Batch::split_from(&mut records).unwrap().unwrap();
        batch.verify_crc().unwrap();
        let mut answer = PartitionProduceResponse {
            current_leader: self.hint(),
            ..Default::default()
        };
        answer.error_code = self
            .refusals
            .pop_front()
            .unwrap_or(self.check(node, LeaderEpoch::NONE));
        if !answer.error_code.is_error() {
            let epoch = batch.header.producer_epoch();
            let last = self
                .log
                .last()
                .filter(|last| last.header.producer_epoch() == epoch);
            let expected = || last.map_or(0, |last| last.header.last_sequence() + 1);
            if epoch < 0 || batch.header.base_sequence() == expected() {
                answer.base_offset = self.append(batch);
            } else {
                answer.error_code = ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER;
            }
        }
        ProduceResponse {
            responses: vec![TopicProduceResponse {
                name: topic.name,
                topic_id: topic.topic_id,
                partition_responses: vec![answer],
            }],
            throttle_time_ms: self.produce_throttle_ms,
            ..Default::default()
        }
    }

    fn fetch(&mut self, node: NodeId, mut request: FetchRequest) -> FetchResponse {
        self.fetches += 1;
        let FetchTopic {
            topic,
            topic_id,
            partitions,
        } = request.topics.remove(0);
        assert!(*topic == *TOPIC || topic_id == TOPIC_ID);
        let asked = &partitions[0];
        let mut answer = PartitionData {
            error_code: self.check(node, asked.current_leader_epoch),
            high_watermark: self.end(),
            current_leader: self.hint(),
            ..Default::default()
        };
        if !answer.error_code.is_error() {
            let unread = self
                .log
                .iter()
                .filter(|batch| batch.header.end_offset() > asked.fetch_offset);
            answer.records = Records::Batches(unread.take(4).cloned().collect());
        }
        FetchResponse {
            responses: vec![FetchableTopicResponse {
                topic,
                topic_id,
                partitions: vec![answer],
            }],
            ..Default::default()
        }
    }

    fn list_offsets(&self, node: NodeId, request: ListOffsetsRequest) -> ListOffsetsResponse {
        let asked = &request.topics[0].partitions[0];
        let answer = ListOffsetsPartitionResponse {
            error_code: self.check(node, asked.current_leader_epoch),
            offset: if asked.timestamp == EARLIEST_TIMESTAMP {
                Offset::ZERO
            } else {
                self.end()
            },
            ..Default::default()
        };
        ListOffsetsResponse {
            topics: vec![ListOffsetsTopicResponse {
                name: TOPIC.into(),
                partitions: vec![answer],
            }],
            ..Default::default()
        }
    }

    fn epoch_end(
        &self,
        node: NodeId,
        request: OffsetForLeaderEpochRequest,
    ) -> OffsetForLeaderEpochResponse {
        let asked = &request.topics[0].partitions[0];
        let later = self
            .log
            .iter()
            .find(|batch| batch.header.leader_epoch() > asked.leader_epoch);
        let answer = epochs::EpochEndOffset {
            error_code: self.check(node, asked.current_leader_epoch),
            partition: 0,
            leader_epoch: asked.leader_epoch,
            end_offset: later.map_or(self.end(), |batch| batch.header.base_offset()),
        };
        OffsetForLeaderEpochResponse {
            topics: vec![OffsetForLeaderTopicResult {
                topic: TOPIC.into(),
                partitions: vec![answer],
            }],
            ..Default::default()
        }
    }
}
