//! Each way for a produced batch to be wrong, and the code it gets.

use super::*;

// Where the header's fields lie.
const BASE_OFFSET: usize = 0;
const LENGTH: usize = 8;
const MAGIC: usize = 16;
const ATTRIBUTES: usize = 21;
const LAST_OFFSET_DELTA: usize = 23;
const MAX_TIMESTAMP: usize = 35;
const RECORD_COUNT: usize = 57;

/// Two keyless records, at times 1000 and 2000.
fn sound(compression: Compression) -> Batch {
    let mut builder = BatchBuilder::new();
    builder.append(1000, None, Some(b"a"), []);
    builder.append(2000, None, Some(b"b"), [("h", None)]);
    builder.finish(compression)
}

fn patched(patches: &[(usize, &[u8])]) -> Vec<u8> {
    let mut bytes = sound(Compression::None).to_bytes().to_vec();
    for &(position, patch) in patches {
        bytes[position..position + patch.len()].copy_from_slice(patch);
    }
    bytes
}

fn claiming(count: i32) -> Vec<u8> {
    resealed(patched(&[
        (LAST_OFFSET_DELTA, &(count - 1).to_be_bytes()),
        (RECORD_COUNT, &count.to_be_bytes()),
    ]))
}

fn from_producer(id: i64, epoch: i16, sequence: i32) -> Vec<u8> {
    let mut batch = sound(Compression::None);
    batch.set_producer(ProducerId(id), epoch, sequence);
    batch.to_bytes().to_vec()
}

fn code(batch: Vec<u8>) -> ErrorCode {
    check(batch).map_or_else(|error| error.code(), |_| ErrorCode::NONE)
}

#[test]
fn what_the_network_could_have_done_is_a_corrupt_message() {
    for (what, batch) in [
        ("a changed value", patched(&[(HEADER_BYTES + 6, b"z")])),
        ("a changed codec", patched(&[(ATTRIBUTES, &[0, 7])])),
        ("a changed count", patched(&[(RECORD_COUNT, &[0xff])])),
        (
            "a length shorter than a header",
            patched(&[(LENGTH, &5_i32.to_be_bytes())]),
        ),
        ("a negative length", patched(&[(LENGTH, &[0xff])])),
    ] {
        assert_eq!(code(batch), ErrorCode::CORRUPT_MESSAGE, "{what}");
    }
}

#[test]
fn a_header_that_a_producer_may_not_send_is_an_invalid_record() {
    assert_eq!(
        [code(claiming(2)), code(from_producer(0, 0, 0))],
        [ErrorCode::NONE; 2]
    );
    for (what, batch) in [
        ("nothing", Vec::new()),
        ("half a header", patched(&[])[..30].to_vec()),
        ("two batches", patched(&[]).repeat(2)),
        ("a byte after the batch", [patched(&[]), vec![0]].concat()),
        (
            "a length beyond its bytes",
            patched(&[(LENGTH, &5000_i32.to_be_bytes())]),
        ),
        ("message format 1", patched(&[(MAGIC, &[1])])),
        (
            "a base offset",
            patched(&[(BASE_OFFSET, &1_i64.to_be_bytes())]),
        ),
        (
            "an unknown codec",
            resealed(patched(&[(ATTRIBUTES, &[0, 5])])),
        ),
        (
            "the control flag",
            resealed(patched(&[(ATTRIBUTES, &[0, 32])])),
        ),
        (
            "a transaction with no producer",
            resealed(patched(&[(ATTRIBUTES, &[0, 16])])),
        ),
        (
            "more offsets than records",
            resealed(patched(&[(LAST_OFFSET_DELTA, &[0, 0, 0, 5])])),
        ),
        ("too low a count", claiming(1)),
        ("too high a count", claiming(3)),
        ("two billion records", claiming(i32::MAX)),
        ("no records", claiming(0)),
        ("a negative count", claiming(-1)),
        ("a negative producer id", from_producer(-2, 0, 0)),
        ("a negative epoch", from_producer(1, -1, 0)),
        ("a negative sequence", from_producer(1, 0, -1)),
    ] {
        assert_eq!(code(batch), ErrorCode::INVALID_RECORD, "{what}");
    }
}

#[test]
fn a_badly_framed_record_is_an_invalid_record_in_every_codec() {
    // Length, attributes, time, offset, key, value, header count, headers. Zigzag doubles numbers,
    // and 1 is null.
    let good: &[u8] = &[20, 0, 0, 0, 1, 2, b'v', 2, 2, b'h', 1];
    let bad: [(&str, &[u8]); 12] = [
        ("cut short", &good[..10]),
        ("followed by a byte", &[12, 0, 0, 0, 1, 1, 0, 0]),
        ("longer than its fields", &[14, 0, 0, 0, 1, 1, 0, 0]),
        ("shorter than its fields", &[10, 0, 0, 0, 1, 1, 0]),
        ("a negative length", &[1, 0, 0, 0, 1, 1, 0]),
        ("an offset out of turn", &[12, 0, 0, 2, 1, 1, 0]),
        ("a key of length -2", &[12, 0, 0, 0, 3, 1, 0]),
        ("a value beyond the record", &[12, 0, 0, 0, 1, 100, 0]),
        ("a negative header count", &[12, 0, 0, 0, 1, 1, 1]),
        ("a missing header", &[12, 0, 0, 0, 1, 1, 2]),
        ("a null header key", &[16, 0, 0, 0, 1, 1, 2, 1, 1]),
        (
            "an offset of 33 bits",
            &[20, 0, 0, 0x80, 0x80, 0x80, 0x80, 0x10, 1, 1, 0],
        ),
    ];
    for compression in Compression::ALL {
        let around =
            |record: &[u8]| batch_around(1, compression, &compression.compress(record.to_vec()));
        assert_eq!(code(around(good)), ErrorCode::NONE);
        for (what, record) in bad {
            assert_eq!(
                code(around(record)),
                ErrorCode::INVALID_RECORD,
                "{what}, {compression}"
            );
        }
    }
}

#[test]
fn a_record_may_have_only_so_many_headers() {
    let with_headers = |count| {
        let mut builder = BatchBuilder::new();
        builder.append(0, None, None, std::iter::repeat_n(("", None), count));
        code(builder.finish(Compression::None).to_bytes().to_vec())
    };
    assert_eq!(with_headers(batch::MAX_HEADERS_PER_RECORD), ErrorCode::NONE);
    assert_eq!(
        with_headers(batch::MAX_HEADERS_PER_RECORD + 1),
        ErrorCode::INVALID_RECORD
    );
}

#[test]
fn each_of_the_topics_rules_has_its_own_code() {
    let batch = sound(Compression::Zstd).to_bytes();
    let exact = BatchRules {
        max_bytes: batch.len(),
        timestamps: 1000..=2000,
        ..Default::default()
    };
    assert!(validate(batch.clone(), &exact).is_ok());
    for (rules, code) in [
        (
            BatchRules {
                max_bytes: batch.len() - 1,
                ..exact.clone()
            },
            ErrorCode::MESSAGE_TOO_LARGE,
        ),
        (
            BatchRules {
                require_keys: true,
                ..exact.clone()
            },
            ErrorCode::INVALID_RECORD,
        ),
        (
            BatchRules {
                allow_zstd: false,
                ..exact.clone()
            },
            ErrorCode::UNSUPPORTED_COMPRESSION_TYPE,
        ),
        (
            BatchRules {
                timestamps: 1001..=2000,
                ..exact.clone()
            },
            ErrorCode::INVALID_TIMESTAMP,
        ),
        (
            BatchRules {
                timestamps: 1000..=1999,
                ..exact.clone()
            },
            ErrorCode::INVALID_TIMESTAMP,
        ),
    ] {
        assert_eq!(
            validate(batch.clone(), &rules).unwrap_err().code(),
            code,
            "{rules:?}"
        );
    }
}

#[test]
fn an_empty_key_is_a_key_and_no_timestamp_is_never_out_of_range() {
    let mut builder = BatchBuilder::new();
    builder.append(batch::NO_TIMESTAMP, Some(b""), None, []);
    let batch = builder.finish(Compression::None);
    let rules = BatchRules {
        require_keys: true,
        timestamps: 1000..=2000,
        ..Default::default()
    };
    assert_eq!(validate(batch.to_bytes(), &rules), Ok(batch));
}

#[test]
fn a_producer_may_not_claim_the_log_append_time() {
    assert_eq!(
        code(resealed(patched(&[(ATTRIBUTES, &[0, 8])]))),
        ErrorCode::INVALID_TIMESTAMP
    );
}

#[test]
fn a_wrong_maximum_timestamp_is_corrected_along_with_the_crc() {
    for claimed in [-1_i64, 1999, i64::MAX] {
        let batch = resealed(patched(&[(MAX_TIMESTAMP, &claimed.to_be_bytes())]));
        assert_eq!(check(batch), Ok(sound(Compression::None)));
    }
}
