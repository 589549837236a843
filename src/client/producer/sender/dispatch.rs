//! Sending Produce requests and taking in their replies.

use std::time::Instant;

use bytes::Bytes;
use futures_util::FutureExt;

use super::{Event, Sealed, Sender};
use crate::client::cluster::Leader;
use crate::client::connection::Allowance;
use crate::client::limits::wire_millis;
use crate::client::producer::accumulator::Slot;
use crate::client::producer::delivery::Receipt;
use crate::client::producer::queue::Channel;
use crate::client::producer::request::{Answers, BY_TOPIC_ID, Passenger, topic_data};
use crate::client::producer::{Acks, Compression};
use crate::client::{Result, lock};
use crate::protocol::messages::produce::{ProduceRequest, ProduceResponse};
use crate::protocol::{NodeId, TopicId};

/// About a millisecond of the fast codecs. Replies wait while the task compresses.
const COMPRESSED_AT_ONCE_BYTES: usize = 1 << 20;
/// Keeps a request's own fields within the room that `max_request_bytes` leaves them.
const MAX_BATCHES_PER_REQUEST: usize = 2048;

impl Sender {
    /// Sends one request to each broker that has work and can take it. True if any was sent.
    pub(super) fn dispatch(&mut self, now: Instant) -> bool {
        let mut ready = Vec::new();
        for (&node, broker) in &mut self.brokers {
            if broker.line.is_empty() {
                continue;
            }
            if let Some(dial) = broker.link.dial(&self.shared.cluster, node, now) {
                // Hanging up is the only way to refuse a batch that asks for no acknowledgement.
                if broker.link.serial() > 0 {
                    self.refresher.want();
                }
                self.events.push(
                    dial.map(move |outcome| Event::Dialled(node, outcome))
                        .boxed(),
                );
            }
            if broker.link.is_ready(now) && broker.in_flight < self.shared.settings.max_in_flight {
                let serial = broker.link.serial();
                ready.push(Channel { node, serial });
            }
        }
        let mut sent = false;
        for channel in ready {
            let batches = self.board(channel, now);
            if !batches.is_empty() {
                self.send(channel.node, batches, now);
                sent = true;
            }
        }
        sent
    }

    /// Takes a batch from each partition in the broker's line, until the request is full.
    fn board(&mut self, channel: Channel, now: Instant) -> Vec<(Passenger, Bytes)> {
        let settings = &self.shared.settings;
        let mut room = match settings.compression {
            Compression::None => settings.max_request_bytes,
            _ => settings.max_request_bytes.min(COMPRESSED_AT_ONCE_BYTES),
        };
        let node = channel.node;
        let mut line = std::mem::take(&mut self.brokers.entry(node).or_default().line);
        let mut batches = Vec::with_capacity(line.len().min(MAX_BATCHES_PER_REQUEST));
        while let Some(&slot) = line.front() {
            // The partition may have moved, failed or expired while it stood in line.
            if self.lanes[slot].in_line_at == Some(node) {
                if let Some((_, size)) = self.readiness(slot, now).filter(|ready| ready.0 == node) {
                    if !batches.is_empty()
                        && (size > room || batches.len() == MAX_BATCHES_PER_REQUEST)
                    {
                        break;
                    }
                    let (batch, size) = self.take_batch(slot, channel);
                    room = room.saturating_sub(size);
                    batches.push(batch);
                }
                self.lanes[slot].in_line_at = None;
            }
            line.pop_front();
        }
        self.brokers.entry(node).or_default().line = line;
        for (passenger, _) in &batches {
            self.schedule(passenger.slot, now);
        }
        batches
    }

    /// Also returns the batch's size before compression.
    fn take_batch(&mut self, slot: Slot, channel: Channel) -> ((Passenger, Bytes), usize) {
        let (lane, settings) = (&mut self.lanes[slot], &self.shared.settings);
        if lane.queue.held().is_none() {
            let open = lock(&self.shared.state).accumulator.take(slot);
            let open = open.expect("only the sender takes batches");
            let (count, opened_at) = (open.ledger.record_count, open.ledger.opened_at);
            let sealed = Sealed {
                batch: open
                    .builder
                    .finish_outgoing(settings.compression.on_the_wire()),
                ledger: open.ledger,
            };
            lane.queue
                .push(sealed, count as i32, opened_at + settings.delivery_timeout);
        }
        let (ticket, sealed, stamp) = lane.queue.send(channel).expect("a batch is waiting");
        if self.coordinators.is_some() {
            sealed.batch.set_transactional();
        }
        if let Some(stamp) = stamp {
            (sealed.batch).set_producer(stamp.identity.id, stamp.identity.epoch, stamp.sequence);
        }
        let passenger = Passenger {
            slot,
            ticket,
            topic: lane.topic.clone(),
            topic_id: lane.topic_id,
            partition: lane.partition,
        };
        (
            (passenger, sealed.batch.seal()),
            sealed.ledger.charged_bytes,
        )
    }

    fn send(&mut self, node: NodeId, batches: Vec<(Passenger, Bytes)>, now: Instant) {
        let (topic_data, passengers) = topic_data(batches);
        let acks = self.shared.settings.acks;
        let request = ProduceRequest {
            transactional_id: self.coordinators.as_ref().map(|it| it.id().clone()),
            acks: acks.on_the_wire(),
            timeout_ms: wire_millis(self.shared.cluster.settings.request_timeout),
            topic_data,
        };
        let broker = self.brokers.entry(node).or_default();
        broker.in_flight += 1;
        broker.silent_since.get_or_insert(now);
        let connection = broker.link.connection();
        let mut version = 0;
        let reply = match connection.version::<ProduceRequest>() {
            Err(error) => std::future::ready(Err(error)).boxed(),
            Ok(newest) => {
                let allowed = self.coordinators.as_ref().map(|it| it.newest_produce());
                let newest = allowed.map_or(newest, |allowed| allowed.min(newest));
                let lacks_ids = request
                    .topic_data
                    .iter()
                    .any(|topic| topic.topic_id == TopicId::NONE);
                version = if lacks_ids {
                    newest.min(BY_TOPIC_ID - 1)
                } else {
                    newest
                };
                if acks == Acks::None {
                    let written = connection.send_unanswered(version, &request);
                    written.map(|written| Ok((None, written?))).boxed()
                } else {
                    let reply = connection.send(version, &request, Allowance::default());
                    reply
                        .map(|reply| reply.map(|(response, at)| (Some(response), at)))
                        .boxed()
                }
            }
        };
        let event = move |reply| Event::Answered {
            node,
            version,
            passengers,
            reply,
        };
        self.events.push(reply.map(event).boxed());
    }

    pub(super) fn handle_reply(
        &mut self,
        node: NodeId,
        version: i16,
        passengers: Vec<Passenger>,
        reply: Result<(Option<ProduceResponse>, Instant)>,
        now: Instant,
    ) {
        let broker = self.brokers.entry(node).or_default();
        broker.in_flight -= 1;
        broker.silent_since = (broker.in_flight > 0).then_some(now);
        let response = reply
            .as_ref()
            .ok()
            .and_then(|(response, _)| response.as_ref());
        let answers = response.map(|response| Answers::new(response, version));
        let mut hints = Vec::new();
        for passenger in &passengers {
            let (fate, hint) = match (&reply, &answers) {
                (Err(error), _) => (Err(error.clone()), Leader::UNKNOWN),
                (Ok((_, at)), Some(answers)) => answers.get(passenger, *at),
                (Ok((_, at)), None) => (Ok(Receipt::unacknowledged(*at)), Leader::UNKNOWN),
            };
            if let Err(error) = &fate {
                let (topic, partition) = (&*passenger.topic, passenger.partition);
                tracing::debug!(topic, partition, %error, "a batch was not accepted");
                self.refresher.want();
                hints.push((topic, partition, hint));
            }
            self.lanes[passenger.slot]
                .queue
                .handle_reply(passenger.ticket, fate, now);
            self.report_outcomes(passenger.slot);
            self.schedule(passenger.slot, now);
        }
        if let Some(response) = response.filter(|_| !hints.is_empty()) {
            let endpoints = response.node_endpoints.iter();
            let endpoints = endpoints.map(|node| (node.node_id, &*node.host, node.port));
            self.shared
                .cluster
                .learn(|view| view.learn_hints(hints, endpoints));
        }
    }
}
