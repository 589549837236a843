//! Changes of role: one partition's when its leader or an operator asks, and many partitions'
//! when a node or a setting changes.

use std::collections::BTreeMap;

use super::Draft;
use super::election::{Election, Tally};
use crate::controller::placement::Slots;
use crate::controller::{Outcome, Reason, Refusal, Verdict};
use crate::metadata::settings::ElectionSettings;
use crate::metadata::{Ailment, Delta, Image, PartitionState};
use crate::partition::Proposal;
use crate::protocol::{LeaderEpoch, NodeId, PartitionId};

impl Draft<'_> {
    pub(super) fn alter_partition(
        &mut self,
        id: PartitionId,
        (leader, epoch, revision): (NodeId, LeaderEpoch, u32),
        proposal: &Proposal,
    ) -> Verdict {
        let mut election = election(&self.image, id)?;
        let state = election.state;
        if (state.leader, state.leader_epoch, state.revision) != (Some(leader), epoch, revision) {
            let message = "the partition has changed since the proposal was made";
            return Err(Reason::StaleProposal.because(message));
        }
        let mut has_given_up = false;
        let judged = match (proposal, state.successor) {
            (Proposal::Isr(members), _) => {
                checked_isr(state, members).and_then(|mut isr| {
                    // The rest goes ahead, or one fenced follower would hold up every change.
                    let additions = members.iter().filter(|it| !state.isr.contains(&it.0));
                    let refusals: Vec<_> = additions
                        .filter(|&&it| !may_join(&self.image, state, it))
                        .collect();
                    isr.retain(|node| refusals.iter().all(|it| it.0 != *node));
                    election.set_isr(isr);
                    refusals.first().map_or(Ok(()), |(node, incarnation)| {
                        let message = format!(
                            "start {incarnation} of node {node} is not active, or its replica ails"
                        );
                        Err(Reason::IneligibleReplica.because(message))
                    })
                })
            }
            (Proposal::HandOver { .. }, None) => {
                Err(Reason::InvalidRequest.because("the partition has no successor"))
            }
            // Going ahead would lose acks=1 records, which is only worth it if the leader is
            // leaving anyway.
            (
                Proposal::HandOver {
                    is_caught_up: false,
                },
                _,
            ) if self.image.is_active(leader) => {
                has_given_up = true;
                Ok(())
            }
            (Proposal::HandOver { .. }, Some(successor)) => {
                election.hand_over(leader, successor);
                Ok(())
            }
        };
        election.settle(|_| ());
        if has_given_up {
            // Even if it is due: appends must go on for a while before the next attempt.
            election.roles.successor = None;
        }
        self.staged.insert(id, election.into_revision());
        judged.map(|()| Outcome::Done)
    }

    pub(super) fn elect_leader(&mut self, id: PartitionId, unclean: bool) -> Verdict {
        let mut election = election(&self.image, id)?;
        let state = election.state;
        if unclean {
            if state.leader.is_some() {
                return Err(Reason::ElectionNotNeeded.because("the partition has a leader"));
            }
            election.elect_uncleanly(true);
            if election.roles.leader.is_none() {
                let message = "none of the partition's replicas is on an active node";
                return Err(Reason::NoReplicaAvailable.because(message));
            }
        } else {
            let preferred = state.preferred_leader();
            if state.leader == preferred {
                return Err(Reason::ElectionNotNeeded.because("the preferred replica leads"));
            }
            if !preferred.is_some_and(|node| state.isr.contains(&node)) {
                let message = "the preferred replica is not in sync";
                return Err(Reason::PreferredLeaderUnavailable.because(message));
            }
            if !preferred.is_some_and(|node| self.image.is_fit_to_lead(node, state)) {
                let message = "the preferred replica's node is in maintenance or leaving, or its \
                               drive is full";
                return Err(Reason::PreferredLeaderUnavailable.because(message));
            }
            if state.successor == preferred {
                return Ok(Outcome::Done);
            }
            election.roles.successor = preferred;
        }
        election.settle(|_| ());
        self.staged.insert(id, election.into_revision());
        Ok(Outcome::Done)
    }

    pub(super) fn balance_leaders(&mut self) -> Verdict {
        let image = self.image.clone();
        self.revise(
            |state| image.is_misplaced(state),
            |election| election.roles.successor = election.state.preferred_leader(),
        );
        Ok(Outcome::Done)
    }

    pub(super) fn resume_hand_overs(&mut self) -> Verdict {
        let image = self.image.clone();
        self.revise(|state| may_owe_hand_over(&image, state), |_| ());
        Ok(Outcome::Done)
    }

    pub(super) fn report_ailments(
        &mut self,
        node: NodeId,
        incarnation: u64,
        replicas: &[(PartitionId, Option<Ailment>)],
    ) -> Verdict {
        self.status(node, incarnation)?;
        let latest: BTreeMap<_, _> = replicas.iter().copied().collect();
        for (id, ailment) in latest {
            if (self.image.partition(id)).is_some_and(|it| it.replica_on(node).is_some()) {
                self.stage_known(id, |election, _| election.set_ailment(node, ailment));
            }
        }
        Ok(Outcome::Done)
    }

    /// Revises one partition, which must not be staged yet, unless `rule` refuses.
    pub(super) fn stage(
        &mut self,
        id: PartitionId,
        rule: impl FnOnce(&mut Election<'_>, &mut Slots) -> Result<(), Refusal>,
    ) -> Verdict {
        let mut election = election(&self.image, id)?;
        rule(&mut election, &mut self.slots)?;
        election.settle(|_| ());
        if election.is_changed() {
            let earlier = self.staged.insert(id, election.into_revision());
            assert!(earlier.is_none(), "a revision starts from the one before");
        }
        Ok(Outcome::Done)
    }

    pub(super) fn stage_known(
        &mut self,
        id: PartitionId,
        rule: impl FnOnce(&mut Election<'_>, &mut Slots),
    ) {
        let staged = self.stage(id, |election, slots| {
            rule(election, slots);
            Ok(())
        });
        staged.expect("the partition is in the image");
    }

    /// Draws the consequences of the settings that differ from those in `before`.
    pub(super) fn follow_settings(&mut self, before: &Image) {
        let image = self.image.clone();
        let topics: Vec<_> = match before.has_settings_of(&image) {
            true => (Delta::between(before, &image).reconfigured_topics.iter())
                .filter_map(|&id| image.topic_by_id(id))
                .collect(),
            false => image.topics().collect(),
        };
        for topic in topics {
            let Some(earlier) = before.topic_by_id(topic.id) else {
                continue;
            };
            let old = ElectionSettings::resolve(before, earlier);
            let new = ElectionSettings::resolve(&image, topic);
            if old == new {
                continue;
            }
            for (id, state) in topic.numbered() {
                let mut election = Election::new(&image, new, id, state);
                // The high watermark may now move on without them. With no leader it cannot, and
                // they are the only ones who could take over.
                let minimum =
                    |it: ElectionSettings| state.min_insync_replicas(it.min_insync_replicas);
                if minimum(new) < minimum(old) && state.leader.is_some() {
                    election.forget_candidates();
                }
                election.settle(|_| ());
                if election.is_changed() {
                    self.staged.insert(id, election.into_revision());
                }
            }
        }
        self.write_staged();
    }

    pub(super) fn revise_replicas_on(&mut self, node: NodeId, rule: impl Fn(&mut Election<'_>)) {
        self.revise(|state| state.replica_on(node).is_some(), rule);
    }

    /// Applies `rule` to the partitions that are concerned, and fills the vacancies with the nodes
    /// that lead least: of the topic, then overall.
    fn revise(
        &mut self,
        is_concerned: impl Fn(&PartitionState) -> bool,
        rule: impl Fn(&mut Election<'_>),
    ) {
        let mut overall = Tally::of(self.image.partitions());
        let mut changed = Vec::new();
        for topic in self.image.topics() {
            let settings = ElectionSettings::resolve(&self.image, topic);
            let mut in_topic = Tally::of(&topic.partitions);
            for (id, state) in topic.numbered().filter(|(_, state)| is_concerned(state)) {
                let mut election = Election::new(&self.image, settings, id, state);
                rule(&mut election);
                election.settle(|node| (in_topic.get(node), overall.get(node)));
                if !election.is_changed() {
                    continue;
                }
                let roles = &election.roles;
                let (from, to) = (
                    state.successor.or(state.leader),
                    roles.successor.or(roles.leader),
                );
                if from != to {
                    in_topic.transfer(from, to);
                    overall.transfer(from, to);
                }
                changed.push((id, election.into_revision()));
            }
        }
        self.write_revisions(changed);
    }
}

/// Whether [`Change::ResumeHandOvers`](crate::controller::Change::ResumeHandOvers) would start
/// any. Visits every partition.
pub fn owes_hand_overs(image: &Image) -> bool {
    let partitions = image.topics().flat_map(|topic| topic.numbered());
    partitions
        .filter(|(_, state)| may_owe_hand_over(image, state))
        .any(|(id, _)| election(image, id).is_ok_and(|it| it.owes_hand_over()))
}

/// A quick test that most partitions fail.
fn may_owe_hand_over(image: &Image, state: &PartitionState) -> bool {
    let may_owe = |leader| state.moving.is_some() || !image.is_fit_to_lead(leader, state);
    state.successor.is_none() && state.isr.len() > 1 && state.leader.is_some_and(may_owe)
}

fn election(image: &Image, id: PartitionId) -> Result<Election<'_>, Refusal> {
    let topic = image.topic_by_id(id.topic);
    let found = topic.and_then(|topic| Some((topic, topic.partition(id.index)?)));
    let (topic, state) =
        found.ok_or_else(|| Reason::UnknownTopic.because("there is no such partition"))?;
    let settings = ElectionSettings::resolve(image, topic);
    Ok(Election::new(image, settings, id, state))
}

/// The proposed ISR, in the order of the replicas.
fn checked_isr(state: &PartitionState, members: &[(NodeId, u64)]) -> Result<Vec<NodeId>, Refusal> {
    let is_member = |node: &NodeId| members.iter().any(|member| member.0 == *node);
    let isr: Vec<_> = state.nodes().filter(is_member).collect();
    if isr.len() != members.len() || !state.leader.as_ref().is_some_and(is_member) {
        let message = "an ISR holds the leader and other replicas of the partition, each once";
        return Err(Reason::InvalidRequest.because(message));
    }
    Ok(isr)
}

/// What an earlier incarnation had caught up with may be gone (KIP-903).
fn may_join(image: &Image, state: &PartitionState, (node, incarnation): (NodeId, u64)) -> bool {
    image.is_active(node)
        && state.ailment(node) < Some(Ailment::Damaged)
        && image
            .node(node)
            .is_some_and(|it| it.incarnation == incarnation)
}
