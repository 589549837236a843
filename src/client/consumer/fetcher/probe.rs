//! The questions that come before a fetch: where an epoch ends, and where to reset to.
//!
//! They use the client's pooled connections, so they never wait behind a long poll.

use std::collections::BTreeMap;
use std::time::Instant;

use super::{Event, Fetcher, RequestId, Token};
use crate::client::admin::list_offsets_at;
use crate::client::cluster::{Cluster, STALL};
use crate::client::connection::Address;
use crate::client::consumer::cursor::Step;
use crate::client::{Error, OffsetQuery, Result};
use crate::protocol::messages::offset_for_leader_epoch::{
    OffsetForLeaderEpochRequest, OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use crate::protocol::{LeaderEpoch, NodeId, Offset, Str};

#[derive(Clone, Copy)]
pub enum Finding {
    EpochEnd(LeaderEpoch, Offset),
    Position(Offset),
}

type Findings = BTreeMap<i32, Result<Finding>>;

impl Fetcher {
    /// Asks for those of `tokens` that have the first one's topic and question. The rest follow.
    pub(super) fn probe(&mut self, node: NodeId, mut tokens: Vec<Token>, now: Instant) {
        let broker = self.brokers.entry(node).or_default();
        if broker.probing_since.is_some() {
            return;
        }
        broker.probing_since = Some(now);
        self.wake_by(Some(now + STALL));
        let first = &self.partitions[&tokens[0]];
        let (topic, step) = (first.topic.clone(), first.cursor.step);
        tokens.retain(|token| {
            let other = &self.partitions[token];
            let both_validate = matches!(
                (step, other.cursor.step),
                (Step::Validate(_), Step::Validate(_))
            );
            other.topic == topic && (both_validate || step == other.cursor.step)
        });
        let step = match step {
            Step::Reset(OffsetQuery::Latest) => Step::Reset(self.settings.end()),
            other => other,
        };
        let request = self.begin_probe(&tokens);
        let asked = tokens.iter().map(|token| &self.partitions[token]);
        let asked = asked.map(|partition| OffsetForLeaderPartition {
            partition: partition.index,
            current_leader_epoch: partition.cursor.leader.epoch,
            leader_epoch: match partition.cursor.step {
                Step::Validate(epoch) => epoch,
                _ => LeaderEpoch::NONE,
            },
        });
        let (asked, cluster) = (asked.collect(), self.cluster.clone());
        self.events.push(Box::pin(async move {
            let address = cluster.view().address(node);
            let reply = match (address, step) {
                (Err(error), _) => Err(error),
                (Ok(address), Step::Reset(to)) => {
                    find_positions(&cluster, address, &topic, asked, to).await
                }
                (Ok(address), _) => find_epoch_ends(&cluster, address, &topic, asked).await,
            };
            Event::Probed {
                node,
                request,
                tokens,
                reply,
            }
        }));
    }

    pub(super) fn handle_probed(
        &mut self,
        request: RequestId,
        tokens: &[Token],
        reply: Result<Findings>,
        now: Instant,
    ) {
        for token in tokens {
            let Some(partition) = self.partitions.get_mut(token) else {
                continue;
            };
            if !partition.leave(request) {
                continue;
            }
            let finding = reply.as_ref().map_err(Error::clone).and_then(|findings| {
                findings
                    .get(&partition.index)
                    .cloned()
                    .unwrap_or_else(|| Err(Error::left_out()))
            });
            let notice = match finding {
                Ok(Finding::EpochEnd(epoch, end)) => partition.cursor.handle_epoch_end(epoch, end),
                Ok(Finding::Position(offset)) => Some(partition.cursor.handle_reset(offset)),
                Err(error) => {
                    self.refresher.want();
                    partition.handle_error(error, self.cluster.settings.watcher, now)
                }
            };
            partition.tell(*token, notice);
        }
    }
}

async fn find_epoch_ends(
    cluster: &Cluster,
    address: Address,
    topic: &str,
    partitions: Vec<OffsetForLeaderPartition>,
) -> Result<Findings> {
    let topic = Str::copy_from(topic);
    let request = OffsetForLeaderEpochRequest {
        replica_id: NodeId::NONE,
        topics: vec![OffsetForLeaderTopic { topic, partitions }],
    };
    let response = cluster.ask(&address, &request).await?;
    let answers = response
        .topics
        .into_iter()
        .flat_map(|topic| topic.partitions);
    let findings = answers.map(|answer| {
        let finding = Finding::EpochEnd(answer.leader_epoch, answer.end_offset);
        (
            answer.partition,
            Error::check(answer.error_code, None).map(|()| finding),
        )
    });
    Ok(findings.collect())
}

async fn find_positions(
    cluster: &Cluster,
    address: Address,
    topic: &str,
    partitions: Vec<OffsetForLeaderPartition>,
    to: OffsetQuery,
) -> Result<Findings> {
    let partitions = partitions
        .iter()
        .map(|asked| (asked.partition, asked.current_leader_epoch));
    let answers = list_offsets_at(cluster, address, topic, partitions.collect(), to).await?;
    let findings = answers.into_iter().map(|(partition, listed)| {
        let offset = listed.and_then(|listed| listed.offset.ok_or_else(Error::left_out));
        (
            partition,
            offset.map(|offset| Finding::Position(Offset(offset))),
        )
    });
    Ok(findings.collect())
}
