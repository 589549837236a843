//! A close look at a segment's file. It is opened by its path, since a handle that the store has
//! kept would go on reading a file that has been deleted.

use std::path::PathBuf;

use crate::protocol::Offset;
use crate::protocol::batch::{BatchHeader, HEADER_BYTES};
use crate::runtime;
use crate::storage::disk::{BLOCK_BYTES, Disk, OpenMode};
use crate::storage::log::{Cursor, Index, Log};
use crate::storage::scanner::Scanner;
use crate::storage::{Printable, StorageError, layout, trash};

const READ_BYTES: usize = 256 << 10;

/// The caller shares `log.files` for as long as this lives.
pub(super) struct Inspection<'a, D: Disk> {
    disk: &'a D,
    log: &'a Log,
    file: D::File,
    path: PathBuf,
    base: Offset,
    /// Of what had reached the file when it was opened.
    pub end: Cursor,
}

/// Where a walk met a batch that is not as it was written.
pub(super) struct Fault {
    pub at: Cursor,
    pub cause: StorageError,
}

impl<'a, D: Disk> Inspection<'a, D> {
    /// Opens the segment that holds `offset`, which the log must have.
    pub async fn open(disk: &'a D, log: &'a Log, offset: Offset) -> Result<Self, StorageError> {
        let (name, end) = {
            let state = log.state();
            let segment = state.segment(offset).expect("files are shared");
            (segment.extent.name(), state.stored_end(segment))
        };
        let path = layout::segment(&log.directory, name);
        let file = disk.open(&path, OpenMode::Existing).await;
        Ok(Self {
            disk,
            log,
            file: file.map_err(StorageError::io("open", &path))?,
            path,
            base: name.base,
            end,
        })
    }

    /// Checks batches up to the end, or up to a boundary that `is_far_enough`, and returns that.
    /// `from` must be a true boundary: an index that then disagrees with the batches is dropped.
    pub async fn check(
        &self,
        from: Cursor,
        is_far_enough: impl Fn(Cursor) -> bool,
    ) -> Result<Cursor, Fault> {
        let mut is_index_wrong = false;
        let walked = self.walk(from, |before, after| {
            let state = &mut *self.log.state_mut();
            let segment = state.segment_mut(self.base).expect("files are shared");
            if !segment.index.agrees(before, after) {
                (segment.index, is_index_wrong) = (Index::empty(), true);
            }
            state.observe_read(before, after);
            is_far_enough(after)
        });
        let walked = walked.await;
        if is_index_wrong {
            let path = layout::index(
                &self.log.directory,
                self.log.state().segment_name(self.base),
            );
            tracing::warn!(
                "{} does not fit its segment, and is rebuilt",
                Printable(&path)
            );
            trash::remove_now(self.disk, &path).await.ok();
        }
        walked
    }

    /// A boundary at or before `offset` that the file bears out, or else the earliest there is.
    pub async fn foothold(&self, mut offset: Offset) -> Cursor {
        loop {
            let found = self.log.state().seek(offset).expect("files are shared");
            offset = found.offset + -1;
            let is_earliest = offset < self.base || self.log.state().damage_at(offset).is_some();
            if is_earliest || self.header_at(found).await.is_some() {
                return found;
            }
        }
    }

    /// The first boundary after a bad batch from which reading may go on.
    pub async fn end_of_damage(&self, mut bad: Cursor) -> Cursor {
        // Most damage leaves the headers alone, and then each leads to the next.
        while let Some(header) = self.header_at(bad).await {
            let next = self.bounded(bad.after(&header));
            if next == self.end {
                return next;
            }
            if self.header_at(next).await.is_none() {
                break;
            }
            if self.walk(next, |_, _| true).await.is_ok() {
                return next;
            }
            bad = next;
        }
        self.search_after(bad).await
    }

    /// A record's value may itself hold batches. So a header that is found among the bytes counts
    /// only if intact batches lead from it to a boundary that the index or the checkpoint names.
    async fn search_after(&self, bad: Cursor) -> Cursor {
        let mut position = bad.position + 1;
        while let Some(found) = self.find_header(position, bad.offset).await {
            if self.is_known(found) {
                return found;
            }
            match self.walk(found, |_, after| self.is_known(after)).await {
                Ok(_) => return found,
                Err(fault) => position = fault.at.position + 1,
            }
        }
        self.end
    }

    /// The next place that looks like the start of a batch of this segment past `offset`.
    async fn find_header(&self, mut position: u64, offset: Offset) -> Option<Cursor> {
        let is_plausible = |header: &BatchHeader| {
            (offset + 1..self.end.offset).contains(&header.base_offset())
                && self.log.state().check_epoch(header).is_ok()
        };
        while position < self.end.position {
            let start = position - position % BLOCK_BYTES as u64;
            // What the drive cannot read is passed over.
            if let Ok(bytes) = (self.disk.read(&self.file, start, READ_BYTES + BLOCK_BYTES)).await {
                let headers = bytes.windows(HEADER_BYTES).zip(start..self.end.position);
                let mut headers = headers.skip((position - start) as usize);
                let found = headers.find_map(|(bytes, position)| {
                    let header = BatchHeader::parse(bytes).ok().filter(is_plausible)?;
                    Some(Cursor {
                        offset: header.base_offset(),
                        position,
                        ..self.end
                    })
                });
                if found.is_some() || bytes.len() < READ_BYTES {
                    return found;
                }
            }
            position = start + READ_BYTES as u64;
            runtime::yield_if_needed().await;
        }
        None
    }

    async fn walk(
        &self,
        from: Cursor,
        mut is_far_enough: impl FnMut(Cursor, Cursor) -> bool,
    ) -> Result<Cursor, Fault> {
        let mut scanner = self.scanner(from);
        loop {
            let at = scanner.cursor();
            let fault = |cause| Fault { at, cause };
            let Some(batch) = scanner.next(READ_BYTES).await.map_err(fault)? else {
                return Ok(at);
            };
            let after = scanner.cursor();
            if let Err(epoch) = self.log.state().check_epoch(&batch.header) {
                return Err(fault(scanner.wrong_epoch(at, epoch)));
            }
            let is_last = after.position >= self.end.position;
            if after.offset > self.end.offset || is_last != (after.offset == self.end.offset) {
                let cause = "it does not fit the segment's end";
                return Err(fault(scanner.damage_at(at, cause)));
            }
            if is_far_enough(at, after) {
                return Ok(after);
            }
            runtime::yield_if_needed().await;
        }
    }

    async fn header_at(&self, at: Cursor) -> Option<BatchHeader> {
        let header = self.scanner(at).peek(HEADER_BYTES).await.ok()?;
        header.filter(|_| at.offset < self.end.offset)
    }

    fn is_known(&self, boundary: Cursor) -> bool {
        let state = self.log.state();
        let segment = state.segment(self.base).expect("files are shared");
        let indexed = segment.seek_offset(boundary.offset);
        [self.end, indexed]
            .map(|it| self.bounded(it))
            .contains(&self.bounded(boundary))
    }

    /// The timestamps in a damaged stretch are unknown, but none is above the segment's.
    fn bounded(&self, cursor: Cursor) -> Cursor {
        Cursor {
            max_timestamp: self.end.max_timestamp,
            ..cursor
        }
    }

    fn scanner(&self, from: Cursor) -> Scanner<'_, D> {
        Scanner::new(self.disk, &self.file, &self.path, from, self.end.position)
    }
}
