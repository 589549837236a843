//! The control batch that ends a transaction in one partition.

use super::{Batch, BatchBuilder};
use crate::protocol::{Compression, ProducerId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "broker",
    derive(rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)
)]
pub struct Marker {
    pub producer: ProducerId,
    pub producer_epoch: i16,
    pub is_commit: bool,
    pub coordinator_epoch: i32,
    /// The batch's timestamp. It is the same on every copy of one decision and later on the next, so
    /// a partition can tell a repeat from a marker for the transaction that it has open.
    pub decided_ms: i64,
}

/// The coordinator's word that a transaction is under way and has a partition. It holds there until
/// a marker later than `after_ms` arrives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "broker",
    derive(rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)
)]
pub struct Clearance {
    pub after_ms: i64,
    /// No earlier transaction had this producer id and epoch, so its sequences start at 0.
    pub is_first_of_epoch: bool,
}

impl Clearance {
    /// One that says nothing of sequences.
    pub const fn after(after_ms: i64) -> Self {
        Self {
            after_ms,
            is_first_of_epoch: false,
        }
    }
}

impl Marker {
    pub fn to_batch(&self) -> Batch {
        // The key and the value each start with a version of 0.
        let key = [0, 0, 0, u8::from(self.is_commit)];
        let value = [&[0, 0][..], &self.coordinator_epoch.to_be_bytes()].concat();
        let mut builder = BatchBuilder::new();
        builder.append(self.decided_ms, Some(&key), Some(&value), []);
        let mut batch = builder.finish(Compression::None);
        batch.header.set_transactional();
        batch.header.set_control();
        batch.set_producer(self.producer, self.producer_epoch, -1);
        batch
    }

    /// `None` for any other batch, also one whose record compaction has removed.
    pub fn parse(batch: &Batch) -> Option<Self> {
        let header = &batch.header;
        if !header.is_control() {
            return None;
        }
        let record = batch.records().ok()?.next()?.ok()?;
        let is_commit = match record.key?.get(2..4)? {
            [0, 0] => false,
            [0, 1] => true,
            _ => return None,
        };
        Some(Self {
            producer: header.producer_id(),
            producer_epoch: header.producer_epoch(),
            is_commit,
            coordinator_epoch: i32::from_be_bytes(*record.value?.get(2..)?.first_chunk()?),
            decided_ms: header.max_timestamp(),
        })
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::records::RecordBatchDecoder;

    use super::*;

    #[test]
    fn a_marker_has_kafkas_layout_and_is_read_back() {
        for (is_commit, kind) in [(false, 0), (true, 1)] {
            let marker = Marker {
                producer: ProducerId(5),
                producer_epoch: 2,
                is_commit,
                coordinator_epoch: 258,
                decided_ms: 1000,
            };
            let batch = marker.to_batch();
            assert_eq!(Marker::parse(&batch), Some(marker));

            let theirs = RecordBatchDecoder::decode(&mut batch.to_bytes()).unwrap();
            let [record] = &theirs.records[..] else {
                panic!("a marker has one record");
            };
            assert!(record.control && record.transactional);
            assert_eq!(record.key.as_deref(), Some(&[0, 0, 0, kind][..]));
            assert_eq!(record.value.as_deref(), Some(&[0, 0, 0, 0, 1, 2][..]));
        }
    }
}
