//! Whom a member talks to, and where they may be found.
//!
//! A voter talks to every node, so that it could be the controller at once. A learner talks to the
//! voters. A node's address is the one that it registered; until this start has a current image,
//! what it was told counts too, since all that it stored may be out of date.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::Member;
use super::seating::MAX_NODES;
use crate::controller::group::node_of;
use crate::protocol::NodeId;

#[derive(Default)]
pub struct Contacts {
    /// A node with no address is answered on the link that it dials.
    current: BTreeMap<NodeId, Vec<String>>,
    revision: u64,
    /// By the operator.
    given: BTreeMap<NodeId, String>,
    /// By other nodes.
    reported: BTreeMap<NodeId, String>,
}

impl Member {
    /// The nodes to keep links to, each with the addresses to try.
    pub fn contacts(&self) -> &BTreeMap<NodeId, Vec<String>> {
        &self.contacts.current
    }

    /// Rises whenever the [`contacts`](Self::contacts) change.
    pub fn contacts_revision(&self) -> u64 {
        self.contacts.revision
    }

    /// The operator says that `node` is at `address`.
    pub fn handle_address(&mut self, node: NodeId, address: String, now: Instant) {
        self.contacts.given.insert(node, address);
        self.review_contacts(now);
    }

    pub(super) fn note_addresses(&mut self, addresses: Vec<(NodeId, String)>, now: Instant) {
        let reported = &mut self.contacts.reported;
        if reported.len() + addresses.len() <= 2 * MAX_NODES {
            reported.extend(addresses);
        }
        self.review_contacts(now);
    }

    pub(super) fn address_of(&self, node: NodeId) -> Option<&str> {
        match node == self.node() {
            true => self.config.registration.peer_address.as_deref(),
            false => Some(self.contacts.current.get(&node)?.first()?),
        }
    }

    pub(super) fn others(&self) -> Vec<NodeId> {
        self.contacts.current.keys().copied().collect()
    }

    /// As far as this member knows, which before it has a log is what it was told.
    pub(super) fn other_voters(&self) -> Vec<NodeId> {
        let Some(group) = &self.group else {
            return self.others();
        };
        let voters = group.voters().iter().map(|&id| node_of(id));
        voters.filter(|&node| node != self.node()).collect()
    }

    pub(super) fn review_contacts(&mut self, now: Instant) {
        let is_starting = self.lifecycle.incarnation == 0;
        let (contacts, image) = (&self.contacts, self.image());
        let mut nodes = BTreeSet::new();
        if let Some(group) = &self.group {
            nodes.extend(group.voters().iter().map(|&id| node_of(id)));
            if group.is_voter(self.raft_id) {
                nodes.extend(group.members().chain(self.attendance.ids()).map(node_of));
            }
            if group.is_voter(self.raft_id) || (is_starting && group.leader().is_none()) {
                nodes.extend(image.nodes().map(|node| node.id));
            }
        }
        if is_starting {
            nodes.extend(&self.config.voters);
            nodes.extend(contacts.given.keys().chain(contacts.reported.keys()));
        }
        nodes.remove(&self.node());

        let addresses = |node| {
            let registered = image.node(node).and_then(|it| it.peer_address.as_ref());
            let is_unsure = is_starting || registered.is_none();
            let [given, reported] = [&contacts.given, &contacts.reported]
                .map(|told| told.get(&node).filter(|_| is_unsure));
            let mut addresses = Vec::new();
            for address in [given, reported, registered].into_iter().flatten() {
                if !addresses.contains(address) {
                    addresses.push(address.clone());
                }
            }
            (node, addresses)
        };
        let current: BTreeMap<_, _> = nodes.into_iter().map(addresses).collect();
        if current != self.contacts.current {
            self.sessions.track(current.keys().copied(), now);
            self.contacts.current = current;
            self.contacts.revision += 1;
        }
    }
}
