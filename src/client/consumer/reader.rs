//! Turns one partition's fetched batches into records, a batch at a time. Pure.
//!
//! This runs in the caller's task, so only one batch is decompressed ahead of the caller, and the
//! records are made on the core that will use them.

use std::sync::Arc;

use bytes::Bytes;

use super::aborted::Aborted;
use super::record::{ConsumedRecord, Origin, TimestampType};
use crate::client::group::Mark;
use crate::client::{Error, ErrorKind};
use crate::protocol::batch::RecordIter;
use crate::protocol::{self, Batch, BatchError, LeaderEpoch, Offset};

pub struct Reader {
    topic: Arc<str>,
    partition: i32,
    verify_checksums: bool,
    batches: Bytes,
    aborted: Aborted,
    current: Option<OpenBatch>,
    /// The next offset to hand out. The first batch may start before it.
    position: Offset,
    epoch: LeaderEpoch,
    /// From where to read the first record handed out again.
    first_given: Option<Mark>,
    /// Handed out and put back, so it comes next.
    returned: Option<ConsumedRecord>,
}

struct OpenBatch {
    origin: Arc<Origin>,
    records: RecordIter,
    end: Offset,
}

impl Reader {
    pub fn new(
        topic: Arc<str>,
        partition: i32,
        start: Mark,
        batches: Bytes,
        aborted: Aborted,
        verify_checksums: bool,
    ) -> Self {
        Self {
            topic,
            partition,
            verify_checksums,
            batches,
            aborted,
            first_given: None,
            returned: None,
            current: None,
            position: start.offset,
            epoch: start.epoch,
        }
    }

    /// Just past the last record handed out.
    #[inline]
    pub fn mark(&self) -> Mark {
        let (offset, epoch) = (self.position, self.epoch);
        Mark { offset, epoch }
    }

    pub fn take_first_given(&mut self) -> Option<Mark> {
        self.first_given.take()
    }

    /// Moves past the markers and aborted batches that come next, so that a commit covers them.
    pub fn pass_hidden(&mut self) {
        if (self.current.as_ref()).is_some_and(|batch| self.position < batch.end) {
            return;
        }
        let mut rest = self.batches.clone();
        while let Ok(Some(batch)) = Batch::split_from(&mut rest)
            && self.passes(&batch).unwrap_or(false)
        {
            self.batches = rest.clone();
        }
    }

    pub fn describe(&self, fault: &BatchError) -> Error {
        let offset = self.position;
        let message = format!("cannot read offset {offset}: {fault}; seek past it to go on");
        Error::new(ErrorKind::CorruptRecord, message).in_partition(&self.topic, self.partition)
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<ConsumedRecord>, BatchError> {
        if self.returned.is_some() {
            return Ok(self.hand_out_again());
        }
        loop {
            if let Some(batch) = &mut self.current {
                while let Some(record) = batch.records.next_place() {
                    let record = record?;
                    if record.offset >= self.position {
                        // The epoch may be this record's, and a mark needs that of the one before.
                        self.first_given.get_or_insert(Mark::at(self.position));
                        self.position = record.offset + 1;
                        let origin = batch.origin.clone();
                        return Ok(Some(ConsumedRecord::new(origin, record)));
                    }
                }
                // Compaction may have removed the batch's last records.
                self.position = self.position.max(batch.end);
                self.current = None;
            }
            let Some(batch) = Batch::split_from(&mut self.batches)? else {
                return Ok(None);
            };
            if !self.passes(&batch)? {
                self.open(&batch)?;
            }
        }
    }

    /// Undoes the last call of [`next`](Self::next), which gave `record`.
    pub fn put_back(&mut self, record: ConsumedRecord) {
        // A mark needs the epoch of the record before, which may be another.
        (self.position, self.epoch) = (Offset(record.offset()), LeaderEpoch::NONE);
        self.returned = Some(record);
    }

    #[cold]
    fn hand_out_again(&mut self) -> Option<ConsumedRecord> {
        let record = self.returned.take()?;
        self.first_given.get_or_insert(Mark::at(self.position));
        self.position = Offset(record.offset()) + 1;
        self.epoch = record.leader_epoch().map_or(LeaderEpoch::NONE, LeaderEpoch);
        Some(record)
    }

    /// Moves past the batch if it has nothing to hand out.
    fn passes(&mut self, batch: &Batch) -> Result<bool, BatchError> {
        let header = &batch.header;
        if self.verify_checksums {
            batch.verify_crc()?;
        }
        let is_hidden = self.aborted.hides(header);
        if header.end_offset() <= self.position {
            return Ok(true);
        }
        if is_hidden {
            (self.position, self.epoch) = (header.end_offset(), header.leader_epoch());
        }
        Ok(is_hidden)
    }

    fn open(&mut self, batch: &Batch) -> Result<(), BatchError> {
        let header = &batch.header;
        let records = batch.records()?;
        self.epoch = header.leader_epoch();
        self.current = Some(OpenBatch {
            origin: Arc::new(Origin {
                buffer: records.buffer().clone(),
                topic: self.topic.clone(),
                partition: self.partition,
                leader_epoch: Some(header.leader_epoch().0).filter(|epoch| *epoch >= 0),
                timestamp_type: match header.timestamp_type() {
                    protocol::TimestampType::CreateTime => TimestampType::CreateTime,
                    protocol::TimestampType::LogAppendTime => TimestampType::LogAppendTime,
                },
            }),
            records,
            end: header.end_offset(),
        });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::batch::Marker;
    use crate::protocol::messages::fetch::AbortedTransaction;
    use crate::protocol::{BatchBuilder, Compression, ProducerId};

    fn record_of(producer: i64) -> Batch {
        let mut builder = BatchBuilder::new();
        builder.append(0, None, None, []);
        let mut batch = builder.finish(Compression::None);
        batch.set_producer(ProducerId(producer), 0, 0);
        batch.set_transactional();
        batch
    }

    fn marker_of(producer: i64, is_commit: bool) -> Batch {
        let marker = Marker {
            producer: ProducerId(producer),
            producer_epoch: 0,
            is_commit,
            coordinator_epoch: 0,
            decided_ms: 0,
        };
        marker.to_batch()
    }

    #[test]
    fn aborted_records_are_passed_among_committed_ones_of_the_same_and_other_producers() {
        let batches = [
            record_of(1),
            record_of(2),
            marker_of(1, false),
            record_of(1),
            marker_of(1, true),
            record_of(1),
            marker_of(2, true),
            marker_of(1, false),
        ];
        let mut bytes = Vec::new();
        for (mut batch, offset) in batches.into_iter().zip(10..) {
            batch.stamp(Offset(offset), LeaderEpoch(0));
            bytes.extend(batch.to_bytes());
        }
        // The earlier one began before this fetch.
        let aborted = [15, 4].map(|first| AbortedTransaction {
            producer_id: ProducerId(1),
            first_offset: Offset(first),
        });
        let (start, aborted) = (Mark::at(Offset(10)), Aborted::new(aborted.into()));
        let mut reader = Reader::new("topic".into(), 0, start, bytes.into(), aborted, true);
        for (offset, resume_at) in [(11, 13), (13, 18)] {
            assert_eq!(reader.next().unwrap().unwrap().offset(), offset);
            reader.pass_hidden();
            assert_eq!(reader.mark().offset, Offset(resume_at));
        }
        assert_eq!(reader.take_first_given(), Some(Mark::at(Offset(11))));
        assert!(reader.next().unwrap().is_none());
    }

    #[test]
    fn a_header_name_that_is_not_utf8_is_mended_and_its_neighbours_are_kept() {
        let mut builder = BatchBuilder::new();
        builder.append(0, None, None, [("a", Some(&b"1"[..])), ("b?", None)]);
        let mut bytes = builder.finish(Compression::None).to_bytes().to_vec();
        *bytes.iter_mut().rfind(|byte| **byte == b'?').unwrap() = 0xff;
        let mut reader = Reader::new(
            "topic".into(),
            0,
            Mark::at(Offset::ZERO),
            bytes.into(),
            Aborted::default(),
            false,
        );
        let record = reader.next().unwrap().unwrap();
        let headers: Vec<_> = record.headers().map(|it| (it.name, it.value)).collect();
        assert_eq!(headers, [("a", Some(&b"1"[..])), ("b\u{fffd}", None)]);
    }
}
