//! The checks that compare nodes with each other. They fail at the first unsafe state, which takes
//! far fewer seeds than waiting for the fault that would turn it into a loss.

use std::sync::Arc;

use ringwake::internals::metadata::{Duty, Image};
use ringwake::internals::protocol::NodeId;

use super::Audit;
use crate::node::{Entry, Node};
use crate::surroundings::Surroundings;

impl Surroundings {
    /// A node has applied an image. All must see the same state at the same revision.
    pub fn observe(&mut self, image: &Arc<Image>) {
        for place in 0..self.scenario.topics.len() {
            let Some((_, state)) = self.scenario.topics[place].find(image) else {
                continue;
            };
            let states = &mut self.audit.partitions[place].states;
            if let Some(known) = states.get(&state.revision) {
                assert_eq!(known, state, "t{place}: nodes differ on one revision");
            } else {
                let newest = states.values().next_back();
                let before = newest.filter(|it| it.revision < state.revision).cloned();
                states.insert(state.revision, state.clone());
                self.audit.has_news = true;
                self.note(format_args!("t{place} is now {state:?}"));
                let copies = &mut self.audit.partitions[place].copies;
                *copies = self.scenario.copies(place, state).min(*copies);
                if let Some(before) = before {
                    self.observe_revision(place, &before, state);
                }
            }
        }
        if image.version() > self.audit.image.version() {
            let before = std::mem::replace(&mut self.audit.image, image.clone());
            self.observe_nodes(&before, image);
        }
    }
}

impl Audit {
    /// A follower's high watermark passes these batches.
    pub fn check_agreement(&self, place: usize, node: NodeId, entries: &[Entry]) {
        for entry in entries {
            assert!(
                self.fates[entry.append].is_committed
                    || entry.end <= self.partitions[place].deleted_below,
                "t{place}: node {node} has {entry:?} below its high watermark, which no leader committed"
            );
        }
    }

    /// Whoever the controller could elect has stored the latest committed batch, as durably as it
    /// asked, or has since lost it in a way that the controller will hear of.
    pub fn check_candidates(&mut self, nodes: &[Node]) {
        if !std::mem::take(&mut self.has_news) {
            return;
        }
        for (place, partition) in self.partitions.iter().enumerate() {
            let mut lineage = partition.lineage.iter();
            let latest = lineage.rfind(|entry| self.fates[entry.append].is_committed);
            let latest = latest.filter(|entry| entry.end > partition.deleted_below);
            let (Some(entry), Some(state)) = (latest, self.state(place)) else {
                continue;
            };
            let fate = &self.fates[entry.append];
            for &node in state.isr.iter().chain(&state.eligible) {
                let log = &nodes[node.0 as usize].shard.replicas[place].log;
                let (stored, is_excused) = match fate.asks_for_sync {
                    true => (log.progress.synced, fate.lost_with_disk.contains(&node)),
                    false => (log.progress.written, fate.was_lost_by(node)),
                };
                assert!(
                    is_excused || (log.holds(entry) && entry.end <= stored),
                    "t{place}: node {node} could be elected, but has not stored {entry:?}, which was {}",
                    fate.describe()
                );
            }
        }
    }

    /// What a partition still lacks to be whole again, if anything.
    pub fn shortfall(&self, place: usize, nodes: &[Node]) -> Option<&'static str> {
        let replica = |node: NodeId| &nodes[node.0 as usize].shard.replicas[place];
        let Some((state, leader)) = self.state(place).and_then(|it| Some((it, it.leader?))) else {
            return Some("has no leader");
        };
        if state.moving.is_some() {
            return Some("is still moving");
        }
        if !state.ailing.is_empty() || state.nodes().any(|it| !replica(it).log.is_whole()) {
            return Some("has a replica that ails");
        }
        let is_fit = |&node: &NodeId| self.image.duty(node) == Duty::Regular;
        if !is_fit(&leader) && state.isr.iter().any(is_fit) {
            return Some("is led by a node in maintenance");
        }
        if state.isr.len() < state.replicas.len() {
            return Some("has not got a full ISR");
        }
        if replica(leader).leader().map(|it| it.epoch()) != Some(state.leader_epoch) {
            return Some("has a leader that has not taken office");
        }
        let original = &replica(leader).log;
        for &node in &state.isr {
            let log = &replica(node).log;
            if (log.end, log.history.high_watermark) != (original.end, original.end)
                || log.start < original.start
            {
                return Some("has a replica that is behind");
            }
            assert!(
                log.from(log.start) == original.from(log.start),
                "t{place}: nodes {node} and {leader} differ below the high watermark"
            );
        }
        None
    }
}
