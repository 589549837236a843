//! Single requests to one chosen node, which a client would route and retry.

use ringwake::internals::protocol::messages::metadata::{MetadataRequest, MetadataResponse};
use ringwake::internals::protocol::messages::produce::{
    PartitionProduceData, ProduceRequest, ProduceResponse, TopicProduceData,
};
use ringwake::internals::protocol::{BatchBuilder, Compression, Request};

use super::{TOPIC, value_of};
use crate::harness::{Broker, frames};

/// `None` if the node is down, or closes the connection.
pub fn ask<R: Request>(address: &str, version: i16, request: &R) -> Option<R::Response> {
    frames::ask(&mut frames::connect(address).ok()?, version, request).ok()
}

pub fn metadata(node: &Broker) -> MetadataResponse {
    let every_topic = MetadataRequest {
        topics: None,
        ..Default::default()
    };
    ask(&node.address(), 12, &every_topic).expect("an answer")
}

/// Offers one number to partition 0, with acks=1.
pub fn produce(address: &str, number: i64) -> Option<ProduceResponse> {
    produce_to(address, TOPIC, number)
}

pub fn produce_to(address: &str, topic: &'static str, number: i64) -> Option<ProduceResponse> {
    let mut batch = BatchBuilder::new();
    batch.append(0, None, Some(value_of(number).as_bytes()), []);
    let records = Some(batch.finish(Compression::None).to_bytes());
    let request = ProduceRequest {
        transactional_id: None,
        acks: 1,
        timeout_ms: 30_000,
        topic_data: vec![TopicProduceData {
            name: topic.into(),
            partition_data: vec![PartitionProduceData { index: 0, records }],
            ..Default::default()
        }],
    };
    ask(address, 11, &request)
}
