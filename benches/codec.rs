//! The broker's side of Produce and Fetch, by the number of partitions in a request.

use bytes::Bytes;
use divan::Bencher;
use divan::counter::ItemsCount;
use ringwake::internals::protocol::messages::{fetch::*, produce::*};
use ringwake::internals::protocol::{
    Batch, BatchBuilder, Compression, Request, decode_request, decode_request_header,
    encode_request, encode_response,
};

const PARTITIONS: [i32; 3] = [1, 16, 1024];

fn main() {
    divan::main();
}

fn batch(value_bytes: usize) -> Batch {
    let mut builder = BatchBuilder::new();
    builder.append(0, None, Some(&vec![0; value_bytes]), []);
    builder.finish(Compression::None)
}

fn bench_decode<R: Request>(bencher: Bencher, partitions: i32, request: &R) {
    let version = *R::KEY.versions().end();
    let frame: Bytes = encode_request(0, version, "bench", request)
        .to_bytes()
        .slice(4..);
    bencher
        .counter(ItemsCount::new(partitions as u32))
        .with_inputs(|| frame.clone())
        .bench_local_values(|frame| {
            let (header, body) = decode_request_header(frame).unwrap();
            decode_request::<R>(&header, body).unwrap()
        });
}

fn bench_encode<R: Request>(bencher: Bencher, partitions: i32, response: &R::Response) {
    let version = *R::KEY.versions().end();
    bencher
        .counter(ItemsCount::new(partitions as u32))
        .bench_local(|| encode_response::<R>(0, version, divan::black_box(response)));
}

#[divan::bench(args = PARTITIONS)]
fn decode_produce_request(bencher: Bencher, partitions: i32) {
    let partition_data = (0..partitions)
        .map(|index| PartitionProduceData {
            index,
            records: Some(batch(1024).to_bytes()),
        })
        .collect();
    let topic_data = vec![TopicProduceData {
        partition_data,
        ..Default::default()
    }];
    bench_decode(
        bencher,
        partitions,
        &ProduceRequest {
            topic_data,
            ..Default::default()
        },
    );
}

#[divan::bench(args = PARTITIONS)]
fn encode_produce_response(bencher: Bencher, partitions: i32) {
    let partition_responses = vec![PartitionProduceResponse::default(); partitions as usize];
    let responses = vec![TopicProduceResponse {
        partition_responses,
        ..Default::default()
    }];
    let response = ProduceResponse {
        responses,
        ..Default::default()
    };
    bench_encode::<ProduceRequest>(bencher, partitions, &response);
}

#[divan::bench(args = PARTITIONS)]
fn decode_fetch_request(bencher: Bencher, count: i32) {
    let partitions = vec![FetchPartition::default(); count as usize];
    let topics = vec![FetchTopic {
        partitions,
        ..Default::default()
    }];
    bench_decode(
        bencher,
        count,
        &FetchRequest {
            topics,
            ..Default::default()
        },
    );
}

/// The smaller batches are copied into the reply and the larger ones shared.
#[divan::bench(args = PARTITIONS, consts = [256, 16_384])]
fn encode_fetch_response<const VALUE_BYTES: usize>(bencher: Bencher, count: i32) {
    let records = Records::Batches(vec![batch(VALUE_BYTES); 4]);
    let partitions = vec![
        PartitionData {
            records,
            ..Default::default()
        };
        count as usize
    ];
    let responses = vec![FetchableTopicResponse {
        partitions,
        ..Default::default()
    }];
    bench_encode::<FetchRequest>(
        bencher,
        count,
        &FetchResponse {
            responses,
            ..Default::default()
        },
    );
}
