//! Taking partitions on and giving them up.
//!
//! Of the rebalance timeout, the application has until 70% to finish its records and until 80% for
//! its callback. The final commit has until 90%, which leaves time to tell the coordinator.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::{Claim, Group, Mark, RebalanceKind, TopicPartition, by_topic, fetch_offsets};
use crate::client::admin::list_offsets;
use crate::client::{Error, ErrorKind, OffsetQuery, OffsetReset, Result, lock};
use crate::protocol::Offset;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

impl Group {
    /// Where each partition resumes and what is committed there, in the order given.
    pub async fn find_starts(&self, partitions: &[TopicPartition]) -> Result<Vec<(Mark, Mark)>> {
        let committed = fetch_offsets(&self.coordinator, Some(partitions), true).await?;
        let committed = committed.iter();
        let mut starts: BTreeMap<_, _> = committed
            .map(|it| (it.partition.clone(), (it.mark(), it.mark())))
            .collect();
        let query = match self.settings.offset_reset {
            OffsetReset::Earliest => Some(OffsetQuery::Earliest),
            OffsetReset::Latest => Some(self.settings.end),
            OffsetReset::Fail => None,
        };
        let fresh = by_topic(partitions.iter().filter(|it| !starts.contains_key(it)));
        for (topic, indexes) in fresh {
            let Some(query) = query else { break };
            for listed in list_offsets(&self.coordinator.cluster, topic, &indexes, query).await? {
                let start = Mark::at(Offset(listed.offset.ok_or_else(Error::left_out)?));
                let partition = TopicPartition::new(topic, listed.partition);
                starts.insert(partition, (start, Mark::NONE));
            }
        }
        let start = |it| starts.get(it).copied().unwrap_or((Mark::NONE, Mark::NONE));
        Ok(partitions.iter().map(start).collect())
    }

    /// Makes claims for at least one of these partitions, however long that takes. Those with no
    /// leader are left for a later call, since only a leader knows where a partition starts.
    pub(super) async fn locate(self: Arc<Self>, wanted: Vec<TopicPartition>) -> Vec<Arc<Claim>> {
        let claim = |(partition, (start, committed))| Claim::new(partition, start, committed);
        // A member that lost touch can get its old generation back, and the coordinator would then
        // take a transaction's offsets after the new claim had read where to start.
        let transaction = lock(&self.state).transaction.clone();
        if let Some(mut transaction) = transaction {
            let _ = transaction.changed().await;
        }
        loop {
            let led = self.with_leaders(&wanted);
            let chosen = if led.is_empty() { wanted.clone() } else { led };
            match self.find_starts(&chosen).await {
                Ok(starts) => return chosen.into_iter().zip(starts).map(claim).collect(),
                Err(error) => self.report(error),
            }
            sleep(PAUSE_AFTER_FAILURE).await;
        }
    }

    fn with_leaders(&self, partitions: &[TopicPartition]) -> Vec<TopicPartition> {
        let view = self.coordinator.cluster.watch();
        let view = view.borrow();
        let leader = |it: &TopicPartition| view.route(it.topic()).ok()?.leader(it.index)?.node;
        let led = partitions.iter().filter(|it| leader(it).is_some());
        led.cloned().collect()
    }

    /// Tells the application of its new claims, and then lets it read.
    pub(super) async fn take_on(self: Arc<Self>, claims: Vec<Arc<Claim>>) -> Result<()> {
        self.tell(RebalanceKind::Assigned, &claims).await?;
        claims.into_iter().for_each(|claim| self.add_claim(claim));
        self.announce();
        Ok(())
    }

    pub(super) async fn give_up(self: Arc<Self>, claims: Vec<Arc<Claim>>) -> Result<()> {
        let (began, timeout) = (Instant::now(), self.settings.rebalance_timeout);
        let by = |tenths: u32| began + timeout * tenths / 10;
        let late = |what: &str| {
            let message = format!("{what} within the rebalance timeout of {timeout:?}");
            Error::new(
                ErrorKind::PartitionsLost,
                message + ", so records may be read again",
            )
        };
        claims.iter().for_each(|claim| claim.revoke());
        self.announce();
        for claim in &claims {
            if timeout_at(by(7), claim.released()).await.is_err() {
                let TopicPartition { topic, index } = &claim.partition;
                let error = late("the application did not finish its records");
                self.report(error.in_partition(topic, *index));
            }
        }
        match timeout_at(by(8), self.tell(RebalanceKind::Revoked, &claims)).await {
            Ok(told) => told?,
            Err(_) => self.report(late("the rebalance callback did not finish")),
        }
        let mut committed = Ok(());
        if self.settings.auto_commit.is_some() {
            let outcome = timeout_at(by(9), self.commit_unasked(&claims)).await;
            committed = outcome.unwrap_or_else(|_| Err(late("the final commit was not accepted")));
        }
        for claim in &claims {
            // The group does not list one whose `Assigned` callback was cut short.
            claim.end();
            self.end_claim(&claim.partition);
        }
        committed
    }

    /// For claims that have ended already.
    pub(super) async fn mourn(self: Arc<Self>, claims: Vec<Arc<Claim>>) -> Result<()> {
        self.tell(RebalanceKind::Lost, &claims).await
    }
}
