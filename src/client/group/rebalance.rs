//! What the application is told when its partitions change.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{Claim, Group, Mark, TopicPartition};
use crate::client::limits::check_range;
use crate::client::{Error, ErrorKind, Result};
use crate::protocol::Offset;

/// What has happened to the partitions of a [`Rebalance`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RebalanceKind {
    /// They are this member's. No record of theirs comes until the callback has finished.
    Assigned,
    /// They are about to be handed over. No more of their records will come, and the application
    /// has finished with those that did, unless it ran out of time. It can still commit.
    Revoked,
    /// The group dropped this member, so others may have them already. It is too late to commit.
    Lost,
}

/// A change in a member's partitions, as given to
/// [`on_rebalance`](crate::client::ConsumerBuilder::on_rebalance).
pub struct Rebalance {
    kind: RebalanceKind,
    claims: Vec<Arc<Claim>>,
    group: Arc<Group>,
}

impl Rebalance {
    /// What has happened.
    pub fn kind(&self) -> RebalanceKind {
        self.kind
    }

    /// The partitions that it has happened to, in order. There is at least one.
    pub fn partitions(&self) -> impl ExactSizeIterator<Item = &TopicPartition> {
        self.claims.iter().map(|claim| &claim.partition)
    }

    /// Commits what the application has finished of these partitions. One whose records are in a
    /// transaction that is open or in doubt is left to that transaction.
    pub async fn commit(&self) -> Result<()> {
        self.group.commit(&self.claims).await
    }

    /// Starts a newly assigned partition at `offset` and not at the group's commit, for an
    /// application that stores its own offsets. It counts only while the callback runs.
    pub fn start_at(&self, partition: &TopicPartition, offset: i64) -> Result<()> {
        check_range("the offset", offset, 0..=i64::MAX)?;
        let found = (self.claims).binary_search_by(|claim| claim.partition.cmp(partition));
        match found.map(|index| &self.claims[index]) {
            Ok(claim) if self.kind == RebalanceKind::Assigned && claim.take() => {
                claim.finish(Mark::at(Offset(offset)));
                claim.put_back();
                Ok(())
            }
            _ => Err(Error::invalid("it is not waiting to be started")
                .in_partition(partition.topic(), partition.index)),
        }
    }
}

impl fmt::Debug for Rebalance {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.partitions().map(ToString::to_string).collect();
        write!(formatter, "{:?} {}", self.kind, names.join(", "))
    }
}

#[derive(Clone)]
pub struct Listener(pub Arc<dyn Fn(Rebalance) -> BoxFuture<'static, ()> + Send + Sync>);

impl fmt::Debug for Listener {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Listener")
    }
}

impl Group {
    /// Runs the application's callback, if it has one.
    pub(super) async fn tell(
        self: &Arc<Self>,
        kind: RebalanceKind,
        claims: &[Arc<Claim>],
    ) -> Result<()> {
        let listener = self.settings.listener.as_ref();
        let Some(listener) = listener.filter(|_| !claims.is_empty()) else {
            return Ok(());
        };
        let rebalance = Rebalance {
            kind,
            claims: claims.to_vec(),
            group: self.clone(),
        };
        let call = AssertUnwindSafe(async { listener.0(rebalance).await });
        let outcome = call.catch_unwind().await;
        outcome.map_err(|_| Error::new(ErrorKind::Panicked, "the rebalance callback panicked"))
    }
}
