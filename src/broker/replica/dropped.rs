//! A replica from which an offline repair has dropped records. It follows nobody until it has cut
//! its gaps off, since it would rejoin the ISR with them.

use std::rc::Rc;

use super::{Assignment, Replica, may_be_refilled};
use crate::broker::shard::Shard;
use crate::runtime;

impl Replica {
    /// Intact batches go too, so it waits for a leader that has all, and until no election can
    /// count on this replica.
    pub(super) fn cut_dropped(&mut self, shard: &Rc<Shard>, assignment: &Assignment<'_>) {
        if !may_be_refilled(assignment.state, shard.cluster.node_id())
            || self.log.is_offline()
            || shard.replicas.is_retired()
        {
            return;
        }
        self.hold_for(shard, assignment, async |store, log| {
            store.cut_dropped(log).await
        });
    }

    /// A leader's log is the partition's history, gaps and all.
    pub(super) fn accept_dropped(&self, shard: &Rc<Shard>) {
        if self.log.dropped_from().is_none() {
            return;
        }
        self.log.forget_dropped();
        let (shard, log) = (shard.clone(), self.log.clone());
        runtime::spawn(async move {
            if let Err(error) = shard.store_of(&log).remove_drop_markers(&log).await {
                shard.complain(format_args!("{error}"));
            }
        });
    }
}
