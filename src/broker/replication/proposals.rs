//! Takes leaders' proposals to the controller, many to a request. Verdicts do not matter: a leader
//! repeats itself until the image shows that the controller has decided.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use crate::broker::cluster::Cluster;
use crate::controller::{Change, MAX_CHANGES_PER_REQUEST, Request};
use crate::protocol::PartitionId;
use crate::runtime::Signal;

const TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Proposals {
    /// Only the latest of each partition.
    queued: RefCell<BTreeMap<PartitionId, Change>>,
    changed: Signal,
}

impl Proposals {
    pub fn push(&self, id: PartitionId, change: Change) {
        self.queued.borrow_mut().insert(id, change);
        self.changed.notify();
    }

    pub async fn run(&self, cluster: &Cluster) {
        loop {
            self.changed
                .wait_until(|| !self.queued.borrow().is_empty())
                .await;
            let next = || Some(self.queued.borrow_mut().pop_first()?.1);
            let request = Request {
                changes: std::iter::from_fn(next)
                    .take(MAX_CHANGES_PER_REQUEST)
                    .collect(),
                validate_only: false,
            };
            cluster.controller().ask(request, TIMEOUT).await;
        }
    }
}
