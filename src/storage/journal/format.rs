//! The bytes of a journal round: a header, entries, and zeros up to the next block.

use std::path::Path;

use bytes::{Buf, Bytes};
use zerocopy::little_endian::{I32, I64, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::protocol::batch::Batch;
use crate::protocol::{Offset, PartitionId, TopicId, crc32c};
use crate::storage::StorageError;
use crate::storage::disk::BLOCK_BYTES;
use crate::storage::log::{Cursor, Cut, Extent, Swap};

const MAGIC: [u8; 8] = *b"RWROUND\0";
const VERSION: u32 = 1;
/// The CRC covers what follows the magic and itself.
const CRC_START: usize = 12;

const BATCHES: u32 = 1;
const TRIM: u32 = 2;
const CUT: u32 = 3;
const RESTART: u32 = 4;
const CUT_DONE: u32 = 5;
const SWAP: u32 = 6;
const UNCOMMITTED_SWAP: u32 = 7;

/// Its layout and what its CRC covers are the same in every format version, so that a newer round
/// can be told from a torn one.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct RoundHeader {
    magic: [u8; 8],
    crc: U32,
    version: U32,
    /// Random at each start, so that neither an old round nor a record's value passes for a round.
    generation: U64,
    round: U64,
    /// The latest round that was synced when this one was written.
    synced_round: U64,
    entry_bytes: U32,
}

impl RoundHeader {
    const BYTES: usize = size_of::<Self>();

    /// The header at the start of `block`, if it is one of this generation's.
    pub fn find(block: &[u8], generation: u64) -> Option<Self> {
        let (header, _) = Self::read_from_prefix(block).ok()?;
        (header.magic == MAGIC && header.generation == generation).then_some(header)
    }

    /// The header at the start of `block`, if at most one field keeps it from being that of `round`.
    pub fn resembling(block: &[u8], generation: u64, round: u64) -> Option<Self> {
        let (header, _) = Self::read_from_prefix(block).ok()?;
        let agreements = [
            header.magic == MAGIC,
            header.generation == generation,
            header.round == round,
        ];
        (agreements.into_iter().filter(|&agrees| agrees).count() >= 2).then_some(header)
    }

    pub fn has_magic(block: &[u8]) -> bool {
        block.starts_with(&MAGIC)
    }

    /// For a round that is whole. One of a later version must not pass for the journal's end.
    pub fn check_version(&self, path: &Path) -> Result<(), StorageError> {
        StorageError::check_version(path, self.version.get(), VERSION)
    }

    pub fn round(&self) -> u64 {
        self.round.get()
    }

    pub fn synced_round(&self) -> u64 {
        self.synced_round.get()
    }

    /// The round's length in the file.
    pub fn length(&self) -> usize {
        RoundWriter::length(self.entry_bytes.get() as usize)
    }

    /// The entries of the round that `bytes` starts with, if it is whole.
    pub fn entries<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let round = bytes.get(..Self::BYTES + self.entry_bytes.get() as usize)?;
        (self.crc == crc32c(&round[CRC_START..])).then_some(&round[Self::BYTES..])
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct EntryHeader {
    topic: [u8; 16],
    partition: I32,
    kind: U32,
    /// For batches, the end of the log that they continue.
    offset: I64,
    payload_bytes: U32,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct CutPayload {
    position: U64,
    max_timestamp: I64,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct SwapPayload {
    revision: U32,
    end: I64,
    size: U64,
    max_timestamp: I64,
    created_at_ms: I64,
    appended_at_ms: I64,
    purged_below: I64,
}

impl SwapPayload {
    fn new(swap: Swap) -> Self {
        let extent = swap.extent;
        Self {
            revision: extent.revision.into(),
            end: extent.end.offset.0.into(),
            size: extent.end.position.into(),
            max_timestamp: extent.end.max_timestamp.into(),
            created_at_ms: extent.created_at_ms.into(),
            appended_at_ms: extent.appended_at_ms.into(),
            purged_below: swap.purged_below.0.into(),
        }
    }

    fn into_swap(self, base: Offset, is_committed: bool) -> Swap {
        Swap {
            extent: Extent {
                base,
                revision: self.revision.get(),
                end: Cursor {
                    offset: Offset(self.end.get()),
                    position: self.size.get(),
                    max_timestamp: self.max_timestamp.get(),
                },
                created_at_ms: self.created_at_ms.get(),
                appended_at_ms: self.appended_at_ms.get(),
            },
            purged_below: Offset(self.purged_below.get()),
            is_committed,
        }
    }
}

/// A change to a log other than an append.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Note {
    /// The log now starts here.
    Trim(Offset),
    /// The segments are about to be cut, and earlier entries past the cut are void.
    Cut(Cut),
    /// The cut is synced: what the segments hold past it is new.
    CutDone,
    /// The cleaned segment is synced, and from here on those that it replaces do not count.
    Swap(Swap),
}

#[derive(Debug)]
pub enum Entry {
    Batches(Vec<Batch>),
    Note(Note),
}

impl Entry {
    /// Takes the next entry off a round's entries, or returns `None` if it makes no sense.
    pub fn split_from(entries: &mut Bytes) -> Option<(PartitionId, Self)> {
        let (header, rest) = EntryHeader::read_from_prefix(entries).ok()?;
        let mut payload = entries.slice_ref(rest.get(..header.payload_bytes.get() as usize)?);
        entries.advance(RoundWriter::ENTRY_OVERHEAD + payload.len());
        let offset = Offset(header.offset.get());
        let entry = match header.kind.get() {
            BATCHES => {
                let mut batches = Vec::new();
                while !payload.is_empty() {
                    batches.push(Batch::split_from(&mut payload).ok()??);
                }
                (batches.first()?.header.base_offset() == offset)
                    .then_some(Self::Batches(batches))?
            }
            TRIM => Self::Note(Note::Trim(offset)),
            CUT => {
                let cut = CutPayload::read_from_bytes(&payload).ok()?;
                Self::Note(Note::Cut(Cut::At(Cursor {
                    offset,
                    position: cut.position.get(),
                    max_timestamp: cut.max_timestamp.get(),
                })))
            }
            RESTART => Self::Note(Note::Cut(Cut::Restart(offset))),
            CUT_DONE => Self::Note(Note::CutDone),
            kind @ (SWAP | UNCOMMITTED_SWAP) => {
                let swap = SwapPayload::read_from_bytes(&payload).ok()?;
                Self::Note(Note::Swap(swap.into_swap(offset, kind == SWAP)))
            }
            _ => return None,
        };
        let id = PartitionId {
            topic: TopicId(header.topic),
            index: header.partition.get(),
        };
        Some((id, entry))
    }
}

/// Lays a round out in a write buffer.
pub struct RoundWriter<'a> {
    buffer: &'a mut [u8],
    filled: usize,
}

impl<'a> RoundWriter<'a> {
    pub const ENTRY_OVERHEAD: usize = size_of::<EntryHeader>();

    /// The length of a round with this many bytes of entries.
    pub fn length(entry_bytes: usize) -> usize {
        (RoundHeader::BYTES + entry_bytes).next_multiple_of(BLOCK_BYTES)
    }

    pub fn note_bytes(note: Note) -> usize {
        match note {
            Note::Cut(Cut::At(_)) => Self::ENTRY_OVERHEAD + size_of::<CutPayload>(),
            Note::Swap(_) => Self::ENTRY_OVERHEAD + size_of::<SwapPayload>(),
            _ => Self::ENTRY_OVERHEAD,
        }
    }

    pub fn new(buffer: &'a mut [u8]) -> Self {
        Self {
            buffer,
            filled: RoundHeader::BYTES,
        }
    }

    /// Adds `batches`, which continue a log from `follows` and take `bytes` in all.
    pub fn batches<'b>(
        &mut self,
        id: PartitionId,
        follows: Offset,
        bytes: usize,
        batches: impl Iterator<Item = &'b Batch>,
    ) {
        self.entry(id, BATCHES, follows, bytes);
        for batch in batches {
            batch.copy_to(self.next(batch.size()));
        }
    }

    pub fn note(&mut self, id: PartitionId, note: Note) {
        match note {
            Note::Trim(start) => self.entry(id, TRIM, start, 0),
            Note::Cut(Cut::Restart(offset)) => self.entry(id, RESTART, offset, 0),
            Note::CutDone => self.entry(id, CUT_DONE, Offset::NONE, 0),
            Note::Swap(swap) => {
                let kind = if swap.is_committed {
                    SWAP
                } else {
                    UNCOMMITTED_SWAP
                };
                self.entry(id, kind, swap.extent.base, size_of::<SwapPayload>());
                self.put(&SwapPayload::new(swap));
            }
            Note::Cut(Cut::At(cursor)) => {
                self.entry(id, CUT, cursor.offset, size_of::<CutPayload>());
                self.put(&CutPayload {
                    position: cursor.position.into(),
                    max_timestamp: cursor.max_timestamp.into(),
                });
            }
        }
    }

    pub fn finish(self, generation: u64, round: u64, synced_round: u64) {
        let entry_bytes = self.filled - RoundHeader::BYTES;
        assert_eq!(Self::length(entry_bytes), self.buffer.len());
        let header = RoundHeader {
            magic: MAGIC,
            crc: 0.into(),
            version: VERSION.into(),
            generation: generation.into(),
            round: round.into(),
            synced_round: synced_round.into(),
            entry_bytes: (entry_bytes as u32).into(),
        };
        self.buffer[..RoundHeader::BYTES].copy_from_slice(header.as_bytes());
        self.buffer[self.filled..].fill(0);
        let crc = crc32c(&self.buffer[CRC_START..self.filled]);
        self.buffer[MAGIC.len()..CRC_START].copy_from_slice(&crc.to_le_bytes());
    }

    fn entry(&mut self, id: PartitionId, kind: u32, offset: Offset, payload_bytes: usize) {
        self.put(&EntryHeader {
            topic: id.topic.0,
            partition: id.index.into(),
            kind: kind.into(),
            offset: offset.0.into(),
            payload_bytes: (payload_bytes as u32).into(),
        });
    }

    fn put(&mut self, value: &(impl IntoBytes + Immutable)) {
        self.next(size_of_val(value))
            .copy_from_slice(value.as_bytes());
    }

    fn next(&mut self, length: usize) -> &mut [u8] {
        self.filled += length;
        &mut self.buffer[self.filled - length..self.filled]
    }
}
