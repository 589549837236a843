//! The latest offset of each key, in a fixed amount of memory. It holds the keys themselves, so
//! two that share a hash stay apart.

use std::hash::BuildHasher;

use crate::protocol::Offset;

/// Entries are found by 32-bit positions.
const MAX_BYTES: usize = 1 << 30;
/// An entry is its offset's distance from the first and its key's length, and then the key.
const ENTRY_HEADER_BYTES: usize = 8;

pub struct KeyMap<H> {
    hasher: H,
    /// Zero if free. Else half of a hash, above where in `entries` its key begins.
    slots: Vec<u64>,
    /// Never grows past its first capacity, but for a first key that is longer than that.
    entries: Vec<u8>,
    keys: usize,
    first: Option<Offset>,
}

impl<H: BuildHasher> KeyMap<H> {
    /// The table is sized once, for no more than `most_keys`: rebuilding it would stall the shard.
    pub fn new(bytes: usize, most_keys: usize, hasher: H) -> Self {
        let bytes = bytes.min(MAX_BYTES);
        let affordable_slots = bytes / 3 / size_of::<u64>();
        let slots = affordable_slots.min(most_keys.saturating_mul(2)).max(4);
        Self {
            hasher,
            slots: vec![0; slots],
            entries: Vec::with_capacity(bytes.saturating_sub(slots * size_of::<u64>())),
            keys: 0,
            first: None,
        }
    }

    /// Offsets must come in order. Returns false if there is no room, which there is for the first.
    pub fn insert(&mut self, key: &[u8], offset: Offset) -> bool {
        let Ok(distance) = u32::try_from(offset - *self.first.get_or_insert(offset)) else {
            return false;
        };
        let hash = self.hasher.hash_one(key);
        match self.find(hash, key) {
            Ok(key_start) => {
                let field = &mut self.entries[key_start - ENTRY_HEADER_BYTES..][..4];
                field.copy_from_slice(&distance.to_le_bytes());
            }
            Err(free_slot) => {
                let key_start = self.entries.len() + ENTRY_HEADER_BYTES;
                let is_full = 4 * (self.keys + 1) > 3 * self.slots.len()
                    || key_start + key.len() > self.entries.capacity();
                if is_full && self.keys > 0 {
                    return false;
                }
                self.entries.extend(distance.to_le_bytes());
                self.entries.extend((key.len() as u32).to_le_bytes());
                self.entries.extend_from_slice(key);
                self.slots[free_slot] = hash << 32 | key_start as u64;
                self.keys += 1;
            }
        }
        true
    }

    pub fn get(&self, key: &[u8]) -> Option<Offset> {
        let key_start = self.find(self.hasher.hash_one(key), key).ok()?;
        Some(self.first? + i64::from(self.field(key_start - ENTRY_HEADER_BYTES)))
    }

    /// Where the key is in `entries`, or else the slot that it would take.
    fn find(&self, hash: u64, key: &[u8]) -> Result<usize, usize> {
        let mut place = (((hash >> 32) * self.slots.len() as u64) >> 32) as usize;
        while let slot @ 1.. = self.slots[place] {
            let start = slot as u32 as usize;
            if (slot >> 32) as u32 == hash as u32
                && self.entries[start..][..self.field(start - 4) as usize] == *key
            {
                return Ok(start);
            }
            place = if place + 1 == self.slots.len() {
                0
            } else {
                place + 1
            };
        }
        Err(place)
    }

    fn field(&self, at: usize) -> u32 {
        u32::from_le_bytes(*self.entries[at..].first_chunk().expect("entries are whole"))
    }
}

#[cfg(test)]
mod tests {
    use std::hash::{BuildHasherDefault, Hasher};

    use super::*;

    #[derive(Default)]
    struct Constant;

    impl Hasher for Constant {
        fn write(&mut self, _: &[u8]) {}

        fn finish(&self) -> u64 {
            u64::MAX
        }
    }

    fn colliding(bytes: usize) -> KeyMap<BuildHasherDefault<Constant>> {
        KeyMap::new(bytes, usize::MAX, BuildHasherDefault::new())
    }

    #[test]
    fn keys_with_one_hash_keep_their_own_offsets_until_the_memory_is_spent() {
        let mut map = colliding(2000);
        let key = |number: i64| vec![0; number as usize];
        let taken = (0..)
            .take_while(|&n| map.insert(&key(n), Offset(n)))
            .count() as i64;
        assert!(taken > 30 && 8 * map.slots.len() + map.entries.capacity() <= 2000);
        assert!((0..taken).all(|number| map.get(&key(number)) == Some(Offset(number))));
        assert_eq!(map.get(&key(taken)), None);

        assert!(map.insert(&key(3), Offset(500)));
        assert_eq!(map.get(&key(3)), Some(Offset(500)));
    }

    #[test]
    fn the_first_key_always_fits_and_a_distant_offset_waits_for_the_next_pass() {
        let mut map = colliding(10);
        assert!(map.insert(&[1; 100], Offset(1 << 40)));
        assert!(!map.insert(&[1; 100], Offset(1 << 41)));
        assert_eq!(map.get(&[1; 100]), Some(Offset(1 << 40)));
    }
}
