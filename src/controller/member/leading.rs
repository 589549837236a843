//! What a member does while it is the controller: it decides each request once, fences nodes that
//! are out of touch, seats members, and returns leadership to preferred replicas.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::asking::MAX_OPEN_REQUESTS;
use super::message::{Forward, Reply};
use super::seating::duty_of;
use super::{Member, Message};
use crate::controller::group::{Answer, Asker, Group, node_of};
use crate::controller::{Change, Request, owes_hand_overs};
use crate::metadata::{Duty, Image, Node, NodeStatus};
use crate::protocol::NodeId;

/// A transfer that fails holds up all requests for a second, so it is not tried again at once.
const ABDICATION_INTERVAL: Duration = Duration::from_secs(5);

/// Lasts for one term as leader.
pub struct Leading {
    term: u64,
    since: Instant,
    balanced_at: Instant,
    may_abdicate_at: Instant,
    /// The commit index at the last tick. Under load no learner has the current one for long.
    caught_up: u64,
    /// Of the ids given to nodes that have yet to send a heartbeat.
    pub highest_granted: Option<NodeId>,
    /// Requests that wait for the office to begin, or for a transfer to fail.
    inbox: VecDeque<(NodeId, Forward)>,
    askers: BTreeMap<NodeId, Asked>,
}

/// What one start of a node has asked in this term.
#[derive(Default)]
struct Asked {
    start_id: u64,
    first_open: u64,
    /// By sequence. `None` until the decision is committed.
    answers: BTreeMap<u64, Option<Answer>>,
}

impl Member {
    /// Starts or ends [`Leading`] to match the group.
    pub(super) fn follow_role(&mut self, now: Instant) {
        let led = self.group.as_ref().filter(|group| group.is_leader());
        let term = led.map(Group::term);
        if term != self.leading.as_ref().map(|leading| leading.term) {
            self.leading = term.map(|term| Leading {
                term,
                since: now,
                balanced_at: now,
                may_abdicate_at: now + 2 * self.heartbeat_interval(),
                caught_up: u64::MAX,
                highest_granted: None,
                inbox: VecDeque::new(),
                askers: BTreeMap::new(),
            });
        }
    }

    /// What is dropped here is sent again.
    pub(super) fn handle_forward(&mut self, from: NodeId, forward: Forward) {
        let nodes = 1 + self.contacts().len();
        if let Some(leading) = &mut self.leading
            && leading.term == forward.term
            && leading.inbox.len() < MAX_OPEN_REQUESTS * nodes
        {
            leading.inbox.push_back((from, forward));
        }
    }

    pub(super) fn handle_decided(&mut self, asker: Asker, answer: Answer) {
        let askers = self.leading.as_mut().map(|leading| &mut leading.askers);
        if let Some(asked) = askers.and_then(|askers| askers.get_mut(&asker.node))
            && asked.start_id == asker.start_id
            && let Some(kept) = asked.answers.get_mut(&asker.sequence)
        {
            *kept = Some(answer.clone());
        }
        self.reply(asker, answer);
    }

    fn reply(&mut self, asker: Asker, answer: Answer) {
        let reply = Reply {
            start_id: asker.start_id,
            sequence: asker.sequence,
            answer,
        };
        match asker.node == self.node() {
            true => self.handle_reply(reply),
            false => self.send(asker.node, Message::Reply((self.group_id, reply))),
        }
    }

    fn proposed(&self) -> Option<&Image> {
        self.group.as_ref()?.proposed()
    }

    pub(super) fn lead(&mut self, now: Instant) {
        if self.proposed().is_none() {
            return;
        }
        // First, so that no request makes a leader of a node that is known to be gone.
        self.fence_absent_nodes(now);
        while let Some((from, forward)) = self.leading.as_mut().and_then(|it| it.inbox.pop_front())
        {
            self.decide_once(from, forward, now);
        }
        self.balance_if_due(now);
    }

    fn decide_once(&mut self, from: NodeId, forward: Forward, now: Instant) {
        let is_activation = |change: &Change| matches!(change, Change::ActivateNode { .. });
        let is_in_touch = from == self.node() || self.sessions.is_in_touch(from, now);
        // It would only be fenced again.
        if !is_in_touch && forward.request.changes.iter().any(is_activation) {
            return;
        }
        let registered = self.proposed().and_then(|image| image.node(from));
        let incarnation = registered.map_or(0, |node| node.incarnation);
        let Some(leading) = &mut self.leading else {
            return;
        };
        let asked = leading.askers.entry(from).or_default();
        if asked.start_id != forward.start_id {
            // Otherwise a late registration of an earlier start could displace the running one.
            if forward.incarnation != incarnation {
                return;
            }
            *asked = Asked::default();
            asked.start_id = forward.start_id;
        }
        asked.first_open = asked.first_open.max(forward.first_open);
        asked.answers = asked.answers.split_off(&asked.first_open);
        let asker = Asker {
            node: from,
            start_id: forward.start_id,
            sequence: forward.sequence,
        };
        match asked.answers.get(&forward.sequence).cloned() {
            Some(Some(answer)) => self.reply(asker, answer),
            None if forward.sequence >= asked.first_open => {
                asked.answers.insert(forward.sequence, None);
                self.decide(Some(asker), &forward.request);
            }
            Some(None) | None => {}
        }
    }

    fn decide(&mut self, asker: Option<Asker>, request: &Request) {
        let room_bytes = self.room.bytes_for(request);
        if let Some(group) = &mut self.group {
            group.handle_request(asker, request, room_bytes);
        }
    }

    fn fence_absent_nodes(&mut self, now: Instant) {
        let (Some(leading), Some(image)) = (&self.leading, self.proposed()) else {
            return;
        };
        // A new leader may itself have been cut off until a moment ago.
        let has_listened = now - leading.since >= 2 * self.heartbeat_interval();
        let is_absent = |node| {
            self.sessions.is_down(node) || (has_listened && !self.sessions.is_in_touch(node, now))
        };
        // An emptied node may become the controller before its old self has been fenced.
        let is_gone = |node: &&Node| match node.id == self.node() {
            true => node.directory_id != self.config.directory_id,
            false => is_absent(node.id),
        };
        let absent: Vec<_> = image
            .nodes()
            .filter(|node| node.status != NodeStatus::Fenced)
            .filter(is_gone)
            .map(|node| (node.id, node.incarnation))
            .collect();
        for (node, incarnation) in absent {
            self.decide(None, &Change::FenceNode { node, incarnation }.into());
        }
    }

    fn balance_if_due(&mut self, now: Instant) {
        let interval_ms = self.settings.leader_imbalance_check_interval_ms;
        let interval = Duration::from_millis(interval_ms);
        let is_alone = self.is_alone();
        let Some(leading) = &mut self.leading else {
            return;
        };
        if now - leading.balanced_at < interval || is_alone {
            return;
        }
        leading.balanced_at = now;
        let is_wanted = self.settings.auto_leader_rebalance;
        if is_wanted && self.proposed().is_some_and(Image::has_misplaced_leaders) {
            self.decide(None, &Change::BalanceLeaders.into());
        }
        if self.proposed().is_some_and(owes_hand_overs) {
            self.decide(None, &Change::ResumeHandOvers.into());
        }
    }

    /// For each tick.
    pub(super) fn review_members(&mut self, now: Instant) {
        let (Some(leading), Some(group)) = (&mut self.leading, &self.group) else {
            return;
        };
        let caught_up = std::mem::replace(&mut leading.caught_up, group.committed());
        let caught_up = caught_up.min(group.committed());
        let may_abdicate = now >= leading.may_abdicate_at;
        let own = reluctance(duty_of(group, self.raft_id));
        let successor = self.successor(now);
        let is_better = |&it: &u64| may_abdicate && reluctance(duty_of(group, it)) < own;
        if successor.filter(is_better).is_none() {
            return self.seat_members(caught_up, now);
        }
        self.abdicate(now);
        if let Some(leading) = &mut self.leading {
            leading.may_abdicate_at = now + ABDICATION_INTERVAL;
        }
    }

    /// Starts to pass Raft's leadership on. False if this member has none, or nobody to take it.
    pub(super) fn abdicate(&mut self, now: Instant) -> bool {
        let successor = self.successor(now);
        if let Some((group, member)) = self.group.as_mut().zip(successor) {
            group.transfer_leadership(member);
        }
        successor.is_some()
    }

    fn successor(&self, now: Instant) -> Option<u64> {
        let group = self.group.as_ref().filter(|group| group.is_leader())?;
        let is_fit = |&member: &u64| {
            let node = node_of(member);
            group.image().is_active(node) && self.sessions.is_in_touch(node, now)
        };
        let fit = group.possible_successors().into_iter().filter(is_fit);
        fit.min_by_key(|&member| reluctance(duty_of(group, member)))
    }
}

/// The controller's place goes to a voter with the least.
fn reluctance(duty: Duty) -> u8 {
    match duty {
        Duty::Regular => 0,
        Duty::Maintenance => 1,
        Duty::Leaving => 2,
    }
}
