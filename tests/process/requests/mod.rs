//! Single requests on a bare socket, for what a client's interface hides.

mod access;
mod acl_admin;
mod fetching;
mod isolation;
mod login;
mod moving;
mod offsets;
mod pressure;
mod quotas;
mod sessions;
mod users;

use std::io::{Read, Write};
use std::net::TcpStream;

use bytes::Bytes;
use ringwake::internals::protocol::messages::create_topics::{CreatableTopic, CreateTopicsRequest};
use ringwake::internals::protocol::messages::delete_records::{
    DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic,
};
use ringwake::internals::protocol::messages::delete_topics::DeleteTopicsRequest;
use ringwake::internals::protocol::messages::fetch::{
    FetchPartition, FetchRequest, FetchTopic, PartitionData,
};
use ringwake::internals::protocol::messages::produce::{
    PartitionProduceData, ProduceRequest, TopicProduceData,
};
use ringwake::internals::protocol::{
    Batch, BatchBuilder, Compression, ErrorCode, Offset, Request, encode_request,
};

use crate::harness::{Broker, PATIENCE, frames};

const TOPIC: &str = "topic";
/// The last version of Produce and of Fetch that names topics.
const BY_NAME: i16 = 12;

struct Socket(TcpStream);

impl Socket {
    fn to(broker: &Broker) -> Self {
        Self(frames::connect(&broker.address()).unwrap())
    }

    /// Connects, and creates the topic.
    fn with_topic(broker: &Broker, partitions: i32) -> Self {
        let mut socket = Self::to(broker);
        let topic = CreatableTopic {
            name: TOPIC.into(),
            num_partitions: partitions,
            replication_factor: 1,
            ..Default::default()
        };
        let request = CreateTopicsRequest {
            topics: vec![topic],
            timeout_ms: 60_000,
            ..Default::default()
        };
        assert_eq!(
            socket.ask(7, &request).topics[0].error_code,
            ErrorCode::NONE
        );
        socket
    }

    /// Of partition 0.
    fn delete_records(&mut self, before: i64) {
        let topic = DeleteRecordsTopic {
            name: TOPIC.into(),
            partitions: vec![DeleteRecordsPartition {
                partition_index: 0,
                offset: Offset(before),
            }],
        };
        let trim = DeleteRecordsRequest {
            topics: vec![topic],
            timeout_ms: 60_000,
        };
        self.ask(2, &trim);
    }

    fn delete_topic(&mut self) {
        let delete = DeleteTopicsRequest {
            topic_names: vec![TOPIC.into()],
            timeout_ms: 60_000,
            ..Default::default()
        };
        self.ask(5, &delete);
    }

    fn send<R: Request>(&mut self, version: i16, request: &R) {
        frames::send(&mut self.0, version, request).unwrap();
    }

    fn receive<R: Request>(&mut self, version: i16) -> R::Response {
        frames::receive::<R>(&mut self.0, version).unwrap()
    }

    fn ask<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        self.send(version, request);
        self.receive::<R>(version)
    }

    fn produce(&mut self, partition: i32, batch: Bytes) -> ErrorCode {
        let response = self.ask(BY_NAME, &produce_request(partition, batch));
        response.responses[0].partition_responses[0].error_code
    }

    fn fetch(&mut self, request: &FetchRequest) -> Vec<PartitionData> {
        self.ask(BY_NAME, request).responses.remove(0).partitions
    }
}

/// One record of `value_bytes` for each timestamp.
fn batch(timestamps: &[i64], value_bytes: usize) -> Bytes {
    let mut builder = BatchBuilder::new();
    for &timestamp in timestamps {
        builder.append(timestamp, None, Some(&vec![7; value_bytes]), []);
    }
    builder.finish(Compression::None).to_bytes()
}

fn produce_request(index: i32, batch: Bytes) -> ProduceRequest {
    let topic = TopicProduceData {
        name: TOPIC.into(),
        partition_data: vec![PartitionProduceData {
            index,
            records: Some(batch),
        }],
        ..Default::default()
    };
    ProduceRequest {
        acks: -1,
        timeout_ms: 60_000,
        topic_data: vec![topic],
        ..Default::default()
    }
}

/// Asks for these partitions from offset 0, without waiting.
fn fetch_request(partitions: &[i32]) -> FetchRequest {
    let wanted = |&partition| FetchPartition {
        partition,
        fetch_offset: Offset(0),
        partition_max_bytes: i32::MAX,
        ..Default::default()
    };
    let topic = FetchTopic {
        topic: TOPIC.into(),
        partitions: partitions.iter().map(wanted).collect(),
        ..Default::default()
    };
    FetchRequest {
        topics: vec![topic],
        ..Default::default()
    }
}

fn batch_count(data: &PartitionData) -> usize {
    let mut bytes = data.records.clone().into_bytes();
    std::iter::from_fn(|| Batch::split_from(&mut bytes).unwrap()).count()
}
