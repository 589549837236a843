//! One member of the controller's Raft group, with no IO, clock or randomness but its seed.
//!
//! Ticks, messages and requests go in. [`Group::poll_write`] says what to store, one write at a
//! time, and [`Group::poll_event`] what to send, serve and answer.
//!
//! - Nothing that depends on a write comes out before [`Group::handle_written`].
//! - An entry is applied only once a commit index that covers it is stored. So no change that
//!   anyone has seen is in the file's last write, whose damage would pass for a torn write.
//! - A leader decides against all that it has proposed, so requests need not wait for each
//!   other. A verdict is held back until all that it rests on is applied.

mod log;
mod stored;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;

use fastrand::Rng;
use raft::eraftpb::{Entry, EntryType, Message, MessageType};
use raft::{RawNode, SnapshotStatus, StateRole};

use self::log::{Log, entry_record, hard_state_record};
pub use self::stored::LogRecord;
use self::stored::{decode_payload, encode_payload};
use super::{Reason, Refusal, Request, Verdict, decide};
use crate::metadata::{Image, RecordError};

/// A follower that hears nothing for between this many ticks and twice as many stands.
const ELECTION_TICKS: usize = 10;
const MAX_MESSAGE_BYTES: u64 = 1 << 20;

/// The caller's name for a request, which comes back with its verdicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub u64);

/// To be made durable before the next.
#[derive(Debug)]
pub enum Write {
    Append(Vec<LogRecord>),
    /// Takes the place of everything stored, atomically.
    Replace(Vec<LogRecord>),
}

#[derive(Debug)]
pub enum Event {
    Send(Box<Message>),
    /// The image has changed. This comes before the answers that rest on it.
    Applied(Arc<Image>),
    Answer(Ticket, Vec<Verdict>),
}

/// Why a log cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GroupError {
    #[error("{0}")]
    Inconsistent(&'static str),
    #[error("entry {0} is in a format that this release does not know")]
    Unreadable(u64),
    #[error(transparent)]
    Record(#[from] RecordError),
}

pub struct Group {
    node: RawNode<Log>,
    random: Rng,
    election_ticks: usize,
    applied: Arc<Image>,
    /// Present while this member leads and has applied every earlier leader's entries.
    office: Option<Office>,
    writing: Option<AfterWrite>,
    events: VecDeque<Event>,
}

struct Office {
    term: u64,
    /// The image once everything proposed is applied.
    proposed: Image,
    /// In log order.
    held: VecDeque<HeldVerdicts>,
}

struct HeldVerdicts {
    until_index: u64,
    ticket: Ticket,
    verdicts: Vec<Verdict>,
}

/// What waits for the write in flight.
struct AfterWrite {
    number: u64,
    messages: Vec<Message>,
    committed: Vec<Entry>,
}

impl Group {
    /// What each of `voters` stores before its first start.
    pub fn founding_records(voters: Vec<u64>) -> Vec<LogRecord> {
        Log::founding(voters).records()
    }

    /// Resumes member `id` from what it stored. A lone voter needs no tick, ever.
    pub fn new(id: u64, stored: Vec<LogRecord>, seed: u64) -> Result<Self, GroupError> {
        let log = Log::replay(stored)?;
        let members = log.members();
        if !members.voters.contains(&id) && !members.learners.contains(&id) {
            return Err(GroupError::Inconsistent("it is another data directory's"));
        }
        let is_alone = members.voters == [id];
        let applied = log.base().clone();
        let config = raft::Config {
            id,
            applied: applied.version(),
            election_tick: ELECTION_TICKS,
            heartbeat_tick: 1,
            max_size_per_msg: MAX_MESSAGE_BYTES,
            pre_vote: true,
            check_quorum: true,
            ..raft::Config::default()
        };
        let silent = slog::Logger::root(slog::Discard, slog::o!());
        let invalid = |_| GroupError::Inconsistent("its list of voters is invalid");
        let mut node = RawNode::new(&config, log, &silent).map_err(invalid)?;
        if is_alone {
            node.campaign().map_err(invalid)?;
        }
        let mut random = Rng::with_seed(seed);
        Ok(Self {
            node,
            election_ticks: random.usize(ELECTION_TICKS..2 * ELECTION_TICKS),
            random,
            applied,
            office: None,
            writing: None,
            events: VecDeque::new(),
        })
    }

    pub fn image(&self) -> &Arc<Image> {
        &self.applied
    }

    /// Whether this member decides requests now.
    pub fn is_in_office(&self) -> bool {
        self.office.is_some()
    }

    pub fn tick(&mut self) {
        // The crate draws timeouts from the thread's generator, which a seed cannot replay.
        let raft = &mut self.node.raft;
        raft.set_randomized_election_timeout(self.election_ticks);
        self.node.tick();
        if self.node.raft.election_elapsed == 0 {
            self.election_ticks = self.random.usize(ELECTION_TICKS..2 * ELECTION_TICKS);
        }
        self.leave_lost_office();
    }

    pub fn handle_message(&mut self, message: Message) {
        // A proposal from outside would put records in the log that nobody decided.
        if message.msg_type == MessageType::MsgPropose {
            return;
        }
        if let Err(error) = self.node.step(message) {
            tracing::debug!("dropped a Raft message: {error}");
        }
        self.leave_lost_office();
    }

    /// Says whether a snapshot reached `member`. Until then it is sent nothing more.
    pub fn handle_snapshot_sent(&mut self, member: u64, status: SnapshotStatus) {
        self.node.report_snapshot(member, status);
    }

    /// Decides `request`, which gets exactly one [`Event::Answer`]. It is refused if its records
    /// take more than `room_bytes`.
    pub fn handle_request(&mut self, ticket: Ticket, request: &Request, room_bytes: u64) {
        if let Err(refusal) = self.propose(ticket, request, room_bytes) {
            let verdicts = vec![Err(refusal); request.changes.len()];
            self.events.push_back(Event::Answer(ticket, verdicts));
        }
        self.release_verdicts();
    }

    fn propose(
        &mut self,
        ticket: Ticket,
        request: &Request,
        room_bytes: u64,
    ) -> Result<(), Refusal> {
        let not_leader = || Reason::NotLeader.because("this node does not lead the controller");
        let office = self.office.as_mut().ok_or_else(not_leader)?;
        let decision = decide(&office.proposed, request, &mut self.random);
        if !decision.records.is_empty() {
            let payload = encode_payload(decision.records);
            if payload.len() as u64 > room_bytes {
                let message = "the controller's disk is full; free some space or delete a topic";
                return Err(Reason::DiskFull.because(message));
            }
            let proposed = self.node.propose(Vec::new(), payload);
            proposed.map_err(|_| not_leader())?;
            office.proposed = decision.image;
        }
        office.held.push_back(HeldVerdicts {
            until_index: self.node.raft.raft_log.last_index(),
            ticket,
            verdicts: decision.verdicts,
        });
        Ok(())
    }

    /// The next write, unless one is in flight. Call it after every input.
    pub fn poll_write(&mut self) -> Result<Option<Write>, GroupError> {
        while self.writing.is_none() && self.node.has_ready() {
            let mut ready = self.node.ready();
            self.send(ready.take_messages());

            let log = self.node.mut_store();
            let snapshot = ready.snapshot();
            let is_reset = !snapshot.is_empty();
            if is_reset {
                let metadata = snapshot.get_metadata();
                let members = metadata.get_conf_state().clone();
                log.reset(metadata.index, metadata.term, members, &snapshot.data)?;
            }
            let mut records = Vec::new();
            for entry in ready.take_entries() {
                records.push(entry_record(&entry));
                log.append(entry);
            }
            if let Some(state) = ready.hs() {
                records.push(hard_state_record(state));
                log.set_hard_state(state.clone());
            }

            self.writing = Some(AfterWrite {
                number: ready.number(),
                messages: ready.take_persisted_messages(),
                committed: ready.take_committed_entries(),
            });
            self.node.advance_append_async(ready);
            if is_reset {
                return Ok(Some(Write::Replace(self.node.store().records())));
            }
            if !records.is_empty() {
                return Ok(Some(Write::Append(records)));
            }
            self.handle_written()?;
        }
        Ok(None)
    }

    /// Drops the entries that are applied, and gives a shorter equivalent of all that was stored
    /// or is being written. Storing it in place of the file also completes a write that failed.
    pub fn compact(&mut self) -> Vec<LogRecord> {
        self.node.mut_store().compact(self.applied.clone());
        self.node.store().records()
    }

    /// Everything handed out so far is durable.
    pub fn handle_written(&mut self) -> Result<(), GroupError> {
        let Some(after) = self.writing.take() else {
            return Ok(());
        };
        self.node.on_persist_ready(after.number);
        self.send(after.messages);
        self.apply(&after.committed)
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    fn apply(&mut self, committed: &[Entry]) -> Result<(), GroupError> {
        let before = self.applied.version();
        let base = self.node.store().base();
        if base.version() > before {
            self.applied = base.clone();
        }
        for entry in committed {
            if entry.entry_type != EntryType::EntryNormal {
                return Err(GroupError::Unreadable(entry.index));
            }
            let records = decode_payload(entry.index, &entry.data)?;
            self.applied = Arc::new(self.applied.advanced(entry.index, records)?);
        }
        if self.applied.version() == before {
            return Ok(());
        }
        self.node.advance_apply_to(self.applied.version());
        self.events.push_back(Event::Applied(self.applied.clone()));

        let raft = &self.node.raft;
        if self.office.is_none() && raft.state == StateRole::Leader && raft.apply_to_current_term()
        {
            self.office = Some(Office {
                term: raft.term,
                proposed: Image::clone(&self.applied),
                held: VecDeque::new(),
            });
        }
        self.release_verdicts();
        Ok(())
    }

    fn release_verdicts(&mut self) {
        let Some(office) = &mut self.office else {
            return;
        };
        let applied = self.applied.version();
        while let Some(held) = office.held.pop_front_if(|held| held.until_index <= applied) {
            let answer = Event::Answer(held.ticket, held.verdicts);
            self.events.push_back(answer);
        }
        if office.held.is_empty() {
            // Equal already, but this way the two share their memory.
            office.proposed = Image::clone(&self.applied);
        }
    }

    fn leave_lost_office(&mut self) {
        let raft = &self.node.raft;
        let is_lost = |it: &mut Office| raft.state != StateRole::Leader || raft.term != it.term;
        let Some(office) = self.office.take_if(is_lost) else {
            return;
        };
        let message = "the controller changed leader; the change may or may not take effect";
        for held in office.held {
            let verdicts = vec![Err(Reason::Undecided.because(message)); held.verdicts.len()];
            self.events.push_back(Event::Answer(held.ticket, verdicts));
        }
    }

    fn send(&mut self, messages: Vec<Message>) {
        let events = messages.into_iter().map(|it| Event::Send(Box::new(it)));
        self.events.extend(events);
    }
}
