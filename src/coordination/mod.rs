//! What the coordinators share. Pure.
//!
//! A coordinator is a state machine over one partition of a compacted internal topic. It changes its
//! state at once and says what to write and what to reply, in order. [`Active`] holds each reply
//! until the writes before it are committed, so no client hears of state that could be lost. A write
//! waits for as long as it takes, and only the loss of leadership abandons it. The coordinator is then
//! dropped, and the next leader builds its own from the log, so none ever rolls back.

mod active;
mod machine;
mod outbox;
mod pattern;
mod timers;

use std::convert::Infallible;
use std::time::Instant;

use bytes::Bytes;

pub use active::{Active, Release};
pub use machine::Machine;
pub use pattern::Pattern;
pub use timers::Timers;

use crate::protocol::{Batch, Message, Writer};

/// Timers run on the first, and what is stored uses the second.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub instant: Instant,
    pub unix_ms: i64,
}

/// A record of an internal topic. One with no value erases its key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub key: Bytes,
    pub value: Option<Bytes>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Action<Ticket, Response, Errand = Infallible> {
    /// These are stored together or not at all.
    Write(Vec<Entry>),
    /// A batch that must stay one of its own: a transaction's, or its marker.
    Append(Batch),
    Reply(Ticket, Response),
    /// Work for the host. Like a reply, it waits for the writes before it.
    Errand(Errand),
}

/// Shows `visit` the key and the value of each record. An error says what cannot be understood.
pub fn for_each_entry<E: std::fmt::Display>(
    batch: &Batch,
    mut visit: impl FnMut(&[u8], Option<&[u8]>) -> Result<(), E>,
) -> Result<(), String> {
    let mut records = batch.records().map_err(|error| error.to_string())?;
    while let Some(place) = records.next_place() {
        let place = place.map_err(|error| error.to_string())?;
        let bytes = |span| &records.buffer()[span];
        let key = place.key().ok_or("a record has no key")?;
        visit(bytes(key), place.value().map(bytes)).map_err(|error| error.to_string())?;
    }
    Ok(())
}

/// `value` behind its version.
pub fn versioned(value: &impl Message, version: i16, is_flexible: bool) -> Bytes {
    let mut writer = Writer::new(version, is_flexible);
    writer.write(&version);
    writer.write(value);
    writer.finish().to_bytes().slice(size_of::<i32>()..)
}

/// The partition that holds a group or a transactional id. It is Kafka's choice, which tools assume.
pub fn partition_for(key: &str, partitions: i32) -> i32 {
    let java_hash = key.encode_utf16().fold(0_i32, |hash, unit| {
        hash.wrapping_mul(31).wrapping_add(unit.into())
    });
    java_hash.checked_abs().unwrap_or(0) % partitions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_in_the_partition_that_kafka_would_choose() {
        // Java's hashes of these are 99162322, -862545276, i32::MIN and 1772899.
        let keys = ["hello", "Hello World", "polygenelubricants", "😀"];
        assert_eq!(keys.map(|key| partition_for(key, 50)), [22, 26, 0, 49]);
    }
}
