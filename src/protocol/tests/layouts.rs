//! Every message at every version, written by us and read by `kafka-protocol`, and back.

use std::collections::BTreeMap;
use std::fmt::Debug;

use kafka_protocol::messages as theirs;
use kafka_protocol::protocol::{self as reference, Decodable, Encodable, HeaderVersion};

use super::*;

const SEEDS: std::ops::Range<u64> = 0..8;
const FIRST_OWN_KEY: i16 = 18_000;

/// What only one side declares: fields for Kafka's controllers, and for versions the other lacks.
const UNSHARED_FIELDS: [&str; 10] = [
    "commit_timestamp",
    "unknown_tagged_fields",
    "topics.partitions.replica_directory_id",
    "topics.partitions.high_watermark",
    "responses.partitions.snapshot_id",
    "results.configs.is_default",
    "enable_2_pc",
    "keep_prepared_txn",
    "ongoing_txn_producer_id",
    "ongoing_txn_producer_epoch",
];

/// Each field's values by its path, read off the `Debug` output. Equal bytes alone would not show
/// two fields of one type swapped, or a wrong default.
fn fields(message: &impl Debug) -> BTreeMap<String, Vec<String>> {
    let mut fields = BTreeMap::<_, Vec<_>>::new();
    let printed = format!("{message:#?}");
    let printed = printed
        .replace("v3_and_below_", "")
        .replace("_v3_and_below", "")
        // Kafka calls a quota filter's name `match`, which is a keyword.
        .replace(" _match:", " name:");
    let mut names = Vec::new();
    for line in printed
        .lines()
        .map(|line| line.trim().trim_end_matches(','))
    {
        if matches!(line, "}" | "]" | ")") {
            names.pop();
            continue;
        }
        let (name, value) = line
            .split_once(": ")
            .map_or((None, line), |(name, value)| (Some(name), value));
        names.push(name);
        if value.ends_with(['{', '[', '(']) {
            continue;
        }
        let path = names
            .iter()
            .flatten()
            .copied()
            .collect::<Vec<_>>()
            .join(".");
        names.pop();
        // Whether an empty thing is null shows in the bytes.
        let is_empty = matches!(value, "None" | "[]" | "\"\"" | "b\"\"");
        if is_empty || UNSHARED_FIELDS.iter().any(|field| path.contains(field)) {
            continue;
        }
        // The reference has ids for versions of the offset APIs that it does not serve yet.
        if value == "00000000-0000-0000-0000-000000000000" || value == "0".repeat(32) {
            continue;
        }
        if path == "error_code" && printed.starts_with("AddPartitionsToTxn") {
            continue;
        }
        let value = match value.split_once(" (") {
            Some((_error_name, code)) => code.trim_end_matches(')').to_owned(),
            None if path.ends_with("topic_id") || path.ends_with("directory_id") => {
                value.replace('-', "")
            }
            None => value.to_owned(),
        };
        fields.entry(path).or_default().push(value);
    }
    fields
}

/// Has the reference read a frame and write it again.
fn through_reference<Header, Body>(frame: &Bytes, version: i16) -> (Header, Body, Bytes)
where
    Header: Decodable + Encodable,
    Body: Decodable + Encodable + HeaderVersion,
{
    let mut rest = frame.clone();
    let header = Header::decode(&mut rest, Body::header_version(version)).unwrap();
    let body = Body::decode(&mut rest, version).unwrap();
    let mut written = Vec::new();
    header
        .encode(&mut written, Body::header_version(version))
        .unwrap();
    body.encode(&mut written, version).unwrap();
    (header, body, written.into())
}

fn compare<Ours, Theirs>() -> ApiKey
where
    Ours: Request<Response: Specimen + Debug> + Specimen + Debug,
    Theirs: reference::Request<Response: Debug> + Debug,
{
    let key = Ours::KEY;
    // Kafka 4 dropped the first version of these two.
    let is_older = matches!(key, ApiKey::DescribeConfigs | ApiKey::OffsetCommit);
    let oldest = key.versions().start() + i16::from(is_older);
    // Its later versions are for Kafka's brokers.
    let newest = match key {
        ApiKey::AddPartitionsToTxn => 3,
        _ => Theirs::VERSIONS.max,
    };
    assert_eq!(key.code(), Theirs::KEY);
    assert_eq!(
        (oldest, *key.versions().end()),
        (Theirs::VERSIONS.min, newest),
        "{key}"
    );

    for (version, seed) in
        (oldest..=*key.versions().end()).flat_map(|version| SEEDS.map(move |seed| (version, seed)))
    {
        let case = format!("{key} version {version}, seed {seed}");
        let mut specimens = Specimens::new(seed);

        let sent = received(&encode_request::<Ours>(7, version, "me", &specimens.next()));
        let (header, request, echoed) =
            through_reference::<theirs::RequestHeader, Theirs>(&sent, version);
        assert_eq!(echoed, sent, "request of {case}");
        assert_eq!(
            (header.correlation_id, header.client_id.as_deref()),
            (7, Some("me"))
        );
        assert_eq!(
            fields(&read_request::<Ours>(echoed).unwrap()),
            fields(&request),
            "{case}"
        );

        let sent = received(&encode_response::<Ours>(7, version, &specimens.next()));
        let (header, response, echoed) =
            through_reference::<theirs::ResponseHeader, Theirs::Response>(&sent, version);
        assert_eq!(echoed, sent, "response of {case}");
        let (correlation_id, decoded) = decode_response::<Ours>(version, echoed).unwrap();
        assert_eq!((correlation_id, header.correlation_id), (7, 7));
        assert_eq!(fields(&decoded), fields(&response), "{case}");
    }
    key
}

#[test]
fn every_version_of_every_message_agrees_with_the_reference_in_bytes_and_fields() {
    let kafkas = ApiKey::ALL.iter().filter(|key| key.code() < FIRST_OWN_KEY);
    assert_eq!(for_each_api!(compare)[..], Vec::from_iter(kafkas.copied()));
}

/// No reference pins these layouts, and released clients rely on them.
#[test]
fn ringwakes_own_messages_keep_their_layouts() {
    #[expect(
        clippy::extra_unused_type_parameters,
        reason = "`for_each_own_api!` passes it"
    )]
    fn checksum<R: Request<Response: Specimen> + Specimen, _Reference>() -> (ApiKey, u32) {
        let mut specimens = Specimens::new(0);
        let request = encode_request::<R>(7, 0, "me", &specimens.next()).to_bytes();
        let response = encode_response::<R>(7, 0, &specimens.next()).to_bytes();
        (R::KEY, crc32c_append(crc32c(&request), &response))
    }
    let own = ApiKey::ALL.iter().filter(|key| key.code() >= FIRST_OWN_KEY);
    let (keys, checksums): (Vec<_>, Vec<_>) = for_each_own_api!(checksum).into_iter().unzip();
    assert_eq!(keys, Vec::from_iter(own.copied()));
    assert_eq!(
        checksums,
        [925354973, 4258744989, 3896984295, 1360003410, 2609045673]
    );
}

/// The comparison above cannot see a tagged field that is never sent.
#[test]
fn tagged_fields_are_sent_from_the_version_that_brought_them() {
    fn assert_sent_from<R: Request<Response: Specimen + Debug>>(first: i16, path: &str) {
        let response: R::Response = Specimens::new(0).next();
        for version in R::KEY.versions() {
            let frame = received(&encode_response::<R>(0, version, &response));
            let (_, decoded) = decode_response::<R>(version, frame).unwrap();
            let survived = fields(&decoded).get(path) == Some(&fields(&response)[path]);
            assert_eq!(survived, version >= first, "{path} in {} {version}", R::KEY);
        }
    }
    use messages::{api_versions::*, fetch::FetchRequest, produce::ProduceRequest};
    assert_sent_from::<ProduceRequest>(
        10,
        "responses.partition_responses.current_leader.leader_id",
    );
    assert_sent_from::<ProduceRequest>(10, "node_endpoints.host");
    assert_sent_from::<FetchRequest>(12, "responses.partitions.current_leader.leader_id");
    assert_sent_from::<FetchRequest>(12, "responses.partitions.diverging_epoch.epoch");
    assert_sent_from::<FetchRequest>(16, "node_endpoints.host");
    assert_sent_from::<ApiVersionsRequest>(3, "supported_features.name");
    assert_sent_from::<ApiVersionsRequest>(3, "finalized_features.name");
    assert_sent_from::<ApiVersionsRequest>(3, "finalized_features_epoch");
}

#[test]
fn tagged_fields_that_we_do_not_know_are_skipped() {
    use theirs::fetch_request::{FetchPartition, FetchTopic};
    let unknown = BTreeMap::from([(99, Bytes::from_static(b"from a newer client"))]);
    let partition = FetchPartition::default()
        .with_fetch_offset(5)
        .with_high_watermark(9);
    let topic = FetchTopic::default()
        .with_partitions(vec![partition])
        .with_unknown_tagged_fields(unknown.clone());
    let request = theirs::FetchRequest::default()
        .with_topics(vec![topic])
        .with_rack_id("east".into());
    let header = theirs::RequestHeader::default()
        .with_request_api_key(1)
        .with_request_api_version(18)
        .with_unknown_tagged_fields(unknown);
    let mut frame = Vec::new();
    header.encode(&mut frame, 2).unwrap();
    request.encode(&mut frame, 18).unwrap();

    let decoded: messages::fetch::FetchRequest = read_request(frame).unwrap();
    assert_eq!(decoded.topics[0].partitions[0].fetch_offset, Offset(5));
    assert_eq!(decoded.rack_id, "east");
}

/// Kafka 4 dropped this version, so the reference lacks it.
#[test]
fn offset_commit_1_has_the_layout_of_kafka_3() {
    use messages::offset_commit::*;
    let bytes = [
        &b"\0\x08\0\x01\0\0\0\x07\0\x02me"[..], // key, version, correlation id, client id
        b"\0\x01g\0\0\0\x03\0\x01m",            // group g, generation 3, member m
        b"\0\0\0\x01\0\x01t",                   // one topic: t
        b"\0\0\0\x01\0\0\0\x02",                // one partition: 2
        b"\0\0\0\0\0\0\0\x05\0\0\0\0\0\0\0\x09\0\x01x", // offset, timestamp, metadata
    ]
    .concat();
    let partition = OffsetCommitRequestPartition {
        partition_index: 2,
        committed_offset: Offset(5),
        committed_leader_epoch: LeaderEpoch::NONE,
        commit_timestamp: 9,
        committed_metadata: Some("x".into()),
    };
    let request = OffsetCommitRequest {
        group_id: "g".into(),
        generation_id_or_member_epoch: 3,
        member_id: "m".into(),
        topics: vec![OffsetCommitRequestTopic {
            name: "t".into(),
            partitions: vec![partition],
        }],
        ..Default::default()
    };
    assert_eq!(received(&encode_request(7, 1, "me", &request)), bytes);
    assert_eq!(read_request(bytes), Ok(request));
}

#[test]
fn describe_configs_0_has_the_layout_of_kafka_3() {
    use messages::describe_configs::*;
    let request_bytes = [
        &b"\0\x20\0\0\0\0\0\x07\0\x02me"[..], // key, version, correlation id, client id
        b"\0\0\0\x01\x02\0\x01t",             // one resource: topic t
        b"\0\0\0\x01\0\x01k",                 // one key
    ]
    .concat();
    let request = DescribeConfigsRequest {
        resources: vec![DescribeConfigsResource {
            resource_type: 2,
            resource_name: "t".into(),
            configuration_keys: Some(vec!["k".into()]),
        }],
        ..Default::default()
    };
    assert_eq!(
        received(&encode_request(7, 0, "me", &request)),
        request_bytes
    );
    assert_eq!(read_request(request_bytes), Ok(request));

    let response_bytes = [
        &b"\0\0\0\x07\0\0\0\x05"[..], // correlation id, throttle time
        b"\0\0\0\x01\0\0\xff\xff",    // one result: no error, no message
        b"\x02\0\x01t",               // topic t
        b"\0\0\0\x01\0\x01k\0\x01v",  // one setting: k=v
        b"\0\x01\0",                  // not read-only, default, not sensitive
    ]
    .concat();
    let setting = DescribeConfigsResourceResult {
        name: "k".into(),
        value: Some("v".into()),
        is_default: true,
        ..Default::default()
    };
    let response = DescribeConfigsResponse {
        throttle_time_ms: 5,
        results: vec![DescribeConfigsResult {
            resource_type: 2,
            resource_name: "t".into(),
            configs: vec![setting],
            ..Default::default()
        }],
    };
    assert_eq!(
        received(&encode_response::<DescribeConfigsRequest>(7, 0, &response)),
        response_bytes
    );
    assert_eq!(
        decode_response::<DescribeConfigsRequest>(0, response_bytes.into()),
        Ok((7, response))
    );
}

#[test]
fn every_error_code_of_the_reference_has_its_name() {
    for code in (-1..=200).filter(|&code| code != 0) {
        let ours = ErrorCode(code);
        match kafka_protocol::ResponseError::try_from_code(code).unwrap() {
            kafka_protocol::ResponseError::Unknown(_) => {
                assert_eq!(ours.name(), "UNRECOGNIZED_ERROR")
            }
            known => {
                assert_eq!(
                    ours.name().replace('_', ""),
                    format!("{known:?}").to_uppercase()
                );
                // Java retries this one too.
                let retriable = known.is_retriable() || ours == ErrorCode::CONCURRENT_TRANSACTIONS;
                assert_eq!(ours.is_retriable(), retriable, "{ours}");
            }
        }
    }
}
