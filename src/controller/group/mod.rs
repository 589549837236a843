//! One member of the controller's Raft group, with no IO, clock or randomness but its seed.
//!
//! Ticks, messages and requests go in. [`Group::poll_write`] says what to store, one write at a
//! time, and [`Group::poll_event`] what to send, serve and answer.
//!
//! - Nothing that depends on a write comes out before [`Group::handle_written`]. Heartbeats depend
//!   on none, so a slow disk does not look like a dead node.
//! - An entry is applied only once a commit index that covers it is stored. So no change that
//!   anyone has seen is in the file's last write, whose damage would pass for a torn write.

mod charter;
mod election;
mod log;
mod membership;
mod office;
mod rebuild;
mod stored;
#[cfg(test)]
mod tests;
mod wire;

use std::collections::VecDeque;
use std::sync::Arc;

use fastrand::Rng;
use raft::eraftpb::{Entry, Message, MessageType};
use raft::{RawNode, SnapshotStatus, StateRole};

pub use self::charter::{Charter, GroupId, draw_raft_id, is_raft_id_of, node_of, raft_id};
use self::election::{ELECTION_TICKS, MAX_ELECTION_TICKS, Timer};
use self::log::{Log, entry_record, hard_state_record};
use self::office::Office;
pub use self::office::{Answer, Asker};
pub use self::rebuild::{Remains, committed_image, last_image};
pub use self::stored::{LogRecord, MembershipChange, Receipt};
use self::stored::{Payload, payload_of};
pub use self::wire::RaftMessage;
use crate::metadata::{Image, RecordError};

const MAX_MESSAGE_BYTES: u64 = 1 << 20;
const MAX_MESSAGES_IN_FLIGHT: usize = 64;

/// To be made durable before the next.
#[derive(Debug)]
pub enum Write {
    Append(Vec<LogRecord>),
    /// Takes the place of everything stored, atomically.
    Replace(Vec<LogRecord>),
}

#[derive(Debug)]
pub enum GroupEvent {
    Send(RaftMessage),
    /// The image has changed. This comes before the answers and receipts that rest on it.
    Applied(Arc<Image>),
    /// A snapshot took the place of entries, whose receipts will never be seen.
    Skipped,
    Receipt(Receipt),
    Decided(Asker, Answer),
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
    timer: Timer,
    applied: Arc<Image>,
    applied_term: u64,
    /// Zero until the first write of a new log is durable.
    stored_term: u64,
    /// Present while this member leads and has applied every earlier leader's entries.
    office: Option<Office>,
    is_writing: bool,
    wants_replacement: bool,
    after_write: Option<AfterWrite>,
    events: VecDeque<GroupEvent>,
}

struct AfterWrite {
    number: u64,
    messages: Vec<Message>,
    committed: Vec<Entry>,
}

impl Group {
    /// Starts the log of member `id` in the group that `charter` began.
    pub fn found(id: u64, charter: impl Into<Charter>, seed: u64) -> Result<Self, GroupError> {
        let mut group = Self::with_log(Log::founding(id, charter.into()), seed)?;
        group.stored_term = 0;
        group.wants_replacement = true;
        Ok(group)
    }

    /// Resumes member `id` from what it stored.
    pub fn resume(id: u64, stored: Vec<LogRecord>, seed: u64) -> Result<Self, GroupError> {
        let log = Log::replay(stored)?;
        if log.owner() != id {
            return Err(GroupError::Inconsistent("it is another data directory's"));
        }
        Self::with_log(log, seed)
    }

    fn with_log(log: Log, seed: u64) -> Result<Self, GroupError> {
        let is_alone = log.members().voters == [log.owner()];
        let (applied, applied_term) = (log.base().clone(), log.base_term());
        let config = raft::Config {
            id: log.owner(),
            applied: applied.version(),
            election_tick: ELECTION_TICKS,
            max_election_tick: MAX_ELECTION_TICKS,
            heartbeat_tick: 1,
            max_size_per_msg: MAX_MESSAGE_BYTES,
            max_inflight_msgs: MAX_MESSAGES_IN_FLIGHT,
            pre_vote: true,
            check_quorum: true,
            ..raft::Config::default()
        };
        let silent = slog::Logger::root(slog::Discard, slog::o!());
        let invalid = |_| GroupError::Inconsistent("its list of voters is invalid");
        let mut node = RawNode::new(&config, log, &silent).map_err(invalid)?;
        let stored_term = node.raft.term;
        // A lone voter needs no tick to be elected.
        if is_alone {
            node.campaign().map_err(invalid)?;
        }
        let mut random = Rng::with_seed(seed);
        Ok(Self {
            node,
            timer: Timer::new(stored_term, &mut random),
            random,
            applied,
            applied_term,
            stored_term,
            office: None,
            is_writing: false,
            wants_replacement: false,
            after_write: None,
            events: VecDeque::new(),
        })
    }

    pub fn image(&self) -> &Arc<Image> {
        &self.applied
    }

    pub fn term(&self) -> u64 {
        self.node.raft.term
    }

    /// The term of the last entry in the image.
    pub fn applied_term(&self) -> u64 {
        self.applied_term
    }

    pub fn charter(&self) -> &Charter {
        self.node.store().charter()
    }

    /// Whether the image holds all that is known to be committed.
    pub fn is_applied(&self) -> bool {
        self.applied.version() >= self.committed()
    }

    /// Whether a write has been handed out, and has yet to succeed.
    pub fn is_writing(&self) -> bool {
        self.is_writing || self.after_write.is_some()
    }

    /// Whether a crash would leave this member in the group.
    pub fn is_stored(&self) -> bool {
        self.stored_term > 0
    }

    pub fn handle_message(&mut self, message: RaftMessage) -> Result<(), GroupError> {
        let raft = &self.node.raft;
        let Some(message) = message.validated().filter(|it| it.to == raft.id) else {
            return Ok(());
        };
        let is_current = message.term >= raft.term;
        let last_index = raft.raft_log.last_index();
        match message.msg_type {
            // The entries that wait for this write would be applied on top of the snapshot's
            // members. The leader sends it again.
            MessageType::MsgSnapshot if self.after_write.is_some() => return Ok(()),
            // The crate would look for entries that a snapshot has replaced.
            MessageType::MsgTimeoutNow if self.is_restoring() => return Ok(()),
            MessageType::MsgAppendResponse if message.index > last_index && self.is_leader() => {
                return Ok(());
            }
            MessageType::MsgHeartbeat if is_current && message.commit > last_index => {
                return Err(GroupError::Inconsistent("it has lost entries that it held"));
            }
            MessageType::MsgRequestPreVote => self.give_way_to(&message),
            _ => {}
        }
        let from = message.from;
        if let Err(error) = self.node.step(message) {
            tracing::debug!("dropped a Raft message: {error}");
        }
        // A stale rejection can take the next index back past what is known to match.
        if let Some(progress) = self.node.raft.mut_prs().get_mut(from) {
            progress.next_idx = progress.next_idx.max(progress.matched + 1);
        }
        self.leave_lost_office();
        Ok(())
    }

    /// The next write, unless one is in flight. Call it after every input.
    pub fn poll_write(&mut self) -> Result<Option<Write>, GroupError> {
        let write = self.next_write()?;
        self.is_writing |= write.is_some();
        self.send_independent_messages();
        Ok(write)
    }

    fn next_write(&mut self) -> Result<Option<Write>, GroupError> {
        if self.is_writing {
            return Ok(None);
        }
        if std::mem::take(&mut self.wants_replacement) {
            self.node.mut_store().compact(self.applied.clone());
            return Ok(Some(Write::Replace(self.node.store().records())));
        }
        while self.node.has_ready() {
            self.send_independent_messages();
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

            self.after_write = Some(AfterWrite {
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

    /// Makes the next write a shorter equivalent of all that was stored or handed out.
    pub fn compact(&mut self) {
        self.wants_replacement = true;
    }

    /// The write in flight failed. The next one replaces everything, and so makes up for it.
    pub fn handle_write_failed(&mut self) {
        self.is_writing = false;
        self.compact();
    }

    /// Everything handed out so far is durable.
    pub fn handle_written(&mut self) -> Result<(), GroupError> {
        self.is_writing = false;
        self.stored_term = self.node.store().current_term();
        let Some(after) = self.after_write.take() else {
            return Ok(());
        };
        self.node.on_persist_ready(after.number);
        self.send(after.messages);
        self.apply(&after.committed)
    }

    pub fn poll_event(&mut self) -> Option<GroupEvent> {
        self.events.pop_front()
    }

    fn is_restoring(&self) -> bool {
        self.node.store().base().version() > self.applied.version()
    }

    fn apply(&mut self, committed: &[Entry]) -> Result<(), GroupError> {
        let before = self.applied.version();
        if self.is_restoring() {
            let log = self.node.store();
            (self.applied, self.applied_term) = (log.base().clone(), log.base_term());
            self.events.push_back(GroupEvent::Skipped);
        }
        let mut receipts = Vec::new();
        for entry in committed {
            let (records, membership) = match Payload::decode(entry.index, payload_of(entry))? {
                Payload::V1(records) => (records, None),
                Payload::WithReceiptV1((records, receipt)) => {
                    receipts.push(GroupEvent::Receipt(receipt));
                    (records, None)
                }
                Payload::MembershipV1(change) => (Vec::new(), Some(change)),
            };
            self.applied = Arc::new(self.applied.advanced(entry.index, records)?);
            self.applied_term = entry.term;
            if let Some((change, member)) = membership {
                self.apply_membership(change, member)?;
            }
        }
        if self.applied.version() == before {
            return Ok(());
        }
        self.node.advance_apply_to(self.applied.version());
        let applied = GroupEvent::Applied(self.applied.clone());
        self.events.push_back(applied);
        self.events.extend(receipts);
        self.take_office_if_due();
        self.release_verdicts();
        Ok(())
    }

    /// Sends what claims nothing of this member's disk but a term that is already on it.
    fn send_independent_messages(&mut self) {
        use MessageType::{MsgAppend, MsgHeartbeat, MsgHeartbeatResponse, MsgTimeoutNow};
        let raft = &mut self.node.raft;
        let is_leader = raft.state == StateRole::Leader;
        let is_independent = |message: &mut Message| {
            let is_leaders = matches!(message.msg_type, MsgAppend | MsgHeartbeat | MsgTimeoutNow);
            message.term == self.stored_term
                && (message.msg_type == MsgHeartbeatResponse || (is_leader && is_leaders))
        };
        let messages = raft.msgs.extract_if(.., is_independent).collect();
        self.send(messages);
    }

    fn send(&mut self, mut messages: Vec<Message>) {
        // The crate visits members in a hasher's order.
        messages.sort_by_key(|message| message.to);
        for message in messages {
            // If it is lost, the member rejects the next append, and gets another.
            if message.msg_type == MessageType::MsgSnapshot {
                let status = SnapshotStatus::Finish;
                self.node.report_snapshot(message.to, status);
            }
            self.events.push_back(GroupEvent::Send(message.into()));
        }
    }
}
