//! The reply to a read, which takes records until one does not fit.

use std::fmt::Write;

use axum::response::Response;

use super::replies::{Replies, Underway};
use crate::client::ConsumedRecord;
use crate::http::proxy::body::{Room, to_text};
use crate::http::proxy::fault::{Code, Fault};
use crate::http::proxy::format::Format;

/// A reply ends with the record that takes it past this.
const FULL_BYTES: usize = 4 << 20;
/// Of a key and value together. As base64 they still fit in one user's share of memory.
const MAX_RECORD_BYTES: usize = 32 << 20;

pub struct Page {
    format: Format,
    /// Of keys and values. The first record may be larger, or nothing would ever get past it.
    max_payload_bytes: u64,
    payload_bytes: u64,
    /// The records, each after a `[` or a comma.
    text: String,
    room: Room,
    /// Why the first record cannot be given.
    obstacle: Option<Fault>,
    underway: Option<Underway>,
}

impl Page {
    pub fn new(format: Format, max_payload_bytes: Option<u64>, room: Room) -> Self {
        Self {
            format,
            max_payload_bytes: max_payload_bytes.unwrap_or(u64::MAX),
            payload_bytes: 0,
            text: String::new(),
            room,
            obstacle: None,
            underway: None,
        }
    }

    /// Whether the record is now in the reply.
    pub fn add(&mut self, record: &ConsumedRecord) -> bool {
        let length = |part: Option<&[u8]>| part.map_or(0, <[u8]>::len);
        let bytes = length(record.key()) + length(record.value());
        let (before, payload_bytes) = (self.text.len(), self.payload_bytes + bytes as u64);
        if before >= FULL_BYTES || (before > 0 && payload_bytes > self.max_payload_bytes) {
            return false;
        }
        if let Err(fault) = self.append(record, bytes) {
            self.text.truncate(before);
            // The records before it go out first, and the next read meets it again.
            self.obstacle = (before == 0).then_some(fault);
            return false;
        }
        self.payload_bytes = payload_bytes;
        true
    }

    fn append(&mut self, record: &ConsumedRecord, bytes: usize) -> Result<(), Fault> {
        if bytes > MAX_RECORD_BYTES {
            let problem = format!("it is larger than the limit of {MAX_RECORD_BYTES} bytes");
            return Err(unreadable(record, &problem));
        }
        let text = &mut self.text;
        text.push(if text.is_empty() { '[' } else { ',' });
        text.push_str("{\"topic\":");
        text.push_str(&to_text(&record.topic()));
        for (field, part) in [("key", record.key()), ("value", record.value())] {
            text.extend([",\"", field, "\":"]);
            self.format.embed(part, text).map_err(|error| {
                unreadable(record, &format!("its {field} is not JSON ({error})"))
            })?;
        }
        let (partition, offset) = (record.partition(), record.offset());
        write!(text, ",\"partition\":{partition},\"offset\":{offset}}}")
            .expect("a string takes any text");
        self.room.grow_to(text.len())
    }

    /// If it has records, counts it among `replies` until the socket has taken it.
    pub fn track(&mut self, replies: &Replies) {
        self.underway = (!self.text.is_empty()).then(|| replies.begin());
    }

    pub fn finish(mut self) -> Result<Response, Fault> {
        if let Some(fault) = self.obstacle {
            return Err(fault);
        }
        let end = if self.text.is_empty() { "[]" } else { "]" };
        self.text.push_str(end);
        let media_type = self.format.media_type();
        Ok(self.room.reply(media_type, self.text, self.underway))
    }
}

fn unreadable(record: &ConsumedRecord, problem: &str) -> Fault {
    let (topic, partition, offset) = (record.topic(), record.partition(), record.offset());
    let message = format!(
        "cannot give offset {offset} of partition {partition} of topic {topic}: {problem}; \
         seek past it to go on"
    );
    Fault::new(Code::Kafka, message)
}
