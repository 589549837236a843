//! Finds records by their timestamps.

use std::ops::{ControlFlow, Range};
use std::rc::Rc;

use super::Store;
use crate::protocol::Offset;
use crate::protocol::batch::Batch;
use crate::storage::StorageError;
use crate::storage::disk::Disk;
use crate::storage::log::{Cursor, Extent, INTERVAL_BYTES, Log, ReadLimit, Segment};

/// A record's offset and timestamp.
pub type Found = Option<(Offset, i64)>;

impl<D: Disk> Store<D> {
    /// The first record below `end` that is at or after `timestamp`. This may not be cancelled.
    pub async fn find_timestamp(
        &self,
        log: &Rc<Log>,
        timestamp: i64,
        end: Offset,
    ) -> Result<Found, StorageError> {
        let visible = log.start()..end;
        for extent in extents(log, &visible)
            .into_iter()
            .filter(|extent| extent.end.max_timestamp >= timestamp)
        {
            let from = self
                .seek(log, extent.base, |segment| {
                    segment.seek_timestamp(timestamp)
                })
                .await;
            let offsets = from.offset.max(visible.start)..extent.end.offset.min(visible.end);
            let found = self.visit(log, offsets, |batch| {
                match batch.header.max_timestamp() >= timestamp {
                    true => batch
                        .find_timestamp(timestamp, visible.start)
                        .transpose()
                        .map_or(ControlFlow::Continue(()), ControlFlow::Break),
                    false => ControlFlow::Continue(()),
                }
            });
            if let Some(found) = found.await? {
                return found
                    .map(Some)
                    .map_err(|error| StorageError::corrupt(&log.directory, error.to_string()));
            }
        }
        Ok(None)
    }

    /// The first record below `end` with the largest timestamp. This may not be cancelled.
    pub async fn find_max_timestamp(
        &self,
        log: &Rc<Log>,
        end: Offset,
    ) -> Result<Found, StorageError> {
        // The indexes also count deleted records. Only if one of those is the latest of all must
        // the rest of the first segment be read.
        let bound = self.max_timestamp(log, end, true).await?;
        match self.find_timestamp(log, bound, end).await? {
            None => {
                self.find_timestamp(log, self.max_timestamp(log, end, false).await?, end)
                    .await
            }
            found => Ok(found),
        }
    }

    async fn max_timestamp(
        &self,
        log: &Rc<Log>,
        end: Offset,
        with_deleted: bool,
    ) -> Result<i64, StorageError> {
        let visible = log.start()..end;
        let mut latest = i64::MIN;
        for extent in extents(log, &visible) {
            let from = if extent.base < visible.start && !with_deleted {
                Cursor::first(visible.start)
            } else if extent.end.offset > visible.end {
                self.seek(log, extent.base, |segment| segment.seek_offset(visible.end))
                    .await
            } else {
                extent.end
            };
            latest = latest.max(from.max_timestamp);
            let offsets = from.offset.max(visible.start)..extent.end.offset.min(visible.end);
            self.visit(log, offsets, |batch| {
                latest = latest.max(max_timestamp_from(batch, visible.start));
                ControlFlow::<()>::Continue(())
            })
            .await?;
        }
        Ok(latest)
    }

    async fn seek(
        &self,
        log: &Rc<Log>,
        base: Offset,
        seek: impl FnOnce(&Segment) -> Cursor,
    ) -> Cursor {
        let _files = log.files.read().await;
        self.load_index(log, base).await;
        log.state().segment(base).map_or(Cursor::first(base), seek)
    }

    async fn visit<T>(
        &self,
        log: &Rc<Log>,
        mut offsets: Range<Offset>,
        mut visit: impl FnMut(&Batch) -> ControlFlow<T>,
    ) -> Result<Option<T>, StorageError> {
        let limit = ReadLimit {
            end: offsets.end,
            max_bytes: 2 * INTERVAL_BYTES as usize,
            at_least_one: true,
        };
        loop {
            let batches = self
                .read(log, offsets.start.max(log.start()), limit)
                .await?;
            let Some(last) = batches.last() else {
                return Ok(None);
            };
            offsets.start = last.header.end_offset();
            if let ControlFlow::Break(found) = batches.iter().try_for_each(&mut visit) {
                return Ok(Some(found));
            }
            crate::runtime::yield_if_needed().await;
        }
    }
}

fn extents(log: &Log, offsets: &Range<Offset>) -> Vec<Extent> {
    let overlaps = |extent: &Extent| extent.end.offset > offsets.start && extent.base < offsets.end;
    log.state()
        .segments
        .iter()
        .map(|segment| segment.extent)
        .filter(overlaps)
        .collect()
}

/// The largest timestamp among a batch's records at or after `start`.
fn max_timestamp_from(batch: &Batch, start: Offset) -> i64 {
    if batch.header.base_offset() >= start && batch.header.record_count() > 0 {
        return batch.header.max_timestamp();
    }
    let records = batch.records().into_iter().flatten().flatten();
    records
        .filter(|record| record.offset >= start)
        .map(|record| record.timestamp)
        .max()
        .unwrap_or(i64::MIN)
}
