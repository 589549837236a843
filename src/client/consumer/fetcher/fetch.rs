//! Sending a Fetch request and taking in its reply.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures_util::FutureExt;

use super::{Event, Fetcher, News, RequestId, Token};
use crate::client::cluster::Leader;
use crate::client::connection::Allowance;
use crate::client::limits::wire_millis;
use crate::client::{Error, Result};
use crate::protocol::messages::fetch::{FetchPartition, FetchRequest, FetchResponse, FetchTopic};
use crate::protocol::{NodeId, Str, TopicId};

/// The first version that names topics by id alone.
const BY_TOPIC_ID: i16 = 13;
/// The longest poll while another of the broker's partitions is about to join.
const SHORT_WAIT: Duration = Duration::from_millis(50);
/// About what a partition takes in a reply besides its records, and in a message to the caller.
const PARTITION_OVERHEAD_BYTES: usize = 64;

impl Fetcher {
    pub(super) fn fetch(
        &mut self,
        node: NodeId,
        mut tokens: Vec<Token>,
        more_to_come: bool,
        now: Instant,
    ) {
        tokens.sort_by_cached_key(|token| self.partitions[token].served_by);
        let request = self.begin_request(&tokens);
        let settings = &self.settings;
        let wait = if more_to_come {
            settings.max_wait.min(SHORT_WAIT)
        } else {
            settings.max_wait
        };
        let fetch = FetchRequest {
            max_wait_ms: wire_millis(wait),
            min_bytes: settings.min_bytes as i32,
            max_bytes: settings.fetch_bytes as i32,
            topics: self.fetch_topics(&tokens),
            ..Default::default()
        };
        let bytes = settings.fetch_bytes + tokens.len() * PARTITION_OVERHEAD_BYTES;
        let broker = self.brokers.entry(node).or_default();
        broker.fetching_since = Some(now);
        let connection = broker.link.connection();
        let mut by_topic_id = false;
        let reply = match connection.version::<FetchRequest>() {
            Err(error) => std::future::ready(Err(error)).boxed(),
            Ok(newest) => {
                let lacks_ids = fetch
                    .topics
                    .iter()
                    .any(|topic| topic.topic_id == TopicId::NONE);
                let version = if lacks_ids {
                    newest.min(BY_TOPIC_ID - 1)
                } else {
                    newest
                };
                by_topic_id = version >= BY_TOPIC_ID;
                let reply = connection.send(version, &fetch, Allowance { wait, bytes });
                reply.map(|reply| Ok(reply?.0)).boxed()
            }
        };
        let event = move |reply| Event::Fetched {
            node,
            request,
            by_topic_id,
            tokens,
            reply,
        };
        self.events.push(reply.map(event).boxed());
    }

    /// Keeps the order of `tokens`, for which a topic may have to appear more than once.
    fn fetch_topics(&self, tokens: &[Token]) -> Vec<FetchTopic> {
        let mut topics: Vec<FetchTopic> = Vec::new();
        for partition in tokens.iter().map(|token| &self.partitions[token]) {
            if topics
                .last()
                .is_none_or(|last| *last.topic != *partition.topic)
            {
                topics.push(FetchTopic {
                    topic: Str::copy_from(&partition.topic),
                    topic_id: partition.cursor.topic_id,
                    partitions: Vec::new(),
                });
            }
            let topic = topics.last_mut().expect("one was just pushed");
            topic.partitions.push(FetchPartition {
                partition: partition.index,
                current_leader_epoch: partition.cursor.leader.epoch,
                fetch_offset: partition.cursor.offset,
                partition_max_bytes: self.settings.partition_fetch_bytes as i32,
                ..Default::default()
            });
        }
        topics
    }

    pub(super) fn handle_fetched(
        &mut self,
        request: RequestId,
        by_topic_id: bool,
        tokens: &[Token],
        reply: Result<FetchResponse>,
        now: Instant,
    ) {
        let reply =
            reply.and_then(|response| Error::check(response.error_code, None).map(|()| response));
        let topics = reply.iter().flat_map(|response| &response.responses);
        let answers: HashMap<_, _> = topics
            .flat_map(|topic| {
                let answers = topic.partitions.iter();
                answers.map(|answer| {
                    (
                        (&*topic.topic, topic.topic_id, answer.partition_index),
                        answer,
                    )
                })
            })
            .collect();
        let mut hints = Vec::new();
        let mut fetched = Vec::new();
        for token in tokens {
            let Some(partition) = self.partitions.get_mut(token) else {
                continue;
            };
            if !partition.leave(request) {
                continue;
            }
            let key = if by_topic_id {
                ("", partition.cursor.topic_id, partition.index)
            } else {
                (&*partition.topic, TopicId::NONE, partition.index)
            };
            let error = match (&reply, answers.get(&key).copied()) {
                (Err(error), _) => error.clone(),
                // A broker may leave out a partition that has nothing new.
                (Ok(_), None) => continue,
                (Ok(_), Some(answer)) if answer.error_code.is_error() => {
                    let hint = Leader::new(
                        answer.current_leader.leader_id,
                        answer.current_leader.leader_epoch,
                    );
                    hints.push((partition.topic.clone(), partition.index, hint));
                    Error::from_code(answer.error_code, None)
                }
                (Ok(_), Some(answer)) => {
                    let mut batches = answer.records.clone().into_bytes();
                    batches.truncate(partition.cursor.handle_batches(&batches));
                    if !batches.is_empty() {
                        partition.served_by = request;
                    }
                    if !batches.is_empty() || partition.high_watermark != answer.high_watermark {
                        partition.high_watermark = answer.high_watermark;
                        fetched.push((*token, batches, answer.high_watermark));
                    }
                    continue;
                }
            };
            self.refresher.want();
            let notice = partition.cursor.handle_error(error, now);
            partition.tell(*token, notice, &self.news);
        }
        // Any slice keeps the whole reply alive, so between them they pay for all of it.
        let overhead = (tokens.len() * PARTITION_OVERHEAD_BYTES).div_ceil(fetched.len().max(1));
        for (token, batches, high_watermark) in fetched {
            let charge = self.prefetch.charge(batches.len() + overhead);
            let _ = self.news.send((
                token,
                News::Fetched {
                    batches,
                    high_watermark,
                    charge,
                },
            ));
        }
        if let (Ok(response), false) = (&reply, hints.is_empty()) {
            let hints = hints
                .iter()
                .map(|(topic, index, leader)| (&**topic, *index, *leader));
            let endpoints = response.node_endpoints.iter();
            let endpoints = endpoints.map(|node| (node.node_id, &*node.host, node.port));
            self.cluster
                .learn(|view| view.learn_hints(hints, endpoints));
        }
    }
}
