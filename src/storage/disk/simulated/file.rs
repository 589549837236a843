//! One simulated file: what it reads as, what is durable, and the changes in between.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use fastrand::Rng;

use crate::storage::disk::BLOCK_BYTES;

const BLOCK: u64 = BLOCK_BYTES as u64;
/// What a drive writes atomically.
const SECTOR_BYTES: usize = 512;

type Block = Rc<[u8; BLOCK_BYTES]>;

#[derive(Clone, Default)]
pub(super) struct File {
    current: Contents,
    durable: Contents,
    /// Oldest first, each with the moment it completed.
    unsynced: Vec<(u64, Change)>,
}

#[derive(Clone)]
pub(super) enum Change {
    Write { first: u64, blocks: Vec<Block> },
    Reserve(Range<u64>),
    Grow(u64),
    Truncate(u64),
}

impl Change {
    /// The data and the size reach the drive separately.
    pub(super) fn write(position: u64, bytes: &[u8]) -> [Self; 2] {
        let (blocks, _) = bytes.as_chunks::<BLOCK_BYTES>();
        let write = Self::Write {
            first: position / BLOCK,
            blocks: blocks.iter().copied().map(Rc::new).collect(),
        };
        [write, Self::Grow(position + bytes.len() as u64)]
    }

    pub(super) fn allocate(bytes: Range<u64>) -> [Self; 2] {
        [Self::Reserve(blocks_of(&bytes)), Self::Grow(bytes.end)]
    }
}

impl File {
    pub(super) fn size(&self) -> u64 {
        self.current.size
    }

    pub(super) fn used_bytes(&self) -> u64 {
        self.current.blocks.len() as u64 * BLOCK
    }

    /// The space that filling `bytes` would take.
    pub(super) fn missing_bytes(&self, bytes: &Range<u64>) -> u64 {
        let is_missing = |index: &u64| !self.current.blocks.contains_key(index);
        blocks_of(bytes).filter(is_missing).count() as u64 * BLOCK
    }

    /// `position` is the start of a block.
    pub(super) fn read(&self, position: u64, length: usize) -> Vec<u8> {
        let length = self.size().saturating_sub(position).min(length as u64);
        let mut bytes = vec![0; length as usize];
        for (index, chunk) in (position / BLOCK..).zip(bytes.chunks_mut(BLOCK_BYTES)) {
            if let Some(block) = self.current.blocks.get(&index) {
                chunk.copy_from_slice(&block[..chunk.len()]);
            }
        }
        bytes
    }

    pub(super) fn change(&mut self, moment: u64, changes: impl IntoIterator<Item = Change>) {
        for change in changes {
            self.current.apply(&change);
            self.unsynced.push((moment, change));
        }
    }

    /// A sync covers only what had completed when it began.
    pub(super) fn sync(&mut self, began: u64) {
        let covered = self.unsynced.partition_point(|(done, _)| *done < began);
        for (_, change) in self.unsynced.drain(..covered) {
            self.durable.apply(&change);
        }
    }

    /// What a write-through write syncs: its own bytes and the metadata, but no other write.
    pub(super) fn sync_range(&mut self, bytes: &Range<u64>) {
        let synced = blocks_of(bytes);
        // Earlier changes are not left to be replayed over these.
        let must_follow = |change: &Change| match change {
            Change::Truncate(_) => true,
            Change::Write { first, blocks } => {
                *first < synced.end && synced.start < first + blocks.len() as u64
            }
            Change::Reserve(_) | Change::Grow(_) => false,
        };
        let own = self.unsynced.split_off(self.unsynced.len() - 2);
        if let Some((moment, _)) = self
            .unsynced
            .iter()
            .rfind(|(_, change)| must_follow(change))
        {
            self.sync(moment + 1);
        }
        self.unsynced.retain(|(_, change)| {
            let is_data = matches!(change, Change::Write { .. });
            if !is_data {
                self.durable.apply(change);
            }
            is_data
        });
        own.iter()
            .for_each(|(_, change)| self.durable.apply(change));
    }

    /// After a failed sync the data it covered is gone, and no later sync brings it back.
    pub(super) fn drop_unsynced_data(&mut self, began: u64) {
        self.unsynced
            .retain(|(done, change)| *done >= began || !matches!(change, Change::Write { .. }));
        self.current = self.durable.clone();
        for (_, change) in &self.unsynced {
            self.current.apply(change);
        }
    }

    pub(super) fn lose_power(&mut self, random: &mut Rng) {
        for (_, change) in std::mem::take(&mut self.unsynced) {
            // Tossing a coin for each sector would almost never keep or lose a whole write.
            match (&change, random.u8(0..4)) {
                (_, 0) => {}
                (Change::Write { first, blocks }, 1) => self.durable.tear(*first, blocks, random),
                _ => self.durable.apply(&change),
            }
        }
        // Data may have landed where the size did not reach.
        self.durable.truncate(self.durable.size);
        self.current = self.durable.clone();
    }

    /// Changes the medium itself, behind the file system's back.
    pub(super) fn damage(&mut self, position: u64, bytes: &[u8]) {
        self.sync(u64::MAX);
        for (position, byte) in (position..).zip(bytes) {
            self.durable.block_mut(position / BLOCK)[(position % BLOCK) as usize] = *byte;
            self.durable.size = self.durable.size.max(position + 1);
        }
        self.current = self.durable.clone();
    }
}

#[derive(Clone, Default)]
struct Contents {
    size: u64,
    /// By index. A missing block is a hole.
    blocks: BTreeMap<u64, Block>,
}

impl Contents {
    fn apply(&mut self, change: &Change) {
        match change {
            Change::Write { first, blocks } => {
                self.blocks.extend((*first..).zip(blocks.iter().cloned()));
            }
            Change::Reserve(indexes) => {
                let zeros = Rc::new([0; BLOCK_BYTES]);
                for index in indexes.clone() {
                    self.blocks.entry(index).or_insert_with(|| zeros.clone());
                }
            }
            Change::Grow(size) => self.size = self.size.max(*size),
            Change::Truncate(size) => self.truncate(*size),
        }
    }

    fn truncate(&mut self, size: u64) {
        self.size = size;
        self.blocks.split_off(&size.div_ceil(BLOCK));
        if let Some(last) = self.blocks.get_mut(&(size / BLOCK)) {
            Rc::make_mut(last)[(size % BLOCK) as usize..].fill(0);
        }
    }

    fn tear(&mut self, first: u64, blocks: &[Block], random: &mut Rng) {
        let survival = random.f32();
        for (index, block) in (first..).zip(blocks) {
            let sectors = self.block_mut(index).chunks_mut(SECTOR_BYTES);
            for (old, new) in sectors.zip(block.chunks(SECTOR_BYTES)) {
                if random.f32() < survival {
                    old.copy_from_slice(new);
                }
            }
        }
    }

    fn block_mut(&mut self, index: u64) -> &mut [u8; BLOCK_BYTES] {
        let block = self.blocks.entry(index);
        Rc::make_mut(block.or_insert_with(|| Rc::new([0; BLOCK_BYTES])))
    }
}

fn blocks_of(bytes: &Range<u64>) -> Range<u64> {
    bytes.start / BLOCK..bytes.end.div_ceil(BLOCK)
}
