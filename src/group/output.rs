//! Puts the writes and replies of each step in order.
//!
//! A step's replies follow all its writes, whichever was decided first. Its entries form one write
//! unless they pass `MAX_WRITE_BYTES`, so a step that large orders them so that any prefix replays.

use std::collections::VecDeque;

use super::Response;
use super::limits::MAX_WRITE_BYTES;
use crate::coordination::{Action, Entry};
use crate::protocol::Batch;

/// The most that a batch adds to a record's key and value.
const FRAMING_BYTES: usize = 32;

pub fn stored_bytes(entry: &Entry) -> usize {
    FRAMING_BYTES + entry.key.len() + entry.value.as_ref().map_or(0, |value| value.len())
}

pub struct Output<T> {
    actions: VecDeque<Action<T, Response>>,
    entries: Vec<Entry>,
    entry_bytes: usize,
    replies: Vec<Action<T, Response>>,
}

impl<T> Output<T> {
    pub fn new() -> Self {
        Self {
            actions: VecDeque::new(),
            entries: Vec::new(),
            entry_bytes: 0,
            replies: Vec::new(),
        }
    }

    pub fn write(&mut self, entry: Entry) {
        let bytes = stored_bytes(&entry);
        if self.entry_bytes + bytes > MAX_WRITE_BYTES {
            self.end_write();
        }
        self.entry_bytes += bytes;
        self.entries.push(entry);
    }

    pub fn append(&mut self, batch: Batch) {
        self.end_write();
        self.actions.push_back(Action::Append(batch));
    }

    pub fn reply(&mut self, ticket: T, response: Response) {
        self.replies.push(Action::Reply(ticket, response));
    }

    pub fn end_step(&mut self) {
        self.end_write();
        self.actions.extend(self.replies.drain(..));
    }

    pub fn poll(&mut self) -> Option<Action<T, Response>> {
        self.actions.pop_front()
    }

    fn end_write(&mut self) {
        if !self.entries.is_empty() {
            let entries = std::mem::take(&mut self.entries);
            self.actions.push_back(Action::Write(entries));
            self.entry_bytes = 0;
        }
    }
}
