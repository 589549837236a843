//! Turns one partition's fetched batches into records, a batch at a time. Pure.
//!
//! This runs in the caller's task, so only one batch is decompressed ahead of the caller, and the
//! records are made on the core that will use them.

use std::sync::Arc;

use bytes::Bytes;

use super::record::{ConsumedRecord, Origin, TimestampType};
use crate::protocol::batch::RecordIter;
use crate::protocol::{self, Batch, BatchError, Offset};

pub struct Reader {
    topic: Arc<str>,
    partition: i32,
    verify_checksums: bool,
    batches: Bytes,
    current: Option<OpenBatch>,
    /// The next offset to hand out. The first batch may start before it.
    pub position: Offset,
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
        position: Offset,
        batches: Bytes,
        verify_checksums: bool,
    ) -> Self {
        Self {
            topic,
            partition,
            verify_checksums,
            batches,
            current: None,
            position,
        }
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<ConsumedRecord>, BatchError> {
        loop {
            if let Some(batch) = &mut self.current {
                for record in &mut batch.records {
                    let record = record?;
                    if record.offset >= self.position {
                        self.position = record.offset + 1;
                        let origin = batch.origin.clone();
                        return Ok(Some(ConsumedRecord { origin, record }));
                    }
                }
                // Compaction may have removed the batch's last records.
                self.position = self.position.max(batch.end);
                self.current = None;
            }
            let Some(batch) = Batch::split_from(&mut self.batches)? else {
                return Ok(None);
            };
            self.open(&batch)?;
        }
    }

    fn open(&mut self, batch: &Batch) -> Result<(), BatchError> {
        let header = &batch.header;
        if self.verify_checksums {
            batch.verify_crc()?;
        }
        if header.is_control() || header.end_offset() <= self.position {
            self.position = self.position.max(header.end_offset());
            return Ok(());
        }
        self.current = Some(OpenBatch {
            origin: Arc::new(Origin {
                topic: self.topic.clone(),
                partition: self.partition,
                leader_epoch: Some(header.leader_epoch().0).filter(|epoch| *epoch >= 0),
                timestamp_type: match header.timestamp_type() {
                    protocol::TimestampType::CreateTime => TimestampType::CreateTime,
                    protocol::TimestampType::LogAppendTime => TimestampType::LogAppendTime,
                },
            }),
            records: batch.records()?,
            end: header.end_offset(),
        });
        Ok(())
    }
}
