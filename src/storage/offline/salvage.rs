//! Reads a segment batch by batch, and finds the next intact one after damage.
//!
//! A batch's CRC covers neither its offset nor its leader epoch, and a record's value may hold what
//! looks like a batch. So one that is out of place counts only if a neighbour vouches for it.

use super::window::{READ_BYTES, Window};
use crate::partition::Epochs;
use crate::protocol::batch::{Batch, BatchHeader, HEADER_BYTES};
use crate::protocol::{LeaderEpoch, Offset};
use crate::storage::StorageError;
use crate::storage::disk::Disk;
use crate::storage::log::Cursor;

/// A boundary between two batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub offset: Offset,
    pub position: u64,
}

impl Place {
    pub fn after(self, header: &BatchHeader) -> Self {
        Self {
            offset: self.offset + header.offset_span(),
            position: self.position + header.size() as u64,
        }
    }
}

impl From<Cursor> for Place {
    fn from(cursor: Cursor) -> Self {
        Self {
            offset: cursor.offset,
            position: cursor.position,
        }
    }
}

/// What a stretch of a segment is known to hold.
#[derive(Clone, Copy)]
pub(super) enum Expected<'a> {
    /// A checkpoint says where it ends, and in which epoch each offset was written.
    Exactly { end: Place, epochs: &'a Epochs },
    /// Only that epochs do not fall.
    Since(LeaderEpoch),
}

impl Expected<'_> {
    fn has_room_for(self, end: Place) -> bool {
        match self {
            Self::Exactly { end: last, .. } => {
                end.offset <= last.offset && end.position <= last.position
            }
            Self::Since(_) => true,
        }
    }

    /// The epoch that a batch ending here must have, if it has another.
    fn other_epoch(self, header: &BatchHeader, end: Offset) -> Option<LeaderEpoch> {
        let found = header.leader_epoch();
        match self {
            // The epochs of deleted records are forgotten.
            Self::Exactly { epochs, .. } => {
                Some(epochs.at(end + -1)).filter(|&it| it != found && it != LeaderEpoch::NONE)
            }
            Self::Since(latest) => Some(latest).filter(|&it| it > found),
        }
    }
}

pub(super) enum Found {
    Intact(Batch),
    /// Its records are intact, and it has been given back its offset and its epoch.
    Restamped(Batch, String),
    Damaged(String),
}

impl<D: Disk> Window<'_, D> {
    pub async fn batch_at(
        &mut self,
        place: Place,
        expected: Expected<'_>,
    ) -> Result<Found, StorageError> {
        let mut batch = match self.checked_batch(place).await? {
            Ok(batch) if expected.has_room_for(place.after(&batch.header)) => batch,
            Ok(_) => return Ok(Found::Damaged("it runs past the segment's end".into())),
            Err(cause) => return Ok(Found::Damaged(cause)),
        };
        let (header, end) = (batch.header, place.after(&batch.header));
        let epoch = expected.other_epoch(&header, end.offset);
        let cause = match epoch {
            _ if header.base_offset() != place.offset => {
                format!("the batch for offset {} claims another", place.offset)
            }
            Some(epoch) => {
                let claimed = header.leader_epoch();
                format!("a batch claims leader epoch {claimed} instead of {epoch}")
            }
            None => return Ok(Found::Intact(batch)),
        };
        if !self.is_continued(end, expected).await? {
            return Ok(Found::Damaged(cause));
        }
        batch.stamp(place.offset, epoch.unwrap_or(header.leader_epoch()));
        Ok(Found::Restamped(batch, cause))
    }

    /// Where the first intact batch after the damaged one at `place` starts.
    pub async fn resume_after(
        &mut self,
        mut place: Place,
        expected: Expected<'_>,
    ) -> Result<Option<Place>, StorageError> {
        // Most damage is to records, and leaves the headers to follow.
        while let Some(header) = self.header_at(place).await? {
            let next = place.after(&header);
            if !expected.has_room_for(next) || !self.is_continued(next, expected).await? {
                break;
            }
            place = next;
            if !matches!(self.batch_at(place, expected).await?, Found::Damaged(_)) {
                return Ok(Some(place));
            }
        }
        for start in (place.position + 1..self.size).step_by(READ_BYTES) {
            let bytes = self.at(start, READ_BYTES + HEADER_BYTES - 1).await?;
            for (position, bytes) in (start..).zip(bytes.windows(HEADER_BYTES)) {
                let Ok(header) = BatchHeader::parse(bytes) else {
                    continue;
                };
                let offset = header.base_offset();
                let candidate = Place { offset, position };
                if offset > place.offset
                    && (self.is_continued(candidate.after(&header), expected)).await?
                    && matches!(self.batch_at(candidate, expected).await?, Found::Intact(_))
                {
                    return Ok(Some(candidate));
                }
            }
        }
        Ok(None)
    }

    /// Whether the segment ends here, or a header here agrees on the offset.
    async fn is_continued(
        &mut self,
        place: Place,
        expected: Expected<'_>,
    ) -> Result<bool, StorageError> {
        if let Some(header) = self.header_at(place).await? {
            let end = place.after(&header).offset;
            return Ok(expected.other_epoch(&header, end).is_none());
        }
        match expected {
            Expected::Exactly { end, .. } => Ok(place == end),
            Expected::Since(_) if place.position > self.size => Ok(false),
            Expected::Since(_) => self.is_zero_from(place.position).await,
        }
    }

    /// The header at a place, if it has the offset of that place.
    async fn header_at(&mut self, place: Place) -> Result<Option<BatchHeader>, StorageError> {
        let header = BatchHeader::parse(&self.at(place.position, HEADER_BYTES).await?);
        Ok(header.ok().filter(|it| it.base_offset() == place.offset))
    }

    /// The batch whose CRC matches, whatever offset it claims, or why there is none.
    async fn checked_batch(&mut self, place: Place) -> Result<Result<Batch, String>, StorageError> {
        const CUT_SHORT: &str = "the file ends before the batch does";
        let bytes = self.at(place.position, HEADER_BYTES).await?;
        let Some(mut stamped) = bytes.first_chunk::<HEADER_BYTES>().copied() else {
            return Ok(Err(CUT_SHORT.into()));
        };
        if stamped == [0; HEADER_BYTES] {
            return Ok(Err("there are zeros where a batch should start".into()));
        }
        // An impossible offset is still only a wrong one.
        let claimed = i64::from_be_bytes(*stamped.first_chunk().expect("a header is longer"));
        stamped[..8].copy_from_slice(&place.offset.0.to_be_bytes());
        let header = match BatchHeader::parse(&stamped) {
            Ok(header) => header,
            Err(error) => return Ok(Err(error.to_string())),
        };
        if place.after(&header).position > self.size {
            return Ok(Err(CUT_SHORT.into()));
        }
        let body_start = place.position + HEADER_BYTES as u64;
        let body = self.at(body_start, header.size() - HEADER_BYTES).await?;
        let mut batch = Batch { header, body };
        batch.stamp(Offset(claimed), header.leader_epoch());
        let checked = batch.verify_crc().map(|()| batch);
        Ok(checked.map_err(|error| error.to_string()))
    }
}
