//! The Raft log in memory: a snapshot and the entries after it, as the `raft` crate reads them.
//!
//! It holds everything that has been handed out to be written, whether or not that has finished.

use std::sync::Arc;

use raft::eraftpb::{ConfState, Entry, HardState, Snapshot};
use raft::{GetEntriesContext, RaftState, StorageError};

use super::stored::{
    LogRecord, StoredEntry, StoredHardState, StoredSnapshot, decode_payload, encode_payload,
};
use super::{Charter, GroupError};
use crate::metadata::Image;

#[derive(Default)]
pub struct Log {
    owner: u64,
    charter: Charter,
    /// The snapshot. Its version is its index.
    base: Arc<Image>,
    base_term: u64,
    /// As of the snapshot, and of now: each change of them makes a new snapshot.
    members: ConfState,
    entries: Vec<Entry>,
    hard_state: HardState,
}

impl Log {
    /// The log that every member starts from, founder or not.
    pub fn founding(owner: u64, charter: Charter) -> Self {
        let empty = Image::default().advanced(1, []);
        Self {
            base: Arc::new(empty.expect("there is no record to fail")),
            base_term: 1,
            members: ConfState::from((charter.founders.clone(), [])),
            owner,
            charter,
            entries: Vec::new(),
            hard_state: HardState {
                term: 1,
                commit: 1,
                ..HardState::default()
            },
        }
    }

    /// Checks all that the `raft` crate would otherwise assert.
    pub fn replay(records: Vec<LogRecord>) -> Result<Self, GroupError> {
        let mut log = Self::default();
        let mut records = records.into_iter();
        let Some(LogRecord::SnapshotV1(snapshot)) = records.next() else {
            return Err(GroupError::Inconsistent(
                "it does not start with a snapshot",
            ));
        };
        log.owner = snapshot.owner;
        log.charter = Charter {
            founders: snapshot.founders,
            recoveries: snapshot.recoveries,
        };
        let members = ConfState::from((snapshot.voters, snapshot.learners));
        log.reset(snapshot.index, snapshot.term, members, &snapshot.payload)?;
        for record in records {
            match record {
                LogRecord::SnapshotV1(_) => {
                    return Err(GroupError::Inconsistent("it has a second snapshot"));
                }
                LogRecord::EntryV1(entry) => log.replay_entry(entry)?,
                LogRecord::HardStateV1(state) => {
                    log.hard_state.term = state.term;
                    log.hard_state.vote = state.vote;
                    log.hard_state.commit = state.commit;
                }
            }
        }
        if !(log.base.version()..=log.last()).contains(&log.hard_state.commit) {
            return Err(GroupError::Inconsistent("committed entries are missing"));
        }
        Ok(log)
    }

    fn replay_entry(&mut self, stored: StoredEntry) -> Result<(), GroupError> {
        let settled = self.base.version().max(self.hard_state.commit);
        if stored.index <= settled || stored.index > self.last() + 1 {
            return Err(GroupError::Inconsistent("its entries are out of order"));
        }
        self.append(stored.try_into()?);
        Ok(())
    }

    /// All of the log, as a file that [`Self::replay`] reads.
    pub fn records(&self) -> Vec<LogRecord> {
        let snapshot = LogRecord::SnapshotV1(StoredSnapshot {
            owner: self.owner,
            founders: self.charter.founders.clone(),
            recoveries: self.charter.recoveries,
            index: self.base.version(),
            term: self.base_term,
            voters: self.members.voters.clone(),
            learners: self.members.learners.clone(),
            payload: encode_payload(self.base.snapshot()),
        });
        let entries = self.entries.iter().map(entry_record);
        let hard_state = hard_state_record(&self.hard_state);
        let records = [snapshot].into_iter().chain(entries).chain([hard_state]);
        records.collect()
    }

    pub fn base(&self) -> &Arc<Image> {
        &self.base
    }

    pub fn base_term(&self) -> u64 {
        self.base_term
    }

    /// The entries after the snapshot.
    pub fn tail(&self) -> &[Entry] {
        &self.entries
    }

    pub fn owner(&self) -> u64 {
        self.owner
    }

    pub fn charter(&self) -> &Charter {
        &self.charter
    }

    pub fn committed(&self) -> u64 {
        self.hard_state.commit
    }

    /// The term of the last hard state that was handed out.
    pub fn current_term(&self) -> u64 {
        self.hard_state.term
    }

    /// `image` is the one that the change of membership led to. A new member can take only a
    /// snapshot that names it.
    pub fn change_members(&mut self, image: Arc<Image>, mut members: ConfState) {
        self.compact(image);
        // The crate lists them in a hasher's order.
        members.voters.sort_unstable();
        members.learners.sort_unstable();
        self.members = members;
    }

    pub fn members(&self) -> &ConfState {
        &self.members
    }

    /// Takes the place of any entries from its index on.
    pub fn append(&mut self, entry: Entry) {
        self.entries.truncate(self.position(entry.index));
        self.entries.push(entry);
    }

    pub fn set_hard_state(&mut self, state: HardState) {
        self.hard_state = state;
    }

    /// Drops everything for a snapshot.
    pub fn reset(
        &mut self,
        index: u64,
        term: u64,
        members: ConfState,
        payload: &[u8],
    ) -> Result<(), GroupError> {
        self.base = Arc::new(Image::default().advanced(index, decode_payload(index, payload)?)?);
        self.base_term = term;
        self.members = members;
        self.entries.clear();
        Ok(())
    }

    /// Makes `image` the snapshot, in place of the entries that led to it.
    pub fn compact(&mut self, image: Arc<Image>) {
        if image.version() > self.base.version() {
            let last = self.position(image.version());
            self.base_term = self.entries[last].term;
            self.entries.drain(..=last);
            self.base = image;
        }
    }

    fn last(&self) -> u64 {
        self.base.version() + self.entries.len() as u64
    }

    fn position(&self, index: u64) -> usize {
        (index - self.base.version() - 1) as usize
    }
}

pub fn entry_record(entry: &Entry) -> LogRecord {
    LogRecord::EntryV1(entry.into())
}

pub fn hard_state_record(state: &HardState) -> LogRecord {
    LogRecord::HardStateV1(StoredHardState {
        term: state.term,
        vote: state.vote,
        commit: state.commit,
    })
}

impl raft::Storage for Log {
    fn initial_state(&self) -> raft::Result<RaftState> {
        let (hard_state, members) = (self.hard_state.clone(), self.members.clone());
        Ok(RaftState::new(hard_state, members))
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        max_size: impl Into<Option<u64>>,
        _: GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        if low <= self.base.version() {
            return Err(StorageError::Compacted.into());
        }
        let range = self.position(low)..self.position(high);
        let entries = self.entries.get(range).ok_or(StorageError::Unavailable)?;
        let mut entries = entries.to_vec();
        raft::util::limit_size(&mut entries, max_size.into());
        Ok(entries)
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        if index < self.base.version() {
            return Err(StorageError::Compacted.into());
        }
        if index == self.base.version() {
            return Ok(self.base_term);
        }
        let entry = self.entries.get(self.position(index));
        Ok(entry.ok_or(StorageError::Unavailable)?.term)
    }

    fn first_index(&self) -> raft::Result<u64> {
        Ok(self.base.version() + 1)
    }

    fn last_index(&self) -> raft::Result<u64> {
        Ok(self.last())
    }

    fn snapshot(&self, at_least: u64, _: u64) -> raft::Result<Snapshot> {
        if self.base.version() < at_least {
            return Err(StorageError::SnapshotTemporarilyUnavailable.into());
        }
        let mut snapshot = Snapshot {
            data: encode_payload(self.base.snapshot()).into(),
            ..Snapshot::default()
        };
        let metadata = snapshot.mut_metadata();
        metadata.index = self.base.version();
        metadata.term = self.base_term;
        metadata.set_conf_state(self.members.clone());
        Ok(snapshot)
    }
}
