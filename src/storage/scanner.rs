//! Reads a segment file batch by batch, and checks each before handing it out.

use std::path::Path;

use bytes::{Buf, Bytes};

use super::StorageError;
use super::disk::{BLOCK_BYTES, Disk};
use super::log::Cursor;
use crate::protocol::batch::{Batch, BatchHeader, HEADER_BYTES};
use crate::protocol::{LeaderEpoch, MAX_FRAME_BYTES};

pub struct Scanner<'a, D: Disk> {
    disk: &'a D,
    file: &'a D::File,
    path: &'a Path,
    cursor: Cursor,
    /// Bytes past this are padding, or still being written.
    end_position: u64,
    /// The bytes at the cursor.
    buffer: Bytes,
}

impl<'a, D: Disk> Scanner<'a, D> {
    pub fn new(
        disk: &'a D,
        file: &'a D::File,
        path: &'a Path,
        from: Cursor,
        end_position: u64,
    ) -> Self {
        Self {
            disk,
            file,
            path,
            cursor: from,
            end_position,
            buffer: Bytes::new(),
        }
    }

    /// The boundary before the next batch.
    pub fn cursor(&self) -> Cursor {
        self.cursor
    }

    /// The header of the next batch, or `None` at the end. If it must read, it reads about
    /// `read_bytes`. Anything but a batch that continues the last one is `Corrupt`.
    pub async fn peek(&mut self, read_bytes: usize) -> Result<Option<BatchHeader>, StorageError> {
        if self.cursor.position >= self.end_position {
            return Ok(None);
        }
        self.fill(HEADER_BYTES, read_bytes).await?;
        let header = BatchHeader::parse(&self.buffer).map_err(|error| self.damage(error))?;
        // The batch's CRC does not cover its base offset.
        if header.base_offset() != self.cursor.offset {
            return Err(self.damage(format_args!("it claims offset {}", header.base_offset())));
        }
        Ok(Some(header))
    }

    /// Like `peek`, but takes the whole batch and checks its CRC.
    pub async fn next(&mut self, read_bytes: usize) -> Result<Option<Batch>, StorageError> {
        let Some(header) = self.peek(read_bytes).await? else {
            return Ok(None);
        };
        // A batch that a read cuts short is read again, so guess that the next are of this size.
        let size = header.size();
        self.fill(size, (read_bytes / size).max(1) * size + HEADER_BYTES)
            .await?;
        let batch = Batch {
            header,
            body: self.buffer.slice(HEADER_BYTES..size),
        };
        batch.verify_crc().map_err(|error| self.damage(error))?;
        self.buffer.advance(size);
        self.cursor = self.cursor.after(&header);
        Ok(Some(batch))
    }

    /// After an error: whether the file merely has not been written this far, or only up to a
    /// block inside this batch. That is all that a killed process can leave.
    pub async fn is_at_unwritten(&self) -> Result<bool, StorageError> {
        let is_zero = |bytes: &[u8]| bytes.iter().all(|&byte| byte == 0);
        let block_bytes = BLOCK_BYTES as u64;
        if !self.end_position.is_multiple_of(block_bytes) {
            return Ok(false);
        }
        if self.buffer.get(..HEADER_BYTES).is_some_and(is_zero) {
            return Ok(true);
        }
        let size = BatchHeader::parse(&self.buffer).map_or(HEADER_BYTES, |header| header.size());
        let last = self.cursor.position + size as u64 - 1;
        let block = (self.disk).read(self.file, last - last % block_bytes, BLOCK_BYTES);
        let block = block.await.map_err(StorageError::io("read", self.path))?;
        Ok(is_zero(&block))
    }

    /// Whether only the zeros that fill up the last block are known to follow the cursor.
    pub fn only_padding_is_left(&self) -> bool {
        let left = self.end_position - self.cursor.position;
        left < BLOCK_BYTES as u64
            && left == self.buffer.len() as u64
            && self.buffer.iter().all(|&byte| byte == 0)
    }

    async fn fill(&mut self, needed: usize, wanted: usize) -> Result<(), StorageError> {
        if self.buffer.len() >= needed {
            return Ok(());
        }
        let left = usize::try_from(self.end_position - self.cursor.position).unwrap_or(usize::MAX);
        if needed > left.min(MAX_FRAME_BYTES) {
            return Err(self.damage("it runs past the end of the segment"));
        }
        let skipped = (self.cursor.position % BLOCK_BYTES as u64) as usize;
        let length = (skipped + wanted.clamp(needed, left)).next_multiple_of(BLOCK_BYTES);
        let read = self
            .disk
            .read(self.file, self.cursor.position - skipped as u64, length)
            .await;
        let read = read.map_err(StorageError::io("read", self.path))?;
        if read.len() < skipped + needed {
            return Err(self.damage("the file ends too soon"));
        }
        self.buffer = read.slice(skipped..read.len().min(skipped.saturating_add(left)));
        Ok(())
    }

    fn damage(&self, cause: impl std::fmt::Display) -> StorageError {
        self.damage_at(self.cursor, cause)
    }

    pub fn wrong_epoch(&self, batch: Cursor, right: LeaderEpoch) -> StorageError {
        self.damage_at(
            batch,
            format_args!("it was written in leader epoch {right}"),
        )
    }

    pub fn damage_at(
        &self,
        Cursor {
            offset, position, ..
        }: Cursor,
        cause: impl std::fmt::Display,
    ) -> StorageError {
        StorageError::corrupt(
            self.path,
            format!("the batch for offset {offset} at byte {position} is bad: {cause}"),
        )
    }
}
