//! When a member stands for election, and how a leader passes its place on.

use fastrand::Rng;
use raft::eraftpb::Message;
use raft::{INVALID_ID, StateRole};

use super::Group;

/// A follower that hears nothing for this many ticks gives its leader up.
pub const ELECTION_TICKS: usize = 10;
/// An election takes two syncs in a row, so each that fails gives the next more time.
const MAX_BACKOFF: usize = 4;
pub const MAX_ELECTION_TICKS: usize = 2 * ELECTION_TICKS * MAX_BACKOFF;
/// How far apart members stand when they know that there is no leader, lest they split the vote.
const STAGGER_TICKS: usize = 2;

pub struct Timer {
    ticks: usize,
    last_led_term: u64,
    hurry: Option<Hurry>,
}

/// The leader of `term` is known to be gone.
struct Hurry {
    term: u64,
    ticks_left: usize,
}

impl Timer {
    pub fn new(term: u64, random: &mut Rng) -> Self {
        Self {
            ticks: draw_ticks(random),
            last_led_term: term,
            hurry: None,
        }
    }
}

fn draw_ticks(random: &mut Rng) -> usize {
    random.usize(ELECTION_TICKS + 1..=ELECTION_TICKS * 3 / 2)
}

impl Group {
    pub fn leader(&self) -> Option<u64> {
        Some(self.node.raft.leader_id).filter(|&id| id != INVALID_ID)
    }

    pub fn is_leader(&self) -> bool {
        self.node.raft.state == StateRole::Leader
    }

    pub fn tick(&mut self) {
        if self.leader().is_some() {
            self.timer.last_led_term = self.term();
            self.timer.hurry = None;
        }
        // Time spent on this member's own disk says nothing about the others.
        if self.waits_for_disk() && !self.is_leader() {
            return;
        }
        if let Some(leader) = self.leader().filter(|_| !self.is_leader())
            && self.node.raft.election_elapsed >= ELECTION_TICKS
        {
            let is_ahead = |&&id: &&u64| id < self.id() && id != leader;
            return self.hurry_election(self.voters().iter().filter(is_ahead).count());
        }
        let elections = (self.term() - self.timer.last_led_term) as usize;
        let ticks = self.timer.ticks * elections.clamp(1, MAX_BACKOFF);
        // The crate draws timeouts from the thread's generator, which a seed cannot replay.
        self.node.raft.set_randomized_election_timeout(ticks);
        self.node.tick();
        if self.node.raft.election_elapsed == 0 {
            self.timer.ticks = draw_ticks(&mut self.random);
        }
        if let Some(hurry) = &mut self.timer.hurry {
            hurry.ticks_left = hurry.ticks_left.saturating_sub(1);
        }
        self.stand_if_hurried();
        self.leave_lost_office();
    }

    /// Ends the leader's lease and stands soon, after `rank` other members have had their turn.
    /// If the leader lives after all, the others refuse the pre-vote and nothing changes.
    pub fn hurry_election(&mut self, rank: usize) {
        if self.is_leader() {
            return;
        }
        self.node.raft.leader_id = INVALID_ID;
        self.node.raft.election_elapsed = 0;
        self.timer.hurry = Some(Hurry {
            term: self.term(),
            ticks_left: rank * STAGGER_TICKS,
        });
        self.stand_if_hurried();
    }

    fn stand_if_hurried(&mut self) {
        let (term, can_stand) = (self.term(), !self.waits_for_disk());
        // A later term is an election under way, which another would only disturb.
        self.timer.hurry.take_if(|hurry| hurry.term != term);
        if let Some(hurry) = &mut self.timer.hurry
            && hurry.ticks_left == 0
            && can_stand
            && self.node.raft.promotable()
        {
            hurry.ticks_left = self.random.usize(1..=STAGGER_TICKS);
            self.node.campaign().ok();
        }
    }

    /// Two members that ask for pre-votes at once would both get them, and then split the vote. So
    /// the one with the higher id withdraws, if the other's log is as good.
    pub(super) fn give_way_to(&mut self, pre_vote: &Message) {
        let raft = &mut self.node.raft;
        if raft.state == StateRole::PreCandidate
            && pre_vote.from < raft.id
            && pre_vote.term > raft.term
            && (raft.raft_log).is_up_to_date(pre_vote.index, pre_vote.log_term)
        {
            let term = raft.term;
            raft.become_follower(term, INVALID_ID);
        }
    }

    fn waits_for_disk(&self) -> bool {
        self.after_write.is_some() || !self.is_stored()
    }

    /// The other voters, the one with most of the log first.
    pub fn possible_successors(&self) -> Vec<u64> {
        let mut voters = self.voters().to_vec();
        voters.retain(|&id| id != self.node.raft.id);
        voters.sort_by_key(|&id| std::cmp::Reverse(self.matched(id)));
        voters
    }

    /// Proposes nothing more until `member` leads, or an election's time has passed.
    pub fn transfer_leadership(&mut self, member: u64) {
        if self.is_leader() && !self.is_transferring() {
            self.node.transfer_leader(member);
        }
    }

    pub(super) fn is_transferring(&self) -> bool {
        self.node.raft.lead_transferee.is_some()
    }
}
