//! Who is in a changing cluster and who votes: what changes, and where that must end.

use std::collections::BTreeSet;

use ringwake::internals::controller::Seat;
use ringwake::internals::controller::balance::{Usage, next_changes};
use ringwake::internals::metadata::{BrokerSettings, Duty, Image};
use ringwake::internals::protocol::NodeId;

use super::Audit;
use crate::node::Node;
use crate::surroundings::{Presence, Surroundings};

impl Audit {
    pub fn voters(&self) -> &[NodeId] {
        &self.voters.1
    }
}

impl Surroundings {
    pub(super) fn observe_nodes(&mut self, before: &Image, after: &Image) {
        for id in self.scenario.nodes.clone() {
            let what = match (before.node(id), after.node(id)) {
                (None, Some(_)) if self.scenario.founders.contains(&id) => continue,
                (None, Some(_)) if before.nodes().len() == 1 => "lone nodes joined",
                (None, Some(_)) => "joins",
                (Some(_), None) => {
                    let mut partitions = after.partitions();
                    assert!(
                        partitions.all(|it| it.replica_on(id).is_none()),
                        "node {id} is removed with replicas on it"
                    );
                    match self.host(id).presence {
                        Presence::Dead => "dead nodes removed",
                        _ => "live nodes removed",
                    }
                }
                _ if before.duty(id) == Duty::Leaving && after.duty(id) != Duty::Leaving => {
                    "recommissions"
                }
                _ => continue,
            };
            self.note(format_args!("node {id} counts among {what}"));
            self.audit.count(what);
        }
    }

    /// Takes the word of a node that believes it is the controller.
    pub fn observe_voters(&mut self, controller: &Node) {
        let quorum = controller.quorum().expect("it is running");
        let (term, before) = self.audit.voters.clone();
        if quorum.term < term {
            return;
        }
        let voters: Vec<_> = quorum.voters.iter().map(|it| it.node).collect();
        assert!(
            BTreeSet::from_iter(&voters).len() == voters.len(),
            "a node has two votes among {voters:?}"
        );
        if voters != before {
            self.note(format_args!("the voters are now {voters:?}"));
        }
        for _ in voters.iter().filter(|it| !before.contains(it)) {
            self.audit.count("voters promoted");
        }
        for &node in before.iter().filter(|it| !voters.contains(it)) {
            let image = &self.audit.image;
            let is_lost = image.node(node).is_some()
                && !image.is_active(node)
                && image.duty(node) != Duty::Leaving;
            self.audit.count(match is_lost {
                true => "lost voters replaced",
                false => "voters demoted",
            });
        }
        self.audit.voters = (quorum.term, voters);
    }

    /// What a changing cluster still lacks to be at rest, if anything.
    pub fn shortfall(&self, nodes: &[Node]) -> Option<String> {
        let (image, in_use) = (&self.audit.image, self.nodes_that_are(Presence::InUse));
        let most = self.scenario.changes?.voters.min(in_use.len());
        // It does not grow to an even count, but may shrink to one.
        let allowed = most - (1 - most % 2)..=most;
        for &id in &in_use {
            let quorum = nodes[id.0 as usize].quorum().expect("it is serving");
            let of = |seats: &[Seat]| Vec::from_iter(seats.iter().map(|it| it.node));
            let (voters, learners) = (of(&quorum.voters), of(&quorum.learners));
            let mut members = [&voters[..], &learners].concat();
            members.sort_unstable();
            if members != in_use || !allowed.contains(&voters.len()) {
                return Some(format!(
                    "node {id} has the voters {voters:?} and the learners {learners:?}, where \
                     {allowed:?} of {in_use:?} should vote"
                ));
            }
        }
        let settings = BrokerSettings::resolve(&self.scenario.settings, image);
        let wave = next_changes(image, &Usage::default(), &settings);
        (!wave.is_empty()).then(|| format!("the balancer still asks for {wave:?}"))
    }
}
