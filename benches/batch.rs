//! Checking, building and reading a batch of 64 KiB, by codec and record size. Throughput counts
//! uncompressed bytes.

use divan::Bencher;
use divan::counter::BytesCount;
use ringwake::internals::protocol::{BatchBuilder, BatchRules, Compression, batch};

const BATCH_BYTES: usize = 64 << 10;

fn main() {
    divan::main();
}

/// Half noise and half repetition, so that it compresses about two to one.
fn values() -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(0);
    let mut bytes = vec![b'x'; BATCH_BYTES];
    bytes
        .chunks_mut(64)
        .for_each(|chunk| rng.fill(&mut chunk[..32]));
    bytes
}

fn build_batch(values: &[u8], value_bytes: usize, compression: Compression) -> batch::Batch {
    let mut builder = BatchBuilder::with_capacity(2 * BATCH_BYTES);
    for (index, value) in values.chunks(value_bytes).enumerate() {
        builder.append(
            1_700_000_000_000 + index as i64 / 100,
            None,
            Some(value),
            [],
        );
    }
    builder.finish(compression)
}

#[divan::bench(args = Compression::ALL, consts = [16, 128, 1024])]
fn validate<const VALUE_BYTES: usize>(bencher: Bencher, compression: Compression) {
    let bytes = build_batch(&values(), VALUE_BYTES, compression).to_bytes();
    let rules = BatchRules::default();
    bencher
        .counter(BytesCount::new(BATCH_BYTES))
        .with_inputs(|| bytes.clone())
        .bench_values(|bytes| batch::validate(bytes, &rules).unwrap());
}

#[divan::bench(args = Compression::ALL, consts = [16, 128, 1024])]
fn build<const VALUE_BYTES: usize>(bencher: Bencher, compression: Compression) {
    let values = values();
    bencher
        .counter(BytesCount::new(BATCH_BYTES))
        .bench(|| build_batch(divan::black_box(&values), VALUE_BYTES, compression));
}

#[divan::bench(args = Compression::ALL, consts = [16, 128, 1024])]
fn read<const VALUE_BYTES: usize>(bencher: Bencher, compression: Compression) {
    let batch = build_batch(&values(), VALUE_BYTES, compression);
    bencher.counter(BytesCount::new(BATCH_BYTES)).bench(|| {
        for record in batch.records().unwrap() {
            divan::black_box_drop(record.unwrap());
        }
    });
}
