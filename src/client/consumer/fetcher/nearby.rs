//! Reading from a follower in the consumer's rack, when a leader names one (KIP-392).
//!
//! Only the leader knows who is in sync, so a partition goes back to it whenever there is doubt,
//! and is sent on again if all is well.

use std::time::{Duration, Instant};

use super::{Fetcher, Token};
use crate::protocol::{NodeId, Str};

/// How often the leaders are asked again. Kafka's followers serve however far behind they fall.
const RECONSIDER_AFTER: Duration = Duration::from_secs(300);
/// How long the rack goes unmentioned once a follower could not be reached. Its leader may well
/// reach it, and would name it again.
const SILENCE: Duration = Duration::from_secs(10);

pub(super) struct Nearby {
    rack: Str,
    silent_until: Option<Instant>,
    reconsider_at: Option<Instant>,
}

impl Nearby {
    pub fn new(rack: Option<&str>) -> Self {
        Self {
            rack: rack.map(Str::copy_from).unwrap_or_default(),
            silent_until: None,
            reconsider_at: None,
        }
    }

    /// What to put in a request.
    pub fn rack(&self, now: Instant) -> Str {
        match self.silent_until.is_some_and(|until| now < until) {
            true => Str::default(),
            false => self.rack.clone(),
        }
    }
}

impl Fetcher {
    pub(super) fn redirect(&mut self, token: Token, follower: NodeId, now: Instant) {
        self.leave_session(token);
        if self.cluster.view().address(follower).is_err() {
            self.refresher.want();
        }
        let partition = self.partitions.get_mut(&token).expect("it was a member");
        partition.cursor.handle_redirect(follower);
        partition.newly_arrived = true;
        (self.nearby.reconsider_at).get_or_insert(now + RECONSIDER_AFTER);
    }

    pub(super) fn reconsider_followers(&mut self, now: Instant) {
        if self.nearby.reconsider_at.take_if(|at| *at <= now).is_some() {
            self.return_to_leaders(|_| true);
        }
    }

    pub(super) fn handle_unreachable(&mut self, node: NodeId, now: Instant) {
        if self.nearby.reconsider_at.is_some() && self.return_to_leaders(|it| it == node) {
            self.nearby.silent_until = Some(now + SILENCE);
        }
    }

    /// Returns whether any partition was read from a follower that `is_given_up`.
    fn return_to_leaders(&mut self, is_given_up: impl Fn(NodeId) -> bool) -> bool {
        let mut returning = Vec::new();
        for (token, partition) in &mut self.partitions {
            if (partition.cursor.follower.take_if(|it| is_given_up(*it))).is_some() {
                partition.newly_arrived = true;
                returning.push(*token);
            }
        }
        for &token in &returning {
            self.leave_session(token);
        }
        !returning.is_empty()
    }
}
