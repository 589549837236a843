//! Tells the controller what ails this shard's replicas, many to a request. Verdicts do not
//! matter: a replica is reported again until the image agrees with it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use super::shard::Shard;
use crate::controller::Change;
use crate::metadata::Ailment;
use crate::protocol::PartitionId;
use crate::runtime::{self, Signal};

const MAX_REPLICAS_PER_REPORT: usize = 4096;
const TIMEOUT: Duration = Duration::from_secs(2);
const PAUSE_BEFORE_REPEATING: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Ailments {
    queued: RefCell<BTreeSet<PartitionId>>,
    /// Those in the report that is on its way.
    sent: RefCell<BTreeSet<PartitionId>>,
    changed: Signal,
}

impl Ailments {
    /// To be called when [`Replica::ailment`](super::replica::Replica::ailment) may have changed.
    /// It does not touch the replica, so the caller may be holding it.
    pub fn review(&self, id: PartitionId) {
        self.queued.borrow_mut().insert(id);
        self.changed.notify();
    }

    /// Whether what the image says of this replica may be about to change.
    pub fn is_reporting(&self, id: PartitionId) -> bool {
        self.sent.borrow().contains(&id)
    }

    pub async fn run(&self, shard: &Shard) {
        loop {
            self.changed
                .wait_until(|| !self.queued.borrow().is_empty())
                .await;
            let next = || self.queued.borrow_mut().pop_first();
            let replicas: Vec<_> = std::iter::from_fn(next)
                .take(MAX_REPLICAS_PER_REPORT)
                .filter_map(|id| Some((id, unreported(shard, id)?)))
                .collect();
            if !replicas.is_empty() {
                self.report(shard, replicas).await;
            }
            runtime::yield_if_needed().await;
        }
    }

    async fn report(&self, shard: &Shard, replicas: Vec<(PartitionId, Option<Ailment>)>) {
        let node = shard.cluster.node_id();
        let Some(incarnation) = shard.cluster.image().node(node).map(|it| it.incarnation) else {
            return;
        };
        self.sent.replace(replicas.iter().map(|it| it.0).collect());
        let change = Change::ReportAilments {
            node,
            incarnation,
            replicas,
        };
        shard.cluster.controller().ask(change.into(), TIMEOUT).await;
        let is_unheard = |&id: &PartitionId| unreported(shard, id).is_some();
        if self.sent.borrow().iter().any(is_unheard) {
            runtime::sleep(PAUSE_BEFORE_REPEATING).await;
        }
        self.queued.borrow_mut().extend(self.sent.take());
    }
}

/// A replica's ailment or lack of one, if the controller believes otherwise.
fn unreported(shard: &Shard, id: PartitionId) -> Option<Option<Ailment>> {
    let found = shard.replicas.with(id, |replica| {
        Ok((replica.ailment(shard), replica.reported_ailment()))
    });
    let (ailment, reported) = found.ok()?;
    (ailment != reported).then_some(ailment)
}
