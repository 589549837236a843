//! Lets a shard or the simulator run the coordinator.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use super::{Caller, Coordinator, Request, Response};
use crate::coordination::{Action, Machine, Now};
use crate::metadata::{BrokerSettings, Image, InternalTopicSettings};
use crate::protocol::{Batch, LeaderEpoch};

impl<T> Machine for Coordinator<T> {
    type Ticket = T;
    type Request = (Request, Caller);
    type Response = Response;
    type Errand = Infallible;

    const TOPIC: &str = crate::metadata::OFFSETS_TOPIC;

    fn topic_settings(settings: &BrokerSettings) -> InternalTopicSettings {
        settings.offsets_topic
    }

    fn new(settings: &BrokerSettings, _: LeaderEpoch, seed: u64) -> Self {
        Self::new(settings.groups, seed)
    }

    fn replay(&mut self, batch: &Batch) -> Result<(), String> {
        self.replay_batch(batch)
    }

    fn activate(&mut self, image: Arc<Image>, now: Now) {
        self.activate(image, now);
    }

    fn handle_image(&mut self, image: Arc<Image>, settings: &BrokerSettings, now: Now) {
        self.handle_image(image, settings.groups, now);
    }

    fn needs_log((request, _): &Self::Request) -> bool {
        matches!(
            request,
            Request::Commit(_)
                | Request::TxnCommit(..)
                | Request::Mark(_)
                | Request::DeleteOffsets(_)
                | Request::Delete(_)
        )
    }

    fn handle_request(&mut self, (request, caller): Self::Request, ticket: T, now: Now) {
        self.handle_request(request, &caller, ticket, now);
    }

    fn handle_errand(&mut self, rest: Infallible, _: Now) {
        match rest {}
    }

    fn handle_timeout(&mut self, now: Now) {
        self.handle_timeout(now);
    }

    fn poll_timeout(&self) -> Option<Instant> {
        self.poll_timeout()
    }

    fn poll_action(&mut self) -> Option<Action<T, Response>> {
        self.poll_action()
    }

    fn memory_bytes(&self) -> usize {
        self.memory_bytes()
    }

    fn set_crowded(&mut self, is_crowded: bool) {
        self.set_crowded(is_crowded);
    }
}
