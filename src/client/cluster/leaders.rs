//! Requests that only one broker can answer, and that follow its role when it moves.

use std::collections::BTreeMap;

use futures_util::future::join_all;

use super::{Cluster, STALL, View};
use crate::client::connection::Address;
use crate::client::limits::check_topic_name;
use crate::client::{Error, ErrorKind, Result};
use crate::protocol::{LeaderEpoch, NodeId};

/// What to do about a partition that has no leader.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfOffline {
    Wait,
    Skip,
}

impl Cluster {
    /// Gets an answer for each partition from its leader, with retries. `ask` is given a leader
    /// and its partitions, and returns an outcome for each.
    pub async fn ask_leaders<T: Clone, F>(
        &self,
        topic: &str,
        partitions: &[i32],
        ask: impl Fn(Address, Vec<(i32, LeaderEpoch)>) -> F,
    ) -> Result<Vec<T>>
    where
        F: Future<Output = Result<Vec<(i32, Result<T>)>>>,
    {
        let asking = self.gather_answers(topic, partitions, IfOffline::Wait, ask);
        let answers = asking.await?.into_iter();
        answers.map(|it| it.ok_or_else(Error::left_out)).collect()
    }

    /// Likewise, with `None` for a partition that was skipped or that its leader left out.
    pub async fn gather_answers<T: Clone, F>(
        &self,
        topic: &str,
        partitions: &[i32],
        if_offline: IfOffline,
        ask: impl Fn(Address, Vec<(i32, LeaderEpoch)>) -> F,
    ) -> Result<Vec<Option<T>>>
    where
        F: Future<Output = Result<Vec<(i32, Result<T>)>>>,
    {
        check_topic_name(topic)?;
        let mut answers = partitions
            .iter()
            .map(|partition| (*partition, None))
            .collect();
        let mut attempts = self.attempts();
        while let Err(error) = attempts
            .run(self.ask_round(topic, &mut answers, if_offline, &ask))
            .await?
        {
            attempts.pause_after(error).await?;
        }
        Ok(partitions.iter().map(|it| answers[it].clone()).collect())
    }

    /// Asks once for each answer that is still missing.
    async fn ask_round<T, F>(
        &self,
        topic: &str,
        answers: &mut BTreeMap<i32, Option<T>>,
        if_offline: IfOffline,
        ask: &impl Fn(Address, Vec<(i32, LeaderEpoch)>) -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<Vec<(i32, Result<T>)>>>,
    {
        let route = self.fresh_route(topic).await?;
        let mut by_leader = BTreeMap::<NodeId, Vec<_>>::new();
        for (&partition, _) in answers.iter().filter(|(_, answer)| answer.is_none()) {
            let leader = (route.leader(partition))
                .ok_or_else(|| Error::unknown_partition(topic, partition, route.leaders.len()))?;
            let node = match (leader.node, if_offline) {
                (Some(node), _) => node,
                (None, IfOffline::Skip) => continue,
                (None, IfOffline::Wait) => {
                    return Err(Error::no_leader().in_partition(topic, partition));
                }
            };
            by_leader
                .entry(node)
                .or_default()
                .push((partition, leader.epoch));
        }
        let asking = by_leader.into_iter().map(|(node, partitions)| async move {
            let address = self.view().address(node)?;
            let first = partitions[0].0;
            let still_leads = |view: &View| {
                let leader = view.route(topic).ok().and_then(|route| route.leader(first));
                leader.is_some_and(|leader| leader.node == Some(node))
            };
            self.while_in_office(&[topic], still_leads, ask(address, partitions))
                .await
        });
        let mut failures = Vec::new();
        for reply in join_all(asking).await {
            let outcomes = reply.unwrap_or_else(|error| {
                failures.push(error.in_topic(topic));
                Vec::new()
            });
            for (partition, outcome) in outcomes {
                match (outcome, answers.get_mut(&partition)) {
                    (Ok(value), Some(answer)) => *answer = Some(value),
                    (Ok(_), None) => {}
                    (Err(error), _) => failures.push(error.in_partition(topic, partition)),
                }
            }
        }
        // One that no retry can mend comes first.
        failures
            .into_iter()
            .min_by_key(Error::is_transient)
            .map_or(Ok(()), Err)
    }

    /// Waits for a broker's answer for as long as the other brokers say that it is the one to ask.
    pub async fn while_in_office<T>(
        &self,
        topics: &[&str],
        in_office: impl Fn(&View) -> bool,
        answer: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let deposed = async {
            loop {
                tokio::time::sleep(STALL).await;
                if self.refresh(topics, false).await.is_ok() && !in_office(&self.view()) {
                    let message = "the broker stopped answering and has been replaced";
                    return Error::new(ErrorKind::Connection, message);
                }
            }
        };
        tokio::select! {
            answer = answer => answer,
            error = deposed => Err(error),
        }
    }
}
