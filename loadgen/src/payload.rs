//! The records of a run: how they are made, and how they are recognised when they come back.
//!
//! A value is a stamp followed by filler. The stamp's check covers the stamp, the key, the
//! partition and the run; the filler is a slice of a shared pool, at a place the stamp decides.
//! So every byte is verified, at the cost of one copy to write and one comparison to read.

use crate::workload::Workload;

/// Sequence (8), due time (8), producer (4) and check (4), little-endian.
pub const STAMP_BYTES: usize = 24;
pub const KEY_BYTES: usize = 8;

const MIN_POOL_BYTES: usize = 4 << 20;
/// The pool is runs of this length, each random at first and then zero.
const RUN_BYTES: usize = 200;

/// Which record this is. A *stream* is what one producer sends to one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub producer: u32,
    pub partition: u32,
    /// Counts from 0 in each stream.
    pub sequence: u64,
    /// Since the start of the run.
    pub due_nanos: u64,
}

pub type Key = [u8; KEY_BYTES];

pub struct Payloads {
    seed: u64,
    producers: u32,
    partitions: u32,
    keys: u64,
    filler_bytes: usize,
    /// Filler starts below this. It exceeds a batch, so a codec finds no repeats but the zeros.
    pool_starts: u64,
    pool: Vec<u8>,
}

impl Payloads {
    pub fn new(workload: &Workload, seed: u64) -> Self {
        let filler_bytes = workload.value_bytes as usize - STAMP_BYTES;
        let pool_starts = MIN_POOL_BYTES
            .max(2 * workload.batch_bytes as usize)
            .next_power_of_two();
        let random_bytes = ((1.0 - workload.compressibility) * RUN_BYTES as f64).round() as usize;
        let mut random = fastrand::Rng::with_seed(seed);
        let mut pool = vec![0; (pool_starts + filler_bytes).next_multiple_of(RUN_BYTES)];
        for run in pool.chunks_mut(RUN_BYTES) {
            random.fill(&mut run[..random_bytes]);
        }
        Self {
            seed,
            producers: workload.producers,
            partitions: workload.partitions,
            keys: workload.keys,
            filler_bytes,
            pool_starts: pool_starts as u64,
            pool,
        }
    }

    /// The partition and key of a producer's `index`th record. Keys are drawn evenly and each
    /// keeps to one partition; without keys, partitions take turns.
    pub fn route(&self, producer: u32, index: u64) -> (u32, Option<Key>) {
        let partitions = u64::from(self.partitions);
        if self.keys == 0 {
            return (((index + u64::from(producer)) % partitions) as u32, None);
        }
        let key = mix(mix(self.seed, producer.into()), index) % self.keys;
        ((key % partitions) as u32, Some(key.to_be_bytes()))
    }

    /// Replaces the contents of `value`.
    pub fn write(&self, stamp: Stamp, key: Option<Key>, value: &mut Vec<u8>) {
        value.clear();
        value.extend_from_slice(&stamp.sequence.to_le_bytes());
        value.extend_from_slice(&stamp.due_nanos.to_le_bytes());
        value.extend_from_slice(&stamp.producer.to_le_bytes());
        value.extend_from_slice(&self.check(stamp, key).to_le_bytes());
        value.extend_from_slice(self.filler(stamp));
    }

    /// The record's stamp, or `None` unless it is exactly what this run wrote to that partition.
    pub fn read(&self, partition: u32, key: Option<&[u8]>, value: Option<&[u8]>) -> Option<Stamp> {
        let key = key.map(Key::try_from).transpose().ok()?;
        let (sequence, rest) = value?.split_first_chunk()?;
        let (due_nanos, rest) = rest.split_first_chunk()?;
        let (producer, rest) = rest.split_first_chunk()?;
        let (check, filler) = rest.split_first_chunk()?;
        let stamp = Stamp {
            producer: u32::from_le_bytes(*producer),
            partition,
            sequence: u64::from_le_bytes(*sequence),
            due_nanos: u64::from_le_bytes(*due_nanos),
        };
        let intact = u32::from_le_bytes(*check) == self.check(stamp, key)
            && stamp.producer < self.producers
            && key.is_some() == (self.keys > 0)
            && filler == self.filler(stamp);
        intact.then_some(stamp)
    }

    fn stream_seed(&self, stamp: Stamp) -> u64 {
        let stream = u64::from(stamp.producer) << 32 | u64::from(stamp.partition);
        mix(self.seed, stream)
    }

    fn check(&self, stamp: Stamp, key: Option<Key>) -> u32 {
        let timed = mix(
            mix(self.stream_seed(stamp), stamp.sequence),
            stamp.due_nanos,
        );
        mix(timed, key.map_or(0, u64::from_be_bytes)) as u32
    }

    /// A stream walks through the pool, so the records of a batch never share filler.
    fn filler(&self, stamp: Stamp) -> &[u8] {
        let walked = stamp.sequence.wrapping_mul(self.filler_bytes as u64);
        let start = self.stream_seed(stamp).wrapping_add(walked) & (self.pool_starts - 1);
        &self.pool[start as usize..][..self.filler_bytes]
    }
}

pub fn hash(bytes: &[u8]) -> u64 {
    bytes.iter().map(|byte| u64::from(*byte)).fold(0, mix)
}

/// Folds a word into a hash, with SplitMix64's finaliser.
pub fn mix(hash: u64, word: u64) -> u64 {
    let mut bits = (hash ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::tests::workload;

    const STAMP: Stamp = Stamp {
        producer: 1,
        partition: 3,
        sequence: 77,
        due_nanos: 123_456,
    };
    const KEY: Key = 3u64.to_be_bytes();

    fn written(options: &str, seed: u64) -> (Payloads, Vec<u8>) {
        let payloads = Payloads::new(&workload(&format!("--producers 2 {options}")), seed);
        let mut value = Vec::new();
        payloads.write(STAMP, Some(KEY), &mut value);
        (payloads, value)
    }

    #[test]
    fn a_record_of_any_size_comes_back_with_its_stamp() {
        for bytes in [STAMP_BYTES, 100, 5_000_000] {
            let (payloads, value) = written(&format!("--keys 9 --record-size {bytes}"), 1);
            assert_eq!(value.len(), bytes);
            assert_eq!(payloads.read(3, Some(&KEY), Some(&value)), Some(STAMP));
        }
    }

    #[test]
    fn any_flipped_bit_or_lost_tail_is_damage() {
        let (payloads, value) = written("--keys 9 --record-size 100", 1);
        for bit in 0..value.len() * 8 {
            let mut flipped = value.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(payloads.read(3, Some(&KEY), Some(&flipped)), None);
            assert_eq!(payloads.read(3, Some(&KEY), Some(&value[..bit / 8])), None);
        }
        assert_eq!(payloads.read(3, Some(&KEY), None), None);
    }

    #[test]
    fn a_record_with_the_wrong_partition_key_or_run_is_damage() {
        let (payloads, value) = written("--keys 9 --record-size 24", 1);
        let (other_run, _) = written("--keys 9 --record-size 24", 2);
        assert_eq!(payloads.read(4, Some(&KEY), Some(&value)), None);
        assert_eq!(payloads.read(3, Some(&[9; 8]), Some(&value)), None);
        assert_eq!(payloads.read(3, None, Some(&value)), None);
        assert_eq!(other_run.read(3, Some(&KEY), Some(&value)), None);
    }

    #[test]
    fn compressibility_is_the_share_of_zeros() {
        let (_, value) = written("--record-size 100kB --compressibility 75%", 1);
        let zeros = value.iter().filter(|byte| **byte == 0).count();
        assert!((74_000..76_000).contains(&zeros), "{zeros}");
    }

    #[test]
    fn every_key_is_used_and_keeps_to_one_partition() {
        let (payloads, _) = written("--keys 10 --partitions 4", 1);
        let routes: std::collections::BTreeSet<_> = (0..1000)
            .map(|index| payloads.route(index as u32 % 2, index))
            .collect();
        assert_eq!(routes.len(), 10);
    }
}
