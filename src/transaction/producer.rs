//! One transactional id: who holds it, and how far its latest transaction has come.
//!
//! No client is given the epoch `i16::MAX`, so there is always one left to fence with. A method that
//! fails has changed nothing.

use super::limits::MAX_PARTITIONS;
use crate::protocol::batch::Marker;
use crate::protocol::{ErrorCode, PartitionId, ProducerId, Str};

/// The answer while markers are being written. The coordinator has the request wait instead.
pub const BUSY: ErrorCode = ErrorCode::CONCURRENT_TRANSACTIONS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub id: ProducerId,
    pub epoch: i16,
}

impl Identity {
    pub fn new(id: ProducerId, epoch: i16) -> Self {
        Self { id, epoch }
    }

    fn is_exhausted(self) -> bool {
        self.epoch >= i16::MAX - 1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Empty,
    Ongoing,
    /// Decided, and some partitions may lack the marker.
    Prepare {
        is_commit: bool,
    },
    Complete {
        is_commit: bool,
    },
}

/// Whether an event has left something to store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    None,
    /// Nothing has changed, but the answer may come only from a coordinator that can still write.
    Restated,
    Made,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Producer {
    pub transactional_id: Str,
    /// What markers carry.
    pub identity: Identity,
    /// Takes over, at epoch 0, once the markers of an exhausted identity are written.
    pub next_id: Option<ProducerId>,
    /// Whoever asked for the present identity, until it uses it. Its retry gets the same answer.
    pub previous: Option<Identity>,
    pub phase: Phase,
    /// Sorted. After the decision, those that may lack the marker.
    pub partitions: Vec<PartitionId>,
    pub timeout_ms: i32,
    /// -1 if no transaction has begun.
    pub started_ms: i64,
    pub updated_ms: i64,
    /// Of the latest decision, or `i64::MIN`. It only rises.
    pub decided_ms: i64,
}

impl Producer {
    /// Its producer id is new, so no partition has a marker that could be taken for one of its own.
    pub fn new(transactional_id: &str, id: ProducerId, claim: Claim) -> Self {
        Self {
            transactional_id: Str::copy_from(transactional_id),
            identity: Identity::new(id, 0),
            next_id: None,
            previous: claim.held,
            phase: Phase::Empty,
            partitions: Vec::new(),
            timeout_ms: claim.timeout_ms,
            started_ms: -1,
            updated_ms: claim.now_ms,
            decided_ms: i64::MIN,
        }
    }

    /// What its client is to use.
    pub fn issued(&self) -> Identity {
        (self.next_id).map_or(self.identity, |id| Identity::new(id, 0))
    }

    pub fn is_marking(&self) -> bool {
        matches!(self.phase, Phase::Prepare { .. })
    }

    pub fn has(&self, partition: PartitionId) -> bool {
        self.phase == Phase::Ongoing && self.partitions.binary_search(&partition).is_ok()
    }

    pub fn check(&self, caller: Identity) -> Result<(), ErrorCode> {
        let is_known = |it: Identity| it.id == caller.id;
        if caller == self.issued() && caller.epoch < i16::MAX {
            Ok(())
        } else if is_known(self.issued()) || self.previous.is_some_and(is_known) {
            Err(ErrorCode::PRODUCER_FENCED)
        } else {
            Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING)
        }
    }

    /// Raises the epoch. An open transaction is aborted first, and then the caller must ask again.
    pub fn init(&mut self, claim: Claim, spare_id: ProducerId) -> Result<Change, ErrorCode> {
        let is_retry = claim.held.is_some() && claim.held == self.previous;
        if !is_retry && claim.held.is_some_and(|it| self.check(it).is_err()) {
            return Err(ErrorCode::PRODUCER_FENCED);
        }
        match self.phase {
            Phase::Prepare { .. } => return Err(BUSY),
            _ if is_retry => return Ok(Change::None),
            Phase::Ongoing => {
                // Asking again is then a retry for one that holds the id, and a bump for a newcomer.
                self.raise_epoch(claim.held, claim.held.map(|_| spare_id));
                self.decide(false, claim.now_ms);
            }
            Phase::Empty | Phase::Complete { .. } => {
                self.identity = match self.identity.is_exhausted() {
                    true => Identity::new(spare_id, 0),
                    false => Identity::new(self.identity.id, self.identity.epoch + 1),
                };
                (self.previous, self.phase) = (claim.held, Phase::Empty);
                (self.started_ms, self.updated_ms) = (-1, claim.now_ms);
            }
        }
        self.timeout_ms = claim.timeout_ms;
        Ok(Change::Made)
    }

    /// Begins a transaction if none is open. `room` is how many partitions memory allows it.
    pub fn add(
        &mut self,
        caller: Identity,
        mut partitions: Vec<PartitionId>,
        room: usize,
        now_ms: i64,
    ) -> Result<Change, ErrorCode> {
        self.check(caller)?;
        if self.is_marking() {
            return Err(BUSY);
        }
        partitions.retain(|&partition| !self.has(partition));
        if partitions.is_empty() && self.phase == Phase::Ongoing {
            return Ok(Change::None);
        }
        partitions.extend(&self.partitions);
        partitions.sort();
        partitions.dedup();
        if partitions.len() > MAX_PARTITIONS {
            return Err(ErrorCode::POLICY_VIOLATION);
        } else if partitions.len() > room {
            return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE);
        }
        partitions.shrink_to_fit();
        if self.phase != Phase::Ongoing {
            (self.phase, self.started_ms, self.previous) = (Phase::Ongoing, now_ms, None);
        }
        (self.partitions, self.updated_ms) = (partitions, now_ms);
        Ok(Change::Made)
    }

    /// EndTxn before version 5. A repeat looks the same as a request for the next transaction.
    pub fn end(
        &mut self,
        caller: Identity,
        is_commit: bool,
        now_ms: i64,
    ) -> Result<Change, ErrorCode> {
        self.check(caller)?;
        if self.phase != Phase::Ongoing {
            // One that has been deposed unawares would say so of a transaction it never saw begin.
            return self.repeat_end(is_commit).map(|_| Change::Restated);
        }
        self.decide(is_commit, now_ms);
        Ok(Change::Made)
    }

    /// EndTxn from version 5, which gives the next transaction an epoch of its own (KIP-890).
    pub fn end_epoch(
        &mut self,
        caller: Identity,
        is_commit: bool,
        spare_id: Option<ProducerId>,
        now_ms: i64,
    ) -> Result<Change, ErrorCode> {
        if self.previous == Some(caller) && self.phase != Phase::Empty {
            return self.repeat_end(is_commit);
        }
        self.check(caller)?;
        match self.phase {
            Phase::Ongoing => {}
            _ if is_commit => return Err(ErrorCode::INVALID_TXN_STATE),
            Phase::Prepare { .. } => return Err(BUSY),
            // The client cannot tell whether a write that failed began a transaction, or yet will.
            Phase::Empty | Phase::Complete { .. } => {}
        }
        if self.identity.is_exhausted() && spare_id.is_none() {
            return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE);
        }
        if self.phase != Phase::Ongoing {
            self.started_ms = now_ms;
        }
        self.raise_epoch(Some(caller), spare_id);
        self.decide(is_commit, now_ms);
        Ok(Change::Made)
    }

    /// Aborts the open transaction and fences its producer.
    pub fn time_out(&mut self, now_ms: i64) {
        self.raise_epoch(None, None);
        self.decide(false, now_ms);
    }

    /// Ends the transaction if no partition is left to mark, and says whether it has.
    pub fn complete_if_marked(&mut self) -> bool {
        match self.phase {
            Phase::Prepare { is_commit } if self.partitions.is_empty() => {
                (self.identity, self.next_id) = (self.issued(), None);
                (self.phase, self.partitions) = (Phase::Complete { is_commit }, Vec::new());
                true
            }
            _ => false,
        }
    }

    pub fn marker(&self, coordinator_epoch: i32) -> Marker {
        Marker {
            producer: self.identity.id,
            producer_epoch: self.identity.epoch,
            is_commit: self.phase == Phase::Prepare { is_commit: true },
            coordinator_epoch,
            decided_ms: self.decided_ms,
        }
    }

    pub fn memory_bytes(&self) -> usize {
        let partitions = self.partitions.len() * size_of::<PartitionId>();
        2 * size_of::<(Str, Self)>() + self.transactional_id.len() + partitions
    }

    fn repeat_end(&self, asks_commit: bool) -> Result<Change, ErrorCode> {
        match self.phase {
            Phase::Prepare { is_commit } | Phase::Complete { is_commit }
                if is_commit == asks_commit =>
            {
                Ok(Change::None)
            }
            _ => Err(ErrorCode::INVALID_TXN_STATE),
        }
    }

    fn raise_epoch(&mut self, asker: Option<Identity>, spare_id: Option<ProducerId>) {
        self.next_id = spare_id.filter(|_| self.identity.is_exhausted());
        self.identity.epoch = self.identity.epoch.saturating_add(1);
        self.previous = asker;
    }

    fn decide(&mut self, is_commit: bool, now_ms: i64) {
        self.phase = Phase::Prepare { is_commit };
        self.decided_ms = now_ms.max(self.decided_ms.saturating_add(1));
        self.updated_ms = now_ms;
        self.complete_if_marked();
    }
}

/// What an InitProducerId says.
#[derive(Clone, Copy)]
pub struct Claim {
    /// What the caller has been using, unless it has just started (KIP-360).
    pub held: Option<Identity>,
    pub timeout_ms: i32,
    pub now_ms: i64,
}
