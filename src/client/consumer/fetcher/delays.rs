//! Finding out why a broker's partitions get no records, for a client that someone watches.

use std::time::Instant;

use super::Fetcher;
use crate::client::Error;
use crate::client::delay::LONG_DELAY;
use crate::protocol::NodeId;
use crate::protocol::messages::fetch::FetchResponse;

impl Fetcher {
    pub(super) fn tell_of_delays(&mut self, now: Instant) {
        let watcher = self.cluster.settings.watcher;
        if watcher.0.is_none() {
            return;
        }
        for (&node, broker) in &mut self.brokers {
            if broker.session.is_empty() || !self.prefetch.has_room() {
                broker.delay.end();
            } else if let Some(until) = broker.link.throttled_until(now) {
                broker.delay.end();
                if until >= now + LONG_DELAY {
                    watcher.tell(|| Error::throttled(node));
                }
            } else {
                let late = broker.delay.long_at(now) + self.settings.max_wait;
                if now < late {
                    self.wake_at = self.wake_at.into_iter().chain([late]).min();
                } else {
                    let known = broker.link.last_error().or(broker.withheld.as_ref());
                    watcher.tell(|| known.cloned().unwrap_or_else(|| Error::silent(node)));
                }
            }
        }
    }

    /// A leader that awaits a repair answers as if there were nothing new, though its log goes on.
    pub(super) fn check_headway(&mut self, node: NodeId, response: &FetchResponse) {
        if self.cluster.settings.watcher.0.is_none() {
            return;
        }
        let mut answers = response.responses.iter().flat_map(|it| &it.partitions);
        let is_empty = answers.all(|answer| answer.records.size() == 0);
        let members = self.partitions.values();
        let behind = (members.filter(|it| it.fetched_from == Some(node)))
            .find(|it| is_empty && it.cursor.offset < it.high_watermark);
        let broker = self.brokers.entry(node).or_default();
        broker.withheld = behind.map(|it| {
            let offset = it.cursor.offset;
            let what = format!("broker {node} holds back offset {offset}, perhaps for a repair");
            Error::timed_out(what, None).in_partition(&it.topic, it.index)
        });
        if broker.withheld.is_none() {
            broker.delay.end();
        }
    }
}
