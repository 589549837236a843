//! Reads batches: from the tail if it holds them, and else from a segment, which leaves the tails
//! as they are.

use std::rc::Rc;

use super::Store;
use crate::protocol::Offset;
use crate::protocol::batch::{Batch, HEADER_BYTES};
use crate::storage::StorageError;
use crate::storage::disk::{Disk, OpenMode};
use crate::storage::log::{Cursor, INTERVAL_BYTES, Log, ReadLimit};
use crate::storage::scanner::Scanner;

/// The most that one read takes from a segment, but for a single larger batch.
pub const MAX_WINDOW_BYTES: usize = 4 << 20;
/// How many reads in a row may find no record before their reader is told how far they got.
const MAX_EMPTY_READS: usize = 256;

/// A stretch of one segment to be read.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    /// Reading starts here, and skips up to the batch that holds `offset`.
    pub from: Cursor,
    pub offset: Offset,
    pub limit: ReadLimit,
}

/// Consecutive batches, and the boundary before them.
pub(super) struct Loaded {
    pub start: Cursor,
    pub batches: Vec<Batch>,
}

impl<D: Disk> Store<D> {
    /// The batches from the one that holds `offset`, or `None` if they must be read from disk.
    pub fn read_cached(&self, log: &Log, offset: Offset, limit: ReadLimit) -> Option<Vec<Batch>> {
        self.expect_reader(log);
        log.read_tail(offset, limit)
    }

    /// Has the log's new batches stay in the cache for a while.
    pub fn expect_reader(&self, log: &Log) {
        log.state_mut().read_at = Some(self.ticks.get());
    }

    /// Some batches from the one that holds `offset`: fewer than fit at the end of a segment,
    /// and none if they have been deleted meanwhile. Compaction leaves batches without records, of
    /// which a gap is made to start at `offset`. This may not be cancelled.
    pub async fn read(
        &self,
        log: &Rc<Log>,
        offset: Offset,
        mut limit: ReadLimit,
    ) -> Result<Vec<Batch>, StorageError> {
        if let Some(batches) = log.read_tail(offset, limit) {
            return Ok(batches);
        }
        limit.max_bytes = limit.max_bytes.min(MAX_WINDOW_BYTES);
        let loaded = match self.read_ahead.take(log.id(), offset).await {
            Some(loaded) => Some(loaded),
            None => self.seek_and_load(log, offset, limit).await?,
        };
        let Some(Loaded { start, mut batches }) = loaded else {
            return Ok(Vec::new());
        };
        let mut admits = limit.admitting();
        batches.truncate(
            batches
                .iter()
                .take_while(|batch| admits(&batch.header))
                .count(),
        );
        if !batches.is_empty() {
            let next = batches
                .iter()
                .fold(start, |cursor, batch| cursor.after(&batch.header));
            self.start_read_ahead(log, next, limit);
            batches[0].start_gap_at(offset);
        }
        Ok(batches)
    }

    /// Like `read`, but it goes on past batches that compaction has emptied, across segments. Some
    /// clients fail on a reply of nothing else, which is left for when no record follows soon.
    pub async fn read_records(
        &self,
        log: &Rc<Log>,
        mut offset: Offset,
        limit: ReadLimit,
    ) -> Result<Vec<Batch>, StorageError> {
        let mut batches = Vec::new();
        for _ in 0..MAX_EMPTY_READS {
            batches = self.read(log, offset, limit).await?;
            let is_empty = |batch: &Batch| batch.header.record_count() == 0;
            match batches.last().map(|last| last.header.end_offset()) {
                Some(end) if end < limit.end && batches.iter().all(is_empty) => offset = end,
                _ => break,
            }
        }
        Ok(batches)
    }

    /// The boundary before the flushed batch that holds `offset`, as seen from the segment that
    /// holds the batch before that.
    pub(super) async fn boundary_before(
        &self,
        log: &Rc<Log>,
        offset: Offset,
    ) -> Result<Option<Cursor>, StorageError> {
        let nothing = ReadLimit {
            end: offset,
            max_bytes: 0,
            at_least_one: false,
        };
        let found = match self.seek_and_load(log, offset, nothing).await {
            Ok(loaded) => loaded.map(|loaded| loaded.start),
            Err(error) => Some(log.state_mut().boundary_in_damage(offset).ok_or(error)?),
        };
        Ok(
            found.map(|start| match log.state().segment(start.offset + -1) {
                Some(earlier) if start.position == 0 => earlier.end(),
                _ => start,
            }),
        )
    }

    /// An error is that of damage at `offset` itself, unless the disk cannot be asked.
    async fn seek_and_load(
        &self,
        log: &Rc<Log>,
        offset: Offset,
        limit: ReadLimit,
    ) -> Result<Option<Loaded>, StorageError> {
        let _files = log.files.read().await;
        self.load_index(log, offset).await;
        let mut may_try_again = true;
        loop {
            if let Some(damage) = log.state().damage_at(offset) {
                return Err(damage.cause.clone());
            }
            let Some(from) = log.state().seek(offset) else {
                return Ok(None);
            };
            let window = Window {
                from,
                offset,
                limit,
            };
            let error = match self.load(log, window).await {
                Err(error) if !error.is_out_of_files() => error,
                outcome => return outcome,
            };
            // With intact batches it was the index, which is gone now, or a passing error.
            if !self.assess(log, offset).await? && !std::mem::take(&mut may_try_again) {
                return Err(error);
            }
        }
    }

    /// The caller shares `log.files`.
    pub(super) async fn load(
        &self,
        log: &Log,
        window: Window,
    ) -> Result<Option<Loaded>, StorageError> {
        let _slot = self.read_slots.acquire().await;
        let flushed = log
            .state()
            .segment(window.offset)
            .map(|segment| (segment.base(), segment.flushed_bytes));
        let Some((base, flushed_bytes)) =
            flushed.filter(|&(_, bytes)| bytes > window.from.position)
        else {
            return Ok(None);
        };
        let file = self
            .files
            .open(&self.disk, log, base, OpenMode::Existing)
            .await?;
        let mut scanner = Scanner::new(
            &self.disk,
            &file.handle,
            &file.path,
            window.from,
            flushed_bytes,
        );
        let mut loaded = Loaded {
            start: window.from,
            batches: Vec::new(),
        };
        match scan(log, &mut scanner, window, &mut loaded).await {
            // Damage is reported to the reader that gets as far as it.
            Err(error) if loaded.batches.is_empty() => return Err(error),
            _ => {}
        }
        Batch::release_buffer(&mut loaded.batches, |batch| batch, INTERVAL_BYTES as usize);
        Ok(Some(loaded))
    }
}

async fn scan<D: Disk>(
    log: &Log,
    scanner: &mut Scanner<'_, D>,
    window: Window,
    loaded: &mut Loaded,
) -> Result<(), StorageError> {
    let mut admits = window.limit.admitting();
    let mut wanted_bytes = window.limit.max_bytes + HEADER_BYTES;
    loop {
        let before = scanner.cursor();
        let is_seeking = loaded.batches.is_empty() && before.offset < window.offset;
        let read_bytes = if is_seeking {
            INTERVAL_BYTES as usize
        } else {
            wanted_bytes
        };
        let Some(header) = scanner.peek(read_bytes).await? else {
            return Ok(());
        };
        let is_wanted = header.end_offset() > window.offset;
        if is_wanted && !admits(&header) {
            return Ok(());
        }
        let batch = scanner.next(read_bytes).await?.expect("it has a header");
        let mut state = log.state_mut();
        state.observe_read(before, scanner.cursor());
        if !is_wanted {
            loaded.start = scanner.cursor();
            continue;
        }
        (state.check_epoch(&header)).map_err(|epoch| scanner.wrong_epoch(before, epoch))?;
        wanted_bytes = wanted_bytes.saturating_sub(batch.size());
        loaded.batches.push(batch);
    }
}
