//! Building, stamping and reading sound batches.

use kafka_protocol::records as theirs;

use super::*;

const THEIR_CODECS: [theirs::Compression; 5] = {
    use theirs::Compression::*;
    [None, Gzip, Snappy, Lz4, Zstd]
};

/// As producer 42 would send it in epoch 3, from sequence 100.
fn their_record(record: &batch::Record) -> theirs::Record {
    let headers = record.headers.iter();
    theirs::Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: -1,
        producer_id: 42,
        producer_epoch: 3,
        timestamp_type: theirs::TimestampType::Creation,
        offset: record.offset.0,
        sequence: 100 + record.offset.0 as i32,
        timestamp: record.timestamp,
        key: record.key.clone(),
        value: record.value.clone(),
        headers: headers
            .map(|header| (header.key.to_string().into(), header.value.clone()))
            .collect(),
    }
}

fn their_batch(records: &[batch::Record], compression: theirs::Compression) -> Bytes {
    let records: Vec<_> = records.iter().map(their_record).collect();
    let options = theirs::RecordEncodeOptions {
        version: 2,
        compression,
    };
    let mut bytes = Vec::new();
    theirs::RecordBatchEncoder::encode(&mut bytes, &records, &options).unwrap();
    bytes.into()
}

/// One record, many small ones, and a few that each span several chunks of any codec.
fn record_sets() -> [Vec<batch::Record>; 3] {
    let mut rng = Rng::with_seed(1);
    [(1, 10), (5000, 40), (6, 300_000)]
        .map(|(count, bytes)| assorted_records(&mut rng, count, bytes))
}

fn with_timestamps(timestamps: &[i64], compression: Compression) -> Batch {
    let mut builder = BatchBuilder::new();
    for &timestamp in timestamps {
        builder.append(timestamp, None, Some(b"value"), []);
    }
    builder.finish(compression)
}

#[test]
fn the_reference_reads_our_batches_in_every_codec() {
    for records in record_sets() {
        let expected: Vec<_> = records.iter().map(their_record).collect();
        for (ours, theirs) in Compression::ALL.into_iter().zip(THEIR_CODECS) {
            let mut batch = build(&records, ours);
            batch.set_producer(ProducerId(42), 3, 100);
            let decoded = theirs::RecordBatchDecoder::decode(&mut batch.to_bytes()).unwrap();
            assert_eq!(decoded.compression, theirs);
            assert!(decoded.records == expected, "{ours}");
            assert!(check(batch.to_bytes()) == Ok(batch), "{ours}");
        }
    }
}

#[test]
fn we_accept_and_read_the_references_batches_in_every_codec() {
    for records in record_sets() {
        for (ours, theirs) in Compression::ALL.into_iter().zip(THEIR_CODECS) {
            let bytes = their_batch(&records, theirs);
            let batch = check(bytes.clone()).unwrap();
            let header = batch.header;
            assert_eq!((header.compression(), header.size()), (ours, bytes.len()));
            assert_eq!(
                (header.producer_id(), header.producer_epoch()),
                (ProducerId(42), 3)
            );
            assert_eq!(header.last_sequence(), 99 + records.len() as i32);
            assert!(batch.to_bytes() == bytes, "{ours}");
            assert!(records_of(&batch).unwrap() == records, "{ours}");
        }
    }
}

#[test]
fn stamping_moves_the_records_and_keeps_the_crc() {
    let mut batch = with_timestamps(&[1, 2], Compression::None);
    batch.stamp(Offset(500), LeaderEpoch(4));
    let mut stored = vec![0; batch.size()];
    batch.copy_to(&mut stored);

    let batch = Batch::split_from(&mut stored.into()).unwrap().unwrap();
    assert_eq!(batch.verify_crc(), Ok(()));
    assert_eq!(
        (batch.header.end_offset(), batch.header.leader_epoch()),
        (Offset(502), LeaderEpoch(4))
    );
    assert_eq!(records_of(&batch).unwrap()[1].offset, Offset(501));
}

#[test]
fn the_log_append_time_replaces_every_records_own() {
    let mut batch = with_timestamps(&[10, 2000], Compression::Lz4);
    batch.set_log_append_time(777);
    assert_eq!(batch.verify_crc(), Ok(()));
    let timestamps: Vec<_> = batch
        .records()
        .unwrap()
        .map(|record| record.unwrap().timestamp)
        .collect();
    assert_eq!(timestamps, [777, 777]);
    assert_eq!(
        batch.find_timestamp(0, Offset(1)),
        Ok(Some((Offset(1), 777)))
    );
    assert_eq!(batch.find_timestamp(778, Offset(0)), Ok(None));
}

#[test]
fn a_time_lookup_finds_the_first_match_from_the_given_offset() {
    for compression in Compression::ALL {
        let mut batch = with_timestamps(&[20, 40, 10, 30], compression);
        batch.stamp(Offset(100), LeaderEpoch(0));
        let find = |time, from| batch.find_timestamp(time, Offset(from)).unwrap();
        assert_eq!(find(0, 0), Some((Offset(100), 20)));
        assert_eq!(find(25, 0), Some((Offset(101), 40)));
        assert_eq!(find(25, 102), Some((Offset(103), 30)));
        assert_eq!([find(35, 102), find(41, 0), find(0, 104)], [None; 3]);
    }
}

#[test]
fn sequences_wrap_to_zero() {
    let mut batch = with_timestamps(&[1, 2, 3], Compression::None);
    assert_eq!(batch.header.last_sequence(), -1);
    for (base, last) in [(i32::MAX - 2, i32::MAX), (i32::MAX - 1, 0), (i32::MAX, 1)] {
        batch.set_producer(ProducerId(1), 0, base);
        assert_eq!(batch.header.last_sequence(), last);
    }
}

#[test]
fn the_most_distant_timestamps_share_a_batch() {
    let timestamps = [i64::MAX, 0, -1, i64::MIN];
    let batch = check(with_timestamps(&timestamps, Compression::None).to_bytes()).unwrap();
    assert!(
        batch
            .records()
            .unwrap()
            .map(|record| record.unwrap().timestamp)
            .eq(timestamps)
    );
}

#[test]
fn splitting_leaves_a_partial_batch_alone_wherever_it_is_cut() {
    let batch = with_timestamps(&[1, 2], Compression::None);
    let whole = batch.to_bytes();
    for cut in 0..whole.len() {
        let mut bytes = Bytes::from([&whole[..], &whole[..cut]].concat());
        assert_eq!(Batch::split_from(&mut bytes), Ok(Some(batch.clone())));
        assert_eq!(Batch::split_from(&mut bytes), Ok(None));
        assert_eq!(bytes.len(), cut);
    }
}

#[test]
fn a_compacted_batch_is_readable_but_cannot_be_produced() {
    let mut records = assorted_records(&mut Rng::with_seed(2), 5, 10);
    records.retain(|record| record.offset.0 % 2 == 0);
    let bytes = their_batch(&records, theirs::Compression::None);
    let batch = Batch::split_from(&mut bytes.clone()).unwrap().unwrap();
    assert_eq!(records_of(&batch), Ok(records));
    assert_eq!(check(bytes).unwrap_err().code(), ErrorCode::INVALID_RECORD);
}

#[test]
fn a_header_whose_end_offset_would_overflow_is_refused() {
    let mut batch = with_timestamps(&[1, 2], Compression::None);
    batch.stamp(Offset(i64::MAX - 1), LeaderEpoch(0));
    assert!(matches!(
        BatchHeader::parse(&batch.to_bytes()),
        Err(BatchError::InvalidHeader(_))
    ));
}
