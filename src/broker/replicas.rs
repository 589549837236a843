//! The replicas that a shard owns, and the events that reach them from the store and the clock.
//! A replica with nothing pending is on no list and costs no timer.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::replica::Replica;
use super::shard::{Shard, Store};
use crate::protocol::{ErrorCode, PartitionId};
use crate::runtime::{self, Signal};
use crate::storage::Log;

const MAX_ALARM_DELAY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Replicas {
    by_id: RefCell<HashMap<PartitionId, Replica>>,
    alarms: RefCell<BinaryHeap<Reverse<(Instant, PartitionId)>>>,
    earlier_alarm: Signal,
    is_retired: Cell<bool>,
}

impl Replicas {
    pub fn ensure(&self, id: PartitionId, create: impl FnOnce() -> Replica) {
        self.by_id.borrow_mut().entry(id).or_insert_with(create);
    }

    pub fn remove(&self, id: PartitionId) -> Option<Replica> {
        self.by_id.borrow_mut().remove(&id)
    }

    /// Acts on a replica. One that is not here has just been created or deleted, and the client
    /// will try again.
    pub fn with<T>(
        &self,
        id: PartitionId,
        act: impl FnOnce(&mut Replica) -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        let mut replicas = self.by_id.borrow_mut();
        let replica = replicas
            .get_mut(&id)
            .ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        let outcome = act(replica);
        if let Some(due) = replica.poll_timeout()
            && replica.alarm.is_none_or(|alarm| due < alarm)
        {
            // An alarm that is overtaken stays in the heap until it is due.
            let due = due.min(Instant::now() + MAX_ALARM_DELAY);
            replica.alarm = Some(due);
            if self.next_alarm().is_none_or(|next| due < next) {
                self.earlier_alarm.notify();
            }
            self.alarms.borrow_mut().push(Reverse((due, id)));
        }
        outcome
    }

    /// Gives a replica an event, if it is here.
    pub fn tell(&self, id: PartitionId, event: impl FnOnce(&mut Replica)) {
        let told = self.with(id, |replica| {
            event(replica);
            Ok(())
        });
        told.ok();
    }

    /// The same for the replica that has this very log, and not a later one of its partition.
    pub fn tell_owner(&self, log: &Rc<Log>, event: impl FnOnce(&mut Replica)) {
        self.tell(log.id(), |replica| {
            if Rc::ptr_eq(&replica.log, log) {
                event(replica);
            }
        });
    }

    /// Ends every role for good, so that nothing is appended after the last checkpoint.
    pub fn retire(&self, shard: &Rc<Shard>) {
        self.is_retired.set(true);
        self.by_id
            .borrow_mut()
            .values_mut()
            .for_each(|replica| replica.resign(shard));
    }

    pub fn is_retired(&self) -> bool {
        self.is_retired.get()
    }

    pub fn count(&self) -> usize {
        self.by_id.borrow().len()
    }

    /// Counts each producer once for every partition that remembers it.
    pub fn producer_count(&self) -> usize {
        self.by_id
            .borrow()
            .values()
            .map(|replica| replica.log.history().producer_count())
            .sum()
    }

    pub fn expire_producers(&self, silent_since_ms: i64) {
        for replica in self.by_id.borrow().values() {
            replica.log.expire_producers(silent_since_ms);
        }
    }

    pub async fn follow_store(&self, shard: &Rc<Shard>, store: &Store) {
        loop {
            let logs = store.progressed().await;
            let now = Instant::now();
            for log in logs {
                self.tell(log.id(), |replica| replica.handle_progress(shard, now));
            }
        }
    }

    pub async fn ring_alarms(&self, shard: &Rc<Shard>) {
        loop {
            let due = self.earlier_alarm.wait_for(|| self.next_alarm()).await;
            let is_overtaken = self
                .earlier_alarm
                .wait_until(|| self.next_alarm() != Some(due));
            if runtime::timeout_at(due, is_overtaken).await.is_some() {
                continue;
            }
            let now = Instant::now();
            while self.next_alarm().is_some_and(|due| due <= now) {
                let Reverse((due, id)) = self.alarms.borrow_mut().pop().expect("just seen");
                self.tell(id, |replica| {
                    if replica.alarm.take_if(|alarm| *alarm == due).is_some() {
                        replica.handle_timeout(shard, now);
                    }
                });
                runtime::yield_if_needed().await;
            }
        }
    }

    fn next_alarm(&self) -> Option<Instant> {
        self.alarms.borrow().peek().map(|Reverse((due, _))| *due)
    }
}
