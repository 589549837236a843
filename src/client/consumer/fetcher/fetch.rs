//! Sending a Fetch request and taking in its reply.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::FutureExt;

use super::{Event, Fetcher, News, Token};
use crate::client::cluster::Leader;
use crate::client::connection::Allowance;
use crate::client::consumer::aborted::Aborted;
use crate::client::consumer::cursor::Step;
use crate::client::limits::wire_millis;
use crate::client::{Error, Result};
use crate::protocol::NodeId;
use crate::protocol::messages::fetch::{
    FIRST_VERSION_WITH_IDS, FetchPartition, FetchRequest, FetchResponse,
};

/// The longest poll while another of the broker's partitions is about to join.
const SHORT_WAIT: Duration = Duration::from_millis(50);
/// About what a partition takes in a reply besides its records, and in a message to the caller.
const PARTITION_OVERHEAD_BYTES: usize = 64;

impl Fetcher {
    /// Makes the partition a part of every fetch from `node`, until it leaves.
    pub(super) fn join_session(&mut self, node: NodeId, token: Token) {
        let partition = self.partitions.get_mut(&token).expect("it was gathered");
        let wanted = FetchPartition {
            partition: partition.index,
            current_leader_epoch: partition.cursor.leader.epoch,
            fetch_offset: partition.cursor.offset,
            partition_max_bytes: self.settings.partition_fetch_bytes as i32,
            ..Default::default()
        };
        let broker = self.brokers.entry(node).or_default();
        (broker.session).join(token, &partition.topic, partition.cursor.topic_id, wanted);
        broker.has_newcomer |= std::mem::take(&mut partition.newly_arrived);
        partition.fetched_from = Some(node);
        self.unsettled.remove(&token);
    }

    pub(super) fn leave_session(&mut self, token: Token) {
        let Some(partition) = self.partitions.get_mut(&token) else {
            return;
        };
        if let Some(node) = partition.fetched_from.take() {
            let broker = self.brokers.entry(node).or_default();
            broker.session.leave(partition.key());
        }
        self.unsettled.insert(token);
    }

    pub(super) fn fetch(&mut self, node: NodeId, more_to_come: bool, now: Instant) {
        let settings = &self.settings;
        let wait = if more_to_come {
            settings.max_wait.min(SHORT_WAIT)
        } else {
            settings.max_wait
        };
        let broker = self.brokers.entry(node).or_default();
        (broker.fetching_since, broker.has_newcomer) = (Some(now), false);
        let (session, connection) = (&mut broker.session, broker.link.connection());
        let version =
            connection
                .version::<FetchRequest>()
                .map(|newest| match session.has_topic_ids() {
                    true => newest,
                    false => newest.min(FIRST_VERSION_WITH_IDS - 1),
                });
        let by_id = matches!(version, Ok(FIRST_VERSION_WITH_IDS..));
        let request = FetchRequest {
            max_wait_ms: wire_millis(wait),
            min_bytes: settings.min_bytes as i32,
            max_bytes: settings.fetch_bytes as i32,
            isolation_level: settings.read_committed.into(),
            rack_id: self.nearby.rack(now),
            ..session.request(by_id)
        };
        let bytes = settings.fetch_bytes + session.len() * PARTITION_OVERHEAD_BYTES;
        let sent = version.map(|it| connection.send(it, &request, Allowance { wait, bytes }));
        let reply = async move { Ok(sent?.await?.0) };
        let event = reply.map(move |reply| Event::Fetched(node, reply));
        self.events.push(event.boxed());
    }

    pub(super) fn handle_fetched(
        &mut self,
        node: NodeId,
        reply: Result<FetchResponse>,
        now: Instant,
    ) {
        let broker = self.brokers.entry(node).or_default();
        broker.fetching_since = None;
        let session = &mut broker.session;
        if reply.as_ref().is_ok_and(|it| !session.handle_reply(it)) {
            return;
        }
        match reply.and_then(|it| Error::check(it.error_code, None).map(|()| it)) {
            Ok(response) => {
                self.check_headway(node, &response);
                self.take_answers(node, response, now);
            }
            Err(error) => {
                session.restart();
                for token in session.asked_for() {
                    self.fail(token, error.clone(), now);
                }
            }
        }
    }

    /// A partition that the reply leaves out has nothing new.
    fn take_answers(&mut self, node: NodeId, response: FetchResponse, now: Instant) {
        let (mut hints, mut fetched, mut answer_count) = (Vec::new(), Vec::new(), 0);
        for topic in response.responses {
            answer_count += topic.partitions.len();
            let addressees = self.brokers[&node].session.addressees(&topic);
            for (token, answer) in addressees.into_iter().zip(topic.partitions) {
                let Some(token) = token else { continue };
                let partition = self.partitions.get_mut(&token).expect("it is a member");
                if answer.error_code.is_error() {
                    let leader = &answer.current_leader;
                    let hint = Leader::new(leader.leader_id, leader.leader_epoch);
                    hints.push((partition.key(), hint));
                    self.fail(token, Error::from_code(answer.error_code, None), now);
                    continue;
                }
                let named = answer.preferred_read_replica;
                if named != NodeId::NONE && named != node {
                    self.redirect(token, named, now);
                    continue;
                }
                let mut batches = answer.records.into_bytes();
                batches.truncate(partition.cursor.handle_batches(&batches));
                if !batches.is_empty() {
                    let session = &mut self.brokers.entry(node).or_default().session;
                    session.advance(partition.key(), partition.cursor.offset);
                }
                let (end, aborted) = match self.settings.read_committed {
                    true => (answer.last_stable_offset, answer.aborted_transactions),
                    false => (answer.high_watermark, None),
                };
                if !batches.is_empty() || partition.high_watermark != end {
                    partition.high_watermark = end;
                    fetched.push((token, batches, end, aborted.unwrap_or_default()));
                }
                if partition.cursor.step != Step::Fetch {
                    self.leave_session(token);
                }
            }
        }
        // Any slice keeps the whole reply alive, so between them they pay for all of it.
        let overhead = (answer_count * PARTITION_OVERHEAD_BYTES).div_ceil(fetched.len().max(1));
        let is_shared = fetched.len() > 1;
        for (token, mut batches, high_watermark, aborted) in fetched {
            let partition = &self.partitions[&token];
            // A slow stream would otherwise keep the other partitions' records in memory.
            if is_shared && partition.own_prefetch.is_some() {
                batches = Bytes::copy_from_slice(&batches);
            }
            let prefetch = partition.own_prefetch.as_ref().unwrap_or(&self.prefetch);
            let charge = prefetch.charge(batches.len() + size_of_val(&aborted[..]) + overhead);
            let _ = partition.news.send((
                token,
                News::Fetched {
                    batches,
                    aborted: Aborted::new(aborted),
                    high_watermark,
                    charge,
                },
            ));
            if !partition.has_room() {
                self.leave_session(token);
            }
        }
        if !hints.is_empty() {
            let hints = hints
                .iter()
                .map(|((topic, index), leader)| (&**topic, *index, *leader));
            let endpoints = response.node_endpoints.iter();
            let endpoints = endpoints.map(|node| (node.node_id, &*node.host, node.port));
            self.cluster
                .learn(|view| view.learn_hints(hints, endpoints));
        }
    }

    pub(super) fn fail_session(&mut self, node: NodeId, error: &Error, now: Instant) {
        let members = self.partitions.iter();
        let members = members.filter(|(_, partition)| partition.fetched_from == Some(node));
        for token in members.map(|(token, _)| *token).collect::<Vec<_>>() {
            self.fail(token, error.clone(), now);
        }
    }

    fn fail(&mut self, token: Token, error: Error, now: Instant) {
        self.leave_session(token);
        self.refresher.want();
        let partition = self.partitions.get_mut(&token).expect("it was a member");
        let source = partition.cursor.source();
        let notice = partition.handle_error(error, self.cluster.settings.watcher, now);
        partition.newly_arrived |= partition.cursor.source() != source;
        partition.tell(token, notice);
    }
}
