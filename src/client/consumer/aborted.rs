//! Which batches of one fetch belong to aborted transactions. Pure.

use std::cmp::Reverse;

use foldhash::HashSet;

use crate::protocol::ProducerId;
use crate::protocol::batch::BatchHeader;
use crate::protocol::messages::fetch::AbortedTransaction;

#[derive(Default)]
pub struct Aborted {
    /// Those that start further on, the nearest last.
    ahead: Vec<AbortedTransaction>,
    open: HashSet<ProducerId>,
}

impl Aborted {
    pub fn new(mut listed: Vec<AbortedTransaction>) -> Self {
        listed.sort_unstable_by_key(|transaction| Reverse(transaction.first_offset));
        Self {
            ahead: listed,
            open: HashSet::default(),
        }
    }

    /// Whether the batch is a marker or was aborted. Batches must come in order.
    pub fn hides(&mut self, header: &BatchHeader) -> bool {
        let has_started = |it: &mut AbortedTransaction| it.first_offset < header.end_offset();
        while let Some(transaction) = self.ahead.pop_if(has_started) {
            self.open.insert(transaction.producer_id);
        }
        // A producer has one transaction at a time, so its next marker is that one's.
        if header.is_control() {
            self.open.remove(&header.producer_id());
            return true;
        }
        header.is_transactional() && self.open.contains(&header.producer_id())
    }
}
