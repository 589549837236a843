//! When each member, or applicant, was last heard from.
//!
//! Sessions go by node id. This goes by Raft id, and so tells two processes with one node id apart.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::seating::MAX_NODES;

const MAX_SIGHTINGS: usize = 4 * MAX_NODES;

pub struct Attendance {
    sightings: BTreeMap<u64, Sighting>,
    listening_since: Instant,
}

#[derive(Clone, Copy)]
pub struct Sighting {
    pub first_at: Instant,
    pub last_at: Instant,
}

impl Attendance {
    pub fn new(now: Instant) -> Self {
        Self {
            sightings: BTreeMap::new(),
            listening_since: now,
        }
    }

    /// Whether `id` is new.
    pub fn record(&mut self, id: u64, at: Instant) -> bool {
        if let Some(sighting) = self.sightings.get_mut(&id) {
            sighting.last_at = sighting.last_at.max(at);
            return false;
        }
        let has_room = self.sightings.len() < MAX_SIGHTINGS;
        if has_room {
            let (first_at, last_at) = (at, at);
            self.sightings.insert(id, Sighting { first_at, last_at });
        }
        has_room
    }

    /// For when this node was not listening: the silence was its own.
    pub fn restart_clocks(&mut self, now: Instant) {
        self.listening_since = now;
    }

    pub fn sighting(&self, id: u64) -> Option<Sighting> {
        self.sightings.get(&id).copied()
    }

    pub fn silence(&self, id: u64, now: Instant) -> Duration {
        let heard_at = self.sighting(id).map(|sighting| sighting.last_at);
        now - heard_at.map_or(self.listening_since, |at| at.max(self.listening_since))
    }

    pub fn ids(&self) -> impl Iterator<Item = u64> {
        self.sightings.keys().copied()
    }

    pub fn retain(&mut self, mut is_kept: impl FnMut(u64, Sighting) -> bool) {
        self.sightings
            .retain(|&id, sighting| is_kept(id, *sighting));
    }
}
