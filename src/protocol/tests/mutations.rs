//! Seeded property tests. Whatever the bytes, nothing panics, and what is accepted is sound.

use std::fmt::Debug;

use super::*;

/// Makes a few edits of the kinds that upset lengths and counts, or gives pure noise.
fn mutated(rng: &mut Rng, original: &[u8]) -> Vec<u8> {
    const EXTREMES: [&[u8]; 5] = [
        &[0],
        &[0xff; 4],
        &[0x7f, 0xff, 0xff, 0xff],
        &[0xfe, 0xff, 0xff, 0xff, 0x0f],
        &[0x80; 11],
    ];
    if rng.u8(..10) == 0 {
        let length = rng.usize(..100);
        return noise(rng, length);
    }
    let mut bytes = original.to_vec();
    for _ in 0..rng.u8(1..=3) {
        if bytes.is_empty() {
            break;
        }
        let at = rng.usize(..bytes.len());
        match rng.u8(..8) {
            0 => bytes.truncate(at),
            1 => bytes.insert(at, rng.u8(..)),
            2 => drop(bytes.remove(at)),
            3 | 4 => {
                let extreme = rng.choice(EXTREMES).unwrap();
                let end = bytes.len().min(at + extreme.len());
                bytes[at..end].copy_from_slice(&extreme[..end - at]);
            }
            _ => bytes[at] ^= 1 << rng.u8(..8),
        }
    }
    bytes
}

/// Gives how many of the mutants were accepted, and how many refused.
#[expect(
    clippy::extra_unused_type_parameters,
    reason = "`for_each_api!` passes it"
)]
fn mutate_messages<R, _Reference>() -> (usize, usize)
where
    R: Request<Response: Specimen + Debug + PartialEq> + Specimen + Debug + PartialEq,
{
    let mut outcomes = Vec::new();
    for version in R::KEY.versions() {
        let mut rng = Rng::with_seed(version as u64);
        let header = RequestHeader {
            key: R::KEY,
            version,
            correlation_id: 0,
            client_id: None,
        };
        for seed in 0..4 {
            let mut specimens = Specimens::new(seed);
            let request = received(&encode_request::<R>(0, version, "", &specimens.next()));
            let (_, body) = decode_request_header(request).unwrap();
            let response = received(&encode_response::<R>(0, version, &specimens.next()));
            for _ in 0..100 {
                let decoded = decode_request::<R>(&header, mutated(&mut rng, &body).into());
                outcomes.push(decoded.is_ok());
                if let Ok(request) = decoded {
                    let again = received(&encode_request(0, version, "", &request));
                    assert_eq!(read_request(again), Ok(request));
                }

                let decoded = decode_response::<R>(version, mutated(&mut rng, &response).into());
                outcomes.push(decoded.is_ok());
                if let Ok((id, response)) = decoded {
                    let again = received(&encode_response::<R>(id, version, &response));
                    assert_eq!(decode_response::<R>(version, again), Ok((id, response)));
                }
            }
        }
    }
    let accepted = outcomes.iter().filter(|&&accepted| accepted).count();
    (accepted, outcomes.len() - accepted)
}

#[test]
fn a_mutated_message_is_refused_or_survives_being_written_again() {
    let kafkas = for_each_api!(mutate_messages).into_iter();
    for (accepted, refused) in kafkas.chain(for_each_own_api!(mutate_messages)) {
        assert!(
            accepted > 20 && refused > 20,
            "{accepted} accepted, {refused} refused"
        );
    }
}

#[test]
fn a_mutated_request_header_is_refused_or_names_something_we_serve() {
    let mut rng = Rng::with_seed(5);
    let original = b"\0\x03\0\x09\0\0\0\x07\0\x02me\x01\x05\x03tag body";
    for _ in 0..20_000 {
        let frame = Bytes::from(mutated(&mut rng, original));
        if let Ok((header, body)) = decode_request_header(frame.clone()) {
            let is_served = header.key.versions().contains(&header.version);
            assert!(is_served || header.key == ApiKey::ApiVersions);
            assert!(frame.ends_with(&body));
        }
    }
}

/// Reads a batch in every way there is, and gives whether validation accepted it.
fn examine(bytes: Vec<u8>) -> bool {
    let bytes = Bytes::from(bytes);
    if let Ok(Some(unchecked)) = Batch::split_from(&mut bytes.clone()) {
        let found = unchecked.find_timestamp(i64::MIN, Offset::ZERO);
        if let Ok(records) = records_of(&unchecked) {
            assert_eq!(
                found,
                Ok(records.first().map(|first| (first.offset, first.timestamp)))
            );
        }
    }
    let Ok(batch) = check(bytes) else {
        return false;
    };
    let records = records_of(&batch).unwrap();
    assert!(
        records
            .iter()
            .map(|record| record.offset.0)
            .eq(0..batch.header.end_offset().0)
    );
    let newest = records
        .iter()
        .map(|record| record.timestamp)
        .fold(batch::NO_TIMESTAMP, i64::max);
    assert_eq!(batch.header.max_timestamp(), newest);
    assert_eq!(check(batch.to_bytes()), Ok(batch));
    true
}

#[test]
fn a_mutated_batch_is_refused_or_is_readable_and_true_to_its_header() {
    for compression in Compression::ALL {
        let mut rng = Rng::with_seed(compression as u64);
        let mut accepted = 0;
        for _ in 0..3000 {
            let count = rng.i64(1..4);
            let original = build(&assorted_records(&mut rng, count, 12), compression).to_bytes();
            let mut bytes = mutated(&mut rng, &original);
            if bytes.len() >= HEADER_BYTES && rng.u8(..10) > 0 {
                bytes = resealed(bytes);
            }
            accepted += usize::from(examine(bytes));
        }
        assert!(
            (50..2950).contains(&accepted),
            "{compression}: {accepted} accepted"
        );
    }
}

#[test]
fn mutated_records_get_the_same_verdict_whether_or_not_they_are_compressed() {
    let mut rng = Rng::with_seed(6);
    for _ in 0..1000 {
        let original = build(&assorted_records(&mut rng, 3, 12), Compression::None).body;
        let records = mutated(&mut rng, &original);
        let verdicts = Compression::ALL.map(|compression| {
            check(batch_around(
                3,
                compression,
                &compression.compress(records.clone()),
            ))
            .map(|batch| batch.header.max_timestamp())
        });
        assert_eq!(verdicts, [verdicts[0]; 5], "{records:?}");
    }
}
