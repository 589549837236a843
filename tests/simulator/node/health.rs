//! What ails a node's replicas, and how they get well. It follows `src/broker/ailments.rs`,
//! `repair/`, `replica/health.rs` and `drives/rules.rs`.

use ringwake::internals::controller::Change;
use ringwake::internals::metadata::{Ailment, PartitionState};
use ringwake::internals::protocol::NodeId;

use super::log::Edit;
use super::shard::{Replica, Shard};
use crate::event::Event;
use crate::node::Ending;
use crate::surroundings::Surroundings;

/// The scrubber reaches a log's damage in one of this many rounds.
const SCRUB_ODDS: u32 = 20;

impl Replica {
    /// What is wrong with it, if the controller believes otherwise.
    fn unreported(&self, node: NodeId, is_full: bool) -> Option<Option<Ailment>> {
        let (_, state, _) = self.assignment.as_ref()?;
        let reported = state.ailment(node);
        let may_report = state.leader.is_some() || reported == Some(Ailment::Damaged);
        let ailment = if self.log.is_offline {
            Some(Ailment::Offline)
        } else if self.log.is_damaged() && may_report {
            Some(Ailment::Damaged)
        } else {
            is_full.then_some(Ailment::Full)
        };
        (ailment != reported).then_some(ailment)
    }
}

impl Shard {
    /// The coordinators may use the disk's reserve.
    pub(super) fn has_room(&self, partition: usize, around: &Surroundings) -> bool {
        !around.is_full(self.node) || around.scenario.topics[partition].is_internal()
    }

    pub(super) fn needs_care(&self, around: &Surroundings) -> bool {
        let is_ailing = |replica: &Replica| {
            !replica.log.is_whole() || replica.unreported(self.node, false).is_some()
        };
        self.image.is_some() && (around.is_full(self.node) || self.replicas.iter().any(is_ailing))
    }

    pub(super) fn report_ailments(&self, around: &Surroundings) -> Option<Change> {
        let news = |replica: &Replica| {
            let ailment = replica.unreported(self.node, around.is_full(self.node))?;
            Some((replica.assignment.as_ref()?.0, ailment))
        };
        let replicas: Vec<_> = self.replicas.iter().filter_map(news).collect();
        let incarnation = self.image.as_ref()?.node(self.node)?.incarnation;
        (!replicas.is_empty()).then_some(Change::ReportAilments {
            node: self.node,
            incarnation,
            replicas,
        })
    }

    /// Takes the next step towards each replica's health.
    pub(super) fn care(&mut self, is_reporting: bool, around: &mut Surroundings) {
        let node = self.node;
        for partition in 0..self.replicas.len() {
            let Replica {
                log, assignment, ..
            } = &mut self.replicas[partition];
            let Some((_, state, _)) = assignment else {
                continue;
            };
            let is_whole = |other: NodeId| state.ailment(other) < Some(Ailment::Damaged);
            let is_written_off_as =
                |ailment| state.ailment(node) == Some(ailment) && state.incomplete.contains(&node);
            if is_written_off_as(Ailment::Offline) && state.isr.iter().any(|&it| is_whole(it)) {
                log.is_offline = false;
            }
            let Some(&flaw) = around.random.choice(&log.flaws) else {
                continue;
            };
            if !log.are_flaws_known.get() {
                log.are_flaws_known.set(around.one_in(SCRUB_ODDS));
            } else if !log.is_beyond_mending {
                let borrow = Event::Borrow(node, around.host(node).life, partition, flaw);
                let delay = around.delay(around.scenario.network_delay);
                around.schedule(delay, borrow);
            } else if is_written_off_as(Ailment::Damaged)
                && state.leader.is_some_and(is_whole)
                && !is_reporting
                && self.follow(partition, around, |it, log| it.refetch_from(flaw.base, log))
                    == Some(true)
            {
                around.audit.count("refetched logs");
            }
        }
    }

    /// A log that has lost its end follows again only once no election can count on it.
    pub(super) fn regain_end(
        &mut self,
        partition: usize,
        state: &PartitionState,
        around: &mut Surroundings,
    ) {
        let replica = &self.replicas[partition];
        if replica.log.has_lost_its_end
            && !replica.is_cutting
            && state.leader.is_some()
            && state.incomplete.contains(&self.node)
        {
            self.edit(partition, Edit::Reopen, around);
        }
    }

    pub fn take_offline(&mut self, partition: usize, around: &mut Surroundings) {
        let lost = self.discard(partition, around);
        (around.audit).lose(self.node, &lost.log.entries, Ending::EmptiedDisk);
        around.audit.note_harm(partition, self.node);
        let replica = &mut self.replicas[partition];
        (replica.assignment, replica.log.is_offline) = (lost.assignment, true);
    }
}
