//! Which other nodes are in touch with this one.
//!
//! Every voter keeps this, so a new controller has no need to give its dead predecessor a fresh
//! session. A node is in touch only while messages pass both ways: its heartbeat says when it last
//! heard from us, and its session runs from then.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::protocol::NodeId;

pub struct Sessions {
    peers: BTreeMap<NodeId, Peer>,
    pub timeout: Duration,
}

#[derive(Default)]
struct Peer {
    heard_at: Option<Instant>,
    /// When messages last passed both ways, or our clocks started. A refusal clears it.
    contact_at: Option<Instant>,
    refused_at: Option<Instant>,
    is_foreign: bool,
}

impl Sessions {
    pub fn new(timeout: Duration) -> Self {
        let peers = BTreeMap::new();
        Self { peers, timeout }
    }

    /// Forgets all but `nodes`. The sessions of those that are new start now.
    pub fn track(&mut self, nodes: impl Iterator<Item = NodeId>, now: Instant) {
        let mut known = std::mem::take(&mut self.peers);
        let new = || Peer {
            contact_at: Some(now),
            ..Peer::default()
        };
        let peers = nodes.map(|node| (node, known.remove(&node).unwrap_or_else(new)));
        self.peers = peers.collect();
    }

    pub fn record_message(&mut self, node: NodeId, now: Instant) {
        if let Some(peer) = self.peers.get_mut(&node) {
            peer.heard_at = Some(now);
            peer.is_foreign = false;
        }
    }

    /// `node` says that it heard from us at `at`.
    pub fn record_contact(&mut self, node: NodeId, at: Instant) {
        let peer = self.peers.get_mut(&node);
        if let Some(peer) = peer.filter(|peer| peer.refused_at < Some(at)) {
            peer.contact_at = peer.contact_at.max(Some(at));
        }
    }

    pub fn record_refusal(&mut self, node: NodeId, now: Instant) {
        if let Some(peer) = self.peers.get_mut(&node) {
            (peer.contact_at, peer.refused_at) = (None, Some(now));
        }
    }

    pub fn record_foreign(&mut self, node: NodeId) {
        if let Some(peer) = self.peers.get_mut(&node) {
            peer.is_foreign = true;
        }
    }

    /// For when this node was not listening: the silence was its own.
    pub fn restart_clocks(&mut self, now: Instant) {
        for peer in self.peers.values_mut() {
            peer.contact_at = peer.contact_at.map(|_| now);
        }
    }

    pub fn silence(&self, node: NodeId, now: Instant) -> Option<Duration> {
        Some(now - self.peers.get(&node)?.heard_at?)
    }

    pub fn is_in_touch(&self, node: NodeId, now: Instant) -> bool {
        let contact_at = self.peers.get(&node).and_then(|peer| peer.contact_at);
        contact_at.is_some_and(|at| now - at < self.timeout)
    }

    pub fn refused_at(&self, node: NodeId) -> Option<Instant> {
        self.peers.get(&node)?.refused_at
    }

    /// Whether its port has refused us since it was last in touch.
    pub fn is_down(&self, node: NodeId) -> bool {
        let peer = self.peers.get(&node);
        peer.is_some_and(|peer| peer.contact_at.is_none())
    }

    /// The nodes that belong to another cluster.
    pub fn foreigners(&self) -> Vec<NodeId> {
        let foreign = self.peers.iter().filter(|(_, peer)| peer.is_foreign);
        foreign.map(|(&node, _)| node).collect()
    }
}
