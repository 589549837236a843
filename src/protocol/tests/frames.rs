//! Headers, limits, and what is shared instead of copied.

use messages::api_versions::{ApiVersionsRequest, ApiVersionsResponse};
use messages::fetch::{FetchRequest, FetchResponse, FetchableTopicResponse, PartitionData};
use messages::find_coordinator::FindCoordinatorRequest;
use messages::metadata::MetadataRequest;
use messages::produce::{PartitionProduceData, ProduceRequest, TopicProduceData};

use super::*;

/// With correlation id 7 and no client id.
fn request(key: i16, version: i16, body: &[u8]) -> Bytes {
    [
        &key.to_be_bytes()[..],
        &version.to_be_bytes(),
        b"\0\0\0\x07\xff\xff",
        body,
    ]
    .concat()
    .into()
}

fn fetch_response(records: Records) -> Frame {
    let partitions = vec![PartitionData {
        records,
        ..Default::default()
    }];
    let responses = vec![FetchableTopicResponse {
        partitions,
        ..Default::default()
    }];
    encode_response::<FetchRequest>(
        0,
        4,
        &FetchResponse {
            responses,
            ..Default::default()
        },
    )
}

#[test]
fn unknown_keys_and_versions_are_refused_even_if_advertised() {
    let refusal = |key, version| decode_request_header(request(key, version, b"")).unwrap_err();
    assert_eq!(refusal(9999, 0), DecodeError::UnknownApiKey(9999));
    assert_eq!(refusal(-1, 0), DecodeError::UnknownApiKey(-1));
    for version in [-1, 0, 2, 14] {
        assert_eq!(
            refusal(0, version),
            DecodeError::UnsupportedVersion {
                key: ApiKey::Produce,
                version
            }
        );
    }
    assert_eq!(ApiKey::Produce.advertised_versions(), 0..=13);
}

#[test]
fn an_api_versions_request_that_is_too_new_is_answered_in_version_0() {
    let frame = request(18, 999, b"\xff\xff\xff a layout yet to be invented");
    let (header, body) = decode_request_header(frame).unwrap();
    assert_eq!((header.version, header.correlation_id), (999, 7));
    assert_eq!(
        decode_request(&header, body),
        Ok(ApiVersionsRequest::default())
    );

    let refusal = ApiVersionsResponse {
        error_code: ErrorCode::UNSUPPORTED_VERSION,
        ..Default::default()
    };
    let reply = received(&encode_response::<ApiVersionsRequest>(7, 999, &refusal));
    assert_eq!(reply, &b"\0\0\0\x07\0\x23\0\0\0\0"[..]);
    assert_eq!(
        decode_response::<ApiVersionsRequest>(4, reply),
        Ok((7, refusal))
    );
}

#[test]
fn lengths_that_the_frame_cannot_back_are_refused() {
    let refusal =
        |version, body| read_request::<MetadataRequest>(request(3, version, body)).unwrap_err();
    assert_eq!(refusal(4, b"\x7f\xff\xff\xff"), DecodeError::Truncated);
    assert_eq!(
        refusal(9, b"\0\xff\xff\xff\xff\x07"),
        DecodeError::Truncated
    );
    assert_eq!(refusal(9, b"\xff\xff\xff\xff\x07"), DecodeError::Truncated);
    assert_eq!(
        refusal(9, b"\0\xff\xff\xff\xff\xff\xff"),
        DecodeError::VarintTooLong
    );
    assert_eq!(
        refusal(9, b"\0\xff\xff\xff\xff\x1f"),
        DecodeError::VarintTooLong
    );
    assert_eq!(
        refusal(9, b"\0\x02\x81\x80\x02"),
        DecodeError::StringTooLong
    );
    assert_eq!(refusal(4, b"\0\0\0\x01\0\x01\xff\0"), DecodeError::NotUtf8);
    assert_eq!(
        refusal(4, b"\0\0\0\x01\xff\xff\0"),
        DecodeError::UnexpectedNull
    );
    assert_eq!(refusal(0, b"\xff\xff\xff\xff"), DecodeError::UnexpectedNull);
}

#[test]
fn a_request_may_hold_only_so_many_elements() {
    let with_keys = |count| {
        let coordinator_keys = vec![Str::default(); count];
        let request = FindCoordinatorRequest {
            coordinator_keys,
            ..Default::default()
        };
        read_request::<FindCoordinatorRequest>(received(&encode_request(0, 4, "", &request)))
            .map(|request| request.coordinator_keys.len())
    };
    assert_eq!(with_keys(MAX_REQUEST_ELEMENTS), Ok(MAX_REQUEST_ELEMENTS));
    assert_eq!(
        with_keys(MAX_REQUEST_ELEMENTS + 1),
        Err(DecodeError::TooManyElements)
    );
}

#[test]
fn an_odd_client_id_and_bytes_after_the_last_field_are_tolerated() {
    let frame = Bytes::from_static(b"\0\x03\0\x01\0\0\0\x07\0\x02a\xff\xff\xff\xff\xff extra");
    let (header, body) = decode_request_header(frame).unwrap();
    assert_eq!(header.client_id.as_deref(), Some("a\u{fffd}"));
    assert_eq!(
        decode_request::<MetadataRequest>(&header, body)
            .unwrap()
            .topics,
        None
    );
}

#[test]
fn a_string_too_long_for_the_wire_is_cut_between_characters() {
    for version in [0, 3] {
        let request = FindCoordinatorRequest {
            key: "é".repeat(20_000).into(),
            ..Default::default()
        };
        let frame = received(&encode_request(0, version, "", &request));
        let decoded: FindCoordinatorRequest = read_request(frame).unwrap();
        assert_eq!(decoded.key, &*"é".repeat(MAX_STRING_BYTES / 2));
    }
}

#[test]
fn produced_records_are_a_slice_of_their_frame() {
    let partition_data = vec![PartitionProduceData {
        index: 0,
        records: Some("batch".into()),
    }];
    let topic_data = vec![TopicProduceData {
        partition_data,
        ..Default::default()
    }];
    let frame = received(&encode_request(
        0,
        9,
        "",
        &ProduceRequest {
            topic_data,
            ..Default::default()
        },
    ));
    let decoded: ProduceRequest = read_request(frame.clone()).unwrap();
    let records = decoded.topic_data[0].partition_data[0]
        .records
        .as_ref()
        .unwrap();
    assert!(frame.as_ptr_range().contains(&records.as_ptr()));
}

#[test]
fn a_fetch_reply_shares_large_batches_and_copies_small_ones_together() {
    let batches = [10, 10, 5000, 5000].map(|value_bytes| {
        let mut builder = BatchBuilder::new();
        builder.append(0, None, Some(&vec![1; value_bytes]), []);
        builder.finish(Compression::None)
    });
    let records = Records::Batches(batches.to_vec());
    let frame = fetch_response(records.clone());
    assert_eq!(
        received(&frame),
        received(&fetch_response(Records::Raw(records.into_bytes())))
    );

    let chunks = frame.into_chunks();
    assert_eq!(chunks.len(), 4);
    assert_eq!(chunks[1].as_ptr(), batches[2].body.as_ptr());
    assert_eq!(chunks[3].as_ptr(), batches[3].body.as_ptr());
}

#[test]
fn no_records_is_written_as_empty_and_read_from_null_too() {
    let mut frame = received(&fetch_response(Records::default())).to_vec();
    let length_at = frame.len() - 4;
    assert_eq!(frame[length_at..], [0; 4]);
    frame[length_at..].fill(0xff);
    let (_, response) = decode_response::<FetchRequest>(4, frame.into()).unwrap();
    assert_eq!(
        response.responses[0].partitions[0].records,
        Records::default()
    );
}
