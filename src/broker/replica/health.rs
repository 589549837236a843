//! What ails a replica, and its part in getting well.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::{Assignment, Replica};
use crate::broker::shard::{Shard, Store};
use crate::metadata::Ailment;
use crate::protocol::Offset;
use crate::runtime;
use crate::storage::{Log, StorageError};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

impl Replica {
    /// What is wrong with it now. Whoever changes that has the shard's `ailments` review it.
    pub fn ailment(&self, shard: &Shard) -> Option<Ailment> {
        // While nobody leads it may be the last replica that can, and a report would rule it out.
        let may_report = self.has_leader || self.reported_ailment == Some(Ailment::Damaged);
        if self.log.is_offline() {
            Some(Ailment::Offline)
        } else if self.log.is_damaged() && may_report {
            Some(Ailment::Damaged)
        } else {
            shard
                .store_of(&self.log)
                .needs_relief()
                .then_some(Ailment::Full)
        }
    }

    pub fn reported_ailment(&self) -> Option<Ailment> {
        self.reported_ailment
    }

    /// Has the controller told, and the log mended, if either is called for.
    pub fn review(&self, shard: &Shard) {
        if self.ailment(shard) != self.reported_ailment {
            shard.ailments.review(self.log.id());
        }
        if self.log.needs_mending() && !self.log.has_lost_its_end() {
            shard.repairs.request(&self.log);
        }
    }

    /// Has a follower drop its log from `offset` and fetch that again. Returns whether it does.
    pub fn refetch_from(&mut self, shard: &Rc<Shard>, offset: Offset) -> bool {
        let begun = self.follow(shard, |follower, log| follower.refetch_from(offset, log));
        begun == Some(true)
    }

    /// Readies a log that has lost its end for following. It waits until no election can count on
    /// it, since from then on nothing shows that it once held more.
    pub(super) fn regain_end(&mut self, shard: &Rc<Shard>, assignment: &Assignment<'_>) {
        let (state, node) = (assignment.state, shard.cluster.node_id());
        if state.leader.is_some() && state.incomplete.contains(&node) {
            self.hold_for(shard, assignment, async |store, log| {
                store.reopen(log).await
            });
        }
    }

    /// Takes no role until `work` on its log has ended. It then looks at its latest assignment, so
    /// work that has failed is begun again, unless the replica has a new log by then.
    pub(super) fn hold_for(
        &mut self,
        shard: &Rc<Shard>,
        assignment: &Assignment<'_>,
        work: impl AsyncFnOnce(&Store, &Rc<Log>) -> Result<(), StorageError> + 'static,
    ) {
        self.hold();
        self.assume(shard, assignment, Instant::now());
        let (shard, log) = (shard.clone(), self.log.clone());
        runtime::spawn(async move {
            if let Err(error) = work(shard.store_of(&log), &log).await {
                shard.complain(format_args!("cannot refill a replica: {error}"));
                runtime::sleep(PAUSE_AFTER_FAILURE).await;
            }
            (shard.replicas).tell(log.id(), |replica| replica.release(&shard, &log));
        });
    }
}
