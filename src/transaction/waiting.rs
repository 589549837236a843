//! Requests that wait for a transaction's markers. Told to ask again, a client would back off for
//! far longer than those take.

use std::collections::VecDeque;
use std::time::Instant;

use foldhash::HashMap;

use super::Request;
use super::limits::{MAX_WAITING, MAX_WAITING_BYTES};
use crate::protocol::{PartitionId, Str};

pub struct Waiter<T> {
    pub request: Request,
    pub ticket: T,
    pub deadline: Instant,
}

pub struct Waiting<T> {
    /// By transactional id, oldest first and each with its size. None is empty.
    queues: HashMap<Str, VecDeque<(Waiter<T>, usize)>>,
    bytes: usize,
}

impl<T> Waiting<T> {
    pub fn new() -> Self {
        Self {
            queues: HashMap::default(),
            bytes: 0,
        }
    }

    /// Gives the waiter back if there is no room. `id` is no slice of a request.
    pub fn push(&mut self, id: &Str, mut waiter: Waiter<T>) -> Option<Waiter<T>> {
        let bytes = 2 * size_of::<Waiter<T>>() + detach(&mut waiter.request, id);
        let count = self.queues.get(id).map_or(0, VecDeque::len);
        if count >= MAX_WAITING || self.bytes + bytes > MAX_WAITING_BYTES {
            return Some(waiter);
        }
        self.bytes += bytes;
        let queue = self.queues.entry(id.clone()).or_default();
        queue.push_back((waiter, bytes));
        None
    }

    pub fn next_deadline(&self, id: &str) -> Option<Instant> {
        Some(self.queues.get(id)?.front()?.0.deadline)
    }

    pub fn take(&mut self, id: &str) -> Vec<Waiter<T>> {
        let queue = self.queues.remove(id).unwrap_or_default();
        self.bytes -= queue.iter().map(|(_, bytes)| bytes).sum::<usize>();
        queue.into_iter().map(|(waiter, _)| waiter).collect()
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes
    }
}

/// Lets go of the request's frame, and returns the memory that it then holds.
fn detach(request: &mut Request, id: &Str) -> usize {
    let copy = |text: &mut Str| {
        *text = Str::copy_from(text);
        text.len()
    };
    match request {
        Request::Init { request, .. } => {
            request.transactional_id = Some(id.clone());
            0
        }
        Request::AddPartitions { request, .. } => {
            request.transactional_id = id.clone();
            let topics = request.topics.iter_mut();
            (topics.map(|it| size_of_val(it) + copy(&mut it.name) + 4 * it.partitions.len())).sum()
        }
        Request::AddOffsets { request, .. } => {
            request.transactional_id = id.clone();
            copy(&mut request.group_id)
        }
        Request::End { request, .. } => {
            request.transactional_id = id.clone();
            0
        }
        Request::Clear(enquiry) => {
            enquiry.transactional_id = id.clone();
            enquiry.partitions.len() * size_of::<PartitionId>()
        }
        Request::Describe(_) | Request::List(_) => unreachable!("these never wait"),
    }
}
