//! A coordinator that has replayed its log, with the writes and replies that it has pending.

use std::sync::Arc;

use super::outbox::Outbox;
use super::{Action, Machine, Now};
use crate::metadata::{BrokerSettings, Image};
use crate::protocol::Batch;

pub struct Active<M: Machine> {
    machine: M,
    outbox: Outbox<Release<M>>,
}

/// What may leave the coordinator, now that the writes before it are committed.
pub enum Release<M: Machine> {
    Reply(M::Ticket, M::Response),
    Errand(M::Errand),
}

impl<M: Machine> Active<M> {
    pub fn new(machine: M, image: Arc<Image>, settings: &BrokerSettings, now: Now) -> Self {
        let outbox = Outbox::default();
        let mut active = Self { machine, outbox };
        active.tell(now, |machine| {
            machine.activate(image.clone(), now);
            // They may have changed during the replay.
            machine.handle_image(image, settings, now);
        });
        active
    }

    pub fn machine(&self) -> &M {
        &self.machine
    }

    pub fn tell(&mut self, now: Now, event: impl FnOnce(&mut M)) {
        event(&mut self.machine);
        while let Some(action) = self.machine.poll_action() {
            match action {
                Action::Write(entries) => self.outbox.write(&entries, now.unix_ms),
                Action::Reply(ticket, response) => {
                    self.outbox.hold(Release::Reply(ticket, response))
                }
                Action::Append(batch) => self.outbox.append(batch),
                Action::Errand(errand) => self.outbox.hold(Release::Errand(errand)),
            }
        }
    }

    /// Whether so much waits for the log that new requests should be refused.
    pub fn is_full(&self) -> bool {
        self.outbox.is_full()
    }

    /// The batches to append, unless there are none or the last ones are not committed yet.
    pub fn poll_round(&mut self) -> Option<Vec<Batch>> {
        self.outbox.poll_round()
    }

    pub fn handle_committed(&mut self) {
        self.outbox.handle_committed();
    }

    /// Drops the held replies that nobody waits for any more.
    pub fn forget_abandoned(&mut self, is_abandoned: impl Fn(&M::Ticket) -> bool) {
        self.outbox
            .retain(|held| !matches!(held, Release::Reply(ticket, _) if is_abandoned(ticket)));
    }

    pub fn poll_release(&mut self) -> Option<Release<M>> {
        self.outbox.poll_released()
    }
}
