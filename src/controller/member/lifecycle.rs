//! This node's own standing with the controller: it registers, recovers, becomes active, returns
//! after being fenced, and hands over before it stops.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::asking::Origin;
use super::message::Dismissal;
use super::{Event, Member, MemberError};
use crate::controller::group::{Group, node_of};
use crate::controller::{CLUSTER_VERSIONS, Change, Outcome, Reason, Verdict};
use crate::metadata::{Duty, Image, NodeStatus, PartitionState};
use crate::protocol::{LeaderEpoch, NodeId, Offset, PartitionId};

/// The longest that a stop waits for others to take over.
const HAND_OVER_TIME: Duration = Duration::from_secs(5);
const RETRY_AFTER_REFUSAL: Duration = Duration::from_millis(250);

/// A request that the node makes for itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Register,
    Activate,
    Reactivate,
    Stop,
}

pub struct Lifecycle {
    /// Zero until this start is registered.
    pub incarnation: u64,
    pub has_been_active: bool,
    phase: Phase,
}

impl Lifecycle {
    pub fn new(now: Instant) -> Self {
        Self {
            incarnation: 0,
            has_been_active: false,
            phase: Phase::Joining { may_ask_at: now },
        }
    }
}

#[derive(Clone, Copy)]
enum Phase {
    Joining {
        may_ask_at: Instant,
    },
    /// Waits for the controller or for recovery.
    Waiting,
    Serving {
        may_ask_at: Instant,
    },
    Stopping {
        deadline: Instant,
        is_announced: bool,
    },
    Stopped,
}

impl Member {
    /// Before this start the node left a group for a rebuilt one, and it has not been active since.
    /// `image` is the last that it had in that group.
    pub fn handle_void_image(&mut self, image: Arc<Image>) {
        self.void_images.push(image);
    }

    /// The logs are recovered from the image in [`Event::Registered`].
    pub fn handle_recovered(
        &mut self,
        mut log_ends: Vec<(PartitionId, LeaderEpoch, Offset)>,
        mut damaged: Vec<PartitionId>,
        now: Instant,
    ) {
        assert!(
            self.lifecycle.incarnation > 0,
            "recovery follows registration"
        );
        if !self.config.may_have_lost_writes {
            log_ends.clear();
        }
        for void in std::mem::take(&mut self.void_images) {
            damaged.extend(forfeited(&void, &self.image(), self.node()));
        }
        let change = Change::ActivateNode {
            node: self.node(),
            incarnation: self.lifecycle.incarnation,
            log_ends,
            damaged,
        };
        self.handle(now, |member| {
            member.ask(Step::Activate, change);
            Ok(())
        });
    }

    /// The node is about to stop. [`Event::HandedOver`] follows, in a bounded time.
    pub fn handle_stop(&mut self, now: Instant) {
        if self.has_ended {
            return self.emit(Event::HandedOver);
        }
        self.handle(now, |member| {
            let (node, incarnation) = (member.node(), member.lifecycle.incarnation);
            match member.lifecycle.phase {
                Phase::Stopping { .. } | Phase::Stopped => {}
                _ if incarnation == 0 || member.is_alone() => member.finish_stop(),
                _ => {
                    member.ask(Step::Stop, Change::StopNode { node, incarnation });
                    member.lifecycle.phase = Phase::Stopping {
                        deadline: now + HAND_OVER_TIME,
                        is_announced: false,
                    };
                    // First, so that no partition is paused while the controller moves.
                    member.abdicate(now);
                }
            }
            Ok(())
        });
    }

    pub(super) fn handle_dismissal(&mut self, dismissal: Dismissal) -> Result<(), MemberError> {
        match dismissal {
            Dismissal::Removed if self.lifecycle.has_been_active => {
                self.has_ended = true;
                self.emit(Event::Removed);
                if matches!(self.lifecycle.phase, Phase::Stopping { .. }) {
                    self.finish_stop();
                }
                Ok(())
            }
            _ => Err(MemberError::Dismissed(self.node(), dismissal)),
        }
    }

    fn ask(&mut self, step: Step, change: Change) {
        self.asking.add(Origin::Lifecycle(step), change.into());
    }

    pub(super) fn advance_lifecycle(&mut self, now: Instant) -> Result<(), MemberError> {
        let Some(group) = &self.group else {
            return Ok(());
        };
        let (node, incarnation) = (self.node(), self.lifecycle.incarnation);
        // A voter goes on voting until it is dismissed.
        if group.image().was_removed(node, self.config.directory_id) {
            return match self.lifecycle.phase {
                Phase::Joining { .. } if !group.is_voter(self.raft_id) => {
                    Err(MemberError::Dismissed(node, Dismissal::Removed))
                }
                Phase::Stopping { .. } => {
                    self.finish_stop();
                    Ok(())
                }
                _ => Ok(()),
            };
        }
        let known = group.image().node(node);
        if incarnation > 0 && known.is_some_and(|known| known.incarnation != incarnation) {
            return Err(MemberError::Displaced(node));
        }
        let is_fenced = known.is_some_and(|known| known.status == NodeStatus::Fenced);
        match self.lifecycle.phase {
            Phase::Joining { may_ask_at } => {
                let has_peer_port = self.config.registration.peer_address.is_some();
                if group.is_applied() && !has_peer_port && !self.contacts().is_empty() {
                    return Err(MemberError::WasInCluster(self.others()));
                }
                let is_current = group.leader().is_some() && group.applied_term() == group.term();
                if is_current && self.is_seated(group) && now >= may_ask_at {
                    self.register();
                }
            }
            Phase::Serving { may_ask_at } if is_fenced && now >= may_ask_at => {
                let change = Change::ActivateNode {
                    node,
                    incarnation,
                    log_ends: Vec::new(),
                    damaged: Vec::new(),
                };
                self.ask(Step::Reactivate, change);
                self.lifecycle.phase = Phase::Waiting;
            }
            Phase::Stopping {
                deadline,
                is_announced,
            } => {
                let is_relieved = is_announced && !group.image().awaits_hand_over(node);
                let is_done = is_relieved && !self.abdicate(now);
                if is_done || now >= deadline || !self.has_quorum_in_touch(now) {
                    self.finish_stop();
                }
            }
            Phase::Waiting | Phase::Serving { .. } | Phase::Stopped => {}
        }
        Ok(())
    }

    /// Whether it is its node's only member. One that has replaced a voter waits to vote too, so
    /// that a node which serves again has made up for its loss.
    pub(super) fn is_seated(&self, group: &Group) -> bool {
        let (id, image) = (self.raft_id, group.image());
        let is_awaited = group.voters().len().is_multiple_of(2)
            && image.duty(self.node()) != Duty::Leaving
            && (image.node(self.node())).is_some_and(|it| it.status == NodeStatus::Fenced);
        group.rivals_of(id).next().is_none()
            && (group.is_voter(id) || (group.is_member(id) && !is_awaited))
    }

    fn register(&mut self) {
        let change = Change::RegisterNode {
            registration: self.config.registration.clone(),
            directory_id: self.config.directory_id,
            cluster_id: self.config.cluster_id.clone(),
            start_id: self.start_id,
            may_have_lost_writes: self.config.may_have_lost_writes,
            cluster_versions: CLUSTER_VERSIONS,
        };
        self.ask(Step::Register, change);
        self.lifecycle.phase = Phase::Waiting;
    }

    fn has_quorum_in_touch(&self, now: Instant) -> bool {
        let voters = self.group.as_ref().map_or(&[][..], Group::voters);
        let is_in_touch =
            |&&id: &&u64| id == self.raft_id || self.sessions.is_in_touch(node_of(id), now);
        2 * voters.iter().filter(is_in_touch).count() > voters.len()
    }

    fn finish_stop(&mut self) {
        self.lifecycle.phase = Phase::Stopped;
        self.emit(Event::HandedOver);
    }

    pub(super) fn conclude_step(
        &mut self,
        step: Step,
        mut verdicts: Vec<Verdict>,
        now: Instant,
    ) -> Result<(), MemberError> {
        let verdict = verdicts.pop().unwrap_or(Ok(Outcome::Done));
        let may_ask_at = match verdict {
            Ok(_) => now,
            Err(_) => now + RETRY_AFTER_REFUSAL,
        };
        let is_removed = (self.image()).was_removed(self.node(), self.config.directory_id);
        match (step, verdict) {
            // A leaving node can be removed at any time. It stops once its vote is not needed.
            (Step::Register | Step::Activate, _) if is_removed => {
                if matches!(self.lifecycle.phase, Phase::Waiting) {
                    self.lifecycle.phase = Phase::Joining { may_ask_at };
                }
            }
            // This node's old self has yet to miss its session.
            (Step::Register, Err(refusal))
                if refusal.reason == Reason::NodeIdTaken && !self.is_alone() =>
            {
                self.lifecycle.phase = Phase::Joining { may_ask_at };
            }
            (Step::Register | Step::Activate, Err(refusal)) => return Err(refusal.into()),
            (Step::Register, Ok(_)) => {
                let image = self.image();
                let removed = MemberError::Dismissed(self.node(), Dismissal::Removed);
                let known = image.node(self.node()).ok_or(removed)?;
                let incarnation = known.incarnation;
                self.lifecycle.incarnation = incarnation;
                self.emit(Event::Registered { incarnation, image });
                self.review_contacts(now);
                // The controller activates only an incarnation that it has heard from.
                self.send_heartbeats(now);
                return Ok(());
            }
            (Step::Activate, Ok(_)) => {
                self.lifecycle.has_been_active = true;
                self.emit(Event::Activated);
            }
            (Step::Reactivate | Step::Stop, _) => {}
        }
        match &mut self.lifecycle.phase {
            Phase::Waiting => self.lifecycle.phase = Phase::Serving { may_ask_at },
            Phase::Stopping { is_announced, .. } if step == Step::Stop => *is_announced = true,
            _ => {}
        }
        Ok(())
    }
}

/// The replicas that `image` has on `node`, and that by `void` it has dropped or only partly holds.
/// It must not lead with those.
fn forfeited(void: &Image, image: &Image, node: NodeId) -> Vec<PartitionId> {
    let is_held = |it: &PartitionState| it.replica_on(node).is_some();
    let is_whole = |it: &PartitionState| is_held(it) && !it.incomplete.contains(&node);
    let partitions = image.topics().flat_map(|topic| topic.numbered());
    let held = partitions.filter(|it| is_held(it.1)).map(|it| it.0);
    held.filter(|&id| !void.partition(id).is_some_and(is_whole))
        .collect()
}
