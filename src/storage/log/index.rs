//! A segment's sparse index by offset and by time, and its file format.
//!
//! Every entry is true by itself, so missing entries only make a search read further. That is why
//! an index file is never synced, and why reading a segment rebuilds its index.

use zerocopy::little_endian::{I64, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::Cursor;
use crate::protocol::{Offset, crc32c};

/// There is an entry for the first batch boundary in each stretch of this many bytes.
pub const INTERVAL_BYTES: u64 = 128 << 10;

const MAGIC: [u8; 8] = *b"RWINDEX\0";
const VERSION: u32 = 1;

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct FileHeader {
    magic: [u8; 8],
    version: U32,
    entries: U32,
    crc: U32,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct FileEntry {
    offset: I64,
    position: U64,
    max_timestamp: I64,
}

impl From<&FileEntry> for Cursor {
    fn from(entry: &FileEntry) -> Self {
        Self {
            offset: Offset(entry.offset.get()),
            position: entry.position.get(),
            max_timestamp: entry.max_timestamp.get(),
        }
    }
}

#[derive(Debug)]
pub struct Index {
    entries: Vec<Cursor>,
    /// Whether `entries` includes those of the file.
    loaded: bool,
    unsaved: usize,
}

impl Index {
    /// No more of a file is read. It is far more than the index of the largest segment.
    pub const MAX_FILE_BYTES: usize = 16 << 20;

    pub fn empty() -> Self {
        Self {
            loaded: true,
            ..Self::unloaded()
        }
    }

    pub fn unloaded() -> Self {
        Self {
            entries: Vec::new(),
            loaded: false,
            unsaved: 0,
        }
    }

    pub fn is_loaded(&self) -> bool {
        self.loaded
    }

    /// How many entries the file lacks.
    pub fn unsaved(&self) -> usize {
        self.unsaved
    }

    /// Takes note of a batch, appended or read, that lies between two cursors.
    pub fn observe(&mut self, before: Cursor, after: Cursor) {
        if before.position / INTERVAL_BYTES == after.position / INTERVAL_BYTES {
            return;
        }
        if let Err(place) = self
            .entries
            .binary_search_by_key(&after.position, |entry| entry.position)
        {
            self.entries.insert(place, after);
            self.unsaved += 1;
        }
    }

    pub fn last_where(&self, early_enough: impl FnMut(&Cursor) -> bool) -> Option<Cursor> {
        self.entries[..self.entries.partition_point(early_enough)]
            .last()
            .copied()
    }

    /// Whether no entry contradicts a batch that lies between two cursors.
    pub fn agrees(&self, before: Cursor, after: Cursor) -> bool {
        let by_position = self.last_where(|entry| entry.position <= after.position);
        let by_offset = self.last_where(|entry| entry.offset <= after.offset);
        by_position == by_offset
            && by_position.is_none_or(|entry| {
                entry.position <= before.position
                    || (entry.position, entry.offset) == (after.position, after.offset)
            })
    }

    /// Compares a complete index with its file, and counts what that lacks as unsaved. Returns false
    /// if the file is of no use.
    pub fn compare(&mut self, file: &[u8]) -> bool {
        let is_true = |entry: &Cursor| {
            self.last_where(|ours| ours.position <= entry.position) == Some(*entry)
        };
        let saved =
            decode(file).filter(|saved| saved.iter().map(Cursor::from).all(|it| is_true(&it)));
        self.unsaved = (self.entries.len()).saturating_sub(saved.map_or(0, <[_]>::len));
        saved.is_some()
    }

    /// Drops the entries that cannot be those of a segment from `base` to `end`.
    pub fn confine(&mut self, base: Offset, end: Cursor) {
        self.entries.retain(|entry| {
            *entry == end
                || ((base + 1..end.offset).contains(&entry.offset)
                    && (1..end.position).contains(&entry.position))
        });
    }

    /// Drops the entries past `end`. The caller removes the file.
    pub fn truncate(&mut self, end: Cursor) {
        self.entries.retain(|entry| entry.position <= end.position);
        self.loaded = true;
        self.unsaved = self.entries.len();
    }

    /// Adds the entries of a file. One that is torn or of another version adds none.
    pub fn load(&mut self, file: &[u8]) {
        let saved = decode(file).unwrap_or_default();
        self.entries.extend(saved.iter().map(Cursor::from));
        self.entries.sort_by_key(|entry| entry.position);
        self.entries.dedup_by_key(|entry| entry.position);
        self.loaded = true;
    }

    /// The entries of a file, unless it is torn or of another version.
    pub fn entries_of(file: &[u8]) -> Option<Vec<Cursor>> {
        Some(decode(file)?.iter().map(Cursor::from).collect())
    }

    /// The file's new contents. Entries past `durable_end` are left out: after a crash, other
    /// batches may take their place.
    pub fn save(&mut self, durable_end: Offset) -> Vec<u8> {
        let durable = self
            .entries
            .iter()
            .take_while(|entry| entry.offset <= durable_end);
        let entries: Vec<_> = durable
            .map(|entry| FileEntry {
                offset: entry.offset.0.into(),
                position: entry.position.into(),
                max_timestamp: entry.max_timestamp.into(),
            })
            .collect();
        self.unsaved = self.entries.len() - entries.len();
        let header = FileHeader {
            magic: MAGIC,
            version: VERSION.into(),
            entries: (entries.len() as u32).into(),
            crc: crc32c(entries.as_bytes()).into(),
        };
        [header.as_bytes(), entries.as_bytes()].concat()
    }
}

fn decode(file: &[u8]) -> Option<&[FileEntry]> {
    let (header, rest) = FileHeader::ref_from_prefix(file).ok()?;
    let (entries, _) =
        <[FileEntry]>::ref_from_prefix_with_elems(rest, header.entries.get() as usize).ok()?;
    let intact = header.magic == MAGIC
        && header.version == VERSION
        && header.crc == crc32c(entries.as_bytes());
    intact.then_some(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The boundary after `batches` batches of ten records, two to an interval.
    fn cursor(batches: i64) -> Cursor {
        Cursor {
            offset: Offset(10 * batches),
            position: batches as u64 * INTERVAL_BYTES / 2,
            max_timestamp: 1000 + batches,
        }
    }

    fn index_of(batches: std::ops::Range<i64>) -> Index {
        let mut index = Index::unloaded();
        batches.for_each(|batch| index.observe(cursor(batch), cursor(batch + 1)));
        index
    }

    #[test]
    fn a_file_holds_only_durable_entries_and_merges_with_those_made_since() {
        let file = index_of(0..10).save(Offset(65));
        let mut index = index_of(5..8);
        index.load(&file);
        assert_eq!(index.entries, [2, 4, 6, 8].map(cursor));
    }

    #[test]
    fn a_damaged_file_adds_nothing() {
        let mut file = index_of(0..10).save(Offset(100));
        file[30] ^= 1;
        let mut index = Index::unloaded();
        index.load(&file);
        assert_eq!(index.last_where(|_| true), None);
    }
}
