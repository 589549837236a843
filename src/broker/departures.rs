//! Removes the files of replicas that have moved to other nodes.
//!
//! That takes a checkpoint, so it goes on in the background. A replica that moves here takes no role
//! until no shard is still discarding an earlier one of its partition: they would share a directory,
//! and recovery would find the partition in two journals.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;

use super::replica::Replica;
use super::shard::Shard;
use crate::protocol::PartitionId;
use crate::runtime::{self, Signal};
use crate::storage::Log;

/// Lets the moves that end close together share a checkpoint.
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Departures {
    /// Forgotten by their stores, with files or journal entries left. A task runs while there are any.
    logs: RefCell<Vec<Rc<Log>>>,
    discarded: Signal,
    /// The logs of replicas that have moved here with the latest image.
    arrivals: RefCell<Vec<Rc<Log>>>,
}

/// Ends a replica whose partition lives on elsewhere.
pub async fn see_off(shard: &Rc<Shard>, mut replica: Replica) {
    replica.resign(shard);
    shard.store_of(&replica.log).forget(&replica.log).await;
    let mut logs = shard.departures.logs.borrow_mut();
    logs.push(replica.log);
    if logs.len() == 1 {
        runtime::spawn(discard(shard.clone()));
    }
}

/// Keeps a new replica of an existing partition idle until [`admit_arrivals`] has cleared it.
pub fn hold_arrival(shard: &Shard, replica: &mut Replica) {
    replica.hold();
    (shard.departures.arrivals.borrow_mut()).push(replica.log.clone());
}

/// Call it once every shard has adopted the image, and so knows what it is to discard.
pub fn admit_arrivals(shard: &Rc<Shard>) {
    let (arrivals, shard) = (shard.departures.arrivals.take(), shard.clone());
    if arrivals.is_empty() {
        return;
    }
    runtime::spawn(async move {
        let ids: Arc<HashSet<_>> = Arc::new(arrivals.iter().map(|log| log.id()).collect());
        let cleared = async move |other: Rc<Shard>| other.departures.await_discarded(&ids).await;
        if shard.mailboxes.ask_all(cleared).await.contains(&None) {
            return;
        }
        for log in arrivals {
            (shard.replicas).tell(log.id(), |replica| replica.release(&shard, &log));
            runtime::yield_if_needed().await;
        }
    });
}

/// Removes what moved away while the node was down. For a start, before any later image.
pub async fn discard_strays(shard: &Shard) {
    let (image, node) = (shard.cluster.image(), shard.cluster.node_id());
    let moved_away = |id| (image.partition(id)).is_some_and(|it| it.replica_on(node).is_none());
    for store in shard.stores.healthy() {
        // Left in place, they could end up in the log of a replica that moves here.
        if let Err(error) = store.discard_strays(moved_away).await {
            store.fail(error);
        }
    }
}

impl Departures {
    async fn await_discarded(&self, ids: &HashSet<PartitionId>) {
        let are_gone = || (self.logs.borrow().iter()).all(|log| !ids.contains(&log.id()));
        self.discarded.wait_until(are_gone).await;
    }
}

async fn discard(shard: Rc<Shard>) {
    let departures = &shard.departures;
    while !departures.logs.borrow().is_empty() {
        runtime::sleep(PAUSE).await;
        let due = departures.logs.borrow().clone();
        let mut undone = Vec::new();
        for (drive, store) in shard.stores.iter().enumerate() {
            let on_drive = due.iter().filter(|log| log.drive() == drive);
            let logs: Vec<_> = on_drive.cloned().collect();
            // Nothing more is written to a drive that has failed.
            if !logs.is_empty()
                && let Err(error) = store.discard(&logs).await
                && !store.has_failed()
            {
                shard.complain(format_args!("cannot discard a moved replica yet: {error}"));
                undone.extend(logs);
            }
        }
        departures.logs.borrow_mut().splice(..due.len(), undone);
        departures.discarded.notify();
    }
}
