//! Takes this node's requests to the leader, and has each take effect at most once.
//!
//! A request is bound to one term, whose leader recognises repeats. Its entry carries a receipt
//! with the verdicts. So once this node has applied an entry of a later term and seen no receipt,
//! the request can never take effect, and is put to the new leader.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::lifecycle::Step;
use super::message::{Forward, Reply};
use super::{Event, Member, MemberError, Message, Ticket};
use crate::controller::group::{Answer, Receipt, node_of};
use crate::controller::{Reason, Refusal, Request, Verdict};
use crate::storage::archive;

pub const MAX_OPEN_REQUESTS: usize = 4096;
const REPEAT_AFTER: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Asking {
    open: BTreeMap<u64, Open>,
    last_sequence: u64,
}

#[derive(Clone, Copy)]
pub enum Origin {
    Caller {
        ticket: Ticket,
        deadline: Instant,
    },
    /// These are safe to repeat, and wait for as long as it takes.
    Lifecycle(Step),
}

struct Open {
    origin: Origin,
    request: Request,
    sent: Option<Sent>,
    answer: Option<Answer>,
}

struct Sent {
    term: u64,
    at: Instant,
    may_have_missed_receipt: bool,
}

impl Asking {
    pub fn is_full(&self) -> bool {
        self.open.len() >= MAX_OPEN_REQUESTS
    }

    pub fn add(&mut self, origin: Origin, request: Request) {
        self.last_sequence += 1;
        let open = Open {
            origin,
            request,
            sent: None,
            answer: None,
        };
        self.open.insert(self.last_sequence, open);
    }

    /// For a new group, in which nothing has been asked and the node starts again.
    pub fn start_over(&mut self) {
        self.open.retain(|_, open| {
            (open.sent, open.answer) = (None, None);
            matches!(open.origin, Origin::Caller { .. })
        });
    }

    pub fn record_skipped_entries(&mut self) {
        for sent in self.open.values_mut().filter_map(|open| open.sent.as_mut()) {
            sent.may_have_missed_receipt = true;
        }
    }
}

impl Open {
    fn refused(&self, refusal: Refusal) -> Option<Vec<Verdict>> {
        Some(vec![Err(refusal); self.request.changes.len()])
    }

    /// The verdicts, if the request is over. `applied` is the image's index and term.
    fn conclude(&mut self, applied: (u64, u64), now: Instant) -> Option<Vec<Verdict>> {
        if let Some(answer) = self.answer.take_if(|answer| answer.index <= applied.0) {
            return Some(answer.verdicts);
        }
        let is_void = |sent: &mut Sent| sent.term < applied.1 && self.answer.is_none();
        let void = self.sent.take_if(is_void);
        let Origin::Caller { deadline, .. } = self.origin else {
            return None;
        };
        let message = match (void, &self.sent) {
            (Some(sent), _) if sent.may_have_missed_receipt => {
                "the controller changed; the change may or may not have taken effect"
            }
            // Each request gets one attempt, however short its time.
            (_, Some(sent)) if now >= deadline && now > sent.at => {
                "the request timed out; the change may yet take effect"
            }
            _ => return None,
        };
        self.refused(Reason::Undecided.because(message))
    }
}

impl Member {
    pub(super) fn handle_reply(&mut self, reply: Reply) {
        if let Some(open) = self.asking.open.get_mut(&reply.sequence)
            && reply.start_id == self.start_id
        {
            open.answer.get_or_insert(reply.answer);
        }
    }

    pub(super) fn handle_receipt(&mut self, receipt: Receipt) {
        let Some(open) = self.asking.open.get_mut(&receipt.sequence) else {
            return;
        };
        if receipt.start_id == self.start_id {
            let verdicts = archive::decode(&receipt.verdicts).ok().or_else(|| {
                let message = "the change took effect, but its verdicts cannot be read";
                open.refused(Reason::Undecided.because(message))
            });
            open.answer = verdicts.map(|verdicts| Answer { index: 0, verdicts });
        }
    }

    /// Answers the requests that are over.
    pub(super) fn conclude_requests(&mut self, now: Instant) -> Result<(), MemberError> {
        let group = self.group.as_ref();
        let applied = group.map_or((0, 0), |it| (it.image().version(), it.applied_term()));
        let is_leaderless = self.controller().is_none();
        let mut concluded = Vec::new();
        self.asking.open.retain(|_, open| {
            let is_late = matches!(open.origin, Origin::Caller { deadline, .. } if now >= deadline);
            let verdicts = match open.conclude(applied, now) {
                None if is_late && is_leaderless && open.sent.is_none() => {
                    let message = "the cluster has no controller; most of its nodes must be up";
                    open.refused(Reason::NotLeader.because(message))
                }
                verdicts => verdicts,
            };
            let is_open = verdicts.is_none();
            concluded.extend(verdicts.map(|verdicts| (open.origin, verdicts)));
            is_open
        });
        for (origin, verdicts) in concluded {
            match origin {
                Origin::Caller { ticket, .. } => self.emit(Event::Answer(ticket, verdicts)),
                Origin::Lifecycle(step) => self.conclude_step(step, verdicts, now)?,
            }
        }
        Ok(())
    }

    /// Sends the requests that are new, void or long unanswered.
    pub(super) fn forward_requests(&mut self, now: Instant) {
        let Some(group) = &self.group else { return };
        let (Some(leader), Some(&first_open)) = (group.leader(), self.asking.open.keys().next())
        else {
            return;
        };
        let (term, leader) = (group.term(), node_of(leader));
        let known = group.image().node(self.node());
        let incarnation = known.map_or(0, |node| node.incarnation);
        let mut forwards = Vec::new();
        for (&sequence, open) in &mut self.asking.open {
            match &mut open.sent {
                None => {
                    open.sent = Some(Sent {
                        term,
                        at: now,
                        may_have_missed_receipt: false,
                    })
                }
                Some(sent) if sent.term == term && now - sent.at >= REPEAT_AFTER => sent.at = now,
                Some(_) => continue,
            }
            forwards.push(Forward {
                term,
                start_id: self.start_id,
                incarnation,
                sequence,
                first_open,
                request: open.request.clone(),
            });
        }
        for forward in forwards {
            match leader == self.node() {
                true => self.handle_forward(leader, forward),
                false => self.send(leader, Message::Forward((self.group_id, forward))),
            }
        }
    }
}
