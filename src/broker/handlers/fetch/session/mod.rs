//! The rules of an incremental fetch session (KIP-227): what the client wants, what it has been
//! told, and which partitions are due to be read. Pure.
//!
//! A partition that is not due has nothing to tell, and is watched so that it becomes due when it
//! has. Nothing here visits such a partition.

#[cfg(test)]
mod tests;

use foldhash::HashMap;

use super::read::Outcome;
use crate::broker::routing::Route;
use crate::broker::watch::Slot;
use crate::protocol::messages::fetch::{FetchPartition, FetchRequest, OPENING_EPOCH, next_epoch};
use crate::protocol::{ErrorCode, LeaderEpoch, Offset, Str, TopicId};

/// A partition's entry, key and subscription, with the slack of the tables that hold them.
const SLOT_BYTES: usize = 384;

/// A request gives the name or the id, and leaves the other empty.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Topic {
    pub name: Str,
    pub id: TopicId,
}

impl Topic {
    /// What to look it up by.
    pub fn key(&self, by_id: bool) -> (&str, Option<TopicId>) {
        (&self.name, by_id.then_some(self.id))
    }
}

pub struct Entry {
    pub topic: Topic,
    pub wanted: FetchPartition,
    /// Those that have gone longest without records have the lowest.
    pub turn: u64,
    /// The replica that reports changes to the slot, if one does.
    pub watched_at: Option<Route>,
    /// The log start, high watermark and last stable offset that the client has.
    told: Option<(Offset, Offset, Option<Offset>)>,
    is_due: bool,
}

pub struct Session {
    id: i32,
    /// Of the next request.
    epoch: i32,
    by_id: bool,
    isolation_level: i8,
    entries: Vec<Option<Entry>>,
    vacant: Vec<Slot>,
    slots: HashMap<(Topic, i32), Slot>,
    /// May also list slots that are no longer due.
    due: Vec<Slot>,
    last_turn: u64,
    name_bytes: usize,
}

impl Session {
    pub fn new(id: i32, by_id: bool) -> Self {
        Self {
            id,
            epoch: OPENING_EPOCH,
            by_id,
            isolation_level: 0,
            entries: Vec::new(),
            vacant: Vec::new(),
            slots: HashMap::default(),
            due: Vec::new(),
            last_turn: 0,
            name_bytes: 0,
        }
    }

    pub fn id(&self) -> i32 {
        self.id
    }

    pub fn is_by_id(&self) -> bool {
        self.by_id
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// The memory to charge for it. The tables do not shrink when partitions are forgotten.
    pub fn bytes(&self) -> usize {
        self.entries.len() * SLOT_BYTES + self.name_bytes
    }

    pub fn entry(&self, slot: Slot) -> Option<&Entry> {
        self.entries.get(slot as usize)?.as_ref()
    }

    /// Whether an incremental request may continue the session.
    pub fn check(&self, epoch: i32, by_id: bool) -> Result<(), ErrorCode> {
        if epoch != self.epoch {
            Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH)
        } else if by_id != self.by_id {
            Err(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR)
        } else {
            Ok(())
        }
    }

    /// Returns the slots of the partitions that the request forgets. `None` if the session would
    /// grow past `room_bytes`, after which it must be dropped.
    pub fn handle_request(
        &mut self,
        request: &FetchRequest,
        room_bytes: usize,
    ) -> Option<Vec<Slot>> {
        if std::mem::replace(&mut self.isolation_level, request.isolation_level)
            != request.isolation_level
        {
            (0..self.entries.len() as Slot).for_each(|slot| self.handle_change(slot));
        }
        for wanted in &request.topics {
            let topic = Topic {
                // A slice would keep the whole request alive.
                name: Str::copy_from(&wanted.topic),
                id: wanted.topic_id,
            };
            for partition in &wanted.partitions {
                let key = (topic.clone(), partition.partition);
                match self.slots.get(&key) {
                    Some(&slot) => self.update(slot, partition),
                    None => self.add(key, partition),
                }
                if self.bytes() > room_bytes {
                    return None;
                }
            }
        }
        let is_full = self.epoch == OPENING_EPOCH;
        self.epoch = next_epoch(self.epoch);
        let mut forgotten = Vec::new();
        for unwanted in request.forgotten_topics_data.iter().filter(|_| !is_full) {
            let topic = Topic {
                name: unwanted.topic.clone(),
                id: unwanted.topic_id,
            };
            let indexes = unwanted.partitions.iter();
            forgotten.extend(indexes.filter_map(|&index| self.forget(&(topic.clone(), index))));
        }
        Some(forgotten)
    }

    pub fn handle_change(&mut self, slot: Slot) {
        if let Some(Some(entry)) = self.entries.get_mut(slot as usize)
            && !std::mem::replace(&mut entry.is_due, true)
        {
            self.due.push(slot);
        }
    }

    /// Has every partition looked up afresh, since the client may have lost its right to any.
    pub fn handle_new_acls(&mut self) {
        for entry in self.entries.iter_mut().flatten() {
            entry.watched_at = None;
        }
        (0..self.entries.len() as Slot).for_each(|slot| self.handle_change(slot));
    }

    /// The slots to read, in the order of their turns. Each must get its outcome.
    pub fn take_due(&mut self) -> Vec<Slot> {
        let mut due = std::mem::take(&mut self.due);
        due.retain(|&slot| {
            let entry = self.entries[slot as usize].as_mut();
            entry.is_some_and(|entry| std::mem::take(&mut entry.is_due))
        });
        due.sort_by_cached_key(|&slot| self.entry(slot).map(|entry| entry.turn));
        due
    }

    /// Takes what was read at `route`. Returns the partition's topic if it belongs in the reply.
    pub fn handle_outcome(
        &mut self,
        slot: Slot,
        route: Option<Route>,
        outcome: &Outcome,
    ) -> Option<&Topic> {
        let entry = self.entries[slot as usize].as_mut()?;
        let sound = outcome.as_ref().ok().filter(|it| !it.is_referral());
        let has_records = sound.is_some_and(|it| !it.batches.is_empty());
        let bounds = sound.map(|it| (it.log_start, it.high_watermark, it.last_stable_offset));
        let is_news = has_records || bounds.is_none() || bounds != entry.told;
        entry.told = bounds;
        entry.watched_at = sound.and(route);
        if has_records {
            self.last_turn += 1;
            entry.turn = self.last_turn;
        }
        // A client that does not move on is owed the same records or error again.
        if has_records || sound.is_none_or(|it| it.has_more) {
            self.handle_change(slot);
        }
        self.entry(slot).map(|it| &it.topic).filter(|_| is_news)
    }

    fn add(&mut self, key: (Topic, i32), wanted: &FetchPartition) {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.entries.push(None);
            self.entries.len() as Slot - 1
        });
        self.last_turn += 1;
        self.name_bytes += key.0.name.len();
        self.entries[slot as usize] = Some(Entry {
            topic: key.0.clone(),
            wanted: wanted.clone(),
            turn: self.last_turn,
            watched_at: None,
            told: None,
            is_due: false,
        });
        self.slots.insert(key, slot);
        self.handle_change(slot);
    }

    fn update(&mut self, slot: Slot, wanted: &FetchPartition) {
        let entry = self.entries[slot as usize].as_mut().expect("it has a key");
        // The usual update, from a client that has read all there was, needs no read: the watch
        // tells if there is more.
        let is_caught_up = entry.told.is_some_and(|told| told.1 == wanted.fetch_offset)
            && wanted.current_leader_epoch == entry.wanted.current_leader_epoch
            && wanted.last_fetched_epoch == LeaderEpoch::NONE;
        entry.wanted = wanted.clone();
        if is_caught_up {
            entry.is_due = false;
        } else {
            self.handle_change(slot);
        }
    }

    fn forget(&mut self, key: &(Topic, i32)) -> Option<Slot> {
        let slot = self.slots.remove(key)?;
        self.entries[slot as usize] = None;
        self.vacant.push(slot);
        self.name_bytes -= key.0.name.len();
        Some(slot)
    }
}
