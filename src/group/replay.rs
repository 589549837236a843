//! The latest record of each key that describes members, kept until replay is over.
//!
//! Compaction leaves a group's records in any order, so nothing is built from them before then.

use std::collections::BTreeMap;

use super::stored::{BadEntry, Key, Value};
use crate::protocol::Str;

/// Of one group. Each has its size beside it.
type Records = BTreeMap<Key, (Value, usize)>;

#[derive(Default)]
pub struct Replayed {
    groups: BTreeMap<Str, Records>,
    bytes: usize,
}

impl Replayed {
    pub fn put(&mut self, group: &str, key: Key, value: Option<&[u8]>) -> Result<(), BadEntry> {
        let earlier = match value {
            Some(bytes) => {
                let value = Value::decode(&key, bytes)?;
                let size = bytes.len() + group.len() + size_of::<(Key, Value)>();
                self.bytes += size;
                let records = self.groups.entry(Str::copy_from(group)).or_default();
                records.insert(key, (value, size))
            }
            None => self.remove(group, &key),
        };
        self.bytes -= earlier.map_or(0, |(_, size)| size);
        Ok(())
    }

    fn remove(&mut self, group: &str, key: &Key) -> Option<(Value, usize)> {
        let records = self.groups.get_mut(group)?;
        let earlier = records.remove(key);
        if records.is_empty() {
            self.groups.remove(group);
        }
        earlier
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes
    }

    pub fn into_groups(self) -> impl Iterator<Item = (Str, BTreeMap<Key, Value>)> {
        self.groups.into_iter().map(|(id, records)| {
            let records = records.into_iter().map(|(key, (value, _))| (key, value));
            (id, records.collect())
        })
    }
}
