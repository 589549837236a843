//! The dialects that clients send, damaged streams, and bombs.

use std::io::Write;

use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

use super::*;

const CODECS: [Compression; 4] = [
    Compression::Gzip,
    Compression::Snappy,
    Compression::Lz4,
    Compression::Zstd,
];
const MIB: usize = 1 << 20;

fn decompress(compression: Compression, input: impl Into<Bytes>) -> Result<Bytes, DecompressError> {
    compression.decompress(&input.into())
}

/// Noise, then text: enough of each to fill a block.
fn content() -> Vec<u8> {
    [
        noise(&mut Rng::with_seed(3), 70_000),
        b"to and fro, ".repeat(12_000),
    ]
    .concat()
}

fn lz4_frame(info: FrameInfo, plain: &[u8]) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn snappy_is_read_raw_as_well_as_framed() {
    let raw = snap::raw::Encoder::new().compress_vec(&content()).unwrap();
    let framed = Compression::Snappy.compress(content());
    assert!(framed.starts_with(b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01"));
    for input in [raw, framed] {
        assert!(decompress(Compression::Snappy, input).unwrap() == content());
    }
}

#[test]
fn gzip_members_and_zstd_frames_follow_one_another() {
    for compression in [Compression::Gzip, Compression::Zstd] {
        let parts = ["first", "", " and second"].map(|part| compression.compress(part.into()));
        assert_eq!(
            decompress(compression, parts.concat()).unwrap(),
            "first and second"
        );
    }
}

#[test]
fn lz4_is_read_with_every_block_size_and_its_checksums_are_checked() {
    let plain = content();
    for size in [
        BlockSize::Max64KB,
        BlockSize::Max256KB,
        BlockSize::Max1MB,
        BlockSize::Max4MB,
    ] {
        let info = FrameInfo::new()
            .block_size(size)
            .content_size(Some(plain.len() as u64));
        for info in [
            info.clone().block_checksums(true),
            info.content_checksum(true),
        ] {
            let mut frame = lz4_frame(info, &plain);
            assert!(decompress(Compression::Lz4, frame.clone()).unwrap() == plain);
            frame[1000] ^= 1;
            assert!(decompress(Compression::Lz4, frame).is_err());
        }
    }
}

#[test]
fn linked_lz4_blocks_are_refused_because_java_cannot_read_them() {
    let frame = lz4_frame(FrameInfo::new().block_mode(BlockMode::Linked), b"text");
    let error = decompress(Compression::Lz4, frame).unwrap_err();
    assert!(error.to_string().contains("independent"), "{error}");
}

#[test]
fn a_stream_cut_anywhere_or_followed_by_junk_is_refused_and_the_next_is_unharmed() {
    let records = assorted_records(&mut Rng::with_seed(4), 3, 20);
    for compression in CODECS {
        let body = build(&records, compression).body;
        let overlong = [&body[..], b"junk"].concat();
        for length in (0..=overlong.len()).filter(|&length| length != body.len()) {
            let error = check(batch_around(3, compression, &overlong[..length])).unwrap_err();
            assert_eq!(
                error.code(),
                ErrorCode::INVALID_RECORD,
                "{compression} at {length}"
            );
            assert!(
                check(batch_around(3, compression, &body)).is_ok(),
                "{compression}"
            );
        }
    }
}

#[test]
fn the_densest_input_of_every_codec_is_read() {
    for compression in CODECS {
        let compressed = compression.compress(vec![0; MIB]);
        assert!(
            decompress(compression, compressed).unwrap() == vec![0; MIB],
            "{compression}"
        );
    }
}

/// One record whose value claims 1 GiB, with `mebibytes` of it really there. It is spliced from
/// compressed pieces, so that making it is cheap.
fn bomb(compression: Compression, mebibytes: usize) -> Vec<u8> {
    let start = b"\x94\x80\x80\x80\x08\0\0\0\x01\x80\x80\x80\x80\x08";
    let (header_bytes, trailer_bytes) = match compression {
        Compression::Snappy => (16, 0),
        Compression::Lz4 => (7, 4),
        _ => (0, 0),
    };
    let start = compression.compress(start.to_vec());
    let (start, trailer) = start.split_at(start.len() - trailer_bytes);
    let zeros = compression.compress(vec![0; MIB]);
    let zeros = zeros[header_bytes..zeros.len() - trailer_bytes].repeat(mebibytes);
    batch_around(1, compression, &[start, &zeros, trailer].concat())
}

#[test]
fn a_bomb_is_stopped_at_the_limit_in_every_codec() {
    let limit = MAX_DECOMPRESSED_BYTES / MIB;
    for compression in CODECS {
        let error = check(bomb(compression, limit)).unwrap_err();
        assert_eq!(error, DecompressError::TooLarge.into(), "{compression}");
        assert_eq!(error.code(), ErrorCode::MESSAGE_TOO_LARGE);
    }
    let below = check(bomb(Compression::Zstd, limit - 1));
    assert!(
        matches!(below, Err(BatchError::InvalidRecords(_))),
        "{below:?}"
    );

    let fetched = Batch::split_from(&mut bomb(Compression::Zstd, 1024).into())
        .unwrap()
        .unwrap();
    assert_eq!(
        fetched.records().err(),
        Some(DecompressError::TooLarge.into())
    );
}

#[test]
fn a_snappy_block_is_not_believed_about_its_size() {
    let four_gibibytes = &b"\xff\xff\xff\xff\x0f\0x"[..];
    assert_eq!(
        decompress(Compression::Snappy, four_gibibytes),
        Err(DecompressError::TooLarge)
    );
    let sixty_four_mebibytes = &b"\x80\x80\x80\x20\0x"[..];
    let refusal = decompress(Compression::Snappy, sixty_four_mebibytes);
    assert!(matches!(refusal, Err(DecompressError::Invalid(_))));
}

#[test]
fn a_zstd_window_may_be_128_mebibytes_and_no_more() {
    // The magic, no options, the window, and a last block that stores one byte.
    let with_window =
        |log: u8| [&b"\x28\xb5\x2f\xfd\0"[..], &[(log - 10) << 3], b"\x09\0\0x"].concat();
    assert_eq!(decompress(Compression::Zstd, with_window(27)).unwrap(), "x");
    assert!(decompress(Compression::Zstd, with_window(28)).is_err());
}
