//! One partition's batches from their first sending to their outcome: order, retries and
//! sequence numbers. Pure.
//!
//! 1. Batches in flight share one connection. After a failure none is sent until all are back,
//!    and then they go again from the oldest.
//! 2. Outcomes leave in order, and the queue holds no more than the five batches that a broker
//!    remembers of a producer. So a batch sent again is always recognised.
//! 3. A broker that does not know the producer takes any sequence, and would let a batch overtake
//!    one that it refused. So one batch flies alone until the broker has just taken one.
//! 4. A batch that is given up leaves a gap in the sequence, which a new epoch closes (KIP-360).
//!    Brokers keep epochs by partition, so the other partitions carry on undisturbed.
//! 5. A batch is renumbered only if it cannot be in the log under its old number, now or later.
//! 6. In transactions only the coordinator gives epochs, so nothing follows a gap until it has.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::delivery::Receipt;
use crate::client::backoff::Backoff;
use crate::client::{Error, ErrorKind, Result};
use crate::protocol::{ErrorCode, NodeId, ProducerId};

/// How long after taking a batch a broker is trusted to remember the producer.
const REMEMBERED_FOR: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub id: ProducerId,
    pub epoch: i16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub identity: Identity,
    pub sequence: i32,
}

/// One connection to one broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Channel {
    pub node: NodeId,
    pub serial: u64,
}

/// Names a batch within its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(u64);

/// What the queue could send now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// A batch that it holds.
    Held,
    /// A new batch, if there is one.
    New,
    NothingUntil(Instant),
    /// Nothing before a reply has come.
    Nothing,
}

/// What earlier attempts may have done with a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    NotWritten,
    /// A broker answered with an error that can follow the write.
    MayBeWritten,
    /// No answer came. The request may even be in a socket still, and be written later.
    MayArriveLate,
}

enum State {
    Waiting,
    InFlight,
    Done(Result<Receipt>),
}

struct Entry<B> {
    batch: B,
    record_count: i32,
    deadline: Instant,
    stamp: Option<Stamp>,
    state: State,
    doubt: Doubt,
    /// Why the last attempt failed.
    error: Option<Error>,
}

pub struct Queue<B> {
    entries: VecDeque<Entry<B>>,
    first_ticket: u64,
    window: usize,
    idempotent: bool,
    transactional: bool,
    /// What the next new batch gets.
    next_stamp: Option<Stamp>,
    /// A producer id whose epochs this partition has used up.
    spent_id: Option<ProducerId>,
    channel: Option<Channel>,
    /// A batch has failed, and those in flight are not all back.
    draining: bool,
    /// The worst doubt about any batch given up in this epoch, if one was.
    gap: Option<Doubt>,
    accepted_at: Option<Instant>,
    retry_at: Option<Instant>,
    backoff: Backoff,
}

impl<B> Queue<B> {
    pub fn new(window: usize, idempotent: bool) -> Self {
        Self {
            entries: VecDeque::new(),
            first_ticket: 0,
            window,
            idempotent,
            transactional: false,
            next_stamp: None,
            spent_id: None,
            channel: None,
            draining: false,
            gap: None,
            accepted_at: None,
            retry_at: None,
            backoff: Backoff::default(),
        }
    }

    pub fn in_transactions(mut self, transactional: bool) -> Self {
        self.transactional = transactional;
        self
    }

    /// The producer has a new identity, under which sequences start from 0.
    pub fn start_again(&mut self) {
        assert!(self.is_empty(), "a batch outlived its transaction");
        (self.next_stamp, self.gap) = (None, None);
        (self.accepted_at, self.retry_at) = (None, None);
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn oldest_deadline(&self) -> Option<Instant> {
        self.entries.front().map(|entry| entry.deadline)
    }

    /// Why the oldest batch was last refused, if it has been.
    pub fn oldest_error(&self) -> Option<&Error> {
        self.entries.front()?.error.as_ref()
    }

    pub fn in_flight_on(&self) -> Option<Channel> {
        let in_flight = |entry: &Entry<B>| matches!(entry.state, State::InFlight);
        self.channel.filter(|_| self.entries.iter().any(in_flight))
    }

    /// Takes the producer's identity if it needs one. False if it needs another than this.
    pub fn adopt(&mut self, identity: Option<Identity>) -> bool {
        if self.idempotent && self.next_stamp.is_none() {
            self.next_stamp = identity
                .filter(|identity| Some(identity.id) != self.spent_id)
                .map(|identity| Stamp {
                    identity,
                    sequence: 0,
                });
        }
        !self.idempotent || self.next_stamp.is_some()
    }

    /// There is a new leader, so the reason for waiting is gone.
    pub fn leader_changed(&mut self) {
        self.retry_at = None;
        self.accepted_at = None;
    }

    pub fn next(&self, channel: Channel, now: Instant) -> Next {
        if let Some(busy) = self.in_flight_on() {
            let remembered = self.accepted_at.is_some_and(|at| now < at + REMEMBERED_FOR);
            if self.draining || busy != channel || (self.idempotent && !remembered) {
                return Next::Nothing;
            }
        }
        if let Some(retry_at) = self.retry_at.filter(|retry_at| now < *retry_at) {
            Next::NothingUntil(retry_at)
        } else if self.held().is_some() {
            Next::Held
        } else if self.entries.len() < self.window && self.gap.is_none() {
            Next::New
        } else {
            Next::Nothing
        }
    }

    /// The batch that [`send`](Self::send) would give.
    pub fn held(&self) -> Option<&B> {
        let waiting = |entry: &&Entry<B>| matches!(entry.state, State::Waiting);
        self.entries.iter().find(waiting).map(|entry| &entry.batch)
    }

    pub fn push(&mut self, batch: B, record_count: i32, deadline: Instant) {
        self.entries.push_back(Entry {
            batch,
            record_count,
            deadline,
            stamp: None,
            state: State::Waiting,
            doubt: Doubt::NotWritten,
            error: None,
        });
    }

    /// Puts the oldest waiting batch in flight.
    pub fn send(&mut self, channel: Channel) -> Option<(Ticket, &mut B, Option<Stamp>)> {
        let mut entries = self.entries.iter_mut().zip(self.first_ticket..);
        let (entry, ticket) = entries.find(|(entry, _)| matches!(entry.state, State::Waiting))?;
        if let (None, Some(next)) = (entry.stamp, &mut self.next_stamp) {
            entry.stamp = Some(*next);
            next.sequence = next.sequence.wrapping_add(entry.record_count) & i32::MAX;
        }
        assert_eq!(entry.stamp.is_some(), self.idempotent, "no identity yet");
        entry.state = State::InFlight;
        self.channel = Some(channel);
        Some((Ticket(ticket), &mut entry.batch, entry.stamp))
    }

    /// Takes the broker's answer for a batch in flight, or the error that came in its place.
    pub fn handle_reply(&mut self, ticket: Ticket, reply: Result<Receipt>, now: Instant) {
        let entry = &mut self.entries[(ticket.0 - self.first_ticket) as usize];
        match reply {
            Ok(receipt) => {
                entry.state = State::Done(Ok(receipt));
                self.accepted_at = Some(now);
                self.backoff.reset();
            }
            Err(error) => {
                entry.doubt = entry.doubt.max(doubt_after(&error));
                entry.state = State::Waiting;
                entry.error = Some(error);
                self.draining = true;
            }
        }
        if self.draining && self.in_flight_on().is_none() {
            self.recover(now);
        }
    }

    /// Gives up the batches whose deadline is due, with what `error` makes of their last one.
    pub fn expire(
        &mut self,
        is_due: impl Fn(Instant) -> bool,
        error: impl Fn(Option<&Error>) -> Error,
    ) {
        if self.in_flight_on().is_some() {
            return;
        }
        for index in 0..self.entries.len() {
            let entry = &self.entries[index];
            if matches!(entry.state, State::Waiting) && is_due(entry.deadline) {
                self.give_up(index, error(entry.error.as_ref()));
            }
        }
        self.close_gap();
    }

    pub fn poll_outcome(&mut self) -> Option<(B, Result<Receipt>)> {
        let is_done = |entry: &mut Entry<B>| matches!(entry.state, State::Done(_));
        let entry = self.entries.pop_front_if(is_done)?;
        self.first_ticket += 1;
        self.close_gap();
        match entry.state {
            State::Done(outcome) => Some((entry.batch, outcome)),
            _ => unreachable!("only a finished entry is popped"),
        }
    }

    /// Decides what follows a failure, now that nothing is in flight.
    fn recover(&mut self, now: Instant) {
        self.draining = false;
        self.accepted_at = None;
        // Only the oldest batch's sequence error means anything: the rest follow from its failure.
        let oldest = self
            .waiting()
            .next()
            .and_then(|(_, entry)| entry.error.clone());
        let pause = oldest.as_ref().map(|error| self.backoff.next_after(error));
        self.retry_at = pause.map(|pause| now + pause);
        let refused: Vec<_> = self
            .waiting()
            .filter_map(|(index, entry)| Some((index, entry.error.clone()?)))
            .filter(|(_, error)| !error.is_transient() && !self.is_about_sequence(error))
            .collect();
        for (index, error) in refused {
            self.give_up(index, error);
            self.retry_at = None;
        }
        if let Some(error) = oldest.filter(|error| self.is_about_sequence(error)) {
            self.restart_after(&error);
        }
        self.close_gap();
    }

    /// The broker does not expect the oldest batch's sequence, so no waiting one can be written.
    fn restart_after(&mut self, error: &Error) {
        if self.transactional {
            return self.expire(|_| true, |_| error.clone());
        }
        let safe_up_to = if error.code() != Some(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER) {
            // It has forgotten the producer, so it cannot tell what it wrote.
            Doubt::NotWritten
        } else if self.gap == Some(Doubt::MayArriveLate) {
            // The missing batch may yet arrive, with old copies of these behind it.
            Doubt::MayBeWritten
        } else {
            Doubt::MayArriveLate
        };
        let is_written = |entry: &Entry<B>| matches!(entry.state, State::Done(Ok(_)));
        let last_written = self.entries.iter().rposition(is_written);
        let lost: Vec<_> = self
            .waiting()
            .filter(|(index, entry)| entry.doubt > safe_up_to || Some(*index) < last_written)
            .map(|(index, _)| index)
            .collect();
        for index in lost {
            self.give_up(index, error.clone());
        }
        self.start_epoch();
    }

    /// Batches in doubt must first go again under their old numbers, to learn their fate.
    fn close_gap(&mut self) {
        let is_settled = |entry: &Entry<B>| match entry.state {
            State::Waiting => entry.doubt == Doubt::NotWritten,
            State::InFlight => false,
            State::Done(_) => true,
        };
        if self.gap.is_some() && !self.transactional && self.entries.iter().all(is_settled) {
            self.start_epoch();
        }
    }

    fn start_epoch(&mut self) {
        for entry in &mut self.entries {
            (entry.stamp, entry.doubt, entry.error) = (None, Doubt::NotWritten, None);
        }
        (self.gap, self.accepted_at) = (None, None);
        if let Some(Stamp { identity, .. }) = self.next_stamp.take() {
            match identity.epoch.checked_add(1) {
                Some(epoch) => {
                    let identity = Identity { epoch, ..identity };
                    self.next_stamp = Some(Stamp {
                        identity,
                        sequence: 0,
                    });
                }
                None => self.spent_id = Some(identity.id),
            }
        }
    }

    fn give_up(&mut self, index: usize, error: Error) {
        let entry = &mut self.entries[index];
        entry.state = State::Done(Err(error.written_perhaps(entry.doubt > Doubt::NotWritten)));
        if entry.stamp.is_some() {
            self.gap = self.gap.max(Some(entry.doubt));
        }
    }

    fn waiting(&self) -> impl Iterator<Item = (usize, &Entry<B>)> {
        let entries = self.entries.iter().enumerate();
        entries.filter(|(_, entry)| matches!(entry.state, State::Waiting))
    }

    fn is_about_sequence(&self, error: &Error) -> bool {
        self.idempotent && error.code().is_some_and(is_sequence_error)
    }
}

fn is_sequence_error(code: ErrorCode) -> bool {
    matches!(
        code,
        ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER
            | ErrorCode::UNKNOWN_PRODUCER_ID
            | ErrorCode::INVALID_PRODUCER_EPOCH
    )
}

fn doubt_after(error: &Error) -> Doubt {
    let Some(code) = error.code() else {
        return match error.kind() {
            ErrorKind::Unsupported => Doubt::NotWritten,
            _ => Doubt::MayArriveLate,
        };
    };
    // Any other refusal can come after the write: a leader that is deposed while it waits for its
    // followers says NOT_LEADER_OR_FOLLOWER too.
    let refused_unread = error.kind() != ErrorKind::Broker
        || code == ErrorCode::NOT_ENOUGH_REPLICAS
        || code == ErrorCode::CONCURRENT_TRANSACTIONS
        || is_sequence_error(code);
    if refused_unread {
        Doubt::NotWritten
    } else {
        Doubt::MayBeWritten
    }
}
