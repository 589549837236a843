//! Which replicas a consumer may read, and what they tell it.

use super::receipt::Waiter;
use super::{Replica, Role};
use crate::broker::shard::Shard;
use crate::partition::{EpochEnd, Leader, LogView, Whereabouts};
use crate::protocol::{ErrorCode, LeaderEpoch, NodeId, Offset};

/// A replica that has agreed to be read.
pub enum Source<'a> {
    Leader(&'a Leader<Waiter>),
    Follower(LeaderEpoch),
}

impl Source<'_> {
    /// `None` while a new leader cannot be sure that it has not gone back.
    pub fn stable_offset(&self, log: LogView<'_>) -> Option<Offset> {
        match self {
            Self::Leader(leader) => leader.certain_stable_offset(log),
            Self::Follower(_) => Some(log.history.last_stable_offset(log.start)),
        }
    }

    /// Where `epoch` ended in this log. `None` for one that has not begun.
    pub fn end_of_epoch(&self, epoch: LeaderEpoch, log: LogView<'_>) -> Option<EpochEnd> {
        let epochs = &log.history.epochs;
        match self {
            Self::Leader(leader) => leader.end_of_epoch(epoch, epochs),
            Self::Follower(current) => epochs.end_as_of(epoch, *current, log.end),
        }
    }
}

impl Replica {
    /// For a consumer that believes `epoch` to be current.
    pub fn source(
        &self,
        epoch: LeaderEpoch,
        takes_follower: bool,
    ) -> Result<Source<'_>, ErrorCode> {
        match &self.role {
            Role::Following(following)
                if takes_follower
                    && following.rules.serves_consumers()
                    && [LeaderEpoch::NONE, following.rules.epoch()].contains(&epoch) =>
            {
                Ok(Source::Follower(following.rules.epoch()))
            }
            _ => self.leader(epoch).map(Source::Leader),
        }
    }

    /// The follower that a leader sends this consumer to, if any.
    pub fn redirect(
        &mut self,
        shard: &Shard,
        consumer: &Whereabouts,
        offset: Offset,
    ) -> Option<NodeId> {
        let Role::Leading(leading) = &mut self.role else {
            return None;
        };
        let image = shard.cluster.image();
        let is_ready = |node| leading.rules.can_read_from(node, offset);
        let node = consumer.nearer_replica(&image, image.partition(self.log.id())?, is_ready)?;
        leading.rules.handle_redirect(node);
        Some(node)
    }
}
