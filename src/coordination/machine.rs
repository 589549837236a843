//! What a coordinator must offer to be run by a shard, or by the simulator.

use std::sync::Arc;
use std::time::Instant;

use super::{Action, Now};
use crate::metadata::{BrokerSettings, Image, InternalTopicSettings};
use crate::protocol::{Batch, LeaderEpoch};

pub trait Machine: Sized {
    /// Stands for whoever waits for a reply.
    type Ticket;
    type Request;
    type Response;
    type Errand;

    const TOPIC: &str;

    fn topic_settings(settings: &BrokerSettings) -> InternalTopicSettings;

    /// `epoch` is that in which the host leads the partition.
    fn new(settings: &BrokerSettings, epoch: LeaderEpoch, seed: u64) -> Self;

    /// Takes in the log's next batch. An error says what in it cannot be understood.
    fn replay(&mut self, batch: &Batch) -> Result<(), String>;

    /// The whole log has been replayed.
    fn activate(&mut self, image: Arc<Image>, now: Now);

    fn handle_image(&mut self, image: Arc<Image>, settings: &BrokerSettings, now: Now);

    /// Whether a request is of use only if its write is committed soon. While the log takes no
    /// writes such a request is refused, and the others are served.
    fn needs_log(request: &Self::Request) -> bool;

    fn handle_request(&mut self, request: Self::Request, ticket: Self::Ticket, now: Now);

    /// Each errand comes back once, cut down to what is left of it.
    fn handle_errand(&mut self, rest: Self::Errand, now: Now);

    fn handle_timeout(&mut self, now: Now);

    fn poll_timeout(&self) -> Option<Instant>;

    fn poll_action(&mut self) -> Option<Action<Self::Ticket, Self::Response, Self::Errand>>;

    /// An estimate.
    fn memory_bytes(&self) -> usize;

    /// While memory is short it refuses what would make it grow.
    fn set_crowded(&mut self, is_crowded: bool);
}
