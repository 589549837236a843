//! The consumer's methods that need a group.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::receive::BYTES_BETWEEN_YIELDS;
use super::{Consumer, PartitionStream};
use crate::client::group::{Claim, Driver, Group, Mark, Subscription, fetch_offsets};
use crate::client::{Error, ErrorKind, GroupMetadata, GroupOffset, Result, TopicPartition};

/// The group's background task: a member, or one that only commits for assigned partitions.
pub struct Duty {
    /// Closing it ends the task.
    subscription: Option<watch::Sender<Option<Subscription>>>,
    is_member: bool,
    /// The application reads by streams, so new claims are theirs.
    has_streams: bool,
    task: JoinHandle<Result<()>>,
    /// Claims that have been seen and not yet looked at as streams.
    offered: VecDeque<Arc<Claim>>,
    /// Partitions with nowhere to start, of which the application has not been told.
    without_start: VecDeque<TopicPartition>,
}

impl Consumer {
    /// Joins the consumer's group to read these topics, or changes the topics if it has joined.
    ///
    /// This returns at once, and records come when the group has given the consumer partitions.
    /// Topics need not exist yet. If the group refuses the consumer for good, every attempt to
    /// receive says why until it subscribes again.
    pub fn subscribe(&mut self, topics: impl IntoIterator<Item: AsRef<str>>) -> Result<()> {
        self.join(Subscription::names(topics)?)
    }

    /// [Subscribes](Self::subscribe) to every topic, now or later, whose whole name matches a
    /// regular expression in the syntax of RE2.
    pub fn subscribe_matching(&mut self, pattern: &str) -> Result<()> {
        self.join(Subscription::pattern(pattern)?)
    }

    /// Gives up every partition and leaves the group. The records received count as finished.
    ///
    /// It is a revocation like any other: it waits for [`PartitionStream`]s and their records to be
    /// dropped, runs the callback and makes the final automatic commit, whose failure it returns.
    pub async fn unsubscribe(&mut self) -> Result<()> {
        self.mark_done();
        let outcome = self.end_duty().await;
        for partition in self.tokens.keys().cloned().collect::<Vec<_>>() {
            self.unassign(partition.topic(), partition.index);
        }
        outcome
    }

    /// Waits until the group gives the consumer a partition, and returns a stream of it alone.
    ///
    /// Use this in place of [`recv`](Self::recv), and call it for as long as the consumer runs.
    /// Errors are the group's; those of a partition come from its stream.
    pub async fn next_partition(&mut self) -> Result<PartitionStream> {
        let group = self.own_group()?.clone();
        if !self.is_subscribed() {
            return Err(Error::invalid(
                "only a consumer that has subscribed has streams",
            ));
        }
        self.duty.iter_mut().for_each(|it| it.has_streams = true);
        // As a loop that only logs a lasting failure must not starve its thread.
        tokio::task::consume_budget().await;
        poll_fn(|context| {
            if group.poll_news(context) {
                self.drop_revoked();
                self.duty
                    .iter_mut()
                    .for_each(|it| it.offered = group.claims().into());
                group.check()?;
            }
            while let Some(claim) = self.duty.as_mut().and_then(|it| it.offered.pop_front()) {
                if let Some(hold) = claim.hold().filter(|_| claim.take()) {
                    let token = self.new_token(&claim.partition);
                    return Poll::Ready(Ok(PartitionStream::open(
                        self,
                        group.clone(),
                        hold,
                        token,
                    )));
                }
            }
            Poll::Pending
        })
        .await
    }

    /// Marks every record received as finished, and commits all that is finished, also in streams.
    ///
    /// If the outcome of the consumer's last transaction is not known, this waits for it. The
    /// records of one that aborted are not committed, and are received again.
    pub async fn commit(&mut self) -> Result<()> {
        let group = self.own_group()?.clone();
        poll_fn(|context| self.poll_doubt(context)).await?;
        self.note_received();
        self.unsettled.forget();
        let holds = self.finish_and_hold();
        let mut claims = group.claims();
        // Claims that have ended are listed only here, and their progress must not vanish unsaid.
        let known = self.assignments.values().filter_map(|it| it.claim.as_ref());
        let known = known.chain(holds.iter().map(|hold| hold.claim()));
        claims.extend(known.filter(|claim| claim.is_over()).cloned());
        let outcome = group.commit(&claims).await;
        self.drop_revoked();
        outcome
    }

    /// Commits exactly these offsets. A consumer that has subscribed may name only partitions that
    /// it has. An automatic commit replaces them once more records are finished.
    pub async fn commit_offsets(&self, offsets: &[GroupOffset]) -> Result<()> {
        let group = self.own_group()?;
        group.commit_exactly(offsets, self.is_subscribed()).await
    }

    /// The group's commit in a partition, once no open transaction has an offset there.
    pub async fn committed(&self, topic: &str, partition: i32) -> Result<Option<GroupOffset>> {
        let partition = [TopicPartition::new(topic, partition)];
        let found = fetch_offsets(&self.own_group()?.coordinator, Some(&partition), true).await?;
        Ok(found.into_iter().next())
    }

    /// Who the consumer is in its group just now, if it has one.
    pub fn group_metadata(&self) -> Option<GroupMetadata> {
        self.group.as_ref().map(|group| group.metadata())
    }

    pub(super) fn own_group(&self) -> Result<&Arc<Group>> {
        self.group.as_ref().ok_or_else(no_group)
    }

    pub(super) fn is_subscribed(&self) -> bool {
        self.duty.as_ref().is_some_and(|duty| duty.is_member)
    }

    pub(super) fn has_streams(&self) -> bool {
        self.duty.as_ref().is_some_and(|duty| duty.has_streams)
    }

    pub(super) fn refuse_if_subscribed(&self) -> Result<()> {
        match self.is_subscribed()
            || self
                .duty
                .as_ref()
                .is_some_and(|it| it.subscription.is_none())
        {
            true => Err(Error::invalid("unsubscribe before assigning partitions")),
            false => Ok(()),
        }
    }

    fn join(&mut self, subscription: Subscription) -> Result<()> {
        let group = self.own_group()?.clone();
        match &self.duty {
            Some(duty) if !duty.is_member => {
                return Err(Error::invalid(
                    "the consumer has been assigned partitions: unsubscribe first",
                ));
            }
            Some(Duty {
                subscription: Some(sender),
                ..
            }) if !group.has_failed() => drop(sender.send_replace(Some(subscription))),
            _ => self.start_duty(group, Some(subscription)),
        }
        Ok(())
    }

    fn start_duty(&mut self, group: Arc<Group>, subscription: Option<Subscription>) {
        let is_member = subscription.is_some();
        let (sender, receiver) = watch::channel(subscription);
        let earlier = self.duty.take().map(|duty| duty.task);
        group.set_failure(None);
        let task = self.cluster.runtime.spawn(async move {
            if let Some(earlier) = earlier {
                let _ = earlier.await;
                group.set_failure(None);
            }
            Driver::run(group, receiver).await
        });
        self.duty = Some(Duty {
            subscription: Some(sender),
            is_member,
            has_streams: false,
            task,
            offered: VecDeque::new(),
            without_start: VecDeque::new(),
        });
    }

    pub(super) async fn end_duty(&mut self) -> Result<()> {
        let Some(duty) = &mut self.duty else {
            return Ok(());
        };
        duty.subscription = None;
        let outcome = (&mut duty.task).await;
        self.duty = None;
        self.own_group()?.set_failure(None);
        outcome.map_err(|_| Error::new(ErrorKind::Closed, "the group's task has stopped"))?
    }

    /// A claim on a partition that the application chose, so that its progress is committed.
    pub(super) fn claim_unasked(
        &mut self,
        partition: &TopicPartition,
        start: Mark,
    ) -> Option<Arc<Claim>> {
        let group = self.group.clone()?;
        let claim = Claim::new(partition.clone(), start, Mark::NONE);
        claim.take();
        group.add_claim(claim.clone());
        if self.duty.is_none() {
            self.start_duty(group, None);
        }
        Some(claim)
    }

    /// Stops reading what has been revoked, and starts on what has been assigned.
    pub(super) fn follow_group(&mut self) {
        let Some(group) = self.group.clone() else {
            return;
        };
        self.drop_revoked();
        for claim in group.claims().into_iter().filter(|claim| claim.take()) {
            let (partition, start) = (claim.partition.clone(), claim.finished());
            if let Some(duty) = self.duty.as_mut().filter(|_| start == Mark::NONE) {
                duty.without_start.push_back(partition.clone());
            }
            self.start_at(partition, start, Some(claim));
        }
    }

    /// The next error that the group has for the application.
    pub(super) fn check_group(&mut self) -> Result<()> {
        let group = self.own_group()?.clone();
        if let Some(partition) = self
            .duty
            .as_mut()
            .and_then(|it| it.without_start.pop_front())
        {
            group.announce();
            return Err(no_commit(&group, &partition));
        }
        // A loop that only logs a lasting failure must not starve its thread.
        (group.check()).inspect_err(|_| self.bytes_since_yield = BYTES_BETWEEN_YIELDS)
    }

    fn drop_revoked(&mut self) {
        let claims = self.assignments.values().filter_map(|it| it.claim.as_ref());
        let revoked = claims.filter(|claim| claim.is_revoked());
        let revoked: Vec<_> = revoked.map(|claim| claim.partition.clone()).collect();
        for partition in revoked {
            self.stop(&partition);
        }
    }
}

pub async fn committed_starts(
    group: Option<&Group>,
    topic: &str,
    partitions: &[i32],
) -> Result<Vec<Mark>> {
    let group = group.ok_or_else(no_group)?;
    let partitions: Vec<_> = TopicPartition::each(topic, partitions.iter().copied()).collect();
    let starts = group.find_starts(&partitions).await?;
    let start = |(partition, (start, _))| match start {
        Mark::NONE => Err(no_commit(group, partition)),
        _ => Ok(start),
    };
    partitions.iter().zip(starts).map(start).collect()
}

pub fn no_commit(group: &Group, partition: &TopicPartition) -> Error {
    Error::new(
        ErrorKind::NoCommittedOffset,
        "nothing is committed here, so seek to start",
    )
    .in_partition(partition.topic(), partition.index)
    .in_group(group.id())
}

fn no_group() -> Error {
    Error::invalid("the consumer has no group: name one with ConsumerBuilder::group")
}
