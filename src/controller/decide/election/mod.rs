//! Who leads one partition, who is in sync, and who could lead without losing a record.
//!
//! - The ISR holds the leader and active followers, and is empty when there is no leader.
//! - There are eligible and uncertain replicas only while the ISR is below its minimum. The high
//!   watermark stands still then, so they go on holding everything below it (KIP-966).
//! - Each election starts a new epoch, also when it is won by the last leader.
//! - A replica that is damaged or offline is none of these, unless it leads or is the only one.
//!   A damaged one also stays if it is the last that could lead.

mod moving;
mod succession;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::metadata::settings::ElectionSettings;
use crate::metadata::{Ailment, Image, PartitionState, Roles, UncertainReplica};
use crate::protocol::{LeaderEpoch, NodeId, Offset, PartitionId};

/// What a replica may have lost since it was last heard from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Loss {
    Nothing,
    UnsyncedWrites,
    /// It has known damage, or a drive that may yet come back.
    Part,
    /// It has a new disk, or has been given up.
    Everything,
}

/// How many partitions each node leads or is about to.
#[derive(Default)]
pub(super) struct Tally(BTreeMap<NodeId, i32>);

impl Tally {
    pub fn of<'a>(partitions: impl IntoIterator<Item = &'a PartitionState>) -> Self {
        let mut tally = Self::default();
        for state in partitions {
            tally.transfer(None, state.successor.or(state.leader));
        }
        tally
    }

    pub fn get(&self, node: NodeId) -> i32 {
        self.0.get(&node).copied().unwrap_or(0)
    }

    pub fn transfer(&mut self, from: Option<NodeId>, to: Option<NodeId>) {
        for (node, change) in [(from, -1), (to, 1)] {
            if let Some(node) = node {
                *self.0.entry(node).or_default() += change;
            }
        }
    }
}

/// What has become of a partition.
pub(super) enum Revision {
    Roles(Roles),
    /// Its replicas, move or pin have changed too.
    Whole(PartitionState),
}

/// One partition while it is being revised.
pub(super) struct Election<'a> {
    pub id: PartitionId,
    /// As it was before.
    pub state: &'a PartitionState,
    pub roles: Roles,
    pub image: &'a Image,
    /// Its replicas, move and pin as they are now. The roles in here are the old ones.
    placed: Cow<'a, PartitionState>,
    settings: ElectionSettings,
}

impl<'a> Election<'a> {
    pub fn new(
        image: &'a Image,
        settings: ElectionSettings,
        id: PartitionId,
        state: &'a PartitionState,
    ) -> Self {
        Self {
            id,
            state,
            roles: state.roles(),
            image,
            placed: Cow::Borrowed(state),
            settings,
        }
    }

    pub fn is_changed(&self) -> bool {
        self.is_placed_anew() || self.roles != self.state.roles()
    }

    /// Raises the partition's revision, also if nothing has changed.
    pub fn into_revision(self) -> Revision {
        if !self.is_placed_anew() {
            return Revision::Roles(self.roles);
        }
        let mut state = self.placed.into_owned();
        state.assume(&self.roles);
        Revision::Whole(state)
    }

    /// Draws the consequences of whatever has changed. Between equally good replicas the one with
    /// the least `burden` leads, then the one listed first.
    pub fn settle<B: Ord>(&mut self, burden: impl Fn(NodeId) -> B) {
        self.dismiss_the_unreadable();
        if self.roles.leader.is_none() {
            self.elect(&burden);
        }
        self.advance_move();
        self.choose_successor(&burden);
    }

    pub fn set_ailment(&mut self, node: NodeId, ailment: Option<Ailment>) {
        // A follower that gets well may have cut its log to do so. In a new epoch nothing that it
        // reported before can bring it into the ISR.
        let is_unreadable = |ailment| ailment >= Some(Ailment::Damaged);
        let gets_well = is_unreadable(self.ailment(node)) && !is_unreadable(ailment);
        if gets_well && self.roles.leader.is_some_and(|it| it != node) {
            self.roles.is_new_epoch = true;
            // With a leader to fill it from, it may have begun again on another drive.
            if self.ailment(node) == Some(Ailment::Offline) {
                self.withdraw(node, Loss::Everything);
            }
        }
        let ailing = &mut self.roles.ailing;
        ailing.retain(|it| it.0 != node);
        ailing.extend(ailment.map(|ailment| (node, ailment)));
        ailing.sort_unstable();
    }

    /// Takes damaged and offline replicas out of the ISR and the running. A damaged leader stays
    /// until it has handed over.
    pub fn dismiss_the_unreadable(&mut self) {
        for (node, ailment) in self.roles.ailing.clone() {
            match ailment {
                Ailment::Full => {}
                Ailment::Damaged if self.roles.leader == Some(node) => {}
                // It lacks only a range, which it can fetch. Any other may lack the latest records.
                Ailment::Damaged if self.is_last_candidate(node) => {}
                Ailment::Damaged => self.dismiss_damaged(node),
                // With no copy to be filled from, it can only come back as it was.
                Ailment::Offline if self.placed.replicas.len() == 1 => {
                    self.withdraw(node, Loss::Nothing)
                }
                Ailment::Offline => self.withdraw(node, Loss::Part),
            }
        }
    }

    /// A sole replica may lead even so, also while others are being added: no better one can
    /// exist, and its log refuses to serve the damage.
    pub fn dismiss_damaged(&mut self, node: NodeId) {
        let is_rival =
            |other| other != node && (self.is_original(other) || self.is_candidate(other));
        if self.placed.nodes().any(is_rival) {
            self.withdraw(node, Loss::Part);
        }
    }

    /// Whether `node` is in sync, eligible or uncertain.
    pub fn is_candidate(&self, node: NodeId) -> bool {
        let roles = &self.roles;
        roles.isr.contains(&node)
            || roles.eligible.contains(&node)
            || roles.uncertain.iter().any(|it| it.node == node)
    }

    /// Whether the replica on `node` could take the lead now.
    pub fn is_available(&self, node: NodeId) -> bool {
        self.image.is_active(node) && self.ailment(node) != Some(Ailment::Offline)
    }

    /// Takes `node` out of the ISR, and out of the lead if it has it.
    pub fn withdraw(&mut self, node: NodeId, loss: Loss) {
        let staying = self.roles.isr.iter().copied().filter(|&it| it != node);
        self.set_isr(staying.collect());
        if loss == Loss::Nothing {
            return;
        }
        let was_candidate = self.strike_off(node);
        let roles = &mut self.roles;
        match loss {
            Loss::UnsyncedWrites if was_candidate => {
                let log_end = None;
                roles.uncertain.push(UncertainReplica { node, log_end });
            }
            // The later it was ruled out, the more it is likely to hold.
            Loss::Part if !roles.incomplete.contains(&node) => roles.incomplete.insert(0, node),
            Loss::Everything => {
                roles.incomplete.retain(|&it| it != node);
                roles.incomplete.push(node);
            }
            Loss::Nothing | Loss::UnsyncedWrites | Loss::Part => {}
        }
    }

    pub fn note_log_end(&mut self, node: NodeId, log_end: (LeaderEpoch, Offset)) {
        if let Some(replica) = self.roles.uncertain.iter_mut().find(|it| it.node == node) {
            replica.log_end.get_or_insert(log_end);
        }
    }

    pub fn set_isr(&mut self, isr: Vec<NodeId>) {
        let before = std::mem::replace(&mut self.roles.isr, isr);
        let minimum = self.minimum();
        let roles = &mut self.roles;
        let is_outside = |node: &NodeId| !roles.isr.contains(node);
        roles.leader.take_if(|node| is_outside(node));
        roles.successor.take_if(|node| is_outside(node));
        roles.incomplete.retain(is_outside);
        if roles.isr.len() >= minimum {
            self.forget_candidates();
        } else {
            roles.uncertain.retain(|it| is_outside(&it.node));
            roles.eligible.retain(is_outside);
            roles.eligible.extend(before.into_iter().filter(is_outside));
        }
    }

    pub fn forget_candidates(&mut self) {
        self.roles.eligible.clear();
        self.roles.uncertain.clear();
    }

    /// Completes the hand-over. A leader that is stopping does not stay on as a follower.
    pub fn hand_over(&mut self, from: NodeId, to: NodeId) {
        self.install(to);
        if !self.image.is_active(from) {
            self.withdraw(from, Loss::Nothing);
        }
    }

    fn elect<B: Ord>(&mut self, burden: impl Fn(NodeId) -> B) {
        let best = |among: &[NodeId]| {
            let candidates = self.active_replicas().filter(|node| among.contains(node));
            candidates.min_by_key(|&node| (self.rank(node), burden(node)))
        };
        let clean = (self.roles.successor)
            .or_else(|| best(&self.roles.isr))
            .or_else(|| best(&self.roles.eligible))
            .or_else(|| self.longest_of_the_uncertain());
        if let Some(node) = clean {
            self.install(node);
        } else if self.settings.unclean_election {
            // An empty leader would have the others drop their logs when they return.
            let incomplete = &self.roles.incomplete;
            let is_all_lost = incomplete.len() == self.placed.replicas.len();
            let has_drive = |&&node: &&NodeId| self.ailment(node) != Some(Ailment::Offline);
            let is_best_here =
                (incomplete.iter().find(has_drive)).is_some_and(|&node| self.is_available(node));
            self.elect_uncleanly(is_all_lost && is_best_here);
        }
    }

    /// Gives the lead to the active replica that is likely to have most.
    pub fn elect_uncleanly(&mut self, may_be_incomplete: bool) {
        // `None` for one that is whole, which so comes first.
        let lack = |node: &NodeId| self.roles.incomplete.iter().position(|it| it == node);
        let candidates =
            (self.active_replicas()).filter(|it| may_be_incomplete || lack(it).is_none());
        let best = candidates.min_by_key(|node| {
            let uncertain = self.roles.uncertain.iter().find(|it| it.node == *node);
            let log_end = uncertain.map(|it| it.log_end);
            (lack(node), Reverse((log_end, self.is_original(*node))))
        });
        if let Some(node) = best {
            // What they hold is no longer the partition's history.
            self.forget_candidates();
            self.install(node);
        }
    }

    /// Nobody, while a replica that is away could have more.
    fn longest_of_the_uncertain(&self) -> Option<NodeId> {
        let uncertain = &self.roles.uncertain;
        if !self.roles.eligible.is_empty() || uncertain.iter().any(|it| it.log_end.is_none()) {
            return None;
        }
        let log_end = uncertain.iter().map(|it| it.log_end).max()?;
        (self.active_replicas())
            .filter(|&node| uncertain.contains(&UncertainReplica { node, log_end }))
            .min_by_key(|&node| self.rank(node))
    }

    fn install(&mut self, leader: NodeId) {
        if self.roles.isr.is_empty() {
            self.set_isr(vec![leader]);
        }
        self.roles.leader = Some(leader);
        self.roles.successor = None;
        self.roles.is_new_epoch = true;
    }

    fn is_last_candidate(&self, node: NodeId) -> bool {
        let candidates = self.placed.nodes().filter(|&it| self.is_candidate(it));
        candidates.eq([node])
    }

    /// Whether `node` was eligible or uncertain.
    fn strike_off(&mut self, node: NodeId) -> bool {
        let count = |roles: &Roles| roles.eligible.len() + roles.uncertain.len();
        let before = count(&self.roles);
        self.roles.eligible.retain(|&it| it != node);
        self.roles.uncertain.retain(|it| it.node != node);
        count(&self.roles) < before
    }

    fn active_replicas(&self) -> impl Iterator<Item = NodeId> {
        self.placed.nodes().filter(|&node| self.is_available(node))
    }

    /// Whether a replica's node had one before any move that is under way.
    fn is_original(&self, node: NodeId) -> bool {
        (self.placed.moving.as_ref()).is_none_or(|it| it.origin.contains(&node))
    }

    fn ailment(&self, node: NodeId) -> Option<Ailment> {
        let found = self.roles.ailing.iter().find(|it| it.0 == node)?;
        Some(found.1)
    }

    fn minimum(&self) -> usize {
        (self.placed).min_insync_replicas(self.settings.min_insync_replicas)
    }

    fn is_placed_anew(&self) -> bool {
        matches!(&self.placed, Cow::Owned(placed) if placed != self.state)
    }
}
