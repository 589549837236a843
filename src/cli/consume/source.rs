//! The records that the arguments ask for, from a group or from partitions chosen here.

use std::collections::BTreeSet;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use tokio::time::sleep;

use super::Flags;
use super::ends::Ends;
use crate::cli::command::CommandError;
use crate::cli::output::{counted, remark};
use crate::cli::place::{Extent, Place, choose_partitions};
use crate::client::{
    self, Admin, Client, ConsumedRecord, Consumer, ErrorKind, OffsetQuery, OffsetReset, Position,
};

/// How often a member with an end to reach asks whether the group has any work for it.
const SPARE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Source {
    consumer: Consumer,
    admin: Admin,
    group: Option<String>,
    /// `None` if it goes on for ever.
    ends: Option<Ends>,
}

impl Source {
    pub(super) async fn open(client: &Client, flags: &Flags) -> Result<Self, CommandError> {
        let mut builder = client.consumer().read_committed(!flags.read_uncommitted);
        if let Some(group) = &flags.group {
            builder = builder.group(group).offset_reset(match flags.offset {
                Place::END => OffsetReset::Latest,
                _ => OffsetReset::Earliest,
            });
        }
        let mut source = Self {
            consumer: builder.build()?,
            admin: client.admin(),
            group: flags.group.clone(),
            ends: flags.until().map(|_| Ends::default()),
        };
        let topics: BTreeSet<_> = flags.topics.iter().collect();
        for topic in &topics {
            source.add(topic, flags).await?;
        }
        if source.group.is_some() {
            source.consumer.subscribe(topics)?;
        }
        Ok(source)
    }

    async fn add(&mut self, topic: &str, flags: &Flags) -> Result<(), CommandError> {
        let partitions = choose_partitions(&self.admin, topic, &flags.partitions).await?;
        if self.group.is_some() && self.ends.is_none() {
            return Ok(());
        }
        let end = match flags.read_uncommitted {
            true => OffsetQuery::Latest,
            false => OffsetQuery::LastStable,
        };
        let extents = Extent::of_each(&self.admin, topic, &partitions, end).await?;
        if let (Some(until), Some(ends)) = (flags.until(), &mut self.ends) {
            let offsets = until.locate(&self.admin, topic, &extents).await?;
            for (partition, offset) in partitions.iter().zip(offsets) {
                ends.add(topic, *partition, offset);
            }
        }
        if self.group.is_none() {
            self.assign(topic, &extents, flags.offset).await?;
        }
        Ok(())
    }

    async fn assign(&mut self, topic: &str, extents: &[Extent], from: Place) -> client::Result<()> {
        let starts = from.locate(&self.admin, topic, extents).await?;
        let mut outside = 0;
        for (extent, wanted) in extents.iter().zip(starts) {
            let start = extent.nearest(wanted);
            outside += usize::from(start != wanted);
            (self
                .consumer
                .assign(topic, [extent.partition], Position::Offset(start)))
            .await?;
        }
        if outside > 0 {
            let partitions = counted(outside, "partition");
            remark(format_args!(
                "warning: --offset is outside {partitions} of {topic}, so the nearest offset is used"
            ));
        }
        Ok(())
    }

    /// Up to `limit` records, perhaps none, or `None` at the end.
    pub(super) async fn next(
        &mut self,
        limit: usize,
    ) -> client::Result<Option<Vec<ConsumedRecord>>> {
        let may_be_spare = self.group.is_some() && self.ends.is_some();
        let time_to_check = async {
            match may_be_spare {
                true => sleep(SPARE_CHECK_INTERVAL).await,
                false => pending().await,
            }
        };
        let received = tokio::select! {
            received = self.receive(limit) => received,
            () = time_to_check => return Ok((!self.is_spare().await?).then(Vec::new)),
        };
        match received {
            Err(error) if error.kind() == ErrorKind::PartitionsLost => {
                remark(format_args!("warning: {error}"));
                Ok(Some(Vec::new()))
            }
            received => received,
        }
    }

    async fn receive(&mut self, limit: usize) -> client::Result<Option<Vec<ConsumedRecord>>> {
        poll_fn(|context| {
            let mut records = Vec::new();
            let received = pin!(self.consumer.recv_many(&mut records, limit)).poll(context)?;
            if let Some(ends) = &mut self.ends {
                ends.pause_reached(&mut self.consumer);
                if received.is_pending() && ends.are_reached(&self.consumer) {
                    return Poll::Ready(Ok(None));
                }
                // A group commits all that it has received, so it must print all of it.
                records.retain(|record| self.group.is_some() || ends.includes(record));
            }
            received.map(|_| Ok(Some(records)))
        })
        .await
    }

    /// Whether the group has settled with no partition for this member, which then has none to finish.
    async fn is_spare(&self) -> client::Result<bool> {
        let (Some(group), Some(me)) = (&self.group, self.consumer.group_metadata()) else {
            return Ok(false);
        };
        if me.member_id.is_empty() || !self.consumer.assignment().is_empty() {
            return Ok(false);
        }
        let group = self.admin.describe_group(group).await?;
        let member = group.members.iter().find(|it| it.id == me.member_id);
        Ok(group.state == "Stable" && member.is_some_and(|it| it.assignment.is_empty()))
    }

    /// Lets the group commit every record that has been handed out.
    pub(super) fn mark_done(&mut self) {
        self.consumer.mark_done();
    }

    pub(super) async fn close(self) -> client::Result<()> {
        self.consumer.close().await
    }
}
