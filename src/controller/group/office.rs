//! What the leader does with requests.
//!
//! It decides against all that it has proposed, so requests need not wait for each other. A
//! verdict is held back until all that it rests on is applied.

use std::collections::VecDeque;

use rkyv::{Archive, Deserialize, Serialize};

use super::stored::{Payload, Receipt};
use super::{Group, GroupEvent};
use crate::controller::{Reason, Request, Verdict, decide};
use crate::metadata::{Image, Record};
use crate::protocol::NodeId;
use crate::storage::archive;

/// Names one request for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Asker {
    pub node: NodeId,
    pub start_id: u64,
    pub sequence: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Answer {
    /// The verdicts hold in every image from this version on.
    pub index: u64,
    pub verdicts: Vec<Verdict>,
}

pub struct Office {
    term: u64,
    /// The image once everything proposed is applied.
    proposed: Image,
    /// In log order.
    held: VecDeque<(Asker, Answer)>,
}

impl Group {
    /// The image that a request would be judged against, if this member decides requests now.
    pub fn proposed(&self) -> Option<&Image> {
        let office = self.office.as_ref().filter(|_| !self.is_transferring())?;
        Some(&office.proposed)
    }

    /// Decides `request`, which is refused if its records take more than `room_bytes`. The asker
    /// gets [`GroupEvent::Decided`], unless this member loses its office first.
    ///
    /// # Panics
    /// If there is no [`proposed`](Self::proposed) image.
    pub fn handle_request(&mut self, asker: Option<Asker>, request: &Request, room_bytes: u64) {
        let mut office = self.office.take().expect("only a leader decides");
        let decision = decide(&office.proposed, request, &mut self.random);
        let mut verdicts = decision.verdicts;
        if !decision.records.is_empty() {
            let payload = self.payload(decision.records, asker, &verdicts);
            if payload.len() as u64 > room_bytes {
                let message = "the controller's disk is full; free some space or delete a topic";
                verdicts.fill(Err(Reason::DiskFull.because(message)));
            } else {
                let proposed = self.node.propose(Vec::new(), payload);
                proposed.expect("a leader that is not leaving takes every proposal");
                office.proposed = decision.image;
            }
        }
        let index = self.node.raft.raft_log.last_index();
        let answer = Answer { index, verdicts };
        office.held.extend(asker.map(|asker| (asker, answer)));
        self.office = Some(office);
        self.release_verdicts();
    }

    fn payload(&self, records: Vec<Record>, asker: Option<Asker>, verdicts: &[Verdict]) -> Vec<u8> {
        // A lone member never loses its office, so its answers always arrive.
        let payload = match asker.filter(|_| self.members().count() > 1) {
            Some(asker) => {
                let receipt = Receipt {
                    start_id: asker.start_id,
                    sequence: asker.sequence,
                    verdicts: archive::encode(&verdicts.to_vec()),
                };
                Payload::WithReceiptV1((records, receipt))
            }
            None => Payload::V1(records),
        };
        archive::encode(&payload)
    }

    pub(super) fn take_office_if_due(&mut self) {
        if self.office.is_none() && self.is_leader() && self.applied_term == self.term() {
            self.office = Some(Office {
                term: self.term(),
                proposed: Image::clone(&self.applied),
                held: VecDeque::new(),
            });
        }
    }

    pub(super) fn release_verdicts(&mut self) {
        let Some(office) = &mut self.office else {
            return;
        };
        let applied = self.applied.version();
        while let Some((asker, answer)) = office.held.pop_front_if(|it| it.1.index <= applied) {
            self.events.push_back(GroupEvent::Decided(asker, answer));
        }
        if applied == self.node.raft.raft_log.last_index() {
            // Equal already, but this way the two share their memory.
            office.proposed = Image::clone(&self.applied);
        }
    }

    /// Askers learn from the next leader's log what became of their requests.
    pub(super) fn leave_lost_office(&mut self) {
        let (is_leader, term) = (self.is_leader(), self.term());
        self.office.take_if(|it| !is_leader || it.term != term);
    }
}
