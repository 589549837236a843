//! Which partition a record goes to when it names none.

use std::fmt;
use std::sync::Arc;

use super::Record;

/// How a producer spreads the records that do not name a partition.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Partitioner {
    /// By the murmur2 hash of the key, so that a key lands where the Java client puts it. Records
    /// without a key go as with [`Sticky`](Self::Sticky).
    #[default]
    ByKey,
    /// Fills one batch, then moves to another partition, passing over those that have no leader
    /// or a backlog. Keys play no part. This makes the largest batches.
    Sticky,
    /// Each record to the next partition. Keys play no part.
    RoundRobin,
    /// Made by [`Partitioner::custom`].
    Custom(CustomPartitioner),
}

impl Partitioner {
    /// Calls `choose` with each record and its topic's partition count, for a partition below that.
    ///
    /// It runs inside `send` with the producer locked, so it must not call the producer.
    ///
    /// ```
    /// use ringwake::client::{NewTopic, Partitioner, Record};
    ///
    /// # ringwake::internals::with_broker(async |bootstrap| {
    /// # let client = ringwake::client::Client::connect(bootstrap).await?;
    /// client.admin().create_topic(NewTopic::new("orders").partitions(3)).await?;
    /// let urgent_last = Partitioner::custom(|record, count| match record.get_header("urgent") {
    ///     Some(_) => count - 1,
    ///     None => 0,
    /// });
    /// let producer = client.producer().partitioner(urgent_last).build()?;
    /// let delivery = producer.send(Record::new("orders").header("urgent", "yes")).await?;
    /// assert_eq!(delivery.await?.partition, 2);
    /// # Ok(()) });
    /// ```
    pub fn custom(choose: impl Fn(&Record<'_>, i32) -> i32 + Send + Sync + 'static) -> Self {
        Self::Custom(CustomPartitioner(Arc::new(choose)))
    }
}

type Choose = dyn Fn(&Record<'_>, i32) -> i32 + Send + Sync;

/// The function given to [`Partitioner::custom`].
#[derive(Clone)]
pub struct CustomPartitioner(pub(super) Arc<Choose>);

impl fmt::Debug for CustomPartitioner {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("..")
    }
}

pub(super) fn partition_for_key(key: &[u8], partition_count: usize) -> usize {
    ((murmur2(key) & 0x7fff_ffff) % partition_count as u32) as usize
}

/// MurmurHash2 with the seed that Kafka uses.
fn murmur2(data: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const MULTIPLIER: u32 = 0x5bd1_e995;

    let (words, tail) = data.as_chunks::<4>();
    let mut hash = SEED ^ data.len() as u32;
    for word in words {
        let word = u32::from_le_bytes(*word).wrapping_mul(MULTIPLIER);
        hash = hash.wrapping_mul(MULTIPLIER) ^ (word ^ (word >> 24)).wrapping_mul(MULTIPLIER);
    }
    if !tail.is_empty() {
        let word = tail
            .iter()
            .rfold(0, |word, byte| word << 8 | u32::from(*byte));
        hash = (hash ^ word).wrapping_mul(MULTIPLIER);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(MULTIPLIER);
    hash ^ (hash >> 15)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_hash_as_they_do_in_the_java_client() {
        for (key, hash) in [
            ("21", -973932308),
            ("foobar", -790332482),
            ("a-little-bit-long-string", -985981536),
            ("a-little-bit-longer-string", -1486304829),
            ("abc", 479470107),
        ] {
            assert_eq!(murmur2(key.as_bytes()) as i32, hash, "{key}");
        }
    }
}
