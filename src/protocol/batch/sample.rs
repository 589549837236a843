//! Batches for the tests of other modules.

use super::{Batch, BatchBuilder, Marker};
use crate::protocol::{Compression, LeaderEpoch, Offset, ProducerId};

/// A batch of one record, until told otherwise.
pub struct Sample {
    offset: Offset,
    epoch: LeaderEpoch,
    producer: Option<(ProducerId, i16, i32)>,
    is_transactional: bool,
    timestamps: Vec<i64>,
    value: Vec<u8>,
}

impl Sample {
    pub fn at(offset: Offset) -> Self {
        Self {
            offset,
            epoch: LeaderEpoch(0),
            producer: None,
            is_transactional: false,
            timestamps: vec![0],
            value: Vec::new(),
        }
    }

    pub fn epoch(self, epoch: LeaderEpoch) -> Self {
        Self { epoch, ..self }
    }

    pub fn producer(mut self, id: i64, epoch: i16, sequence: i32) -> Self {
        self.producer = Some((ProducerId(id), epoch, sequence));
        self
    }

    pub fn transactional(mut self) -> Self {
        self.is_transactional = true;
        self
    }

    /// A marker in place of the records, decided at the time of its offset.
    pub fn marker(self, is_commit: bool) -> Batch {
        let (producer, producer_epoch, _) = self.producer.expect("a marker has a producer");
        let marker = Marker {
            producer,
            producer_epoch,
            is_commit,
            coordinator_epoch: 0,
            decided_ms: self.offset.0,
        };
        let mut batch = marker.to_batch();
        batch.stamp(self.offset, self.epoch);
        batch
    }

    /// One record for each timestamp.
    pub fn timestamps(mut self, timestamps: impl IntoIterator<Item = i64>) -> Self {
        self.timestamps = timestamps.into_iter().collect();
        self
    }

    pub fn value(self, value: Vec<u8>) -> Self {
        Self { value, ..self }
    }

    pub fn batch(self) -> Batch {
        let mut builder = BatchBuilder::new();
        for timestamp in self.timestamps {
            builder.append(timestamp, None, Some(&self.value), []);
        }
        let mut batch = builder.finish(Compression::None);
        if let Some((id, epoch, sequence)) = self.producer {
            batch.set_producer(id, epoch, sequence);
        }
        if self.is_transactional {
            batch.set_transactional();
        }
        batch.stamp(self.offset, self.epoch);
        batch
    }
}
