//! Who is in sync, and what a leader asks of the controller: a new ISR, or to hand over.
//!
//! Only the controller changes the ISR. While a change is in flight the leader cannot know which
//! set holds, so it waits for both. It repeats a proposal until the partition's revision moves,
//! after which no copy of it can take effect.

use std::time::{Duration, Instant};

use super::peer::Peer;
use super::{Leader, LeaderAction, Policy};
use crate::metadata::{Ailment, PartitionState};
use crate::partition::{Progress, Proposal};
use crate::protocol::NodeId;

const REPEAT_AFTER: Duration = Duration::from_millis(500);
/// The longest that appends pause for a successor to catch up.
const HAND_OVER_TIME: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Membership {
    revision: u32,
    min_in_sync: usize,
    /// With when to repeat it.
    in_flight: Option<(Proposal, Instant)>,
    /// With when to stop waiting for it.
    successor: Option<(NodeId, Instant)>,
}

impl Membership {
    pub fn is_handing_over(&self) -> bool {
        self.successor.is_some()
    }

    fn is_adding(&self, node: NodeId) -> bool {
        matches!(&self.in_flight, Some((Proposal::Isr(isr), _)) if isr.iter().any(|member| member.0 == node))
    }
}

impl<W> Leader<W> {
    /// Takes in the controller's word on this epoch, and the topic's settings as of that word.
    pub fn handle_state(&mut self, state: &PartitionState, policy: Policy, now: Instant) {
        assert_eq!(
            (state.leader, state.leader_epoch),
            (Some(self.node), self.epoch)
        );
        self.policy = policy;
        self.membership.min_in_sync = state.min_insync_replicas(policy.min_in_sync);
        self.peers
            .retain(|peer| state.replica_on(peer.node).is_some());
        for replica in state
            .replicas
            .iter()
            .filter(|replica| replica.node != self.node)
        {
            if self.peers.iter().all(|peer| peer.node != replica.node) {
                self.peers.push(Peer::new(replica.node));
            }
        }
        for peer in &mut self.peers {
            let is_in_sync = state.isr.contains(&peer.node);
            if is_in_sync != peer.is_in_sync {
                (peer.is_in_sync, peer.is_joining) = (is_in_sync, false);
                peer.start_afresh(now);
            }
            let mut adding = state.moving.iter().flat_map(|it| it.adding());
            peer.is_being_added = adding.any(|node| node == peer.node);
            peer.is_unfit = state.ailment(peer.node) >= Some(Ailment::Damaged);
            peer.is_joining &= !peer.is_unfit;
        }
        let membership = &mut self.membership;
        if std::mem::replace(&mut membership.revision, state.revision) != state.revision
            && let Some((Proposal::Isr(proposed), _)) = membership.in_flight.take()
        {
            let was_refused = |peer: &&mut Peer| {
                !peer.is_in_sync && proposed.iter().any(|member| member.0 == peer.node)
            };
            self.peers
                .iter_mut()
                .filter(was_refused)
                .for_each(|peer| peer.bar(now));
        }
        let deadline = membership
            .successor
            .map_or(now + HAND_OVER_TIME, |(_, deadline)| deadline);
        membership.successor = state.successor.map(|node| (node, deadline));
        self.settle(now);
    }

    /// Whether the ISR, as the controller has it, is large enough for anything to be committed.
    pub(super) fn has_enough_replicas(&self) -> bool {
        let in_sync = 1 + self.peers.iter().filter(|peer| peer.is_in_sync).count();
        in_sync >= self.membership.min_in_sync
    }

    /// What every replica that is, or may be about to be, in sync has stored.
    pub(super) fn slowest(&self) -> Progress {
        self.peers
            .iter()
            .filter(|peer| self.is_awaited(peer))
            .map(Peer::stored)
            .fold(self.progress, Progress::min)
    }

    pub(super) fn is_awaited(&self, peer: &Peer) -> bool {
        peer.is_in_sync || peer.is_joining || self.membership.is_adding(peer.node)
    }

    pub(super) fn membership_deadline(&self) -> Option<Instant> {
        let membership = &self.membership;
        let is_free = membership.in_flight.is_none() && membership.successor.is_none();
        let watched = self.peers.iter().filter(|peer| is_free || !peer.is_in_sync);
        let lags = watched.filter_map(|peer| peer.deadline(self.policy.max_lag));
        let next_proposal = match &membership.in_flight {
            Some((_, repeat_at)) => Some(*repeat_at),
            None => membership.successor.map(|(_, deadline)| deadline),
        };
        lags.chain(next_proposal)
            .chain(self.peers.iter().filter_map(|peer| peer.barred_until))
            .min()
    }

    /// Stops waiting for joiners that have fallen back.
    pub(super) fn drop_slow_joiners(&mut self, now: Instant) {
        for peer in self.peers.iter_mut().filter(|peer| peer.is_joining) {
            peer.is_joining = peer
                .deadline(self.policy.max_lag)
                .is_none_or(|deadline| now < deadline);
        }
    }

    pub(super) fn propose(&mut self, now: Instant) {
        for peer in &mut self.peers {
            peer.barred_until.take_if(|until| *until <= now);
        }
        let proposal = match (&self.membership.in_flight, self.membership.successor) {
            (Some((proposal, repeat_at)), _) => (*repeat_at <= now).then(|| proposal.clone()),
            (None, Some((successor, deadline))) => self.hand_over(successor, deadline <= now),
            (None, None) => self.new_isr(now),
        };
        if let Some(proposal) = proposal {
            self.membership.in_flight = Some((proposal.clone(), now + REPEAT_AFTER));
            self.actions
                .push_back(LeaderAction::Propose(self.membership.revision, proposal));
            // Whoever it adds is waited for from now on, and so may not be paced.
            self.queue_feeds();
        }
    }

    /// Waits for the last answers too, or their producers would have to send again.
    fn hand_over(&self, successor: NodeId, is_overdue: bool) -> Option<Proposal> {
        let is_caught_up = self
            .peers
            .iter()
            .any(|peer| peer.node == successor && peer.progress.written >= self.end);
        ((is_caught_up && self.waiting.is_empty()) || is_overdue)
            .then_some(Proposal::HandOver { is_caught_up })
    }

    fn new_isr(&self, now: Instant) -> Option<Proposal> {
        // Anything below the epoch's start may have been committed by the last leader.
        let needed = self.watermark.offset().max(self.epoch_start);
        let belongs = |peer: &Peer| match peer.is_in_sync {
            true => peer
                .deadline(self.policy.max_lag)
                .is_none_or(|deadline| now < deadline),
            false => {
                peer.stream.is_some()
                    && peer.may_join()
                    && peer.progress.synced >= needed
                    && peer.start >= self.start.min(needed)
            }
        };
        if self
            .peers
            .iter()
            .all(|peer| belongs(peer) == peer.is_in_sync)
        {
            return None;
        }
        let followers = self
            .peers
            .iter()
            .filter(|peer| belongs(peer))
            .map(|peer| (peer.node, peer.latest.0));
        Some(Proposal::Isr(
            [(self.node, 0)].into_iter().chain(followers).collect(),
        ))
    }
}
