//! Raft's messages as they travel: plain mirrors, so that no protobuf is parsed from a peer.

use protobuf::ProtobufEnum;
use raft::eraftpb::{ConfState, Entry, Message, MessageType};
use rkyv::{Archive, Deserialize, Serialize};

use super::stored::StoredEntry;

/// Far above any real term or index, and low enough that sums of them cannot overflow.
const MAX_NUMBER: u64 = 1 << 62;

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct RaftMessage {
    pub from: u64,
    pub to: u64,
    kind: i32,
    term: u64,
    log_term: u64,
    index: u64,
    commit: u64,
    commit_term: u64,
    reject: bool,
    reject_hint: u64,
    context: Vec<u8>,
    entries: Vec<StoredEntry>,
    snapshot: Option<Box<Snapshot>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
struct Snapshot {
    index: u64,
    term: u64,
    voters: Vec<u64>,
    learners: Vec<u64>,
    payload: Vec<u8>,
}

impl From<Message> for RaftMessage {
    fn from(message: Message) -> Self {
        let snapshot = message.snapshot.as_ref().map(|snapshot| {
            let metadata = snapshot.get_metadata();
            Box::new(Snapshot {
                index: metadata.index,
                term: metadata.term,
                voters: metadata.get_conf_state().voters.clone(),
                learners: metadata.get_conf_state().learners.clone(),
                payload: snapshot.data.to_vec(),
            })
        });
        Self {
            from: message.from,
            to: message.to,
            kind: message.msg_type.value(),
            term: message.term,
            log_term: message.log_term,
            index: message.index,
            commit: message.commit,
            commit_term: message.commit_term,
            reject: message.reject,
            reject_hint: message.reject_hint,
            context: message.context.to_vec(),
            entries: message.entries.iter().map(StoredEntry::from).collect(),
            snapshot,
        }
    }
}

impl RaftMessage {
    /// The message for the crate, unless it is one that no member would send.
    pub(super) fn validated(self) -> Option<Message> {
        use MessageType::*;
        let kind = MessageType::from_i32(self.kind)?;
        // Above all no proposal, which would put records in the log that nobody decided.
        let is_between_members = matches!(
            kind,
            MsgAppend
                | MsgAppendResponse
                | MsgRequestVote
                | MsgRequestVoteResponse
                | MsgRequestPreVote
                | MsgRequestPreVoteResponse
                | MsgSnapshot
                | MsgHeartbeat
                | MsgHeartbeatResponse
                | MsgTimeoutNow
        );
        let numbers = [self.term, self.index, self.commit, self.reject_hint];
        let is_in_range = self.term > 0 && numbers.iter().all(|&number| number < MAX_NUMBER);
        if !is_between_members || !is_in_range || self.snapshot.is_some() != (kind == MsgSnapshot) {
            return None;
        }
        let mut entries = (self.index + 1..).zip(&self.entries);
        if entries.any(|(index, entry)| entry.index != index || entry.term > self.term) {
            return None;
        }

        let entries = self.entries.into_iter().map(Entry::try_from);
        let mut message = Message {
            from: self.from,
            to: self.to,
            msg_type: kind,
            term: self.term,
            log_term: self.log_term,
            index: self.index,
            commit: self.commit,
            commit_term: self.commit_term,
            reject: self.reject,
            reject_hint: self.reject_hint,
            context: self.context.into(),
            entries: entries.collect::<Result<_, _>>().ok()?,
            ..Message::default()
        };
        if let Some(mirror) = self.snapshot {
            let is_listed_twice = mirror.learners.iter().any(|id| mirror.voters.contains(id));
            let is_in_range = (1..MAX_NUMBER).contains(&mirror.index);
            if mirror.voters.is_empty() || is_listed_twice || !is_in_range {
                return None;
            }
            let snapshot = message.mut_snapshot();
            snapshot.data = mirror.payload.into();
            let metadata = snapshot.mut_metadata();
            (metadata.index, metadata.term) = (mirror.index, mirror.term);
            metadata.set_conf_state(ConfState::from((mirror.voters, mirror.learners)));
        }
        Some(message)
    }
}
