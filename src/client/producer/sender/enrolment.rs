//! Getting the producer id that makes writes idempotent.

use std::time::Instant;

use super::{Event, Sender};
use crate::client::backoff::Backoff;
use crate::client::producer::queue::Identity;
use crate::client::{Error, Result};
use crate::protocol::messages::init_producer_id::InitProducerIdRequest;

#[derive(Default)]
pub struct Enrolment {
    pub identity: Option<Identity>,
    asking: bool,
    last_error: Option<Error>,
    backoff: Backoff,
}

impl Enrolment {
    /// Why batches that need an id have none yet.
    pub fn obstacle(&self) -> Option<Error> {
        let silence = || Error::timed_out("no broker gave a producer id", None);
        self.asking
            .then(|| self.last_error.clone().unwrap_or_else(silence))
    }
}

impl Sender {
    pub(super) fn ask_for_identity(&mut self) {
        let enrolment = &mut self.enrolment;
        if std::mem::replace(&mut enrolment.asking, true) {
            return;
        }
        let pause = enrolment
            .last_error
            .is_some()
            .then(|| enrolment.backoff.next_with_jitter());
        let cluster = self.shared.cluster.clone();
        let asking = async move {
            if let Some(pause) = pause {
                tokio::time::sleep(pause).await;
            }
            let request = InitProducerIdRequest {
                transactional_id: None,
                transaction_timeout_ms: i32::MAX,
                ..Default::default()
            };
            let response = cluster.ask_any(&request).await?;
            Error::check(response.error_code, None)?;
            Ok(Identity {
                id: response.producer_id,
                epoch: response.producer_epoch,
            })
        };
        self.events
            .push(Box::pin(async { Event::Identified(asking.await) }));
    }

    /// After a failure that may pass, a partition that still has batches asks again.
    pub(super) fn handle_identity(&mut self, outcome: Result<Identity>, now: Instant) {
        self.enrolment.asking = false;
        self.enrolment.last_error = outcome.as_ref().err().cloned();
        self.enrolment.identity = outcome.as_ref().ok().copied().or(self.enrolment.identity);
        let refusal = outcome.err().filter(|error| !error.is_retriable());
        for slot in 0..self.lanes.len() {
            if let Some(error) = &refusal
                && !self.lanes[slot].queue.adopt(self.enrolment.identity)
            {
                self.give_up(slot, None, |_| error.clone());
            }
            self.schedule(slot, now);
        }
    }
}
